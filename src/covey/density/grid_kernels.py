"""Finding the dense cells of a grid that touch a cell. Their places are whole numbers, in lexicographic order.

A line is a range of dense cells that differ only along the last axis. Cells that come in order share the lines that
touch them, and move along each without turning back.
"""

import numpy as np

from covey.density.hdbscan_kernels import NOISE
from covey.jit.compiler import helper, inlined, kernel
from covey.jit.machine import as_index
from covey.neighbours.spanning_kernels import find_root

_FARTHEST_CELL = 1e100


@inlined
def _first_beyond(dense: np.ndarray, start: int, stop: int, axis: int, place: float, gap: float) -> int:
    while start < stop:
        middle = as_index((start + stop) >> 1)
        start, stop = (start, middle) if dense[middle, axis] - place > gap else (middle + 1, stop)
    return start


@helper
def _touching_lines(dense: np.ndarray, places: np.ndarray, i: int, before: int, lines: np.ndarray, count: int) -> int:
    """Start each of `lines[0]` at the first cell that may touch cell i, and count them. `lines[1]` is scratch.

    They are the lines of the cell `before`, unless `count` is negative.
    """
    last = dense.shape[1] - 1
    for axis in range(last if count >= 0 else 0):
        count = count if places[i, axis] == places[before, axis] else -1
    if count < 0:
        lines[last & 1, 0, 0], lines[last & 1, 0, 1] = 0, len(dense)
        count = 1
        for axis in range(last):
            side = (last - axis) & 1
            n_wider = count
            count = 0
            for line in range(n_wider):
                stop = lines[side, line, 1]
                start = _first_beyond(dense, lines[side, line, 0], stop, axis, places[i, axis], -1.5)
                while start < stop and dense[start, axis] - places[i, axis] <= 1 and count < lines.shape[1]:
                    end = _first_beyond(dense, start + 1, stop, axis, dense[start, axis], 0.0)
                    lines[1 - side, count, 0], lines[1 - side, count, 1] = start, end
                    start = end
                    count += 1
    for line in range(count):
        start = as_index(lines[0, line, 0])
        while start < lines[0, line, 1] and dense[start, last] - places[i, last] < -1:
            start = as_index(start + 1)
        lines[0, line, 0] = start
    return count


@kernel
def join_touching(dense: np.ndarray, lines: np.ndarray, parents: np.ndarray, start: int, stop: int) -> None:
    """Join a range of cells to those that they touch, in a union-find forest whose parents come first."""
    count = -1
    last = dense.shape[1] - 1
    for i in range(start, stop):
        count = _touching_lines(dense, dense, i, i - 1, lines, count)
        for line in range(count):
            for j in range(lines[0, line, 0], min(lines[0, line, 1], i)):
                if dense[as_index(j), last] - dense[as_index(i), last] > 1:
                    break
                a, b = find_root(parents, i), find_root(parents, j)
                parents[max(a, b)] = min(a, b)


@kernel
def label_by_nearest(
    dense: np.ndarray, labels: np.ndarray, places: np.ndarray, order: np.ndarray, lines: np.ndarray, out: np.ndarray
) -> None:
    """Give each of `places[order]` the least label among the nearest dense cells that touch it, or NOISE."""
    count = -1
    last = dense.shape[1] - 1
    for turn in range(len(order)):
        i = as_index(order[turn])
        label = NOISE
        least = np.inf
        count = _touching_lines(dense, places, i, order[turn - 1], lines, count)
        for line in range(count):
            for at in range(lines[0, line, 0], lines[0, line, 1]):
                j = as_index(at)
                distance = 0.0
                if dense[j, last] - places[i, last] > 1:
                    break
                for axis in range(last + 1):
                    distance += dense[j, axis] != places[i, axis]
                if distance < least or (distance == least and labels[j] < label):
                    label = labels[j]
                    least = distance
        out[i] = label


@kernel
def fill_places(values: np.ndarray, origin: np.ndarray, cell_size: float, out: np.ndarray) -> None:
    """Cell (0, 0...) is centred on `origin`."""
    for i in range(len(values)):
        for f in range(values.shape[1]):
            place = np.floor((values[i, f] - origin[f]) / cell_size + 0.5)
            out[i, f] = min(max(place, -_FARTHEST_CELL), _FARTHEST_CELL)
