"""Greedy k-means++ (Arthur and Vassilvitskii, 2007): each new centre is the best of a few drawn by squared distance.

Narrow rows are packed once and then take a quick pass for each centre. Reading wide or sparse rows costs more than
scoring them, so there one pass scores a pool of candidates for several centres. Both draw from distances that lag
behind and correct for that by rejection, so the seeds have the same distribution as in the paper.
"""

import math

import numpy as np

from covey.engine import bounds
from covey.engine.distances import distance_dtype, squared_distances, work_for_distances
from covey.engine.memory import MemorySource
from covey.engine.rows import fetch_rows
from covey.engine.run import BATCH_WORK, CALL_WORK, draw_indices
from covey.kernels.chance import new_stream
from covey.kernels.machine import aligned_zeros, round_up
from covey.kernels.sampling import choose_seeds
from covey.kernels.seeding import Seeding, add_seeds, pack_rows
from covey.kernels.tile import PANEL, QUAD, TILE

_PACKED_BYTES = 64 * 2**20  # beyond this, rows are packed only if that takes less memory than a pool would
_CACHED_BYTES = 2**19  # a pool's distances take this, or a fifth of the data's size if that is more
_LARGEST_POOL = 64


def kmeans_plusplus(source: MemorySource, k: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Return the seeds and the work that they took."""
    rows, (n, d) = source.rows, source.shape
    seeds = np.empty(k, np.intp)
    seeds[:1] = draw_indices(rows.weights, np.ones(n, distance_dtype(rows)), 1, rng)
    packable = bounds.is_narrow(rows, 1) and (d <= PANEL or rows.values.nbytes <= _PACKED_BYTES)
    work = (_seed_packed if packable else _seed_in_pools)(source, seeds, 2 + int(math.log(k)), rng)
    return fetch_rows(source.X, seeds), work


def _seed_packed(source: MemorySource, seeds: np.ndarray, n_trials: int, rng: np.random.Generator) -> float:
    rows, (n, d), dtype = source.rows, source.shape, distance_dtype(source.rows)
    n_tiles, n_points = -(-n // TILE), round_up(1 + n_trials, PANEL)
    tiles, (weights, nearest) = aligned_zeros(n_tiles * d + QUAD, TILE, dtype), aligned_zeros(2, n_tiles * TILE, dtype)
    pack_rows(rows.values, rows.scale, np.zeros(d + QUAD, rows.values.dtype), tiles)
    weights[:n] = rows.weights / rows.weights.sum()  # so that no cost overflows
    nearest.fill(np.inf)  # rejects every draw until the first seed is counted
    trials = np.zeros((n_points, d), dtype), np.zeros(n_points, np.intp), aligned_zeros(n_points, TILE, dtype)
    state, stream = Seeding(tiles, weights, nearest, np.zeros(n_tiles), *trials), new_stream(rng)

    pass_work = n * dtype.itemsize * (0.08 + 0.03 * d) + 100 * n_trials
    at_once = int(BATCH_WORK / pass_work) + 1
    for n_seeds in range(1, len(seeds), at_once):
        add_seeds(state, n_trials, stream, seeds[: n_seeds + at_once], n_seeds)
    return 5 * CALL_WORK + (len(seeds) + 3) * pass_work


def _seed_in_pools(source: MemorySource, seeds: np.ndarray, n_trials: int, rng: np.random.Generator) -> float:
    rows, n, k, dtype = source.rows, source.shape[0], len(seeds), distance_dtype(source.rows)
    affordable = max(_CACHED_BYTES, rows.values.nbytes // 5) // (n * dtype.itemsize)
    most = max(round_up(n_trials, PANEL), min(affordable // PANEL * PANEL, _LARGEST_POOL))
    distances = np.empty((most, n), dtype)

    nearest = squared_distances(rows, fetch_rows(source.X, seeds[:1]), source.n_threads)[0]
    n_seeds, work = 1, 0.0
    while n_seeds < k:
        size = min(most, round_up(n_trials * min(k - n_seeds + 1, n_seeds), PANEL))  # early seeds reject the most
        pool = draw_indices(rows.weights, nearest, size, rng)
        squared_distances(rows, fetch_rows(source.X, pool), source.n_threads, distances[:size])
        thresholds = rng.random(size) * nearest[pool]
        n_seeds = choose_seeds(distances, pool, thresholds, n_trials, rows.weights, nearest, seeds, n_seeds)
        work += 4 * CALL_WORK + work_for_distances(rows, size)
    return work
