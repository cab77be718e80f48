"""Fast products of rows with tiles of centres, and bounds on their errors.

A dense row is centred, and on x86 rounded to 16-bit integers, whose products are exact and come at twice the rate
of float32. A sparse row is read as it is, against float32 centres.
"""

import math
from typing import NamedTuple

import numpy as np

from covey.core.row_kernels import FLOAT32_ERROR, UNDERFLOW, DenseRows, Rows, SparseRows
from covey.core.tile import HAS_PAIRED_PRODUCT, PANEL, PRODUCT, TILE, score_panel
from covey.jit import simd
from covey.jit.compiler import by_type, inlined
from covey.jit.machine import as_index, itemsize, prefetch, read_only

ENCODED_AT_ONCE = 32  # encoded rows are padded to a multiple of this many features


class Scratch(NamedTuple):
    """One thread's block of rows, and its pairs of a row and a tile."""

    centred: np.ndarray  # float32, one row
    group_scores: np.ndarray  # float32, the least score under each of a row's lower bounds; infinity between rows
    words: np.ndarray  # (block, words) encoded rows
    entries: np.ndarray  # (block,) ENTRY
    pair_tiles: np.ndarray  # the pairs of a row are neighbours
    pair_scores: np.ndarray  # (pairs, TILE) float32
    queue_sizes: np.ndarray  # for each tile, how many pairs wait for it...
    queued_entries: np.ndarray  # ...and their entries in the block...
    queued_pairs: np.ndarray  # ...and their numbers


ENTRY = np.dtype([("row", "i8"), ("first_pair", "i8"), ("end_pair", "i8"), ("squared_norm", "f4"), ("unit", "f4")])


@inlined
def _levels(n_features: int) -> float:
    """The norm that rows are scaled to: no element passes int16, and by Cauchy-Schwarz no product passes int32."""
    return 32400 - math.sqrt(n_features)


