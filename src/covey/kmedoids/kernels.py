"""PAM's swaps, each candidate scored against all removals at once (FasterPAM: Schubert and Rousseeuw, 2021).

A matrix has a line for each candidate, with its distance to every row. Departure: a vector comparison finds the few
rows that are nearer to the candidate than to their second medoid, and only those are visited.
"""

from typing import NamedTuple

import numpy as np

from covey.jit import simd
from covey.jit.compiler import helper, inlined, kernel
from covey.jit.machine import as_index, itemsize, lowest_bit, prefetch, stack_matrix

LANES = 32
_FEW_LANES = 8
FIRST, SECOND, LABEL, SECOND_LABEL = range(4)
_BLOCK = 1024
_AHEAD = 512
_LISTED = _BLOCK + 1
_UNDERSTATED = 1 - 1e-10  # so that rounding in a large loss never hides a gain
_MIN_GAIN = 1e-12  # of the cost


class Medoids(NamedTuple):
    """FasterPAM's state. `near` has four lines: FIRST, SECOND, LABEL and SECOND_LABEL."""

    lines: np.ndarray  # each medoid's line in the matrix
    near: np.ndarray  # each row's two nearest medoids: distances and labels, padded with zeros to a multiple of 2 LANES
    weights: np.ndarray
    removal_losses: np.ndarray  # what the cost would rise by without each medoid


@helper
def _assign(matrix: np.ndarray, lines: np.ndarray, near: np.ndarray) -> None:
    zeros = simd.splat(0, matrix.dtype, LANES)
    for i in range(0, matrix.shape[1], LANES):
        first = second = zeros + np.inf
        label = second_label = zeros
        for j in range(len(lines)):
            distance = simd.load_clipped(matrix, (lines[j], i), LANES)
            stays_first = first <= distance
            stays_second = second <= distance
            second_label = simd.where(stays_first, simd.where(stays_second, second_label, zeros + j), label)
            second = simd.minimum(simd.maximum(first, distance), second)
            label = simd.where(stays_first, label, zeros + j)
            first = simd.minimum(first, distance)
        simd.store(near, (FIRST, i), first)
        simd.store(near, (SECOND, i), second)
        simd.store(near, (LABEL, i), label)
        simd.store(near, (SECOND_LABEL, i), second_label)


@helper
def _cost_and_losses(medoids: Medoids) -> float:
    """Set the removal losses and return the cost."""
    near = medoids.near
    removal_losses = medoids.removal_losses
    cost = 0.0
    for j in range(len(removal_losses)):
        removal_losses[j] = 0
    for i in range(len(medoids.weights)):
        first = np.float64(near[FIRST, i])
        weight = medoids.weights[i]
        removal_losses[as_index(int(near[LABEL, i]))] += weight * _UNDERSTATED * (near[SECOND, i] - first)
        cost += weight * first
    return cost


@inlined
def _insert(near: np.ndarray, i: int, distance: float, label: int) -> None:
    if distance < near[FIRST, i]:
        near[SECOND, i] = near[FIRST, i]
        near[SECOND_LABEL, i] = near[LABEL, i]
        near[FIRST, i] = distance
        near[LABEL, i] = label
    elif distance < near[SECOND, i]:
        near[SECOND, i] = distance
        near[SECOND_LABEL, i] = label


@inlined
def _has_label(near: np.ndarray, which: int, start: int, label: int) -> int:
    return simd.absolute(simd.load(near, (which, start), LANES) - label) <= 0


@helper
def _replace(matrix: np.ndarray, medoids: Medoids, k: int, label: int, line: int) -> None:
    """Give a label to another of the matrix's lines. Only the first k labels are in use afterwards."""
    lines = medoids.lines
    near = medoids.near
    n = matrix.shape[1]
    lines[label] = line
    for start in range(0, n, LANES):
        lost = _has_label(near, LABEL, start, label) | _has_label(near, SECOND_LABEL, start, label)
        moved = _has_label(near, LABEL, start, k) | _has_label(near, SECOND_LABEL, start, k)
        nearer = ~(simd.load(near, (SECOND, start), LANES) <= simd.load_clipped(matrix, (line, start), LANES))
        touched = (lost | moved | nearer) & ((1 << min(LANES, n - start)) - 1)
        while touched:
            bit = lowest_bit(touched)
            touched &= touched - 1
            i = as_index(start + bit)
            distance = matrix[line, i]
            second = near[SECOND, i]
            if (moved >> bit) & 1 or ((lost >> bit) & 1 and distance > second):
                near[FIRST, i] = near[SECOND, i] = np.inf
                for j in range(k):
                    _insert(near, i, matrix[as_index(lines[j]), i], j)
                continue
            if (lost >> bit) & 1:
                if near[LABEL, i] == label:
                    near[FIRST, i] = second
                    near[LABEL, i] = near[SECOND_LABEL, i]
                near[SECOND, i] = np.inf
            _insert(near, i, distance, label)


