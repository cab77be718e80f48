"""PAM's swaps, each candidate scored against all removals at once (FasterPAM: Schubert and Rousseeuw, 2021).

A matrix has a line for each candidate, with its distance to every row. Departure: a vector comparison finds the few
rows that are nearer to the candidate than to their second medoid, and only those are visited.
"""

from typing import NamedTuple

import numpy as np

from covey.jit import simd
from covey.jit.compiler import helper, inlined, kernel
from covey.jit.machine import as_index, itemsize, lowest_bit, prefetch, stack_matrix
from covey.jit.random_numbers import draw

LANES, _FEW_LANES = 32, 8
FIRST, SECOND, LABEL, SECOND_LABEL = range(4)
_STRETCH, _AHEAD = 1024, 512
_LISTED = _STRETCH + 1
_UNDERSTATED = 1 - 1e-10  # so that rounding in a large loss never hides a gain
_LEAST_GAIN = 1e-12  # of the cost
_MOST_ROUNDS = 10  # of a child's swaps


class Medoids(NamedTuple):
    lines: np.ndarray
    """Each medoid's line in the matrix."""
    near: np.ndarray
    """Each row's distances to its two nearest medoids, and their labels. Padded with zeros to a multiple of 2 LANES."""
    weights: np.ndarray
    losses: np.ndarray
    """What the cost would rise by without each medoid."""


@helper
def _assign(matrix: np.ndarray, lines: np.ndarray, near: np.ndarray) -> None:
    zeros = simd.splat(0, matrix.dtype, LANES)
    for i in range(0, matrix.shape[1], LANES):
        first = second = zeros + np.inf
        label = second_label = zeros
        for j in range(len(lines)):
            distance = simd.load_clipped(matrix, (lines[j], i), LANES)
            stays_first, stays_second = first <= distance, second <= distance
            second_label = simd.where(stays_first, simd.where(stays_second, second_label, zeros + j), label)
            second = simd.minimum(simd.maximum(first, distance), second)
            label, first = simd.where(stays_first, label, zeros + j), simd.minimum(first, distance)
        simd.store(near, (FIRST, i), first)
        simd.store(near, (SECOND, i), second)
        simd.store(near, (LABEL, i), label)
        simd.store(near, (SECOND_LABEL, i), second_label)


@helper
def _tally(medoids: Medoids) -> float:
    """Set the losses and return the cost."""
    near, losses, cost = medoids.near, medoids.losses, 0.0
    for j in range(len(losses)):
        losses[j] = 0
    for i in range(len(medoids.weights)):
        first, weight = np.float64(near[FIRST, i]), medoids.weights[i]
        losses[as_index(int(near[LABEL, i]))] += weight * _UNDERSTATED * (near[SECOND, i] - first)
        cost += weight * first
    return cost


@inlined
def _offer(near: np.ndarray, i: int, distance: float, label: int) -> None:
    if distance < near[FIRST, i]:
        near[SECOND, i], near[SECOND_LABEL, i] = near[FIRST, i], near[LABEL, i]
        near[FIRST, i], near[LABEL, i] = distance, label
    elif distance < near[SECOND, i]:
        near[SECOND, i], near[SECOND_LABEL, i] = distance, label


@inlined
def _having(near: np.ndarray, which: int, start: int, label: int) -> int:
    return simd.absolute(simd.load(near, (which, start), LANES) - label) <= 0


@helper
def _replace(matrix: np.ndarray, medoids: Medoids, k: int, label: int, line: int) -> None:
    """Give a label to another of the matrix's lines. Only the first k labels are in use afterwards."""
    lines, near, n = medoids.lines, medoids.near, matrix.shape[1]
    lines[label] = line
    for start in range(0, n, LANES):
        bereft = _having(near, LABEL, start, label) | _having(near, SECOND_LABEL, start, label)
        moved = _having(near, LABEL, start, k) | _having(near, SECOND_LABEL, start, k)
        drawn = ~(simd.load(near, (SECOND, start), LANES) <= simd.load_clipped(matrix, (line, start), LANES))
        touched = (bereft | moved | drawn) & ((1 << min(LANES, n - start)) - 1)
        while touched:
            bit = lowest_bit(touched)
            touched &= touched - 1
            i = as_index(start + bit)
            distance, second = matrix[line, i], near[SECOND, i]
            if (moved >> bit) & 1 or ((bereft >> bit) & 1 and distance > second):
                near[FIRST, i] = near[SECOND, i] = np.inf
                for j in range(k):
                    _offer(near, i, matrix[as_index(lines[j]), i], j)
                continue
            if (bereft >> bit) & 1:
                if near[LABEL, i] == label:
                    near[FIRST, i], near[LABEL, i] = second, near[SECOND_LABEL, i]
                near[SECOND, i] = np.inf
            _offer(near, i, distance, label)


