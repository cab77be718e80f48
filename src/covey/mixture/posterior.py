"""Rows against a fitted mixture: their labels, log densities and probabilities."""

import numpy as np

from covey.core.rows import largest_magnitude
from covey.mixture.e_step_kernels import Verdicts
from covey.mixture.em import RANGES, Passes
from covey.mixture.m_step_kernels import Mixture

_LEAST_SOUND = -1e30  # a lower log density may stand for NaN, infinity or an overflow of float32


def judge_rows(X: np.ndarray, mixture: Mixture, covariance_type: str, n_threads: int, with_shares: bool) -> Verdicts:
    """Judge the rows in their own dtype, unless its range is too small for them or for the mixture."""

    def judged(rows: np.ndarray) -> Verdicts:
        passes = Passes(rows, np.ones(len(rows)), len(mixture.weights), covariance_type, n_threads)
        return passes.judge(mixture, with_shares)

    least_scale, largest_value = RANGES[4]
    if X.itemsize == 8 or (
        np.abs(mixture.means).max() < largest_value and np.abs(mixture.factors).max() < 1e3 / least_scale
    ):
        verdicts = judged(X)
        if verdicts.log_densities.min() > _LEAST_SOUND:
            return verdicts
    largest_magnitude(X)  # names a value that is not finite
    verdicts = judged(X.astype(np.float64, copy=False))
    return verdicts._replace(shares=verdicts.shares.astype(X.dtype, copy=False))
