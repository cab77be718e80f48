"""What a search asks of a model whose cost depends on a set of centres."""

import math
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from covey.search.budget import Budget
from covey.search.trial import Problem

_SAME_COST = 1e-9


@dataclass(frozen=True)
class Solution:
    """A set of centres, with its cost over all of the model's rows and the work that finding it took."""

    centres: np.ndarray
    cost: float
    work: float
    n_iter: int = 0  # steps of its last refinement
    strays: np.ndarray | None = None  # rows that it fits poorly, where a model may try new centres


def are_clones(one: Solution, other: Solution) -> bool:
    return math.isclose(one.cost, other.cost, rel_tol=_SAME_COST)


def fittest(solutions: list[Solution], size: int) -> list[Solution]:
    """The best `size` solutions, without clones."""
    kept: list[Solution] = []
    for solution in sorted(solutions, key=lambda solution: solution.cost):
        if not kept or not are_clones(solution, kept[-1]):
            kept.append(solution)
    return kept[:size]


class Model(Protocol):
    """Every method returns a locally refined solution, draws only on the `rng` it is given, and is thread-safe."""

    @property
    def n_parallel(self) -> int:
        """How many solutions are worth building at once. It never changes a result."""

    def found(self, rng: np.random.Generator) -> Solution:
        """Build a solution from nothing."""

    def refine(self, centres: np.ndarray) -> Solution:
        """Descend from these centres to a local optimum."""

    def recombine(self, mother: Solution, father: Solution, rng: np.random.Generator) -> Solution:
        """Build a solution from the good parts of two."""

    def mutate(self, parent: Solution, rng: np.random.Generator) -> Solution:
        """Build a solution that differs from its parent in a few places."""


@runtime_checkable
class ScoredModel(Model, Protocol):
    """A model that can also score centres as they stand, which the published searches need."""

    k: int

    def problem(self) -> Problem:
        """The costs of a population, each member holding k centres end to end, and the range of the data."""


class Search(Protocol):
    def run(self, model: Model, budget: Budget, rng: np.random.Generator, starts: list[Solution]) -> list[Solution]:
        """Improve on `starts`, which may be empty, and return at least one solution, the best first."""
