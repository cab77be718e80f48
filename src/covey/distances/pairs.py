"""Distances from rows to rows under any metric, a block at a time or as a whole matrix."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from covey.core.distance_kernels import (
    ROOT_OF_SQUARES,
    SUM_OF_ABSOLUTES,
    SUM_OF_SQUARES,
    fill_distances,
    fill_tiles,
    mirror_rows,
)
from covey.core.rows import Matrix, read_only, unit_rows, wrap_rows
from covey.core.sparse_kernels import SPARSE_TILE, fill_sparse_squares
from covey.core.tile import PANEL, QUAD, TILE
from covey.distances.gower_blocks import gower_matrix
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import WORTH_A_THREAD, map_in_threads

# Cosine and Pearson rows are prepared as unit vectors, whose squared distance is twice 1 - cosine.
_FORMULAS = {
    "euclidean": ROOT_OF_SQUARES,
    "sqeuclidean": SUM_OF_SQUARES,
    "manhattan": SUM_OF_ABSOLUTES,
    "cosine": SUM_OF_SQUARES,
    "pearson": SUM_OF_SQUARES,
}
_PACKED_BYTES = 2**17
_BLOCK_HEIGHT = 256
_BLOCK_WORK = 1e7  # Ctrl-C waits for the block in hand
_MIRRORED_ABOVE = 1.5  # work for a pair, above which copying its mirror image is quicker than finding it again

_EVERYDAY = 1e-9, 1e18  # magnitudes that surely need no scale


def safe_scale(X: np.ndarray, magnitude: float) -> float:
    """A power of two that keeps the squares of values up to `magnitude` in range. It is 1 for all but extreme data."""
    return 1.0 if _EVERYDAY[0] < magnitude < _EVERYDAY[1] else wrap_rows(X[:1], np.ones(1), None, magnitude).scale


def as_tiles(points: np.ndarray) -> np.ndarray:
    """C-ordered float64 points as a (tiles, features, TILE) array, a point in each lane and NaN after the last."""
    n_tiles, d = -(-len(points) // TILE), points.shape[1]
    tiles = aligned_zeros(n_tiles * d, TILE, np.float64).reshape(n_tiles, d, TILE)
    fill_tiles(read_only(points), tiles)
    return tiles


def checked_distances(block: np.ndarray) -> np.ndarray:
    """What a library or a user's function has measured, with no rounding left below zero."""
    least = block.min(initial=0)
    if not (least >= -1e-12 and block.max(initial=0) < np.inf):
        flaw = block[~(np.isfinite(block) & (block >= -1e-12))][0]
        raise ValueError(f"The metric gave {flaw} for two rows, which is not a distance (finite, and 0 or more).")
    return np.maximum(block, 0) if least < 0 else block


def sparse_distances(these: Matrix, those: Matrix, is_cosine: bool) -> np.ndarray:
    """Euclidean or cosine distances between float64 CSR rows, from products. A row of zeros has cosine 0 with all."""
    sides: list[Any] = []
    for X in without_empty_columns(these, those):
        norms = np.ones(X.shape[0]) if is_cosine else X.power(2).sum(axis=1)
        sides += [wrap_rows(unit_rows(X) if is_cosine else X, norms, None, 1.0), norms]
    squares = np.empty((these.shape[0], those.shape[0]))
    fill_sparse_squares(*sides, aligned_zeros(X.shape[1], SPARSE_TILE, np.float64), squares)  # type: ignore[call-arg]
    return np.multiply(squares, 0.5, out=squares) if is_cosine else np.sqrt(squares, out=squares)


def without_empty_columns(*matrices: Matrix) -> list[Matrix]:
    """The CSR matrices, less the columns that none of them uses if the columns outnumber the values."""
    if matrices[0].shape[1] <= sum(X.nnz for X in matrices):
        return [sp.csr_array(X) for X in matrices]
    used, columns = np.unique(np.concatenate([X.indices for X in matrices]), return_inverse=True)
    parts = zip(matrices, np.split(columns, np.cumsum([X.nnz for X in matrices[:-1]], dtype=np.intp)), strict=True)
    return [sp.csr_array((X.data, own, X.indptr), (X.shape[0], len(used) + 1)) for X, own in parts]