@helper
def _exact_change(matrix: np.ndarray, medoids: Medoids, label: int, line: int) -> float:
    near = medoids.near
    total = simd.splat(0, np.float64, LANES)
    for i in range(0, matrix.shape[1], LANES):
        first = simd.load(near, (FIRST, i), LANES)
        left = simd.where(_has_label(near, LABEL, i, label), simd.load(near, (SECOND, i), LANES), first)
        after = simd.convert(simd.minimum(simd.load_clipped(matrix, (line, i), LANES), left), np.float64)
        total = simd.fma(after - simd.convert(first, np.float64), simd.load_clipped(medoids.weights, i, LANES), total)
    return simd.sum_of(total)


@inlined
def _beyond_second(matrix: np.ndarray, near: np.ndarray, line: int, start: int) -> int:
    return simd.load(near, (SECOND, start), LANES) <= simd.load_clipped(matrix, (line, start), LANES)


@inlined
def _list_affected(matrix: np.ndarray, near: np.ndarray, line: int, first: int, listed: np.ndarray) -> int:
    """List the rows of one block that are nearer to this line than to their second medoid, and count them."""
    n = matrix.shape[1]
    count = 0
    for start in range(first, min(first + _BLOCK, n), 2 * LANES):
        for ahead in range(0, 2 * LANES, 64 // itemsize(matrix)):
            prefetch(matrix, (line, min(start + _AHEAD + ahead, n - 1)))
        affected = ~_beyond_second(matrix, near, line, start) & (2**LANES - 1)
        if start + LANES < n:
            affected |= ~_beyond_second(matrix, near, line, start + LANES) << LANES
        while True:
            for _ in range(4):  # whether or not there are four: a branch would mostly be guessed wrong
                listed[0, as_index(count)] = start + lowest_bit(affected | -(2**63))
                count += affected != 0
                affected &= affected - 1
            if not affected:
                break
    return count


@helper
def _best_swap(matrix: np.ndarray, medoids: Medoids, k: int, line: int, changes: np.ndarray) -> tuple[float, int]:
    """The least change in cost from swapping this line in, and the medoid to remove unless the cost would rise."""
    if k == 1:
        return _exact_change(matrix, medoids, k - 1, line), k - 1
    near = medoids.near
    gain = 0.0
    listed = stack_matrix(np.int32, 1, _LISTED)
    for j in range(k):
        changes[j] = medoids.removal_losses[j]
    for start in range(0, matrix.shape[1], _BLOCK):
        for at in range(_list_affected(matrix, near, line, start, listed)):
            i = as_index(listed[0, at])
            distance = np.float64(matrix[line, i])
            first = np.float64(near[FIRST, i])
            weight = medoids.weights[i]
            held = distance if distance > first else first
            gain += weight * (distance - held)
            changes[as_index(int(near[LABEL, i]))] += weight * (held - near[SECOND, i])
    lows = simd.splat(changes[0], np.float64, _FEW_LANES)
    for j in range(0, k - _FEW_LANES + 1, _FEW_LANES):
        lows = simd.minimum(simd.load(changes, j, _FEW_LANES), lows)
    label = 0
    least = simd.least_of(lows)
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
    cost = _cost_and_losses(medoids)
    for last in range(len(medoids.lines) - 1, k - 1, -1):
        label = last
        for j in range(last):
            if medoids.removal_losses[j] < medoids.removal_losses[label]:
                label = j
        _replace(matrix, medoids, last, label, medoids.lines[last])
        cost = _cost_and_losses(medoids)
    return cost


@kernel
def swap_eagerly(
    matrix: np.ndarray,
    medoids: Medoids,
    order: np.ndarray,
    start: int,
    stop: int,
    last_swap: int,
    n_neutral: int,
    changes: np.ndarray,
    scores: np.ndarray,
) -> tuple[float, int, int]:
    """Try the lines in `order`, cyclically, from turn `start` until `stop` or a whole round without a swap.

    The first round may also make `n_neutral` swaps that change nothing, and so cross the plateaus that ties make.
    Returns the cost, the turn of the last swap, and the number of swaps. `changes` has a value for each medoid, and
    `scores` gets each line's latest change.
    """
    k = len(changes)
    cost = _cost_and_losses(medoids)
    n_swaps = 0
    for turn in range(start, stop):
        if turn > last_swap + len(order):
            break
        line = as_index(order[turn % len(order)])
        change, label = _best_swap(matrix, medoids, k, line, changes)
        scores[turn % len(order)] = change
        is_neutral = n_neutral > 0 and change == 0 and turn < len(order) and line != medoids.lines[label]
        if change < -_MIN_GAIN * cost or is_neutral:
            n_neutral -= is_neutral
            _replace(matrix, medoids, k, label, line)
            cost = _cost_and_losses(medoids)
            last_swap = turn
            n_swaps += 1
    return cost, last_swap, n_swaps


@kernel
def score_swaps(matrix: np.ndarray, medoids: Medoids, lines: np.ndarray, changes: np.ndarray, out: np.ndarray) -> None:
    """The change in cost from each line's best swap."""
    for at in range(len(lines)):
        out[at] = _best_swap(matrix, medoids, len(changes), as_index(lines[at]), changes)[0]
