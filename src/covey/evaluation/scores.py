"""Scores of a clustering that need no true labels. They take scikit-learn's arguments and give its values."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.metrics import pairwise_distances
from sklearn.utils import check_random_state, column_or_1d

from covey.core import validation as check
from covey.core.rows import Matrix, largest_magnitude
from covey.distances.gower_blocks import gower_matrix
from covey.distances.metric_params import settled_options
from covey.distances.metrics import check_diagonal, check_graph, check_precomputed, fit_metric
from covey.distances.pairs import checked_distances
from covey.evaluation import indices, silhouette
from covey.evaluation.partition import Partition


def _rows(X: Any) -> Matrix:
    X = check.check_rows(BaseEstimator(), X, reset=True)
    largest_magnitude(X)
    return X


def _labels(labels: Any, n_rows: int) -> np.ndarray:
    if type(labels) is not np.ndarray or labels.ndim != 1:  # scikit-learn's check takes longer than a small score
        labels = column_or_1d(labels, input_name="labels")
    if len(labels) != n_rows:
        raise ValueError(f"X has {n_rows:,} rows, but there are {len(labels):,} labels.")
    if labels.dtype.kind in "fO" and any(label is None or label != label for label in set(labels.tolist())):
        raise ValueError("labels has missing values. Give every row a label, or drop those without.")
    return labels


def _partition(labels: Any, n_rows: int) -> Partition:
    partition = Partition(_labels(labels, n_rows))
    if not 1 < partition.k < n_rows:
        raise ValueError(f"Number of labels is {partition.k}. Valid values are 2 to n_samples - 1 (inclusive).")
    return partition


def _silhouettes(X: Matrix, labels: Any, metric: Any, n_jobs: int | None, options: dict[str, Any]) -> np.ndarray:
    partition, n_threads = _partition(labels, X.shape[0]), check.check_jobs(n_jobs)
    if metric == "precomputed" and sp.issparse(X):
        return silhouette.blocked_silhouettes(lambda rows: X[rows].T.astype(float), partition, n_threads)
    if metric == "precomputed":
        return silhouette.blocked_silhouettes(lambda rows: X[:, rows].astype(float, order="C"), partition, n_threads)
    if metric in ("cosine", "pearson") and not options:
        return silhouette.cosine_silhouettes(X, partition)
    if metric in silhouette.TILED_METRICS and not options:
        if isinstance(X, np.ndarray):
            return silhouette.tiled_silhouettes(X, partition, metric, n_threads)
        if metric in ("euclidean", "l2"):
            return silhouette.sparse_silhouettes(X, partition, n_threads)
    if metric != "gower":
        options = settled_options(metric, options, X)

    def distances(rows: slice) -> np.ndarray:
        if metric == "gower":
            block = gower_matrix(X, X[rows], 1)
        else:
            block = pairwise_distances(X, X[rows], metric=metric, **options).astype(np.float64, copy=False)
        np.fill_diagonal(block[rows], 0)
        return checked_distances(block)

    return silhouette.blocked_silhouettes(distances, partition, n_threads if sp.issparse(X) or metric == "gower" else 1)


def _input(X: Any, metric: Any, n_jobs: int | None, options: dict[str, Any]) -> Matrix:
    if metric == "precomputed" and sp.issparse(X):
        X = check_graph(BaseEstimator(), X, reset=True)
        row = int(X.diagonal().argmax())
        check_diagonal(row, X[row, row], X.max())
        return X
    if metric == "precomputed":
        return check_precomputed(None, X, check.check_jobs(n_jobs), allow_asymmetry=True)
    if metric in ("gower", "pearson"):
        return fit_metric(BaseEstimator(), X, metric, **options)[1]
    return _rows(X)


def silhouette_samples(
    X: Any, labels: Any, *, metric: Any = "euclidean", n_jobs: int | None = None, **options: Any
) -> np.ndarray:
    """Return each row's silhouette, from -1 (nearer to another cluster) to 1 (far nearer to its own).

    Parameters
    ----------
    X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
    labels : array-like of shape (n_samples,)
        Any values. Noise labelled -1 counts as a cluster, as in scikit-learn.
    metric : str or callable, default="euclidean"
        "euclidean", "manhattan", "cosine" and "pearson" are the fast ones. "gower" takes a mixed table, and the option
        `categorical` of `gower_distances`. "precomputed" takes a matrix of distances; what a sparse one
        leaves out is 0, as in scikit-learn. Any other goes to scikit-learn's `pairwise_distances`, with `options`.
    n_jobs : int or None, default=None
        Threads. None means every usable core.

    Returns
    -------
    ndarray of shape (n_samples,)
    """
    return _silhouettes(_input(X, metric, n_jobs, options), labels, metric, n_jobs, options)


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    n_jobs: int | None = None,
    **options: Any,
) -> float:
    """Return the mean of `silhouette_samples`, over all rows or among `sample_size` random ones.

    Parameters
    ----------
    X, labels, metric, n_jobs
        See `silhouette_samples`.
    sample_size : int or None, default=None
    random_state : int, Generator, RandomState or None, default=None
        For the sample. An integer draws the rows that scikit-learn draws.

    Returns
    -------
    float

    Examples
    --------
    >>> import covey
    >>> round(covey.silhouette_score([[0], [1], [10], [11]], [0, 0, 1, 1]), 3)
    0.9
    """
    X = _input(X, metric, n_jobs, options)
    if sample_size is not None:
        is_modern = isinstance(random_state, np.random.Generator | None)
        rng = np.random.default_rng(random_state) if is_modern else check_random_state(random_state)
        rows = rng.permutation(X.shape[0])[: check.check_integer("sample_size", sample_size, 1)]
        X, labels = X[np.ix_(rows, rows)] if metric == "precomputed" else X[rows], _labels(labels, X.shape[0])[rows]
    return float(_silhouettes(X, labels, metric, n_jobs, options).mean())


def calinski_harabasz_score(X: Any, labels: Any) -> float:
    """Return the variance between clusters over that within them, each per degree of freedom. Higher is better.

    Parameters
    ----------
    X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
    labels : array-like of shape (n_samples,)
        Any values. Noise labelled -1 counts as a cluster, as in scikit-learn.

    Returns
    -------
    float
    """
    X = check.check_rows(BaseEstimator(), X, reset=True)
    return indices.calinski_harabasz(X, _partition(labels, X.shape[0]))


def davies_bouldin_score(X: Any, labels: Any) -> float:
    """Return the mean, over clusters, of the worst ratio of two clusters' radii to their distance. Lower is better.

    Parameters
    ----------
    X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
    labels : array-like of shape (n_samples,)
        Any values. Noise labelled -1 counts as a cluster, as in scikit-learn.

    Returns
    -------
    float
    """
    X = check.check_rows(BaseEstimator(), X, reset=True)
    return indices.davies_bouldin(X, _partition(labels, X.shape[0]))
