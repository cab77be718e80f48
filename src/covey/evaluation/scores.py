"""Scores of a clustering that need no true labels. They take scikit-learn's arguments and give its values."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state, column_or_1d

from covey.core import validation as check
from covey.core.row_kernels import LANES
from covey.core.rows import Matrix, exact_scale, largest_magnitude, read_only
from covey.distances.metric import Metric, check_metric
from covey.distances.precomputed import check_diagonal, check_graph, check_precomputed
from covey.evaluation import silhouette
from covey.evaluation.kernels import fill_squares, sum_offsets
from covey.evaluation.partition import Partition, rescaled, variance_ratio
from covey.jit.machine import aligned_zeros, round_up

_BLOCK = 2048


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


def _silhouette_input(X: Any, metric: Metric, n_threads: int) -> tuple[Metric, Matrix]:
    """The fitted metric and its points, or the precomputed distances."""
    if metric.is_precomputed and sp.issparse(X):
        X = check_graph(BaseEstimator(), X, reset=True)
        row = int(X.diagonal().argmax())
        check_diagonal(row, X[row, row], X.max())
        return metric, X
    if metric.is_precomputed:
        return metric, check_precomputed(None, X, n_threads, allow_asymmetry=True)
    metric, X = metric.fit(BaseEstimator(), X, accept_sparse=True)
    if metric.needs_finite_rows:
        largest_magnitude(X)
    return metric, X if metric.name == "cosine" else metric.embed(X)  # as in scikit-learn, zero rows stay 1 apart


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
        Any metric of `DBSCAN`, whose `metric_params` are given here as `options`. "euclidean", "manhattan", "cosine"
        and "pearson" are the fast ones. What a sparse "precomputed" matrix leaves out is 0, as in scikit-learn.
    n_jobs : int or None, default=None
        Threads. None means every usable core.

    Returns
    -------
    ndarray of shape (n_samples,)
    """
    n_threads = check.check_jobs(n_jobs)
    metric, X = _silhouette_input(X, check_metric(metric, options), n_threads)
    return silhouette.silhouettes(X, _partition(labels, X.shape[0]), metric, n_threads)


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
    n_threads = check.check_jobs(n_jobs)
    metric, X = _silhouette_input(X, check_metric(metric, options), n_threads)
    if sample_size is not None:
        is_modern = isinstance(random_state, np.random.Generator | None)
        rng = np.random.default_rng(random_state) if is_modern else check_random_state(random_state)
        rows = rng.permutation(X.shape[0])[: check.check_integer("sample_size", sample_size, 1)]
        labels = _labels(labels, X.shape[0])[rows]
        X = X[np.ix_(rows, rows)] if metric.is_precomputed else X[rows]
    return float(silhouette.silhouettes(X, _partition(labels, X.shape[0]), metric, n_threads).mean())


def _means_and_squares(X: Matrix, partition: Partition) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's mean, and each row's squared distance to its own, after some shift and scaling of the rows."""
    if not isinstance(X, np.ndarray):
        X = rescaled(X)
        means = partition.means(X)
        X.data *= X.data - 2 * means[partition.labels.repeat(np.diff(X.indptr)), X.indices]
        return means, np.maximum(X.sum(axis=1) + np.square(means).sum(axis=1)[partition.labels], 0)
    n, d = X.shape
    k = partition.k
    scale = exact_scale(X)
    origins, means = aligned_zeros(2 * k, round_up(d, LANES), np.float64).reshape(2, k, -1)
    members = np.empty(k, np.intp)
    squares = np.empty(n)
    members[partition.labels] = np.arange(n)
    origins[:, :d] = X[members].astype(np.float64) * scale
    sum_offsets(read_only(X), scale, partition.labels, origins, means)
    means /= partition.counts[:, None]
    fill_squares(read_only(X), scale, partition.labels, origins, means, squares)
    return (origins - origins[0] + means)[:, :d], squares


def calinski_harabasz_score(X: Any, labels: Any) -> float:
    """Return the variance between clusters over that within them, each per degree of freedom. Higher is better.

    This is the index of Caliński and Harabasz (1974).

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
    partition = _partition(labels, X.shape[0])
    means, squares = _means_and_squares(X, partition)
    between = partition.sizes @ np.square(means - partition.sizes @ means / X.shape[0]).sum(axis=1)
    return variance_ratio(between, squares.sum(), X.shape[0], partition.k)


def davies_bouldin_score(X: Any, labels: Any) -> float:
    """Return the mean, over clusters, of the worst ratio of two clusters' radii to their distance. Lower is better.

    This is the index of Davies and Bouldin (1979). As in scikit-learn, clusters with the same mean are not compared.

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
    partition = _partition(labels, X.shape[0])
    means, squares = _means_and_squares(X, partition)
    radii = np.bincount(partition.labels, np.sqrt(squares)) / partition.sizes
    worst = []
    for start in range(0, partition.k, _BLOCK):
        gaps = cdist(means[start : start + _BLOCK], means)
        gaps[gaps == 0] = np.inf
        worst.append(((radii[start : start + _BLOCK, None] + radii) / gaps).max(axis=1))
    return float(np.concatenate(worst).mean())
