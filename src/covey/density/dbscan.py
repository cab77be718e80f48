"""DBSCAN (Ester, Kriegel, Sander and Xu, 1996): the estimator, the algorithm, and the automatic choice of `eps`."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from covey.core import validation as check
from covey.core.base import all_or_nothing, are_within, is_array, is_positive, require
from covey.core.duplicates import many_copies
from covey.core.rows import largest_magnitude, read_only
from covey.density.base import DensityClusterer, Labeller, numbered_by_first_row, precedence
from covey.density.dbscan_kernels import AMBIGUOUS, expand_clusters, mark_cores
from covey.density.hdbscan import auto_min_cluster_size, condense_tree
from covey.density.hdbscan_kernels import NOISE
from covey.neighbours.index import NeighbourIndex, build_index, components_of, take_rows
from covey.neighbours.spanning_kernels import Edges

_MIN_COVERAGE = 0.5  # of the rows, in clusters, at any automatic radius
_KNEE_FACTOR = 1.5
_MIN_PERSISTENCE = 0.03  # clusters that persist less arise by chance in uniform data
_MAX_RADIUS_RATIO = 4.0  # within one interval; copies of a row would persist down to a radius of zero


class DBSCAN(DensityClusterer):
    """Dense regions of any shape, and noise (Ester, Kriegel, Sander and Xu, 1996). A drop-in for scikit-learn's.

    A core row has at least `min_samples` rows within `eps`, itself included. Core rows within `eps` of each other
    share a cluster. Any other row joins its closest core row within `eps`, where scikit-learn takes the first that it
    finds, or is noise. So the result does not depend on the order of the rows. No neighbour lists are stored.

    Parameters
    ----------
    eps : float or "auto", default=0.5
        The radius of a neighbourhood, in the units of the metric. A distance of exactly `eps` counts. "auto" takes a
        radius in the range over which the same sizeable clusters last longest.
    min_samples : int or "auto", default=5
        With `sample_weight`, the weight that a neighbourhood must hold. "auto" is 5 if `eps` is a number, and otherwise
        grows with the rows from 5 to about 50, which leaves fewer tiny clusters.
    metric : str or callable, default="euclidean"
        "euclidean", "manhattan", "chebyshev", "sqeuclidean", "cosine", "pearson", "haversine" (radians), "seuclidean"
        and "mahalanobis" use the kd-tree. "gower", scikit-learn's other names and functions measure every pair.
        "precomputed" takes a square or condensed matrix, or a sparse graph. Missing entries count as infinite.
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
        if self._metric.needs_finite_rows:
            largest_magnitude(X)
        weights = check.check_weights(sample_weight, X.shape[0])
        index = build_index(self._metric, self._embed(X), n_threads)
        if eps is None:
            # With more rows, a higher count keeps chance clumps of noise from becoming clusters.
            n_rows = index.n if weights is None else weights.sum()
            self.min_samples_ = min_samples or max(5, round(0.4 * math.sqrt(min(n_rows, 15_000))))
            eps, found = _with_auto_eps(index, self.min_samples_, weights)
        else:
            self.min_samples_ = min_samples or 5
            found = dbscan(index, eps, self.min_samples_, weights)
        self.eps_ = eps
        self.labels_ = found.labels
        self._precedence = found.precedence
        self.n_clusters_ = len(found.precedence)
        self.core_sample_indices_ = cores = found.is_core.nonzero()[0]
        self.components_ = np.empty((len(cores), 0)) if self._metric.is_precomputed else take_rows(X, cores)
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
        cores = self.core_sample_indices_
        order = self._precedence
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
        X = self._metric.check_rows(self, X)
        cores = self.core_sample_indices_
        if self._metric.needs_finite_rows:
            largest_magnitude(X)
        if not len(cores):
            return np.full(X.shape[0], -1, np.intp)

        def build() -> Labeller:
            index = self._stored_index(cores, self.components_, X)
            return Labeller(index, self.labels_[cores], self._precedence, self.eps_)

        labeller = self._cached_labeller(build, self.components_, cores, self._precedence, self.eps_)
        return labeller.label(self._embed(X))[0]


class Clustering(NamedTuple):
    labels: np.ndarray
    is_core: np.ndarray
    precedence: np.ndarray


def dbscan(index: NeighbourIndex, eps: float, min_samples: float, weights: np.ndarray | None) -> Clustering:
    """Find the core rows, join them into clusters, and label the border rows. No neighbour lists are stored."""
    enough = min_samples * (1 - 1e-12)  # the order in which weights are summed must not matter
    weights = np.ones(index.n) if weights is None else weights
    if (bits := index.radius_bits(eps)) is not None:
        is_core = np.empty(index.n, bool)
        mark_cores(bits, read_only(weights), enough, is_core)
        labels = np.empty(index.n, np.intp)
        expand_clusters(bits, is_core, np.zeros(bits.shape[1], np.int64), np.empty(index.n, np.int32), labels)
        return _label_borders(index, eps, labels, is_core, labels == AMBIGUOUS)
    if not index.metric.norm or (copies := many_copies(index.points)) is None:
        return _by_radius_queries(index, eps, weights, enough)
    numbers, firsts = copies
    labels, is_core, order = _by_radius_queries(index.take(firsts), eps, np.bincount(numbers, weights), enough)
    return Clustering(labels[numbers], is_core[numbers], order)


