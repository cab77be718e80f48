"""The cost by which the entries of a comparison are ranked."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn import cluster

from covey.core import validation as check
from covey.core.rows import Matrix
from covey.core.sampling import uniform_rows
from covey.evaluation.partition import Partition
from covey.evaluation.scores import silhouette_samples
from covey.methods import method_of

COSTS = "auto", "squares", "silhouette"
SILHOUETTE_ROWS = 4000
_OBJECTIVE = "metric", "cost", "m", "gamma", "categorical"


class Cost(NamedTuple):
    name: str
    measure: Callable[[np.ndarray], float] | None  # of some labels; None is the model's own cost
    is_squares: bool = False


def choose_cost(cost: Any, estimators: list[Any], numbers: Callable[[], Matrix], n_jobs: int | None) -> Cost:
    """The entries' objective if they share one and have the same k, and otherwise one that none of them pursues."""
    if callable(cost):
        return Cost("your own", lambda labels: float(np.nan_to_num(cost(labels), nan=np.inf, posinf=np.inf)))
    if check.check_choice("cost, unless it is a function,", cost, COSTS) == "auto":
        counts = {getattr(estimator, "n_clusters", None) for estimator in estimators}
        has_one_k = len(counts) == 1 and isinstance(counts.pop(), int | np.integer)
        if has_one_k and all(
            method_of(each).has_search and _objective(each) == _objective(estimators[0]) for each in estimators
        ):
            return Cost(f"that of {type(estimators[0]).__name__}", None)
        cost = "squares" if has_one_k and all(map(seeks_squares, estimators)) else "silhouette"
    X = numbers().astype(np.float64, copy=False)
    if cost == "squares":
        return Cost("the sum of squared distances to the clusters' means", partial(_squared_error, X), True)
    picks = uniform_rows(X.shape[0], SILHOUETTE_ROWS, np.random.default_rng(0))
    metric = "cosine" if all(getattr(each, "metric", None) == "cosine" for each in estimators) else "euclidean"
    sample = X[picks]
    return Cost("1 minus the mean silhouette", lambda labels: 1 - _silhouette(sample, labels[picks], metric, n_jobs))


def _objective(estimator: Any) -> list[Any]:
    settings = estimator.get_params(deep=False)
    return [type(estimator), *(settings.get(name) for name in _OBJECTIVE)]


def seeks_squares(estimator: Any) -> bool:
    is_kmeans = isinstance(estimator, cluster.KMeans | cluster.MiniBatchKMeans | cluster.BisectingKMeans)
    return (is_kmeans or method_of(estimator).seeks_squares) and getattr(
        estimator, "metric", "euclidean"
    ) == "euclidean"


def _squared_error(X: Matrix, labels: np.ndarray) -> float:
    """About the clusters' means. A row of noise has no cluster, and is measured from the mean of all rows."""
    partition = Partition(labels)
    is_noise = labels < 0
    means = partition.means(X)
    centres = means.copy()
    centres[partition.labels[is_noise]] = np.average(means, axis=0, weights=partition.sizes)
    if sp.issparse(X):
        between = np.square(means).sum(axis=1) - np.square(means - centres).sum(axis=1)
        return max(float(X.power(2).sum() - partition.sizes @ between), 0.0)
    offsets = X - centres[partition.labels]
    return float(np.einsum("ij,ij->", offsets, offsets))


def _silhouette(X: Matrix, labels: np.ndarray, metric: str, n_jobs: int | None) -> float:
    """Noise scores 0, as does a row alone in its cluster or a lone cluster: leaving rows out earns nothing."""
    members = np.flatnonzero(labels >= 0)
    if not 1 < len(np.unique(labels[members])) < len(members):
        return 0.0
    return float(silhouette_samples(X[members], labels[members], metric=metric, n_jobs=n_jobs).sum() / len(labels))
