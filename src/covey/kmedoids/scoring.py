"""Passes that score each candidate's best swap against one set of medoids."""

from collections.abc import Callable

import numpy as np

from covey.centres.plan import Plan
from covey.core.sampling import sensitivity_sample
from covey.core.tile import TILE
from covey.jit.machine import round_up
from covey.jit.threads import map_in_threads
from covey.kmedoids.distances import BLOCK_VALUES, Distances, Measured, assigned
from covey.kmedoids.kernels import FIRST, LABEL, Medoids, score_swaps

_JUDGES_PER_CLUSTER = 16
_THINNING, _FINAL_THINNING = 8, 3


def _changes(
    distances: Distances, medoids: Medoids, candidates: np.ndarray, n_threads: int, out_of_time: Callable[[], bool]
) -> np.ndarray:
    changes, size = np.full(len(candidates), np.inf), round_up(2 * BLOCK_VALUES // len(medoids.weights) + 1, TILE)

    def score(start: int) -> None:
        if not out_of_time():
            matrix, lines = distances.lines(candidates[start : start + size], 1)
            score_swaps(matrix, medoids, lines, np.empty(len(medoids.lines)), changes[start : start + size])

    map_in_threads(score, range(0, len(candidates), size), n_threads)
    return changes


def _first_judges(plan: Plan) -> float:
    return _JUDGES_PER_CLUSTER * (plan.k + 2) * max(plan.effort, 1)


def is_sampled(distances: Distances, plan: Plan) -> bool:
    """Whether candidates are first judged on samples of the rows. Without a search they never are, as in PAM."""
    are_many = distances.n_rows > _THINNING * _first_judges(plan)
    return plan.search is not None and isinstance(distances, Measured) and are_many


def promising_rows(
    distances: Distances, weights: np.ndarray, rows: np.ndarray, count: int, plan: Plan, out_of_time: Callable[[], bool]
) -> np.ndarray:
    """Up to `count` rows whose swaps for one of these medoids look best.

    Ever fewer candidates are judged on ever larger samples (after Baharav and Tse, 2019), or else all on all rows.
    """
    n, candidates = len(weights), np.flatnonzero(weights)
    medoids = assigned(*distances.lines(rows, plan.n_threads), weights, plan.k)[0]
    if isinstance(distances, Measured) and is_sampled(distances, plan):
        labels, reaches = medoids.near[LABEL, :n].astype(np.intp), medoids.near[FIRST, :n]
        n_judges = _first_judges(plan)
        while 2 * n_judges < n:
            judges, shares = sensitivity_sample(weights, labels, reaches, n_judges, plan.rng)
            sample = distances.seen_from(judges)
            judged = assigned(*sample.lines(rows, 1), shares, plan.k)[0]
            changes = _changes(sample, judged, candidates, plan.n_threads, out_of_time)
            ranked = candidates[np.unique(changes, return_index=True)[1]]  # copies of a row score alike
            candidates = ranked[: max(len(changes) // _THINNING, count)]
            if n_judges > _first_judges(plan) and len(candidates) <= _FINAL_THINNING * count:
                return ranked[:count]
            n_judges *= _THINNING
    return candidates[_changes(distances, medoids, candidates, plan.n_threads, out_of_time).argsort()[:count]]
