"""From merges to SciPy's linkage matrix, and the frame in which means are kept."""

import numpy as np

from covey.core.row_kernels import LANES
from covey.core.rows import central_rows
from covey.jit.machine import aligned_zeros, round_up
from covey.neighbours.spanning import linkage_from_edges
from covey.neighbours.spanning_kernels import Edges


def in_given_order(pairs: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """A pair names any one row of each side."""
    return linkage_from_edges(Edges(pairs, heights))


def lowest_first(pairs: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """For merges that come after those below them, and are no lower. Ties keep their order."""
    order = heights.argsort()
    ordered = heights[order]
    if (ordered[1:] == ordered[:-1]).any():
        order = np.argsort(heights, kind="stable")  # several times slower
    return in_given_order(pairs.take(order, axis=0), ordered)


def near_origin(points: np.ndarray, scale: float) -> np.ndarray:
    """Scaled points, with each column moved to its median if that rounds nothing: means of timestamps keep digits."""
    points = points * scale
    sample = central_rows(points)
    origin = sample[len(sample) // 2]
    for f in (abs(origin) > 16 * (sample[len(sample) * 3 // 4] - sample[len(sample) // 4])).nonzero()[0]:
        if np.array_equal((moved := points[:, f] - origin[f]) + origin[f], points[:, f]):
            points[:, f] = moved
    return points


def padded(points: np.ndarray) -> np.ndarray:
    centres = aligned_zeros(len(points), round_up(points.shape[1], LANES), np.float64)
    centres[:, : points.shape[1]] = points
    return centres
