"""Checking the arrays that a user gives a mixture: its start, and its fitted attributes, which users do assign."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from covey.core.base import require
from covey.forks import check_frame
from covey.mixture.m_step_kernels import Mixture
from covey.mixture.parameters import factors_of, folded_shape, unfolded


def checked(name: str, values: Any, *shape: int) -> np.ndarray:
    """A float64 copy."""
    if not (isinstance(values, np.ndarray) and values.dtype.kind == "f" and np.isfinite(values).all()):
        check_frame(values)
        if np.ndim(values) != len(shape) or np.asarray(values).dtype.kind not in "fiubO":
            raise ValueError(
                f"The parameter '{name}' should be numbers in the shape of {shape}, but got {np.shape(values)}."
            )
        values = check_array(values, ensure_2d=False, allow_nd=True, input_name=name)
    if values.shape != shape:
        raise ValueError(f"The parameter '{name}' should have the shape of {shape}, but got {values.shape}.")
    return np.array(values, np.float64, order="C")


def checked_spreads(model: Any, name: str, k: int, d: int) -> np.ndarray:
    """The model's covariances, precisions or factors of this name, unfolded."""
    values = checked(name, getattr(model, name), *folded_shape(k, d, model.covariance_type))
    return unfolded(values, k, d, model.covariance_type)


def given_start(model: Any, k: int, d: int) -> tuple[np.ndarray | None, np.ndarray | None, np.ndarray | None]:
    """The weights, means and factors that the model's parameters give."""
    weights = means = factors = None
    if model.weights_init is not None:
        weights = checked("weights_init", model.weights_init, k)
        if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
            found = f"{weights.min():g} and a sum of {weights.sum():g}"
            raise ValueError(f"weights_init must be 0 or more and sum to 1, got {found}.")
    if model.means_init is not None:
        means = checked("means_init", model.means_init, k, d)
    if model.precisions_init is not None:
        factors = _factors("precisions_init", checked_spreads(model, "precisions_init", k, d))
    return weights, means, factors


def fitted_mixture(model: Any, k: int, d: int) -> Mixture:
    """From the model's attributes. No pass reads a mixture's covariances, so the factors stand in for them."""
    weights, means = checked("weights_", model.weights_, k), checked("means_", model.means_, k, d)
    require("weights_", weights.min() >= 0 and weights.any())
    factors = checked_spreads(model, "precisions_cholesky_", k, d)
    if factors.shape[1] > 1:  # a fit leaves upper triangles, but a user may give any root
        is_upper = not factors.any(where=np.tri(d, k=-1, dtype=bool))
        factors = factors.mT.copy() if is_upper else _factors("precisions_cholesky_", factors @ factors.mT)
    return Mixture(weights, means, factors, factors)


def _factors(name: str, precisions: np.ndarray) -> np.ndarray:
    is_symmetric = precisions.shape[1] == 1 or np.abs(precisions - precisions.mT).max() <= 1e-4 * precisions.max()
    if not is_symmetric or (factors := factors_of(precisions)) is None:
        raise ValueError(f"{name} must give positive precisions, or symmetric and positive-definite ones.")
    return factors
