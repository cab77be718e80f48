"""Weighted samples that stand in for many rows (after Bachem, Lucic and Krause, 2018)."""

import numpy as np


def pick_rows(
    weights: np.ndarray, distances: np.ndarray | None, size: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """About `size` row numbers, and weights with which they stand in for all.

    Equal parts of the sample go by count, by weight and by weighted distance, so no heavy row or far group is lost.
    """
    chances, n_parts = weights / weights.sum(), 2
    if distances is not None and (mean_distance := np.einsum("i,i->", chances, distances)) > 0:
        masses = chances * distances
        masses /= mean_distance
        chances += masses
        n_parts += 1
    chances += 1 / len(weights)
    chances *= size / n_parts
    picked = np.flatnonzero(rng.random(len(weights)) < chances)
    return picked, weights[picked] / np.minimum(chances[picked], 1)


def pick_across_clusters(
    weights: np.ndarray, labels: np.ndarray, distances: np.ndarray, size: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """As `pick_rows`, but the rows of small clusters are favoured as much as far rows."""
    shares = weights / weights.max()
    masses = np.bincount(labels, shares)
    cost = np.einsum("i,i->", shares, distances) or 1
    return pick_rows(weights, distances / cost + 1 / (np.count_nonzero(masses) * masses[labels]), size, rng)
