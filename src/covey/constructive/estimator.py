"""The constructive methods of Lebedev, Lebedev and Lebedeva (2016), which find their own number of clusters."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone

from covey.centres.estimator import CentreClusterer
from covey.centres.plan import Fit, Plan
from covey.constructive.driver import CONSTRUCTIONS, fit_once
from covey.core import validation as check
from covey.core.rows import Matrix
from covey.lloyd.nearest import nearest_labels


class SearchlessClusterer(CentreClusterer):
    """A model of Euclidean centres that are built once, so that the settings of a search are fixed."""

    init: Any = "k-means++"
    search = "lloyd"
    n_init = max_iter = 1
    tol = 0.0
    effort = 1.0
    time_limit = None
    verbose = 0

    def _check_k(self) -> int:
        return 1 if self.n_clusters is None else super()._check_k()

    def predict(self, X: Any) -> np.ndarray:
        """Return the number of each row's nearest centre."""
        self._check_fitted()
        X = self._check_rows(X, reset=False)
        return nearest_labels(X, self._centres(X.shape[1]), check.check_jobs(self.n_jobs))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class _Construction(SearchlessClusterer):
    _method: ClassVar[str]
    _setting: ClassVar[str]

    def _fit_centres(self, X: Matrix, weights: np.ndarray | None, plan: Plan) -> Fit:
        k = None if self.n_clusters is None else plan.k
        rng = None if self.random_state is None else plan.rng
        value = getattr(self, self._setting)
        settings = () if value is None else (check.check_number(self._setting, value),)
        construct = CONSTRUCTIONS[self._method]
        return fit_once(X, weights, k, plan.n_threads, lambda source: (construct(source, k, rng, *settings), 1))

    def __call__(self, X: Any, n_clusters: int, random_state: Any = None) -> np.ndarray:
        """Return starting centres, so that this object, with its settings, can be another model's `init`."""
        seed = random_state if self.random_state is None else self.random_state
        return clone(self).set_params(n_clusters=n_clusters, random_state=seed).fit(X).cluster_centers_


class ThresholdClustering(_Construction):
    """One sweep over the rows: a row that is farther than a threshold from every centre so far becomes a centre.

    The paper labels each row as it passes. Here rows go to the nearest of all the centres, so that `predict` agrees.

    Parameters
    ----------
    threshold : float or None, default=None
        A Euclidean distance. None takes the rows' root mean square distance from their mean, or more if most rows
        would be alone. With `n_clusters`, None seeks a threshold that gives two to four times that many centres,
        on a sample of a large input, and adds centres at a smaller one if outliers have taken most of them.
    n_clusters : int or None, default=None
        If given, clusters are merged by Ward's rule, or the farthest rows added, until there are this many.
    random_state : int, Generator, RandomState or None, default=None
        None takes the rows in their own order. A seed shuffles them.
    n_jobs : int or None, default=None
        Threads. None means every usable core.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_clusters_
        As in `KMeans`.

    Examples
    --------
    >>> import covey
    >>> covey.ThresholdClustering(2).fit_predict([[0], [1], [9], [10]]).tolist()
    [0, 0, 1, 1]
    """

    _method = _setting = "threshold"

    def __init__(
        self,
        threshold: float | None = None,
        *,
        n_clusters: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.threshold = threshold
        self.n_clusters = n_clusters
        self.random_state = random_state
        self.n_jobs = n_jobs


class Forel(_Construction):
    """Zagoruiko's FOREL: a sphere moves to the mean of its rows until it rests, takes them away, and the next starts.

    In the end each row goes to the nearest sphere's centre, so that `predict` agrees.

    Parameters
    ----------
    radius : float or None, default=None
        None derives it from the data, as `ThresholdClustering` does its threshold.
    n_clusters : int or None, default=None
        If given, clusters are merged by Ward's rule, or the farthest rows added, until there are this many.
    random_state : int, Generator, RandomState or None, default=None
        None starts each sphere at the first row that remains, and a seed at a random one.
    n_jobs : int or None, default=None
        Threads. None means every usable core.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_clusters_
        As in `KMeans`.
    """

    _method = "forel"
    _setting = "radius"

    def __init__(
        self,
        radius: float | None = None,
        *,
        n_clusters: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.radius = radius
        self.n_clusters = n_clusters
        self.random_state = random_state
        self.n_jobs = n_jobs


class MaximinClustering(_Construction):
    """The row that is farthest from every centre so far becomes the next, while it is far enough.

    Parameters
    ----------
    n_clusters : int or None, default=None
        If given, centres are added until there are this many, whatever `fraction` is.
    fraction : float, default=0.5
        A new centre must be this fraction of the mean distance between centres away from the nearest.
    random_state : int, Generator, RandomState or None, default=None
        None makes the first row the first centre, and a seed a random row.
    n_jobs : int or None, default=None
        Threads. None means every usable core.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_clusters_
        As in `KMeans`. The centres are rows.
    """

    _method = "maximin"
    _setting = "fraction"

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        fraction: float = 0.5,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.fraction = fraction
        self.random_state = random_state
        self.n_jobs = n_jobs


class FarthestPairClustering(_Construction):
    """Clusters grow one at a time, each from an end of the farthest pair that remains, by taking the nearest outsider.

    The paper lets that outsider in only if it is "significantly" farther from the other outsiders than from the
    cluster, which would end most clusters at their first row. Here it joins unless the reverse holds. As in the paper,
    rows then go to the nearest of the clusters' means. Over 4,000 rows, the clusters grow on a sample of that size.

    Parameters
    ----------
    n_clusters : int or None, default=None
        If given, `ratio` is lowered until there are twice this many clusters and none holds far more than its share of
        the rows, and they are merged by Ward's rule. The sample then has 200 rows, and 50 more for each cluster.
    ratio : float, default=3
        A cluster ends at an outsider whose distance to it is this many times both its distance to the next outsider
        and the upper quartile of the distances between nearest neighbours.
    random_state : int, Generator, RandomState or None, default=None
        Draws the sample. None takes the same one each time.
    n_jobs : int or None, default=None
        Threads. None means every usable core.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_clusters_
        As in `KMeans`.
    """

    _method = "farthest-pair"
    _setting = "ratio"

    def __init__(
        self, n_clusters: int | None = None, *, ratio: float = 3.0, random_state: Any = None, n_jobs: int | None = None
    ) -> None:
        self.n_clusters = n_clusters
        self.ratio = ratio
        self.random_state = random_state
        self.n_jobs = n_jobs
