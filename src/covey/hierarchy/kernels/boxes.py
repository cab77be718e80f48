"""Ward's rule in few dimensions: clusters stay in the leaves of a kd-tree while they merge, and its boxes follow them.

Every fourth level of the tree is kept, so one vector holds sixteen sibling boxes, or the sixteen centres of a leaf.
A box also knows its smallest cluster, and nothing in it costs less than such a cluster at its nearest corner.
"""

from typing import NamedTuple

import numpy as np

from covey.hierarchy.kernels.forest import NO_NEARER, Forest
from covey.jit import simd
from covey.jit.compiler import inlined, kernel
from covey.jit.machine import as_index, lowest_bit, stack_matrix

BITS = 4
WIDTH = 1 << BITS
_MAX_PENDING = 9 * WIDTH  # a group of siblings for each level


class Boxes(NamedTuple):
    """A box is identified by its level and its place in that level. Those of level 0 hold leaves."""

    leaves: np.ndarray  # (leaves, features + 1, WIDTH): centres, then 1 / (2 * size), which is 0 for an empty lane
    groups: np.ndarray  # (groups, 2 * features + 1, WIDTH): lower corners, upper corners, the greatest 1 / (2 * size)
    first_groups: np.ndarray  # of each level
    leaf_at: np.ndarray
    place_of: np.ndarray


@kernel
def place_leaves(nodes: np.ndarray, paths: np.ndarray, place_of: np.ndarray) -> int:
    """Give each leaf its place in a full binary tree as deep as the kd-tree, and return that depth."""
    paths[0] = shortest = 1 << 39  # a bit for each turn, from the top down, and then a 1 that marks the end
    for number in range(len(nodes)):
        path = paths[number]
        end = path & -path
        if nodes[number].right:
            paths[number + 1] = path - (end >> 1)
            paths[nodes[number].right] = path + (end >> 1)
        else:
            place_of[nodes[number].start >> BITS] = path - end
            shortest = min(shortest, end)
    for leaf in range(len(place_of)):
        place_of[leaf] >>= lowest_bit(shortest) + 1
    return 39 - lowest_bit(shortest)


@inlined
def _cover(boxes: Boxes, a: int) -> None:
    """Grow the boxes above a cluster to hold its centre."""
    leaves = boxes.leaves
    groups = boxes.groups
    d = boxes.leaves.shape[1] - 1
    place = as_index(boxes.place_of[a >> BITS])
    for first in boxes.first_groups:
        group = as_index(first + (place >> BITS))
        lane = place % WIDTH
        has_grown = False
        for f in range(d):
            value = leaves[a >> BITS, f, a % WIDTH]
            lower = groups[group, f, lane]
            upper = groups[group, d + f, lane]
            has_grown |= (value < lower) | (value > upper)
            groups[group, f, lane] = min(lower, value)
            groups[group, d + f, lane] = max(upper, value)
        if not has_grown:
            break
        place >>= BITS


@inlined
def _note_sizes(boxes: Boxes, leaf: int) -> None:
    groups = boxes.groups
    d = boxes.leaves.shape[1] - 1
    place = as_index(boxes.place_of[leaf])
    inverse_sizes = simd.load(boxes.leaves, (leaf, d, 0), WIDTH)
    for first in boxes.first_groups:
        group = as_index(first + (place >> BITS))
        greatest = -simd.least_of(inverse_sizes * -1.0)
        if groups[group, 2 * d, place % WIDTH] == greatest:
            break
        groups[group, 2 * d, place % WIDTH] = greatest
        inverse_sizes = simd.load(groups, (group, 2 * d, 0), WIDTH)
        place >>= BITS


@kernel
def fill_boxes(boxes: Boxes, points: np.ndarray, sizes: np.ndarray) -> None:
    """The leaves and the groups begin as zeros."""
    d = points.shape[1]
    for group in range(len(boxes.groups)):
        for f in range(2 * d):
            simd.store(boxes.groups, (group, f, 0), simd.splat(np.inf if f < d else -np.inf, np.float64, WIDTH))
    for a in range(len(points)):
        for f in range(d):
            boxes.leaves[a >> BITS, f, a % WIDTH] = points[a, f]
        boxes.leaves[a >> BITS, d, a % WIDTH] = 0.5 / sizes[a]
        _cover(boxes, a)
    for leaf in range(len(boxes.leaves)):
        boxes.leaf_at[boxes.place_of[leaf]] = leaf
        _note_sizes(boxes, leaf)


