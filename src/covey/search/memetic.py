"""A memetic search: a genetic algorithm whose every member is a local optimum.

After Fränti (Genetic algorithm with deterministic crossover for vector quantization, 2000) and Gribel and Vidal
(HG-means, 2019). Departures: the population is sized to the budget, and a population that stalls first meets the
best of earlier ones and is then replaced. A search that only ever meets one optimum ends early.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from covey.jit.deadline import attempt
from covey.jit.threads import map_in_threads
from covey.search.budget import Budget
from covey.search.model import Model, Solution, are_clones, fittest

_LARGEST_POPULATION = 24
_MOST_MEMBERS = 100_000  # that a user may ask for
_MUTATION_RATE = 0.4
_PATIENCE = 12  # children for each member without a new best, before a population counts as stalled
_UNANIMOUS = 5, 0.2  # solutions, and share of the budget, after which a single optimum is taken for the only one
_HEAVY_CHILD = 2e7  # work enough to keep every thread busy by itself


@dataclass(frozen=True)
class MemeticSearch:
    """The default search of the centre models.

    Parameters
    ----------
    population_size : int or None, default=None
        How many solutions breed. None suits it to the budget.
    """

    population_size: int | None = None

    def __post_init__(self) -> None:
        size = self.population_size
        if size is not None and not (isinstance(size, int | np.integer) and 2 <= size <= _MOST_MEMBERS):
            raise ValueError(f"population_size must be None or an integer from 2 to {_MOST_MEMBERS:,}, got {size!r}.")

    def run(self, model: Model, budget: Budget, rng: np.random.Generator, starts: list[Solution]) -> list[Solution]:
        spent_before = budget.share_spent
        founders = starts or _breed([partial(model.found, rng)], model, budget)
        share_each = (budget.share_spent - (0 if starts else spent_before)) / len(founders)
        size = self.population_size or _suitable_size((1 - budget.share_spent) / max(share_each, 1e-9))
        brood = 1 if founders[0].work > _HEAVY_CHILD else max(2, size // 8 * 2)
        streams = rng.spawn(brood)

        population, elders = fittest(founders, size), list[Solution]()
        n_founded, n_stalled, met_elders = len(founders), 0, True
        while budget.share_spent + share_each * brood / 2 < 1 and budget.best_cost != 0:
            only_one = len(population) == 1 and all(are_clones(elder, population[0]) for elder in elders)
            if only_one and n_founded >= _UNANIMOUS[0] and budget.share_spent >= _UNANIMOUS[1]:
                break
            spent_before, leader = budget.share_spent, population[:1]
            births = [
                partial(model.found, stream) if n_founded + at < size else _plan_child(model, population, stream)
                for at, stream in enumerate(streams)
            ]
            if (children := attempt(partial(_breed, births, model, budget), budget.out_of_time)) is None:
                break
            population = fittest([*population, *children], size)
            n_founded += brood
            n_stalled = n_stalled + brood if leader and leader[0] is population[0] else 0
            share_each = (budget.share_spent - spent_before) / brood
            if n_stalled > _PATIENCE * size:
                elders = fittest([*elders, population[0]], size)
                if met_elders:
                    population, n_founded = [], 0
                else:
                    population = fittest([*elders, *population[: size // 2]], size)
                n_stalled, met_elders = 0, not met_elders
        return fittest([*elders, *population], size)


def _suitable_size(n_affordable: float) -> int:
    """A population that has just about converged when the budget ends."""
    return min(max(2, int(1.2 * math.sqrt(max(n_affordable, 0)))), _LARGEST_POPULATION)


def _plan_child(model: Model, population: list[Solution], rng: np.random.Generator) -> Callable[[], Solution]:
    mutation, first, second = rng.random(3)
    mother = int(len(population) * first**2)  # as the better of two drawn at random, roughly
    if len(population) == 1 or mutation < _MUTATION_RATE:
        return partial(model.mutate, population[mother], rng)
    father = int((len(population) - 1) * second)
    return partial(model.recombine, population[mother], population[father + (father >= mother)], rng)


def _breed(births: list[Callable[[], Solution]], model: Model, budget: Budget) -> list[Solution]:
    children = map_in_threads(lambda birth: birth(), births, model.n_parallel)
    budget.spend(sum(child.work for child in children), len(children), min(child.cost for child in children))
    return children
