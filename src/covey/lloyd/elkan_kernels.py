"""Nearest centres for rows with many features, or sparse rows: a centre in each vector lane, and many bounds a row.

A row keeps a lower bound for every centre (Elkan, Using the triangle inequality to accelerate k-means, 2003) when
memory allows, and otherwise for every group of tiles (Ding and others, Yinyang k-means, 2015). Bounds are stored plus
their total drift, so a row that is skipped is never rewritten. They only choose which tiles a row needs: a block of
rows queues for its tiles, and each tile is then multiplied with its whole queue.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.core.product_kernels import Scratch, encode_centre, encode_row, multiply_queue
from covey.core.row_kernels import UNDERFLOW, Rows, squared_distance
from covey.core.tile import TILE
from covey.jit import simd
from covey.jit.compiler import inlined
from covey.jit.machine import as_index, lowest_bit
from covey.lloyd.cluster_kernels import ROUND_DOWN, ROUND_UP, Clusters, Members, relabel, two_nearest_exactly

_FLOAT32_UP, _FLOAT32_DOWN = 1 + 2.0**-21, 1 - 2.0**-21
_MAX_SQUARED_NORM = 1e36  # beyond this a float32 score may overflow
SQUARED_NORM, UNIT, DRIFT = range(3)


class ElkanBounds(NamedTuple):
    tiles: np.ndarray  # encoded centres; near ones share a tile
    slots: np.ndarray  # for each centre, its lane among all the tiles...
    owners: np.ndarray  # ...and for each lane, its centre
    measures: np.ndarray  # float32 rows: SQUARED_NORM and UNIT of each lane, DRIFT of each lower bound
    travel: np.ndarray  # for each centre, the length of its path since the start
    lower: np.ndarray  # (n, bounds) float32: the distance to any of a bound's centres but the row's own
    span: int  # tiles under one lower bound; 0 for a bound on each centre
    slot_mask: int
    encoding_error: float
    arithmetic_error: float


def pack_centre(bounds: ElkanBounds, rows: Rows, clusters: Clusters, j: int, scratch: Scratch) -> None:
    slot = bounds.slots[j]
    squared_norm, unit = encode_centre(rows, clusters.centres, j, bounds.tiles, slot, scratch)
    bounds.measures[SQUARED_NORM, slot] = squared_norm
    bounds.measures[UNIT, slot] = unit


def update_bounds(bounds: ElkanBounds, rows: Rows, clusters: Clusters) -> None:
    k = len(clusters.tally)
    size = max(1, bounds.span * TILE)
    for bound in range(bounds.lower.shape[1]):
        largest = 0.0
        for slot in range(bound * size, min(k, (bound + 1) * size)):
            j = bounds.owners[slot]
            shift = math.sqrt(clusters.tally[j].squared_shift) * (rows.filter_scale / rows.scale)
            bounds.travel[j] = (bounds.travel[j] + shift) * ROUND_UP
            largest = max(largest, shift)
        bounds.measures[DRIFT, bound] = (bounds.measures[DRIFT, bound] + largest) * _FLOAT32_UP


@inlined
def _failing(bounds: ElkanBounds, i: int, first: int, upper: float) -> int:
    """One bit for each of TILE lower bounds that no longer clears the row's upper bound."""
    return simd.load_clipped(bounds.lower, (i, first), TILE) - simd.load(bounds.measures, (DRIFT, first), TILE) <= upper


@inlined
def _upper(bounds: ElkanBounds, members: Members, i: int) -> float:
    return (members.upper[i] + bounds.travel[members.labels[i]]) * _FLOAT32_UP


