"""Greedy k-means++ (Arthur and Vassilvitskii, 2007): each new centre is the best of a few drawn by squared distance.

One pass scores a pool of candidates for several centres at once. Rejection then corrects for the centres chosen
since the pool was drawn, so the seeds have the same distribution as when they are drawn one by one.
"""

import math

import numpy as np

from covey.engine.distances import distance_dtype, squared_distances, work_for_distances
from covey.engine.memory import MemorySource
from covey.engine.rows import fetch_rows
from covey.engine.run import CALL_WORK, draw_indices
from covey.kernels.machine import round_up
from covey.kernels.sampling import choose_seeds
from covey.kernels.tile import PANEL

_CACHED_BYTES = 2**19  # a pool's distances take this, or a fifth of the data's size if that is more
_LARGEST_POOL = 64


def kmeans_plusplus(source: MemorySource, k: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Return the seeds and the work that they took."""
    rows, n, dtype = source.rows, source.shape[0], distance_dtype(source.rows)
    n_trials = 2 + int(math.log(k))
    affordable = max(_CACHED_BYTES, rows.values.nbytes // 5) // (n * dtype.itemsize)
    most = max(round_up(n_trials, PANEL), min(affordable // PANEL * PANEL, _LARGEST_POOL))
    distances = np.empty((most, n), dtype)

    seeds, n_seeds = np.empty(k, np.intp), 1
    seeds[:1] = draw_indices(rows.weights, np.ones(n, dtype), 1, rng)
    nearest = squared_distances(rows, fetch_rows(source.X, seeds[:1]), source.n_threads)[0]
    work = 0.0
    while n_seeds < k:
        size = min(most, round_up(n_trials * min(k - n_seeds + 1, n_seeds), PANEL))  # early seeds reject the most
        pool = draw_indices(rows.weights, nearest, size, rng)
        squared_distances(rows, fetch_rows(source.X, pool), source.n_threads, distances[:size])
        thresholds = rng.random(size) * nearest[pool]
        n_seeds = choose_seeds(distances, pool, thresholds, n_trials, rows.weights, nearest, seeds, n_seeds)
        work += 4 * CALL_WORK + work_for_distances(rows, size)
    return fetch_rows(source.X, seeds), work
