"""The first eigenvectors of a graph's normalised Laplacian.

The coarsest level is solved exactly, and each finer one starts from the last one's vectors (Barnard and Simon, 1994).
Chebyshev-filtered subspace iteration (Zhou, Saad, Tiago and Chelikowsky, 2006) then improves them. A level's first
polynomial is of the fourth kind (Lottes, 2023), which damps most the rough errors that the step between levels leaves.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import eigh

from covey.graph.parts import components
from covey.jit.blas import one_blas_thread
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import map_ranges
from covey.spectral.kernels import LANES, recur
from covey.spectral.levels import Level, coarser, per_vertex, renumbered, walk_of, without_loops

_FAINT = 1e-20  # of the greatest degree: rounding would decide the entries of a vertex with less
_DIRECT_VERTICES = 160
_LEAST_SHRINKING = 1.3
_SHARE_OF_GAP = 0.02  # the residual that is allowed by default
_LEAST_GAP = 0.05  # of the block's last eigenvalue; vectors that are closer than this cut the graph equally well
_ROUNDINGS = 10  # the least residual that can be asked for
_MAX_GROWTH = 1e4  # of one direction over another in a round: more would leave the other to rounding errors
_MAX_DEGREE = 200
_HIGH_DEGREE = 50  # from here on the spectrum is so wide that rough errors always make most of the residual
_MAX_GAIN = 4.0  # in a residual's logarithm in a round, after which the values are known better
_MAX_ROUNDS = 30
_CACHED_ENTRIES = 2**21
_GRAM_ROWS = 2048


class Spectrum(NamedTuple):
    values: np.ndarray
    """Ascending, from 0 to 2."""
    vectors: np.ndarray
    """A column for each value."""
    has_converged: bool = True


def first_eigenvectors(
    graph: sp.csr_array,
    count: int,
    *,
    tolerance: float | None = None,
    rng: np.random.Generator | None = None,
    n_threads: int = 1,
    progress: Callable[[float], None] | None = None,
) -> Spectrum:
    """The `count` least solutions of (D - W) x = value D x, for a symmetric graph W with the degrees D.

    Loops are ignored, and each vector has a mean square of 1 when the degrees weigh it. Each connected part gives a
    value of 0, the largest first. Isolated vertices give none and their entries are 0, so there may be fewer than
    `count`. `tolerance` limits each residual; by default that is a share of the distance to the later values.
    """
    graph = without_loops(graph)
    if not 1e-100 < (heaviest := graph.data.max(initial=0) or 1) < 1e100:
        graph = sp.csr_array((graph.data / heaviest, graph.indices, graph.indptr), graph.shape)
    degrees = per_vertex(np.add, graph)
    is_tied = degrees > _FAINT * degrees.max()
    level = Level(graph, degrees) if is_tied.all() else Level(graph[is_tied][:, is_tied], degrees[is_tied])
    count = min(count, len(level.masses))
    if not count:
        return Spectrum(np.zeros(0), np.zeros((len(degrees), 0)))
    indicators = _indicators(level, count)
    if indicators.shape[1] == count:
        found = Spectrum(np.zeros(count), indicators)
    else:
        solver = _Solver(count, tolerance, rng or np.random.default_rng(0), n_threads, progress or (lambda share: None))
        with one_blas_thread():
            values, block, has_converged = solver.solve(level)[0]
        found = Spectrum(values[:count].clip(0), block[:, :count].astype(np.float64), has_converged)
        _put_first(indicators, found, level.masses)
    vectors = found.vectors
    largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(count)]
    vectors *= np.sign(largest) * math.sqrt(level.masses.sum())
    return found if is_tied.all() else found._replace(vectors=_extended(vectors, graph, degrees, is_tied))


def _indicators(level: Level, most: int) -> np.ndarray:
    """The eigenvectors of the value 0: one for each of the largest connected parts."""
    parts = components(level.graph)[1]
    volumes = np.bincount(parts, level.masses)
    largest = np.argsort(-np.bincount(parts), kind="stable")[:most]
    return (parts[:, None] == largest) / np.sqrt(volumes[largest])


def _put_first(indicators: np.ndarray, found: Spectrum, masses: np.ndarray) -> None:
    """Replace the solver's mixtures of the indicators. Values too small to tell from 0 may be among those."""
    n_parts = indicators.shape[1]
    values, vectors, _ = found
    with one_blas_thread():
        overlaps = (indicators * masses[:, None]).T @ vectors
        if np.square(overlaps[:, n_parts:]).sum() > 1e-8:
            rest = np.linalg.svd(overlaps).Vh[n_parts:].T
            values[n_parts:], rotation = eigh(rest.T * values @ rest)
            vectors[:, n_parts:] = vectors @ (rest @ rotation)
    values[:n_parts] = 0
    vectors[:, :n_parts] = indicators


