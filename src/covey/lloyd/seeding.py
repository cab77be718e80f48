"""Greedy k-means++ (Arthur and Vassilvitskii, 2007): each new centre is the best of a few drawn by squared distance.

Rows of few features are packed once, and then take a quick pass for each centre. Reading other rows costs more than
scoring them, so there one pass scores a pool of candidates for several centres. Both draw from distances that lag
behind and correct for that by rejection, so the seeds have the same distribution as in the paper.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from covey.core.row_kernels import UNDERFLOW, DenseRows
from covey.core.rows import fetch_rows
from covey.core.sampling import draw_indices
from covey.core.squared_distances import distance_dtype, squared_distances, work_for_distances
from covey.core.tile import PANEL, QUAD, TILE
from covey.jit.deadline import check_deadline
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.random_numbers import new_stream
from covey.jit.threads import BATCH_WORK, CALL_WORK
from covey.lloyd import bounds
from covey.lloyd.seeding_kernels import Seeding, add_seeds, choose_seeds, pack_rows

if TYPE_CHECKING:
    from covey.lloyd.memory import MemorySource

_PACKED_BYTES = 64 * 2**20  # beyond this, rows are packed only if that takes less memory than a pool would
_CACHED_BYTES = 2**19  # a pool's distances take this, or a fifth of the data's size if that is more
_MAX_POOL = 64
_MAX_ROUNDS = 5
_ROUNDING = 1e-10  # of the rows' squared norms: far above the squared rounding error of float32


def kmeans_plusplus(source: "MemorySource", k: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Return the seeds and the work that they took."""
    rows = source.rows
    n = source.shape[0]
    seeds = np.empty(k, np.intp)
    work = 0.0
    is_precise = False
    seeds[0] = rng.integers(n) if source.equal_weights else draw_indices(rows.weights, np.ones(n), 1, rng)[0]
    if _is_packed(source):
        assert isinstance(rows, DenseRows)
        tiles = pack(rows)
        work, cost = seed_tiles(tiles, seeds, rng)
        is_precise = cost > tiles.rounding
    if not is_precise:
        work += _seed_in_pools(source, seeds, _n_trials(k), rng)
    return fetch_rows(source.X, seeds), work


def seeding_work(source: "MemorySource", k: int) -> float:
    """Roughly what `kmeans_plusplus` takes."""
    n, d = source.shape
    return k * _tile_pass_work(n, d, k) if _is_packed(source) else work_for_distances(source.rows, k * _n_trials(k))


def _is_packed(source: "MemorySource") -> bool:
    n, d = source.shape
    return bounds.suits_hamerly(source.rows, 1) and (d <= PANEL or 4 * n * d <= _PACKED_BYTES)


def _tile_pass_work(n: int, d: int, k: int) -> float:
    return n * (0.3 + 0.08 * d) + (100 + 2 * d) * _n_trials(k)


def _n_trials(k: int) -> int:
    return 2 + int(math.log(k))


class Tiles(NamedTuple):
    """Dense rows in float32, as the filter sees them."""

    values: np.ndarray
    weights: np.ndarray  # they add up to 1, and are padded with zeros to whole tiles
    n_features: int
    rounding: float  # a cost below this may be mostly rounding error


def pack(rows: DenseRows) -> Tiles:
    n, d = rows.values.shape
    values = aligned_zeros(-(-n // TILE) * d + QUAD, TILE, np.float32)
    weights = np.zeros(round_up(n, TILE), np.float32)
    np.multiply(rows.weights, 1 / rows.weights.sum(), out=weights[:n])
    rounding = _ROUNDING * pack_rows(rows, values, weights) + UNDERFLOW
    return Tiles(values=values, weights=weights, n_features=d, rounding=rounding)


def seed_tiles(tiles: Tiles, seeds: np.ndarray, rng: np.random.Generator) -> tuple[float, float]:
    """Fill in the row numbers after the first. Return the work, and what the rows cost before the last seed."""
    n = len(tiles.weights)
    d = tiles.n_features
    n_trials = _n_trials(len(seeds))
    n_points = round_up(1 + n_trials, PANEL)
    nearest = np.full(n, np.inf, np.float32)  # rejects every draw until the first seed is counted
    state = Seeding(
        tiles=tiles.values,
        weights=tiles.weights,
        nearest=nearest,
        running=np.zeros(n // TILE),
        points=np.zeros((n_points, d), np.float32),
        trials=np.zeros(n_points, np.intp),
        costs=aligned_zeros(n_points, TILE, np.float32),
    )
    pass_work = _tile_pass_work(n, d, len(seeds))
    stream = new_stream(rng)
    at_once = int(BATCH_WORK / pass_work) + 1
    for n_seeds in range(1, len(seeds), at_once):
        check_deadline()
        add_seeds(state, n_trials, stream, seeds[: n_seeds + at_once], n_seeds)
    return 2 * CALL_WORK + (len(seeds) + 3) * pass_work, state.running[-1]


def _seed_in_pools(source: "MemorySource", seeds: np.ndarray, n_trials: int, rng: np.random.Generator) -> float:
    rows = source.rows
    n = source.shape[0]
    k = len(seeds)
    dtype = distance_dtype(source.rows)
    affordable = max(_CACHED_BYTES, rows.values.nbytes // 5) // (n * dtype.itemsize)
    max_size = max(round_up(n_trials, PANEL), min(affordable // PANEL * PANEL, _MAX_POOL))
    distances = np.empty((max_size, n), dtype)

    nearest = squared_distances(rows, fetch_rows(source.X, seeds[:1]), source.n_threads)[0]
    n_seeds = 1
    work = 0.0
    while n_seeds < k:
        check_deadline()
        size = min(max_size, round_up(n_trials * min(k - n_seeds + 1, n_seeds), PANEL))  # early seeds reject the most
        pool = draw_indices(rows.weights, nearest, size, rng)
        squared_distances(rows, fetch_rows(source.X, pool), source.n_threads, distances[:size])
        thresholds = rng.random(size) * nearest[pool]
        n_seeds = choose_seeds(distances, pool, thresholds, n_trials, rows.weights, nearest, seeds, n_seeds)
        work += 4 * CALL_WORK + work_for_distances(rows, size)
    return work


def kmeans_parallel(
    centres: np.ndarray,
    one_round: Callable[[np.ndarray], tuple[np.ndarray, float, float]],
    size: int,
    out_of_time: Callable[[], bool] = lambda: False,
) -> np.ndarray:
    """k-means|| (Bahmani and others, Scalable k-means++, 2012), from a few first centres.

    `one_round` samples `size` rows, favouring those far from the centres, and clusters them. It returns the new
    centres, the old ones' cost and the new ones'. Departures: a round takes many more than 2k rows, so one is mostly
    enough, and a row is weighted by one over its probability, which needs no further pass.
    """
    for _ in range(_MAX_ROUNDS):
        centres, cost_before, cost_after = one_round(centres)
        # A group that the sample missed holds about 1 / size of the cost that guided it. That must be negligible.
        if cost_before <= max(size / 1000, 30) * cost_after or out_of_time():
            break
    return centres
