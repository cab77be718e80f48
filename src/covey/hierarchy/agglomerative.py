"""`linkage` and `AgglomerativeClustering`, and the choice of algorithm for each linkage."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import check_memory

from covey.core import validation as check
from covey.core.messages import warn
from covey.distances.metric import Metric, check_metric
from covey.forks import check_frame
from covey.hierarchy.base import TreeClusterer, read_input, require_means
from covey.hierarchy.centroids import centroid_linkage, ward_linkage
from covey.hierarchy.connectivity import bridges, edges_of, linkage_along_edges
from covey.hierarchy.matrix import matrix_linkage
from covey.neighbours.graph import check_recall
from covey.neighbours.graph_tree import spanning_tree_at
from covey.neighbours.index import NeighbourIndex, build_index
from covey.neighbours.spanning import linkage_from_edges

BY_MEANS = "ward", "centroid", "median"
LINKAGES = "single", "complete", "average", "weighted", *BY_MEANS
_MAX_SCANNED_FEATURES = 32  # with more, it is quicker to update distances than to measure between means
_FEW_ROWS = 500


def _check_linkage(name: str, method: Any, metric: Metric, takes_distances: bool) -> None:
    if check.check_choice(name, method, LINKAGES) in BY_MEANS and not (takes_distances and metric.is_precomputed):
        require_means(metric, f"{method.capitalize()} linkage", f"{name}='average', 'complete' or 'single'")


def linkage(
    X: Any,
    method: str = "single",
    metric: Any = "euclidean",
    *,
    metric_params: dict[str, Any] | None = None,
    categorical: Any = None,
    recall: float = 1.0,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Merge the two closest clusters until one is left, and return the merges as SciPy's `linkage` does.

    Parameters
    ----------
    X : array-like or data frame of shape (n_samples, n_features), or of shape (n_samples * (n_samples - 1) / 2,)
        Rows, or condensed distances as from SciPy's `pdist`. A square matrix of distances needs metric="precomputed".
    method : "single", "complete", "average", "weighted", "ward", "centroid" or "median", default="single"
    metric, metric_params, categorical, recall, n_jobs
        See `AgglomerativeClustering`.

    Returns
    -------
    ndarray of shape (n_samples - 1, 4)
        For each merge: its two clusters, its height and its number of rows. Cluster i is row i, and cluster
        n_samples + j is what merge j made.

    Examples
    --------
    >>> import covey
    >>> covey.linkage([[0], [2], [7]], "average").tolist()
    [[0.0, 1.0, 2.0, 2.0], [2.0, 3.0, 6.0, 3.0]]
    """
    metric = check_metric(metric, metric_params, categorical=categorical)
    recall = check_recall(recall)
    n_threads = check.check_jobs(n_jobs)
    if not sp.issparse(X) and len(X.shape if hasattr(X, "shape") else np.shape(X)) == 1:
        metric = check_metric("precomputed")
    _check_linkage("method", method, metric, takes_distances=True)
    index = read_input(BaseEstimator(), X, metric, n_threads)[0]
    return agglomerate(index.metric, index.source, method, None, recall, n_threads) if index.n > 1 else np.empty((0, 4))


