"""Lloyd's algorithm on rows in memory: a source, and the runs that it opens."""

import copy
import math
from typing import Any, Self

import numpy as np

from covey.core.row_kernels import LANES, Rows
from covey.core.rows import Matrix, check_points, fetch_rows, largest_magnitude, rewrap_rows, survey
from covey.core.sampling import capped, draw_indices, draw_rows, systematic_quantiles
from covey.core.tile import PANEL, TILE
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import BATCH_WORK, CALL_WORK, WORTH_A_THREAD, map_ranges, run_together
from covey.lloyd import bounds, step_kernels
from covey.lloyd.cluster_kernels import TALLY, Clusters, Members, measure_rows
from covey.lloyd.hamerly_kernels import HamerlyBounds
from covey.lloyd.hartigan_kernels import move_rows
from covey.lloyd.protocol import Steps
from covey.lloyd.seeding import kmeans_plusplus

_CHUNK_WORK = 8_000, 4_000_000


class MemoryRun:
    """See `ResidentRun`."""

    def __init__(
        self,
        X: Matrix,
        rows: Rows,
        centres: np.ndarray,
        spherical: bool,
        n_threads: int,
        keep_bounds: bool = True,
        weight_unit: float = 1.0,
        batch_work: float = BATCH_WORK,
    ) -> None:
        check_points(centres, X.shape[1])
        n = X.shape[0]
        k, d = centres.shape
        self._X = X
        self._rows = rows
        self._spherical = spherical
        self._weight_unit = weight_unit
        self._batch_work = batch_work
        self.centres = centres.astype(X.dtype, order="C")
        self.work = 3.0 * CALL_WORK
        sums = aligned_zeros(k, round_up(d, LANES), np.float64)
        self._clusters = Clusters(centres=self.centres, sums=sums, tally=np.zeros(k, TALLY))
        runners_up, moved, previous = np.empty((3, n), np.uint32)
        labels = np.empty(n, np.uint32)
        self._members = Members(labels=labels, runners_up=runners_up, upper=np.empty(n), moved=moved, previous=previous)
        labels.fill(k)
        self._members.upper.fill(np.inf)

        self._rates = bounds.rates(rows, n, k)
        self._exact_work = 2 + 0.15 * rows.values.size / n
        self._pass_work = self._rates.full_pass(n, k)
        chunk_work = min(max(self._pass_work / (8 * n_threads), _CHUNK_WORK[0]), _CHUNK_WORK[1])
        # This size orders the sums, so the threads must not change it.
        pruning_size = bounds.pruning_chunk_size(rows, n, k) if keep_bounds else 0
        self._chunk_size = pruning_size or round_up(min(int(n * chunk_work / self._pass_work) + 1, 16_384), TILE)
        n_chunks = -(-n // self._chunk_size)
        self._n_threads = min(n_threads, -(-n_chunks // 4))
        self._counters = np.zeros(step_kernels.CHUNK_MOVES + n_chunks, np.int64)
        self._packed = False

        self._bounds: step_kernels.Bounds
        self._scratch: list[Any] = [None] * self._n_threads
        if bounds.suits_hamerly(rows, k):
            self._bounds = bounds.hamerly_bounds(rows, self.centres, pruning_size > 0)
            self._scratch = [np.empty(k + TILE + pruning_size, np.uint32) for _ in self._scratch]
        elif bounds.suits_sparse(rows, k):
            self._bounds = bounds.sparse_bounds(k, d)
        else:
            self._bounds = bounds.elkan_bounds(rows, n, self.centres, keep_bounds)
            self._scratch = [bounds.scratch_for(rows, n, k, d) for _ in self._scratch]

    @property
    def sizes(self) -> np.ndarray:
        return self._clusters.tally["weight"]

    @property
    def labels(self) -> np.ndarray:
        return self._members.labels.view(np.int32)

    @property
    def _prunes(self) -> bool:
        return isinstance(self._bounds, HamerlyBounds) and len(self._bounds.pruning.gaps) > 0

    def _run_steps(self, action: int, max_steps: int, tolerance: float) -> Steps:
        k, d = self.centres.shape
        n = len(self._members.labels)
        counters = self._counters
        n_threads = self._n_threads if self._pass_work * max_steps > WORTH_A_THREAD else 1
        n_parts = min(k, n_threads)
        counters.fill(0)
        counters[step_kernels.OPENED] = n_parts
        counters[step_kernels.PACKED] = self._packed
        tickets = n_parts * (max_steps + 1) + int(n_threads * BATCH_WORK / self._pass_work * n / self._chunk_size)
        last_ticket = 0
        is_first = not self._packed

        def work(worker: int) -> None:
            step_kernels.run_steps(
                self._rows,
                self._bounds,
                self._clusters,
                self._members,
                self._scratch[worker],
                counters,
                self._chunk_size,
                n_parts,
                action,
                max_steps,
                tolerance,
                last_ticket,
            )

        while not counters[step_kernels.FINISHED]:
            last_ticket += tickets
            run_together(work, n_threads)
        self._packed = True

        n_steps, settled, n_empty, n_rows, n_pairs, n_moved = counters[
            step_kernels.STEPS : step_kernels.PACKED
        ].tolist()
        self.work += CALL_WORK + n_steps * (n * self._rates.scan + k * (8 + 0.4 * d)) + n_moved * 2 * self._exact_work
        self.work += n_rows * self._rates.row + n_pairs * self._rates.pair
        if self._prunes and isinstance(self._bounds, HamerlyBounds):
            pruning_work = (n_rows - n * is_first) * bounds.PRUNING_WORK
            self.work += pruning_work
            if pruning_work > (n_rows * round_up(k, PANEL) - n_pairs) * self._rates.pair:
                self._bounds = self._bounds._replace(pruning=bounds.NO_PRUNING)
        return Steps(n_steps=n_steps, settled=bool(settled), n_empty=n_empty)

    def step(self, max_steps: int, tolerance: float) -> Steps:
        action = step_kernels.MOVE_ON_SPHERE if self._spherical else step_kernels.MOVE
        if self._prunes and not self._packed:
            max_steps = min(max_steps, 2)  # the second step shows whether pruning pays
        return self._run_steps(action, min(max_steps, int(self._batch_work / self._pass_work) + 1), float(tolerance))

    def relabel(self) -> int:
        return self._run_steps(step_kernels.SUM, 1, 0.0).n_empty

    def label_only(self) -> None:
        if isinstance(self._bounds, HamerlyBounds):
            self._bounds = self._bounds._replace(labels_only=True, pruning=bounds.NO_PRUNING)
        self._run_steps(step_kernels.LABEL, 1, 0.0)

    def move_rows(self) -> int:
        squared_sums = np.empty(len(self.centres))
        n = len(self._members.labels)
        size = int(BATCH_WORK / (8 * self._exact_work)) + 1
        n_moves = 0
        for start in range(0, n, size):
            stop = min(start + size, n)
            moves, tries = move_rows(
                self._rows, self._clusters, self._members, squared_sums, self._spherical, start, stop
            )
            self.work += CALL_WORK + (tries + moves) * (3 + 2 * self._exact_work) + 0.15 * self.centres.size
            n_moves += moves
        return n_moves

    def measure(self) -> float:
        labels = self._members.labels
        if labels.max() >= len(self.centres):  # the kernel would look past the last centre
            raise ValueError("A row has no finite distance to any centre. Rescale the input, or the starting centres.")
        self.squared_distances = distances = np.empty(len(labels))
        self.work += CALL_WORK + len(labels) * self._exact_work

        def measure_range(start: int, stop: int) -> float:
            return measure_rows(self._rows, self._clusters, labels, start, stop, distances)

        return sum(map_ranges(measure_range, len(labels), self._exact_work, self._n_threads))

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        self.work += CALL_WORK + 0.4 * len(self.squared_distances) + 30 * count
        return fetch_rows(self._X, draw_indices(self._rows.weights, self.squared_distances, count, rng))

    def draw_apart(self, count: int, rng: np.random.Generator) -> np.ndarray:
        weights = self._rows.weights
        distances = self.squared_distances
        masses, n_cappings = capped(weights * distances, count)
        self.work += n_cappings * (CALL_WORK + 0.7 * len(masses))
        scores = np.divide(masses, weights, out=masses)
        indices = np.empty(count, np.intp)
        draw_rows(weights, scores, systematic_quantiles(count, rng), indices)
        return fetch_rows(self._X, np.unique(indices))

    def farthest(self, count: int) -> np.ndarray:
        return fetch_rows(self._X, farthest_indices(self.squared_distances, count))

    def relocate(self, clusters: np.ndarray, centres: np.ndarray) -> None:
        self.centres[clusters] = centres
        self._clusters.tally["changed"][clusters] = 0
        self._members.upper.fill(np.inf)
        self._packed = False

    def set_centres(self, centres: np.ndarray) -> None:
        shifts = np.subtract(centres, self.centres, dtype=np.float64) * self._rows.scale
        squared_shifts = np.maximum(np.square(shifts).sum(axis=1), np.finfo(float).tiny)
        self._clusters.tally["squared_shift"] = squared_shifts * shifts.any(axis=1)
        self.centres[:] = centres

    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        d = self.centres.shape[1]
        sizes = self.sizes
        sums = self._clusters.sums[:, :d] / self._rows.scale + sizes[:, None] * self._rows.origin[:d]
        return sums * self._weight_unit, sizes * self._weight_unit

    def labels_and_distances(self) -> tuple[np.ndarray, np.ndarray]:
        scale = self._rows.scale
        with np.errstate(over="ignore"):
            return self.labels, self.squared_distances if scale == 1 else self.squared_distances / scale / scale


def farthest_indices(distances: np.ndarray, count: int) -> np.ndarray:
    """Of the `count` largest distances above zero. Equal rows are equally far, so each distance counts once."""
    best = np.arange(len(distances))
    if 0 < (n_lesser := len(distances) - 64 * count) < len(distances):
        best = np.argpartition(distances, n_lesser)[n_lesser:]
    best = best[np.unique(-distances[best], return_index=True)[1][:count]]
    return best[distances[best] > 0]


class MemorySource:
    """See `Resident`. Weights are above zero.

    `far_points` are given centres, which may lie outside the range of the rows.
    """

    def __init__(
        self,
        X: Matrix,
        weights: np.ndarray | None = None,
        spherical: bool = False,
        n_threads: int = 1,
        far_points: np.ndarray | None = None,
    ) -> None:
        self.X = X
        self.shape = X.shape
        self.spherical = spherical
        self.n_threads = n_threads
        self.weight_unit = 1.0
        self.equal_weights = weights is None
        self._batch_work: float = BATCH_WORK
        if weights is None:
            weights = np.ones(X.shape[0])
        elif not 1e-6 < weights.max() < 1e6:
            self.weight_unit = 2.0 ** (np.frexp(weights.max())[1] - 1)
            weights = weights / self.weight_unit
        reach = 0.0 if far_points is None else largest_magnitude(far_points)
        self.rows, self.spread = survey(X, weights, not spherical, reach, n_threads)

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.X, np.ndarray)

    def with_threads(self, n_threads: int) -> Self:
        twin = copy.copy(self)
        twin.n_threads = n_threads
        return twin

    def with_batches(self, work: float) -> Self:
        """Its runs return from their steps after this much work, if that is sooner than usual."""
        twin = copy.copy(self)
        twin._batch_work = min(work, BATCH_WORK)
        return twin

    def subset(self, X: Matrix, weights: np.ndarray) -> "MemorySource":
        twin = copy.copy(self)
        twin.X = X
        twin.shape = X.shape
        twin.rows = rewrap_rows(self.rows, X, weights)
        twin.equal_weights = False
        return twin

    def pass_work(self, k: int) -> float:
        return bounds.rates(self.rows, self.shape[0], k).full_pass(self.shape[0], k)

    def default_work(self, k: int) -> float:
        """A share of what one classic run takes: it needs fewer steps on few rows, and cheaper ones on sparse rows."""
        n_passes = min(25, k / 2 if self.is_sparse else math.sqrt(self.shape[0]) / 2)
        return 2.5e5 + 2.5e4 * k + n_passes * self.pass_work(k) + (2 * math.sqrt(k) + k / 4) * self.rows.values.size

    def open(self, centres: np.ndarray, keep_bounds: bool = True) -> MemoryRun:
        return MemoryRun(
            self.X, self.rows, centres, self.spherical, self.n_threads, keep_bounds, self.weight_unit, self._batch_work
        )

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if self.equal_weights:
            return fetch_rows(self.X, rng.choice(self.shape[0], count, replace=False))
        waits = rng.standard_exponential(self.shape[0]) / self.rows.weights  # the first to arrive are a weighted sample
        return fetch_rows(self.X, np.sort(np.argpartition(waits, count - 1)[:count]))

    def seeds(self, k: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        return kmeans_plusplus(self, k, rng)

    def true_cost(self, cost: float) -> float:
        return cost / self.rows.scale / self.rows.scale * float(self.weight_unit)
