"""K-prototypes (Huang, 1998), of which k-modes is the case without numbers.

Huang moves the prototypes after each row. Here they move after each pass, and a search escapes the local optima.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from covey.centres.driver import best_of_restarts
from covey.centres.plan import Fit, Interrupted, Plan, finished
from covey.centres.time_limit import Sample, Workload, fit_in_time, start_in_time
from covey.core.mixed_columns import MixedTable
from covey.core.rows import check_enough
from covey.core.sampling import draw_indices, sensitivity_sample
from covey.kprototypes.breeding_kernels import POOL_STEPS, SEED_GROWTH, breed
from covey.kprototypes.kernels import MISSING
from covey.kprototypes.source import MixedRun, MixedSource
from covey.lloyd.loop import lloyd
from covey.search.budget import Budget
from covey.search.model import Search, Solution

_SAMPLE_ROWS, _SAMPLE_ROWS_FOR_A_CLUSTER = 20_000, 200
_PARALLEL_WORK = 1_500_000  # a solution that takes less is built in one call, on one thread
_CALLS = 40_000  # Python's share of such a solution
_MOST_STEPS_IN_A_CALL = 1000  # Ctrl-C and time limits wait for them


def _spread_seeds(source: MixedSource, count: int, growth: float, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """K-means++ (Arthur and Vassilvitskii, 2007), with `growth` times the seeds so far drawn in each pass."""
    seeds = fresh = source.draw(1, rng)
    nearest, work = np.full(source.shape[0], np.inf), 0.0
    while len(seeds) < count:
        run = source.open(fresh)
        np.minimum(nearest, run.distances, out=nearest)
        size = min(max(int(growth * len(seeds)), 1), count - len(seeds))
        fresh = source.fetch(draw_indices(source.rows.weights, nearest, size, rng))
        seeds, work = np.concatenate([seeds, fresh]), work + 2 * run.work
    return seeds, work


def _cao_seeds(source: MixedSource, k: int) -> np.ndarray:
    """Rows of common categories that lie far apart (Cao, Liang and Bai, 2009)."""
    density = np.full(source.shape[0], 1e-300 if source.table.codes else 1.0)
    for codes in source.table.codes:
        density += np.bincount(codes, source.rows.weights)[codes] * (codes != MISSING)
    seeds, nearest = [source.fetch(density.argmax(0, keepdims=True))], np.full(len(density), np.inf)
    while len(seeds) < k:
        np.minimum(nearest, source.open(seeds[-1]).distances, out=nearest)
        seeds.append(source.fetch((nearest * (density / density.max())).argmax(0, keepdims=True)))
    return np.concatenate(seeds)


def _starting_centres(source: MixedSource, plan: Plan) -> np.ndarray:
    if not isinstance(plan.init, str):
        return source.filled(plan.init(plan.rng) if callable(plan.init) else plan.init)
    at_random = partial(source.draw, plan.k, plan.rng)
    if plan.init == "random":
        return at_random()
    if plan.init == "cao":
        return start_in_time(partial(_cao_seeds, source, plan.k), at_random, plan)
    return start_in_time(lambda: _spread_seeds(source, plan.k, 0, plan.rng)[0], at_random, plan)


class PrototypeModel:
    """See `Model`. Every operator gathers more than k prototypes, lets them settle, and merges the cheapest pairs."""

    def __init__(self, source: MixedSource, plan: Plan, out_of_time: Callable[[], bool]) -> None:
        self.source, self.k, self._out_of_time = source, plan.k, out_of_time
        self._max_iter, self._tolerance = plan.max_iter, plan.tol * source.spread
        self.n_parallel = plan.n_threads
        self.best: Solution | None = None  # what Ctrl-C leaves

    def initialise(self, rng: np.random.Generator) -> Solution:
        return self._reduce(*_spread_seeds(self.source, 2 * self.k + 2, SEED_GROWTH, rng), rng)

    def refine(self, centres: np.ndarray) -> Solution:
        return self._refine(centres, 0.0, np.random.default_rng(0))

    def recombine(self, mother: Solution, father: Solution, rng: np.random.Generator) -> Solution:
        return self._reduce(np.concatenate([mother.centres, father.centres, self._strays(mother, 2, rng)]), 0.0, rng)

    def mutate(self, parent: Solution, rng: np.random.Generator) -> Solution:
        strays = self._strays(parent, int(rng.integers(1, self.k + 1)), rng)
        return self._reduce(np.concatenate([parent.centres, strays]), 0.0, rng)

    def _strays(self, parent: Solution, count: int, rng: np.random.Generator) -> np.ndarray:
        assert parent.candidates is not None
        return parent.candidates[rng.integers(len(parent.candidates), size=count)]

    def _reduce(self, surplus: np.ndarray, work: float, rng: np.random.Generator) -> Solution:
        run = self.source.open(surplus)
        for _ in range(POOL_STEPS):
            run.step(1, 0.0)
        centres = run.merged(self.k)
        return self._refine(centres, work + run.work, rng)

    def _refine(self, centres: np.ndarray, work: float, rng: np.random.Generator) -> Solution:
        run = self.source.open(centres)
        n_iter = lloyd(run, self._max_iter, self._tolerance, self._out_of_time)
        cost, strays = run.measure(), run.draw(16 + 2 * self.k, rng)
        return self._noted(Solution(run.centres, cost, work + run.work, n_iter, strays))

    def _noted(self, solution: Solution) -> Solution:
        if self.best is None or solution.cost < self.best.cost:
            self.best = solution
        return solution


class FewRowsModel(PrototypeModel):
    """Builds each solution in one call. They share their memory, and so one thread."""

    def __init__(self, source: MixedSource, plan: Plan, out_of_time: Callable[[], bool]) -> None:
        super().__init__(source, plan, out_of_time)
        self.n_parallel, self._bench = 1, source.new_bench(16 + 3 * plan.k)

    def initialise(self, rng: np.random.Generator) -> Solution:
        return self._breed(0, 2 * self.k + 2, self.source.pass_work(2 * self.k), rng)

    def _reduce(self, surplus: np.ndarray, work: float, rng: np.random.Generator) -> Solution:
        self._bench.centres[: len(surplus)] = surplus
        return self._breed(len(surplus), len(surplus), work, rng)

    def _breed(self, n_given: int, m: int, work: float, rng: np.random.Generator) -> Solution:
        source, bench, k = self.source, self._bench, self.k
        limits = POOL_STEPS, min(self._max_iter, _MOST_STEPS_IN_A_CALL), self._tolerance
        bench.stream[0] = rng.bit_generator.random_raw()
        cost, n_iter, n_moved, are_filled = breed(source.rows, bench, n_given, m, k, *limits)
        work += _CALLS + POOL_STEPS * source.pass_work(m) + (n_iter + 1) * source.pass_work(k)
        work += n_moved * source.move_work + 3 * m * m * source.shape[1] + bench.tallies.counts.size
        centres = bench.centres.copy()
        if not are_filled:
            return self._refine(centres[:k], work, rng)
        return self._noted(Solution(centres[:k], cost, work, n_iter, centres[k:]))


def _solution_work(source: MixedSource, k: int) -> float:
    """Roughly what one of the search's solutions takes."""
    n_passes = 16 if source.table.numbers else 8
    return n_passes * source.pass_work(k) + 3 * source.shape[0] * source.move_work


