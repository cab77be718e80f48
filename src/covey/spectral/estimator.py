"""The `SpectralClustering` estimator."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import kernel_metrics

from covey.core import validation as check
from covey.core.base import all_or_nothing, are_within, is_array, require
from covey.core.messages import progress_bar, warn
from covey.distances.metric import Metric
from covey.distances.precomputed import check_distances_to_fitted, check_graph, check_precomputed
from covey.evaluation.partition import cluster_sizes
from covey.graph.adjacency import as_graph, check_adjacency, check_edges
from covey.graph.distinct import KeepsDistinctRows
from covey.graph.parts import components
from covey.graph.voting import label_by_neighbours, vote
from covey.kmeans.estimator import KMeans
from covey.neighbours.graph import DEFAULT_RECALL, check_recall, nearest_neighbours
from covey.spectral import affinity, assignment
from covey.spectral.eigenvectors import first_eigenvectors
from covey.spectral.levels import without_loops

_GIVEN = ("precomputed", "precomputed_nearest_neighbors")
_METRICS = {"cosine": "cosine", "laplacian": "manhattan"}  # by which these kernels rank rows
_USUAL_STARTS = 10  # of scikit-learn's k-means, which covey's matches at an effort of 1
_SOLVER_SHARE = 0.8  # of the progress bar


class SpectralClustering(ClusterMixin, KeepsDistinctRows):
    """Groups that few edges of a graph join (Shi and Malik, 2000). A drop-in for scikit-learn's.

    It clusters the rows of the graph's first eigenvectors, and then moves single rows while that lowers the
    normalised cut. Equal rows share a cluster.

    Parameters
    ----------
    n_clusters : int, default=8
    eigen_solver : {None, "arpack", "lobpcg", "amg"}, default=None
        Accepted and ignored: one multilevel solver serves every graph.
    n_components : int or None, default=None
        How many eigenvectors. None is `n_clusters`.
    random_state : int, Generator, RandomState or None, default=None
        An integer repeats the result exactly, on any number of threads.
    n_init : int, default=10
        The effort of `KMeans`, in tenths.
    gamma : float, default=1.0
        The kernel's coefficient: "rbf" weighs a pair exp(-gamma x squared distance).
    affinity : str or callable, default="rbf"
        "nearest_neighbors" suits most data, and any number of rows. "precomputed" takes a matrix of weights, and
        "precomputed_nearest_neighbors" one of distances. The rest weigh every pair of rows: a kernel of
        scikit-learn's `pairwise_kernels`, or a function of two rows.
    n_neighbors : int, default=10
        The size of each row's neighbourhood, itself included. It is also how many rows vote in `predict`.
    eigen_tol : float or "auto", default="auto"
        The greatest residual of an eigenvector. "auto" is 2% of the distance from its eigenvalue to the later ones.
    assign_labels : {"kmeans", "discretize", "cluster_qr"}, default="kmeans"
        How the eigenvectors become clusters. The last two make one cluster for each eigenvector.
    degree, coef0 : float, default=3 and 1
        For the polynomial and sigmoid kernels.
    kernel_params : dict or None, default=None
        Keywords for a function.
    n_jobs : int or None, default=None
        Threads. None means every usable core.
    verbose : bool, default=False
        Show a progress bar on standard error.
    refine : bool, default=True
        Whether to move single rows at the end. scikit-learn does not.
    recall : float, default=0.99
        As in `kneighbors`.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
    affinity_matrix_ : ndarray or sparse matrix of shape (n_rows, n_rows)
    eigenvalues_ : ndarray of shape (n_components,)
        Of the normalised Laplacian, ascending. A wide gap after the k-th suggests k clusters.
    normalized_cut_ : float
        The sum, over the clusters, of the share of their edges' weight that leaves them. Loops do not count.

    Examples
    --------
    >>> import covey
    >>> model = covey.SpectralClustering(2, random_state=0).fit([[0, 0], [0, 1], [1, 0], [4, 4], [4, 5]])
    >>> model.labels_.tolist()
    [0, 0, 0, 1, 1]
    """

    _fitted_attribute = "labels_"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        eigen_solver: str | None = None,
        n_components: int | None = None,
        random_state: Any = None,
        n_init: int = 10,
        gamma: float = 1.0,
        affinity: Any = "rbf",
        n_neighbors: int = 10,
        eigen_tol: float | str = "auto",
        assign_labels: str = "kmeans",
        degree: float = 3,
        coef0: float = 1,
        kernel_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        refine: bool = True,
        recall: float = DEFAULT_RECALL,
    ) -> None:
        self.n_clusters = n_clusters
        self.eigen_solver = eigen_solver
        self.n_components = n_components
        self.random_state = random_state
        self.n_init = n_init
        self.gamma = gamma
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.eigen_tol = eigen_tol
        self.assign_labels = assign_labels
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refine = refine
        self.recall = recall

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
            For the precomputed affinities it is square. An edge then weighs the mean of its two directions.
        y : ignored

        Returns
        -------
        self
        """
        self._check_parameters()
        k = check.check_integer("n_clusters", self.n_clusters, 1)
        count = k if self.n_components is None else check.check_integer("n_components", self.n_components, 1)
        count = max(count, min(k, 2))  # the first eigenvector alone is constant
        tolerance = check.check_auto_or(check.check_number, "eigen_tol", self.eigen_tol, True)
        rng = check.random_generator(self.random_state)
        n_threads = check.check_jobs(self.n_jobs)
        with progress_bar("Spectral clustering", bool(self.verbose)) as bar:
            graph, places = self._fit_graph(X, rng, n_threads)
            if len(places) < k:
                raise ValueError(f"n_clusters={k} needs as many rows, but X has n_samples={len(places)}.")
            progress = None if bar is None else lambda share: bar(_SOLVER_SHARE * share, math.inf)
            spectrum = first_eigenvectors(
                graph, count, tolerance=tolerance, rng=rng, n_threads=n_threads, progress=progress
            )
            if tolerance is not None and not spectrum.has_converged:
                warn(f"The eigenvectors did not reach eigen_tol={tolerance:g}.", ConvergenceWarning)
            labels = self._assign(spectrum.vectors[self._firsts], places, rng, n_threads)
            labels = self._with_strays(labels, graph, places, n_threads)
            if self.refine:
                labels = assignment.refined(graph, labels)
        self.labels_ = _by_first_row(labels[self._firsts])[places]
        self.eigenvalues_ = spectrum.values
        self.normalized_cut_ = assignment.normalised_cut(graph, self.labels_)
        if (n_found := self.labels_.max() + 1) < min(k, count):
            cause = "Too few rows are distinct and have an edge; with a kernel, try a lower gamma."
            warn(f"Only {n_found} of the {k} clusters were found. {cause}", ConvergenceWarning)
        return self

    def _check_parameters(self) -> None:
        if not callable(self.affinity):
            choices = ("nearest_neighbors", *_GIVEN, *kernel_metrics())
            check.check_choice("affinity, unless it is a function of two rows,", self.affinity, choices)
        if self.eigen_solver is not None:
            check.check_choice("eigen_solver, unless it is None,", self.eigen_solver, ("arpack", "lobpcg", "amg"))
        check.check_choice("assign_labels", self.assign_labels, ("kmeans", "discretize", "cluster_qr"))
        check.check_integer("n_init", self.n_init, 1)
        check.check_integer("n_neighbors", self.n_neighbors, 1)
        check.check_number("gamma", self.gamma, allow_zero=True)
        check.check_number("degree", self.degree, allow_zero=True)
        check.check_between("coef0", self.coef0, -math.inf)
        check_recall(self.recall)
        if not isinstance(self.kernel_params, Mapping | None):
            raise ValueError(f"kernel_params must be a dict or None, got {self.kernel_params!r}.")
        if not isinstance(self.refine, bool | np.bool_):
            raise ValueError(f"refine must be True or False, got {self.refine!r}.")

    def _fit_graph(self, X: Any, rng: np.random.Generator, n_threads: int) -> tuple[sp.csr_array, np.ndarray]:
        """Keep the affinities and the distinct points. Return the graph without loops, and each row's point."""
        if self.affinity in _GIVEN:
            if self.affinity == "precomputed":
                self.affinity_matrix_ = check_adjacency(self, X).copy()
            else:
                edges = self._nearest_edges(X, True, n_threads)
                self.affinity_matrix_ = as_graph((edges + edges.T) / 2)
            return without_loops(self.affinity_matrix_), self._keep_no_rows()
        name = "euclidean" if callable(self.affinity) else _METRICS.get(self.affinity, "euclidean")
        points, places = self._keep_rows(X, Metric(name), n_threads)
        if self.affinity == "nearest_neighbors":
            k = check.check_integer("n_neighbors", self.n_neighbors, 2) - 1
            _, indices = nearest_neighbours(self._metric, points, k, recall=self.recall, rng=rng, n_threads=n_threads)
            graph = affinity.graph_with_copies(indices, self._firsts, places)
            self.affinity_matrix_ = graph + sp.eye_array(len(places), format="csr")
            return graph, places
        parameters = dict(self.kernel_params or {})
        if not callable(self.affinity):
            parameters |= {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
        rows = check.check_rows(self, X, reset=False)
        self.affinity_matrix_ = affinity.kernel_matrix(rows, self.affinity, parameters, n_threads)
        return affinity.graph_of_matrix(self.affinity_matrix_), places

    def _nearest_edges(self, X: Any, reset: bool, n_threads: int) -> sp.csr_array:
        if sp.issparse(X):
            distances = check_graph(self, X, reset=reset)
        else:
            distances = check_precomputed(self, X, n_threads) if reset else check_distances_to_fitted(self, X)
        return affinity.nearest_edges(distances, self.n_neighbors)

    def _assign(self, vectors: np.ndarray, places: np.ndarray, rng: np.random.Generator, n_threads: int) -> np.ndarray:
        """Each row's cluster, from the entries of the distinct rows. A row whose entries are all zero gets -1."""
        labels = np.full(len(vectors), -1)
        is_placed = vectors.any(axis=1)
        vectors = vectors if is_placed.all() else vectors[is_placed]
        if len(vectors) <= min(self.n_clusters, vectors.shape[1]):
            labels[is_placed] = np.arange(len(vectors))
        elif self.assign_labels == "cluster_qr":
            labels[is_placed] = assignment.by_pivots(vectors)
        elif self.assign_labels == "discretize":
            labels[is_placed] = assignment.by_rotation(vectors, rng)
        else:
            weights = np.bincount(places)[is_placed] if len(places) > len(labels) else None
            effort = self.n_init / _USUAL_STARTS
            kmeans = KMeans(min(self.n_clusters, len(vectors)), effort=effort, random_state=rng, n_jobs=n_threads)
            labels[is_placed] = kmeans.fit(vectors, sample_weight=weights).labels_
        return labels[places]

    def _with_strays(self, labels: np.ndarray, graph: sp.csr_array, places: np.ndarray, n_threads: int) -> np.ndarray:
        """Give each part that no eigenvector reaches the cluster of the nearest row, or without rows the largest."""
        strays = np.flatnonzero(labels < 0)
        if not len(strays):
            return labels
        if self._points is None or len(strays) == len(labels):
            return np.where(labels < 0, cluster_sizes(labels, 1).argmax(), labels)
        known = np.flatnonzero(labels[self._firsts] >= 0)
        queries = self._points[places[strays]]
        distances, indices = nearest_neighbours(self._metric, self._points[known], 1, queries, n_threads=n_threads)
        parts = np.unique(components(graph)[1][strays], return_inverse=True)[1]
        order = distances[:, 0].argsort(kind="stable")
        closest = order[np.unique(parts[order], return_index=True)[1]]
        labels[strays] = labels[self._firsts[known[indices[closest, 0]]]][parts]
        return labels

    def predict(self, X: Any) -> np.ndarray:
        """Label new rows by the vote of their nearest fitted rows. A row that was fitted keeps its label.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
            For the precomputed affinities, their weights or distances to the fitted rows. Each edge then votes, and a
            row with no edge gets -1.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        self._check_before_use()
        self._check_parameters()
        n_threads = check.check_jobs(self.n_jobs)
        if self._points is None:
            is_weights = self.affinity == "precomputed"
            return vote(check_edges(self, X) if is_weights else self._nearest_edges(X, False, n_threads), self.labels_)
        return label_by_neighbours(*self._neighbours_of(X, self.n_neighbors, n_threads), self.labels_[self._firsts])

    def _check_state(self) -> None:
        require("labels_", is_array(self.labels_, "i", None))
        super()._check_state()

    def _check_contents(self) -> None:
        require("labels_", are_within(self.labels_, 0, len(self.labels_)))
        super()._check_contents()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.affinity in _GIVEN
        return tags


def _by_first_row(labels: np.ndarray) -> np.ndarray:
    """Number the clusters from 0 as they first appear."""
    _, firsts, places = np.unique(labels, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[places]
