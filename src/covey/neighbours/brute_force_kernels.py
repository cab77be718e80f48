"""Neighbours and spanning trees from every pair of rows, for rows that are few or that no kd-tree can search.

Distances between `Points` are reduced and round as those of the traversal's direct scan do.
"""

from typing import Any, NamedTuple

import numpy as np

from covey.core.tile import TILE
from covey.jit import simd
from covey.jit.compiler import by_type, inlined, kernel
from covey.jit.machine import as_index, lowest_bit, prefetch
from covey.neighbours.spanning_kernels import Edges
from covey.neighbours.traversal_kernels import ALL_LANES, with_gap


class Points(NamedTuple):
    rows: np.ndarray
    tiles: np.ndarray  # the same rows or others, as `distances.blocks.as_tiles` lays them out
    norm: int


class Lines(NamedTuple):
    """The distance between rows i and j is `values[starts[i] + j]`; if they are condensed, only for i < j."""

    values: np.ndarray
    starts: np.ndarray
    is_condensed: bool


class Frontier(NamedTuple):
    """The rows that the tree has yet to reach, then its newest row. The arrays are padded to whole tiles."""

    rows: np.ndarray
    floors: np.ndarray  # their core distances; infinity from the newest row on
    lightest: np.ndarray  # edge to the tree
    partners: np.ndarray  # its other end
    line: np.ndarray  # scratch for their distances to the newest row


@inlined
def _to_tile(points: Points, i: int, tile: int) -> Any:
    distances = simd.splat(0, np.float64, TILE)
    for f in range(points.rows.shape[1]):
        distances = with_gap(points.norm, distances, simd.load(points.tiles, (tile, f, 0), TILE) - points.rows[i, f])
    return distances


@kernel
def fill_neighbours(points: Points, limit: float, bits: np.ndarray, start: int, stop: int) -> None:
    """Set bit j of line i if the two are within `limit`, for the rows j from `start` to `stop`."""
    for first in range(start, stop, TILE):
        tile = as_index(first // TILE)
        for i in range(len(points.rows)):
            bits[i, tile] = _to_tile(points, i, tile) <= limit


@kernel
def fill_kth_distances(points: Points, least: np.ndarray, cores: np.ndarray) -> None:
    """Find the distance from each point of the tiles to its k-th nearest row. `least` is (k, TILE) scratch."""
    for first in range(0, len(cores), TILE):
        farthest = simd.splat(np.inf, np.float64, TILE)
        for slot in range(len(least)):
            simd.store(least, (slot, 0), farthest)
        for i in range(len(points.rows)):
            distances = simd.minimum(_to_tile(points, i, first // TILE), farthest)
            if (farthest <= distances) != ALL_LANES:
                for slot in range(len(least)):
                    held = simd.load(least, (slot, 0), TILE)
                    farthest, distances = simd.minimum(held, distances), simd.maximum(held, distances)
                    simd.store(least, (slot, 0), farthest)
        simd.store_clipped(cores, first, farthest)


@kernel
def fill_closest(points: Points, ranks: np.ndarray, found_ranks: np.ndarray, found_distances: np.ndarray) -> None:
    """Find the rank of the first row that is closest to each point of the tiles, and its distance."""
    for first in range(0, len(found_ranks), TILE):
        least = simd.splat(np.inf, np.float64, TILE)
        found = simd.splat(ranks[0], np.int32, TILE)
        for i in range(len(points.rows)):
            distances = _to_tile(points, i, first // TILE)
            found = simd.where(~(least <= distances), ranks[i], found)
            least = simd.minimum(distances, least)
        simd.store_clipped(found_ranks, first, found)
        simd.store_clipped(found_distances, first, least)


def _measure_points(points: Points, frontier: Frontier, newest: int, n_left: int) -> None:
    for first in range(0, n_left, TILE):
        simd.store(frontier.line, first, _to_tile(points, newest, first // TILE))


def _read_line(lines: Lines, frontier: Frontier, newest: int, n_left: int) -> None:
    start = lines.starts[newest]
    if 16 * n_left > len(lines.starts):  # a sequential read is much quicker
        for j in range(newest + 1 if lines.is_condensed else 0, len(lines.starts), 8):
            prefetch(lines.values, start + j)
    for at in range(n_left):
        j = as_index(frontier.rows[at])
        place = lines.starts[min(j, newest)] + max(j, newest) if lines.is_condensed else start + j
        frontier.line[at] = lines.values[as_index(place)]


def _move_point(points: Points, place: int, last: int) -> None:
    for f in range(points.rows.shape[1]):
        points.tiles[place // TILE, f, place % TILE] = points.tiles[last // TILE, f, last % TILE]


_MEASURES: dict[type, Any] = {Points: _measure_points, Lines: _read_line}
_measure = by_type(_MEASURES, inline=True)
_move = by_type({Points: _move_point, Lines: lambda lines, place, last: None}, inline=True)


@kernel
def grow_tree(source: Any, cores: np.ndarray, frontier: Frontier, start: int, stop: int, edges: Edges) -> None:
    """Find the edges from `start` to `stop` by Prim's algorithm (1957). It shuffles the tiles of `Points`."""
    rows, floors, lightest, partners, line = frontier
    for step in range(start, stop):
        n_left = as_index(len(edges.weights) - step)
        newest = as_index(rows[n_left])
        last = as_index(n_left - 1)
        floors[n_left] = lightest[n_left] = np.inf
        _measure(source, frontier, newest, n_left)
        least = simd.splat(np.inf, np.float64, TILE)
        firsts = simd.splat(0, np.int32, TILE)
        for first in range(0, n_left, TILE):
            weights = simd.maximum(simd.load(line, first, TILE), simd.load(floors, first, TILE))
            weights = simd.maximum(weights, cores[newest])
            known = simd.load(lightest, first, TILE)
            simd.store(partners, first, simd.where(~(known <= weights), newest, simd.load(partners, first, TILE)))
            weights = simd.minimum(weights, known)
            simd.store(lightest, first, weights)
            firsts = simd.where(~(least <= weights), first, firsts)
            least = simd.minimum(weights, least)
        lane = lowest_bit(least <= simd.least_of(least))
        place = as_index(simd.lane(firsts, lane) + lane)
        edges.ends[step, 0] = partners[place]
        edges.ends[step, 1] = rows[place]
        edges.weights[step] = lightest[place]
        rows[place], rows[last] = rows[last], rows[place]
        floors[place] = floors[last]
        lightest[place] = lightest[last]
        partners[place] = partners[last]
        _move(source, place, last)
