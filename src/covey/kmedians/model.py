"""K-medians as a centre model, and its two passes: nearest centres, and each cluster's medians."""

import math
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from covey.centres.driver import Workload, drive
from covey.centres.model import PoolingModel, Rng
from covey.centres.plan import Fit, Plan
from covey.centres.rows import count_empty, merged_rows
from covey.centres.scoring import costs_in_lanes, data_range
from covey.core.rows import central_rows, check_points, read_only
from covey.core.tile import PANEL, QUAD, TILE
from covey.jit.deadline import attempt
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import CALL_WORK, WORTH_A_THREAD, map_in_threads, map_ranges
from covey.kmedians.kernels import nearest_two, weighted_medians
from covey.search.model import Problem, Solution

_FEW_CENTRES = 4
_SORTING_WORK = 25  # for each value
_STEP_CALLS = 3 * CALL_WORK
_MAX_PARALLEL_STEP = 2_000_000  # past this work, threads do better on one solution together


def fit_kmedians(X: np.ndarray, weights: np.ndarray | None, plan: Plan) -> Fit:
    rows, row_weights = merged_rows(X, weights, plan.k)
    model = KMediansModel(rows, row_weights, plan)

    def result(best: Solution) -> Fit:
        labels = assign(X, best.centres, plan.n_threads).labels
        return model.fit_of(best, labels, count_empty(labels, weights, plan.k))

    return drive(model, result)


class Assignment(NamedTuple):
    labels: np.ndarray
    distances: np.ndarray  # to the nearest centre
    next_distances: np.ndarray


def work_per_row(d: int, k: int) -> float:
    return 1 + 0.2 * d + round_up(k, PANEL) * (0.15 + 0.04 * d)


def assign(X: np.ndarray, centres: np.ndarray, n_threads: int) -> Assignment:
    """Distances are summed in float64. Ties go to the lowest number."""
    check_points(centres, X.shape[1])
    n, d = X.shape
    k = len(centres)
    values = read_only(X)
    centres = np.array(centres, np.float64, order="C")
    indices = np.minimum(np.arange(round_up(k, PANEL), dtype=np.int32), k - 1)
    no_shift = np.zeros(d + QUAD, X.dtype)
    labels = np.empty(n, np.int32)
    distances = np.empty((2, n))

    def fill(start: int, stop: int) -> None:
        tile = aligned_zeros(d + QUAD, TILE, np.float64)
        nearest_two(values, no_shift, centres, indices, tile, start, stop, labels, distances)

    map_ranges(fill, n, work_per_row(d, k), n_threads)
    return Assignment(labels=labels, distances=distances[0], next_distances=distances[1])


