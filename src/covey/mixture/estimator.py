"""The GaussianMixture estimator."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from covey.backends.inputs import open_backend
from covey.backends.interface import Backend
from covey.backends.local import MemoryBackend
from covey.centres.driver import Interrupted
from covey.centres.estimator import MAX_CLUSTERS
from covey.centres.plan import Plan
from covey.core import validation as check
from covey.core.base import CheckedEstimator, all_or_nothing, interrupt_after_fitting, require
from covey.core.messages import Progress, progress_bar, warn
from covey.evaluation.choose_k import check_k_range
from covey.mixture.driver import MixtureFit, MixtureSettings, fit_mixture
from covey.mixture.kernels import Mixture
from covey.mixture.parameters import (
    COVARIANCE_TYPES,
    GivenStart,
    as_in_sklearn,
    checked_array,
    checked_covariances,
    draw_rows,
    fitted_mixture,
    given_start,
    has_matrices,
    n_parameters,
)
from covey.mixture.sharded import block_posterior, block_score, fit_mixture_on
from covey.search.memetic import MemeticSearch

_STARTS = "kmeans", "k-means++", "random", "random_from_data"
_WEIGHTLESS = 1e-20


class GaussianMixture(DensityMixin, CheckedEstimator):
    """A mixture of Gaussians, fitted by expectation-maximisation from the clusters of `KMeans`.

    It takes scikit-learn's parameters and has its attributes and methods, but some defaults differ.

    Parameters
    ----------
    n_components : int or "auto", default=1
        "auto" takes the number with the least BIC.
    covariance_type : "full", "tied", "diag" or "spherical", default="full"
        A matrix for each component, one matrix for all, a variance for each feature of each, or one variance each.
    tol : float, default=1e-4
        An EM run ends when a step changes the mean log likelihood by less.
    reg_covar : "auto", "firm" or float, default="auto"
        Added to each variance. "auto" is a millionth of each column's squared scale, so that units change nothing.
        With "firm", if a component collapses onto one value of a column, that column gets more and the fit starts
        again. Flags and categories then cannot capture the components.
    max_iter : int, default=300
        The most steps in each EM run.
    n_init : "auto" or int, default="auto"
        How many EM runs. After a "kmeans" start the memetic search chooses where the others begin, and "auto" is as
        many as `effort` allows. Other starts are drawn afresh, and "auto" is 1.
    init_params : "kmeans", "k-means++", "random" or "random_from_data", default="kmeans"
        Start from the clusters of `KMeans`, from k-means++ seeds, from a random partition, or from random rows.
    weights_init, means_init, precisions_init : array-like or None, default=None
        Replace that part of the start. They are shaped as the attributes.
    random_state : int, Generator, RandomState or None, default=None
        An integer repeats the result exactly, on any number of threads, unless there is a `time_limit`.
    warm_start : bool, default=False
        Let each fit after the first continue from the last.
    verbose : int, default=0
        Show a progress bar on standard error.
    verbose_interval : int, default=10
        Accepted and ignored.
    effort : float, default=1
        Multiplies the search's budget: about four EM runs at a loose tolerance, or 0.2 s if that is less.
    time_limit : float or None, default=None
        Fit for up to this many seconds instead, as in `KMeans`. It also ends the EM runs that `n_init` asks for.
    k_range : (least, most), range, list of int or None, default=None
        The numbers that `n_components="auto"` tries. None rises from 1 until the BIC stops falling, to 200 at most.
    n_jobs : int or None, default=None
        Threads. None means every usable core.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
    means_ : ndarray of shape (n_components, n_features)
    covariances_, precisions_, precisions_cholesky_ : ndarray
        With k components and d features: (k, d, d) if full, (d, d) if tied, (k, d) if diag and (k,) if spherical.
        Like the weights and the means, they are float64 whatever the dtype of the rows.
    labels_ : ndarray of shape (n_samples,)
        Each row's likeliest component.
    converged_ : bool
    n_iter_ : int
        Steps in the EM run that gave the result.
    lower_bound_ : float
        The mean log likelihood before the last of them. `lower_bounds_` lists it for each.
    n_components_ : int
        With `n_components="auto"`, `k_candidates_` holds each number that was tried and its BIC, the best first.

    Examples
    --------
    >>> import covey
    >>> model = covey.GaussianMixture(2, random_state=0).fit([[0], [1], [10], [11]], sample_weight=[1, 3, 1, 1])
    >>> sorted(model.means_.ravel().tolist())
    [0.75, 10.5]
    """

    _fitted_attribute = "precisions_cholesky_"

    def __init__(
        self,
        n_components: int | str = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-4,
        reg_covar: float | str = "auto",
        max_iter: int = 300,
        n_init: int | str = "auto",
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        effort: float = 1.0,
        time_limit: float | None = None,
        k_range: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.effort = effort
        self.time_limit = time_limit
        self.k_range = k_range
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the mixture.

        Ctrl-C raises KeyboardInterrupt as usual. If an EM run had ended by then, the estimator is fitted with the best.

        Parameters
        ----------
        X : array-like, data frame, path or Dask collection of shape (n_samples, n_features)
            Large files and Dask's rows are never held whole, as in `KMeans`.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            A weight counts as that many copies of the row, and zero as its absence.
        """
        is_warm = bool(self.warm_start) and hasattr(self, "converged_")
        if is_warm:
            self._check_fitted()
        try:
            with self._open(X, reset=not is_warm) as rows:
                fit = self._fit_rows(rows.with_weights(sample_weight), is_warm)
        except Interrupted as interruption:
            self._set_attributes(interruption.fit)
            raise interrupt_after_fitting(self) from None
        self._set_attributes(fit)
        if n_empty := np.count_nonzero(self.weights_ < _WEIGHTLESS):
            cause = f"X has only {self.n_components_ - n_empty} distinct rows, or the start was far from the data"
            warn(f"{n_empty} of the components have no weight: {cause}.", ConvergenceWarning)
        elif not self.converged_ and self.n_iter_ == self.max_iter > 0:
            advice = f"The best EM run did not converge in max_iter={self.max_iter} steps. Raise max_iter or tol."
            warn(advice, ConvergenceWarning)
        return self

    def _open(self, X: Any, reset: bool) -> AbstractContextManager[Backend]:
        return open_backend(self, X, reset, check=partial(check.check_rows, self, accept_sparse=False))

    def _fit_rows(self, rows: Backend, is_warm: bool) -> MixtureFit:
        k, ks = self._check_counts(rows.shape[0], is_warm)
        settings = self._settings(k, ks, rows.shape[1], is_warm)
        with progress_bar(type(self).__name__, bool(self.verbose)) as progress:
            plan = self._plan(k or (ks or [1])[0], settings, progress)
            if isinstance(rows, MemoryBackend):
                return fit_mixture(rows.X, rows.weights, plan, settings)
            return fit_mixture_on(rows, plan, settings)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and return each row's likeliest component."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def _check_counts(self, n_rows: int, is_warm: bool) -> tuple[int | None, list[int] | None]:
        """The number of components, or None and those to choose from."""
        if isinstance(self.n_components, str):
            check.check_choice("n_components, unless it is an integer,", self.n_components, ("auto",))
            k, ks = (len(self.weights_), None) if is_warm else (None, check_k_range(self.k_range))
        else:
            k = check.check_integer("n_components", self.n_components, 1, MAX_CLUSTERS)
            ks = None
        if n_rows < (least := k or (ks or [1])[0]):
            raise ValueError(f"Expected n_samples >= n_components, but n_components={least} and n_samples={n_rows}.")
        if n_rows == 1:
            raise ValueError("X has one row (n_samples=1), but a covariance needs at least two.")
        return k, ks

    def _settings(self, k: int | None, ks: list[int] | None, d: int, is_warm: bool) -> MixtureSettings:
        kind = check.check_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        reg_covar = self.reg_covar
        if isinstance(reg_covar, str):
            check.check_choice("reg_covar, unless it is a number,", reg_covar, ("auto", "firm"))
        else:
            reg_covar = check.check_number("reg_covar", reg_covar, allow_zero=True)
        if k is None:
            if not (self.weights_init is None and self.means_init is None and self.precisions_init is None):
                raise ValueError("n_components='auto' makes its own start. Give a number, or leave out the *_init.")
            return MixtureSettings(kind, reg_covar, chooses_k=True, ks=ks)
        if is_warm:
            if k != len(self.weights_):
                raise ValueError(f"warm_start continues {len(self.weights_)} components, but n_components is now {k}.")
            last = fitted_mixture(self, k, d)
            given = GivenStart(weights=last.weights, means=last.means, factors=last.factors)
            return MixtureSettings(kind, reg_covar, given=given, last_likelihood=self.lower_bound_)
        return MixtureSettings(kind, reg_covar, given=given_start(self, k, d))

    def _plan(self, k: int, settings: MixtureSettings, progress: Progress | None) -> Plan:
        init = check.check_choice("init_params", self.init_params, _STARTS)
        is_given = any(part is not None for part in settings.given)
        n_init = check.check_auto_or(check.check_integer, "n_init", self.n_init, 1)
        return Plan(
            k=k,
            rng=check.random_generator(self.random_state),
            search=MemeticSearch() if init == "kmeans" and not is_given else None,
            init=init,
            max_iter=check.check_integer("max_iter", self.max_iter, 0),
            tol=check.check_number("tol", self.tol, allow_zero=True),
            effort=check.check_number("effort", self.effort),
            time_limit=None if self.time_limit is None else check.check_number("time_limit", self.time_limit),
            n_threads=check.check_jobs(self.n_jobs),
            progress=progress,
            max_evaluations=n_init,
        )

    def _set_attributes(self, fit: MixtureFit) -> None:
        mixture, self.lower_bounds_, self.converged_ = fit.run
        self.weights_ = mixture.weights
        self.means_ = mixture.means
        self.n_components_ = len(mixture.weights)
        self.labels_ = fit.labels
        self.covariances_ = as_in_sklearn(mixture.covariances, self.covariance_type).copy()
        factors = as_in_sklearn(mixture.factors, self.covariance_type)
        if has_matrices(self.covariance_type):
            self.precisions_cholesky_ = np.ascontiguousarray(factors.mT)
            self.precisions_ = factors.mT @ factors
        else:
            self.precisions_cholesky_ = factors.copy()
            self.precisions_ = factors**2
        self.n_iter_ = len(self.lower_bounds_)
        self.lower_bound_ = self.lower_bounds_[-1] if self.n_iter_ else -math.inf
        self.__dict__.pop("k_candidates_", None)
        if fit.bics:
            self.k_candidates_ = [{"k": k, "bic": fit.bics[k]} for k in sorted(fit.bics, key=fit.bics.__getitem__)]

    def _check_state(self) -> None:
        """`fitted_mixture` checks the arrays as it reads them."""
        check.check_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        require("means_", np.ndim(self.means_) == 2 and np.size(self.means_) > 0)
        require("weights_", np.shape(self.weights_) == np.shape(self.means_)[:1])

    def _check_contents(self) -> None:
        fitted_mixture(self, *np.shape(self.means_))

    @contextmanager
    def _rows_and_mixture(self, X: Any) -> Iterator[tuple[Backend, Mixture]]:
        self._check_fitted()
        self.__dict__.setdefault("n_features_in_", len(self.means_[0]))
        with self._open(X, reset=False) as rows:
            yield rows, fitted_mixture(self, len(self.means_), rows.shape[1])

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's likeliest component. Like the next two, it gives a Dask array for Dask input."""
        with self._rows_and_mixture(X) as (rows, mixture):
            return rows.map_blocks(block_posterior, mixture, self.covariance_type, "labels", dtype=np.int64)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each component for each row, of shape (n_samples, n_components)."""
        with self._rows_and_mixture(X) as (rows, mixture):
            arguments = mixture, self.covariance_type, "responsibilities"
            return rows.map_blocks(block_posterior, *arguments, dtype=rows.dtype, width=len(mixture.weights))

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the log density at each row."""
        with self._rows_and_mixture(X) as (rows, mixture):
            return rows.map_blocks(block_posterior, mixture, self.covariance_type, "log_densities", dtype=np.float64)

    def _mean_score_and_count(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        with self._rows_and_mixture(X) as (rows, mixture):
            total, count = rows.with_weights(sample_weight).map_reduce(block_score, mixture, self.covariance_type)
        return float(total / count), float(count)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean log density of the rows."""
        return self._mean_score_and_count(X, sample_weight)[0]

    def _n_parameters(self) -> int:
        return n_parameters(len(self.means_), len(self.means_[0]), self.covariance_type)

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """Return the Bayesian information criterion. Lower is better."""
        mean, count = self._mean_score_and_count(X, sample_weight)
        return float(self._n_parameters() * math.log(count) - 2 * mean * count)

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Return Akaike's information criterion. Lower is better."""
        mean, count = self._mean_score_and_count(X, sample_weight)
        return float(2 * self._n_parameters() - 2 * mean * count)

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Draw rows from the mixture.

        Parameters
        ----------
        n_samples : int, default=1

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            Ordered by component.
        y : ndarray of shape (n_samples,)
            Each row's component.
        """
        check_is_fitted(self, ["weights_", "means_", "covariances_"])
        self._check_state()
        rng = check.random_generator(self.random_state)
        k, d = np.shape(self.means_)
        weights = checked_array("weights_", self.weights_, k)
        means = checked_array("means_", self.means_, k, d)
        counts = rng.multinomial(check.check_integer("n_samples", n_samples, 1), weights / weights.sum())
        covariances = checked_covariances(self, "covariances_", k, d)
        return draw_rows(counts, means, covariances, rng), np.arange(k).repeat(counts)
