"""The KMedoids estimator."""

from functools import partial
from typing import Any, Self

import numpy as np

from covey.centres.estimator import CentreClusterer, negated_cost
from covey.centres.plan import Fit, Init
from covey.core import validation as check
from covey.core.base import Transformer, all_or_nothing, are_within, is_array, require
from covey.distances.metric import check_metric, set_input_tags
from covey.distances.precomputed import check_precomputed
from covey.kmedoids.distances import Distances, StoredDistances, lazy_distances, nearest
from covey.kmedoids.driver import fit_kmedoids


class KMedoids(Transformer, CentreClusterer):
    """K-medoids clustering: the k rows with the least sum of distances from every row to its nearest one.

    Each centre is a real row, and any distance will do. Large inputs need no matrix of all distances.

    Parameters
    ----------
    n_clusters : int, default=8
    metric : str or callable, default="euclidean"
        "euclidean", "manhattan", "cosine", "pearson", "haversine", "gower" for a table with categories and missing
        cells, SciPy's other names, or a symmetric function of two rows, which is slow. With "precomputed", `fit` takes
        a square or condensed matrix, whose entry [i, j] is the cost of giving row i to medoid j, and the other methods
        take new rows' distances to all the fitted rows.
    metric_params : dict or None, default=None
        See `DBSCAN`.
    categorical : list of names or positions, or None, default=None
        For "gower", the columns that hold categories. None means those that do not hold numbers.
    init : {"k-means++", "random"} or array-like, default="k-means++"
        An array holds n_clusters row numbers, or as many points, each of which stands for its nearest row.
    search : str or search object, default="auto"
        As for `KMeans`. ``search="lloyd"`` makes PAM's swaps until none lowers the cost, and does nothing more.
    max_iter : int, default=300
        The most rounds of swaps in a refinement.
    tol : float, default=1e-4
        Where swaps are scored on samples, refinement ends at a step that lowers the cost by less than this share.
    n_init, effort, time_limit, random_state, n_jobs, verbose
        As for `KMeans`.

    Attributes
    ----------
    medoid_indices_ : ndarray of shape (n_clusters,)
        Each cluster's medoid, as a row number of X.
    cluster_centers_ : ndarray of shape (n_clusters, n_features), or None for "precomputed"
        Those rows.
    inertia_ : float
        The weighted sum of distances to the nearest medoids.
    labels_, n_iter_, history_, n_evaluations_, n_evaluations_to_best_
        As for `KMeans`.

    Examples
    --------
    >>> import covey
    >>> covey.KMedoids(1).fit([[0], [1], [100]]).medoid_indices_
    array([1])
    """

    _fitted_attribute = "medoid_indices_"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        categorical: Any = None,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        search: Any = "auto",
        effort: float = 1.0,
        time_limit: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.metric_params = metric_params
        self.categorical = categorical
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.search = search
        self.effort = effort
        self.time_limit = time_limit
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the medoids.

        Ctrl-C raises KeyboardInterrupt as usual. If a search had a solution by then, the estimator is fitted with it.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features), or distances if metric is "precomputed"
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            A weight counts as that many copies of the row, and zero as its absence.
        """
        distances: Distances
        self._metric = check_metric(self.metric, self.metric_params, categorical=self.categorical)
        if self._metric.is_precomputed:
            rows = check_precomputed(self, X, check.check_jobs(self.n_jobs), allow_asymmetry=True)
            distances = StoredDistances(rows)
        else:
            self._metric, rows = self._metric.fit_transform(self, X)
            distances = lazy_distances(self._metric, rows)
        weights = check.check_weights(sample_weight, len(rows))
        driver = partial(fit_kmedoids, distances, weights)
        return self._run_driver(driver, rows, set_attributes=partial(self._set_medoids, X, rows))

    def _set_medoids(self, X: Any, points: np.ndarray, fit: Fit) -> None:
        self._set_attributes(fit)
        self.medoid_indices_ = fit.centres
        self._medoids: Any = None
        self.cluster_centers_ = None
        if not self._metric.is_precomputed:
            self._medoids = points[fit.centres]
            columns = self._metric.columns
            cells = columns.cells(X, fit.centres) if columns else self._metric.check_rows(self, X)[fit.centres]
            self.cluster_centers_ = cells

    @property
    def cluster_centers_(self) -> Any:
        return np.array(self._cells, object) if isinstance(self._cells, list) else self._cells

    @cluster_centers_.setter
    def cluster_centers_(self, cells: Any) -> None:
        # Unlike other models' centres, these may be None or hold text, which a model file keeps as a list.
        self._cells = cells.tolist() if cells is not None and cells.dtype == object else cells

    def _check_init(self, X: np.ndarray, k: int) -> Init:
        if isinstance(self.init, str):
            return super()._check_init(X, k)
        if np.ndim(self.init) == 2 and len(self.init) == k and not self._metric.is_precomputed:
            return self._metric.transform(self, self.init)
        rows = np.asarray(self.init)
        if rows.shape != (k,) or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= len(X):
            points = "" if self._metric.is_precomputed else ", or as many points"
            raise ValueError(f"init must be a name, or hold n_clusters={k} row numbers from 0 to {len(X) - 1}{points}.")
        return rows if self._metric.is_precomputed else X[rows]

    def _check_state(self) -> None:
        indices = self.medoid_indices_
        medoids = self._medoids
        require("medoid_indices_", is_array(indices, "iu", None))
        if self._metric.is_precomputed:
            require("medoid_indices_", are_within(indices, 0, self.n_features_in_))
        else:
            width = self._metric.checked_width(self.n_features_in_)
            require("_medoids", is_array(medoids, "f", len(indices), width))
            require("_medoids", self._metric.accepts(medoids))

    def _check_contents(self) -> None:
        """Predictions never read `cluster_centers_`, so there is nothing more to check."""

    def _points(self, X: Any) -> np.ndarray:
        self._check_fitted()
        points = self._metric.transform(self, X)
        return points[:, self.medoid_indices_] if self._metric.is_precomputed else points

    def _nearest(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        points = self._points(X)
        if self._metric.is_precomputed:
            return points.argmin(axis=1).astype(np.int32), points.min(axis=1).astype(np.float64)
        return nearest(self._metric, self._medoids, points, check.check_jobs(self.n_jobs))

    def predict(self, X: Any) -> np.ndarray:
        """Return the number of the cluster whose medoid is nearest to each row."""
        return self._nearest(X)[0]

    def transform(self, X: Any) -> np.ndarray:
        """Return each row's distance to each medoid."""
        points = self._points(X)
        if self._metric.is_precomputed:
            return points.astype(np.float64)
        return self._metric.between(self._medoids, points, check.check_jobs(self.n_jobs)).T

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the cost of these rows, so that higher is better."""
        return negated_cost(self._nearest(X)[1], sample_weight)

    def __sklearn_tags__(self) -> Any:
        return set_input_tags(super().__sklearn_tags__(), self.metric)
