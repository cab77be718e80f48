"""Tasks for the walk that look within a radius: weighing a neighbourhood, joining neighbours, finding the closest."""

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
from covey.neighbours.traversal_kernels import ALL_LANES, FINISHED, Lanes, define_task, just_below, lanes_equal

UNDECIDED, MIXED, UNRANKED = -1.0, -1, 2**31 - 1


class Weigh(NamedTuple):
    """Add up the weights within `limit` of each query, until they are `enough`.

    A tile gives up after `patience` nodes, so that a few sparse lanes do not keep all the others walking.
    """

    limit: float
    weights: np.ndarray
    enough: float
    patience: int
    totals: np.ndarray  # UNDECIDED for the lanes that gave up


class Join(NamedTuple):
    """Join the tree's own points that are within `limit`, in a union-find forest that all threads share."""

    limit: float
    parents: np.ndarray
    members: np.ndarray  # of each node: one of its points, once all of them are known to be joined; until then MIXED


class Closest(NamedTuple):
    """Find the rank of each query's closest point within `limit`. Of equally close points the least rank wins."""

    limit: float
    ranks: np.ndarray
    rank_ranges: np.ndarray
    found_ranks: np.ndarray  # UNRANKED if there is none
    found_distances: np.ndarray


def _begin_weighing(task: Weigh, lanes: Lanes) -> Any:
    simd.store(lanes.values, (0, 0), simd.splat(0, np.float64, TILE))
    lanes.marks[0, 0] = task.patience
    return simd.splat(task.limit, np.float64, TILE)


def _enter_weighing(task: Weigh, tree: Tree, lanes: Lanes, node: int, limits: Any) -> Any:
    lanes.marks[0, 0] -= 1
    return simd.where(-as_index(lanes.marks[0, 0] < 0), FINISHED, limits)


def _meet_weighing(task: Weigh, lanes: Lanes, j: int, hits: int, distances: Any, limits: Any) -> Any:
    totals = simd.load(lanes.values, (0, 0), TILE)
    totals = simd.where(hits, totals + task.weights[j], totals)
    simd.store(lanes.values, (0, 0), totals)
    return simd.where(simd.splat(task.enough, np.float64, TILE) <= totals, FINISHED, limits)


def _finish_weighing(task: Weigh, lanes: Lanes, count: int) -> None:
    for lane in range(count):
        is_decided = lanes.marks[0, 0] >= 0 or lanes.values[0, lane] >= task.enough
        task.totals[as_index(lanes.queries[lane])] = lanes.values[0, lane] if is_decided else UNDECIDED


define_task(
    Weigh,
    begin=_begin_weighing,
    enter=_enter_weighing,
    wanted=lambda task, lanes, j: ALL_LANES,
    meet=_meet_weighing,
    finish=_finish_weighing,
)


# A lane of Join holds a root that its query has, or once had.


def _begin_joining(task: Join, lanes: Lanes) -> Any:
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


def _enter_joining(task: Join, tree: Tree, lanes: Lanes, node: int, limits: Any) -> Any:
    if tree.nodes[node].start > lanes.queries[TILE - 1]:  # those points will meet these in their turn
        return simd.splat(FINISHED, np.float64, TILE)
    root = _common_root(task.parents, task.members, tree.nodes, node)
    return simd.where(lanes_equal(simd.load(lanes.marks, (0, 0), TILE), root), FINISHED, limits)


@intrinsic
def _hang_root(typing: Any, parents: Any, root: Any, parent: Any) -> Any:
    """Give a root a parent, unless another thread has just done so, and say whether it did."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = element_pointer(context, builder, parents, arguments[0], root, arguments[1])
        old, new = (context.cast(builder, value, types.intp, parents.dtype) for value in arguments[1:])
        return builder.extract_value(builder.cmpxchg(pointer, old, new, "acq_rel", "acquire"), 1)

    return types.boolean(parents, types.intp, types.intp), generate


@inlined
def _unite(parents: np.ndarray, a: int, b: int) -> int:
    while True:
        a, b = find_root(parents, a), find_root(parents, b)
        if a == b or _hang_root(parents, max(a, b), min(a, b)):
            return min(a, b)


def _meet_joining(task: Join, lanes: Lanes, j: int, hits: int, distances: Any, limits: Any) -> Any:
    roots, joined, root = simd.load(lanes.marks, (0, 0), TILE), 0, j
    while hits & ~joined:
        other = as_index(lanes.marks[0, lowest_bit(hits & ~joined)])
        joined |= lanes_equal(roots, other) | lanes_equal(roots, root)
        root = _unite(task.parents, root, other)
    simd.store(lanes.marks, (0, 0), simd.where(joined, root, roots))
    return limits


define_task(
    Join,
    begin=_begin_joining,
    enter=_enter_joining,
    wanted=lambda task, lanes, j: ~lanes_equal(simd.load(lanes.marks, (0, 0), TILE), find_root(task.parents, j)),
    meet=_meet_joining,
    finish=lambda task, lanes, count: None,
)


def _begin_closest(task: Closest, lanes: Lanes) -> Any:
    simd.store(lanes.values, (0, 0), simd.splat(np.inf, np.float64, TILE))
    simd.store(lanes.marks, (0, 0), simd.splat(UNRANKED, np.int32, TILE))
    return simd.splat(task.limit, np.float64, TILE)


def _enter_closest(task: Closest, tree: Tree, lanes: Lanes, node: int, limits: Any) -> Any:
    return simd.where(simd.load(lanes.marks, (0, 0), TILE) <= task.rank_ranges[node, 0], just_below(limits), limits)


def _meet_closest(task: Closest, lanes: Lanes, j: int, hits: int, distances: Any, limits: Any) -> Any:
    ranks = simd.load(lanes.marks, (0, 0), TILE)
    better = hits & ~((limits <= distances) & (ranks <= task.ranks[j]))
    limits = simd.where(better, distances, limits)
    simd.store(lanes.marks, (0, 0), simd.where(better, task.ranks[j], ranks))
    simd.store(lanes.values, (0, 0), limits)
    return limits


def _finish_closest(task: Closest, lanes: Lanes, count: int) -> None:
    for lane in range(count):
        i = as_index(lanes.queries[lane])
        task.found_ranks[i], task.found_distances[i] = lanes.marks[0, lane], lanes.values[0, lane]


define_task(
    Closest,
    begin=_begin_closest,
    enter=_enter_closest,
    wanted=lambda task, lanes, j: ALL_LANES,
    meet=_meet_closest,
    finish=_finish_closest,
)
