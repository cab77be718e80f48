"""Principal component analysis of centred rows. Each axis has length 1, and its largest element is positive."""

import numpy as np
from scipy.linalg import eigh

_SPARE_AXES = 4
_POWER_STEPS = 4


def _oriented(axes: np.ndarray) -> np.ndarray:
    return axes * np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ab,bc->ac", left, right)  # BLAS would round by its thread count, and leave threads spinning


def principal_axes(centred: np.ndarray, count: int) -> np.ndarray:
    """The exact leading axes, one in each row."""
    n, d = centred.shape
    if n < d:
        return _oriented(np.linalg.svd(centred, full_matrices=False)[2][:count])
    return _oriented(eigh(centred.T @ centred, subset_by_index=(d - count, d - 1))[1].T[::-1])


def randomized_axes(centred: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Nearly the leading axes, and their singular values, in time that is linear in the number of features.

    This is subspace iteration (Halko, Martinsson and Tropp, 2011). The result is the same on any number of threads.
    """
    d = centred.shape[1]
    columns = np.ascontiguousarray(centred.T)
    basis = np.eye(d)
    if d > count + _SPARE_AXES:
        basis = np.random.default_rng(0).standard_normal((count + _SPARE_AXES, d))
        for _ in range(_POWER_STEPS):
            basis = np.linalg.qr(_product(_product(basis, columns), centred).T).Q.T
    scores = _product(basis, columns)
    squares, rotation = np.linalg.eigh(_product(scores, scores.T))
    return _oriented(_product(rotation.T[::-1][:count], basis)), np.sqrt(squares[::-1][:count].clip(0))
