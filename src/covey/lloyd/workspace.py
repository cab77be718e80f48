"""The arrays that a run of Lloyd's algorithm keeps between steps."""

from typing import NamedTuple

import numpy as np

from covey.core.row_kernels import Rows, add_row, squared_distance
from covey.jit.compiler import helper, inlined
from covey.jit.machine import as_index

# Running sums of distances are padded by these factors, so that rounding never tightens a bound.
ROUND_UP, ROUND_DOWN = 1 + 1e-15, 1 - 1e-15
FLOAT32_ERROR = 2.0**-24
UNDERFLOW = 2.0**-50  # a filter distance below this may have lost digits to underflow

TALLY = np.dtype(
    [
        ("count", "i8"),
        ("weight", "f8"),
        ("mass", "f8"),  # weighted squared norms of the members
        ("lost_weight", "f8"),  # what has left since the sum was last built from nothing
        ("lost_mass", "f8"),
        ("squared_norm", "f8"),  # of the centre
        ("squared_shift", "f8"),  # of the centre, since the bounds were last loosened
        ("changed", "i8"),  # the members differ from those that placed the centre
    ]
)


class Clusters(NamedTuple):
    centres: np.ndarray  # (k, d), in the dtype of the rows
    sums: np.ndarray  # (k, padded d) float64
    tally: np.ndarray  # (k,) TALLY


class Members(NamedTuple):
    """One entry for each row. A label of k means that the row has no cluster yet."""

    labels: np.ndarray
    runners_up: np.ndarray  # the second-nearest centre when the row was last scored
    upper: np.ndarray  # the bounds' own measure of doubt; infinity forces the row to be scored afresh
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
    weight, tally = rows.weights[i] * sign, clusters.tally[j]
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
    nearest, runner_up, least, second = k, 0, np.inf, np.inf
    for j in range(k):
        distance = squared_distance(rows, i, clusters.centres, j, clusters.tally[j].squared_norm)
        if distance < second:
            runner_up, second = j, distance
            if distance < least:
                nearest, runner_up, least, second = j, nearest, distance, least
    return nearest, runner_up, least, second
