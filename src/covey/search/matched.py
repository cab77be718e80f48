"""The practical forms of the population searches: every member is a refined set of centres.

Centres come in no order, so two sets are paired up by least total squared distance before they are mixed.
The crossover is that of HG-means (Gribel and Vidal, 2019).
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from covey.jit.deadline import attempt
from covey.jit.threads import map_in_threads
from covey.search.budget import Budget
from covey.search.coding import Rule
from covey.search.model import Model, Solution, are_clones, fittest

Birth = Callable[[np.random.Generator], Solution]

USUAL_SIZE = 10
USUAL_MUTATION_RATE = 0.5
_HEAVY_BIRTH = 2e7  # work enough to keep every thread busy by itself
_SHARE_FOR_FOUNDERS = 0.3
_MATCHING_WORK = 20_000
_UNANIMOUS = 4, 0.2  # solutions, and share of the work, after which a single optimum is taken for the only one


def matched(centres: np.ndarray, to: np.ndarray) -> np.ndarray:
    """Reorder `centres` so that each stands beside its partner in `to`."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    unit = float(max(np.abs(centres).max(), np.abs(to).max())) or 1.0
    distances = cdist(np.divide(to, unit, dtype=float), np.divide(centres, unit, dtype=float), "sqeuclidean")
    return centres[linear_sum_assignment(distances)[1]]


def crossed(mother: np.ndarray, father: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """One centre from each matched pair: the father's with chance `share`."""
    return np.where(rng.random((len(mother), 1)) < share, matched(father, mother), mother)


def _mutated(model: Model, parent: Solution, rng: np.random.Generator) -> Solution:
    child = model.mutate(parent, rng)
    return replace(child, work=parent.work + child.work)


def child_of(
    model: Model, mother: Solution, father: Solution, share: float, mutation_rate: float, rng: np.random.Generator
) -> Solution:
    """Cross, refine, and perhaps mutate. A child that would only repeat a parent always mutates."""
    if share == 0 or are_clones(mother, father):
        return model.mutate(mother, rng)
    child = model.refine(crossed(mother.centres, father.centres, share, rng))
    if are_clones(child, mother) or are_clones(child, father) or rng.random() < mutation_rate:
        return _mutated(model, child, rng)
    return child


@dataclass
class Particle:
    here: Solution
    best: Solution
    velocity: np.ndarray | float = 0.0

    def fly(self, model: Model, leader: Solution, rule: Rule, rng: np.random.Generator) -> Solution:
        """Move each centre as a whole towards its partners, and refine. A particle that has come to rest mutates."""
        if are_clones(self.here, leader):
            self.velocity = 0.0
            return model.mutate(self.here, rng)
        inertia, cognitive, social, limit = rule
        here = self.here.centres
        own, best = (matched(goal.centres, here) for goal in (self.best, leader))
        pulls = rng.random((2, len(here), 1))
        velocity = inertia * self.velocity + cognitive * pulls[0] * (own - here) + social * pulls[1] * (best - here)
        known = np.concatenate([here, own, best])
        low, high = known.min(axis=0), known.max(axis=0)
        there = (here + velocity.clip(limit * (low - high), limit * (high - low))).clip(low, high).astype(here.dtype)
        landed, self.velocity = model.refine(there), there - here
        if (
            any(are_clones(landed, seen) for seen in (self.here, self.best, leader))
            or rng.random() < USUAL_MUTATION_RATE
        ):
            self.velocity = 0.0
            return _mutated(model, landed, rng)
        return landed


def _cost(solution: Solution) -> float:
    return solution.cost


class Nursery:
    """One run over a model: it carries out births within the budget."""

    def __init__(self, model: Model, budget: Budget, rng: np.random.Generator, n_generations: int | None) -> None:
        self.model, self.budget, self.rng, self._n_generations = model, budget, rng, n_generations
        self._first: Solution | None = None
        self._n_alike, self._last_work = 0.0, 0.0

    @property
    def _is_over(self) -> bool:
        """Under a limit on work, also when another birth would pass it, or when all have found one optimum."""
        budget = self.budget
        is_unanimous = self._n_alike >= _UNANIMOUS[0] and budget.work >= _UNANIMOUS[1] * budget.work_limit
        return budget.exhausted or is_unanimous or budget.work + self._last_work >= budget.work_limit

    @property
    def _at_once(self) -> int:
        """Births between looks at the budget. It never depends on the threads, and so neither does a result."""
        return 1 if self._last_work > _HEAVY_BIRTH else 2

    def _note(self, solution: Solution) -> None:
        self._first, self._last_work = self._first or solution, solution.work
        self._n_alike = self._n_alike + 1 if are_clones(solution, self._first) else -math.inf

    def generations(self) -> Iterator[int]:
        numbers = itertools.count() if self._n_generations is None else range(self._n_generations)
        return itertools.takewhile(lambda _: not self._is_over, numbers)

    def founders(self, starts: list[Solution], size: int | None) -> list[Solution]:
        """The first population. Without a stated size, a small budget gets a small one."""
        for start in starts:
            self._note(start)
        founders = sorted(starts, key=_cost)[:size] or self._deliver([self.model.found])
        while (wanted := (size or USUAL_SIZE) - len(founders)) > 0 and not self._is_over:
            if size is None and len(founders) > 1 and self.budget.share_spent > _SHARE_FOR_FOUNDERS:
                break
            founders += self._deliver([self.model.found] * min(wanted, self._at_once))
        return founders

    def bear(self, births: list[Birth]) -> list[Solution]:
        """The results of these births in order, or of as many as the budget allows."""
        born: list[Solution] = []
        while len(born) < len(births) and not self._is_over:
            born += self._deliver(births[len(born) : len(born) + self._at_once])
        return born

    def _deliver(self, births: list[Birth]) -> list[Solution]:
        left = max(1, self.budget.evaluation_limit - self.budget.evaluations)
        births = births[: int(min(len(births), left))]
        jobs = [partial(birth, stream) for birth, stream in zip(births, self.rng.spawn(len(births)), strict=True)]

        def deliver() -> list[Solution]:
            return map_in_threads(lambda job: job(), jobs, self.model.n_parallel)

        born = deliver() if self._first is None else attempt(deliver, self.budget.out_of_time) or []
        for solution in born:
            self.budget.spend(solution.work + _MATCHING_WORK, 1, solution.cost)
            self._note(solution)
        return born


class Flock:
    """A swarm of refined sets of centres, ranked by the best that each particle has seen."""

    def __init__(self, nursery: Nursery, starts: list[Solution], size: int | None) -> None:
        self._nursery = nursery
        self.particles = [Particle(founder, founder) for founder in sorted(nursery.founders(starts, size), key=_cost)]

    def flights(self, particles: list[Particle], rule: Rule) -> list[Birth]:
        return [partial(particle.fly, self._nursery.model, self.particles[0].best, rule) for particle in particles]

    def move(self, births: list[Birth]) -> None:
        """Carry out one birth for each particle, in their order."""
        for particle, solution in zip(self.particles, self._nursery.bear(births), strict=False):
            particle.here, particle.best = solution, min(particle.best, solution, key=_cost)
        self.particles.sort(key=lambda particle: particle.best.cost)

    def bests(self) -> list[Solution]:
        return fittest([particle.best for particle in self.particles], len(self.particles))
