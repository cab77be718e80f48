"""Gower's distance, on rows whose numbers span 1 and whose categories are codes at least 1 apart."""

import numpy as np

from covey.core.tile import TILE, pack_tile
from covey.jit import simd
from covey.jit.compiler import kernel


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
