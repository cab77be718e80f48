"""Clusters summed up by their means and sizes, which is all that Ward's rule needs."""

import numpy as np

from covey.core.row_kernels import LANES
from covey.jit import simd
from covey.jit.compiler import inlined


@inlined
def squared_gap(centres: np.ndarray, a: int, b: int) -> float:
    """The width of `centres` is a multiple of LANES."""
    total = simd.splat(0, np.float64, LANES)
    for f in range(0, centres.shape[1], LANES):
        difference = simd.load(centres, (a, f), LANES) - simd.load(centres, (b, f), LANES)
        total = simd.fma(difference, difference, total)
    return simd.sum_of(total)


@inlined
def ward_cost(centres: np.ndarray, sizes: np.ndarray, a: int, b: int) -> float:
    """Twice the rise in the sum of squares: the square of the merge's height."""
    return squared_gap(centres, a, b) * (2 * (sizes[a] * sizes[b]) / (sizes[a] + sizes[b]))


@inlined
def move_towards(centres: np.ndarray, a: int, b: int, share: float) -> None:
    """Equal centres stay exactly where they are."""
    for f in range(0, centres.shape[1], LANES):
        own = simd.load(centres, (a, f), LANES)
        simd.store(centres, (a, f), simd.fma(simd.load(centres, (b, f), LANES) - own, share, own))