@helper
def _exact_change(matrix: np.ndarray, medoids: Medoids, label: int, line: int) -> float:
    near, total = medoids.near, simd.splat(0, np.float64, LANES)
    for i in range(0, matrix.shape[1], LANES):
        first = simd.load(near, (FIRST, i), LANES)
        left = simd.where(_having(near, LABEL, i, label), simd.load(near, (SECOND, i), LANES), first)
        after = simd.convert(simd.minimum(simd.load_clipped(matrix, (line, i), LANES), left), np.float64)
        total = simd.fma(after - simd.convert(first, np.float64), simd.load_clipped(medoids.weights, i, LANES), total)
    return simd.sum_of(total)


@inlined
def _out_of_reach(matrix: np.ndarray, near: np.ndarray, line: int, start: int) -> int:
    return simd.load(near, (SECOND, start), LANES) <= simd.load_clipped(matrix, (line, start), LANES)


@inlined
def _list_reached(matrix: np.ndarray, near: np.ndarray, line: int, first: int, listed: np.ndarray) -> int:
    """List the rows of one stretch that are nearer to this line than to their second medoid, and count them."""
    n, count = matrix.shape[1], 0
    for start in range(first, min(first + _STRETCH, n), 2 * LANES):
        for ahead in range(0, 2 * LANES, 64 // itemsize(matrix)):
            prefetch(matrix, (line, min(start + _AHEAD + ahead, n - 1)))
        reached = ~_out_of_reach(matrix, near, line, start) & (2**LANES - 1)
        if start + LANES < n:
            reached |= ~_out_of_reach(matrix, near, line, start + LANES) << LANES
        while True:
            for _ in range(4):  # whether or not there are four: a branch would mostly be guessed wrong
                listed[0, as_index(count)] = start + lowest_bit(reached | -(2**63))
                count += reached != 0
                reached &= reached - 1
            if not reached:
                break
    return count


@helper
def _best_swap(matrix: np.ndarray, medoids: Medoids, k: int, line: int, changes: np.ndarray) -> tuple[float, int]:
    """The change in cost if this line replaces the medoid that suits it best, and, unless it rises, that label."""
    if k == 1:
        return _exact_change(matrix, medoids, k - 1, line), k - 1
    near, gain, listed = medoids.near, 0.0, stack_matrix(np.int32, 1, _LISTED)
    for j in range(k):
        changes[j] = medoids.losses[j]
    for start in range(0, matrix.shape[1], _STRETCH):
        for at in range(_list_reached(matrix, near, line, start, listed)):
            i = as_index(listed[0, at])
            distance, first, weight = np.float64(matrix[line, i]), np.float64(near[FIRST, i]), medoids.weights[i]
            held = distance if distance > first else first
            gain += weight * (distance - held)
            changes[as_index(int(near[LABEL, i]))] += weight * (held - near[SECOND, i])
    lows = simd.splat(changes[0], np.float64, _FEW_LANES)
    for j in range(0, k - _FEW_LANES + 1, _FEW_LANES):
        lows = simd.minimum(simd.load(changes, j, _FEW_LANES), lows)
    label, least = 0, simd.least_of(lows)
    for j in range(k - k % _FEW_LANES, k):
        least = min(least, changes[j])
    if least + gain > 0:
        return least + gain, label
    while label < k - 1 and changes[label] > least:
        label += 1
    return _exact_change(matrix, medoids, label, line), label


@kernel
def assign_rows(matrix: np.ndarray, medoids: Medoids, k: int) -> float:
    """Assign the rows, drop the medoids that are missed least until k are left, and return the cost."""
    _assign(matrix, medoids.lines, medoids.near)
    cost = _tally(medoids)
    for last in range(len(medoids.lines) - 1, k - 1, -1):
        label = last
        for j in range(last):
            if medoids.losses[j] < medoids.losses[label]:
                label = j
        _replace(matrix, medoids, last, label, medoids.lines[last])
        cost = _tally(medoids)
    return cost


@kernel
def swap_eagerly(
    matrix: np.ndarray,
    medoids: Medoids,
    order: np.ndarray,
    start: int,
    stop: int,
    last_swap: int,
    n_even: int,
    changes: np.ndarray,
    scores: np.ndarray,
) -> tuple[float, int, int]:
    """Try the lines in `order`, round and round, from turn `start` until `stop` or a whole round without a swap.

    The first round may also make `n_even` swaps that change nothing, and so cross the plateaus that ties make.
    Returns the cost, the turn of the last swap, and the number of swaps. `changes` has a place for each medoid, and
    `scores` gets each line's latest change.
    """
    k, cost, n_swaps = len(changes), _tally(medoids), 0
    for turn in range(start, stop):
        if turn > last_swap + len(order):
            break
        line = as_index(order[turn % len(order)])
        change, label = _best_swap(matrix, medoids, k, line, changes)
        scores[turn % len(order)] = change
        is_even = n_even > 0 and change == 0 and turn < len(order) and line != medoids.lines[label]
        if change < -_LEAST_GAIN * cost or is_even:
            n_even -= is_even
            _replace(matrix, medoids, k, label, line)
            cost, last_swap, n_swaps = _tally(medoids), turn, n_swaps + 1
    return cost, last_swap, n_swaps


@kernel
def score_swaps(matrix: np.ndarray, medoids: Medoids, lines: np.ndarray, changes: np.ndarray, out: np.ndarray) -> None:
    """The change in cost from each line's best swap."""
    for at in range(len(lines)):
        out[at] = _best_swap(matrix, medoids, len(changes), as_index(lines[at]), changes)[0]


@inlined
def _draw_two(order: np.ndarray, stream: np.ndarray) -> tuple[int, int]:
    one, other, stream[0] = draw(stream[0])
    return order[int(one * len(order))], order[int(other * len(order))]


@kernel
def mutate_until_better(
    matrix: np.ndarray,
    medoids: Medoids,
    parent: np.ndarray,
    parent_cost: float,
    few: np.ndarray,
    n_fixed: int,
    order: np.ndarray,
    most_work: float,
    scan_work: float,
    stream: np.ndarray,
    changes: np.ndarray,
    scores: np.ndarray,
) -> tuple[bool, int, float]:
    """Replace some of the parent's lines with others from `order`, and swap among `few`, until the cost is lower.

    Each try draws `few[n_fixed:]` afresh. Returns whether `medoids` now beat the parent, the tries, and their work.
    """
    k, n, near, n_tries, work = len(parent), matrix.shape[1], medoids.near, 0, 0.0
    while work < most_work:
        for j in range(k):
            medoids.lines[j] = parent[j]
        strength, place, stream[0] = draw(stream[0])
        for at in range(1 + int(strength * strength * (2 + k / 3))):
            one, other = _draw_two(order, stream)  # the farther more likely lacks a medoid
            medoids.lines[(int(place * k) + at) % k] = one if near[FIRST, one] > near[FIRST, other] else other
        for at in range(n_fixed, len(few)):
            few[at] = _draw_two(order, stream)[0]
        _assign(matrix, medoids.lines, near)
        first = _draw_two(order, stream)[0] % len(few)  # the round begins anywhere
        stop, n_even = first + _MOST_ROUNDS * len(few), n_fixed * 0  # a literal 0 would compile the swaps again
        cost, last_swap, n_swaps = swap_eagerly(matrix, medoids, few, first, stop, first - 1, n_even, changes, scores)
        n_tries, work = n_tries + 1, work + (last_swap - first + len(few)) * scan_work + n * (8 * n_swaps + 0.2 * k)
        if cost < parent_cost * (1 - _LEAST_GAIN):
            return True, n_tries, work
    return False, n_tries, work
