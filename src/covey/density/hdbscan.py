"""HDBSCAN (Campello, Moulavi and Sander, 2013): the estimator, and the steps from a spanning tree to clusters."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from covey.core import validation as check
from covey.core.base import all_or_nothing, are_within, is_array, is_count, require
from covey.core.rows import stored_values
from covey.density.base import DensityClusterer, Labeller, numbered_by_first_row, precedence
from covey.density.hdbscan_kernels import CLUSTER, NOISE, Nodes, condense, fill_owners, mark_excess_of_mass
from covey.distances.metric import Metric
from covey.neighbours.graph import check_recall
from covey.neighbours.graph_tree import spanning_tree_at
from covey.neighbours.index import build_index, components_of
from covey.neighbours.spanning import lightest_first, linkage_from_edges
from covey.neighbours.spanning_kernels import Edges

INFINITE, MISSING = -2, -3
_MAX_AUTO_SAMPLES = 15
_MAX_ALPHA = 1e6  # its square multiplies squared distances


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
        Clusters that split at less than this distance stay together.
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
    recall : float, default=1.0
        Below 1, many rows with many features are linked along the graph of `kneighbors`, which is much quicker. The
        result may then depend on the order of the rows. Try 0.99.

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
        recall: float = 1.0,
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
        self.recall = recall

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
        selection = self._selection()
        alpha = self._check_alpha()
        recall = check_recall(self.recall)
        n_threads = check.check_jobs(self.n_jobs)
        X = self._fit_metric(X, n_threads)
        metric = self._metric
        if self.store_centers is not None:
            check.check_choice("store_centers, unless it is None,", self.store_centers, ("centroid", "medoid", "both"))
            if metric.is_precomputed or metric.columns is not None:
                raise ValueError(f"store_centers needs rows of numbers, which metric={metric.name!r} does not have.")
        labels, finite = _non_finite_labels(X, metric)
        X = X if len(finite) == len(labels) else X[finite]
        min_cluster_size, self._min_samples = self._sizes(len(finite))
        edges = spanning_tree_at(build_index(metric, self._embed(X), n_threads), recall, self._min_samples, alpha)
        if metric.is_precomputed and metric.params and "max_distance" in metric.params:
            edges.weights[edges.weights == np.inf] = check.check_number("max_distance", metric.params["max_distance"])
            edges = lightest_first(edges)
        found = hdbscan(edges, min_cluster_size, selection)

        self.probabilities_ = np.where(labels == MISSING, np.nan, 0.0)
        self.outlier_scores_ = 1 - self.probabilities_
        self.probabilities_[finite] = found.probabilities
        self.outlier_scores_[finite] = found.outlier_scores
        labels[finite] = found.labels
        self.labels_ = labels
        self.n_clusters_ = len(found.reaches)
        self.condensed_tree_ = found.tree
        self.spanning_tree_ = edges
        self._reaches = found.reaches
        self._points = None if metric.is_precomputed else X.copy()
        self._store_centres(X, found.labels, found.probabilities)
        return self

    def _check_alpha(self) -> float:
        alpha = check.check_number("alpha", self.alpha)
        if not 1 / _MAX_ALPHA <= alpha <= _MAX_ALPHA:
            raise ValueError(f"alpha must be from {1 / _MAX_ALPHA:g} to {_MAX_ALPHA:g}, got {alpha:g}.")
        return alpha

    def _selection(self) -> "Selection":
        if not isinstance(self.allow_single_cluster, bool | np.bool_):
            raise ValueError(f"allow_single_cluster must be True or False, got {self.allow_single_cluster!r}.")
        method = check.check_choice("cluster_selection_method", self.cluster_selection_method, ("eom", "leaf"))
        max_size = self.max_cluster_size
        return Selection(
            leaves=method == "leaf",
            epsilon=check.check_number("cluster_selection_epsilon", self.cluster_selection_epsilon, allow_zero=True),
            allow_single=bool(self.allow_single_cluster),
            max_size=math.inf if max_size is None else check.check_integer("max_cluster_size", max_size, 1),
        )

    def _sizes(self, n_rows: int) -> tuple[int, int]:
        """`min_cluster_size` and `min_samples`, with their defaults resolved."""
        given = check.check_auto_or(check.check_integer, "min_cluster_size", self.min_cluster_size, 2)
        min_size = given or auto_min_cluster_size(n_rows)
        min_samples = given or min(min_size, _MAX_AUTO_SAMPLES, n_rows)
        if self.min_samples is not None:
            min_samples = check.check_integer("min_samples", self.min_samples, 1)
        if n_rows < max(2, min_samples):
            raise ValueError(
                f"HDBSCAN needs at least 2 rows and min_samples={min_samples} of them, "
                f"but X has n_samples={n_rows} without missing or infinite values."
            )
        return min(min_size, n_rows + 1), min_samples

    def _store_centres(self, X: Any, labels: np.ndarray, probabilities: np.ndarray) -> None:
        for stale in {"centroids_", "medoids_"}.intersection(vars(self)):
            delattr(self, stale)
        if self.store_centers is None:
            return
        groups = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels + 1)))[1:-1]
        if self.store_centers != "medoid":
            centroids = [probabilities[rows] @ X[rows] / probabilities[rows].sum() for rows in groups]
            self.centroids_ = np.reshape(centroids, (len(groups), X.shape[1]))
        if self.store_centers != "centroid":
            medoids = X[np.array([rows[self._medoid(X[rows], probabilities[rows])] for rows in groups], np.intp)]
            self.medoids_ = medoids.toarray() if sp.issparse(X) else medoids

    def _medoid(self, X: Any, probabilities: np.ndarray) -> int:
        index = build_index(self._metric, self._embed(X), 1)
        return int(index.map_blocks(lambda block: block @ probabilities, index.points).argmin())

    def _check_state(self) -> None:
        ends, weights = self.spanning_tree_
        n = len(weights) + 1
        require("spanning_tree_", isinstance(self.spanning_tree_, Edges))
        require("spanning_tree_", is_array(weights, "f", n - 1) and is_array(ends, "i", n - 1, 2))
        require("_min_samples", is_count(self._min_samples, 1, n))
        require("_reaches", is_count(self.n_clusters_, 0) and is_array(self._reaches, "f", self.n_clusters_))
        self._check_stored_shapes("_points", n)

    def _check_contents(self) -> None:
        n = len(self.spanning_tree_.weights) + 1
        require("labels_", are_within(self.labels_, MISSING, self.n_clusters_))
        require("labels_", np.count_nonzero(self.labels_ >= NOISE) == n)
        require("spanning_tree_", are_within(self.spanning_tree_.ends, 0, n))
        self._check_stored_values("_points")

    def predict(self, X: Any) -> np.ndarray:
        """Return the label of each row's closest fitted row, or -1 if it is too isolated for that cluster.

        That is, if its distance or its core distance is at least that at which the cluster splits from the others.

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
        labels, finite = _non_finite_labels(X, self._metric)
        if not len(finite) or not self.n_clusters_:
            return labels

        def build() -> Labeller:
            fitted = self.labels_[self.labels_ >= NOISE]
            index = self._stored_index(np.arange(len(fitted)), self._points, X)
            return Labeller(index, fitted, precedence(index, fitted))

        labeller = self._cached_labeller(build, self._points, self._reaches)
        queries = self._embed(X if len(finite) == len(labels) else X[finite])
        found, distances = labeller.label(queries)
        picks = np.flatnonzero((found >= 0) & (distances > 0))
        if len(picks):
            cores = labeller.index.kth_distances(queries[picks], int(self._min_samples))
            reachability = np.maximum(cores, distances[picks] / self._check_alpha())
            found[picks[reachability > self._reaches[found[picks]]]] = NOISE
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
        min_size = check.check_integer("min_cluster_size", min_cluster_size, 1)
        ends, weights = self.spanning_tree_
        parts = components_of(len(weights) + 1, *ends[weights < distance].T)
        labels = self.labels_.copy()
        labels[labels >= NOISE] = numbered_by_first_row(np.where(np.bincount(parts)[parts] >= min_size, parts, NOISE))
        return labels

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric != "precomputed"
        return tags


