"""A source whose rows are all in memory."""

import copy
import math
from typing import Self

import numpy as np

from covey.core.rows import Matrix, fetch_rows, largest_magnitude, rewrap_rows, survey
from covey.lloyd import bounds
from covey.lloyd.run import BATCH_WORK, MemoryRun
from covey.lloyd.seeding import kmeans_plusplus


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
        self.X, self.shape, self.spherical, self.n_threads = X, X.shape, spherical, n_threads
        self.weight_unit, self.equal_weights = 1.0, weights is None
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
        twin.X, twin.shape, twin.rows = X, X.shape, rewrap_rows(self.rows, X, weights)
        twin.equal_weights = False
        return twin

    def pass_work(self, k: int) -> float:
        return bounds.rates(self.rows, self.shape[0], k).full_pass(self.shape[0], k)

    def default_work(self, k: int) -> float:
        """A share of what one classic run takes: it needs fewer steps on few rows, and cheaper ones on sparse rows."""
        n_passes = min(25, k / 2 if self.is_sparse else math.sqrt(self.shape[0]) / 2)
        return 2.5e5 + 2.5e4 * k + n_passes * self.pass_work(k) + (2 * math.sqrt(k) + k / 4) * self.rows.values.size

    def open(self, centres: np.ndarray, lasting: bool = True) -> MemoryRun:
        return MemoryRun(
            self.X, self.rows, centres, self.spherical, self.n_threads, lasting, self.weight_unit, self._batch_work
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
