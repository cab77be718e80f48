"""Single exact passes over a range of rows."""

import numpy as np

from covey.core.row_kernels import LANES, DenseRows, Rows, add_row, squared_distance
from covey.jit import simd
from covey.jit.compiler import inlined, kernel
from covey.jit.machine import as_index, itemsize
from covey.lloyd.workspace import FLOAT32_ERROR, UNDERFLOW, Clusters

_SAFE_SQUARE = 1e-200
_ROUGH_LANES = 16


@kernel
def sum_rows(rows: Rows, start: int, stop: int, sums: np.ndarray) -> tuple[float, float]:
    """Add the rows to `sums[0]`. Return their weighted squared norms, NaN if any value is, and the largest norm."""
    mass = largest = 0.0
    for i in range(start, stop):
        squared_norm = add_row(rows, i, rows.weights[i], sums, as_index(0))
        mass += rows.weights[i] * squared_norm
        largest = max(largest, squared_norm)
    return mass, largest


@kernel
def measure_rows(rows: Rows, clusters: Clusters, labels: np.ndarray, start: int, stop: int, out: np.ndarray) -> float:
    """Store each row's squared distance to its centre, and return their weighted sum."""
    cost = 0.0
    for i in range(start, stop):
        j = as_index(labels[i])
        distance = squared_distance(rows, i, clusters.centres, j, clusters.tally[j].squared_norm)
        out[i] = distance
        cost += rows.weights[i] * distance
    return cost


@inlined
def _rough_squared_distance(values: np.ndarray, i: int, centres: np.ndarray, j: int) -> float:
    total = simd.splat(0, values.dtype, _ROUGH_LANES)
    for f in range(0, values.shape[1], _ROUGH_LANES):
        centre = simd.convert(simd.load_clipped(centres, (j, f), _ROUGH_LANES), values.dtype)
        difference = simd.load_clipped(values, (i, f), _ROUGH_LANES) - centre
        total = simd.fma(difference, difference, total)
    return simd.sum_of(total)


@kernel
def label_few_rows(values: np.ndarray, centres: np.ndarray, labels: np.ndarray) -> bool:
    """Label rows with no set-up at all. Return False if some distance was NaN or too extreme to trust."""
    rows = DenseRows(values, labels, labels, 1.0, 1.0, labels)  # distances use only the values and the scale
    filters = itemsize(values) == itemsize(centres) == 4 and values.shape[1] > LANES
    slack = 1 + (values.shape[1] + 16) * FLOAT32_ERROR
    for i in range(len(values)):
        least, n_tiny = np.inf, 0
        for j in range(len(centres)):
            if filters and least * slack + UNDERFLOW < _rough_squared_distance(values, i, centres, j) < np.inf:
                continue
            distance = squared_distance(rows, i, centres, j, 0.0)
            n_tiny += distance < _SAFE_SQUARE
            if distance < least:
                labels[i], least = j, distance
        if n_tiny > 1 or not least < np.inf:
            return False
    return True
