"""K-means on the shared driver: solvers for restarts, for a search, for a large problem, and for rows in blocks."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from covey.centres.driver import Solver, Workload, affordable_work, drive, starting_centres, without_interim_fit
from covey.centres.plan import Fit, Plan
from covey.constructive.driver import named_start
from covey.core.rows import Matrix, active_rows, check_enough, unit_rows
from covey.kmeans.coreset import rows_to_seed_from, solve_if_separated, summarise, summary_size
from covey.kmeans.large import LargeModel, is_large, least_first_work
from covey.kmeans.model import KMeansModel, PackedModel
from covey.lloyd.loop import lloyd
from covey.lloyd.memory import MemorySource
from covey.lloyd.nearest import nearest_labels
from covey.lloyd.packed import can_pack
from covey.lloyd.packed_kernels import POLISH
from covey.lloyd.protocol import Resident, Source
from covey.lloyd.seeding import seeding_work
from covey.lloyd.sharded import ShardedSource, sample_size
from covey.search.memetic import MemeticSearch
from covey.search.model import Solution

_BATCH_SHARE = 0.01  # of a time limit, between two checks of the clock
_N_FROM_SUMMARY = 3  # solutions for the summary that are refined on all rows
_SUMMARY_EFFORT = 3
_QUICK_PASS = 20_000  # below this work, packed rows need no summary
_EASY_STEPS = 4  # a solution from the summary that settles this soon leaves little to find,
_EASY_SHARE = 0.15  # so the search keeps only this share of its budget
_WORTH_THREADS = 1e7  # a smaller budget is spent in calls so short that handing them over costs more than it saves
_UNPACKED_WORK = 2e6  # some solutions' worth of calls from Python, for few rows that a search cannot take packed
_SAMPLE_EFFORT = 2  # searching a sample of shards is cheap beside the exact passes
_FINISH = 0.1  # times `tol`: those passes end when a step's shifts lower the cost by no more than this share


def fit_kmeans(X: Matrix, weights: np.ndarray | None, plan: Plan, cosine: bool = False) -> Fit:
    """Cluster the rows. Under `cosine` the cost is the weighted sum of 1 - cosine, and centres have length 1."""
    rows = active_rows(X, weights, cosine)
    check_enough(rows.X.shape[0], plan.k, cosine)
    source = MemorySource(rows.X, rows.weights, cosine, plan.n_threads, None if cosine else plan.given_centres)

    def for_all_rows(fit: Fit) -> Fit:
        labels = fit.labels if rows.X is rows.all_rows else nearest_labels(rows.all_rows, fit.centres, plan.n_threads)
        fit = fit.converted(lambda cost: (source.true_cost(cost) + rows.inactive_cost) / (2 if cosine else 1))
        return fit._replace(labels=labels, sizes=fit.sizes * source.weight_unit)

    return fit_source(source, plan, for_all_rows)


def fit_source(source: Source, plan: Plan, complete: Callable[[Fit], Fit] = lambda fit: fit) -> Fit:
    """Cluster rows wherever they live. `complete` gets the fit in the source's units, also after Ctrl-C."""
    if plan.time_limit is not None and isinstance(source, MemorySource):
        source = source.with_batches(_BATCH_SHARE * 1e9 * plan.time_limit)
    solver = _solver(source, plan)
    return drive(solver, lambda best: complete(solver.result(best)), source.true_cost)


def plan_for_sample(plan: Plan, n_features: int, effort: float) -> Plan:
    """A looser tolerance, as the other rows will move every centre anyway."""
    return replace(plan, tol=plan.tol * max(plan.k * n_features / 32, 1), effort=plan.effort * effort)


def _solver(source: Source, plan: Plan) -> "LloydSolver":
    if plan.search is None or plan.k == 1:
        return LloydSolver(source, plan)
    if isinstance(source, ShardedSource):
        return ShardedSolver(source, plan)
    is_default = isinstance(plan.search, MemeticSearch)
    return (LargeSolver if is_default and is_large(source, plan.k) else SearchSolver)(source, plan)


