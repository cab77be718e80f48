"""The k-means driver: plain restarts, or a search that starts on a summary when the rows are many."""

import math

import numpy as np

from covey.centres.cosine import has_direction, unit_rows
from covey.centres.kmeans_model import KMeansModel
from covey.centres.lloyd import lloyd
from covey.centres.nearest import nearest_labels
from covey.centres.plan import Fit, Plan
from covey.centres.starts import named_start
from covey.engine.memory import MemorySource
from covey.engine.rows import Matrix, largest_magnitude
from covey.search.budget import Budget
from covey.search.model import Search, Solution


def _starting_centres(source: MemorySource, plan: Plan) -> np.ndarray:
    if isinstance(plan.init, str):
        return named_start(source, plan.k, plan.init, plan.rng)
    centres = plan.init(plan.rng) if callable(plan.init) else plan.init
    return unit_rows(centres) if source.spherical else centres


def _restart(source: MemorySource, plan: Plan) -> Fit:
    budget, best = plan.budget(math.inf, source.true_cost), None
    budget.evaluation_limit = plan.n_restarts
    while best is None or not budget.exhausted:
        run = source.open(_starting_centres(source, plan))
        n_iter = lloyd(run, plan.max_iter, plan.tol * source.spread, budget.out_of_time)
        cost = run.measure()
        if best is None or cost < best.cost:
            best = Fit(run.centres, run.labels, cost, n_iter, budget.history, 0, int((run.sizes == 0).sum()))
        budget.spend(run.work, 1, cost)
    return best._replace(n_evaluations=budget.evaluations)


def default_work(source: MemorySource, k: int) -> float:
    return 3e6 + 100 * source.pass_work(k) + 5e4 * k


def _labelled(source: MemorySource, best: Solution, budget: Budget) -> Fit:
    run = source.open(best.centres, lasting=False)
    run.label_only()
    n_empty = int((np.bincount(run.labels, minlength=len(best.centres)) == 0).sum())
    return Fit(run.centres, run.labels, best.cost, best.n_iter, budget.history, budget.evaluations, n_empty)


def _search(source: MemorySource, plan: Plan, search: Search) -> Fit:
    budget = plan.budget(default_work(source, plan.k), source.true_cost)
    model = KMeansModel(source, plan.k, plan.max_iter, plan.tol, budget.out_of_time)
    starts = []
    if not (isinstance(plan.init, str) and plan.init == "k-means++"):
        starts.append(model.refine(_starting_centres(source, plan)))
        budget.spend(starts[0].work, 1, starts[0].cost)
    return _labelled(source, search.run(model, budget, plan.rng, starts)[0], budget)


def fit_kmeans(X: Matrix, weights: np.ndarray | None, plan: Plan, cosine: bool = False) -> Fit:
    """Cluster the rows. Under `cosine` the cost is the weighted sum of 1 - cosine, and centres have length 1."""
    kept = None if weights is None else weights > 0
    aimless_cost = 0.0
    if cosine:
        X = unit_rows(X)
        aimed = has_direction(X)
        aimless_cost = float((~aimed).sum() if weights is None else weights[~aimed].sum())
        kept = aimed if kept is None else kept & aimed
    rows = X
    if kept is not None and not kept.all():
        if kept.sum() < plan.k:
            cause = "have a weight above zero" + (" and are not all zeros" if cosine else "")
            raise ValueError(f"n_clusters={plan.k} needs as many rows, but only {kept.sum()} {cause}.")
        largest_magnitude(X)  # a bad value is named by its row in all of X
        rows, weights = X[kept], None if weights is None else weights[kept]

    given = plan.init if isinstance(plan.init, np.ndarray) and not cosine else None
    source = MemorySource(rows, weights, cosine, plan.n_threads, given)
    fit = _restart(source, plan) if plan.search is None or plan.k == 1 else _search(source, plan, plan.search)

    def true_cost(cost: float) -> float:
        return source.true_cost(cost) / (2 if cosine else 1) + aimless_cost

    return fit._replace(
        labels=fit.labels if rows is X else nearest_labels(X, fit.centres, plan.n_threads),
        cost=true_cost(fit.cost),
        history=[step._replace(cost=true_cost(step.cost)) for step in fit.history],
    )
