"""Centres under a cost that the user supplies."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from covey.centres.driver import run_search
from covey.centres.means import label_means
from covey.centres.plan import Fit, Interrupted, Plan
from covey.centres.scoring import data_range
from covey.centroid.weber import WeberModel, fit_from_weber, towards_medians, weighted_source
from covey.constructive.driver import measured
from covey.core.rows import read_only
from covey.jit.deadline import attempt
from covey.kmedians.manhattan import SortedColumns
from covey.lloyd.memory import MemoryRun, MemorySource
from covey.lloyd.nearest import nearest_labels
from covey.search.budget import Budget
from covey.search.hybrid import HybridSearch
from covey.search.model import Problem, Solution
from covey.search.objective import guarded_costs
from covey.search.population import Trial

_CALL = 1e6  # the work of one call of the cost. Its true time is unknown, so budgets here count calls
_SHARE_FOR_SEARCH = 0.6
_PATIENCE = 40  # calls without a gain, for each cluster


class _Patience:
    """Ends a stage when the cost has not fallen by a share `tol` for as many calls as it took to get there, or more."""

    def __init__(self, calls: Budget, least: float, tol: float) -> None:
        self._calls, self._least, self._tol = calls, least, tol
        self.watch(Budget())

    def watch(self, stage: Budget) -> Budget:
        self._stage, self._cost = stage, self._calls.best_cost
        self._began = self._gained = self._calls.evaluations
        return stage

    def check(self) -> None:
        n_calls, cost = self._calls.evaluations, self._calls.best_cost
        if not self._cost - cost <= self._tol * abs(cost):
            self._cost, self._gained = cost, n_calls
        if n_calls - self._gained > max(self._least, self._gained - self._began):
            self._stage.evaluation_limit = max(self._stage.evaluations, 1)


class OwnCostModel(WeberModel):
    """See `Model`. The cost has no formula for a best centre, so the usual ones are tried and kept while they help.

    Every call of the cost goes through `record`, which therefore holds the best centres and the true counts.
    """

    def __init__(self, source: MemorySource, record: Trial, plan: Plan) -> None:
        super().__init__(source, plan, record.budget.out_of_time)
        self._record = record

    @cached_property
    def _columns(self) -> SortedColumns:
        return SortedColumns(self._source.X, self._source.rows.weights, self._source.n_threads)

    def problem(self) -> Problem:
        return replace(self._record.problem, costs=self._record.score)

    def refine(self, centres: np.ndarray, share_of_tol: float = 1.0) -> Solution:
        began, centres = self._record.budget.evaluations, centres.astype(np.float64)
        cost, n_iter, run = self._cost_of(centres), 0, None
        moves: list[Callable[[MemoryRun], np.ndarray]] = [
            self._means,
            self._medians,
            partial(towards_medians, self._source),
        ]
        while moves and n_iter < self._plan.max_iter and not self._out_of_time():
            run = run or measured(self._source, centres)
            if (moved := attempt(partial(moves[0], run), self._out_of_time)) is None:
                break
            n_iter += 1
            before, after = cost, cost if np.array_equal(moved, centres) else self._cost_of(moved)
            if after < before:
                centres, cost, run = moved, after, None
            if not (after < before and before - after >= share_of_tol * self._plan.tol * abs(after)):
                moves.pop(0)
        return Solution(centres, cost, _CALL * (self._record.budget.evaluations - began), n_iter)

    def _cost_of(self, centres: np.ndarray) -> float:
        return self._record.score(centres.reshape(1, -1)).item()

    def _means(self, run: MemoryRun) -> np.ndarray:
        means = label_means(self._source.X, self._source.rows.weights, run.labels, self.k)
        return np.where(np.bincount(run.labels, minlength=self.k)[:, None], means, run.centres)

    def _medians(self, run: MemoryRun) -> np.ndarray:
        sizes = np.bincount(run.labels, self._source.rows.weights, self.k)
        return self._columns.medians(run.labels.astype(np.int32), sizes, run.centres)


def fit_own_cost(X: np.ndarray, weights: np.ndarray | None, plan: Plan, cost: Callable[..., float]) -> Fit:
    """Search for the centres of least cost."""
    return fit_from_weber(partial(_fit, cost), X, weights, plan)


def _fit(cost: Callable[..., float], X: np.ndarray, weights: np.ndarray | None, plan: Plan) -> Fit:
    source, shape = weighted_source(X, weights, plan), (plan.k, X.shape[1])
    rows, view, extras = source.X, read_only(X), {} if weights is None else {"sample_weight": read_only(weights)}

    def cost_of(member: np.ndarray) -> float:
        patience.check()
        return cost(view, member.reshape(shape), **extras)

    calls = Budget(seconds=plan.time_limit or math.inf, began=plan.began)
    has_own_limit = plan.time_limit or plan.max_evaluations
    patience = _Patience(calls, math.inf if has_own_limit else plan.effort * _PATIENCE * plan.k, plan.tol)
    record = Trial(Problem(guarded_costs(cost_of, False, calls), data_range(rows, plan.k)), calls)
    model = OwnCostModel(source, record, plan)
    n_calls = math.ceil(plan.effort * min(max(300, 2e9 / (rows.size * plan.k)), 2000 + 500 * plan.k))
    budget = plan.budget(_CALL * n_calls / plan.effort)

    def fit_of(n_iter: int) -> Fit:
        centres = record.best.reshape(shape)
        labels, n_empty = nearest_labels(X, centres, plan.n_threads), max(0, plan.k - len(rows))
        return Fit(centres, labels, record.cost, n_iter, calls.history, calls.evaluations, n_empty)

    try:
        solutions = run_search(model, rows, model.seeds, plan, patience.watch(budget.part(_SHARE_FOR_SEARCH)))
        if getattr(plan.search, "refines", True):
            _finish(record, plan, n_calls, patience)
    except KeyboardInterrupt:
        if record.cost == math.inf:
            raise
        raise Interrupted(fit_of(0)) from None
    if record.cost == math.inf:
        raise ValueError("The cost was NaN or infinite for every set of centres that was tried.")
    return fit_of(solutions[0].n_iter)


def _finish(record: Trial, plan: Plan, n_calls: int, patience: _Patience) -> None:
    """Reach what means and medians cannot: by gradient, and then by a swarm, which copes with kinks and steps."""
    calls = record.budget
    limit = math.inf if plan.time_limit else calls.evaluations + math.ceil((1 - _SHARE_FOR_SEARCH) * n_calls)
    patience.watch(calls).evaluation_limit = limit
    record.descend()
    calls.evaluation_limit = limit
    if plan.search is not None and not calls.exhausted:
        sizes = np.r_[0, np.geomspace(1e-4, 0.1, 19)][:, None] * np.ptp(record.problem.box, axis=0)
        starts = record.best + sizes * plan.rng.normal(size=sizes.shape)
        problem = Problem(record.score, record.problem.box, starts)
        HybridSearch(len(starts)).solve(problem, patience.watch(calls.part(1)), plan.rng)
