"""Distances among sparse rows. A few of them are spread into a dense tile, with a line for each column."""

from typing import Any

import numpy as np

from covey.core.row_kernels import SparseRows
from covey.jit import simd
from covey.jit.compiler import inlined, kernel

SPARSE_TILE = 16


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
def fill_sparse_squares(
    these: SparseRows, norms: np.ndarray, those: SparseRows, other_norms: np.ndarray, tile: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` with the squared distances from these rows to those. `tile` is zeros, and is left so."""
    for first in range(0, len(other_norms), SPARSE_TILE):
        stop = min(first + SPARSE_TILE, len(other_norms))
        scatter_rows(those, first, stop, -2.0, tile)
        tile_norms = simd.load_clipped(other_norms, first, SPARSE_TILE)
        for i in range(len(norms)):
            simd.store_clipped(out, (i, first), squares_to_tile(these, i, norms[i], tile, tile_norms))
        scatter_rows(those, first, stop, 0.0, tile)
