"""Reducing surplus centres to k, as in the pairwise nearest neighbour method (Equitz, 1989; Fränti, 2000)."""

import numpy as np

from covey.core.row_kernels import Rows
from covey.core.rows import rewrap_rows
from covey.core.squared_distances import squared_distances
from covey.lloyd.bounds import spatial_order
from covey.lloyd.merging_kernels import SIZE, merge_centres, new_table

MAX_BLOCK = 2048  # its distance matrix bounds the memory, and the time between checks for Ctrl-C


def merge_measured(centres: np.ndarray, sizes: np.ndarray, distances: np.ndarray, k: int) -> np.ndarray:
    """Merge centres down to `k`, in float64. Their squared `distances` are overwritten."""
    if not (distances.max() < np.inf and sizes.max() < np.inf):  # the kernel would never find a cheapest pair
        raise ValueError("The centres cannot be merged: their distances or weights overflow. Rescale the input.")
    table = new_table(len(centres))
    merged = centres.astype(np.float64)
    table[SIZE, : len(centres)] = sizes
    merge_centres(merged, distances, table, k)
    return merged[:k]


def _merge_block(like: Rows, centres: np.ndarray, sizes: np.ndarray, k: int, n_threads: int) -> np.ndarray:
    return merge_measured(centres, sizes, squared_distances(rewrap_rows(like, centres, sizes), centres, n_threads), k)


def merge_down(
    like: Rows, centres: np.ndarray, sizes: np.ndarray, k: int, n_threads: int, most: int = MAX_BLOCK
) -> np.ndarray:
    """Merge the cheapest pairs until `k` centres remain. Over `most` are first split into regions that shrink alike."""
    m = len(centres)
    if m <= most:
        return _merge_block(like, centres, sizes, k, n_threads)
    order = spatial_order(centres * like.filter_scale, most)
    blocks = []
    for start in range(0, m, most):
        block = order[start : start + most]
        share = -(-k * (start + len(block)) // m) + (-k * start // m)
        if share:
            blocks.append(_merge_block(like, centres[block], sizes[block], share, n_threads))
    return np.concatenate(blocks)


def work_for_merging(m: int, d: int, most: int = MAX_BLOCK) -> float:
    return 25_000 + m * 150 + m * min(m, most) * (1.5 + 0.02 * d)
