"""K-means on any back end: Lloyd's steps as map-reduce, k-means|| on samples, and predict, transform and score."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from covey.backends.interface import Backend, Block, Sample
from covey.core.rows import ActiveRows, active_rows, centres_from, check_enough, largest_magnitude
from covey.core.sampling import N_PILOT_CENTRES
from covey.lloyd import nearest
from covey.lloyd.memory import MemorySource, farthest_indices
from covey.lloyd.protocol import Resident, ResidentRun, Source, Steps
from covey.lloyd.seeding import kmeans_parallel

_PILOT_ROWS = 4096
_FEW_ROWS = 20_000
_SAMPLE_BYTES = 256 * 2**20
_CANDIDATES_PER_SEED = 40
_MAGNITUDES = 1e-100, 1e100  # blocks add their squares in the user's units
_HEADROOM = 16  # a run's scales serve for centres this many times as large as those it was opened with
_RUN_BYTES = 60  # for each row of a cached run, beside lower bounds of up to a quarter of the row


def _on_gpu() -> Any:
    return import_module("covey.lloyd.gpu.blocks")  # it needs the `gpu` extra


def predict(rows: Backend, centres: np.ndarray, cosine: bool) -> Any:
    function = nearest.block_labels if rows.gpu is None else _on_gpu().block_labels
    return rows.map_blocks(function, centres, cosine, dtype=np.int32)


def transform(rows: Backend, centres: np.ndarray, cosine: bool) -> Any:
    function = nearest.block_distances if rows.gpu is None else _on_gpu().block_distances
    return rows.map_blocks(function, centres, cosine, dtype=rows.dtype, width=len(centres))


def cost(rows: Backend, centres: np.ndarray, cosine: bool) -> float:
    """Under `cosine` a row costs 1 - cosine, and a row of zeros costs 1."""
    return rows.map_reduce(nearest.block_cost if rows.gpu is None else _on_gpu().block_cost, centres, cosine)


def sample_size(rows: Backend, k: int, is_ample: bool = False) -> int:
    """A thousand rows for each cluster put its centre within about 0.1% of its best cost.

    An ample sample of few rows takes them all.
    """
    n, d = rows.shape
    least = _FEW_ROWS * is_ample
    return int(max(min(1000 * max(k, 250), _SAMPLE_BYTES / (d * rows.dtype.itemsize), n / 4), 40 * k, least))


def open_source(rows: Backend, k: int, cosine: bool) -> Source:
    """A source whose labels cover every row, and whose `true_cost` is the estimator's objective."""
    resident = None if rows.gpu is None else _on_gpu().resident_source(rows, k, cosine)
    return resident or ShardedSource(rows, cosine)


def _resident(block: Block, spherical: bool, far_points: np.ndarray | None = None) -> Resident:
    if block.gpu is not None:
        return _on_gpu().block_source(block, spherical)
    return MemorySource(block.X, block.weights, spherical, block.n_threads, far_points)


def _open(block: Block, centres: np.ndarray, spherical: bool, keep_bounds: bool = False) -> ResidentRun:
    return _resident(block, spherical, centres.astype(np.float64) * _HEADROOM).open(centres, keep_bounds)


def _assign(block: Block, centres: np.ndarray, spherical: bool) -> tuple[np.ndarray, np.ndarray]:
    run = _open(block._replace(weights=None), centres, spherical)
    run.label_only()
    run.measure()
    return run.labels_and_distances()


def _squared_distances(block: Block, centres: np.ndarray, spherical: bool) -> np.ndarray:
    return _assign(block, centres, spherical)[1]


def _active_rows(block: Block, spherical: bool) -> ActiveRows:
    cache = {} if block.cache is None else block.cache
    if "rows" not in cache:
        cache["rows"] = active_rows(block.X, block.weights, spherical)
    return cache["rows"]


