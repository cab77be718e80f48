"""The order in which Genie merges along a spanning tree's edges.

The least size of a cluster never falls, and no cluster of that size is ever made. So one scan of the unused edges
serves all the forced merges at that size. At size s at most n / s edges are unused, which makes n log n steps in all.
"""

from typing import NamedTuple

import numpy as np

from covey.jit.compiler import inlined, kernel
from covey.jit.machine import as_index
from covey.neighbours.spanning_kernels import Edges, find_root

_USED = -1
_ONE_CLUSTER = 2**32


class Forest(NamedTuple):
    parents: np.ndarray
    sizes: np.ndarray  # of the cluster at each root
    counts: np.ndarray  # of the clusters of each size
    totals: np.ndarray  # a Fenwick tree (1994) over the sizes: clusters in the high half of each, and rows in the low


@inlined
def _count(forest: Forest, size: int, change: int) -> None:
    forest.counts[as_index(size)] += change
    at = np.int64(size)
    while at < len(forest.totals):
        forest.totals[as_index(at)] += change * (_ONE_CLUSTER + size)
        at += at & -at


@inlined
def _differences(forest: Forest, size: int, n_clusters: int) -> int:
    """The sum over the clusters of how far their size is from this one."""
    smaller = 0
    at = np.int64(size) - 1
    while at:
        smaller += forest.totals[as_index(at)]
        at &= at - 1
    shortfall = smaller // _ONE_CLUSTER * size - smaller % _ONE_CLUSTER
    return 2 * shortfall + len(forest.parents) - n_clusters * size


@inlined
def _merge(forest: Forest, a: int, b: int, n_clusters: int) -> int:
    """Join two roots. Return the change in the sum, over all pairs of clusters, of the difference in size."""
    x, y = forest.sizes[a], forest.sizes[b]
    removed = _differences(forest, x, n_clusters) + _differences(forest, y, n_clusters) - abs(x - y)
    _count(forest, x, -1)
    _count(forest, y, -1)
    _count(forest, x + y, 1)
    a, b = (a, b) if x >= y else (b, a)
    forest.parents[b] = a
    forest.sizes[a] = x + y
    return _differences(forest, x + y, n_clusters - 1) - removed


@inlined
def _roots(forest: Forest, edges: Edges, edge: int) -> tuple[int, int]:
    at = as_index(edge)
    return find_root(forest.parents, edges.ends[at, 0]), find_root(forest.parents, edges.ends[at, 1])


@inlined
def _drop_used(unused: np.ndarray, count: int) -> int:
    kept = 0
    for at in range(count):
        unused[as_index(kept)] = edge = unused[at]
        kept += edge != _USED
    return kept


@kernel
def order_merges(edges: Edges, threshold: float, forest: Forest, unused: np.ndarray, out: Edges) -> None:
    """Merge along each edge of a tree, given lightest first. `unused` numbers them, and `forest` has only single rows.

    A merge's height in `out` is the weight of the lightest edge that was unused.
    """
    n = len(forest.parents)
    _count(forest, 1, n)
    n_listed = n - 1
    least_size = 1
    lightest = scanned = differences = 0
    for step in range(n - 1):
        if not forest.counts[as_index(least_size)]:
            while not forest.counts[as_index(least_size)]:
                least_size += 1
            n_listed = _drop_used(unused, n_listed)
            lightest = scanned = 0
        while unused[as_index(lightest)] == _USED:
            lightest += 1
        out.weights[step] = edges.weights[as_index(unused[as_index(lightest)])]
        chosen = lightest
        if out.weights[step] > 0 and differences / ((n - step - 1) * n) > threshold:  # copies are never kept apart
            while True:
                if unused[as_index(scanned)] != _USED:
                    a, b = _roots(forest, edges, unused[as_index(scanned)])
                    if min(forest.sizes[a], forest.sizes[b]) == least_size:
                        break
                scanned += 1
            chosen = scanned
        a, b = _roots(forest, edges, unused[as_index(chosen)])
        unused[as_index(chosen)] = _USED
        out.ends[step, 0], out.ends[step, 1] = a, b
        differences += _merge(forest, a, b, n - step)
