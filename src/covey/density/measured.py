"""Rows under any distance: it is measured a block of rows at a time, or read from a dense matrix."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from covey.core.capacity import is_modest
from covey.density.region import Find, join_pairs
from covey.distances.kernels import mirror_rows
from covey.jit.machine import round_up
from covey.jit.threads import map_in_threads
from covey.neighbours.brute_force import no_bits, put_bits, span_given, span_lines
from covey.neighbours.radius_kernels import UNRANKED
from covey.neighbours.spanning import lightest_first
from covey.neighbours.spanning_kernels import Edges

_BLOCK_CELLS = 2**21
_LEAST_STRIP = 256  # rows; each strip costs a library's checks and a pass over the others

Measure = Callable[[Any, Any], np.ndarray]
"""From two matrices of rows to their distances. If the second is None, it is the first."""
Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Places among the queries, places among the region's rows, and distances."""


class MeasuredRegion:
    """See `Region`. Without a `measure`, a query is a line of distances, whose columns `rows` are the region's."""

    def __init__(
        self, source: Any, measure: Measure | None, n_threads: int = 1, rows: np.ndarray | None = None
    ) -> None:
        self.source, self.measure, self.n_threads, self._is_whole = source, measure, n_threads, rows is None
        self.rows = np.arange(source.shape[0]) if rows is None else rows
        self._points: Any = None if measure is None else source if rows is None else source[rows]

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.source, self.measure, self.n_threads, self.rows[rows])

    def coordinates(self) -> np.ndarray | None:
        return np.nan_to_num(self._points) if isinstance(self._points, np.ndarray) else None

    def _lines(self, queries: Any) -> np.ndarray:
        if self.measure is not None:
            return self.measure(queries, self._points)
        return (queries if self._is_whole else queries.take(self.rows, axis=1)).astype(np.float64, copy=False)

    def _own(self, part: slice) -> Any:
        """Some of its own rows, as queries."""
        return self.source[part if self._is_whole else self.rows[part]]

    def _parts(self, queries: Any) -> list[slice]:
        height = _BLOCK_CELLS // max(len(self.rows), queries.shape[1] * isinstance(queries, np.ndarray)) + 1
        return [slice(top, top + height) for top in range(0, queries.shape[0], height)]

    def map_lines(self, reduce: Callable[[np.ndarray], np.ndarray], queries: Any) -> np.ndarray:
        """Join what `reduce` makes of each block of the queries' distances to the region's rows."""
        parts = map_in_threads(lambda part: reduce(self._lines(queries[part])), self._parts(queries), self.n_threads)
        return np.concatenate(parts, axis=-1)

    def _map_upper_half(self, store: Callable[[int, int, np.ndarray], None]) -> None:
        """Measure each pair once, and pass on each block with its top and left. Those are multiples of 64."""
        n, points, measure = len(self.rows), self._points, self.measure
        assert measure is not None
        height = round_up(max(_BLOCK_CELLS // n // 4, _LEAST_STRIP), 64)
        width = round_up(_BLOCK_CELLS // height, 64)
        tops = range(0, n, height)
        corners = [(top, left) for top in tops for left in (top, *range(top + height, n, width))]

        def fill(corner: tuple[int, int]) -> None:
            top, left = corner
            store(top, left, measure(points[top : top + height], None if left == top else points[left : left + width]))

        map_in_threads(fill, corners, self.n_threads)

    def neighbours(self, eps: float) -> np.ndarray | None:
        n = len(self.rows)
        if not is_modest(n * n // 8):
            return None
        bits = no_bits(n)

        def store(top: int, left: int, block: np.ndarray) -> None:
            within = block <= np.float64(eps)
            if self.measure is None or top == left:
                np.fill_diagonal(within[:, top - left :], True)
            else:
                put_bits(bits, left, top, within.T)
            put_bits(bits, top, left, within)

        if self.measure is None:
            parts = [part for part in self._parts(self.source) if part.start < n]
            map_in_threads(lambda part: store(part.start, 0, self._lines(self._own(part))), parts, self.n_threads)
        else:
            self._map_upper_half(store)
        return bits

    def _own_pairs(self, eps: float) -> Iterator[Pairs]:
        height = _BLOCK_CELLS // len(self.rows) + 1
        for top in range(0, len(self.rows), height):
            block = self._lines(self._own(slice(top, top + height)))
            these, those = np.nonzero(block <= eps)
            yield these + top, those, block[these, those]

    def weigh(self, eps: float, weights: np.ndarray, enough: float) -> np.ndarray:
        totals = weights.copy()
        for these, those, _ in self._own_pairs(eps):
            np.add.at(totals, these, weights[those] * (these != those))
        return totals

    def connect(self, eps: float) -> np.ndarray:
        parts = np.arange(len(self.rows))
        for these, those, _ in self._own_pairs(eps):
            apart = parts[these] != parts[those]
            parts = join_pairs(len(parts), parts[these[apart]], parts[those[apart]])[parts]
        return parts

    def finder(self, ranks: np.ndarray, eps: float) -> Find:
        order = ranks.argsort(kind="stable")
        in_order = self.take(order)  # so that the first of the closest has the least rank

        def closest(block: np.ndarray) -> np.ndarray:
            places = block.argmin(axis=1)
            return np.stack([places, block[np.arange(len(block)), places]])

        def find(queries: Any) -> tuple[np.ndarray, np.ndarray]:
            places, distances = in_order.map_lines(closest, queries)
            is_near = (distances <= eps) & (distances < np.inf)
            return np.where(is_near, ranks[order[places.astype(np.intp)]], UNRANKED), distances

        return find

    def core_distances(self, queries: Any, min_samples: int) -> np.ndarray:
        return self.map_lines(lambda block: np.partition(block, min_samples - 1)[:, min_samples - 1].copy(), queries)

    def _matrix(self) -> np.ndarray | None:
        """All distances among its own rows, if they are given or there is room for them."""
        n = len(self.rows)
        if self.measure is None and self._is_whole:
            return self.source
        if self.measure is None or not is_modest(8 * n * n):
            return None
        matrix = np.empty((n, n))

        def store(top: int, left: int, block: np.ndarray) -> None:
            matrix[top : top + len(block), left : left + block.shape[1]] = block

        self._map_upper_half(store)
        strips = range(0, n, _LEAST_STRIP)
        map_in_threads(lambda top: mirror_rows(matrix, top, min(top + _LEAST_STRIP, n)), strips, self.n_threads)
        np.fill_diagonal(matrix, 0)
        return matrix

    def span(self, min_samples: int, alpha: float) -> tuple[Edges, np.ndarray]:
        if (matrix := self._matrix()) is not None:
            cores = MeasuredRegion(matrix, None, self.n_threads).core_distances(matrix, min_samples)
            ends, weights = span_given(matrix, cores * alpha)
        else:
            cores = self.core_distances(self._own(slice(None)), min_samples)
            ends, weights = span_lines(lambda i: self._lines(self._own(slice(i, i + 1)))[0], cores * alpha)
        # A distance that was measured twice may have rounded both ways, which would part the edges that tie at a core.
        weights, greatest = weights / alpha, cores[ends].max(axis=1)
        return lightest_first(Edges(ends, np.where(weights <= greatest * (1 + 1e-12), greatest, weights))), cores
