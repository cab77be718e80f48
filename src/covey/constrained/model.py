"""Constrained k-means as a centre model: its starts and operators, its summary of many items, and its result."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from covey.centres.driver import Interrupted, Solver, Workload, drive
from covey.centres.model import CentreModel, Rng
from covey.centres.plan import Fit, Plan
from covey.constrained.border import descend, is_large
from covey.constrained.descent import Pace, Task, Workspace, new_state, step_work
from covey.constrained.items import cut_into_cells, merged, own_distances, scaled_limits, some_items, summarised
from covey.constrained.records import FREE, State
from covey.constrained.rules import Problem
from covey.constrained.step_kernels import Progress
from covey.core.rows import central_rows, quartile_ranges
from covey.core.sampling import draw_indices, uniform_rows
from covey.jit.threads import CALL_WORK
from covey.kmeans.driver import fit_kmeans
from covey.lloyd.nearest import labels_of
from covey.search.memetic import MemeticSearch
from covey.search.model import Solution, cost_of
from covey.search.refined import crossed

_STRIDE = 1.85
_SEARCH_TOL = 0.3  # times `tol`, for a solution of the search,
_SAMPLED_TOL = 1.0  # for one that a sample has brought near its end,
_FINAL_TOL = 0.01  # and for the best
_BULK = 10  # times the squared interquartile ranges
_SHAKE_RATE = 0.75  # of the mutations under tight limits, and half that under loose ones
_SHAKE = 0.4, 1.0  # of the way from a centre to one of its items
_TIGHT = 1.5  # limits within this factor of the mean load shape the clusters more than the rows' gaps do
_SMALL_CLUSTER = 150  # items. One hardly moves the mean of more
_MAX_UNSUMMARISED = 4000
_SHRINKAGE = 5
_MIN_SAMPLED_CLUSTER = 1000  # items
_CELLS_PER_CLUSTER = 12, 32  # the fewest that are of use, and the most
_MIN_PARALLEL_STEP = 15_000
_OPERATOR_WORK = 4 * CALL_WORK
_LEAST_WORK = 8e5
_PACKING_EFFORT = 20  # a repair takes longer than a flow, and its results vary more
_FREE_EFFORT = 0.5  # of k-means without the rules, as a start
_N_RETRIES = 2  # fresh starts, when a search has found no valid labels


@dataclass(frozen=True)
class Assigned(Solution):
    """A solution with its prices and labels. If its cost is infinite, the labels break a rule."""

    state: State = field(kw_only=True)


def fit_constrained(problem: Problem, X: np.ndarray, weights: np.ndarray | None, plan: Plan) -> Fit:
    model = ConstrainedModel(problem.task, plan)

    def result(best: Any) -> Fit:
        if best.cost == math.inf:
            raise problem.failure(best.state.labels)
        state, cost = model.polish(best)
        labels = problem.for_rows(state.labels)
        distances = own_distances(X, state.centres, labels)
        exact = float(distances.sum() if weights is None else np.einsum("i,i", distances, weights))
        unit = 1.0 if weights is None else float(weights.max())
        n_empty = plan.k - len(np.unique(labels)) if cost == 0 else 0
        fit = model.fit_of(best, labels, n_empty, cost)._replace(centres=state.centres)
        return fit.converted(lambda each: exact + unit * (each - cost))  # a group's own scatter is the same in all

    return drive(model, result)


def assign(problem: Problem, centres: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows' cheapest valid labels for fixed centres, or as cheap as a repair makes them, and the prices."""
    for seed in range(1 + _N_RETRIES):
        state = new_state(centres, len(problem.task.items.pins))
        if descend(problem.task, state, Pace(max_steps=0, seed=seed, n_threads=n_threads)).cost < math.inf:
            return problem.for_rows(state.labels), state.prices[: len(centres)]
    raise problem.failure(state.labels)