class Metric(NamedTuple):
    """Measures distances between rows that `estimators.metrics` has prepared.

    Distances come from direct differences, so near-duplicates keep their digits and equal rows are exactly 0 apart.
    The arithmetic is float32 only where the rows and the result both are.
    """

    name: str | Callable[..., Any]
    """One of `_FORMULAS`, "gower", a name that SciPy's `cdist` knows, or a function of two rows."""
    scale: float = 1.0
    """A power of two that keeps the squares of extreme values in range. It never shows in a distance."""

    @property
    def is_compiled(self) -> bool:
        return isinstance(self.name, str) and (self.name in _FORMULAS or self.name == "gower")

    def work_per_pair(self, n_features: int) -> float:
        if self.name == "gower":
            return 1 + 0.15 * n_features
        if self.is_compiled:
            return 0.3 + 0.02 * n_features
        return 2000.0 if callable(self.name) else 3.0 + n_features

    def between(
        self,
        points: np.ndarray,
        others: np.ndarray,
        n_threads: int = 1,
        dtype: Any = np.float64,
        out: np.ndarray | None = None,
    ) -> np.ndarray:
        """The (points, others) distances, in the C-ordered `out` if given. It is quickest with many `others`."""
        matrix = np.empty((len(points), len(others)), dtype) if out is None else out
        if points.shape[1:] != others.shape[1:] or matrix.shape != (len(points), len(others)):
            raise ValueError(f"Rows of shapes {points.shape} and {others.shape} cannot be measured against each other.")
        self._fill_blocks(points, others, matrix, n_threads, upper_half=False)
        return matrix

    def among(self, points: np.ndarray, n_threads: int = 1, dtype: Any = np.float64) -> np.ndarray:
        """The square, symmetric matrix of all distances, with zeros on its diagonal."""
        matrix = np.empty((len(points), len(points)), dtype)
        upper_half = self.work_per_pair(points.shape[1]) > _MIRRORED_ABOVE or not self.is_compiled
        self._fill_blocks(points, points, matrix, n_threads, upper_half)
        if upper_half:
            tops = range(0, len(points), _BLOCK_HEIGHT)
            map_in_threads(lambda top: mirror_rows(matrix, top, min(top + _BLOCK_HEIGHT, len(points))), tops, n_threads)
        np.fill_diagonal(matrix, 0)
        return matrix

    def _fill_blocks(
        self, points: np.ndarray, others: np.ndarray, out: np.ndarray, n_threads: int, upper_half: bool
    ) -> None:
        if not out.size:
            return
        work = self.work_per_pair(points.shape[1])
        height = 1 if callable(self.name) else min(_BLOCK_HEIGHT, len(points))
        per_block = min(max(2 * WORTH_A_THREAD, out.size * work / 8), _BLOCK_WORK)
        width = round_up(int(per_block / (work * max(height, PANEL))) + 1, TILE)
        corners = [
            (top, left) for top in range(0, len(points), height) for left in range(top * upper_half, len(others), width)
        ]

        def fill(corner: tuple[int, int]) -> None:
            top, left = corner
            self._fill(points[top : top + height], others[left : left + width], top, left, out)

        map_in_threads(fill, corners, 1 if callable(self.name) else n_threads)

    def _fill(self, points: np.ndarray, others: np.ndarray, top: int, left: int, out: np.ndarray) -> None:
        if callable(self.name) or self.name not in _FORMULAS:
            out[top : top + len(points), left : left + len(others)] = self._plain_block(points, others)
            return
        formula, d, dtype = _FORMULAS[self.name], points.shape[1], np.result_type(points, others, out)
        factor = 1 / self.scale if formula != SUM_OF_SQUARES else 1.0 if self.name == "sqeuclidean" else 0.5
        panels = np.zeros((round_up(len(points), PANEL), d), dtype)
        np.multiply(points, self.scale, out=panels[: len(points)])
        height = round_up(d, QUAD)
        n_tiles = min(_PACKED_BYTES // (height * TILE * dtype.itemsize), len(others) // TILE) + 1
        tiles = aligned_zeros(n_tiles * height, TILE, dtype).reshape(n_tiles, height, TILE)
        others, no_shift = read_only(np.ascontiguousarray(others, dtype)), np.zeros(height, dtype)
        fill_distances(panels, others, formula, self.scale, factor, no_shift, tiles, top, len(points), left, out)

    def _plain_block(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        if self.name == "gower":
            return gower_matrix(np.ascontiguousarray(points), np.ascontiguousarray(others), 1)
        return checked_distances(cdist(read_only(points), read_only(others), self.name))
