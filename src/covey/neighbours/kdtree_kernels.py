"""Building a kd-tree (Bentley, 1975) whose cuts fall on whole tiles of rows, as near the median as they can."""

from typing import NamedTuple

import numpy as np

from covey.core.row_kernels import LANES
from covey.core.tile import PANEL, TILE
from covey.jit import simd
from covey.jit.compiler import helper, inlined, kernel
from covey.jit.machine import as_index

NORMS = "euclidean", "manhattan", "chebyshev"
EUCLIDEAN, MANHATTAN, CHEBYSHEV = range(len(NORMS))
NODE = np.dtype([("start", "i4"), ("stop", "i4"), ("right", "i4"), ("feature", "i4"), ("cut", "f8")])
_SAMPLE = 32  # rows that choose a node's feature


class Tree(NamedTuple):
    """Node 0 is the root. A node's children are the next node and `right`, which is 0 for a leaf."""

    points: np.ndarray  # float64: the scaled rows, in the tree's order
    order: np.ndarray  # int32: for each point, its row in the input
    nodes: np.ndarray  # NODE: each holds the points from `start` to `stop`
    lower: np.ndarray  # (nodes, features): the corners of the box round each node's points
    upper: np.ndarray
    norm: int


@inlined
def _move_forward(keys: np.ndarray, order: np.ndarray, start: int, stop: int, limit: float) -> int:
    """Move the keys below `limit` to the front, without a branch, and return where they end."""
    end = start
    for at in range(start, stop):
        i, j = as_index(at), as_index(end)
        key, row = keys[i], order[i]
        keys[i], order[i] = keys[j], order[j]
        keys[j], order[j] = key, row
        end += key < limit
    return end


@helper
def select_least(keys: np.ndarray, order: np.ndarray, start: int, stop: int, middle: int) -> float:
    """Quickselect: put the least keys before `middle`, and return a value that splits them from the rest."""
    state = start
    while True:
        state = (state * 1103515245 + 12345) & 0x7FFFFFFF
        third = (stop - start) // 3
        at = start + (state * third >> 31)
        a = keys[as_index(at)]
        b = keys[as_index(at + third)]
        c = keys[as_index(at + 2 * third)]
        pivot = max(min(a, b), min(max(a, b), c))
        end = _move_forward(keys, order, start, stop, pivot)
        if end == start:  # the pivot is the least key: take all its copies
            end = _move_forward(keys, order, start, stop, np.nextafter(pivot, np.inf))
            if end >= middle:
                return pivot
        if end == middle:
            return pivot
        start, stop = (end, stop) if end < middle else (start, end)


@inlined
def _widest_feature(values: np.ndarray, order: np.ndarray, start: int, stop: int) -> int:
    """The feature along which a few of the rows lie farthest from their mean."""
    widest = 0
    greatest = 0.0
    step = (stop - start - 1) // _SAMPLE + 1
    for first in range(0, values.shape[1], LANES):
        origin = simd.load_clipped(values, (order[start], first), LANES)
        total = squares = simd.splat(0, np.float64, LANES)
        for at in range(start, stop, step):
            offset = simd.load_clipped(values, (order[as_index(at)], first), LANES) - origin
            total = total + offset
            squares = squares + offset * offset
        spreads = squares - total * total / ((stop - start - 1) // step + 1)
        for lane in range(min(LANES, values.shape[1] - first)):
            if simd.lane(spreads, lane) > greatest:
                widest = first + lane
                greatest = simd.lane(spreads, lane)
    return widest


@kernel
def split_nodes(
    values: np.ndarray, order: np.ndarray, keys: np.ndarray, nodes: np.ndarray, leaf_size: int, first: int, last: int
) -> None:
    """Split the nodes from `first` to `last`. A subtree's nodes are contiguous, and each follows its parent."""
    for number in range(first, last):
        node = nodes[number]
        start, stop = as_index(node.start), as_index(node.stop)
        if stop - start <= leaf_size:
            continue
        unit = max(TILE, leaf_size) if stop - start > TILE else leaf_size
        middle = start + (stop - start + 2 * unit - 1) // (2 * unit) * unit
        feature = as_index(_widest_feature(values, order, start, stop))
        for at in range(start, stop):
            keys[as_index(at)] = values[as_index(order[as_index(at)]), feature]
        node.feature = feature
        node.cut = select_least(keys, order, start, stop, middle)
        node.right = number + 2 * ((middle - start) // leaf_size)
        nodes[number + 1].start, nodes[number + 1].stop = start, middle
        nodes[node.right].start, nodes[node.right].stop = middle, stop


@kernel
def fill_boxes(values: np.ndarray, tree: Tree, first: int, last: int) -> None:
    """Copy the rows of the nodes from `first` to `last` into the tree, and find their bounding boxes."""
    for number in range(last - 1, first - 1, -1):
        node = tree.nodes[number]
        for f in range(0, values.shape[1], LANES):
            if node.right:
                least = simd.load_clipped(tree.lower, (number + 1, f), LANES)
                least = simd.minimum(least, simd.load_clipped(tree.lower, (node.right, f), LANES))
                greatest = simd.load_clipped(tree.upper, (number + 1, f), LANES)
                greatest = simd.maximum(greatest, simd.load_clipped(tree.upper, (node.right, f), LANES))
            else:
                least = simd.splat(np.inf, np.float64, LANES)
                greatest = simd.splat(-np.inf, np.float64, LANES)
                for at in range(node.start, node.stop):
                    row = simd.load_clipped(values, (tree.order[as_index(at)], f), LANES)
                    simd.store_clipped(tree.points, (at, f), row)
                    least, greatest = simd.minimum(least, row), simd.maximum(greatest, row)
            simd.store_clipped(tree.lower, (number, f), least)
            simd.store_clipped(tree.upper, (number, f), greatest)


@kernel
def fill_ranges(nodes: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Set each line of `out` to the least and the greatest of the values of a node's points."""
    for number in range(len(nodes) - 1, -1, -1):
        node = nodes[number]
        if node.right:
            least = min(out[number + 1, 0], out[node.right, 0])
            greatest = max(out[number + 1, 1], out[node.right, 1])
        else:
            least = greatest = values[node.start]
            for first in range(node.start, node.stop, PANEL):
                for at in range(PANEL):
                    value = values[as_index(min(first + at, node.stop - 1))]
                    least, greatest = min(least, value), max(greatest, value)
        out[number, 0], out[number, 1] = least, greatest
