"""The rules that work with centres, by a scan of all live clusters. Those stay together at the front of the tiles."""

from typing import NamedTuple

import numpy as np

from covey.core.tile import TILE
from covey.hierarchy.kernels.forest import NO_NEARER, Forest
from covey.hierarchy.kernels.row_cache import MEDIAN, WARD
from covey.jit import simd
from covey.jit.compiler import inlined
from covey.jit.machine import as_index, lowest_bit

_JUST_UNDER = 1 - 2.0**-51  # passes over the cluster that set the limit


class Columns(NamedTuple):
    """A cost is a squared distance over the sum of two divisors. The first three go by place."""

    tiles: np.ndarray  # the centres, as `engine.pairs.as_tiles` lays them out
    divisors: np.ndarray  # 1 / (2 * size) under Ward's rule, and otherwise 1 / 2; NaN for an empty place
    clusters: np.ndarray
    places: np.ndarray
    rule: int
    is_backward: np.ndarray  # one boolean: a scan begins where the last one ended, among tiles still in the cache


@inlined
def nearest_in_columns(columns: Columns, forest: Forest, a: int, limit: float) -> tuple[int, float]:
    tiles, divisors, place, nearest = columns.tiles, columns.divisors, as_index(columns.places[a]), NO_NEARER
    own, divisors[place] = divisors[place], np.nan
    last = as_index(len(forest.costs) - forest.n_merges[0]) // TILE * TILE
    columns.is_backward[0] = is_backward = not columns.is_backward[0]
    for turn in range(0, last + 1, TILE):
        first = as_index(last - turn if is_backward else turn)
        if limit == 0:
            break
        total = simd.splat(0, np.float64, TILE)
        for f in range(tiles.shape[1]):
            gap = simd.load(tiles, (first // TILE, f, 0), TILE) - tiles[place // TILE, f, place % TILE]
            total = simd.fma(gap, gap, total)
        sums = simd.load(divisors, first, TILE) + own
        hits = total <= sums * (limit * _JUST_UNDER)  # a division takes longer than all the rest
        if hits:
            costs = simd.where(~hits, np.inf, total / sums)
            least = simd.least_of(costs)
            if least < limit:
                nearest, limit = columns.clusters[as_index(first + lowest_bit(costs <= least))], least
    divisors[place] = own
    return nearest, limit


@inlined
def merge_in_columns(columns: Columns, forest: Forest, a: int, b: int) -> None:
    tiles, divisors, total = columns.tiles, columns.divisors, forest.sizes[a] + forest.sizes[b]
    kept, gone = as_index(columns.places[a]), as_index(columns.places[b])
    last, share = as_index(len(forest.costs) - forest.n_merges[0]), forest.sizes[b] / total
    share = 0.5 if columns.rule == MEDIAN else share
    for f in range(tiles.shape[1]):
        centre = tiles[kept // TILE, f, kept % TILE]
        tiles[kept // TILE, f, kept % TILE] = centre + (tiles[gone // TILE, f, gone % TILE] - centre) * share
        tiles[gone // TILE, f, gone % TILE] = tiles[last // TILE, f, last % TILE]
    divisors[kept] = 0.5 / total if columns.rule == WARD else 0.5
    divisors[gone], divisors[last] = divisors[last], np.nan
    columns.clusters[gone] = moved = columns.clusters[last]
    columns.places[as_index(moved)] = gone
