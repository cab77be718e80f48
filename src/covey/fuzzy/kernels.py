"""Fuzzy c-means in one pass: distances, memberships and the next centres' sums, a tile of rows at a time.

With r = (least squared distance) / (squared distance) and t = r ** (1 / (m - 1)), a row's memberships are t / sum(t).
Since t ** m = t * r, their m-th powers need no second power for each centre.
"""

from typing import Any, NamedTuple

import numpy as np

from covey.core.row_kernels import DenseRows
from covey.core.tile import PANEL, PRODUCT, SQUARED_DIFFERENCE, TILE, pack_tile, score_panel
from covey.jit import simd
from covey.jit.compiler import helper, inlined, kernel
from covey.jit.exponential import exp2, log2
from covey.jit.machine import itemsize, prefetch

LANES = TILE // 4
MAX_IN_LANES = 24  # features: more are summed as a matrix product
HALF_PANEL = PANEL // 2  # float64 is scored in two halves, and LLVM drops one that is not used
_MAX_SQUARED = 64  # whole exponents up to this, as of m = 1.1 or 1.2, are reached by squaring
_MIN_LOG2 = -400.0  # anything smaller counts as zero, so slow subnormals never arise
_MIN_RATIO = 1e-150


class Workspace(NamedTuple):
    """One thread's buffers, all float64 but the first."""

    no_shift: np.ndarray
    origin: np.ndarray  # scaled, and padded to a multiple of TILE
    tile: np.ndarray
    offsets: np.ndarray  # TILE features of each of the tile's rows, less the origin
    distances: np.ndarray  # a line for each centre, as in the memberships, and a panel more
    memberships: np.ndarray
    totals: np.ndarray  # lines of LANES partial sums: for each centre two, and one for each of few features


@inlined
def _power(values: Any, exponent: float) -> Any:
    """For values from 0 to 1."""
    if exponent == 1:
        return values
    whole = int(min(exponent, _MAX_SQUARED) + 0.5)
    if abs(exponent - whole) < 1e-13 * exponent:
        square = simd.where(values <= 2.0 ** (_MIN_LOG2 / exponent), 0, values)
        power = square if whole & 1 else simd.splat(1, np.float64, TILE)
        while whole > 1:
            square = square * square
            whole = whole >> 1
            if whole & 1:
                power = power * square
        return power
    logs = log2(simd.maximum(values, _MIN_RATIO)) * exponent
    return simd.where((values <= 0) | (logs <= _MIN_LOG2), 0, exp2(simd.maximum(logs, _MIN_LOG2)))


@helper
def _measure(rows: DenseRows, centres: np.ndarray, k: int, space: Workspace, first: int, stop: int) -> None:
    pack_tile(rows.values, None, first, stop, rows.scale, space.no_shift, space.tile)
    for panel in range(0, k, HALF_PANEL):
        scores = score_panel(SQUARED_DIFFERENCE, space.tile, 0, centres, None, panel)
        for j in range(HALF_PANEL):
            simd.store(space.distances, (panel + j, 0), scores[j])


@helper
def _set_memberships(space: Workspace, k: int, m: float, for_sums: np.bool_) -> None:
    """Set the tile's memberships or, for the sums, their m-th powers."""
    distances = space.distances
    memberships = space.memberships
    exponent = 1 / (m - 1)
    least = simd.load(distances, (0, 0), TILE)
    total = simd.splat(0, np.float64, TILE)
    for j in range(1, k):
        least = simd.minimum(simd.load(distances, (j, 0), TILE), least)
    for j in range(k):
        ratio = simd.minimum(least / simd.load(distances, (j, 0), TILE), 1)  # 0 / 0 gives 1
        ratio = simd.where(ratio <= _MIN_RATIO, 0, ratio)
        term = _power(ratio, exponent)
        total = total + term
        simd.store(memberships, (j, 0), term * ratio if for_sums else term)
    factor = _power(simd.splat(1, np.float64, TILE) / total, m if for_sums else 1.0)
    for j in range(k):
        simd.store(memberships, (j, 0), simd.load(memberships, (j, 0), TILE) * factor)


@inlined
def _quarters(lines: np.ndarray, j: int) -> tuple[Any, Any, Any, Any]:
    return (
        simd.load(lines, (j, 0), LANES),
        simd.load(lines, (j, LANES), LANES),
        simd.load(lines, (j, 2 * LANES), LANES),
        simd.load(lines, (j, 3 * LANES), LANES),
    )


@inlined
def _add_products(totals: np.ndarray, line: int, memberships: Any, values: np.ndarray, f: int) -> None:
    total = simd.load(totals, (line, 0), LANES)
    for at in range(4):
        total = simd.fma(memberships[at], simd.load(values, (f, at * LANES), LANES), total)
    simd.store(totals, (line, 0), total)


@helper
def _add_in_lanes(space: Workspace, k: int, n_features: int) -> None:
    """Add to the totals: every centre's mass, its cost, and its sums of this many features."""
    tile = space.tile
    totals = space.totals
    for f in range(n_features):
        simd.store(tile, (f, 0), simd.load(tile, (f, 0), TILE) - space.origin[f])
    simd.store(tile, (n_features, 0), simd.splat(1, np.float64, TILE))
    for j in range(k):
        memberships = _quarters(space.memberships, j)  # they stay in registers
        for f in range(n_features + 1):
            _add_products(totals, j * (n_features + 2) + f, memberships, tile, f)
        _add_products(totals, j * (n_features + 2) + n_features + 1, memberships, space.distances, j)


