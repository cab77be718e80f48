"""What the genetic, swarm and hybrid searches share: their settings, and a run over a box of real numbers."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np
from scipy.optimize import minimize

from covey.core.validation import check_between, check_integer
from covey.jit.deadline import attempt
from covey.search.budget import Budget, Improvement
from covey.search.model import Model, Problem, ScoredModel, Solution, cost_of, one_by_one
from covey.search.refined import Evaluator

DEFAULT_GENERATIONS = 1000
_SHARE_BEFORE_DESCENT = 0.9


class _BudgetSpent(Exception):
    """Ends a local descent from inside its objective."""


class Trial:
    """Scores populations within a budget, and keeps the best point that it has seen."""

    def __init__(self, problem: Problem, budget: Budget, n_generations: float = math.inf) -> None:
        self.problem = problem
        self.budget = budget
        self.generation_limit = n_generations
        self.best = problem.box.mean(axis=0)
        self.cost = math.inf
        self.n_generations = 0
        self.evaluations_to_best = 0

    @property
    def share_spent(self) -> float:
        return min(1.0, max(self.budget.share_spent, self.n_generations / self.generation_limit))

    def generations(self, until: float = 1.0) -> Iterator[int]:
        """Count the generations after the first, until their limit or this share of the budget is reached."""
        for generation in itertools.count(1):
            if generation > self.generation_limit or self.budget.share_spent >= until:
                return
            self.n_generations = generation
            yield generation

    def score(self, population: np.ndarray) -> np.ndarray:
        """Each member's cost. Those past the limit on evaluations are not scored, and cost infinity."""
        left = self.budget.evaluation_limit - self.budget.evaluations
        if left < len(population):
            costs = np.full(len(population), np.inf)
            if left >= 1:
                costs[: int(left)] = self.score(population[: int(left)])
            return costs
        costs = self.problem.costs(population)
        best = costs.argmin()
        cost = costs.item(best)
        self.budget.spend(evaluations=len(costs), cost=cost)
        if cost < self.cost:
            self.best = population[best].copy()
            self.cost = cost
            self.evaluations_to_best = self.budget.evaluations
        if len(costs) < len(population):  # the time ran out part of the way through
            return np.r_[costs, np.full(len(population) - len(costs), np.inf)]
        return costs

    def descend(self) -> None:
        """Polish the best point by L-BFGS-B, with each gradient's differences scored as one population."""
        lower, upper = self.problem.box
        free = np.flatnonzero(upper > lower)
        if not math.isfinite(self.cost) or not len(free):
            return
        start = self.best
        span = (upper - lower)[free]
        unit = abs(self.cost) or 1.0  # L-BFGS-B's tolerances suit a cost near 1, and ranges near 1

        def cost_and_gradient(offsets: np.ndarray) -> tuple[float, np.ndarray]:
            centre = start.copy()
            centre[free] = np.clip(start[free] + offsets * span, lower[free], upper[free])
            step = np.maximum(1e-8 * span, 4 * np.spacing(np.abs(centre[free])))
            ahead = np.minimum(centre[free] + step, upper[free])
            behind = np.maximum(centre[free] - step, lower[free])
            cost = self._score_or_stop(centre[None])[0]
            rise = self._score_moves(centre, free, ahead) - self._score_moves(centre, free, behind)
            return cost / unit, rise / (ahead - behind) * span / unit

        bounds = np.c_[lower - start, upper - start][free] / span[:, None]
        options = {"ftol": 1e-13, "gtol": 1e-10, "maxiter": 500}
        with suppress(_BudgetSpent):
            minimize(
                cost_and_gradient, np.zeros(len(free)), jac=True, method="L-BFGS-B", bounds=bounds, options=options
            )

    def _score_moves(self, centre: np.ndarray, genes: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Score `centre` with one gene changed at a time, in blocks that keep the memory linear in the genes."""
        costs = []
        for first in range(0, len(genes), 256):
            block = slice(first, first + 256)
            moved = np.tile(centre, (len(genes[block]), 1))
            moved[np.arange(len(moved)), genes[block]] = values[block]
            costs.append(self._score_or_stop(moved))
        return np.concatenate(costs)

    def _score_or_stop(self, population: np.ndarray) -> np.ndarray:
        if self.budget.exhausted or not np.isfinite(costs := self.score(population)).all():
            raise _BudgetSpent
        return costs


@dataclass(frozen=True, kw_only=True, repr=False)
class PopulationSearch(ABC):
    """Settings only: the state of a run lives in the run, so one object serves any number of them at once."""

    n_generations: int | None = None
    refine: bool | None = None

    def __post_init__(self) -> None:
        self._check("n_generations", 1, whole=True, optional=True)
        if self.refine not in (None, True, False):
            raise ValueError(f"refine must be None, True or False, got {self.refine!r}.")

    def __repr__(self) -> str:
        settings = sorted(fields(self), key=lambda field: field.kw_only is True)
        changed = [field.name for field in settings if getattr(self, field.name) != field.default]
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in changed)})"

    def _check(self, name: str, low: int, high: float = math.inf, whole: bool = False, optional: bool = False) -> None:
        if (value := getattr(self, name)) is not None or not optional:
            (check_integer if whole else check_between)(name, value, low, high)

    @property
    def is_binary(self) -> bool:
        return getattr(self, "encoding", None) == "binary"

    @property
    def refines(self) -> bool:
        return not self.is_binary if self.refine is None else self.refine

    @property
    def is_practical(self) -> bool:
        return self.refines and not self.is_binary

    @property
    def counts_generations(self) -> bool:
        """Whether a run on a centre model is measured in generations. It then runs once, on all rows."""
        return self.n_generations is not None or not self.is_practical

    @abstractmethod
    def _evolve(self, trial: Trial, rng: np.random.Generator, until: float) -> None:
        """Score one population after another, until the trial ends or this share of its budget is spent."""

    @abstractmethod
    def _evolve_refined(self, evaluator: Evaluator, starts: list[Solution]) -> list[Solution]:
        """Search among a centre model's local optima, and return solutions with the best first."""

    def run(self, model: Model, budget: Budget, rng: np.random.Generator, starts: list[Solution]) -> list[Solution]:
        """Search a centre model: see `Search`. A number of generations overrides the limit on work."""
        if self.counts_generations:
            budget.work_limit = math.inf
        if self.is_practical:
            return self._evolve_refined(Evaluator(model, budget, rng, self.n_generations), starts)
        if not isinstance(model, ScoredModel):
            raise ValueError(f"This estimator cannot run {self!r}: it needs real coding with refinement.")
        problem = model.problem()
        if starts:
            problem = replace(problem, starts=np.array([start.centres.ravel() for start in starts], np.float64))
        if self.refines:
            problem = replace(problem, costs=partial(_refined_costs, model, budget))
        trial = self.explore(replace(problem, costs=_in_time(problem.costs, budget)), budget, rng)
        best = model.refine(trial.best.reshape(model.k, -1))
        if best.cost < budget.best_cost:  # the credit goes to the evaluation that found its seed
            found_at = budget.history[-1].evaluations if budget.history else budget.evaluations
            budget.history.append(Improvement(budget.seconds, found_at, best.cost))
        return sorted([best, *starts], key=cost_of)

    def explore(self, problem: Problem, budget: Budget, rng: np.random.Generator, until: float = 1.0) -> Trial:
        """Minimise a cost within a box, by the population alone."""
        is_limited = min(budget.time_limit, budget.evaluation_limit) < math.inf
        trial = Trial(problem, budget, self.n_generations or (math.inf if is_limited else DEFAULT_GENERATIONS))
        self._evolve(trial, rng, until)
        return trial

    def solve(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> Trial:
        """Explore, then descend from the best point if the settings ask for it."""
        trial = self.explore(problem, budget, rng, _SHARE_BEFORE_DESCENT if self.refines else 1.0)
        if self.refines:
            trial.descend()
        return trial


def _in_time(costs: Callable[[np.ndarray], np.ndarray], budget: Budget) -> Callable[[np.ndarray], np.ndarray]:
    """Every population after the first is abandoned when time runs out, and then costs infinity."""
    n_calls = itertools.count()

    def score(population: np.ndarray) -> np.ndarray:
        scored = attempt(lambda: costs(population), budget.out_of_time) if next(n_calls) else costs(population)
        return np.array([np.inf]) if scored is None else scored

    return score


def _refined_costs(model: ScoredModel, budget: Budget, population: np.ndarray) -> np.ndarray:
    sets = population.reshape(len(population), model.k, -1)
    return np.array(one_by_one(lambda centres: model.refine(centres).cost, sets, budget.out_of_time))
