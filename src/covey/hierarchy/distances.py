"""The distances among the rows of a tree, measured when they are needed or given beforehand."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import squareform

from covey.core.rows import read_only
from covey.core.tile import TILE
from covey.distances.blocks import as_tiles
from covey.distances.kernels import ROOT_OF_SQUARES, SUM_OF_ABSOLUTES, SUM_OF_SQUARES, unfold_rows
from covey.distances.metric import Metric
from covey.distances.precomputed import condensed_starts
from covey.hierarchy.kernels.sources import ABSENT, CONDENSED, SQUARE, Source

_UNIT_ROWS = "cosine", "pearson"
SHARES_OF_SQUARE = {"sqeuclidean": 1.0} | dict.fromkeys(_UNIT_ROWS, 0.5)
"""The metrics that are a multiple of the squared Euclidean distance between their points."""
_FORMULAS = {"euclidean": ROOT_OF_SQUARES, "manhattan": SUM_OF_ABSOLUTES} | dict.fromkeys(
    SHARES_OF_SQUARE, SUM_OF_SQUARES
)
_FEW_FEATURES = 64  # with more, reading all points for each row takes longer than making rows in blocks
_IN_A_BLOCK, _GAPS_AT_ONCE = 128, 2**18
_NO_SOURCE = Source(ABSENT, read_only(np.empty((0, 0))), 0, 1.0)


class Measured(NamedTuple):
    metric: Metric
    points: np.ndarray  # float64, as the metric takes them

    @property
    def n(self) -> int:
        return len(self.points)

    @property
    def has_centres(self) -> bool:
        """Whether the mean of some points stands for them."""
        return self.metric.has_means

    @property
    def norm(self) -> str | None:
        """A norm of the kd-tree that ranks pairs as the metric does."""
        return self.metric.norm.name if self.metric.norm and self.metric.name != "haversine" else None

    @property
    def work_per_pair(self) -> float:
        return self.metric.work_per_pair(self.points.shape[1])

    def rows(self, picks: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        return self.metric.between(self.points[picks], self.points)

    def block(self, picks: np.ndarray, others: np.ndarray, n_threads: int = 1) -> np.ndarray:
        return self.metric.between(self.points[picks], self.points[others], n_threads)

    def paired(self, pairs: np.ndarray) -> np.ndarray:
        """The distance between the two rows of each pair."""
        if self.norm is None:
            parts = np.array_split(pairs, len(pairs) if callable(self.metric.name) else len(pairs) // _IN_A_BLOCK + 1)
            return np.concatenate([self._paired_in_a_block(part) for part in parts])
        parts = np.array_split(pairs, len(pairs) * self.points.shape[1] // _GAPS_AT_ONCE + 1)
        return np.concatenate([self._paired_by_norm(part) for part in parts])

    def _paired_in_a_block(self, pairs: np.ndarray) -> np.ndarray:
        firsts, lines = np.unique(pairs[:, 0], return_inverse=True)
        return self.block(firsts, pairs[:, 1])[lines, np.arange(len(pairs))]

    def _paired_by_norm(self, pairs: np.ndarray) -> np.ndarray:
        gaps = self.points.take(pairs[:, 0], axis=0) - self.points.take(pairs[:, 1], axis=0)
        if self.norm != "euclidean":
            return np.linalg.norm(gaps, 1 if self.norm == "manhattan" else np.inf, axis=1)
        gaps *= self.metric.scale
        squares, share = np.einsum("ij,ij->i", gaps, gaps), SHARES_OF_SQUARE.get(str(self.metric.name))
        return np.sqrt(squares) / self.metric.scale if share is None else share * squares

    def square(self, n_threads: int) -> np.ndarray:
        return self.metric.among(self.points, n_threads)

    def source(self) -> Source:
        d, name = self.points.shape[1], self.metric.name
        if callable(name) or self.metric.params or name not in _FORMULAS or d > _FEW_FEATURES:
            return _NO_SOURCE
        tiles = as_tiles(self.points * self.metric.scale).reshape(-1, TILE)
        return Source(_FORMULAS[name], read_only(tiles), d, SHARES_OF_SQUARE.get(name, 1 / self.metric.scale))


class Given(NamedTuple):
    values: np.ndarray  # square and symmetric, or condensed
    n: int

    @property
    def work_per_pair(self) -> float:
        return 1.0

    def rows(self, picks: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        out = np.empty((len(picks), self.n)) if out is None else out
        if self.values.ndim == 1:
            unfold_rows(read_only(self.values), picks, out)
        else:
            for line, pick in zip(out, picks, strict=True):
                line[:] = self.values[pick]
        return out

    def block(self, picks: np.ndarray, others: np.ndarray, n_threads: int = 1) -> np.ndarray:
        if self.values.ndim == 1:
            return self.rows(picks)[:, others]
        return self.values[np.ix_(picks, others)].astype(np.float64, copy=False)

    def paired(self, pairs: np.ndarray) -> np.ndarray:
        i, j = pairs.min(axis=1), pairs.max(axis=1)
        lengths = self.values[i, j] if self.values.ndim == 2 else self.values[condensed_starts(self.n)[i] + j]
        return lengths.astype(np.float64, copy=False)

    def square(self, n_threads: int) -> np.ndarray:
        return np.ascontiguousarray(squareform(self.values) if self.values.ndim == 1 else self.values, np.float64)

    def source(self) -> Source:
        if self.values.dtype != np.float64:
            return _NO_SOURCE
        return Source(SQUARE if self.values.ndim == 2 else CONDENSED, read_only(np.atleast_2d(self.values)), 0, 1.0)


Distances = Measured | Given
