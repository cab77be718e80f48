"""A graph as the eigenproblem L x = value M x, and the same problem for vectors that are constant on groups."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from covey.core.rows import read_only
from covey.spectral.kernels import FREE, Edges, aggregate

_NEGLIGIBLE = 1e-20  # of a vertex's mass; smaller weights would be slow, subnormal numbers in a product
_LOOSE = 0.1  # of the median vertex's degree for its mass


class Level(NamedTuple):
    graph: sp.csr_array
    """It has no loops."""
    masses: np.ndarray
    """The diagonal of M: the degrees, in the first graph, of the vertices that each one stands for."""


def without_loops(graph: sp.csr_array) -> sp.csr_array:
    if not graph.diagonal().any():
        return graph
    graph = graph.copy()
    graph.data[graph.indices == np.arange(graph.shape[0], dtype=graph.indices.dtype).repeat(np.diff(graph.indptr))] = 0
    graph.eliminate_zeros()
    return graph


def per_vertex(reduce: np.ufunc, graph: sp.csr_array) -> np.ndarray:
    """The sum or the greatest of each vertex's weights, and 0 where it has no edge."""
    has_edges = graph.indptr[1:] > graph.indptr[:-1]
    results = np.zeros(graph.shape[0])
    results[has_edges] = reduce.reduceat(graph.data, graph.indptr[:-1][has_edges])
    return results


def edges_of(graph: sp.csr_array, weights: np.ndarray | None = None) -> Edges:
    """In the one type that the kernels are compiled for."""
    starts = graph.indptr.astype(np.int64, copy=False)
    ends = graph.indices.astype(np.int32, copy=False)
    arrays = starts, ends, graph.data if weights is None else weights
    return Edges(*(read_only(np.ascontiguousarray(array)) for array in arrays))


def walk_of(level: Level, dtype: type) -> Edges:
    """The edges, each divided by the mass of the vertex that it leaves."""
    weights = level.masses.repeat(np.diff(level.graph.indptr))
    np.divide(level.graph.data, weights, out=weights)
    weights[weights < _NEGLIGIBLE] = 0
    return edges_of(level.graph, weights.astype(dtype, copy=False))


def renumbered(level: Level, order: np.ndarray) -> tuple[Level, np.ndarray]:
    """The level with its vertices in this order, and each one's new number."""
    numbers = np.empty(len(order), np.int32)
    numbers[order] = np.arange(len(order))
    rows = level.graph[order]
    graph = sp.csr_array((rows.data, numbers.take(rows.indices), rows.indptr), rows.shape)
    return Level(graph, level.masses[order]), numbers


def coarser(level: Level) -> tuple[Level, np.ndarray]:
    """The level whose vertices are groups of this one's, and each vertex's group."""
    graph, masses = level
    n = len(masses)
    ties = per_vertex(np.add, graph) / masses
    # A loosely tied vertex is nearly an eigenvector by itself, which joining a group would lose.
    heaviest = np.where(ties > _LOOSE * np.median(ties), per_vertex(np.maximum, graph), np.inf)
    groups = np.full(n, FREE, np.int32)
    aggregate(edges_of(graph), heaviest, groups)
    n_groups = int(groups.max()) + 1
    members = sp.csc_array((np.ones(n), groups, np.arange(n + 1, dtype=np.int32)), (n_groups, n)).tocsr()
    to_groups = sp.csr_array((graph.data, groups.take(graph.indices), graph.indptr), (n, n_groups))
    return Level(without_loops(members @ to_groups), members @ masses), groups
