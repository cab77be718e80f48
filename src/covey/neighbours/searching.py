"""Running a task of the walk on all threads, and the search for nearest neighbours."""

import math
from functools import partial
from typing import Any

import numpy as np

from covey.core.product_kernels import ENCODED_AT_ONCE, Scratch, errors
from covey.core.rows import check_points, median_point, read_only, rewrap_rows, wrap_rows
from covey.core.tile import HAS_PAIRED_PRODUCT, PANEL, TILE, WORD
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import WORTH_A_THREAD, map_in_threads, map_ranges
from covey.neighbours.kdtree import build_tree, in_scale, node_ranges, scaled
from covey.neighbours.kdtree_kernels import EUCLIDEAN, Tree
from covey.neighbours.nearest_kernels import Lists, Nearest, Ranked
from covey.neighbours.radius_kernels import Closest
from covey.neighbours.traversal_kernels import Direct, Lanes, Sieve, encode_points, walk

MOST_DIRECT_FEATURES = 6
_LONGEST_RANGE = 2e7  # rough nanoseconds: Ctrl-C waits for the range in hand
_LONGEST_SORTED, _MOST_AT_ONCE = 64, 2**13
_NOTHING = np.empty(0)


class Searcher:
    """A tree, ready to be walked. Points are numbered in the tree's order, and distances are reduced."""

    def __init__(self, tree: Tree, n_threads: int) -> None:
        self.tree, self.n_threads = tree, n_threads
        n, d = tree.points.shape
        self.everyone = np.arange(n, dtype=np.int32)
        self.sifts = tree.norm == EUCLIDEAN and d > MOST_DIRECT_FEATURES
        if self.sifts:
            magnitude = max(tree.upper[0].max(), -tree.lower[0].min())
            self._rows = wrap_rows(tree.points, _NOTHING, median_point(tree.points), magnitude)._replace(scale=1.0)
            self._depth = -(-d // 2) if HAS_PAIRED_PRODUCT else d
            self._measures = np.zeros((round_up(n, PANEL), 2), np.float32)
            self._words = np.zeros((round_up(n, PANEL), self._depth), WORD)
            map_ranges(self._encode, n, 20 + d, n_threads)

    def _scratch(self, n_rows: int) -> Scratch:
        padded = round_up(self.tree.points.shape[1], ENCODED_AT_ONCE)
        return Scratch(np.empty(padded, np.float32), _NOTHING, np.empty((n_rows, padded), WORD), *[_NOTHING] * 6)

    def _encode(self, start: int, stop: int) -> None:
        scratch, rows = self._scratch(stop - start), rewrap_rows(self._rows, self.tree.points[start:stop], _NOTHING)
        encode_points(rows, scratch, self._measures[start:stop])
        self._words[start:stop] = scratch.words[:, : self._depth]

    def _scanner(self, queries: np.ndarray) -> Direct | Sieve:
        if not self.sifts:
            return Direct()
        rows, d = rewrap_rows(self._rows, queries, _NOTHING), queries.shape[1]
        encoded = self._words, self._measures, *errors(rows, d)
        room = self._scratch(1), aligned_zeros(self._depth, TILE, WORD), aligned_zeros(2, TILE, np.float32)
        return Sieve(1 - d * 2.0**-50, rows, *encoded, *room)

    def run(self, task: Any, picks: np.ndarray, room: int, queries: np.ndarray | None = None) -> None:
        """Walk with `queries[picks]`, by default the tree's own points. The task uses `room` lines of its lanes."""
        queries = read_only(self.tree.points if queries is None else queries)
        n, d = self.tree.points.shape
        check_points(queries, d)

        def walk_part(part: np.ndarray) -> None:
            lines = aligned_zeros(d + room, TILE, np.float64), aligned_zeros(room + 1, TILE, np.int32)
            lanes = Lanes(lines[1][0], lines[0][:d], lines[0][d:], lines[1][1:])
            walk(self.tree, self._scanner(queries), task, queries, part, lanes)

        n_met = min(n, (64 + 4 * room) * math.pow(1.7, min(d, 40)))
        work = n_met * (0.2 + 0.005 * d if self.sifts else 0.2 + 0.04 * d) + 10 * room
        per_range = min(max(len(picks) * work / (4 * self.n_threads), 2 * WORTH_A_THREAD), _LONGEST_RANGE)
        # The tiles, and so the results, are the same for any size.
        size = min(round_up(int(per_range / work) + 1, TILE), _MOST_AT_ONCE)
        map_in_threads(walk_part, [picks[start : start + size] for start in range(0, len(picks), size)], self.n_threads)

    def run_for(self, task: Any, queries: np.ndarray, room: int) -> None:
        """Walk with all of some other rows, which are in the units of the input and in any order."""
        if len(queries) > TILE:
            order = build_tree(scaled(queries), self.n_threads, TILE).order
        else:
            order = np.arange(len(queries), dtype=np.int32)
        self.run(task, order, room, in_scale(queries, self.tree.scale))

    def nearest(self, rank: int, n_kept: int = 0, queries: np.ndarray | None = None) -> tuple[np.ndarray, Lists]:
        """The distance from each query to its `rank`-th nearest point, and its `n_kept` nearest points.

        Queries are as in `run_for`. By default they are the tree's own points, which count as their own nearest.
        """
        n = len(self.everyone if queries is None else queries)
        lists = Lists(np.empty((n, n_kept)), np.empty((n, n_kept), np.int32), np.empty(n))
        run = partial(self.run, picks=self.everyone) if queries is None else partial(self.run_for, queries=queries)
        ranked, is_short = np.empty(n), rank <= _LONGEST_SORTED
        if is_short or n_kept:
            k = max(rank * is_short, n_kept)
            run(Nearest(k, lists, min(rank, k) - 1, ranked), room=k)
        if not is_short:
            run(Ranked(rank, ranked), room=2 * rank + 1)
        return ranked, lists


class Finder:
    """Finds the least rank among the points that are closest to a query. Each row of the tree's input has a rank."""

    def __init__(self, searcher: Searcher, ranks: np.ndarray) -> None:
        self._searcher, self._ranks = searcher, ranks.take(searcher.tree.order)
        self._rank_ranges = node_ranges(searcher.tree, self._ranks)

    def find(self, queries: np.ndarray, limit: float = np.inf) -> tuple[np.ndarray, np.ndarray]:
        """The ranks, which are UNRANKED where no point is within `limit`, and the reduced distances."""
        found = np.empty(len(queries), np.int32), np.empty(len(queries))
        self._searcher.run_for(Closest(limit, self._ranks, self._rank_ranges, *found), queries, 1)
        return found
