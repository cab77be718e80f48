"""Finding a cluster's nearest by a scan of all live means, which are kept together at the front of the tiles."""

from typing import NamedTuple

import numpy as np

from covey.core.tile import TILE
from covey.hierarchy.kernels.forest import MEDIAN, NO_NEARER, WARD, Forest
from covey.jit import simd
from covey.jit.compiler import inlined
from covey.jit.machine import as_index, lowest_bit

_JUST_UNDER = 1 - 2.0**-51  # skips the cluster that set the limit


class Scan(NamedTuple):
    """A cost is a squared distance over the sum of two divisors. The first three fields are indexed by place."""

    tiles: np.ndarray  # the centres, as `distances.blocks.as_tiles` lays them out
    divisors: np.ndarray  # 1 / (2 * size) under Ward's rule, and otherwise 1 / 2; NaN for an empty place
    clusters: np.ndarray
    places: np.ndarray
    rule: int
    is_backward: np.ndarray  # one boolean: a scan begins where the last one ended, among tiles still in the cache


@inlined
def nearest_by_scan(scan: Scan, forest: Forest, a: int, limit: float) -> tuple[int, float]:
    tiles = scan.tiles
    divisors = scan.divisors
    place = as_index(scan.places[a])
    nearest = NO_NEARER
    own = divisors[place]
    divisors[place] = np.nan
    last = as_index(len(forest.costs) - forest.n_merges[0]) // TILE * TILE
    scan.is_backward[0] = is_backward = not scan.is_backward[0]
    for step in range(0, last + 1, TILE):
        first = as_index(last - step if is_backward else step)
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
                nearest = scan.clusters[as_index(first + lowest_bit(costs <= least))]
                limit = least
    divisors[place] = own
    return nearest, limit


@inlined
def merge_in_scan(scan: Scan, forest: Forest, a: int, b: int) -> None:
    tiles = scan.tiles
    divisors = scan.divisors
    total = forest.sizes[a] + forest.sizes[b]
    kept, dropped = as_index(scan.places[a]), as_index(scan.places[b])
    last = as_index(len(forest.costs) - forest.n_merges[0])
    share = forest.sizes[b] / total
    share = 0.5 if scan.rule == MEDIAN else share
    for f in range(tiles.shape[1]):
        centre = tiles[kept // TILE, f, kept % TILE]
        tiles[kept // TILE, f, kept % TILE] = centre + (tiles[dropped // TILE, f, dropped % TILE] - centre) * share
        tiles[dropped // TILE, f, dropped % TILE] = tiles[last // TILE, f, last % TILE]
    divisors[kept] = 0.5 / total if scan.rule == WARD else 0.5
    divisors[dropped] = divisors[last]
    divisors[last] = np.nan
    scan.clusters[dropped] = moved = scan.clusters[last]
    scan.places[as_index(moved)] = dropped
