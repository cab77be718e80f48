"""Particle swarm optimisation (Kennedy and Eberhart, 1995; the binary form, 1997)."""

from dataclasses import dataclass

import numpy as np

from covey.core.validation import check_choice
from covey.search.encoding import Rule, encode_population
from covey.search.kernels import update_bests
from covey.search.model import Solution
from covey.search.population import PopulationSearch, Trial
from covey.search.refined import Evaluator, Swarm

_PUBLISHED: Rule = (1.0, 2.0, 2.0, 4.0)
_CONSTRICTED: Rule = (0.7298, 1.4962, 1.4962, 0.2)  # Clerc and Kennedy, 2002


@dataclass(frozen=True, repr=False)
class SwarmSearch(PopulationSearch):
    """A particle swarm with a global neighbourhood, for `covey.minimize` and for the `search` of a centre model.

    Each particle is drawn towards the best position that it has seen and the best that any has seen.
    ``SwarmSearch(600, n_generations=500, encoding="binary")`` is the larger of the two published settings.

    Parameters
    ----------
    n_particles : int, optional
        By default 50, or 10 where every particle is a refined set of centres.
    encoding : {"real", "binary"}, default="real"
        Binary coding is the published form: the sigmoid of a bit's velocity is its chance of being 1. Real coding
        moves the point itself, and pairs its centres with those that draw it when it refines a centre model.
    n_bits : int, default=8
        The bits of each coordinate under binary coding, at most 32.
    inertia : float, optional
        The share of its velocity that a particle keeps: by default 1 under binary coding and 0.7298 under real.
    cognitive, social : float, optional
        The accelerations towards the particle's best and the swarm's: by default 2, or 1.4962 under real coding.
    max_velocity : float, optional
        Vmax: by default 4 under binary coding. Under real coding it is a share of each range, by default 0.2, or 1
        where every particle is a refined set of centres.
    n_generations, refine
        As for `GeneticSearch`.

    Notes
    -----
    The paper gives no value for Vmax. At 4, a settled bit still flips in 1.8% of steps.

    References
    ----------
    A. Villagra, D. Pandolfi and G. Leguizamón, "Selección de centroides para algoritmos de clustering a través de
    técnicas metaheurísticas".
    """

    n_particles: int | None = None
    encoding: str = "real"
    n_bits: int = 8
    inertia: float | None = None
    cognitive: float | None = None
    social: float | None = None
    max_velocity: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("n_particles", 2, whole=True, optional=True)
        check_choice("encoding", self.encoding, ("real", "binary"))
        self._check("n_bits", 1, 32, whole=True)
        for name in ("inertia", "cognitive", "social", "max_velocity"):
            self._check(name, 0, optional=True)

    @property
    def rule(self) -> Rule:
        given = self.inertia, self.cognitive, self.social, self.max_velocity
        pairs = zip(given, _PUBLISHED if self.is_binary else _CONSTRICTED, strict=True)
        inertia, cognitive, social, limit = (float(default if value is None else value) for value, default in pairs)
        return inertia, cognitive, social, limit

    def _evolve(self, trial: Trial, rng: np.random.Generator, until: float) -> None:
        swarm = encode_population(trial.problem, self.n_particles or 50, rng, self.encoding, self.n_bits)
        velocities = swarm.zero_velocities()
        rule = self.rule
        bests = swarm.members.copy()
        best_costs = trial.score(swarm.points())
        leader = int(best_costs.argmin())
        for _ in trial.generations(until):
            swarm.fly(velocities, bests, leader, rule)
            leader = update_bests(swarm.members, trial.score(swarm.points()), bests, best_costs)

    def _evolve_refined(self, evaluator: Evaluator, starts: list[Solution]) -> list[Solution]:
        swarm = Swarm(evaluator, starts, self.n_particles)
        rule = self.rule if self.max_velocity is not None else (*self.rule[:3], 1.0)
        for _ in evaluator.generations():
            swarm.move(swarm.flights(swarm.particles, rule))
        return swarm.bests()
