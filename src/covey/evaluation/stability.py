"""How well clusters come back when part of the rows are clustered afresh."""

from collections.abc import Callable

import numpy as np

from covey.jit.threads import map_in_threads


def overlaps(labels: np.ndarray, others: np.ndarray, n_labels: int) -> np.ndarray:
    """The Jaccard index of each group with each of the others. A negative label is in no group."""
    width = max(int(others.max(initial=0)), 0) + 2
    shared = np.bincount((labels + 1) * width + others + 1, minlength=(n_labels + 1) * width).reshape(-1, width)
    united = shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared
    return (shared / np.maximum(united, 1))[1:, 1:]


def stability(
    labels: np.ndarray,
    recluster: Callable[[np.ndarray], np.ndarray],
    n_rows: int,
    n_rounds: int,
    rng: np.random.Generator,
    n_threads: int = 1,
) -> np.ndarray:
    """For each group, its mean overlap with its best match when `n_rows` random rows are clustered afresh.

    After C. Hennig, "Cluster-wise assessment of cluster stability", 2007. `recluster` takes row numbers.
    """
    n_labels = int(labels.max()) + 1
    totals = np.zeros(n_labels)
    counts = np.zeros(n_labels)
    parts = [np.sort(rng.choice(len(labels), n_rows, replace=False)) for _ in range(n_rounds)]
    for rows, found in zip(parts, map_in_threads(recluster, parts, n_threads), strict=True):
        totals += overlaps(labels[rows], found, n_labels).max(axis=1)
        counts += np.isin(np.arange(n_labels), labels[rows])
    return totals / np.maximum(counts, 1)
