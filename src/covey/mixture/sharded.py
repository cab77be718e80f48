"""A Gaussian mixture on any back end: the search on a coreset, exact EM steps over all rows, and the posterior."""

import math
from dataclasses import replace

import numpy as np

from covey.backends.interface import Backend, Block
from covey.centres.driver import without_interim_fit
from covey.centres.plan import Plan
from covey.core.rows import active_rows
from covey.lloyd.sharded import ShardedSource
from covey.mixture.driver import MixtureFit, MixtureSettings, fit_mixture
from covey.mixture.em import EMSteps, Statistics, posterior_of, run_em
from covey.mixture.kernels import Mixture
from covey.mixture.model import MixtureData

_SHARE_FOR_CORESET = 0.6  # of a time limit


def block_posterior(block: Block, mixture: Mixture, covariance_type: str, field: str) -> np.ndarray:
    """One field of the rows' `Posterior`."""
    return getattr(posterior_of(block.X, mixture, covariance_type, block.n_threads, field == "responsibilities"), field)


def block_score(block: Block, mixture: Mixture, covariance_type: str) -> np.ndarray:
    """The weighted sum of the log densities, and the weight."""
    densities = block_posterior(block, mixture, covariance_type, "log_densities")
    weights = np.ones(len(densities)) if block.weights is None else block.weights
    return np.array([np.einsum("i,i->", densities, weights), weights.sum()])


def _block_statistics(block: Block, mixture: Mixture, covariance_type: str, dtype: np.dtype) -> Statistics:
    X, weights = active_rows(block.X, block.weights, spherical=False)[:2]
    unit = 1.0 if weights is None else float(weights.max(initial=0))
    X = X if len(X) else block.X[:1]  # which then counts for nothing
    weights = np.ones(len(X)) if weights is None or not unit else weights / unit
    steps = EMSteps(X.astype(dtype, copy=False), weights, len(mixture.weights), covariance_type, block.n_threads)
    return steps.statistics(mixture) * unit


class ShardedSteps:
    """A step is one map-reduce. `data` is a coreset of the rows, which sets the precision and `reg_covar`."""

    def __init__(self, rows: Backend, data: MixtureData, k: int) -> None:
        self._rows = rows
        self._data = data
        self._own = EMSteps(data.X[:1], np.ones(1), k, data.covariance_type, rows.n_threads)
        self._own.reg_covar = data.reg_covar

    def step(self, mixture: Mixture) -> float:
        total = self._rows.map_reduce(_block_statistics, mixture, self._data.covariance_type, self._data.X.dtype)
        mean = total * (1 / total.sizes.sum())
        self._own.maximise(mixture, mean)
        return mean.likelihood


def fit_mixture_on(rows: Backend, plan: Plan, settings: MixtureSettings) -> MixtureFit:
    """From a given start, every step is over all rows, as in memory."""
    source = ShardedSource(rows, spherical=False)
    sample = source.coreset((settings.ks or [plan.k])[-1], plan.rng)
    is_given = settings.given.means is not None
    on_sample = replace(plan.within(_SHARE_FOR_CORESET), max_iter=0 if is_given else plan.max_iter)
    weights = sample.weights * len(sample.X) / rows.shape[0]  # so that the BIC is no surer than the sample allows
    with without_interim_fit():
        fit = fit_mixture(sample.X, weights, on_sample, settings)

    def should_stop(n_iter: int) -> bool:
        if plan.progress is not None:
            plan.progress(1 - 0.5**n_iter, math.nan)
        return plan.out_of_time()

    steps = ShardedSteps(source.backend, fit.data, len(fit.run.mixture.weights))
    run = run_em(steps, fit.run.mixture, plan.max_iter, plan.tol, should_stop, settings.last_likelihood)
    labels = rows.map_blocks(block_posterior, run.mixture, settings.covariance_type, "labels", dtype=np.int64)
    return fit._replace(run=run, labels=labels)
