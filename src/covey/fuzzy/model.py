"""Fuzzy c-means as a centre model, and the choice of its exponent m.

With many features all distances are much alike, so memberships are nearly even and the centres collapse into one. That
happens above some m which depends on the data (Yu, Cheng and Huang, 2004).
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from covey.centres.driver import Workload, affordable_sample, drive
from covey.centres.model import PoolingModel, Rng
from covey.centres.plan import Fit, Plan
from covey.centres.rows import count_empty, gaps_between, merged_rows
from covey.core.sampling import coreset
from covey.distances.metric import Metric
from covey.fuzzy.passes import FuzzyRun, open_run, pass_work
from covey.jit.deadline import attempt
from covey.jit.threads import CALL_WORK, map_in_threads
from covey.lloyd.memory import MemorySource
from covey.lloyd.merging import merge_down, work_for_merging
from covey.search.memetic import MemeticSearch
from covey.search.model import Solution

_EXPONENTS = 2.0, 1.7, 1.5, 1.3, 1.2, 1.1, 1.05, 1.02, 1.01, 1.005, 1.002
_COLLAPSED = 0.02  # of a cluster's radius
_KEPT_SHARE = 0.6  # of each centre's distance to the next in a crisp clustering
_TRIAL_STEPS = 30
_STEPS_BETWEEN_CHECKS = 3
_SHARE_FOR_EXPONENT = 0.8  # of a time limit
_PARALLEL_PASSES = 50_000, 2_000_000  # the work of a pass for which threads do better on a solution each
_ROUNDING = 1e-24  # of the centres' squares
_MIN_ACCELERATED_PASS = 30_000  # below this work, plain steps in one call are quicker than SQUAREM


class Fuzziness(NamedTuple):
    m: float
    partition_coefficient: float
    n_collapsed: int  # centres that all but coincide with another


@dataclass(frozen=True)
class FuzzySolution(Solution):
    radii: np.ndarray = field(kw_only=True)  # each cluster's root mean squared distance


def fit_fuzzy(X: np.ndarray, weights: np.ndarray | None, plan: Plan, m: float | None) -> Fit:
    """The fit's details are its `Fuzziness`. With no `m`, one is chosen, and lowered if centres collapse after all."""
    is_plain = plan.given_centres is not None and (weights is None or weights.all())
    rows, row_weights = (X, weights) if is_plain else merged_rows(X, weights, plan.k)
    source = MemorySource(rows, row_weights, n_threads=plan.n_threads, far_points=plan.given_centres)
    model = FuzzyModel(source, m or _EXPONENTS[-1], plan)
    if m is None:
        model.m, centres = _choose_exponent(model)
        if isinstance(plan.search, MemeticSearch) and plan.has_default_init and centres is not None:
            plan = replace(plan, init=centres)  # its first solution is all but found

    def result(best: Solution) -> Fit:
        assert isinstance(best, FuzzySolution)
        assignment = open_run(X, None, best.centres, model.m, plan.n_threads).assign()
        fuzziness = Fuzziness(
            m=model.m,
            partition_coefficient=float(np.average(assignment.squared_memberships, weights=weights)),
            n_collapsed=int((_gaps(best.centres, source) < _COLLAPSED * best.radii).sum()) if best.cost else 0,
        )
        fit = model.fit_of(best, assignment.labels, 0 if best.cost else count_empty(assignment.labels, weights, plan.k))
        return fit.converted(source.true_cost)._replace(details=fuzziness)

    while True:
        model.plan = plan
        fit = drive(model, result, source.true_cost)
        if m or not fit.details.n_collapsed or model.m == _EXPONENTS[-1] or model.out_of_time():
            return fit
        model.m = _EXPONENTS[_EXPONENTS.index(model.m) + 1]
        model.forget()


def _gaps(centres: np.ndarray, source: MemorySource) -> np.ndarray:
    return gaps_between(centres * source.rows.scale) / source.rows.scale


