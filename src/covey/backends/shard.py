"""One chunk of a source that is too large to be resident, and what a pass can ask of it.

Each answer depends on the question alone, so a shard can be dropped, moved or rebuilt at any time. Answers add up
with `+`, and their size does not grow with the rows.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from covey.core.chunks import Chunk, naming_bad_rows
from covey.core.rows import ActiveRows, active_rows, largest_magnitude
from covey.core.sampling import importance_sample
from covey.lloyd.memory import MemorySource, farthest_indices
from covey.lloyd.protocol import Opener, ResidentRun

_HEADROOM = 16  # a run's scales serve for centres this many times as large as those it was opened with


@dataclass(frozen=True)
class Tally:
    sums: np.ndarray
    sizes: np.ndarray
    cost: float

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.sums + other.sums, self.sizes + other.sizes, self.cost + other.cost)


@dataclass(frozen=True)
class Farthest:
    """Up to `count` rows, the farthest first."""

    count: int
    rows: np.ndarray
    distances: np.ndarray

    @classmethod
    def among(cls, count: int, rows: np.ndarray, distances: np.ndarray) -> "Farthest":
        best = farthest_indices(distances, count)
        return cls(count, rows[best], distances[best])

    def __add__(self, other: "Farthest") -> "Farthest":
        rows, distances = np.concatenate([self.rows, other.rows]), np.concatenate([self.distances, other.distances])
        return self.among(self.count, rows, distances)


class Picks(NamedTuple):
    """A shard's part of a weighted sample."""

    start: int
    rows: np.ndarray
    weights: np.ndarray
    cost: float  # of all the shard's rows


class Shard:
    """A shard that may `keep` its rows also keeps a run's labels and bounds, so that later passes skip most rows."""

    def __init__(
        self, chunk: Chunk, start: int, weights: Any, spherical: bool, keep: bool, opener: Opener = MemorySource
    ) -> None:
        self.chunk, self.start, self._weights = chunk, start, weights
        self._spherical, self._keep, self._opener = spherical, keep, opener
        self._kept_rows: ActiveRows | None = None
        self._kept_run: tuple[ResidentRun, float] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept_rows": None, "_kept_run": None}

    def _rows(self) -> ActiveRows:
        if self._kept_rows is not None:
            return self._kept_rows
        X = self.chunk.read()
        with naming_bad_rows(X, *self.chunk.origin):
            rows = active_rows(X, self._weights, self._spherical)
        self._kept_rows = rows if self._keep else None
        return rows

    def _open(
        self, X: np.ndarray, weights: np.ndarray | None, centres: np.ndarray, n_threads: int, keep_bounds: bool = False
    ) -> ResidentRun:
        with naming_bad_rows(X, *self.chunk.origin):
            source = self._opener(X, weights, self._spherical, n_threads, centres.astype(np.float64) * _HEADROOM)
        return source.open(centres, keep_bounds)

    def _labelled(self, rows: ActiveRows, centres: np.ndarray, n_threads: int) -> ResidentRun:
        kept, self._kept_run, magnitude = self._kept_run, None, largest_magnitude(centres)
        if kept is None or kept[0].centres.shape != centres.shape or magnitude > kept[1]:
            kept = self._open(rows.X, rows.weights, centres, n_threads, self._keep), magnitude * _HEADROOM
        else:
            kept[0].set_centres(centres)
        kept[0].relabel()
        self._kept_run = kept if self._keep else None
        return kept[0]

    def _nearest(self, X: np.ndarray, centres: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        run = self._open(X, None, centres, n_threads)
        run.label_only()
        run.measure()
        return run.labels_and_distances()

    def tally(self, n_threads: int, centres: np.ndarray, measured: bool, labels: np.ndarray | None) -> Tally:
        """Sum the rows by nearest centre. If `measured`, find their cost, and write their part of any `labels`."""
        rows, cost = self._rows(), 0.0
        sums, sizes = np.zeros(centres.shape), np.zeros(len(centres))
        if len(rows.X):
            run = self._labelled(rows, centres, n_threads)
            sums, sizes = run.totals()
        if not measured:
            return Tally(sums, sizes, math.nan)
        if len(rows.X):
            run.measure()
            own_labels, distances = run.labels_and_distances()
            cost = float(distances.sum() if rows.weights is None else (distances * rows.weights).sum())
        if labels is not None and len(rows.all_rows):
            if rows.X is not rows.all_rows:
                own_labels = self._nearest(rows.all_rows, centres, n_threads)[0]
            labels[self.start : self.start + len(own_labels)] = own_labels
        return Tally(sums, sizes, cost + rows.inactive_cost)

    def farthest(self, n_threads: int, centres: np.ndarray, count: int) -> Farthest:
        X = self._rows().X
        return Farthest.among(count, X, self._nearest(X, centres, n_threads)[1] if len(X) else np.empty(0))

    def sample(self, n_threads: int, centres: np.ndarray | None, share: float, seed: int) -> list[Picks]:
        """Pick about this share of the rows, favouring those far from any `centres`."""
        X, weights = self._rows()[:2]
        if not len(X):
            return []
        weights = np.ones(len(X)) if weights is None else weights
        distances = None if centres is None else self._nearest(X, centres, n_threads)[1]
        rng = np.random.default_rng([seed, self.start])
        picked, shares = importance_sample(weights, distances, share * self.chunk.n_rows, rng)
        rows = X[picked]
        with naming_bad_rows(X, *self.chunk.origin):
            largest_magnitude(rows)
        return [Picks(self.start, rows, shares, math.inf if distances is None else float((weights * distances).sum()))]
