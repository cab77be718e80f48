"""Squared distances from every row to a set of points."""

import numpy as np

from covey.core.distance_kernels import dense_distances, sparse_distances
from covey.core.row_kernels import LANES, Rows, SparseRows
from covey.core.rows import read_only
from covey.core.tile import PANEL, QUAD, TILE
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import map_ranges

_FLOAT32_FILTER_SCALES = 2.0**-6, 2.0**60  # of data whose squares fit float32 as they are


def distance_dtype(rows: Rows) -> np.dtype:
    """The rows' own dtype, unless their squares would leave its range."""
    fits = _FLOAT32_FILTER_SCALES[0] < rows.filter_scale < _FLOAT32_FILTER_SCALES[1]
    return rows.values.dtype if fits else np.dtype(np.float64)


def work_for_distances(rows: Rows, n_points: int) -> float:
    return 0.3 * len(rows.weights) * n_points + rows.values.size * (0.1 + 0.003 * rows.values.itemsize * n_points)


def squared_distances(rows: Rows, points: np.ndarray, n_threads: int, out: np.ndarray | None = None) -> np.ndarray:
    """Return a (points, rows) matrix, from direct differences, times `rows.scale` squared."""
    n_points, d = points.shape
    n = len(rows.weights)
    dtype = distance_dtype(rows)
    matrix = np.empty((n_points, n), dtype) if out is None else out
    if isinstance(rows, SparseRows):
        used = points.any(axis=0)  # points that are rows themselves use few features, whose lines then fit the cache
        line_of = (used.cumsum() * used).astype(np.uint32)
        lines = aligned_zeros(1 + used.sum(), round_up(n_points, LANES), np.float64)
        np.multiply(points[:, used].T, rows.scale, out=lines[1:, :n_points])
        norms = np.einsum("ij,ij->j", lines, lines)
        points = np.ascontiguousarray(points)

        def fill(start: int, stop: int) -> None:
            sparse_distances(rows, points, line_of, lines, norms, start, stop, matrix)

    else:
        panels = np.zeros((round_up(n_points, PANEL), d), dtype)
        no_shift = np.zeros(d + QUAD, rows.values.dtype)
        np.multiply(points, rows.scale, out=panels[:n_points])

        def fill(start: int, stop: int) -> None:
            tile = aligned_zeros(d + QUAD, TILE, dtype)
            dense_distances(read_only(rows.values), rows.scale, no_shift, panels, tile, start, stop, matrix)

    map_ranges(fill, n, work_for_distances(rows, n_points) / n, n_threads)
    return matrix
