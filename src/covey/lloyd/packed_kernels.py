"""One whole solution of the k-means search in a single call, for rows that fit in the cache.

The rows are packed into float32 tiles once, and every step scores all of them: at this size, bounds and calls from
Python cost more than they save. Nothing here resolves near ties, so a solution is only a start for exact steps.
"""

from typing import NamedTuple

import numpy as np

from covey.core.row_kernels import LANES
from covey.core.tile import PANEL, SQUARED_DIFFERENCE, TILE, score_panel
from covey.jit import simd
from covey.jit.compiler import helper, inlined, kernel
from covey.jit.machine import as_index, lowest_bit
from covey.jit.random_numbers import draw
from covey.lloyd.hamerly_kernels import label_mask, two_least_keys
from covey.lloyd.hartigan_kernels import MAX_SWEEPS, NEAR_MISS
from covey.lloyd.merging_kernels import SIZE, merge_pairs
from covey.lloyd.seeding_kernels import row_at

POLISH = 0.01  # of the tolerance: near-equal optima can only be told apart once both have converged
_FEW_MOVES = 50  # once a step moves at most one row in this many, Hartigan's moves converge faster


class Packed(NamedTuple):
    """Rows as the filter sees them, padded with weightless rows to whole tiles."""

    tiles: np.ndarray
    weights: np.ndarray  # float32
    lines: np.ndarray  # float32: each row, a 1 whose sum is a cluster's size, and zeros up to a multiple of LANES
    min_size: float  # a cluster below this is empty, and holds only rounding error


class Workspace(NamedTuple):
    """One thread's working space, with room for the largest pool of centres."""

    points: np.ndarray  # float32 centres
    sums: np.ndarray  # float64, of the members' weighted lines
    labels: np.ndarray  # int32, and so is the next
    runners_up: np.ndarray
    nearest: np.ndarray  # float32 squared distances to the two, and so is the next
    second: np.ndarray
    listed: np.ndarray  # rows that Hartigan's moves may shift
    running: np.ndarray  # the cost up to the end of each tile
    tile: np.ndarray


@inlined
def _add(rows: Packed, i: int, weight: float, sums: np.ndarray, j: int) -> None:
    for f in range(0, sums.shape[1], LANES):
        line = simd.convert(simd.load(rows.lines, (i, f), LANES), np.float64)
        simd.store(sums, (j, f), simd.fma(line, weight, simd.load(sums, (j, f), LANES)))


@inlined
def _gap(rows: Packed, i: int, sums: np.ndarray, j: int, size: float) -> float:
    """The squared distance from a row to a cluster's mean, times its size squared."""
    total = simd.splat(0, np.float64, LANES)
    for f in range(0, sums.shape[1], LANES):
        line = simd.convert(simd.load(rows.lines, (i, f), LANES), np.float64)
        difference = simd.fma(line, -size, simd.load(sums, (j, f), LANES))
        total = simd.fma(difference, difference, total)
    return simd.sum_of(total)


@helper
def _assign(rows: Packed, space: Workspace, k: int, from_scratch: bool) -> int:
    """Label the rows, move them between the sums, and return how many moved."""
    if from_scratch:
        for j in range(k + PANEL):
            for f in range(0, space.sums.shape[1], LANES):
                simd.store(space.sums, (j, f), simd.splat(0, np.float64, LANES))
                if j >= k and f < space.points.shape[1]:  # the sums have one more column
                    simd.store_clipped(space.points, (j, f), simd.splat(np.inf, np.float32, LANES))
    n_moved = 0
    cost = 0.0
    mask = label_mask(k)
    for tile in range(len(space.running)):
        first = tile * TILE
        least, second = two_least_keys(rows.tiles, tile * space.points.shape[1], space.points, None, k, mask)
        old, new = simd.load(space.labels, first, TILE), least & mask
        nearest = simd.reinterpret(least & ~mask, np.float32)
        simd.store(space.labels, first, new)
        simd.store(space.runners_up, first, old)
        stayed = 0 if from_scratch else (old <= new) & (new <= old)
        moved = ~stayed & (2**TILE - 1)
        while moved:
            i = as_index(first + lowest_bit(moved))
            moved &= moved - 1
            weight = np.float64(rows.weights[i])
            _add(rows, i, weight, space.sums, as_index(space.labels[i]))
            if not from_scratch:
                _add(rows, i, -weight, space.sums, as_index(space.runners_up[i]))
            n_moved += 1
        simd.store(space.runners_up, first, second & mask)
        simd.store(space.nearest, first, nearest)
        simd.store(space.second, first, second)
        cost += simd.sum_of(nearest * simd.load(rows.weights, first, TILE))
        space.running[tile] = cost
    return n_moved