@inlined
def nearest_in_boxes(boxes: Boxes, forest: Forest, a: int, limit: float) -> tuple[int, float]:
    """Search the cluster's own leaf, and then its siblings and those of each box above it."""
    leaves = boxes.leaves
    groups = boxes.groups
    d = boxes.leaves.shape[1] - 1
    pending = stack_matrix(np.int64, 1, _MAX_PENDING)
    bounds = stack_matrix(np.float64, 1, _MAX_PENDING)
    own_leaf = as_index(a >> BITS)
    own_lane = as_index(a) % WIDTH
    zeros = simd.splat(0, np.float64, WIDTH)
    own_place = as_index(boxes.place_of[own_leaf])
    own_inverse = leaves[own_leaf, d, own_lane]
    nearest = NO_NEARER
    n_pending = 0
    n_ascended = 0
    level, place = 0, own_place  # the box whose contents are searched next
    skipped = 1 << own_lane
    while True:
        total = zeros
        if level == 0:
            leaf = as_index(boxes.leaf_at[place])
            for f in range(d):
                gap = simd.load(leaves, (leaf, f, 0), WIDTH) - leaves[own_leaf, f, own_lane]
                total = simd.fma(gap, gap, total)
            inverse_sizes = simd.load(leaves, (leaf, d, 0), WIDTH)
            costs = simd.where((inverse_sizes <= 0) | skipped, np.inf, total / (inverse_sizes + own_inverse))
            least = simd.least_of(costs)
            nearest = (leaf << BITS) + lowest_bit(costs <= least) if least < limit else nearest
            limit = min(limit, least)
        else:
            group = as_index(boxes.first_groups[level - 1] + place)
            for f in range(d):
                own = simd.splat(leaves[own_leaf, f, own_lane], np.float64, WIDTH)
                lower = simd.load(groups, (group, f, 0), WIDTH)
                upper = simd.load(groups, (group, d + f, 0), WIDTH)
                gap = simd.minimum(simd.maximum(own, lower), upper) - own
                total = simd.fma(gap, gap, total)
            inverse_sizes = simd.load(groups, (group, 2 * d, 0), WIDTH)
            costs = total / (inverse_sizes + own_inverse)
            lanes = ((zeros + limit <= costs) | (inverse_sizes <= 0) | skipped) ^ (2**WIDTH - 1)
            while lanes:
                lane = lowest_bit(lanes)
                lanes &= lanes - 1
                pending[0, n_pending] = (place << BITS | lane) << BITS | level - 1
                bounds[0, n_pending] = simd.lane(costs, lane)
                n_pending = as_index(n_pending + 1)

        while n_pending and bounds[0, n_pending - 1] >= limit:
            n_pending = as_index(n_pending - 1)
        if n_pending:
            n_pending = as_index(n_pending - 1)
            level = pending[0, n_pending] % WIDTH
            place = as_index(pending[0, n_pending] >> BITS)
            skipped = 0
        elif n_ascended < len(boxes.first_groups):
            n_ascended += 1
            level = n_ascended
            place = own_place >> BITS
            skipped = 1 << own_place % WIDTH
            own_place >>= BITS
        else:
            return nearest, limit


@inlined
def merge_in_boxes(boxes: Boxes, forest: Forest, a: int, b: int) -> None:
    a = as_index(a)
    b = as_index(b)
    leaves = boxes.leaves
    d = boxes.leaves.shape[1] - 1
    total = forest.sizes[a] + forest.sizes[b]
    for f in range(d):
        gap = leaves[b >> BITS, f, b % WIDTH] - leaves[a >> BITS, f, a % WIDTH]
        leaves[a >> BITS, f, a % WIDTH] += gap * (forest.sizes[b] / total)
    leaves[a >> BITS, d, a % WIDTH] = 0.5 / total
    leaves[b >> BITS, d, b % WIDTH] = 0
    _cover(boxes, a)
    _note_sizes(boxes, a >> BITS)
    _note_sizes(boxes, b >> BITS)
