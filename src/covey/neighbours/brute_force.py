"""Searches without a kd-tree, for rows too few to repay one, and Prim's algorithm on any distances."""

import itertools
import math
from collections.abc import Callable
from functools import partial

import numpy as np

from covey.core.messages import Progress
from covey.core.rows import check_points, read_only
from covey.core.tile import TILE
from covey.distances.blocks import as_tiles
from covey.distances.metric import Metric
from covey.distances.precomputed import condensed_starts
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import map_ranges
from covey.neighbours import brute_force_kernels as kernels
from covey.neighbours.brute_force_kernels import Frontier, Lines, Points
from covey.neighbours.kdtree import MAX_SORTED, Finder, Scaled
from covey.neighbours.radius_kernels import UNRANKED
from covey.neighbours.spanning_kernels import Edges

_MAX_SCANNED_FEATURES = 32  # with more, it is quicker to fill the matrix of distances and read that
_MAX_WORK = 2e8
_MAX_WIDE_ROWS = 512
_REDUCED = Metric("sqeuclidean"), Metric("manhattan"), Metric("chebyshev")  # for each of NORMS
_PAIRS_AT_ONCE = 2**23  # between checks for Ctrl-C


def are_few(n_rows: int, n_features: int) -> bool:
    """Whether measuring every pair is as quick as a kd-tree, which also takes ten times as long to compile."""
    if n_features > _MAX_SCANNED_FEATURES:
        return n_rows <= _MAX_WIDE_ROWS
    return n_rows <= min(1000 + 250 * n_features, math.sqrt(_MAX_WORK / (n_features + 4)))


def can_scan(rows: Scaled, k: int = 1) -> bool:
    """Whether the rows are few, and narrow enough for the kernels to find the k-th nearest without a matrix."""
    return rows.points.shape[1] <= _MAX_SCANNED_FEATURES and k <= MAX_SORTED and are_few(*rows.points.shape)


def empty_bits(n_rows: int) -> np.ndarray:
    """An adjacency matrix with no edges: bit j of row i is for the pair (i, j)."""
    return np.zeros((n_rows, -(-n_rows // 64)), np.int64)


def put_bits(bits: np.ndarray, top: int, left: int, block: np.ndarray) -> None:
    """Copy in a block of booleans. `left` is a multiple of 8."""
    packed = np.packbits(block, axis=1, bitorder="little")
    bits.view(np.uint8)[top : top + len(block), left // 8 : left // 8 + packed.shape[1]] = packed


def radius_bits(rows: Scaled, limit: float, n_threads: int) -> np.ndarray:
    """Which pairs are within a reduced distance."""
    n, d = rows.points.shape
    bits = empty_bits(n)
    if d > _MAX_SCANNED_FEATURES:
        put_bits(bits, 0, 0, _REDUCED[rows.norm].among(rows.points, n_threads) <= limit)
    else:
        points = Points(rows.points, as_tiles(rows.points), rows.norm)
        fill = partial(kernels.fill_neighbours, points, limit, bits.view(f"u{TILE // 8}"))
        map_ranges(fill, n, n * 0.03 * (d + 1), n_threads)
    return bits


def kth_distances(rows: Scaled, queries: np.ndarray, k: int, n_threads: int) -> np.ndarray:
    """The reduced distance from each query to its k-th nearest row."""
    check_points(rows.points, queries.shape[1])
    distances = np.empty(len(queries))

    def fill(start: int, stop: int) -> None:
        points = Points(rows.points, as_tiles(rows.convert(queries[start:stop])), rows.norm)
        kernels.fill_kth_distances(points, aligned_zeros(k, TILE, np.float64), distances[start:stop])

    map_ranges(fill, len(queries), len(rows.points) * 0.03 * (queries.shape[1] + k), n_threads)
    return distances


def finder(rows: Scaled, ranks: np.ndarray, limit: float, n_threads: int) -> Finder:
    """As `TreeSearch.finder`, where `can_scan` holds."""
    order = ranks.argsort(kind="stable")
    by_rank = read_only(rows.points.take(order, axis=0))
    ranks = ranks.take(order)

    def find(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        check_points(by_rank, queries.shape[1])
        found = np.empty(len(queries), np.int32)
        distances = np.empty(len(queries))

        def fill(start: int, stop: int) -> None:
            points = Points(by_rank, as_tiles(rows.convert(queries[start:stop])), rows.norm)
            kernels.fill_closest(points, ranks, found[start:stop], distances[start:stop])

        map_ranges(fill, len(queries), 5 + 0.04 * by_rank.size, n_threads)
        found[distances > limit] = UNRANKED
        return found, distances

    return find


def prim_on_points(rows: Scaled, min_samples: int, core_factor: float, n_threads: int) -> tuple[Edges, np.ndarray]:
    """The reduced edges in no order, and the core distances, which count `core_factor` times in an edge's weight."""
    cores = np.zeros(len(rows.points))
    if not can_scan(rows, min_samples):
        matrix = _REDUCED[rows.norm].among(rows.points, n_threads)
        cores = np.partition(matrix, min_samples - 1)[:, min_samples - 1].copy() if min_samples > 1 else cores
        return prim_on_matrix(matrix, cores * core_factor), cores
    cores = kth_distances(rows._replace(scale=1.0), rows.points, min_samples, n_threads) if min_samples > 1 else cores
    points = Points(rows.points, as_tiles(rows.points), rows.norm)
    return _prim(lambda newest: points, cores * core_factor, len(cores)), cores


def prim_on_matrix(distances: np.ndarray, cores: np.ndarray) -> Edges:
    """The spanning tree under mutual reachability, in no order, from a C-ordered square or condensed matrix."""
    n = len(cores)
    starts = np.arange(0, n * n, n) if distances.ndim == 2 else condensed_starts(n)
    lines = Lines(read_only(distances.reshape(-1)), starts, is_condensed=distances.ndim == 1)
    return _prim(lambda newest: lines, cores, _PAIRS_AT_ONCE // n + 1)


def prim_by_rows(matrix_rows: Callable[[slice], np.ndarray], cores: np.ndarray, progress: Progress | None) -> Edges:
    """As `prim_on_matrix`, in linear memory."""
    starts = np.zeros(len(cores), np.intp)
    steps = itertools.count()

    def line_of(row: int) -> Lines:
        if progress:
            progress(next(steps) / len(cores), math.nan)
        return Lines(read_only(np.ascontiguousarray(matrix_rows(slice(row, row + 1))[0])), starts, False)

    return _prim(line_of, cores, 1)


def _prim(source_for: Callable[[int], Points | Lines], cores: np.ndarray, n_steps: int) -> Edges:
    n = len(cores)
    width = round_up(n, TILE)
    floors, lightest, line = aligned_zeros(3, width, np.float64)
    floors[:] = lightest[:] = np.inf
    floors[:n] = cores
    rows = np.arange(width, dtype=np.int32)
    frontier = Frontier(rows=rows, floors=floors, lightest=lightest, partners=np.full_like(rows, n - 1), line=line)
    edges = Edges(np.empty((n - 1, 2), np.int32), np.empty(n - 1))
    for start in range(0, n - 1, n_steps):
        newest = int(rows[n - 1 - start])
        kernels.grow_tree(source_for(newest), cores, frontier, start, min(start + n_steps, n - 1), edges)
    return edges
