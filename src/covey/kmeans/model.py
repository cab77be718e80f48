"""K-means as a model for the searches: with exact steps, or for few rows in float32."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from covey.centres.plan import Plan
from covey.centres.scoring import costs_in_lanes, data_range, problem_of
from covey.core.rows import distinct_points, unit_rows
from covey.lloyd.loop import iterate, lloyd
from covey.lloyd.memory import MemorySource
from covey.lloyd.merging import merge_down, work_for_merging
from covey.lloyd.packed import PackedRows
from covey.lloyd.packed_kernels import POLISH
from covey.lloyd.protocol import Resident, ResidentRun
from covey.search.model import Problem, Solution

_PARALLEL_PASSES = 20_000, 1_000_000  # the work of a pass for which threads do better on a solution each
_MIN_PARALLEL_PACKED_PASS = 10_000
_N_SPARE = 6  # centres that a pool gets beyond 2k
_N_SPARE_CANDIDATES = 32
_LARGE_CLUSTER = 5000  # rows. One row hardly moves the mean of more, so Hartigan's moves are no better than Lloyd's
_POLISHING_STEPS = 40  # large clusters that overlap creep for hundreds of steps, and gain next to nothing
_MAX_GENES_IN_LANES = 4096  # more would not stay in the cache, and Lloyd's pass is quicker there anyway
_ROWS_FOR_RANGE = 10_000


class _Operators(ABC):
    """See `Model`. Each operator pools more than k centres, takes a few steps, and merges the cheapest pairs."""

    k: int
    _seed_source: Resident | PackedRows

    def initialise(self, rng: np.random.Generator) -> Solution:
        pool, work = self._seed_source.seeds(min(2 * self.k + _N_SPARE, self._seed_source.shape[0]), rng)
        return self._reduce([pool], 2, work, rng)

    def recombine(self, mother: Solution, father: Solution, rng: np.random.Generator) -> Solution:
        return self._reduce([mother.centres, father.centres, _candidates(mother, _N_SPARE, rng)], 2, 0.0, rng)

    def mutate(self, parent: Solution, rng: np.random.Generator) -> Solution:
        count = 3 + int(0.8 * self.k * rng.random())
        return self._reduce([parent.centres, _candidates(parent, count, rng)], 3, 0.0, rng)

    @abstractmethod
    def _reduce(self, pool: list[np.ndarray], n_steps: int, work: float, rng: np.random.Generator) -> Solution: ...


def _candidates(parent: Solution, count: int, rng: np.random.Generator) -> np.ndarray:
    assert parent.candidates is not None
    first = int(rng.random() * (len(parent.candidates) - count + 1))  # they were drawn in no order
    return parent.candidates[first : first + count]


class KMeansModel(_Operators):
    """Solutions by exact steps. `keep_best` is the solver's. Seeds come from `seed_source`, if there is one."""

    def __init__(
        self,
        source: Resident,
        plan: Plan,
        keep_best: Callable[..., Solution],
        out_of_time: Callable[[], bool],
        seed_source: Resident | None,
    ) -> None:
        self.k = plan.k
        self._plan = plan
        self._keep_best = keep_best
        self._out_of_time = out_of_time
        is_parallel = _PARALLEL_PASSES[0] < source.pass_work(plan.k) < _PARALLEL_PASSES[1]
        self.n_parallel = source.n_threads if is_parallel else 1
        self._whole_source = source
        self._source = source.with_threads(max(1, source.n_threads // 2)) if is_parallel else source
        self._seed_source = seed_source or self._source

    def problem(self) -> Problem:
        source = self._source
        if not isinstance(source, MemorySource):
            X = source.draw(min(source.shape[0], _ROWS_FOR_RANGE), np.random.default_rng(0))
            return problem_of(self._cost, X, self.k, self._out_of_time)
        is_plain = not (source.is_sparse or source.spherical) and source.rows.scale == 1
        if not is_plain or self.k * source.shape[1] > _MAX_GENES_IN_LANES:
            return problem_of(self._cost, source.X, self.k, self._out_of_time)
        costs = costs_in_lanes(source.X, source.rows.weights, self.k, manhattan=False, n_threads=source.n_threads)
        return Problem(costs=costs, box=data_range(source.X, self.k))

    def _cost(self, centres: np.ndarray) -> float:
        centres = centres.astype(self._source.rows.values.dtype)
        run = self._source.open(unit_rows(centres) if self._source.spherical else centres, keep_bounds=False)
        run.label_only()
        return run.measure()

    def refine(self, centres: np.ndarray) -> Solution:
        return self._refine(self._whole_source, centres, 0.0, np.random.default_rng(0))

    def _reduce(self, pool: list[np.ndarray], n_steps: int, work: float, rng: np.random.Generator) -> Solution:
        run = self._source.open(distinct_points(np.concatenate(pool), self.k), keep_bounds=False)
        while n_steps:
            n_steps -= run.step(n_steps, 0.0).n_steps
        centres = merge_down(self._source.rows, run.centres, run.sizes, self.k, self._source.n_threads)
        work += run.work + work_for_merging(*run.centres.shape)
        del run  # its memory serves the refinement
        return self._refine(self._source, unit_rows(centres) if self._source.spherical else centres, work, rng)

    def _refine(self, source: Resident, centres: np.ndarray, work: float, rng: np.random.Generator) -> Solution:
        """Lloyd's steps, then Hartigan's moves, then Lloyd's steps again so that each label is the nearest centre."""
        run = source.open(centres)
        tolerance = self._plan.tol * source.spread
        n_iter = iterate(run, self._plan.max_iter - 1, tolerance, self._out_of_time)
        n_polishing = self._plan.max_iter - n_iter
        if source.shape[0] >= _LARGE_CLUSTER * self.k:
            n_polishing = min(n_polishing, max(_POLISHING_STEPS, n_iter // 2))
        elif n_iter and not self._out_of_time():
            run.move_rows()
        n_iter += lloyd(run, n_polishing, tolerance * POLISH, self._out_of_time)
        return self._solution(run, work, n_iter, rng)

    def _solution(self, run: ResidentRun, work: float, n_iter: int, rng: np.random.Generator) -> Solution:
        cost = run.measure()
        candidates = run.draw(_N_SPARE_CANDIDATES + self.k, rng)
        solution = Solution(run.centres, cost, work=work + run.work, n_iter=n_iter, candidates=candidates)
        return self._keep_best(solution, (run.labels, run.sizes))


class PackedModel(_Operators):
    """Solutions in float32 at one call each, for a source that `can_pack`. Read their centres with `centres_of`."""

    def __init__(self, source: Resident, plan: Plan, keep_best: Callable[..., Solution] = lambda best: best) -> None:
        self.k = plan.k
        self.n_parallel = source.n_threads if source.pass_work(plan.k) > _MIN_PARALLEL_PACKED_PASS else 1
        self._max_iter = plan.max_iter
        self._tolerance = plan.tol * source.spread
        self._keep_best = keep_best
        self._rows = self._seed_source = PackedRows(source, 2 * plan.k + _N_SPARE_CANDIDATES)

    def centres_of(self, solution: Solution) -> np.ndarray:
        return self._rows.to_centres(solution.centres)

    def refine(self, centres: np.ndarray) -> Solution:
        if len(centres) != self.k:
            raise ValueError(f"A solution has {self.k} centres, not {len(centres)}.")
        return self._reduce([self._rows.to_points(centres)], 0, 0.0, np.random.default_rng(0))

    def _reduce(self, pool: list[np.ndarray], n_steps: int, work: float, rng: np.random.Generator) -> Solution:
        k = self.k
        solved = self._rows.solve(pool, n_steps, k, self._max_iter, self._tolerance, _N_SPARE_CANDIDATES + k, rng)
        points, cost, n_iter, own_work = solved
        return self._keep_best(Solution(points[:k], cost, work=work + own_work, n_iter=n_iter, candidates=points[k:]))
