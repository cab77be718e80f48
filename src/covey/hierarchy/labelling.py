"""The fitted row nearest to each new row."""

import numpy as np

from covey.hierarchy.distances import Measured
from covey.kernels.threads import map_in_threads

_BLOCK_VALUES = 2**20


def nearest_rows(points: np.ndarray, fitted: Measured, n_threads: int) -> np.ndarray:
    step = max(_BLOCK_VALUES // fitted.n, 8)

    def nearest_in_block(start: int) -> np.ndarray:
        return fitted.metric.between(points[start : start + step], fitted.points).argmin(axis=1)

    return np.concatenate(map_in_threads(nearest_in_block, range(0, len(points), step), n_threads))
