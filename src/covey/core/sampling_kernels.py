"""Drawing rows in proportion to their weighted scores, and the greedy choice of k-means++."""

import numpy as np

from covey.jit import simd
from covey.jit.compiler import helper, kernel

_LANES = 16
_BLOCK = 64


@helper
def _weighted_sum(weights: np.ndarray, scores: np.ndarray, start: int, stop: int) -> float:
    total = simd.splat(0, np.float64, _LANES)
    for i in range(start, stop, _LANES):
        score = simd.convert(simd.load_clipped(scores, i, _LANES), np.float64)
        total = simd.fma(score, simd.load_clipped(weights, i, _LANES), total)
    return simd.sum_of(total)


@kernel
def draw_rows(weights: np.ndarray, scores: np.ndarray, quantiles: np.ndarray, out: np.ndarray) -> None:
    """Find the rows at the ascending `quantiles` of the weighted scores. If all are zero, every draw is row 0."""
    n = len(scores)
    total, passed, n_drawn, last = _weighted_sum(weights, scores, 0, n), 0.0, 0, 0
    for start in range(0, n, _BLOCK):
        stop = min(start + _BLOCK, n)
        after = passed + _weighted_sum(weights, scores, start, stop)
        if n_drawn < len(out) and quantiles[n_drawn] * total < after:
            for i in range(start, stop):
                passed += weights[i] * scores[i]
                while n_drawn < len(out) and quantiles[n_drawn] * total < passed:
                    out[n_drawn] = last = i
                    n_drawn += 1
        passed = after
    for at in range(n_drawn, len(out)):
        out[at] = last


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
    n, n_tried, best, least = len(nearest), 0, 0, np.inf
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
            n_seeds, n_tried, least = n_seeds + 1, 0, np.inf
    return n_seeds
