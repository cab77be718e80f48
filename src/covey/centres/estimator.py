"""The base estimators of the methods that describe clusters by centres."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array

from covey.backends.device import on_host
from covey.backends.inputs import open_backend
from covey.backends.interface import Backend
from covey.backends.local import MemoryBackend
from covey.centres.driver import Interrupted
from covey.centres.plan import Fit, Init, Plan
from covey.core import validation as check
from covey.core.base import CheckedEstimator, UnsoundModel, all_or_nothing, interrupt_after_fitting, is_array, require
from covey.core.messages import Progress, progress_bar, warn
from covey.core.rows import Matrix, is_plain, largest_magnitude
from covey.forks import check_frame
from covey.search.model import Search
from covey.search.objective import SEARCHES

MAX_CLUSTERS = 2**20
_MAX_STEPS = 2**31  # as good as endless, and what kernels make of it still fits their integers
_MAX_VALUE = 1e280
_FARTHEST_START = 2**10  # times the rows' magnitude, to which their scale is set before a function is called


def negated_cost(costs: np.ndarray, sample_weight: Any) -> float:
    """An estimator's `score`, from each row's cost."""
    weights = check.check_weights(sample_weight, len(costs))
    return -float(costs.sum() if weights is None else (weights * costs).sum())


class CentreClusterer(ClusterMixin, CheckedEstimator):
    """Turns the shared parameters into a `Plan`, and a driver's `Fit` into attributes.

    A subclass supplies `_fit_centres` and `predict`. It may take more parameters, or fix some as class attributes.
    """

    _fitted_attribute = "cluster_centers_"
    _seedings: ClassVar[tuple[str, ...]] = ("k-means++", "random")
    _takes_auto_k: ClassVar[bool] = False  # if so, `_fit_centres` chooses the number when `n_clusters="auto"`
    _streams: ClassVar[bool] = False  # if so, `_fit_on_backend` takes rows in files or on Dask
    _max_evaluations: int | None = None  # `compare` sets this, to give every search the same number
    _driver_searches: ClassVar[tuple[str, ...]] = ()  # the subclass runs these, helped by the default search

    def __init__(
        self,
        n_clusters: Any = 8,
        *,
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

    def _fit_centres(self, X: Matrix, weights: np.ndarray | None, plan: Plan) -> Fit:
        raise NotImplementedError

    def _fit_on_backend(self, rows: Backend, plan: Plan) -> Fit:
        raise NotImplementedError

    def _setting_that_needs_memory(self) -> str | None:
        return f"init={self.init!r}" if callable(self.init) else None

    def _check_rows(self, X: Any, reset: bool) -> Matrix:
        return check.check_rows(self, X, reset)

    def _centres(self, n_features: int | None = None) -> np.ndarray:
        """The fitted centres as the kernels take them, checked. Users do assign their own."""
        centres = self.cluster_centers_
        if not is_plain(centres):
            require("cluster_centers_", np.asarray(centres).dtype.kind in "fiubO" and not np.ma.is_masked(centres))
            centres = np.array(centres, np.float64, order="C", ndmin=2)
        if not is_array(centres, "f", None, n_features):
            wanted = f"(n_clusters, {n_features or 'n_features'})"
            raise UnsoundModel("cluster_centers_", f"has shape {centres.shape}, not {wanted}")
        if not np.isfinite(centres).all():
            raise UnsoundModel("cluster_centers_", "holds NaN or infinity")
        return centres

    @property
    def _n_features_out(self) -> int:
        return len(getattr(self, self._fitted_attribute))

    def _check_contents(self) -> None:
        self._centres(vars(self).get("n_features_in_"))

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres.

        Ctrl-C raises KeyboardInterrupt as usual. If a search had a solution by then, the estimator is fitted with it.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The rows to cluster. They are never changed. Fuzzy c-means, k-prototypes and k-modes also take a path or a
            Dask collection, as `KMeans` does.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            A weight counts as that many copies of the row, and zero as its absence.
        """
        if self._streams:
            return self._fit_anywhere(X, sample_weight)
        X = self._check_rows(X, reset=True)
        weights = check.check_weights(sample_weight, X.shape[0])
        return self._run_driver(partial(self._fit_centres, X, weights), X)

    def _open(self, X: Any, reset: bool, stream_maps: bool = True) -> AbstractContextManager[Backend]:
        return open_backend(self, X, reset, stream_maps, self._check_rows)

    def _fit_anywhere(self, X: Any, sample_weight: Any) -> Self:
        needs_memory = self._setting_that_needs_memory()
        with self._open(X, reset=True, stream_maps=not needs_memory) as rows:
            if isinstance(rows, MemoryBackend) and rows.gpu is None:
                weights = check.check_weights(sample_weight, rows.X.shape[0])
                return self._run_driver(partial(self._fit_centres, rows.X, weights), rows.X)
            if needs_memory:
                raise ValueError(f"{needs_memory} needs an array in this machine's memory. Give one, or leave it out.")
            return self._run_driver(partial(self._fit_on_backend, rows.with_weights(sample_weight)), rows)

    def _run_driver(
        self, driver: Callable[[Plan], Fit], X: Matrix, set_attributes: Callable[[Fit], None] | None = None
    ) -> Self:
        """Check the parameters into a plan, run the driver on it, and set the fitted attributes, also after Ctrl-C."""
        set_attributes = set_attributes or self._set_attributes
        try:
            with progress_bar(type(self).__name__, bool(self.verbose)) as progress:
                fit = driver(self._plan(X, progress))
        except Interrupted as interruption:
            set_attributes(interruption.fit)
            raise interrupt_after_fitting(self) from None
        set_attributes(fit)
        return self

    def _set_attributes(self, fit: Fit) -> None:
        self.cluster_centers_ = fit.centres
        self.labels_ = fit.labels
        self.inertia_ = float(fit.cost)
        self.n_clusters_ = len(fit.centres)
        self.n_iter_ = fit.n_iter
        self.n_evaluations_ = fit.n_evaluations
        seconds, evaluations, costs = zip(*fit.history, strict=True)
        self.history_ = np.array(costs)
        self.history_seconds_ = np.array(seconds)
        self.history_evaluations_ = np.array(evaluations)
        self.n_evaluations_to_best_ = next(
            step.evaluations for step in fit.history if math.isclose(step.cost, costs[-1])
        )
        if fit.n_empty:
            warn(
                f"X has only {self.n_clusters_ - fit.n_empty} distinct rows, fewer than n_clusters={self.n_clusters_}, "
                "so some clusters are empty.",
                ConvergenceWarning,
            )

    def _check_k(self) -> int:
        """1 stands for a number that is yet to be chosen."""
        if self._takes_auto_k and isinstance(self.n_clusters, str):
            check.check_choice("n_clusters, unless it is an integer,", self.n_clusters, ("auto",))
            if not isinstance(self.init, str):
                raise ValueError("n_clusters='auto' makes its own starting centres. Give a number, or leave out init.")
            return 1
        return check.check_integer("n_clusters", self.n_clusters, 1, MAX_CLUSTERS)

    def _plan(self, X: Matrix, progress: Progress | None, is_whole: bool = True) -> Plan:
        k = self._check_k()
        if k > X.shape[0] and is_whole:
            raise ValueError(f"n_samples={X.shape[0]} should be >= n_clusters={k}: there are more clusters than rows.")
        init = self._check_init(X, k)
        search = self._check_search(given_centres=isinstance(init, np.ndarray))
        n_init = check.check_auto_or(check.check_integer, "n_init", self.n_init, 1) or 1
        n_restarts = 1
        if not isinstance(init, np.ndarray):  # as in scikit-learn, weak seedings get ten starts
            n_restarts = 10 if check.is_auto(self.n_init) and init != "k-means++" else n_init
        return Plan(
            k=k,
            rng=check.random_generator(self.random_state),
            search=search,
            init=init,
            n_restarts=n_restarts,
            max_iter=min(check.check_integer("max_iter", self.max_iter, 1), _MAX_STEPS),
            tol=check.check_number("tol", self.tol, allow_zero=True),
            effort=check.check_number("effort", self.effort) * n_init,
            time_limit=None if self.time_limit is None else check.check_number("time_limit", self.time_limit),
            n_threads=check.check_jobs(self.n_jobs),
            progress=progress,
            max_evaluations=self._max_evaluations,
        )

    def _check_search(self, given_centres: bool) -> Search | None:
        if callable(getattr(self.search, "run", None)) and not isinstance(self.search, type):
            return self.search
        names = ("auto", "lloyd", *SEARCHES, *self._driver_searches)
        name = check.check_choice("search, unless it is a search object,", self.search, names)
        if name == "lloyd" or (name == "auto" and given_centres):
            return None
        return SEARCHES[name if name in SEARCHES else "memetic"]()

    def _check_init(self, X: Matrix, k: int) -> Init:
        def checked(centres: Any) -> np.ndarray:
            if not (is_plain(centres) and centres.dtype == X.dtype and np.isfinite(centres).all()):
                check_frame(centres)
                centres = check_array(on_host(centres), dtype=X.dtype, order="C", input_name="init")
            if centres.shape != (k, X.shape[1]):
                raise ValueError(f"init has shape {centres.shape}, but (n_clusters, n_features) is {(k, X.shape[1])}.")
            return centres

        def called(rng: np.random.Generator) -> np.ndarray:
            centres = checked(self.init(X, k, random_state=np.random.RandomState(rng.integers(2**31))))
            if (magnitude := largest_magnitude(centres)) > _FARTHEST_START * (largest_magnitude(X) or 1):
                raise ValueError(
                    f"init returned {magnitude:.3g} in magnitude, far outside X. Give such centres as an array."
                )
            return centres

        if isinstance(self.init, str):
            return check.check_choice("init, unless it is an array or a function,", self.init, self._seedings)
        if callable(self.init):
            return called
        return checked(self.init)


class DenseCentreClusterer(CentreClusterer):
    """The checks of the estimators that take dense rows only."""

    def _check_rows(self, X: Any, reset: bool) -> np.ndarray:
        X = check.check_rows(self, X, reset, accept_sparse=False)
        if (largest := largest_magnitude(X)) > _MAX_VALUE:
            raise ValueError(f"Input X contains {largest:.3g} in magnitude. Sums of distances overflow above 1e280.")
        return X

    def _rows_and_centres(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        self._check_fitted()
        X = self._check_rows(X, reset=False)
        return X, self._centres(X.shape[1]).astype(np.float64, copy=False)
