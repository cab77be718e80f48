"""Slow, obvious versions of what the kernels compute."""

import numpy as np
import scipy.sparse as sp


def dense(X):
    return np.asarray(X.toarray() if sp.issparse(X) else X, np.float64)


def squared_distances(X, centres):
    X = dense(X)
    return np.stack([np.square(X - centre).sum(axis=1) for centre in dense(centres)], axis=1)


def cost(X, centres, weights=1.0):
    return (weights * squared_distances(X, centres).min(axis=1)).sum()


def lloyd(X, centres, n_steps, weights=None, spherical=False):
    """The centres after so many steps, or None if a cluster empties on the way."""
    rows, weights = dense(X), np.ones(X.shape[0]) if weights is None else weights
    for step in range(n_steps + 1):
        labels = squared_distances(rows, centres).argmin(axis=1)
        if len(set(labels)) < len(centres):
            return None
        if step < n_steps:
            means = np.array([np.average(rows[labels == j], 0, weights[labels == j]) for j in range(len(centres))])
            centres = (means / np.linalg.norm(means, axis=1, keepdims=True) if spherical else means).astype(X.dtype)
    return centres


def same_partition(labels, truth):
    return len(set(zip(labels, truth, strict=True))) == len(set(labels)) == len(set(truth))


def groups(n, d, k, seed=0, spread=1.0, dtype=np.float64):
    """Rows round k random points, and the point of each."""
    rng = np.random.default_rng(seed)
    truth = np.arange(n) % k
    return (rng.normal(0, 3, (k, d))[truth] + rng.normal(0, spread, (n, d))).astype(dtype), truth
