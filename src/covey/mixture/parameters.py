"""A mixture's parameters: their number, scikit-learn's shapes for them, and checks of those that a user gives."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_array

from covey.core.base import require
from covey.forks import check_frame
from covey.mixture.kernels import Mixture, cholesky

COVARIANCE_TYPES = "full", "tied", "diag", "spherical"
_MAX_BYTES = 2**32  # of covariance matrices


def has_matrices(covariance_type: str) -> bool:
    return covariance_type in ("full", "tied")


def n_parameters(k: int, d: int, covariance_type: str) -> int:
    triangle = d * (d + 1) // 2
    return k * d + k - 1 + {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}[covariance_type]


def check_size(k: int, d: int, covariance_type: str) -> None:
    if has_matrices(covariance_type) and (size := 8 * k * d * d) > _MAX_BYTES:
        raise ValueError(
            f"{k} covariance matrices of {d:,} features take {size / 2**30:.1f} GB, and the limit is "
            f"{_MAX_BYTES >> 30} GB. Use covariance_type='diag', or fewer features."
        )


def _sklearn_shape(k: int, d: int, covariance_type: str) -> tuple[int, ...]:
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[covariance_type]


def per_component(values: np.ndarray, k: int, d: int, covariance_type: str) -> np.ndarray:
    """From scikit-learn's shapes to a matrix, or a row of variances, for each component."""
    is_full = has_matrices(covariance_type)
    each = np.empty((k, d if is_full else 1, d))
    each[:] = values if is_full else values.reshape(k, 1, -1)
    return each


def as_in_sklearn(values: np.ndarray, covariance_type: str) -> np.ndarray:
    """The reverse of `per_component`, as a view."""
    return {"full": values, "tied": values[0], "diag": values[:, 0], "spherical": values[:, 0, 0]}[covariance_type]


def _cholesky_factors(precisions: np.ndarray) -> np.ndarray | None:
    """Lower triangles L whose L'L are these matrices, or the roots of diagonals. None unless all are positive."""
    if precisions.shape[1] == 1:
        return np.sqrt(precisions) if precisions.min() > 0 else None
    backwards = np.ascontiguousarray(precisions[:, ::-1, ::-1])
    lower = np.zeros(precisions.shape)
    if not all(cholesky(*pair, 0.0) for pair in zip(backwards, lower, strict=True)):
        return None
    return np.ascontiguousarray(lower.mT[:, ::-1, ::-1])


def draw_rows(counts: np.ndarray, means: np.ndarray, covariances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw `counts[j]` rows from each component j in turn."""
    blocks = []
    for count, mean, covariance in zip(counts, means, covariances, strict=True):
        noise = rng.standard_normal((count, len(mean)))
        spread = noise * np.sqrt(covariance) if len(covariance) == 1 else noise @ np.linalg.cholesky(covariance).T
        blocks.append(mean + spread)
    return np.concatenate(blocks)


def checked_array(name: str, values: Any, *shape: int) -> np.ndarray:
    """A float64 copy."""
    if not (isinstance(values, np.ndarray) and values.dtype.kind == "f" and np.isfinite(values).all()):
        check_frame(values)
        if np.ndim(values) != len(shape) or np.asarray(values).dtype.kind not in "fiubO":
            raise ValueError(f"{name} should be numbers in the shape of {shape}, but got {np.shape(values)}.")
        values = check_array(values, ensure_2d=False, allow_nd=True, input_name=name)
    if values.shape != shape:
        raise ValueError(f"The parameter '{name}' should have the shape of {shape}, but got {values.shape}.")
    return np.array(values, np.float64, order="C")


def checked_covariances(model: Any, name: str, k: int, d: int) -> np.ndarray:
    """The model's covariances, precisions or factors of this name, as `per_component` lays them out."""
    values = checked_array(name, getattr(model, name), *_sklearn_shape(k, d, model.covariance_type))
    return per_component(values, k, d, model.covariance_type)


class GivenStart(NamedTuple):
    """The parts of a `Mixture` that the user gave, or that a warm start continues from."""

    weights: np.ndarray | None = None
    means: np.ndarray | None = None
    factors: np.ndarray | None = None


def given_start(model: Any, k: int, d: int) -> GivenStart:
    weights = means = factors = None
    if model.weights_init is not None:
        weights = checked_array("weights_init", model.weights_init, k)
        if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
            given = f"{weights.min():g} and a sum of {weights.sum():g}"
            raise ValueError(f"weights_init must be 0 or more and sum to 1, got {given}.")
    if model.means_init is not None:
        means = checked_array("means_init", model.means_init, k, d)
    if model.precisions_init is not None:
        factors = _checked_factors("precisions_init", checked_covariances(model, "precisions_init", k, d))
    return GivenStart(weights, means, factors)


def fitted_mixture(model: Any, k: int, d: int) -> Mixture:
    """The mixture in the model's attributes. The E-step reads no covariances, so the factors fill their place."""
    weights = checked_array("weights_", model.weights_, k)
    means = checked_array("means_", model.means_, k, d)
    require("weights_", weights.min() >= 0 and weights.any())
    factors = checked_covariances(model, "precisions_cholesky_", k, d)
    if factors.shape[1] > 1:  # a fit leaves upper triangles, but a user may give any root
        is_upper = not factors.any(where=np.tri(d, k=-1, dtype=bool))
        factors = factors.mT.copy() if is_upper else _checked_factors("precisions_cholesky_", factors @ factors.mT)
    return Mixture(weights=weights, means=means, covariances=factors, factors=factors)


def _checked_factors(name: str, precisions: np.ndarray) -> np.ndarray:
    is_symmetric = precisions.shape[1] == 1 or np.abs(precisions - precisions.mT).max() <= 1e-4 * precisions.max()
    if not is_symmetric or (factors := _cholesky_factors(precisions)) is None:
        raise ValueError(f"{name} must give positive precisions, or symmetric and positive-definite ones.")
    return factors
