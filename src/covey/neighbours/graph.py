"""The neighbour graph: `kneighbors` for users, and `nearest_neighbours` for the methods, whose rows are checked."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from covey.core import validation as check
from covey.core.capacity import require_memory
from covey.core.duplicates import many_copies
from covey.core.rows import Matrix, largest_magnitude
from covey.distances.metric import Metric, check_metric, is_small_when_dense
from covey.distances.precomputed import check_precomputed
from covey.neighbours.space import Space

DEFAULT_RECALL = 0.99
_DENSE_SHARE = 1 / 8  # of a sparse matrix's cells: if more are stored, it is searched as a dense one


class NeighbourSearch(BaseEstimator):
    """Holds the features of X, which the queries must have too. scikit-learn's errors show its name."""


def kneighbors(
    X: Any,
    n_neighbors: int = 15,
    *,
    queries: Any = None,
    metric: Any = "euclidean",
    metric_params: Mapping[str, Any] | None = None,
    recall: float = DEFAULT_RECALL,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Find each row's nearest other rows, or the nearest rows to each of some queries.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n_rows, n_features)
        The rows, or for ``metric="precomputed"`` the square matrix of their distances.
    n_neighbors : int, default=15
        How many to find for each row. If there are fewer, it finds them all, and the results have fewer columns.
    queries : array, frame or sparse matrix of shape (n_queries, n_features), optional
        Rows whose neighbours in X are wanted instead.
    metric : str or callable, default="euclidean"
        Any of covey's metrics.
    metric_params : dict, optional
        The metric's options.
    recall : float, default=0.99
        The least share of the true neighbours to find. With 1 the search is exact. So it is with any value where an
        exact search is about as quick.
    random_state : int, Generator or None, default=0
        Seeds the approximate search.
    n_jobs : int, optional
        The number of threads, by default all usable cores. It never changes the result.

    Returns
    -------
    distances : ndarray of shape (n_rows or n_queries, n_neighbors)
        In float64, from the nearest on. They are exact, even if the search is not.
    indices : ndarray of the same shape
        The rows of X at those distances, in int32.

    Examples
    --------
    >>> import covey
    >>> distances, indices = covey.kneighbors([[0.0], [1.0], [3.0], [7.0]], 2)
    >>> indices.tolist()
    [[1, 2], [0, 2], [1, 0], [2, 1]]
    >>> distances[0].tolist()
    [1.0, 3.0]
    """
    k = check.check_integer("n_neighbors", n_neighbors, 1)
    recall = check_recall(recall)
    rng = check.random_generator(random_state)
    n_threads = check.check_jobs(n_jobs)
    features = NeighbourSearch()
    wanted = check_metric(metric, metric_params)
    is_cosine = wanted == Metric("cosine")  # the search takes such rows as they are, which saves a copy
    fitted, points = fit_points(features, X, Metric("euclidean") if is_cosine else wanted, n_threads)
    queries = None if queries is None else new_points(features, queries, fitted)
    fitted = fitted._replace(name="cosine", scale=1.0) if is_cosine else fitted
    return nearest_neighbours(fitted, points, k, queries, recall=recall, rng=rng, n_threads=n_threads)


def check_recall(recall: Any) -> float:
    return check.check_between("recall", recall, 0, 1)


def fit_points(estimator: Any, X: Any, metric: Metric, n_threads: int) -> tuple[Metric, Matrix]:
    """Check X and set the estimator's features. Return the fitted metric and the points, which may be X itself."""
    if metric.is_precomputed:
        return metric, check_precomputed(estimator, X, n_threads)
    if not sp.issparse(X):
        return metric.fit_transform(estimator, X)
    fitted, rows = metric.fit(estimator, X, accept_sparse=True)
    if not fitted.is_sparse or is_small_when_dense(rows) or rows.nnz >= _DENSE_SHARE * math.prod(rows.shape):
        return metric.fit_transform(estimator, rows.toarray() if fitted.is_sparse else rows)
    largest_magnitude(rows)
    return fitted, rows


def new_points(estimator: Any, X: Any, metric: Metric) -> Matrix:
    """As `fit_points`, for new rows under the fitted metric."""
    if metric.is_sparse:
        rows = metric.check_rows(estimator, X)
        largest_magnitude(rows)
        return rows
    return metric.transform(estimator, check.checked_sparse(X).toarray() if sp.issparse(X) else X)


def nearest_neighbours(
    metric: Metric,
    points: Matrix,
    k: int,
    queries: Matrix | None = None,
    *,
    recall: float = DEFAULT_RECALL,
    rng: np.random.Generator | None = None,
    n_threads: int = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """`kneighbors` for the results of `fit_points` and `new_points`. Without `rng` the seed is 0.

    Any finite, C-ordered float array will do as points under ``Metric("euclidean")`` or ``Metric("cosine")``.
    """
    n = points.shape[0]
    k = min(k, n - (queries is None))
    n_queries = n if queries is None else queries.shape[0]
    require_memory(24 * n_queries * k, f"Finding {k:,} neighbours for each of {n_queries:,} rows", "Ask for fewer.")
    space = Space(metric, points, queries, n_threads)
    if not space.suits_products(k):
        return space.nearest_by_index(k)
    if (kept := _without_spare_copies(points, k + 1)) is None:
        return space.nearest(k, recall, rng or np.random.default_rng(0))
    rows, places = kept
    distances, indices = nearest_neighbours(
        metric, points[rows], k, queries, recall=recall, rng=rng, n_threads=n_threads
    )
    return (distances[places], rows[indices][places]) if queries is None else (distances, rows[indices])


def _without_spare_copies(points: Matrix, most: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The rows that are left if each keeps `most` copies, and where among them each row or its first copy is.

    None if that leaves them all. No cell can split copies, so they would all have to meet.
    """
    if sp.issparse(points) or (copies := many_copies(points)) is None:
        return None
    numbers, firsts = copies
    counts = np.bincount(numbers)
    if counts.max() <= most:
        return None
    is_kept = np.empty(len(numbers), bool)
    is_kept[numbers.argsort(kind="stable")] = np.arange(len(numbers)) - (counts.cumsum() - counts).repeat(counts) < most
    places = is_kept.cumsum() - 1
    return np.flatnonzero(is_kept).astype(np.int32), np.where(is_kept, places, places[firsts[numbers]])
