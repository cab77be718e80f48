"""Linkage in which only clusters that a graph joins may merge."""

import numpy as np
import scipy.sparse as sp

from covey.core.capacity import require_memory
from covey.distances.kernels import SUM_OF_SQUARES
from covey.distances.precomputed import condensed_starts
from covey.hierarchy.centroids import near_origin, padded
from covey.hierarchy.kernels.forest import RULES, new_forest
from covey.hierarchy.kernels.graph import Graph, link_edges, merge_along_edges
from covey.hierarchy.linkage_matrix import from_merges
from covey.neighbours.index import NeighbourIndex
from covey.neighbours.spanning import lightest_first, linkage_from_edges, spanning_forest
from covey.neighbours.spanning_kernels import Edges

_EDGES_AT_ONCE = 2**21  # between checks for Ctrl-C
_BYTES_PER_EDGE = 120


def linkage_along_edges(index: NeighbourIndex, edges: np.ndarray, method: str, by_means: bool) -> np.ndarray:
    """The edges connect all rows. A merge's cost comes from the two means, or else from the lengths of the edges."""
    n = index.n
    lengths = np.zeros(len(edges)) if by_means else _edge_lengths(index, edges)
    if method == "single":
        return linkage_from_edges(spanning_forest(n, lightest_first(Edges(edges, lengths), stable=True)))
    graph = Graph(
        owners=edges.flatten(),
        following=np.empty(edges.size, np.intp),
        first_ends=np.full(n, -1),
        costs=np.tile(lengths, 2),
        edge_to=np.full(n, -1),
        centres=padded(near_origin(index.points, index.metric.scale)) if by_means else np.empty((n, 0)),
        rule=RULES.index(method),
    )
    forest = new_forest(np.ones(n))
    link_edges(graph, forest.sizes)
    while forest.n_merges[0] < n - 1:
        merge_along_edges(graph, forest, _EDGES_AT_ONCE)
    heights = np.sqrt(forest.costs) / index.metric.scale if by_means else forest.costs
    return from_merges(forest.pairs, heights, sort=False)


def _edge_lengths(index: NeighbourIndex, edges: np.ndarray) -> np.ndarray:
    metric = index.metric
    if metric.is_precomputed:
        i, j = edges.min(axis=1), edges.max(axis=1)
        lengths = index.source[i, j] if index.source.ndim == 2 else index.source[condensed_starts(index.n)[i] + j]
        return lengths.astype(np.float64, copy=False)

    def measure(part: np.ndarray) -> np.ndarray:
        if (norm := metric.norm) is None:
            firsts, lines = np.unique(part[:, 0], return_inverse=True)
            return metric.between(index.points[firsts], index.points[part[:, 1]])[lines, np.arange(len(part))]
        gaps = index.points.take(part[:, 0], axis=0) - index.points.take(part[:, 1], axis=0)
        if norm.name != "euclidean":
            return np.linalg.norm(gaps, 1 if norm.name == "manhattan" else np.inf, axis=1)
        gaps *= metric.scale
        squares = np.einsum("ij,ij->i", gaps, gaps)
        if norm.formula == SUM_OF_SQUARES:
            return norm.factor * squares
        return norm.to_distance(np.sqrt(squares) / metric.scale)

    size = 2**18 // index.points.shape[1] + 1 if metric.norm else 1 if callable(metric.name) else 128
    return np.concatenate([measure(edges[start : start + size]) for start in range(0, len(edges), size)])


def edges_of(graph: sp.csr_array) -> np.ndarray:
    """Each pair that the graph joins in either direction, once."""
    joined = graph != 0
    return np.column_stack(sp.triu(joined + joined.T, 1).tocsr().nonzero()).astype(np.intp)


def bridges(index: NeighbourIndex, components: np.ndarray) -> np.ndarray:
    """The closest pair of rows for each pair of a graph's components."""
    order = np.argsort(components, kind="stable")
    counts = np.bincount(components)
    starts = np.cumsum(counts) - counts
    job = f"Joining each pair of the connectivity's {len(counts):,} components"
    require_memory(_BYTES_PER_EDGE * len(counts) ** 2 // 2, job, "Give each row more neighbours.")
    step = 2**22 // index.n + 1
    found = []
    for component in range(1, len(counts)):
        earlier = index.take(order[: starts[component]])
        own = order[starts[component] :][: counts[component]]
        gaps = np.full(earlier.n, np.inf)
        partners = np.empty(earlier.n, np.intp)
        for first in range(0, len(own), step):
            block = earlier.distances_from(index.as_queries(own[first : first + step]), index.n_threads)
            nearer = np.flatnonzero(block.min(axis=0) < gaps)
            nearest = block[:, nearer].argmin(axis=0)
            gaps[nearer] = block[nearest, nearer]
            partners[nearer] = own[first + nearest]
        least = np.flatnonzero(gaps == np.minimum.reduceat(gaps, starts[:component]).repeat(counts[:component]))
        closest = least[np.searchsorted(least, starts[:component])]
        found.append(np.column_stack([earlier.rows[closest], partners[closest]]))
    return np.concatenate(found)
