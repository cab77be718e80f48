"""A bounded batch of Lloyd steps, shared among any number of threads.

A step has two phases: chunks of rows are assigned, then ranges of clusters are updated. Each is a task with a
ticket. Threads claim tickets in turn, and whoever finishes a phase opens the next, so no thread waits for another
to start. One task adds a cluster's rows, in an order that the data decides, so threads never change a result.
"""

import math
from typing import Any

import numpy as np

from covey.core.row_kernels import LANES, Rows, prefetch_row, squared_norm_of
from covey.jit import simd
from covey.jit.compiler import by_type, helper, kernel
from covey.jit.machine import (
    as_index,
    atomic_add,
    atomic_claim,
    atomic_read,
    nanoseconds,
    pause,
    prefetch,
    stack_matrix,
)
from covey.lloyd import elkan_kernels, hamerly_kernels, sparse_kernels
from covey.lloyd.cluster_kernels import Clusters, Members, transfer
from covey.lloyd.elkan_kernels import ElkanBounds
from covey.lloyd.hamerly_kernels import HamerlyBounds
from covey.lloyd.sparse_kernels import SparseBounds

# Indices into the `counters` array. Threads race for the first four, so the rest sit on another cache line.
CLAIMED, DONE, OPENED, FINISHED = range(4)
ASSIGNING, PHASE_START, STEPS, SETTLED, EMPTY, SCORED_ROWS, SCORED_PAIRS, MOVED, PACKED = range(16, 25)
CHUNK_MOVES = 32  # from here on, how many rows each chunk moved

_LISTED_AT_ONCE = 512
_MAX_IDLE = 2_000_000  # nanoseconds before an idle thread leaves the rest to the others
_MAX_LOST = 1e6  # a sum that has lost this many times what it holds is built again: it may be all rounding error

Bounds = HamerlyBounds | SparseBounds | ElkanBounds
_KINDS: dict[type, Any] = {HamerlyBounds: hamerly_kernels, SparseBounds: sparse_kernels, ElkanBounds: elkan_kernels}
_assign = by_type({kind: module.assign for kind, module in _KINDS.items()})
_pack_centre = by_type({kind: module.pack_centre for kind, module in _KINDS.items()})
_update_bounds = by_type({kind: module.update_bounds for kind, module in _KINDS.items()})


@helper
def _rebuild_sum(rows: Rows, clusters: Clusters, members: Members, j: int) -> None:
    tally = clusters.tally[j]
    n_rows = len(members.labels) if tally.count else 0
    tally.count = 0
    tally.weight = tally.mass = tally.lost_weight = tally.lost_mass = 0.0
    for f in range(0, clusters.sums.shape[1], LANES):
        simd.store(clusters.sums, (j, f), simd.splat(0, np.float64, LANES))
    for i in range(n_rows):
        if members.labels[i] == j:
            transfer(rows, i, clusters, j, 1)


@helper
def _move_centre(rows: Rows, clusters: Clusters, j: int, spherical: bool) -> float:
    """Put a centre at its members' mean, or on the sphere in its direction. Return its squared shift."""
    divisor = math.sqrt(squared_norm_of(clusters.sums, j, 1.0)) if spherical else clusters.tally[j].weight
    total = simd.splat(0, np.float64, LANES)
    for f in range(0, clusters.centres.shape[1] if divisor > 0 else 0, LANES):
        old = simd.load_clipped(clusters.centres, (j, f), LANES)
        mean = simd.fma(simd.load(rows.origin, f, LANES), rows.scale, simd.load(clusters.sums, (j, f), LANES) / divisor)
        new = simd.convert(mean * (1 / rows.scale), clusters.centres.dtype)
        simd.store_clipped(clusters.centres, (j, f), new)
        shift = simd.fma(simd.convert(old, np.float64), -rows.scale, simd.convert(new, np.float64) * rows.scale)
        total = simd.fma(shift, shift, total)
    return simd.sum_of(total)


