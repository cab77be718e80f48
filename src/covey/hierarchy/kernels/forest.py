"""The clusters in hand and the merges so far, which every way of merging shares."""

from typing import NamedTuple

import numpy as np

from covey.jit import simd
from covey.jit.compiler import inlined
from covey.jit.machine import lowest_bit

SCAN = 32  # values compared at once
UNKNOWN = -2  # in place of a nearest cluster: the driver must fetch something first
NO_NEARER = -1


class Forest(NamedTuple):
    """A cluster goes by the number of one of its rows."""

    sizes: np.ndarray  # float64; 0 once a cluster is merged into another
    tops: np.ndarray  # the cost of each cluster's last merge
    pairs: np.ndarray  # (merges, 2): the cluster that lives on, and the one that it takes in
    costs: np.ndarray
    n_merges: np.ndarray  # one integer


def new_forest(sizes: np.ndarray, tops: np.ndarray | None = None) -> Forest:
    n = len(sizes)
    tops = np.zeros(n) if tops is None else tops
    return Forest(sizes, tops, np.empty((n - 1, 2), np.intp), np.empty(n - 1), np.zeros(1, np.intp))


@inlined
def record_merge(forest: Forest, a: int, b: int, cost: float) -> None:
    merge = forest.n_merges[0]
    forest.pairs[merge, 0], forest.pairs[merge, 1] = a, b
    forest.costs[merge] = forest.tops[a] = cost
    forest.sizes[a] += forest.sizes[b]
    forest.sizes[b] = 0
    forest.n_merges[0] = merge + 1


@inlined
def first_least(matrix: np.ndarray, row: int, limit: float) -> tuple[int, float]:
    """The first column with the row's least value, and that value, if it is under `limit`. The width is whole SCANs."""
    place = NO_NEARER
    for j in range(0, matrix.shape[1], SCAN):
        values = simd.load(matrix, (row, j), SCAN)
        if (simd.splat(limit, np.float64, SCAN) <= values) != 2**SCAN - 1:
            limit = simd.least_of(values)
            place = j + lowest_bit(values <= limit)
    return place, limit