@inlined
def _encode_dense(
    rows: DenseRows, values: np.ndarray, i: int, upcoming: int, scratch: Scratch, entry: int
) -> tuple[float, float]:
    total = simd.splat(0, np.float32, ENCODED_AT_ONCE)
    for f in range(0, values.shape[1], ENCODED_AT_ONCE):
        for line in range(0, ENCODED_AT_ONCE, 64 // itemsize(values)):
            prefetch(values, (upcoming, min(f + line, values.shape[1] - 1)))
        shift = simd.load(rows.filter_shift, f, ENCODED_AT_ONCE)
        row = simd.fma(simd.load_clipped(values, (i, f), ENCODED_AT_ONCE), rows.filter_scale, shift)
        centred = simd.convert(row, np.float32)
        total = simd.fma(centred, centred, total)
        if HAS_PAIRED_PRODUCT:
            simd.store(scratch.centred, f, centred)
        else:
            simd.store_clipped(scratch.words, (entry, f), centred)
    squared_norm = np.float64(simd.sum_of(total))
    if not HAS_PAIRED_PRODUCT or not squared_norm < np.inf:
        return squared_norm, 1.0

    factor = np.float32(_levels(values.shape[1]) / (math.sqrt(squared_norm) + UNDERFLOW))
    total = simd.splat(0, np.float32, ENCODED_AT_ONCE)
    for f in range(0, values.shape[1], ENCODED_AT_ONCE):
        rounded = simd.rint(simd.load(scratch.centred, f, ENCODED_AT_ONCE) * factor)
        total = simd.fma(rounded, rounded, total)
        simd.store(scratch.words, (entry, f >> 1), simd.convert(rounded, np.int16))
    unit = 1.0 / float(factor)
    return simd.sum_of(total) * unit * unit, unit


def _encode_dense_row(rows: DenseRows, i: int, upcoming: int, scratch: Scratch, entry: int) -> tuple[float, float]:
    return _encode_dense(rows, rows.values, i, upcoming, scratch, entry)


def _encode_sparse_row(rows: SparseRows, i: int, upcoming: int, scratch: Scratch, entry: int) -> tuple[float, float]:
    squared_norm = 0.0
    for at in range(rows.starts[i], rows.starts[i + 1]):
        value = rows.values[at] * rows.filter_scale
        squared_norm += value * value
    return squared_norm, 1.0


encode_row = by_type({DenseRows: _encode_dense_row, SparseRows: _encode_sparse_row}, inline=True)
"""Prepare row `i` as an entry of the block. Return its squared norm, and the unit of its words."""


def _encode_dense_centre(
    rows: DenseRows, centres: np.ndarray, j: int, tiles: np.ndarray, slot: int, scratch: Scratch
) -> tuple[float, float]:
    measures = _encode_dense(rows, read_only(centres), j, j, scratch, 0)
    depth = scratch.words.shape[1]
    top = slot // TILE * depth
    lane = slot % TILE
    for word in range(depth):
        tiles[top + word, lane] = scratch.words[0, word]
    return measures


def _encode_sparse_centre(
    rows: SparseRows, centres: np.ndarray, j: int, tiles: np.ndarray, slot: int, scratch: Scratch
) -> tuple[float, float]:
    squared_norm = 0.0
    top = slot // TILE * centres.shape[1]
    lane = slot % TILE
    for f in range(centres.shape[1]):
        coordinate = centres[j, f] * rows.filter_scale
        tiles[top + f, lane] = coordinate
        squared_norm += coordinate * coordinate
    return squared_norm, 1.0


encode_centre = by_type({DenseRows: _encode_dense_centre, SparseRows: _encode_sparse_centre})
"""As `encode_row`, into the lane `slot` of the tiles."""


def _multiply_dense(rows: DenseRows, tiles: np.ndarray, tile: int, scratch: Scratch) -> None:
    size = scratch.queue_sizes[tile]
    start = tile * len(scratch.entries)
    for first in range(0, size, PANEL):  # a short last panel scores stale entries, which are dropped
        products = score_panel(
            PRODUCT, tiles, tile * scratch.words.shape[1], scratch.words, scratch.queued_entries, start + first
        )
        for at in range(PANEL):
            if first + at < size:
                pair = scratch.queued_pairs[as_index(start + first + at)]
                simd.store(scratch.pair_scores, (pair, 0), simd.convert(products[at], np.float32))


def _multiply_sparse(rows: SparseRows, tiles: np.ndarray, tile: int, scratch: Scratch) -> None:
    start = tile * len(scratch.entries)
    top = tile * (len(tiles) // len(scratch.queue_sizes))
    for queued in range(start, start + scratch.queue_sizes[tile]):
        i = scratch.entries[scratch.queued_entries[queued]].row
        total = simd.splat(0, np.float32, TILE)
        for at in range(rows.starts[i], rows.starts[i + 1]):
            line = simd.load(tiles, (top + rows.columns[at], 0), TILE)
            total = simd.fma(line, rows.values[at] * rows.filter_scale, total)
        simd.store(scratch.pair_scores, (scratch.queued_pairs[queued], 0), total)


multiply_queue = by_type({DenseRows: _multiply_dense, SparseRows: _multiply_sparse}, inline=True)
"""Store the products of one tile with the rows that wait for it."""


def errors(rows: Rows, n_features: int) -> tuple[float, float]:
    """Bound the filter's errors for a row x and a centre c.

    Encoding moves each by at most the first value times its norm. Arithmetic then changes their squared distance
    by at most the second value times (|x| + |c|) squared.
    """
    if isinstance(rows, SparseRows):
        return 2 * FLOAT32_ERROR, (np.diff(rows.starts).max() + 12) * FLOAT32_ERROR
    if not HAS_PAIRED_PRODUCT:
        return 2 * FLOAT32_ERROR, (n_features + 12) * FLOAT32_ERROR
    rounding = 0.51 * math.sqrt(n_features) / _levels(n_features)
    return rounding, (n_features / ENCODED_AT_ONCE + 16) * FLOAT32_ERROR
