"""Indices that compare the spread within clusters with the distances between their means."""

import numpy as np
from scipy.spatial.distance import cdist

from covey.engine.rows import Matrix
from covey.evaluation.partition import Partition, standard_frame

_BLOCK = 2048


def _means_and_squares(X: Matrix, partition: Partition) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's mean, and each row's squared distance to its own."""
    X = standard_frame(X)
    means = partition.means(X)
    if isinstance(X, np.ndarray):
        X -= means[partition.labels]
        return means, np.einsum("ij,ij->i", X, X)
    X.data *= X.data - 2 * means[partition.labels.repeat(np.diff(X.indptr)), X.indices]
    return means, np.maximum(X.sum(axis=1) + np.square(means).sum(axis=1)[partition.labels], 0)


def variance_ratio(between: float, within: float, n: int, k: int) -> float:
    """Caliński and Harabasz, 1974. As in scikit-learn, it is 1 when the clusters have no spread."""
    return 1.0 if within == 0 else float(between * (n - k) / (within * (k - 1)))


def calinski_harabasz(X: Matrix, partition: Partition) -> float:
    means, squares = _means_and_squares(X, partition)
    between = partition.sizes @ np.square(means - np.average(means, axis=0, weights=partition.sizes)).sum(axis=1)
    return variance_ratio(between, squares @ partition.weights, X.shape[0], partition.k)


def davies_bouldin(X: Matrix, partition: Partition) -> float:
    """Davies and Bouldin, 1979. As in scikit-learn, clusters with the same mean are not compared."""
    means, squares = _means_and_squares(X, partition)
    radii = np.bincount(partition.labels, np.sqrt(squares) * partition.weights) / partition.sizes
    worst = []
    for start in range(0, partition.k, _BLOCK):
        gaps = cdist(means[start : start + _BLOCK], means)
        gaps[gaps == 0] = np.inf
        worst.append(((radii[start : start + _BLOCK, None] + radii) / gaps).max(axis=1))
    return float(np.concatenate(worst).mean())
