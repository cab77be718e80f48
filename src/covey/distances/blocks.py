"""One block of distances from each kernel: dense rows, Gower's distance and sparse rows."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from covey.core.rows import Matrix, read_only, unit_rows, wrap_rows
from covey.core.tile import PANEL, QUAD, TILE
from covey.distances.kernels import SPARSE_TILE, fill_distances, fill_gower, fill_sparse_squares, fill_tiles
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import map_ranges

_PACKED_BYTES = 2**17


def safe_scale(X: np.ndarray, magnitude: float) -> float:
    """A power of two that keeps the squares of values up to `magnitude` in range. It is 1 for all but extreme data."""
    return 1.0 if 1e-9 < magnitude < 1e18 else wrap_rows(X[:1], np.ones(1), None, magnitude).scale


def as_tiles(points: np.ndarray) -> np.ndarray:
    """C-ordered float64 points as a (tiles, features, TILE) array, a point in each lane and NaN after the last."""
    n, d = points.shape
    tiles = aligned_zeros(-(-n // TILE) * d, TILE, np.float64).reshape(-1, d, TILE)
    fill_tiles(read_only(points), tiles)
    return tiles


def fill_dense_block(
    points: np.ndarray, others: np.ndarray, formula: int, scale: float, factor: float, out: Any, top: int, left: int
) -> None:
    """Write `factor` times the formula of the scaled rows to `out`, from `[top, left]` on."""
    n, d = points.shape
    dtype = np.result_type(points, others, out)
    panels = np.zeros((round_up(n, PANEL), d), dtype)
    np.multiply(points, scale, out=panels[:n])
    height = round_up(d, QUAD)
    n_tiles = min(_PACKED_BYTES // (height * TILE * dtype.itemsize), len(others) // TILE) + 1
    tiles = aligned_zeros(n_tiles * height, TILE, dtype).reshape(n_tiles, height, TILE)
    others = read_only(np.ascontiguousarray(others, dtype))
    fill_distances(panels, others, formula, scale, factor, np.zeros(height, dtype), tiles, top, n, left, out)


def gower_matrix(points: np.ndarray, others: np.ndarray, n_threads: int) -> np.ndarray:
    """The (points, others) distances. Numbers are divided by their range, categories are codes, and NaN is missing."""
    d = points.shape[1]
    out = np.empty((len(points), len(others)))

    def fill(start: int, stop: int) -> None:
        tile = aligned_zeros(d + QUAD, TILE, np.float64)
        fill_gower(read_only(points), read_only(others), np.zeros(d + QUAD), tile, start, stop, out)

    map_ranges(fill, len(points), len(others) * (1 + 0.15 * d), n_threads)
    return out


def sparse_distances(these: Matrix, those: Matrix, is_cosine: bool) -> np.ndarray:
    """Euclidean or cosine distances between float64 CSR rows, from products. A row of zeros has cosine 0 with all."""

    def wrap(X: Matrix) -> Any:
        squared_norms = np.ones(X.shape[0]) if is_cosine else X.power(2).sum(axis=1)
        return wrap_rows(unit_rows(X) if is_cosine else X, squared_norms, None, 1.0)

    these, those = without_empty_columns(these, those)
    squares = np.empty((these.shape[0], those.shape[0]))
    fill_sparse_squares(wrap(these), wrap(those), aligned_zeros(these.shape[1], SPARSE_TILE, np.float64), squares)
    return np.multiply(squares, 0.5, out=squares) if is_cosine else np.sqrt(squares, out=squares)


def without_empty_columns(*matrices: Matrix) -> list[Matrix]:
    """The CSR matrices, less the columns that none of them uses if the columns outnumber the values."""
    if matrices[0].shape[1] <= sum(X.nnz for X in matrices):
        return [sp.csr_array(X) for X in matrices]
    used, columns = np.unique(np.concatenate([X.indices for X in matrices]), return_inverse=True)
    parts = zip(matrices, np.split(columns, np.cumsum([X.nnz for X in matrices[:-1]], dtype=np.intp)), strict=True)
    return [sp.csr_array((X.data, own, X.indptr), (X.shape[0], len(used) + 1)) for X, own in parts]
