"""A source made of shards, which may be chunks of files or the blocks of a cluster."""

import functools
import itertools
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from covey.backends.shard import Shard, Tally
from covey.core.chunks import Chunk
from covey.core.rows import centres_from, check_enough, largest_magnitude
from covey.jit.threads import map_in_threads
from covey.lloyd.memory import MemorySource
from covey.lloyd.protocol import Opener, Resident, Steps

_MAX_AT_ONCE = 8  # shards in memory; further threads share them
_PILOT_ROWS = 4096
_CANDIDATES_PER_SEED = 40
_SCOUTS = 32
_MAX_ROUNDS = 5
_MAGNITUDES = 1e-100, 1e100  # shards add their squares in the user's units

Question = Callable[..., Any]
"""A method of `Shard`."""


def ask_all(shards: Sequence[Shard], n_threads: int, question: Question, *arguments: Any) -> Any:
    """Add up the answers in the order of the shards, so that the total never depends on the threads."""
    at_once = min(n_threads, _MAX_AT_ONCE, len(shards))
    early: dict[int, Any] = {}
    total, n_added, lock = None, 0, threading.Lock()

    def ask(position: int) -> None:
        nonlocal total, n_added
        answer = question(shards[position], n_threads // at_once, *arguments)
        with lock:
            early[position] = answer
            while n_added in early:
                total = early.pop(n_added) if total is None else total + early.pop(n_added)
                n_added += 1

    map_in_threads(ask, range(len(shards)), at_once)
    return total


class Shards(Protocol):
    def ask(self, question: Question, *arguments: Any) -> Any:
        """The total of all the shards' answers."""

    def new_labels(self) -> np.ndarray | None:
        """An array that every shard can write its labels to, if there can be one."""


class LocalShards:
    """Chunks that this process reads again for each pass."""

    def __init__(
        self,
        chunks: Sequence[Chunk],
        weights: np.ndarray | None,
        spherical: bool,
        n_threads: int,
        opener: Opener = MemorySource,
        keeps_labels: bool = True,
    ) -> None:
        starts = [0, *itertools.accumulate(chunk.n_rows for chunk in chunks)]
        self._n_rows, self._n_threads, self._keeps_labels = starts[-1], n_threads, keeps_labels
        self._shards = [
            Shard(chunk, start, None if weights is None else weights[start:stop], spherical, False, opener)
            for chunk, (start, stop) in zip(chunks, itertools.pairwise(starts), strict=True)
        ]

    def ask(self, question: Question, *arguments: Any) -> Any:
        return ask_all(self._shards, self._n_threads, question, *arguments)

    def new_labels(self) -> np.ndarray | None:
        return np.empty(self._n_rows, np.int32) if self._keeps_labels else None


class Sample(NamedTuple):
    """Weighted rows that stand in for all."""

    rows: np.ndarray
    weights: np.ndarray
    cost: float  # of all rows, for the centres that guided the draws


class ShardedSource:
    """See `Source`. Its units are the user's. `opener` makes samples resident."""

    def __init__(
        self,
        shards: Shards,
        shape: tuple[int, int],
        dtype: np.dtype,
        spherical: bool,
        n_threads: int,
        opener: Opener = MemorySource,
    ) -> None:
        self.shape, self.dtype, self.spherical = shape, dtype, spherical
        self._shards, self._n_threads, self._opener = shards, n_threads, opener

    @functools.cached_property
    def spread(self) -> float:
        pilot = self._sample(None, _PILOT_ROWS, 1, np.random.default_rng(0))
        source = MemorySource(pilot.rows.astype(self.dtype, copy=False), pilot.weights)
        return source.spread / source.rows.scale / source.rows.scale

    def open(self, centres: np.ndarray) -> "ShardedRun":
        return ShardedRun(self._shards, centres.astype(self.dtype), self.spherical)

    def true_cost(self, cost: float) -> float:
        return cost / 2 if self.spherical else cost

    def _sample(self, centres: np.ndarray | None, size: int, least: int, rng: np.random.Generator) -> Sample:
        share = size / self.shape[0]
        while True:
            picks = self._shards.ask(Shard.sample, centres, share, int(rng.integers(2**63)))
            if sum(len(part.rows) for part in picks) >= least or share > 3:  # by then every row is picked
                break
            share *= 8
        check_enough(len(picks), 1, self.spherical)
        _, rows, weights, costs = zip(*sorted(picks, key=lambda part: part.start), strict=True)
        sample = Sample(np.concatenate(rows), np.concatenate(weights), math.fsum(costs))
        magnitude = largest_magnitude(sample.rows)
        if magnitude and not _MAGNITUDES[0] < magnitude < _MAGNITUDES[1]:
            raise ValueError(f"The values reach {magnitude:.3g}. Rescale them: rows in chunks need 1e-100 to 1e100.")
        return sample

    def _resident(self, sample: Sample, k: int) -> Resident:
        check_enough(len(sample.rows), k, self.spherical)
        return self._opener(sample.rows, sample.weights, self.spherical, self._n_threads, None)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        sample = self._sample(None, 2 * count, count, rng)
        return self._resident(sample, 1).draw(min(count, len(sample.rows)), rng)

    def solve_on_sample(
        self,
        k: int,
        size: int,
        solve: Callable[[Resident], tuple[np.ndarray, float]],
        rng: np.random.Generator,
        out_of_time: Callable[[], bool] = lambda: False,
    ) -> tuple[np.ndarray, float]:
        """k-means|| (Bahmani and others, 2012). Return centres, and the mean squared distance that they leave.

        `solve` turns a round's candidates into k centres and their true cost.
        In each round every shard picks rows independently, favouring those far from the centres so far. Departures:
        a round takes `size` rows rather than 2k, so one is mostly enough; a row is weighted by one over its chance,
        which needs no further pass; and the first centres are a few k-means++ seeds of a small plain sample.
        """
        pilot = self._sample(None, min(size, _PILOT_ROWS), 1, rng)
        centres = self._resident(pilot, 1).seeds(min(k, _SCOUTS, len(pilot.rows)), rng)[0]
        for _ in range(_MAX_ROUNDS):
            sample = self._sample(centres, size, k, rng)
            centres, cost = solve(self._resident(sample, k))
            # A group that the sample missed holds about 1 / size of the cost that guided it. That must be negligible.
            if sample.cost <= max(size / 1000, 30) * cost or out_of_time():
                break
        return centres, cost / sample.weights.sum()

    def seeds(self, k: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        def solve(candidates: Resident) -> tuple[np.ndarray, float]:
            run = candidates.open(candidates.seeds(k, rng)[0], keep_bounds=False)
            run.label_only()
            return run.centres, candidates.true_cost(run.measure())

        size = min(_PILOT_ROWS, self.shape[0] // 8) + _CANDIDATES_PER_SEED * k
        return self.solve_on_sample(k, size, solve, rng)[0], 0.0


class ShardedRun:
    """See `Run`. Each pass is one question to every shard, and a measured pass serves until the centres move."""

    work = 0.0

    def __init__(self, shards: Shards, centres: np.ndarray, spherical: bool) -> None:
        self.centres, self.sizes, self.labels = centres, np.zeros(len(centres)), shards.new_labels()
        self._shards, self._spherical = shards, spherical
        self._cost: float | None = None

    def _tally(self, measured: bool) -> Tally:
        tally = self._shards.ask(Shard.tally, self.centres, measured, self.labels)
        self.sizes = tally.sizes
        return tally

    def step(self, max_steps: int, tolerance: float) -> Steps:
        sums, old = self._tally(measured=False).sums, self.centres
        self.centres, self._cost = centres_from(sums, self.sizes, old, self._spherical), None
        squared_shift = np.square(np.subtract(self.centres, old, dtype=np.float64)).sum()
        return Steps(1, bool(squared_shift <= tolerance), int((self.sizes == 0).sum()))

    def relabel(self) -> int:
        self.measure()
        return int((self.sizes == 0).sum())

    def measure(self) -> float:
        if self._cost is None:
            self._cost = self._tally(measured=True).cost
        return self._cost

    def farthest(self, count: int) -> np.ndarray:
        return self._shards.ask(Shard.farthest, self.centres, count).rows if count else self.centres[:0]

    def relocate(self, clusters: np.ndarray, centres: np.ndarray) -> None:
        self.centres, self._cost = self.centres.copy(), None
        self.centres[clusters] = centres
