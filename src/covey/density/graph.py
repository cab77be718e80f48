"""Rows whose distances are given as a sparse graph."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import minimum_spanning_tree

from covey.density.measured import MeasuredRegion, Pairs
from covey.density.region import Find, join_pairs
from covey.neighbours.radius_kernels import UNRANKED
from covey.neighbours.spanning_kernels import Edges


def _with_zero_diagonal(graph: Any) -> Any:
    entries, diagonal = graph.tocoo(), np.arange(graph.shape[0])
    off = entries.row != entries.col
    places = np.r_[entries.row[off], diagonal], np.r_[entries.col[off], diagonal]
    return sp.csr_array((np.r_[entries.data[off], np.zeros(len(diagonal))], places), graph.shape)


class GraphRegion(MeasuredRegion):
    """See `Region`. The missing entries of its CSR matrices are infinite, but each row of `source` is 0 from itself."""

    def _pairs(self, queries: Any, eps: float = np.inf) -> Pairs:
        graph = queries if self._is_whole else queries[:, self.rows]
        these, distances = np.arange(graph.shape[0]).repeat(np.diff(graph.indptr)), graph.data.astype(np.float64)
        if distances.max(initial=0) <= eps:
            return these, graph.indices, distances
        within = distances <= eps
        return these[within], graph.indices[within], distances[within]

    def _own_pairs(self, eps: float) -> Iterator[Pairs]:
        yield self._pairs(self._own(slice(None)), eps)

    def _own(self, part: slice) -> Any:
        return self.source if self._is_whole else self.source[self.rows]

    def neighbours(self, eps: float) -> None:
        return None

    def connect(self, eps: float) -> np.ndarray:
        return join_pairs(len(self.rows), *self._pairs(self._own(slice(None)), eps)[:2])

    def _closest(self, ranks: np.ndarray, eps: float, queries: Any) -> tuple[np.ndarray, np.ndarray]:
        these, those, distances = self._pairs(queries, eps)
        found, least = np.full(queries.shape[0], UNRANKED, np.int32), np.full(queries.shape[0], np.inf)
        np.minimum.at(least, these, distances)
        np.minimum.at(found, these, np.where(distances == least[these], ranks[those], UNRANKED))
        return found, least

    def finder(self, ranks: np.ndarray, eps: float) -> Find:
        return partial(self._closest, ranks, eps)

    def core_distances(self, queries: Any, min_samples: int) -> np.ndarray:
        these, _, distances = self._pairs(queries)
        counts, cores = np.bincount(these, minlength=queries.shape[0]), np.full(queries.shape[0], np.inf)
        places = (np.cumsum(counts) - counts + min_samples - 1)[counts >= min_samples]
        cores[counts >= min_samples] = distances[np.lexsort((distances, these))][places]
        return cores

    def span(self, min_samples: int, alpha: float) -> tuple[Edges, np.ndarray]:
        n, own = len(self.rows), _with_zero_diagonal(self.source)[self.rows]
        cores, (these, those, distances) = self.core_distances(own, min_samples), self._pairs(own)
        weights = np.maximum(distances / alpha, np.maximum(cores[these], cores[those]))
        levels, steps = np.unique(weights, return_inverse=True)  # SciPy would take a weight of zero for no edge
        pairs = these.astype(np.int32), those.astype(np.int32)  # up to 1.17.0 it refuses wider indices
        forest = minimum_spanning_tree(sp.csr_array((steps + 1.0, pairs), (n, n))).tocoo()
        ranking = np.argsort(forest.data)
        firsts = np.unique(join_pairs(n, forest.row, forest.col), return_index=True)[1]
        ends = np.c_[np.r_[forest.row[ranking], firsts[:-1]], np.r_[forest.col[ranking], firsts[1:]]]
        weights = np.r_[levels[forest.data[ranking].astype(np.intp) - 1], np.full(len(firsts) - 1, np.inf)]
        return Edges(ends.astype(np.int32), weights), cores