def _non_finite_labels(X: Any, metric: Metric) -> tuple[np.ndarray, np.ndarray]:
    """MISSING, INFINITE or -1 for each row, and the rows that are neither."""
    labels = np.full(X.shape[0], -1, np.intp)
    if metric.needs_finite_rows and not np.isfinite(values := stored_values(X)).all():
        for label, cells in ((INFINITE, np.isinf(values)), (MISSING, np.isnan(values))):
            labels[X.tocoo().row[cells] if sp.issparse(X) else cells.any(axis=1)] = label
    return labels, np.flatnonzero(labels == -1)


class CondensedTree(NamedTuple):
    """The clusters that rows form as the distance falls. Cluster 0 holds all rows, and each follows its parent."""

    parents: np.ndarray
    sizes: np.ndarray
    births: np.ndarray  # the distance at which each cluster splits from its parent
    stabilities: np.ndarray
    labels: np.ndarray  # of each selected cluster and those under it; otherwise -1
    row_clusters: np.ndarray  # the last cluster that holds each row
    row_distances: np.ndarray  # at which the row leaves it


class Selection(NamedTuple):
    leaves: bool
    epsilon: float
    allow_single: bool
    max_size: float


class Hierarchy(NamedTuple):
    tree: CondensedTree
    labels: np.ndarray
    probabilities: np.ndarray
    outlier_scores: np.ndarray
    reaches: np.ndarray  # for each label, the greatest distance at which a row belongs to it


