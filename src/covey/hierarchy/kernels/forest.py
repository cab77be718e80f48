"""What the trees' kernels share: the clusters and merges so far, arithmetic on means, and labelling a cut."""

from typing import NamedTuple

import numpy as np

from covey.core.row_kernels import LANES
from covey.jit import simd
from covey.jit.compiler import inlined, kernel
from covey.jit.machine import lowest_bit

RULES = "complete", "average", "weighted", "median", "centroid", "ward"
COMPLETE, AVERAGE, WEIGHTED, MEDIAN, CENTROID, WARD = range(len(RULES))  # from MEDIAN on, costs are squared distances
SCAN = 32  # values compared at once
UNKNOWN = -2  # in place of a nearest cluster: the driver must fetch something first
NO_NEARER = -1


class Forest(NamedTuple):
    """A cluster is identified by the number of one of its rows."""

    sizes: np.ndarray  # float64; 0 once a cluster is merged into another
    tops: np.ndarray  # the cost of each cluster's last merge
    pairs: np.ndarray  # (merges, 2): the cluster that survives, and the one that it absorbs
    costs: np.ndarray
    n_merges: np.ndarray  # one integer


def new_forest(sizes: np.ndarray, tops: np.ndarray | None = None) -> Forest:
    n = len(sizes)
    tops = np.zeros(n) if tops is None else tops
    return Forest(
        sizes, tops, pairs=np.empty((n - 1, 2), np.intp), costs=np.empty(n - 1), n_merges=np.zeros(1, np.intp)
    )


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


@kernel
def pass_down(children: np.ndarray, labels: np.ndarray) -> None:
    """Give each node's label, unless it is -1, to all nodes below it."""
    n = len(children) + 1
    for merge in range(n - 2, -1, -1):
        if labels[n + merge] >= 0:
            labels[children[merge, 0]] = labels[children[merge, 1]] = labels[n + merge]
