"""One level of bisecting k-means (Steinbach, Karypis and Kumar, 2000). A cluster is a range of `order`."""

import numpy as np

from covey.core.row_kernels import LANES
from covey.hierarchy.kernels.centres import squared_gap
from covey.jit import simd
from covey.jit.compiler import helper, inlined, kernel
from covey.jit.random_numbers import draw

MEAN, TOTAL, NORMAL, BEST_NORMAL, MIDPOINT, BEST_MIDPOINT, SUM = range(7)
N_NOTES = 7  # rows of working room
_SAMPLE = 512  # rows on which the starts compete
_MOST_STARTS = 6
_MOST_STEPS = 30
_MOST_VALUES = 2**28  # read in refining one split, which Ctrl-C waits for
_SETTLED = 1e-5  # a gain that grows by less than this share


@inlined
def _mix(
    out: np.ndarray, at: int, x: np.ndarray, i: int, x_share: float, y: np.ndarray, j: int, y_share: float
) -> None:
    for f in range(0, out.shape[1], LANES):
        simd.store(out, (at, f), simd.fma(simd.load(x, (i, f), LANES), x_share, simd.load(y, (j, f), LANES) * y_share))


@inlined
def _product(x: np.ndarray, i: int, y: np.ndarray, j: int) -> float:
    total = simd.splat(0, np.float64, LANES)
    for f in range(0, x.shape[1], LANES):
        total = simd.fma(simd.load(x, (i, f), LANES), simd.load(y, (j, f), LANES), total)
    return simd.sum_of(total)


@helper
def _sum_up(rows: np.ndarray, step: int, notes: np.ndarray, into: int) -> int:
    _mix(notes, into, rows, 0, 1.0, rows, 0, 0.0)
    for i in range(step, len(rows), step):
        _mix(notes, into, notes, into, 1.0, rows, i, 1.0)
    return (len(rows) + step - 1) // step


@inlined
def _gather(points: np.ndarray, scale: float, order: np.ndarray, rows: np.ndarray, notes: np.ndarray) -> float:
    """Copy out a cluster so that its mean is 0, and return its sum of squares. Equal rows give exactly 0."""
    for i in range(len(rows)):
        for f in range(0, rows.shape[1], LANES):
            first = simd.load_clipped(points, (order[0], f), LANES) * -scale
            simd.store(rows, (i, f), simd.fma(simd.load_clipped(points, (order[i], f), LANES), scale, first))
    share, total = 1 / _sum_up(rows, 1, notes, MEAN), 0.0
    for i in range(len(rows)):
        _mix(rows, i, rows, i, 1.0, notes, MEAN, -share)
        total += _product(rows, i, rows, i)
    return total


@helper
def _refine(rows: np.ndarray, step: int, notes: np.ndarray, n_steps: int) -> float:
    """Lloyd's steps on every `step`-th row, from the plane in the notes. Return the fall in the sum of squares."""
    n, gain = _sum_up(rows, step, notes, TOTAL), 0.0
    for _ in range(n_steps):
        level, count = _product(notes, MIDPOINT, notes, NORMAL), 0.0
        _mix(notes, SUM, rows, 0, 0.0, rows, 0, 0.0)
        for i in range(0, len(rows), step):
            side = np.float64(_product(rows, i, notes, NORMAL) > level)
            _mix(notes, SUM, rows, i, side, notes, SUM, 1.0)
            count += side
        if count == 0 or count == n:
            break
        own, other = 1 / count, 1 / (n - count)
        _mix(notes, NORMAL, notes, SUM, own + other, notes, TOTAL, -other)
        _mix(notes, MIDPOINT, notes, SUM, (own - other) / 2, notes, TOTAL, other / 2)
        before, gain = gain, _product(notes, NORMAL, notes, NORMAL) / (own + other)
        if gain <= before * (1 + _SETTLED):
            break
    return gain


@inlined
def _start(rows: np.ndarray, step: int, notes: np.ndarray, counter: np.uint64) -> np.uint64:
    """The plane between two rows drawn as in k-means++."""
    first, second, counter = draw(counter)
    a = b = int(first * len(rows))
    left = 0.0
    for i in range(0, len(rows), step):
        left += second * squared_gap(rows, a, i)
    for i in range(0, len(rows), step):
        b, left = i, left - squared_gap(rows, a, i)
        if left < 0:
            break
    _mix(notes, NORMAL, rows, a, 1.0, rows, b, -1.0)
    _mix(notes, MIDPOINT, rows, a, 0.5, rows, b, 0.5)
    return counter


@inlined
def _find_plane(rows: np.ndarray, notes: np.ndarray, counter: np.uint64) -> None:
    """Let starts compete on a sample, and refine the best on all rows.

    The first start parts the farthest row from the rest, and runs on all rows: a sample could miss a few far ones.
    """
    n, farthest, reach = len(rows), 0, 0.0
    for i in range(n):
        if _product(rows, i, rows, i) > reach:
            farthest, reach = i, _product(rows, i, rows, i)
    step, n_steps = (n - 1) // _SAMPLE + 1, min(_MOST_STEPS, _MOST_VALUES // rows.size + 2)
    best = -1.0
    for _ in range(min(n // 4, _MOST_STARTS)):
        counter = _start(rows, step, notes, counter)
        gain = _refine(rows, step, notes, _MOST_STEPS)
        if gain > best:
            best = gain
            _copy_plane(notes, NORMAL, BEST_NORMAL)
    if step > 1:
        _copy_plane(notes, BEST_NORMAL, NORMAL)
        best = _refine(rows, 1, notes, n_steps)
        _copy_plane(notes, NORMAL, BEST_NORMAL)
    _mix(notes, NORMAL, rows, farthest, 1.0, rows, farthest, 0.0)
    _mix(notes, MIDPOINT, rows, farthest, 0.5, rows, farthest, 0.0)
    if _refine(rows, 1, notes, 3) <= best:
        _copy_plane(notes, BEST_NORMAL, NORMAL)


@helper
def _copy_plane(notes: np.ndarray, source: int, target: int) -> None:
    for offset in (0, MIDPOINT - NORMAL):
        _mix(notes, target + offset, notes, source + offset, 1.0, notes, source + offset, 0.0)


@inlined
def _partition(rows: np.ndarray, order: np.ndarray, notes: np.ndarray) -> int:
    level, middle = _product(notes, MIDPOINT, notes, NORMAL), 0
    for i in range(len(rows)):
        order[i], order[middle] = order[middle], order[i]
        middle += _product(rows, i, notes, NORMAL) > level
    return middle


@kernel
def split_by_means(
    points: np.ndarray,
    scale: float,
    rows: np.ndarray,
    order: np.ndarray,
    notes: np.ndarray,
    seed: np.uint64,
    ranges: np.ndarray,
    middles: np.ndarray,
    heights: np.ndarray,
) -> None:
    """Split each (start, stop) range, and give twice its sum of squares. Identical rows are halved.

    `rows` is room for a padded copy of the points.
    """
    for node in range(len(ranges)):
        start, stop = ranges[node, 0], ranges[node, 1]
        members, middle = rows[start:stop], 0
        heights[node] = 2 * _gather(points, scale, order[start:stop], members, notes)
        if heights[node] > 0 and len(members) > 2:
            _find_plane(members, notes, seed + np.uint64(start * len(rows) + stop))
            middle = _partition(members, order[start:stop], notes)
        middles[node] = start + (middle if 0 < middle < len(members) else len(members) // 2)
