"""Traversal tasks that find nearest points. Every lane keeps a short sorted list of them."""

from typing import Any, NamedTuple

import numpy as np

from covey.core.tile import TILE
from covey.jit import simd
from covey.jit.compiler import helper, inlined
from covey.jit.machine import as_index, lowest_bit
from covey.neighbours.kdtree_kernels import Tree, select_least
from covey.neighbours.traversal_kernels import ALL_LANES, FINISHED, Lanes, define_task, just_below, lanes_equal

NO_POINT = -1
_SHORT_LIST = 8  # shifting a whole list this short is quicker than finding where to stop


class NeighbourLists(NamedTuple):
    """For each query, its nearest points from the nearest on. A list ends early at NO_POINT."""

    weights: np.ndarray
    points: np.ndarray
    floors: np.ndarray  # a lower bound on the weight of any point that a list leaves out


class KNearest(NamedTuple):
    """Find `k` points, store as many as `lists` holds, and note the distance to the one at `rank`."""

    k: int
    lists: NeighbourLists
    rank: int
    kth: np.ndarray


class KthDistance(NamedTuple):
    """Find only the distance to the `k`-th nearest point, for a `k` too large to keep in order."""

    k: int
    kth: np.ndarray


class OutgoingEdges(NamedTuple):
    """For points of the tree itself, find the `k` lightest edges to other components that weigh less than a bound.

    An edge weighs its distance or the core distance of either end, whichever is greatest.
    """

    k: int
    lists: NeighbourLists
    components: np.ndarray
    component_ranges: np.ndarray  # of each node
    cores: np.ndarray
    core_ranges: np.ndarray
    bounds: np.ndarray  # of each component
    slack: float  # a bound is multiplied by this factor, so that the lists last for later rounds


@inlined
def _clear(lanes: Lanes, k: int, bounds: Any) -> None:
    for slot in range(k):
        simd.store(lanes.values, (slot, 0), bounds)
        simd.store(lanes.marks, (slot, 0), simd.splat(NO_POINT, np.int32, TILE))


@inlined
def _insert(lanes: Lanes, k: int, j: int, hits: int, weights: Any) -> Any:
    """Put point `j` in its place in the lists of the hits, and return the last weight of every list."""
    weights = simd.where(~hits, np.inf, weights)
    slot = k - 1
    here = simd.load(lanes.values, (slot, 0), TILE)
    point = simd.load(lanes.marks, (slot, 0), TILE)
    staying = here <= weights
    while slot and (slot < _SHORT_LIST or staying != ALL_LANES):
        before = simd.load(lanes.values, (slot - 1, 0), TILE)
        earlier = simd.load(lanes.marks, (slot - 1, 0), TILE)
        behind = before <= weights
        simd.store(lanes.values, (slot, 0), simd.minimum(here, simd.maximum(before, weights)))
        simd.store(lanes.marks, (slot, 0), simd.where(~behind, earlier, simd.where(~staying, j, point)))
        slot -= 1
        here, point = before, earlier
        staying = behind
    simd.store(lanes.values, (slot, 0), simd.minimum(here, weights))
    simd.store(lanes.marks, (slot, 0), simd.where(~staying, j, point))
    return simd.load(lanes.values, (k - 1, 0), TILE)


@inlined
def _store_lists(lanes: Lanes, k: int, lists: NeighbourLists, count: int) -> None:
    kept = min(k, lists.points.shape[1])
    for lane in range(count):
        i = as_index(lanes.queries[lane])
        for slot in range(kept):
            lists.weights[i, slot], lists.points[i, slot] = lanes.values[slot, lane], lanes.marks[slot, lane]
        if kept < lists.points.shape[1]:
            lists.points[i, as_index(kept)] = NO_POINT
        lists.floors[i] = lanes.values[as_index(kept - 1), lane]


def _begin_nearest(task: KNearest, lanes: Lanes) -> Any:
    _clear(lanes, task.k, simd.splat(np.inf, np.float64, TILE))
    return simd.splat(np.inf, np.float64, TILE)


def _visit_nearest(task: KNearest, lanes: Lanes, j: int, hits: int, distances: Any, limits: Any) -> Any:
    return simd.minimum(limits, just_below(_insert(lanes, task.k, j, hits, distances)))


def _finish_nearest(task: KNearest, lanes: Lanes, count: int) -> None:
    if task.lists.points.shape[1]:
        _store_lists(lanes, task.k, task.lists, count)
    for lane in range(count):
        task.kth[as_index(lanes.queries[lane])] = lanes.values[task.rank, lane]


