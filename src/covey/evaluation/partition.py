"""Rows divided into clusters, and the sums over them that every index needs."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from covey.engine.rows import Matrix, largest_magnitude


class Partition:
    """Labels of any kind, renumbered from 0 so that no cluster is empty. Weights are above zero."""

    def __init__(self, labels: np.ndarray, weights: np.ndarray | None = None) -> None:
        self.names, self.labels, self.counts = np.unique(labels, return_inverse=True, return_counts=True)
        self.weights = np.ones(len(labels)) if weights is None else weights
        self.sizes = np.bincount(self.labels, self.weights)
        self.k = len(self.sizes)

    @cached_property
    def _members(self) -> sp.csc_array:
        n = len(self.labels)
        return sp.csc_array((self.weights, self.labels, np.arange(n + 1)), (self.k, n))

    def sums(self, X: Matrix) -> np.ndarray:
        """The weighted sum of each cluster's rows."""
        sums = self._members.astype(X.dtype, copy=False) @ X
        return sums.toarray() if sp.issparse(sums) else sums

    def means(self, X: Matrix) -> np.ndarray:
        return self.sums(X) / self.sizes[:, None]


def standard_frame(X: Matrix) -> Matrix:
    """A float64 copy, moved to the origin if dense and scaled so that no square overflows. No index sees a change."""
    scale = 2.0 ** min(-np.frexp(largest_magnitude(X))[1], 1000)
    X = X.astype(np.float64)
    X *= scale
    if isinstance(X, np.ndarray):
        X -= np.clip(0, X.min(axis=0), X.max(axis=0))  # no value grows, so none loses digits
    return X
