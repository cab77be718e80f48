"""Divisive trees, a level at a time. Each cluster is a range of one ordering of the rows, which its split refines."""

import itertools
from collections.abc import Callable

import numpy as np

from covey.core.capacity import require_memory
from covey.core.row_kernels import LANES
from covey.core.rows import read_only
from covey.hierarchy.distances import Distances, Given
from covey.hierarchy.kernels.bisecting import N_NOTES, split_by_means
from covey.hierarchy.kernels.diana import Splitting, split_by_splinters
from covey.hierarchy.merges import lowest_first
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import WORTH_A_THREAD, map_in_threads

Split = Callable[[np.ndarray, np.ndarray, np.ndarray], None]
"""Given (start, stop) ranges, fill in the middle and the height of each."""

_PIECE_WORK = 2 * WORTH_A_THREAD, 2e7


def _split_all(split: Split, ranges: np.ndarray, works: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
    middles, heights, spent = np.empty(len(ranges), np.intp), np.empty(len(ranges)), np.cumsum(works)
    pieces = (spent - works) // min(max(spent[-1] / 16, _PIECE_WORK[0]), _PIECE_WORK[1])
    cuts = [0, *np.flatnonzero(pieces[1:] != pieces[:-1]) + 1, len(ranges)]
    parts = list(itertools.starmap(slice, itertools.pairwise(cuts)))
    map_in_threads(lambda part: split(ranges[part], middles[part], heights[part]), parts, n_threads)
    return middles, heights


def _divide(
    split: Split, order: np.ndarray, work: Callable[[np.ndarray], np.ndarray], n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs and heights of all splits, the deepest first. `work` estimates that of splitting each size."""
    ranges, ceilings, levels = np.array([[0, len(order)]]), np.array([np.inf]), []
    while len(ranges):
        middles, heights = _split_all(split, ranges, work(ranges[:, 1] - ranges[:, 0]), n_threads)
        heights = np.minimum(heights, ceilings)  # rounding must not lift a part above the whole
        levels.append((middles, heights))
        parts = np.column_stack([ranges[:, 0], middles, middles, ranges[:, 1]]).reshape(-1, 2)
        is_divisible = parts[:, 1] - parts[:, 0] > 1
        ranges, ceilings = parts[is_divisible], heights.repeat(2)[is_divisible]
    middles, heights = map(np.concatenate, zip(*reversed(levels), strict=True))
    return np.column_stack([order[middles - 1], order[middles]]), heights


def diana(distances: Distances, n_threads: int) -> np.ndarray:
    """A split's height is the diameter of the cluster that it divides."""
    n, order = distances.n, np.arange(distances.n)
    if not (isinstance(distances, Given) and distances.values.ndim == 2 and distances.values.dtype == np.float64):
        require_memory(8 * n * n, f"DIANA of {n:,} rows", "method='bisecting' needs almost none.")
    matrix = read_only(distances.square(n_threads))
    sums = np.full((3, n), np.nan)
    state = Splitting(matrix, order, order.copy(), order.copy(), sums[0], sums[1], sums[2], order.copy(), np.zeros(n))

    def split(ranges: np.ndarray, middles: np.ndarray, heights: np.ndarray) -> None:
        split_by_splinters(state, ranges, middles, heights)

    return lowest_first(*_divide(split, order, lambda sizes: sizes * (sizes + 20.0), n_threads))


def bisect(points: np.ndarray, scale: float, rng: np.random.Generator, n_threads: int) -> np.ndarray:
    """A split's height is the root of twice the cluster's sum of squares, which for two rows is their distance."""
    (n, d), seed = points.shape, rng.integers(2**64, dtype=np.uint64)
    rows, order = aligned_zeros(n, round_up(d, LANES), np.float64), np.arange(n)

    def split(ranges: np.ndarray, middles: np.ndarray, heights: np.ndarray) -> None:
        notes = aligned_zeros(N_NOTES, rows.shape[1], np.float64)
        split_by_means(read_only(points), scale, rows, order, notes, seed, ranges, middles, heights)

    pairs, costs = _divide(split, order, lambda sizes: sizes * (100.0 + 5 * rows.shape[1]), n_threads)
    return lowest_first(pairs, np.sqrt(costs) / scale)
