"""K-prototypes as a centre model."""

from dataclasses import replace
from typing import Any

import numpy as np

from covey.centres.driver import Workload, drive
from covey.centres.model import PoolingModel, Rng, kmeans_plusplus
from covey.centres.plan import Fit, Plan
from covey.centres.rows import count_empty
from covey.core.mixed_columns import MixedTable
from covey.core.rows import check_enough
from covey.core.sampling import sensitivity_sample
from covey.jit.threads import CALL_WORK
from covey.kprototypes.kernels import MISSING
from covey.kprototypes.source import MixedRun, MixedSource
from covey.lloyd.loop import lloyd
from covey.search.model import Solution

_MIN_PARALLEL_WORK = 1_500_000  # of a solution; smaller ones are mostly Python, and take one thread
_CALLS = 160_000  # Python's share of a solution


def fit_prototypes(table: MixedTable, weights: np.ndarray | None, gamma: float, plan: Plan) -> Fit:
    """Cluster the rows. The cost is the squared distance over the numbers plus `gamma` for each mismatch."""
    rows = table
    if weights is not None and not weights.all():
        active = np.flatnonzero(weights)
        check_enough(len(active), plan.k, spherical=False)
        rows = table.take(active)
        weights = weights[active]
    if isinstance(plan.init, str) and plan.init == "cao":  # it draws nothing at random
        plan = replace(plan, n_restarts=1)
    model = PrototypeModel(rows, weights, gamma, replace(plan, search=None) if plan.k == 1 else plan, plan.n_threads)

    def result(best: Solution) -> Fit:
        labels = (model.details_of(best) or MixedRun(model.source, best.centres)).labels
        fit = model.fit_of(best, labels, count_empty(labels, None, plan.k))
        fit.centres[:, np.flatnonzero([np.isnan(column).all() for column in rows.numbers])] = np.nan
        if rows is table:
            return fit
        all_rows = MixedSource(table, None, gamma, plan.k, plan.n_threads)
        return fit._replace(labels=MixedRun(all_rows, fit.centres).labels)

    return drive(model, result)


class PrototypeModel(PoolingModel):
    """A pool is reduced by two steps, and then by merging the cheapest pairs of clusters."""

    coreset_share = 0.8
    n_spare = 2
    seed_growth = 3

    def __init__(self, table: MixedTable, weights: np.ndarray | None, gamma: float, plan: Plan, n_threads: int) -> None:
        self.source = source = MixedSource(table, weights, gamma, 2 * plan.k + self.n_spare, n_threads)
        super().__init__(table, source.rows.weights, plan)
        n_passes = 16 if table.numbers else 8
        self._solution_work = n_passes * source.pass_work(plan.k) + 3 * source.shape[0] * source.move_work
        self.n_parallel = plan.n_threads if self._solution_work > _MIN_PARALLEL_WORK else 1

    def subset(self, rows: np.ndarray, weights: np.ndarray, plan: Plan) -> "PrototypeModel":
        return PrototypeModel(self.X.take(rows), weights, self.source.rows.gamma, plan, n_threads=1)

    def step_work(self, k: int) -> float:
        return self.source.pass_work(k)

    def default_work(self) -> float:
        n_solutions = 12 if self.X.numbers else min(self.k / 4, 20)
        each = self._solution_work + _CALLS
        return max(n_solutions * each, min(3 * each, 4.5 * _CALLS))  # a few modes are found in the first tries

    def workload(self) -> Workload:
        n = len(self.weights)
        one_pass = self.step_work(self.k) + n * self.source.move_work
        return Workload(self.weights, one_pass=one_pass, first_solution=lambda size: 2 * self._solution_work * size / n)

    def coreset_size(self) -> int | None:
        size = int(max(20_000, 200 * self.k) * max(self.plan.effort, 1) ** 0.5)
        return size if len(self.weights) > 2 * size else None

    def draw_coreset(self, size: int, plan: Plan) -> "PrototypeModel":
        """Rows of small clusters are favoured as well as far rows, so that rare groups stay."""
        labels, distances = self.nearest(self.seeds(self.k, plan.rng))
        rows, weights = sensitivity_sample(self.weights, labels, distances, size, plan.rng)
        return self.subset(rows, weights, replace(plan, effort=2 * plan.effort))

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.source.fetch(rows)

    def nearest(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        run = MixedRun(self.source, centres)
        return run.labels, run.distances

    def start(self) -> np.ndarray:
        centres = super().start()
        return centres if isinstance(self.plan.init, str) else self.source.filled(centres)

    def named_start(self, name: str) -> np.ndarray:
        if name == "cao":
            return self.take(self._cao_seeds())
        return self.take(kmeans_plusplus(self.distances_to, self.weights, self.k, growth=0, rng=self.plan.rng))

    def _cao_seeds(self) -> np.ndarray:
        """Rows of common categories that lie far apart (Cao, Liang and Bai, 2009)."""
        density = np.full(len(self.weights), 1e-300 if self.X.codes else 1.0)
        for codes in self.X.codes:
            density += np.bincount(codes, self.weights)[codes] * (codes != MISSING)
        seeds = [density.argmax()]
        nearest = np.full(len(density), np.inf)
        while len(seeds) < self.k:
            np.minimum(nearest, self.distances_to(np.array(seeds[-1:])), out=nearest)
            seeds.append((nearest * (density / density.max())).argmax())
        return np.array(seeds)

    def reduce(self, pool: np.ndarray) -> tuple[np.ndarray, float]:
        run = MixedRun(self.source, pool)
        for _ in range(2):
            run.step(1, 0.0)
        return run.merged(self.k), run.work

    def refine(self, centres: np.ndarray, work: float = 0.0, rng: Rng | None = None) -> Solution:
        run = MixedRun(self.source, centres)
        # The tallies of a first step take as long as several passes.
        is_done = self.out_of_time() and not count_empty(run.labels, None, self.k)
        n_iter = 0 if is_done else lloyd(run, self.plan.max_iter, self.plan.tol * self.source.spread, self.out_of_time)
        candidates = None if self.plan.search is None else self.candidates(run.distances, rng)
        work += run.work + 4 * CALL_WORK + len(self.weights)
        return self.keep_best(Solution(run.centres, run.measure(), work, n_iter, candidates=candidates), run)

    def finish(self, solutions: list[Solution], searched: Any) -> Solution:
        """Number the loosest cluster first. Mismatches often tie, and a far row more likely belongs to a loose one."""
        if self.plan.search is None or (searched is self and self.X.numbers):
            return super().finish(solutions, searched)
        labels, distances = searched.nearest(solutions[0].centres)
        sizes = np.maximum(np.bincount(labels, searched.weights, self.k), 1e-300)
        radii = np.bincount(labels, distances * searched.weights, self.k) / sizes
        self.plan = replace(self.plan, search=None)
        return self.evaluated(self.refine(solutions[0].centres[np.argsort(-radii, kind="stable")]))
