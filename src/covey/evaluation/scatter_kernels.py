"""How dense rows scatter round their clusters' means. A cluster is summed from an origin of its own, to keep digits."""

from typing import Any

import numpy as np

from covey.core.row_kernels import LANES
from covey.jit import simd
from covey.jit.compiler import inlined, kernel
from covey.jit.machine import as_index


@inlined
def _offsets(values: np.ndarray, scale: float, i: int, origins: np.ndarray, own: int, f: int) -> Any:
    row = simd.convert(simd.load_clipped(values, (i, f), LANES), np.float64)
    return row * scale - simd.load(origins, (own, f), LANES)


@kernel
def sum_offsets(values: np.ndarray, scale: float, labels: np.ndarray, origins: np.ndarray, sums: np.ndarray) -> None:
    """`origins` and `sums` have a line for each cluster, padded with zeros to a multiple of LANES."""
    for i in range(len(values)):
        own = as_index(labels[i])
        for f in range(0, values.shape[1], LANES):
            simd.store(sums, (own, f), simd.load(sums, (own, f), LANES) + _offsets(values, scale, i, origins, own, f))


@kernel
def fill_squares(
    values: np.ndarray, scale: float, labels: np.ndarray, origins: np.ndarray, means: np.ndarray, out: np.ndarray
) -> None:
    """Each row's squared distance to its cluster's mean, which is an offset from its origin."""
    for i in range(len(values)):
        own, total = as_index(labels[i]), simd.splat(0, np.float64, LANES)
        for f in range(0, values.shape[1], LANES):
            gap = _offsets(values, scale, i, origins, own, f) - simd.load(means, (own, f), LANES)
            total = simd.fma(gap, gap, total)
        out[i] = simd.sum_of(total)
