"""K-means where a pass is dear: millions of rows, or many hundreds of centres.

A first solution comes from a sample of a quarter of the rows, and that one's from a quarter of those. The fewest are
summarised in cells, which are searched or merged down to k. Each level is refined until a round gains next to nothing.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from covey.centres.driver import affordable_work
from covey.centres.plan import Plan
from covey.centres.rows import assigned_run
from covey.core.rows import centres_from, distinct_points, unit_rows
from covey.core.sampling import N_PILOT_CENTRES, importance_sample
from covey.kmeans.cells import cells_by_region, work_by_region
from covey.kmeans.coreset import summarise, summary_size
from covey.kmeans.model import KMeansModel
from covey.lloyd.loop import iterate, lloyd
from covey.lloyd.memory import MemoryRun, MemorySource
from covey.lloyd.merging import MAX_BLOCK, merge_down, work_for_merging
from covey.lloyd.protocol import Source
from covey.search.model import Solution

_MANY_ROWS = 500_000
_MANY_CENTRES = 512
_DEAR_PASS = 1e8  # work. With many centres a third of it will do
_QUICK_PASS = 1e7  # a sample with no more gets the usual search
_SHRINKAGE = 4
_MIN_SAMPLE = 50_000
_MIN_SAMPLED_CLUSTER = 500  # rows
_AMPLE_CLUSTER = 300  # rows. More are worth taking only with time for
_WORTH_OF_ROWS = 6  # this many steps
_CELLS_PER_CENTRE = 4
_SMALL_BLOCK = 256  # cells that are merged at once when time is short
_STEPS_IN_ROUND = 3
_SMALL_CLUSTER = 600  # rows. With more, Hartigan's moves gain less than longer steps do
_STRIDE = 1.8  # times the way to the mean (Drezner, Enhancing the performance of k-means, 2013). Below 2, cost falls
_LEAST_GAIN = 0.25, 5  # times `tol`: the share of the cost that a round must save, with large and with small clusters


def is_large(source: Source, k: int) -> bool:
    if not isinstance(source, MemorySource) or source.is_sparse or source.shape[0] < _CELLS_PER_CENTRE * k:
        return False
    return source.shape[0] >= _MANY_ROWS or source.pass_work(k) >= _DEAR_PASS / (3 if k >= _MANY_CENTRES else 1)


def least_first_work(source: MemorySource, k: int, n_rows: int) -> float:
    """What the quickest start takes on this many of the rows. Steps on fewer rows beat a start alone on very many."""
    size = min(_CELLS_PER_CENTRE * k, n_rows // 2)
    merging = work_for_merging(size, source.shape[1], _SMALL_BLOCK)
    steps = _WORTH_OF_ROWS * source.pass_work(k) * (n_rows > _AMPLE_CLUSTER * k)
    return (work_by_region(source, size) + steps) * n_rows / source.shape[0] + merging


def _merged(cells: MemorySource, centres: np.ndarray, sizes: np.ndarray, k: int, block: int) -> np.ndarray:
    merged = merge_down(cells.rows, centres, sizes.copy(), k, cells.n_threads, block)
    return unit_rows(merged) if cells.spherical else merged


def _stride(run: MemoryRun, spherical: bool) -> bool:
    """Move each centre past its mean, as large clusters creep one way for many steps. False if a cluster is empty."""
    if run.relabel():
        return False
    centres = run.centres + _STRIDE * (centres_from(*run.totals(), run.centres, spherical) - run.centres)
    run.set_centres(unit_rows(centres) if spherical else centres)
    return True


class LargeModel(KMeansModel):
    """`search` gives the usual search's centres and work for few rows. `on_round` hears of a solution on its way."""

    def __init__(
        self,
        source: MemorySource,
        plan: Plan,
        keep_best: Callable[..., Solution],
        out_of_time: Callable[[], bool],
        search: Callable[[MemorySource, Plan], tuple[np.ndarray, float]],
        on_round: Callable[[Solution], Any],
    ) -> None:
        super().__init__(source, plan, keep_best, out_of_time, None)
        self.n_parallel = 1
        self._source = self._rows = source
        self._search = search
        self._on_round = on_round

    def initialise(self, rng: np.random.Generator) -> Solution:
        return self._refine(self._rows, *self._start(self._rows, rng), rng)

    def _start(self, source: MemorySource, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        size = source.shape[0] // _SHRINKAGE
        if size < max(_MIN_SAMPLE, _MIN_SAMPLED_CLUSTER * self.k):
            return self._from_cells(source, rng)
        pilot = assigned_run(source, distinct_points(source.draw(min(N_PILOT_CENTRES, self.k), rng)))
        rows, weights = importance_sample(source.rows.weights, pilot.squared_distances, size, rng)
        sample = source.subset(source.X[rows], weights)
        centres, work = self._start(sample, rng)
        run = sample.open(centres)
        self._converge(run, sample)
        return run.centres, work + pilot.work + run.work

    def _from_cells(self, source: MemorySource, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        k = self.k
        n, d = source.shape
        affordable = affordable_work(self._plan)
        plan = replace(self._plan, init="k-means++", rng=rng, time_limit=None, max_evaluations=None, progress=None)
        if source.pass_work(k) < _QUICK_PASS and n < _MANY_ROWS and source.default_work(k) < affordable:
            return self._search(source, replace(plan, effort=1))
        is_searched = k < _MANY_CENTRES and (size := summary_size(source, k, affordable)) > 0
        size = size if is_searched else min(_CELLS_PER_CENTRE * k, n // 2)
        cells: Any
        cells, work = (summarise if source.pass_work(size) <= affordable else cells_by_region)(source, size, rng)
        if cells.shape[0] <= k:  # `lloyd` refills the clusters that repeat
            return np.resize(cells.X, (k, d)), work
        if is_searched and 3 * cells.default_work(k) < affordable:
            centres, searching = self._search(cells, replace(plan, effort=3))
            return centres, work + searching
        has_time = work_for_merging(size, d) < affordable
        block = MAX_BLOCK if has_time else _SMALL_BLOCK
        work += work_for_merging(size, d, block)
        if not has_time:
            return _merged(cells, cells.X, cells.rows.weights, k, block), work
        centres, sizes = cells.X, cells.rows.weights
        for count in (2 * k, k) if len(centres) > max(block, 2 * k) else (k,):  # blocks shrink alike, so mix them
            run = cells.open(_merged(cells, centres, sizes, count, block))
            lloyd(run, _STEPS_IN_ROUND, 0.0)
            centres, sizes = run.centres, run.sizes
            work += run.work
        return centres, work

    def _converge(self, run: MemoryRun, source: MemorySource) -> int:
        """Take rounds of steps until one gains too little, and count the steps."""
        plan = self._plan
        is_small = source.shape[0] < _SMALL_CLUSTER * self.k
        least_gain = _LEAST_GAIN[is_small] * plan.tol / plan.effort
        cost = math.inf
        n_iter = 0
        while (count := min(_STEPS_IN_ROUND, plan.max_iter - n_iter)) and not self._out_of_time():
            for _ in range((count - 1) * (n_iter > 0 and not is_small)):
                if not self._out_of_time() and _stride(run, source.spherical):
                    count -= 1
                    n_iter += 1
            if not (n_steps := iterate(run, count, 0.0, self._out_of_time)):
                break
            n_iter += n_steps
            before, cost = cost, run.measure()
            if source is self._rows:
                self._on_round(Solution(run.centres.copy(), cost, work=0.0, n_iter=n_iter))
            if cost >= before * (1 - least_gain) or n_iter == plan.max_iter or self._out_of_time():
                break
            if is_small:
                run.move_rows()
        return n_iter

    def _refine(self, source: Any, centres: np.ndarray, work: float, rng: np.random.Generator) -> Solution:
        run = source.open(centres)
        n_iter = self._converge(run, source)
        lloyd(run, 0, 0.0)
        return self._solution(run, work, n_iter, rng)
