"""Rows too many to score every swap: steps that centre each medoid, found on a sample, among all rows."""

from functools import partial

import numpy as np

from covey.centres.plan import Plan
from covey.core.sampling import draw_indices
from covey.jit.deadline import attempt
from covey.jit.threads import map_in_threads
from covey.kmedoids.distances import BLOCK_VALUES, Measured, nearest
from covey.search.budget import Budget

_FIRST_JUDGES, _THINNING = 64, 6


def _summed(distances: Measured, rows: np.ndarray, judges: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's weighted sum of distances to the judges."""
    metric, points, dtype, _ = distances
    sums, width = np.zeros(len(rows)), min(len(judges), 4096)
    for left in range(0, len(judges), width):
        panel, height = points[judges[left : left + width]], BLOCK_VALUES // max(width, points.shape[1]) + 1
        for top in range(0, len(rows), height):
            block = metric.between(points[rows[top : top + height]], panel, dtype=dtype)
            sums[top : top + height] += np.einsum("ij,j->i", block, weights[left : left + width].astype(dtype))
    return sums


def _most_central(distances: Measured, members: np.ndarray, weights: np.ndarray, medoid: int, seed: int) -> int:
    """Ever fewer members are judged on ever more, and the last few on all (after Baharav and Tse, 2019)."""
    rng, rivals, n_judges = np.random.default_rng(seed), members, _FIRST_JUDGES
    shares = weights[members] / weights[members].sum()
    while n_judges < len(members) and len(rivals) > 1:
        judges = members[draw_indices(shares, np.ones(len(members)), n_judges, rng)]
        sums = _summed(distances, rivals, judges, np.ones(n_judges))
        rivals, n_judges = rivals[sums.argsort()[: len(rivals) // _THINNING + 1]], n_judges * _THINNING
    rivals = np.r_[medoid, rivals]
    return int(rivals[_summed(distances, rivals, members, shares).argmin()])


def centre_medoids(distances: Measured, weights: np.ndarray, rows: np.ndarray, plan: Plan, budget: Budget) -> int:
    """Move each medoid in `rows` to its cluster's most central row while that pays. Returns the number of steps."""
    metric, points = distances.metric, distances.points
    cost = np.inf
    for n_iter in range(plan.max_iter):
        if budget.out_of_time():
            return n_iter
        labels, reaches = nearest(metric, points[rows], points, plan.n_threads)
        before, cost = cost, float(weights @ reaches)
        budget.spend(cost=cost)
        sizes = np.bincount(labels, minlength=plan.k)
        if cost > 0 and not sizes.all():
            rows[sizes.argmin()], cost = reaches.argmax(), np.inf
            continue
        if cost >= before * (1 - plan.tol) or cost == 0:
            return n_iter
        clusters = np.split(labels.argsort(kind="stable"), sizes.cumsum()[:-1])

        def centre(job: tuple[np.ndarray, int, int]) -> int:
            members, medoid, seed = job
            found = attempt(partial(_most_central, distances, members, weights, medoid, seed), budget.out_of_time)
            return medoid if found is None else found

        jobs = list(zip(clusters, rows, plan.rng.integers(2**63, size=plan.k), strict=True))
        rows[:] = map_in_threads(centre, jobs, 1 if callable(metric.name) else plan.n_threads)
    return plan.max_iter
