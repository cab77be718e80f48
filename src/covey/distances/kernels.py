"""Kernels that fill blocks of dense, Gower and sparse distances, and that mirror, check and unfold their matrices."""

from typing import Any

import numpy as np

from covey.core.row_kernels import SparseRows
from covey.core.tile import ABSOLUTE_DIFFERENCE, PANEL, SQUARED_DIFFERENCE, TILE, pack_tile, score_panel
from covey.jit import simd
from covey.jit.compiler import inlined, kernel
from covey.jit.machine import as_index, itemsize, prefetch, stack_matrix

ROOT_OF_SQUARES, SUM_OF_SQUARES, SUM_OF_ABSOLUTES = range(3)
SPARSE_TILE = 16  # sparse rows that are spread into one dense tile, which has a line for each column
_LANES = 16
_SIDE = 64  # of a square that stays in the cache while it is read by columns
_PADDED_SIDE = _SIDE + _LANES  # so that a column does not crowd a few of the cache's sets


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


@kernel
def fill_gower(
    points: np.ndarray,
    others: np.ndarray,
    no_shift: np.ndarray,
    tile: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    """The mean of the differences, each capped at 1, over the columns that both rows have. With none it is 1."""
    zeros = simd.splat(0, np.float64, TILE)
    for first in range(0, len(others), TILE):
        pack_tile(others, None, first, len(others), 1.0, no_shift, tile)
        for i in range(start, stop):
            total = count = zeros
            for f in range(points.shape[1]):
                difference = simd.absolute(simd.load(tile, (f, 0), TILE) - points[i, f])
                known = zeros <= difference
                total = simd.where(known, total + simd.minimum(difference, 1), total)
                count = simd.where(known, count + 1, count)
            simd.store_clipped(out, (i, first), simd.minimum(total / count, 1))


@inlined
def scatter_rows(rows: SparseRows, first: int, stop: int, factor: float, tile: np.ndarray) -> None:
    for i in range(first, stop):
        for at in range(rows.starts[i], rows.starts[i + 1]):
            tile[rows.columns[at], i - first] = factor * rows.values[at]


@inlined
def squares_to_tile(rows: SparseRows, j: int, norm: float, tile: np.ndarray, tile_norms: Any) -> Any:
    """The squared distances from row `j` to a tile that holds -2 times its rows. The norms are squared."""
    square = tile_norms + norm
    for at in range(np.uintp(rows.starts[j]), np.uintp(rows.starts[j + 1])):
        square = simd.fma(simd.load(tile, (rows.columns[at], 0), SPARSE_TILE), rows.values[at], square)
    return simd.where(square <= tile_norms * 1e-14, 0, square)  # what rounding leaves between equal rows


@kernel
def fill_sparse_squares(these: SparseRows, those: SparseRows, tile: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with squared distances. The rows' `weights` hold their squared norms. `tile` stays all zeros."""
    for first in range(0, len(those.weights), SPARSE_TILE):
        stop = min(first + SPARSE_TILE, len(those.weights))
        scatter_rows(those, first, stop, -2.0, tile)
        tile_norms = simd.load_clipped(those.weights, first, SPARSE_TILE)
        for i in range(len(these.weights)):
            simd.store_clipped(out, (i, first), squares_to_tile(these, i, these.weights[i], tile, tile_norms))
        scatter_rows(those, first, stop, 0.0, tile)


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
    n = len(matrix)
    square = stack_matrix(matrix.dtype, _SIDE, _PADDED_SIDE)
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
    n = len(matrix)
    square = stack_matrix(matrix.dtype, _SIDE, _PADDED_SIDE)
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


@inlined
def unfold_row(condensed: np.ndarray, i: int, row: np.ndarray) -> None:
    n = len(row)
    place = i - 1
    for j in range(i):
        row[j] = condensed[as_index(place)]
        place += n - 2 - j
    row[i] = 0
    for j in range(1, n - i):
        row[as_index(i + j)] = condensed[as_index(place + j)]


@kernel
def unfold_rows(condensed: np.ndarray, picks: np.ndarray, out: np.ndarray) -> None:
    """Copy out some rows of the square matrix, from distances in the order of SciPy's `pdist`."""
    for at in range(len(picks)):
        unfold_row(condensed, as_index(picks[at]), out[at])