@helper
def _add_wide_rows(rows: DenseRows, k: int, space: Workspace, first: int, stop: int, sums: np.ndarray) -> None:
    for feature in range(0, rows.values.shape[1], TILE):
        origin = simd.load(space.origin, feature, TILE)
        for i in range(TILE):
            values = simd.load_clipped(rows.values, (min(first + i, stop - 1), feature), TILE)
            simd.store(space.offsets, (i, 0), simd.convert(values, np.float64) * rows.scale - origin)
            for ahead in range(feature, min(feature + TILE, rows.values.shape[1]), 64 // itemsize(rows.values)):
                prefetch(rows.values, (min(first + TILE + i, stop - 1), ahead))
        for panel in range(0, k, HALF_PANEL):
            parts = score_panel(PRODUCT, space.offsets, 0, space.memberships, None, panel)
            for j in range(HALF_PANEL):
                simd.store(sums, (panel + j, feature), simd.load(sums, (panel + j, feature), TILE) + parts[j])


@helper
def _sum_range(
    rows: DenseRows, centres: np.ndarray, k: int, m: float, space: Workspace, start: int, stop: int, sums: np.ndarray
) -> None:
    totals = space.totals
    n_in_lanes = len(space.totals) // k - 2
    for line in range(len(totals)):
        simd.store(totals, (line, 0), simd.splat(0, np.float64, LANES))
    for j in range(k):
        for feature in range(0, sums.shape[1], TILE):
            simd.store(sums, (j, feature), simd.splat(0, np.float64, TILE))
    for first in range(start, stop, TILE):
        _measure(rows, centres, k, space, first, stop)
        _set_memberships(space, k, m, np.bool_(True))
        weights = simd.load_clipped(rows.weights, first, TILE)
        for j in range(k):
            simd.store(space.memberships, (j, 0), simd.load(space.memberships, (j, 0), TILE) * weights)
        _add_in_lanes(space, k, n_in_lanes)
        if not n_in_lanes:
            _add_wide_rows(rows, k, space, first, stop, sums)
    for j in range(k):
        for f in range(n_in_lanes + 2):
            total = simd.sum_of(simd.load(totals, (j * (n_in_lanes + 2) + f, 0), LANES))
            sums[j, f if f < n_in_lanes else f - n_in_lanes - 2] = total


@helper
def _move(centres: np.ndarray, sums: np.ndarray, origin: np.ndarray, k: int) -> float:
    """Move each centre that has any mass to its mean, and return the sum of the squared shifts."""
    shift = 0.0
    cost = 0.0
    for j in range(k):
        cost += sums[j, -1]
    for j in range(k):
        if sums[j, -2] > 0 and cost > 0:
            inverse = 1 / sums[j, -2]
            for f in range(centres.shape[1]):
                moved = origin[f] + sums[j, f] * inverse
                shift += (moved - centres[j, f]) ** 2
                centres[j, f] = moved
    return shift


move_centres = kernel(_move)


@kernel
def take_steps(
    rows: DenseRows,
    centres: np.ndarray,
    k: int,
    m: float,
    space: Workspace,
    start: int,
    stop: int,
    count: int,
    tolerance: float,
    sums: np.ndarray,
) -> tuple[int, float]:
    """Sum and move up to `count` times, or with 0 only sum. Returns the number of moves and the last one's shift.

    Each centre's line of `sums` gets its weighted offsets from the origin, and last its mass and its cost. `centres`
    are scaled and padded by a panel. `stop` is the last row or a multiple of TILE, as `start` is.
    """
    n_steps = 0
    shift = np.inf
    while True:
        _sum_range(rows, centres, k, m, space, start, stop, sums)
        if count:
            n_steps += 1
            shift = _move(centres, sums, space.origin, k)
        if n_steps == count or shift <= tolerance:
            return n_steps, shift


@kernel
def describe_rows(
    rows: DenseRows,
    centres: np.ndarray,
    k: int,
    m: float,
    space: Workspace,
    start: int,
    stop: int,
    per_row: np.ndarray,
    memberships: np.ndarray,
) -> None:
    """Store each row's nearest centre, its squared distance and its sum of squared memberships, a line for each.

    `memberships` is filled too, unless it is empty.
    """
    zeros = simd.splat(0, np.float64, TILE)
    for first in range(start, stop, TILE):
        _measure(rows, centres, k, space, first, stop)
        _set_memberships(space, k, m, np.bool_(False))
        labels = zeros
        least = zeros + np.inf
        squares = zeros
        for j in range(k):
            distance = simd.load(space.distances, (j, 0), TILE)
            membership = simd.load(space.memberships, (j, 0), TILE)
            labels = simd.where(least <= distance, labels, zeros + j)
            least = simd.minimum(distance, least)
            squares = simd.fma(membership, membership, squares)
        simd.store_clipped(per_row, (0, first), labels)
        simd.store_clipped(per_row, (1, first), least)
        simd.store_clipped(per_row, (2, first), squares)
        for i in range(first, min(first + TILE, len(memberships))):
            for j in range(k):
                memberships[i, j] = space.memberships[j, i - first]
