"""The ConstrainedKMeans estimator."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from covey.centres.estimator import DenseCentreClusterer, negated_cost
from covey.centres.plan import Fit, Plan
from covey.constrained.items import own_distances
from covey.constrained.limits import check_sizes
from covey.constrained.model import assign, fit_constrained
from covey.constrained.rules import Rules, check_known, check_pairs, pose
from covey.core import validation as check
from covey.core.base import Transformer, all_or_nothing
from covey.core.rows import exact_scale, largest_magnitude
from covey.distances.metric import Metric
from covey.lloyd.nearest import labels_of

MAX_CLUSTERS = 4096  # the flow keeps a cost for each pair of clusters
_SAFE_MAGNITUDES = 1e-30, 1e60


def _safe_scale(*arrays: np.ndarray) -> float:
    """A power of two that keeps the squares, and the prices made of them, within range."""
    largest = max(map(largest_magnitude, arrays))
    return 1.0 if _SAFE_MAGNITUDES[0] < largest < _SAFE_MAGNITUDES[1] else exact_scale(np.array([largest]))


def _scaled(X: np.ndarray, scale: float) -> np.ndarray:
    return X if scale == 1 else np.multiply(X, scale, dtype=np.float64)


def limited_labels(
    X: np.ndarray, centres: np.ndarray, weights: np.ndarray | None, rules: Rules, n_threads: int
) -> np.ndarray:
    """The cheapest labels for fixed centres that keep the rules."""
    scale = _safe_scale(X, centres)
    return assign(pose(_scaled(X, scale), weights, rules), _scaled(centres, scale), n_threads)[0]


class ConstrainedKMeans(Transformer, DenseCentreClusterer):
    """K-means whose clusters keep rules: sizes, capacities, links between rows, and known labels.

    `labels_` keeps every rule, or `fit` raises a `ValueError` that says why it cannot. A cluster's size is its number
    of rows, or the sum of the `loads` or else the `sample_weight` that `fit` is given.

    Parameters
    ----------
    n_clusters : int, default=8
        At most 4,096.
    size_min, size_max : float, array-like of shape (n_clusters,) or None, default=None
        The least and the greatest size, for all clusters or for each.
    balanced : bool or float, default=False
        True asks for equal sizes: numbers of rows that differ by one at most, or loads within 1% of their mean.
        A number is the share by which a size may differ from the mean, such as 0.1.
    init, n_init, max_iter, search, effort, time_limit, random_state, n_jobs, verbose
        As for `KMeans`. ``search="lloyd"`` alternates between the cheapest valid labels and their means.
    tol : float, default=1e-4
        A refinement ends when a step lowers the cost by well under this share of it.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        Under limits on the numbers of rows, with or without known labels, no valid labels cost less for these centres.
    inertia_ : float
        The weighted sum of squared distances from the rows to their own centres, which need not be the nearest.
    cluster_sizes_ : ndarray of shape (n_clusters,)
        Each cluster's size.
    size_limits_ : ndarray of shape (n_clusters, 2)
        The least and the greatest size that each could have had: 0 and infinity where there is no limit.
    n_iter_, history_, n_evaluations_, n_evaluations_to_best_
        As for `KMeans`.

    Examples
    --------
    >>> import covey
    >>> X = [[0], [1], [2], [10]]
    >>> covey.ConstrainedKMeans(2, balanced=True).fit(X, y=[0, -1, -1, -1]).labels_.tolist()
    [0, 0, 1, 1]
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        size_min: Any = None,
        size_max: Any = None,
        balanced: bool | float = False,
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
        super().__init__(
            n_clusters,
            init=init,
            n_init=n_init,
            max_iter=max_iter,
            tol=tol,
            search=search,
            effort=effort,
            time_limit=time_limit,
            random_state=random_state,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.size_min = size_min
        self.size_max = size_max
        self.balanced = balanced

    def _check_k(self) -> int:
        return check.check_integer("n_clusters", self.n_clusters, 1, MAX_CLUSTERS)

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        loads: Any = None,
        must_link: Any = None,
        cannot_link: Any = None,
    ) -> Self:
        """Find the centres, and labels that keep the rules.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The rows to cluster. They are never changed.
        y : array-like of shape (n_samples,), default=None
            The cluster that each row must be in, or -1 where that is unknown.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight counts as that many copies of the row, which stay together.
        loads : array-like of shape (n_samples,), default=None
            What each row adds to its cluster's size, such as revenue or parcels. Unlike a weight, it pulls no centre.
        must_link, cannot_link : array-like of shape (n_pairs, 2), default=None
            The numbers of rows, counting from 0, that must share a cluster, and that must not.
        """
        X = self._check_rows(X, reset=True)
        n = len(X)
        weights = check.check_weights(sample_weight, n)
        loads = weights if loads is None else check.check_weights(loads, n, "loads")

        def driver(plan: Plan) -> Fit:
            rules = Rules(
                sizes=check_sizes(self.size_min, self.size_max, self.balanced, plan.k, loads, n),
                must_link=check_pairs("must_link", must_link, n),
                cannot_link=check_pairs("cannot_link", cannot_link, n),
                known=check_known(y, n, plan.k),
            )
            self.size_limits_ = rules.sizes.bounds
            rows = _scaled(X, scale)
            return fit_constrained(pose(rows, weights, rules), rows, weights, _with_scaled_init(plan, scale))

        def set_attributes(fit: Fit) -> None:
            self._set_attributes(fit.converted(lambda cost: cost / scale / scale)._replace(centres=fit.centres / scale))
            self.cluster_sizes_ = np.bincount(fit.labels, loads, len(fit.centres))

        given = [] if isinstance(self.init, str) or callable(self.init) else [self._check_init(X, self._check_k())]
        scale = _safe_scale(X, *given)  # type: ignore[arg-type]
        return self._run_driver(driver, X, set_attributes)

    def fit_predict(self, X: Any, y: Any = None, **fit_params: Any) -> np.ndarray:
        """Call `fit`, with `y` too, and return `labels_`."""
        return self.fit(X, y, **fit_params).labels_

    def predict(self, X: Any, *, limits: bool = False, loads: Any = None) -> np.ndarray:
        """Return the number of each row's nearest centre, or with `limits` the cheapest labels that keep them.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
        limits : bool, default=False
            Whether `size_min`, `size_max` and `balanced` apply to these rows. The fitted rows do not count.
        loads : array-like of shape (n_samples,), default=None
            As for `fit`.
        """
        X, centres = self._rows_and_centres(X)
        n_threads = check.check_jobs(self.n_jobs)
        if not limits:
            if loads is not None:
                raise ValueError("loads only count against the limits. Pass limits=True, or leave them out.")
            return labels_of(X, centres, False, n_threads)
        loads = check.check_weights(loads, len(X), "loads")
        sizes = check_sizes(self.size_min, self.size_max, self.balanced, len(centres), loads, len(X))
        return limited_labels(X, centres, None, Rules(sizes), n_threads)

    def transform(self, X: Any) -> np.ndarray:
        """Return each row's Euclidean distance to each centre."""
        X, centres = self._rows_and_centres(X)
        return Metric("euclidean").between(centres, X, check.check_jobs(self.n_jobs)).T

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the cost of these rows at their nearest centres, so that higher is better."""
        X, centres = self._rows_and_centres(X)
        labels = labels_of(X, centres, False, check.check_jobs(self.n_jobs))
        return negated_cost(own_distances(X, centres, labels), sample_weight)


def _with_scaled_init(plan: Plan, scale: float) -> Plan:
    init = plan.init
    if isinstance(init, str):
        return plan
    return replace(plan, init=(lambda rng: _scaled(init(rng), scale)) if callable(init) else _scaled(init, scale))
