"""The FuzzyCMeans estimator."""

import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from covey.backends.interface import Backend
from covey.centres.estimator import DenseCentreClusterer
from covey.centres.plan import Fit, Plan
from covey.core import validation as check
from covey.core.base import Transformer, is_positive, require
from covey.core.messages import warn
from covey.fuzzy import sharded
from covey.fuzzy.model import fit_fuzzy

_MAX_M = 20  # memberships are even long before this, and their m-th powers vanish after it


def _warn_of_collapse(fit: Fit) -> Fit:
    m, _, n_collapsed = fit.details
    if n_collapsed:
        warn(
            f"{n_collapsed} of the {len(fit.centres)} centres collapsed onto another at m={m:g}, so their "
            "memberships mean nothing. Use a smaller m, such as m='auto' finds, or fewer clusters.",
            ConvergenceWarning,
        )
    return fit


class FuzzyCMeans(Transformer, DenseCentreClusterer):
    """Fuzzy c-means (Bezdek, 1981): each row belongs to every cluster to a degree, and its degrees sum to 1.

    The cost is the sum, over rows and centres, of membership to the power m times squared distance.

    Parameters
    ----------
    n_clusters : int, default=8
    m : float or "auto", default="auto"
        How soft the clusters are: near 1 they are those of k-means. "auto" is the usual 2 unless the centres would
        then slide together, as they do with many features, and otherwise the largest m that keeps them apart.
    tol : float, default=1e-6
        A refinement ends when the centres' total squared shift falls to this share of a feature's mean variance.
    init, n_init, max_iter, search, effort, time_limit, random_state, n_jobs, verbose
        As for `KMeans`. ``search="lloyd"`` alternates between memberships and centres, and does nothing more.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row's greatest membership, which is its nearest. `predict_proba` gives all memberships.
    m_ : float
        The m that was used.
    partition_coefficient_ : float
        The mean over rows of the sum of squared memberships: 1 for crisp clusters, 1 / n_clusters for none at all.
    inertia_ : float
        The cost.
    n_iter_, history_, n_evaluations_, n_evaluations_to_best_
        As for `KMeans`.

    Examples
    --------
    >>> import covey
    >>> model = covey.FuzzyCMeans(2, init=[[0], [10]]).fit([[0], [0], [10], [10]])
    >>> model.predict_proba([[0], [2.5], [5]]).round(2).tolist()
    [[1.0, 0.0], [0.9, 0.1], [0.5, 0.5]]
    """

    _streams = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        m: float | str = "auto",
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-6,
        search: Any = "auto",
        effort: float = 1.0,
        time_limit: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(n_clusters, init=init, n_init=n_init, max_iter=max_iter, tol=tol, search=search)
        self.m = m
        self.effort = effort
        self.time_limit = time_limit
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_m(self) -> float | None:
        if check.is_auto(self.m):
            return None
        if not (isinstance(self.m, numbers.Real) and 1 < float(self.m) <= _MAX_M):
            raise ValueError(f"m must be 'auto', or a number above 1 and at most {_MAX_M}, got {self.m!r}.")
        return float(self.m)

    def _fit_centres(self, X: np.ndarray, weights: np.ndarray | None, plan: Plan) -> Fit:
        return _warn_of_collapse(fit_fuzzy(X, weights, plan, self._check_m()))

    def _fit_on_backend(self, rows: Backend, plan: Plan) -> Fit:
        return _warn_of_collapse(sharded.fit_fuzzy_on(rows, plan, self._check_m()))

    def _set_attributes(self, fit: Fit) -> None:
        self.m_ = fit.details.m
        self.partition_coefficient_ = fit.details.partition_coefficient
        super()._set_attributes(fit)

    def _check_state(self) -> None:
        require("m_", is_positive(self.m_) and 1 < self.m_ <= _MAX_M)

    @contextmanager
    def _rows_to_label(self, X: Any) -> Iterator[tuple[Backend, np.ndarray]]:
        self._check_fitted()
        with self._open(X, reset=False) as rows:
            yield rows, self._centres(rows.shape[1]).astype(np.float64, copy=False)

    def predict(self, X: Any) -> np.ndarray:
        """Return the cluster of each row's greatest membership: a Dask array for Dask input."""
        with self._rows_to_label(X) as (rows, centres):
            return rows.map_blocks(sharded.block_labels, centres, self.m_, dtype=np.int32)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each row's membership of each cluster."""
        with self._rows_to_label(X) as (rows, centres):
            return rows.map_blocks(sharded.block_memberships, centres, self.m_, dtype=np.float64, width=len(centres))

    def transform(self, X: Any) -> np.ndarray:
        """Return the memberships, as features for a later step."""
        return self.predict_proba(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the cost of these rows, so that higher is better."""
        with self._rows_to_label(X) as (rows, centres):
            return -rows.with_weights(sample_weight).map_reduce(sharded.block_cost, centres, self.m_)
