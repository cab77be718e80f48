"""Distances between rows and points, stored with one line for each point."""

import numpy as np

from covey.core.row_kernels import LANES, TRUSTED_SHARE, SparseRows, squared_distance
from covey.core.tile import ABSOLUTE_DIFFERENCE, PANEL, SQUARED_DIFFERENCE, TILE, pack_tile, score_panel
from covey.jit import simd
from covey.jit.compiler import inlined, kernel
from covey.jit.machine import as_index, itemsize, prefetch, stack_matrix

ROOT_OF_SQUARES, SUM_OF_SQUARES, SUM_OF_ABSOLUTES = range(3)
_LANES = 16
_SIDE = 64  # of a square that stays in the cache while it is read by columns
_PADDED_SIDE = _SIDE + _LANES  # so that a column does not crowd a few of the cache's sets


@kernel
def dense_distances(
    values: np.ndarray,
    scale: float,
    no_shift: np.ndarray,
    points: np.ndarray,
    tile: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    """`points` are scaled already, and padded to whole panels. `start` is a multiple of TILE."""
    for first in range(start, stop, TILE):
        pack_tile(values, None, first, stop, scale, no_shift, tile)
        for panel in range(0, len(out), PANEL):
            scores = score_panel(SQUARED_DIFFERENCE, tile, 0, points, None, panel)
            for j in range(PANEL):
                if panel + j < len(out):
                    simd.store_clipped(out, (panel + j, first), scores[j])


@kernel
def sparse_distances(
    rows: SparseRows,
    points: np.ndarray,
    places: np.ndarray,
    lines: np.ndarray,
    squared_norms: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    """`lines[places[f]]` holds feature f of the scaled points in float64, padded to a multiple of LANES."""
    for i in range(start, stop):
        for first in range(0, len(points), LANES):
            products, own = simd.splat(0, np.float64, LANES), 0.0
            for at in range(rows.starts[i], rows.starts[i + 1]):
                value = rows.values[at] * rows.scale
                products = simd.fma(simd.load(lines, (places[rows.columns[at]], first), LANES), value, products)
                own += value * value
            for j in range(first, min(first + LANES, len(points))):
                distance = own + squared_norms[j] - 2 * simd.lane(products, j - first)
                if distance < TRUSTED_SHARE * own:
                    distance = squared_distance(rows, i, points, j, squared_norms[j])
                out[j, i] = distance


@kernel
def fill_distances(
    points: np.ndarray,
    others: np.ndarray,
    formula: int,
    scale: float,
    factor: float,
    no_shift: np.ndarray,
    tiles: np.ndarray,
    top: int,
    n_points: int,
    left: int,
    out: np.ndarray,
) -> None:
    """Fill `out` from `[top, left]` on. `points` are scaled already, and padded to whole panels.

    `others` are a multiple of TILE rows, unless they reach the last column.
    """
    for start in range(0, len(others), TILE * len(tiles)):
        stop = min(start + TILE * len(tiles), len(others))
        for first in range(start, stop, TILE):
            pack_tile(others, None, first, stop, scale, no_shift, tiles[(first - start) // TILE])
        for panel in range(0, n_points, PANEL):
            for first in range(start, stop, TILE):
                tile = tiles[(first - start) // TILE]
                if formula == SUM_OF_ABSOLUTES:
                    scores = score_panel(ABSOLUTE_DIFFERENCE, tile, 0, points, None, panel)
                else:
                    scores = score_panel(SQUARED_DIFFERENCE, tile, 0, points, None, panel)
                for j in range(PANEL):
                    if panel + j < n_points:
                        score = simd.sqrt(scores[j]) if formula == ROOT_OF_SQUARES else scores[j]
                        at = top + panel + j, left + first
                        simd.store_clipped(out, at, simd.convert(score * factor, out.dtype))


@kernel
def fill_tiles(points: np.ndarray, tiles: np.ndarray) -> None:
    for i in range(len(tiles) * TILE):
        for f in range(points.shape[1]):
            tiles[i // TILE, f, i % TILE] = points[i, f] if i < len(points) else np.nan


@inlined
def _transpose_square(matrix: np.ndarray, top: int, left: int, square: np.ndarray) -> None:
    """Copy the square at `[top, left]`, transposed, with zeros past the matrix's edge."""
    n = len(matrix)
    for j in range(0, min(_SIDE, n - left), _LANES):
        for i in range(_SIDE):
            is_inside = top + i < n
            line = simd.load_clipped(matrix, (min(top + i, n - 1), left + j), _LANES)
            for at in range(_LANES):
                square[as_index(j + at), as_index(i)] = simd.lane(line, at) if is_inside else 0


@inlined
def _fetch_next_square(matrix: np.ndarray, row: int, left: int) -> None:
    for ahead in range(_SIDE, 2 * _SIDE, 64 // itemsize(matrix)):
        prefetch(matrix, (min(row, len(matrix) - 1), min(left + ahead, len(matrix) - 1)))


@kernel
def mirror_rows(matrix: np.ndarray, start: int, stop: int) -> None:
    """Copy these rows' entries right of the diagonal to their places below it. `start` is a multiple of 64."""
    n, square = len(matrix), stack_matrix(matrix.dtype, _SIDE, _PADDED_SIDE)
    for top in range(start, stop, _SIDE):
        for j in range(top, min(top + _SIDE, n)):
            for i in range(top, j):
                matrix[j, i] = matrix[i, j]
        for left in range(top + _SIDE, n, _SIDE):
            _transpose_square(matrix, top, left, square)
            for j in range(min(_SIDE, n - left)):
                for i in range(0, _SIDE, _LANES):
                    simd.store(matrix, (left + j, top + i), simd.load(square, (j, i), _LANES))


@kernel
def compare_halves(matrix: np.ndarray, start: int, stop: int, tolerance: float) -> tuple[bool, bool]:
    """Whether these rows from the diagonal on and their mirror images are all distances, and whether they agree."""
    n, square = len(matrix), stack_matrix(matrix.dtype, _SIDE, _PADDED_SIDE)
    flaws = least = excess = simd.splat(0, matrix.dtype, _LANES)
    for top in range(start, stop, _SIDE):
        for left in range(top, n, _SIDE):
            _transpose_square(matrix, left, top, square)
            for i in range(min(_SIDE, n - top)):
                _fetch_next_square(matrix, top + i, left)
                _fetch_next_square(matrix, left + _SIDE + i, top - _SIDE)
                for j in range(0, min(_SIDE, n - left), _LANES):
                    above = simd.load_clipped(matrix, (top + i, left + j), _LANES)
                    below = simd.load(square, (i, j), _LANES)
                    gap = simd.absolute(above - below)
                    flaws = simd.fma(gap, 0, flaws)  # NaN from here on, after a NaN or an infinity
                    least = simd.minimum(simd.minimum(above, below), least)
                    excess = simd.maximum(simd.fma(above, -tolerance, gap), excess)
    return simd.sum_of(flaws) == 0 and simd.least_of(least) >= 0, simd.sum_of(excess) == 0
