"""Traversal tasks within a radius: the weight of a neighbourhood, connected components, and the closest point."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from covey.core.tile import TILE
from covey.jit import simd
from covey.jit.compiler import helper, inlined
from covey.jit.machine import as_index, element_pointer, lowest_bit
from covey.neighbours.kdtree_kernels import Tree
from covey.neighbours.spanning_kernels import find_root
from covey.neighbours.traversal_kernels import FINISHED, Lanes, define_task, just_below, lanes_equal

UNDECIDED = -1.0
MIXED = -1
UNRANKED = 2**31 - 1


class RadiusWeights(NamedTuple):
    """Add up the weights within `limit` of each query, until they are `enough`.

    A tile gives up after `max_nodes` nodes, so that a few sparse lanes do not hold up all the others.
    """

    limit: float
    weights: np.ndarray
    enough: float
    totals: np.ndarray  # UNDECIDED for the lanes that gave up
    max_nodes: int = 2**31 - 1


class RadiusUnion(NamedTuple):
    """Join the tree's own points that are within `limit`, in a union-find forest that all threads share."""

    limit: float
    parents: np.ndarray
    members: np.ndarray  # of each node: one of its points, once all of them are known to be joined; until then MIXED


class Closest(NamedTuple):
    """Find the rank of each query's closest point within `limit`. Of equally close points the least rank wins."""

    limit: float
    ranks: np.ndarray
    rank_ranges: np.ndarray
    found: np.ndarray  # UNRANKED if there is none
    distances: np.ndarray


def _begin_weights(task: RadiusWeights, lanes: Lanes) -> Any:
    simd.store(lanes.values, (0, 0), simd.splat(0, np.float64, TILE))
    lanes.marks[0, 0] = task.max_nodes
    return simd.splat(task.limit, np.float64, TILE)


def _enter_weights(task: RadiusWeights, tree: Tree, lanes: Lanes, node: int, limits: Any) -> Any:
    lanes.marks[0, 0] -= 1
    return simd.where(-as_index(lanes.marks[0, 0] < 0), FINISHED, limits)


def _visit_weights(task: RadiusWeights, lanes: Lanes, j: int, hits: int, distances: Any, limits: Any) -> Any:
    totals = simd.load(lanes.values, (0, 0), TILE)
    totals = simd.where(hits, totals + task.weights[j], totals)
    simd.store(lanes.values, (0, 0), totals)
    return simd.where(simd.splat(task.enough, np.float64, TILE) <= totals, FINISHED, limits)


def _finish_weights(task: RadiusWeights, lanes: Lanes, count: int) -> None:
    for lane in range(count):
        is_decided = lanes.marks[0, 0] >= 0 or lanes.values[0, lane] >= task.enough
        task.totals[as_index(lanes.queries[lane])] = lanes.values[0, lane] if is_decided else UNDECIDED


define_task(RadiusWeights, begin=_begin_weights, enter=_enter_weights, visit=_visit_weights, finish=_finish_weights)


# A lane of RadiusUnion holds a root that its query has, or once had.


def _begin_union(task: RadiusUnion, lanes: Lanes) -> Any:
    for lane in range(TILE):
        lanes.marks[0, lane] = find_root(task.parents, as_index(lanes.queries[lane]))
    return simd.splat(task.limit, np.float64, TILE)


@helper
def _common_root(parents: np.ndarray, members: np.ndarray, nodes: np.ndarray, number: int) -> int:
    """The root of all of a node's points, or MIXED if they are not known to share one."""
    node = nodes[number]
    root = find_root(parents, as_index(node.start))
    if members[number] != MIXED:
        return root
    if node.right:
        if members[number + 1] == MIXED or members[node.right] == MIXED:
            return MIXED
        if find_root(parents, as_index(members[node.right])) != root:
            return MIXED
    else:
        for j in range(node.start + 1, node.stop):
            if find_root(parents, as_index(j)) != root:
                return MIXED
    members[number] = root
    return root


def _enter_union(task: RadiusUnion, tree: Tree, lanes: Lanes, node: int, limits: Any) -> Any:
    if tree.nodes[node].start > lanes.queries[TILE - 1]:  # each pair is visited from its later point
        return simd.splat(FINISHED, np.float64, TILE)
    root = _common_root(task.parents, task.members, tree.nodes, node)
    return simd.where(lanes_equal(simd.load(lanes.marks, (0, 0), TILE), root), FINISHED, limits)


@intrinsic
def _link_root(typing: Any, parents: Any, root: Any, parent: Any) -> Any:
    """Compare and swap: give a root a parent, unless another thread has just done so."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = element_pointer(context, builder, parents, arguments[0], root, arguments[1])
        old, new = (context.cast(builder, value, types.intp, parents.dtype) for value in arguments[1:])
        return builder.extract_value(builder.cmpxchg(pointer, old, new, "acq_rel", "acquire"), 1)

    return types.boolean(parents, types.intp, types.intp), generate


@inlined
def _unite(parents: np.ndarray, a: int, b: int) -> int:
    while True:
        a, b = find_root(parents, a), find_root(parents, b)
        if a == b or _link_root(parents, max(a, b), min(a, b)):
            return min(a, b)


def _visit_union(task: RadiusUnion, lanes: Lanes, j: int, hits: int, distances: Any, limits: Any) -> Any:
    roots = simd.load(lanes.marks, (0, 0), TILE)
    joined = 0
    root = j
    while hits & ~joined:
        other = as_index(lanes.marks[0, lowest_bit(hits & ~joined)])
        joined |= lanes_equal(roots, other) | lanes_equal(roots, root)
        root = _unite(task.parents, root, other)
    simd.store(lanes.marks, (0, 0), simd.where(joined, root, roots))
    return limits


define_task(
    RadiusUnion,
    begin=_begin_union,
    enter=_enter_union,
    wanted=lambda task, lanes, j: ~lanes_equal(simd.load(lanes.marks, (0, 0), TILE), find_root(task.parents, j)),
    visit=_visit_union,
)


def _begin_closest(task: Closest, lanes: Lanes) -> Any:
    simd.store(lanes.values, (0, 0), simd.splat(np.inf, np.float64, TILE))
    simd.store(lanes.marks, (0, 0), simd.splat(UNRANKED, np.int32, TILE))
    return simd.splat(task.limit, np.float64, TILE)


def _enter_closest(task: Closest, tree: Tree, lanes: Lanes, node: int, limits: Any) -> Any:
    return simd.where(simd.load(lanes.marks, (0, 0), TILE) <= task.rank_ranges[node, 0], just_below(limits), limits)


def _visit_closest(task: Closest, lanes: Lanes, j: int, hits: int, distances: Any, limits: Any) -> Any:
    ranks = simd.load(lanes.marks, (0, 0), TILE)
    better = hits & ~((limits <= distances) & (ranks <= task.ranks[j]))
    limits = simd.where(better, distances, limits)
    simd.store(lanes.marks, (0, 0), simd.where(better, task.ranks[j], ranks))
    simd.store(lanes.values, (0, 0), limits)
    return limits


def _finish_closest(task: Closest, lanes: Lanes, count: int) -> None:
    for lane in range(count):
        i = as_index(lanes.queries[lane])
        task.found[i], task.distances[i] = lanes.marks[0, lane], lanes.values[0, lane]


define_task(Closest, begin=_begin_closest, enter=_enter_closest, visit=_visit_closest, finish=_finish_closest)