class LloydSolver(Solver):
    """The classic algorithm, on any source. A solution's details are its labels and its clusters' sizes."""

    def __init__(self, source: Source, plan: Plan) -> None:
        super().__init__(plan)
        self.source = source

    def workload(self) -> Workload | None:
        if not isinstance(source := self.source, MemorySource):
            return None
        first = partial(self._first_solution_work, source)
        return Workload(weights=source.rows.weights, one_pass=source.pass_work(self.plan.k), first_solution=first)

    def _first_solution_work(self, source: MemorySource, n_rows: int) -> float:
        return seeding_work(source, self.plan.k) * n_rows / source.shape[0]

    def subset(self, rows: np.ndarray, weights: np.ndarray, plan: Plan) -> "LloydSolver":
        source = cast(MemorySource, self.source)
        return _solver(source.subset(source.X[rows], weights), plan_for_sample(plan, source.shape[1], 1))

    def _start(self) -> np.ndarray:
        plan = self.plan
        named = partial(named_start, self.source, plan.k, rng=plan.rng)
        centres = starting_centres(plan, named, partial(self.source.draw, plan.k, plan.rng))
        return unit_rows(centres) if self.source.spherical and not isinstance(plan.init, str) else centres

    def _lloyd(self, centres: np.ndarray, tolerance: float | None = None) -> Solution:
        run = self.source.open(centres)
        tolerance = self.plan.tol * self.source.spread if tolerance is None else tolerance
        n_iter = lloyd(run, self.plan.max_iter, tolerance, self.out_of_time)
        solution = Solution(run.centres, run.measure(), work=run.work, n_iter=n_iter)
        return self.keep_best(solution, details=(run.labels, run.sizes))

    def solve(self) -> list[Solution]:
        return self.restart(lambda: self._lloyd(self._start()), self.plan.n_restarts)

    def centres_of(self, solution: Solution) -> np.ndarray:
        return solution.centres

    def finish(self, solutions: list[Solution], searched: Any) -> Solution:
        return solutions[0] if searched is self else self.evaluated(self._lloyd(searched.centres_of(solutions[0])))

    def result(self, best: Solution) -> Fit:
        cost = None
        if (details := self.details_of(best)) is None:  # it was kept on its way, or after another of the same cost
            run = self.source.open(best.centres)
            run.relabel()
            details = run.labels, run.sizes
            cost = run.measure()
        labels, sizes = details
        return self.fit_of(best, labels, (sizes == 0).sum(), cost)._replace(sizes=sizes)


class ShardedSolver(LloydSolver):
    """Rows in files or on a cluster: search a coreset in memory, and finish with exact passes."""

    source: ShardedSource

    def solve(self) -> list[Solution]:
        plan = self.plan
        d = self.source.shape[1]

        def search(sample: Resident) -> tuple[np.ndarray, float]:
            with without_interim_fit():
                fit = fit_source(sample, plan_for_sample(plan, d, _SAMPLE_EFFORT).within(self.coreset_share))
            self.budget.spend(evaluations=fit.n_evaluations)
            return fit.centres, sample.true_cost(fit.cost)

        size = sample_size(self.source.backend, plan.k)
        centres, mean_cost = self.source.solve_on_sample(plan.k, size, search, plan.rng, self.out_of_time)
        return [self.evaluated(self._lloyd(centres, _FINISH * plan.tol / plan.effort * plan.k * mean_cost))]


