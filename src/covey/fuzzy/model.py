"""Fuzzy c-means as a model for the searches."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from covey.centres.plan import Plan
from covey.centres.scoring import data_range
from covey.core.sampling import draw_indices
from covey.fuzzy.passes import FuzzyRun, pass_work
from covey.jit.threads import CALL_WORK
from covey.lloyd.memory import MemorySource
from covey.lloyd.merging import merge_down, work_for_merging
from covey.lloyd.seeding import kmeans_plusplus
from covey.search.model import Problem, Solution, one_by_one

_SIDE_BY_SIDE = 50_000, 2_000_000  # the work of a pass for which threads do better on a solution each
_SPARE = 4  # new centres that a founder or a child is offered, at the least
_STEPS_BEFORE_MERGING, _FEW_CENTRES = 3, 10
_ROUNDING = 1e-24  # of the centres' squares
_LEAPS_ABOVE = 30_000  # the work of a pass, below which plain steps in one call are quicker than leaps


@dataclass(frozen=True)
class FuzzySolution(Solution):
    radii: np.ndarray = field(kw_only=True)
    """Each cluster's root mean squared distance."""


class FuzzyModel:
    """See `Model`. Every operator gathers more than k centres, lets them settle, and merges the cheapest pairs."""

    def __init__(self, source: MemorySource, m: float, plan: Plan, out_of_time: Callable[[], bool]) -> None:
        self.k, self.m, self._plan, self._out_of_time = plan.k, m, plan, out_of_time
        self.pass_work = pass_work(source.shape, plan.k)
        side_by_side = plan.search is not None and _SIDE_BY_SIDE[0] < self.pass_work < _SIDE_BY_SIDE[1]
        self.n_parallel = source.n_threads if side_by_side else 1
        self.source = source.with_threads(1) if side_by_side else source
        self._tolerance = plan.tol * source.spread
        self.best: FuzzySolution | None = None  # what Ctrl-C leaves

    def open(self, centres: np.ndarray) -> FuzzyRun:
        return FuzzyRun(self.source.rows, centres, self.m, self.source.n_threads)

    def problem(self) -> Problem:
        def cost(member: np.ndarray) -> float:
            return self.open(member.reshape(self.k, -1)).measure()

        box = data_range(self.source.X, self.k)
        return Problem(lambda population: np.array(one_by_one(cost, population, self._out_of_time)), box)

    def seeds(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return kmeans_plusplus(self.source, count, rng)[0]

    def initialise(self, rng: np.random.Generator) -> FuzzySolution:
        """Later founders of few centres begin at random rows. They find the optima that crowd into dense regions."""
        if self.best is not None and rng.random() < _FEW_CENTRES / self.k:
            weights = self.source.rows.weights
            return self._refine(self.source.X[draw_indices(weights, np.ones(len(weights)), self.k, rng)], 0.0, rng)
        return self._reduce(self.seeds(2 * self.k + _SPARE, rng), 2 * self.pass_work, rng)

    def refine(self, centres: np.ndarray) -> FuzzySolution:
        return self._refine(centres, 0.0, np.random.default_rng(0))

    def recombine(self, mother: Solution, father: Solution, rng: np.random.Generator) -> FuzzySolution:
        return self._reduce(np.concatenate([mother.centres, father.centres]), 0.0, rng)

    def mutate(self, parent: Solution, rng: np.random.Generator) -> FuzzySolution:
        assert parent.candidates is not None
        strays = rng.permutation(parent.candidates)[: _SPARE + int(0.8 * self.k * rng.random())]
        return self._reduce(np.concatenate([parent.centres, strays]), 0.0, rng)

    def _reduce(self, pool: np.ndarray, work: float, rng: np.random.Generator) -> FuzzySolution:
        run = self.open(pool)
        self.settle(run, _STEPS_BEFORE_MERGING)
        centres, source = run.centres.astype(self.source.X.dtype), self.source
        centres = merge_down(source.rows, centres, run.masses.copy(), self.k, source.n_threads)
        return self._refine(centres, work + run.n_passes * run.pass_work + work_for_merging(*pool.shape), rng)

    def settle(self, run: FuzzyRun, most: int) -> int:
        """Take Bezdek's steps until the centres rest, and return how many."""
        n_iter, is_settled = 0, False
        while n_iter < most and not is_settled and not self._out_of_time():
            n_steps, is_settled = run.step(most - n_iter, self._tolerance)
            n_iter += n_steps
        return n_iter

    def _settle_in_leaps(self, run: FuzzyRun, most: int) -> int:
        """SQUAREM (Varadhan and Roland, 2008): leap along the curve of two steps, unless that raises the cost."""
        n_iter, longest, scale = 0, 2.0, self.source.rows.scale
        while n_iter + 3 <= most and not self._out_of_time():
            path = [run.centres]
            for _ in range(2):
                n_iter += 1
                if run.step(1, self._tolerance)[1]:
                    return n_iter
                path.append(run.centres)
            cost, stride, bend = run.costs.sum(), path[1] - path[0], path[2] - path[1] - (path[1] - path[0])
            squares = [float(np.square(each * scale).sum()) for each in (stride, bend)]
            length = longest if squares[0] >= longest**2 * squares[1] else max(math.sqrt(squares[0] / squares[1]), 1)
            run.centres = path[0] + 2 * length * stride + length**2 * bend
            n_iter += run.step(1, self._tolerance)[0]
            if run.costs.sum() <= cost:
                longest = max(longest, 2 * length)
            else:
                run.centres, longest = path[2], max(length / 2, 1)
        return n_iter + self.settle(run, most - n_iter)

    def _move_to_rows(self, run: FuzzyRun) -> float:
        """Each cluster may be the copies of one row, whose mean is that row but for rounding. Returns the new cost."""
        means = run.centres
        centres = means.copy()
        centres[run.describe().labels] = self.source.X
        run.centres = centres
        if run.measure() == 0:
            return 0.0
        run.centres = means
        return run.measure()

    def _refine(self, centres: np.ndarray, work: float, rng: np.random.Generator) -> FuzzySolution:
        X, weights, run, n_iter = self.source.X, self.source.rows.weights, self.open(centres), 0
        leaps = self._plan.search is not None and self.pass_work > _LEAPS_ABOVE
        for _ in range(self.k):
            n_iter += (self._settle_in_leaps if leaps else self.settle)(run, self._plan.max_iter - n_iter)
            cost = run.measure()
            if cost == 0 or run.masses.all() or n_iter == self._plan.max_iter or self._out_of_time():
                break
            centres = run.centres  # one of them attracts nothing
            centres[run.masses.argmin()] = X[run.describe().distances.argmax()]
            run.centres = centres
        if 0 < cost < _ROUNDING * run.masses.sum() * np.square(run.centres * self.source.rows.scale).max():
            cost = self._move_to_rows(run)
        strays = None
        if self._plan.search is not None:
            strays = X[draw_indices(weights, run.describe().distances, 16 + self.k, rng)]
        work += 20 * CALL_WORK + run.n_passes * (run.pass_work + leaps * 2 * CALL_WORK)
        radii = np.sqrt(run.costs / np.maximum(run.masses, 1e-300)) / self.source.rows.scale
        solution = FuzzySolution(run.centres, cost, work, n_iter, strays, radii=radii)
        if self.best is None or cost < self.best.cost:
            self.best = solution
        return solution
