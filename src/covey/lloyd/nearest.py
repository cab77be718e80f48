"""Rows against fixed centres: labels, costs and distances, Euclidean or cosine."""

from collections.abc import Callable
from typing import Any

import numpy as np

from covey.backends.interface import Block
from covey.core.rows import (
    Matrix,
    check_points,
    has_direction,
    is_plain,
    largest_magnitude,
    median_point,
    row_range,
    unit_rows,
    wrap_rows,
)
from covey.core.squared_distances import squared_distances
from covey.jit.threads import map_in_threads
from covey.lloyd.cluster_kernels import label_few_rows
from covey.lloyd.memory import MemoryRun, MemorySource

_SLAB = 2**16  # rows that one thread labels at once, so that their working arrays stay in its cache
_FEW_PRODUCTS = 400_000  # exact differences finish this many before the filter is set up


def common_dtype(X: Matrix, centres: np.ndarray) -> tuple[Matrix, np.ndarray]:
    """Convert float32 to float64 if the two differ, so that neither is rounded."""
    if X.dtype == centres.dtype:
        return X, centres
    return X.astype(np.float64, copy=False), centres.astype(np.float64, copy=False)


def few_labels(X: Any, centres: Any) -> np.ndarray | None:
    """The labels of a few dense rows, or None if they are many, or the input needs checking or converting."""
    if not (is_plain(X) and is_plain(centres)):
        return None
    n, d = X.shape
    k, width = centres.shape
    if d != width or (n > 8 and n * k * (d + 16) > _FEW_PRODUCTS):
        return None
    labels = np.empty(n, np.int32)
    return labels if label_few_rows(X, centres, labels) else None


def _labelled(X: Matrix, centres: np.ndarray, weights: np.ndarray, n_threads: int) -> MemoryRun:
    check_points(centres, X.shape[1])
    X, centres = common_dtype(X, centres)
    origin = median_point(centres) if isinstance(X, np.ndarray) else None
    magnitude = largest_magnitude(centres)
    for _ in range(2):
        run = MemoryRun(X, wrap_rows(X, weights, origin, magnitude), centres, False, n_threads, keep_bounds=False)
        run.label_only()
        if run.labels.max() < len(centres):
            break
        magnitude = largest_magnitude(X)  # some row found no centre: it is not finite, or its squares overflowed
    return run


def _in_slabs(
    answer: Callable[[Matrix, int], np.ndarray], X: Matrix, centres: np.ndarray, dtype: type, n_threads: int
) -> np.ndarray:
    """Gather `answer(rows, n_threads)` for all rows."""
    n = X.shape[0]
    size = max(_SLAB, centres.size // 4)  # each slab packs the centres again
    if n <= 2 * size * n_threads:
        return answer(X, n_threads)
    answers: np.ndarray = np.empty(n, dtype)

    def fill(start: int) -> None:
        answers[start : start + size] = answer(row_range(X, start, min(start + size, n)), 1)

    try:
        map_in_threads(fill, range(0, n, size), n_threads)
    except ValueError:
        largest_magnitude(X)  # names the row by its place in all of X
        raise
    return answers


def nearest_labels(X: Matrix, centres: np.ndarray, n_threads: int) -> np.ndarray:
    """The number of each row's nearest centre. Ties go to the lowest."""

    def label(rows: Matrix, n_threads: int) -> np.ndarray:
        return _labelled(rows, centres, np.empty(0), n_threads).labels

    return _in_slabs(label, X, centres, np.int32, n_threads)


def labels_of(X: Matrix, centres: np.ndarray, cosine: bool, n_threads: int) -> np.ndarray:
    X = unit_rows(X) if cosine else X
    labels = few_labels(X, centres)
    return nearest_labels(X, centres, n_threads) if labels is None else labels


def total_cost(costs: np.ndarray, weights: np.ndarray | None) -> float:
    """A row of weight zero is absent, even if its cost is infinite."""
    return float(costs.sum() if weights is None else (costs[weights > 0] * weights[weights > 0]).sum())


def block_labels(block: Block, centres: np.ndarray, cosine: bool) -> np.ndarray:
    return labels_of(block.X, centres, cosine, block.n_threads)


def block_distances(block: Block, centres: np.ndarray, cosine: bool) -> np.ndarray:
    """The (rows, centres) matrix of Euclidean distances or of 1 - cosine, in the dtype of the rows."""
    check_points(centres, block.X.shape[1])
    X = unit_rows(block.X) if cosine else block.X
    widened, centres = common_dtype(X, centres)
    rows = MemorySource(widened, n_threads=block.n_threads, far_points=centres).rows
    distances = squared_distances(rows, centres, block.n_threads)
    np.sqrt(distances, out=distances)
    if rows.scale != 1:
        distances /= rows.scale
    distances = distances.T.astype(X.dtype, copy=False)
    if cosine:
        distances = distances**2 / 2
        distances[~has_direction(X)] = 1
    return distances


def block_cost(block: Block, centres: np.ndarray, cosine: bool) -> float:
    def measure(rows: Matrix, n_threads: int) -> np.ndarray:
        run = _labelled(rows, centres, np.ones(rows.shape[0]), n_threads)
        run.measure()
        return run.labels_and_distances()[1]

    X = unit_rows(block.X) if cosine else block.X
    costs = _in_slabs(measure, X, centres, np.float64, block.n_threads)
    return total_cost(np.where(has_direction(X), costs / 2, 1) if cosine else costs, block.weights)
