"""`Space`: points and queries under a metric, and the choice of a search for their neighbours.

The fast searches know only Euclidean lengths. Under cosine they measure unit vectors, without making them.
"""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from covey.core.rows import Matrix, largest_magnitude, row_range, unit_rows
from covey.distances.blocks import safe_scale, without_empty_columns
from covey.distances.metric import Metric
from covey.jit.threads import map_ranges
from covey.neighbours.approximate import approximate_search, is_worth_approximating
from covey.neighbours.exact import exact_search
from covey.neighbours.index import FEW_PAIRS, build_index, take_rows
from covey.neighbours.kdtree import MAX_DIRECT_FEATURES
from covey.neighbours.sparse import sparse_search
from covey.neighbours.task import Task, as_points

_SAFE_SQUARES = 1e-200, 1e200
_FEATURES_OF_A_PAIR = 64  # a longer pair counts as several: 4,000 x 384 takes 7 times as long without the products


class Space:
    def __init__(self, metric: Metric, points: Matrix, queries: Matrix | None, n_threads: int) -> None:
        self.metric = metric
        self.n_threads = n_threads
        self.is_own = queries is None
        self.is_cosine = metric.name == "cosine" and not metric.params
        self.norm = metric._replace(is_sparse=False).norm
        self.is_euclidean = self.norm is not None and self.norm.name == "euclidean"
        self.matrices = [points] if queries is None else [points, queries]
        if metric.is_sparse and self.is_euclidean:
            self.matrices = without_empty_columns(*self.matrices)
            self.matrices = self.matrices if self.is_cosine else _centred(self.matrices)
        self.n, self.n_features = self.matrices[0].shape
        self.n_queries = self.matrices[-1].shape[0]

    def suits_products(self, k: int) -> bool:
        """Whether the searches by fast products are quicker than the exact index."""
        if not self.is_euclidean or not k:
            return False
        if self.metric.is_sparse:
            return True
        is_narrow = self.n_features - self.is_cosine <= MAX_DIRECT_FEATURES
        pairs = self.n * self.n_queries * max(self.n_features / _FEATURES_OF_A_PAIR, 1)
        return pairs > FEW_PAIRS and 8 * k < self.n and not is_narrow

    @cached_property
    def _scale(self) -> float:
        if self.is_cosine or not (self.metric.is_sparse and self.is_euclidean):
            return self.metric.scale
        return safe_scale(np.ones((1, 1)), max(map(largest_magnitude, self.matrices)))

    def task(self, k: int) -> Task:
        matrices = self.matrices
        factors: list[np.ndarray | float] = [self._scale for _ in matrices]
        if self.is_cosine:
            squares = [_squared_norms(X, self.n_threads) for X in matrices]
            if all(_SAFE_SQUARES[0] < each.min() and each.max() < _SAFE_SQUARES[1] for each in squares):
                factors = [1 / np.sqrt(each) for each in squares]
            else:
                matrices = self._embedded
        points = [as_points(X, factor) for X, factor in zip(matrices, factors, strict=True)]
        return Task(points[0], None if self.is_own else points[1], k, self.n_threads)

    @cached_property
    def _embedded(self) -> list[Matrix]:
        """The points and queries, as the exact index takes them."""
        if not self.is_cosine:
            return [X * self._scale for X in self.matrices] if self.metric.is_sparse else self.matrices
        embed = _sparse_directions if self.metric.is_sparse else self.metric.embed
        return [embed(X.astype(np.float64, copy=False)) for X in self.matrices]

    def distances_of(self, lengths: np.ndarray) -> np.ndarray:
        """From a task's lengths to the metric's distances, in place."""
        assert self.norm is not None
        if self.metric.name != "euclidean" or self._scale != 1:
            for block in np.array_split(lengths, lengths.size // 2**16 + 1):
                block[:] = self.norm.to_distance(block / self._scale)
        return lengths

    def nearest(self, k: int, recall: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The distances to each query's neighbours, and their rows, where `suits_products` holds."""
        task = self.task(k)
        if self.metric.is_sparse:
            (lengths, rows), doubtful = sparse_search(task, is_exact=recall == 1)
        elif is_worth_approximating(task, recall):
            (lengths, rows), doubtful = approximate_search(task, recall, rng)
        elif self._suits_a_tree():
            return self.nearest_by_index(k)
        else:
            (lengths, rows), doubtful = exact_search(task)
        if len(doubtful):
            lengths[doubtful], rows[doubtful] = task.measure(doubtful, self.nearest_by_index(k, doubtful)[1])
        return self.distances_of(lengths), rows

    def _suits_a_tree(self) -> bool:
        """Whether a kd-tree is likely to skip most pairs, and to have enough queries to repay building it."""
        return self.n_queries > 2000 and self.n > 2000 * 1.3 ** min(self.n_features, 40)

    def nearest_by_index(self, k: int, picks: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """As `nearest`, for any metric, and for all the queries or some."""
        index = build_index(self.metric, self._embedded[0], self.n_threads)
        queries = self._embedded[-1] if picks is None else take_rows(self._embedded[-1], picks)
        distances, rows = index.nearest(queries, k + self.is_own)
        if not self.is_own:
            return distances, rows
        is_other = rows != (np.arange(self.n) if picks is None else picks)[:, None]
        is_other[is_other.all(axis=1), -1] = False  # copies of the row have crowded it out
        return distances[is_other].reshape(len(rows), k), rows[is_other].reshape(len(rows), k)


def _squared_norms(X: Matrix, n_threads: int) -> np.ndarray:
    def of_range(start: int, stop: int) -> np.ndarray:
        rows = row_range(X, start, stop)
        with np.errstate(over="ignore"):
            if sp.issparse(rows):
                return rows.astype(np.float64).power(2).sum(axis=1)
            return np.einsum("ij,ij->i", rows, rows, dtype=np.float64)

    return np.concatenate(map_ranges(of_range, X.shape[0], 5 + X.size / X.shape[0] / 2, n_threads))


def _sparse_directions(X: Matrix) -> Matrix:
    """As for dense rows, those of zeros point along an extra axis."""
    unit = unit_rows(X)
    return sp.hstack([unit, sp.csr_array(_squared_norms(unit, 1)[:, None] == 0)], format="csr", dtype=np.float64)


def _centred(matrices: list[Matrix]) -> list[Matrix]:
    """Less the medians of the columns that most points use. An offset in one would swamp the products."""
    points = matrices[0]
    columns = np.flatnonzero(2 * np.bincount(points.indices) > points.shape[0])
    if not len(columns):
        return matrices
    origin = np.zeros((1, points.shape[1]))
    origin[0, columns] = np.median(points[:: points.shape[0] // 99 + 1][:, columns].toarray(), axis=0)
    return [(X - sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(origin)).sorted_indices() for X in matrices]
