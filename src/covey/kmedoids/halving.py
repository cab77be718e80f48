"""Successive halving: score the candidates on growing samples, and the finalists on all rows.

After Baharav and Tse (2019). It finds the most promising swaps, and each cluster's most central row.
"""

from collections.abc import Callable

import numpy as np

from covey.centres.plan import Plan
from covey.core.sampling import draw_indices, sensitivity_sample
from covey.core.tile import TILE
from covey.jit.machine import round_up
from covey.jit.threads import map_in_threads
from covey.kmedoids.distances import BLOCK_VALUES, Distances, LazyDistances, assign_to_medoids
from covey.kmedoids.kernels import FIRST, LABEL, Medoids, score_swaps

_SAMPLED_PER_CLUSTER = 16
_THINNING = 8  # a round keeps one candidate in this many, and its sample grows as much
_FINAL_THINNING = 3
_CLUSTER_THINNING = 6


def _swap_changes(
    distances: Distances, medoids: Medoids, candidates: np.ndarray, n_threads: int, out_of_time: Callable[[], bool]
) -> np.ndarray:
    changes = np.full(len(candidates), np.inf)
    size = round_up(2 * BLOCK_VALUES // len(medoids.weights) + 1, TILE)

    def score(start: int) -> None:
        if not out_of_time():
            matrix, lines = distances.lines(candidates[start : start + size], 1)
            score_swaps(matrix, medoids, lines, np.empty(len(medoids.lines)), changes[start : start + size])

    map_in_threads(score, range(0, len(candidates), size), n_threads)
    return changes


def _first_sample_size(plan: Plan) -> float:
    return _SAMPLED_PER_CLUSTER * (plan.k + 2) * max(plan.effort, 1)


def is_sampled(distances: Distances, plan: Plan) -> bool:
    """Whether candidates are first scored on samples of the rows. Without a search they never are, as in PAM."""
    are_many = distances.n_rows > _THINNING * _first_sample_size(plan)
    return plan.search is not None and isinstance(distances, LazyDistances) and are_many


def promising_rows(
    distances: Distances, weights: np.ndarray, rows: np.ndarray, count: int, plan: Plan, out_of_time: Callable[[], bool]
) -> np.ndarray:
    """Up to `count` rows whose swaps for one of these medoids look best."""
    n = len(weights)
    candidates = np.flatnonzero(weights)
    medoids = assign_to_medoids(*distances.lines(rows, plan.n_threads), weights, plan.k)[0]
    if isinstance(distances, LazyDistances) and is_sampled(distances, plan):
        labels = medoids.near[LABEL, :n].astype(np.intp)
        size = _first_sample_size(plan)
        while 2 * size < n:
            sample, sample_weights = sensitivity_sample(weights, labels, medoids.near[FIRST, :n], size, plan.rng)
            to_sample = distances.against(sample)
            on_sample = assign_to_medoids(*to_sample.lines(rows, 1), sample_weights, plan.k)[0]
            changes = _swap_changes(to_sample, on_sample, candidates, plan.n_threads, out_of_time)
            ranked = candidates[np.unique(changes, return_index=True)[1]]  # copies of a row score alike
            candidates = ranked[: max(len(changes) // _THINNING, count)]
            if size > _first_sample_size(plan) and len(candidates) <= _FINAL_THINNING * count:
                return ranked[:count]
            size *= _THINNING
    return candidates[_swap_changes(distances, medoids, candidates, plan.n_threads, out_of_time).argsort()[:count]]


def _distance_sums(distances: LazyDistances, rows: np.ndarray, sample: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's weighted sum of distances to the sample."""
    metric, points, dtype, _ = distances
    sums = np.zeros(len(rows))
    width = min(len(sample), 4096)
    for left in range(0, len(sample), width):
        panel = points[sample[left : left + width]]
        height = BLOCK_VALUES // max(width, points.shape[1]) + 1
        for top in range(0, len(rows), height):
            block = metric.between(points[rows[top : top + height]], panel, dtype=dtype)
            sums[top : top + height] += np.einsum("ij,j->i", block, weights[left : left + width].astype(dtype))
    return sums


def most_central(distances: LazyDistances, members: np.ndarray, weights: np.ndarray, medoid: int, seed: int) -> int:
    """The member of a cluster that is nearest to the others, or nearly. It is never worse than `medoid`."""
    rng = np.random.default_rng(seed)
    fractions = weights[members] / weights[members].sum()
    candidates = members
    size = 64
    while size < len(members) and len(candidates) > 1:
        sample = members[draw_indices(fractions, np.ones(len(members)), size, rng)]
        sums = _distance_sums(distances, candidates, sample, np.ones(size))
        candidates = candidates[sums.argsort()[: len(candidates) // _CLUSTER_THINNING + 1]]
        size *= _CLUSTER_THINNING
    candidates = np.r_[medoid, candidates]
    return int(candidates[_distance_sums(distances, candidates, members, fractions).argmin()])
