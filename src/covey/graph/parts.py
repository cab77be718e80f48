"""A graph's connected components, and the smaller graph between groups of its vertices."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from covey.graph.adjacency import as_graph


def components(graph: sp.csr_array) -> tuple[int, np.ndarray]:
    """How many connected components there are, and each vertex's, as a number from 0."""
    return connected_components(graph, connection="strong")  # the same for a symmetric matrix, without its transpose


def contracted(graph: sp.csr_array, groups: np.ndarray) -> sp.csr_array:
    """The graph with a vertex for each group. The edges within a group become its loop."""
    edges = graph.tocoo()
    n_groups = int(groups.max()) + 1
    summed = sp.csr_array((edges.data, (groups[edges.row], groups[edges.col])), (n_groups, n_groups))
    return as_graph(summed.maximum(summed.T))  # rounding can tell the two sums apart
