"""The weighted means of labelled rows."""

import numpy as np
import scipy.sparse as sp

_FEW_PRODUCTS = 100_000  # these are done before a sparse matrix is built


def label_means(X: np.ndarray, weights: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    """The mean of each of k groups, in float64; zeros for one that has no weight."""
    sizes = np.bincount(labels, weights, k)
    shares = weights / np.where(sizes > 0, sizes, 1)[labels]
    if k * X.shape[0] * X.shape[1] <= _FEW_PRODUCTS:
        return (labels == np.arange(k)[:, None]) * shares @ X
    return sp.csc_array((shares, labels, np.arange(len(labels) + 1)), (k, len(labels))) @ X
