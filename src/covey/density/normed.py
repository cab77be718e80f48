"""Rows under a norm, or under a distance that grows with one: every question goes to the kd-tree."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from covey.kernels.radius import MIXED, UNDECIDED, Closest, Join, Weigh
from covey.kernels.spanning import Edges, fill_roots
from covey.neighbours.searching import Searcher
from covey.neighbours.spanning import span_searcher
from covey.neighbours.tree import build_tree, in_row_order, node_ranges, reduced_distance, true_distances

_FIRST_PATIENCE, _ENDLESS = 48, 2**31 - 1  # nodes


class Warp(NamedTuple):
    """A distance that grows with the norm, and the way back."""

    from_norm: Callable[[Any], Any]
    to_norm: Callable[[float], float]


PLAIN = Warp(lambda lengths: lengths, lambda distance: distance)
SQUARE = Warp(np.square, math.sqrt)
HALF_SQUARE = Warp(lambda chords: chords**2 / 2, lambda distance: math.sqrt(2 * distance))
ARC = Warp(
    lambda chords: 2 * np.arcsin(np.minimum(chords / 2, 1)),
    lambda arc: 2 * math.sin(arc / 2) if arc < math.pi else math.inf,
)


class NormedRegion:
    """See `Region`."""

    def __init__(
        self, source: np.ndarray, norm: str, warp: Warp, n_threads: int, rows: np.ndarray | None = None
    ) -> None:
        self.source, self.norm, self.warp, self.n_threads = source, norm, warp, n_threads
        self.rows = np.arange(len(source)) if rows is None else rows
        self._points = source if rows is None else source.take(rows, axis=0)

    @cached_property
    def _searcher(self) -> Searcher:
        return Searcher(build_tree(self._points, self.n_threads, self.norm), self.n_threads)

    def take(self, rows: np.ndarray) -> Self:
        if np.array_equal(rows, np.arange(len(self.rows))):
            return self
        return type(self)(self.source, self.norm, self.warp, self.n_threads, self.rows[rows])

    def coordinates(self) -> np.ndarray:
        return self._points

    def _distances(self, reduced: Any) -> Any:
        return self.warp.from_norm(true_distances(self._searcher.tree, reduced))

    def _limit(self, eps: float) -> float:
        """The greatest reduced distance that rounds to `eps` or less."""
        with np.errstate(over="ignore"):
            nearby = reduced_distance(self._searcher.tree, self.warp.to_norm(eps)) * (1 + np.arange(-8, 9) * 2.0**-53)
            return float(nearby[self._distances(nearby) <= eps].max(initial=nearby[0]))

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

    def closest(self, queries: Any, picks: np.ndarray, ranks: np.ndarray, eps: float) -> tuple[np.ndarray, np.ndarray]:
        searcher = self._searcher
        ranks, found = ranks.take(searcher.tree.order), (np.empty(len(picks), np.int32), np.empty(len(picks)))
        task = Closest(self._limit(eps), ranks, node_ranges(searcher.tree, ranks), *found)
        searcher.run_for(task, queries.take(picks, axis=0), 1)
        return found[0], self._distances(np.maximum(found[1], 0))

    def core_distances(self, queries: Any, picks: np.ndarray, min_samples: int) -> np.ndarray:
        return self._distances(self._searcher.nearest(min_samples, queries=queries.take(picks, axis=0))[0])

    def span(self, min_samples: int, alpha: float) -> tuple[Edges, np.ndarray]:
        edges, cores = span_searcher(self._searcher, min_samples, alpha)
        return Edges(edges.ends, self.warp.from_norm(edges.weights)), self.warp.from_norm(cores)