def _by_radius_queries(index: NeighbourIndex, eps: float, weights: np.ndarray, enough: float) -> Clustering:
    totals = index.radius_weights(eps, weights, enough)
    is_core = totals >= enough
    labels = np.full(index.n, NOISE, np.intp)
    if not is_core.any():
        return Clustering(labels, is_core, np.empty(0, np.intp))
    cores = index.take(np.flatnonzero(is_core))
    labels[is_core] = numbered_by_first_row(cores.radius_components(eps))
    is_isolated = totals <= weights if weights.min() > 1e-9 * enough else False  # a neighbour would have added weight
    return _label_borders(index, eps, labels, is_core, ~(is_core | is_isolated), cores)


def _label_borders(
    index: NeighbourIndex, eps: float, labels: np.ndarray, is_core: np.ndarray, is_open: np.ndarray, cores: Any = None
) -> Clustering:
    """Give each row that `is_open` the label of its nearest core row. `cores` is their index, if it is built."""
    order = precedence(index, np.where(is_core, labels, NOISE))
    others = is_open.nonzero()[0]
    if len(others) and len(order):
        labeller = Labeller(cores or index.take(np.flatnonzero(is_core)), labels[is_core], order, eps)
        labels[others] = labeller.label(index.as_queries(others))[0]
    return Clustering(labels, is_core, order)


def _with_auto_eps(index: NeighbourIndex, min_samples: int, weights: np.ndarray | None) -> tuple[float, Clustering]:
    if weights is None and index.n >= max(min_samples, 2):
        edges, cores = index.spanning_tree(min_samples)
        eps = _choose_eps(edges, cores, min_samples)
        is_core = cores <= eps
        parts = components_of(index.n, *edges.ends[edges.weights <= eps].T)
        labels = numbered_by_first_row(np.where(is_core, parts, NOISE))
        return eps, _label_borders(index, eps, labels, is_core, ~is_core)
    # A weight counts as copies, of which a core distance sees at most `min_samples`.
    rows = np.arange(index.n).repeat(1 if weights is None else np.ceil(weights.clip(max=min_samples)).astype(np.intp))
    k = min(min_samples, len(rows))
    eps = _choose_eps(*index.take(rows).spanning_tree(k), min_samples) if len(rows) > 1 else 1.0
    return eps, dbscan(index, eps, min_samples, weights)


def _choose_eps(edges: Edges, cores: np.ndarray, min_samples: int) -> float:
    """Choose from the spanning tree under mutual reachability, which holds DBSCAN's clusters at every radius.

    Take the interval of radii over which the most sizeable clusters persist longest and hold the most rows. Within it,
    go a little past the knee of the sorted core distances, so that outliers stay noise.
    """
    n = len(cores)
    lengths = edges.weights[(edges.weights > 0) & (edges.weights < np.inf)]
    if not len(lengths):
        return 1.0
    knee = _KNEE_FACTOR * _knee(cores if min_samples > 1 else edges.weights)
    clusters, row_clusters, levels = condense_tree(edges, max(min_samples, auto_min_cluster_size(n)))
    deaths = np.full(len(clusters), np.inf)
    np.minimum.at(deaths, row_clusters, levels)
    deaths[clusters["parent"][1:]] = clusters["birth"][1:]
    levels = np.sort(levels)
    best = _MIN_PERSISTENCE
    eps = max(knee, float(deaths[0] if len(clusters) > 1 else 0), float(lengths[0]))
    for low, high in pairwise(np.unique(np.r_[deaths, clusters["birth"]].clip(max=2 * lengths[-1]))):
        members = levels[: np.searchsorted(levels, high)]
        sizes = clusters["size"][(deaths <= low) & (clusters["birth"] >= high)]
        if len(sizes) < 2 or len(members) < _MIN_COVERAGE * n:
            continue
        low = max(low, high / _MAX_RADIUS_RATIO)
        effective_count = sizes.sum() ** 2 / np.square(sizes).sum()  # a tiny cluster adds next to nothing
        persistence = np.log(high / members.clip(low)).sum() / n * (effective_count - 1)
        if persistence > best:
            best = persistence
            eps = float(np.clip(knee, low**0.9 * high**0.1, low**0.02 * high**0.98))
    return eps


def _knee(cores: np.ndarray) -> float:
    """Where the sorted distances, without their extremes, lie farthest below their chord."""
    curve = np.sort(cores[np.isfinite(cores)])
    curve = curve[: len(curve) - len(curve) // 200]
    return float(curve[np.argmax(np.linspace(curve[0], curve[-1], len(curve)) - curve)]) if len(curve) else 0.0
