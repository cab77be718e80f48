"""Centres with the least sum of Euclidean distances: the multi-source Weber problem.

A refinement labels the rows and moves each centre towards its rows' geometric median, by turns (Cooper, 1964). The move
is Weiszfeld's, with Vardi and Zhang's (2000) rule for a centre that lies on a row.
"""

import math
from collections.abc import Callable

import numpy as np

from covey.centres.driver import counted_rows, run_search
from covey.centres.means import label_means
from covey.centres.plan import Fit, Interrupted, Plan
from covey.centres.scoring import data_range
from covey.centres.time_limit import Driver, fit_rows_in_time
from covey.constructive.driver import enough_rows, measured, sample_of
from covey.core.sampling import draw_indices
from covey.lloyd.memory import MemoryRun, MemorySource
from covey.lloyd.nearest import nearest_labels
from covey.search.model import Problem, Solution, one_by_one
from covey.search.refined import crossed

_STEP_WORK = 100_000  # Python's share of a step
_ON_A_ROW = 1e-9  # of the mean distance
_POLISH = 1e-6, 1e-2  # of the tolerance: for the best solution, and for all the rows after a sample


def towards_medians(source: MemorySource, run: MemoryRun) -> np.ndarray:
    """One move for a measured run. It never raises the cost."""
    weights, labels, k = source.rows.weights, run.labels, len(run.centres)
    distances = np.sqrt(run.squared_distances)
    unit = distances.mean() or 1
    is_apart = distances > _ON_A_ROW * unit
    pulls = weights * is_apart / np.maximum(distances / unit, _ON_A_ROW)
    steps, pull = label_means(source.X, pulls, labels, k) - run.centres, np.bincount(labels, pulls, k)
    forces = pull * np.linalg.norm(steps * (source.rows.scale / unit), axis=1)
    holds = np.bincount(labels[~is_apart], weights[~is_apart], k)
    return run.centres + np.divide(forces - holds, forces, np.zeros(k), where=forces > holds)[:, None] * steps


def _step_work(source: MemorySource, k: int) -> float:
    return _STEP_WORK + source.pass_work(k) + source.shape[0] * (15 + source.shape[1])


class WeberModel:
    """See `Model`. `best` is the best solution yet."""

    n_parallel = 1

    def __init__(self, source: MemorySource, plan: Plan, out_of_time: Callable[[], bool]) -> None:
        self._source, self._plan, self.k, self._out_of_time = source, plan, plan.k, out_of_time
        self.best: Solution | None = None

    def problem(self) -> Problem:
        def cost_of(member: np.ndarray) -> float:
            return self._total(measured(self._source, member.reshape(self.k, -1)))

        box = data_range(self._source.X, self.k)
        return Problem(lambda population: np.array(one_by_one(cost_of, population, self._out_of_time)), box)

    def seeds(self, count: int, rng: np.random.Generator) -> np.ndarray:
        seeds = self._source.seeds(min(count, self._source.shape[0]), rng)[0]
        return np.resize(seeds, (count, seeds.shape[1]))

    def initialise(self, rng: np.random.Generator) -> Solution:
        return self.refine(self.seeds(self.k, rng))

    def recombine(self, mother: Solution, father: Solution, rng: np.random.Generator) -> Solution:
        return self.refine(crossed(mother.centres, father.centres, 0.5, rng))

    def mutate(self, parent: Solution, rng: np.random.Generator) -> Solution:
        """Move one centre, more likely one with few rows, to a row that is more likely far from any."""
        centres, run, weights = parent.centres.copy(), measured(self._source, parent.centres), self._source.rows.weights
        distances = np.sqrt(run.squared_distances)
        scores = distances if distances.any() and rng.random() < 0.8 else np.ones_like(distances)
        leaving = (np.bincount(run.labels, weights, self.k) * rng.standard_exponential(self.k)).argmin()
        centres[leaving] = self._source.X[draw_indices(weights, scores, 1, rng)[0]]
        return self.refine(centres)

    def refine(self, centres: np.ndarray, share_of_tol: float = 1.0) -> Solution:
        run, n_iter, before = measured(self._source, centres), 0, math.inf
        while (cost := self._total(run)) < before * (1 - share_of_tol * self._plan.tol):
            if n_iter == self._plan.max_iter or self._out_of_time():
                break
            moved, empty = towards_medians(self._source, run), np.bincount(run.labels, minlength=self.k) == 0
            if empty.any():
                far_rows = run.farthest(int(empty.sum()))
                moved[np.flatnonzero(empty)[: len(far_rows)]] = far_rows
            run, n_iter, before = measured(self._source, moved), n_iter + 1, cost
        solution = Solution(run.centres, cost, (n_iter + 2) * _step_work(self._source, self.k), n_iter)
        if self.best is None or cost < self.best.cost:
            self.best = solution
        return solution

    def _total(self, run: MemoryRun) -> float:
        rows = self._source.rows
        return self._source.true_cost(rows.scale) * float(
            np.einsum("i,i", rows.weights, np.sqrt(run.squared_distances))
        )


def weighted_source(X: np.ndarray, weights: np.ndarray | None, plan: Plan) -> MemorySource:
    rows, counts = counted_rows(X.astype(np.float64, copy=False), weights, plan.k)
    given = plan.init if isinstance(plan.init, np.ndarray) else None
    return MemorySource(rows, counts, n_threads=plan.n_threads, far_points=given)


def fit_from_weber(driver: Driver, X: np.ndarray, weights: np.ndarray | None, plan: Plan) -> Fit:
    """The driver's fit. If a time limit cannot afford to seed all rows, it starts from a sample's Weber centres."""
    k, d = plan.k, X.shape[1]
    one_pass = 10 + 0.5 * d + k * (0.3 + 0.005 * d)
    seeding = k * (2 + math.log(k)) * (0.3 + 0.024 * d)
    return fit_rows_in_time(driver, X, weights, plan, one_pass, seeding, _fit)


def fit_weber(X: np.ndarray, weights: np.ndarray | None, plan: Plan) -> Fit:
    return fit_from_weber(_fit, X, weights, plan)


def _fit(X: np.ndarray, weights: np.ndarray | None, plan: Plan) -> Fit:
    """Search on a sample if the rows are many, and refine the best on all of them."""
    source = sample = weighted_source(X, weights, plan)
    if plan.search is not None and not getattr(plan.search, "counts_generations", False):
        sample = sample_of(source, enough_rows(plan.k) // 2, plan.rng)
    budget = plan.budget((16 + 4 * plan.k) * _step_work(sample, plan.k))
    whole = WeberModel(source, plan, budget.out_of_time)
    model, part = (
        (whole, budget) if sample is source else (WeberModel(sample, plan, budget.out_of_time), budget.part(0.9))
    )

    def fit_of(best: Solution) -> Fit:
        budget.record(best.cost)
        labels = nearest_labels(X, best.centres, plan.n_threads)
        n_empty = max(0, plan.k - source.shape[0])
        return Fit(best.centres, labels, best.cost, best.n_iter, budget.history, budget.evaluations, n_empty)

    try:
        best = run_search(model, sample.X, model.seeds, plan, part)[0]
        if part is not budget:
            budget.absorb(part)
        if plan.search is not None:
            best = whole.refine(best.centres, _POLISH[part is not budget])
    except KeyboardInterrupt:
        if model.best is None:
            raise
        raise Interrupted(
            fit_of(whole.best or WeberModel(source, plan, lambda: True).refine(model.best.centres))
        ) from None
    return fit_of(best)
