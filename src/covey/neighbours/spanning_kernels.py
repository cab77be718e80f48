"""The steps of Boruvka's spanning tree between its searches, and the merges that a list of edges makes."""

from typing import NamedTuple

import numpy as np

from covey.jit.compiler import inlined, kernel
from covey.jit.machine import as_index
from covey.neighbours.nearest_kernels import NO_POINT, NeighbourLists


class Edges(NamedTuple):
    ends: np.ndarray  # int32 (edges, 2)
    weights: np.ndarray  # float64


class BestEdges(NamedTuple):
    """The lightest edge in each point's list that leaves its component. An edge to the point itself is stale."""

    points: np.ndarray
    weights: np.ndarray


@inlined
def find_root(parents: np.ndarray, i: int) -> int:
    """The root of a union-find forest, halving the path to it. Other threads may join roots meanwhile."""
    at = as_index(i)
    parent = as_index(parents[at])
    while parents[parent] != parent:
        parents[at] = parents[parent]
        at = as_index(parents[at])
        parent = as_index(parents[at])
    return parent


@kernel
def fill_roots(parents: np.ndarray) -> None:
    """Point everything at its root, in a forest whose parents come before their children."""
    for i in range(len(parents)):
        parents[i] = parents[as_index(parents[i])]


@kernel
def update_best_edges(
    lists: NeighbourLists, cores: np.ndarray, components: np.ndarray, picks: np.ndarray, best: BestEdges
) -> None:
    """Find the lightest listed edge out of each point's component, where the last one now lies inside it."""
    for pick in picks:
        i = as_index(pick)
        own = components[i]
        least = np.inf
        nearest = np.int32(NO_POINT)
        if best.points[i] == NO_POINT or components[as_index(best.points[i])] != own:
            continue
        for slot in range(lists.points.shape[1]):
            if lists.points[i, slot] == NO_POINT or least <= max(lists.weights[i, slot], cores[i]):
                break
            j = as_index(lists.points[i, slot])
            weight = max(lists.weights[i, slot], cores[i], cores[j]) if components[j] != own else np.inf
            nearest = np.int32(j) if weight < least else nearest
            least = min(weight, least)
        best.points[i], best.weights[i] = nearest, least


@kernel
def offer_best_edges(best: BestEdges, components: np.ndarray, picks: np.ndarray, lightest: Edges) -> None:
    for pick in picks:
        i = as_index(pick)
        own = as_index(components[i])
        if best.weights[i] < lightest.weights[own]:
            lightest.weights[own] = best.weights[i]
            lightest.ends[own, 0], lightest.ends[own, 1] = i, best.points[i]


@kernel
def list_stale(floors: np.ndarray, components: np.ndarray, bounds: np.ndarray, out: np.ndarray) -> int:
    """List the points that may have an unlisted edge lighter than their component's bound, and count them."""
    count = 0
    for i in range(len(floors)):
        out[as_index(count)] = i
        count += floors[i] < bounds[as_index(components[i])]
    return count


@kernel
def join_components(
    lightest: Edges, skipped: int, components: np.ndarray, sizes: np.ndarray, parents: np.ndarray, out: Edges
) -> int:
    """Join every component but `skipped` along its edge, number the new ones from 0 and return how many there are.

    The edges go to the end of `out`, behind as many places as there are edges still to find. Tied edges can form a
    cycle, and any one of those may be left out.
    """
    count = n_before = len(lightest.weights)
    for own in range(n_before):
        parents[own] = own
    for own in range(n_before):
        if own == skipped:
            continue
        a = find_root(parents, own)
        b = find_root(parents, components[as_index(lightest.ends[own, 1])])
        if a != b:
            parents[as_index(max(a, b))] = min(a, b)
            count -= 1
            at = as_index(count - 1)
            out.ends[at, 0], out.ends[at, 1] = lightest.ends[own, 0], lightest.ends[own, 1]
            out.weights[at] = lightest.weights[own]
    number = 0
    for own in range(n_before):  # a parent comes before its children, so it has its new number already
        size = sizes[own]
        is_root = parents[own] == own
        parents[own] = number if is_root else parents[as_index(parents[own])]
        sizes[own] = 0
        sizes[as_index(parents[own])] += size
        number += is_root
    for i in range(len(components)):
        components[i] = parents[as_index(components[i])]
    return count


@kernel
def choose_forest(ends: np.ndarray, parents: np.ndarray, chosen: np.ndarray) -> int:
    """List the edges that close no cycle with those before them, as Kruskal (1956) does, and count them."""
    count = 0
    for edge in range(len(ends)):
        a, b = find_root(parents, ends[edge, 0]), find_root(parents, ends[edge, 1])
        if a != b:
            parents[as_index(max(a, b))] = min(a, b)
            chosen[as_index(count)] = edge
            count += 1
    return count


@kernel
def fill_linkage(edges: Edges, parents: np.ndarray, clusters: np.ndarray, sizes: np.ndarray, out: np.ndarray) -> bool:
    """Merge along each edge in turn, and say whether they form a tree. A root knows its cluster's number and size."""
    for step in range(len(out)):
        a, b = find_root(parents, edges.ends[step, 0]), find_root(parents, edges.ends[step, 1])
        if a == b:
            return False
        a, b = (a, b) if sizes[a] >= sizes[b] else (b, a)
        out[step, 0], out[step, 1] = min(clusters[a], clusters[b]), max(clusters[a], clusters[b])
        parents[b] = a
        clusters[a] = len(parents) + step
        sizes[a] += sizes[b]
        out[step, 2] = edges.weights[step]
        out[step, 3] = sizes[a]
    return True
