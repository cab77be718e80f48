"""EM over rows in memory: its steps, a whole run, and the posterior of new rows."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from covey.core.row_kernels import LANES
from covey.core.rows import largest_magnitude, read_only
from covey.core.tile import QUAD, TILE
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import WORTH_A_THREAD, map_in_threads, run_together
from covey.mixture.kernels import (
    MAX_FEW_FEATURES,
    Components,
    Mixture,
    Posterior,
    Workspace,
    e_step,
    factorise,
    m_step,
    pack_components,
)
from covey.mixture.parameters import has_matrices

FLOAT32_RANGE = 1e-12, 1e15  # the least scale and the largest value whose squares fit
_MAX_CHUNKS = 64
_MIN_CHUNK_ROWS = 1024
_CHUNK_BYTES = 2**28
_MAX_CALL_WORK = 100_000_000  # Ctrl-C waits for this much work
_BLOCK = 256  # rows whose responsibilities are held at once
_NO_LABELS = np.empty(0, np.int32)
_SINGULAR = (
    "A component's covariance is singular, as when it holds one row, or a column is constant or follows from others. "
    "Leave reg_covar at 'auto', raise it, or use fewer components."
)
_MIN_LOG_DENSITY = -1e30  # a lower log density may stand for NaN, infinity or an overflow of float32


class SingularCovariance(ValueError):
    pass


def work_per_row(X: np.ndarray, k: int, covariance_type: str) -> float:
    """Estimated nanoseconds in one step."""
    d = X.shape[1]
    return 2 + 0.2 * d + k * X.itemsize * (0.12 + d * (0.008 + 0.0016 * d * has_matrices(covariance_type)))


def _zeros(dtype: np.dtype | type, *shape: int) -> np.ndarray:
    return aligned_zeros(math.prod(shape[:-1]), shape[-1], dtype).reshape(shape)


@dataclass
class Statistics:
    """The sufficient statistics of an E-step, which add up over rows."""

    sizes: np.ndarray
    sums: np.ndarray
    likelihood: float
    """The weighted sum of the log densities."""

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(self.sizes + other.sizes, self.sums + other.sums, self.likelihood + other.likelihood)

    def __mul__(self, factor: float) -> "Statistics":
        return Statistics(self.sizes * factor, self.sums * factor, self.likelihood * factor)


class Steps(Protocol):
    def step(self, mixture: Mixture) -> float: ...


class EMSteps:
    """Takes EM steps for k components on these rows, and holds the memory for them. Weights are at most 1.

    The rows are divided into chunks that depend on the data alone. Each has its own sums, which are added in order.
    """

    def __init__(self, X: np.ndarray, weights: np.ndarray, k: int, covariance_type: str, n_threads: int) -> None:
        n, d = X.shape
        is_full = has_matrices(covariance_type)
        self._X = read_only(X)
        self._weights = read_only(weights)
        self._total = float(weights.sum())
        self._pooled = covariance_type in ("tied", "spherical")
        self._shape = k, d if is_full else 1, d
        self._n_threads = n_threads
        self.reg_covar = np.zeros(d)  # added to each feature's variance
        padded = round_up(d, QUAD)
        width = round_up(d, LANES if d <= MAX_FEW_FEATURES else TILE)
        depth = padded if is_full else 1
        self._components = Components(
            anchors=_zeros(X.dtype, k, width),
            factors=_zeros(X.dtype, k, depth, padded),
            remainders=_zeros(X.dtype, k, padded),
            log_peaks=np.zeros(k, X.dtype),
        )
        self._no_posterior = self._new_posterior(0, with_responsibilities=False)

        row_work = work_per_row(X, k, covariance_type)
        self.work = n * row_work
        affordable = min(self.work / WORTH_A_THREAD, n / _MIN_CHUNK_ROWS, _CHUNK_BYTES / (8 * k * depth * width))
        n_chunks = 2 ** int(math.log2(min(max(affordable, 1 + (self.work > _MAX_CALL_WORK)), _MAX_CHUNKS)))
        self._sums_shape = n_chunks, k, 1 + depth, width
        self._sizes = np.empty((n_chunks, 0))
        self._sums = np.empty((n_chunks, 0, 1 + depth, width))
        length = round_up(-(-n // n_chunks), TILE)
        step = round_up(int(_MAX_CALL_WORK / row_work) + 1, TILE)
        self._rounds = [  # a round takes one range of rows from every chunk, and Ctrl-C waits for a round
            [(min(top + at, n), min(top + min(at + step, length), n)) for top in range(0, n_chunks * length, length)]
            for at in range(0, length, step)
        ]
        self._spaces = [self._workspace(is_full) for _ in range(min(n_threads, n_chunks))]

    def _workspace(self, is_full: bool) -> Workspace:
        k, _, d = self._shape
        dtype = self._X.dtype
        are_few = d <= MAX_FEW_FEATURES
        block = min(_BLOCK if are_few else 4 * _BLOCK, round_up(len(self._X), TILE))
        lines = (-(-d // TILE), max(block, d) + 1) if is_full and not are_few else (1, max(block // TILE, d))
        return Workspace(
            no_shift=np.zeros(round_up(d, QUAD), dtype),
            tiles=_zeros(dtype, block // TILE if are_few else 1, round_up(d, QUAD), TILE),
            resp=_zeros(dtype, k, block + TILE // 2),  # lines a power of two apart would crowd into a few cache sets
            differences=_zeros(dtype, *lines, TILE),
            weighted=_zeros(dtype, *lines, TILE),
            rows=np.empty(block, np.uint32),
        )

    def _new_posterior(self, n: int, with_responsibilities: bool) -> Posterior:
        responsibilities = np.empty((n * with_responsibilities, self._shape[0]), self._X.dtype)
        return Posterior(labels=np.empty(n, np.int64), log_densities=np.empty(n), responsibilities=responsibilities)

    def _e_step(self, labels: np.ndarray, posterior: Posterior) -> float:
        """Return the mean log likelihood."""
        on_rows = partial(e_step, self._X, self._weights, self._components, labels)
        if len(self._sizes) == 1:  # one chunk
            return on_rows(self._spaces[0], 0, len(self._X), self._sizes[0], self._sums[0], posterior) / self._total
        likelihoods = [0.0] * len(self._sizes)

        def work(worker: int) -> None:
            while (i := next(turns)) < len(ranges):
                start, stop = ranges[i]
                likelihoods[i] += on_rows(self._spaces[worker], start, stop, self._sizes[i], self._sums[i], posterior)

        for ranges in self._rounds:  # noqa: B007
            turns = itertools.count()
            run_together(work, len(self._spaces))
        return sum(likelihoods) / self._total

    def posterior(self, mixture: Mixture, with_responsibilities: bool) -> Posterior:
        """Each row's likeliest component and log density, and if asked its responsibilities."""
        posterior = self._new_posterior(len(self._X), with_responsibilities)
        self._sizes = self._sizes[:, :0].copy()
        pack_components(mixture, self._components)
        self._e_step(_NO_LABELS, posterior)
        return posterior

    def _gather(self, labels: np.ndarray) -> float:
        if not self._sizes.size:
            self._sizes = np.zeros(self._sums_shape[:2])
            self._sums = _zeros(np.float64, *self._sums_shape)
        return self._e_step(labels, self._no_posterior)

    def _m_step(self, sizes: np.ndarray, sums: np.ndarray, mixture: Mixture) -> None:
        m_step(sizes, sums, self._components.anchors, self.reg_covar, self._pooled, mixture)
        self.factorise(mixture, may_jitter=bool(self.reg_covar[0]))

    def _e_and_m_step(self, labels: np.ndarray, mixture: Mixture) -> float:
        likelihood = self._gather(labels)
        self._m_step(self._sizes, self._sums, mixture)
        return likelihood

    def statistics(self, mixture: Mixture) -> Statistics:
        """The first half of a step, for rows that are one block among several."""
        pack_components(mixture, self._components)
        likelihood = self._gather(_NO_LABELS)
        statistics = Statistics(self._sizes.sum(axis=0), self._sums.sum(axis=0), likelihood * self._total)
        self._sizes = self._sizes[:, :0].copy()
        return statistics

    def maximise(self, mixture: Mixture, statistics: Statistics) -> None:
        """The second half, from this mixture's statistics over any rows of the same dtype."""
        pack_components(mixture, self._components)
        self._m_step(statistics.sizes[None], statistics.sums[None], mixture)

    def factorise(self, mixture: Mixture, may_jitter: bool = True) -> None:
        """Set the mixture's factors from its covariances."""
        k, depth, d = self._shape
        rounding = 2e-7 if self._X.itemsize == 4 else 1e-14
        if depth * depth * d < 20 * WORTH_A_THREAD / k:
            succeeded = factorise(mixture, rounding, may_jitter, 0, k)
        else:
            factorise_range = partial(factorise, mixture, rounding, may_jitter)
            succeeded = all(map_in_threads(lambda j: factorise_range(j, j + 1), range(k), self._n_threads))
        if not succeeded:
            raise SingularCovariance(_SINGULAR)

    def from_labels(self, labels: np.ndarray, centres: np.ndarray) -> Mixture:
        """The mixture that fits a partition. `centres` are near its means."""
        k, _, d = self._shape
        covariances, factors = np.zeros((2, *self._shape))
        mixture = Mixture(weights=np.empty(k), means=np.empty((k, d)), covariances=covariances, factors=factors)
        self._components.anchors[:, :d] = centres
        self._e_and_m_step(labels.astype(np.int32, copy=False), mixture)
        return mixture

    def step(self, mixture: Mixture) -> float:
        """Improve the mixture in place, and return the mean log likelihood that it had before."""
        pack_components(mixture, self._components)
        return self._e_and_m_step(_NO_LABELS, mixture)