def _labelled_run(block: Block, centres: np.ndarray, spherical: bool) -> ResidentRun:
    """A block with a cache keeps its run, whose bounds let later passes skip most rows."""
    cache = {} if block.cache is None else block.cache
    run, max_magnitude = cache.pop("run", (None, 0.0))  # if this pass fails, the next one starts afresh
    magnitude = largest_magnitude(centres)
    if run is None or run.centres.shape != centres.shape or magnitude > max_magnitude:
        run = _open(block, centres, spherical, keep_bounds=block.cache is not None)
        max_magnitude = magnitude * _HEADROOM
    else:
        run.set_centres(centres)
    run.relabel()
    cache["run"] = run, max_magnitude
    return run


@dataclass
class ClusterSums:
    sums: np.ndarray
    sizes: np.ndarray
    cost: float

    def __add__(self, other: "ClusterSums") -> "ClusterSums":
        return ClusterSums(sums=self.sums + other.sums, sizes=self.sizes + other.sizes, cost=self.cost + other.cost)


def sum_clusters(
    block: Block, centres: np.ndarray, spherical: bool, with_cost: bool, labels: np.ndarray | None
) -> ClusterSums:
    """Sum the rows by nearest centre. If `with_cost`, also find their cost, and write their part of any `labels`."""
    rows = _active_rows(block, spherical)
    total = ClusterSums(sums=np.zeros(centres.shape), sizes=np.zeros(len(centres)), cost=rows.inactive_cost)
    if len(rows.X):
        run = _labelled_run(block._replace(X=rows.X, weights=rows.weights), centres, spherical)
        total.sums, total.sizes = run.totals()
        if with_cost:
            run.measure()
            own_labels, distances = run.labels_and_distances()
            total.cost += nearest.total_cost(distances, rows.weights)
    if with_cost and labels is not None:
        if rows.X is not rows.all_rows:
            own_labels = _assign(block._replace(X=rows.all_rows), centres, spherical)[0]
        labels[block.start : block.start + len(own_labels)] = own_labels
    return total


class _Farthest:
    """Up to `count` of these rows, the farthest first."""

    def __init__(self, count: int, rows: np.ndarray, distances: np.ndarray) -> None:
        best = farthest_indices(distances, count)
        self.count = count
        self.rows = rows[best]
        self.distances = distances[best]

    def __add__(self, other: "_Farthest") -> "_Farthest":
        return _Farthest(self.count, np.r_[self.rows, other.rows], np.r_[self.distances, other.distances])


def _find_farthest(block: Block, centres: np.ndarray, spherical: bool, count: int) -> _Farthest:
    X = _active_rows(block, spherical).X
    return _Farthest(count, X, _squared_distances(block._replace(X=X), centres, spherical) if len(X) else np.empty(0))


class ShardedRun:
    """See `Run`. Each pass is one map-reduce, and a pass that finds the cost serves until the centres move."""

    work = 0.0

    def __init__(self, rows: Backend, centres: np.ndarray, spherical: bool) -> None:
        self.centres = centres
        self.sizes = np.zeros(len(centres))
        self.labels = None if rows.is_lazy else np.empty(rows.shape[0], np.int32)
        self._rows = rows
        self._spherical = spherical
        self._cost: float | None = None

    def _pass(self, with_cost: bool) -> ClusterSums:
        total = self._rows.map_reduce(sum_clusters, self.centres, self._spherical, with_cost, self.labels)
        self.sizes = total.sizes
        self._cost = total.cost if with_cost else None
        return total

    def step(self, max_steps: int, tolerance: float) -> Steps:
        old = self.centres
        total = self._pass(with_cost=False)
        self.centres = centres_from(total.sums, total.sizes, old, self._spherical)
        squared_shift = np.square(np.subtract(self.centres, old, dtype=np.float64)).sum()
        return Steps(n_steps=1, settled=bool(squared_shift <= tolerance), n_empty=int((self.sizes == 0).sum()))

    def relabel(self) -> int:
        self.measure()
        return int((self.sizes == 0).sum())

    def measure(self) -> float:
        return self._pass(with_cost=True).cost if self._cost is None else self._cost

    def farthest(self, count: int) -> np.ndarray:
        if not count:
            return self.centres[:0]
        return self._rows.map_reduce(_find_farthest, self.centres, self._spherical, count).rows

    def relocate(self, clusters: np.ndarray, centres: np.ndarray) -> None:
        self.centres = self.centres.copy()
        self.centres[clusters] = centres
        self._cost = None


