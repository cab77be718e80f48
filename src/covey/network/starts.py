"""The weights from which back-propagation starts."""

import numpy as np

from covey.network.layers import Examples
from covey.search.budget import Budget
from covey.search.genetic import GeneticSearch
from covey.search.hybrid import HybridSearch
from covey.search.model import Problem
from covey.search.population import PopulationSearch
from covey.search.swarm import SwarmSearch

_SIZE, _GENERATIONS, _MUTATION_RATE = 20, 25, 0.05
_SCORED_ROWS = 256  # a search scores a sample, so that its time does not grow with the data

INITS: dict[str, PopulationSearch | None] = {
    "ga-pso": HybridSearch(_SIZE, mutation_rate=_MUTATION_RATE, error_step=5.0, n_generations=_GENERATIONS),
    "ga": GeneticSearch(_SIZE, mutation_rate=_MUTATION_RATE, n_generations=_GENERATIONS),
    "pso": SwarmSearch(_SIZE, n_generations=_GENERATIONS),
    "random": None,
}


def starting_weights(
    examples: Examples, picks: np.ndarray, search: PopulationSearch | None, rng: np.random.Generator, n_threads: int
) -> tuple[np.ndarray, Budget]:
    """The weights of least squared error that the search finds, or random ones, and the record of the search."""
    limits, budget = examples.shape.weight_limits(), Budget()
    if search is None:
        return rng.uniform(-limits, limits), budget
    sample = rng.choice(picks, max(_SCORED_ROWS, 8 * examples.shape.n_classes)) if len(picks) > _SCORED_ROWS else picks
    problem = Problem(lambda networks: examples.errors(networks, sample, n_threads), np.array([-limits, limits]))
    return search.explore(problem, budget, rng).best, budget
