"""Rows of the distance matrix, held only while they are needed, and updated as Lance and Williams (1967) show.

A merge changes one row and one column. Walking the column would miss the cache at every step, so it is left: a row
replays the merges that it has missed when it is next read.
"""

from typing import NamedTuple

import numpy as np

from covey.core.tile import TILE
from covey.distances.kernels import ROOT_OF_SQUARES, SUM_OF_ABSOLUTES, unfold_row
from covey.hierarchy.kernels.forest import COMPLETE, MEDIAN, SCAN, UNKNOWN, WARD, WEIGHTED, Forest, first_least
from covey.jit import simd
from covey.jit.compiler import helper, inlined, kernel
from covey.jit.machine import as_index, prefetch

ABSENT, CONDENSED, SQUARE = range(-3, 0)


class RowSource(NamedTuple):
    """Where a row is quick to make on its own: from points with few features, or from precomputed distances."""

    kind: int  # one of the above, or a formula of `distances.kernels`
    values: np.ndarray  # the matrix, with one line if it is condensed; or the points' tiles, one below another
    n_features: int = 0
    factor: float = 1.0


class RowCache(NamedTuple):
    rows: np.ndarray  # a row's own column, those of merged clusters and the padding hold infinity
    slots: np.ndarray  # each cluster's row, or -1
    free_slots: np.ndarray  # their count, then a stack of them: the last to be freed is still in the cache
    n_replayed: np.ndarray  # the merges that each cluster's row has seen
    coefficients: np.ndarray  # (merges, 3): a new distance is a weighted sum of the old two, plus a constant
    weighted: np.ndarray  # scratch for one row of Ward's costs
    rule: int
    scale: float  # keeps squares in range
    source: RowSource


