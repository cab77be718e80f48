"""The KMeans estimator."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from covey.backends.device import gpu_for, on_host
from covey.backends.interface import Backend
from covey.centres.estimator import CentreClusterer
from covey.centres.plan import Fit, Plan
from covey.constructive.driver import CONSTRUCTIONS, SEEDINGS
from covey.core import validation as check
from covey.core.base import Transformer, all_or_nothing, are_within, is_array, require
from covey.core.messages import warn
from covey.core.rows import Matrix
from covey.evaluation.choose_k import check_k_range
from covey.evaluation.choosing import choose
from covey.jit.deadline import attempt
from covey.kmeans.batches import Batches
from covey.kmeans.driver import fit_kmeans, fit_source
from covey.kmeans.exact import UNPROVEN, fit_exact
from covey.lloyd import nearest, sharded

_ROWS_TO_CHOOSE_K = 20_000
_SHARE_TO_CHOOSE_K = 0.6  # of a time limit. Past that, k is chosen on a small sample
_FALLBACK_ROWS = 500


class KMeans(Transformer, CentreClusterer):
    """K-means clustering, by a search that escapes the local optima of Lloyd's algorithm.

    It takes scikit-learn's parameters and has its attributes and methods.

    Parameters
    ----------
    n_clusters : int or "auto", default=8
        "auto" asks `choose_k`, which answers 1 when there are no clear clusters. The search starts from its centres.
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
        Fit for up to this many seconds instead, give or take three passes over the rows. If they are too many to seed
        in that time, a sample is searched first.
    metric : "euclidean" or "cosine", default="euclidean"
        Cosine clusters directions: centres have length 1, and the cost is the sum of 1 - cosine.
    k_range : (least, most), range, list of int or None, default=None
        The values that `n_clusters="auto"` tries: see `choose_k`.
    n_jobs : int or None, default=None
        Threads. None means every usable core.
    device : "cpu", "cuda", "cuda:N" or None, default=None
        Where the passes run. None means where the rows are: on its GPU for a CUDA tensor, and otherwise the CPU.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest centre. Ties go to the lowest number.
    cluster_sizes_ : ndarray of shape (n_clusters,)
        The total weight of each cluster's rows.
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
    _takes_auto_k = True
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
        device: str | None = None,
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
        self.device = device

    @property
    def _cosine(self) -> bool:
        return check.check_choice("metric", self.metric, ("euclidean", "cosine")) == "cosine"

    def _setting_that_needs_memory(self) -> str | None:
        if self.search == "exact":
            return "search='exact'"
        if isinstance(self.init, str) and self.init in CONSTRUCTIONS:
            return f"init={self.init!r}"
        return super()._setting_that_needs_memory()

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres.

        Ctrl-C raises KeyboardInterrupt as usual. If a search had a solution by then, the estimator is fitted with it.

        Parameters
        ----------
        X : array-like, data frame, sparse matrix, path, Dask collection or tensor of shape (n_samples, n_features)
            The rows to cluster. They are never changed. A path names a .npy, Parquet or CSV file or a folder of
            them. Files and memory maps of over 256 MB are streamed, as are large arrays of float16 or small integers.
            Dask's rows stay on its workers.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            A weight counts as that many copies of the row, and zero as its absence.
        """
        check.check_choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        self.proven_optimal_ = False
        return self._fit_anywhere(X, sample_weight)

    def _with_chosen_k(self, X: Matrix, weights: np.ndarray | None, plan: Plan) -> Plan:
        if not check.is_auto(self.n_clusters):
            self.__dict__.pop("k_candidates_", None)
            return plan
        ks = check_k_range(self.k_range)
        choose_on = partial(choose, X, weights, plan.rng, plan.n_threads, ks, self._cosine, plan.progress)
        choice = attempt(choose_on, plan.within(_SHARE_TO_CHOOSE_K).out_of_time) or choose_on(n_sampled=_FALLBACK_ROWS)
        self.k_candidates_ = choice.candidates
        return replace(plan, k=choice.k, init=choice.centres_for(choice.k), n_restarts=1)

    def _fit_centres(self, X: Matrix, weights: np.ndarray | None, plan: Plan) -> Fit:
        plan = self._with_chosen_k(X, weights, plan)
        if self.search != "exact":
            return fit_kmeans(X, weights, plan, self._cosine)
        check.check_choice("metric, with search='exact',", self.metric, ("euclidean",))
        fit, self.proven_optimal_ = fit_exact(X, weights, plan)
        if not self.proven_optimal_:
            warn(UNPROVEN, ConvergenceWarning)
        return fit._replace(sizes=np.bincount(fit.labels, weights, plan.k))

    def _fit_on_backend(self, rows: Backend, plan: Plan) -> Fit:
        source = sharded.open_source(rows, 1 if check.is_auto(self.n_clusters) else plan.k, self._cosine)
        sample = None
        if check.is_auto(self.n_clusters):
            sample = source.draw(min(source.shape[0], _ROWS_TO_CHOOSE_K), plan.rng)
        plan = self._with_chosen_k(sample, None, plan)

        def labelled(fit: Fit) -> Fit:
            labels = sharded.predict(rows, fit.centres, self._cosine) if fit.labels is None else fit.labels
            return fit.converted(source.true_cost)._replace(labels=labels)

        return fit_source(source, plan, labelled)

    def _takes_batches(self) -> bool:
        if self.search == "exact" or check.is_auto(self.n_clusters):
            raise AttributeError("partial_fit needs a number for n_clusters, and a search other than 'exact'.")
        return True

    @available_if(_takes_batches)
    @all_or_nothing
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Move the centres to suit one more batch of rows as well as all before, those of an earlier `fit` included.

        The batches may come in any order, even one cluster after another: a bounded sample of the rows is kept, and
        searched from time to time. A cluster's number can change when that happens. With `search="lloyd"` or an array
        for `init` the centres are plain running means. Afterwards `labels_` and `inertia_` are this batch's.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The first batch needs at least `n_clusters` rows.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
        """
        if gpu_for(self.device, X) is not None:
            raise ValueError("partial_fit runs on the CPU only. Set device='cpu', or call fit.")
        is_fitted = "cluster_centers_" in vars(self)
        if is_fitted:
            self._check_fitted()
        X = self._check_rows(on_host(X), reset=not is_fitted)
        centres = self._centres(X.shape[1]) if is_fitted else None
        if centres is not None and len(centres) != self._check_k():
            raise ValueError(f"The model has {len(centres)} centres, but n_clusters={self.n_clusters}. Call fit.")
        X = X if centres is None else X.astype(centres.dtype, copy=False)
        weights = check.check_weights(sample_weight, X.shape[0])
        batches = self._batches_so_far(centres)
        plan = self._plan(X, None, is_whole=centres is None)
        self._set_attributes(batches.add(X, weights, plan, self._cosine))
        self.proven_optimal_ = False
        self._batches = batches
        return self

    def _batches_so_far(self, centres: np.ndarray | None) -> Batches:
        earlier = vars(self).get("_batches")
        sizes = vars(self).get("cluster_sizes_")
        if centres is None:
            return Batches()
        if earlier is not None and np.array_equal(earlier.centres, centres):  # else the user has assigned others
            return earlier.copy()
        if sizes is not None:
            require("cluster_sizes_", is_array(sizes, "fiu", len(centres)))
            require("cluster_sizes_", are_within(sizes, 0, np.inf) and sizes.any())
        return Batches(centres, None if sizes is None else sizes.astype(np.float64))

    def _set_attributes(self, fit: Fit) -> None:
        self.cluster_sizes_ = fit.sizes.copy()
        self.__dict__.pop("_batches", None)
        super()._set_attributes(fit)

    @contextmanager
    def _rows_and_centres(self, X: Any) -> Iterator[tuple[Backend, np.ndarray]]:
        self._check_fitted()
        with self._open(X, reset=False) as rows:
            yield rows, self._centres(rows.shape[1])

    def predict(self, X: Any) -> np.ndarray:
        """Return the index of each row's nearest centre: a Dask array for Dask input, a CUDA tensor for CUDA input."""
        # One row takes a microsecond, so the usual case skips the checks that the kernel makes itself.
        if self.metric == "euclidean" and self.device is None and "feature_names_in_" not in self.__dict__:
            labels = nearest.few_labels(X, self.__dict__.get("cluster_centers_"))
            if labels is not None:
                return labels
        with self._rows_and_centres(X) as (rows, centres):
            return sharded.predict(rows, centres, self._cosine)

    def transform(self, X: Any) -> np.ndarray:
        """Return each row's distance to each centre: Euclidean, or 1 - cosine."""
        with self._rows_and_centres(X) as (rows, centres):
            return sharded.transform(rows, centres, self._cosine)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the cost of these rows, so that higher is better."""
        with self._rows_and_centres(X) as (rows, centres):
            return -sharded.cost(rows.with_weights(sample_weight), centres, self._cosine)

    def __getstate__(self) -> dict[str, Any]:
        """Labels on a GPU could not be loaded without one."""
        state = super().__getstate__()
        if hasattr(state.get("labels_"), "cpu"):
            state["labels_"] = state["labels_"].cpu().numpy()
        return state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
