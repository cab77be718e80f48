"""One pass over a graph's edges: a product with its Laplacian, grouping its vertices, or moving them."""

from typing import NamedTuple

import numpy as np

from covey.jit import simd
from covey.jit.compiler import kernel
from covey.jit.machine import as_index

LANES = 16
FREE = -1
_LEAST_GAIN = 1e-12  # in the normalised cut: rounding could make less
_STRONG = 0.25  # of the heaviest edge at a vertex


class Edges(NamedTuple):
    """The arrays of a CSR matrix."""

    starts: np.ndarray
    ends: np.ndarray
    weights: np.ndarray


@kernel
def recur(edges: Edges, factors: np.ndarray, block: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
    """Set some rows of `out` to the sum of `factors` times (Laplacian @ block, block, out).

    The Laplacian is summed from differences, so a smooth column keeps its digits. The width is a multiple of LANES.
    """
    for v in range(as_index(start), as_index(stop)):
        for column in range(0, block.shape[1], LANES):
            own = simd.load(block, (v, column), LANES)
            total = own * 0
            for at in range(as_index(edges.starts[v]), as_index(edges.starts[v + 1])):
                other = simd.load(block, (as_index(edges.ends[at]), column), LANES)
                total = simd.fma(own - other, edges.weights[at], total)
            rest = simd.fma(own, factors[1], simd.load(out, (v, column), LANES) * factors[2])
            simd.store(out, (v, column), simd.fma(total, factors[0], rest))


@kernel
def aggregate(edges: Edges, heaviest: np.ndarray, groups: np.ndarray) -> None:
    """Group vertices along strong edges (Vaněk, Mandel and Brezina, 1996). `groups` starts FREE.

    A vertex whose strong neighbours are all free founds a group with them. The rest join their nearest group.
    `heaviest` is each vertex's greatest weight, or infinity for one that must stay alone.
    """
    starts, ends, weights = edges
    n_groups = 0
    for v in range(len(groups)):
        is_founder = groups[v] == FREE
        at = as_index(starts[v])
        while is_founder and at < starts[v + 1]:
            is_founder = weights[at] < _STRONG * heaviest[v] or groups[as_index(ends[at])] == FREE
            at += 1
        if is_founder:
            groups[v] = n_groups
            for at in range(as_index(starts[v]), as_index(starts[v + 1])):
                u = as_index(ends[at])
                if weights[at] >= _STRONG * heaviest[v] and weights[at] >= _STRONG * heaviest[u]:
                    groups[u] = n_groups
            n_groups += 1
    # A late member is marked below FREE, so that no other joins through it and draws the group out into a chain.
    for v in range(len(groups)):
        best = 0.0
        for at in range(as_index(starts[v]), as_index(starts[v + 1]) if groups[v] == FREE else 0):
            group = groups[as_index(ends[at])]
            if group > FREE and weights[at] > best:
                best = weights[at]
                groups[v] = FREE - 1 - group
    for v in range(len(groups)):
        if groups[v] < FREE:
            groups[v] = FREE - 1 - groups[v]


class Cuts(NamedTuple):
    """For each cluster."""

    sizes: np.ndarray
    volumes: np.ndarray
    cuts: np.ndarray
    """The weight of the edges that leave it."""


@kernel
def measure_cuts(edges: Edges, labels: np.ndarray, clusters: Cuts, is_on_border: np.ndarray) -> None:
    """Add each vertex to its cluster's sums, and say whether it has an edge to another cluster."""
    for v in range(len(labels)):
        degree = 0.0
        leaving = 0.0
        for at in range(as_index(edges.starts[v]), as_index(edges.starts[v + 1])):
            degree += edges.weights[at]
            leaving += edges.weights[at] * (labels[as_index(edges.ends[at])] != labels[v])
        own = as_index(labels[v])
        clusters.sizes[own] += 1
        clusters.volumes[own] += degree
        clusters.cuts[own] += leaving
        is_on_border[v] = leaving > 0


@kernel
def move_vertices(edges: Edges, clusters: Cuts, labels: np.ndarray, is_due: np.ndarray, links: np.ndarray) -> int:
    """Move each vertex that is due to the neighbouring cluster that lowers the normalised cut most. Count the moves.

    The neighbours of a vertex that moves become due. `links` has a zero for each cluster, and is left so.
    """
    starts, ends, weights = edges
    sizes, volumes, cuts = clusters
    n_moves = 0
    for v in range(len(labels)):
        if not is_due[v]:
            continue
        is_due[v] = False
        first, last = as_index(starts[v]), as_index(starts[v + 1])
        own = best = as_index(labels[v])
        degree = 0.0
        for at in range(first, last):
            links[as_index(labels[as_index(ends[at])])] += weights[at]
            degree += weights[at]
        cut_left = cuts[own] - degree + 2 * links[own]
        can_leave = sizes[own] > 1 and volumes[own] > (1 + 1e-9) * degree
        least_rise = cuts[own] / volumes[own] - cut_left / (volumes[own] - degree) - _LEAST_GAIN
        best_cut = 0.0
        is_hub = last - first > len(links)  # it is then quicker to try every cluster
        for j in range(len(links) if is_hub else last - first):
            other = as_index(j if is_hub else labels[as_index(ends[as_index(first + j)])])
            if can_leave and other != own and links[other] > 0:
                cut = cuts[other] + degree - 2 * links[other]
                rise = cut / (volumes[other] + degree) - cuts[other] / volumes[other]
                if rise < least_rise:
                    least_rise = rise
                    best = other
                    best_cut = cut
            links[other] = 0
        if best != own:
            labels[v] = best
            n_moves += 1
            cuts[own] = cut_left
            cuts[best] = best_cut
            volumes[own] -= degree
            volumes[best] += degree
            sizes[own] -= 1
            sizes[best] += 1
            for at in range(first, last):
                is_due[as_index(ends[at])] = True
    return n_moves