define_task(KNearest, begin=_begin_nearest, visit=_visit_nearest, finish=_finish_nearest)


# Each lane of KthDistance gathers up to 2k distances in its own section of the values, and then keeps the least k.
# Its count of them is in the marks' last line.


@helper
def _keep_least(lanes: Lanes, k: int, lane: int) -> float:
    distances = lanes.values.reshape(-1)
    start = 2 * k * lane
    if lanes.marks[2 * k, lane] > k:
        select_least(distances, lanes.marks.reshape(-1), start, start + lanes.marks[2 * k, lane], start + k)
    lanes.marks[2 * k, lane] = k
    greatest = 0.0
    for at in range(start, start + k):
        greatest = max(greatest, distances[as_index(at)])
    return greatest


def _begin_kth(task: KthDistance, lanes: Lanes) -> Any:
    simd.store(lanes.marks, (2 * task.k, 0), simd.splat(0, np.int32, TILE))
    return simd.splat(np.inf, np.float64, TILE)


def _visit_kth(task: KthDistance, lanes: Lanes, j: int, hits: int, distances: Any, limits: Any) -> Any:
    last = as_index(2 * task.k)
    simd.store(lanes.values, (last, 0), simd.minimum(distances, 1e308))
    while hits:
        lane = as_index(lowest_bit(hits))
        hits &= hits - 1
        place = as_index(last * lane + lanes.marks[last, lane])
        lanes.values[place // TILE, place % TILE] = lanes.values[last, lane]
        lanes.marks[last, lane] += 1
        if lanes.marks[last, lane] == last:
            greatest = simd.splat(_keep_least(lanes, task.k, lane), np.float64, TILE)
            limits = simd.where(1 << lane, just_below(greatest), limits)
    return limits


def _finish_kth(task: KthDistance, lanes: Lanes, count: int) -> None:
    for lane in range(count):
        task.kth[as_index(lanes.queries[lane])] = _keep_least(lanes, task.k, as_index(lane))


define_task(KthDistance, begin=_begin_kth, visit=_visit_kth, finish=_finish_kth)


# After its lists, a lane of OutgoingEdges holds its core distance and its component.


@inlined
def _outgoing_limits(task: OutgoingEdges, lanes: Lanes, heaviest: Any) -> Any:
    return simd.where(heaviest <= simd.load(lanes.values, (task.k, 0), TILE), FINISHED, just_below(heaviest))


def _begin_outgoing(task: OutgoingEdges, lanes: Lanes) -> Any:
    for lane in range(TILE):
        i = as_index(lanes.queries[lane])
        lanes.values[task.k, lane] = task.cores[i]
        lanes.marks[task.k, lane] = task.components[i]
        lanes.values[0, lane] = task.bounds[as_index(task.components[i])]
    bounds = simd.load(lanes.values, (0, 0), TILE) * task.slack
    _clear(lanes, task.k, bounds)
    return _outgoing_limits(task, lanes, bounds)


def _enter_outgoing(task: OutgoingEdges, tree: Tree, lanes: Lanes, node: int, limits: Any) -> Any:
    useless = ~(simd.splat(task.core_ranges[node, 0], np.float64, TILE) <= limits)
    if task.component_ranges[node, 0] == task.component_ranges[node, 1]:
        useless |= lanes_equal(simd.load(lanes.marks, (task.k, 0), TILE), task.component_ranges[node, 0])
    return simd.where(useless, FINISHED, limits)


def _wanted_outgoing(task: OutgoingEdges, lanes: Lanes, j: int) -> int:
    return ~lanes_equal(simd.load(lanes.marks, (task.k, 0), TILE), task.components[j])


def _visit_outgoing(task: OutgoingEdges, lanes: Lanes, j: int, hits: int, distances: Any, limits: Any) -> Any:
    weights = simd.maximum(simd.maximum(distances, task.cores[j]), simd.load(lanes.values, (task.k, 0), TILE))
    return simd.minimum(limits, _outgoing_limits(task, lanes, _insert(lanes, task.k, j, hits, weights)))


define_task(
    OutgoingEdges,
    begin=_begin_outgoing,
    enter=_enter_outgoing,
    wanted=_wanted_outgoing,
    visit=_visit_outgoing,
    finish=lambda task, lanes, count: _store_lists(lanes, task.k, task.lists, count),
)
