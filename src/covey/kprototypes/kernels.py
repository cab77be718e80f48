"""K-prototypes and k-modes: rows of numbers and category codes, a row in each vector lane.

A centre is a line of float64: its numbers, then its codes. It has no missing cells.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from covey.jit import simd
from covey.jit.compiler import helper, kernel
from covey.jit.machine import lowest_bit

LANES = 64
MISSING = 0  # the code of a missing cell, which no centre has
_MAX_EXACT = 256  # above this many clusters, one that loses its partner finds the next lazily, to avoid cubic time
_ROUNDING = 1e-9  # what adding and removing rows may leave of a cluster's weight


class MixedRows(NamedTuple):
    """Tiles of LANES rows, stored column by column. The integer type also holds any label or count of columns."""

    numbers: np.ndarray  # (tiles, columns, LANES), NaN where missing
    codes: np.ndarray  # (tiles, columns, LANES)
    n_known: np.ndarray  # (tiles, LANES): each row's codes that are not missing
    weights: np.ndarray
    offsets: np.ndarray  # where each column's codes start in a line of counts
    gamma: float  # the cost of one mismatch


class Tallies(NamedTuple):
    """A line for each cluster."""

    counts: np.ndarray  # the weight of each code
    sums: np.ndarray
    known: np.ndarray  # the weight behind each sum
    sizes: np.ndarray
    n_rows: np.ndarray


@intrinsic
def _count_equal(typing: Any, total: Any, codes: Any, code: Any) -> Any:
    """Add one to `total` in the lanes where `codes` equals `code`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wanted = simd.broadcast(builder, context.cast(builder, arguments[2], code, codes.dtype), codes.lanes)
        return builder.sub(arguments[0], builder.sext(builder.icmp_signed("==", arguments[1], wanted), wanted.type))

    return total(total, codes, code), generate


@kernel
def assign_rows(
    rows: MixedRows, centres: np.ndarray, modes: np.ndarray, start: int, stop: int, labels: np.ndarray, out: np.ndarray
) -> None:
    """Find each row's nearest centre, the lowest of equals, and its distance. `modes` has the centres' codes."""
    d = rows.numbers.shape[1]
    m = rows.codes.shape[1]
    zeros = simd.load(rows.n_known, (0, 0), LANES) & 0
    for first in range(start, stop, LANES):
        tile = first // LANES
        nearest = zeros
        top = zeros
        known = simd.convert(simd.load(rows.n_known, (tile, 0), LANES), np.float64)
        least = simd.splat(np.inf, np.float64, LANES)
        for j in range(len(centres)):
            matches = zeros
            for f in range(m):
                matches = _count_equal(matches, simd.load(rows.codes, (tile, f, 0), LANES), modes[j, f])
            if d == 0:
                nearest = simd.where(~(matches <= top), j, nearest)
                top = simd.maximum(matches, top)
                continue
            total = (known - simd.convert(matches, np.float64)) * rows.gamma
            for f in range(d):
                difference = simd.load(rows.numbers, (tile, f, 0), LANES) - centres[j, f]
                total = simd.maximum(simd.fma(difference, difference, total), total)  # NaN adds nothing
            nearest = simd.where(~(least <= total), j, nearest)
            least = simd.minimum(total, least)
        if d == 0:
            least = (known - simd.convert(top, np.float64)) * rows.gamma
        simd.store(labels, first, nearest)
        simd.store(out, first, least)


@kernel
def copy_rows(rows: MixedRows, indices: np.ndarray, out: np.ndarray) -> bool:
    """Lay these rows out like centres, with NaN where missing, and return whether any cell is."""
    d = rows.numbers.shape[1]
    has_gaps = False
    for i in range(len(indices)):
        tile = indices[i] // LANES
        lane = indices[i] % LANES
        for f in range(out.shape[1]):
            value = rows.numbers[tile, f, lane] if f < d else rows.codes[tile, f - d, lane]
            out[i, f] = np.nan if f >= d and value == MISSING else value
            has_gaps |= out[i, f] != out[i, f]
    return has_gaps


@helper
def _retally(rows: MixedRows, labels: np.ndarray, tallied: np.ndarray, tallies: Tallies) -> int:
    """Move the rows whose label has changed, and count them."""
    n = len(rows.weights)
    k = len(tallies.sizes)
    n_moved = 0
    for first in range(0, n, LANES):
        tile = first // LANES
        now = simd.load(labels, first, LANES)
        before = simd.load(tallied, first, LANES)
        changed = ~((now <= before) & (before <= now))
        while changed:
            lane = lowest_bit(changed)
            changed &= changed - 1
            if first + lane >= n:
                break
            row = first + lane
            weight = rows.weights[row]
            new = np.uintp(labels[row])
            old = np.uintp(tallied[row])
            at = np.uintp(lane)  # Numba checks a signed index for a negative value each time
            for f in range(rows.codes.shape[1]):
                tallies.counts[new, np.uintp(rows.offsets[f] + rows.codes[tile, f, at])] += weight
            if old < k:
                for f in range(rows.codes.shape[1]):
                    tallies.counts[old, np.uintp(rows.offsets[f] + rows.codes[tile, f, at])] -= weight
                tallies.sizes[old] -= weight
                tallies.n_rows[old] -= 1
            for f in range(rows.numbers.shape[1]):
                value = rows.numbers[tile, f, at]
                if value == value:
                    tallies.sums[new, f] += weight * value
                    tallies.known[new, f] += weight
                    if old < k:
                        tallies.sums[old, f] -= weight * value
                        tallies.known[old, f] -= weight
            tallies.sizes[new] += weight
            tallies.n_rows[new] += 1
            n_moved += 1
        simd.store(tallied, first, now)
    return n_moved