@inlined
def _queue_row(bounds: ElkanBounds, members: Members, i: int, scratch: Scratch, entry: int, pair: int) -> int:
    """Queue a row for its own tile and those whose bounds fail, and return the next free pair."""
    span = max(1, bounds.span)
    n_tiles = len(scratch.queue_sizes)
    upper = _upper(bounds, members, i)
    own = bounds.slots[members.labels[i]] // np.uint32(max(1, bounds.span * TILE))
    for first in range(0, bounds.lower.shape[1], TILE):
        groups = 1
        if n_tiles > 1:
            groups = _failing(bounds, i, first, upper) | (as_index(0 <= own - first < TILE) << (own % TILE))
        first_group = first
        if bounds.span == 0:
            groups = as_index(groups != 0)
            first_group = first // TILE
        while groups:
            group = first_group + lowest_bit(groups)
            groups &= groups - 1
            tile = group * span
            while tile < min((group + 1) * span, n_tiles):
                at = as_index(tile * len(scratch.entries) + scratch.queue_sizes[as_index(tile)])
                scratch.queue_sizes[as_index(tile)] += 1
                scratch.queued_entries[at] = entry
                scratch.queued_pairs[at] = pair
                scratch.pair_tiles[as_index(pair)] = tile
                tile = tile + 1
                pair = pair + 1
    return pair


@inlined
def _nearest_of_close(
    bounds: ElkanBounds, rows: Rows, clusters: Clusters, scratch: Scratch, entry: int, limit: float
) -> int:
    """The nearest, by exact differences, of the centres that scored at most `limit`."""
    row = scratch.entries[entry]
    nearest, least = len(clusters.tally), np.inf
    for pair in range(row.first_pair, row.end_pair):
        close = simd.load(scratch.pair_scores, (pair, 0), TILE) <= limit
        while close:
            j = as_index(bounds.owners[scratch.pair_tiles[pair] * TILE + lowest_bit(close)])
            close &= close - 1
            distance = squared_distance(rows, row.row, clusters.centres, j, clusters.tally[j].squared_norm)
            if distance < least or (distance == least and j < nearest):
                nearest, least = j, distance
    return nearest


@inlined
def _renewed(bounds: ElkanBounds, first: int, scores: Any, noise: float, rounding: float, shrink: float) -> Any:
    """TILE lower bounds, as they are stored."""
    lower = simd.fma(simd.sqrt(simd.maximum(scores - noise, 0)), shrink, simd.splat(-rounding, np.float32, TILE))
    return simd.minimum(lower + simd.load(bounds.measures, (DRIFT, first), TILE), 1e38) * _FLOAT32_DOWN