@helper
def _move_rows(rows: Packed, space: Workspace) -> tuple[int, int]:
    """Make Hartigan's moves among the rows near a border. Return how many were made and how many were tried."""
    d = space.points.shape[1]
    sums = space.sums
    end = 0
    n_moves = 0
    for i in range(len(space.labels)):
        own, other = sums[as_index(space.labels[i]), d], sums[as_index(space.runners_up[i]), d]
        added = space.second[i] * other * (own - rows.weights[i])
        saved = space.nearest[i] * own * (other + rows.weights[i])
        space.listed[as_index(end)] = i
        end += added < NEAR_MISS * saved
    n_tried = 0
    for _ in range(MAX_SWEEPS):
        moves_before = n_moves
        n_tried += end
        for at in range(end):
            i = as_index(space.listed[at])
            a = as_index(space.labels[i])
            b = as_index(space.runners_up[i])
            weight = np.float64(rows.weights[i])
            own, other = sums[a, d], sums[b, d]
            added = _gap(rows, i, sums, b, other) * own * (own - weight)
            saved = _gap(rows, i, sums, a, own) * other * (other + weight)
            if (added < saved * (1 - 1e-9)) & (own - weight > rows.min_size) & (other > rows.min_size) & (weight > 0):
                _add(rows, i, -weight, sums, a)
                _add(rows, i, weight, sums, b)
                space.labels[i], space.runners_up[i] = b, a
                n_moves += 1
        if n_moves == moves_before:
            break
    return n_moves, n_tried


@helper
def _move_centres(rows: Packed, space: Workspace, k: int) -> None:
    d = space.points.shape[1]
    for j in range(k):
        size = space.sums[j, d]
        for f in range(0, d if size > rows.min_size else 0, LANES):
            mean = simd.load(space.sums, (j, f), LANES) * (1 / size)
            simd.store_clipped(space.points, (j, f), simd.convert(mean, np.float32))


@helper
def _merge(space: Workspace, distances: np.ndarray, table: np.ndarray, k: int) -> None:
    points = space.points
    m = distances.shape[1]
    for first in range(0, m, TILE):
        for j in range(first, min(first + TILE, m)):
            for f in range(points.shape[1]):
                space.tile[f, as_index(j - first)] = points[as_index(j), f]
        for panel in range(0, m, PANEL):
            scores = score_panel(SQUARED_DIFFERENCE, space.tile, 0, points, None, panel)
            for j in range(PANEL):
                simd.store_clipped(distances, (panel + j, first), scores[j])
    for j in range(m):
        table[SIZE, j] = space.sums[j, points.shape[1]]
    merge_pairs(points, distances, table, k)


@kernel
def solve(
    rows: Packed,
    space: Workspace,
    distances: np.ndarray,
    table: np.ndarray,
    k: int,
    pool_steps: int,
    max_steps: int,
    tolerance: float,
    n_candidates: int,
    seed: int,
) -> tuple[int, int]:
    """Step a pool of centres, merge them down to `k`, and refine those until a step gains next to nothing.

    The pool is the first `distances.shape[1]` points. Afterwards they are the centres, and then `n_candidates` rows
    drawn by their cost. Return how many steps the refinement took, and how often a row was moved or tried.
    """
    n_handled = 0
    for step in range(pool_steps):
        n_handled += _assign(rows, space, distances.shape[1], step == 0)
        _move_centres(rows, space, distances.shape[1])
    if pool_steps:
        _merge(space, distances, table, k)

    cost = np.inf
    n_steps = 0
    polishing = False
    while True:
        n_moved = _assign(rows, space, k, n_steps == 0)
        n_handled += n_moved
        gain = cost - space.running[-1]
        cost = space.running[-1]
        if n_steps == max_steps or (polishing and not gain > POLISH * tolerance):
            break
        if not gain > tolerance or n_moved * _FEW_MOVES <= len(space.labels):
            n_shifted, n_tried = _move_rows(rows, space)
            n_handled += n_tried
            polishing = True
            if n_moved + n_shifted == 0:
                break
        _move_centres(rows, space, k)
        n_steps += 1

    counter = np.uint64(seed)
    for j in range(k, k + n_candidates):
        quantile, _, counter = draw(counter)
        i = row_at(rows.weights, space.nearest, space.running, quantile)
        for f in range(0, space.points.shape[1], LANES):
            simd.store_clipped(space.points, (j, f), simd.load(rows.lines, (i, f), LANES))
    return n_steps, n_handled