class SortedColumns:
    """Each feature's order of the rows. It is found once, and then one sweep gives every cluster's median."""

    def __init__(self, X: np.ndarray, weights: np.ndarray, n_threads: int) -> None:
        self._values = read_only(X)
        self._weights = read_only(weights)
        self._n_threads = n_threads if X.size > 2 * WORTH_A_THREAD else 1
        self._orders = np.empty(X.shape[::-1], np.uint32)

        def sort(feature: int) -> None:
            self._orders[feature] = X[:, feature].copy().argsort()

        map_in_threads(sort, range(X.shape[1]), self._n_threads)

    def medians(self, labels: np.ndarray, sizes: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """A cluster of size zero keeps its centre."""
        medians = centres.astype(np.float64)
        n, d = self._values.shape
        at_once = 1 + 4 * WORTH_A_THREAD // n

        def sweep(start: int) -> None:
            stop = min(start + at_once, d)
            remaining = np.empty(len(sizes))
            weighted_medians(self._values, self._orders, labels, self._weights, sizes, start, stop, remaining, medians)

        map_in_threads(sweep, range(0, d, at_once), self._n_threads)
        return medians.astype(self._values.dtype, copy=False)


class KMediansModel(PoolingModel):
    """A pool is reduced by dropping the centres whose removal costs least."""

    seed_growth = 0.3
    mutation_size = 0.5

    def __init__(self, X: np.ndarray, weights: np.ndarray, plan: Plan) -> None:
        super().__init__(X, weights, plan)
        self.n_parallel = plan.n_threads if 10 * CALL_WORK < self.step_work(plan.k) < _MAX_PARALLEL_STEP else 1
        self._n_threads = 1 if self.n_parallel > 1 else plan.n_threads
        # Pools keep leading few centres to the same optimum. Random rows are cheaper, and vary more.
        self.random_start_rate = 2 / plan.k if plan.k <= _FEW_CENTRES else 0.0
        sample = central_rows(X)
        spread = float((sample[len(sample) * 3 // 4] - sample[len(sample) // 4]).mean())
        self._min_shift = math.sqrt(plan.tol) * spread

    @cached_property
    def _columns(self) -> SortedColumns:
        return SortedColumns(self.X, self.weights, self._n_threads)

    def subset(self, rows: np.ndarray, weights: np.ndarray, plan: Plan) -> "KMediansModel":
        return KMediansModel(self.X[rows], weights, plan)

    def step_work(self, k: int) -> float:
        return _STEP_CALLS + len(self.X) * (2 + work_per_row(self.X.shape[1], k)) + self.X.size

    def default_work(self) -> float:
        return 3e6 + 250 * (self.step_work(self.k) - _STEP_CALLS)

    def workload(self) -> Workload:
        n, d = self.X.shape
        per_row = work_per_row(d, self.k)
        n_rounds = math.log2(2 * self.k) + 2  # of dropping centres
        first = d * _SORTING_WORK + n_rounds * (4 * d + 3 * per_row)
        return Workload(weights=self.weights, one_pass=n * per_row, first_solution=lambda size: size * first)

    def coreset_size(self) -> int | None:
        size = max(20_000, 100 * self.k)
        return size if len(self.X) > 2 * size else None

    def nearest(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return assign(self.X, centres, self._n_threads)[:2]

    def problem(self) -> Problem:
        costs = costs_in_lanes(self.X, self.weights, self.k, manhattan=True, n_threads=self.plan.n_threads)
        return Problem(costs=costs, box=data_range(self.X, self.k))

    def mutate(self, parent: Solution, rng: Rng) -> Solution:
        if rng.random() >= self.random_start_rate:
            return super().mutate(parent, rng)
        assert parent.candidates is not None
        centres = [rng.permutation(parent.centres)[1:], rng.permutation(parent.candidates)[:1]]
        return self.refine(np.concatenate(centres), rng=rng)

    def _step(self, centres: np.ndarray, rows: Assignment) -> tuple[np.ndarray, Assignment]:
        """Move each centre to its rows' median, and each that has no rows to a row that is far from its own."""
        sizes = np.bincount(rows.labels, self.weights, len(centres))
        centres = self._columns.medians(rows.labels, sizes, centres)
        if not sizes.all():
            empty = np.flatnonzero(sizes == 0)[: len(self.X)]
            centres[empty] = self.X[np.argpartition(-rows.distances, len(empty) - 1)[: len(empty)]]
        return centres, assign(self.X, centres, self._n_threads)

    def reduce(self, pool: np.ndarray) -> tuple[np.ndarray, float]:
        work = 0.0
        while len(pool) > self.k:
            work += 2 * self.step_work(len(pool))
            pool, rows = self._step(pool, assign(self.X, pool, self._n_threads))
            losses = np.bincount(rows.labels, self.weights * (rows.next_distances - rows.distances), len(pool))
            pool = np.delete(pool, _cheapest_removals(pool, losses, (len(pool) - self.k + 1) // 2), axis=0)
        return pool, work

    def refine(self, centres: np.ndarray, work: float = 0.0, rng: Rng | None = None) -> Solution:
        centres = centres.astype(self.X.dtype, copy=False)
        rows = assign(self.X, centres, self._n_threads)
        n_iter = 0
        while n_iter < self.plan.max_iter and not self.out_of_time():
            # Medians take many times as long as a pass.
            if (stepped := attempt(partial(self._step, centres, rows), self.out_of_time)) is None:
                break
            n_iter += 1
            shift = np.hypot.reduce(stepped[0] - centres, axis=None, initial=0)  # squares might overflow
            is_settled = shift <= self._min_shift or np.array_equal(stepped[1].labels, rows.labels)
            centres, rows = stepped
            if is_settled and not (rows.distances.any() and count_empty(rows.labels, None, self.k)):
                break
        cost = float((self.weights * rows.distances).sum())
        work += (n_iter + 2) * self.step_work(self.k)
        return self.keep_best(Solution(centres, cost, work, n_iter, candidates=self.candidates(rows.distances, rng)))


def _cheapest_removals(centres: np.ndarray, losses: np.ndarray, count: int) -> list[int]:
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