def _share_of_bulk(points: np.ndarray) -> float:
    """Under limits, far outliers can hold nearly all of the cost. A tolerance must not be a share of theirs."""
    sample = central_rows(points)
    median = sample[None, len(sample) // 2].astype(np.float64)
    spread = own_distances(points, median, np.zeros(len(points), np.int32)).mean()
    bulk = _BULK * float(np.square(quartile_ranges(sample)).sum())
    return bulk / spread if 0 < bulk < spread else 1.0


class ConstrainedModel(CentreModel):
    """Children start from their mother's prices, so that few items have to move."""

    seed_growth = 0.3

    def __init__(self, task: Task, plan: Plan, full_step_work: float = 0.0) -> None:
        """`full_step_work` is that of all the items, if these are a summary or a sample. They may then be split."""
        super().__init__(task.items.points, task.items.masses, plan)
        self.task = task
        n, d = self.X.shape
        lower, upper = task.limits
        total = task.items.loads.sum()
        searches_all = plan.search is not None and not full_step_work
        self._step_work = step_work(n, d, plan.k)
        self._full_step_work = full_step_work
        self._tol = plan.tol * _share_of_bulk(self.X)
        self._is_large = is_large(n, plan.k)
        self._has_sample = searches_all and n >= _SHRINKAGE * _MIN_SAMPLED_CLUSTER * plan.k
        self._exchanges = searches_all and n < _SMALL_CLUSTER * plan.k
        self._workspaces: list[Workspace] = []  # those that no thread is using
        self.n_parallel = plan.n_threads if self._step_work > _MIN_PARALLEL_STEP and not self._is_large else 1

        self._pinned = np.flatnonzero(task.items.pins != FREE)
        self._shares = lower + (upper - lower) * ((total - lower.sum()) / max((upper - lower).sum(), 1))
        self._limits_differ = bool(np.ptp(lower) or np.ptp(upper))
        self._is_packing = total > 0 and task.links is not None
        allows_small = _TIGHT * lower.sum() <= total
        self._is_tight = not allows_small or upper.sum() < _TIGHT * total
        self._starts_free = searches_all and plan.has_default_init and (allows_small or self._limits_differ)

    def workload(self) -> Workload:
        per_item = self._step_work / len(self.X)
        return Workload(self.weights, 6 * self._step_work, lambda size: 10 * size * per_item)

    def subset(self, rows: np.ndarray, weights: np.ndarray, plan: Plan) -> "ConstrainedModel":
        items = some_items(self.task.items, rows)._replace(masses=self.weights[rows])
        limits = scaled_limits(self.task.limits, self.task.items.loads.sum(), items)
        return ConstrainedModel(Task(items, limits, None), plan, self._step_work)

    def default_work(self) -> float:
        """Some hundreds of steps on few items, and fewer on many. Half of that on a summary, with a few full steps."""
        work = max(min(900 * self._step_work, 6e4 * math.sqrt(self._step_work)), _LEAST_WORK)
        if self._full_step_work:
            return work / 2 + 20 * self._full_step_work
        return (work + 20 * self._step_work) * (_PACKING_EFFORT if self._is_packing else 1)

    def coreset_size(self) -> int | None:
        n = len(self.X)
        n_linked = 0 if self.task.links is None else len(self.task.links.ends)  # a summary knows nothing of links
        per_cluster = min(_CELLS_PER_CLUSTER[1], (n - len(self._pinned)) // (4 * self.k))
        is_worthwhile = n > max(_MAX_UNSUMMARISED, 4 * n_linked) and per_cluster >= _CELLS_PER_CLUSTER[0]
        return per_cluster * self.k if is_worthwhile else None

    def draw_coreset(self, size: int, plan: Plan) -> Solver:
        cells, limits = summarised(self.task.items, self.task.limits, size, plan.rng)
        full_step_work = self._step_work / (_SHRINKAGE if self._has_sample else 1)
        return ConstrainedModel(Task(cells, limits, None), plan, full_step_work)

    def nearest(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centres = np.ascontiguousarray(centres, np.float64)
        labels = labels_of(self.X, centres, False, 1)
        return labels, own_distances(self.X, centres, labels)

    def cost(self, centres: np.ndarray) -> float:
        return self._descend(new_state(centres, len(self.X)), self._pace(0, 0.0)).cost

    def _pace(self, max_steps: int, tol: float, rng: Rng | None = None) -> Pace:
        stride = 1.0 if self.plan.search is None else _STRIDE
        seed = int(rng.random() * 2**53) if rng else 0
        return Pace(max_steps, tol * self._tol, stride, self.out_of_time, seed, self.plan.n_threads)

    def _descend(self, state: State, pace: Pace, is_valid: bool = False) -> Progress:
        if self._is_large:
            return descend(self.task, state, pace, is_valid)
        try:
            workspace = self._workspaces.pop()
        except IndexError:
            workspace = Workspace(self.task)
        progress = workspace.descend(state, pace, is_valid)
        if self._exchanges and pace.max_steps and progress.cost < math.inf:
            gain, work = workspace.exchange(state)
            progress = progress._replace(cost=max(progress.cost - gain, 0.0), work=progress.work + work + CALL_WORK)
        self._workspaces.append(workspace)
        return progress

    def refine(self, centres: np.ndarray, prices: np.ndarray | None = None, rng: Rng | None = None) -> Assigned:
        state = new_state(centres, len(self.X), prices)
        tol = _SAMPLED_TOL / self.plan.effort if self._has_sample else _SEARCH_TOL
        end = self._descend(state, self._pace(self.plan.max_iter, tol, rng))
        solution = Assigned(state.centres, end.cost, end.work + _OPERATOR_WORK, end.n_steps, state=state)
        if end.cost < math.inf:
            self.keep_best(solution)
        return solution

    def polish(self, best: Assigned) -> tuple[State, float]:
        """Take the last small steps, and then the cheapest labels for the centres as they stand."""
        state = State(*map(np.copy, best.state))
        if not self._is_large and (n_steps := self.plan.max_iter - best.n_iter) and not self.out_of_time():
            self._descend(state, self._pace(n_steps, _FINAL_TOL), is_valid=True)
        return state, self._descend(state, self._pace(0, 0.0), is_valid=True).cost

    def _free_start(self) -> Solution:
        """Refine what k-means finds without the rules. Loose rules change that little."""
        plan = self.plan.within(_FREE_EFFORT)
        plan = replace(
            plan, effort=_FREE_EFFORT * plan.effort, progress=None, max_evaluations=None, search=MemeticSearch()
        )
        try:
            centres = fit_kmeans(self.X, self.weights, plan).centres
        except Interrupted:
            raise KeyboardInterrupt from None  # its labels keep no rule
        return self.evaluated(self.refine(self._numbered(centres, False)))

    def solve(self) -> list[Solution]:
        if not self._starts_free or self.plan.search is None:
            return super().solve()
        self.limit_work(self.default_work())
        return self.plan.search.run(self, self.budget, self.plan.rng, [self._free_start()])

    def finish(self, solutions: list[Any], searched: Any) -> Solution:
        best = solutions[0] if searched is self else self._search_from(solutions[0], searched.default_work())
        for _ in range(_N_RETRIES):
            if best.cost == math.inf and not self.out_of_time():
                best = min(best, self.evaluated(self.initialise(self.plan.rng)), key=cost_of)
        return best

    def _search_from(self, rough: Assigned, default_work: float) -> Solution:
        """Refine a solution for fewer items, and go on searching if the budget lasts."""
        rough = self._through_a_sample(rough)
        starts = [self.evaluated(self.refine(rough.centres, rough.state.prices))]
        if self.plan.search is None or self.out_of_time():
            return starts[0]
        if self._starts_free:
            starts.append(self._free_start())
        self.limit_work(default_work)
        if self.budget.share_spent + starts[0].work / self.budget.work_limit > 1:
            return min(starts, key=cost_of)
        return self.plan.search.run(self, self.budget, self.plan.rng, starts)[0]

    def _through_a_sample(self, rough: Assigned) -> Assigned:
        """Large clusters creep for many steps, which a sample of the items can take for them."""
        if not self._has_sample or self.out_of_time():
            return rough
        rows = uniform_rows(len(self.X), len(self.X) // _SHRINKAGE, self.plan.rng)
        sample = self.subset(rows, self.weights, self.plan)
        sample.budget = self.budget
        refined = sample.refine(rough.centres, rough.state.prices)
        self.budget.spend(refined.work)
        return refined

    def named_start(self, name: str) -> np.ndarray:
        return self._numbered(super().named_start(name), True)

    def _numbered(self, centres: np.ndarray, at_known_means: bool) -> np.ndarray:
        """Give each cluster with known rows a centre near those, or else each a centre whose load suits its limits."""
        known = self.task.items.pins[self._pinned]
        if len(known):
            misfits = np.zeros((self.k, self.k))
            misfits[known] = cdist(self.X[self._pinned], centres, "sqeuclidean")
        elif self._limits_differ:
            loads = np.bincount(self.nearest(centres)[0], self.task.items.loads, self.k)
            misfits = np.square(loads - loads.clip(*(limit[:, None] for limit in self.task.limits)))
        else:
            return centres
        centres = centres[linear_sum_assignment(misfits)[1]]
        if at_known_means:
            centres[known] = self.X[self._pinned]
        return centres

    def initialise(self, rng: Rng) -> Solution:
        """Start from cells of the right sizes, which suit tight limits, or from k-means++ seeds."""
        at_known_means = rng.random() < 0.5
        if not self._is_tight or rng.random() < min(2 / self.k, 0.5):  # few cells are always cut much alike
            return self.refine(self._numbered(self.seeds(self.k, rng), at_known_means), rng=rng)
        order = rng.permutation(self.k)
        cells = order[cut_into_cells(self.X, np.arange(len(self.X)), self._shares[order], rng)]
        centres = merged(self.task.items, cells, order).points.copy()
        return self.refine(self._numbered(centres, at_known_means) if len(self._pinned) else centres, rng=rng)

    def recombine(self, mother: Any, father: Any, rng: Rng) -> Solution:
        return self.refine(crossed(mother.centres, father.centres, 0.5, rng), mother.state.prices, rng)

    def mutate(self, parent: Any, rng: Rng) -> Solution:
        """Shake every centre towards one of its items, move one far, or swap two that have rules of their own."""
        centres, prices, labels = parent.state
        centres = centres.copy()
        kind, size = rng.random(2)
        if kind < (_SHAKE_RATE if self._is_tight else _SHAKE_RATE / 2):
            drawn = rng.integers(len(labels), size=4 * self.k)
            owners = labels[drawn]
            centres[owners] += rng.uniform(*_SHAKE) * (self.X[drawn] - centres[owners])
        elif size < 0.4 and (self._limits_differ or len(self._pinned)):
            pair = rng.permutation(self.k)[:2]
            centres[pair] = centres[pair[::-1]]
        else:
            scores = np.ones(len(labels)) if self._is_tight and size < 0.8 else own_distances(self.X, centres, labels)
            centres[rng.integers(self.k)] = self.X[draw_indices(self.weights, scores, 1, rng)[0]]
        return self.refine(centres, prices, rng)
