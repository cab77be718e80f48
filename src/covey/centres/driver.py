"""The one driver of the centre models.

1. If a time limit cannot afford even a first solution on all rows, steps 2 and 3 run on a uniform sample.
2. `Solver.coreset`: if the rows are many, the method replaces them with a coreset.
3. `Solver.solve`: the search runs, or plain restarts.
4. `Solver.finish`: the best solution is refined on all rows. Then they are labelled.

After Ctrl-C the best solution so far is measured on all rows, and raised as `Interrupted`.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from covey.centres.plan import Fit, Plan
from covey.core.sampling import importance_sample, uniform_rows
from covey.jit.deadline import attempt
from covey.search.budget import Budget
from covey.search.model import Solution, cost_of

_SHARE_FOR_FIRST = 0.25  # of a time limit, by estimate: it then holds on a machine that is four times as slow
_SHARE_FOR_SAMPLE = 0.5
_SHARE_FOR_START = 0.5
_RESERVED_PASSES = 2  # for the current step and the labels
_SHRINKAGE = 0.8
_FEW_ROWS = 256  # a solution for these is mostly Python's calls, which a sample would only add to
_PUBLISHED_WORK = 8  # times that of a first solution: a published search begins by scoring a whole population

Result = TypeVar("Result")


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a search, which had found `fit`."""

    def __init__(self, fit: Any) -> None:
        super().__init__()
        self.fit = fit


@contextmanager
def without_interim_fit() -> Iterator[None]:
    """For a fit of a sample, whose labels are not the caller's: Ctrl-C then leaves no result."""
    try:
        yield
    except Interrupted:
        raise KeyboardInterrupt from None


class Workload(NamedTuple):
    """The estimates of work that decide whether a time limit needs a sample."""

    weights: np.ndarray  # of the rows
    one_pass: float
    first_solution: Callable[[int], float]  # on this many rows: all that comes before the clock is first checked
    refines_in_passes: bool = True  # if so, given centres need no sample


class Solver(ABC):
    """One method, bound to weighted rows: all that the driver asks of it.

    The driver sets `budget`. It takes the search out of `plan` when only a refinement is left to do.
    """

    coreset_share = 0.6  # of the budget

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.budget = Budget()
        self._best: tuple[Solution, Any] | None = None
        self._lock = threading.Lock()

    @abstractmethod
    def workload(self) -> Workload | None:
        """None if the rows cannot be sampled."""

    @abstractmethod
    def subset(self, rows: np.ndarray, weights: np.ndarray, plan: Plan) -> "Solver":
        """The same method on some of the rows."""

    def coreset(self) -> "Solver | None":
        """The same method on a coreset, or None if the rows are searched as they are."""
        return None

    @abstractmethod
    def solve(self) -> list[Solution]:
        """Run the plan's search or restarts. Return the best solutions first, having passed each to `keep_best`."""

    @abstractmethod
    def finish(self, solutions: list[Solution], searched: Any) -> Solution:
        """The final solution for these rows, from those of `searched`: this solver, or a subset of it."""

    @property
    def best(self) -> Solution | None:
        """The best solution so far, which Ctrl-C leaves."""
        return None if self._best is None else self._best[0]

    def keep_best(self, solution: Solution, details: Any = None) -> Solution:
        """Keep the solution if it is the best so far. `details`, such as its labels, can save a last pass."""
        with self._lock:
            if self._best is None or solution.cost < self._best[0].cost:
                self._best = solution, details
        return solution

    def details_of(self, solution: Solution) -> Any:
        return self._best[1] if self._best is not None and self._best[0] is solution else None

    def forget(self) -> None:
        """Drop the best so far, when later costs will not be comparable with it."""
        self._best = None
        self.budget.history.clear()

    def out_of_time(self) -> bool:
        return self.budget.out_of_time()

    def limit_work(self, default_work: float) -> None:
        self.budget.work_limit = min(self.budget.work_limit, self.plan.work_limit(default_work))

    def evaluated(self, solution: Solution) -> Solution:
        """Charge the solution's work, and one evaluation, to the budget."""
        self.budget.spend(solution.work, 1, solution.cost)
        return solution

    def restart(self, run: Callable[[], Solution], n_runs: int) -> list[Solution]:
        """The best of `n_runs`. The first always ends, and any other is abandoned when time is up."""
        self.budget.evaluation_limit = n_runs  # for the progress bar
        best = self.evaluated(run())
        for _ in range(n_runs - 1):
            if self.out_of_time() or (solution := attempt(run, self.out_of_time)) is None:
                break
            best = min(best, self.evaluated(solution), key=cost_of)
        return [best]

    def fit_of(self, solution: Solution, labels: Any, n_empty: int, cost: float | None = None) -> Fit:
        """The result. An exact `cost` replaces the solution's own, in the history too."""
        self.budget.record(solution.cost)
        cost = solution.cost if cost is None else cost
        return Fit(
            centres=solution.centres,
            labels=labels,
            cost=cost,
            n_iter=solution.n_iter,
            history=self.budget.history_down_to(cost),
            n_evaluations=self.budget.evaluations,
            n_empty=int(n_empty),
        )


