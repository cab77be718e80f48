"""`gower_distances`."""

from typing import Any

import numpy as np

from covey.engine.gower import gower_matrix
from covey.estimators import validation as check
from covey.estimators.mixed_columns import encode, find_categorical, split_columns


def gower_points(X: Any, Y: Any = None, categorical: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """The rows of X and of Y as `engine.gower.gower_matrix` takes them. X gives the ranges and the categories."""
    columns = split_columns(X)
    is_categorical = find_categorical(columns, categorical)
    table, categories = encode(columns, is_categorical)
    points = others = table.matrix()
    if Y is not None:
        columns = split_columns(Y, columns.names)
        if len(columns.cells) != len(is_categorical):
            raise ValueError(f"X has {len(is_categorical)} columns, but Y has {len(columns.cells)}.")
        others = encode(columns, is_categorical, categories)[0].matrix()
    for f, column in enumerate(table.numbers):
        least, most = np.fmin.reduce(column), np.fmax.reduce(column)
        for matrix in (points,) if Y is None else (points, others):
            matrix[:, f] = (matrix[:, f] - least) / (most - least) if most > least else np.sign(matrix[:, f] - least)
    return points, others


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

    Examples
    --------
    >>> import covey
    >>> covey.gower_distances([[0, "a"], [5, "a"], [10, "b"]])[0].tolist()
    [0.0, 0.25, 1.0]
    """
    distances = gower_matrix(*gower_points(X, Y, categorical), check.check_jobs(n_jobs))
    if Y is None:
        np.fill_diagonal(distances, 0)
    return distances
