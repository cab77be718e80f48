"""The k-means driver: plain restarts, or a search that starts on a summary or a sample when the rows are many."""

import math
from collections.abc import Callable
from functools import partial
from typing import cast

import numpy as np

from covey.centres.driver import best_of_restarts
from covey.centres.plan import Fit, Interrupted, Plan, finished
from covey.centres.starts import named_start
from covey.centres.time_limit import Sample, Workload, fit_in_time, start_in_time
from covey.core.rows import Matrix, active_rows, check_enough, unit_rows
from covey.kmeans.search import first_solution_work, search_rows
from covey.lloyd.loop import lloyd
from covey.lloyd.memory import MemorySource
from covey.lloyd.nearest import nearest_labels
from covey.lloyd.protocol import Resident, Source
from covey.lloyd.sharded import ShardedSource
from covey.search.model import Search

_SAMPLE_BYTES = 256 * 2**20
_SAMPLE_SHARE_OF_TIME = 0.6
_BATCH_SHARE = 0.01  # of a time limit, between two looks at the clock
_SAMPLE_EFFORT = 2  # searching the sample is cheap beside the exact passes
_FINISH = 0.1  # times `tol`: exact passes end when a step's shifts lower the cost by no more than this share


def _starting_centres(source: Source, plan: Plan) -> np.ndarray:
    def start() -> np.ndarray:
        if isinstance(plan.init, str):
            return named_start(source, plan.k, plan.init, plan.rng)
        centres = plan.init(plan.rng) if callable(plan.init) else plan.init
        return unit_rows(centres) if source.spherical else centres

    return start_in_time(start, lambda: source.draw(plan.k, plan.rng), plan)


def _restart(source: Source, plan: Plan) -> Fit:
    budget = plan.budget(math.inf, source.true_cost)
    budget.evaluation_limit = plan.n_restarts

    def descend() -> Fit:
        run = source.open(_starting_centres(source, plan))
        n_iter = lloyd(run, plan.max_iter, plan.tol * source.spread, budget.out_of_time)
        cost = run.measure()
        budget.spend(run.work, 1, cost)
        return Fit(run.centres, run.labels, cost, n_iter, budget.history, 0, sizes=run.sizes)

    return best_of_restarts(descend, budget)


def _search(source: Resident, plan: Plan, search: Search) -> Fit:
    makes_own = isinstance(plan.init, str) and plan.init == "k-means++"
    return search_rows(source, plan, search, [] if makes_own else [_starting_centres(source, plan)])


def _sample_size(source: ShardedSource, plan: Plan) -> int:
    """A thousand rows for each cluster put its centre within about 0.1% of its best cost."""
    (n, d), k = source.shape, plan.k
    return int(max(min(1000 * max(k, 250), _SAMPLE_BYTES / (d * source.dtype.itemsize), n / 4), 40 * k))


def _search_sample(source: ShardedSource, plan: Plan) -> Fit:
    """Search on a weighted sample, and finish with exact passes."""
    budget, size = plan.budget(math.inf, source.true_cost), _sample_size(source, plan)
    on_sample = plan.for_sample(source.shape[1], _SAMPLE_EFFORT)

    def solve(sample: Resident) -> tuple[np.ndarray, float]:
        try:
            fit = _fit_in_time(sample, on_sample.within(_SAMPLE_SHARE_OF_TIME))
        except Interrupted:
            raise KeyboardInterrupt from None  # its labels are the sample's
        budget.spend(evaluations=fit.n_evaluations)
        return fit.centres, sample.true_cost(fit.cost)

    centres, mean_cost = source.solve_on_sample(plan.k, size, solve, plan.rng, budget.out_of_time)
    run, tolerance = source.open(centres), _FINISH * plan.tol / plan.effort * plan.k * mean_cost
    n_iter = lloyd(run, plan.max_iter, tolerance, budget.out_of_time)
    budget.spend(evaluations=1, cost=run.measure())
    return Fit(run.centres, run.labels, run.measure(), n_iter, budget.history, budget.evaluations, sizes=run.sizes)


def _fit(source: Source, plan: Plan) -> Fit:
    if plan.search is None or plan.k == 1:
        return _restart(source, plan)
    if isinstance(source, ShardedSource):
        return _search_sample(source, plan)
    return _search(cast(Resident, source), plan, plan.search)


def _fit_in_time(source: Source, plan: Plan) -> Fit:
    if plan.time_limit is None or not isinstance(source, MemorySource):
        return _fit(source, plan)
    source = source.with_batches(_BATCH_SHARE * 1e9 * plan.time_limit)

    def fit_sample(sample: Sample) -> Fit:
        return _fit(source.subset(source.X[sample.rows], sample.weights), sample.plan.for_sample(source.shape[1], 1))

    workload = Workload(source.shape[0], source.pass_work(plan.k), partial(first_solution_work, source, plan))
    weights = None if source.equal_weights else source.rows.weights
    return fit_in_time(partial(_fit, source), fit_sample, workload, weights, plan)


def fit_source(source: Source, plan: Plan, true_cost: Callable[[float], float]) -> Fit:
    """Cluster rows wherever they live. `true_cost` turns the source's costs into those to report."""

    def in_true_costs(fit: Fit) -> Fit:
        history = [step._replace(cost=true_cost(step.cost)) for step in fit.history]
        return fit._replace(cost=true_cost(fit.cost), history=history, n_empty=int((fit.sizes == 0).sum()))

    return finished(lambda: _fit_in_time(source, plan), in_true_costs)


def fit_kmeans(X: Matrix, weights: np.ndarray | None, plan: Plan, cosine: bool = False) -> Fit:
    """Cluster the rows. Under `cosine` the cost is the weighted sum of 1 - cosine, and centres have length 1."""
    rows = active_rows(X, weights, cosine)
    check_enough(rows.X.shape[0], plan.k, cosine)
    given = plan.init if isinstance(plan.init, np.ndarray) and not cosine else None
    source = MemorySource(rows.X, rows.weights, cosine, plan.n_threads, given)

    def true_cost(cost: float) -> float:
        return (source.true_cost(cost) + rows.inactive_cost) / (2 if cosine else 1)

    def for_every_row(fit: Fit) -> Fit:
        labels = fit.labels if rows.X is rows.all_rows else nearest_labels(rows.all_rows, fit.centres, plan.n_threads)
        return fit._replace(labels=labels, sizes=fit.sizes * source.weight_unit)

    return finished(lambda: fit_source(source, plan, true_cost), for_every_row)
