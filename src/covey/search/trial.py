"""One run of a population search over a box of real numbers."""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from covey.search.budget import Budget


@dataclass(frozen=True)
class Problem:
    """A cost to minimise within a box.

    `box` is a float64 matrix of two rows, the lower and the upper bounds. `costs` takes a population, one member in
    each row, and returns a new float64 vector without NaN, which may stop short if the time runs out.
    `starts` are rows that join the first population.
    """

    costs: Callable[[np.ndarray], np.ndarray]
    box: np.ndarray
    starts: np.ndarray | None = None


def one_by_one(cost: Callable[[np.ndarray], Any], population: np.ndarray, out_of_time: Callable[[], bool]) -> list[Any]:
    """Score the first member, and as many more as there is time for."""
    costs = []
    for member in population:
        costs.append(cost(member))
        if out_of_time():
            break
    return costs


class _Spent(Exception):
    """Ends a local descent from inside its objective."""


class Trial:
    """Scores populations within a budget, and keeps the best point that it has seen."""

    def __init__(self, problem: Problem, budget: Budget, n_generations: float = math.inf) -> None:
        self.problem, self.budget, self.generation_limit = problem, budget, n_generations
        self.best, self.cost = problem.box.mean(axis=0), math.inf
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
            self.best, self.cost = population[best].copy(), cost
            self.evaluations_to_best = self.budget.evaluations
        if len(costs) < len(population):  # the time ran out part of the way through
            return np.r_[costs, np.full(len(population) - len(costs), np.inf)]
        return costs

    def descend(self) -> None:
        """Polish the best point by L-BFGS-B, with each gradient's differences scored as one population."""
        from scipy.optimize import minimize

        lower, upper = self.problem.box
        free = np.flatnonzero(upper > lower)
        if not math.isfinite(self.cost) or not len(free):
            return
        start, span = self.best, (upper - lower)[free]
        unit = abs(self.cost) or 1.0  # L-BFGS-B's tolerances suit a cost near 1, and ranges near 1

        def cost_and_gradient(offsets: np.ndarray) -> tuple[float, np.ndarray]:
            centre = start.copy()
            centre[free] = np.clip(start[free] + offsets * span, lower[free], upper[free])
            step = np.maximum(1e-8 * span, 4 * np.spacing(np.abs(centre[free])))
            ahead, behind = np.minimum(centre[free] + step, upper[free]), np.maximum(centre[free] - step, lower[free])
            cost = self._score_or_stop(centre[None])[0]
            rise = self._score_moves(centre, free, ahead) - self._score_moves(centre, free, behind)
            return cost / unit, rise / (ahead - behind) * span / unit

        bounds = np.c_[lower - start, upper - start][free] / span[:, None]
        options = {"ftol": 1e-13, "gtol": 1e-10, "maxiter": 500}
        with suppress(_Spent):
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
            raise _Spent
        return costs