def _as_fit(run: MixedRun, n_iter: int, budget: Budget) -> Fit:
    labels = run.labels
    n_empty = int((np.bincount(labels, minlength=len(run.centres)) == 0).sum())
    return Fit(run.centres, labels, run.measure(), n_iter, budget.history, budget.evaluations, n_empty)


def _descend(source: MixedSource, centres: np.ndarray, plan: Plan, budget: Budget) -> Fit:
    run = source.open(centres)
    # The tallies of a first step take as long as several passes.
    is_done = budget.out_of_time() and np.bincount(run.labels, minlength=len(centres)).all()
    n_iter = 0 if is_done else lloyd(run, plan.max_iter, plan.tol * source.spread, budget.out_of_time)
    budget.spend(run.work, 1, run.measure())
    return _as_fit(run, n_iter, budget)


def _restart(source: MixedSource, plan: Plan) -> Fit:
    budget = plan.budget(math.inf)
    budget.evaluation_limit = 1 if isinstance(plan.init, str) and plan.init == "cao" else plan.n_restarts
    return best_of_restarts(lambda: _descend(source, _starting_centres(source, plan), plan, budget), budget)


def _default_work(source: MixedSource, k: int) -> float:
    each = _solution_work(source, k) + _CALLS
    if source.table.numbers:
        return 12 * each
    return max(min(k / 4, 20) * each, min(3 * each, 750_000))  # a few modes are found in the first tries


