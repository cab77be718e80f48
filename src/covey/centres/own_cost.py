"""Centres under a cost that the user supplies."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from covey.centres.driving import counted_rows, run_search
from covey.centres.manhattan import SortedColumns
from covey.centres.nearest import nearest_labels
from covey.centres.plan import Fit, Interrupted, Plan
from covey.centres.scoring import data_range
from covey.engine.memory import MemorySource
from covey.engine.rows import read_only
from covey.engine.run import MemoryRun, draw_indices
from covey.engine.seeding import kmeans_plusplus
from covey.search.budget import Budget
from covey.search.hybrid import HybridSearch
from covey.search.matched import crossed
from covey.search.model import Solution
from covey.search.objective import guarded_costs
from covey.search.trial import Problem, Trial

_CALL = 1e6  # the work of one call of the cost. Its true time is unknown, so budgets here count calls
_SHARE_FOR_SEARCH = 0.6


class OwnCostModel:
    """See `Model`. The cost has no formula for a best centre, so the usual ones are tried and kept while they help.

    Every call of the cost goes through `record`, which therefore holds the best centres and the true counts.
    """

    n_parallel = 1

    def __init__(self, source: MemorySource, record: Trial, plan: Plan) -> None:
        self._source, self._record, self._plan, self.k = source, record, plan, plan.k
        self._columns = SortedColumns(source.X, source.rows.weights, source.n_threads)

    def problem(self) -> Problem:
        return replace(self._record.problem, costs=self._record.score)

    def seeds(self, count: int, rng: np.random.Generator) -> np.ndarray:
        seeds = kmeans_plusplus(self._source, min(count, self._source.shape[0]), rng)[0]
        return np.resize(seeds, (count, seeds.shape[1]))

    def found(self, rng: np.random.Generator) -> Solution:
        return self.refine(self.seeds(self.k, rng))

    def recombine(self, mother: Solution, father: Solution, rng: np.random.Generator) -> Solution:
        return self.refine(crossed(mother.centres, father.centres, 0.5, rng))

    def mutate(self, parent: Solution, rng: np.random.Generator) -> Solution:
        centres, distances = parent.centres.copy(), _measured(self._source, parent.centres).squared_distances
        scores = distances if distances.any() and rng.random() < 0.7 else np.ones_like(distances)
        centres[rng.integers(len(centres))] = self._source.X[draw_indices(self._source.rows.weights, scores, 1, rng)[0]]
        return self.refine(centres)

    def refine(self, centres: np.ndarray) -> Solution:
        began, centres = self._record.budget.evaluations, centres.astype(np.float64)
        cost, n_iter, moves = self._cost_of(centres), 0, [self._means, self._medians, self._geometric_medians]
        while moves and n_iter < self._plan.max_iter and not self._record.budget.out_of_time():
            moved, n_iter = moves[0](_measured(self._source, centres)), n_iter + 1
            before, after = cost, cost if np.array_equal(moved, centres) else self._cost_of(moved)
            if after < before:
                centres, cost = moved, after
            if not (after < before and before - after >= self._plan.tol * abs(after)):
                moves.pop(0)
        return Solution(centres, cost, _CALL * (self._record.budget.evaluations - began), n_iter)

    def _cost_of(self, centres: np.ndarray) -> float:
        return self._record.score(centres.reshape(1, -1)).item()

    def _means(self, run: MemoryRun, pulls: np.ndarray | float = 1.0) -> np.ndarray:
        X, weights, centres = self._source.X, self._source.rows.weights * pulls, run.centres.copy()
        sizes = np.bincount(run.labels, weights, len(centres))
        shares = sp.csc_array((weights / sizes[run.labels], run.labels, np.arange(len(X) + 1)), (len(centres), len(X)))
        centres[sizes > 0] = (shares @ X)[sizes > 0]
        return centres

    def _medians(self, run: MemoryRun) -> np.ndarray:
        sizes = np.bincount(run.labels, self._source.rows.weights, self.k)
        return self._columns.medians(run.labels.astype(np.int32), sizes, run.centres)

    def _geometric_medians(self, run: MemoryRun) -> np.ndarray:
        """One step of Weiszfeld's iteration."""
        distances = np.sqrt(run.squared_distances)
        return self._means(run, 1 / np.maximum(distances / (distances.mean() or 1), 1e-3))


def _measured(source: MemorySource, centres: np.ndarray) -> MemoryRun:
    run = source.open(centres, lasting=False)
    run.label_only()
    run.measure()
    return run


def fit_own_cost(X: np.ndarray, weights: np.ndarray | None, plan: Plan, cost: Callable[..., float] | None) -> Fit:
    """Search for the centres of least cost. Without a `cost`, that is the sum of Euclidean distances."""
    rows, counts = counted_rows(X.astype(np.float64, copy=False), weights, plan.k)
    given = plan.init if isinstance(plan.init, np.ndarray) else None
    source, shape = MemorySource(rows, counts, n_threads=plan.n_threads, far_points=given), (plan.k, X.shape[1])
    view, extras = read_only(X), {} if weights is None else {"sample_weight": read_only(weights)}

    def cost_of(member: np.ndarray) -> float:
        if cost is not None:
            return cost(view, member.reshape(shape), **extras)
        distances = np.sqrt(_measured(source, member.reshape(shape)).squared_distances) / source.rows.scale
        return float((counts * distances).sum())

    calls = Budget(seconds=plan.time_limit or math.inf)
    record = Trial(Problem(guarded_costs(cost_of, False, calls), data_range(rows, plan.k)), calls)
    model = OwnCostModel(source, record, plan)
    n_calls = math.ceil(plan.effort * min(max(300, 2e9 / (rows.size * plan.k)), 2000 + 500 * plan.k))
    budget = plan.budget(_CALL * n_calls / plan.effort)

    def fit_of(n_iter: int) -> Fit:
        centres = record.best.reshape(shape)
        labels, n_empty = nearest_labels(X, centres, plan.n_threads), max(0, plan.k - len(rows))
        return Fit(centres, labels, record.cost, n_iter, calls.history, calls.evaluations, n_empty)

    try:
        solutions = run_search(model, rows, model.seeds, plan, budget.part(_SHARE_FOR_SEARCH))
        if getattr(plan.search, "refines", True):
            _finish(record, plan, n_calls)
    except KeyboardInterrupt:
        if record.cost == math.inf:
            raise
        raise Interrupted(fit_of(0)) from None
    if record.cost == math.inf:
        raise ValueError("The cost was NaN or infinite for every set of centres that was tried.")
    return fit_of(solutions[0].n_iter)


def _finish(record: Trial, plan: Plan, n_calls: int) -> None:
    """Reach what means and medians cannot: by gradient, and then by a swarm, which copes with kinks and steps."""
    calls = record.budget
    if plan.time_limit is None:
        calls.evaluation_limit = calls.evaluations + math.ceil((1 - _SHARE_FOR_SEARCH) * n_calls)
    record.descend()
    if plan.search is not None and not calls.exhausted:
        sizes = np.r_[0, np.geomspace(1e-4, 0.1, 19)][:, None] * np.ptp(record.problem.box, axis=0)
        starts = record.best + sizes * plan.rng.normal(size=sizes.shape)
        HybridSearch(len(starts)).solve(Problem(record.score, record.problem.box, starts), calls.part(1), plan.rng)
