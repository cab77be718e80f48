"""The DBSCAN estimator."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from covey.core import validation as check
from covey.core.base import all_or_nothing, are_within, is_array, is_positive, require
from covey.core.rows import largest_magnitude
from covey.density.dbscan import dbscan
from covey.density.metric import DensityClusterer, embedded, region_of
from covey.density.radius import dbscan_at_chosen_radius, steady_count
from covey.density.region import Labeller

_USUAL_MIN_SAMPLES = 5


class DBSCAN(DensityClusterer):
    """Dense regions of any shape, and noise (Ester, Kriegel, Sander and Xu, 1996). A drop-in for scikit-learn's.

    A core row has at least `min_samples` rows within `eps`, itself included. Core rows within `eps` of each other
    share a cluster. Any other row joins its closest core row within `eps`, where scikit-learn takes the first that it
    meets, or is noise. So the result does not depend on the order of the rows. No neighbour lists are stored.

    Parameters
    ----------
    eps : float or "auto", default=0.5
        The radius of a neighbourhood, in the units of the metric. A distance of exactly `eps` counts. "auto" takes a
        radius in the range over which the same sizeable clusters last longest.
    min_samples : int or "auto", default=5
        With `sample_weight`, the weight that a neighbourhood must hold. "auto" is 5 if `eps` is a number, and otherwise
        grows with the rows from 5 to about 50, which leaves fewer tiny clusters.
    metric : str or callable, default="euclidean"
        "euclidean", "manhattan", "chebyshev", "sqeuclidean", "cosine", "pearson" and "haversine" (radians) use the
        kd-tree. "gower", scikit-learn's other names and functions measure every pair. "precomputed" takes a square or
        condensed matrix, or a sparse graph whose missing entries are not neighbours; nor are infinite ones.
    metric_params : dict or None, default=None
        Passed to the metric. "gower" takes ``categorical``. "mahalanobis" takes the covariance ``V`` or its inverse
        ``VI``, and "seuclidean" the variances ``V``; without them they take those of the rows.
    algorithm, leaf_size
        As in scikit-learn. They change nothing.
    p : float or None, default=None
        The power of the "minkowski" metric. None is 2.
    n_jobs : int or None, default=None
        Threads. None means every usable core.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        Noise is -1.
    core_sample_indices_ : ndarray of shape (n_core_rows,)
    components_ : array of shape (n_core_rows, n_features)
        A copy of the core rows, which `predict` needs. It has no columns if the distances are precomputed.
    n_clusters_ : int
    eps_ : float
    min_samples_ : int
        The values that were used.

    Examples
    --------
    >>> import covey
    >>> covey.DBSCAN(eps=1.5, min_samples=2).fit_predict([[0], [1], [9], [10], [50]]).tolist()
    [0, 0, 1, 1, -1]
    """

    def __init__(
        self,
        eps: float | str = 0.5,
        *,
        min_samples: int | str = 5,
        metric: Any = "euclidean",
        metric_params: Mapping[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
            With metric="precomputed", a square or condensed matrix of distances, or a sparse graph of them.
        y : ignored
        sample_weight : array-like of shape (n_rows,), default=None
            Weights count towards `min_samples`. A row of weight zero can still be a core row.

        Returns
        -------
        self
        """
        eps = math.inf if self.eps == math.inf else check.check_auto_or(check.check_number, "eps", self.eps)
        min_samples = check.check_auto_or(check.check_integer, "min_samples", self.min_samples, 1)
        n_threads = check.check_jobs(self.n_jobs)
        X = self._fit_metric(X, n_threads, self.p)
        metric = self._metric
        if metric.needs_finite_rows:
            largest_magnitude(X)
        weights, region = check.check_weights(sample_weight, X.shape[0]), region_of(metric, X, n_threads)
        if eps is None:
            min_samples = min_samples or steady_count(X.shape[0] if weights is None else weights.sum())
            eps, found = dbscan_at_chosen_radius(region, min_samples, weights)
        else:
            min_samples = min_samples or _USUAL_MIN_SAMPLES
            found = dbscan(region, eps, min_samples, weights)
        self.labels_, self._precedence, self.n_clusters_ = found.labels, found.order, len(found.order)
        self._metric, self.eps_, self.min_samples_ = metric, eps, min_samples
        self.core_sample_indices_ = cores = found.is_core.nonzero()[0]
        if metric.is_precomputed:
            self.components_ = np.empty((len(cores), 0))
        else:
            self.components_ = X[cores] if metric.is_sparse else X.take(cores, axis=0)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Call `fit` and return `labels_`."""
        return self.fit(X, y, sample_weight).labels_

    def _check_state(self) -> None:
        n_cores = len(self.core_sample_indices_)
        require("core_sample_indices_", is_array(self.core_sample_indices_, "i", n_cores))
        require("_precedence", is_array(self._precedence, "i", len(self._precedence)))
        require("eps_", is_positive(self.eps_) or (isinstance(self.eps_, float) and self.eps_ == math.inf))
        self._check_stored_shapes("components_", n_cores)

    def _check_contents(self) -> None:
        cores, order = self.core_sample_indices_, self._precedence
        require("core_sample_indices_", are_within(cores, 0, len(self.labels_)))
        require("_precedence", np.array_equal(np.sort(order), range(len(order))))
        require("labels_", are_within(self.labels_[cores], 0, len(order)))
        self._check_stored_values("components_")

    def predict(self, X: Any) -> np.ndarray:
        """Return the cluster of each row's closest core row within `eps_`, or -1.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_new_rows, n_features)
            With metric="precomputed", each new row's distances to the fitted rows.

        Returns
        -------
        ndarray of shape (n_new_rows,)
        """
        self._check_fitted()
        X, cores = self._metric.check_rows(self, X), self.core_sample_indices_
        if self._metric.needs_finite_rows:
            largest_magnitude(X)
        if not len(cores):
            return np.full(X.shape[0], -1, np.intp)

        def build() -> Labeller:
            region = self._region_of_fitted(cores, self.components_, X)
            return Labeller(region, self.labels_[cores], self._precedence, self.eps_)

        return self._labeller(build, self.components_, cores, self._precedence, self.eps_).label(
            embedded(self._metric, X)
        )[0]
