"""Gaussian mixtures that start from a partition of a sample."""

import math
from typing import NamedTuple

import numpy as np

from covey.mixture.em import EMSteps, run_em
from covey.mixture.kernels import Mixture
from covey.mixture.parameters import n_parameters

MAX_FEATURES = 16
_ROWS_FOR_A_FEATURE = 8
_MAX_STEPS = 40
_TOLERANCE = 5e-4


class Fit(NamedTuple):
    mixture: Mixture
    likelihood: float
    """The mean logarithm over rows."""
    bic: float
    """Minus half of Schwarz's criterion, for each row, so that more is better."""
    labels: np.ndarray
    responsibilities: np.ndarray


class Gaussians:
    """Fits mixtures to the leading components of these rows."""

    def __init__(self, X: np.ndarray) -> None:
        self.X = np.ascontiguousarray(X[:, : min(MAX_FEATURES, max(len(X) // _ROWS_FOR_A_FEATURE, 2))], np.float32)
        variances = self.X.var(axis=0, dtype=np.float64)
        self._ridge = 1e-3 * variances + 1e-4 * variances.mean()
        self._steps: dict[tuple[int, str], EMSteps] = {}

    def fit(self, labels: np.ndarray, covariance_type: str, *, iterate: bool) -> Fit:
        """The labels are from 0, with no gaps. Without `iterate`, each component is fitted to its cluster."""
        n, d = self.X.shape
        k = int(labels.max()) + 1
        if (k, covariance_type) not in self._steps:
            self._steps[k, covariance_type] = EMSteps(self.X, np.ones(n), k, covariance_type, 1)
        steps = self._steps[k, covariance_type]
        # A cluster with few rows for its features would otherwise collapse onto them.
        steps.reg_covar = self._ridge * (1 + 30 * k * d / n * (covariance_type == "full"))
        mixture = steps.from_labels(labels, np.zeros((k, d)))
        if iterate:
            mixture = run_em(steps, mixture, _MAX_STEPS, _TOLERANCE, lambda n_steps: False, -math.inf).mixture
        posterior = steps.posterior(mixture, with_responsibilities=not iterate)
        likelihood = float(posterior.log_densities.mean())
        bic = likelihood - n_parameters(k, d, covariance_type) * math.log(n) / (2 * n)
        return Fit(mixture, likelihood, bic, posterior.labels, posterior.responsibilities)
