"""Tasks for the walk that find nearest points. A short list of them is kept in order in every lane at once."""

from typing import Any, NamedTuple

import numpy as np

from covey.core.tile import TILE
from covey.jit import simd
from covey.jit.compiler import helper, inlined
from covey.jit.machine import as_index, lowest_bit
from covey.neighbours.kdtree_kernels import Tree, select_least
from covey.neighbours.traversal_kernels import ALL_LANES, FINISHED, Lanes, define_task, just_below, lanes_equal

NOBODY = -1
_SHORT_LIST = 8  # moving all of one is quicker than finding where to stop


class Lists(NamedTuple):
    """For each query, its nearest points from the nearest on. A list ends early at NOBODY."""

    weights: np.ndarray
    points: np.ndarray
    floors: np.ndarray  # no point that a list leaves out weighs less


class Nearest(NamedTuple):
    """Find `k` points, keep as many as `lists` has room for, and note the distance to the one at `rank`."""

    k: int
    lists: Lists
    rank: int
    ranked: np.ndarray


class Ranked(NamedTuple):
    """Find only the distance to the `k`-th nearest point, for a `k` too large to keep in order."""

    k: int
    ranked: np.ndarray


class Foreign(NamedTuple):
    """For points of the tree itself, find the `k` lightest edges to other components that weigh less than a bound.

    An edge weighs its distance or the core distance of either end, whichever is greatest.
    """

    k: int
    lists: Lists
    components: np.ndarray
    component_ranges: np.ndarray  # of each node
    cores: np.ndarray
    core_ranges: np.ndarray
    bounds: np.ndarray  # of each component
    slack: float  # a bound is stretched by this factor, so that the lists last for later rounds


@inlined
def _clear(lanes: Lanes, k: int, bounds: Any) -> None:
    for slot in range(k):
        simd.store(lanes.values, (slot, 0), bounds)
        simd.store(lanes.marks, (slot, 0), simd.splat(NOBODY, np.int32, TILE))


@inlined
def _insert(lanes: Lanes, k: int, j: int, hits: int, weights: Any) -> Any:
    """Put point `j` in its place in the lists of the hits, and return the last weight of every list."""
    weights = simd.where(~hits, np.inf, weights)
    slot = k - 1
    here, point = simd.load(lanes.values, (slot, 0), TILE), simd.load(lanes.marks, (slot, 0), TILE)
    staying = here <= weights
    while slot and (slot < _SHORT_LIST or staying != ALL_LANES):
        before, earlier = simd.load(lanes.values, (slot - 1, 0), TILE), simd.load(lanes.marks, (slot - 1, 0), TILE)
        behind = before <= weights
        simd.store(lanes.values, (slot, 0), simd.minimum(here, simd.maximum(before, weights)))
        simd.store(lanes.marks, (slot, 0), simd.where(~behind, earlier, simd.where(~staying, j, point)))
        slot, here, point, staying = slot - 1, before, earlier, behind
    simd.store(lanes.values, (slot, 0), simd.minimum(here, weights))
    simd.store(lanes.marks, (slot, 0), simd.where(~staying, j, point))
    return simd.load(lanes.values, (k - 1, 0), TILE)


@inlined
def _keep(lanes: Lanes, k: int, lists: Lists, count: int) -> None:
    kept = min(k, lists.points.shape[1])
    for lane in range(count):
        i = as_index(lanes.queries[lane])
        for slot in range(kept):
            lists.weights[i, slot], lists.points[i, slot] = lanes.values[slot, lane], lanes.marks[slot, lane]
        if kept < lists.points.shape[1]:
            lists.points[i, as_index(kept)] = NOBODY
        lists.floors[i] = lanes.values[as_index(kept - 1), lane]


def _begin_nearest(task: Nearest, lanes: Lanes) -> Any:
    _clear(lanes, task.k, simd.splat(np.inf, np.float64, TILE))
    return simd.splat(np.inf, np.float64, TILE)


def _meet_nearest(task: Nearest, lanes: Lanes, j: int, hits: int, distances: Any, limits: Any) -> Any:
    return simd.minimum(limits, just_below(_insert(lanes, task.k, j, hits, distances)))


def _finish_nearest(task: Nearest, lanes: Lanes, count: int) -> None:
    if task.lists.points.shape[1]:
        _keep(lanes, task.k, task.lists, count)
    for lane in range(count):
        task.ranked[as_index(lanes.queries[lane])] = lanes.values[task.rank, lane]


