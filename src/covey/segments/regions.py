"""Where the segments lie: their means, and how far they reach."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from covey.segments.space import Rows
from covey.tables.columns.aggregates import GROUP_ROWS, safe_mean

FAR = 1.6
"""A row is unlike its segment past this many times the distance that holds 95% of the segment's rows."""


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
