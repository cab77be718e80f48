"""Choosing the number of components by the Bayesian information criterion (Schwarz, 1978)."""

import math
from dataclasses import replace
from functools import partial

from covey.jit.deadline import attempt
from covey.mixture.model import MixtureModel
from covey.mixture.parameters import check_size, n_parameters
from covey.mixture.starts import Settings, starting_mixture

_MOST_CHOSEN, _PATIENCE, _CHOOSING_ROWS = 200, 5, 20_000
_SHARE_OF_TIME = 0.7  # of a time limit


def criteria_by_k(model: MixtureModel, settings: Settings, ks: list[int] | None, n_rows: float) -> dict[int, float]:
    """The BIC of each k tried, on a sample. With no `ks`, k rises ever faster, and the best's neighbours follow."""
    X, weights, plan = model.X, model.weights, model.plan.within(_SHARE_OF_TIME)
    if len(X) > _CHOOSING_ROWS:
        picks = plan.rng.choice(len(X), _CHOOSING_ROWS, replace=False)
        X, weights, n_rows = X[picks], weights[picks], n_rows * _CHOOSING_ROWS / len(X)
    criteria: dict[int, float] = {}

    def criterion(k: int) -> float:
        check_size(k, X.shape[1], model.covariance_type)
        trial = MixtureModel(X, weights, model.covariance_type, model.scales, model.floors, replace(plan, k=k))
        trial.should_stop = lambda n_iter: plan.out_of_time()
        penalty = n_parameters(k, X.shape[1], model.covariance_type) * math.log(n_rows)
        return 2 * n_rows * trial.climb_from(starting_mixture(trial, settings)).cost + penalty

    def best_after(candidates: list[int]) -> int:
        for k in (k for k in candidates if k not in criteria):
            if criteria and plan.out_of_time():
                break
            found = attempt(partial(criterion, k), plan.out_of_time) if criteria else criterion(k)
            if found is not None:
                criteria[k] = found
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
        if not between or plan.out_of_time():
            return dict(sorted(criteria.items()))
        best_after(between)
