"""The kd-tree (Bentley, 1975): building one, and running the traversal's tasks on all threads.

Searches compare reduced distances: in the tree's scale, and squared under the Euclidean norm.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from covey.core.messages import Progress
from covey.core.product_kernels import ENCODED_AT_ONCE, Scratch, errors
from covey.core.rows import check_points, largest_magnitude, median_point, read_only, rewrap_rows, wrap_rows
from covey.core.tile import HAS_PAIRED_PRODUCT, PANEL, TILE, WORD
from covey.distances.blocks import safe_scale
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import WORTH_A_THREAD, map_in_threads, map_ranges
from covey.neighbours.kdtree_kernels import EUCLIDEAN, NODE, NORMS, Tree, fill_boxes, fill_ranges, split_nodes
from covey.neighbours.nearest_kernels import KNearest, KthDistance, NeighbourLists
from covey.neighbours.radius_kernels import MIXED, UNDECIDED, Closest, RadiusUnion, RadiusWeights
from covey.neighbours.spanning_kernels import fill_roots
from covey.neighbours.traversal_kernels import DirectScan, Lanes, Prefilter, encode_points, traverse

Finder = Callable[[Any], tuple[np.ndarray, np.ndarray]]  # see `NeighbourIndex.finder`

MAX_DIRECT_FEATURES = 6  # with more, Euclidean leaves go through the prefilter
MAX_SORTED = 64  # neighbours that a search keeps in order
_MAX_CALL_WORK = 2e7  # rough nanoseconds: Ctrl-C waits for the current call
_NOTHING = np.empty(0)


class Scaled(NamedTuple):
    """Float64 points, multiplied by a power of two that keeps their squares in range."""

    points: np.ndarray
    norm: int
    scale: float

    def convert(self, queries: np.ndarray) -> np.ndarray:
        """Other rows in the same scale. Those too far out become infinite."""
        if self.scale == 1:
            return np.ascontiguousarray(queries, np.float64)
        with np.errstate(over="ignore"):
            return np.multiply(queries, self.scale, dtype=np.float64, order="C")

    def lengths(self, reduced: np.ndarray) -> np.ndarray:
        """From reduced distances to the norm, in the input's units."""
        return (np.sqrt(reduced) if self.norm == EUCLIDEAN else reduced) / self.scale

    def reduced(self, length: float) -> float:
        length *= self.scale
        return length * length if self.norm == EUCLIDEAN else length


def scaled(X: np.ndarray, norm: str = "euclidean") -> Scaled:
    """`norm` is one of NORMS. Raises if a value is not finite."""
    values = np.ascontiguousarray(X, np.float64)
    scale = safe_scale(values, largest_magnitude(values))
    return Scaled(read_only(values if scale == 1 else values * scale), NORMS.index(norm), scale)


