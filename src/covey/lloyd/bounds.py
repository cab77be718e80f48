"""Choosing and allocating the bounds that suit the shape of the data."""

from typing import Any, NamedTuple

import numpy as np

from covey.core import product_kernels
from covey.core.row_kernels import Rows, SparseRows
from covey.core.tile import HAS_PAIRED_PRODUCT, PANEL, TILE, WORD
from covey.jit.machine import aligned_zeros, round_up
from covey.lloyd import elkan_kernels, hamerly_kernels, pruning_kernels, sparse_kernels
from covey.lloyd.elkan_kernels import ElkanBounds
from covey.lloyd.hamerly_kernels import HamerlyBounds
from covey.lloyd.pruning_kernels import Pruning
from covey.lloyd.sparse_kernels import SparseBounds

_FREE_BYTES = 64 * 2**20  # lower bounds take this, or a quarter of the data's size if that is more
_BLOCK_BYTES = 256 * 2**10  # encoded rows and their scores each stay within the second-level cache
_ROWS_A_CLUSTER = 16, 128  # in a chunk that is sorted for pruning
_MIN_CHUNKS = 16
PRUNING_WORK = 5.5  # of listing one row's candidate centres
NO_PRUNING = Pruning(gaps=np.zeros((0, 0), np.float32), ranks=np.zeros(0, np.uint32))


class Rates(NamedTuple):
    """The work of a step, for each row scanned, each row scored, and each pair of a row and a centre scored."""

    scan: float
    row: float
    pair: float

    def full_pass(self, n_rows: int, k: int) -> float:
        return n_rows * (self.scan + self.row + k * self.pair)


def suits_hamerly(rows: Rows, k: int) -> bool:
    if isinstance(rows, SparseRows):
        return False
    return rows.values.shape[1] <= hamerly_kernels.MAX_FEATURES and k <= hamerly_kernels.MAX_CENTRES


def suits_sparse(rows: Rows, k: int) -> bool:
    return isinstance(rows, SparseRows) and k <= sparse_kernels.MAX_CENTRES


def rates(rows: Rows, n_rows: int, k: int) -> Rates:
    width = rows.values.size / n_rows
    if suits_hamerly(rows, k):
        return Rates(scan=0.4, row=2.2 + 0.08 * width, pair=0.02 + 0.009 * width)
    if suits_sparse(rows, k):
        return Rates(scan=0.4, row=12 + 0.6 * width, pair=0.3 + 0.04 * width)
    if isinstance(rows, SparseRows):
        return Rates(scan=2 + 0.02 * k, row=40 + 0.5 * width, pair=0.3 + 0.05 * width)
    return Rates(scan=2 + 0.02 * k, row=40 + 0.12 * width, pair=0.3 + 0.0045 * width)


def pruning_chunk_size(rows: Rows, n_rows: int, k: int) -> int:
    """The rows to sort by cluster at once, for centre pruning. 0 if that would not pay."""
    size = min(_ROWS_A_CLUSTER[1] * k, n_rows // _MIN_CHUNKS)
    if size < _ROWS_A_CLUSTER[0] * k or k > pruning_kernels.MAX_CENTRES or not suits_hamerly(rows, k):
        return 0
    return round_up(size, TILE) if k * rates(rows, n_rows, k).pair > 2 * PRUNING_WORK else 0


def hamerly_bounds(rows: Rows, centres: np.ndarray, prunes: bool) -> HamerlyBounds:
    k, d = centres.shape
    n_lanes = round_up(k, PANEL)
    pruning = NO_PRUNING
    if prunes:
        ranks = _order_in_filter(rows, centres).argsort().astype(np.uint32)
        pruning = Pruning(gaps=np.zeros((k, k), np.float32), ranks=ranks)
    return HamerlyBounds(
        points=np.full((n_lanes, d), np.inf, np.float32),
        rounding=np.zeros(n_lanes, np.float32),
        drift=np.zeros(n_lanes + 1),
        reach=np.zeros(n_lanes + 1),
        shifts=np.zeros(n_lanes, np.float32),
        pruning=pruning,
    )


def sparse_bounds(k: int, d: int) -> SparseBounds:
    width = round_up(k, sparse_kernels.LANES)
    norms = np.full(width, np.inf, np.float32)
    return SparseBounds(lines=aligned_zeros(d, width, np.float32), squared_norms=norms, drift=np.zeros(k + 1))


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
    return round_up(d, product_kernels.ENCODED_AT_ONCE) // 2


def elkan_bounds(rows: Rows, n_rows: int, centres: np.ndarray, keep_bounds: bool) -> ElkanBounds:
    """Bounds for a run of many steps if `keep_bounds`, and otherwise the fewest that a single pass needs."""
    k, d = centres.shape
    n_tiles = -(-k // TILE)
    affordable = max(1, max(_FREE_BYTES, rows.values.nbytes // 4) // (4 * n_rows)) if keep_bounds else 1
    span = 0 if k <= affordable else -(-n_tiles // affordable)
    n_bounds = -(-n_tiles // span) if span else k

    is_sparse = isinstance(rows, SparseRows)
    order = np.arange(k)
    if keep_bounds and not isinstance(rows, SparseRows):
        order = _order_in_filter(rows, centres)
    owners = np.zeros(n_tiles * TILE, np.uint32)
    slots = np.zeros(k + 1, np.uint32)
    owners[:k] = order
    slots[order] = np.arange(k)

    measures = aligned_zeros(3, n_tiles * TILE, np.float32)
    measures[elkan_kernels.SQUARED_NORM, k:] = np.inf
    measures[elkan_kernels.DRIFT, n_bounds:] = -np.inf
    encoding_error, arithmetic_error = product_kernels.errors(rows, d)
    return ElkanBounds(
        tiles=aligned_zeros(n_tiles * _n_words(rows, d), TILE, np.float32 if is_sparse else WORD),
        slots=slots,
        owners=owners,
        measures=measures,
        travel=np.zeros(k + 1),
        lower=aligned_zeros(n_rows, n_bounds, np.float32),
        span=span,
        slot_mask=(1 << (n_tiles * TILE - 1).bit_length()) - 1,
        encoding_error=encoding_error,
        arithmetic_error=arithmetic_error,
    )


def scratch_for(rows: Rows, n_rows: int, k: int, d: int) -> Any:
    """One thread's working space for Elkan's bounds."""
    n_tiles = -(-k // TILE)
    n_words = 1 if isinstance(rows, SparseRows) else _n_words(rows, d)
    block = round_up(min(max(_BLOCK_BYTES // (4 * n_words), 4 * PANEL), 32 * n_tiles, 512, n_rows), PANEL)
    n_pairs = min(max(_BLOCK_BYTES // (4 * TILE), 32 * n_tiles), block * n_tiles)
    return product_kernels.Scratch(
        centred=aligned_zeros(1, round_up(2 * n_words, product_kernels.ENCODED_AT_ONCE), np.float32)[0],
        group_scores=np.full(round_up(n_tiles, TILE), np.inf, np.float32),
        words=aligned_zeros(block, n_words, WORD),
        entries=np.zeros(block, product_kernels.ENTRY),
        pair_tiles=np.zeros(n_pairs, np.uint32),
        pair_scores=aligned_zeros(n_pairs, TILE, np.float32),
        queue_sizes=np.zeros(n_tiles, np.uint32),
        queued_entries=np.zeros(n_tiles * block, np.uint32),
        queued_pairs=np.zeros(n_tiles * block, np.uint32),
    )
