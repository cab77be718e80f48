"""`Task`: the Euclidean neighbours to find, and the steps that every search for them starts and ends with."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from covey.core.rows import Matrix, median_point, read_only
from covey.core.sampling import scattered_rows
from covey.core.tile import HAS_PAIRED_PRODUCT, WORD
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import map_ranges
from covey.neighbours.list_kernels import NO_ROW
from covey.neighbours.point_kernels import (
    AT_ONCE,
    FACTS,
    MAX_NORM,
    NO_LABEL,
    Codes,
    DensePoints,
    Frame,
    SparsePoints,
    encode_means,
    measure_listed,
)

_FRAME_SAMPLE = 99
_FAR = 1e3  # times the distance of most queries to their neighbours: to float32, all points are then about as far


class Found(NamedTuple):
    """Each query's nearest points, from the nearest on. A list that is too short ends with NO_ROW, infinitely far."""

    lengths: np.ndarray
    rows: np.ndarray


def as_points(X: Matrix, factors: Any) -> Any:
    """Rows that count as multiplied by one factor, or each by its own."""
    factors = read_only(np.atleast_1d(np.asarray(factors, np.float64)))
    if isinstance(X, np.ndarray):
        return DensePoints(read_only(X), factors)
    parts = X.data, X.indices.astype(np.int32, copy=False), X.indptr.astype(np.int64, copy=False)
    values, columns, starts = (read_only(np.ascontiguousarray(part)) for part in parts)
    return SparsePoints(values, factors, columns, starts)


def count_points(points: Any) -> int:
    return len(points.values) if isinstance(points, DensePoints) else len(points.starts) - 1


def all_rows(n: int) -> np.ndarray:
    return np.arange(n, dtype=np.int32)


def word_levels(n_features: int) -> float:
    """The norm of a 16-bit code: no feature passes int16, and by Cauchy-Schwarz no product passes int32."""
    return 32400 - math.sqrt(n_features)


def _scale_for(extents: np.ndarray) -> float:
    """A power of two that takes the median of those above zero to about 1."""
    extents = np.sort(extents[extents > 0])
    return 2.0 ** min(-math.frexp(extents[len(extents) // 2])[1], 1000) if len(extents) else 1.0


class Task:
    """Find the `k` nearest points to each query. Without queries, the points are the queries, and skip themselves."""

    def __init__(self, points: Any, queries: Any, k: int, n_threads: int) -> None:
        self.points = points
        self.is_own = queries is None
        self.queries = points if queries is None else queries
        self.k = k
        self.n_threads = n_threads
        self.n = count_points(points)
        self.n_queries = count_points(self.queries)

    def with_k(self, k: int) -> "Task":
        return Task(self.points, None if self.is_own else self.queries, k, self.n_threads)

    @cached_property
    def frame(self) -> Frame:
        values, factors = self.points.values, np.broadcast_to(self.points.factors, self.n)
        picks = scattered_rows(len(values), _FRAME_SAMPLE)
        if isinstance(self.points, SparsePoints):
            owners = self.points.starts.searchsorted(np.arange(len(values))[picks], "right") - 1
            return Frame(np.zeros(0), _scale_for(np.abs(values[picks] * factors[owners])))
        sample = values[picks] * factors[picks, None]
        origin = np.zeros(round_up(values.shape[1], AT_ONCE))
        origin[: values.shape[1]] = middle = median_point(sample)
        return Frame(origin, _scale_for(np.abs(sample - middle).max(axis=1)))

    def in_frame(self, lengths: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return lengths * self.frame.scale

    def clarity(self, squared_norms: np.ndarray, found: Found) -> np.ndarray:
        """Each query's distance to its last neighbour, over its norm in the frame. Rounding blurs a small one.

        It is infinite if the neighbours are all copies, and 0 if the query is far from all or its list is short.
        """
        radii = self.in_frame(found.lengths[:, -1])
        with np.errstate(all="ignore"):
            ratios = radii / (np.sqrt(squared_norms, dtype=np.float64) + 1e4 / MAX_NORM)
        usual = np.sort(radii[scattered_rows(len(radii), 999)])
        usual = usual[(usual > 0) & (usual < np.inf)]
        is_near = radii < (_FAR * float(usual[len(usual) * 9 // 10]) if len(usual) else np.inf)
        return np.where(radii == 0, np.inf, np.where(is_near & (ratios > 0), ratios, 0))

    def encode(self, points: DensePoints, rows: np.ndarray, as_bytes: bool, starts: np.ndarray | None = None) -> Codes:
        """Codes of some rows, labelled with their numbers, or unlabelled codes of the means of runs of them."""
        d = points.values.shape[1]
        frame = self.frame
        rows = np.ascontiguousarray(rows, np.int32)
        count = len(rows) if starts is None else len(starts) - 1
        per_word = 4 if as_bytes else 2 if HAS_PAIRED_PRODUCT else 1
        codes = Codes(aligned_zeros(count, -(-d // per_word), WORD), np.zeros(count, FACTS), as_bytes)
        codes.facts["label"] = rows if starts is None else NO_LABEL
        levels = 127.0 if as_bytes else word_levels(d)

        def fill(start: int, stop: int) -> None:
            bounds = np.arange(start, stop + 1) if starts is None else starts[start : stop + 1]
            line = aligned_zeros(1, len(frame.origin), np.float64)[0]
            encode_means(points, frame, rows, bounds, levels, line, codes.part(slice(start, stop)))

        map_ranges(fill, count, (20 + 0.3 * d) * len(rows) / count, self.n_threads)
        return codes

    def encode_queries(self, picks: np.ndarray, as_bytes: bool) -> Codes:
        codes = self.encode(self.queries, picks, as_bytes)
        if not self.is_own:
            codes.facts["label"] = NO_LABEL
        return codes

    def unfilled(self, n_queries: int) -> Found:
        return Found(np.zeros((n_queries, self.k)), np.zeros((n_queries, self.k), np.int32))

    def measure(
        self, picks: np.ndarray, listed: np.ndarray, order: np.ndarray | None = None, in_place: bool = False
    ) -> Found:
        """The nearest of the points that are `listed` for these queries, by exact lengths.

        They are places in `order`, if that is given. With `in_place`, line i of the result is for query i.
        """
        picks = np.ascontiguousarray(picks, np.int32)
        places = picks if in_place else all_rows(len(picks))
        found = self.unfilled(len(picks))
        rows_at: Callable[[np.ndarray], np.ndarray] = np.ascontiguousarray
        if order is not None:
            rows_at = np.append(order, np.int32(NO_ROW)).take

        def fill(start: int, stop: int) -> None:
            some = rows_at(listed[start:stop])
            measure_listed(self.queries, picks[start:stop], self.points, some, places[start:stop], *found)

        map_ranges(fill, len(picks), listed.shape[1] * (10 + 0.1 * self.points.values.size / self.n), self.n_threads)
        return found