define_task(
    Nearest,
    begin=_begin_nearest,
    enter=lambda task, tree, lanes, node, limits: limits,
    wanted=lambda task, lanes, j: ALL_LANES,
    meet=_meet_nearest,
    finish=_finish_nearest,
)


# Each lane of Ranked gathers up to 2k distances in its own stretch of the values, and then keeps the least k.
# Its count of them is in the marks' last line.


@helper
def _keep_least(lanes: Lanes, k: int, lane: int) -> float:
    distances, start = lanes.values.reshape(-1), 2 * k * lane
    if lanes.marks[2 * k, lane] > k:
        select_least(distances, lanes.marks.reshape(-1), start, start + lanes.marks[2 * k, lane], start + k)
    lanes.marks[2 * k, lane], greatest = k, 0.0
    for at in range(start, start + k):
        greatest = max(greatest, distances[as_index(at)])
    return greatest


def _begin_ranked(task: Ranked, lanes: Lanes) -> Any:
    simd.store(lanes.marks, (2 * task.k, 0), simd.splat(0, np.int32, TILE))
    return simd.splat(np.inf, np.float64, TILE)


def _meet_ranked(task: Ranked, lanes: Lanes, j: int, hits: int, distances: Any, limits: Any) -> Any:
    last = as_index(2 * task.k)
    simd.store(lanes.values, (last, 0), simd.minimum(distances, 1e308))
    while hits:
        lane, hits = as_index(lowest_bit(hits)), hits & (hits - 1)
        place = as_index(last * lane + lanes.marks[last, lane])
        lanes.values[place // TILE, place % TILE] = lanes.values[last, lane]
        lanes.marks[last, lane] += 1
        if lanes.marks[last, lane] == last:
            greatest = simd.splat(_keep_least(lanes, task.k, lane), np.float64, TILE)
            limits = simd.where(1 << lane, just_below(greatest), limits)
    return limits


def _finish_ranked(task: Ranked, lanes: Lanes, count: int) -> None:
    for lane in range(count):
        task.ranked[as_index(lanes.queries[lane])] = _keep_least(lanes, task.k, as_index(lane))


define_task(
    Ranked,
    begin=_begin_ranked,
    enter=lambda task, tree, lanes, node, limits: limits,
    wanted=lambda task, lanes, j: ALL_LANES,
    meet=_meet_ranked,
    finish=_finish_ranked,
)


# After its lists, a lane of Foreign holds its core distance and its component.


@inlined
def _foreign_limits(task: Foreign, lanes: Lanes, heaviest: Any) -> Any:
    return simd.where(heaviest <= simd.load(lanes.values, (task.k, 0), TILE), FINISHED, just_below(heaviest))


def _begin_foreign(task: Foreign, lanes: Lanes) -> Any:
    for lane in range(TILE):
        i = as_index(lanes.queries[lane])
        lanes.values[task.k, lane], lanes.marks[task.k, lane] = task.cores[i], task.components[i]
        lanes.values[0, lane] = task.bounds[as_index(task.components[i])]
    bounds = simd.load(lanes.values, (0, 0), TILE) * task.slack
    _clear(lanes, task.k, bounds)
    return _foreign_limits(task, lanes, bounds)


def _enter_foreign(task: Foreign, tree: Tree, lanes: Lanes, node: int, limits: Any) -> Any:
    useless = ~(simd.splat(task.core_ranges[node, 0], np.float64, TILE) <= limits)
    if task.component_ranges[node, 0] == task.component_ranges[node, 1]:
        useless |= lanes_equal(simd.load(lanes.marks, (task.k, 0), TILE), task.component_ranges[node, 0])
    return simd.where(useless, FINISHED, limits)


def _wanted_foreign(task: Foreign, lanes: Lanes, j: int) -> int:
    return ~lanes_equal(simd.load(lanes.marks, (task.k, 0), TILE), task.components[j])


def _meet_foreign(task: Foreign, lanes: Lanes, j: int, hits: int, distances: Any, limits: Any) -> Any:
    weights = simd.maximum(simd.maximum(distances, task.cores[j]), simd.load(lanes.values, (task.k, 0), TILE))
    return simd.minimum(limits, _foreign_limits(task, lanes, _insert(lanes, task.k, j, hits, weights)))


define_task(
    Foreign,
    begin=_begin_foreign,
    enter=_enter_foreign,
    wanted=_wanted_foreign,
    meet=_meet_foreign,
    finish=lambda task, lanes, count: _keep(lanes, task.k, task.lists, count),
)
