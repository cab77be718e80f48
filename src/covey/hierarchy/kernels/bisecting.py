"""One offset of bisecting k-means (Steinbach, Karypis and Kumar, 2000). A cluster is a range of `order`."""

import numpy as np

from covey.core.row_kernels import LANES
from covey.hierarchy.kernels.forest import squared_gap
from covey.jit import simd
from covey.jit.compiler import helper, inlined, kernel
from covey.jit.random_numbers import draw

# The rows of the scratch. A split is a plane, given by its normal and a point on it.
MEAN, TOTAL, NORMAL, BEST_NORMAL, MIDPOINT, BEST_MIDPOINT, SUM = range(7)
N_SCRATCH_ROWS = 7
_SAMPLE = 512  # rows on which the starts compete
_MAX_STARTS = 6
_MAX_STEPS = 30
_MAX_VALUES = 2**28  # read in refining one split, which Ctrl-C waits for
_TOLERANCE = 1e-5  # on the gain's relative growth


@inlined
def _mix(out: np.ndarray, at: int, x: np.ndarray, i: int, a: float, y: np.ndarray, j: int, b: float) -> None:
    """Set `out[at]` to a x[i] + b y[j]."""
    for f in range(0, out.shape[1], LANES):
        simd.store(out, (at, f), simd.fma(simd.load(x, (i, f), LANES), a, simd.load(y, (j, f), LANES) * b))


@inlined
def _product(x: np.ndarray, i: int, y: np.ndarray, j: int) -> float:
    total = simd.splat(0, np.float64, LANES)
    for f in range(0, x.shape[1], LANES):
        total = simd.fma(simd.load(x, (i, f), LANES), simd.load(y, (j, f), LANES), total)
    return simd.sum_of(total)


@helper
def _sum_rows(rows: np.ndarray, step: int, scratch: np.ndarray, into: int) -> int:
    _mix(scratch, into, rows, 0, 1.0, rows, 0, 0.0)
    for i in range(step, len(rows), step):
        _mix(scratch, into, scratch, into, 1.0, rows, i, 1.0)
    return (len(rows) + step - 1) // step


@inlined
def _gather(points: np.ndarray, scale: float, order: np.ndarray, rows: np.ndarray, scratch: np.ndarray) -> float:
    """Copy out a cluster so that its mean is 0, and return its sum of squares. Equal rows give exactly 0."""
    for i in range(len(rows)):
        for f in range(0, rows.shape[1], LANES):
            first = simd.load_clipped(points, (order[0], f), LANES) * -scale
            simd.store(rows, (i, f), simd.fma(simd.load_clipped(points, (order[i], f), LANES), scale, first))
    share = 1 / _sum_rows(rows, 1, scratch, MEAN)
    total = 0.0
    for i in range(len(rows)):
        _mix(rows, i, rows, i, 1.0, scratch, MEAN, -share)
        total += _product(rows, i, rows, i)
    return total


@helper
def _refine(rows: np.ndarray, step: int, scratch: np.ndarray, n_steps: int) -> float:
    """Lloyd's steps on every `step`-th row, from the plane in the scratch. Return the fall in the sum of squares."""
    n = _sum_rows(rows, step, scratch, TOTAL)
    gain = 0.0
    for _ in range(n_steps):
        offset = _product(scratch, MIDPOINT, scratch, NORMAL)
        count = 0.0
        _mix(scratch, SUM, rows, 0, 0.0, rows, 0, 0.0)
        for i in range(0, len(rows), step):
            side = np.float64(_product(rows, i, scratch, NORMAL) > offset)
            _mix(scratch, SUM, rows, i, side, scratch, SUM, 1.0)
            count += side
        if count == 0 or count == n:
            break
        own = 1 / count
        other = 1 / (n - count)
        _mix(scratch, NORMAL, scratch, SUM, own + other, scratch, TOTAL, -other)
        _mix(scratch, MIDPOINT, scratch, SUM, (own - other) / 2, scratch, TOTAL, other / 2)
        before = gain
        gain = _product(scratch, NORMAL, scratch, NORMAL) / (own + other)
        if gain <= before * (1 + _TOLERANCE):
            break
    return gain


