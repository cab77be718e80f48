"""Rows under Manhattan distance: their nearest centres, and their clusters' medians."""

from typing import NamedTuple

import numpy as np

from covey.core.rows import check_points, read_only
from covey.core.tile import PANEL, QUAD, TILE
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import WORTH_A_THREAD, map_in_threads, map_ranges
from covey.kmedians.kernels import nearest_two, weighted_medians


class Assignment(NamedTuple):
    labels: np.ndarray
    distances: np.ndarray  # to the nearest centre
    next_distances: np.ndarray


def work_per_row(d: int, k: int) -> float:
    return 1 + 0.2 * d + round_up(k, PANEL) * (0.15 + 0.04 * d)


def assign(X: np.ndarray, centres: np.ndarray, n_threads: int) -> Assignment:
    """Distances are summed in float64. Ties go to the lowest number."""
    check_points(centres, X.shape[1])
    (n, d), k = X.shape, len(centres)
    values, centres = read_only(X), np.array(centres, np.float64, order="C")
    picks, no_shift = np.minimum(np.arange(round_up(k, PANEL), dtype=np.int32), k - 1), np.zeros(d + QUAD, X.dtype)
    labels, distances = np.empty(n, np.int32), np.empty((2, n))

    def fill(start: int, stop: int) -> None:
        tile = aligned_zeros(d + QUAD, TILE, np.float64)
        nearest_two(values, no_shift, centres, picks, tile, start, stop, labels, distances)

    map_ranges(fill, n, work_per_row(d, k), n_threads)
    return Assignment(labels, *distances)


class SortedColumns:
    """Each feature's order of the rows. It is found once, and then one sweep gives every cluster's median."""

    def __init__(self, X: np.ndarray, weights: np.ndarray, n_threads: int) -> None:
        self._values, self._weights = read_only(X), read_only(weights)
        self._n_threads = n_threads if X.size > 2 * WORTH_A_THREAD else 1
        self._orders = np.empty(X.shape[::-1], np.uint32)

        def sort(feature: int) -> None:
            self._orders[feature] = X[:, feature].copy().argsort()

        map_in_threads(sort, range(X.shape[1]), self._n_threads)

    def medians(self, labels: np.ndarray, sizes: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """A cluster of size zero keeps its centre."""
        medians, (n, d) = centres.astype(np.float64), self._values.shape
        at_once = 1 + 4 * WORTH_A_THREAD // n

        def sweep(start: int) -> None:
            stop, wanting = min(start + at_once, d), np.empty(len(sizes))
            weighted_medians(self._values, self._orders, labels, self._weights, sizes, start, stop, wanting, medians)

        map_in_threads(sweep, range(0, d, at_once), self._n_threads)
        return medians.astype(self._values.dtype, copy=False)
