"""Gower's distance (A general coefficient of similarity and some of its properties, 1971)."""

import numpy as np

from covey.engine.rows import read_only
from covey.kernels.gower import fill_gower
from covey.kernels.machine import aligned_zeros
from covey.kernels.threads import map_ranges
from covey.kernels.tile import QUAD, TILE


def gower_matrix(points: np.ndarray, others: np.ndarray, n_threads: int) -> np.ndarray:
    """The (points, others) distances. Numbers are divided by their range, categories are codes, and NaN is missing."""
    d, out = points.shape[1], np.empty((len(points), len(others)))

    def fill(start: int, stop: int) -> None:
        tile = aligned_zeros(d + QUAD, TILE, np.float64)
        fill_gower(read_only(points), read_only(others), np.zeros(d + QUAD), tile, start, stop, out)

    map_ranges(fill, len(points), len(others) * (1 + 0.15 * d), n_threads)
    return out