class SearchSolver(LloydSolver):
    """A search over rows in memory or on a GPU. Its coreset is a summary, after which it goes on with all rows."""

    source: Resident
    _packed: PackedModel | None = None  # while solutions are its float32 points

    @property
    def _can_pack(self) -> bool:
        return isinstance(self.plan.search, MemeticSearch) and can_pack(self.source, self.plan.k)

    @property
    def _needs_coreset(self) -> bool:
        return self.plan.allows_coreset and not (self.source.pass_work(self.plan.k) < _QUICK_PASS and self._can_pack)

    def _summary_size(self) -> int:
        return summary_size(self.source, self.plan.k, affordable_work(self.plan)) if self._needs_coreset else 0

    def _first_solution_work(self, source: MemorySource, n_rows: int) -> float:
        if n_rows == source.shape[0]:  # a summary is sized to the time limit, and then only its cells are seeded
            n_rows = self._summary_size() or n_rows
        n_seeds = 2 * self.plan.k + 6
        return (seeding_work(source, n_seeds) + 3 * source.pass_work(n_seeds)) * n_rows / source.shape[0]

    def _set_budget(self) -> None:
        is_never_packed = self.source.spherical or not isinstance(self.plan.search, MemeticSearch)
        self.limit_work(self.source.default_work(self.plan.k) + is_never_packed * _UNPACKED_WORK)
        if self.budget.work_limit <= _WORTH_THREADS:
            self.source = self.source.with_threads(1)

    def _solves_if_separated(self) -> bool:
        plan = self.plan
        is_default = plan.has_default_init and plan.effort <= 1 and self.budget.work_limit < math.inf
        if is_default and self._needs_coreset and (separated := solve_if_separated(self.source, plan)) is not None:
            solution, run = separated
            self.evaluated(self.keep_best(solution, (run.labels, run.sizes)))  # `solve` then has nothing to do
        return self.best is not None

    def coreset(self) -> Solver | None:
        self._set_budget()
        plan = self.plan
        if self._solves_if_separated() or not (size := self._summary_size()):
            return None
        summary, work = summarise(self.source, size, plan.rng)
        self.budget.spend(work)
        plan = replace(plan, init="k-means++", effort=_SUMMARY_EFFORT, time_limit=None, max_evaluations=None)
        return SearchSolver(summary, plan) if summary.shape[0] >= plan.k else None

    def solve(self) -> list[Solution]:
        self._set_budget()
        return self._search([]) if self.best is None else [self.best]

    def centres_of(self, solution: Solution) -> np.ndarray:
        return solution.centres if self._packed is None else self._packed.centres_of(solution)

    def finish(self, solutions: list[Solution], searched: Any) -> Solution:
        if searched is self:
            return solutions[0]
        if self.plan.search is None:
            self._packed = None  # Ctrl-C may have stopped its first solution
            return super().finish(solutions, searched)
        return self._search([searched.centres_of(solution) for solution in solutions[:_N_FROM_SUMMARY]])[0]

    def _search(self, from_summary: list[np.ndarray]) -> list[Solution]:
        """Search in float32 if the rows are few, and with exact steps if not, or if float32 cannot resolve them."""
        plan = self.plan
        given = [] if plan.has_default_init else [self._start()]
        if self._can_pack:
            self._packed = PackedModel(self.source, plan, self.keep_best)
            if (solutions := self._run(self._packed, given, from_summary))[0].cost:
                return solutions
            self.forget()
            self._packed = None
            self.budget.work_limit += plan.effort * _UNPACKED_WORK
        seed_source, work = rows_to_seed_from(self.source, plan.k, plan.rng)
        self.budget.spend(work)
        model = KMeansModel(self.source, plan, self.keep_best, self.out_of_time, seed_source)
        return self._run(model, given, from_summary)

    def _run(self, model: KMeansModel | PackedModel, given: list[Any], from_summary: list[Any]) -> list[Solution]:
        """Search from the given centres, the best from the summary, and as many of the others as the budget allows."""
        budget = self.budget
        starts: list[Solution] = []
        for centres in given + from_summary:
            if len(starts) > len(given) and budget.share_spent + starts[-1].work / budget.work_limit > 1:
                break
            starts.append(self.evaluated(model.refine(centres)))
            if len(starts) == len(given) + 1 and starts[-1].n_iter <= _EASY_STEPS:
                budget.work_limit *= _EASY_SHARE
        assert self.plan.search is not None
        return self.plan.search.run(model, budget, self.plan.rng, starts)

    def result(self, best: Solution) -> Fit:
        if self._packed is None:
            return super().result(best)
        run = self.source.open(self.centres_of(best))  # exact steps finish a float32 solution
        n_iter = lloyd(run, self.plan.max_iter, self.plan.tol * self.source.spread * POLISH)
        fit = self.fit_of(best, run.labels, (run.sizes == 0).sum(), cost=run.measure())
        return fit._replace(centres=run.centres, n_iter=n_iter, sizes=run.sizes)


class LargeSolver(SearchSolver):
    """Where a pass is dear, `effort` counts about how many solutions are made."""

    source: MemorySource

    def _first_solution_work(self, source: MemorySource, n_rows: int) -> float:
        return least_first_work(source, self.plan.k, n_rows)

    def subset(self, rows: np.ndarray, weights: np.ndarray, plan: Plan) -> LloydSolver:
        return (LloydSolver if plan.search is None else LargeSolver)(
            self.source.subset(self.source.X[rows], weights), plan
        )

    def coreset(self) -> None:
        return None

    def finish(self, solutions: list[Solution], searched: Any) -> Solution:
        """After a sample, a step on all rows is begun only if it can end in time."""
        if searched is self or self.source.pass_work(self.plan.k) < 1e9 * self.plan.n_threads * self.plan.seconds_left:
            return super().finish(solutions, searched)
        run = self.source.open(solutions[0].centres, keep_bounds=False)
        lloyd(run, 0, 0.0)
        solution = Solution(run.centres, run.measure(), work=run.work)
        return self.evaluated(self.keep_best(solution, (run.labels, run.sizes)))

    def _on_round(self, solution: Solution) -> None:
        """Ctrl-C leaves it. Its cost is raised a little, so that the finished solution replaces it."""
        self.keep_best(replace(solution, cost=np.nextafter(solution.cost, np.inf)))
        self.budget.spend(cost=solution.cost)

    def solve(self) -> list[Solution]:
        plan = self.plan
        self.limit_work(self.source.default_work(plan.k))
        if self._solves_if_separated():
            return [cast(Solution, self.best)]
        model = LargeModel(self.source, plan, self.keep_best, self.out_of_time, _search_few, self._on_round)
        starts = [self.evaluated(model.initialise(plan.rng))]
        if not plan.has_default_init and not self.out_of_time():
            starts.append(self.evaluated(model.refine(self._start())))
        self.budget.work_limit = plan.work_limit(starts[0].work)
        return cast(MemeticSearch, plan.search).run(model, self.budget, plan.rng, starts)


def _search_few(source: MemorySource, plan: Plan) -> tuple[np.ndarray, float]:
    solver = SearchSolver(source, plan)
    with without_interim_fit():
        return drive(solver, solver.centres_of).astype(source.X.dtype), solver.budget.work
