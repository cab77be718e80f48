"""A Gaussian mixture from start to finish: its precision, its floors, and the search among its climbs."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from covey.centres.driving import weighted_rows
from covey.centres.mixture.choosing import criteria_by_k
from covey.centres.mixture.judging import judge_rows
from covey.centres.mixture.model import FLOOR, MixtureModel, Summit, column_scales
from covey.centres.mixture.parameters import check_size, n_parameters
from covey.centres.mixture.passes import RANGES, Climb, SingularCovariance
from covey.centres.mixture.starts import Settings, starting_mixture
from covey.centres.plan import Plan
from covey.engine.rows import largest_magnitude
from covey.kernels.maximisation import Mixture

_SEARCH_CLIMBS, _MOST_SEARCH_WORK = 4, 2e8
_ROUGH_TOLERANCE = 1e-3  # enough to tell climbs apart, in a third of the steps
_FIRM_FLOOR = 1.5  # of a column's variance: the two values of a flag then lie under two deviations apart


class MixtureFit(NamedTuple):
    climb: Climb
    labels: np.ndarray
    criteria: dict[int, float]  # the BIC of each number of components that was tried
    was_interrupted: bool


def _best_summit(model: MixtureModel, settings: Settings, n_rows: float) -> Summit:
    plan, budget = model.plan, model.plan.budget(math.inf)
    is_plain = plan.search is None or plan.k == 1 or plan.max_iter == 0
    is_brief = not is_plain and plan.max_evaluations is None and plan.time_limit is None
    if is_brief:
        model.tol = max(plan.tol, _ROUGH_TOLERANCE)

    def should_stop(n_iter: int) -> bool:
        if plan.progress is not None:
            plan.progress(
                min(max(budget.share_spent, n_iter / plan.max_iter * (model.best is None)), 1), budget.best_cost
            )
        return budget.out_of_time()

    def restart() -> Summit:
        summit = model.climb_from(starting_mixture(model, settings), settings.earlier)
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
        if is_brief:
            budget.work_limit = plan.effort * min(_SEARCH_CLIMBS * first.work, _MOST_SEARCH_WORK)
        with suppress(SingularCovariance):  # with reg_covar=0, a stray climb must not cost the good ones
            plan.search.run(model, budget, plan.rng, [first])
    assert model.best is not None
    # Unless more climbs were asked for, a gain that one component's parameters would make by chance is no gain.
    chance = n_parameters(1, model.X.shape[1], model.covariance_type) / n_rows * (plan.max_evaluations is None)
    return model.best if model.best.cost < first.cost - chance else first


def fit_mixture(
    X: np.ndarray, weights: np.ndarray | None, plan: Plan, settings: Settings, ks: list[int] | None, choose_k: bool
) -> MixtureFit:
    """Fit `plan.k` components, or with `choose_k` the number with the least BIC."""
    all_rows, magnitude = X, largest_magnitude(X)
    X, weights = weighted_rows(X, weights, plan.k, "n_components")
    check_size(plan.k, X.shape[1], settings.covariance_type)
    if magnitude > RANGES[8][1]:
        raise ValueError(f"Input X contains {magnitude:.3g} in magnitude. Covariances overflow above 1e140.")
    scales = column_scales(X)
    if scales.min() < RANGES[8][0]:
        raise ValueError(f"Column {scales.argmin()} of X varies by under 1e-140, so its variance vanishes. Rescale it.")
    floors = FLOOR * scales**2 if isinstance(settings.reg_covar, str) else np.full(len(scales), settings.reg_covar)
    least_scale, largest_value = RANGES[4]
    if scales.min() < least_scale or magnitude > largest_value or 0 < floors.min() < FLOOR * least_scale**2:
        X = X.astype(np.float64, copy=False)
    n_rows, weights = max(float(weights.sum()), len(X)), weights / weights.max()

    criteria: dict[int, float] = {}

    def fit_of(climb: Climb, was_interrupted: bool = False) -> MixtureFit:
        verdicts = judge_rows(all_rows, climb.mixture, settings.covariance_type, plan.n_threads, with_shares=False)
        return MixtureFit(climb, verdicts.labels, criteria, was_interrupted)

    while True:
        model = MixtureModel(X, weights, settings.covariance_type, scales, floors, plan)
        if choose_k:
            criteria = criteria_by_k(model, settings, ks, n_rows)
            chosen = replace(plan, k=min(criteria, key=criteria.__getitem__))
            model = MixtureModel(X, weights, settings.covariance_type, scales, floors, chosen)
        try:
            climb = model.finish(_best_summit(model, settings, n_rows))
        except KeyboardInterrupt:
            if model.best is None:
                raise
            return fit_of(model.best.climb, was_interrupted=True)
        if (firmer := _firmer_floors(model, settings, climb.mixture)) is None:
            return fit_of(climb)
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
