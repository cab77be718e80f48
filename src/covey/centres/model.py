"""`CentreModel`: a `Solver` for the driver and a `Model` for the searches, built from a method's local algorithm."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from covey.centres.driver import Solver, starting_centres
from covey.centres.plan import Plan
from covey.centres.scoring import problem_of
from covey.core.sampling import coreset, draw_indices
from covey.search.model import Problem, Solution
from covey.search.refined import crossed

Rng = np.random.Generator


def kmeans_plusplus(
    distances_to: Callable[[np.ndarray], np.ndarray], weights: np.ndarray, count: int, growth: float, rng: Rng
) -> np.ndarray:
    """The row indices of k-means++ seeds (Arthur and Vassilvitskii, 2007) under any distance. They may repeat.

    `distances_to(indices)` gives each row's distance to the nearest of those rows. To save passes, each round draws
    `growth` times as many seeds as there are, and at least one.
    """
    ones = np.ones(len(weights))
    seeds = fresh = draw_indices(weights, ones, 1, rng)
    nearest = np.full(len(weights), np.inf)
    while len(seeds) < count:
        np.minimum(nearest, distances_to(fresh), out=nearest)
        size = min(max(int(growth * len(seeds)), 1), count - len(seeds))
        fresh = draw_indices(weights, nearest if np.einsum("i,i", nearest, weights) > 0 else ones, size, rng)
        seeds = np.concatenate([seeds, fresh])
    return seeds


class CentreModel(Solver):
    """A method on rows in memory, whose weights are above zero.

    A subclass supplies the abstract methods here, with `workload` and `subset`. Seeding, the coreset, restarts and the
    searches' operators follow from those. The operators are HG-means' (Gribel and Vidal, 2019).
    """

    n_parallel = 1  # solutions that are worth building at once
    seed_growth = 0.0  # see `kmeans_plusplus`

    def __init__(self, X: Any, weights: np.ndarray, plan: Plan) -> None:
        super().__init__(plan)
        self.X = X
        self.weights = weights
        self.k = plan.k

    @abstractmethod
    def nearest(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest centre, and its distance to that."""

    @abstractmethod
    def refine(self, centres: np.ndarray) -> Solution:
        """Descend to a local optimum, or until time is up, and pass it to `keep_best`."""

    @abstractmethod
    def default_work(self) -> float:
        """What a search spends at `effort=1`."""

    @abstractmethod
    def coreset_size(self) -> int | None:
        """None if the rows are too few to need one."""

    def take(self, rows: np.ndarray) -> np.ndarray:
        """These rows as centres."""
        return self.X[rows]

    def cost(self, centres: np.ndarray) -> float:
        return float(np.einsum("i,i", self.weights, self.nearest(centres)[1]))

    def distances_to(self, rows: np.ndarray) -> np.ndarray:
        return self.nearest(self.take(rows))[1]

    def seeds(self, count: int, rng: Rng) -> np.ndarray:
        return self.take(kmeans_plusplus(self.distances_to, self.weights, count, self.seed_growth, rng))

    def named_start(self, name: str) -> np.ndarray:
        return self.seeds(self.k, self.plan.rng)

    def start(self) -> np.ndarray:
        def at_random() -> np.ndarray:
            n = len(self.weights)
            return self.take(np.resize(self.plan.rng.choice(n, min(self.k, n), replace=False), self.k))

        return starting_centres(self.plan, self.named_start, at_random)

    def coreset(self) -> Solver | None:
        if not self.plan.allows_coreset or (size := self.coreset_size()) is None:
            return None
        return self.draw_coreset(size, replace(self.plan, effort=self.coreset_share * self.plan.effort))

    def draw_coreset(self, size: int, plan: Plan) -> Solver:
        rows, weights = coreset(self.distances_to, self.weights, size, plan.rng)
        return self.subset(rows, weights, plan)

    def solve(self) -> list[Solution]:
        plan = self.plan
        if plan.search is None:
            return self.restart(lambda: self.refine(self.start()), plan.n_restarts)
        self.limit_work(self.default_work())
        starts = [] if plan.has_default_init else [self.evaluated(self.refine(self.start()))]
        return plan.search.run(self, self.budget, plan.rng, starts)

    def finish(self, solutions: list[Solution], searched: Any) -> Solution:
        return solutions[0] if searched is self else self.evaluated(self.refine(solutions[0].centres))

    def problem(self) -> Problem:
        return problem_of(self.cost, self.X, self.k, self.out_of_time)

    def initialise(self, rng: Rng) -> Solution:
        return self.refine(self.seeds(self.k, rng))

    def recombine(self, mother: Solution, father: Solution, rng: Rng) -> Solution:
        return self.refine(crossed(mother.centres, father.centres, 0.5, rng))

    def mutate(self, parent: Solution, rng: Rng) -> Solution:
        """Move one centre, more likely one with few rows, to a row that is more likely far from any."""
        labels, distances = self.nearest(parent.centres)
        scores = distances if distances.any() and rng.random() < 0.8 else np.ones_like(distances)
        moved = (np.bincount(labels, self.weights, self.k) * rng.standard_exponential(self.k)).argmin()
        centres = parent.centres.copy()
        centres[moved] = self.take(draw_indices(self.weights, scores, 1, rng))[0]
        return self.refine(centres)


class PoolingModel(CentreModel):
    """A model with stronger operators: each gathers a pool of more than k centres, reduces it to k, and refines."""

    n_spare = 0  # centres that a pool gets beyond its usual number
    mutation_size = 1.0  # a mutation adds up to this many candidate centres for each cluster
    random_start_rate = 0.0  # the chance that a solution after the first starts from k random rows instead

    @abstractmethod
    def reduce(self, pool: np.ndarray) -> tuple[np.ndarray, float]:
        """The k centres that best replace the pool, and the work that they took."""

    @abstractmethod
    def refine(self, centres: np.ndarray, work: float = 0.0, rng: Rng | None = None) -> Solution:
        """`work` is what the centres took. The solution holds `candidates`, drawn with `rng`."""

    @abstractmethod
    def step_work(self, k: int) -> float:
        """The work of one step of a refinement with k centres."""

    def candidates(self, distances: np.ndarray, rng: Rng | None) -> np.ndarray:
        """Rows that a solution fits poorly, where its children try new centres."""
        return self.take(draw_indices(self.weights, distances, 16 + self.k, rng or np.random.default_rng(0)))

    def _refine_pool(self, pool: list[np.ndarray], rng: Rng, work: float = 0.0) -> Solution:
        centres, reducing_work = self.reduce(np.concatenate(pool))
        return self.refine(centres, work + reducing_work, rng)

    def initialise(self, rng: Rng) -> Solution:
        if self.best is not None and rng.random() < self.random_start_rate:
            rows = draw_indices(self.weights, np.ones(len(self.weights)), self.k, rng)
            return self.refine(self.take(rows), rng=rng)
        count = 2 * self.k + self.n_spare
        return self._refine_pool([self.seeds(count, rng)], rng, 2 * self.step_work(count))

    def recombine(self, mother: Solution, father: Solution, rng: Rng) -> Solution:
        return self._refine_pool([mother.centres, father.centres], rng)

    def mutate(self, parent: Solution, rng: Rng) -> Solution:
        assert parent.candidates is not None
        count = max(self.n_spare, 1) + int(self.mutation_size * self.k * rng.random())
        return self._refine_pool([parent.centres, rng.permutation(parent.candidates)[:count]], rng)