@helper
def _recentre(rows: MixedRows, tallies: Tallies, j: int, centres: np.ndarray, modes: np.ndarray) -> float:
    """Move a centre to its means and modes, and return the squared shift: infinite if a mode changed.

    A tie keeps the mode, and a column that none of the cluster's rows has keeps its value.
    """
    d = rows.numbers.shape[1]
    shift = 0.0
    rounding = _ROUNDING * tallies.sizes[j]
    for f in range(d):
        if tallies.known[j, f] > rounding:
            mean = tallies.sums[j, f] / tallies.known[j, f]
            shift += (mean - centres[j, f]) * (mean - centres[j, f])
            centres[j, f] = mean
    for f in range(modes.shape[1]):
        top = tallies.counts[j, rows.offsets[f] + modes[j, f]] + rounding
        if 2 * top > tallies.sizes[j]:
            continue
        for at in range(rows.offsets[f] + MISSING + 1, rows.offsets[f + 1]):
            if tallies.counts[j, at] > top:
                top = tallies.counts[j, at] + rounding
                shift = np.inf
                centres[j, d + f] = modes[j, f] = at - rows.offsets[f]
    return shift


@kernel
def update_centres(
    rows: MixedRows,
    centres: np.ndarray,
    modes: np.ndarray,
    labels: np.ndarray,
    tallied: np.ndarray,
    tallies: Tallies,
    move: bool,
) -> tuple[int, int, float]:
    """Bring the tallies up to date and, if `move`, the centres. Return the rows moved, empty clusters and shift."""
    n_moved = _retally(rows, labels, tallied, tallies)
    n_empty = 0
    shift = 0.0
    for j in range(len(centres)):
        if tallies.n_rows[j] == 0:
            n_empty += 1
            tallies.sizes[j] = 0
        elif move:
            shift += _recentre(rows, tallies, j, centres, modes)
    return n_moved, n_empty, shift


@helper
def _merge_cost(rows: MixedRows, tallies: Tallies, centres: np.ndarray, modes: np.ndarray, a: int, b: int) -> float:
    """Exact for the numbers. Each category is taken to keep the better of the two modes."""
    if tallies.n_rows[a] == 0 or tallies.n_rows[b] == 0:
        return -1.0
    mismatches = squares = 0.0
    for f in range(modes.shape[1]):
        of_a = np.uintp(rows.offsets[f] + modes[a, f])
        of_b = np.uintp(rows.offsets[f] + modes[b, f])
        mismatches += min(
            tallies.counts[a, of_a] - tallies.counts[a, of_b], tallies.counts[b, of_b] - tallies.counts[b, of_a]
        )
    for f in range(rows.numbers.shape[1]):
        left = tallies.known[a, f]
        right = tallies.known[b, f]
        gap = centres[a, f] - centres[b, f]
        if left > 0 and right > 0:
            squares += left / (left + right) * right * gap * gap
    return squares + rows.gamma * mismatches


@kernel
def merge_clusters(
    rows: MixedRows,
    centres: np.ndarray,
    modes: np.ndarray,
    tallies: Tallies,
    n_merges: int,
    rises: np.ndarray,
    partners: np.ndarray,
    alive: np.ndarray,
) -> None:
    """Merge the cheapest pairs in place. `rises` start at -inf, so that each cluster first finds its partner."""
    while n_merges:
        a = 0
        for j in range(len(centres)):
            if rises[j] < rises[a]:
                a = j
        b = partners[a]
        if b < 0:
            rises[a] = np.inf
            for j in range(len(centres)):
                if alive[j] and j != a:
                    rise = _merge_cost(rows, tallies, centres, modes, a, j)
                    if partners[a] < 0 or rise < rises[a]:
                        rises[a] = min(1e308, rise)
                        partners[a] = j
            continue
        for at in range(tallies.counts.shape[1]):
            tallies.counts[a, at] += tallies.counts[b, at]
        for f in range(tallies.sums.shape[1]):
            tallies.sums[a, f] += tallies.sums[b, f]
            tallies.known[a, f] += tallies.known[b, f]
        tallies.sizes[a] += tallies.sizes[b]
        tallies.n_rows[a] += tallies.n_rows[b]
        _recentre(rows, tallies, a, centres, modes)
        alive[b] = False
        rises[b] = np.inf
        for j in range(len(centres)):
            if alive[j] and (partners[j] == a or partners[j] == b):
                partners[j] = -1
                if len(centres) > _MAX_EXACT and j != a and tallies.n_rows[j]:
                    rises[j] = min(1e308, _merge_cost(rows, tallies, centres, modes, a, j))
        n_merges -= 1
