"""Numbering the segments: by size, or as they were before a refit."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from covey.evaluation.partition import cluster_sizes
from covey.evaluation.stability import overlaps

MIN_OVERLAP = 0.1


def number_by_size(labels: np.ndarray, n_labels: int) -> np.ndarray:
    """For each label its segment's number: 0 for the largest."""
    return np.argsort(np.argsort(-cluster_sizes(labels, n_labels), kind="stable"))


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
