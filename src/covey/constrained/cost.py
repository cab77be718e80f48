"""What rules cost."""

import warnings

import numpy as np

from covey.constrained.items import own_distances
from covey.evaluation.partition import Partition
from covey.kmeans.estimator import KMeans


def cost_of_rules(X: np.ndarray, labels: np.ndarray, n_jobs: int | None) -> float:
    """The share by which these labels' sum of squares exceeds that of `KMeans` with as many clusters."""
    X = np.ascontiguousarray(X, np.float64)
    partition = Partition(labels)
    means = np.ascontiguousarray(partition.means(X))
    cost = own_distances(X, means, partition.labels.astype(np.int32)).sum()
    with warnings.catch_warnings(action="ignore"):  # that there are few distinct rows
        free = KMeans(len(means), random_state=0, n_jobs=n_jobs).fit(X).inertia_
    return float(max(cost - free, 0) / max(free, 1e-12 * X.var(axis=0).sum(), 1e-300))
