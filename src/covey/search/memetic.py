"""A memetic search: a genetic algorithm whose every member is a local optimum."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from covey.kernels.threads import map_in_threads
from covey.search.budget import Budget
from covey.search.model import Model, Solution

_SAME_COST = 1e-9  # members this close are taken for clones


@dataclass(frozen=True)
class MemeticSearch:
    """The default search of the centre models.

    Parameters
    ----------
    population_size : int or None, default=None
        How many solutions breed. None suits it to the budget.
    target_cost : float, default=0
        Stop as soon as a solution costs no more than this.
    """

    population_size: int | None = None
    target_cost: float = 0.0

    def run(self, model: Model, budget: Budget, rng: np.random.Generator, starts: list[Solution]) -> list[Solution]:
        population = _fittest(starts, len(starts))
        best = population[:1]
        n_founded = n_born = len(starts)
        size, stalled = max(2, self.population_size or len(starts)), 0
        began = budget.share_spent
        while not best or not (budget.exhausted or budget.best_cost <= self.target_cost):
            births: list[Callable[[], Solution]] = []
            for stream in rng.spawn(2):
                if n_founded < size or not population:
                    births.append(partial(model.found, stream))
                    n_founded += 1
                elif len(population) < 2 or stream.random() < 0.3:
                    births.append(
                        partial(model.mutate, population[int(len(population) * stream.random() ** 2)], stream)
                    )
                else:
                    mother = int(len(population) * stream.random() ** 2)
                    father = int((len(population) - 1) * stream.random() ** 1)
                    father += father >= mother
                    births.append(partial(model.recombine, population[mother], population[father], stream))
            children = map_in_threads(lambda birth: birth(), births, model.n_parallel)
            budget.spend(sum(child.work for child in children), len(children), min(child.cost for child in children))
            if self.population_size is None and n_born == len(starts):
                affordable = len(children) * (1 - began) / max(budget.share_spent - began, 1e-9)
                size = max(size, min(int(0.8 * math.sqrt(affordable)), 20))
            n_born += len(children)
            before = population
            population = _fittest([*population, *children], size)
            stalled = stalled + len(children) if before and population[0] is before[0] else 0
            best = _fittest([*best, population[0]], 1)
            if stalled > 15 * size:
                population, n_founded, stalled = [], 0, 0
        return _fittest([*best, *population], size)


def _fittest(solutions: list[Solution], size: int) -> list[Solution]:
    """The best `size` solutions, without clones."""
    kept: list[Solution] = []
    for solution in sorted(solutions, key=lambda solution: solution.cost):
        if not kept or solution.cost - kept[-1].cost > _SAME_COST * abs(solution.cost):
            kept.append(solution)
    return kept[:size]
