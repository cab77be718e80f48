"""A mixture's parameters: how many they are, scikit-learn's shapes for them, and rows drawn from them."""

import numpy as np

from covey.mixture.m_step_kernels import cholesky

COVARIANCE_TYPES = "full", "tied", "diag", "spherical"
_MOST_BYTES = 2**32  # of covariance matrices


def has_matrices(covariance_type: str) -> bool:
    return covariance_type in ("full", "tied")


def n_parameters(k: int, d: int, covariance_type: str) -> int:
    triangle = d * (d + 1) // 2
    return k * d + k - 1 + {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}[covariance_type]


def check_size(k: int, d: int, covariance_type: str) -> None:
    if has_matrices(covariance_type) and (size := 8 * k * d * d) > _MOST_BYTES:
        raise ValueError(
            f"{k} covariance matrices of {d:,} features take {size / 2**30:.1f} GB, and the limit is "
            f"{_MOST_BYTES >> 30} GB. Use covariance_type='diag', or fewer features."
        )


def folded_shape(k: int, d: int, covariance_type: str) -> tuple[int, ...]:
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[covariance_type]


def unfolded(values: np.ndarray, k: int, d: int, covariance_type: str) -> np.ndarray:
    """From scikit-learn's shapes to a matrix, or a row of variances, for each component."""
    is_full = has_matrices(covariance_type)
    each = np.empty((k, d if is_full else 1, d))
    each[:] = values if is_full else values.reshape(k, 1, -1)
    return each


def folded(values: np.ndarray, covariance_type: str) -> np.ndarray:
    """The reverse of `unfolded`, as a view."""
    return {"full": values, "tied": values[0], "diag": values[:, 0], "spherical": values[:, 0, 0]}[covariance_type]


def factors_of(precisions: np.ndarray) -> np.ndarray | None:
    """Lower triangles L whose L'L are these matrices, or the roots of diagonals. None unless all are positive."""
    if precisions.shape[1] == 1:
        return np.sqrt(precisions) if precisions.min() > 0 else None
    backwards, lower = np.ascontiguousarray(precisions[:, ::-1, ::-1]), np.zeros(precisions.shape)
    if not all(cholesky(*pair, 0.0) for pair in zip(backwards, lower, strict=True)):
        return None
    return np.ascontiguousarray(lower.mT[:, ::-1, ::-1])


def draw_rows(counts: np.ndarray, means: np.ndarray, covariances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """So many rows from each component in turn. The covariances are unfolded."""
    blocks = []
    for count, mean, covariance in zip(counts, means, covariances, strict=True):
        noise = rng.standard_normal((count, len(mean)))
        spread = noise * np.sqrt(covariance) if len(covariance) == 1 else noise @ np.linalg.cholesky(covariance).T
        blocks.append(mean + spread)
    return np.concatenate(blocks)