class AgglomerativeClustering(TreeClusterer):
    """Merges the two closest clusters until one is left (AGNES), and cuts the tree. A drop-in for scikit-learn's.

    Parameters
    ----------
    n_clusters : int, "auto" or None, default=2
        "auto" cuts where the heights of the merges jump most. None needs `distance_threshold`.
    metric : str or callable, default="euclidean"
        "euclidean", "manhattan", "cosine", "pearson", "haversine", "gower", "precomputed" or one of SciPy's other
        names. A function takes two rows and gives their distance or, if it can be called with one argument, takes a
        matrix of rows and gives all their distances.
    metric_params : dict or None, default=None
        See `DBSCAN`.
    memory : str, joblib.Memory or None, default=None
        A folder in which to cache the tree. `cut` and `recut` need none.
    connectivity : array-like, sparse matrix, callable or None, default=None
        A graph of the rows, or a function of X that makes one. Only clusters that it joins may merge.
    compute_full_tree, compute_distances
        Accepted for scikit-learn's sake. The whole tree and its heights are always kept.
    linkage : "ward", "average", "complete", "single", "weighted", "centroid" or "median", default="ward"
        Ward makes compact clusters, as k-means does. Average suits other metrics and unequal sizes, complete keeps
        diameters small, and single follows chains of any shape. Ward, centroid and median work with means: they take
        cosine and Pearson rows as unit vectors, and precomputed distances as Euclidean.
    distance_threshold : float or None, default=None
        Clusters this far apart, or farther, stay apart. It needs n_clusters=None.
    categorical : list of names or positions, or None, default=None
        For metric="gower". None means the columns that do not hold numbers.
    recall : float, default=1.0
        Below 1, single linkage of many rows with many features follows the graph of `kneighbors`, which is much
        quicker. Try 0.99. The other linkages are always exact.
    n_jobs : int or None, default=None
        Threads. None means every usable core.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
    n_clusters_ : int
    linkage_matrix_ : ndarray of shape (n_samples - 1, 4)
        As `linkage` returns it.
    children_ : ndarray of shape (n_samples - 1, 2)
    distances_ : ndarray of shape (n_samples - 1,)
        The two clusters of each merge, and its height.
    n_leaves_, n_connected_components_ : int
    rows_ : ndarray or None
        A copy of the rows, as the metric takes them, for `predict`. None for precomputed distances.

    Examples
    --------
    >>> import covey
    >>> model = covey.AgglomerativeClustering(2).fit([[0], [1], [9], [12]])
    >>> model.labels_.tolist(), model.predict([[2]]).tolist(), model.cut(3).tolist()
    ([1, 1, 0, 0], [1], [0, 0, 2, 1])
    """

    def __init__(
        self,
        n_clusters: int | str | None = 2,
        *,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        memory: Any = None,
        connectivity: Any = None,
        compute_full_tree: bool | str = "auto",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
        categorical: Any = None,
        recall: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.metric_params = metric_params
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances
        self.categorical = categorical
        self.recall = recall
        self.n_jobs = n_jobs

    def _check_parameters(self, metric: Metric) -> None:
        _check_linkage("linkage", self.linkage, metric, takes_distances=self.connectivity is None)
        check_recall(self.recall)
        self.n_connected_components_ = 1

    def _grow(self, X: Any, index: NeighbourIndex) -> np.ndarray:
        edges = None if self.connectivity is None else self._edges(X, index)
        build = agglomerate
        if self.memory is not None:
            build = check_memory(self.memory).cache(agglomerate, ignore=["n_threads"])
        return build(index.metric, index.source, self.linkage, edges, self.recall, index.n_threads)

    def _edges(self, X: Any, index: NeighbourIndex) -> np.ndarray:
        given = self.connectivity(X) if callable(self.connectivity) else self.connectivity
        check_frame(given)
        given = check.checked_sparse(given) if sp.issparse(given) else given
        graph = sp.csr_array(check_array(given, accept_sparse="csr", input_name="connectivity"), copy=True)
        if graph.shape != (index.n, index.n):
            raise ValueError(f"connectivity has shape {graph.shape}, but there are {index.n} rows to join.")
        self.n_connected_components_, components = connected_components(graph != 0, directed=False)
        if self.n_connected_components_ == 1:
            return edges_of(graph)
        warn(
            f"the number of connected components of the connectivity matrix is {self.n_connected_components_} > 1. "
            "Each pair of them is joined at its closest rows, so that the tree is whole.",
        )
        return np.concatenate([edges_of(graph), bridges(index, components)])

    def _count_below(self, height: float) -> int:
        if self.connectivity is None:
            return super()._count_below(height)
        return int(np.count_nonzero(self.distances_ >= height)) + 1  # heights can fall; scikit-learn counts them so


def agglomerate(
    metric: Metric, source: np.ndarray, method: str, edges: np.ndarray | None, recall: float, n_threads: int
) -> np.ndarray:
    """The linkage matrix of points or precomputed distances. Given `edges`, only clusters that they join may merge."""
    by_means = method in BY_MEANS and not metric.is_precomputed
    index = build_index(Metric("euclidean", metric.scale) if by_means else metric, source, n_threads)
    if edges is not None:
        return linkage_along_edges(index, edges, method, by_means)
    if method == "single":  # the minimum spanning tree, with its edges in order (Gower and Ross, 1969)
        return linkage_from_edges(spanning_tree_at(index, recall))
    is_narrow = by_means and source.shape[1] <= _MAX_SCANNED_FEATURES
    if by_means and method == "ward" and (is_narrow or index.n > _FEW_ROWS):
        return ward_linkage(source, metric.scale, n_threads)
    return centroid_linkage(source, metric.scale, method) if is_narrow else matrix_linkage(index, method)
