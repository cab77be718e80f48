"""`Leiden`: its parameters, and the graph that it makes of rows."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning

from covey.core import validation as check
from covey.core.base import all_or_nothing, are_within, interrupt_after_fitting, is_array, require
from covey.core.messages import progress_bar, warn
from covey.distances.metric import check_metric, set_input_tags
from covey.graph.adjacency import as_graph, check_adjacency, check_edges
from covey.graph.distinct import KeepsDistinctRows
from covey.graph.parts import components
from covey.graph.voting import label_by_neighbours, vote
from covey.graph.weights import balanced_graph
from covey.jit.deadline import clock
from covey.leiden.driver import Communities, leiden, numbered_by_size
from covey.neighbours.graph import DEFAULT_RECALL, check_recall, nearest_neighbours

_MAX_RESOLUTION = 1e100
_FAINT = 1e-6


class Leiden(ClusterMixin, KeepsDistinctRows):
    """Connected clusters of high modularity, in a graph or among rows' neighbours (Traag, Waltman and van Eck, 2019).

    Modularity is the share of the edges' weight that lies within clusters, less `resolution` times the share that
    would by chance. The method finds the number of clusters itself, unless it is given one.

    Parameters
    ----------
    n_clusters : int or None, default=None
        Exactly this many. The fit finds a resolution that yields about as many, and merges any that are left over.
        On a precomputed graph it never lowers the resolution, and merges the clusters that lose the least modularity.
    resolution : float, default=1.0
        Higher values give more and smaller clusters; try 0.25 to 4. With `n_clusters` it scores the candidates.
    affinity : {"nearest_neighbors", "precomputed"}, default="nearest_neighbors"
        With "precomputed", X is a square matrix of the edges' weights. A directed graph is read as undirected: an edge
        weighs the mean of its two directions.
    n_neighbors : int, default=15
        How many of its nearest distinct rows each row is joined to.
    metric : str or callable, default="euclidean"
        Any of covey's metrics. Try "cosine" for texts and embeddings.
    metric_params : dict or None, default=None
        The metric's options.
    recall : float, default=0.99
        As in `kneighbors`.
    effort : float, default=1.0
        Scales the work. 0.1 is two rounds of the Leiden algorithm, 1 crosses a few starts, and more runs the memetic
        search.
    time_limit : float or None, default=None
        Search until the fit has taken this many seconds, instead. The graph and one round on it are always finished.
        A seed then no longer repeats the result.
    random_state : int, Generator or None, default=None
    n_jobs : int or None, default=None
        Threads. None means every usable core. It never changes the result.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        Cluster 0 is the largest. A vertex without edges is a cluster of its own.
    n_clusters_ : int
    modularity_ : float
        Of `labels_`, at `resolution`. It is 0 for a graph without edges.
    resolution_ : float
        `resolution`, or the one that was found for `n_clusters`.
    history_, history_seconds_ : ndarray
        Each new best modularity, and when it was found.

    Examples
    --------
    >>> import covey
    >>> import numpy as np
    >>> two_triangles = np.kron(np.eye(2), 1 - np.eye(3))
    >>> model = covey.Leiden(affinity="precomputed").fit(two_triangles)
    >>> model.labels_.tolist(), round(model.modularity_, 6)
    ([0, 0, 0, 1, 1, 1], 0.5)
    """

    _fitted_attribute = "labels_"

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        resolution: float = 1.0,
        affinity: str = "nearest_neighbors",
        n_neighbors: int = 15,
        metric: Any = "euclidean",
        metric_params: Mapping[str, Any] | None = None,
        recall: float = DEFAULT_RECALL,
        effort: float = 1.0,
        time_limit: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.resolution = resolution
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.metric_params = metric_params
        self.recall = recall
        self.effort = effort
        self.time_limit = time_limit
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the clusters.

        Ctrl-C raises KeyboardInterrupt as usual. If there were clusters by then, the estimator is fitted with the best.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
            With affinity="precomputed" it is square, and no weight is negative. It is never changed.
        y : ignored

        Returns
        -------
        self
        """
        began = clock()
        k = None if self.n_clusters is None else check.check_integer("n_clusters", self.n_clusters, 1)
        resolution = check.check_between("resolution", self.resolution, 0, _MAX_RESOLUTION)
        effort = check.check_number("effort", self.effort)
        time_limit = None if self.time_limit is None else check.check_number("time_limit", self.time_limit)
        rng = check.random_generator(self.random_state)
        n_threads = check.check_jobs(self.n_jobs)
        with progress_bar("Leiden", bool(self.verbose)) as progress:
            graph, places = self._fit_graph(X, k, rng, n_threads)
            if k is not None and k > len(places):
                raise ValueError(f"n_samples={len(places)} should be >= n_clusters={k}: there are too few rows.")
            found = leiden(
                graph,
                resolution,
                n_clusters=k and min(k, graph.shape[0]),
                holds_resolution=self.affinity == "precomputed",
                effort=effort,
                time_limit=time_limit,
                rng=rng,
                n_threads=n_threads,
                progress=progress,
                began=began,
                on_interrupt=partial(self._keep_and_interrupt, places),
            )
        self._keep(places, found)
        if k is not None and k > self.n_clusters_:
            warn(f"X has only {self.n_clusters_} distinct rows, fewer than n_clusters={k}.", ConvergenceWarning)
        return self

    def _fit_graph(
        self, X: Any, n_clusters: int | None, rng: np.random.Generator, n_threads: int
    ) -> tuple[sp.csr_array, np.ndarray]:
        """The graph, and each row's vertex."""
        if check.check_choice("affinity", self.affinity, ("nearest_neighbors", "precomputed")) == "precomputed":
            return check_adjacency(self, X), self._keep_no_rows()
        k = check.check_integer("n_neighbors", self.n_neighbors, 1)
        recall = check_recall(self.recall)
        points, places = self._keep_rows(X, check_metric(self.metric, self.metric_params), n_threads)
        find = partial(nearest_neighbours, self._metric, k=k, recall=recall, rng=rng, n_threads=n_threads)
        graph = balanced_graph(*find(points), np.bincount(places))
        if n_clusters is not None and (parts := components(graph))[0] > n_clusters:
            # Some components must share a cluster, so faint edges between a row of each say which lie close.
            rows = np.unique(parts[1], return_index=True)[1]
            links = balanced_graph(*find(points[np.ix_(rows, rows)] if self._metric.is_precomputed else points[rows]))
            ends = tuple(rows[end] for end in links.tocoo().coords)
            graph = as_graph(graph + sp.csr_array((_FAINT * links.data, ends), graph.shape))
        return graph, places

    def _keep(self, places: np.ndarray, found: Communities) -> None:
        has_copies = len(places) > len(found.labels)
        self.labels_ = numbered_by_size(found.labels[places]) if has_copies else found.labels
        self.n_clusters_ = int(found.labels.max()) + 1
        self.modularity_ = found.modularity
        self.resolution_ = found.resolution
        self.history_ = np.array([1 - step.cost for step in found.history])
        self.history_seconds_ = np.array([step.seconds for step in found.history])

    def _keep_and_interrupt(self, places: np.ndarray, found: Communities) -> None:
        self._keep(places, found)
        raise interrupt_after_fitting(self) from None

    def predict(self, X: Any) -> np.ndarray:
        """Label new rows by the vote of their nearest fitted rows. A row that was fitted keeps its label.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_new_rows, n_features)
            With affinity="precomputed", the weights of new vertices' edges to the fitted ones. Each gets the cluster to
            which most of its weight leads, or -1 if it has no edge.

        Returns
        -------
        ndarray of shape (n_new_rows,)
        """
        self._check_before_use()
        if self.affinity == "precomputed":
            require("affinity", self._points is None)
            return vote(check_edges(self, X), self.labels_[self._firsts])
        k = check.check_integer("n_neighbors", self.n_neighbors, 1)
        found = self._neighbours_of(X, k, check.check_jobs(self.n_jobs))
        return label_by_neighbours(*found, self.labels_[self._firsts])

    def _check_state(self) -> None:
        require("labels_", is_array(self.labels_, "i", None))
        super()._check_state()

    def _check_contents(self) -> None:
        require("labels_", are_within(self.labels_, 0, len(self.labels_)))
        super()._check_contents()

    def __sklearn_tags__(self) -> Any:
        metric = "precomputed" if self.affinity == "precomputed" else self.metric
        tags = set_input_tags(super().__sklearn_tags__(), metric)
        tags.input_tags.sparse = self.affinity == "precomputed" or self.metric not in ("gower", "precomputed")
        return tags
