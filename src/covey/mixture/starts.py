"""Where a mixture's first climb begins."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from covey.centres.plan import Fit, Plan
from covey.centres.time_limit import start_in_time
from covey.jit.deadline import attempt
from covey.kmeans.driver import fit_kmeans
from covey.lloyd.memory import MemorySource
from covey.mixture.m_step_kernels import Mixture
from covey.mixture.model import MixtureModel
from covey.search.memetic import MemeticSearch

STARTS = "kmeans", "k-means++", "random", "random_from_data"
REGULARISERS = "auto", "firm"


@dataclass(frozen=True)
class Settings:
    """What a `Plan` does not say. The plan's `init` is one of STARTS, and `max_evaluations` counts the climbs."""

    covariance_type: str
    reg_covar: float | str  # or one of REGULARISERS
    weights: np.ndarray | None = None  # these three replace their part of the start
    means: np.ndarray | None = None
    factors: np.ndarray | None = None
    earlier: float = -math.inf  # the mean log likelihood that a warm start continues from


def _kmeans(model: MixtureModel) -> Fit:
    plan = model.plan
    effort = min(plan.k / 12, 1)  # a few centres are soon found
    return fit_kmeans(
        model.X, model.weights, Plan(plan.k, plan.rng, MemeticSearch(), effort=effort, n_threads=plan.n_threads)
    )


def starting_mixture(model: MixtureModel, settings: Settings) -> Mixture:
    X, plan = model.X, model.plan
    if settings.weights is not None and settings.means is not None and settings.factors is not None:
        start = Mixture(settings.weights, settings.means, np.empty_like(settings.factors), settings.factors)
    elif settings.means is not None:
        start = model.around(settings.means)._replace(means=settings.means)
    elif plan.init == "random" or plan.k == 1:
        labels = plan.rng.permutation(len(X)) % plan.k
        start = model.passes.from_labels(labels, X[:1], model.floors)
        start = model.passes.from_labels(labels, start.means, model.floors)  # now about the means, and so exact
    elif plan.init == "kmeans" and (fit := attempt(partial(_kmeans, model), plan.within(0.5).out_of_time)) is not None:
        start = model.passes.from_labels(fit.labels, fit.centres, model.floors)
    else:
        source = MemorySource(X, model.weights, n_threads=plan.n_threads)
        at_random = partial(source.draw, plan.k, plan.rng)
        is_spread = plan.init == "k-means++"
        seeds = start_in_time(lambda: source.seeds(plan.k, plan.rng)[0], at_random, plan) if is_spread else at_random()
        start = model.around(seeds)._replace(means=seeds.astype(np.float64))
    if settings.weights is not None:
        start = start._replace(weights=settings.weights)
    if (factors := settings.factors) is not None:
        start = start._replace(factors=factors)
        if plan.max_iter == 0:  # a step never reads the covariances
            start.covariances[:] = factors**-2 if factors.shape[1] == 1 else np.linalg.inv(factors.mT @ factors)
    return start