def _choose_exponent(whole: "FuzzyModel") -> tuple[float, np.ndarray | None]:
    """The largest exponent at which the centres of a crisp clustering stay apart, and where they went at it.

    No seed changes either. If time runs out, the answer is the least exponent, at which no centres collapse.
    """
    sample = affordable_sample(whole) or whole
    assert isinstance(sample, FuzzyModel)
    source = sample.coreset_source
    out_of_time = sample.plan.within(_SHARE_FOR_EXPONENT).out_of_time
    trial = Plan(k=whole.k, rng=np.random.default_rng(0), search=None, max_iter=_TRIAL_STEPS)
    crisp = attempt(partial(FuzzyModel(source, _EXPONENTS[-1], trial).initialise, trial.rng), out_of_time)
    if crisp is None:
        return _EXPONENTS[-1], None
    min_gaps = _KEPT_SHARE * _gaps(crisp.centres, source)
    for m in _EXPONENTS[:-1]:
        model = FuzzyModel(source, m, replace(trial, tol=1e-5))
        run = model.open(crisp.centres)
        for n_steps in range(_STEPS_BETWEEN_CHECKS, _TRIAL_STEPS + 1, _STEPS_BETWEEN_CHECKS):
            if out_of_time():
                return _EXPONENTS[-1], crisp.centres
            is_settled = model.iterate(run, _STEPS_BETWEEN_CHECKS) < _STEPS_BETWEEN_CHECKS
            if (_gaps(run.centres, source) < min_gaps).any():
                break
            if is_settled or n_steps == _TRIAL_STEPS:
                return m, run.centres
    return _EXPONENTS[-1], crisp.centres


