"""K-medoids on the shared driver: which distances to store, which rows to search, and which to try as medoids."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from covey.centres.driver import Solver, Workload, drive, starting_centres
from covey.centres.model import kmeans_plusplus
from covey.centres.plan import Fit, Plan
from covey.centres.rows import count_empty, merge_repeats
from covey.core.rows import check_enough
from covey.core.sampling import N_PILOT_CENTRES, coreset, draw_indices
from covey.jit.deadline import attempt
from covey.jit.threads import map_in_threads
from covey.kmedoids.distances import Distances, LazyDistances
from covey.kmedoids.halving import is_sampled, most_central, promising_rows
from covey.kmedoids.model import MedoidModel, MedoidSolution, distinct, scan_work
from covey.search.memetic import MemeticSearch
from covey.search.model import Solution

_ALWAYS_STORED = 3000  # rows
_MAX_STORED = 15_000
_EXPENSIVE_PAIR = 0.4  # work, above which a distance is stored and not measured again in each pass
_STORING_WORK = 2.0  # for each distance, and the first swaps that read it
_MAX_MERGED_CELLS = 2000
_MAX_BYTES = 2**33
_MIN_WORK = 1e6  # a few solutions for few rows
_MIN_GAIN = 1e-10  # of the cost
_ALWAYS_POOLED = 2500  # candidates, which then all go in the pool
_POOL_BYTES = 2**28
_POPULATION = 10  # a larger one only converges later, and fresh starts pay better
_CHILDREN_PER_START = 4
_MIN_FULL_STARTS = 30  # if the budget buys fewer local searches, new solutions begin with the first one's shortlist
_SHARE_FOR_SEARCH = 0.85  # of a time limit


def fit_kmedoids(distances: Distances, weights: np.ndarray | None, plan: Plan) -> Fit:
    """The fit's centres are row indices. An array in `plan.init` holds points, or row indices for stored distances."""
    weights = np.ones(distances.n_rows) if weights is None else weights
    active = np.flatnonzero(weights)
    check_enough(len(active), plan.k, spherical=False)
    solver = MedoidSolver(distances, weights, plan, np.arange(len(weights)))
    if isinstance(distances, LazyDistances) and len(active) * distances.points.shape[1] <= _MAX_MERGED_CELLS:
        firsts, merged_weights = merge_repeats(distances.points[active], weights[active])
        solver = solver.subset(active[firsts], merged_weights, plan)
    elif isinstance(distances, LazyDistances) and len(active) < len(weights):
        solver = solver.subset(active, weights[active], plan)

    def result(best: Solution) -> Fit:
        rows = solver.indices[cast(MedoidSolution, best).rows]
        if len(set(rows.tolist())) < plan.k:  # there are too few distinct rows, but each medoid gets its own
            repeats = np.setdiff1d(np.arange(plan.k), np.unique(rows, return_index=True)[1])
            rows[repeats] = np.setdiff1d(active, rows)[: len(repeats)]
        labels, nearest = distances.nearest(rows, plan.n_threads)
        cost = float((weights * nearest).sum())
        return solver.fit_of(best, labels, count_empty(labels, weights, plan.k), cost)._replace(centres=rows)

    return drive(solver, result)


