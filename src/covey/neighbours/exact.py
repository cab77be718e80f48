"""Exact neighbours from all pairs. Fast products make a list, and an error bound shows whether it has the nearest."""

import math

import numpy as np

from covey.core.row_kernels import FLOAT32_ERROR
from covey.core.tile import HAS_PAIRED_PRODUCT
from covey.neighbours.join import join_all, join_each_pair
from covey.neighbours.list_kernels import empty_lists
from covey.neighbours.point_kernels import MAX_NORM
from covey.neighbours.task import Found, Task, all_rows, word_levels


def list_length(k: int) -> int:
    """Room for a few more rows than are wanted, so that the last is clearly farther than the k-th."""
    return k + 4 + k // 8


def is_proven(
    squared_norms: np.ndarray, radii: np.ndarray, limits: np.ndarray, errors: tuple[float, float]
) -> np.ndarray:
    """Whether every point within a query's radius scores below its list's limit. All are in the frame's units.

    Rounding moves a point by at most the first error times its norm. Arithmetic then changes a score by at most the
    second times the square of the two norms' sum.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        span = 2 * np.sqrt(squared_norms, dtype=np.float64) + radii + 10 / MAX_NORM
        greatest = np.square(radii + 1.1 * errors[0] * span) + 2 * errors[1] * np.square(span) + MAX_NORM**-2
    return (radii == 0) | ((greatest < limits) & (span < MAX_NORM / 2))


def exact_search(task: Task) -> tuple[Found, np.ndarray]:
    """The neighbours among dense points, and the queries for which rounding leaves them in doubt."""
    d = task.points.values.shape[1]
    errors = FLOAT32_ERROR, (d + 12) * FLOAT32_ERROR
    if HAS_PAIRED_PRODUCT:
        errors = 0.51 * math.sqrt(d) / word_levels(d), 12 * FLOAT32_ERROR
    codes = task.encode(task.points, all_rows(task.n), as_bytes=False)

    def search(picks: np.ndarray, length: int) -> tuple[Found, np.ndarray]:
        is_whole = task.is_own and len(picks) == task.n
        queries = codes if is_whole else task.encode_queries(picks, as_bytes=False)
        lists = empty_lists(len(picks), length)
        if is_whole:
            join_each_pair(codes, lists, task.n_threads)
        else:
            join_all(queries, codes, lists, task.n_threads)
        found = task.measure(picks, lists.rows)
        radii = task.in_frame(found.lengths[:, -1])
        return found, picks[~is_proven(queries.facts["squared_norm"], radii, lists.limits, errors)]

    found, doubtful = search(all_rows(task.n_queries), list_length(task.k))
    if not len(doubtful):
        return found, doubtful
    (found.lengths[doubtful], found.rows[doubtful]), still_doubtful = search(doubtful, 2 * task.k + 64)
    return found, still_doubtful
