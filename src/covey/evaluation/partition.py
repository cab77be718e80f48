"""Rows divided into clusters, and the sums over them that every index needs."""

import numpy as np
import scipy.sparse as sp

from covey.core.rows import Matrix, exact_scale

_COUNTED_AT_ONCE = 2**20


def _renumbered(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct labels in order, each row's index among them, and their counts. Small integers need no sort."""
    if labels.dtype.kind != "i" or not len(labels) or labels.min() < -1 or labels.max() > 2 * len(labels):
        return np.unique(labels, return_inverse=True, return_counts=True)
    steps = np.add(labels, 1, dtype=np.intp)
    counts = np.bincount(steps)
    used = counts.nonzero()[0]
    return (used - 1).astype(labels.dtype), (np.cumsum(counts > 0) - 1).take(steps), counts[used]


class Partition:
    """Labels of any kind, renumbered from 0 so that no cluster is empty. Weights are above zero."""

    def __init__(self, labels: np.ndarray, weights: np.ndarray | None = None) -> None:
        self.names, self.labels, self.counts = _renumbered(labels)
        self.weights = np.ones(len(labels)) if weights is None else weights
        self.sizes = np.bincount(self.labels, self.weights)
        self.k = len(self.sizes)

    def sums(self, X: Matrix) -> np.ndarray:
        """The weighted sum of each cluster's rows."""
        n = len(self.labels)
        sums = sp.csc_array((self.weights.astype(X.dtype, copy=False), self.labels, np.arange(n + 1)), (self.k, n)) @ X
        return sums.toarray() if sp.issparse(sums) else sums

    def means(self, X: Matrix) -> np.ndarray:
        return self.sums(X) / self.sizes[:, None]


def rescaled(X: Matrix) -> Matrix:
    """A float64 copy, moved to the origin if dense and scaled so that no square overflows. No index sees a change."""
    scale = exact_scale(X)
    X = X.astype(np.float64)
    X *= scale
    if isinstance(X, np.ndarray):
        X -= np.clip(0, X.min(axis=0), X.max(axis=0))  # no value grows, so none loses digits
    return X


def variance_ratio(between: float, within: float, n: int, k: int) -> float:
    """Caliński and Harabasz, 1974. As in scikit-learn, it is 1 when the clusters have no spread."""
    return 1.0 if within == 0 else float(between * (n - k) / (within * (k - 1)))


def cluster_sizes(labels: np.ndarray, n_clusters: int = 0) -> np.ndarray:
    """Without noise. It counts a chunk at a time, as `bincount` copies its input into 8-byte integers."""
    size = max(n_clusters, int(labels.max(initial=-1)) + 1)
    counts = np.zeros(1 + size, np.intp)
    for start in range(0, len(labels), _COUNTED_AT_ONCE):
        counts += np.bincount(labels[start : start + _COUNTED_AT_ONCE] + 1, minlength=1 + size)
    return counts[1:]
