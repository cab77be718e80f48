"""The KMedians estimator."""

from typing import Any

import numpy as np

from covey.centres.estimator import DenseCentreClusterer, negated_cost
from covey.centres.plan import Fit, Plan
from covey.core import validation as check
from covey.core.base import Transformer
from covey.distances.metric import Metric
from covey.kmedians.model import assign, fit_kmedians


class KMedians(Transformer, DenseCentreClusterer):
    """K-medians clustering: the least sum of Manhattan distances. Outliers pull its centres far less than means.

    Parameters
    ----------
    n_clusters, init, n_init, max_iter, search, effort, time_limit, random_state, n_jobs, verbose
        As for `KMeans`. ``search="lloyd"`` alternates between labels and medians, and does nothing more.
    tol : float, default=1e-4
        A refinement ends when the centres' total squared shift falls to this share of the squared spread, which is
        the features' mean interquartile range.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        Each cluster's median of each feature.
    inertia_ : float
        The weighted sum of Manhattan distances to the nearest centres.
    labels_, n_iter_, history_, n_evaluations_, n_evaluations_to_best_
        As for `KMeans`.

    Examples
    --------
    >>> import covey
    >>> covey.KMedians(1).fit([[0], [1], [100]]).cluster_centers_
    array([[1.]])
    """

    def _fit_centres(self, X: np.ndarray, weights: np.ndarray | None, plan: Plan) -> Fit:
        return fit_kmedians(X, weights, plan)

    def predict(self, X: Any) -> np.ndarray:
        """Return the number of each row's nearest centre by Manhattan distance."""
        return assign(*self._rows_and_centres(X), check.check_jobs(self.n_jobs)).labels

    def transform(self, X: Any) -> np.ndarray:
        """Return each row's Manhattan distance to each centre."""
        X, centres = self._rows_and_centres(X)
        return Metric("manhattan").between(centres, X, check.check_jobs(self.n_jobs)).T

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the cost of these rows, so that higher is better."""
        return negated_cost(assign(*self._rows_and_centres(X), check.check_jobs(self.n_jobs)).distances, sample_weight)