@helper
def _make_row(source: RowSource, i: int, row: np.ndarray) -> None:
    """The same values, to the bit, as the tile kernel gives."""
    values = source.values
    d = source.n_features
    i = as_index(i)
    if source.kind == CONDENSED:
        unfold_row(values[0], i, row)
        return
    for first in range(0, len(row), TILE):
        total = simd.splat(0, np.float64, TILE)
        top = as_index(first // TILE * d)
        if source.kind == SQUARE:
            total = simd.load_clipped(values, (i, first), TILE)
        for f in range(d):
            gap = simd.load(values, (top + f, 0), TILE) - values[as_index(i // TILE * d + f), i % TILE]
            total = total + simd.absolute(gap) if source.kind == SUM_OF_ABSOLUTES else simd.fma(gap, gap, total)
        if source.kind == ROOT_OF_SQUARES:
            total = simd.sqrt(total)
        simd.store_clipped(row, first, total * source.factor)


@helper
def _replay(row: np.ndarray, pairs: np.ndarray, coefficients: np.ndarray, rule: int, start: int, stop: int) -> None:
    for at in range(start, stop):
        merge = as_index(at)
        a, b = as_index(pairs[merge, 0]), as_index(pairs[merge, 1])
        if rule == COMPLETE:
            row[a] = row[a] if row[a] > row[b] else row[b]
        else:
            row[a] = coefficients[merge, 0] * row[a] + (coefficients[merge, 1] * row[b] + coefficients[merge, 2])
        row[b] = np.inf


@helper
def _current_slot(cache: RowCache, forest: Forest, a: int) -> int:
    slot = cache.slots[a]
    width = cache.rows.shape[1]
    if 64 * (forest.n_merges[0] - cache.n_replayed[a]) > width:  # a sequential read is three times quicker
        for j in range(0, width, 8):
            prefetch(cache.rows, (slot, j))
    _replay(cache.rows[slot], forest.pairs, cache.coefficients, cache.rule, cache.n_replayed[a], forest.n_merges[0])
    cache.n_replayed[a] = forest.n_merges[0]
    return slot


@helper
def _adopt(cache: RowCache, forest: Forest, a: int, distances: np.ndarray) -> None:
    row = cache.rows[cache.slots[a]]
    for j in range(0, len(distances), SCAN):
        values = simd.load_clipped(distances, j, SCAN) * cache.scale
        simd.store(row, j, values * values if cache.rule >= MEDIAN else values)
    for j in range(len(distances), len(row)):
        row[j] = np.inf
    row[a] = np.inf
    cache.n_replayed[a] = forest.n_merges[0]
    _replay(row, forest.pairs, cache.coefficients, cache.rule, as_index(0), forest.n_merges[0])


@kernel
def adopt_rows(cache: RowCache, forest: Forest, singles: np.ndarray, distances: np.ndarray) -> None:
    """Fill the slots of some singletons from their distances to all rows."""
    for at in range(len(singles)):
        _adopt(cache, forest, singles[at], distances[at])


@helper
def get_row(cache: RowCache, forest: Forest, a: int) -> bool:
    """Make a singleton's row if that is quick and a slot is free, and say whether the cluster has its row."""
    if cache.slots[a] < 0 and cache.source.kind != ABSENT and cache.free_slots[0]:
        cache.slots[a] = cache.free_slots[cache.free_slots[0]]
        cache.free_slots[0] -= 1
        distances = cache.rows[cache.slots[a]][: len(cache.slots)]
        _make_row(cache.source, a, distances)
        _adopt(cache, forest, a, distances)
    return cache.slots[a] >= 0


@inlined
def _drop_row(cache: RowCache, a: int) -> None:
    cache.free_slots[0] += 1
    cache.free_slots[cache.free_slots[0]] = cache.slots[a]
    cache.slots[a] = -1


@inlined
def release_row(cache: RowCache, forest: Forest, a: int) -> None:
    """It is quicker to make a singleton's row again than to replay the merges that it would miss."""
    if forest.sizes[a] == 1 and cache.source.kind != ABSENT:
        _drop_row(cache, a)


@inlined
def nearest_in_row(cache: RowCache, forest: Forest, a: int, limit: float) -> tuple[int, float]:
    if not get_row(cache, forest, a):
        return UNKNOWN, limit
    rows = cache.rows
    slot = _current_slot(cache, forest, a)
    if cache.rule == WARD:
        size = forest.sizes[a]
        for j in range(0, rows.shape[1], SCAN):
            sizes = simd.maximum(simd.load_clipped(forest.sizes, j, SCAN), 1.0)
            simd.store(cache.weighted, (0, j), simd.load(rows, (slot, j), SCAN) * (sizes * (2 * size) / (sizes + size)))
        rows = cache.weighted
        slot = 0
    return first_least(rows, slot, limit)


@inlined
def merge_rows(cache: RowCache, forest: Forest, a: int, b: int) -> None:
    rows = cache.rows
    kept = _current_slot(cache, forest, a)
    dropped = _current_slot(cache, forest, b)
    rule = cache.rule
    share_a = share_b = 0.5
    if rule != WEIGHTED and rule != MEDIAN:
        total = forest.sizes[a] + forest.sizes[b]
        share_a, share_b = forest.sizes[a] / total, forest.sizes[b] / total
    constant = -share_a * share_b * rows[kept, b] if cache.rule >= MEDIAN else 0.0
    for j in range(0, rows.shape[1], SCAN):
        from_a, from_b = simd.load(rows, (kept, j), SCAN), simd.load(rows, (dropped, j), SCAN)
        mixed = simd.maximum(from_a, from_b) if rule == COMPLETE else from_a * share_a + (from_b * share_b + constant)
        simd.store(rows, (kept, j), mixed)
    merge = forest.n_merges[0]
    cache.coefficients[merge, 0], cache.coefficients[merge, 1] = share_a, share_b
    cache.coefficients[merge, 2] = constant
    cache.n_replayed[a] = merge + 1
    _drop_row(cache, b)
