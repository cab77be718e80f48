"""Comparing two groupings of the same rows: for stability, and to keep segments' numbers across a refit."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import linear_sum_assignment

MIN_OVERLAP = 0.1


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
) -> np.ndarray:
    """For each group, its mean overlap with its best match when `n_rows` random rows are clustered afresh.

    After C. Hennig, "Cluster-wise assessment of cluster stability", 2007. `recluster` takes row numbers.
    """
    n_labels = int(labels.max()) + 1
    totals = np.zeros(n_labels)
    counts = np.zeros(n_labels)
    for _ in range(n_rounds):
        rows = np.sort(rng.choice(len(labels), n_rows, replace=False))
        totals += overlaps(labels[rows], recluster(rows), n_labels).max(axis=1)
        counts += np.isin(np.arange(n_labels), labels[rows])
    return totals / np.maximum(counts, 1)


def number_by_size(labels: np.ndarray, n_labels: int) -> np.ndarray:
    """For each label its segment's number: 0 for the largest."""
    return np.argsort(np.argsort(-np.bincount(labels[labels >= 0], minlength=n_labels), kind="stable"))


def number_as_before(labels: np.ndarray, n_labels: int, earlier: np.ndarray, first_unused: int) -> np.ndarray:
    """For each label the number of the earlier segment that it continues. New ones get unused numbers, by size."""
    shared = overlaps(labels, earlier, n_labels)
    numbers = np.full(n_labels, -1)
    for label, number in zip(*linear_sum_assignment(shared, maximize=True), strict=True):
        if shared[label, number] >= MIN_OVERLAP:
            numbers[label] = number
    new = np.flatnonzero(numbers < 0)
    numbers[new[np.argsort(number_by_size(labels, n_labels)[new])]] = first_unused + np.arange(len(new))
    return numbers