def build_tree(rows: Scaled, n_threads: int, leaf_size: int | None = None) -> Tree:
    """Build a tree on a copy of the rows. `leaf_size` is a power of two from 8 up."""
    n, d = rows.points.shape
    leaf_size = leaf_size or (16 if d <= 4 else 32 if d <= 12 else 64 if d <= 32 else 128)  # wider boxes prune less
    nodes = np.zeros(_count_nodes(n, leaf_size), NODE)
    nodes["stop"][0] = n
    keys = np.empty(n)
    order = np.arange(n, dtype=np.int32)
    lower, upper = np.empty((2, len(nodes), d))
    tree = Tree(points=np.empty((n, d)), order=order, nodes=nodes, lower=lower, upper=upper, norm=rows.norm)
    max_subtree = min(max(n // 4, 2**12), 2**16)  # rows that one call splits down to leaves

    def grow(node: int) -> list[int]:
        """Split one large node and return its children, or finish all of a small one."""
        size = int(nodes["stop"][node] - nodes["start"][node])
        last = node + (1 if size > max_subtree else _count_nodes(size, leaf_size))
        split_nodes(rows.points, order, keys, nodes, leaf_size, node, last)
        if size > max_subtree:
            large.append(node)
            return [node + 1, int(nodes["right"][node])]
        fill_boxes(rows.points, tree, node, last)
        return []

    large: list[int] = []
    level = [0]
    while level:
        level = [child for children in map_in_threads(grow, level, n_threads) for child in children]
    for node in reversed(large):
        fill_boxes(rows.points, tree, node, node + 1)
    return tree


def _count_nodes(n_points: int, leaf_size: int) -> int:
    return 2 * -(-n_points // leaf_size) - 1


class TreeSearch:
    """A kd-tree over some rows, and the searches on it. Tasks number the points in the tree's order."""

    def __init__(self, rows: Scaled, n_threads: int, progress: Progress | None = None) -> None:
        n, d = rows.points.shape
        self._progress = progress
        self._n_searched = 0
        self.rows = rows
        self.n_threads = n_threads
        self.tree = tree = build_tree(rows, n_threads)
        self.all_points = np.arange(n, dtype=np.int32)
        self.prefilters = rows.norm == EUCLIDEAN and d > MAX_DIRECT_FEATURES
        if self.prefilters:
            magnitude = max(tree.upper[0].max(), -tree.lower[0].min())
            self._frame = wrap_rows(tree.points, _NOTHING, median_point(tree.points), magnitude)._replace(scale=1.0)
            self._measures = np.zeros((round_up(n, PANEL), 2), np.float32)
            self._words = np.zeros((round_up(n, PANEL), -(-d // 2) if HAS_PAIRED_PRODUCT else d), WORD)
            map_ranges(self._encode, n, 20 + d, n_threads)

    def _scratch(self, n_rows: int) -> Scratch:
        padded = round_up(self.tree.points.shape[1], ENCODED_AT_ONCE)
        unused = Scratch._make(_NOTHING for _ in Scratch._fields)  # encoding needs only these two
        return unused._replace(centred=np.empty(padded, np.float32), words=np.empty((n_rows, padded), WORD))

    def _encode(self, start: int, stop: int) -> None:
        scratch = self._scratch(stop - start)
        rows = rewrap_rows(self._frame, self.tree.points[start:stop], _NOTHING)
        encode_points(rows, scratch, self._measures[start:stop])
        self._words[start:stop] = scratch.words[:, : self._words.shape[1]]

    def _scanner(self, queries: np.ndarray) -> DirectScan | Prefilter:
        if not self.prefilters:
            return DirectScan()
        rows = rewrap_rows(self._frame, queries, _NOTHING)
        encoding_error, arithmetic_error = errors(rows, queries.shape[1])
        return Prefilter(
            box_factor=1 - queries.shape[1] * 2.0**-50,
            queries=rows,
            words=self._words,
            measures=self._measures,
            encoding_error=encoding_error,
            arithmetic_error=arithmetic_error,
            scratch=self._scratch(1),
            tile=aligned_zeros(self._words.shape[1], TILE, WORD),
            tile_measures=aligned_zeros(2, TILE, np.float32),
        )

    def run(self, task: Any, n_slots: int, picks: np.ndarray | None = None, queries: np.ndarray | None = None) -> None:
        """Run a task, which needs `n_slots` in each lane, for `queries` or else for `picks` of the tree's points."""
        n, d = self.tree.points.shape
        if queries is not None:
            check_points(queries, d)
            if len(queries) > TILE:  # queries that share a tile should be near each other
                picks = build_tree(scaled(queries), self.n_threads, TILE).order
        points = read_only(self.tree.points if queries is None else self.rows.convert(queries))
        picks = np.arange(len(points), dtype=np.int32) if picks is None else picks

        def run_part(part: np.ndarray) -> None:
            floats = aligned_zeros(d + n_slots, TILE, np.float64)
            integers = aligned_zeros(n_slots + 1, TILE, np.int32)
            lanes = Lanes(queries=integers[0], tile=floats[:d], values=floats[d:], marks=integers[1:])
            traverse(self.tree, self._scanner(points), task, points, part, lanes)
            if self._progress:  # the number of searches is not known, but most come in the first pass over the points
                self._n_searched += len(part)
                self._progress(1 - 0.5 ** (self._n_searched / n), math.nan)

        n_visited = min(n, (64 + 4 * n_slots) * math.pow(1.7, min(d, 40)))
        work = n_visited * (0.2 + 0.005 * d if self.prefilters else 0.2 + 0.04 * d) + 10 * n_slots
        per_call = min(max(len(picks) * work / (4 * self.n_threads), 2 * WORTH_A_THREAD), _MAX_CALL_WORK)
        size = min(round_up(int(per_call / work) + 1, TILE), 2**13)  # whole tiles, so any size gives the same results
        map_in_threads(run_part, [picks[start : start + size] for start in range(0, len(picks), size)], self.n_threads)

    def node_ranges(self, values: np.ndarray) -> np.ndarray:
        """For each node, the least and the greatest of a value that is given for each point."""
        ranges = np.empty((len(self.tree.nodes), 2), values.dtype)
        fill_ranges(self.tree.nodes, values, ranges)
        return ranges

    def in_row_order(self, values: np.ndarray) -> np.ndarray:
        """Put a value for each point back in the order of the input."""
        restored = np.empty_like(values)
        restored[self.tree.order] = values
        return restored

    def nearest(
        self, k: int, n_listed: int = 0, queries: np.ndarray | None = None
    ) -> tuple[np.ndarray, NeighbourLists]:
        """The reduced distance from each query to its k-th nearest point, and its `n_listed` nearest points.

        By default the queries are the tree's own points, which count as their own nearest.
        """
        n = len(self.all_points if queries is None else queries)
        lists = NeighbourLists(np.empty((n, n_listed)), np.empty((n, n_listed), np.int32), np.empty(n))
        kth = np.empty(n)
        if n_sorted := max(k if k <= MAX_SORTED else 0, n_listed):
            self.run(KNearest(k=n_sorted, lists=lists, rank=min(k, n_sorted) - 1, kth=kth), n_sorted, queries=queries)
        if k > MAX_SORTED:
            self.run(KthDistance(k, kth), 2 * k + 1, queries=queries)
        return kth, lists

    def radius_weights(self, limit: float, weights: np.ndarray, enough: float) -> np.ndarray:
        totals = np.empty(len(weights))
        task = RadiusWeights(limit=limit, weights=weights.take(self.tree.order), enough=enough, totals=totals)
        if self.prefilters:  # a short pass first, after which the few undecided queries share tiles
            self.run(task._replace(max_nodes=min(int(48 + enough / 4), task.max_nodes)), 1)
        self.run(task, 1, self.all_points[totals == UNDECIDED] if self.prefilters else None)
        return self.in_row_order(totals)

    def radius_components(self, limit: float) -> np.ndarray:
        parents = self.all_points.copy()
        self.run(RadiusUnion(limit=limit, parents=parents, members=np.full(len(self.tree.nodes), MIXED, np.int32)), 1)
        fill_roots(parents)
        return self.in_row_order(parents)

    def finder(self, ranks: np.ndarray, limit: float) -> Finder:
        ranks = ranks.take(self.tree.order)
        rank_ranges = self.node_ranges(ranks)

        def find(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            found = np.empty(len(queries), np.int32)
            distances = np.empty(len(queries))
            task = Closest(limit=limit, ranks=ranks, rank_ranges=rank_ranges, found=found, distances=distances)
            self.run(task, 1, queries=queries)
            return found, distances

        return find
