"""Choosing and allocating the bounds that suit the shape of the data."""

from typing import Any, NamedTuple

import numpy as np

from covey.core import product_kernels as products
from covey.core.row_kernels import Rows, SparseRows
from covey.core.tile import HAS_PAIRED_PRODUCT, PANEL, TILE, WORD
from covey.jit.machine import aligned_zeros, round_up
from covey.lloyd import elkan_kernels as wide
from covey.lloyd import hamerly_kernels as narrow
from covey.lloyd import pruning_kernels as vicinity
from covey.lloyd import sparse_kernels as sparse

_FREE_BYTES = 64 * 2**20  # lower bounds take this, or a quarter of the data's size if that is more
_BLOCK_BYTES = 256 * 2**10  # encoded rows and their scores each stay within the second-level cache
_ROWS_A_CLUSTER, _FEWEST_CHUNKS = (16, 128), 16
CHOOSING_WORK = 5.5  # of picking the centres that one row must meet
NO_VICINITY = vicinity.Vicinity(np.zeros((0, 0), np.float32), np.zeros(0, np.uint32))


class Rates(NamedTuple):
    """The work of a step, for each row scanned, each row scored, and each pair of a row and a centre scored."""

    scan: float
    row: float
    pair: float

    def full_pass(self, n_rows: int, k: int) -> float:
        return n_rows * (self.scan + self.row + k * self.pair)


def is_narrow(rows: Rows, k: int) -> bool:
    if isinstance(rows, SparseRows):
        return False
    return rows.values.shape[1] <= narrow.MAX_FEATURES and k <= narrow.MAX_CENTRES


def is_few_and_sparse(rows: Rows, k: int) -> bool:
    return isinstance(rows, SparseRows) and k <= sparse.MAX_CENTRES


def rates(rows: Rows, n_rows: int, k: int) -> Rates:
    width = rows.values.size / n_rows
    if is_narrow(rows, k):
        return Rates(0.4, 2.2 + 0.08 * width, 0.02 + 0.009 * width)
    if is_few_and_sparse(rows, k):
        return Rates(0.4, 12 + 0.6 * width, 0.3 + 0.04 * width)
    if isinstance(rows, SparseRows):
        return Rates(2 + 0.02 * k, 40 + 0.5 * width, 0.3 + 0.05 * width)
    return Rates(2 + 0.02 * k, 40 + 0.12 * width, 0.3 + 0.0045 * width)


