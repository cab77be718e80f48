"""Greedy k-means++ on rows that are packed into float32 tiles once, at one pass for each seed."""

from typing import NamedTuple

import numpy as np

from covey.core.row_kernels import DenseRows
from covey.core.tile import PANEL, SQUARED_DIFFERENCE, TILE, pack_tile, score_panel
from covey.jit import simd
from covey.jit.compiler import helper, kernel
from covey.jit.machine import as_index
from covey.jit.random_numbers import draw

_LANES = 16
_MAX_DRAWS = 8  # for each trial, before it is cheaper to bring `nearest` up to date


class Seeding(NamedTuple):
    tiles: np.ndarray  # one tile after another
    weights: np.ndarray  # they add up to 1, so no cost overflows; padded with zeros to whole tiles
    nearest: np.ndarray  # each row's squared distance to the seeds, perhaps without the newest
    running: np.ndarray  # the sum of weights * nearest up to the end of each tile
    points: np.ndarray  # the newest seed, and then the trials
    trials: np.ndarray  # their row numbers
    costs: np.ndarray  # for each of them, a vector of partial sums


@kernel
def pack_rows(rows: DenseRows, tiles: np.ndarray, weights: np.ndarray) -> float:
    """Fill the tiles with centred rows, and return their weighted mean squared norm."""
    n, d = rows.values.shape
    total = simd.splat(0, np.float32, TILE)
    for first in range(0, n, TILE):
        tile = tiles[first // TILE * d :]
        pack_tile(rows.values, None, first, n, rows.filter_scale, rows.filter_shift, tile)
        for f in range(d):
            line = simd.load(tile, (f, 0), TILE)
            total = simd.fma(line * line, simd.load(weights, first, TILE), total)
    return simd.sum_of(total)


@helper
def _fetch(state: Seeding, row: int, point: int) -> float:
    """Make a row one of the points, and return its squared distance to the first."""
    d = state.points.shape[1]
    distance = 0.0
    for f in range(d):
        state.points[point, f] = state.tiles[row // TILE * d + f, row % TILE]
        distance += (state.points[point, f] - state.points[0, f]) ** 2
    state.trials[point] = row
    return distance


@helper
def row_at(weights: np.ndarray, nearest: np.ndarray, running: np.ndarray, quantile: float) -> int:
    """The row at this quantile of the weighted distances, given their sum up to the end of each tile."""
    goal = quantile * running[-1]
    low = 0
    high = len(running) - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if goal < running[middle] else (middle + 1, high)
    left = goal - (running[low - 1] if low else 0.0)
    found = low * TILE
    for row in range(low * TILE, (low + 1) * TILE):
        mass = weights[as_index(row)] * nearest[as_index(row)]
        found = row if (mass > 0) & (left >= 0) else found
        left -= mass
    return found


@helper
def _score(state: Seeding) -> None:
    """Count the newest seed in `nearest`, and find what the rows would cost with each trial."""
    d = state.points.shape[1]
    total = 0.0
    for point in range(len(state.points)):
        simd.store(state.costs, (point, 0), simd.splat(0, np.float32, TILE))
    for tile in range(len(state.running)):
        weights = simd.load(state.weights, tile * TILE, TILE)
        nearest = simd.load(state.nearest, tile * TILE, TILE)
        for first in range(0, len(state.points), PANEL):
            scores = score_panel(SQUARED_DIFFERENCE, state.tiles, tile * d, state.points, None, first)
            if first == 0:
                nearest = simd.minimum(scores[0], nearest)
            for j in range(PANEL):
                cost = simd.load(state.costs, (first + j, 0), TILE)
                simd.store(state.costs, (first + j, 0), simd.fma(simd.minimum(scores[j], nearest), weights, cost))
        simd.store(state.nearest, tile * TILE, nearest)
        total += simd.sum_of(nearest * weights)
        state.running[tile] = total


@kernel
def add_seeds(state: Seeding, n_trials: int, stream: np.ndarray, seeds: np.ndarray, n_seeds: int) -> None:
    """Fill `seeds` from `n_seeds` on. Rejection makes up for the newest seed, which `nearest` does not count yet."""
    while n_seeds < len(seeds):
        n_drawn = as_index(0)
        _fetch(state, seeds[n_seeds - 1], n_drawn)
        for _ in range(_MAX_DRAWS * n_trials):
            quantile, share, stream[0] = draw(stream[0])
            row = row_at(state.weights, state.nearest, state.running, quantile)
            n_drawn += _fetch(state, row, n_drawn + 1) >= share * state.nearest[row]
            if n_drawn == n_trials:
                break
        _score(state)
        if n_drawn == n_trials:
            least = np.inf
            for point in range(1, n_trials + 1):
                cost = simd.sum_of(simd.load(state.costs, (point, 0), TILE))
                if cost < least or point == 1:
                    seeds[n_seeds], least = state.trials[point], cost
            n_seeds += 1


@kernel
def choose_seeds(
    distances: np.ndarray,
    candidates: np.ndarray,
    thresholds: np.ndarray,
    n_trials: int,
    weights: np.ndarray,
    nearest: np.ndarray,
    seeds: np.ndarray,
    n_seeds: int,
) -> int:
    """Add seeds from a pool of candidates, each the best of `n_trials`, and return the new count.

    The pool was drawn from `nearest` as it stood. A candidate counts only if its entry is still at least its
    threshold, a uniform share of the entry then, which makes it a draw from `nearest` as it stands now.
    """
    n = len(nearest)
    n_tried = 0
    best = 0
    least = np.inf
    for candidate in range(len(candidates)):
        if n_seeds == len(seeds) or nearest[candidates[candidate]] < thresholds[candidate]:
            continue
        total = simd.splat(0, np.float64, _LANES)
        for i in range(0, n, _LANES):
            lesser = simd.minimum(
                simd.load_clipped(distances, (candidate, i), _LANES), simd.load_clipped(nearest, i, _LANES)
            )
            total = simd.fma(simd.convert(lesser, np.float64), simd.load_clipped(weights, i, _LANES), total)
        cost = simd.sum_of(total)
        if cost < least:
            best, least = candidate, cost
        n_tried += 1
        if n_tried == n_trials:
            for i in range(0, n, _LANES):
                lesser = simd.minimum(
                    simd.load_clipped(distances, (best, i), _LANES), simd.load_clipped(nearest, i, _LANES)
                )
                simd.store_clipped(nearest, i, lesser)
            seeds[n_seeds] = candidates[best]
            n_seeds = n_seeds + 1
            n_tried = 0
            least = np.inf
    return n_seeds
