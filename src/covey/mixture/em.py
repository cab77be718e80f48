"""Passes of a Gaussian mixture over rows in memory, and the climb that repeats them."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from covey.core.row_kernels import LANES
from covey.core.rows import read_only
from covey.core.tile import QUAD, TILE
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import WORTH_A_THREAD, map_in_threads, run_together
from covey.mixture.e_step_kernels import MOST_NARROW_FEATURES, Components, Verdicts, Workspace, expect
from covey.mixture.m_step_kernels import Mixture, arrange, factorise, maximise
from covey.mixture.parameters import has_matrices

RANGES = {4: (1e-12, 1e15), 8: (1e-140, 1e140)}  # by item size: the least scale and largest value whose squares fit
_MOST_STRANDS, _LEAST_STRAND_ROWS, _STRAND_BYTES = 64, 1024, 2**28
_LONGEST_CALL = 100_000_000  # Ctrl-C waits for this much work
_BLOCK = 256  # rows whose shares are held at once
_NO_LABELS = np.empty(0, np.int32)
_SINGULAR = (
    "A component's covariance is singular, as when it holds one row, or a column is constant or follows from others. "
    "Leave reg_covar at 'auto', raise it, or use fewer components."
)


class SingularCovariance(ValueError):
    pass


def work_per_row(X: np.ndarray, k: int, covariance_type: str) -> float:
    d = X.shape[1]
    return 2 + 0.2 * d + k * X.itemsize * (0.12 + d * (0.008 + 0.0016 * d * has_matrices(covariance_type)))


def _zeros(dtype: np.dtype | type, *shape: int) -> np.ndarray:
    return aligned_zeros(math.prod(shape[:-1]), shape[-1], dtype).reshape(shape)


class Passes:
    """The memory for passes of k components over these rows. Weights are at most 1.

    The rows are divided into strands that depend on the data alone. Each has its own sums, which are added in order.
    """

    def __init__(self, X: np.ndarray, weights: np.ndarray, k: int, covariance_type: str, n_threads: int) -> None:
        (n, d), dtype, is_full = X.shape, X.dtype, has_matrices(covariance_type)
        self._X, self._weights, self._total = read_only(X), read_only(weights), float(weights.sum())
        self._pooled, self._is_narrow = covariance_type in ("tied", "spherical"), d <= MOST_NARROW_FEATURES
        self._shape = k, d if is_full else 1, d
        padded, width = round_up(d, QUAD), round_up(d, LANES if self._is_narrow else TILE)
        depth = padded if is_full else 1
        factors = _zeros(dtype, k, depth, padded)
        self._parts = Components(_zeros(dtype, k, width), factors, _zeros(dtype, k, padded), np.zeros(k, dtype))
        self._no_verdicts = Verdicts(np.empty(0, np.int64), np.empty(0), np.empty((0, k), dtype))

        row_work = work_per_row(X, k, covariance_type)
        self.work = n * row_work
        affordable = min(self.work / WORTH_A_THREAD, n / _LEAST_STRAND_ROWS, _STRAND_BYTES / (8 * k * depth * width))
        n_strands = 2 ** int(math.log2(min(max(affordable, 1 + (self.work > _LONGEST_CALL)), _MOST_STRANDS)))
        self._sums_shape = n_strands, k, 1 + depth, width
        self._sizes, self._sums = np.empty((n_strands, 0)), np.empty((n_strands, 0, 1 + depth, width))
        length, step = round_up(-(-n // n_strands), TILE), round_up(int(_LONGEST_CALL / row_work) + 1, TILE)
        self._rounds = [
            [(min(top + at, n), min(top + min(at + step, length), n)) for top in range(0, n_strands * length, length)]
            for at in range(0, length, step)
        ]
        self._n_threads = n_threads
        self._spaces = [self._workspace(is_full) for _ in range(min(n_threads, n_strands))]

    def _workspace(self, is_full: bool) -> Workspace:
        (k, _, d), dtype = self._shape, self._X.dtype
        block = min(_BLOCK if self._is_narrow else 4 * _BLOCK, round_up(len(self._X), TILE))
        padded, n_tiles = round_up(d, QUAD), block // TILE
        lines = (-(-d // TILE), max(block, d) + 1) if is_full and not self._is_narrow else (1, max(n_tiles, d))
        return Workspace(
            np.zeros(padded, dtype),
            _zeros(dtype, n_tiles if self._is_narrow else 1, padded, TILE),
            _zeros(dtype, k, block + TILE // 2),  # lines a power of two apart would crowd into a few cache sets
            _zeros(dtype, *lines, TILE),
            _zeros(dtype, *lines, TILE),
            np.empty(block, np.uint32),
        )

    def _pass(self, labels: np.ndarray, verdicts: Verdicts) -> float:
        inputs: tuple[np.ndarray, np.ndarray, Components, np.ndarray] = self._X, self._weights, self._parts, labels
        if len(self._sizes) == 1:
            sizes, sums = self._sizes[0], self._sums[0]
            return expect(*inputs, self._spaces[0], 0, len(self._X), sizes, sums, verdicts) / self._total
        likelihoods = [0.0] * len(self._sizes)

        def work(worker: int) -> None:
            while (strand := next(turns)) < len(ranges):
                (start, stop), outputs = ranges[strand], (self._sizes[strand], self._sums[strand], verdicts)
                likelihoods[strand] += expect(*inputs, self._spaces[worker], start, stop, *outputs)

        for ranges in self._rounds:  # noqa: B007
            turns = itertools.count()
            run_together(work, len(self._spaces))
        return sum(likelihoods) / self._total

    def judge(self, mixture: Mixture, with_shares: bool = False) -> Verdicts:
        """Each row's likeliest component and log density, and if asked its shares of its weight."""
        n = len(self._X)
        verdicts = Verdicts(
            np.empty(n, np.int64), np.empty(n), np.empty((n * with_shares, self._shape[0]), self._X.dtype)
        )
        self._sizes = self._sizes[:, :0].copy()
        arrange(mixture, self._parts)
        self._pass(_NO_LABELS, verdicts)
        return verdicts

    def _estimate(self, labels: np.ndarray, floors: np.ndarray, mixture: Mixture) -> float:
        if not self._sizes.size:
            self._sizes, self._sums = np.zeros(self._sums_shape[:2]), _zeros(np.float64, *self._sums_shape)
        likelihood = self._pass(labels, self._no_verdicts)
        maximise(self._sizes, self._sums, self._parts.anchors, floors, self._pooled, mixture)
        self.factorise(mixture, may_lift=bool(floors[0]))
        return likelihood

    def factorise(self, mixture: Mixture, may_lift: bool = True) -> None:
        """Set the mixture's factors from its covariances."""
        k, depth, d = self._shape
        rounding = 2e-7 if self._X.itemsize == 4 else 1e-14
        if depth * depth * d < 20 * WORTH_A_THREAD / k:
            succeeded = factorise(mixture, rounding, may_lift, 0, k)
        else:
            succeeded = all(
                map_in_threads(lambda j: factorise(mixture, rounding, may_lift, j, j + 1), range(k), self._n_threads)
            )
        if not succeeded:
            raise SingularCovariance(_SINGULAR)

    def from_labels(self, labels: np.ndarray, centres: np.ndarray, floors: np.ndarray) -> Mixture:
        """The mixture that fits a partition. `centres` are near its means."""
        k, _, d = self._shape
        mixture = Mixture(np.empty(k), np.empty((k, d)), np.empty(self._shape), np.zeros(self._shape))
        self._parts.anchors[:, :d] = centres
        self._estimate(labels.astype(np.int32, copy=False), floors, mixture)
        return mixture

    def step(self, mixture: Mixture, floors: np.ndarray) -> float:
        """Improve the mixture in place, and return the mean log likelihood that it had before."""
        arrange(mixture, self._parts)
        return self._estimate(_NO_LABELS, floors, mixture)


class Climb(NamedTuple):
    mixture: Mixture
    likelihoods: list[float]  # the mean log likelihood before each step
    converged: bool


def climb(
    passes: Passes,
    start: Mixture,
    floors: np.ndarray,
    max_iter: int,
    tol: float,
    should_stop: Callable[[int], bool],
    earlier: float,
) -> Climb:
    """Step until the mean log likelihood changes by less than `tol`. It was `earlier` a step before the start."""
    mixture, likelihoods = Mixture(*(array.copy() for array in start)), []
    for n_iter in range(1, max_iter + 1):
        likelihoods.append(passes.step(mixture, floors))
        if abs(likelihoods[-1] - earlier) < tol:
            return Climb(mixture, likelihoods, True)
        if should_stop(n_iter):
            break
        earlier = likelihoods[-1]
    return Climb(mixture, likelihoods, False)
