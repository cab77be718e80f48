"""The weighted means of labelled rows."""

import numpy as np
import scipy.sparse as sp

from covey.engine.rows import Matrix, fetch_rows


def label_means(X: Matrix, weights: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    """The mean of each of k groups, in float64; zeros for one that has no weight."""
    sizes = np.bincount(labels, weights, k)
    shares = weights / np.where(sizes > 0, sizes, 1)[labels]
    return fetch_rows(sp.csc_array((shares, labels, np.arange(len(labels) + 1)), (k, len(labels))) @ X, slice(None))
