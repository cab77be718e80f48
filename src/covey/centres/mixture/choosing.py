"""Choosing the number of components by the Bayesian information criterion (Schwarz, 1978)."""

import math
from dataclasses import replace

from covey.centres.mixture.model import MixtureModel
from covey.centres.mixture.parameters import check_size, n_parameters
from covey.centres.mixture.starts import Settings, starting_mixture

_MOST_CHOSEN, _PATIENCE, _CHOOSING_ROWS = 200, 5, 20_000


def criteria_by_k(model: MixtureModel, settings: Settings, ks: list[int] | None, n_rows: float) -> dict[int, float]:
    """The BIC of each k tried, on a sample. With no `ks`, k rises ever faster, and the best's neighbours follow."""
    X, weights, plan = model.X, model.weights, model.plan
    if len(X) > _CHOOSING_ROWS:
        picks = plan.rng.choice(len(X), _CHOOSING_ROWS, replace=False)
        X, weights, n_rows = X[picks], weights[picks], n_rows * _CHOOSING_ROWS / len(X)
    criteria: dict[int, float] = {}

    def best_after(candidates: list[int]) -> int:
        for k in (k for k in candidates if k not in criteria):
            check_size(k, X.shape[1], model.covariance_type)
            trial = MixtureModel(X, weights, model.covariance_type, model.scales, model.floors, replace(plan, k=k))
            penalty = n_parameters(k, X.shape[1], model.covariance_type) * math.log(n_rows)
            criteria[k] = 2 * n_rows * trial.climb_from(starting_mixture(trial, settings)).cost + penalty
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
