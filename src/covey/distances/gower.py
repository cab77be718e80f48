"""Gower's distance for tables of numbers and categories (Gower, 1971)."""

from typing import Any, NamedTuple

import numpy as np

from covey.core import validation as check
from covey.core.base import is_array, require
from covey.core.mixed_columns import check_columns, encode, find_categorical, split_columns
from covey.distances.blocks import gower_matrix


class GowerColumns(NamedTuple):
    """What Gower's distance learns from the fitted rows: the categories, and each number's minimum and range."""

    names: list[Any] | None
    is_categorical: np.ndarray
    categories: list[list[Any]]
    least: np.ndarray
    spans: np.ndarray

    def transform(self, X: Any) -> np.ndarray:
        """The rows as floats: the scaled numbers, then the category codes, with NaN where missing."""
        columns = split_columns(X, self.names)
        if len(columns.cells) != len(self.is_categorical):
            raise ValueError(f"X has {len(columns.cells)} features, but {len(self.is_categorical)} were fitted.")
        return self.rescale(encode(columns, self.is_categorical, self.categories)[0].matrix())

    def cells(self, X: Any, rows: np.ndarray) -> np.ndarray:
        """These rows of X in its order of columns: floats, or objects if there are categories, with None if missing."""
        columns = split_columns(X, self.names)
        columns = columns._replace(cells=[column[rows] for column in columns.cells])
        table = encode(columns, self.is_categorical, self.categories)[0]
        numbers = iter(table.numbers)
        coded = zip(table.codes, self.categories, strict=True)
        decoded = (np.array([None, *levels], object)[codes] for codes, levels in coded)
        return np.column_stack([next(decoded if is_categorical else numbers) for is_categorical in self.is_categorical])

    def rescale(self, matrix: np.ndarray) -> np.ndarray:
        """Divide each number by its column's range, in place. In a constant column, any other value is 1 away."""
        for f, (least, span) in enumerate(zip(self.least, self.spans, strict=True)):
            matrix[:, f] = (matrix[:, f] - least) / span if span > 0 else np.sign(matrix[:, f] - least)
        return matrix

    def check_state(self, n_features: int) -> None:
        check_columns(self.names, self.is_categorical, self.categories, n_features)
        n_numbers = n_features - len(self.categories)
        require("metric", is_array(self.least, "f", n_numbers) and is_array(self.spans, "f", n_numbers))


def fit_gower(X: Any, categorical: Any) -> tuple[GowerColumns, np.ndarray]:
    """Learn the columns of X, and return them with the transformed rows."""
    columns = split_columns(X)
    is_categorical = find_categorical(columns, categorical)
    table, categories = encode(columns, is_categorical)
    least = np.array([np.fmin.reduce(column) for column in table.numbers])
    spans = np.array([np.fmax.reduce(column) for column in table.numbers]) - least
    fitted = GowerColumns(columns.names, is_categorical, categories, least, spans)
    return fitted, fitted.rescale(table.matrix())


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
    columns, points = fit_gower(X, categorical)
    distances = gower_matrix(points, points if Y is None else columns.transform(Y), check.check_jobs(n_jobs))
    if Y is None:
        np.fill_diagonal(distances, 0)
    return distances