def drive(solver: Solver, result: Callable[[Solution], Result], true_cost: Callable[[float], float] = float) -> Result:
    """Find the best solution, and return `result(best)`. `true_cost` converts the costs for the progress bar."""
    solver.plan = _with_reserve(solver)
    solver.budget = solver.plan.budget(true_cost=true_cost)
    try:
        if (sample := affordable_sample(solver)) is None:
            return result(_solve(solver))
        sample.budget = sample.plan.budget()
        solver.plan = replace(solver.plan, search=None)
        return result(_solve_on_subset(sample, lambda: [_solve(sample)], solver))
    except KeyboardInterrupt:
        if solver.best is None:
            raise
        raise Interrupted(result(solver.best)) from None


def _solve(solver: Solver) -> Solution:
    if (coreset := solver.coreset()) is None:
        return solver.finish(solver.solve(), solver)
    coreset.budget = solver.budget.part(solver.coreset_share)
    return _solve_on_subset(coreset, coreset.solve, solver)


def _solve_on_subset(subset: Solver, solve: Callable[[], list[Solution]], solver: Solver) -> Solution:
    try:
        solutions = solve()
        solver.budget.absorb(subset.budget)
        return solver.finish(solutions, subset)
    except KeyboardInterrupt:
        if solver.best is None and subset.best is not None:  # with no search and no time, `finish` only measures
            solver.plan = replace(solver.plan, search=None)
            solver.budget.time_limit = 1e-9
            solver.keep_best(solver.finish([subset.best], subset))
        raise


def _work_per_second(plan: Plan) -> float:
    return 1e9 * max(plan.n_threads / 2, 1)


def affordable_work(plan: Plan) -> float:
    """What may be done without checking the clock."""
    return _SHARE_FOR_FIRST * plan.seconds_left * _work_per_second(plan)


def _with_reserve(solver: Solver) -> Plan:
    """A plan that stops in time for the last passes."""
    plan = solver.plan
    if plan.time_limit is None or (workload := solver.workload()) is None:
        return plan
    reserve = _RESERVED_PASSES * workload.one_pass / _work_per_second(plan)
    return replace(plan, time_limit=max(plan.time_limit - reserve, plan.time_limit / 2))


def affordable_sample(solver: Solver) -> Solver | None:
    """A sample on which a first solution, which cannot be abandoned, fits the time limit. None if all rows do."""
    plan = solver.plan
    if plan.time_limit is None or (workload := solver.workload()) is None:
        return None
    n = size = int(np.count_nonzero(workload.weights))
    if n < plan.k or (workload.refines_in_passes and plan.search is None and plan.given_centres is not None):
        return None
    allowance = affordable_work(plan) + workload.one_pass / 3
    if not getattr(plan.search, "is_practical", True):
        allowance /= _PUBLISHED_WORK
    while workload.first_solution(size) > allowance and size > max(2 * plan.k, _FEW_ROWS):
        size = int(_SHRINKAGE * size)
    on_sample = replace(plan.within(_SHARE_FOR_SAMPLE), progress=None)
    if size > _FEW_ROWS and workload.first_solution(size) > allowance:
        init = "random" if plan.given_centres is None else plan.init
        on_sample = replace(on_sample, search=None, init=init, n_restarts=1)
    elif size == n:
        return None
    rows, weights = _sample(workload.weights, size, plan)
    return solver.subset(rows, weights, on_sample)


def _sample(weights: np.ndarray, size: int, plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    if weights.min() == weights.max():
        return uniform_rows(len(weights), size, plan.rng), np.ones(size)
    active = np.flatnonzero(weights)
    rows, sample_weights = importance_sample(weights[active], None, size, plan.rng)
    if len(rows) < plan.k:  # a few rows hold nearly all the weight
        rows = np.union1d(rows, uniform_rows(len(active), size, plan.rng))
        sample_weights = weights[active[rows]]
    return active[rows], sample_weights


def starting_centres(plan: Plan, named: Callable[[str], np.ndarray], at_random: Callable[[], np.ndarray]) -> np.ndarray:
    """The plan's `init` as centres, or random rows if that would take most of the time that is left."""
    if isinstance(plan.init, np.ndarray):
        return plan.init
    if plan.init == "random":
        return at_random()
    start = partial(named, plan.init) if isinstance(plan.init, str) else partial(plan.init, plan.rng)
    centres = attempt(start, plan.within(_SHARE_FOR_START).out_of_time)
    return at_random() if centres is None else centres
