"""`NeighbourIndex`: radius queries, nearest rows and the minimum spanning tree, under any metric."""

import operator
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from covey.core.capacity import is_modest
from covey.core.messages import Progress
from covey.core.rows import Matrix, read_only
from covey.distances.kernels import unfold_rows
from covey.distances.metric import Metric
from covey.distances.precomputed import count_rows
from covey.jit.machine import round_up
from covey.jit.threads import map_in_threads
from covey.neighbours import brute_force, kdtree, spanning
from covey.neighbours.radius_kernels import UNRANKED
from covey.neighbours.spanning_kernels import Edges

_BLOCK_CELLS = 2**21
_MIN_BLOCK_ROWS = 256  # each block pays for a library's checks and a pass over the other rows
_PAIRS_WORTH_A_TREE = 10**7  # of queries and rows, with many features
_QUERIES_WORTH_A_TREE = 64
FEW_PAIRS = 5000**2  # NumPy picks the nearest among these in less time than a search takes to compile
_PREDICT_CACHE: WeakKeyDictionary[Any, tuple[tuple[Any, ...], Any]] = WeakKeyDictionary()


def build_index(metric: Metric, source: Matrix, n_threads: int, rows: np.ndarray | None = None) -> "NeighbourIndex":
    """The quickest index over `source`, or some of its `rows`. It holds float64 points, or precomputed distances."""
    if metric.is_precomputed and sp.issparse(source):
        return GraphIndex(metric, source, n_threads, rows)
    return (KDTreeIndex if metric.norm else NeighbourIndex)(metric, source, n_threads, rows)


def cached_for_predict(model: Any, build: Callable[[], Any], *inputs: Any) -> Any:
    """Call `build` once, and again if one of its `inputs` is replaced. Its result must not refer to the model.

    The cache is outside the model, so it is never saved or pickled.
    """
    entry = _PREDICT_CACHE.get(model)
    if entry is None or not all(map(operator.is_, entry[0], inputs)):
        entry = _PREDICT_CACHE[model] = inputs, build()
    return entry[1]


def take_rows(X: Matrix, rows: np.ndarray) -> Matrix:
    return X[rows] if sp.issparse(X) else X.take(rows, axis=0)


