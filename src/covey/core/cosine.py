"""Cosine clustering is Euclidean clustering of unit rows: their squared distance is twice 1 - cosine."""

import numpy as np
import scipy.sparse as sp

from covey.core.rows import Matrix, largest_magnitude


def _squared_norms(X: Matrix) -> np.ndarray:
    return np.einsum("ij,ij->i", X, X) if isinstance(X, np.ndarray) else X.power(2).sum(axis=1)


def _divided(X: Matrix, divisors: np.ndarray) -> Matrix:
    divisors = np.where(divisors > 0, divisors, 1)
    if isinstance(X, np.ndarray):
        return X / divisors[:, None]
    return sp.csr_array((X.data / divisors.repeat(np.diff(X.indptr)), X.indices, X.indptr), X.shape)


def unit_rows(X: Matrix) -> Matrix:
    """A copy with rows of length 1. Rows of zeros stay so."""
    with np.errstate(all="ignore"):
        squared_norms = _squared_norms(X)
    doubtful = ~((squared_norms > 1e-30) & (squared_norms < np.inf))
    if doubtful.any() and abs(X[doubtful]).max() != 0:  # a square left the dtype's range
        largest_magnitude(X)
        largest = abs(X).max(axis=1)
        X = _divided(X, largest if isinstance(X, np.ndarray) else largest.toarray())
        squared_norms = _squared_norms(X)
    return _divided(X, np.sqrt(squared_norms))


def has_direction(unit: Matrix) -> np.ndarray:
    """Which unit rows are not all zeros. A row of zeros has cosine 0 with every centre."""
    return _squared_norms(unit) > 0


def centres_from(sums: np.ndarray, sizes: np.ndarray, old: np.ndarray, spherical: bool) -> np.ndarray:
    """The clusters' means, or on a sphere their directions. A cluster that has none keeps its old centre."""
    centres, moves = old.copy(), sums.any(axis=1) if spherical else sizes > 0
    centres[moves] = unit_rows(sums[moves]) if spherical else sums[moves] / sizes[moves, None]
    return centres
