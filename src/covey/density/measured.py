"""Rows under any distance: it is measured a block of rows at a time, or read from a dense or sparse matrix."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import minimum_spanning_tree

from covey.density.region import join_pairs
from covey.kernels.radius import UNRANKED
from covey.kernels.spanning import Edges
from covey.neighbours.spanning import span_lines

_BLOCK_CELLS = 2**21

Measure = Callable[[Any, Any], np.ndarray]
Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Places among the queries, places among the region's rows, and distances."""


class MeasuredRegion:
    """See `Region`. Without a `measure`, a query is a line of distances, whose columns `rows` are the region's."""

    def __init__(self, source: Any, measure: Measure | None, rows: np.ndarray | None = None) -> None:
        self.source, self.measure = source, measure
        self.rows = np.arange(source.shape[0]) if rows is None else rows
        self._points = None if measure is None else source if rows is None else source[rows]

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.source, self.measure, self.rows[rows])

    def coordinates(self) -> np.ndarray | None:
        return np.nan_to_num(self._points) if isinstance(self._points, np.ndarray) else None

    def _lines(self, queries: Any) -> np.ndarray:
        if self.measure is None:
            return queries.take(self.rows, axis=1).astype(np.float64, copy=False)
        return self.measure(queries, self._points)

    def blocks(self, queries: Any, picks: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Parts of the picks, each with its distances to the region's rows."""
        height = _BLOCK_CELLS // max(len(self.rows), queries.shape[1] * isinstance(queries, np.ndarray)) + 1
        for top in range(0, len(picks), height):
            yield slice(top, top + height), self._lines(queries[picks[top : top + height]])

    def _pairs(self, queries: Any, picks: np.ndarray, eps: float, closest: bool = False) -> Iterator[Pairs]:
        """The pairs within `eps`. If only the `closest` are needed, the others may be left out."""
        for part, block in self.blocks(queries, picks):
            these, those = np.nonzero(block <= (block.min(axis=1, initial=eps, keepdims=True) if closest else eps))
            yield these + part.start, those, block[these, those]

    def weigh(self, eps: float, weights: np.ndarray, enough: float) -> np.ndarray:
        totals = weights.copy()
        for these, those, _ in self._pairs(self.source, self.rows, eps):
            np.add.at(totals, these, weights[those] * (these != those))
        return totals

    def connect(self, eps: float) -> np.ndarray:
        parts = np.arange(len(self.rows))
        for these, those, _ in self._pairs(self.source, self.rows, eps):
            apart = parts[these] != parts[those]
            parts = join_pairs(len(parts), parts[these[apart]], parts[those[apart]])[parts]
        return parts

    def closest(self, queries: Any, picks: np.ndarray, ranks: np.ndarray, eps: float) -> tuple[np.ndarray, np.ndarray]:
        found, least = np.full(len(picks), UNRANKED, np.int32), np.full(len(picks), np.inf)
        for these, those, distances in self._pairs(queries, picks, eps, closest=True):
            np.minimum.at(least, these, distances)
            np.minimum.at(found, these, np.where(distances == least[these], ranks[those], UNRANKED))
        return found, least

    def core_distances(self, queries: Any, picks: np.ndarray, min_samples: int) -> np.ndarray:
        cores = np.empty(len(picks))
        for part, block in self.blocks(queries, picks):
            cores[part] = np.partition(block, min_samples - 1, axis=1)[:, min_samples - 1]
        return cores

    def span(self, min_samples: int, alpha: float) -> tuple[Edges, np.ndarray]:
        cores = self.core_distances(self.source, self.rows, min_samples)
        edges = span_lines(lambda i: self._lines(self.source[self.rows[i : i + 1]])[0] / alpha, cores)
        # A distance that was measured twice may have rounded both ways, which would part the edges that tie at a core.
        greatest = cores[edges.ends].max(axis=1)
        weights = np.where(edges.weights <= greatest * (1 + 1e-12), greatest, edges.weights)
        ranking = np.argsort(weights)
        return Edges(edges.ends[ranking], weights[ranking]), cores


class GraphRegion(MeasuredRegion):
    """Distances in a CSR matrix, whose missing entries are infinite. In `source`, each row is 0 from itself."""

    def _pairs(self, queries: Any, picks: np.ndarray, eps: float, closest: bool = False) -> Iterator[Pairs]:
        graph = queries[picks][:, self.rows].tocoo()
        within = graph.data <= eps
        yield graph.row[within], graph.col[within], graph.data[within].astype(np.float64, copy=False)

    def core_distances(self, queries: Any, picks: np.ndarray, min_samples: int) -> np.ndarray:
        these, _, distances = next(self._pairs(queries, picks, np.inf))
        counts, cores = np.bincount(these, minlength=len(picks)), np.full(len(picks), np.inf)
        places = (np.cumsum(counts) - counts + min_samples - 1)[counts >= min_samples]
        cores[counts >= min_samples] = distances[np.lexsort((distances, these))][places]
        return cores

    def span(self, min_samples: int, alpha: float) -> tuple[Edges, np.ndarray]:
        n, cores = len(self.rows), self.core_distances(self.source, self.rows, min_samples)
        these, those, distances = next(self._pairs(self.source, self.rows, np.inf))
        weights = np.maximum(distances / alpha, np.maximum(cores[these], cores[those]))
        levels, steps = np.unique(weights, return_inverse=True)  # SciPy would take a weight of zero for no edge
        forest = minimum_spanning_tree(sp.csr_array((steps + 1.0, (these, those)), (n, n))).tocoo()
        ranking = np.argsort(forest.data)
        firsts = np.unique(join_pairs(n, forest.row, forest.col), return_index=True)[1]
        ends = np.c_[np.r_[forest.row[ranking], firsts[:-1]], np.r_[forest.col[ranking], firsts[1:]]]
        weights = np.r_[levels[forest.data[ranking].astype(np.intp) - 1], np.full(len(firsts) - 1, np.inf)]
        return Edges(ends.astype(np.int32), weights), cores
