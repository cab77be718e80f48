"""The Weber problem as a centre model, and a user's own cost on top of it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from covey.centres.driver import Workload, drive
from covey.centres.model import CentreModel, Rng
from covey.centres.plan import Fit, Plan
from covey.centres.rows import assigned_run, label_means, merged_rows
from covey.centres.scoring import data_range
from covey.core.rows import read_only
from covey.jit.deadline import attempt
from covey.kmedians.model import SortedColumns
from covey.lloyd.memory import MemoryRun, MemorySource
from covey.lloyd.nearest import nearest_labels
from covey.search.budget import Budget
from covey.search.hybrid import HybridSearch
from covey.search.model import Problem, Solution
from covey.search.objective import guarded_costs
from covey.search.population import Trial

_STEP_WORK = 100_000  # Python's share of a step
_ON_A_ROW = 1e-9  # of the mean distance
_CALL = 1e6  # the work of one call of a user's cost. Its true time is unknown, so budgets count calls
_SHARE_FOR_SEARCH = 0.6  # of those calls
_PATIENCE = 40  # calls without a gain, for each cluster


def fit_centroids(X: np.ndarray, weights: np.ndarray | None, plan: Plan, cost: Callable[..., float] | None) -> Fit:
    rows, row_weights = merged_rows(X.astype(np.float64, copy=False), weights, plan.k)
    source = MemorySource(rows, row_weights, n_threads=plan.n_threads, far_points=plan.given_centres)
    if cost is None:
        model = WeberModel(source, plan)
    else:
        keywords = {} if weights is None else {"sample_weight": read_only(weights)}
        model = OwnCostModel(source, plan, partial(cost, read_only(X), **keywords))

    def result(best: Solution) -> Fit:
        return model.fit_of(best, nearest_labels(X, best.centres, plan.n_threads), max(0, plan.k - len(rows)))

    return drive(model, result)


class WeberModel(CentreModel):
    """The least sum of Euclidean distances.

    A refinement labels the rows and moves each centre towards its rows' geometric median, by turns (Cooper, 1964).
    """

    coreset_share = 0.9

    def __init__(self, source: MemorySource, plan: Plan) -> None:
        super().__init__(source.X, source.rows.weights, plan)
        self._source = source
        self._tol = plan.tol
        self._step_work = _STEP_WORK + source.pass_work(plan.k) + source.shape[0] * (15 + source.shape[1])

    def subset(self, rows: np.ndarray, weights: np.ndarray, plan: Plan) -> "WeberModel":
        return WeberModel(self._source.subset(self.X[rows], weights), plan)

    def default_work(self) -> float:
        return (16 + 4 * self.k) * self._step_work

    def workload(self) -> Workload:
        n, d = self.X.shape
        one_pass = n * (10 + 0.5 * d + self.k * (0.3 + 0.005 * d))
        seeding = self.k * (2 + math.log(self.k)) * (0.3 + 0.024 * d)
        return Workload(weights=self.weights, one_pass=one_pass, first_solution=lambda size: size * seeding)

    def coreset_size(self) -> int | None:
        size = max(2000, 200 * self.k)
        return size if len(self.X) > size else None

    def _distances(self, run: MemoryRun) -> np.ndarray:
        """Scaled so that their weighted sum is the true cost."""
        return self._source.true_cost(self._source.rows.scale) * np.sqrt(run.squared_distances)

    def nearest(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        run = assigned_run(self._source, centres)
        return run.labels, self._distances(run)

    def seeds(self, count: int, rng: Rng) -> np.ndarray:
        return np.resize(self._source.seeds(min(count, len(self.X)), rng)[0], (count, self.X.shape[1]))

    def _towards_medians(self, run: MemoryRun) -> np.ndarray:
        """Weiszfeld's step, with Vardi and Zhang's (2000) rule for a centre on a row. It never raises the cost."""
        distances = np.sqrt(run.squared_distances)
        unit = distances.mean() or 1
        is_apart = distances > _ON_A_ROW * unit
        pulls = self.weights * is_apart / np.maximum(distances / unit, _ON_A_ROW)
        steps = label_means(self.X, pulls, run.labels, self.k) - run.centres
        lengths = np.linalg.norm(steps * (self._source.rows.scale / unit), axis=1)
        forces = np.bincount(run.labels, pulls, self.k) * lengths
        holds = np.bincount(run.labels[~is_apart], self.weights[~is_apart], self.k)
        return run.centres + np.divide(forces - holds, forces, np.zeros(self.k), where=forces > holds)[:, None] * steps

    def refine(self, centres: np.ndarray) -> Solution:
        run = assigned_run(self._source, centres)
        n_iter = 0
        before = math.inf
        while (cost := float(np.einsum("i,i", self.weights, self._distances(run)))) < before * (1 - self._tol):
            if n_iter == self.plan.max_iter or self.out_of_time():
                break
            moved = self._towards_medians(run)
            if len(empty := np.flatnonzero(np.bincount(run.labels, minlength=self.k) == 0)):
                far_rows = run.farthest(len(empty))
                moved[empty[: len(far_rows)]] = far_rows
            run = assigned_run(self._source, moved)
            n_iter += 1
            before = cost
        return self.keep_best(Solution(run.centres, cost, work=(n_iter + 2) * self._step_work, n_iter=n_iter))

    def finish(self, solutions: list[Solution], searched: Any) -> Solution:
        """A search's best is refined to a finer tolerance, and finest where the rows are few."""
        if self.plan.search is None:
            return super().finish(solutions, searched)
        self._tol *= 1e-6 if searched is self else 1e-2
        return self.refine(solutions[0].centres)


