"""Neighbours and spanning trees without a kd-tree: of rows too few to repay one, or from distances that are given."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from covey.core.rows import check_points, read_only
from covey.core.tile import TILE
from covey.density.dbscan_kernels import WORD_BITS
from covey.distances.blocks import as_tiles
from covey.distances.metric import Metric
from covey.distances.precomputed import condensed_starts
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import map_ranges
from covey.neighbours.brute_force_kernels import (
    TILE_BITS,
    Frontier,
    Lines,
    Points,
    fill_closest,
    fill_cores,
    fill_neighbours,
    grow_tree,
)
from covey.neighbours.kdtree import Scaled, in_scale
from covey.neighbours.kdtree_kernels import CHEBYSHEV, EUCLIDEAN, MANHATTAN
from covey.neighbours.radius_kernels import UNRANKED
from covey.neighbours.spanning_kernels import Edges

_MOST_SCANNED_FEATURES = 32  # with more, it is quicker to fill the matrix of distances and read that
_MOST_WORK, _MOST_WIDE_ROWS = 2e8, 512
_LONGEST_SORTED = 64
_REDUCED = {EUCLIDEAN: Metric("sqeuclidean"), MANHATTAN: Metric("manhattan"), CHEBYSHEV: Metric("chebyshev")}
_PAIRS_AT_ONCE = 2**23  # between checks for Ctrl-C


def are_few(n_rows: int, n_features: int) -> bool:
    """Whether to measure every pair is as quick as a kd-tree, which also takes ten times as long to compile."""
    if n_features > _MOST_SCANNED_FEATURES:
        return n_rows <= _MOST_WIDE_ROWS
    return n_rows <= min(1000 + 250 * n_features, math.sqrt(_MOST_WORK / (n_features + 4)))


def are_scanned(rows: Scaled, rank: int = 1) -> bool:
    """Whether these are few, and the search for a `rank`-th nearest one reads their values and not a matrix."""
    return rows.points.shape[1] <= _MOST_SCANNED_FEATURES and rank <= _LONGEST_SORTED and are_few(*rows.points.shape)


def no_bits(n_rows: int) -> np.ndarray:
    """A matrix for `kernels.flooding`."""
    return np.zeros((n_rows, -(-n_rows // WORD_BITS)), np.int64)


def put_bits(bits: np.ndarray, top: int, left: int, block: np.ndarray) -> None:
    """Copy in a block of booleans. `left` is a multiple of 8."""
    packed = np.packbits(block, axis=1, bitorder="little")
    bits.view(np.uint8)[top : top + len(block), left // 8 : left // 8 + packed.shape[1]] = packed


def neighbour_bits(rows: Scaled, limit: float, n_threads: int) -> np.ndarray:
    """Which pairs are within a reduced distance."""
    (n, d), bits = rows.points.shape, no_bits(len(rows.points))
    if d > _MOST_SCANNED_FEATURES:
        put_bits(bits, 0, 0, _REDUCED[rows.norm].among(rows.points, n_threads) <= limit)
    else:
        points, words = Points(rows.points, as_tiles(rows.points), rows.norm), bits.view(TILE_BITS)
        map_ranges(partial(fill_neighbours, points, limit, words), n, n * 0.03 * (d + 1), n_threads)
    return bits


def span_few(rows: Scaled, min_samples: int, stretch: float, n_threads: int) -> tuple[Edges, np.ndarray]:
    """The reduced edges in no order, with the core distances times `stretch` as their floors; and those distances."""
    cores = np.zeros(len(rows.points))
    if not are_scanned(rows, min_samples):
        matrix = _REDUCED[rows.norm].among(rows.points, n_threads)
        cores = np.partition(matrix, min_samples - 1)[:, min_samples - 1].copy() if min_samples > 1 else cores
        return span_given(matrix, cores * stretch), cores
    cores = _nth_distances(rows, rows.points, min_samples, n_threads) if min_samples > 1 else cores
    points = Points(rows.points, as_tiles(rows.points), rows.norm)
    return _prim(lambda newest: points, cores * stretch, len(cores)), cores


def _nth_distances(rows: Scaled, queries: np.ndarray, rank: int, n_threads: int) -> np.ndarray:
    check_points(rows.points, queries.shape[1])
    (n, d), distances = rows.points.shape, np.empty(len(queries))

    def fill(start: int, stop: int) -> None:
        points = Points(rows.points, as_tiles(queries[start:stop]), rows.norm)
        fill_cores(points, aligned_zeros(rank, TILE, np.float64), distances[start:stop])

    map_ranges(fill, len(queries), n * 0.03 * (d + rank), n_threads)
    return distances


def nth_distances(rows: Scaled, queries: np.ndarray, rank: int, n_threads: int) -> np.ndarray:
    """The reduced distance from each query, in the units of the input, to its `rank`-th nearest row."""
    return _nth_distances(rows, in_scale(queries, rows.scale), rank, n_threads)


class ScanningFinder:
    """As `searching.Finder`, for rows that `are_scanned`."""

    def __init__(self, rows: Scaled, ranks: np.ndarray, n_threads: int) -> None:
        order = ranks.argsort(kind="stable")
        self._rows = rows._replace(points=read_only(rows.points.take(order, axis=0)))
        self._ranks, self._n_threads = ranks.take(order), n_threads

    def find(self, queries: np.ndarray, limit: float = np.inf) -> tuple[np.ndarray, np.ndarray]:
        check_points(self._rows.points, queries.shape[1])
        (rows, norm, scale), ranks, distances = self._rows, np.empty(len(queries), np.int32), np.empty(len(queries))

        def fill(start: int, stop: int) -> None:
            points = Points(rows, as_tiles(in_scale(queries[start:stop], scale)), norm)
            fill_closest(points, self._ranks, ranks[start:stop], distances[start:stop])

        map_ranges(fill, len(queries), 5 + 0.04 * rows.size, self._n_threads)
        ranks[distances > limit] = UNRANKED
        return ranks, distances


def span_given(distances: np.ndarray, cores: np.ndarray) -> Edges:
    """The spanning tree, in no order, from a C-ordered square or condensed matrix. `cores` are the edges' floors."""
    n = len(cores)
    starts = np.arange(0, n * n, n) if distances.ndim == 2 else condensed_starts(n)
    lines = Lines(read_only(distances.reshape(-1)), starts, distances.ndim == 1)
    return _prim(lambda newest: lines, cores, _PAIRS_AT_ONCE // n + 1)


def span_lines(line: Callable[[int], np.ndarray], cores: np.ndarray) -> Edges:
    """As `span_given`, where `line(i)` measures from row i to every row."""
    starts = np.zeros(len(cores), np.intp)
    return _prim(lambda newest: Lines(read_only(np.ascontiguousarray(line(newest))), starts, False), cores, 1)


def _prim(source_for: Callable[[int], Points | Lines], cores: np.ndarray, n_steps: int) -> Edges:
    n, width = len(cores), round_up(len(cores), TILE)
    floors, lightest, line = room = aligned_zeros(3, width, np.float64)
    room[:2], floors[:n] = np.inf, cores
    frontier = Frontier(np.arange(width, dtype=np.int32), floors, lightest, np.full(width, n - 1, np.int32), line)
    edges = Edges(np.empty((n - 1, 2), np.int32), np.empty(n - 1))
    for start in range(0, n - 1, n_steps):
        source = source_for(int(frontier.rows[n - 1 - start]))
        grow_tree(source, cores, frontier, start, min(start + n_steps, n - 1), edges)
    return edges
