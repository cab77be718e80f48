"""The loops of a self-organising map. A missing cell is NaN, and counts in no distance, sum or update."""

from typing import Any, NamedTuple

import numpy as np

from covey.core.tile import PANEL, SQUARED_DIFFERENCE, TILE, pack_tile, score_panel
from covey.jit import simd
from covey.jit.compiler import helper, inlined, kernel
from covey.jit.exponential import LOG2_E, exp2
from covey.jit.machine import as_index, lowest_bit

_MIN_EXPONENT = -10.0  # in online training a unit stays put if the neighbourhood there is below 2 to this power
SLICE = 16  # features averaged at once
_MIN_MASS = 1e-290
_EVERY_LANE = 2**TILE - 1


class Neighbourhood(NamedTuple):
    """Its two factors, at each gap from minus the map's side on. If they are empty, it is the winner alone."""

    across: np.ndarray  # by half units
    down: np.ndarray


class Positions(NamedTuple):
    """Where units lie on the map. The lanes past the last unit are infinitely far away."""

    across: np.ndarray
    down: np.ndarray
    width: float  # the distance once round; very large if the map does not wrap that way
    height: float


@kernel
def find_winners(
    values: np.ndarray,
    scale: float,
    no_shift: np.ndarray,
    units: np.ndarray,
    tile: np.ndarray,
    start: int,
    stop: int,
    winners: np.ndarray,
) -> None:
    """For complete rows, by differences in their own dtype. `units` are scaled, and padded to panels with infinity."""
    zero = simd.splat(0, tile.dtype, TILE)
    for first in range(start, stop, TILE):
        pack_tile(values, None, first, stop, scale, no_shift, tile)
        least = zero + np.inf
        numbers = zero
        for panel in range(0, len(units), PANEL):
            scores = score_panel(SQUARED_DIFFERENCE, tile, 0, units, None, panel)
            lowest = scores[0]
            offsets = zero
            for at in range(1, PANEL):
                offsets, lowest = simd.where(lowest <= scores[at], offsets, zero + at), simd.minimum(lowest, scores[at])
            numbers, least = simd.where(least <= lowest, numbers, offsets + panel), simd.minimum(least, lowest)
        simd.store_clipped(winners, first, simd.convert(numbers, np.int32))