def components_of(n: int, these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """Number the connected components of the graph with these edges."""
    return connected_components(sp.csr_array((np.ones(len(these), bool), (these, those)), (n, n)), directed=False)[1]


class NeighbourIndex:
    """Answers by brute force, a block of distances at a time. The subclasses give the same answers sooner.

    Queries are points or, for precomputed distances, rows of distances to all the rows of `source`.
    """

    def __init__(self, metric: Metric, source: Matrix, n_threads: int, rows: np.ndarray | None = None) -> None:
        self.metric = metric
        self.source = source
        self.n_threads = metric.usable_threads(n_threads)
        self._is_whole = rows is None
        self.rows = np.arange(count_rows(source)) if rows is None else rows
        self.n = len(self.rows)
        self.points: Any = None if metric.is_precomputed else source if rows is None else take_rows(source, rows)

    def take(self, rows: np.ndarray) -> Self:
        """An index over some of its rows."""
        if np.array_equal(rows, np.arange(self.n)):
            return self
        return type(self)(self.metric, self.source, self.n_threads, self.rows[rows])

    def as_queries(self, picks: Any = slice(None)) -> Matrix:
        """Some of its own rows, in the form that queries take."""
        if self.source.ndim == 2:
            return self.source[picks if self._is_whole else self.rows[picks]]
        lines = np.empty((len(self.rows[picks]), count_rows(self.source)))
        unfold_rows(read_only(self.source), self.rows[picks], lines)
        return lines

    def distances_from(self, queries: Matrix, n_threads: int = 1) -> np.ndarray:
        """The (queries, rows) distances, in float64."""
        if self.points is not None:
            return self.metric.between(queries, self.points, n_threads)
        return (queries if self._is_whole else queries.take(self.rows, axis=1)).astype(np.float64, copy=False)

    def matrix_rows(self, picks: Any) -> np.ndarray:
        """Some rows of `matrix`, without building it."""
        return self.distances_from(self.as_queries(picks))

    def matrix(self) -> np.ndarray:
        """The square matrix of distances among its rows."""
        if self.points is not None:
            return self.metric.among(self.points, self.n_threads)
        return self.distances_from(squareform(self.source) if self.source.ndim == 1 else self.as_queries())

    def map_blocks(self, reduce: Callable[[np.ndarray], np.ndarray], queries: Matrix) -> np.ndarray:
        """Apply `reduce` to each block of `distances_from(queries)`, and join the results along their last axis."""
        height = max(_BLOCK_CELLS // max(self.n, 0 if sp.issparse(queries) else queries.shape[1]), 8)

        def reduce_block(top: int) -> np.ndarray:
            return reduce(self.distances_from(queries[top : top + height]))

        return np.concatenate(map_in_threads(reduce_block, range(0, queries.shape[0], height), self.n_threads), axis=-1)

    def radius_bits(self, eps: float) -> np.ndarray | None:
        """A bit for each pair, set if it is within `eps`. None if the two queries below are the better route."""
        n = self.n
        if not is_modest(n * n // 8):
            return None
        bits = brute_force.empty_bits(n)
        height = round_up(max(_BLOCK_CELLS // n // 4, _MIN_BLOCK_ROWS), 64)
        width = round_up(_BLOCK_CELLS // height, 64)

        def fill(corner: tuple[int, int]) -> None:
            top, left = corner
            these = self.as_queries(slice(top, top + height))
            if self.points is None:
                within = these <= np.float64(eps)
                np.fill_diagonal(within[:, top:], True)
            elif left == top:
                within = self.metric.among(these) <= eps
            else:  # each pair is measured once
                within = self.metric.between(these, self.points[left : left + width]) <= eps
                brute_force.put_bits(bits, left, top, within.T)
            brute_force.put_bits(bits, top, left, within)

        tops = range(0, n, height)
        upper_half = [(top, left) for top in tops for left in (top, *range(top + height, n, width))]
        map_in_threads(fill, [(top, 0) for top in tops] if self.points is None else upper_half, self.n_threads)
        return bits

    def _radius_pairs(self, eps: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        height = _BLOCK_CELLS // self.n + 1
        for top in range(0, self.n, height):
            these, those = np.nonzero(self.matrix_rows(slice(top, top + height)) <= eps)
            yield these + top, those

    def radius_weights(self, eps: float, weights: np.ndarray, enough: float) -> np.ndarray:
        """The weight within `eps` of each row, its own included. Counting may stop at `enough`."""
        totals = weights.copy()
        for these, those in self._radius_pairs(eps):
            np.add.at(totals, these, weights[those] * (these != those))
        return totals

    def radius_components(self, eps: float) -> np.ndarray:
        """Each row's connected component, as a number below n, in the graph of the pairs within `eps`."""
        parts = np.arange(self.n)
        for these, those in self._radius_pairs(eps):
            apart = parts[these] != parts[those]
            parts = components_of(self.n, parts[these[apart]], parts[those[apart]])[parts]
        return parts

    def finder(self, ranks: np.ndarray, eps: float) -> kdtree.Finder:
        """A function that gives the rank of each query's nearest row, or UNRANKED beyond `eps`, and its distance.

        Of equally near rows the lowest rank wins.
        """
        order = ranks.argsort(kind="stable")
        by_rank = self.take(order)

        def find(queries: Matrix) -> tuple[np.ndarray, np.ndarray]:
            nearest, distances = by_rank.map_blocks(lambda block: np.stack([block.argmin(1), block.min(1)]), queries)
            is_near = (distances <= eps) & (distances < np.inf)
            return np.where(is_near, ranks[order[nearest.astype(np.intp)]], UNRANKED), distances

        return find

    def nearest_rows(self, queries: Matrix) -> np.ndarray:
        """The first of each query's nearest rows."""
        return self.map_blocks(lambda block: block.argmin(axis=1), queries)

    def nearest(self, queries: Matrix, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The distances from each query to its k nearest rows, from the nearest on, and those rows."""

        def least(block: np.ndarray) -> np.ndarray:
            rows = np.sort(block.argpartition(k - 1)[:, :k])
            rows = np.take_along_axis(rows, np.take_along_axis(block, rows, 1).argsort(kind="stable"), 1)
            return np.stack([np.take_along_axis(block, rows, 1).T, rows.T])

        distances, rows = self.map_blocks(least, queries)
        return np.ascontiguousarray(distances.T), np.ascontiguousarray(rows.T, np.int32)

    def kth_distances(self, queries: Matrix, k: int) -> np.ndarray:
        """The distance from each query to its k-th nearest row."""
        return self.map_blocks(lambda block: np.partition(block, k - 1)[:, k - 1].copy(), queries)

    def spanning_tree(
        self, min_samples: int = 1, alpha: float = 1.0, progress: Progress | None = None
    ) -> tuple[Edges, np.ndarray]:
        """The minimum spanning tree under mutual reachability, lightest edge first, and each row's core distance.

        The core distance is that to the `min_samples`-th nearest row, counting the row itself. An edge weighs the
        greatest of its length over `alpha` and its ends' core distances. So the defaults give the plain tree.
        """
        if self.points is not None and is_modest(8 * self.n**2):
            return build_index(Metric("precomputed"), self.matrix(), self.n_threads).spanning_tree(min_samples, alpha)
        cores = self.kth_distances(self.as_queries(), min_samples) if min_samples > 1 else np.zeros(self.n)
        if self.points is None and self._is_whole:
            ends, weights = brute_force.prim_on_matrix(self.source, cores * alpha)
        else:
            ends, weights = brute_force.prim_by_rows(self.matrix_rows, cores * alpha, progress)
        # A distance that was measured twice may have rounded both ways, which would split the edges that tie at a core.
        greatest = cores[ends].max(axis=1)
        weights = np.where(weights / alpha <= greatest * (1 + 1e-12), greatest, weights / alpha)
        return spanning.lightest_first(Edges(ends, weights), stable=True), cores


class KDTreeIndex(NeighbourIndex):
    """For a metric that has a `norm`. It searches a kd-tree, or scans the points if they are few."""

    @cached_property
    def _norm(self) -> Any:
        return self.metric.norm

    @cached_property
    def _scaled(self) -> kdtree.Scaled:
        return kdtree.scaled(self.points, self._norm.name)

    @cached_property
    def _search(self) -> kdtree.TreeSearch:
        return kdtree.TreeSearch(self._scaled, self.n_threads)

    @cached_property
    def _row_finder(self) -> kdtree.Finder:
        return self._reduced_finder(np.arange(self.n, dtype=np.int32), np.inf)

    def _distances(self, reduced: Any) -> Any:
        return self._norm.to_distance(self._scaled.lengths(reduced))

    def _limit(self, eps: float) -> float:
        """The greatest reduced distance that rounds to `eps` or less."""
        with np.errstate(over="ignore"):
            nearby = self._scaled.reduced(self._norm.from_distance(eps)) * (1 + np.arange(-8, 9) * 2.0**-53)
            return float(nearby[self._distances(nearby) <= eps].max(initial=nearby[0]))

    def _reduced_finder(self, ranks: np.ndarray, limit: float) -> kdtree.Finder:
        if brute_force.can_scan(self._scaled):
            return brute_force.finder(self._scaled, ranks, limit, self.n_threads)
        return self._search.finder(ranks, limit)

    def radius_bits(self, eps: float) -> np.ndarray | None:
        are_few = brute_force.are_few(*self.points.shape)
        return brute_force.radius_bits(self._scaled, self._limit(eps), self.n_threads) if are_few else None

    def radius_weights(self, eps: float, weights: np.ndarray, enough: float) -> np.ndarray:
        return self._search.radius_weights(self._limit(eps), weights, enough)

    def radius_components(self, eps: float) -> np.ndarray:
        return self._search.radius_components(self._limit(eps))

    def finder(self, ranks: np.ndarray, eps: float) -> kdtree.Finder:
        find_reduced = self._reduced_finder(ranks, self._limit(eps))

        def find(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            found, reduced = find_reduced(queries)
            return found, self._distances(np.maximum(reduced, 0))

        return find

    def nearest_rows(self, queries: Matrix) -> np.ndarray:
        is_wide = queries.shape[1] > kdtree.MAX_DIRECT_FEATURES and not brute_force.can_scan(self._scaled)
        if is_wide and max(len(queries), 1000) * self.n <= _PAIRS_WORTH_A_TREE:  # later calls would reuse a tree
            return super().nearest_rows(queries)
        return self._row_finder(queries)[0]

    def nearest(self, queries: Matrix, k: int) -> tuple[np.ndarray, np.ndarray]:
        is_small = len(queries) <= _QUERIES_WORTH_A_TREE or 20 * k > self.n
        is_wide = queries.shape[1] > kdtree.MAX_DIRECT_FEATURES and len(queries) * self.n <= FEW_PAIRS
        if is_small or is_wide or brute_force.are_few(*self.points.shape):
            return super().nearest(queries, k)
        lists = self._search.nearest(1, k, queries)[1]
        return self._distances(lists.weights), self._search.tree.order.take(lists.points)

    def kth_distances(self, queries: Matrix, k: int) -> np.ndarray:
        if brute_force.can_scan(self._scaled, k):
            return self._distances(brute_force.kth_distances(self._scaled, queries, k, self.n_threads))
        return self._distances(self._search.nearest(k, queries=queries)[0])

    def spanning_tree(
        self, min_samples: int = 1, alpha: float = 1.0, progress: Progress | None = None
    ) -> tuple[Edges, np.ndarray]:
        if alpha != 1 and self.metric.name != self._norm.name:  # division does not commute with the transform
            return super().spanning_tree(min_samples, alpha, progress)
        (ends, weights), cores = spanning.spanning_tree(self._scaled, min_samples, alpha, self.n_threads, progress)
        return Edges(ends, self._norm.to_distance(weights)), self._norm.to_distance(cores)


class GraphIndex(NeighbourIndex):
    """For a sparse graph of precomputed distances. Missing entries are infinite, but each row is 0 from itself."""

    def _entries(self, queries: Matrix, eps: float = np.inf) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The query, the row and the distance of each entry within `eps`."""
        graph = queries if self._is_whole else queries[:, self.rows]
        these = np.arange(graph.shape[0]).repeat(np.diff(graph.indptr))
        distances = graph.data.astype(np.float64)
        within = slice(None) if distances.max(initial=0) <= eps else distances <= eps
        return these[within], graph.indices[within], distances[within]

    def _radius_pairs(self, eps: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        yield self._entries(self.source if self._is_whole else self.as_queries(), eps)[:2]

    def radius_bits(self, eps: float) -> None:
        return None

    def radius_components(self, eps: float) -> np.ndarray:
        return components_of(self.n, *next(self._radius_pairs(eps)))

    def finder(self, ranks: np.ndarray, eps: float) -> kdtree.Finder:
        def find(queries: Matrix) -> tuple[np.ndarray, np.ndarray]:
            these, those, distances = self._entries(queries, eps)
            least = np.full(queries.shape[0], np.inf)
            np.minimum.at(least, these, distances)
            found = np.full(queries.shape[0], UNRANKED, np.int32)
            np.minimum.at(found, these, np.where(distances == least[these], ranks[those], UNRANKED))
            return found, least

        return find

    def kth_distances(self, queries: Matrix, k: int) -> np.ndarray:
        these, _, distances = self._entries(queries)
        counts = np.bincount(these, minlength=queries.shape[0])
        kth = np.full(queries.shape[0], np.inf)
        kth[counts >= k] = distances[np.lexsort((distances, these))][(np.cumsum(counts) - counts + k - 1)[counts >= k]]
        return kth

    def spanning_tree(
        self, min_samples: int = 1, alpha: float = 1.0, progress: Progress | None = None
    ) -> tuple[Edges, np.ndarray]:
        """Components that no entry joins are joined by infinite edges."""
        own = _with_zero_diagonal(self.source)[self.rows]
        cores = self.kth_distances(own, min_samples)
        these, those, distances = self._entries(own)
        weights = np.maximum(distances / alpha, np.maximum(cores[these], cores[those]))
        forest = spanning.spanning_forest(self.n, spanning.lightest_first(Edges(np.c_[these, those], weights)))
        firsts = np.unique(components_of(self.n, *forest.ends.T), return_index=True)[1]
        ends = np.r_[forest.ends, np.c_[firsts[:-1], firsts[1:]]].astype(np.int32)
        return Edges(ends, np.r_[forest.weights, np.full(len(firsts) - 1, np.inf)]), cores


def _with_zero_diagonal(graph: Matrix) -> Matrix:
    entries = graph.tocoo()
    diagonal = np.arange(graph.shape[0])
    off = entries.row != entries.col
    coordinates = np.r_[entries.row[off], diagonal], np.r_[entries.col[off], diagonal]
    return sp.csr_array((np.r_[entries.data[off], np.zeros(len(diagonal))], coordinates), graph.shape)
