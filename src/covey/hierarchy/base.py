"""What the tree estimators share: their input, cutting the tree, and labelling new rows."""

import inspect
import math
import numbers
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from covey.core import validation as check
from covey.core.base import CheckedEstimator, all_or_nothing, is_array, require
from covey.core.messages import warn
from covey.distances.metric import Metric, check_metric, set_input_tags
from covey.distances.precomputed import check_condensed, check_precomputed
from covey.forks import check_frame
from covey.hierarchy.linkage_matrix import children_of, clearest_count, count_below, is_linkage_matrix, labels_at
from covey.neighbours.index import NeighbourIndex, build_index, cached_for_predict


class TreeClusterer(ClusterMixin, CheckedEstimator):
    """A subclass builds the tree in `_grow`."""

    _fitted_attribute = "labels_"
    n_clusters: Any
    distance_threshold: float | None
    metric: Any
    metric_params: dict[str, Any] | None
    categorical: Any
    n_jobs: int | None
    rows_: Any

    def _check_parameters(self, metric: Metric) -> None:
        raise NotImplementedError

    def _grow(self, X: Any, index: NeighbourIndex) -> np.ndarray:
        raise NotImplementedError

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the whole tree and cut it.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            With metric="precomputed", a square matrix of distances, or a condensed one as from SciPy's `pdist`.
        y : ignored

        Returns
        -------
        self
        """
        metric = check_metric(self.metric, self.metric_params, categorical=self.categorical)
        n_threads = check.check_jobs(self.n_jobs)
        check_cut(self.n_clusters, self.distance_threshold)
        self._check_parameters(metric)
        index, self._metric, points = read_input(self, X, metric, n_threads)
        check_cut(self.n_clusters, self.distance_threshold, index.n)
        self.linkage_matrix_ = self._grow(X, index) if index.n > 1 else np.empty((0, 4))
        self.rows_ = None if points is None else points.copy()
        return self.recut(self.n_clusters, distance_threshold=self.distance_threshold)

    def _check_state(self) -> None:
        n = len(self.labels_)
        require("labels_", is_array(self.labels_, "iu", None))
        if self._metric.is_precomputed:
            require("labels_", n == self.n_features_in_)
        else:
            require("rows_", is_array(self.rows_, "f", n, self._metric.checked_width(self.n_features_in_)))

    def _check_contents(self) -> None:
        require("linkage_matrix_", is_linkage_matrix(self.linkage_matrix_) and self.n_leaves_ == len(self.labels_))
        require("rows_", self._metric.accepts(self.rows_))

    def _stored_index(self) -> NeighbourIndex:
        require("rows_", self._metric.accepts(self.rows_))
        return build_index(self._metric, np.ascontiguousarray(self.rows_, np.float64), check.check_jobs(self.n_jobs))

    def _count_below(self, height: float) -> int:
        return count_below(self.linkage_matrix_, height)

    def _count(self, n_clusters: Any, height: Any) -> int:
        check_cut(n_clusters, height, self.n_leaves_)
        if n_clusters is None:
            return self._count_below(height)
        return clearest_count(self.linkage_matrix_) if check.is_auto(n_clusters) else int(n_clusters)

    def cut(self, n_clusters: Any = None, *, distance_threshold: Any = None) -> np.ndarray:
        """The labels at another cut of the same tree. The model stays as it is.

        Parameters
        ----------
        n_clusters : int, "auto" or list of int
        distance_threshold : float or list of float
            Give one of the two.

        Returns
        -------
        ndarray of shape (n_samples,), or (n_samples, n_cuts) for a list
        """
        children = self.children_
        if np.ndim(n_clusters) == 1 and len(n_clusters):
            counts = [self._count(k, distance_threshold) for k in n_clusters]
        elif np.ndim(distance_threshold) == 1 and len(distance_threshold):
            counts = [self._count(n_clusters, height) for height in distance_threshold]
        else:
            return labels_at(children, self._count(n_clusters, distance_threshold))
        return np.column_stack([labels_at(children, k) for k in counts])

    @all_or_nothing
    def recut(self, n_clusters: int | str | None = None, *, distance_threshold: float | None = None) -> Self:
        """Move the model's own cut, as a new fit with these parameters would. `labels_` and `predict` follow it.

        Parameters
        ----------
        n_clusters : int or "auto"
        distance_threshold : float
            Give one of the two.

        Returns
        -------
        self
        """
        children = self.children_
        self.n_clusters_ = self._count(n_clusters, distance_threshold)
        self.labels_ = labels_at(children, self.n_clusters_)
        self.n_clusters = n_clusters
        self.distance_threshold = distance_threshold
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The cluster of the fitted row that is nearest to each row of X.

        Parameters
        ----------
        X : array-like or data frame of shape (n_new_rows, n_features)
            With metric="precomputed", each new row's distances to the fitted rows.

        Returns
        -------
        ndarray of shape (n_new_rows,)
        """
        self._check_fitted()
        points = self._metric.transform(self, X)
        if self._metric.is_precomputed:
            return self.labels_[points.argmin(axis=1)]
        points = np.ascontiguousarray(points, np.float64)
        if _takes_all_rows(self._metric):
            return self.labels_[_nearest_by_matrices(self._metric, points, self.rows_)]
        index = cached_for_predict(self, self._stored_index, self.rows_, self._metric, self.n_jobs)
        return self.labels_[index.nearest_rows(points)]

    @property
    def children_(self) -> np.ndarray:
        check_is_fitted(self, "linkage_matrix_")
        return children_of(self.linkage_matrix_)

    @property
    def distances_(self) -> np.ndarray:
        check_is_fitted(self, "linkage_matrix_")
        return self.linkage_matrix_[:, 2]

    @property
    def n_leaves_(self) -> int:
        check_is_fitted(self, "linkage_matrix_")
        return len(self.linkage_matrix_) + 1

    def __sklearn_tags__(self) -> Any:
        return set_input_tags(super().__sklearn_tags__(), self.metric)


