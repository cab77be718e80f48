"""A Gaussian mixture as a model for the shared search. Its mutation is a split and merge (Ueda and others, 2000)."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from covey.centres.plan import Plan
from covey.core.rows import median_point
from covey.jit.threads import CALL_WORK
from covey.lloyd.memory import MemorySource
from covey.lloyd.nearest import nearest_labels
from covey.mixture.em import EMRun, EMSteps, copy_of, run_em
from covey.mixture.kernels import Mixture
from covey.mixture.parameters import has_matrices
from covey.search.model import Solution

AUTO_REG_COVAR = 1e-6  # of a column's squared scale: what "auto" adds to each variance
_FIRM_REG_COVAR = 1.5  # of a column's variance: the two values of a flag then lie under two deviations apart
_COLLAPSED_VARIANCE = 30 * AUTO_REG_COVAR
_CREDIBLE_VARIANCE = 1e-2  # a collapsed component scores as if it had this share of the squared scale
_SCALE_SAMPLE = 256


def column_scales(X: np.ndarray) -> np.ndarray:
    """Each column's spread, from the median gap between its distinct values: about one deviation of normal data.

    Unlike the deviation, it does not grow with outliers or with the empty space between groups.
    """
    rows = slice(None) if len(X) <= _SCALE_SAMPLE else np.random.default_rng(0).integers(len(X), size=_SCALE_SAMPLE)
    columns = X[rows].T.copy()
    columns.sort()
    gaps = np.diff(columns.astype(np.float64, copy=False))
    gaps.sort()
    counts = np.count_nonzero(gaps, axis=1)
    scales = gaps[np.arange(len(gaps)), -(counts // 2) - 1] * counts / 2 if gaps.size else np.zeros(len(gaps))
    if not scales.all():
        rare = X[:, scales == 0]
        scales[scales == 0] = np.subtract(rare.max(axis=0), rare.min(axis=0), dtype=np.float64) / 2
        scales[scales == 0] = np.median(scales[scales > 0]) if scales.any() else 1
    return scales


@dataclass(frozen=True)
class MixtureSolution(Solution):
    """Its cost is minus the mean log likelihood, plus a penalty for collapsed components."""

    run: EMRun = field(kw_only=True)


@dataclass(frozen=True)
class MixtureData:
    """The rows, and what every EM run on them shares. Weights are above 0 and at most 1."""

    X: np.ndarray
    weights: np.ndarray
    n_rows: float  # the sample size for the BIC, in which a weight counts as copies
    covariance_type: str
    scales: np.ndarray  # see `column_scales`
    reg_covar: np.ndarray  # for each column


class MixtureModel:
    """The operators of `search.model.Model`. Each ends in an EM run, and passes its solution to `keep_best`."""

    n_parallel = 1  # every solution uses the same memory

    def __init__(
        self, data: MixtureData, plan: Plan, keep_best: Callable[[Solution], Any], should_stop: Callable[[int], bool]
    ) -> None:
        self.data = data
        self.plan = plan
        self.tol = plan.tol  # a search may loosen it, and then calls `converge` on its best
        self._keep_best = keep_best
        self._should_stop = should_stop
        self._is_full = has_matrices(data.covariance_type)
        self.steps = EMSteps(data.X, data.weights, plan.k, data.covariance_type, plan.n_threads)
        self.steps.reg_covar = data.reg_covar

    def from_centres(self, centres: np.ndarray) -> Mixture:
        """The mixture that fits the rows nearest to each centre."""
        labels = nearest_labels(self.data.X, centres.astype(self.data.X.dtype), self.plan.n_threads)
        return self.steps.from_labels(labels, centres)

    def run_from(self, start: Mixture, last_likelihood: float = -math.inf) -> MixtureSolution:
        run = run_em(self.steps, start, self.plan.max_iter, self.tol, self._should_stop, last_likelihood)
        n_iter = len(run.likelihoods)
        cost = self._collapse_penalty(run.mixture) - (run.likelihoods[-1] if n_iter else 0.0)
        work = (n_iter + 2) * (self.steps.work + 2 * CALL_WORK) + 20 * CALL_WORK
        self._keep_best(solution := MixtureSolution(run.mixture.means, cost, work, n_iter, run=run))
        return solution

    def converge(self, solution: MixtureSolution) -> MixtureSolution:
        """Continue a rough solution to the plan's own tolerance."""
        if self.tol == self.plan.tol:
            return solution
        mixture, so_far, _ = solution.run
        n_left = self.plan.max_iter - len(so_far)
        rest = run_em(self.steps, mixture, n_left, self.plan.tol, self._should_stop, so_far[-1])
        return replace(solution, run=rest._replace(likelihoods=so_far + rest.likelihoods))

    def _variances(self, mixture: Mixture) -> np.ndarray:
        """Each column's variance in each component, given the columns before it, as a share of its squared scale."""
        factors = mixture.factors.diagonal(0, 1, 2) if self._is_full else mixture.factors[:, 0]
        scales = self.data.scales
        return (factors * (np.sqrt(np.mean(scales**2)) if self.data.covariance_type == "spherical" else scales)) ** -2.0

    def _collapse_penalty(self, mixture: Mixture) -> float:
        """The likelihood that components gain by being flat, as on a few rows or on one value of a column."""
        variances = self._variances(mixture)
        is_collapsed = variances < _COLLAPSED_VARIANCE
        gains = np.log(_CREDIBLE_VARIANCE / variances, where=is_collapsed, out=np.zeros(variances.shape))
        return float((mixture.weights * gains.sum(axis=1)).sum() / 2)

    def firmer_reg_covar(self, mixture: Mixture) -> np.ndarray | None:
        """A larger `reg_covar` for the columns in which a component of enough rows is flat, or None if there are none.

        Regularising one column adds a little variance to those correlated with it, so the threshold then rises.
        """
        data = self.data
        was_raised = (data.reg_covar > 2 * AUTO_REG_COVAR * data.scales**2).any()
        least = _CREDIBLE_VARIANCE if was_raised else _COLLAPSED_VARIANCE
        is_large = mixture.weights * len(data.X) > data.X.shape[1] * self._is_full + 4
        flat = (self._variances(mixture)[is_large] < least).any(axis=0)
        columns = data.X[:, flat] - data.X[0, flat].astype(np.float64)
        squares = np.square(columns - np.average(columns, axis=0, weights=data.weights))
        firmer = data.reg_covar.copy()
        firmer[flat] = np.maximum(firmer[flat], _FIRM_REG_COVAR * np.average(squares, axis=0, weights=data.weights))
        return firmer if (firmer > 2 * data.reg_covar).any() else None

    def initialise(self, rng: np.random.Generator) -> Solution:
        """Start from a few Lloyd steps on rescaled columns. The first run started from k-means on the raw ones."""
        origin = median_point(self.data.X)
        scaled = self.data.X - origin
        scaled /= self.data.scales.astype(scaled.dtype)
        source = MemorySource(scaled, self.data.weights, n_threads=self.plan.n_threads)
        run = source.open(source.seeds(self.plan.k, rng)[0])
        run.step(10, 0.0)
        return self.run_from(self.steps.from_labels(run.labels, run.centres * self.data.scales + origin))

    def refine(self, centres: np.ndarray) -> Solution:
        return self.run_from(self.from_centres(centres))

    def recombine(self, mother: Any, father: Any, rng: np.random.Generator) -> Solution:
        """Take the mother's components near a random one of hers, and the father's elsewhere."""
        hers = mother.run.mixture
        his = father.run.mixture
        count = rng.integers(1, self.plan.k)
        pivot = rng.integers(self.plan.k)
        near = _mahalanobis(hers, pivot, hers.means).argsort()[:count]
        far = _mahalanobis(hers, pivot, his.means).argsort()[count:]
        child = Mixture._make(np.concatenate([a[near], b[far]]) for a, b in zip(hers, his, strict=True))
        return self._run_from_child(child)

    def mutate(self, parent: Any, rng: np.random.Generator) -> Solution:
        """Merge a component into its nearest, and split one. Light ones are merged more often, and heavy ones split."""
        weights, means, covariances, _ = mixture = copy_of(parent.run.mixture)
        lost = int((weights * rng.standard_exponential(len(weights))).argmin())
        distances = _mahalanobis(mixture, lost, means)
        distances[lost] = np.inf
        kept = int(distances.argmin())
        share = weights[lost] / (weights[lost] + weights[kept])
        gap = means[lost] - means[kept]
        between = share * (1 - share) * (np.outer(gap, gap) if self._is_full else gap**2)
        covariances[kept] += share * (covariances[lost] - covariances[kept]) + between
        means[kept] += share * gap
        weights[kept] += weights[lost]
        weights[lost] = 0

        split = int((weights * rng.standard_exponential(len(weights))).argmax())
        direction = rng.standard_normal(len(gap)) / self.data.scales
        step = (covariances[split] * direction).sum(axis=1) if self._is_full else covariances[split, 0] * direction
        step *= 0.8 / math.sqrt((step * direction).sum())  # the mean of half a normal distribution
        weights[[split, lost]] = weights[split] / 2
        means[[split, lost]] = means[split] + [step, -step]
        covariances[[split, lost]] = covariances[split] - (np.outer(step, step) if self._is_full else step**2)
        return self._run_from_child(mixture)

    def _run_from_child(self, mixture: Mixture) -> Solution:
        mixture.weights[:] /= mixture.weights.sum()
        self.steps.factorise(mixture)
        self.steps.step(mixture)  # tied and spherical covariances become so again
        return self.run_from(mixture)


def _mahalanobis(mixture: Mixture, j: int | np.integer, points: np.ndarray) -> np.ndarray:
    """The points' squared Mahalanobis distances from component j."""
    factor = mixture.factors[j]
    offsets = points - mixture.means[j]
    return np.square(offsets * factor if len(factor) == 1 else np.einsum("ab,ib->ia", factor, offsets)).sum(axis=1)
