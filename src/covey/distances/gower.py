"""`gower_distances`."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from covey.core import validation as check
from covey.distances.gower_blocks import gower_matrix
from covey.distances.metrics import fit_metric, prepare_rows


def gower_distances(X: Any, Y: Any = None, *, categorical: Any = None, n_jobs: int | None = None) -> np.ndarray:
    """Return Gower's distance, from 0 to 1, between each row of X and each row of Y.

    It is the mean over the columns that both rows have: a number's difference as a share of its range in X, at most
    1, or 1 for a category that differs. Two rows with no column in common are 1 apart.

    Parameters
    ----------
    X : data frame or array-like of shape (n_samples, n_features)
    Y : data frame or array-like of shape (n_others, n_features), default=None
        None means X. Frames are matched by column name.
    categorical : list of names or positions, or None, default=None
        None means the columns that do not hold numbers.
    n_jobs : int or None, default=None
        Threads. None means every usable core.

    Returns
    -------
    distances : ndarray of shape (n_samples, n_others)

    Examples
    --------
    >>> import covey
    >>> covey.gower_distances([[0, "a"], [5, "a"], [10, "b"]])[0].tolist()
    [0.0, 0.25, 1.0]
    """
    fitted, points = fit_metric(holder := BaseEstimator(), X, "gower", categorical)
    others = points if Y is None else prepare_rows(holder, Y, fitted)
    distances = gower_matrix(points, others, check.check_jobs(n_jobs))
    if Y is None:
        np.fill_diagonal(distances, 0)
    return distances