def copy_of(mixture: Mixture) -> Mixture:
    return Mixture._make(array.copy() for array in mixture)


class EMRun(NamedTuple):
    mixture: Mixture
    likelihoods: list[float]  # the mean log likelihood before each step
    converged: bool


def _wavers(likelihoods: list[float]) -> bool:
    """Whether the last steps went up and down. Only rounding does that, as it does where a covariance is singular."""
    rises = [after > before for before, after in pairwise(likelihoods[-8:])]
    return sum(one != other for one, other in pairwise(rises)) >= 3


def run_em(
    steps: Steps,
    start: Mixture,
    max_iter: int,
    tol: float,
    should_stop: Callable[[int], bool],
    last_likelihood: float,
) -> EMRun:
    """Step until the mean log likelihood changes by less than `tol`. A continued run gives its `last_likelihood`."""
    mixture = copy_of(start)
    likelihoods = []
    for n_iter in range(1, max_iter + 1):
        likelihoods.append(steps.step(mixture))
        if abs(likelihoods[-1] - last_likelihood) < tol or (tol > 0 and _wavers(likelihoods)):
            return EMRun(mixture, likelihoods, converged=True)
        if should_stop(n_iter):
            break
        last_likelihood = likelihoods[-1]
    return EMRun(mixture, likelihoods, converged=False)


def posterior_of(
    X: np.ndarray, mixture: Mixture, covariance_type: str, n_threads: int, with_responsibilities: bool
) -> Posterior:
    """The posterior in the rows' own dtype, unless its range is too small for them or for the mixture."""

    def in_dtype_of(rows: np.ndarray) -> Posterior:
        steps = EMSteps(rows, np.ones(len(rows)), len(mixture.weights), covariance_type, n_threads)
        return steps.posterior(mixture, with_responsibilities)

    min_scale, max_value = FLOAT32_RANGE
    fits_float32 = np.abs(mixture.means).max() < max_value and np.abs(mixture.factors).max() < 1e3 / min_scale
    if X.itemsize == 8 or fits_float32:
        posterior = in_dtype_of(X)
        if posterior.log_densities.min() > _MIN_LOG_DENSITY:
            return posterior
    largest_magnitude(X)  # names a value that is not finite
    posterior = in_dtype_of(X.astype(np.float64, copy=False))
    return posterior._replace(responsibilities=posterior.responsibilities.astype(X.dtype, copy=False))
