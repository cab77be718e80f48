"""K-means as a model for the searches."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from covey.centres.lloyd import lloyd, settle
from covey.centres.merging import merge_down, work_for_merging
from covey.centres.scoring import kmeans_problem
from covey.engine.protocol import Resident
from covey.search.model import Solution
from covey.search.trial import Problem

_SIDE_BY_SIDE = 20_000, 1_000_000  # the work of a pass for which threads do better on a solution each
_POLISH = 0.01  # of the tolerance: near-equal optima can only be told apart once both have settled
_SPARE = 6  # new centres that a founder or a child is offered, at the least


class KMeansModel:
    """See `Model`. Every operator gathers more than k centres, lets them settle, and merges the cheapest pairs.

    `best` is the best solution yet, with its labels and sizes, so that ending a search takes no further pass.
    """

    def __init__(self, source: Resident, k: int, max_iter: int, tol: float, out_of_time: Callable[[], bool]) -> None:
        self.k, self.max_iter, self.tol, self._out_of_time = k, max_iter, tol, out_of_time
        side_by_side = _SIDE_BY_SIDE[0] < source.pass_work(k) < _SIDE_BY_SIDE[1]
        self.n_parallel = source.n_threads if side_by_side else 1
        self.source = source.with_threads(max(1, source.n_threads // 2)) if side_by_side else source
        self._whole_source = source
        self.best: tuple[Solution, Any, np.ndarray] | None = None
        self._lock = threading.Lock()

    def problem(self) -> Problem:
        return kmeans_problem(self.source, self.k, self._out_of_time)

    def found(self, rng: np.random.Generator) -> Solution:
        pool, work = self.source.seeds(min(2 * self.k + _SPARE, self.source.shape[0]), rng)
        return self._reduce(pool, 2, work, rng)

    def refine(self, centres: np.ndarray) -> Solution:
        return self._refine(self._whole_source, centres, 0.0, np.random.default_rng(0))

    def recombine(self, mother: Solution, father: Solution, rng: np.random.Generator) -> Solution:
        return self._reduce(np.concatenate([mother.centres, father.centres, _strays(mother, _SPARE, rng)]), 2, 0.0, rng)

    def mutate(self, parent: Solution, rng: np.random.Generator) -> Solution:
        count = 3 + int(0.8 * self.k * rng.random())
        return self._reduce(np.concatenate([parent.centres, _strays(parent, count, rng)]), 3, 0.0, rng)

    def _reduce(self, pool: np.ndarray, n_steps: int, work: float, rng: np.random.Generator) -> Solution:
        run = self.source.open(pool, lasting=False)
        while n_steps:
            n_steps -= run.step(n_steps, 0.0).n_steps
        centres = merge_down(self.source.rows, run.centres, run.sizes, self.k, self.source.n_threads)
        work += run.work + work_for_merging(*pool.shape)
        del run  # its memory serves the refinement
        return self._refine(self.source, centres, work, rng)

    def _refine(self, source: Resident, centres: np.ndarray, work: float, rng: np.random.Generator) -> Solution:
        """Lloyd's steps, then Hartigan's moves, then Lloyd's steps again so that each label is the nearest centre."""
        run, tolerance = source.open(centres), self.tol * source.spread
        n_iter = settle(run, self.max_iter - 1, tolerance, self._out_of_time)
        if n_iter and not self._out_of_time():
            run.move_rows()
        n_iter += lloyd(run, self.max_iter - n_iter, tolerance * _POLISH, self._out_of_time)
        cost = run.measure()
        strays = run.draw(32 + self.k, rng)
        solution = Solution(run.centres, cost, work + run.work, n_iter, strays)
        with self._lock:
            if self.best is None or cost < self.best[0].cost:
                self.best = solution, run.labels, run.sizes
        return solution


def _strays(parent: Solution, count: int, rng: np.random.Generator) -> np.ndarray:
    assert parent.strays is not None
    return parent.strays[rng.permutation(len(parent.strays))[:count]]
