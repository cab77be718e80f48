"""The base of the estimators that keep their distinct rows, to find the neighbours of new ones."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from covey.core import validation as check
from covey.core.base import CheckedEstimator, are_within, is_array, require
from covey.core.rows import FLOATS, Matrix
from covey.distances.metric import Metric
from covey.graph.copies import first_copies
from covey.jit.threads import map_ranges
from covey.neighbours.graph import check_recall, fit_points, nearest_neighbours, new_points
from covey.neighbours.index import cached_for_predict


class KeepsDistinctRows(CheckedEstimator):
    """Its `_fitted_attribute` has an entry for each row."""

    recall: float
    _metric: Metric
    _points: Matrix
    """A copy of each distinct point, or None if the distances were precomputed."""
    _firsts: np.ndarray
    """The first row of each."""

    def _keep_rows(self, X: Any, metric: Metric, n_threads: int) -> tuple[Matrix, np.ndarray]:
        """Check X. Return the distinct points or the precomputed distances, and each row's place among those."""
        self._metric, rows = fit_points(self, X, metric, n_threads)
        if metric.is_precomputed:
            return rows, self._keep_no_rows()
        self._firsts, places = first_copies(rows)
        self._points = _copy_of(rows, self._firsts, n_threads)
        return self._points, places

    def _keep_no_rows(self) -> np.ndarray:
        self._metric = Metric("precomputed")
        self._points = None
        self._firsts = np.arange(self.n_features_in_)
        return self._firsts

    def _neighbours_of(self, X: Any, k: int, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        """The distances from new rows to their nearest distinct points, and those points."""
        queries = new_points(self, X, self._metric)
        source = np.empty((len(self._firsts), 0)) if self._points is None else self._points
        recall = check_recall(self.recall)
        distances, indices = nearest_neighbours(self._metric, source, k, queries, recall=recall, n_threads=n_threads)
        order = np.lexsort((indices, distances))  # the search may list ties in an order that other rows decide
        return distances, np.take_along_axis(indices, order, axis=1)

    def _check_before_use(self) -> None:
        """Check the state, and its contents too if they are new."""
        self._check_fitted()
        inputs = getattr(self, self._fitted_attribute), self._points, self._firsts
        cached_for_predict(self, lambda: self._check_fitted(thoroughly=True), *inputs)

    def _check_state(self) -> None:
        require("_firsts", is_array(self._firsts, "i", None))
        points = self._points
        shape = len(self._firsts), self._metric.checked_width(self.n_features_in_)
        if self._metric.is_precomputed:
            require("_points", points is None and shape[0] == shape[1])
        elif self._metric.is_sparse:
            require("_points", sp.issparse(points) and points.shape == shape and points.dtype in FLOATS)
        else:
            require("_points", is_array(points, "f", *shape))

    def _check_contents(self) -> None:
        require("_firsts", are_within(self._firsts, 0, len(getattr(self, self._fitted_attribute))))
        if self._points is not None:
            points = check.checked_sparse(self._points) if self._metric.is_sparse else self._points
            require("_points", self._metric.accepts(points))


def _copy_of(points: Matrix, rows: np.ndarray, n_threads: int) -> Matrix:
    """On threads, since one takes a tenth of a fit on many features."""
    if sp.issparse(points):
        return points[rows]
    out = np.empty((len(rows), points.shape[1]), points.dtype)
    # In any other mode NumPy fills a buffer first.
    map_ranges(lambda a, b: points.take(rows[a:b], 0, out[a:b], "clip"), len(rows), points.shape[1], n_threads)
    return out
