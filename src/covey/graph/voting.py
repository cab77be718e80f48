"""Labels for new vertices, from their edges to labelled ones."""

import numpy as np
import scipy.sparse as sp

from covey.graph.weights import directed_graph, memberships


def vote(edges: sp.csr_array, labels: np.ndarray) -> np.ndarray:
    """For each row of `edges`, the label that most of its weight leads to, the lowest of equals, or -1 without any."""
    n = edges.shape[0]
    votes = sp.csr_array((edges.data, labels[edges.indices], edges.indptr), (n, labels.max() + 1), copy=True)
    votes.sum_duplicates()
    counts = np.diff(votes.indptr)
    order = np.lexsort((-votes.data, np.arange(n).repeat(counts)))
    winners = np.full(n, -1, np.intp)
    winners[counts > 0] = votes.indices[order[votes.indptr[:-1][counts > 0]]]
    return winners


def spread(graph: sp.csr_array, labels: np.ndarray) -> np.ndarray:
    """Label the vertices that have -1, by votes that move outwards from the others. Those out of reach keep it."""
    labels = labels.astype(np.intp)
    front = np.flatnonzero(labels >= 0)
    while len(front):
        # A vertex that is reached now has no edge to an earlier front.
        edges = graph[front].tocoo()
        is_open = labels[edges.col] < 0
        reached, places = np.unique(edges.col[is_open], return_inverse=True)
        ballots = sp.csr_array((edges.data[is_open], (places, edges.row[is_open])), (len(reached), len(front)))
        labels[reached] = vote(ballots, labels[front])
        front = reached
    return labels


def label_by_neighbours(distances: np.ndarray, indices: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The vote of each new row's neighbours, which come nearest first. A copy of a fitted row takes its label."""
    winners = vote(directed_graph(indices, memberships(distances), len(labels)), labels)
    return np.where(distances[:, 0] == 0, labels[indices[:, 0]], winners)
