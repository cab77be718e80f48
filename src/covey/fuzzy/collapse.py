"""Telling when centres collapse into one, and choosing an m at which they do not.

With many features all distances are much alike, so memberships are nearly even and the centres slide together. That
happens above some m which depends on the data (Yu, Cheng and Huang, 2004).
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from covey.centres.driver import gaps_between
from covey.centres.plan import Plan
from covey.fuzzy.model import FuzzyModel, FuzzySolution
from covey.jit.deadline import attempt
from covey.lloyd.memory import MemorySource

EXPONENTS = 2.0, 1.7, 1.5, 1.3, 1.2, 1.1, 1.05, 1.02, 1.01, 1.005, 1.002
_COLLAPSED = 0.02  # of a cluster's radius
_KEPT_SHARE = 0.6  # of each centre's distance to the next in a crisp clustering
_TRIAL_STEPS, _STEPS_BETWEEN_LOOKS = 30, 3


def _gaps(centres: np.ndarray, scale: float) -> np.ndarray:
    return gaps_between(centres * scale) / scale


def count_collapsed(solution: FuzzySolution, scale: float) -> int:
    """How many centres all but coincide with another."""
    return int((_gaps(solution.centres, scale) < _COLLAPSED * solution.radii).sum())


def choose_exponent(source: MemorySource, k: int, out_of_time: Callable[[], bool]) -> tuple[float, np.ndarray | None]:
    """The largest of EXPONENTS at which the centres of a crisp clustering stay apart, and where they went at it.

    No seed changes either. If time runs out, the answer is the least, at which no centres collapse.
    """
    trial = Plan(k, np.random.default_rng(0), None, max_iter=_TRIAL_STEPS, tol=1e-4)
    found = attempt(lambda: FuzzyModel(source, EXPONENTS[-1], trial, out_of_time).initialise(trial.rng), out_of_time)
    if found is None:
        return EXPONENTS[-1], None
    crisp = found.centres
    least_gaps = _KEPT_SHARE * _gaps(crisp, source.rows.scale)
    for m in EXPONENTS[:-1]:
        model = FuzzyModel(source, m, replace(trial, tol=1e-5), lambda: False)
        run = model.open(crisp)
        for n_steps in range(_STEPS_BETWEEN_LOOKS, _TRIAL_STEPS + 1, _STEPS_BETWEEN_LOOKS):
            if out_of_time():
                return EXPONENTS[-1], crisp
            is_settled = model.settle(run, _STEPS_BETWEEN_LOOKS) < _STEPS_BETWEEN_LOOKS
            if (_gaps(run.centres, source.rows.scale) < least_gaps).any():
                break
            if is_settled or n_steps == _TRIAL_STEPS:
                return m, run.centres
    return EXPONENTS[-1], crisp
