"""HDBSCAN's condensed tree (Campello, Moulavi and Sander, 2013), and the choice of clusters in it.

A level is a distance, and a density is one over it.
"""

from typing import NamedTuple

import numpy as np

from covey.jit.compiler import kernel
from covey.jit.machine import as_index

CLUSTER = np.dtype(
    [("parent", "i8"), ("size", "i8"), ("birth", "f8"), ("last", "f8"), ("deepest", "f8"), ("stability", "f8")]
)
"""`last` is the least level above zero at which anything leaves a cluster, and `deepest` the same for its subtree."""
NOISE = -1
_STAYING = -1.0
_TIED = 1 + 1e-9  # sums of densities may differ this much with the order of their terms


class Nodes(NamedTuple):
    """Scratch for the rows and then the merges of a linkage matrix."""

    clusters: np.ndarray  # the last cluster that holds the node
    levels: np.ndarray  # at which it leaves that cluster
    n_large: np.ndarray  # the large parts that it breaks into at its own height


@kernel
def condense(linkage: np.ndarray, min_size: int, nodes: Nodes, clusters: np.ndarray) -> int:
    """Fill `clusters`, each after its parent, and count them. All the merges at one height are undone together."""
    n = len(linkage) + 1
    for step in range(n - 1):
        n_large = 0
        for side in range(2):
            child = as_index(np.int64(linkage[step, side]))
            if child >= n and linkage[child - n, 3] >= min_size:
                n_large += nodes.n_large[child] if linkage[child - n, 2] == linkage[step, 2] else 1
        nodes.n_large[n + step] = n_large

    count = 1
    root = clusters[0]
    root.parent = NOISE
    root.size = n
    root.birth = np.inf
    root.last = np.inf
    root.stability = 0.0
    nodes.clusters[2 * n - 2] = 0
    nodes.levels[2 * n - 2] = _STAYING
    for step in range(n - 2, -1, -1):
        node = as_index(n + step)
        height = linkage[step, 2]
        own, level = nodes.clusters[node], nodes.levels[node]
        for side in range(2):
            child = as_index(np.int64(linkage[step, side]))
            nodes.clusters[child], nodes.levels[child] = own, level
            if level != _STAYING:
                continue
            if child >= n and linkage[child - n, 2] == height:
                nodes.n_large[child] = nodes.n_large[node]
                continue
            size = linkage[child - n, 3] if child >= n else 1.0
            if size < min_size:
                nodes.levels[child] = height
            elif nodes.n_large[node] > 1:
                born = clusters[count]
                born.parent = own
                born.size = size
                born.birth = height
                born.last = np.inf
                born.stability = 0.0
                nodes.clusters[child] = count
                count += 1
            else:
                continue
            cluster = clusters[own]
            cluster.stability += size * (1 / height - 1 / cluster.birth)
            cluster.last = height if height > 0 else cluster.last

    for own in range(count):
        clusters[own].deepest = clusters[own].last
    for own in range(count - 1, 0, -1):
        parent = clusters[clusters[own].parent]
        parent.deepest = min(parent.deepest, clusters[own].deepest)
    return count


@kernel
def mark_excess_of_mass(clusters: np.ndarray, eligible: np.ndarray, below: np.ndarray, chosen: np.ndarray) -> None:
    """Mark the eligible clusters that are at least as stable as the best choice under them. `below` starts at zero."""
    for own in range(len(clusters) - 1, -1, -1):
        chosen[own] = eligible[own] and not below[own] > clusters[own].stability * _TIED
        if own:
            below[clusters[own].parent] += clusters[own].stability if chosen[own] else below[own]


@kernel
def fill_owners(clusters: np.ndarray, chosen: np.ndarray, owners: np.ndarray) -> None:
    """Give each cluster the highest chosen one that holds it, or NOISE."""
    for own in range(len(clusters)):
        above = owners[clusters[own].parent] if own else NOISE
        owners[own] = own if above == NOISE and chosen[own] else above
