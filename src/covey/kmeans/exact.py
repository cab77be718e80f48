"""K-means with a proof of optimality, where one can be had within the budget."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from covey.centres.means import label_means
from covey.centres.plan import Fit, Interrupted, Plan
from covey.centres.time_limit import affordable_work
from covey.core.rows import Matrix, fetch_rows, largest_magnitude
from covey.jit.deadline import attempt
from covey.kmeans.branch_and_bound import optimal_labels
from covey.kmeans.driver import fit_kmeans
from covey.kmeans.one_dimension import optimal_cuts
from covey.lloyd.nearest import labels_of
from covey.search.budget import Budget, Improvement

MOST_ROWS, MOST_VALUES = 5_000, 5_000_000  # distinct rows, and the numbers in them, for which a proof is attempted
UNPROVEN = (
    "The exact search returns the best solution that it found, but did not prove it optimal. A larger time_limit may, "
    f"if the rows and clusters are few: proofs are attempted for one feature, or up to {MOST_ROWS:,} distinct rows."
)
_ROOMY = 400  # values near 2 ** 400 leave room for their squares above, and for those of tiny differences below
_PROOF_WORK = 2e10
_SORTING_WORK = 30  # for each value of one feature, before the first look at the clock
_PROOF_SHARE = 0.8  # of the budget; if that proves nothing, a longer search gets the rest
_FIRST_EFFORT, _LAST_EFFORT = 2, 20


def _scale_to(exponent: int, values: np.ndarray) -> float:
    """A power of two that brings the largest value to about 2 ** exponent, and so rounds nothing."""
    return 2.0 ** min(exponent - math.frexp(largest_magnitude(values))[1], 1000)


def _settled(X: Matrix, weights: np.ndarray | None, plan: Plan, centres: np.ndarray) -> Fit:
    """Label and measure all rows. The one Lloyd step leaves an optimum where it is."""
    centres = np.resize(centres, (plan.k, X.shape[1])).astype(X.dtype)
    once = replace(plan, init=centres, search=None, n_restarts=1, max_iter=1, time_limit=None, progress=None)
    return fit_kmeans(X, weights, once)


def _fit_line(X: Matrix, weights: np.ndarray | None, plan: Plan) -> tuple[Fit, bool]:
    if _SORTING_WORK * X.shape[0] > affordable_work(plan):
        return fit_kmeans(X, weights, plan), False
    budget, column = Budget(seconds=plan.seconds_left or 1e-9), fetch_rows(X, slice(None))[:, 0]
    unit = 1.0
    if weights is None:
        rising = (column[:-1] < column[1:]).all()
        values, masses = (column, np.ones(len(column))) if rising else np.unique(column, return_counts=True)
    else:
        values, places = np.unique(column[weights > 0], return_inverse=True)
        unit = _scale_to(0, weights)
        masses = np.bincount(places, weights[weights > 0] * unit)
    if len(values) <= plan.k:
        return _settled(X, weights, plan, values), True
    scale, masses, n = _scale_to(_ROOMY, values), masses.astype(np.float64, copy=False), len(values)
    values = np.multiply(values, scale, dtype=np.float64)
    starts, proven = optimal_cuts(values, masses, plan.k, budget, plan.n_threads)
    offsets = values - values[starts].repeat(np.diff(starts, append=n))
    means = values[starts] + np.add.reduceat(offsets * masses, starts) / np.add.reduceat(masses, starts)
    centres = (means / scale).astype(X.dtype)[:, None]
    if not proven or len(centres) < plan.k:
        return _settled(X, weights, plan, centres), False

    # The cost is that of the centres as rounded, and the sorted values give it sooner than a pass over the rows.
    means = np.multiply(centres[:, 0], scale, dtype=np.float64)
    sizes = np.diff(np.searchsorted(values, (means[:-1] + means[1:]) / 2), prepend=0, append=n)
    np.subtract(values, means.repeat(sizes), out=offsets)
    cost = float(np.einsum("i,i,i", offsets, offsets, masses)) / scale / scale / unit
    labels = labels_of(X, centres, False, plan.n_threads)
    return Fit(centres, labels, cost, 1, [Improvement(budget.seconds, 1, cost)], 1), True


def _distinct_rows(
    X: Matrix, weights: np.ndarray | None, out_of_time: Callable[[], bool]
) -> tuple[np.ndarray, np.ndarray] | None:
    """One index for each distinct row that has weight, and their total weights; or None if they are too many."""
    most = min(MOST_ROWS, MOST_VALUES // X.shape[1])
    indices = np.empty(0, np.intp)
    masses: np.ndarray = np.empty(0)
    weights = np.ones(X.shape[0]) if weights is None else weights * _scale_to(0, weights)
    kept = np.flatnonzero(weights)
    for start in range(0, len(kept), most + 1):
        block = kept[start : start + most + 1]
        indices, masses = np.concatenate([indices, block]), np.concatenate([masses, weights[block]])
        _, firsts, places = np.unique(fetch_rows(X, indices), axis=0, return_index=True, return_inverse=True)
        indices, masses = indices[firsts], np.bincount(places.ravel(), masses)
        if len(indices) > most or (start and out_of_time()):
            return None
    return indices, masses


def _prove(X: Matrix, weights: np.ndarray | None, plan: Plan) -> tuple[Fit, bool]:
    out_of_half = plan.within(0.5).out_of_time
    distinct = _distinct_rows(X, weights, out_of_half)
    if distinct is None:
        return fit_kmeans(X, weights, plan), False
    indices, masses = distinct
    rows = fetch_rows(X, indices).astype(np.float64)
    if len(rows) <= plan.k:
        return _settled(X, weights, plan, rows), True

    budget = plan.budget(_PROOF_WORK)

    def better(best: Fit, other: Fit) -> Fit:
        budget.spend(evaluations=other.n_evaluations, cost=other.cost)
        best = other if other.cost < best.cost else best
        return best._replace(history=budget.history or best.history, n_evaluations=budget.evaluations)

    first = replace(plan, effort=_FIRST_EFFORT, time_limit=None, progress=None)
    if (fit := attempt(lambda: fit_kmeans(X, weights, first), out_of_half)) is None:
        return fit_kmeans(X, weights, plan), False
    fit, scale = better(fit, fit), _scale_to(_ROOMY, rows)
    origin = np.median(rows * scale, axis=0)
    rows = rows * scale - origin
    try:
        labels, proven = optimal_labels(rows, masses, plan.k, fit.labels[indices], budget.part(_PROOF_SHARE))
        fit = better(fit, _settled(X, weights, plan, (label_means(rows, masses, labels, plan.k) + origin) / scale))
        if not proven and not budget.out_of_time():
            longer = replace(plan, effort=_LAST_EFFORT * plan.effort, progress=None)
            fit = better(fit, fit_kmeans(X, weights, longer))
    except KeyboardInterrupt:
        raise Interrupted(fit) from None
    return fit, proven


def fit_exact(X: Matrix, weights: np.ndarray | None, plan: Plan) -> tuple[Fit, bool]:
    """Return the best solution found, and whether it is proven optimal. `plan.search` finds the one to beat."""
    if plan.k == 1:
        return fit_kmeans(X, weights, plan), True
    largest_magnitude(X)
    return (_prove if X.shape[1] > 1 else _fit_line)(X, weights, plan)
