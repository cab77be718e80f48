"""From a minimum spanning tree to Genie's linkage matrix."""

import numpy as np

from covey.genie.kernels import Forest, order_merges
from covey.neighbours.spanning import for_kernels, linkage_from_edges
from covey.neighbours.spanning_kernels import Edges


def genie_linkage(tree: Edges, gini_threshold: float) -> np.ndarray:
    """`tree` is a spanning tree, lightest edge first, as the neighbour index gives it. One serves any threshold."""
    n = len(tree.weights) + 1
    rows = np.arange(n, dtype=np.int32)
    forest = Forest(rows.copy(), np.ones(n, np.int32), np.zeros(n + 1, np.int32), np.zeros(n + 1, np.int64))
    merges = Edges(np.empty((n - 1, 2), np.int32), np.empty(n - 1))
    order_merges(for_kernels(tree), float(gini_threshold), forest, rows, merges)
    return linkage_from_edges(merges)
