"""Merging only clusters that an edge of a graph joins, the cheapest edge first."""

from typing import NamedTuple

import numpy as np

from covey.hierarchy.kernels.forest import (
    AVERAGE,
    COMPLETE,
    MEDIAN,
    WARD,
    Forest,
    move_towards,
    record_merge,
    squared_gap,
    ward_cost,
)
from covey.jit.compiler import inlined, kernel


class Graph(NamedTuple):
    """Edge e has the ends 2e and 2e + 1. Each cluster has a linked list of its ends, which -1 closes."""

    owners: np.ndarray  # each end's cluster
    following: np.ndarray
    first_ends: np.ndarray
    costs: np.ndarray  # a tournament tree: edge e is at len(costs) // 2 + e, and i holds the lesser of 2i and 2i + 1
    edge_to: np.ndarray  # during a merge, the edge to each neighbour; -1 otherwise
    centres: np.ndarray  # for the rules from MEDIAN on
    rule: int


@inlined
def _set_cost(costs: np.ndarray, edge: int, cost: float) -> None:
    at = len(costs) // 2 + edge
    while at and costs[at] != cost:
        costs[at] = cost
        cost = min(cost, costs[at ^ 1])
        at >>= 1


@inlined
def _cost_by_centres(graph: Graph, sizes: np.ndarray, a: int, b: int) -> float:
    return ward_cost(graph.centres, sizes, a, b) if graph.rule == WARD else squared_gap(graph.centres, a, b)


@kernel
def link_edges(graph: Graph, sizes: np.ndarray) -> None:
    """Make the lists and the tournament. The costs of the edges are given, unless they come from the centres."""
    n_edges = len(graph.costs) // 2
    for end in range(2 * n_edges):
        a = graph.owners[end]
        graph.following[end] = graph.first_ends[a]
        graph.first_ends[a] = end
        if graph.rule >= MEDIAN and end & 1:
            graph.costs[n_edges + end // 2] = _cost_by_centres(graph, sizes, a, graph.owners[end ^ 1])
    for at in range(n_edges - 1, 0, -1):
        graph.costs[at] = min(graph.costs[2 * at], graph.costs[2 * at + 1])


@kernel
def merge_along_edges(graph: Graph, forest: Forest, work: int) -> None:
    """Merge until all is one or about `work` edges are visited. Where only one part has an edge, it keeps its cost."""
    owners = graph.owners
    costs = graph.costs
    sizes = forest.sizes
    n_edges = len(graph.costs) // 2
    while work > 0 and forest.n_merges[0] < len(forest.costs):
        at = 1
        while at < n_edges:
            at = 2 * at + (costs[2 * at + 1] < costs[2 * at])
        a = owners[2 * (at - n_edges)]
        b = owners[2 * (at - n_edges) + 1]
        share_b = sizes[b] / (sizes[a] + sizes[b]) if graph.rule == AVERAGE or graph.rule > MEDIAN else 0.5
        move_towards(graph.centres, a, b, share_b)
        record_merge(forest, a, b, costs[at])
        _set_cost(costs, at - n_edges, np.inf)

        kept = -1
        for part in (a, b):
            end = graph.first_ends[part]
            while end >= 0:
                edge = end >> 1
                other = owners[end ^ 1]
                following = graph.following[end]
                cost = costs[n_edges + edge]
                twin = graph.edge_to[other]
                if cost < np.inf and twin < 0:
                    graph.edge_to[other] = edge
                    owners[end] = a
                    graph.following[end] = kept
                    kept = end
                elif cost < np.inf:
                    from_a = costs[n_edges + twin]
                    mixed = max(from_a, cost) if graph.rule == COMPLETE else (1 - share_b) * from_a + share_b * cost
                    _set_cost(costs, twin, mixed)
                    _set_cost(costs, edge, np.inf)
                end = following
                work -= 1
        graph.first_ends[a] = end = kept
        while end >= 0:
            graph.edge_to[owners[end ^ 1]] = -1
            if graph.rule >= MEDIAN:
                _set_cost(costs, end >> 1, _cost_by_centres(graph, sizes, a, owners[end ^ 1]))
            end = graph.following[end]
