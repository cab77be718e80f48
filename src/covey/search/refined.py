"""The population searches on a centre model, where every member is a refined set of centres.

Centres come in no order, so two sets are matched by least total squared distance before they are mixed. The crossover
is that of HG-means (Gribel and Vidal, 2019).
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from covey.jit.deadline import attempt
from covey.jit.threads import map_in_threads
from covey.search.budget import Budget
from covey.search.encoding import Rule
from covey.search.model import Model, Solution, are_clones, cost_of, fittest

Offspring = Callable[[np.random.Generator], Solution]
"""A solution that is yet to be built."""

DEFAULT_SIZE = 10
DEFAULT_MUTATION_RATE = 0.5
_HEAVY_SOLUTION = 2e7  # work enough to keep every thread busy by itself
_SHARE_FOR_FIRST_POPULATION = 0.3
_MATCHING_WORK = 20_000
_MIN_REPEATS = 4  # a search that has met only one optimum ends after this many solutions,
_MIN_SHARE = 0.2  # and this share of its work


def matched(centres: np.ndarray, to: np.ndarray) -> np.ndarray:
    """Reorder `centres` so that each has the index of its partner in `to`."""
    unit = float(max(np.abs(centres).max(), np.abs(to).max())) or 1.0
    distances = cdist(np.divide(to, unit, dtype=float), np.divide(centres, unit, dtype=float), "sqeuclidean")
    return centres[linear_sum_assignment(distances)[1]]


def crossed(mother: np.ndarray, father: np.ndarray, mix_rate: float, rng: np.random.Generator) -> np.ndarray:
    """One centre from each matched pair: the father's with probability `mix_rate`."""
    return np.where(rng.random((len(mother), 1)) < mix_rate, matched(father, mother), mother)


def _mutated(model: Model, parent: Solution, rng: np.random.Generator) -> Solution:
    child = model.mutate(parent, rng)
    return replace(child, work=parent.work + child.work)


def child_of(
    model: Model, mother: Solution, father: Solution, mix_rate: float, mutation_rate: float, rng: np.random.Generator
) -> Solution:
    """Cross, refine, and perhaps mutate. A child that would only repeat a parent always mutates."""
    if mix_rate == 0 or are_clones(mother, father):
        return model.mutate(mother, rng)
    child = model.refine(crossed(mother.centres, father.centres, mix_rate, rng))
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
        landed = model.refine(there)
        self.velocity = there - here
        is_known = any(are_clones(landed, seen) for seen in (self.here, self.best, leader))
        if is_known or rng.random() < DEFAULT_MUTATION_RATE:
            self.velocity = 0.0
            return _mutated(model, landed, rng)
        return landed


class Evaluator:
    """One run over a model: it builds and scores offspring while the budget lasts."""

    def __init__(self, model: Model, budget: Budget, rng: np.random.Generator, n_generations: int | None) -> None:
        self.model = model
        self.budget = budget
        self.rng = rng
        self._n_generations = n_generations
        self._first: Solution | None = None
        self._n_same = 0.0
        self._last_work = 0.0

    @property
    def _is_over(self) -> bool:
        """Under a limit on work, also when another solution would pass it, or when all have found one optimum."""
        budget = self.budget
        has_one_optimum = self._n_same >= _MIN_REPEATS and budget.work >= _MIN_SHARE * budget.work_limit
        return budget.exhausted or has_one_optimum or budget.work + self._last_work >= budget.work_limit

    @property
    def _batch_size(self) -> int:
        """Solutions between checks of the budget. It never depends on the threads, and so neither does a result."""
        return 1 if self._last_work > _HEAVY_SOLUTION else 2

    def _note(self, solution: Solution) -> None:
        self._first = self._first or solution
        self._last_work = solution.work
        self._n_same = self._n_same + 1 if are_clones(solution, self._first) else -math.inf

    def generations(self) -> Iterator[int]:
        numbers = itertools.count() if self._n_generations is None else range(self._n_generations)
        return itertools.takewhile(lambda _: not self._is_over, numbers)

    def first_population(self, starts: list[Solution], size: int | None) -> list[Solution]:
        """Without a stated size, a small budget gets a small one."""
        for start in starts:
            self._note(start)
        members = sorted(starts, key=cost_of)[:size] or self._evaluate_batch([self.model.initialise])
        while (wanted := (size or DEFAULT_SIZE) - len(members)) > 0 and not self._is_over:
            if size is None and len(members) > 1 and self.budget.share_spent > _SHARE_FOR_FIRST_POPULATION:
                break
            members += self._evaluate_batch([self.model.initialise] * min(wanted, self._batch_size))
        return members

    def evaluate(self, offspring: list[Offspring]) -> list[Solution]:
        """Build these offspring in order, or as many as the budget allows."""
        solutions: list[Solution] = []
        while len(solutions) < len(offspring) and not self._is_over:
            solutions += self._evaluate_batch(offspring[len(solutions) : len(solutions) + self._batch_size])
        return solutions

    def _evaluate_batch(self, offspring: list[Offspring]) -> list[Solution]:
        left = max(1, self.budget.evaluation_limit - self.budget.evaluations)
        offspring = offspring[: int(min(len(offspring), left))]
        jobs = [partial(make, stream) for make, stream in zip(offspring, self.rng.spawn(len(offspring)), strict=True)]

        def build() -> list[Solution]:
            return map_in_threads(lambda job: job(), jobs, self.model.n_parallel)

        solutions = build() if self._first is None else attempt(build, self.budget.out_of_time) or []
        for solution in solutions:
            self.budget.spend(solution.work + _MATCHING_WORK, 1, solution.cost)
            self._note(solution)
        return solutions


class Swarm:
    """A swarm of refined sets of centres, ranked by the best that each particle has seen."""

    def __init__(self, evaluator: Evaluator, starts: list[Solution], size: int | None) -> None:
        self._evaluator = evaluator
        members = sorted(evaluator.first_population(starts, size), key=cost_of)
        self.particles = [Particle(here=member, best=member) for member in members]

    def flights(self, particles: list[Particle], rule: Rule) -> list[Offspring]:
        return [partial(particle.fly, self._evaluator.model, self.particles[0].best, rule) for particle in particles]

    def move(self, offspring: list[Offspring]) -> None:
        """Move each particle, in their order, to its offspring."""
        for particle, solution in zip(self.particles, self._evaluator.evaluate(offspring), strict=False):
            particle.here = solution
            particle.best = min(particle.best, solution, key=cost_of)
        self.particles.sort(key=lambda particle: particle.best.cost)

    def bests(self) -> list[Solution]:
        return fittest([particle.best for particle in self.particles], len(self.particles))