@kernel
def scan_units(
    values: np.ndarray,
    scale: float,
    no_shift: np.ndarray,
    units: np.ndarray,
    tiles: np.ndarray,
    start: int,
    stop: int,
    nearest: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Store each row's two nearest units in `nearest[:, i]`, by exact differences. Ties go to the lowest number.

    `units` are float64 and scaled, and `tiles` has room for two. `distances` takes the squared distance to every unit,
    or if it has one line to the nearest.
    """
    cells = tiles[0]
    present = tiles[1]
    zero = simd.splat(0, np.float64, TILE)
    for first in range(start, stop, TILE):
        pack_tile(values, None, first, stop, scale, no_shift, cells)
        for f in range(values.shape[1]):
            line = simd.load(cells, (f, 0), TILE)
            simd.store(cells, (f, 0), simd.where(line <= np.inf, line, zero))
            simd.store(present, (f, 0), simd.where(line <= np.inf, 1.0, zero))
        least = second = zero + np.inf
        winners = runners_up = zero
        for j in range(len(units)):
            total = zero
            for f in range(values.shape[1]):
                difference = simd.fma(simd.load(present, (f, 0), TILE), -units[j, f], simd.load(cells, (f, 0), TILE))
                total = simd.fma(difference, difference, total)
            runners_up = simd.where(least <= total, simd.where(second <= total, runners_up, zero + j), winners)
            winners = simd.where(least <= total, winners, zero + j)
            second, least = simd.minimum(second, simd.maximum(least, total)), simd.minimum(least, total)
            simd.store_clipped(distances, (min(j, len(distances) - 1), first), total if len(distances) > 1 else least)
        simd.store_clipped(nearest, (0, first), simd.convert(winners, np.int32))
        simd.store_clipped(nearest, (1, first), simd.convert(runners_up, np.int32))


@helper
def _smooth(lines: np.ndarray, neighbourhood: Neighbourhood, spare: np.ndarray) -> None:
    """Replace each unit's line by the weighted sum of all, in one pass across and one down.

    A hexagonal map has two kinds of row, which lie at different places across, and so takes the first pass twice.
    """
    across = neighbourhood.across
    down = neighbourhood.down
    n_kinds = len(spare)
    n_rows, n_columns = len(down) // 2, len(across) // 4
    for kind in range(n_kinds):
        for row in range(n_rows):
            for column in range(n_columns):
                total = simd.splat(0, np.float64, SLICE)
                middle = 2 * (n_columns + column) + kind - row % n_kinds
                for other in range(n_columns):
                    line = simd.load(lines, (row * n_columns + other, 0), SLICE)
                    total = simd.fma(line, across[as_index(middle - 2 * other)], total)
                simd.store(spare, (kind, column * n_rows + row, 0), total)
    for column in range(n_columns):
        for row in range(n_rows):
            total = simd.splat(0, np.float64, SLICE)
            kind = row % n_kinds
            for other in range(n_rows):
                line = simd.load(spare, (kind, column * n_rows + other, 0), SLICE)
                total = simd.fma(line, down[as_index(n_rows + row - other)], total)
            simd.store(lines, (row * n_columns + column, 0), total)


@kernel
def move_units(
    values: np.ndarray,
    weights: np.ndarray,
    has_missing: bool,
    origin: np.ndarray,
    winners: np.ndarray,
    neighbourhood: Neighbourhood,
    space: np.ndarray,
    start: int,
    stop: int,
    codebook: np.ndarray,
) -> None:
    """Set a range of the codebook's columns to the rows' means, each row weighted by the neighbourhood of its winner.

    A unit that no row reaches stays. `space` is (2 + kinds of row, units, SLICE).
    """
    sums = space[0]
    masses = space[1]
    zero = simd.splat(0, np.float64, SLICE)
    for first in range(start, stop, SLICE):
        centre = simd.load_clipped(origin, first, SLICE)
        weigh = has_missing or first == start
        for j in range(len(codebook)):
            simd.store(sums, (j, 0), zero)
            if weigh:
                simd.store(masses, (j, 0), zero)
        for i in range(len(values)):
            offsets = simd.convert(simd.load_clipped(values, (i, first), SLICE), np.float64) - centre
            at = (winners[i], 0)
            present = offsets <= np.inf
            simd.store(sums, at, simd.fma(simd.where(present, offsets, zero), weights[i], simd.load(sums, at, SLICE)))
            if weigh:
                simd.store(masses, at, simd.load(masses, at, SLICE) + simd.where(present, weights[i], zero))
        for part in range(1 + weigh if len(neighbourhood.down) else 0):
            _smooth(space[part], neighbourhood, space[2:])
        for j in range(len(codebook)):
            mass = simd.load(masses, (j, 0), SLICE)
            means = simd.convert(simd.load(sums, (j, 0), SLICE) / mass + centre, codebook.dtype)
            kept = simd.load_clipped(codebook, (j, first), SLICE)
            simd.store_clipped(codebook, (j, first), simd.where(mass <= _MIN_MASS, kept, means))


@inlined
def _squared_gaps(positions: np.ndarray, first: int, winner: int, period: float) -> Any:
    gaps = simd.absolute(simd.load(positions, first, TILE) - positions[winner])
    gaps = simd.minimum(gaps, simd.absolute(gaps - period))
    return gaps * gaps


@inlined
def _pull_with_missing(tile: np.ndarray, pushes: Any, last_row: np.ndarray, row: np.ndarray, total: Any) -> Any:
    for f in range(len(row)):
        line = simd.load(tile, (f, 0), TILE)
        if last_row[f] == last_row[f]:
            line = simd.fma(line - last_row[f], pushes, line)
            simd.store(tile, (f, 0), line)
        if row[f] == row[f]:
            total = simd.fma(line - row[f], line - row[f], total)
    return total


@kernel
def learn_online(
    values: np.ndarray,
    origin: np.ndarray,
    scale: float,
    order: np.ndarray,
    rates: np.ndarray,
    widths: np.ndarray,
    layout: Positions,
    tiles: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Present the rows in `order`. `tiles` holds the units' scaled offsets from `origin`, TILE units to a tile.

    One sweep over the tiles pulls them towards the last row and searches them for the next. `rows` is zeros for both.
    Sweeps alternate in direction, so that each begins among the tiles that the last has left in the cache.
    """
    d = values.shape[1]
    winner = 0
    n_missing = 0
    zero = simd.splat(0, tiles.dtype, TILE)
    for step in range(len(order) + 1):
        row = rows[step & 1]
        last_row = rows[~step & 1]
        i = as_index(order[min(step, len(order) - 1)])
        n_last_missing = n_missing
        n_missing = 0
        for f in range(d):
            row[f] = (values[i, f] - origin[f]) * scale
            n_missing += row[f] != row[f]
        rate = rates[max(step - 1, 0)] * (step > 0)
        falloff = -0.5 * LOG2_E / widths[max(step - 1, 0)] ** 2
        least = zero + np.inf
        firsts = zero
        for turn in range(len(tiles)):
            t = as_index(len(tiles) - 1 - turn if step & 1 else turn)
            gaps = _squared_gaps(layout.across, t * TILE, winner, layout.width)
            exponents = (gaps + _squared_gaps(layout.down, t * TILE, winner, layout.height)) * falloff
            unmoved = exponents <= _MIN_EXPONENT
            tile = tiles[t]
            total = simd.where(simd.load(layout.across, t * TILE, TILE) <= layout.width, 0.0, zero + np.inf)
            if unmoved == _EVERY_LANE and not n_missing:
                for f in range(d):
                    difference = simd.load(tile, (f, 0), TILE) - row[f]
                    total = simd.fma(difference, difference, total)
            else:
                pushes = simd.where(unmoved, 0.0, exp2(simd.maximum(exponents, _MIN_EXPONENT)) * -rate)
                if n_missing or n_last_missing:
                    total = _pull_with_missing(tile, pushes, last_row, row, total)
                else:
                    for f in range(d):
                        line = simd.load(tile, (f, 0), TILE)
                        line = simd.fma(line - last_row[f], pushes, line)
                        simd.store(tile, (f, 0), line)
                        total = simd.fma(line - row[f], line - row[f], total)
            kept = ~(total <= least) if step & 1 else least <= total  # the same winner of a tie either way
            firsts, least = simd.where(kept, firsts, zero + t * TILE), simd.minimum(total, least)
        lane = lowest_bit(least <= simd.least_of(least))
        winner = as_index(int(simd.lane(firsts, lane)) + lane)