def _sample(source: MixedSource, k: int, size: int, rng: np.random.Generator) -> MixedSource:
    """Rows far from a rough fit, or in its small clusters, are drawn more often and weigh less: rare groups stay."""
    rough = source.open(_spread_seeds(source, k, SEED_GROWTH, rng)[0])
    rows, shares = sensitivity_sample(source.rows.weights, rough.labels, rough.distances, size, rng)
    return MixedSource(source.table.take(rows), shares, source.rows.gamma, 2 * k + 2, 1)


def _loosest_first(source: MixedSource, centres: np.ndarray) -> np.ndarray:
    """Mismatches often tie, and ties go to the lowest number. A far row more likely has a loose cluster."""
    run, weights, k = source.open(centres), source.rows.weights, len(centres)
    labels = run.labels
    radii = np.bincount(labels, run.distances * weights, k) / np.maximum(np.bincount(labels, weights, k), 1e-300)
    return centres[np.argsort(-radii, kind="stable")]


def _search(source: MixedSource, plan: Plan, search: Search) -> Fit:
    size = int(max(_SAMPLE_ROWS, _SAMPLE_ROWS_FOR_A_CLUSTER * plan.k) * max(plan.effort, 1) ** 0.5)
    searched = source if source.shape[0] <= 2 * size else _sample(source, plan.k, size, plan.rng)
    budget = plan.budget(_default_work(searched, plan.k) * (1 if searched is source else 2))
    part = budget if searched is source else budget.part(0.8)
    kind = PrototypeModel if _solution_work(searched, plan.k) > _PARALLEL_WORK else FewRowsModel
    model, starts = kind(searched, plan, part.out_of_time), []
    try:
        if not (isinstance(plan.init, str) and plan.init == "k-means++"):
            starts.append(model.refine(_starting_centres(searched, plan)))
            part.spend(starts[0].work, 1, starts[0].cost)
        best = search.run(model, part, plan.rng, starts)[0]
        if searched is not source:
            budget.absorb(part)
        elif source.table.numbers:
            return _as_fit(source.open(best.centres), best.n_iter, budget)
        return _descend(source, _loosest_first(searched, best.centres), plan, budget)
    except KeyboardInterrupt:
        if model.best is None:
            raise
        run = source.open(model.best.centres)
        budget.spend(cost=run.measure())
        raise Interrupted(_as_fit(run, model.best.n_iter, budget)) from None


def _fit(source: MixedSource, plan: Plan) -> Fit:
    return _restart(source, plan) if plan.search is None or plan.k == 1 else _search(source, plan, plan.search)


def fit_prototypes(table: MixedTable, weights: np.ndarray | None, gamma: float, plan: Plan) -> Fit:
    """Cluster the rows. The cost is the squared distance over the numbers plus `gamma` for each mismatch."""
    rows = table
    if weights is not None and not weights.all():
        kept = np.flatnonzero(weights)
        check_enough(len(kept), plan.k, spherical=False)
        rows, weights = table.take(kept), weights[kept]
    source = MixedSource(rows, weights, gamma, 2 * plan.k + 2, plan.n_threads)

    def for_all_rows(fit: Fit) -> Fit:
        fit.centres[:, np.flatnonzero([np.isnan(column).all() for column in rows.numbers])] = np.nan
        if rows is table:
            return fit
        return fit._replace(labels=MixedSource(table, None, gamma, plan.k, plan.n_threads).open(fit.centres).labels)

    def fit_sample(sample: Sample) -> Fit:
        return _fit(
            MixedSource(rows.take(sample.rows), sample.weights, gamma, 2 * plan.k + 2, plan.n_threads), sample.plan
        )

    n = source.shape[0]
    workload = Workload(
        n, source.pass_work(plan.k) + n * source.move_work, lambda size: 2 * _solution_work(source, plan.k) * size / n
    )
    return finished(lambda: fit_in_time(partial(_fit, source), fit_sample, workload, weights, plan), for_all_rows)
