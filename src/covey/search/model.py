"""What a search works on: a `Problem` in a box, a `Model` of centres, or a `Breeder` of any kind of solution."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np

from covey.search.budget import Budget

_SAME_COST = 1e-9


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


@dataclass(frozen=True)
class Solution:
    """A set of centres, with its cost over all of the model's rows and the work that finding it took."""

    centres: np.ndarray
    cost: float
    work: float
    n_iter: int = 0  # steps of its last refinement
    candidates: np.ndarray | None = None  # candidate centres for its children: rows that it fits poorly


class Scored(Protocol):
    """What the memetic search knows of a solution."""

    @property
    def cost(self) -> float: ...

    @property
    def work(self) -> float: ...


Member = TypeVar("Member", bound=Scored)


def cost_of(solution: Scored) -> float:
    return solution.cost


def are_clones(one: Scored, other: Scored) -> bool:
    return math.isclose(one.cost, other.cost, rel_tol=_SAME_COST)


def fittest(solutions: list[Member], size: int) -> list[Member]:
    """The best `size` solutions, without clones."""
    kept: list[Member] = []
    for solution in sorted(solutions, key=cost_of):
        if not kept or not are_clones(solution, kept[-1]):
            kept.append(solution)
    return kept[:size]


class Breeder(Protocol[Member]):
    """Every method returns a locally refined solution, draws only on the `rng` it is given, and is thread-safe."""

    @property
    def n_parallel(self) -> int:
        """How many solutions are worth building at once. It never changes a result."""

    def initialise(self, rng: np.random.Generator) -> Member:
        """Build a solution from fresh seeds."""

    def recombine(self, mother: Member, father: Member, rng: np.random.Generator) -> Member:
        """Build a solution from the good parts of two."""

    def mutate(self, parent: Member, rng: np.random.Generator) -> Member:
        """Build a solution that differs from its parent in a few places."""


class Model(Breeder[Solution], Protocol):
    """A breeder whose cost depends on a set of centres."""

    def refine(self, centres: np.ndarray) -> Solution:
        """Descend from these centres to a local optimum."""


@runtime_checkable
class ScoredModel(Model, Protocol):
    """A model that can also score centres as they stand, which the published searches need."""

    k: int

    def problem(self) -> Problem:
        """The costs of a population, each member holding k centres end to end, and the range of the data."""


class Search(Protocol):
    def run(self, model: Model, budget: Budget, rng: np.random.Generator, starts: list[Solution]) -> list[Solution]:
        """Improve on `starts`, which may be empty, and return at least one solution, the best first."""
