"""The search for medoids among rows so few that every one can be a candidate.

Swaps are made within a pool of candidates. A pass that scores all rows on all cores then fills the next pool with the
most promising ones, until that no longer lowers the cost. So no n x n matrix is needed.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from covey.centres.plan import Plan
from covey.core.sampling import draw_indices
from covey.jit.deadline import attempt
from covey.kmedoids import few_rows
from covey.kmedoids.distances import Distances, Stored, nearest_line
from covey.kmedoids.model import MedoidModel, MedoidSolution, distinct, scan_work
from covey.kmedoids.scoring import is_sampled, promising_rows
from covey.search.budget import Budget
from covey.search.memetic import MemeticSearch

_LEAST_GAIN = 1e-10  # of the cost
_ALWAYS_WHOLE = 2500  # candidates, which all go in the pool
_POPULATION = 10  # a larger one only converges later, and fresh starts pay better
_POOL_BYTES = 2**28
_CHILDREN_PER_DESCENT, _DESCENTS_FOR_OWN_FOUNDERS = 4, 30
_SHARE_FOR_SEARCH = 0.85  # of a time limit


def spread_rows(distances: Distances, weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """As k-means++ by plain distance, with as many drawn at once as there are already. Rows may repeat."""
    rows, reaches = np.empty(0, np.intp), np.ones(len(weights))
    while True:
        scores = reaches if reaches @ weights > 0 else np.ones(len(weights))
        fresh = draw_indices(weights, scores, min(max(len(rows), 1), count - len(rows)), rng)
        if len(rows) + len(fresh) == count:
            return np.r_[rows, fresh]
        to_fresh = nearest_line(*distances.lines(fresh, 1))[1]
        rows, reaches = np.r_[rows, fresh], np.minimum(reaches, to_fresh) if len(rows) else to_fresh


class Swapper:
    """One fit. Starting centres in its plan are row numbers."""

    def __init__(self, distances: Distances, weights: np.ndarray, plan: Plan, budget: Budget) -> None:
        self._distances, self._weights, self._plan, self._budget = distances, weights, plan, budget
        self._candidates = np.flatnonzero(weights)
        self._model: MedoidModel | None = None
        self._best: MedoidSolution | None = None
        self._pool_size = 200 + 8 * plan.k
        self._makes_own_start = isinstance(plan.init, str) and plan.init == "k-means++"

    @property
    def best(self) -> MedoidSolution | None:
        known = [each for each in (self._best, self._model and self._model.best) if each]
        return min(known, key=lambda solution: solution.cost, default=None)

    def run(self) -> tuple[np.ndarray, int]:
        """The medoids' row numbers, and the rounds of their last refinement."""
        plan, distances = self._plan, self._distances
        is_brief = plan.search == MemeticSearch() and self._budget.work_limit <= few_rows.MOST_WORK and plan.k > 1
        if is_brief and isinstance(distances, Stored) and distances.n_rows <= few_rows.MOST_ROWS:
            start = None if self._makes_own_start else self._start(with_spares=False)
            return few_rows.search_few_rows(distances.matrix, self._weights, start, plan, self._budget)
        best = self._search()
        return best.rows, best.n_iter

    def _search(self) -> MedoidSolution:
        plan, budget, n = self._plan, self._budget, len(self._weights)
        if (search := plan.search) is None or plan.k == 1:
            self._restart()
            assert self.best is not None
            return self.best
        work = min(budget.work_limit, budget.time_limit * 1e9, budget.evaluation_limit * n * n)
        affordable = min(int(work / (150 * scan_work(n, plan.k))), _POOL_BYTES // (4 * n))
        size = max(self._pool_size, affordable)
        start = self._start(self._makes_own_start)
        if len(self._candidates) <= max(2 * size, _ALWAYS_WHOLE):
            model = self._open(self._candidates)
        else:
            rough = self._descend(start, self._mixed_pool(start, 0, self._pool_size))
            start = rough.rows
            opened = (
                attempt(lambda: self._open(self._mixed_pool(start, size // 2, size // 2)), budget.out_of_time)
                if rough.cost
                else None
            )
            if opened is None:
                return rough
            model = opened
        first = model.descend(start, plan.rng)
        budget.work = 0  # the limit is for the search, which reckons each child to cost what its starts did
        budget.spend(first.work / _CHILDREN_PER_DESCENT, 1, first.cost)
        if work < _DESCENTS_FOR_OWN_FOUNDERS * first.work:
            model.guides = [first]
        elif search == MemeticSearch():
            search = MemeticSearch(_POPULATION)
        seconds = budget.time_limit
        budget.time_limit *= 1 if model.pool is self._candidates else _SHARE_FOR_SEARCH
        try:
            best = search.run(model, budget, plan.rng, [first])[0]
        finally:
            budget.time_limit = seconds
        assert isinstance(best, MedoidSolution)
        return best if model.pool is self._candidates else self._polish(best)

    def _start(self, with_spares: bool) -> np.ndarray:
        plan = self._plan
        if isinstance(plan.init, np.ndarray):
            return plan.init
        if plan.init == "random":
            return np.resize(plan.rng.permutation(self._candidates), plan.k)
        return spread_rows(self._distances, self._weights, plan.k * (1 + with_spares), plan.rng)

    def _restart(self) -> None:
        self._descend_afresh()
        for _ in range(self._plan.n_restarts - 1 if self._plan.k > 1 else 0):
            if self._budget.out_of_time():
                return
            attempt(self._descend_afresh, self._budget.out_of_time)

    def _descend_afresh(self) -> None:
        start = self._start(with_spares=False)
        if len(self._candidates) <= max(2 * self._pool_size, _ALWAYS_WHOLE):
            self._descend(start, self._candidates)
        else:
            self._polish(self._descend(start, self._mixed_pool(start, 0, self._pool_size)))
        self._budget.spend(evaluations=1)

    def _open(self, pool: np.ndarray) -> MedoidModel:
        if self._model is None or self._model.pool is not pool:
            self._best, self._model = self.best, None  # frees its distances first
            self._model = MedoidModel(self._distances, self._weights, pool, self._plan, self._budget.out_of_time)
        return self._model

    def _descend(self, rows: np.ndarray, pool: np.ndarray) -> MedoidSolution:
        solution = self._open(pool).descend(rows, self._plan.rng)
        self._budget.spend(cost=solution.cost)
        return solution

    def _mixed_pool(self, rows: np.ndarray, n_promising: int, n_random: int) -> np.ndarray:
        """These rows, those whose swaps look best, and random ones, which let medoids move far."""
        plan, weights = self._plan, self._weights
        parts = [rows, draw_indices(weights, np.ones(len(weights)), n_random, plan.rng)]
        if n_promising:
            parts.append(promising_rows(self._distances, weights, rows, n_promising, plan, self._budget.out_of_time))
        return distinct(*parts)

    def _in_new_pool(self, solution: MedoidSolution) -> MedoidSolution:
        return self._descend(solution.rows, self._mixed_pool(solution.rows, self._pool_size // 2, self._pool_size // 8))

    def _polish(self, solution: MedoidSolution) -> MedoidSolution:
        least_gain = max(self._plan.tol * is_sampled(self._distances, self._plan), _LEAST_GAIN)
        for n_iter in range(1, self._plan.max_iter + 1):
            before = solution.cost
            if before > 0 and not self._budget.out_of_time():
                solution = attempt(partial(self._in_new_pool, solution), self._budget.out_of_time) or solution
            if solution.cost >= before * (1 - least_gain):
                return replace(solution, n_iter=n_iter)
        return solution
