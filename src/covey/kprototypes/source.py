"""A source whose rows hold numbers and categories, with cells missing, and its runs.

The distance to a centre is the squared one over the numbers plus `gamma` for each category that differs (Huang, 1998).
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from covey.core.mixed_columns import MixedTable
from covey.core.rows import check_points
from covey.core.sampling import scattered_rows
from covey.jit.deadline import check_deadline
from covey.jit.machine import aligned_zeros
from covey.jit.threads import CALL_WORK, map_ranges
from covey.kprototypes import kernels
from covey.kprototypes.kernels import LANES, MISSING, MixedRows, Tallies
from covey.lloyd.protocol import Steps

_MAX_COUNTS = 2**29  # 4 GB


def _tiled(columns: Sequence[np.ndarray], n: int, dtype: Any) -> np.ndarray:
    whole, rest = divmod(n, LANES)
    tiles = aligned_zeros(whole + 1, len(columns) * LANES, dtype).reshape(whole + 1, len(columns), LANES)
    for f, column in enumerate(columns):
        tiles[:whole, f] = column[: n - rest].reshape(whole, LANES)
        tiles[whole, f, :rest] = column[n - rest :]
    return tiles


class MixedSource:
    """Tiled rows. Weights are above zero, and no run has more than `max_centres`."""

    def __init__(
        self, table: MixedTable, weights: np.ndarray | None, gamma: float, max_centres: int, n_threads: int
    ) -> None:
        self.table = table
        self.shape = table.shape
        self.n_threads = n_threads
        n = table.shape[0]
        largest = max(max_centres, len(table.codes), *table.n_levels) + 1
        dtype = np.int8 if largest < 2**7 else np.int16 if largest < 2**15 else np.int32
        codes = _tiled(table.codes, n, dtype)
        n_known = (codes != MISSING).sum(axis=1, dtype=dtype)
        offsets = np.cumsum([0, *(count + 1 for count in table.n_levels)])
        numbers = _tiled(table.numbers, n, np.float64)
        weights = np.ones(n) if weights is None else weights.copy()
        self.rows = MixedRows(numbers, codes, n_known=n_known, weights=weights, offsets=offsets, gamma=float(gamma))

    @cached_property
    def overall_centre(self) -> np.ndarray:
        """The centre of all rows. It fills the missing cells of a row that becomes a centre."""
        run = MixedRun(self, np.array([[0.0] * len(self.table.numbers) + [1.0] * len(self.table.codes)]))
        run.step(1, 0.0)
        return run.centres[0]

    @cached_property
    def spread(self) -> float:
        """From interquartile ranges, so that a few huge amounts do not loosen the stopping rule."""
        samples = [np.sort(column[scattered_rows(len(column), 256)]) for column in self.table.numbers]
        samples = [sample[~np.isnan(sample)] for sample in samples]
        ranges = [x[-1 - len(x) // 4] - x[len(x) // 4] for x in samples if len(x)]
        return float(np.square(ranges).mean() / 2) if ranges else 0.0

    def pass_work(self, k: int) -> float:
        d = len(self.table.numbers)
        per_centre = 0.01 * (len(self.table.codes) + 3) * self.rows.codes.itemsize + 0.1 * d + 0.2 * (d > 0)
        return self.shape[0] * (0.3 + 0.3 * d + k * per_centre)

    @property
    def move_work(self) -> float:
        """Of taking one row from one cluster's tallies to another's."""
        return 5 + 1.2 * len(self.table.codes) + 2 * len(self.table.numbers)

    def new_tallies(self, k: int) -> Tallies:
        d = len(self.table.numbers)
        n_codes = int(self.rows.offsets[-1])
        if k * n_codes > _MAX_COUNTS:
            raise ValueError(
                f"Counting {n_codes:,} categories in {k:,} clusters needs {k * n_codes * 8e-9:.0f} GB. "
                "Drop the columns that are identifiers or free text."
            )
        sums, known = np.zeros((2, k, d))
        return Tallies(np.zeros((k, n_codes)), sums=sums, known=known, sizes=np.zeros(k), n_rows=np.zeros(k, np.int64))

    def filled(self, centres: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(centres), self.overall_centre, centres)

    def fetch(self, indices: np.ndarray) -> np.ndarray:
        """These rows as centres."""
        centres = np.empty((len(indices), self.shape[1]))
        return self.filled(centres) if kernels.copy_rows(self.rows, indices, centres) else centres


class MixedRun:
    """See `Run`. A pass over bytes costs less than keeping bounds would, so only the tallies are incremental."""

    def __init__(self, source: MixedSource, centres: np.ndarray) -> None:
        check_points(centres, source.shape[1])
        self._source = source
        self._rows = source.rows
        self.centres = np.array(centres, np.float64, order="C")
        self._modes = self.centres[:, len(source.table.numbers) :].astype(source.rows.codes.dtype)
        n_padded = source.rows.n_known.size
        self._labels = np.empty(n_padded, self._modes.dtype)
        self._distances = np.empty(n_padded)
        self._tallied = np.full(n_padded, len(centres), self._modes.dtype)
        self._pass_work = source.pass_work(len(centres))
        self._labelled = False
        self.work = 2.0 * CALL_WORK

    @cached_property
    def _tallies(self) -> Tallies:
        return self._source.new_tallies(len(self.centres))

    @property
    def sizes(self) -> np.ndarray:
        return self._tallies.sizes

    @property
    def labels(self) -> np.ndarray:
        self._label()
        return self._labels[: self._source.shape[0]].astype(np.int32)

    @property
    def distances(self) -> np.ndarray:
        """From each row to its nearest centre."""
        self._label()
        return self._distances[: self._source.shape[0]]

    def _label(self) -> None:
        def assign(start: int, stop: int) -> None:
            kernels.assign_rows(self._rows, self.centres, self._modes, start, stop, self._labels, self._distances)

        if not self._labelled:
            n = self._source.shape[0]
            map_ranges(assign, n, self._pass_work / n, self._source.n_threads)
            self._labelled = True
            self.work += CALL_WORK + self._pass_work

    def tallies(self) -> Tallies:
        """What a step needs of these rows. They add up over blocks."""
        self._update(move=False)
        return self._tallies

    def _update(self, move: bool) -> tuple[int, int, float]:
        self._label()
        n_moved, n_empty, shift = kernels.update_centres(
            self._rows, self.centres, self._modes, self._labels, self._tallied, self._tallies, move
        )
        self._labelled = shift == 0
        self.work += CALL_WORK + n_moved * self._source.move_work + 0.5 * self._tallies.counts.size
        return n_moved, n_empty, shift

    def step(self, max_steps: int, tolerance: float) -> Steps:
        n_moved, n_empty, shift = self._update(move=True)
        return Steps(1, shift <= tolerance or n_moved == 0, n_empty=n_empty)

    def relabel(self) -> int:
        return self._update(move=False)[1]

    def measure(self) -> float:
        return float(np.einsum("i,i->", self.distances, self._rows.weights))

    def farthest(self, count: int) -> np.ndarray:
        distances = self.distances
        n_best = min(len(distances), 64 * count)
        best = np.argpartition(distances, -n_best)[-n_best:]
        best = best[np.argsort(-distances[best], kind="stable")]
        rows = self._source.fetch(best[distances[best] > 0])
        return rows[np.sort(np.unique(rows, axis=0, return_index=True)[1])[:count]]

    def relocate(self, clusters: np.ndarray, centres: np.ndarray) -> None:
        self.centres[clusters] = centres
        self._modes[clusters] = centres[:, self._rows.numbers.shape[1] :]
        for tally in self._tallies:
            tally[clusters] = 0
        self._labelled = False

    def merged(self, k: int) -> np.ndarray:
        """Merge the cheapest pairs of clusters until `k` remain, and return their centres. That ends the run."""
        m = len(self.centres)
        rises = np.full(m, -np.inf)
        partners = np.full(m, -1)
        alive = np.ones(m, bool)
        at_once = 1 + 10_000_000 // (m * self._source.shape[1])  # Ctrl-C waits for a call
        for left in range(m - k, 0, -at_once):
            check_deadline()
            count = min(left, at_once)
            kernels.merge_clusters(self._rows, self.centres, self._modes, self._tallies, count, rises, partners, alive)
        self.work += 2 * CALL_WORK + 3 * m * m * self._source.shape[1] + self._tallies.counts.size
        return self.centres[alive]
