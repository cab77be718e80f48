"""Fitted k-means centres applied to rows in memory, under the Euclidean or the cosine measure."""

import numpy as np

from covey.core.cosine import has_direction, unit_rows
from covey.core.rows import Matrix
from covey.lloyd import nearest


def labels_of(X: Matrix, centres: np.ndarray, cosine: bool, n_threads: int) -> np.ndarray:
    X = unit_rows(X) if cosine else X
    labels = nearest.few_labels(X, centres)
    return nearest.nearest_labels(X, centres, n_threads) if labels is None else labels


def distances_of(X: Matrix, centres: np.ndarray, cosine: bool, n_threads: int) -> np.ndarray:
    if not cosine:
        return nearest.distances_to(X, centres, n_threads)
    X = unit_rows(X)
    distances = nearest.distances_to(X, centres, n_threads) ** 2 / 2
    distances[~has_direction(X)] = 1
    return distances


def costs_of(X: Matrix, centres: np.ndarray, cosine: bool, n_threads: int) -> np.ndarray:
    """Each row's cost at its nearest centre."""
    if not cosine:
        return nearest.nearest_squared_distances(X, centres, n_threads)
    X = unit_rows(X)
    return np.where(has_direction(X), nearest.nearest_squared_distances(X, centres, n_threads) / 2, 1)


def total_cost(costs: np.ndarray, weights: np.ndarray | None) -> float:
    """A row of weight zero is absent, even if its cost is infinite."""
    return float(costs.sum() if weights is None else (costs[weights > 0] * weights[weights > 0]).sum())
