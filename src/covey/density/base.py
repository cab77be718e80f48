"""What DBSCAN and HDBSCAN share: the metric, numbering clusters, and labelling a row by its nearest neighbour."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClusterMixin

from covey.core import validation as check
from covey.core.base import CheckedEstimator, is_array, require
from covey.core.rows import FLOATS, Matrix
from covey.density.hdbscan_kernels import NOISE
from covey.distances.metric import Metric, check_metric, is_small_when_dense, set_input_tags
from covey.distances.precomputed import check_graph, check_with_infinities
from covey.neighbours.index import NeighbourIndex, build_index, cached_for_predict


class DensityClusterer(ClusterMixin, CheckedEstimator):
    """Takes `metric`, `metric_params` and scikit-learn's `algorithm` and `leaf_size`, which change nothing."""

    _fitted_attribute = "labels_"
    metric: Any
    metric_params: Mapping[str, Any] | None
    algorithm: str
    leaf_size: int
    n_jobs: int | None
    labels_: np.ndarray
    _metric: Metric

    def _fit_metric(self, X: Any, n_threads: int, p: float | None = None) -> Any:
        """Fit the metric and return the checked rows, which may still hold NaN or infinity."""
        check.check_choice("algorithm", self.algorithm, ("auto", "ball_tree", "kd_tree", "brute"))
        check.check_integer("leaf_size", self.leaf_size, 1)
        self._metric = check_metric(self.metric, self.metric_params, p=p)
        if self._metric.is_precomputed:
            return check_graph(self, X, reset=True) if sp.issparse(X) else check_with_infinities(self, X, n_threads)
        self._metric, X = self._metric.fit(self, X, accept_sparse=True)
        if self._metric.is_sparse and is_small_when_dense(X):  # only dense rows can use the kd-tree
            self._metric = self._metric._replace(is_sparse=False)
            return X.toarray()
        return X

    def _check_stored_shapes(self, attribute: str, n_rows: int) -> None:
        """The part of `_check_state` about the metric and the rows that the model keeps."""
        rows = getattr(self, attribute)
        d = self.n_features_in_
        require("labels_", is_array(self.labels_, "i", None))
        self._metric.checked_width(d)
        if self._metric.is_precomputed:
            require("labels_", len(self.labels_) == d)
        elif self._metric.is_sparse:
            require(attribute, sp.issparse(rows) and rows.shape == (n_rows, d) and rows.dtype in FLOATS)
        else:
            require(attribute, is_array(rows, "f", n_rows, d))

    def _check_stored_values(self, attribute: str) -> None:
        """The same part of `_check_contents`."""
        rows = getattr(self, attribute)
        require(attribute, self._metric.accepts(check.checked_sparse(rows) if self._metric.is_sparse else rows))

    def _embed(self, X: Matrix) -> Matrix:
        return X if self._metric.is_precomputed else self._metric.embed(X.astype(np.float64, copy=False))

    def _stored_index(self, rows: np.ndarray, stored: Matrix, queries: Matrix) -> NeighbourIndex:
        """An index over the `stored` rows or, for precomputed distances, over the columns `rows` of the queries."""
        self._check_fitted(thoroughly=True)
        if self._metric.is_precomputed:
            return build_index(self._metric, queries, 1, rows)
        return build_index(self._metric, self._embed(stored), check.check_jobs(self.n_jobs))

    def _cached_labeller(self, build: Callable[[], "Labeller"], *inputs: Any) -> "Labeller":
        if self._metric.is_precomputed:  # its index holds the queries
            return build()
        return cached_for_predict(self, build, self.labels_, self._metric, self.n_jobs, *inputs)

    def __sklearn_tags__(self) -> Any:
        tags = set_input_tags(super().__sklearn_tags__(), self.metric)
        tags.input_tags.sparse = self.metric != "gower"
        return tags


def numbered_by_first_row(groups: np.ndarray) -> np.ndarray:
    """Number the groups from 0 as they first appear. NOISE stays."""
    n = len(groups)
    firsts = np.full(groups.max(initial=0) + 2, n)
    np.minimum.at(firsts, groups, np.arange(n))
    numbers = np.full(len(firsts), NOISE, np.intp)
    firsts = np.sort(firsts[:-1][firsts[:-1] < n])
    numbers[groups[firsts]] = np.arange(len(firsts))
    return numbers[groups]


def precedence(index: NeighbourIndex, labels: np.ndarray) -> np.ndarray:
    """The clusters in the order in which they win a row that is equally close to several.

    Row order must not decide. So the cluster with the lexicographically least point is first, or else the largest.
    """
    members = (labels >= 0).nonzero()[0]
    own = labels[members]
    sizes = np.bincount(own)
    if not isinstance(index.points, np.ndarray) or len(sizes) < 2:
        return (-sizes).argsort(kind="stable")
    keys = []
    for column in (index.points if index.metric.needs_finite_rows else np.nan_to_num(index.points)).T:
        values = column[members]
        least = np.full(len(sizes), np.inf)
        np.minimum.at(least, own, values)
        keys.append(least)
        if len(set(least.tolist())) == len(least):
            break
        is_least = values == least[own]
        members, own = members[is_least], own[is_least]
    return np.lexsort(keys[::-1])


class Labeller:
    """Gives a query the label of its nearest row within `eps`, or NOISE. Ties go by `order`, a `precedence`."""

    def __init__(self, index: NeighbourIndex, labels: np.ndarray, order: np.ndarray, eps: float = np.inf) -> None:
        self.index = index
        self._labels = np.append(order, NOISE)
        self._find = index.finder(np.append(order.argsort(), len(order)).astype(np.int32)[labels], eps)

    def label(self, queries: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """The labels, and the distances to those rows."""
        ranks, distances = self._find(queries)
        return self._labels.take(ranks, mode="clip"), distances