class _Patience:
    """Ends a stage when the cost has not fallen by a share `tol` for as many calls as it took to get there, or more."""

    def __init__(self, calls: Budget, plan: Plan) -> None:
        self._calls = calls
        self._min_calls = math.inf if plan.time_limit or plan.max_evaluations else plan.effort * _PATIENCE * plan.k
        self._tol = plan.tol
        self.watch(Budget())

    def watch(self, stage: Budget) -> Budget:
        self._stage = stage
        self._cost = self._calls.best_cost
        self._began = self._last_gain = self._calls.evaluations
        return stage

    def check(self) -> None:
        cost = self._calls.best_cost
        if not self._cost - cost <= self._tol * abs(cost):
            self._cost = cost
            self._last_gain = self._calls.evaluations
        if self._calls.evaluations - self._last_gain > max(self._min_calls, self._last_gain - self._began):
            self._stage.evaluation_limit = max(self._stage.evaluations, 1)


class OwnCostModel(WeberModel):
    """The cost has no formula for a best centre, so the usual ones are tried and kept while they help.

    Every call of the cost goes through `_trial`, which counts it. A subset is a plain `WeberModel`, so the user's
    function only ever sees all rows.
    """

    def __init__(self, source: MemorySource, plan: Plan, cost: Callable[[np.ndarray], float]) -> None:
        super().__init__(source, plan)
        self._n_calls = math.ceil(plan.effort * min(max(300, 2e9 / (self.X.size * plan.k)), 2000 + 500 * plan.k))
        self._calls = Budget(seconds=plan.time_limit or math.inf, began=plan.began)
        self._patience = _Patience(self._calls, plan)

        def cost_of(member: np.ndarray) -> float:
            self._patience.check()
            return cost(member.reshape(plan.k, -1))

        def costs(population: np.ndarray) -> np.ndarray:
            values = guarded_costs(cost_of, False, self._calls)(population)
            if values.min() < math.inf:
                self.keep_best(Solution(population[values.argmin()].reshape(plan.k, -1).copy(), values.min(), work=0.0))
            return values

        self._trial = Trial(Problem(costs=costs, box=data_range(self.X, plan.k)), self._calls)

    @cached_property
    def _columns(self) -> SortedColumns:
        return SortedColumns(self.X, self.weights, self.plan.n_threads)

    def default_work(self) -> float:
        return _SHARE_FOR_SEARCH * _CALL * self._n_calls / self.plan.effort

    def coreset_size(self) -> None:
        return None

    def problem(self) -> Problem:
        return replace(self._trial.problem, costs=self._trial.score)

    def cost(self, centres: np.ndarray) -> float:
        return self._trial.score(centres.reshape(1, -1)).item()

    def _means(self, run: MemoryRun) -> np.ndarray:
        means = label_means(self.X, self.weights, run.labels, self.k)
        return np.where(np.bincount(run.labels, minlength=self.k)[:, None], means, run.centres)

    def _medians(self, run: MemoryRun) -> np.ndarray:
        return self._columns.medians(run.labels, np.bincount(run.labels, self.weights, self.k), run.centres)

    def refine(self, centres: np.ndarray) -> Solution:
        began = self._calls.evaluations
        centres = centres.astype(np.float64)
        cost = self.cost(centres)
        n_iter = 0
        run = None
        moves = [self._means, self._medians, self._towards_medians]
        while moves and n_iter < self.plan.max_iter and not self.out_of_time():
            run = run or assigned_run(self._source, centres)
            if (moved := attempt(partial(moves[0], run), self.out_of_time)) is None:
                break
            n_iter += 1
            after = cost if np.array_equal(moved, centres) else self.cost(moved)
            if not (after < cost and cost - after >= self.plan.tol * abs(after)):
                moves.pop(0)
            if after < cost:
                centres = moved
                cost = after
                run = None
        return Solution(centres, cost, work=_CALL * (self._calls.evaluations - began), n_iter=n_iter)

    def solve(self) -> list[Solution]:
        whole = self.budget
        self.budget = self._patience.watch(whole.part(_SHARE_FOR_SEARCH))
        try:
            return super().solve()
        finally:
            self.budget = whole

    def finish(self, solutions: list[Solution], searched: Any) -> Solution:
        n_iter = CentreModel.finish(self, solutions, searched).n_iter
        if getattr(self.plan.search, "refines", True):
            self._polish()
        if self.best is None:
            raise ValueError("The cost was NaN or infinite for every set of centres that was tried.")
        return replace(self.best, n_iter=n_iter)

    def _polish(self) -> None:
        """Reach what means and medians cannot: by gradient, and then by a swarm, which copes with kinks and steps."""
        calls = self._calls
        calls.time_limit = self.budget.time_limit
        n_left = math.inf if self.plan.time_limit else math.ceil((1 - _SHARE_FOR_SEARCH) * self._n_calls)
        limit = self._patience.watch(calls).evaluation_limit = calls.evaluations + n_left
        self._trial.descend()
        calls.evaluation_limit = limit
        if self.plan.search is not None and not calls.exhausted:
            sizes = np.r_[0, np.geomspace(1e-4, 0.1, 19)][:, None] * np.ptp(self._trial.problem.box, axis=0)
            starts = self._trial.best + sizes * self.plan.rng.normal(size=sizes.shape)
            problem = replace(self.problem(), starts=starts)
            HybridSearch(len(starts)).solve(problem, self._patience.watch(calls.part(1)), self.plan.rng)

    def fit_of(self, solution: Solution, labels: Any, n_empty: int, cost: float | None = None) -> Fit:
        self.budget = self._calls  # here an evaluation is one call
        return super().fit_of(solution, labels, n_empty, cost)
