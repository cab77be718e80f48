"""The loops over a sample's neighbour graph and its candidates' labels."""

import math
from typing import NamedTuple

import numpy as np

from covey.jit.compiler import inlined, kernel


class Splits(NamedTuple):
    """The edges of a minimum spanning tree, from the lightest. Each joins two parts, of which the lesser counts."""

    ends: np.ndarray
    heights: np.ndarray
    """The logarithm of its weight."""
    sizes: np.ndarray
    depths: np.ndarray
    """The height above the part's densest row, which is ToMATo's prominence."""
    masses: np.ndarray
    """The sum of the height above each of the part's rows, which is its excess mass."""
    peaks: np.ndarray
    """The densest row of each of the two parts."""


class Borders(NamedTuple):
    """For each cluster, sums over the edges of the neighbour graph that leave it."""

    n_cut: np.ndarray
    n_near_cut: np.ndarray
    saddles: np.ndarray
    """The least radius on any such edge: the densest pass to another cluster."""
    radii: np.ndarray
    n_above: np.ndarray
    """How many of its rows are denser than its saddle."""
    masses: np.ndarray


@inlined
def _root(parents: np.ndarray, i: int) -> int:
    while parents[i] != i:
        parents[i] = parents[parents[i]]
        i = parents[i]
    return i


@kernel
def find_splits(
    ends: np.ndarray,
    heights: np.ndarray,
    radii: np.ndarray,
    parents: np.ndarray,
    peaks: np.ndarray,
    sizes: np.ndarray,
    sums: np.ndarray,
    out: Splits,
) -> int:
    """Kruskal's algorithm on sorted edges. `radii` are logarithms, and the four arrays after them are scratch."""
    for i in range(len(radii)):
        parents[i] = i
        peaks[i] = i
        sizes[i] = 1
        sums[i] = radii[i]
    count = 0
    for edge in range(len(heights)):
        a = _root(parents, ends[edge, 0])
        b = _root(parents, ends[edge, 1])
        if a == b:
            continue
        height = heights[edge]
        out.ends[count, 0] = ends[edge, 0]
        out.ends[count, 1] = ends[edge, 1]
        out.heights[count] = height
        out.sizes[count] = min(sizes[a], sizes[b])
        out.depths[count] = height - max(radii[peaks[a]], radii[peaks[b]])
        out.masses[count] = min(sizes[a] * height - sums[a], sizes[b] * height - sums[b])
        out.peaks[count, 0] = peaks[a]
        out.peaks[count, 1] = peaks[b]
        count += 1
        if radii[peaks[b]] < radii[peaks[a]]:
            peaks[a] = peaks[b]
        parents[b] = a
        sizes[a] += sizes[b]
        sums[a] += sums[b]
    return count


@kernel
def join_but(ends: np.ndarray, is_cut: np.ndarray, parents: np.ndarray) -> None:
    """Point each row at the root of its part of the tree, without the cut edges."""
    for i in range(len(parents)):
        parents[i] = i
    for edge in range(len(ends)):
        if not is_cut[edge]:
            a = _root(parents, ends[edge, 0])
            parents[_root(parents, ends[edge, 1])] = a
    for i in range(len(parents)):
        parents[i] = _root(parents, i)


@kernel
def sum_borders(
    labels: np.ndarray, indices: np.ndarray, lengths: np.ndarray, radii: np.ndarray, n_near: int, out: Borders
) -> None:
    """`lengths` and `radii` are logarithms. The saddles must start as a ceiling, and the rest as zeros."""
    for i in range(len(labels)):
        own = labels[i]
        for slot in range(indices.shape[1]):
            j = indices[i, slot]
            other = labels[j]
            if other != own:
                radius = max(radii[i], radii[j], lengths[i, slot])
                out.n_cut[own] += 1
                out.n_near_cut[own] += slot < n_near
                out.radii[own] += radius
                out.saddles[own] = min(out.saddles[own], radius)
                out.saddles[other] = min(out.saddles[other], radius)
    for i in range(len(labels)):
        excess = out.saddles[labels[i]] - radii[i]
        if excess > 0:
            out.n_above[labels[i]] += 1
            out.masses[labels[i]] += excess


@kernel
def count_shared_pairs(labels: np.ndarray, counts: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    """For each two labellings, the ordered pairs of rows that both put together. `table` is scratch, all zeros."""
    for a in range(len(labels)):
        for b in range(a + 1):
            width = counts[b]
            total = 0
            for i in range(labels.shape[1]):
                cell = labels[a, i] * width + labels[b, i]
                total += table[cell]
                table[cell] += 1
            for cell in range(counts[a] * width):
                table[cell] = 0
            out[a, b] = 2 * total
            out[b, a] = 2 * total


@kernel
def sum_margins(distances: np.ndarray, between: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    """Add up each cluster's simplified silhouettes, and count its rows by its mean, by its border and past it.

    `distances` are the squared ones from rows to means, and `between` those between the means.
    """
    for i in range(len(labels)):
        own = labels[i]
        rival = 1 if own == 0 else 0
        for j in range(distances.shape[1]):
            if j != own and distances[i, j] < distances[i, rival]:
                rival = j
        near = math.sqrt(max(distances[i, own], 0.0))
        far = math.sqrt(max(distances[i, rival], 0.0))
        along = 0.5 + (near * near - far * far) / (2 * between[own, rival] + 1e-30)  # 0 at its mean, 1 at the rival
        out[own, 0] += (far - near) / (max(near, far) + 1e-30)
        out[own, 1] += abs(along) < 0.15
        out[own, 2] += along > 0.35
        out[own, 3] += along > 0.5
