"""K-means as a model for the searches."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from covey.centres.plan import Fit
from covey.centres.scoring import kmeans_problem
from covey.core.rows import distinct_points
from covey.lloyd.loop import iterate, lloyd
from covey.lloyd.merging import merge_down, work_for_merging
from covey.lloyd.packed import PackedRows
from covey.lloyd.packed_kernels import POLISH
from covey.lloyd.protocol import Resident
from covey.search.budget import Budget
from covey.search.model import Problem, Solution

_SIDE_BY_SIDE = 20_000, 1_000_000  # the work of a pass for which threads do better on a solution each
_PACKED_SIDE_BY_SIDE = 10_000
_SPARE = 6  # new centres that a founder or a child is offered, at the least
_SPARE_STRAYS = 32
_LARGE_CLUSTER = 5000  # rows. One row hardly moves the mean of more, so Hartigan's moves are no better than Lloyd's
_POLISHING_STEPS = 40  # large clusters that overlap creep for hundreds of steps, and gain next to nothing


class _Operators:
    """See `Model`. Every operator gathers more than k centres, lets them settle, and merges the cheapest pairs."""

    k: int
    _nursery: Resident | PackedRows

    def initialise(self, rng: np.random.Generator) -> Solution:
        pool, work = self._nursery.seeds(min(2 * self.k + _SPARE, self._nursery.shape[0]), rng)
        return self._reduce([pool], 2, work, rng)

    def recombine(self, mother: Solution, father: Solution, rng: np.random.Generator) -> Solution:
        return self._reduce([mother.centres, father.centres, _strays(mother, _SPARE, rng)], 2, 0.0, rng)

    def mutate(self, parent: Solution, rng: np.random.Generator) -> Solution:
        count = 3 + int(0.8 * self.k * rng.random())
        return self._reduce([parent.centres, _strays(parent, count, rng)], 3, 0.0, rng)

    def _reduce(self, pool: list[np.ndarray], n_steps: int, work: float, rng: np.random.Generator) -> Solution:
        raise NotImplementedError


def _strays(parent: Solution, count: int, rng: np.random.Generator) -> np.ndarray:
    assert parent.candidates is not None
    first = int(rng.random() * (len(parent.candidates) - count + 1))  # they were drawn in no order
    return parent.candidates[first : first + count]


class KMeansModel(_Operators):
    """Solutions by exact steps. Founders take their seeds from the `nursery`, if there is one."""

    def __init__(
        self,
        source: Resident,
        k: int,
        max_iter: int,
        tol: float,
        out_of_time: Callable[[], bool],
        nursery: Resident | None = None,
    ) -> None:
        self.k, self.max_iter, self.tol, self._out_of_time = k, max_iter, tol, out_of_time
        side_by_side = _SIDE_BY_SIDE[0] < source.pass_work(k) < _SIDE_BY_SIDE[1]
        self.n_parallel = source.n_threads if side_by_side else 1
        self.source = source.with_threads(max(1, source.n_threads // 2)) if side_by_side else source
        self._whole_source, self._nursery = source, nursery or self.source
        self._best: tuple[Solution, Any, np.ndarray] | None = None  # with its labels and sizes, to save a last pass
        self._lock = threading.Lock()

    @property
    def best(self) -> Solution | None:
        return None if self._best is None else self._best[0]

    def centres_of(self, solution: Solution) -> np.ndarray:
        return solution.centres

    def fit_of(self, solution: Solution, budget: Budget) -> Fit:
        if self._best is not None and self._best[0] is solution:
            _, labels, sizes = self._best
        else:
            run = self._whole_source.open(solution.centres, keep_bounds=False)
            run.relabel()
            labels, sizes = run.labels, run.sizes
        return Fit(
            solution.centres, labels, solution.cost, solution.n_iter, budget.history, budget.evaluations, sizes=sizes
        )

    def problem(self) -> Problem:
        return kmeans_problem(self.source, self.k, self._out_of_time)

    def refine(self, centres: np.ndarray) -> Solution:
        return self._refine(self._whole_source, centres, 0.0, np.random.default_rng(0))

    def _reduce(self, pool: list[np.ndarray], n_steps: int, work: float, rng: np.random.Generator) -> Solution:
        run = self.source.open(distinct_points(np.concatenate(pool), self.k), keep_bounds=False)
        while n_steps:
            n_steps -= run.step(n_steps, 0.0).n_steps
        centres = merge_down(self.source.rows, run.centres, run.sizes, self.k, self.source.n_threads)
        work += run.work + work_for_merging(*run.centres.shape)
        del run  # its memory serves the refinement
        return self._refine(self.source, centres, work, rng)

    def _refine(self, source: Resident, centres: np.ndarray, work: float, rng: np.random.Generator) -> Solution:
        """Lloyd's steps, then Hartigan's moves, then Lloyd's steps again so that each label is the nearest centre."""
        run, tolerance = source.open(centres), self.tol * source.spread
        n_iter = iterate(run, self.max_iter - 1, tolerance, self._out_of_time)
        n_polishing = self.max_iter - n_iter
        if source.shape[0] >= _LARGE_CLUSTER * self.k:
            n_polishing = min(n_polishing, max(_POLISHING_STEPS, n_iter // 2))
        elif n_iter and not self._out_of_time():
            run.move_rows()
        n_iter += lloyd(run, n_polishing, tolerance * POLISH, self._out_of_time)
        cost = run.measure()
        strays = run.draw(_SPARE_STRAYS + self.k, rng)
        solution = Solution(run.centres, cost, work + run.work, n_iter, strays)
        with self._lock:
            if self._best is None or cost < self._best[0].cost:
                self._best = solution, run.labels, run.sizes
        return solution


class PackedModel(_Operators):
    """Solutions in float32 at one call each, for a source that `can_pack`. They hold points, not centres."""

    def __init__(self, source: Resident, k: int, max_iter: int, tol: float) -> None:
        self.k, self._source, self._max_iter, self._tolerance = k, source, max_iter, tol * source.spread
        self._rows = self._nursery = PackedRows(source, 2 * k + _SPARE_STRAYS)
        self.n_parallel = source.n_threads if source.pass_work(k) > _PACKED_SIDE_BY_SIDE else 1
        self.best: Solution | None = None
        self._lock = threading.Lock()

    def centres_of(self, solution: Solution) -> np.ndarray:
        return self._rows.to_centres(solution.centres)

    def fit_of(self, solution: Solution, budget: Budget) -> Fit:
        """Finish with exact steps. Their cost replaces the solution's rough one in the history."""
        run = self._source.open(self.centres_of(solution))
        n_iter = lloyd(run, self._max_iter, self._tolerance * POLISH)
        cost = run.measure()
        history = [step for step in budget.history[:-1] if step.cost > cost]
        history.append(budget.history[len(history)]._replace(cost=cost))
        return Fit(run.centres, run.labels, cost, n_iter, history, budget.evaluations, sizes=run.sizes)

    def refine(self, centres: np.ndarray) -> Solution:
        if len(centres) != self.k:
            raise ValueError(f"A solution has {self.k} centres, not {len(centres)}.")
        return self._reduce([self._rows.to_points(centres)], 0, 0.0, np.random.default_rng(0))

    def _reduce(self, pool: list[np.ndarray], n_steps: int, work: float, rng: np.random.Generator) -> Solution:
        k, limits = self.k, (self._max_iter, self._tolerance)
        points, cost, n_iter, own_work = self._rows.solve(pool, n_steps, k, *limits, _SPARE_STRAYS + k, rng)
        solution = Solution(points[:k], cost, work + own_work, n_iter, points[k:])
        with self._lock:
            if self.best is None or cost < self.best.cost:
                self.best = solution
        return solution