@inlined
def _assign_row(
    bounds: ElkanBounds, rows: Rows, clusters: Clusters, members: Members, scratch: Scratch, entry: int
) -> int:
    """Turn a row's products into scores, renew its bounds and return its nearest centre."""
    row = scratch.entries[entry]
    mask = bounds.slot_mask
    i = row.row
    squared_norm = np.float64(row.squared_norm)
    if not squared_norm < _MAX_SQUARED_NORM:
        return two_nearest_exactly(rows, i, clusters)[0]

    least = second = simd.reinterpret(simd.splat(np.inf, np.float32, TILE), np.int32)
    for pair in range(row.first_pair, row.end_pair):
        slot = scratch.pair_tiles[as_index(pair)] * TILE
        products = simd.load(scratch.pair_scores, (pair, 0), TILE) * simd.load(bounds.measures, (UNIT, slot), TILE)
        norms = simd.load(bounds.measures, (SQUARED_NORM, slot), TILE) + row.squared_norm
        scores = simd.maximum(simd.fma(products, -2 * row.unit, norms), 0)
        simd.store(scratch.pair_scores, (pair, 0), scores)
        key = (simd.reinterpret(scores, np.int32) & ~mask) | simd.lane_numbers(TILE) | slot
        second = simd.minimum(second, simd.maximum(least, key))
        least = simd.minimum(least, key)
    best_key = simd.least_of(least)
    second_key = simd.least_of(simd.where(least <= best_key, second, least))

    # |c| <= |x| + distance splits each error into a part fixed for the row and a part in step with the distance.
    noise = 8.1 * bounds.arithmetic_error * squared_norm
    rounding = 2.1 * bounds.encoding_error * math.sqrt(squared_norm) + 3 * UNDERFLOW
    shrink = max(1 - 2 * (bounds.encoding_error + bounds.arithmetic_error), 1e-9)
    upper = (math.sqrt(np.int32(best_key | mask).view(np.float32) + noise) + rounding) * (1 / shrink)
    reach = (upper + rounding) * (1 / shrink)
    limit = min(reach * reach + noise, 3e38)
    nearest = as_index(bounds.owners[best_key & mask])
    runner_up = as_index(bounds.owners[second_key & mask])
    if np.int32(second_key & ~mask).view(np.float32) <= limit:
        likeliest = nearest
        nearest = _nearest_of_close(bounds, rows, clusters, scratch, entry, limit)
        runner_up = runner_up if likeliest == nearest else likeliest
    members.runners_up[i] = runner_up
    members.upper[i] = upper - bounds.travel[nearest] * ROUND_DOWN

    own_tile, own_bit = bounds.slots[nearest] // TILE, 1 << (bounds.slots[nearest] % TILE)
    for pair in range(row.first_pair, row.end_pair):
        tile = scratch.pair_tiles[as_index(pair)]
        scores = simd.where(own_bit * (tile == own_tile), 1e38, simd.load(scratch.pair_scores, (pair, 0), TILE))
        if bounds.span == 0:
            simd.store_clipped(
                bounds.lower, (i, tile * TILE), _renewed(bounds, tile * TILE, scores, noise, rounding, shrink)
            )
        else:
            group = tile // np.uint32(bounds.span) if bounds.span > 1 else np.uint64(tile)
            scratch.group_scores[group] = min(scratch.group_scores[group], simd.least_of(scores))
    for first in range(0, bounds.lower.shape[1] if bounds.span else 0, TILE):
        scores = simd.load(scratch.group_scores, first, TILE)
        old = simd.load_clipped(bounds.lower, (i, first), TILE)
        renewed = simd.where(scores <= 2e38, _renewed(bounds, first, scores, noise, rounding, shrink), old)
        simd.store_clipped(bounds.lower, (i, first), renewed)
        simd.store(scratch.group_scores, first, simd.splat(np.inf, np.float32, TILE))
    return nearest


def assign(
    bounds: ElkanBounds, rows: Rows, clusters: Clusters, members: Members, start: int, stop: int, scratch: Scratch
) -> tuple[int, int, int]:
    """Relabel a chunk of rows. Return how many moved, how many were scored, and how many pairs were scored."""
    stale = members.moved  # the list of moved rows overwrites this one from behind
    end = start
    for i in range(start, stop):
        failing = 0
        upper = _upper(bounds, members, as_index(i))
        for first in range(0, bounds.lower.shape[1], TILE):
            failing |= _failing(bounds, i, first, upper)
        stale[as_index(end)] = i
        end += failing != 0

    n_tiles = len(scratch.queue_sizes)
    ahead = 1 + 512 // clusters.centres.shape[1]
    position = start
    end_of_moved = start
    n_pairs = 0
    while position < end:
        n_entries = pair = 0
        while position < end and n_entries < len(scratch.entries) and pair + n_tiles <= len(scratch.pair_tiles):
            i = as_index(stale[position])
            entry = scratch.entries[n_entries]
            upcoming = as_index(stale[min(position + ahead, end - 1)])
            entry.squared_norm, entry.unit = encode_row(rows, i, upcoming, scratch, n_entries)
            entry.row = i
            entry.first_pair = pair
            entry.end_pair = pair = _queue_row(bounds, members, i, scratch, n_entries, pair)
            position += 1
            n_entries += 1
        for tile in range(n_tiles):
            multiply_queue(rows, bounds.tiles, tile, scratch)
            scratch.queue_sizes[tile] = 0
        for at in range(n_entries):
            nearest = _assign_row(bounds, rows, clusters, members, scratch, at)
            end_of_moved = relabel(members, scratch.entries[at].row, nearest, end_of_moved)
        n_pairs += pair
    return end_of_moved - start, end - start, n_pairs * TILE