@inlined
def _start(rows: np.ndarray, step: int, scratch: np.ndarray, counter: np.uint64) -> np.uint64:
    """The plane between two rows drawn as in k-means++."""
    first, second, counter = draw(counter)
    a = b = int(first * len(rows))
    left = 0.0
    for i in range(0, len(rows), step):
        left += second * squared_gap(rows, a, i)
    for i in range(0, len(rows), step):
        b = i
        left -= squared_gap(rows, a, i)
        if left < 0:
            break
    _mix(scratch, NORMAL, rows, a, 1.0, rows, b, -1.0)
    _mix(scratch, MIDPOINT, rows, a, 0.5, rows, b, 0.5)
    return counter


@inlined
def _find_plane(rows: np.ndarray, scratch: np.ndarray, counter: np.uint64) -> None:
    """Let starts compete on a sample, and refine the best on all rows.

    One more start separates the farthest row from the rest, and runs on all rows: a sample could miss a few far ones.
    """
    n = len(rows)
    farthest = 0
    radius = 0.0
    for i in range(n):
        if _product(rows, i, rows, i) > radius:
            farthest = i
            radius = _product(rows, i, rows, i)
    step = (n - 1) // _SAMPLE + 1
    n_steps = min(_MAX_STEPS, _MAX_VALUES // rows.size + 2)
    best = -1.0
    for _ in range(min(n // 4, _MAX_STARTS)):
        counter = _start(rows, step, scratch, counter)
        gain = _refine(rows, step, scratch, _MAX_STEPS)
        if gain > best:
            best = gain
            _copy_plane(scratch, NORMAL, BEST_NORMAL)
    if step > 1:
        _copy_plane(scratch, BEST_NORMAL, NORMAL)
        best = _refine(rows, 1, scratch, n_steps)
        _copy_plane(scratch, NORMAL, BEST_NORMAL)
    _mix(scratch, NORMAL, rows, farthest, 1.0, rows, farthest, 0.0)
    _mix(scratch, MIDPOINT, rows, farthest, 0.5, rows, farthest, 0.0)
    if _refine(rows, 1, scratch, 3) <= best:
        _copy_plane(scratch, BEST_NORMAL, NORMAL)


@helper
def _copy_plane(scratch: np.ndarray, source: int, target: int) -> None:
    for offset in (0, MIDPOINT - NORMAL):
        _mix(scratch, target + offset, scratch, source + offset, 1.0, scratch, source + offset, 0.0)


@inlined
def _partition(rows: np.ndarray, order: np.ndarray, scratch: np.ndarray) -> int:
    offset = _product(scratch, MIDPOINT, scratch, NORMAL)
    middle = 0
    for i in range(len(rows)):
        order[i], order[middle] = order[middle], order[i]
        middle += _product(rows, i, scratch, NORMAL) > offset
    return middle


@kernel
def split_by_means(
    points: np.ndarray,
    scale: float,
    rows: np.ndarray,
    order: np.ndarray,
    scratch: np.ndarray,
    seed: np.uint64,
    ranges: np.ndarray,
    middles: np.ndarray,
    heights: np.ndarray,
) -> None:
    """Split each (start, stop) range, and give twice its sum of squares. Identical rows are halved.

    `rows` is scratch for a padded copy of the points.
    """
    for node in range(len(ranges)):
        start, stop = ranges[node, 0], ranges[node, 1]
        members = rows[start:stop]
        middle = 0
        heights[node] = 2 * _gather(points, scale, order[start:stop], members, scratch)
        if heights[node] > 0 and len(members) > 2:
            _find_plane(members, scratch, seed + np.uint64(start * len(rows) + stop))
            middle = _partition(members, order[start:stop], scratch)
        middles[node] = start + (middle if 0 < middle < len(members) else len(members) // 2)
