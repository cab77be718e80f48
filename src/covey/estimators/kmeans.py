"""The KMeans estimator."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from covey.centres import nearest
from covey.centres.cosine import has_direction, unit_rows
from covey.centres.exact import UNPROVEN, fit_exact
from covey.centres.kmeans import fit_kmeans
from covey.centres.plan import Fit, Plan
from covey.centres.starts import SEEDINGS
from covey.engine.rows import Matrix, is_plain
from covey.estimators import validation as check
from covey.estimators.choosing import AutomaticK


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, AutomaticK):
    """K-means clustering, by a search that escapes the local optima of Lloyd's algorithm.

    It takes scikit-learn's parameters and has its attributes and methods.

    Parameters
    ----------
    n_clusters : int or "auto", default=8
        "auto" asks `choose_k`, which answers 1 when there are no clear clusters. The search then starts from its cut.
    init : "k-means++", "random", array of shape (n_clusters, n_features) or callable, default="k-means++"
        The starting centres: greedy k-means++, random rows, these centres, or `init(X, n_clusters, random_state)`.
        "threshold", "maximin", "farthest-pair" and "forel" name the constructive methods, such as `Forel`.
        A search makes its own starts, and adds this one unless it is "k-means++".
    n_init : "auto" or int, default="auto"
        Multiplies `effort`. With `search="lloyd"` it counts restarts, and "auto" is 1 for k-means++ and 10 otherwise.
    max_iter : int, default=300
        The most Lloyd steps in each refinement.
    tol : float, default=1e-4
        A refinement ends when the centres' squared shift falls to this share of the features' mean variance.
    verbose : int, default=0
        Show a progress bar on standard error.
    random_state : int, Generator, RandomState or None, default=None
        An integer repeats the result exactly, on any number of threads, unless there is a `time_limit`.
    copy_x : bool, default=True
        Accepted and ignored: the input is never changed.
    algorithm : "lloyd" or "elkan", default="lloyd"
        Accepted and ignored: exact bounds are chosen to suit the data.
    search : str or search object, default="auto"
        "memetic" is the default search, and "lloyd" the classic algorithm. "auto" means "lloyd" when `init` is an
        array and "memetic" otherwise. An object such as `MemeticSearch(population_size=40)` carries settings.
        "exact" finds the optimum of one feature, or of some dozens of rows, and warns if it cannot prove its result.
    effort : float, default=1
        Multiplies the search's budget of work.
    time_limit : float or None, default=None
        Search for up to this many seconds instead. Labelling the rows may take a pass or two more.
    metric : "euclidean" or "cosine", default="euclidean"
        Cosine clusters directions: centres have length 1, and the cost is the sum of 1 - cosine.
    k_range : (least, most), range, list of int or None, default=None
        The values that `n_clusters="auto"` tries: see `choose_k`.
    n_jobs : int or None, default=None
        Threads. None means every usable core.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest centre. Ties go to the lowest number.
    inertia_ : float
        The cost of the returned centres over all rows, summed in float64.
    n_iter_ : int
        Lloyd steps in the refinement that gave the returned centres.
    n_clusters_ : int
        With `n_clusters="auto"`, `k_candidates_` holds the evidence: see `KChoice.candidates`.
    history_ : ndarray
        The best cost so far, each time that it fell. `history_seconds_` and `history_evaluations_` say when.
    proven_optimal_ : bool
        Whether `search="exact"` proved that no other centres cost less.
    n_evaluations_, n_evaluations_to_best_ : int
        How many solutions were scored: in all, and until the best was found.

    Examples
    --------
    >>> import covey
    >>> model = covey.KMeans(2, random_state=0).fit([[0, 0], [0, 1], [9, 0], [9, 1]])
    >>> model.inertia_
    1.0
    """

    _seedings = SEEDINGS
    _driver_searches = ("exact",)

    def __init__(
        self,
        n_clusters: int | str = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        search: Any = "auto",
        effort: float = 1.0,
        time_limit: float | None = None,
        metric: str = "euclidean",
        k_range: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.search = search
        self.effort = effort
        self.time_limit = time_limit
        self.metric = metric
        self.k_range = k_range
        self.n_jobs = n_jobs

    def _fit_centres(self, X: Matrix, weights: np.ndarray | None, plan: Plan) -> Fit:
        check.check_choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        cosine = check.check_choice("metric", self.metric, ("euclidean", "cosine")) == "cosine"
        plan = self._with_chosen_k(X, weights, plan, cosine)
        self.proven_optimal_ = False
        if self.search != "exact":
            return fit_kmeans(X, weights, plan, cosine)
        check.check_choice("metric, with search='exact',", self.metric, ("euclidean",))
        fit, self.proven_optimal_ = fit_exact(X, weights, plan)
        if not self.proven_optimal_:
            warnings.warn(UNPROVEN, ConvergenceWarning, stacklevel=3)
        return fit

    def _rows_and_centres(self, X: Any) -> tuple[Matrix, np.ndarray, int]:
        check_is_fitted(self, "cluster_centers_")
        X, centres = self._check_rows(X, reset=False), self.cluster_centers_
        if not is_plain(centres):  # users do assign their own
            centres = np.array(centres, np.float64, order="C", ndmin=2)
        if centres.shape[1:] != X.shape[1:]:
            raise ValueError(f"cluster_centers_ has shape {centres.shape}, but X has {X.shape[1]} features.")
        return unit_rows(X) if self.metric == "cosine" else X, centres, check.check_jobs(self.n_jobs)

    def predict(self, X: Any) -> np.ndarray:
        """Return the number of each row's nearest centre."""
        centres = self.__dict__.get("cluster_centers_")
        # One row takes a microsecond, so the usual case skips the checks that the kernel makes itself.
        if self.metric == "euclidean" and "feature_names_in_" not in self.__dict__:
            labels = nearest.few_labels(X, centres)
            if labels is not None:
                return labels
        X, centres, n_threads = self._rows_and_centres(X)
        labels = nearest.few_labels(X, centres)
        return nearest.nearest_labels(X, centres, n_threads) if labels is None else labels

    def transform(self, X: Any) -> np.ndarray:
        """Return each row's distance to each centre: Euclidean, or 1 - cosine."""
        X, centres, n_threads = self._rows_and_centres(X)
        distances = nearest.distances_to(X, centres, n_threads)
        if self.metric == "cosine":
            distances = distances**2 / 2
            distances[~has_direction(X)] = 1
        return distances

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the cost of these rows, so that higher is better."""
        X, centres, n_threads = self._rows_and_centres(X)
        weights = check.check_weights(sample_weight, X.shape[0])
        costs = nearest.nearest_squared_distances(X, centres, n_threads)
        if self.metric == "cosine":
            costs = np.where(has_direction(X), costs / 2, 1)
        return -float(costs.sum() if weights is None else (costs * weights)[weights > 0].sum())

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
