"""K-means as a model for the searches."""

from collections.abc import Callable

import numpy as np

from covey.centres.lloyd import lloyd
from covey.centres.merging import merge_down, work_for_merging
from covey.centres.scoring import kmeans_problem
from covey.centres.seeding import kmeans_plusplus
from covey.engine.memory import MemorySource
from covey.search.model import Solution
from covey.search.trial import Problem

_LARGEST_PARALLEL_PASS = 2_000_000


class KMeansModel:
    """See `Model`. Every operator gathers more than k centres, lets them settle, and merges the cheapest pairs."""

    def __init__(
        self, source: MemorySource, k: int, max_iter: int, tol: float, out_of_time: Callable[[], bool]
    ) -> None:
        self.k, self.max_iter, self.tol, self._out_of_time = k, max_iter, tol, out_of_time
        side_by_side = source.pass_work(k) < _LARGEST_PARALLEL_PASS
        self.n_parallel = source.n_threads if side_by_side and source.pass_work(k) > 20000 else 1
        self.source = source.with_threads(1) if side_by_side else source

    def problem(self) -> Problem:
        return kmeans_problem(self.source, self.k, self._out_of_time)

    def found(self, rng: np.random.Generator) -> Solution:
        centres, work = kmeans_plusplus(self.source, min(2 * self.k + 2, self.source.shape[0]), rng)
        return self._reduce(centres, work, rng)

    def refine(self, centres: np.ndarray) -> Solution:
        return self._refine(centres, 0.0, np.random.default_rng(0))

    def recombine(self, mother: Solution, father: Solution, rng: np.random.Generator) -> Solution:
        return self._reduce(np.concatenate([mother.centres, father.centres, self._strays(mother, 2, rng)]), 0.0, rng)

    def mutate(self, parent: Solution, rng: np.random.Generator) -> Solution:
        count = 1 + int(rng.random() * 0.5 * self.k)
        return self._reduce(np.concatenate([parent.centres, self._strays(parent, count, rng)]), 0.0, rng, 3)

    def _strays(self, parent: Solution, count: int, rng: np.random.Generator) -> np.ndarray:
        assert parent.strays is not None
        return parent.strays[rng.permutation(len(parent.strays))[:count]]

    def _reduce(self, surplus: np.ndarray, work: float, rng: np.random.Generator, steps: int = 2) -> Solution:
        run = self.source.open(surplus, lasting=False)
        while steps:
            steps -= run.step(steps, 0.0).n_steps
        centres = merge_down(self.source.rows, run.centres, run.sizes, self.k, self.source.n_threads)
        return self._refine(centres, work + run.work + work_for_merging(*surplus.shape), rng)

    def _refine(self, centres: np.ndarray, work: float, rng: np.random.Generator) -> Solution:
        run, tolerance = self.source.open(centres), self.tol * self.source.spread
        n_iter = run.step(self.max_iter, tolerance).n_steps
        run.move_rows()
        n_iter += lloyd(run, self.max_iter, tolerance, self._out_of_time)
        cost = run.measure()
        return Solution(run.centres, cost, work + run.work, n_iter, run.draw(16 + self.k, rng))