def choosy_chunk_size(rows: Rows, n_rows: int, k: int) -> int:
    """The rows to sort by cluster at once, so that each meets only the centres near it. 0 if that would not pay."""
    size = min(_ROWS_A_CLUSTER[1] * k, n_rows // _FEWEST_CHUNKS)
    if size < _ROWS_A_CLUSTER[0] * k or k > vicinity.MAX_CENTRES or not is_narrow(rows, k):
        return 0
    return round_up(size, TILE) if k * rates(rows, n_rows, k).pair > 2 * CHOOSING_WORK else 0


def narrow_bounds(rows: Rows, centres: np.ndarray, is_choosy: bool) -> narrow.NarrowBounds:
    (k, d), near = centres.shape, NO_VICINITY
    if is_choosy:
        ranks = _order_in_filter(rows, centres).argsort().astype(np.uint32)
        near = vicinity.Vicinity(np.zeros((k, k), np.float32), ranks)
    points = np.full((round_up(k, PANEL), d), np.inf, np.float32)
    singles, doubles = np.zeros((2, len(points)), np.float32), np.zeros((2, len(points) + 1))
    return narrow.NarrowBounds(points, singles[0], doubles[0], doubles[1], singles[1], near)


def sparse_bounds(k: int, d: int) -> sparse.SparseBounds:
    width = round_up(k, sparse.LANES)
    return sparse.SparseBounds(aligned_zeros(d, width, np.float32), np.full(width, np.inf, np.float32), np.zeros(k + 1))


def spatial_order(points: np.ndarray, group: int) -> np.ndarray:
    """Order points so that each run of `group` lies close together, by halving them along 2-means directions."""
    if len(points) <= group:
        return np.arange(len(points))
    half = round_up(len(points) // 2, group) if len(points) > 2 * group else group
    direction = points[0] - points[-1]
    for _ in range(3):
        order = np.argsort(np.einsum("ij,j->i", points, direction), kind="stable")  # BLAS would leave threads spinning
        left, right = points[order[:half]], points[order[half:]]
        direction = right.mean(axis=0) - left.mean(axis=0)
    return np.concatenate([order[:half][spatial_order(left, group)], order[half:][spatial_order(right, group)]])


def _order_in_filter(rows: Rows, centres: np.ndarray) -> np.ndarray:
    assert not isinstance(rows, SparseRows)
    return spatial_order(centres * centres.dtype.type(rows.filter_scale) + rows.filter_shift[: centres.shape[1]], TILE)


def _n_words(rows: Rows, d: int) -> int:
    if isinstance(rows, SparseRows) or not HAS_PAIRED_PRODUCT:
        return d
    return round_up(d, products.ENCODED_AT_ONCE) // 2


def wide_bounds(rows: Rows, n_rows: int, centres: np.ndarray, keep_bounds: bool) -> wide.WideBounds:
    """Bounds for a run of many steps if `keep_bounds`, and otherwise the fewest that a single pass needs."""
    k, d = centres.shape
    n_tiles = -(-k // TILE)
    affordable = max(1, max(_FREE_BYTES, rows.values.nbytes // 4) // (4 * n_rows)) if keep_bounds else 1
    span = 0 if k <= affordable else -(-n_tiles // affordable)
    n_bounds = -(-n_tiles // span) if span else k

    is_sparse, order = isinstance(rows, SparseRows), np.arange(k)
    if keep_bounds and not isinstance(rows, SparseRows):
        order = _order_in_filter(rows, centres)
    owners, slots = np.zeros(n_tiles * TILE, np.uint32), np.zeros(k + 1, np.uint32)
    owners[:k], slots[order] = order, np.arange(k)

    measures = aligned_zeros(3, n_tiles * TILE, np.float32)
    measures[wide.SQUARED_NORM, k:] = np.inf
    measures[wide.DRIFT, n_bounds:] = -np.inf
    tiles = aligned_zeros(n_tiles * _n_words(rows, d), TILE, np.float32 if is_sparse else WORD)
    lower = aligned_zeros(n_rows, n_bounds, np.float32)
    mask = (1 << (n_tiles * TILE - 1).bit_length()) - 1
    return wide.WideBounds(
        tiles, slots, owners, measures, np.zeros(k + 1), lower, span, mask, *products.errors(rows, d)
    )


def scratch_for(rows: Rows, n_rows: int, k: int, d: int) -> Any:
    """One thread's working space for wide bounds."""
    n_tiles, n_words = -(-k // TILE), 1 if isinstance(rows, SparseRows) else _n_words(rows, d)
    block = round_up(min(max(_BLOCK_BYTES // (4 * n_words), 4 * PANEL), 32 * n_tiles, 512, n_rows), PANEL)
    n_pairs = min(max(_BLOCK_BYTES // (4 * TILE), 32 * n_tiles), block * n_tiles)
    return products.Scratch(
        aligned_zeros(1, round_up(2 * n_words, products.ENCODED_AT_ONCE), np.float32)[0],
        np.full(round_up(n_tiles, TILE), np.inf, np.float32),
        aligned_zeros(block, n_words, WORD),
        np.zeros(block, products.ENTRY),
        np.zeros(n_pairs, np.uint32),
        aligned_zeros(n_pairs, TILE, np.float32),
        np.zeros(n_tiles, np.uint32),
        np.zeros(n_tiles * block, np.uint32),
        np.zeros(n_tiles * block, np.uint32),
    )
