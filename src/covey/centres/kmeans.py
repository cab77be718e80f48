"""The k-means driver: plain restarts, or a search that starts on a summary or a sample when the rows are many."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from covey.centres.kmeans_model import KMeansModel
from covey.centres.lloyd import lloyd
from covey.centres.nearest import nearest_labels
from covey.centres.plan import Fit, Interrupted, Plan
from covey.centres.starts import named_start
from covey.centres.summary import summarise, summary_size
from covey.engine.cosine import unit_rows
from covey.engine.counted import check_enough, counted
from covey.engine.memory import MemorySource
from covey.engine.protocol import Resident, Source
from covey.engine.rows import Matrix
from covey.engine.sharded import ShardedSource
from covey.search.budget import Budget
from covey.search.model import Search, Solution

_PROMOTED = 3  # solutions for the summary that are refined on all rows
_SAMPLE_BYTES = 256 * 2**20
_SAMPLE_SHARE_OF_TIME = 0.6
_FINISH = 3  # times `tol`: exact passes end when a step's shifts lower the cost by no more than this share


def _starting_centres(source: Source, plan: Plan) -> np.ndarray:
    if isinstance(plan.init, str):
        return named_start(source, plan.k, plan.init, plan.rng)
    centres = plan.init(plan.rng) if callable(plan.init) else plan.init
    return unit_rows(centres) if source.spherical else centres


def _restart(source: Source, plan: Plan) -> Fit:
    budget, best = plan.budget(math.inf, source.true_cost), None
    budget.evaluation_limit = plan.n_restarts
    while best is None or not budget.exhausted:
        run = source.open(_starting_centres(source, plan))
        n_iter = lloyd(run, plan.max_iter, plan.tol * source.spread, budget.out_of_time)
        cost = run.measure()
        if best is None or cost < best.cost:
            best = Fit(run.centres, run.labels, cost, n_iter, budget.history, 0, sizes=run.sizes)
        budget.spend(run.work, 1, cost)
    return best._replace(n_evaluations=budget.evaluations)


def _search_summary(source: Resident, plan: Plan, search: Search, budget: Budget) -> list[Solution]:
    """The best solutions for a summary of the rows, or none if the rows are too few to need one."""
    affordable = budget.time_limit * 1e9 * source.n_threads / 4
    size = summary_size(source, plan.k, affordable)
    if not size or getattr(search, "counts_generations", False):  # a published run sees the rows themselves
        return []
    summary, work = summarise(source, size, plan.rng)
    budget.spend(work)
    if summary.shape[0] < plan.k:
        return []
    part = budget.part(0.6)
    part.work_limit = min(part.work_limit, 3 * summary.default_work(plan.k))
    solutions = search.run(KMeansModel(summary, plan.k, plan.max_iter, plan.tol, part.out_of_time), part, plan.rng, [])
    budget.absorb(part)
    return solutions


def _fit_of(source: Resident, model: KMeansModel, best: Solution, budget: Budget) -> Fit:
    if model.best is not None and model.best[0] is best:
        _, labels, sizes = model.best
    else:
        run = source.open(best.centres, lasting=False)
        run.relabel()
        labels, sizes = run.labels, run.sizes
    return Fit(best.centres, labels, best.cost, best.n_iter, budget.history, budget.evaluations, sizes=sizes)


def _search(source: Resident, plan: Plan, search: Search) -> Fit:
    budget = plan.budget(source.default_work(plan.k), source.true_cost)
    model = KMeansModel(source, plan.k, plan.max_iter, plan.tol, budget.out_of_time)
    try:
        given = [] if isinstance(plan.init, str) and plan.init == "k-means++" else [_starting_centres(source, plan)]
        promoted = [solution.centres for solution in _search_summary(source, plan, search, budget)[:_PROMOTED]]
        starts: list[Solution] = []
        for centres in given + promoted:
            if len(starts) > len(given) and budget.share_spent + starts[-1].work / budget.work_limit > 1:
                break
            starts.append(model.refine(centres))
            budget.spend(starts[-1].work, 1, starts[-1].cost)
        return _fit_of(source, model, search.run(model, budget, plan.rng, starts)[0], budget)
    except KeyboardInterrupt:
        if model.best is None:
            raise
        budget.record(model.best[0].cost)
        raise Interrupted(_fit_of(source, model, model.best[0], budget)) from None


def _sample_size(source: ShardedSource, plan: Plan) -> int:
    """A thousand rows for each cluster put its centre within about 0.1% of its best cost."""
    (n, d), k = source.shape, plan.k
    return int(max(min(1000 * max(k, 100), _SAMPLE_BYTES / (d * source.dtype.itemsize), n / 8), 40 * k))


def _search_sample(source: ShardedSource, plan: Plan, search: Search) -> Fit:
    """Search on a weighted sample, and finish with exact passes."""
    budget = plan.budget(math.inf, source.true_cost)

    def solve(sample: Resident) -> tuple[np.ndarray, float]:
        seconds = max(_SAMPLE_SHARE_OF_TIME * (budget.time_limit - budget.seconds), 1e-3)
        try:
            fit = _search(sample, replace(plan, time_limit=plan.time_limit and seconds), search)
        except Interrupted:
            raise KeyboardInterrupt from None  # its labels are the sample's
        budget.spend(evaluations=fit.n_evaluations)
        return fit.centres, sample.true_cost(fit.cost)

    centres, mean_cost = source.solve_on_sample(plan.k, _sample_size(source, plan), solve, plan.rng)
    run, tolerance = source.open(centres), _FINISH * plan.tol / plan.effort * plan.k * mean_cost
    n_iter = lloyd(run, plan.max_iter, tolerance, budget.out_of_time)
    budget.spend(evaluations=1, cost=run.measure())
    return Fit(run.centres, run.labels, run.measure(), n_iter, budget.history, budget.evaluations, sizes=run.sizes)


def fit_source(source: Source, plan: Plan, true_cost: Callable[[float], float]) -> Fit:
    """Cluster rows wherever they live. `true_cost` turns the source's costs into those to report."""
    if plan.search is None or plan.k == 1:
        fit = _restart(source, plan)
    elif isinstance(source, ShardedSource):
        fit = _search_sample(source, plan, plan.search)
    else:
        fit = _search(cast(Resident, source), plan, plan.search)
    history = [step._replace(cost=true_cost(step.cost)) for step in fit.history]
    return fit._replace(cost=true_cost(fit.cost), history=history, n_empty=int((fit.sizes == 0).sum()))


def fit_kmeans(X: Matrix, weights: np.ndarray | None, plan: Plan, cosine: bool = False) -> Fit:
    """Cluster the rows. Under `cosine` the cost is the weighted sum of 1 - cosine, and centres have length 1."""
    rows = counted(X, weights, cosine)
    check_enough(rows.X.shape[0], plan.k, cosine)
    given = plan.init if isinstance(plan.init, np.ndarray) and not cosine else None
    source = MemorySource(rows.X, rows.weights, cosine, plan.n_threads, given)
    fit = fit_source(source, plan, lambda cost: (source.true_cost(cost) + rows.cost_of_others) / (2 if cosine else 1))
    labels = fit.labels if rows.X is rows.every_row else nearest_labels(rows.every_row, fit.centres, plan.n_threads)
    return fit._replace(labels=labels, sizes=fit.sizes * source.weight_unit)
