"""The two halves of a k-medians step."""

import numpy as np

from covey.core.tile import ABSOLUTE_DIFFERENCE, PANEL, TILE, pack_tile, score_panel
from covey.jit import simd
from covey.jit.compiler import kernel


@kernel
def nearest_two(
    values: np.ndarray,
    no_shift: np.ndarray,
    centres: np.ndarray,
    indices: np.ndarray,
    tile: np.ndarray,
    start: int,
    stop: int,
    labels: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Write each row's nearest centre by Manhattan distance, and its distances to that and to the next nearest.

    `indices` numbers the centres, and repeats the last up to a whole panel. `start` is a multiple of TILE.
    """
    for first in range(start, stop, TILE):
        pack_tile(values, None, first, stop, 1.0, no_shift, tile)
        least = second = simd.splat(np.inf, np.float64, TILE)
        nearest = simd.splat(0, np.int32, TILE)
        for panel in range(0, len(centres), PANEL):
            scores = score_panel(ABSOLUTE_DIFFERENCE, tile, 0, centres, indices, panel)
            for j in range(PANEL):
                if panel + j < len(centres):
                    nearest = simd.where(~(least <= scores[j]), panel + j, nearest)
                    second = simd.minimum(second, simd.maximum(least, scores[j]))
                    least = simd.minimum(least, scores[j])
        simd.store_clipped(labels, first, nearest)
        simd.store_clipped(distances, (0, first), least)
        simd.store_clipped(distances, (1, first), second)


@kernel
def weighted_medians(
    values: np.ndarray,
    orders: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    sizes: np.ndarray,
    start: int,
    stop: int,
    remaining: np.ndarray,
    centres: np.ndarray,
) -> None:
    """Set these features of every centre that has rows to their median. `orders` sorts the rows by each feature.

    Where the weight divides evenly between two values, the median is midway. `remaining` is scratch, k values.
    """
    for feature in range(start, stop):
        for cluster in range(len(sizes)):
            remaining[cluster] = sizes[cluster] / 2
        for rank in range(orders.shape[1]):
            row = orders[feature, rank]
            own = np.uint32(labels[row])
            before = remaining[own]
            after = remaining[own] = before - weights[row]
            if (before >= 0) & (after <= 0):
                value = np.float64(values[row, feature])
                centres[own, feature] = value if before > 0 else centres[own, feature] / 2 + value / 2
