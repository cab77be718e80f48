"""Where a mixture's first climb begins."""

import math
from dataclasses import dataclass

import numpy as np

from covey.centres.kmeans import fit_kmeans
from covey.centres.mixture.model import MixtureModel
from covey.centres.plan import Plan
from covey.centres.starts import named_start
from covey.engine.memory import MemorySource
from covey.kernels.maximisation import Mixture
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
    elif plan.init == "kmeans":
        effort = min(plan.k / 12, 1)  # a few centres are soon found
        fit = fit_kmeans(
            X, model.weights, Plan(plan.k, plan.rng, MemeticSearch(), effort=effort, n_threads=plan.n_threads)
        )
        start = model.passes.from_labels(fit.labels, fit.centres, model.floors)
    else:
        source = MemorySource(X, model.weights, n_threads=plan.n_threads)
        seeds = named_start(source, plan.k, "k-means++" if plan.init == "k-means++" else "random", plan.rng)
        start = model.around(seeds)._replace(means=seeds.astype(np.float64))
    if settings.weights is not None:
        start = start._replace(weights=settings.weights)
    if (factors := settings.factors) is not None:
        start = start._replace(factors=factors)
        if plan.max_iter == 0:  # a step never reads the covariances
            start.covariances[:] = factors**-2 if factors.shape[1] == 1 else np.linalg.inv(factors.mT @ factors)
    return start
