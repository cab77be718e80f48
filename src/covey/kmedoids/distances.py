"""Where k-medoids gets its distances: from a stored matrix, or computed when they are needed."""

from typing import NamedTuple

import numpy as np

from covey.core.rows import read_only
from covey.distances.metric import Metric
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import map_in_threads
from covey.kmedoids.kernels import FIRST, LABEL, LANES, Medoids, assign_rows

BLOCK_VALUES = 2**18  # distances that a thread holds at once
_FLOAT32_MAGNITUDES = 2.0**-20, 2.0**40


class StoredDistances(NamedTuple):
    """Line j of the matrix holds the distances of all rows to row j."""

    matrix: np.ndarray

    @property
    def n_rows(self) -> int:
        return len(self.matrix)

    def lines(self, rows: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        """A matrix that has the lines of these rows, and where they are in it."""
        return self.matrix, rows

    def nearest(self, rows: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's label among these, and its distance."""
        return _nearest_line(self.matrix, rows)

    def rows_at(self, centres: np.ndarray, candidates: np.ndarray, n_threads: int) -> np.ndarray:
        """The candidate that is nearest to each given centre."""
        return candidates[self.matrix[np.ix_(candidates, centres)].argmin(axis=0)]


class LazyDistances(NamedTuple):
    """Computes the distances between the points each time that they are asked for."""

    metric: Metric
    points: np.ndarray
    dtype: type
    sample: np.ndarray | None = None  # the points that a line holds the distances to, if not all

    @property
    def n_rows(self) -> int:
        return len(self.points)

    @property
    def work_per_pair(self) -> float:
        return self.metric.work_per_pair(self.points.shape[1]) * self.points.itemsize / 16

    def lines(self, rows: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        sample = self.points if self.sample is None else self.sample
        return read_only(self.metric.between(self.points[rows], sample, n_threads, self.dtype)), np.arange(len(rows))

    def nearest(self, rows: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        return nearest(self.metric, self.points[rows], self.points, n_threads)

    def rows_at(self, centres: np.ndarray, candidates: np.ndarray, n_threads: int) -> np.ndarray:
        return nearest(self.metric, self.points, centres, n_threads)[0].astype(np.intp)  # all are candidates

    def against(self, rows: np.ndarray) -> "LazyDistances":
        return self._replace(sample=self.points[rows])

    def take(self, rows: np.ndarray) -> "LazyDistances":
        return self._replace(points=self.points[rows])

    def stored(self, n_threads: int) -> StoredDistances:
        return StoredDistances(read_only(self.metric.among(self.points, n_threads, self.dtype)))


Distances = StoredDistances | LazyDistances


def lazy_distances(metric: Metric, points: np.ndarray) -> LazyDistances:
    """Distances are rounded to float32 once they are found, where that loses nothing but their eighth digit."""
    magnitude = max(np.fmax.reduce(points, axis=None), -np.fmin.reduce(points, axis=None))
    fits = metric.is_compiled and _FLOAT32_MAGNITUDES[0] < magnitude < _FLOAT32_MAGNITUDES[1]
    return LazyDistances(metric, points, np.float32 if fits else np.float64)


def assign_to_medoids(matrix: np.ndarray, lines: np.ndarray, weights: np.ndarray, k: int) -> tuple[Medoids, float]:
    """Assign the rows to these lines, drop the least useful lines until k are left, and return the state and cost."""
    near = aligned_zeros(4, round_up(len(weights), 2 * LANES), matrix.dtype)
    losses = np.empty(len(lines))
    medoids = Medoids(lines=lines.astype(np.intp), near=near, weights=read_only(weights), removal_losses=losses)
    return medoids, assign_rows(matrix, medoids, k)


def _nearest_line(matrix: np.ndarray, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's label among these lines, the first of equals, and its distance in float64."""
    n = matrix.shape[1]
    near = assign_to_medoids(read_only(matrix), lines, np.ones(n), len(lines))[0].near
    return near[LABEL, :n].astype(np.int32), near[FIRST, :n].astype(np.float64)


def nearest(metric: Metric, centres: np.ndarray, points: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest centre and its distance, in float64 throughout."""
    size = round_up(BLOCK_VALUES // max(len(centres), points.shape[1]) + 1, LANES)
    lines = np.arange(len(centres))

    def for_block(start: int) -> tuple[np.ndarray, np.ndarray]:
        return _nearest_line(metric.between(centres, points[start : start + size]), lines)

    blocks = map_in_threads(for_block, range(0, len(points), size), metric.usable_threads(n_threads))
    labels, distances = map(np.concatenate, zip(*blocks, strict=True))
    return labels, distances
