"""Passes of fuzzy c-means over rows in memory. Costs and shifts are in the rows' scaled units."""

import threading
from typing import NamedTuple

import numpy as np

from covey.core.row_kernels import DenseRows, Rows
from covey.core.rows import check_points, largest_magnitude, wrap_rows
from covey.core.tile import PANEL, QUAD, TILE
from covey.fuzzy.kernels import HALF_PANEL, LANES, MAX_IN_LANES, Workspace, describe_rows, move_centres, take_steps
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import WORTH_A_THREAD, map_in_threads

_MAX_PARTS = 32  # unless a part would then hold up Ctrl-C
_WORK_IN_A_CALL = 2e7


class Assignment(NamedTuple):
    labels: np.ndarray
    distances: np.ndarray  # squared, to the nearest centre
    squared_memberships: np.ndarray  # summed for each row
    memberships: np.ndarray


def pass_work(shape: tuple[int, ...], k: int) -> float:
    return 1000 + shape[0] * (5 + 0.3 * shape[1] + round_up(k, HALF_PANEL) * (1.5 + 0.06 * shape[1]))


class FuzzyRun:
    """Centres that take steps. `masses` and `costs` are each cluster's, as the last pass found them."""

    def __init__(self, rows: Rows, centres: np.ndarray, m: float, n_threads: int) -> None:
        assert isinstance(rows, DenseRows)
        check_points(centres, rows.values.shape[1])
        n, d = rows.values.shape
        self._k = k = len(centres)
        self._rows = rows
        self._m = float(m)
        self._n_threads = n_threads
        self.n_passes = 0
        self._padded = np.zeros((k + PANEL, d))
        self.centres = centres
        self._sums = aligned_zeros(len(self._padded), round_up(d, TILE) + TILE, np.float64)
        self.masses = self._sums[:k, -2]
        self.costs = self._sums[:k, -1]
        self._origin = np.zeros(round_up(d, TILE))
        self._origin[:d] = rows.origin[:d] * rows.scale
        self.pass_work = pass_work((n, d), k)
        n_parts = max(min(self.pass_work / (2 * WORTH_A_THREAD), _MAX_PARTS), self.pass_work / _WORK_IN_A_CALL, 1)
        self._starts = range(0, n, round_up(-(-n // int(n_parts)), TILE))
        self._is_one_call = len(self._starts) == 1
        self._own = threading.local()

    @property
    def centres(self) -> np.ndarray:
        return self._padded[: self._k] / self._rows.scale

    @centres.setter
    def centres(self, centres: np.ndarray) -> None:
        np.multiply(centres, self._rows.scale, out=self._padded[: self._k], dtype=np.float64)

    def _arguments(self) -> tuple[DenseRows, np.ndarray, int, float, Workspace]:
        if not hasattr(self._own, "space"):
            height, d = self._padded.shape
            lines = aligned_zeros(2 * height + TILE + d + QUAD, TILE, np.float64)
            self._own.space = Workspace(
                no_shift=np.zeros(d + QUAD, self._rows.values.dtype),
                origin=self._origin,
                tile=lines[2 * height + TILE :],
                offsets=lines[2 * height : 2 * height + TILE],
                distances=lines[:height],
                memberships=lines[height : 2 * height],
                totals=aligned_zeros(self._k * (2 + d * (d <= MAX_IN_LANES)), LANES, np.float64),
            )
        return self._rows, self._padded, self._k, self._m, self._own.space

    def _stop(self, start: int) -> int:
        return min(start + self._starts.step, self._starts.stop)

    def measure(self) -> float:
        """The cost of the centres as they stand."""

        def sum_part(start: int) -> np.ndarray:
            sums = np.zeros_like(self._sums)
            take_steps(*self._arguments(), start, self._stop(start), 0, 0.0, sums)
            return sums

        self._sums[:] = 0
        self.n_passes += 1
        for first in range(0, len(self._starts), 2 * _MAX_PARTS):
            for sums in map_in_threads(sum_part, self._starts[first : first + 2 * _MAX_PARTS], self._n_threads):
                self._sums += sums
        return float(self.costs.sum())

    def sums(self) -> np.ndarray:
        """What a step needs of these rows. It adds up over blocks that have one origin and scale."""
        self.measure()
        return self._sums

    def true_cost(self) -> float:
        return self.measure() / self._rows.scale / self._rows.scale

    def step(self, count: int, tolerance: float) -> tuple[int, bool]:
        """Take from one to `count` steps. Returns how many, and whether the last shift was within the tolerance."""
        if not self._is_one_call:
            self.measure()
            return 1, move_centres(self._padded, self._sums, self._origin, self._k) <= tolerance
        count = min(count, int(_WORK_IN_A_CALL / self.pass_work) + 1)
        n_steps, shift = take_steps(*self._arguments(), 0, self._starts.stop, count, float(tolerance), self._sums)
        self.n_passes += n_steps
        return n_steps, shift <= tolerance

    def assign(self, with_memberships: bool = False) -> Assignment:
        n = self._starts.stop
        self.n_passes += 1
        per_row = np.empty((3, n))
        memberships = np.empty((n * with_memberships, self._k))

        def assign_part(start: int) -> None:
            describe_rows(*self._arguments(), start, self._stop(start), per_row, memberships)

        map_in_threads(assign_part, self._starts, self._n_threads)
        labels = per_row[0].astype(np.int32)
        return Assignment(labels, distances=per_row[1], squared_memberships=per_row[2], memberships=memberships)


def open_run(X: np.ndarray, weights: np.ndarray | None, centres: np.ndarray, m: float, n_threads: int) -> FuzzyRun:
    """A run for measuring any rows against fitted centres."""
    magnitude = max(largest_magnitude(X), largest_magnitude(centres))
    rows = wrap_rows(X, np.ones(len(X)) if weights is None else weights, None, magnitude)
    return FuzzyRun(rows, centres, m, n_threads)
