"""The Gaussian mixture's driver: its starts, its search, its number of components, and new rows."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from covey.centres.kmeans import fit_kmeans
from covey.centres.mixture_model import FLOOR, MixtureModel, Summit, column_scales
from covey.centres.mixture_passes import Climb, Passes, SingularCovariance, has_matrices
from covey.centres.plan import Plan
from covey.centres.starts import named_start
from covey.engine.memory import MemorySource
from covey.engine.rows import largest_magnitude
from covey.kernels.expectation import Verdicts
from covey.kernels.maximisation import Mixture, cholesky
from covey.search.memetic import MemeticSearch

STARTS = "kmeans", "k-means++", "random", "random_from_data"
REGULARISERS = "auto", "firm"
MOST_BYTES = 2**32  # of covariance matrices
_RANGES = {4: (1e-12, 1e15), 8: (1e-140, 1e140)}  # the least scale and largest value whose squares each float holds
_FLOAT32_LOG_DENSITY = -1e30
_SEARCH_CLIMBS, _SEARCH_WORK = 5, (4e6, 2e8)
_FIRM_FLOOR = 1.5  # of a column's variance: the two values of a flag then lie under two deviations apart
_MOST_CHOSEN, _PATIENCE, _CHOOSING_ROWS = 200, 5, 20_000


@dataclass(frozen=True)
class Settings:
    """What a `Plan` does not say. The plan's `init` is one of STARTS, and `max_evaluations` counts the climbs."""

    covariance_type: str
    reg_covar: float | str  # or one of REGULARISERS
    weights: np.ndarray | None = None  # these three replace their part of the start
    means: np.ndarray | None = None
    factors: np.ndarray | None = None
    earlier: float = -math.inf  # the mean log likelihood that a warm start continues from


class MixtureFit(NamedTuple):
    climb: Climb
    criteria: dict[int, float]  # the BIC of each number of components that was tried
    was_interrupted: bool = False


def n_parameters(k: int, d: int, covariance_type: str) -> int:
    triangle = d * (d + 1) // 2
    return k * d + k - 1 + {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}[covariance_type]


def factors_of(precisions: np.ndarray) -> np.ndarray | None:
    """Lower triangles L whose L'L are these matrices, or the roots of diagonals. None unless all are positive."""
    if precisions.shape[1] == 1:
        return np.sqrt(precisions) if precisions.min() > 0 else None
    backwards, lower = np.ascontiguousarray(precisions[:, ::-1, ::-1]), np.zeros(precisions.shape)
    if not all(cholesky(*pair, 0.0) for pair in zip(backwards, lower, strict=True)):
        return None
    return np.ascontiguousarray(lower.mT[:, ::-1, ::-1])


def _start(model: MixtureModel, settings: Settings) -> Mixture:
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


def _best_summit(model: MixtureModel, settings: Settings, n_rows: float) -> Summit:
    plan, budget = model.plan, model.plan.budget(math.inf)
    is_plain = plan.search is None or plan.k == 1 or plan.max_iter == 0

    def should_stop(n_iter: int) -> bool:
        if plan.progress is not None:
            plan.progress(
                min(max(budget.share_spent, n_iter / plan.max_iter * (model.best is None)), 1), budget.best_cost
            )
        return budget.out_of_time()

    def restart() -> Summit:
        summit = model.climb_from(_start(model, settings), settings.earlier)
        budget.spend(summit.work, 1, summit.cost)
        return summit

    model.should_stop, first = should_stop, restart()
    if _firmer_floors(model, settings, first.climb.mixture) is not None:
        return first  # the fit begins again
    if is_plain:
        while budget.evaluations < (plan.max_evaluations or 1) and settings.means is None and not budget.exhausted:
            restart()
    else:
        assert plan.search is not None
        if plan.max_evaluations is None and plan.time_limit is None:
            budget.work_limit = plan.effort * min(_SEARCH_WORK[0] + _SEARCH_CLIMBS * first.work, _SEARCH_WORK[1])
        with suppress(SingularCovariance):  # with reg_covar=0, a stray climb must not cost the good ones
            plan.search.run(model, budget, plan.rng, [first])
    assert model.best is not None
    # Unless more climbs were asked for, a gain that one component's parameters would make by chance is no gain.
    chance = n_parameters(1, model.X.shape[1], model.covariance_type) / n_rows * (plan.max_evaluations is None)
    return model.best if model.best.cost < first.cost - chance else first


