"""Keeping a time limit when the rows are so many that even a first solution would pass it.

That solution cannot be abandoned, so it is sought on a sample that the limit affords, and then refined on all rows.
Later solutions are each an `attempt`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from covey.centres.plan import Fit, Interrupted, Plan
from covey.core.sampling import importance_sample
from covey.jit.deadline import attempt

_SHARE_FOR_FIRST = 0.25  # of the limit, by estimate: it then holds on a machine that is four times as slow
_SHARE_FOR_SAMPLE = 0.5
_SHARE_FOR_START = 0.5
_RESERVED_PASSES = 2  # for the step in hand and the labels
_SHRINKAGE = 0.8
_FEW_ROWS = 256  # a solution for these is mostly Python's calls, which a sample would only add to
_PUBLISHED_WORK = 8  # times that of a first solution: a published search begins by scoring a whole population

Driver = Callable[[Any, np.ndarray | None, Plan], Fit]


class Workload(NamedTuple):
    """Rough nanoseconds of one core."""

    n_rows: int
    one_pass: float
    first_solution: Callable[[int], float]
    """On a sample of this many rows: all that comes before the first look at the clock."""


class Sample(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray
    plan: Plan


def _work_per_second(plan: Plan) -> float:
    return 1e9 * max(plan.n_threads / 2, 1)


def affordable_work(plan: Plan) -> float:
    """What may be done without a look at the clock."""
    return _SHARE_FOR_FIRST * plan.seconds_left * _work_per_second(plan)


def with_reserve(plan: Plan, pass_work: float) -> Plan:
    """A plan that stops in time for the last passes."""
    if plan.time_limit is None:
        return plan
    reserve = _RESERVED_PASSES * pass_work / _work_per_second(plan)
    return replace(plan, time_limit=max(plan.time_limit - reserve, plan.time_limit / 2))


def affordable_sample(workload: Workload, weights: np.ndarray | None, plan: Plan) -> Sample | None:
    """None if the plan can afford all rows."""
    if plan.time_limit is None:
        return None
    n = size = workload.n_rows if weights is None else int(np.count_nonzero(weights))
    if n < plan.k:
        return None  # the driver says so
    allowance = affordable_work(plan) + workload.one_pass / 3
    if not getattr(plan.search, "is_practical", True):
        allowance /= _PUBLISHED_WORK
    while workload.first_solution(size) > allowance and size > max(2 * plan.k, _FEW_ROWS):
        size = int(_SHRINKAGE * size)
    on_sample = replace(plan.within(_SHARE_FOR_SAMPLE), progress=None)
    if size > _FEW_ROWS and workload.first_solution(size) > allowance:
        init = plan.init if isinstance(plan.init, np.ndarray) else "random"
        on_sample = replace(on_sample, search=None, init=init, n_restarts=1)
    elif size == n:
        return None
    return Sample(*_draw(n, weights, size, plan), on_sample)


def _draw(n: int, weights: np.ndarray | None, size: int, plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    if weights is None:
        return np.sort(plan.rng.choice(n, size, replace=False)), np.ones(size)
    counted = np.flatnonzero(weights)
    picks, shares = importance_sample(weights[counted], None, size, plan.rng)
    if len(picks) < plan.k:  # a few rows hold nearly all the weight
        picks = np.union1d(picks, plan.rng.choice(n, size, replace=False))
        shares = weights[counted[picks]]
    return counted[picks], shares


def fit_in_time(
    fit_all: Callable[[Plan], Fit],
    fit_sample: Callable[[Sample], Fit],
    workload: Workload,
    weights: np.ndarray | None,
    plan: Plan,
) -> Fit:
    """`fit_all`, from a sample's centres if need be. From given centres and with no time, it takes a pass or two."""
    plan = with_reserve(plan, workload.one_pass)
    is_refinement = plan.search is None and isinstance(plan.init, np.ndarray)
    if is_refinement or (sample := affordable_sample(workload, weights, plan)) is None:
        return fit_all(plan)

    def refined(rough: Fit, plan: Plan) -> Fit:
        fit = fit_all(replace(plan, search=None, init=rough.centres, n_restarts=1))
        history = [step._replace(evaluations=rough.n_evaluations + step.evaluations) for step in fit.history]
        return fit._replace(history=history, n_evaluations=rough.n_evaluations + fit.n_evaluations)

    try:
        rough = fit_sample(sample)
    except Interrupted as interruption:
        raise Interrupted(refined(interruption.fit, plan.within(0))) from None
    try:
        return refined(rough, plan)
    except Interrupted:
        raise
    except KeyboardInterrupt:
        raise Interrupted(refined(rough, plan.within(0))) from None


def fit_rows_in_time(
    driver: Driver,
    X: Any,
    weights: np.ndarray | None,
    plan: Plan,
    one_pass: float,
    first_solution: float,
    sample_driver: Driver | None = None,
) -> Fit:
    """`fit_in_time` for a driver whose work is in step with the rows. It is given for one row."""

    def fit_sample(sample: Sample) -> Fit:
        rows = X[sample.rows] if isinstance(X, np.ndarray) else X.take(sample.rows)
        return (sample_driver or driver)(rows, sample.weights, sample.plan)

    workload = Workload(X.shape[0], X.shape[0] * one_pass, lambda size: size * first_solution)
    return fit_in_time(partial(driver, X, weights), fit_sample, workload, weights, plan)


def start_in_time(start: Callable[[], np.ndarray], at_random: Callable[[], np.ndarray], plan: Plan) -> np.ndarray:
    """The starting centres, or random rows if those would take most of the time that is left."""
    centres = attempt(start, plan.within(_SHARE_FOR_START).out_of_time)
    return at_random() if centres is None else centres
