"""The hybrid of a swarm and a genetic algorithm (GA-PSO)."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from covey.search.encoding import RealCoding, Rule
from covey.search.kernels import update_bests
from covey.search.model import Solution
from covey.search.population import PopulationSearch, Trial
from covey.search.refined import DEFAULT_MUTATION_RATE, Evaluator, Swarm, child_of

_MIN_MIX_RATE = 0.35  # the share of its genes that a particle takes from its mate
_MAX_MIX_RATE = 0.9
_FIRST_RULE = np.array([0.9, 2.0, 1.0, 0.2])
_LAST_RULE = np.array([0.4, 1.0, 2.0, 0.2])


@dataclass(frozen=True, repr=False)
class HybridSearch(PopulationSearch):
    """GA-PSO: a swarm whose worse half is crossed and mutated. It is the default of `covey.minimize`.

    Each generation ranks the particles. The better half is kept, and flies on. Each of the rest is crossed with a mate
    drawn by roulette, and mutated. ``HybridSearch(error_step=1.0, refine=False)`` is the published form.

    Parameters
    ----------
    n_particles : int, optional
        By default 50, or 10 where every particle is a refined set of centres.
    mutation_rate : float, optional
        The chance that each gene of a child mutates: by default one gene in each child. Where every particle is a
        refined set of centres it is the chance for each child, by default 0.5.
    error_step : float, optional
        The paper's λ. A mutation then adds ``λ (θ - 0.5) E``, with θ uniform in [0, 1] and E the size of the best cost.
        That suits a cost which is an error near 0. By default mutations come in all sizes, from a gene's range down,
        so that the cost's unit and offset do not matter.
    n_generations, refine
        As for `GeneticSearch`.

    Notes
    -----
    The paper's formulas for fitness and crossover are lost in our copy, but for the constant 0.35. Our reading:

    - Fitness is ``1 / (1 + excess)``, where `excess` is a cost's distance above the best, in units of the median's.
      The roulette draws in proportion to it.
    - A particle of mean fitness or less takes 0.9 of its genes from its mate. That share falls evenly to 0.35 at the
      greatest fitness. A gene so taken is a blend of the two, centred on the mate's.
    - The paper changes inertia and accelerations during the run, and does not say how. Here inertia falls from 0.9 to
      0.4, the cognitive acceleration falls from 2 to 1, and the social one rises from 1 to 2.
    - A particle is ranked and crossed by the best position that it has seen.

    References
    ----------
    Lü Lixin and Jiang Hong, "基于改进人工神经网络的大数据聚类方法研究", Journal of Anyang Normal University, 2022 (5).
    """

    n_particles: int | None = None
    mutation_rate: float | None = None
    error_step: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("n_particles", 2, whole=True, optional=True)
        self._check("mutation_rate", 0, 1, optional=True)
        self._check("error_step", 0, optional=True)

    def _evolve(self, trial: Trial, rng: np.random.Generator, until: float) -> None:
        swarm = RealCoding(trial.problem, self.n_particles or 50, rng)
        size, n_genes = swarm.members.shape
        mutation_rate = float(1 / max(2, n_genes) if self.mutation_rate is None else self.mutation_rate)
        velocities = swarm.zero_velocities()
        children = np.empty((size // 2, n_genes))
        bests = swarm.members.copy()
        best_costs = trial.score(swarm.members)
        for _ in trial.generations(until):
            ranking = best_costs.argsort(kind="stable")
            worse = ranking[-len(children) :]
            fitness = fitness_of(best_costs, best_costs[ranking[0]], best_costs[ranking[size // 2]])
            mates = roulette(fitness, len(worse), rng)
            mix_rates = mix_rates_of(fitness)[worse]
            step = self.error_step * abs(trial.cost) if self.error_step and math.isfinite(trial.cost) else None
            swarm.cross(bests, worse, mates, mix_rates, mutation_rate, step, children)
            swarm.fly(velocities, bests, int(ranking[0]), rule_at(trial.share_spent))
            swarm.members[worse] = children
            velocities[worse] = 0
            update_bests(swarm.members, trial.score(swarm.members), bests, best_costs)

    def _evolve_refined(self, evaluator: Evaluator, starts: list[Solution]) -> list[Solution]:
        swarm = Swarm(evaluator, starts, self.n_particles)
        size = len(swarm.particles)
        n_kept = size - size // 2
        mutation_rate = DEFAULT_MUTATION_RATE if self.mutation_rate is None else self.mutation_rate
        for _ in evaluator.generations():
            bests = [particle.best for particle in swarm.particles]
            fitness = fitness_of(np.array([best.cost for best in bests]), bests[0].cost, bests[size // 2].cost)
            mates = roulette(fitness, size, evaluator.rng)
            mix_rates = mix_rates_of(fitness)
            offspring = swarm.flights(swarm.particles[:n_kept], (*rule_at(evaluator.budget.share_spent)[:3], 1.0))
            for rank in range(n_kept, size):
                swarm.particles[rank].velocity = 0.0
                parents = bests[rank], bests[mates[rank]]
                offspring.append(partial(child_of, evaluator.model, *parents, mix_rates[rank], mutation_rate))
            swarm.move(offspring)
        return swarm.bests()


def rule_at(share_spent: float) -> Rule:
    inertia, cognitive, social, limit = (_FIRST_RULE + share_spent * (_LAST_RULE - _FIRST_RULE)).tolist()
    return inertia, cognitive, social, limit


def fitness_of(costs: np.ndarray, best: float, median: float) -> np.ndarray:
    """1 for the best cost, a half for the median, and 0 for infinity."""
    with np.errstate(all="ignore"):  # ties and infinite costs
        fitness = np.fmax(1 / (1 + (costs - best) / (median - best)), 0)
    fitness[costs == best] = 1
    return fitness


def roulette(fitness: np.ndarray, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    wheel = fitness.cumsum()
    return wheel.searchsorted(rng.random(n_draws) * wheel[-1])


def mix_rates_of(fitness: np.ndarray) -> np.ndarray:
    mean = fitness.sum() / len(fitness)
    return _MAX_MIX_RATE - (_MAX_MIX_RATE - _MIN_MIX_RATE) / max(1 - mean, 1e-12) * np.maximum(fitness - mean, 0)
