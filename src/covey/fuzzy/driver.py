"""Fuzzy c-means from start to finish. When the rows are many, the search runs on a sample."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from covey.centres.driver import counted_rows, limit_work, run_search, sample_rows
from covey.centres.plan import Fit, Interrupted, Plan
from covey.centres.time_limit import fit_rows_in_time
from covey.core.rows import largest_magnitude, wrap_rows
from covey.distances.metric import Metric
from covey.fuzzy.collapse import EXPONENTS, choose_exponent, count_collapsed
from covey.fuzzy.model import FuzzyModel, FuzzySolution
from covey.fuzzy.passes import Description, FuzzyRun, pass_work
from covey.lloyd.memory import MemorySource
from covey.search.budget import Budget
from covey.search.memetic import MemeticSearch

_SEARCHED_ROWS, _SEARCHED_ROWS_PER_CLUSTER = 4000, 100
_SHARE_FOR_SAMPLE = 0.6
_SHARE_FOR_EXPONENT = 0.8  # of a time limit
_FIRST_PASSES = 30
_PASSES_PER_CLUSTER, _MOST_PASSES = 15, 300  # the default budget: few centres have few optima


class Softness(NamedTuple):
    m: float
    partition_coefficient: float
    n_collapsed: int


def describe(X: np.ndarray, centres: np.ndarray, m: float, n_threads: int, with_memberships: bool) -> Description:
    return open_run(X, np.ones(len(X)), centres, m, n_threads).describe(with_memberships)


def open_run(X: np.ndarray, weights: np.ndarray, centres: np.ndarray, m: float, n_threads: int) -> FuzzyRun:
    rows = wrap_rows(X, weights, None, max(largest_magnitude(X), largest_magnitude(centres)))
    return FuzzyRun(rows, centres, m, n_threads)


class FuzzyFitter:
    """One fit. `softness` describes the result, also after Ctrl-C."""

    def __init__(self, m: float | None) -> None:
        """None chooses m, and lowers it further if the centres collapse after all."""
        self._m = m
        self.softness: Softness | None = None

    def fit(self, X: np.ndarray, weights: np.ndarray | None, plan: Plan) -> Fit:
        one_pass = pass_work(X.shape, plan.k) / len(X)
        return fit_rows_in_time(self._fit, X, weights, plan, one_pass, _FIRST_PASSES * one_pass)

    def _fit(self, X: np.ndarray, weights: np.ndarray | None, plan: Plan) -> Fit:
        search = _Search(X, weights, plan)
        try:
            return search.run(self._m if self.softness is None else self.softness.m)  # a sample may have chosen it
        finally:
            self.softness = search.softness or self.softness


class _Search:
    def __init__(self, X: np.ndarray, weights: np.ndarray | None, plan: Plan) -> None:
        self._X, self._weights, self._plan = X, weights, plan
        given = plan.init if isinstance(plan.init, np.ndarray) else None
        is_plain = given is not None and (weights is None or weights.all())
        rows, counts = (X, weights) if is_plain else counted_rows(X, weights, plan.k)
        self._source = MemorySource(rows, counts, False, plan.n_threads, given)
        self._models: list[FuzzyModel] = []
        self.softness: Softness | None = None

    def _sample(self) -> MemorySource:
        """The same rows for every seed, so that the choice of m is the same too."""
        source, size = self._source, max(_SEARCHED_ROWS, _SEARCHED_ROWS_PER_CLUSTER * self._plan.k)
        if source.shape[0] <= 2 * size:
            return source
        metric, rng = Metric("euclidean", source.rows.scale), np.random.default_rng(0)
        picks, shares = sample_rows(metric, source.X, source.rows.weights, size, rng, source.n_threads)
        return source.subset(source.X[picks], shares)

    def run(self, m: float | None) -> Fit:
        plan, scale = self._plan, self._source.rows.scale
        budget = plan.budget(math.inf, self._source.true_cost)
        searches_sample = plan.search is not None and not getattr(plan.search, "counts_generations", False)
        sample = self._sample() if searches_sample or m is None else self._source
        if m:
            exponents: tuple[float, ...] = (m,)
        else:
            chosen, centres = choose_exponent(sample, plan.k, plan.within(_SHARE_FOR_EXPONENT).out_of_time)
            exponents = EXPONENTS[EXPONENTS.index(chosen) :]
            makes_own = isinstance(plan.init, str) and plan.init == "k-means++"
            if isinstance(plan.search, MemeticSearch) and makes_own and centres is not None:
                self._plan = replace(plan, init=centres)  # its first solution is all but found
        try:
            for exponent in exponents:
                budget.history.clear()
                budget.work = 0
                best = self._search(sample if searches_sample else self._source, exponent, budget)
                if m or budget.out_of_time() or not count_collapsed(best, scale):
                    break
            return self._fit_of(best, budget)
        except KeyboardInterrupt:
            if not (known := [model.best for model in self._models if model.best]):
                raise
            budget.history.clear()
            raise Interrupted(self._fit_of(known[0], budget)) from None

    def _search(self, searched: MemorySource, m: float, budget: Budget) -> FuzzySolution:
        plan = self._plan
        whole = FuzzyModel(self._source, m, plan, budget.out_of_time)
        model = whole if searched is self._source else FuzzyModel(searched, m, plan, budget.out_of_time)
        self._models = [whole, model]
        limit_work(budget, plan, min(_PASSES_PER_CLUSTER * plan.k, _MOST_PASSES) * model.pass_work)
        part = budget if model is whole else budget.part(_SHARE_FOR_SAMPLE)
        best = run_search(model, searched.X, model.seeds, plan, part)[0]
        if model is not whole:
            budget.absorb(part)
            best = whole.refine(best.centres)
            budget.spend(best.work, 1, best.cost)
        assert isinstance(best, FuzzySolution)
        return best

    def _fit_of(self, best: FuzzySolution, budget: Budget) -> Fit:
        source, model, weights = self._source, self._models[0], self._weights
        cost = best.cost if model.best else model.open(best.centres).measure()
        budget.record(cost)
        rows = describe(self._X, best.centres, model.m, source.n_threads, with_memberships=False)
        n_collapsed = count_collapsed(best, source.rows.scale) if cost else 0
        self.softness = Softness(model.m, float(np.average(rows.crispness, weights=weights)), n_collapsed)
        n_empty = 0 if cost else self._plan.k - np.count_nonzero(np.bincount(rows.labels, weights))
        history = [step._replace(cost=source.true_cost(step.cost)) for step in budget.history]
        cost = source.true_cost(cost)
        return Fit(best.centres, rows.labels, cost, best.n_iter, history, budget.evaluations, int(n_empty))
