"""A memetic search: a genetic algorithm whose every member is a local optimum.

After Fränti (Genetic algorithm with deterministic crossover for vector quantization, 2000) and Gribel and Vidal
(HG-means, 2019). Departures: the population is sized to the budget, and a population that stalls is first mixed
with an archive of earlier populations' best, and then replaced. A search that only ever meets one optimum ends early.

Where solutions can be compared, a child replaces the member most like it among those that are worse (Biedermann,
Henzinger, Schulz and Schuster, Memetic graph clustering, 2018). Otherwise it replaces the worst.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Generic

import numpy as np

from covey.core.validation import check_integer
from covey.jit.deadline import attempt
from covey.jit.threads import map_in_threads
from covey.search.budget import Budget
from covey.search.model import Breeder, Member, are_clones, fittest

_MAX_DEFAULT_SIZE = 24
_MAX_SIZE = 100_000  # that a user may ask for
_MUTATION_RATE = 0.4
_PATIENCE = 12  # children for each member without a new best, before a population counts as stalled
_MIN_REPEATS = 5  # a search that has met only one optimum ends after this many solutions,
_MIN_SHARE = 0.2  # and this share of its budget
_HEAVY_SOLUTION = 2e7  # work enough to keep every thread busy by itself


@dataclass(frozen=True)
class Habits(Generic[Member]):
    """How a kind of solution is best bred. The defaults suit centres."""

    max_size: int = _MAX_DEFAULT_SIZE
    heavy_work: float = _HEAVY_SOLUTION
    difference: Callable[[Member, Member], float] | None = None


@dataclass(frozen=True)
class MemeticSearch:
    """The default search of the centre models, and that of `Leiden`.

    Parameters
    ----------
    population_size : int or None, default=None
        How many solutions breed. None fits it to the budget.
    """

    population_size: int | None = None

    def __post_init__(self) -> None:
        if self.population_size is not None:
            check_integer("population_size", self.population_size, 2, _MAX_SIZE)

    def run(
        self,
        model: Breeder[Member],
        budget: Budget,
        rng: np.random.Generator,
        starts: list[Member],
        habits: Habits[Member] | None = None,
    ) -> list[Member]:
        habits = habits or Habits()
        spent_before = budget.share_spent
        members = starts or _evaluate([partial(model.initialise, rng)], model, budget)
        share_each = (budget.share_spent - (0 if starts else spent_before)) / len(members)
        size = self.population_size or _suitable_size((1 - budget.share_spent) / max(share_each, 1e-9), habits.max_size)
        batch_size = 1 if members[0].work > habits.heavy_work else max(2, size // 8 * 2)
        streams = rng.spawn(batch_size)

        population = fittest(members, size)
        archive = list[Member]()
        n_made = len(members)
        n_stalled = 0
        met_archive = True
        while budget.share_spent + share_each * batch_size / 2 < 1 and budget.best_cost != 0:
            only_one = len(population) == 1 and all(are_clones(old, population[0]) for old in archive)
            if only_one and n_made >= _MIN_REPEATS and budget.share_spent >= _MIN_SHARE:
                break
            spent_before = budget.share_spent
            leader = population[:1]
            offspring = [
                partial(model.initialise, stream) if n_made + at < size else _plan_child(model, population, stream)
                for at, stream in enumerate(streams)
            ]
            if (children := attempt(partial(_evaluate, offspring, model, budget), budget.out_of_time)) is None:
                break
            population = _survivors(population, children, size, habits)
            n_made += batch_size
            n_stalled = n_stalled + batch_size if leader and leader[0] is population[0] else 0
            share_each = (budget.share_spent - spent_before) / batch_size
            if n_stalled > _PATIENCE * size:
                archive = fittest([*archive, population[0]], size)
                population = [] if met_archive else fittest([*archive, *population[: size // 2]], size)
                n_made = 0 if met_archive else n_made
                n_stalled = 0
                met_archive = not met_archive
        return fittest([*archive, *population], size)


def _suitable_size(n_affordable: float, max_size: int) -> int:
    """A population that has just about converged when the budget ends."""
    return min(max(2, int(1.2 * math.sqrt(max(n_affordable, 0)))), max_size)


def _survivors(population: list[Member], children: list[Member], size: int, habits: Habits[Member]) -> list[Member]:
    if habits.difference is None:
        return fittest([*population, *children], size)
    for child in children:
        population = fittest([*population, child], size + 1)
        if len(population) > size:
            worse = [at for at, member in enumerate(population) if member.cost > child.cost]
            differences = [habits.difference(child, population[at]) for at in worse]
            del population[worse[differences.index(min(differences))] if worse else -1]
    return population


def _plan_child(model: Breeder[Member], population: list[Member], rng: np.random.Generator) -> Callable[[], Member]:
    mutation, first, second = rng.random(3)
    mother = int(len(population) * first**2)  # as the better of two drawn at random, roughly
    if len(population) == 1 or mutation < _MUTATION_RATE:
        return partial(model.mutate, population[mother], rng)
    father = int((len(population) - 1) * second)
    return partial(model.recombine, population[mother], population[father + (father >= mother)], rng)


def _evaluate(offspring: list[Callable[[], Member]], model: Breeder[Member], budget: Budget) -> list[Member]:
    children = map_in_threads(lambda make: make(), offspring, model.n_parallel)
    budget.spend(sum(child.work for child in children), len(children), min(child.cost for child in children))
    return children