def read_input(estimator: Any, X: Any, metric: Metric, n_threads: int) -> tuple[NeighbourIndex, Metric, Any]:
    """Check the input and set the estimator's features. Returns an index, the fitted metric and any points."""
    if metric.is_precomputed and (getattr(X, "ndim", None) == 1 or (isinstance(X, list | tuple) and np.ndim(X) == 1)):
        condensed, estimator.n_features_in_ = check_condensed(X)
        vars(estimator).pop("feature_names_in_", None)
        return build_index(metric, np.ascontiguousarray(condensed), n_threads), metric, None
    if metric.is_precomputed:
        return build_index(metric, check_precomputed(estimator, X, n_threads), n_threads), metric, None
    metric, points = metric.fit_transform(estimator, X)
    if metric.columns is None and _looks_like_distances(X):
        warn("X looks like a matrix of distances, but is taken as rows. Did you mean metric='precomputed'?")
    points = np.ascontiguousarray(points, np.float64)
    if _takes_all_rows(metric):
        matrix = check_precomputed(None, _all_distances(metric, points.copy()), n_threads)
        return build_index(Metric("precomputed"), matrix, n_threads), metric, points
    return build_index(metric, points, n_threads), metric, points


def require_means(metric: Metric, what: str, instead: str) -> None:
    if not metric.has_means:
        raise ValueError(
            f"{what} works with means, so it needs rows and the metric 'euclidean', 'cosine' or 'pearson', "
            f"got {metric.name!r}. Use {instead}."
        )


def check_cut(n_clusters: Any, height: Any, n_rows: float = math.inf) -> None:
    if (n_clusters is None) == (height is None):
        raise ValueError("Exactly one of n_clusters and distance_threshold has to be set, and the other must be None.")
    if n_clusters is None:
        if not (isinstance(height, numbers.Real) and height == math.inf):
            check.check_number("distance_threshold", height, allow_zero=True)
    elif (check.check_auto_or(check.check_integer, "n_clusters", n_clusters, 1) or 1) > n_rows:
        raise ValueError(f"There are more clusters (n_clusters={n_clusters}) than rows (n_samples={n_rows}).")


def _looks_like_distances(X: Any) -> bool:
    n_rows, n_columns = X.shape if hasattr(X, "shape") else np.shape(X)
    if n_rows != n_columns or n_rows < 3:
        return False
    check_frame(X)
    values = np.asarray(X, np.float64)
    return not values.diagonal().any() and values[0, 1:].min() > 0 and np.allclose(values[0], values[:, 0], atol=0)


def _takes_all_rows(metric: Metric) -> bool:
    """Whether the metric is a function from a matrix of rows to their matrix of distances, as scikit-learn's is."""
    if not callable(metric.name):
        return False
    try:
        signature = inspect.signature(metric.name)
        signature.bind(None, **(metric.params or {}))
    except (TypeError, ValueError):  # it needs more arguments, or does not say
        return False
    return all(each.kind != each.VAR_POSITIONAL for each in signature.parameters.values())


def _all_distances(metric: Any, points: np.ndarray) -> np.ndarray:
    matrix = np.asarray(metric.name(points, **(metric.params or {})))
    if matrix.shape != (len(points), len(points)):
        raise ValueError(
            f"A metric that takes one argument must give a square matrix of distances for {len(points):,} rows, "
            f"but it gave the shape {matrix.shape}. Any other metric takes two rows."
        )
    return matrix


def _nearest_by_matrices(metric: Metric, points: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    parts = np.array_split(points, len(points) // max(len(fitted), 256) + 1)
    blocks = (_all_distances(metric, np.r_[part, fitted])[: len(part), len(part) :] for part in parts)
    return np.concatenate([block.argmin(axis=1) for block in blocks])
