"""The HDBSCAN estimator."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from covey.core import validation as check
from covey.core.base import all_or_nothing, are_within, is_array, is_count, require
from covey.core.rows import stored_values
from covey.density.hdbscan import Selection, cut_at, hdbscan
from covey.density.measured import MeasuredRegion
from covey.density.metric import DensityClusterer, embedded, measure, region_of
from covey.density.radius import sizeable
from covey.density.region import Labeller, precedence
from covey.distances.metric import Metric
from covey.neighbours.spanning import lightest_first
from covey.neighbours.spanning_kernels import Edges

INFINITE, MISSING = -2, -3
_MOST_AUTOMATIC_SAMPLES = 15
_LARGEST_ALPHA = 1e6  # its square multiplies squared distances


class HDBSCAN(DensityClusterer):
    """Regions of any shape and density, and noise (Campello, Moulavi and Sander, 2013). A drop-in for scikit-learn's.

    It follows DBSCAN's clusters as the radius shrinks, and selects those that last longest. As in the paper, all the
    links at one distance break together, so the result does not depend on the order of the rows.

    Parameters
    ----------
    min_cluster_size : int or "auto", default=5
        The fewest rows in a cluster. "auto" is about 1% of the rows, and at least 5.
    min_samples : int or None, default=None
        A row's core distance reaches this many rows, itself included. More gives smoother densities and more noise.
        None is `min_cluster_size`, but at most 15 if that is "auto".
    cluster_selection_epsilon : float, default=0.0
        Clusters that part at less than this distance stay together.
    max_cluster_size : int or None, default=None
        "eom" selects no larger cluster.
    metric, metric_params
        As in `DBSCAN`. In a sparse graph, missing distances are infinite, or ``metric_params["max_distance"]``.
    alpha : float, default=1.0
        Distances, but not core distances, are divided by it.
    algorithm, leaf_size, copy
        As in scikit-learn. They change nothing, and the input is never changed.
    n_jobs : int or None, default=None
        Threads. None means every usable core.
    cluster_selection_method : {"eom", "leaf"}, default="eom"
        The most stable clusters, by their excess of mass, or the finest.
    allow_single_cluster : bool, default=False
        Whether the densest rows may be the only cluster.
    store_centers : {None, "centroid", "medoid", "both"}, default=None

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        Noise is -1. A row with an infinite value is -2, and one with a missing value -3.
    probabilities_ : ndarray of shape (n_rows,)
        How strongly each row belongs to its cluster, from 0 to 1. NaN for a row with a missing value.
    outlier_scores_ : ndarray of shape (n_rows,)
        GLOSH (Campello and others, 2015): 0 at the heart of a cluster, and near 1 far from any.
    n_clusters_ : int
    condensed_tree_ : CondensedTree
        Over the finite rows. See `covey.plot.condensed_tree`.
    spanning_tree_ : Edges
        The `ends` and `weights` of the spanning tree under mutual reachability, over the finite rows, lightest first.
    centroids_, medoids_ : ndarray of shape (n_clusters, n_features)
        If `store_centers` asks for them. Rows count by their probabilities.

    Examples
    --------
    >>> import covey
    >>> covey.HDBSCAN(min_cluster_size=3).fit_predict([[0], [1], [2], [20], [21], [22], [90]]).tolist()
    [0, 0, 0, 1, 1, 1, -1]
    """

    def __init__(
        self,
        min_cluster_size: int | str = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: Any = "euclidean",
        metric_params: Mapping[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool = True,
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
            With metric="precomputed", a square or condensed matrix of distances, or a sparse graph of them.
        y : ignored

        Returns
        -------
        self
        """
        selection, n_threads = self._selection(), check.check_jobs(self.n_jobs)
        alpha = self._check_alpha()
        X = self._fit_metric(X, n_threads)
        metric = self._metric
        if self.store_centers is not None:
            check.check_choice("store_centers, unless it is None,", self.store_centers, ("centroid", "medoid", "both"))
            if metric.is_precomputed or metric.columns is not None:
                raise ValueError(f"store_centers needs rows of numbers, which metric={metric.name!r} does not have.")
        labels, finite = _unusable_labels(X, metric)
        X = X if len(finite) == len(labels) else X[finite]
        least_size, min_samples = self._sizes(len(finite))
        region = region_of(metric, X, n_threads, directly=alpha != 1)
        edges = region.span(min_samples, alpha)[0]
        if metric.is_precomputed and metric.params and "max_distance" in metric.params:
            edges.weights[edges.weights == np.inf] = check.check_number("max_distance", metric.params["max_distance"])
            edges = lightest_first(edges)
        found = hdbscan(edges, least_size, selection)

        self.probabilities_ = np.where(labels == MISSING, np.nan, 0.0)
        self.outlier_scores_ = 1 - self.probabilities_
        labels[finite], self.probabilities_[finite] = found.labels, found.probabilities
        self.outlier_scores_[finite] = found.outlier_scores
        self.labels_, self.n_clusters_ = labels, len(found.reaches)
        self.condensed_tree_, self.spanning_tree_ = found.tree, edges
        self._metric, self._min_samples, self._reaches = metric, min_samples, found.reaches
        self._points = None if metric.is_precomputed else X.copy()
        self._store_centres(X, found.labels, found.probabilities)
        return self

    def _check_alpha(self) -> float:
        alpha = check.check_number("alpha", self.alpha)
        if not 1 / _LARGEST_ALPHA <= alpha <= _LARGEST_ALPHA:
            raise ValueError(f"alpha must be from {1 / _LARGEST_ALPHA:g} to {_LARGEST_ALPHA:g}, got {alpha:g}.")
        return alpha

    def _selection(self) -> Selection:
        if not isinstance(self.allow_single_cluster, bool | np.bool_):
            raise ValueError(f"allow_single_cluster must be True or False, got {self.allow_single_cluster!r}.")
        most = self.max_cluster_size
        return Selection(
            check.check_choice("cluster_selection_method", self.cluster_selection_method, ("eom", "leaf")) == "leaf",
            check.check_number("cluster_selection_epsilon", self.cluster_selection_epsilon, allow_zero=True),
            bool(self.allow_single_cluster),
            math.inf if most is None else check.check_integer("max_cluster_size", most, 1),
        )

    def _sizes(self, n_rows: int) -> tuple[int, int]:
        """The least size of a cluster, and `min_samples`."""
        given = check.check_auto_or(check.check_integer, "min_cluster_size", self.min_cluster_size, 2)
        least_size = given or sizeable(n_rows)
        min_samples = given or min(least_size, _MOST_AUTOMATIC_SAMPLES, n_rows)
        if self.min_samples is not None:
            min_samples = check.check_integer("min_samples", self.min_samples, 1)
        if n_rows < max(2, min_samples):
            raise ValueError(
                f"HDBSCAN needs at least 2 rows and min_samples={min_samples} of them, "
                f"but X has n_samples={n_rows} without missing or infinite values."
            )
        return min(least_size, n_rows + 1), min_samples

    def _store_centres(self, X: Any, labels: np.ndarray, strengths: np.ndarray) -> None:
        for stale in {"centroids_", "medoids_"}.intersection(vars(self)):
            delattr(self, stale)
        if self.store_centers is None:
            return
        groups = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels + 1)))[1:-1]
        if self.store_centers != "medoid":
            centroids = [strengths[rows] @ X[rows] / strengths[rows].sum() for rows in groups]
            self.centroids_ = np.reshape(centroids, (len(groups), X.shape[1]))
        if self.store_centers != "centroid":
            medoids = X[np.array([rows[self._medoid(X[rows], strengths[rows])] for rows in groups], np.intp)]
            self.medoids_ = medoids.toarray() if sp.issparse(X) else medoids

    def _medoid(self, X: Any, strengths: np.ndarray) -> int:
        X = embedded(self._metric, X)
        return int(MeasuredRegion(X, measure(self._metric)).map_lines(lambda block: block @ strengths, X).argmin())

    def _check_state(self) -> None:
        ends, weights = self.spanning_tree_
        n = len(weights) + 1
        require(
            "spanning_tree_",
            isinstance(self.spanning_tree_, Edges) and is_array(weights, "f", n - 1) and is_array(ends, "i", n - 1, 2),
        )
        require("_min_samples", is_count(self._min_samples, 1, n))
        require("_reaches", is_count(self.n_clusters_, 0) and is_array(self._reaches, "f", self.n_clusters_))
        self._check_stored_shapes("_points", n)

    def _check_contents(self) -> None:
        n = len(self.spanning_tree_.weights) + 1
        require(
            "labels_", are_within(self.labels_, MISSING, self.n_clusters_) and np.count_nonzero(self.labels_ >= -1) == n
        )
        require("spanning_tree_", are_within(self.spanning_tree_.ends, 0, n))
        self._check_stored_values("_points")

    def predict(self, X: Any) -> np.ndarray:
        """Return the label of each row's closest fitted row, or -1 if it is too isolated for that cluster.

        That is, if its distance or its core distance is at least that at which the cluster parts from the others.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_new_rows, n_features)
            With metric="precomputed", each new row's distances to the fitted rows.

        Returns
        -------
        ndarray of shape (n_new_rows,)
        """
        self._check_fitted()
        X = self._metric.check_rows(self, X)
        labels, finite = _unusable_labels(X, self._metric)
        if not len(finite) or not self.n_clusters_:
            return labels

        def build() -> Labeller:
            fitted = self.labels_[self.labels_ >= -1]
            region = self._region_of_fitted(np.arange(len(fitted)), self._points, X)
            return Labeller(region, fitted, precedence(region.coordinates(), fitted))

        labeller = self._labeller(build, self._points, self._reaches)
        queries = embedded(self._metric, X if len(finite) == len(labels) else X[finite])
        found, distances = labeller.label(queries)
        picks = np.flatnonzero((found >= 0) & (distances > 0))
        if len(picks):
            cores = labeller.region.core_distances(queries[picks], int(self._min_samples))
            alpha = self._check_alpha()
            found[picks[np.maximum(cores, distances[picks] / alpha) > self._reaches[found[picks]]]] = -1
        labels[finite] = found
        return labels

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> np.ndarray:
        """Return the labels of DBSCAN with eps=`cut_distance` and without border rows, from the fitted tree.

        Parameters
        ----------
        cut_distance : float
        min_cluster_size : int, default=5
            The rows of smaller clusters are noise.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        self._check_fitted(thoroughly=True)
        distance = check.check_number("cut_distance", cut_distance, allow_zero=True)
        least_size, labels = check.check_integer("min_cluster_size", min_cluster_size, 1), self.labels_.copy()
        labels[labels >= -1] = cut_at(self.spanning_tree_, distance, least_size)
        return labels

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric != "precomputed"
        return tags


def _unusable_labels(X: Any, metric: Metric) -> tuple[np.ndarray, np.ndarray]:
    """MISSING, INFINITE or -1 for each row, and the rows that are neither."""
    labels = np.full(X.shape[0], -1, np.intp)
    if metric.needs_finite_rows and not np.isfinite(values := stored_values(X)).all():
        for label, cells in ((INFINITE, np.isinf(values)), (MISSING, np.isnan(values))):
            labels[X.tocoo().row[cells] if sp.issparse(X) else cells.any(axis=1)] = label
    return labels, np.flatnonzero(labels == -1)