def _choose_k(model: MixtureModel, settings: Settings, ks: list[int] | None, n_rows: float) -> dict[int, float]:
    """The BIC of each k tried, on a sample. With no `ks`, k rises ever faster, and the best's neighbours follow."""
    X, weights, plan = model.X, model.weights, model.plan
    if len(X) > _CHOOSING_ROWS:
        picks = plan.rng.choice(len(X), _CHOOSING_ROWS, replace=False)
        X, weights, n_rows = X[picks], weights[picks], n_rows * _CHOOSING_ROWS / len(X)
    criteria: dict[int, float] = {}

    def best_after(candidates: list[int]) -> int:
        for k in (k for k in candidates if k not in criteria):
            _check_size(k, X.shape[1], model.covariance_type)
            trial = MixtureModel(X, weights, model.covariance_type, model.scales, model.floors, replace(plan, k=k))
            penalty = n_parameters(k, X.shape[1], model.covariance_type) * math.log(n_rows)
            criteria[k] = 2 * n_rows * trial.climb_from(_start(trial, settings)).cost + penalty
        return min(criteria, key=criteria.__getitem__)

    if ks is not None:
        best_after([k for k in ks if k <= len(X)])
        return criteria
    k, most = 1, min(_MOST_CHOSEN, max(len(X) // 4, 1))
    while k <= most and sorted([*criteria, k])[-_PATIENCE:][0] <= best_after([k]):
        k += 1 + k // 5
    while True:
        tried, best = sorted(criteria), best_after([])
        place = tried.index(best)
        between = [(best + other) // 2 for other in tried[max(place - 1, 0) : place + 2] if abs(other - best) > 1]
        if not between:
            return dict(sorted(criteria.items()))
        best_after(between)


def _check_size(k: int, d: int, covariance_type: str) -> None:
    if has_matrices(covariance_type) and (size := 8 * k * d * d) > MOST_BYTES:
        raise ValueError(
            f"{k} covariance matrices of {d:,} features take {size / 2**30:.1f} GB, and the limit is "
            f"{MOST_BYTES >> 30} GB. Use covariance_type='diag', or fewer features."
        )


def fit_mixture(
    X: np.ndarray, weights: np.ndarray | None, plan: Plan, settings: Settings, ks: list[int] | None, choose_k: bool
) -> MixtureFit:
    """Fit `plan.k` components, or with `choose_k` the number with the least BIC."""
    magnitude = largest_magnitude(X)
    if weights is None:
        weights = np.ones(len(X))
    elif not weights.all():
        X, weights = X[weights > 0], weights[weights > 0]
    if len(X) < plan.k:
        raise ValueError(f"n_components={plan.k} needs as many rows, but only {len(X)} have a weight above zero.")
    _check_size(plan.k, X.shape[1], settings.covariance_type)
    if magnitude > _RANGES[8][1]:
        raise ValueError(f"Input X contains {magnitude:.3g} in magnitude. Covariances overflow above 1e140.")
    scales = column_scales(X)
    if scales.min() < _RANGES[8][0]:
        raise ValueError(f"Column {scales.argmin()} of X varies by under 1e-140, so its variance vanishes. Rescale it.")
    floors = FLOOR * scales**2 if isinstance(settings.reg_covar, str) else np.full(len(scales), settings.reg_covar)
    least_scale, largest_value = _RANGES[4]
    if scales.min() < least_scale or magnitude > largest_value or 0 < floors.min() < FLOOR * least_scale**2:
        X = X.astype(np.float64, copy=False)
    n_rows, weights = max(float(weights.sum()), len(X)), weights / weights.max()

    criteria: dict[int, float] = {}
    while True:
        model = MixtureModel(X, weights, settings.covariance_type, scales, floors, plan)
        if choose_k:
            criteria = _choose_k(model, settings, ks, n_rows)
            chosen = replace(plan, k=min(criteria, key=criteria.__getitem__))
            model = MixtureModel(X, weights, settings.covariance_type, scales, floors, chosen)
        try:
            climb = _best_summit(model, settings, n_rows).climb
        except KeyboardInterrupt:
            if model.best is None:
                raise
            return MixtureFit(model.best.climb, criteria, was_interrupted=True)
        if (firmer := _firmer_floors(model, settings, climb.mixture)) is None:
            return MixtureFit(climb, criteria)
        floors = firmer


def _firmer_floors(model: MixtureModel, settings: Settings, mixture: Mixture) -> np.ndarray | None:
    """Higher floors for the columns in which the mixture is flat, or None if none is to rise."""
    if settings.reg_covar != "firm":
        return None
    flat, floors = model.flat_columns(mixture), model.floors.copy()
    columns = model.X[:, flat] - model.X[0, flat].astype(np.float64)
    squares = np.square(columns - np.average(columns, axis=0, weights=model.weights))
    floors[flat] = np.maximum(floors[flat], _FIRM_FLOOR * np.average(squares, axis=0, weights=model.weights))
    return floors if (floors > 2 * model.floors).any() else None


def judge_rows(X: np.ndarray, mixture: Mixture, covariance_type: str, n_threads: int, with_shares: bool) -> Verdicts:
    """Judge the rows in their own dtype, unless its range is too small for them or for the mixture."""
    (least_scale, largest_value), dtype = _RANGES[4], X.dtype
    magnitude = max(largest_magnitude(X), np.abs(mixture.means).max())

    def judged(rows: np.ndarray) -> Verdicts:
        passes = Passes(rows, np.ones(len(rows)), len(mixture.weights), covariance_type, n_threads)
        return passes.judge(mixture, with_shares)

    if dtype == np.float32 and magnitude < largest_value and np.abs(mixture.factors).max() < 1e3 / least_scale:
        verdicts = judged(X)
        if verdicts.log_densities.min() > _FLOAT32_LOG_DENSITY:
            return verdicts
    verdicts = judged(X.astype(np.float64, copy=False))
    return verdicts._replace(shares=verdicts.shares.astype(dtype, copy=False))
