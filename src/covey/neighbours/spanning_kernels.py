"""The steps of Boruvka's spanning tree between its searches, and the merges that a list of edges makes."""

from typing import NamedTuple

import numpy as np

from covey.jit.compiler import inlined, kernel
from covey.jit.machine import as_index
from covey.neighbours.nearest_kernels import NOBODY, Lists


class Edges(NamedTuple):
    ends: np.ndarray  # int32 (edges, 2)
    weights: np.ndarray  # float64


class Heads(NamedTuple):
    """The lightest edge in each point's list that leaves its component. A head at the point itself is out of date."""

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
def renew_heads(lists: Lists, cores: np.ndarray, components: np.ndarray, picks: np.ndarray, heads: Heads) -> None:
    """Find the lightest listed edge out of each point's component, where the last one now lies inside it."""
    for pick in picks:
        i = as_index(pick)
        own, least, nearest = components[i], np.inf, np.int32(NOBODY)
        if heads.points[i] == NOBODY or components[as_index(heads.points[i])] != own:
            continue
        for slot in range(lists.points.shape[1]):
            if lists.points[i, slot] == NOBODY or least <= max(lists.weights[i, slot], cores[i]):
                break
            j = as_index(lists.points[i, slot])
            weight = max(lists.weights[i, slot], cores[i], cores[j]) if components[j] != own else np.inf
            nearest, least = np.int32(j) if weight < least else nearest, min(weight, least)
        heads.points[i], heads.weights[i] = nearest, least


@kernel
def offer_heads(heads: Heads, components: np.ndarray, picks: np.ndarray, lightest: Edges) -> None:
    for pick in picks:
        i = as_index(pick)
        own = as_index(components[i])
        if heads.weights[i] < lightest.weights[own]:
            lightest.weights[own], lightest.ends[own, 0], lightest.ends[own, 1] = heads.weights[i], i, heads.points[i]


@kernel
def list_doubtful(floors: np.ndarray, components: np.ndarray, bounds: np.ndarray, out: np.ndarray) -> int:
    """List the points that may have an unlisted edge lighter than their component's bound, and count them."""
    count = 0
    for i in range(len(floors)):
        out[as_index(count)] = i
        count += floors[i] < bounds[as_index(components[i])]
    return count


@kernel
def join_components(
    lightest: Edges, resting: int, components: np.ndarray, sizes: np.ndarray, parents: np.ndarray, out: Edges
) -> int:
    """Join every component but `resting` along its edge, number the new ones from 0 and return how many there are.

    The edges go to the end of `out`, behind as many places as there are edges still to find. Tied edges can form a
    ring, and any one of those may be left out.
    """
    count = n_before = len(lightest.weights)
    for own in range(n_before):
        parents[own] = own
    for own in range(n_before):
        if own == resting:
            continue
        a, b = find_root(parents, own), find_root(parents, components[as_index(lightest.ends[own, 1])])
        if a != b:
            parents[as_index(max(a, b))] = min(a, b)
            count -= 1
            at = as_index(count - 1)
            out.ends[at, 0], out.ends[at, 1] = lightest.ends[own, 0], lightest.ends[own, 1]
            out.weights[at] = lightest.weights[own]
    number = 0
    for own in range(n_before):  # a parent comes before its children, so it has its new number already
        size, is_root = sizes[own], parents[own] == own
        parents[own], sizes[own] = number if is_root else parents[as_index(parents[own])], 0
        sizes[as_index(parents[own])] += size
        number += is_root
    for i in range(len(components)):
        components[i] = parents[as_index(components[i])]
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
        parents[b], clusters[a], sizes[a] = a, len(parents) + step, sizes[a] + sizes[b]
        out[step, 2], out[step, 3] = edges.weights[step], sizes[a]
    return True
