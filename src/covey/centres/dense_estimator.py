"""The constructor and checks of the centre estimators that take dense rows only."""

from typing import Any

import numpy as np

from covey.centres.driver import check_magnitude
from covey.centres.estimator import CentreClusterer
from covey.core import validation as check


class DenseCentreClusterer(CentreClusterer):
    def __init__(
        self,
        n_clusters: int = 8,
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

    def _check_rows(self, X: Any, reset: bool) -> np.ndarray:
        X = check.check_rows(self, X, reset, accept_sparse=False)
        check_magnitude(X)
        return X

    def _rows_and_centres(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        self._check_fitted()
        X = self._check_rows(X, reset=False)
        return X, self._centres(X.shape[1]).astype(np.float64, copy=False)
