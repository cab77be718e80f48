"""Prototypes: points that label rows as a method did, where the method would need its stored rows for that.

Each is the mean of several rows of one cluster, so a saved model holds no row.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from covey.centres.rows import label_means
from covey.core.rows import distinct_points
from covey.lloyd.nearest import nearest_labels
from covey.tables.columns.aggregates import GROUP_ROWS, group_means, safe_mean

MAX_PROTOTYPES = 2000
FEW_PROTOTYPES = 100
MAX_VALUES = 500_000
LLOYD_STEPS = 3
ENOUGH_AGREEMENT = 0.999
MAX_REACH = 1.6
"""A radius is at most this many times the distance to the last row within it."""


class Prototypes(NamedTuple):
    points: np.ndarray
    labels: np.ndarray
    radii: np.ndarray
    """A row is noise if it lies farther than this from its nearest prototype."""
    matrix: np.ndarray | None = None
    """Rows are multiplied by this first."""

    def only(self, is_kept: np.ndarray) -> "Prototypes":
        return self._replace(points=self.points[is_kept], labels=self.labels[is_kept], radii=self.radii[is_kept])

    def predict(self, features: np.ndarray, n_threads: int) -> np.ndarray:
        features = features if self.matrix is None else features @ self.matrix
        nearest = nearest_labels(features, self.points, n_threads)
        if np.isinf(self.radii).all():
            return self.labels[nearest]
        is_near = np.linalg.norm(features - self.points[nearest], axis=1) <= self.radii[nearest]
        return np.where(is_near, self.labels[nearest], -1)


def fit_prototypes(
    features: np.ndarray,
    labels: np.ndarray,
    centres: np.ndarray | None,
    has_noise: bool,
    n_threads: int,
    is_unit: bool = False,
) -> Prototypes:
    """The fewest prototypes that reproduce these labels, or those that come nearest. `centres` are the method's own.

    With `is_unit` they have unit length, so that a row's direction alone decides its label.
    """
    best = None
    best_agreement = -1.0
    for points, owners, size in _candidates(features, labels, centres, has_noise, n_threads):
        if is_unit:
            points = points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)
        prototypes = Prototypes(points, owners, np.full(len(points), np.inf))
        if has_noise:
            prototypes = prototypes._replace(radii=_radii(prototypes, features, labels, size, n_threads))
        agreement = np.mean(prototypes.predict(features, n_threads) == labels)
        if agreement > best_agreement:
            best = prototypes
            best_agreement = agreement
        if agreement >= ENOUGH_AGREEMENT:
            break
    assert best is not None
    return best


def _candidates(
    features: np.ndarray, labels: np.ndarray, centres: np.ndarray | None, has_noise: bool, n_threads: int
) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
    """Prototypes with their labels, and about how many rows each stands for."""
    names = np.unique(labels[labels >= 0])
    clusters = [features[labels == name] for name in names]
    means = [safe_mean(cluster, features) for cluster in clusters]
    if not has_noise:
        yield np.array(means), names, len(features)
    if not has_noise and centres is not None:
        pairs = zip(clusters, centres[names], means, strict=True)
        near = [_means_near(rows, centre[None])[0] if len(rows) >= GROUP_ROWS else mean for rows, centre, mean in pairs]
        yield np.array(near), names, GROUP_ROWS
    finest = max(GROUP_ROWS, len(features) // MAX_PROTOTYPES, features.size // MAX_VALUES)
    coarse = len(features) // FEW_PROTOTYPES
    for size in [coarse] * (coarse > 3 * finest and not has_noise) + [finest]:
        groups = [
            _quantised(rows, size, n_threads) if len(rows) >= 2 * size else mean[None]
            for rows, mean in zip(clusters, means, strict=True)
        ]
        yield np.concatenate(groups), np.repeat(names, [len(points) for points in groups]), size


def _means_near(rows: np.ndarray, points: np.ndarray) -> np.ndarray:
    nearest = [np.argpartition(cdist([point], rows)[0], GROUP_ROWS - 1)[:GROUP_ROWS] for point in points]
    return rows[np.array(nearest, np.intp).reshape(-1, GROUP_ROWS)].mean(axis=1)


def _quantised(rows: np.ndarray, size: int, n_threads: int) -> np.ndarray:
    """k-means centres that each have about `size` rows. One with too few is the mean of the rows nearest to it."""
    points = group_means(rows, size)
    for _ in range(LLOYD_STEPS):
        nearest = nearest_labels(rows, points, n_threads)
        counts = np.bincount(nearest, minlength=len(points))
        points = np.where(counts[:, None] > 0, label_means(rows, np.ones(len(rows)), nearest, len(points)), points)
    points[counts < GROUP_ROWS] = _means_near(rows, points[counts < GROUP_ROWS])
    return distinct_points(points)


def _radii(prototypes: Prototypes, features: np.ndarray, labels: np.ndarray, size: int, n_threads: int) -> np.ndarray:
    """For each cluster, the radius round its prototypes that best parts its rows from noise."""
    nearest = nearest_labels(features, prototypes.points, n_threads)
    distances = np.linalg.norm(features - prototypes.points[nearest], axis=1)
    # A row has pulled its own prototype towards it, which a new row will not have done.
    distances[labels >= 0] *= size / (size - 1)
    radii = np.zeros(len(prototypes.points))
    for name in np.unique(prototypes.labels):
        rows = np.flatnonzero(prototypes.labels[nearest] == name)
        rows = rows[np.argsort(distances[rows], kind="stable")]
        if len(rows):
            last = int(np.cumsum(np.where(labels[rows] < 0, -1, 1)).argmax())
            inside = distances[rows[last]]
            outside = distances[rows[last + 1]] if last + 1 < len(rows) else np.inf
            radii[prototypes.labels == name] = min((inside + outside) / 2, MAX_REACH * inside) + 1e-9
    return radii
