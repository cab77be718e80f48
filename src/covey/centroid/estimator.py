"""The CentroidClustering estimator."""

from collections.abc import Callable
from typing import Any

import numpy as np

from covey.centres.estimator import DenseCentreClusterer
from covey.centres.plan import Fit, Plan
from covey.centroid.model import fit_centroids
from covey.core import validation as check
from covey.lloyd.nearest import nearest_labels


class CentroidClustering(DenseCentreClusterer):
    """Clustering under your own cost of a set of centres.

    The search moves centres to their rows' means or medians wherever that lowers your cost. The best set is then
    improved by numerical gradients and by a small swarm, within the range of the data.

    Parameters
    ----------
    n_clusters : int, default=8
    cost : callable, optional
        ``cost(X, centres)`` returns a number to minimise, for a read-only array of all the rows and one of shape
        (n_clusters, n_features). If `fit` gets weights, so does the cost, as the keyword `sample_weight`. NaN never
        wins, and an error passes on. By default it is the sum of Euclidean distances to the nearest centres, whose
        best centres are geometric medians. That needs no gradients, and a large input is searched on a sample.
    init, n_init, max_iter, search, time_limit, random_state, n_jobs, verbose
        As for `KMeans`. The cost is called from one thread.
    tol : float, default=1e-4
        A refinement gives up a kind of move once it lowers the cost by less than this share. A stage of the search
        ends when it has not gained as much in 40 calls for each cluster, times `effort`.
    effort : float, default=1
        Multiplies the calls of the cost: at most 2,000 and 500 more for each cluster, or 300 on large data.
        Without a `cost`, it multiplies the work of the search.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest centre by Euclidean distance.
    inertia_ : float
        The cost of the returned centres.
    n_iter_, history_, n_evaluations_, n_evaluations_to_best_
        As for `KMeans`. An evaluation is one call of your cost, or without one a refined set of centres.

    Examples
    --------
    >>> import covey
    >>> from scipy.spatial.distance import cdist
    >>> def farthest(X, centres):
    ...     return cdist(X, centres).min(axis=1).max()
    >>> model = covey.CentroidClustering(2, cost=farthest, random_state=0).fit([[0], [1], [4], [20], [24]])
    >>> round(model.inertia_, 2)
    2.0
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        cost: Callable[..., float] | None = None,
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
        super().__init__(n_clusters, init=init, n_init=n_init, max_iter=max_iter, tol=tol, search=search)
        self.effort = effort
        self.time_limit = time_limit
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.cost = cost

    def _fit_centres(self, X: np.ndarray, weights: np.ndarray | None, plan: Plan) -> Fit:
        if not (self.cost is None or callable(self.cost)):
            raise ValueError(f"cost must be a function cost(X, centres), got {self.cost!r}.")
        return fit_centroids(X, weights, plan, self.cost)

    def predict(self, X: Any) -> np.ndarray:
        """Return the number of each row's nearest centre by Euclidean distance."""
        return nearest_labels(*self._rows_and_centres(X), check.check_jobs(self.n_jobs))
