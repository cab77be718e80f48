"""Functions of the features' covariance matrix, in memory and time that grow in step with the number of features."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from sklearn.utils.extmath import randomized_svd

MAX_DENSE_FEATURES = 256
RANK = 48
RIDGE = 1e-3
TOLERANCE = 1e-11


@dataclass(frozen=True)
class LowRank:
    """A symmetric matrix with these eigenvalues along a few orthonormal directions, and one along all the rest."""

    directions: np.ndarray
    values: np.ndarray
    rest: float
    __array_ufunc__: ClassVar = None  # so that ``rows @ matrix`` comes here

    def __rmatmul__(self, rows: np.ndarray) -> np.ndarray:
        product = (rows @ self.directions * (self.values - self.rest)) @ self.directions.T
        product += self.rest * rows
        return product


Symmetric = np.ndarray | LowRank


def inverse(matrix: Symmetric) -> Symmetric:
    if isinstance(matrix, LowRank):
        return LowRank(matrix.directions, 1 / matrix.values, 1 / matrix.rest)
    return np.linalg.inv(matrix)


def of_covariance(centred: np.ndarray, function: Callable[[np.ndarray], np.ndarray]) -> Symmetric:
    """The rows' covariance with `function` applied to its eigenvalues. NaN is a missing cell.

    With many features it is the covariance of probabilistic PCA (Tipping and Bishop, 1999).
    """
    is_present = ~np.isnan(centred)
    filled = np.where(is_present, centred, 0)
    if centred.shape[1] <= MAX_DENSE_FEATURES:
        n_pairs = is_present.T.astype(float) @ is_present
        variances, directions = np.linalg.eigh(filled.T @ filled / np.maximum(n_pairs, 1))
        return (directions * function(variances)) @ directions.T
    filled /= np.sqrt(np.maximum(is_present.sum(axis=0), 1))
    _, sizes, axes = randomized_svd(filled, min(RANK, len(filled)), n_iter=3, random_state=0)
    n_others = centred.shape[1] - len(sizes)
    other = max(np.vdot(filled, filled) - sizes @ sizes, 0) / n_others
    values = function(np.r_[sizes**2, np.full(n_others, other)])
    return LowRank(np.ascontiguousarray(axes.T), values[: len(sizes)], float(values[-1]))


def precision_of(centred: np.ndarray) -> Symmetric:
    """The inverse covariance, with a ridge."""

    def invert(variances: np.ndarray) -> np.ndarray:
        # Covariances from pairs of present cells need not fit together, so the spectrum is kept positive.
        floor = max(RIDGE + len(variances) / max(len(centred), 1), -2 * variances.min(initial=0))
        return 1 / (np.maximum(variances, 0) + floor)

    return of_covariance(centred, invert)


def estimate_missing(centred: np.ndarray, precision: Symmetric) -> None:
    """Replace each NaN by its linear regression on the rest of its row.

    Conjugate gradients solve all rows at once. A row with m gaps is done in m steps or fewer.
    """
    rows = np.flatnonzero(np.isnan(centred).any(axis=1))
    is_gap = np.isnan(centred[rows])
    estimates = np.where(is_gap, 0, centred[rows])
    residuals = -(estimates @ precision) * is_gap
    steps = residuals
    sizes = np.einsum("ij,ij->i", residuals, residuals)
    goals = sizes * TOLERANCE**2
    for _ in range(2 * is_gap.sum(axis=1).max(initial=0)):
        if not (is_open := sizes > goals).all():
            centred[rows] = estimates
            state = rows, is_gap, estimates, residuals, steps, sizes, goals
            rows, is_gap, estimates, residuals, steps, sizes, goals = (each[is_open] for each in state)
        if len(rows) == 0:
            break
        pulls = (steps @ precision) * is_gap
        lengths = (sizes / np.einsum("ij,ij->i", steps, pulls))[:, None]
        estimates += lengths * steps
        residuals = residuals - lengths * pulls
        earlier = sizes
        sizes = np.einsum("ij,ij->i", residuals, residuals)
        steps = residuals + (sizes / earlier)[:, None] * steps
    centred[rows] = estimates
