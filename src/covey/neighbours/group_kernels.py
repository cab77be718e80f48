"""The groups that the join takes: the queries that probe each cell, and the rows round each row."""

import numpy as np

from covey.jit import simd
from covey.jit.compiler import kernel
from covey.jit.machine import as_index, prefetch
from covey.neighbours.list_kernels import NO_ROW, SLOTS, lanes_with

_HALVES = 2 * SLOTS


@kernel
def fill_holders(table: np.ndarray, starts: np.ndarray, holders: np.ndarray) -> None:
    """For each number, list the lines of the table that hold it. Negative numbers are skipped.

    `starts` is all zeros, with two places more than there are numbers. It ends with the bounds of the lists from 0 on.
    """
    for i in range(len(table)):
        for column in range(table.shape[1]):
            starts[as_index(max(table[i, column], 0) + 2)] += table[i, column] >= 0
    for number in range(2, len(starts)):
        starts[number] += starts[number - 1]
    spare = len(holders) - 1
    for i in range(len(table)):
        for column in range(table.shape[1]):
            is_held = table[i, column] >= 0
            place = as_index(max(table[i, column], 0) + 1)
            holders[as_index(starts[place] if is_held else spare)] = i
            starts[place] += is_held


@kernel
def copy_edges(halves: np.ndarray, start: int, stop: int, edges: np.ndarray) -> None:
    """Copy the first rows of some lists, whose keys are viewed as int32. Row j becomes -2 - j if it lists the owner."""
    degree = edges.shape[1]
    for i in range(start, stop):
        for slot in range(degree):
            upcoming = as_index(max(halves[as_index(min(i + 1, stop - 1)), 2 * slot], 0))
            prefetch(halves, (upcoming, 0))
            prefetch(halves, (upcoming, SLOTS))
            j = halves[as_index(i), 2 * slot]
            found = 0
            for first in range(0, degree, SLOTS):
                is_row = 0x55555555 & ((1 << 2 * min(degree - first, SLOTS)) - 1)
                found |= is_row & lanes_with(simd.load(halves, (as_index(max(j, 0)), 2 * first), _HALVES), i)
            edges[as_index(i), slot] = -2 - j if found else j


@kernel
def fill_neighbourhoods(
    edges: np.ndarray, starts: np.ndarray, holders: np.ndarray, max_targets: int, rows: np.ndarray, spans: np.ndarray
) -> None:
    """A group for each line of `edges`: its rows, and then the others that list it. Only the first are targets."""
    end = 0
    for i in range(len(edges)):
        start = end
        for slot in range(edges.shape[1]):
            rows[as_index(end)] = max(edges[i, slot], -2 - edges[i, slot])
            end += edges[i, slot] != NO_ROW
        for at in range(starts[i], starts[i + 1]):
            rows[as_index(end)] = holders[as_index(at)]
            end += 1
        spans[i, 0] = spans[i, 2] = start
        spans[i, 1], spans[i, 3] = end, min(end, start + max_targets)
