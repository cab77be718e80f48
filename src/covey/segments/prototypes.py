"""Where the segments lie: their means and reaches, and prototypes for a method that would need its rows to predict.

Each point is the mean of several rows of one cluster, so a saved model holds no row.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from covey.lloyd.nearest import nearest_labels
from covey.segments.space import Rows
from covey.tables.columns.aggregates import GROUP_ROWS, group_means, safe_mean

FAR = 1.6
"""A row is unlike its segment past this many times the distance that holds 95% of the segment's rows."""
MAX_PROTOTYPES = 2000
MAX_VALUES = 500_000
LLOYD_STEPS = 3
ENOUGH_AGREEMENT = 0.999


class Placement(NamedTuple):
    """Something about each of some rows."""

    labels: np.ndarray
    distances: np.ndarray
    outliers: np.ndarray

    @classmethod
    def empty(cls, n_rows: int) -> "Placement":
        return cls(np.empty(n_rows, np.int32), np.empty(n_rows), np.empty(n_rows, bool))

    def fill(self, rows: slice | np.ndarray, part: "Placement") -> None:
        for values, own in zip(self, part, strict=True):
            values[rows] = own


class Regions(NamedTuple):
    """Each array has an entry for each of the method's labels."""

    centres: np.ndarray
    reaches: np.ndarray
    is_segment: np.ndarray
    allows_noise: bool

    def place(self, rows: Rows, labels: np.ndarray) -> Placement:
        """A row of a cluster that is no segment is noise or, where there is no noise, goes to the nearest segment."""
        labels = np.array(labels, np.intp)
        strays = ~np.append(self.is_segment, False)[np.minimum(labels, len(self.is_segment))]
        if self.allows_noise:
            labels[strays] = -1
        elif strays.any():
            segments = np.flatnonzero(self.is_segment)
            labels[strays] = segments[cdist(rows.features[strays], self.centres[segments]).argmin(axis=1)]
        offsets = self.centres.take(labels, axis=0)
        offsets -= rows.features
        distances = np.where(labels < 0, np.nan, np.sqrt(np.einsum("ij,ij->i", offsets, offsets)))
        return Placement(labels, distances, rows.is_outlier | (labels < 0) | (distances > self.reaches[labels]))


def find_regions(
    rows: Rows, found: np.ndarray, is_segment: np.ndarray, allows_noise: bool, given: np.ndarray | None = None
) -> Regions:
    """`found` are the method's labels. Unless centres are `given`, they are the means of these rows."""
    found = found if found.max() >= 0 else np.zeros_like(found)
    is_member = np.append(is_segment, False)[found]
    centres = np.zeros((len(is_segment), rows.features.shape[1])) if given is None else given.copy()
    for label in np.unique(found[is_member]):
        members = rows.features[found == label]
        if given is None or len(members) < GROUP_ROWS:
            centres[label] = safe_mean(members, rows.features)
    regions = Regions(centres[: len(is_segment)], np.zeros(len(is_segment)), is_segment, allows_noise)
    distances = regions.place(rows, found).distances
    pooled = np.quantile(distances[is_member], 0.95)
    for label in np.flatnonzero(is_segment):
        regions.reaches[label] = np.quantile(np.r_[distances[found == label], pooled], 0.95)
    least = max(pooled, 0.25 * np.sqrt(rows.features.var(axis=0).sum()), 1e-9)
    return regions._replace(reaches=FAR * np.maximum(regions.reaches, least))


class Prototypes(NamedTuple):
    points: np.ndarray
    labels: np.ndarray
    radii: np.ndarray
    """A row is noise if it lies farther than this from its nearest prototype."""

    def predict(self, features: np.ndarray, n_threads: int) -> np.ndarray:
        nearest = nearest_labels(features, self.points, n_threads)
        if np.isinf(self.radii).all():
            return self.labels[nearest]
        is_near = np.linalg.norm(features - self.points[nearest], axis=1) <= self.radii[nearest]
        return np.where(is_near, self.labels[nearest], -1)


def fit_prototypes(
    features: np.ndarray, labels: np.ndarray, centres: np.ndarray | None, has_noise: bool, n_threads: int
) -> Prototypes:
    """The fewest prototypes that reproduce these labels, or those that come nearest. `centres` are the method's own."""
    best = None
    best_agreement = -1.0
    for points, owners, size in _candidates(features, labels, centres, has_noise, n_threads):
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
        near = [_mean_near(rows, centre) if len(rows) >= GROUP_ROWS else mean for rows, centre, mean in pairs]
        yield np.array(near), names, GROUP_ROWS
    size = max(GROUP_ROWS, len(features) // MAX_PROTOTYPES, features.size // MAX_VALUES)
    groups = [
        _quantised(rows, size, n_threads) if len(rows) >= 2 * size else mean[None]
        for rows, mean in zip(clusters, means, strict=True)
    ]
    yield np.concatenate(groups), np.repeat(names, [len(points) for points in groups]), size


def _mean_near(rows: np.ndarray, point: np.ndarray) -> np.ndarray:
    distances = np.square(rows - point).sum(axis=1)
    return rows[np.argpartition(distances, GROUP_ROWS - 1)[:GROUP_ROWS]].mean(axis=0)


def _quantised(rows: np.ndarray, size: int, n_threads: int) -> np.ndarray:
    """k-means centres that each have about `size` rows. One with too few is the mean of the rows nearest to it."""
    points = group_means(rows, size)
    for _ in range(LLOYD_STEPS):
        nearest = nearest_labels(rows, points, n_threads)
        counts = np.bincount(nearest, minlength=len(points))
        sums = np.zeros_like(points)
        np.add.at(sums, nearest, rows)
        points = np.where(counts[:, None] > 0, sums / np.maximum(counts, 1)[:, None], points)
    for place in np.flatnonzero(counts < GROUP_ROWS):
        points[place] = _mean_near(rows, points[place])
    return np.unique(points, axis=0)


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
            radii[prototypes.labels == name] = min((inside + outside) / 2, FAR * inside) + 1e-9
    return radii
