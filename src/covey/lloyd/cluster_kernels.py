"""The arrays that a run of Lloyd's algorithm keeps between steps, and the exact float64 operations on them."""

from typing import NamedTuple

import numpy as np

from covey.core.row_kernels import FLOAT32_ERROR, LANES, UNDERFLOW, DenseRows, Rows, add_row, squared_distance
from covey.jit import simd
from covey.jit.compiler import helper, inlined, kernel
from covey.jit.machine import as_index, itemsize

# Running sums of distances are padded by these factors, so that rounding never tightens a bound.
ROUND_UP, ROUND_DOWN = 1 + 1e-15, 1 - 1e-15

TALLY = np.dtype(
    [
        ("count", "i8"),
        ("weight", "f8"),
        ("mass", "f8"),  # weighted squared norms of the members
        ("lost_weight", "f8"),  # what has left since the sum was last built from nothing
        ("lost_mass", "f8"),
        ("squared_norm", "f8"),  # of the centre
        ("squared_shift", "f8"),  # of the centre, since the bounds were last updated
        ("changed", "i8"),  # the members differ from those that placed the centre
    ]
)
_SAFE_SQUARE = 1e-200
_ROUGH_LANES = 16


class Clusters(NamedTuple):
    centres: np.ndarray  # (k, d), in the dtype of the rows
    sums: np.ndarray  # (k, padded d) float64
    tally: np.ndarray  # (k,) TALLY


class Members(NamedTuple):
    """One entry for each row. A label of k means that the row has no cluster yet."""

    labels: np.ndarray
    runners_up: np.ndarray  # the second-nearest centre when the row was last scored
    upper: np.ndarray  # the upper bound, as each kind of bounds stores it; infinity forces the row to be scored
    moved: np.ndarray  # each chunk lists the rows that it moved, from its first entry on...
    previous: np.ndarray  # ...and their former labels


@inlined
def relabel(members: Members, i: int, label: int, end_of_moved: int) -> int:
    """Label a row, list it if it moved, and return the new end of the list. A branch here would mispredict."""
    old = members.labels[i]
    members.labels[i] = label
    members.moved[as_index(end_of_moved)] = i
    members.previous[as_index(end_of_moved)] = old
    return end_of_moved + (old != label)


@inlined
def transfer(rows: Rows, i: int, clusters: Clusters, j: int, sign: int) -> None:
    """Add a row to a cluster (sign 1) or take it out (sign -1)."""
    weight = rows.weights[i] * sign
    tally = clusters.tally[j]
    mass = weight * add_row(rows, i, weight, clusters.sums, j)
    tally.count += sign
    tally.weight += weight
    tally.mass += mass
    tally.lost_weight -= min(weight, 0.0)
    tally.lost_mass -= min(mass, 0.0)
    tally.changed = 1


@helper
def two_nearest_exactly(rows: Rows, i: int, clusters: Clusters) -> tuple[int, int, float, float]:
    """The nearest two centres and their squared distances. Ties go to the lowest number, and NaN to none."""
    k = len(clusters.centres)
    nearest = k
    runner_up = 0
    least = np.inf
    second = np.inf
    for j in range(k):
        distance = squared_distance(rows, i, clusters.centres, j, clusters.tally[j].squared_norm)
        if distance < second:
            runner_up, second = j, distance
            if distance < least:
                nearest, runner_up = j, nearest
                least, second = distance, least
    return nearest, runner_up, least, second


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
    # Distances use only the values and the scale.
    rows = DenseRows(values=values, weights=labels, origin=labels, scale=1.0, filter_scale=1.0, filter_shift=labels)
    filters = itemsize(values) == itemsize(centres) == 4 and values.shape[1] > LANES
    slack = 1 + (values.shape[1] + 16) * FLOAT32_ERROR
    for i in range(len(values)):
        least = np.inf
        n_tiny = 0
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
