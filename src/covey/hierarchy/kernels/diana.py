"""One level of DIANA's splits (Kaufman and Rousseeuw, Finding Groups in Data, 1990), on a square matrix.

A cluster is a range of `order`. Its parts inherit each row's sum of distances and farthest row, so a split that peels
off one outlier costs one row of the matrix, not all of them.
"""

from typing import NamedTuple

import numpy as np

from covey.jit.compiler import helper, inlined, kernel
from covey.jit.machine import as_index

_MIN_SUM_RATIO = 1e-2  # a sum that subtraction has shrunk further is recomputed


class DianaState(NamedTuple):
    """All but `order` and `moved` are indexed by row."""

    distances: np.ndarray
    order: np.ndarray
    moved: np.ndarray  # scratch for reordering
    places: np.ndarray  # in `order`
    sums: np.ndarray  # of the distances within the row's cluster
    fresh_sums: np.ndarray  # when they were last computed
    to_splinter: np.ndarray
    farthest: np.ndarray  # a row that may since have left the cluster, or -1
    radii: np.ndarray  # the distance to it


@helper
def _measure(state: DianaState, members: np.ndarray, i: int) -> None:
    line = state.distances[i]
    total = 0.0
    radius = 0.0
    farthest = i
    for j in members:
        distance = line[as_index(j)]
        total += distance
        if distance > radius:
            radius, farthest = distance, j
    state.sums[i] = total
    state.fresh_sums[i] = total
    state.radii[i] = radius
    state.farthest[i] = farthest


@inlined
def _diameter(state: DianaState, start: int, stop: int) -> float:
    members = state.order[start:stop]
    diameter = 0.0
    for i in members:
        if not state.sums[i] >= _MIN_SUM_RATIO * state.fresh_sums[i]:
            _measure(state, members, i)
        if start <= state.places[state.farthest[i]] < stop:
            diameter = max(diameter, state.radii[i])
    for i in members:
        if state.radii[i] > diameter:
            _measure(state, members, i)
            diameter = max(diameter, state.radii[i])
    return diameter


@inlined
def _splinter(state: DianaState, start: int, stop: int) -> int:
    """Move the splinter group to the end of the range, and return where it begins."""
    members = state.order[start:stop]
    sums = state.sums
    to_splinter = state.to_splinter
    n_left = len(members)
    n_moved = 0
    chosen = 0
    for at in range(n_left):
        to_splinter[members[at]] = 0
        if sums[members[at]] > sums[members[chosen]]:
            chosen = at
    while chosen >= 0:
        mover = state.moved[start + n_moved] = members[chosen]
        n_left -= 1
        n_moved += 1
        for at in range(as_index(chosen), n_left):
            members[at] = members[at + 1]
        line = state.distances[mover]
        chosen = -1
        best = 0.0
        for at in range(n_left):
            i = as_index(members[at])
            to_splinter[i] += line[i]
            gain = (sums[i] - to_splinter[i]) * n_moved - to_splinter[i] * (n_left - 1)
            if gain > best and n_left > 1:
                chosen, best = at, gain
    for at in range(n_left):
        sums[members[at]] -= to_splinter[members[at]]
    for at in range(n_moved):
        members[n_left + at] = state.moved[start + at]
        sums[members[n_left + at]] = np.nan  # to be recomputed
    for at in range(len(members)):
        state.places[members[at]] = start + at
    return start + n_left


@kernel
def split_by_splinters(state: DianaState, ranges: np.ndarray, middles: np.ndarray, heights: np.ndarray) -> None:
    """Split each (start, stop) range, and give its diameter. Identical rows are halved."""
    for node in range(len(ranges)):
        start, stop = ranges[node, 0], ranges[node, 1]
        heights[node] = _diameter(state, start, stop)
        middles[node] = _splinter(state, start, stop) if heights[node] > 0 else (start + stop) // 2
