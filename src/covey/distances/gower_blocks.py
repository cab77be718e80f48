"""Gower's distance (A general coefficient of similarity and some of its properties, 1971)."""

import numpy as np

from covey.core.rows import read_only
from covey.core.tile import QUAD, TILE
from covey.distances.gower_kernels import fill_gower
from covey.jit.machine import aligned_zeros
from covey.jit.threads import map_ranges


def gower_matrix(points: np.ndarray, others: np.ndarray, n_threads: int) -> np.ndarray:
    """The (points, others) distances. Numbers are divided by their range, categories are codes, and NaN is missing."""
    d, out = points.shape[1], np.empty((len(points), len(others)))

    def fill(start: int, stop: int) -> None:
        tile = aligned_zeros(d + QUAD, TILE, np.float64)
        fill_gower(read_only(points), read_only(others), np.zeros(d + QUAD), tile, start, stop, out)

    map_ranges(fill, len(points), len(others) * (1 + 0.15 * d), n_threads)
    return out
