"""Rows under a norm, or under a distance that grows with one: questions go to the kd-tree, unless the rows are few."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from covey.density.region import Find
from covey.neighbours.brute_force import ScanningFinder, are_few, are_scanned, neighbour_bits, nth_distances
from covey.neighbours.kdtree import build_tree, in_row_order, reduced_distance, scaled, true_distances
from covey.neighbours.radius_kernels import MIXED, UNDECIDED, Join, Weigh
from covey.neighbours.searching import Finder, Searcher
from covey.neighbours.spanning import reachability_tree
from covey.neighbours.spanning_kernels import Edges, fill_roots

_NEARBY = 1 + np.arange(-8, 9) * 2.0**-53
_FIRST_PATIENCE, _ENDLESS = 48, 2**31 - 1  # nodes


class NormedRegion:
    """See `Region`."""

    def __init__(
        self, source: np.ndarray, norm: str, warp: Any, n_threads: int, rows: np.ndarray | None = None
    ) -> None:
        self.source, self.norm, self.warp, self.n_threads = source, norm, warp, n_threads
        self.rows = np.arange(len(source)) if rows is None else rows
        self._points = source if rows is None else source.take(rows, axis=0)
        self._scaled = scaled(self._points, norm)

    @cached_property
    def _searcher(self) -> Searcher:
        return Searcher(build_tree(self._scaled, self.n_threads), self.n_threads)

    def take(self, rows: np.ndarray) -> Self:
        if np.array_equal(rows, np.arange(len(self.rows))):
            return self
        return type(self)(self.source, self.norm, self.warp, self.n_threads, self.rows[rows])

    def coordinates(self) -> np.ndarray:
        return self._points

    def _distances(self, reduced: Any) -> Any:
        return self.warp.to_distance(true_distances(self._scaled, reduced))

    def _limit(self, eps: float) -> float:
        """The greatest reduced distance that rounds to `eps` or less."""
        with np.errstate(over="ignore"):
            nearby = reduced_distance(self._scaled, self.warp.from_distance(eps)) * _NEARBY
            return float(nearby[self._distances(nearby) <= eps].max(initial=nearby[0]))

    def neighbours(self, eps: float) -> np.ndarray | None:
        return neighbour_bits(self._scaled, self._limit(eps), self.n_threads) if are_few(*self._points.shape) else None

    def weigh(self, eps: float, weights: np.ndarray, enough: float) -> np.ndarray:
        searcher = self._searcher
        patience = int(_FIRST_PATIENCE + enough / 4) if searcher.sifts else _ENDLESS
        totals = np.empty(len(weights))
        task = Weigh(self._limit(eps), weights.take(searcher.tree.order), enough, min(patience, _ENDLESS), totals)
        searcher.run(task, searcher.everyone, 1)
        if searcher.sifts:
            searcher.run(task._replace(patience=_ENDLESS), searcher.everyone[totals == UNDECIDED], 1)
        return in_row_order(searcher.tree, totals)

    def connect(self, eps: float) -> np.ndarray:
        searcher = self._searcher
        task = Join(self._limit(eps), searcher.everyone.copy(), np.full(len(searcher.tree.nodes), MIXED, np.int32))
        searcher.run(task, searcher.everyone, 1)
        fill_roots(task.parents)
        return in_row_order(searcher.tree, task.parents)

    def finder(self, ranks: np.ndarray, eps: float) -> Find:
        rows, limit = self._scaled, self._limit(eps)
        finder = ScanningFinder(rows, ranks, self.n_threads) if are_scanned(rows) else Finder(self._searcher, ranks)

        def find(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            found, reduced = finder.find(queries, limit)
            return found, self._distances(np.maximum(reduced, 0))

        return find

    def core_distances(self, queries: Any, min_samples: int) -> np.ndarray:
        if are_scanned(self._scaled, min_samples):
            return self._distances(nth_distances(self._scaled, queries, min_samples, self.n_threads))
        return self._distances(self._searcher.nearest(min_samples, queries=queries)[0])

    def span(self, min_samples: int, alpha: float) -> tuple[Edges, np.ndarray]:
        edges, cores = reachability_tree(self._scaled, min_samples, self.n_threads, alpha)
        return Edges(edges.ends, self.warp.to_distance(edges.weights)), self.warp.to_distance(cores)
