"""The genetic algorithm."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from covey.core.validation import check_choice
from covey.search.encoding import encode_population
from covey.search.kernels import survive
from covey.search.model import Solution, fittest
from covey.search.population import PopulationSearch, Trial
from covey.search.refined import DEFAULT_MUTATION_RATE, Evaluator, Offspring, child_of


@dataclass(frozen=True, repr=False)
class GeneticSearch(PopulationSearch):
    """A genetic algorithm, for `covey.minimize` and for the `search` of a centre model.

    Each generation makes as many children as there are parents, and the best of both survive.
    ``GeneticSearch(250, n_generations=5000, encoding="binary")`` is the larger of the two published settings.

    Parameters
    ----------
    population_size : int, optional
        By default 50, or 10 where every member is a refined set of centres.
    encoding : {"real", "binary"}, default="real"
        Binary coding is the published form: two-point crossover and bit flips. Real coding blends the parents' genes,
        and pairs their centres first when it refines a centre model.
    n_bits : int, default=8
        The bits of each coordinate under binary coding, at most 32.
    crossover_rate : float, default=0.65
        The chance that two parents cross.
    mutation_rate : float, optional
        The chance that each bit or gene mutates: by default 0.05 for a bit, and one gene in each child. Where every
        member is a refined set of centres it is the chance for each child, by default 0.5.
    n_generations : int, optional
        The generations after the first. By default a limit on time or evaluations ends the search. Without one,
        `effort` ends a search over refined centres, and any other takes 1,000 generations.
    refine : bool, optional
        Whether to descend locally: from every member of a centre model, or from the best point of an objective.
        By default only under real coding. A centre model's final answer is refined in any case.

    Notes
    -----
    The paper does not say how parents are drawn, nor how survivors are picked from parents and children. Here a
    parent is the better of two drawn at random, and the best survive. Its mutation rate is read as a rate for each bit.

    References
    ----------
    A. Villagra, D. Pandolfi and G. Leguizamón, "Selección de centroides para algoritmos de clustering a través de
    técnicas metaheurísticas".
    """

    population_size: int | None = None
    encoding: str = "real"
    n_bits: int = 8
    crossover_rate: float = 0.65
    mutation_rate: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("population_size", 2, whole=True, optional=True)
        check_choice("encoding", self.encoding, ("real", "binary"))
        self._check("n_bits", 1, 32, whole=True)
        self._check("crossover_rate", 0, 1)
        self._check("mutation_rate", 0, 1, optional=True)

    def _evolve(self, trial: Trial, rng: np.random.Generator, until: float) -> None:
        size = self.population_size or 50
        default_rate = 0.05 if self.is_binary else 1 / max(2, trial.problem.box.shape[1])
        mutation_rate = float(default_rate if self.mutation_rate is None else self.mutation_rate)
        children = encode_population(trial.problem, size, rng, self.encoding, self.n_bits)
        parents = children.members.copy()
        costs = trial.score(children.points())
        worst_first = np.argsort(-costs, kind="stable")
        for _ in trial.generations(until):
            children.breed(parents, costs, float(self.crossover_rate), mutation_rate)
            survive(parents, costs, worst_first, children.members, trial.score(children.points()))

    def _evolve_refined(self, evaluator: Evaluator, starts: list[Solution]) -> list[Solution]:
        rng = evaluator.rng
        population = evaluator.first_population(starts, self.population_size)
        size = len(population)
        population = fittest(population, size)
        mutation_rate = DEFAULT_MUTATION_RATE if self.mutation_rate is None else self.mutation_rate
        for _ in evaluator.generations():
            couples = rng.integers(len(population), size=(size, 2, 2)).min(axis=2)  # the population is ranked
            mix_rates = 0.5 * (rng.random(size) < self.crossover_rate)
            offspring: list[Offspring] = [
                partial(child_of, evaluator.model, population[mother], population[father], mix_rate, mutation_rate)
                for (mother, father), mix_rate in zip(couples, mix_rates, strict=True)
            ]
            population = fittest(population + evaluator.evaluate(offspring), size)
        return population
