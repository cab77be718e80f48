"""The sums of distances behind silhouettes, and the scatter of dense rows round their clusters' means."""

from typing import Any

import numpy as np

from covey.core.row_kernels import LANES, SparseRows
from covey.core.tile import ABSOLUTE_DIFFERENCE, PANEL, PRODUCT, SQUARED_DIFFERENCE, TILE, pack_tile, score_panel
from covey.distances.kernels import SPARSE_TILE, scatter_rows, squares_to_tile
from covey.jit import simd
from covey.jit.compiler import inlined, kernel
from covey.jit.machine import as_index

EUCLIDEAN, MANHATTAN = range(2)
_TRUSTED_SHARE = 1e-4  # of a squared norm: a squared distance above it keeps eleven digits when found by products


@inlined
def _euclidean_sum(
    tile: np.ndarray, own: Any, points: np.ndarray, norms: np.ndarray, weights: np.ndarray, j: int
) -> Any:
    products = score_panel(PRODUCT, tile, 0, points, None, j)
    total = simd.splat(0, np.float64, TILE)
    least = simd.splat(np.inf, np.float64, TILE)
    for at in range(PANEL):
        square = products[at] + own + norms[j + at]
        least = simd.minimum(square, least)
        total = simd.fma(simd.sqrt(square), weights[j + at], total)
    if least <= own * _TRUSTED_SHARE:
        return simd.splat(-1, np.float64, TILE)
    return total


@inlined
def _note_cluster(total: Any, cluster: int, size: float, labels: Any, inside: Any, nearest: Any) -> tuple[Any, Any]:
    members = (labels <= cluster) & ~(labels <= cluster - 1)
    return simd.where(members, total, inside), simd.where(members, nearest, simd.minimum(total / size, nearest))


@kernel
def silhouette_terms(
    points: np.ndarray,
    norms: np.ndarray,
    weights: np.ndarray,
    bounds: np.ndarray,
    sizes: np.ndarray,
    labels: np.ndarray,
    metric: int,
    no_shift: np.ndarray,
    tiles: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    """Fill `out[0]` with each point's summed distance to its own cluster, and `out[1]` with its mean to the next.

    Cluster c holds the points `bounds[c]` to `bounds[c + 1]`, padded to whole panels with points of weight zero.
    """
    plain, doubled = tiles[0], tiles[1]
    for first in range(start, stop, TILE):
        pack_tile(points, None, first, stop, 1.0, no_shift, plain)
        pack_tile(points, None, first, stop, -2.0, no_shift, doubled)
        own = simd.load_clipped(norms, first, TILE)
        mine = simd.load_clipped(labels, first, TILE)
        inside, nearest = simd.splat(0, np.float64, TILE), simd.splat(np.inf, np.float64, TILE)
        for cluster in range(len(sizes)):
            total = simd.splat(0, np.float64, TILE)
            for j in range(bounds[cluster], bounds[cluster + 1], PANEL):
                if metric == MANHATTAN:
                    distances = score_panel(ABSOLUTE_DIFFERENCE, plain, 0, points, None, j)
                    for at in range(PANEL):
                        total = simd.fma(distances[at], weights[j + at], total)
                    continue
                part = _euclidean_sum(doubled, own, points, norms, weights, j)
                if simd.lane(part, 0) >= 0:
                    total = total + part
                else:
                    squares = score_panel(SQUARED_DIFFERENCE, plain, 0, points, None, j)
                    for at in range(PANEL):
                        total = simd.fma(simd.sqrt(squares[at]), weights[j + at], total)
            inside, nearest = _note_cluster(total, cluster, sizes[cluster], mine, inside, nearest)
        simd.store_clipped(out, (0, first), inside)
        simd.store_clipped(out, (1, first), nearest)


@kernel
def sparse_silhouette_terms(
    rows: SparseRows,
    norms: np.ndarray,
    bounds: np.ndarray,
    sizes: np.ndarray,
    labels: np.ndarray,
    tile: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    """As `silhouette_terms`, for Euclidean distances and without padding. `tile` is zeros, a line for each column."""
    zeros = simd.splat(0, np.float64, SPARSE_TILE)
    for first in range(start, stop, SPARSE_TILE):
        scatter_rows(rows, first, min(first + SPARSE_TILE, stop), -2.0, tile)
        own = simd.load_clipped(norms, first, SPARSE_TILE)
        mine = simd.load_clipped(labels, first, SPARSE_TILE)
        inside, nearest = zeros, zeros + np.inf
        for cluster in range(len(sizes)):
            total = zeros
            for j in range(bounds[cluster], bounds[cluster + 1]):
                square = squares_to_tile(rows, j, norms[j], tile, own)
                total = simd.fma(simd.sqrt(square), rows.weights[j], total)
            inside, nearest = _note_cluster(total, cluster, sizes[cluster], mine, inside, nearest)
        simd.store_clipped(out, (0, first), inside)
        simd.store_clipped(out, (1, first), nearest)
        scatter_rows(rows, first, min(first + SPARSE_TILE, stop), 0.0, tile)


@inlined
def _offsets(values: np.ndarray, scale: float, i: int, origins: np.ndarray, own: int, f: int) -> Any:
    row = simd.convert(simd.load_clipped(values, (i, f), LANES), np.float64)
    return row * scale - simd.load(origins, (own, f), LANES)


@kernel
def sum_offsets(values: np.ndarray, scale: float, labels: np.ndarray, origins: np.ndarray, sums: np.ndarray) -> None:
    """Sum each cluster from an origin of its own, to keep digits. Both matrices are padded to a multiple of LANES."""
    for i in range(len(values)):
        own = as_index(labels[i])
        for f in range(0, values.shape[1], LANES):
            simd.store(sums, (own, f), simd.load(sums, (own, f), LANES) + _offsets(values, scale, i, origins, own, f))


@kernel
def fill_squares(
    values: np.ndarray, scale: float, labels: np.ndarray, origins: np.ndarray, means: np.ndarray, out: np.ndarray
) -> None:
    """Each row's squared distance to its cluster's mean, which is an offset from its origin."""
    for i in range(len(values)):
        own = as_index(labels[i])
        total = simd.splat(0, np.float64, LANES)
        for f in range(0, values.shape[1], LANES):
            gap = _offsets(values, scale, i, origins, own, f) - simd.load(means, (own, f), LANES)
            total = simd.fma(gap, gap, total)
        out[i] = simd.sum_of(total)
