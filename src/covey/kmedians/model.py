"""K-medians: the least sum of Manhattan distances (Bradley, Mangasarian and Street, 1997)."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from covey.centres.driver import counted_rows, limit_work, run_search, sample_rows
from covey.centres.plan import Fit, Interrupted, Plan
from covey.centres.scoring import costs_in_lanes, data_range
from covey.centres.time_limit import fit_rows_in_time
from covey.core.rows import central_rows
from covey.core.sampling import draw_indices
from covey.distances.metric import Metric
from covey.jit.deadline import attempt
from covey.jit.threads import CALL_WORK
from covey.kmedians.manhattan import Assignment, SortedColumns, assign, work_per_row
from covey.search.model import Problem, Solution

_SEARCHED_ROWS, _SEARCHED_ROWS_PER_CLUSTER = 20_000, 100
_SHARE_FOR_SAMPLE = 0.6
_FEW_CENTRES = 4
_SORTING_WORK = 25  # for each value
_STEP_CALLS = 3 * CALL_WORK
_LARGEST_PARALLEL_STEP = 2_000_000


class KMediansModel:
    """See `Model`. Operators mostly gather more than k centres, and drop those that are missed least."""

    def __init__(self, X: np.ndarray, weights: np.ndarray, plan: Plan, out_of_time: Callable[[], bool]) -> None:
        self.X, self.weights, self.k, self._plan, self._out_of_time = X, weights, plan.k, plan, out_of_time
        work = self.step_work(plan.k)
        self.n_parallel = plan.n_threads if 10 * CALL_WORK < work < _LARGEST_PARALLEL_STEP else 1
        self._n_threads = 1 if self.n_parallel > 1 else plan.n_threads
        self.best: Solution | None = None  # what Ctrl-C leaves
        sample = central_rows(X)
        spread = float((sample[len(sample) * 3 // 4] - sample[len(sample) // 4]).mean())
        self._least_shift = math.sqrt(plan.tol) * spread

    @cached_property
    def _columns(self) -> SortedColumns:
        return SortedColumns(self.X, self.weights, self._n_threads)

    def step_work(self, k: int) -> float:
        return _STEP_CALLS + len(self.X) * (2 + work_per_row(self.X.shape[1], k)) + self.X.size

    def problem(self) -> Problem:
        costs = costs_in_lanes(self.X, self.weights, self.k, True, self._plan.n_threads)
        return Problem(costs, data_range(self.X, self.k))

    def seeds(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """As k-means++, by Manhattan distance, and several at a time once there are many."""
        seeds, distances = self.X[:0], np.ones(len(self.X))
        while len(seeds) < count:
            fresh = self._draw(distances, min(1 + len(seeds) // 4, count - len(seeds)), rng)
            reach = assign(self.X, fresh, self._n_threads).distances
            seeds, distances = np.concatenate([seeds, fresh]), np.minimum(distances, reach) if len(seeds) else reach
        return seeds

    def initialise(self, rng: np.random.Generator) -> Solution:
        if self.best is not None and self._takes_plain_try(rng):
            return self._refine(self._draw(np.ones(len(self.X)), self.k, rng), 0.0, rng)
        return self._reduce(self.seeds(2 * self.k, rng), 2 * self.step_work(2 * self.k), rng)

    def refine(self, centres: np.ndarray) -> Solution:
        return self._refine(centres, 0.0, np.random.default_rng(0))

    def recombine(self, mother: Solution, father: Solution, rng: np.random.Generator) -> Solution:
        return self._reduce(np.concatenate([mother.centres, father.centres]), 0.0, rng)

    def mutate(self, parent: Solution, rng: np.random.Generator) -> Solution:
        assert parent.candidates is not None
        strays = rng.permutation(parent.candidates)[: 1 + int(rng.random() * 0.5 * self.k)]
        if self._takes_plain_try(rng):
            return self._refine(np.concatenate([rng.permutation(parent.centres)[1:], strays[:1]]), 0.0, rng)
        return self._reduce(np.concatenate([parent.centres, strays]), 0.0, rng)

    def _takes_plain_try(self, rng: np.random.Generator) -> bool:
        """Reducing a surplus keeps leading few centres to the same optimum. Random rows are cheaper, and vary more."""
        return self.k <= _FEW_CENTRES and rng.random() < 2 / self.k

    def _draw(self, distances: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.X[draw_indices(self.weights, distances if distances.any() else distances + 1, count, rng)]

    def _step(self, centres: np.ndarray, rows: Assignment) -> tuple[np.ndarray, Assignment]:
        """Move each centre to its rows' median, and each that has no rows to a row that is far from its own."""
        sizes = np.bincount(rows.labels, self.weights, len(centres))
        centres = self._columns.medians(rows.labels, sizes, centres)
        if not sizes.all():
            empty = np.flatnonzero(sizes == 0)[: len(self.X)]
            centres[empty] = self.X[np.argpartition(-rows.distances, len(empty) - 1)[: len(empty)]]
        return centres, assign(self.X, centres, self._n_threads)

    def _reduce(self, centres: np.ndarray, work: float, rng: np.random.Generator) -> Solution:
        while len(centres) > self.k:
            work += 2 * self.step_work(len(centres))
            centres, rows = self._step(centres, assign(self.X, centres, self._n_threads))
            losses = np.bincount(rows.labels, self.weights * (rows.next_distances - rows.distances), len(centres))
            centres = np.delete(centres, _least_missed(centres, losses, (len(centres) - self.k + 1) // 2), axis=0)
        return self._refine(centres, work, rng)

    def _refine(self, centres: np.ndarray, work: float, rng: np.random.Generator) -> Solution:
        centres = centres.astype(self.X.dtype, copy=False)
        rows, n_iter = assign(self.X, centres, self._n_threads), 0
        while n_iter < self._plan.max_iter and not self._out_of_time():
            # Medians take many times as long as a pass.
            if (stepped := attempt(partial(self._step, centres, rows), self._out_of_time)) is None:
                break
            before, labels, n_iter = centres, rows.labels, n_iter + 1
            centres, rows = stepped
            is_settled = np.array_equal(labels, rows.labels) or _length(centres - before) <= self._least_shift
            if is_settled and (not rows.distances.any() or np.bincount(rows.labels, minlength=self.k).all()):
                break
        cost, work = float((self.weights * rows.distances).sum()), work + (n_iter + 2) * self.step_work(self.k)
        solution = Solution(centres, cost, work, n_iter, self._draw(rows.distances, 16 + self.k, rng))
        if self.best is None or cost < self.best.cost:
            self.best = solution
        return solution


def _length(shifts: np.ndarray) -> float:
    return float(np.hypot.reduce(shifts, axis=None, initial=0))  # their squares might overflow


def _least_missed(centres: np.ndarray, losses: np.ndarray, count: int) -> list[int]:
    """Up to `count` centres to drop. Each one's nearest neighbour takes its rows, and so must stay."""
    dropped: list[int] = []
    staying = set()
    for centre in losses.argsort(kind="stable").tolist():
        if centre not in staying:
            dropped.append(centre)
            if len(dropped) == count:
                break
            gaps = np.abs(centres - centres[centre]).sum(axis=1)
            gaps[dropped] = np.inf
            staying.add(int(gaps.argmin()))
    return dropped


def fit_kmedians(X: np.ndarray, weights: np.ndarray | None, plan: Plan) -> Fit:
    """Cluster the rows. When they are many, the search runs on a sample, and its best is refined on them all."""
    d, one_pass = X.shape[1], work_per_row(X.shape[1], plan.k)
    n_rounds = math.log2(2 * plan.k) + 2  # of dropping centres
    return fit_rows_in_time(_fit, X, weights, plan, one_pass, d * _SORTING_WORK + n_rounds * (4 * d + 3 * one_pass))


def _fit(X: np.ndarray, weights: np.ndarray | None, plan: Plan) -> Fit:
    rows, counts = counted_rows(X, weights, plan.k)
    budget = plan.budget(math.inf)
    model = KMediansModel(rows, counts, plan, budget.out_of_time)
    searched, n_searched = model, max(_SEARCHED_ROWS, _SEARCHED_ROWS_PER_CLUSTER * plan.k)
    if plan.search is not None and not getattr(plan.search, "counts_generations", False) and len(rows) > 2 * n_searched:
        picks, shares = sample_rows(Metric("manhattan"), rows, counts, n_searched, plan.rng, plan.n_threads)
        searched = KMediansModel(rows[picks], shares, plan, budget.out_of_time)
    limit_work(budget, plan, 3e6 + 250 * (searched.step_work(plan.k) - _STEP_CALLS))

    def fit_of(best: Solution) -> Fit:
        labels, distances, _ = assign(X, best.centres, plan.n_threads)
        cost = best.cost if model.best else float((distances if weights is None else weights * distances).sum())
        budget.spend(cost=cost)
        n_empty = plan.k - np.count_nonzero(np.bincount(labels, weights))
        return Fit(best.centres, labels, cost, best.n_iter, budget.history, budget.evaluations, int(n_empty))

    try:
        if searched is model:
            return fit_of(run_search(model, rows, model.seeds, plan, budget)[0])
        part = budget.part(_SHARE_FOR_SAMPLE)
        best = run_search(searched, searched.X, searched.seeds, plan, part)[0]
        budget.absorb(part)
        budget.spend(evaluations=1)
        return fit_of(model.refine(best.centres))
    except KeyboardInterrupt:
        if (best_yet := model.best or searched.best) is None:
            raise
        raise Interrupted(fit_of(best_yet)) from None
