"""The `metric` of the density methods: from checked input to the region that answers their questions."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClusterMixin

from covey.core import validation as check
from covey.core.base import CheckedEstimator, is_array, require
from covey.core.predict_cache import kept
from covey.core.rows import FLOATS
from covey.density.graph import GraphRegion
from covey.density.measured import MeasuredRegion
from covey.density.normed import NormedRegion
from covey.density.region import Labeller, Region
from covey.distances.metric import Metric, check_metric, is_small_when_dense, set_input_tags
from covey.distances.precomputed import check_graph, check_with_infinities


def embedded(metric: Metric, X: Any) -> Any:
    return X if metric.is_precomputed else metric.embed(X.astype(np.float64, copy=False))


def measure(metric: Metric) -> Any:
    return lambda these, those: metric.among(these) if those is None else metric.between(these, those)


def region_of(metric: Metric, X: Any, n_threads: int, directly: bool = False) -> Region:
    if metric.is_precomputed:
        return GraphRegion(X, None) if sp.issparse(X) else MeasuredRegion(X, None, n_threads)
    if metric.norm and not (directly and metric.norm.name != metric.name):
        return NormedRegion(embedded(metric, X), metric.norm.name, metric.norm, n_threads)
    return MeasuredRegion(embedded(metric, X), measure(metric), metric.usable_threads(n_threads))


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

    def _region_of_fitted(self, rows: np.ndarray, points: Any, queries: Any) -> Region:
        """Some of the fitted rows, to measure new ones against: by their numbers if the distances are precomputed."""
        if self._metric.is_precomputed:
            return (GraphRegion if sp.issparse(queries) else MeasuredRegion)(queries, None, rows=rows)
        return region_of(self._metric, points, check.check_jobs(self.n_jobs))

    def _labeller(self, build: Callable[[], Labeller], *sources: Any) -> Labeller:
        def checked() -> Labeller:
            self._check_fitted(thoroughly=True)
            return build()

        return (
            checked()
            if self._metric.is_precomputed
            else kept(self, checked, self.labels_, self._metric, self.n_jobs, *sources)
        )

    def __sklearn_tags__(self) -> Any:
        tags = set_input_tags(super().__sklearn_tags__(), self.metric)
        tags.input_tags.sparse = self.metric != "gower"
        return tags
