"""Linkage in which only clusters that a graph joins may merge."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import minimum_spanning_tree

from covey.core.capacity import require_memory
from covey.hierarchy.distances import Distances
from covey.hierarchy.kernels.forest import new_forest
from covey.hierarchy.kernels.graph import Graph, link_edges, merge_along_edges
from covey.hierarchy.kernels.row_cache import RULES
from covey.hierarchy.merges import in_given_order, lowest_first, padded

_EDGES_AT_ONCE = 2**21  # between checks for Ctrl-C
_BLOCK_VALUES = 2**22
_BYTES_FOR_AN_EDGE = 120


def edges_of(graph: sp.csr_array) -> np.ndarray:
    """Each pair that the graph joins in either direction, once."""
    joined = graph != 0
    return np.column_stack(sp.triu(joined + joined.T, 1).tocsr().nonzero()).astype(np.intp)


def bridges(distances: Distances, components: np.ndarray, n_threads: int) -> np.ndarray:
    """The closest pair of rows for each two components of a graph."""
    order, counts = np.argsort(components, kind="stable"), np.bincount(components)
    starts, job = np.cumsum(counts) - counts, f"Joining each two of the connectivity's {len(counts):,} components"
    require_memory(_BYTES_FOR_AN_EDGE * len(counts) ** 2 // 2, job, "Give each row more neighbours.")
    found = []
    for component in range(1, len(counts)):
        earlier, own = order[: starts[component]], order[starts[component] :][: counts[component]]
        gaps, partners = np.full(len(earlier), np.inf), np.empty(len(earlier), np.intp)
        step = _BLOCK_VALUES // distances.n + 1
        for first in range(0, len(own), step):
            block = distances.block(own[first : first + step], earlier, n_threads)
            nearer = np.flatnonzero(block.min(axis=0) < gaps)
            nearest = block[:, nearer].argmin(axis=0)
            gaps[nearer], partners[nearer] = block[nearest, nearer], own[first + nearest]
        least = np.flatnonzero(gaps == np.minimum.reduceat(gaps, starts[:component]).repeat(counts[:component]))
        closest = least[np.searchsorted(least, starts[:component])]
        found.append(np.column_stack([earlier[closest], partners[closest]]))
    return np.concatenate(found)


def _merge(edges: np.ndarray, lengths: np.ndarray, centres: np.ndarray, method: str) -> tuple[np.ndarray, np.ndarray]:
    n, owners = len(centres), edges.ravel().copy()
    lists = owners, np.empty_like(owners), np.full(n, -1)
    graph = Graph(*lists, np.tile(lengths, 2), np.full(n, -1), centres, RULES.index(method))
    forest = new_forest(np.ones(n))
    link_edges(graph, forest.sizes)
    while forest.n_merges[0] < n - 1:
        merge_along_edges(graph, forest, _EDGES_AT_ONCE)
    return forest.pairs, forest.costs


def connected_by_centres(points: np.ndarray, scale: float, edges: np.ndarray, method: str) -> np.ndarray:
    """Ward, centroid or median linkage of scaled points, along the edges of a connected graph."""
    pairs, costs = _merge(edges, np.zeros(len(edges)), padded(points), method)
    return in_given_order(pairs, np.sqrt(costs) / scale)


def connected_by_distances(distances: Distances, edges: np.ndarray, method: str) -> np.ndarray:
    """Single, complete, average or weighted linkage over the lengths of the edges of a connected graph."""
    lengths, n = distances.paired(edges), distances.n
    if method != "single":
        return in_given_order(*_merge(edges, lengths, np.empty((n, 0)), method))
    order = np.argsort(lengths, kind="stable")
    ranks = sp.csr_array((np.arange(1.0, len(edges) + 1), tuple(edges[order].T.astype(np.int32))), (n, n))
    chosen = order[minimum_spanning_tree(ranks).data.astype(np.intp) - 1]  # SciPy takes a length of 0 for no edge
    return lowest_first(edges[chosen], lengths[chosen])