class ShardedSource:
    """See `Source`. Its units are the user's."""

    def __init__(self, rows: Backend, spherical: bool) -> None:
        self.shape = n, d = rows.shape
        self.dtype = rows.dtype
        self.spherical = spherical
        self.backend = rows.persist(cache_bytes=n * ((0.25 + spherical) * d * rows.dtype.itemsize + _RUN_BYTES))

    @functools.cached_property
    def spread(self) -> float:
        pilot = self._sample(_PILOT_ROWS, 1, np.random.default_rng(0))
        source = MemorySource(pilot.X.astype(self.dtype, copy=False), pilot.weights)
        return source.spread / source.rows.scale / source.rows.scale

    def open(self, centres: np.ndarray) -> ShardedRun:
        return ShardedRun(self.backend, centres.astype(self.dtype), self.spherical)

    def true_cost(self, cost: float) -> float:
        return cost / 2 if self.spherical else cost

    def _sample(self, size: int, min_size: int, rng: np.random.Generator, far_from: np.ndarray | None = None) -> Sample:
        distances = None
        if far_from is not None:
            distances = functools.partial(_squared_distances, centres=far_from, spherical=self.spherical)
        sample = self.backend.sample(size, rng, min_size, self.spherical, distances)
        magnitude = largest_magnitude(sample.X)
        if magnitude and not _MAGNITUDES[0] < magnitude < _MAGNITUDES[1]:
            raise ValueError(f"The values reach {magnitude:.3g}. Rescale them: rows in chunks need 1e-100 to 1e100.")
        return sample

    def _source_for(self, sample: Sample, k: int) -> Resident:
        check_enough(len(sample.X), k, self.spherical)
        block = Block(X=sample.X, weights=sample.weights, n_threads=self.backend.n_threads, gpu=self.backend.gpu)
        return _resident(block, self.spherical)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        sample = self._sample(2 * count, count, rng)
        return self._source_for(sample, 1).draw(min(count, len(sample.X)), rng)

    def solve_on_sample(
        self,
        k: int,
        size: int,
        solve: Callable[[Resident], tuple[np.ndarray, float]],
        rng: np.random.Generator,
        out_of_time: Callable[[], bool] = lambda: False,
    ) -> tuple[np.ndarray, float]:
        """`kmeans_parallel` with coresets of `size` rows, which `solve` turns into k centres and their true cost.

        Return the centres, and the mean squared distance that they leave.
        """
        mean_cost = math.nan

        def one_round(centres: np.ndarray) -> tuple[np.ndarray, float, float]:
            nonlocal mean_cost
            sample = self._sample(size, k, rng, far_from=centres)
            centres, cost_after = solve(self._source_for(sample, k))
            mean_cost = cost_after / sample.weights.sum()
            return centres, sample.cost, cost_after

        centres = kmeans_parallel(self._pilot_centres(k, size, rng), one_round, size, out_of_time)
        return centres, mean_cost

    def _pilot_centres(self, k: int, size: int, rng: np.random.Generator) -> np.ndarray:
        pilot = self._sample(min(size, _PILOT_ROWS), 1, rng)
        return self._source_for(pilot, 1).seeds(min(k, N_PILOT_CENTRES, len(pilot.X)), rng)[0]

    def coreset(self, k: int, rng: np.random.Generator) -> Sample:
        """For another method to search, with k clusters. Far rows are favoured, and few rows are all taken."""
        size = sample_size(self.backend, k, is_ample=True)
        return self._sample(size, k, rng, far_from=self._pilot_centres(k, size, rng))

    def seeds(self, k: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        def solve(candidates: Resident) -> tuple[np.ndarray, float]:
            run = candidates.open(candidates.seeds(k, rng)[0], keep_bounds=False)
            run.label_only()
            return run.centres, candidates.true_cost(run.measure())

        size = min(_PILOT_ROWS, self.shape[0] // 8) + _CANDIDATES_PER_SEED * k
        return self.solve_on_sample(k, size, solve, rng)[0], 0.0