def auto_min_cluster_size(n_rows: int) -> int:
    """The fewest rows that make a cluster worth reporting: about 1%."""
    return max(5, round(min(0.01 * n_rows + 5, 0.04 * n_rows)))


def hdbscan(edges: Edges, min_cluster_size: int, selection: Selection) -> Hierarchy:
    """Condense the spanning tree, select clusters in it, and score each row."""
    clusters, row_clusters, levels = condense_tree(edges, min_cluster_size)
    owners = _select(clusters, selection)
    row_owners = owners[row_clusters]
    reaches = np.nextafter(clusters["birth"], 0)
    if owners[0] == 0:  # All rows are in the root, so only its densest count as members.
        last_level = min(levels[row_clusters == 0].min(initial=np.inf), clusters["birth"][1:2].min(initial=np.inf))
        reaches[0] = selection.epsilon or last_level
        row_owners[levels > reaches[0]] = NOISE
    labels = numbered_by_first_row(row_owners)
    selected = np.empty(labels.max() + 2, np.intp)
    selected[labels] = row_owners
    label_of = np.full(len(clusters) + 1, NOISE)
    label_of[selected[:-1]] = np.arange(len(selected) - 1)
    tree = CondensedTree(
        parents=clusters["parent"].copy(),
        sizes=clusters["size"].copy(),
        births=clusters["birth"].copy(),
        stabilities=clusters["stability"].copy(),
        labels=label_of[owners],
        row_clusters=row_clusters,
        row_distances=levels,
    )
    probabilities = _relative_density(clusters["last"][row_owners], levels) * (labels >= 0)
    glosh = 1 - _relative_density(clusters["deepest"][row_clusters], levels)
    return Hierarchy(tree, labels, probabilities=probabilities, outlier_scores=glosh, reaches=reaches[selected[:-1]])


def condense_tree(edges: Edges, min_size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The CLUSTER records, each row's last cluster, and the distance at which it leaves."""
    n = len(edges.weights) + 1
    nodes = Nodes(np.empty(2 * n - 1, np.int32), np.empty(2 * n - 1), np.empty(2 * n - 1, np.int32))
    clusters = np.empty(2 * (n // min_size) + 1, CLUSTER)
    count = condense(linkage_from_edges(edges), min_size, nodes, clusters)
    return clusters[:count], nodes.clusters[:n].copy(), nodes.levels[:n].copy()


def _owners(clusters: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    owners = np.empty(len(clusters), np.intp)
    fill_owners(clusters, chosen, owners)
    return owners


def _select(clusters: np.ndarray, selection: Selection) -> np.ndarray:
    """For each cluster, the selected one that holds it, or NOISE."""
    parents = clusters["parent"]
    numbers = np.arange(len(clusters))
    if selection.leaves:
        chosen = (np.bincount(parents[1:], minlength=len(clusters)) == 0) & (numbers > 0)
    else:
        eligible = clusters["size"] <= selection.max_size
        chosen = np.empty(len(clusters), bool)
        eligible[0] &= selection.allow_single
        mark_excess_of_mass(clusters, eligible, np.zeros(len(clusters)), chosen)
    owners = _owners(clusters, chosen)
    if selection.epsilon:  # Malzer and Baum, 2020: a cluster born below epsilon is replaced by an ancestor
        is_allowed = (clusters["birth"] >= selection.epsilon) | ((parents == 0) & (not selection.allow_single))
        ancestors = np.where(is_allowed, numbers, parents)
        while not is_allowed[ancestors].all():
            ancestors = ancestors[ancestors]
        owners = _owners(clusters, np.isin(numbers, ancestors[owners == numbers]))
    return owners


def _relative_density(least: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """A row's density over the greatest. Copies of one row are infinitely dense, and do not count as that."""
    with np.errstate(all="ignore"):
        return np.where(levels <= least, levels < np.inf, least / levels)
