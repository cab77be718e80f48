"""A Gaussian mixture from start to finish: its precision, its floors, and the search among its climbs."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from covey.centres.driver import weighted_rows
from covey.centres.plan import Plan
from covey.centres.time_limit import Workload, affordable_sample, with_reserve
from covey.core.rows import largest_magnitude
from covey.jit.deadline import attempt
from covey.mixture.bic import criteria_by_k
from covey.mixture.em import RANGES, Climb, SingularCovariance, work_per_row
from covey.mixture.m_step_kernels import Mixture
from covey.mixture.model import FLOOR, MixtureModel, Summit, column_scales
from covey.mixture.parameters import check_size, n_parameters
from covey.mixture.posterior import judge_rows
from covey.mixture.starts import Settings, starting_mixture

_SEARCH_CLIMBS, _MOST_SEARCH_WORK = 4, 2e8
_FIRST_PASSES = 40  # for a start and some steps from it
_USUAL_MOST = 10  # components, to reckon with before their number is chosen
_ROUGH_TOLERANCE = 1e-3  # enough to tell climbs apart, in a third of the steps
_FIRM_FLOOR = 1.5  # of a column's variance: the two values of a flag then lie under two deviations apart


class MixtureFit(NamedTuple):
    climb: Climb
    labels: np.ndarray
    criteria: dict[int, float]  # the BIC of each number of components that was tried
    was_interrupted: bool


class _Found(NamedTuple):
    climb: Climb
    floors: np.ndarray
    criteria: dict[int, float]
    was_interrupted: bool = False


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

    model.should_stop = should_stop
    first = restart()
    if _firmer_floors(model, settings, first.climb.mixture) is not None:
        return first  # the fit begins again
    if is_plain:
        while budget.evaluations < (plan.max_evaluations or 1) and settings.means is None and not budget.exhausted:
            attempt(restart, budget.out_of_time)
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

    one_pass = work_per_row(X, (ks or [_USUAL_MOST])[-1] if choose_k else plan.k, settings.covariance_type)
    plan = with_reserve(plan, 2 * len(X) * one_pass)  # a step takes two
    workload = Workload(len(X), len(X) * one_pass, lambda size: _FIRST_PASSES * size * one_pass)
    sample = None if settings.means is not None else affordable_sample(workload, weights, plan)

    found = None
    if sample is not None:
        weights_of_sample = sample.weights / sample.weights.max()
        on_sample = replace(sample.plan, init=plan.init)
        model = MixtureModel(X[sample.rows], weights_of_sample, settings.covariance_type, scales, floors, on_sample)
        with suppress(SingularCovariance):  # with reg_covar=0, all rows may serve where so few do not
            found = _search(model, settings, ks, choose_k, n_rows * len(sample.rows) / len(X))
    if found is None:
        model = MixtureModel(X, weights, settings.covariance_type, scales, floors, plan)
        found = _search(model, settings, ks, choose_k, n_rows)
    elif not (found.was_interrupted or plan.out_of_time()):
        plan = replace(plan, k=len(found.climb.mixture.weights))
        found = _continued(MixtureModel(X, weights, settings.covariance_type, scales, found.floors, plan), found)
    verdicts = judge_rows(all_rows, found.climb.mixture, settings.covariance_type, plan.n_threads, with_shares=False)
    return MixtureFit(found.climb, verdicts.labels, found.criteria, found.was_interrupted)


def _search(model: MixtureModel, settings: Settings, ks: list[int] | None, choose_k: bool, n_rows: float) -> _Found:
    """Begin again for as long as the floors must rise."""
    plan = model.plan
    criteria: dict[int, float] = {}
    while True:
        if choose_k:
            criteria = criteria_by_k(model, settings, ks, n_rows)
            model = model.with_settings(model.floors, replace(plan, k=min(criteria, key=criteria.__getitem__)))
        try:
            climb = model.finish(_best_summit(model, settings, n_rows))
        except KeyboardInterrupt:
            if model.best is None:
                raise
            return _Found(model.best.climb, model.floors, criteria, was_interrupted=True)
        if (firmer := _firmer_floors(model, settings, climb.mixture)) is None:
            return _Found(climb, model.floors, criteria)
        model = model.with_settings(firmer, plan)


def _continued(whole: MixtureModel, found: _Found) -> _Found:
    """Take a sample's mixture further on all rows."""
    whole.should_stop = lambda n_iter: whole.plan.out_of_time()
    try:
        return found._replace(climb=whole.climb_from(found.climb.mixture).climb)
    except KeyboardInterrupt:
        return found._replace(was_interrupted=True)


def _firmer_floors(model: MixtureModel, settings: Settings, mixture: Mixture) -> np.ndarray | None:
    """Higher floors for the columns in which the mixture is flat, or None if none is to rise."""
    if settings.reg_covar != "firm":
        return None
    flat, floors = model.flat_columns(mixture), model.floors.copy()
    columns = model.X[:, flat] - model.X[0, flat].astype(np.float64)
    squares = np.square(columns - np.average(columns, axis=0, weights=model.weights))
    floors[flat] = np.maximum(floors[flat], _FIRM_FLOOR * np.average(squares, axis=0, weights=model.weights))
    return floors if (floors > 2 * model.floors).any() else None