class MedoidSolver(Solver):
    """Swaps are made within a pool of candidates, so no n x n matrix is needed.

    A pass that scores all rows then fills the next pool with the most promising ones, until that no longer lowers the
    cost. For a subset, `indices` are its rows' indices in the solver that it came from.
    """

    def __init__(self, distances: Distances, weights: np.ndarray, plan: Plan, indices: np.ndarray) -> None:
        super().__init__(plan)
        self.distances = distances
        self.weights = weights
        self.indices = indices
        self._candidates = np.flatnonzero(weights)
        self._pool_size = 200 + 8 * plan.k
        self._model: MedoidModel | None = None

    def _max_stored(self, distances: LazyDistances) -> int:
        """The most rows whose whole matrix is stored: more for an expensive metric, unless passes take samples."""
        n_rows = _MAX_STORED if distances.work_per_pair > _EXPENSIVE_PAIR else _ALWAYS_STORED
        if is_sampled(distances, self.plan):
            return min(n_rows, _ALWAYS_STORED + int(200 * self.plan.k * max(self.plan.effort, 1)))
        return n_rows

    def _coreset_size(self, distances: LazyDistances, n_rows: int) -> int | None:
        size = 8000 if distances.work_per_pair > _EXPENSIVE_PAIR else 15_000
        max_rows = _MAX_STORED if size <= self._max_stored(distances) else 30_000  # a stored coreset is quicker
        if callable(distances.metric.name):
            size = 1000
            max_rows = 2000
        return max(size, 5 * self.plan.k) if n_rows > max(max_rows, 10 * self.plan.k) else None

    def workload(self) -> Workload | None:
        if not isinstance(distances := self.distances, LazyDistances):
            return None
        k = self.plan.k
        each = distances.work_per_pair + _STORING_WORK

        def first_solution(n_rows: int) -> float:
            size = self._coreset_size(distances, n_rows) or n_rows
            n_lines = size if size <= self._max_stored(distances) else 400 + 20 * k  # two pools and a start
            return (size < n_rows) * n_rows * N_PILOT_CENTRES * each + size * (n_lines * each + 10 * k)

        one_pass = distances.n_rows * (distances.points.shape[1] + k * each)
        return Workload(self.weights, one_pass=one_pass, first_solution=first_solution, refines_in_passes=False)

    def subset(self, rows: np.ndarray, weights: np.ndarray, plan: Plan) -> "MedoidSolver":
        return MedoidSolver(cast(LazyDistances, self.distances).take(rows), weights, plan, rows)

    def _distances_to(self, rows: np.ndarray) -> np.ndarray:
        return self.distances.nearest(rows, self.plan.n_threads)[1]

    def coreset(self) -> Solver | None:
        distances = self.distances
        if not isinstance(distances, LazyDistances) or not (size := self._coreset_size(distances, len(self.weights))):
            return None
        rows, weights = coreset(self._distances_to, self.weights, size, self.plan.rng)
        return self.subset(rows, weights, self.plan)

    def solve(self) -> list[Solution]:
        plan = self.plan
        n = len(self.weights)
        if isinstance(self.distances, LazyDistances) and (needed := 4 * n * min(n, 16 * plan.k)) > _MAX_BYTES:
            raise ValueError(f"n_clusters={plan.k:,} needs {needed / 1e9:.0f} GB of distances. Use fewer, or KMeans.")
        if plan.given_centres is not None:
            self.plan = replace(plan, init=self.distances.rows_at(plan.given_centres, self._candidates, plan.n_threads))
        if isinstance(self.distances, LazyDistances) and n <= self._max_stored(self.distances):
            self.distances = self.distances.stored(plan.n_threads)
        try:
            if plan.search is None or plan.k == 1:
                return self.restart(self._restart, plan.n_restarts if plan.k > 1 else 1)
            return [self._search()]
        finally:
            self._model = None  # frees the pool's distances

    def _search(self) -> MedoidSolution:
        """Search within the largest pool that the budget allows. If that leaves rows out, finish in new pools."""
        plan = self.plan
        budget = self.budget
        n = len(self.weights)
        per_row = 1000 + 100 * plan.k if is_sampled(self.distances, plan) else n
        self.limit_work(max(1e5 + 0.7 * n * per_row, _MIN_WORK))  # in step with what a pass takes
        work = min(budget.work_limit, budget.time_limit * 1e9, budget.evaluation_limit * n * n)
        size = max(self._pool_size, min(int(work / (150 * scan_work(n, plan.k))), _POOL_BYTES // (4 * n)))
        start = self._start(2 * plan.k)
        if has_all_rows := len(self._candidates) <= max(2 * size, _ALWAYS_POOLED):
            model = self._model_for(self._candidates)
        else:
            rough = self._local_search(start, self._new_pool(start, 0, self._pool_size))
            start = rough.rows
            open_pool = partial(self._new_pool, start, size // 2, size // 2)
            if not rough.cost or (opened := attempt(lambda: self._model_for(open_pool()), self.out_of_time)) is None:
                return rough
            model = opened
        first = model.local_search(start, plan.rng)
        budget.spend(first.work / _CHILDREN_PER_START, 1, first.cost)  # the search takes this for a child's work
        search = plan.search
        assert search is not None
        if work < _MIN_FULL_STARTS * first.work:
            model.default_parents = [first]
        elif search == MemeticSearch():
            search = MemeticSearch(_POPULATION)
        seconds = budget.time_limit
        budget.time_limit *= 1 if has_all_rows else _SHARE_FOR_SEARCH
        best = cast(MedoidSolution, search.run(model, budget, plan.rng, [first])[0])
        budget.time_limit = seconds
        return best if has_all_rows else self._swap_in_new_pools(best)

    def _start(self, n_seeds: int) -> np.ndarray:
        rng = self.plan.rng
        return starting_centres(
            self.plan,
            named=lambda name: kmeans_plusplus(self._distances_to, self.weights, n_seeds, growth=1, rng=rng),
            at_random=lambda: np.resize(rng.permutation(self._candidates), self.plan.k),
        )

    def _restart(self) -> MedoidSolution:
        """FasterPAM from a new start, with no search."""
        start = self._start(self.plan.k)
        if len(self._candidates) <= max(2 * self._pool_size, _ALWAYS_POOLED):
            return self._model_for(self._candidates).local_search(start, self.plan.rng)
        return self._swap_in_new_pools(self._local_search(start, self._new_pool(start, 0, self._pool_size)))

    def _model_for(self, pool: np.ndarray) -> MedoidModel:
        if self._model is None or self._model.pool is not pool:
            self._model = None  # frees its distances first
            self._model = MedoidModel(self, self.distances, self.weights, pool)
        return self._model

    def _local_search(self, rows: np.ndarray, pool: np.ndarray) -> MedoidSolution:
        solution = self._model_for(pool).local_search(rows, self.plan.rng)
        self.budget.spend(cost=solution.cost)
        return solution

    def _new_pool(self, rows: np.ndarray, n_promising: int, n_random: int) -> np.ndarray:
        """These rows, those whose swaps look best, and random ones, which let medoids move far."""
        parts = [rows, draw_indices(self.weights, np.ones(len(self.weights)), n_random, self.plan.rng)]
        if n_promising:
            parts.append(promising_rows(self.distances, self.weights, rows, n_promising, self.plan, self.out_of_time))
        return distinct(*parts)

    def _swap_in_new_pool(self, solution: MedoidSolution) -> MedoidSolution:
        pool = self._new_pool(solution.rows, n_promising=self._pool_size // 2, n_random=self._pool_size // 8)
        return self._local_search(solution.rows, pool)

    def _swap_in_new_pools(self, solution: MedoidSolution) -> MedoidSolution:
        """Refill the pool and swap, until the cost stops falling."""
        min_gain = max(self.plan.tol * is_sampled(self.distances, self.plan), _MIN_GAIN)
        for n_iter in range(1, self.plan.max_iter + 1):
            before = solution.cost
            if before > 0 and not self.out_of_time():
                solution = attempt(partial(self._swap_in_new_pool, solution), self.out_of_time) or solution
            if solution.cost >= before * (1 - min_gain):
                return replace(solution, n_iter=n_iter)
        return solution

    def finish(self, solutions: list[Solution], searched: Any) -> Solution:
        """After a subset, alternate on all rows: label them, and move each medoid to its cluster's most central row."""
        if searched is self:
            return solutions[0]
        plan = self.plan
        best = cast(MedoidSolution, solutions[0])
        rows = searched.indices[best.rows]
        cost = np.inf
        n_iter = 0
        while n_iter < plan.max_iter and not self.out_of_time():
            labels, distances = self.distances.nearest(rows, plan.n_threads)
            before = cost
            cost = float(self.weights @ distances)
            self.keep_best(replace(best, rows=rows.copy(), cost=cost, n_iter=n_iter))
            self.budget.spend(cost=cost)
            sizes = np.bincount(labels, minlength=plan.k)
            if cost > 0 and not sizes.all():
                rows[sizes.argmin()] = distances.argmax()
                cost = np.inf
            elif cost >= before * (1 - plan.tol) or cost == 0:
                break
            else:
                rows = self._central_rows(rows, np.split(labels.argsort(kind="stable"), sizes.cumsum()[:-1]))
            n_iter += 1
        return replace(best, rows=rows, cost=cost, n_iter=n_iter)

    def _central_rows(self, rows: np.ndarray, clusters: list[np.ndarray]) -> np.ndarray:
        distances = cast(LazyDistances, self.distances)
        seeds = self.plan.rng.integers(2**63, size=len(rows))

        def centre(j: int) -> int:
            find = partial(most_central, distances, clusters[j], self.weights, rows[j], seeds[j])
            row = attempt(find, self.out_of_time)
            return rows[j] if row is None else row

        return np.array(map_in_threads(centre, range(len(rows)), distances.metric.usable_threads(self.plan.n_threads)))
