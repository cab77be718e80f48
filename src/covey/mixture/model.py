"""A Gaussian mixture as a model for the shared search. Its mutation is a split and merge (Ueda and others, 2000)."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from covey.centres.plan import Plan
from covey.centres.starts import named_start
from covey.core.rows import median_point
from covey.jit.threads import CALL_WORK
from covey.lloyd.memory import MemorySource
from covey.lloyd.nearest import nearest_labels
from covey.mixture.em import Climb, Passes, climb
from covey.mixture.m_step_kernels import Mixture
from covey.mixture.parameters import has_matrices
from covey.search.model import Solution

FLOOR = 1e-6  # of a column's squared scale: what "auto" adds to each variance
_COLLAPSED, _CREDIBLE = 30 * FLOOR, 1e-2
_SCALE_SAMPLE = 256


def column_scales(X: np.ndarray) -> np.ndarray:
    """Each column's spread, from the median gap between its distinct values: about one deviation of normal data.

    Unlike the deviation, it does not grow with outliers or with the empty space between groups.
    """
    picks = slice(None) if len(X) <= _SCALE_SAMPLE else np.random.default_rng(0).integers(len(X), size=_SCALE_SAMPLE)
    columns = X[picks].T.copy()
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
class Summit(Solution):
    """Its cost is minus the mean log likelihood, less what collapsed components did not earn."""

    climb: Climb = field(kw_only=True)


class MixtureModel:
    """See `Model`. Weights are above 0 and at most 1. `floors` are added to the variances."""

    n_parallel = 1  # every solution uses the same memory

    def __init__(
        self,
        X: np.ndarray,
        weights: np.ndarray,
        covariance_type: str,
        scales: np.ndarray,
        floors: np.ndarray,
        plan: Plan,
    ) -> None:
        self.X, self.weights, self.k, self.covariance_type = X, weights, plan.k, covariance_type
        self.scales, self.floors, self.plan = scales, floors, plan
        self.tol = plan.tol  # a search may loosen it, and `finish` its best
        self.passes = Passes(X, weights, plan.k, covariance_type, plan.n_threads)
        self.should_stop: Callable[[int], bool] = lambda n_iter: False
        self.best: Summit | None = None  # what Ctrl-C leaves

    def with_settings(self, floors: np.ndarray, plan: Plan) -> "MixtureModel":
        return MixtureModel(self.X, self.weights, self.covariance_type, self.scales, floors, plan)

    def around(self, centres: np.ndarray) -> Mixture:
        """The mixture that fits the rows nearest to each centre."""
        labels = nearest_labels(self.X, centres.astype(self.X.dtype), self.plan.n_threads)
        return self.passes.from_labels(labels, centres, self.floors)

    def climb_from(self, start: Mixture, earlier: float = -math.inf) -> Summit:
        path = climb(self.passes, start, self.floors, self.plan.max_iter, self.tol, self.should_stop, earlier)
        mixture, n_iter = path.mixture, len(path.likelihoods)
        cost = self._unearned(mixture) - (path.likelihoods[-1] if n_iter else 0.0)
        work = (n_iter + 2) * (self.passes.work + 2 * CALL_WORK) + 20 * CALL_WORK
        summit = Summit(mixture.means, cost, work, n_iter, climb=path)
        if self.best is None or cost < self.best.cost:
            self.best = summit
        return summit

    def finish(self, summit: Summit) -> Climb:
        """Climb on to the plan's own tolerance."""
        (mixture, so_far, _), plan = summit.climb, self.plan
        if self.tol == plan.tol:
            return summit.climb
        n_left = plan.max_iter - len(so_far)
        rest = climb(self.passes, mixture, self.floors, n_left, plan.tol, self.should_stop, so_far[-1])
        return rest._replace(likelihoods=so_far + rest.likelihoods)

    def _variances(self, mixture: Mixture) -> np.ndarray:
        """Of each column in each component, given the columns before it, as a share of its squared scale."""
        factors = mixture.factors.diagonal(0, 1, 2) if has_matrices(self.covariance_type) else mixture.factors[:, 0]
        scales = np.sqrt(np.mean(self.scales**2)) if self.covariance_type == "spherical" else self.scales
        return (factors * scales) ** -2.0

    def _unearned(self, mixture: Mixture) -> float:
        """The likelihood that components gain by being flat, as on a few rows or on one value of a column."""
        variances = self._variances(mixture)
        gains = np.log(_CREDIBLE / variances, where=variances < _COLLAPSED, out=np.zeros(variances.shape))
        return float((mixture.weights * gains.sum(axis=1)).sum() / 2)

    def flat_columns(self, mixture: Mixture) -> np.ndarray:
        """Whether each column is flat in some component that has rows enough to vary.

        Where flags are mixed into several columns, blurring one lifts the others a little, so less then counts as flat.
        """
        least = _CREDIBLE if (self.floors > 2 * FLOOR * self.scales**2).any() else _COLLAPSED
        is_large = mixture.weights * len(self.X) > self.X.shape[1] * has_matrices(self.covariance_type) + 4
        return (self._variances(mixture)[is_large] < least).any(axis=0)

    def initialise(self, rng: np.random.Generator) -> Solution:
        """A few Lloyd steps with every column on one scale, which the first start did not try."""
        origin = median_point(self.X)
        even = self.X - origin
        even /= self.scales.astype(even.dtype)
        source = MemorySource(even, self.weights, n_threads=self.plan.n_threads)
        run = source.open(named_start(source, self.k, "k-means++", rng))
        run.step(10, 0.0)
        return self.climb_from(self.passes.from_labels(run.labels, run.centres * self.scales + origin, self.floors))

    def refine(self, centres: np.ndarray) -> Solution:
        return self.climb_from(self.around(centres))

    def recombine(self, mother: Solution, father: Solution, rng: np.random.Generator) -> Solution:
        """The mother's components round one of her own, and the father's elsewhere."""
        hers, his, count = _mixture_of(mother), _mixture_of(father), rng.integers(1, self.k)
        pivot = rng.integers(self.k)
        near, far = (
            _distances(hers, pivot, hers.means).argsort()[:count],
            _distances(hers, pivot, his.means).argsort()[count:],
        )
        return self._climb_from_parts(
            Mixture(*(np.concatenate([a[near], b[far]]) for a, b in zip(hers, his, strict=True)))
        )

    def mutate(self, parent: Solution, rng: np.random.Generator) -> Solution:
        """Merge a component into its nearest, and split one. Light ones are merged more often, and heavy ones split."""
        mixture = Mixture(*(array.copy() for array in _mixture_of(parent)))
        weights, means, covariances, _ = mixture
        lost = int((weights * rng.standard_exponential(self.k)).argmin())
        distances = _distances(mixture, lost, means)
        distances[lost] = np.inf
        heir, is_full = int(distances.argmin()), has_matrices(self.covariance_type)
        share, gap = weights[lost] / (weights[lost] + weights[heir]), means[lost] - means[heir]
        between = share * (1 - share) * (np.outer(gap, gap) if is_full else gap**2)
        covariances[heir] += share * (covariances[lost] - covariances[heir]) + between
        means[heir] += share * gap
        weights[heir], weights[lost] = weights[heir] + weights[lost], 0

        split, direction = int((weights * rng.standard_exponential(self.k)).argmax()), rng.standard_normal(len(gap))
        direction /= self.scales
        step = (covariances[split] * direction).sum(axis=1) if is_full else covariances[split, 0] * direction
        step *= 0.8 / math.sqrt((step * direction).sum())  # the mean of half a normal distribution
        weights[[split, lost]], means[[split, lost]] = weights[split] / 2, means[split] + [step, -step]
        covariances[[split, lost]] = covariances[split] - (np.outer(step, step) if is_full else step**2)
        return self._climb_from_parts(mixture)

    def _climb_from_parts(self, mixture: Mixture) -> Solution:
        mixture.weights[:] /= mixture.weights.sum()
        self.passes.factorise(mixture)
        self.passes.step(mixture, self.floors)  # tied and spherical covariances become so again
        return self.climb_from(mixture)


def _mixture_of(solution: Solution) -> Mixture:
    assert isinstance(solution, Summit)
    return solution.climb.mixture


def _distances(mixture: Mixture, j: int | np.integer, points: np.ndarray) -> np.ndarray:
    """Squared, from component j, in its own deviations."""
    factor, offsets = mixture.factors[j], points - mixture.means[j]
    return np.square(offsets * factor if len(factor) == 1 else np.einsum("ab,ib->ia", factor, offsets)).sum(axis=1)
