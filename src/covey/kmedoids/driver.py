"""K-medoids from start to finish: which distances to store, which rows to search, and the exact result."""

import math
from dataclasses import replace

import numpy as np

from covey.centres.driver import limit_work, merge_repeats, sample_rows
from covey.centres.plan import Fit, Interrupted, Plan
from covey.centres.time_limit import Sample, Workload, affordable_sample, with_reserve
from covey.core.rows import check_enough
from covey.core.sampling import N_PILOT_CENTRES
from covey.kmedoids.distances import Distances, Measured, Stored, nearest, nearest_line
from covey.kmedoids.many_rows import centre_medoids
from covey.kmedoids.scoring import is_sampled
from covey.kmedoids.swapping import Swapper
from covey.search.budget import Budget, Improvement

_ALWAYS_STORED, _STORED_PER_CLUSTER, _MOST_STORED = 3000, 200, 15_000  # rows
_DEAR_PAIR = 0.4  # work, above which a distance is stored and not measured again in each pass
_STORING_WORK = 2.0  # for each distance, and the first swaps that read it
_MOST_SORTED_CELLS = 2000
_SAMPLED_PER_CLUSTER = 5
_WORK_PER_ROW, _WORK_PER_ROW_AND_CLUSTER = 1000, 100
_SHARE_FOR_SAMPLE = 0.6
_MOST_BYTES = 2**33
_ROUNDING = 1e-6  # of a cost that was summed from float32 distances


def _most_stored(distances: Measured, plan: Plan) -> int:
    """Dear distances are stored, unless passes that judge on samples would measure fewer than the matrix holds."""
    most = _MOST_STORED if distances.work_per_pair > _DEAR_PAIR else _ALWAYS_STORED
    if is_sampled(distances, plan):
        return min(most, _ALWAYS_STORED + int(_STORED_PER_CLUSTER * plan.k * max(plan.effort, 1)))
    return most


def _searched_rows(distances: Measured, plan: Plan) -> tuple[int, int]:
    """The most rows that are searched as they are, and the size of the sample that stands in for more."""
    most, size = 30_000, 8000 if distances.work_per_pair > _DEAR_PAIR else 15_000
    if callable(distances.metric.name):
        most, size = 2000, 1000
    elif size <= _most_stored(distances, plan):  # a stored sample is much the quicker
        most = _MOST_STORED
    return max(most, 2 * _SAMPLED_PER_CLUSTER * plan.k), max(size, _SAMPLED_PER_CLUSTER * plan.k)


def _workload(distances: Measured, plan: Plan) -> Workload:
    n, each = distances.n_rows, distances.work_per_pair + _STORING_WORK

    def first_solution(size: int) -> float:
        most, n_sampled = _searched_rows(distances, plan)
        scouting = 0.0
        if size > most:
            scouting = size * N_PILOT_CENTRES * each
            size = n_sampled
        n_lines = size if size <= _most_stored(distances, plan) else 400 + 20 * plan.k  # two pools and a start
        return scouting + size * (n_lines * each + 10 * plan.k)

    return Workload(n, n * (distances.points.shape[1] + plan.k * each), first_solution)


def _sample(distances: Measured, weights: np.ndarray, plan: Plan) -> Sample | None:
    """The rows to search, unless that is all of them."""
    most, size = _searched_rows(distances, plan)
    hurried = affordable_sample(_workload(distances, plan), weights, plan)
    if hurried is not None and len(hurried.rows) <= most:
        return hurried
    if len(weights) <= most:
        return None
    points = distances.points
    if hurried is not None:
        points, weights = points[hurried.rows], hurried.weights
    picks, shares = sample_rows(distances.metric, points, weights, size, plan.rng, plan.n_threads)
    return Sample(picks if hurried is None else hurried.rows[picks], shares, plan)


