"""From each row's nearest other rows to a graph."""

import math
from typing import Literal

import numpy as np
import scipy.sparse as sp

from covey.graph.adjacency import as_graph

_NARROWEST = 1e-3  # of a row's mean distance: the least width of its kernel, which ties would take to zero
_TOLERANCE = 1e-5
_MAX_STEPS = 64


def memberships(distances: np.ndarray, total: float | None = None) -> np.ndarray:
    """UMAP's weight for each of a row's neighbours (McInnes, Healy and Melville, 2018), in float64.

    It is 1 up to the nearest row that is not a copy, and then falls exponentially, at the rate at which the row's
    weights sum to `total`. By default that is log2 of the number of neighbours, the row itself included.
    """
    total = math.log2(distances.shape[1] + 1) if total is None else total
    lengths = distances.astype(np.float64)
    lengths /= np.maximum(lengths.max(axis=1, keepdims=True, initial=0), np.finfo(np.float64).tiny)
    nearest = lengths.min(axis=1, keepdims=True, initial=1, where=lengths > 0)
    gaps = np.maximum(lengths - nearest, 0)
    steepest = lengths.shape[1] / np.maximum(_NARROWEST * lengths.sum(axis=1), _TOLERANCE)
    rates = np.zeros(len(gaps))
    weights = np.ones_like(gaps)
    rows = np.flatnonzero(gaps.any(axis=1))
    # The logarithm of the sum is convex in the rate, so Newton's steps rise to the root and never pass it.
    for _ in range(_MAX_STEPS):
        sums = np.einsum("ij->i", weights[rows])
        is_open = (sums > total * (1 + _TOLERANCE)) & (rates[rows] < steepest[rows])
        rows = rows[is_open]
        if not len(rows):
            break
        sums = sums[is_open]
        own_gaps = gaps[rows]
        slopes = np.maximum(np.einsum("ij,ij->i", weights[rows], own_gaps) / sums, 1e-100)
        rates[rows] = np.minimum(rates[rows] + np.log(sums / total) / slopes, steepest[rows])
        weights[rows] = np.exp(-rates[rows, None] * own_gaps)
    return weights


def balanced_graph(distances: np.ndarray, indices: np.ndarray, copies: np.ndarray | None = None) -> sp.csr_array:
    """The graph in which to find clusters: UMAP's, with each edge divided by the root of its ends' degrees.

    A row may stand for several `copies`. An edge then grows with the root of its ends' lesser count, so that crowded
    places weigh more and one much repeated row does not. The copies also make a loop, which matters only where the
    distinct rows are so few that most are neighbours, and the edges say little.
    """
    graph = neighbour_graph(indices, memberships(distances), "union")
    counts = np.diff(graph.indptr)
    scales = np.maximum(graph.sum(axis=1), 1) ** -0.5
    graph.data *= scales.repeat(counts) * scales[graph.indices]
    if copies is not None and copies.max() > 1:
        graph.data *= np.sqrt(np.minimum(copies.repeat(counts), copies[graph.indices]))
        reach = indices.shape[1] / max(len(copies) - 1, 1)
        graph = graph + sp.diags_array(reach * (1 - 1 / copies) * graph.sum(axis=1))
    return as_graph(graph)


def directed_graph(indices: np.ndarray, weights: np.ndarray | None, n_columns: int) -> sp.csr_array:
    """A matrix whose row i holds `weights[i]`, or ones, in the columns `indices[i]`."""
    n, k = indices.shape
    kind = np.int32 if n * k < 2**31 else np.int64
    values = np.ones(n * k) if weights is None else weights.astype(np.float64).ravel()
    starts = np.arange(n + 1, dtype=kind) * kind(k)
    return as_graph(sp.csr_array((values, indices.astype(kind).ravel(), starts), (n, n_columns)))


def neighbour_graph(
    indices: np.ndarray, weights: np.ndarray | None = None, join: Literal["mean", "union"] = "mean"
) -> sp.csr_array:
    """The graph with an edge from each row to each of its neighbours.

    The weights a and b of an edge's two directions become their mean, or their fuzzy union a + b - ab.
    """
    directed = directed_graph(indices, weights, len(indices))
    reverse = directed.T.tocsr()
    both = directed + reverse
    return as_graph(both / 2 if join == "mean" else both - directed.multiply(reverse))