def _extended(vectors: np.ndarray, graph: sp.csr_array, degrees: np.ndarray, is_tied: np.ndarray) -> np.ndarray:
    """Give each vertex that was left out the mean of its neighbours."""
    whole = np.zeros((len(degrees), vectors.shape[1]))
    whole[is_tied] = vectors
    edges = graph[~is_tied]
    edges.data /= degrees[~is_tied].repeat(np.diff(edges.indptr))
    whole[~is_tied] = edges @ whole
    return whole


class _Solver:
    """It works on a block of more columns than are wanted: the gap to the last decides how fast the first converge."""

    def __init__(
        self,
        count: int,
        tolerance: float | None,
        rng: np.random.Generator,
        n_threads: int,
        progress: Callable[[float], None],
    ) -> None:
        self.count = count
        self.width = round_up(count + max(4, count // 5), LANES)
        self.tolerance = tolerance
        self.dtype = np.float32 if tolerance is None or tolerance >= 1e-5 else np.float64
        self.rng = rng
        self.n_threads = n_threads
        self.progress = progress

    def solve(self, level: Level, is_finest: bool = True) -> tuple[Spectrum, np.ndarray]:
        """The block, and an order of the vertices in which the members of every coarser group are together."""
        n = len(level.masses)
        if n <= max(_DIRECT_VERTICES, 2 * self.width):
            return _solve_directly(level, min(n, self.width)), np.arange(n)
        coarse, groups = coarser(level)
        known = np.zeros((len(coarse.masses), 0))
        order = np.arange(n)
        if _LEAST_SHRINKING * len(coarse.masses) <= n:
            (_, known, _), coarse_order = self.solve(coarse, is_finest=False)
            order = coarse_order.argsort()[groups].argsort(kind="stable")
        if n * self.width <= _CACHED_ENTRIES:
            return self._improve(level, self._start(known, groups), is_finest), order
        level, numbers = renumbered(level, order)  # a vertex's neighbours are then in the cache
        found = self._improve(level, self._start(known, groups[order]), is_finest)
        return found._replace(vectors=found.vectors.take(numbers, axis=0)), order

    def _start(self, known: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """The coarser level's vectors, and random ones where it has too few."""
        block = aligned_zeros(len(groups), self.width, self.dtype)
        n_known = known.shape[1]
        block[:, :n_known] = known.astype(self.dtype, copy=False).take(groups, axis=0)
        block[:, n_known:] = self.rng.standard_normal((len(groups), self.width - n_known))
        return block

    def _improve(self, level: Level, block: np.ndarray, is_finest: bool) -> Spectrum:
        n = len(block)
        walk = walk_of(level, self.dtype)
        top = 2 * float((per_vertex(np.add, level.graph) / level.masses).max())  # above every eigenvalue
        work = (4 + 0.7 * len(walk.ends) / n) * self.width / LANES
        least_residual = _ROUNDINGS * float(np.finfo(self.dtype).eps) * top
        spare = aligned_zeros(n, self.width, self.dtype)

        def step(factors: tuple[float, float, float], source: np.ndarray, out: np.ndarray) -> None:
            multiply = partial(recur, walk, np.array(factors, self.dtype), source)
            map_ranges(lambda start, stop: multiply(start, stop, out), n, work, self.n_threads)

        first_excess = 0.0
        least_cut = math.inf
        may_guess = True
        for n_rounds in range(_MAX_ROUNDS + 1):
            step((1, 0, 0), block, spare)
            values, residuals = self._rayleigh_ritz(level.masses, block, spare)
            block, spare = spare, block
            allowed = np.maximum(self._allowed(values), least_residual)
            excess = math.log(max((residuals[: self.count] / allowed).max(), 1))
            if not excess or n_rounds == (_MAX_ROUNDS if is_finest else 1):
                break
            first_excess = max(first_excess, excess)
            if is_finest:
                self.progress(1 - excess / first_excess)
            # A wide kernel crowds all the later values round 1, and a filter gains much from a guess at their end.
            # If the guess is too low, the filter raises the last value.
            cut = float(values[-1])
            may_guess &= cut <= least_cut + least_residual
            least_cut = min(least_cut, cut)
            guess = max(cut, 1) + 2 * max(1 - cut, float(residuals[-1]), least_residual)
            end = min(top, guess) if may_guess else top
            for factors in _filter(float(values[self.count - 1]), cut, end, excess, is_rough=not n_rounds):
                step(factors, block, spare)
                block, spare = spare, block
        return Spectrum(values, block, not excess)

    def _allowed(self, values: np.ndarray) -> np.ndarray:
        wanted = values[: self.count]
        if self.tolerance is not None:
            return np.full(self.count, self.tolerance)
        # A wide kernel puts every value near 1, where their distances from 1 are what tells them apart.
        return _SHARE_OF_GAP * np.maximum(values[-1] - wanted, _LEAST_GAP * np.minimum(values[-1], np.abs(1 - wanted)))

    def _rayleigh_ritz(
        self, masses: np.ndarray, block: np.ndarray, product: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Replace the block's `product` by the best vectors in its span, and return their values and residuals."""
        n, width = block.shape

        def gram_of(start: int, stop: int) -> np.ndarray:
            total = np.zeros((2 * width, 2 * width))
            for first in range(start, stop, _GRAM_ROWS):
                rows = slice(first, min(first + _GRAM_ROWS, stop))
                both = np.concatenate([block[rows], product[rows]], axis=1, dtype=np.float64)
                both *= np.sqrt(masses[rows, None])
                total += both.T @ both
            return total

        gram = sum(map_ranges(gram_of, n, 20.0 + width, self.n_threads), np.zeros(1))
        scales = 1 / np.sqrt(gram.diagonal()[:width])
        squares, axes = np.linalg.eigh(gram[:width, :width] * scales * scales[:, None])
        basis = scales[:, None] * axes / np.sqrt(squares.clip(1e-14))
        values, rotation = np.linalg.eigh(basis.T @ (gram[:width, width:] + gram[width:, :width]) @ basis / 2)
        rotation = basis @ rotation
        lengths = np.einsum("ij,ij->j", rotation, gram[width:, width:] @ rotation)
        rotation = rotation.astype(self.dtype)
        map_ranges(lambda a, b: np.matmul(block[a:b], rotation, out=product[a:b]), n, width / 2, self.n_threads)
        return values, np.sqrt((lengths - values**2).clip(0))


def _solve_directly(level: Level, count: int) -> Spectrum:
    scales = 1 / np.sqrt(level.masses)
    weights = level.graph.toarray()
    laplacian = (np.diag(weights.sum(axis=1)) - weights) * scales * scales[:, None]
    values, vectors = np.linalg.eigh(laplacian)
    return Spectrum(values[:count], vectors[:, :count] * scales[:, None])


def _filter(wanted: float, cut: float, top: float, excess: float, is_rough: bool) -> list[tuple[float, float, float]]:
    """The factors of each step of a polynomial that is 1 at 0 and small from `cut` to `top`.

    Its degree should take the logarithm of the residual at `wanted` down by `excess`.
    """
    cut = min(max(cut, top / _MAX_DEGREE**2), (1 - 1e-6) * top)
    radius = (top - cut) / 2
    origin = 1 + cut / radius  # where 0 lies, once the values to damp are mapped onto 1 to -1
    gain = math.acosh(1 + max(cut - wanted, 1e-9 * top) / radius)
    degree = min(min(excess + 1, _MAX_GAIN) / gain + 1, math.log(_MAX_GROWTH) / math.acosh(origin), _MAX_DEGREE)
    is_rough |= degree >= _HIGH_DEGREE
    ratio = 1 / (2 * origin + 1 if is_rough else origin)  # of one polynomial to the next, at the origin
    steps = [(-(1 + is_rough) * ratio / radius, 1.0, 0.0)]
    for _ in range(int(degree) - 1):
        previous = ratio
        ratio = 1 / (2 * origin - previous)
        steps.append((-2 * ratio / radius, 2 * ratio * origin, -ratio * previous))
    return steps
