"""Indices that compare the spread within clusters with the distances between their means. Rows count alike."""

import numpy as np
from scipy.spatial.distance import cdist

from covey.core.row_kernels import LANES
from covey.core.rows import Matrix, read_only
from covey.evaluation.partition import Partition, standard_frame, standard_scale
from covey.evaluation.scatter_kernels import fill_squares, sum_offsets
from covey.jit.machine import aligned_zeros, round_up

_BLOCK = 2048


def _means_and_squares(X: Matrix, partition: Partition) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's mean, and each row's squared distance to its own, in a frame of any origin and scale."""
    return _of_dense_rows(X, partition) if isinstance(X, np.ndarray) else _of_sparse_rows(X, partition)


def _of_dense_rows(X: np.ndarray, partition: Partition) -> tuple[np.ndarray, np.ndarray]:
    (n, d), k, scale = X.shape, partition.k, standard_scale(X)
    origins, means = aligned_zeros(2 * k, round_up(d, LANES), np.float64).reshape(2, k, -1)
    members, squares = np.empty(k, np.intp), np.empty(n)
    members[partition.labels] = np.arange(n)
    origins[:, :d] = X[members].astype(np.float64) * scale
    sum_offsets(read_only(X), scale, partition.labels, origins, means)
    means /= partition.counts[:, None]
    fill_squares(read_only(X), scale, partition.labels, origins, means, squares)
    return (origins - origins[0] + means)[:, :d], squares


def _of_sparse_rows(X: Matrix, partition: Partition) -> tuple[np.ndarray, np.ndarray]:
    X = standard_frame(X)
    means = partition.means(X)
    X.data *= X.data - 2 * means[partition.labels.repeat(np.diff(X.indptr)), X.indices]
    return means, np.maximum(X.sum(axis=1) + np.square(means).sum(axis=1)[partition.labels], 0)


def variance_ratio(between: float, within: float, n: int, k: int) -> float:
    """Caliński and Harabasz, 1974. As in scikit-learn, it is 1 when the clusters have no spread."""
    return 1.0 if within == 0 else float(between * (n - k) / (within * (k - 1)))


def calinski_harabasz(X: Matrix, partition: Partition) -> float:
    means, squares = _means_and_squares(X, partition)
    between = partition.sizes @ np.square(means - partition.sizes @ means / X.shape[0]).sum(axis=1)
    return variance_ratio(between, squares.sum(), X.shape[0], partition.k)


def davies_bouldin(X: Matrix, partition: Partition) -> float:
    """Davies and Bouldin, 1979. As in scikit-learn, clusters with the same mean are not compared."""
    means, squares = _means_and_squares(X, partition)
    radii = np.bincount(partition.labels, np.sqrt(squares)) / partition.sizes
    worst = []
    for start in range(0, partition.k, _BLOCK):
        gaps = cdist(means[start : start + _BLOCK], means)
        gaps[gaps == 0] = np.inf
        worst.append(((radii[start : start + _BLOCK, None] + radii) / gaps).max(axis=1))
    return float(np.concatenate(worst).mean())