def _kept_rows(distances: Distances, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that matter, and their weights. A small table is sorted, and its repeats are merged."""
    if isinstance(distances, Stored):
        return np.arange(len(weights)), weights
    rows = np.flatnonzero(weights)
    if len(rows) * distances.points.shape[1] > _MOST_SORTED_CELLS:
        return rows, weights[rows]
    firsts, counts = merge_repeats(distances.points[rows], weights[rows])
    return rows[firsts], counts


def _swapper(distances: Distances, weights: np.ndarray, plan: Plan, budget: Budget) -> Swapper:
    n = len(weights)
    if isinstance(distances, Stored):
        if isinstance(plan.init, np.ndarray):
            candidates = np.flatnonzero(weights)
            plan = replace(plan, init=candidates[distances.matrix[np.ix_(candidates, plan.init)].argmin(axis=0)])
    else:
        metric, points = distances.metric, distances.points
        if (needed := 4 * n * min(n, 16 * plan.k)) > _MOST_BYTES:
            raise ValueError(
                f"n_clusters={plan.k:,} would need {needed / 1e9:.0f} GB of distances. Use fewer, or KMeans."
            )
        if isinstance(plan.init, np.ndarray):
            plan = replace(plan, init=nearest(metric, points, plan.init, plan.n_threads)[0].astype(np.intp))
        if n <= _most_stored(distances, plan):
            distances = distances.stored(plan.n_threads)
    per_row = _WORK_PER_ROW + _WORK_PER_ROW_AND_CLUSTER * plan.k if is_sampled(distances, plan) else n
    limit_work(budget, plan, 1e5 + 0.7 * n * per_row)  # in step with what a pass takes
    return Swapper(distances, weights, plan, budget)


def _distinct(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give a medoid that repeats another, as when rows are too few, a row of its own."""
    if len(set(rows.tolist())) < len(rows):
        repeats = np.setdiff1d(np.arange(len(rows)), np.unique(rows, return_index=True)[1])
        rows[repeats] = np.setdiff1d(np.flatnonzero(weights), rows)[: len(repeats)]
    return rows


def _exact_history(budget: Budget, cost: float) -> list[Improvement]:
    higher = [step for step in budget.history if step.cost > cost * (1 + _ROUNDING)]
    reached = [*budget.history[len(higher) :], Improvement(budget.seconds, budget.evaluations, cost)][0]
    return [*higher, reached._replace(cost=cost)]


def fit_kmedoids(distances: Distances, weights: np.ndarray | None, plan: Plan) -> Fit:
    """The fit's centres are row numbers. The plan's starts are too if distances are stored, and else are points."""
    if isinstance(distances, Measured):
        plan = with_reserve(plan, _workload(distances, plan).one_pass)
    budget = plan.budget(math.inf)
    weights = np.ones(distances.n_rows) if weights is None else weights
    check_enough(int(np.count_nonzero(weights)), plan.k, spherical=False)
    kept, counts = _kept_rows(distances, weights)
    is_whole = isinstance(distances, Stored) or (len(kept) == len(weights) and (np.diff(kept) == 1).all())
    working = distances if isinstance(distances, Stored) or is_whole else distances.take(kept)

    def fit_of(rows: np.ndarray, n_iter: int) -> Fit:
        rows = _distinct(kept[rows], weights)
        if isinstance(distances, Stored):
            labels, reaches = nearest_line(distances.matrix, rows)
        else:
            labels, reaches = nearest(distances.metric, distances.points[rows], distances.points, plan.n_threads)
        cost, n_empty = float((weights * reaches).sum()), plan.k - np.count_nonzero(np.bincount(labels, weights))
        return Fit(rows, labels, cost, n_iter, _exact_history(budget, cost), budget.evaluations, int(n_empty))

    sample, rows = None, None
    if isinstance(working, Measured) and (drawn := _sample(working, counts, plan)) is not None:
        sample = drawn.rows
        part = budget.part(_SHARE_FOR_SAMPLE)
        swapper = _swapper(working.take(sample), drawn.weights, drawn.plan, part)
    else:
        swapper = _swapper(working, counts, plan, budget)
    try:
        found, n_iter = swapper.run()
        if sample is None or isinstance(working, Stored):
            return fit_of(found, n_iter)
        budget.absorb(part)
        rows = sample[found]
        return fit_of(rows, centre_medoids(working, counts, rows, plan, budget))
    except KeyboardInterrupt:
        if swapper.best is None:
            raise
        if rows is None:
            rows = swapper.best.rows if sample is None else sample[swapper.best.rows]
        raise Interrupted(fit_of(rows, swapper.best.n_iter)) from None