class FuzzyModel(PoolingModel):
    """A pool is reduced by a few steps, and then by merging the cheapest pairs of centres."""

    n_spare = 4
    mutation_size = 0.8

    def __init__(self, source: MemorySource, m: float, plan: Plan) -> None:
        super().__init__(source.X, source.rows.weights, plan)
        self.m = m
        self.random_start_rate = 10 / plan.k  # random rows find the optima that crowd into dense regions
        self._pass_work = self.step_work(plan.k)
        self.may_accelerate = self._pass_work > _MIN_ACCELERATED_PASS
        is_parallel = plan.search is not None and _PARALLEL_PASSES[0] < self._pass_work < _PARALLEL_PASSES[1]
        self.n_parallel = plan.n_threads if is_parallel else 1
        self._whole_source = source
        self._source = source.with_threads(1) if is_parallel else source
        self._tolerance = plan.tol * source.spread

    def subset(self, rows: np.ndarray, weights: np.ndarray, plan: Plan) -> "FuzzyModel":
        return FuzzyModel(self._whole_source.subset(self.X[rows], weights), self.m, plan)

    def step_work(self, k: int) -> float:
        return pass_work(self.X.shape, k)

    def default_work(self) -> float:
        return min(15 * self.k, 300) * self._pass_work  # few centres have few optima

    def workload(self) -> Workload:
        first = 30 * self._pass_work / len(self.X)
        return Workload(weights=self.weights, one_pass=self._pass_work, first_solution=lambda size: size * first)

    def coreset_size(self) -> int | None:
        size = max(4000, 100 * self.k)
        return size if len(self.X) > 2 * size else None

    @cached_property
    def coreset_source(self) -> MemorySource:
        """The same rows for every seed, so that the choice of m is the same too. All rows, if they are few."""
        if (size := self.coreset_size()) is None:
            return self._whole_source
        rows, weights = coreset(self.distances_to, self.weights, size, np.random.default_rng(0))
        return self._whole_source.subset(self.X[rows], weights)

    def draw_coreset(self, size: int, plan: Plan) -> "FuzzyModel":
        return FuzzyModel(self.coreset_source, self.m, plan)

    def open(self, centres: np.ndarray) -> FuzzyRun:
        return FuzzyRun(self._source.rows, centres, self.m, self._source.n_threads)

    def nearest(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.open(centres).assign()[:2]

    def distances_to(self, rows: np.ndarray) -> np.ndarray:
        between = partial(Metric("euclidean", self._source.rows.scale).between, self.X[rows])
        blocks = np.array_split(self.X, len(self.X) // 4096 + 1)
        return np.concatenate(map_in_threads(lambda block: between(block).min(axis=0), blocks, self.plan.n_threads))

    def cost(self, centres: np.ndarray) -> float:
        return self.open(centres).measure()

    def seeds(self, count: int, rng: Rng) -> np.ndarray:
        return self._source.seeds(count, rng)[0]

    def reduce(self, pool: np.ndarray) -> tuple[np.ndarray, float]:
        run = self.open(pool)
        self.iterate(run, 3)
        centres = run.centres.astype(self.X.dtype)
        centres = merge_down(self._source.rows, centres, run.masses.copy(), self.k, self._source.n_threads)
        return centres, run.n_passes * run.pass_work + work_for_merging(*pool.shape)

    def iterate(self, run: FuzzyRun, max_iter: int) -> int:
        """Take Bezdek's steps until the centres rest, and return how many."""
        n_iter = 0
        while n_iter < max_iter and not self.out_of_time():
            n_steps, is_settled = run.step(max_iter - n_iter, self._tolerance)
            n_iter += n_steps
            if is_settled:
                break
        return n_iter

    def _iterate_with_squarem(self, run: FuzzyRun, max_iter: int) -> int:
        """SQUAREM (Varadhan and Roland, 2008): extrapolate from two steps, unless that raises the cost."""
        n_iter = 0
        longest = 2.0
        while n_iter + 3 <= max_iter and not self.out_of_time():
            path = [run.centres]
            for _ in range(2):
                n_iter += 1
                if run.step(1, self._tolerance)[1]:
                    return n_iter
                path.append(run.centres)
            cost = run.costs.sum()
            stride = path[1] - path[0]
            bend = path[2] - path[1] - stride
            squares = [float(np.square(each * self._source.rows.scale).sum()) for each in (stride, bend)]
            length = longest if squares[0] >= longest**2 * squares[1] else max(math.sqrt(squares[0] / squares[1]), 1)
            run.centres = path[0] + 2 * length * stride + length**2 * bend
            n_iter += run.step(1, self._tolerance)[0]
            if run.costs.sum() <= cost:
                longest = max(longest, 2 * length)
            else:
                run.centres = path[2]
                longest = max(length / 2, 1)
        return n_iter + self.iterate(run, max_iter - n_iter)

    def _snap_to_rows(self, run: FuzzyRun) -> float:
        """Each cluster may be the copies of one row, whose mean is that row but for rounding. Returns the new cost."""
        means = run.centres
        centres = means.copy()
        centres[self.nearest(means)[0]] = self.X
        run.centres = centres
        if run.measure() == 0:
            return 0.0
        run.centres = means
        return run.measure()

    def refine(self, centres: np.ndarray, work: float = 0.0, rng: Rng | None = None) -> Solution:
        run = self.open(centres)
        n_iter = 0
        is_accelerated = self.plan.search is not None and self.may_accelerate
        for _ in range(self.k):
            n_iter += (self._iterate_with_squarem if is_accelerated else self.iterate)(run, self.plan.max_iter - n_iter)
            cost = run.measure()
            if cost == 0 or run.masses.all() or n_iter == self.plan.max_iter or self.out_of_time():
                break
            centres = run.centres  # one of them attracts nothing
            centres[run.masses.argmin()] = self.X[self.nearest(centres)[1].argmax()]
            run.centres = centres
        scale = self._source.rows.scale
        if 0 < cost < _ROUNDING * run.masses.sum() * np.square(run.centres * scale).max():
            cost = self._snap_to_rows(run)
        candidates = None if self.plan.search is None else self.candidates(run.assign().distances, rng)
        work += 20 * CALL_WORK + run.n_passes * (run.pass_work + is_accelerated * 2 * CALL_WORK)
        radii = np.sqrt(run.costs / np.maximum(run.masses, 1e-300)) / scale
        return self.keep_best(FuzzySolution(run.centres, cost, work, n_iter, candidates=candidates, radii=radii))