@helper
def _apply_moves(
    rows: Rows, clusters: Clusters, members: Members, counters: np.ndarray, chunk_size: int, first: int, last: int
) -> None:
    """Apply the moves into and out of the clusters `first` to `last`, listed first to avoid branches and waits."""
    listed = stack_matrix(np.int32, _LISTED_AT_ONCE, 3)
    for chunk in range(len(counters) - CHUNK_MOVES):
        at = chunk * chunk_size
        stop = at + counters[CHUNK_MOVES + chunk]
        while at < stop:
            n_listed = 0
            while at < stop and n_listed < _LISTED_AT_ONCE - 1:
                i = members.moved[as_index(at)]
                for j, sign in ((members.labels[i], 1), (members.previous[as_index(at)], -1)):
                    entry = as_index(n_listed)
                    listed[entry, 0] = i
                    listed[entry, 1] = j
                    listed[entry, 2] = sign
                    n_listed += (first <= j) & (j < last)
                at += 1
            for entry in range(n_listed):
                upcoming = as_index(listed[min(entry + 8, n_listed - 1), 0])
                prefetch_row(rows, upcoming)
                prefetch(rows.weights, upcoming)
                change: Any = np.intp(listed[entry, 2])
                transfer(rows, as_index(listed[entry, 0]), clusters, as_index(listed[entry, 1]), change)


@helper
def _end_step(clusters: Clusters, counters: np.ndarray, tolerance: float) -> None:
    squared_shift = 0.0
    n_empty = 0
    n_moved = 0
    for j in range(len(clusters.tally)):
        squared_shift += clusters.tally[j].squared_shift
        clusters.tally[j].squared_shift = 0.0
        n_empty += clusters.tally[j].count == 0
    for at in range(CHUNK_MOVES, len(counters)):
        n_moved += counters[at]
        counters[at] = 0
    counters[SETTLED] = squared_shift <= tolerance or n_moved == 0
    counters[EMPTY] = n_empty
    counters[MOVED] += n_moved


# What a step does with its new labels
LABEL, SUM, MOVE, MOVE_ON_SPHERE = range(4)


@kernel
def run_steps(
    rows: Rows,
    bounds: Bounds,
    clusters: Clusters,
    members: Members,
    scratch: Any,
    counters: np.ndarray,
    chunk_size: int,
    n_parts: int,
    action: int,
    max_steps: int,
    tolerance: float,
    last_ticket: int,
) -> None:
    """Work on the steps until they stop, or `last_ticket` is claimed. Another call picks up where this one left off.

    The batch opens with an update, which packs the centres. It stops after `max_steps`, or a step that moves no
    row, empties a cluster, or shifts the centres by at most `tolerance`.
    """
    k = len(clusters.tally)
    leave_at = 0
    while not atomic_read(counters, FINISHED):
        ticket = atomic_read(counters, CLAIMED)
        opened = atomic_read(counters, OPENED)
        if ticket >= last_ticket:
            return
        if ticket >= opened or not atomic_claim(counters, CLAIMED, ticket):
            if not leave_at:
                leave_at = nanoseconds() + _MAX_IDLE
            elif nanoseconds() > leave_at:
                return
            pause()
            continue

        leave_at = 0
        task = ticket - counters[PHASE_START]
        if counters[ASSIGNING]:
            start = task * chunk_size
            stop = min(start + chunk_size, len(members.labels))
            n_moved, n_rows, n_pairs = _assign(bounds, rows, clusters, members, start, stop, scratch)
            counters[CHUNK_MOVES + task] = n_moved
            atomic_add(counters, SCORED_ROWS, n_rows)
            atomic_add(counters, SCORED_PAIRS, n_pairs)
        else:
            first, last = task * k // n_parts, (task + 1) * k // n_parts
            if action != LABEL:
                _apply_moves(rows, clusters, members, counters, chunk_size, first, last)
            for j in range(first, last):
                tally = clusters.tally[j]
                if tally.lost_mass > _MAX_LOST * tally.mass or tally.lost_weight > _MAX_LOST * tally.weight:
                    _rebuild_sum(rows, clusters, members, j)
                if tally.changed and action >= MOVE:
                    tally.changed = 0
                    tally.squared_shift = _move_centre(rows, clusters, j, action == MOVE_ON_SPHERE)
                if tally.squared_shift > 0 or not counters[PACKED]:
                    tally.squared_norm = squared_norm_of(clusters.centres, j, rows.scale)
                    _pack_centre(bounds, rows, clusters, j, scratch)
        if atomic_add(counters, DONE, 1) < opened:
            continue

        counters[PHASE_START] = opened
        if counters[ASSIGNING]:
            counters[ASSIGNING] = 0
            counters[STEPS] += 1
            atomic_add(counters, OPENED, n_parts)
            continue
        _update_bounds(bounds, rows, clusters)
        _end_step(clusters, counters, tolerance)
        counters[PACKED] = counters[ASSIGNING] = 1
        if counters[STEPS] >= max_steps or (counters[STEPS] and counters[SETTLED] + counters[EMPTY]):
            atomic_add(counters, FINISHED, 1)
        else:
            atomic_add(counters, OPENED, len(counters) - CHUNK_MOVES)
