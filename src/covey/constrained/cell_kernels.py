"""Cutting points into cells of set sizes, by halving across the direction in which they spread most."""

import numpy as np

from covey.constrained.records import LANES
from covey.jit import simd
from covey.jit.compiler import inlined, kernel
from covey.jit.machine import as_index
from covey.jit.random_numbers import draw
from covey.neighbours.kdtree_kernels import select_least

_N_PAIRS = 24  # of points, from which a direction is estimated


@inlined
def _along(points: np.ndarray, item: int, direction: np.ndarray) -> float:
    total = simd.splat(0, np.float64, LANES)
    for feature in range(0, points.shape[1], LANES):
        point = simd.convert(simd.load_clipped(points, (item, feature), LANES), np.float64)
        total = simd.fma(point, simd.load(direction, feature, LANES), total)
    return simd.sum_of(total)


@inlined
def _find_direction(
    points: np.ndarray, order: np.ndarray, start: int, stop: int, direction: np.ndarray, stream: np.ndarray
) -> None:
    """Add up the differences of random pairs, each turned to agree with the sum so far: a rough principal axis."""
    for feature in range(len(direction)):
        direction[feature] = 0.0
    size = stop - start
    for _ in range(min(_N_PAIRS, size)):
        first, second, stream[0] = draw(stream[0])
        place = int(first * size)
        one = as_index(order[start + place])
        other = as_index(order[start + (place + 1 + int(second * (size - 1))) % size])
        sign = 1.0 if _along(points, one, direction) >= _along(points, other, direction) else -1.0
        for feature in range(points.shape[1]):
            direction[feature] += sign * (np.float64(points[one, feature]) - points[other, feature])


@kernel
def halve_cells(
    points: np.ndarray,
    bounds: np.ndarray,
    n_parts: int,
    order: np.ndarray,
    keys: np.ndarray,
    direction: np.ndarray,
    stream: np.ndarray,
) -> None:
    """Cut each of `n_parts` runs of cells in two. In the end, cell c is `order[bounds[c] : bounds[c + 1]]`."""
    n_cells = len(bounds) - 1
    for part in range(n_parts):
        start = bounds[part * n_cells // n_parts]
        middle = bounds[(2 * part + 1) * n_cells // (2 * n_parts)]
        stop = bounds[(part + 1) * n_cells // n_parts]
        if start < middle < stop:
            _find_direction(points, order, start, stop, direction, stream)
            for at in range(start, stop):
                keys[as_index(at)] = _along(points, as_index(order[as_index(at)]), direction)
            select_least(keys, order, start, stop, middle)
