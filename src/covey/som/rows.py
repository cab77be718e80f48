"""Rows that may have missing cells: their winning units, and their means by unit."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covey.core.rows import central_rows, read_only
from covey.core.sampling import uniform_rows
from covey.core.tile import PANEL, QUAD, TILE
from covey.distances.metric import Metric
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import WORTH_A_THREAD, map_in_threads, map_ranges
from covey.lloyd.memory import MemorySource
from covey.som.grid import Grid
from covey.som.kernels import SLICE, Neighbourhood, find_winners, move_units, scan_units

_MAX_VALUE = 1e280
_MAX_DIRECT_BYTES = 384  # for longer rows Lloyd's 16-bit products are quicker
_WINNER_ALONE = Neighbourhood(across=np.empty(0), down=np.empty(0))


class Scan(NamedTuple):
    nearest: np.ndarray  # (2, rows): each row's nearest unit, and its next
    distances: np.ndarray  # (1 or units, rows)


class MapRows:
    """Checked rows. Weights are at most 1. `points` are units, which may lie outside the range of the rows."""

    def __init__(
        self, X: np.ndarray, weights: np.ndarray | None, n_threads: int, points: np.ndarray | None = None
    ) -> None:
        self.X = read_only(X)
        self.n_threads = n_threads
        self._points = points
        self.weights = read_only(np.ones(len(X)) if weights is None else weights / weights.max())
        high, low = float(X.max()), float(X.min())
        self.has_missing = math.isnan(high)
        if self.has_missing:
            if (is_empty := np.isnan(X).all(axis=1)).any():
                row = is_empty.argmax()
                raise ValueError(f"Row {row} of X (counting from 0) is all NaN, so it has no place on a map.")
            high, low = float(np.nanmax(X)), float(np.nanmin(X))
        if (magnitude := max(high, -low)) > _MAX_VALUE:
            cause = "infinity" if magnitude == math.inf else f"a value above {_MAX_VALUE:g} in magnitude"
            row = (np.abs(X) >= magnitude).any(axis=1).argmax()
            raise ValueError(
                f"Input X contains {cause}, in row {row} (counting from 0). Set it to NaN or drop the row."
            )
        exponent = math.frexp(magnitude if points is None else max(magnitude, float(np.abs(points).max())))[1]
        self.scale = 2.0 ** (min(44 - exponent, 120) if X.dtype == np.float32 else min(460 - exponent, 1000))
        """A power of two that keeps squares within the range of the dtype."""

    @cached_property
    def origin(self) -> np.ndarray:
        """A central point, with NaN for a column that has no value."""
        sample = central_rows(self.X)  # NaN sorts last
        origin = sample[(np.count_nonzero(sample == sample, axis=0) - 1) // 2, np.arange(sample.shape[1])]
        for column in np.flatnonzero(np.isnan(origin)):
            origin[column] = np.fmin.reduce(self.X[:, column])
        return origin.astype(np.float64)

    @cached_property
    def _source(self) -> MemorySource:
        return MemorySource(self.X, n_threads=self.n_threads, far_points=self._points)

    def winners(self, codebook: np.ndarray) -> np.ndarray:
        """Each row's nearest unit. The codebook has the dtype of the rows."""
        if self.has_missing:
            return self.scan(codebook).nearest[0]
        run = self._source.open(codebook, keep_bounds=False)
        run.label_only()
        return run.labels

    def training_winners(self, codebook: np.ndarray) -> np.ndarray:
        """As `winners`, but units that tie to within the dtype's rounding are equally good. Smooth maps have many."""
        n, d = self.X.shape
        k = len(codebook)
        dtype = self.X.dtype
        if self.has_missing or d * dtype.itemsize > _MAX_DIRECT_BYTES:
            return self.winners(codebook)
        units = np.full((round_up(k, PANEL), d), np.inf, dtype)
        winners = np.empty(n, np.int32)
        np.multiply(codebook, self.scale, out=units[:k])

        def fill(start: int, stop: int) -> None:
            tile = aligned_zeros(d + QUAD, TILE, dtype)
            find_winners(self.X, self.scale, np.zeros(d + QUAD, dtype), units, tile, start, stop, winners)

        map_ranges(fill, n, k * dtype.itemsize * (0.002 + 0.0005 * d), self.n_threads)
        return winners

    def scan(self, codebook: np.ndarray, keep_all: bool = False) -> Scan:
        """Measure every row against every unit, in float64. Keep the distances to all, or to the nearest."""
        n, d = self.X.shape
        k = len(codebook)
        scale = self.scale
        found = Scan(nearest=np.empty((2, n), np.int32), distances=np.empty((k if keep_all else 1, n)))
        units = np.multiply(codebook, scale, dtype=np.float64)
        no_shift = np.zeros(d + QUAD, self.X.dtype)

        def fill(start: int, stop: int) -> None:
            tiles = aligned_zeros(2 * round_up(d, QUAD), TILE, np.float64).reshape(2, -1, TILE)
            scan_units(self.X, scale, no_shift, units, tiles, start, stop, found.nearest, found.distances)

        map_ranges(fill, n, k * (0.3 + 0.05 * d), self.n_threads)
        np.divide(np.sqrt(found.distances, out=found.distances), scale, out=found.distances)
        return found

    def distances(self, codebook: np.ndarray) -> np.ndarray:
        """From every row to every unit."""
        if self.has_missing:
            return self.scan(codebook, keep_all=True).distances.T
        return Metric("euclidean", self.scale).between(codebook, self.X, self.n_threads, self.X.dtype).T

    def move_units(self, codebook: np.ndarray, winners: np.ndarray, grid: Grid, sigma: float | None = None) -> None:
        """Move each unit to the mean of the rows that it wins, or of all rows weighted by a neighbourhood."""
        n, d = self.X.shape
        n_slices = -(-self.X.shape[1] // SLICE)
        neighbourhood = _WINNER_ALONE if sigma is None else grid.neighbourhood(sigma)
        work = n_slices * (4 * n + grid.size * (grid.n_rows + grid.n_columns))
        n_parts = min(self.n_threads, n_slices) if work > 2 * WORTH_A_THREAD else 1
        X = self.X
        origin = self.origin

        def move(part: int) -> None:
            space = aligned_zeros((3 + grid.is_hexagonal) * grid.size, SLICE, np.float64).reshape(-1, grid.size, SLICE)
            start, stop = (min(n_slices * edge // n_parts * SLICE, d) for edge in (part, part + 1))
            move_units(X, self.weights, self.has_missing, origin, winners, neighbourhood, space, start, stop, codebook)

        map_in_threads(move, range(n_parts), n_parts)

    def sample(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows in float64, with the origin's values for missing ones, and their weights. The same ones every time."""
        indices = uniform_rows(len(self.X), size, np.random.default_rng(0))
        rows = self.X[indices].astype(np.float64)
        return np.where(np.isnan(rows), self.origin, rows) if self.has_missing else rows, self.weights[indices]
