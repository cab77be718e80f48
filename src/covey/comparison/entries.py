"""The entries of a comparison: from their names to estimators, the cost that ranks them, and one run of each."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn import cluster
from sklearn.base import clone

from covey.auto.arrays import ArraySample
from covey.comparison.result import Run
from covey.core import validation as check
from covey.core.rows import Matrix
from covey.core.sampling import uniform_rows
from covey.evaluation.partition import Partition
from covey.evaluation.scores import silhouette_samples
from covey.jit.blas import one_blas_thread
from covey.jit.deadline import clock
from covey.methods import build_estimator, find_method, method_of
from covey.search.objective import SEARCHES

COSTS = "auto", "squares", "judge", "silhouette"
SILHOUETTE_ROWS = 4000
_OBJECTIVE = "metric", "cost", "m", "gamma", "categorical"
SEARCH_NAMES = (*SEARCHES, "lloyd", "exact")
_ENDLESS = 10**9  # restarts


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
        cost = "squares" if has_one_k and all(map(seeks_squares, estimators)) else "judge"
    X = numbers().astype(np.float64, copy=False)
    if cost == "judge" and (measure := _judge_of(X, check.check_jobs(n_jobs))):
        return Cost("1 minus the expected agreement with the true groups", measure)
    if cost == "squares":
        return Cost("the sum of squared distances to the clusters' means", partial(_squared_error, X), True)
    picks = uniform_rows(X.shape[0], SILHOUETTE_ROWS, np.random.default_rng(0))
    metric = "cosine" if all(getattr(each, "metric", None) == "cosine" for each in estimators) else "euclidean"
    sample = X[picks]
    return Cost("1 minus the mean silhouette", lambda labels: 1 - _silhouette(sample, labels[picks], metric, n_jobs))


def _judge_of(X: Matrix, n_threads: int) -> Callable[[np.ndarray], float] | None:
    """`AutoCluster`'s. None if the rows are too few or too alike for it."""
    with one_blas_thread():
        sample = ArraySample(X, np.random.default_rng(0), 1)
        contest = sample.contest(n_threads)
    if contest is None:
        return None
    return lambda labels: 1 - contest.accuracy_of(labels[sample.places])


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


class Limit(NamedTuple):
    """One of the two is set."""

    seconds: float | None
    evaluations: int | None

    def __str__(self) -> str:
        return f"{self.seconds:g} s" if self.evaluations is None else f"{self.evaluations:,} evaluations"


def named_entries(entries: Any) -> dict[str, Any]:
    if isinstance(entries, Mapping):
        names = list(map(str, entries))
        entries = list(entries.values())
    else:
        entries = [entries] if isinstance(entries, str) or not np.iterable(entries) else list(entries)
        names = [" ".join(str(entry).split()) for entry in entries]
    if not names:
        raise ValueError("There is no method to compare.")
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{repeated[0]} is listed twice.")
    return dict(zip(names, entries, strict=True))


def split_name(name: str) -> tuple[str, str | None]:
    """The method and the search in "automata", "swarm" or "kmedians:swarm"."""
    method, _, search = (part.strip() for part in name.lower().partition(":"))
    if method in SEARCH_NAMES and not search:
        return "kmeans", method
    try:
        find_method(method)
    except ValueError as error:
        raise ValueError(f"{error} Or name a search: {', '.join(SEARCH_NAMES)}.") from None
    return method, search or None


def estimator_for(entry: Any, k: int | None, n_jobs: int | None) -> Any:
    """A name or a search object gets k. An estimator keeps its own if k is None."""
    if isinstance(entry, str):
        method, search = split_name(entry)
        count = k if find_method(method).count_parameter else None
        return build_estimator(method, count, {"search": search} if search else None, n_jobs=n_jobs)
    if isinstance(entry, type) or not (hasattr(entry, "fit_predict") or hasattr(entry, "run")):
        raise ValueError(f"Cannot compare {entry!r}: give a name, a search object or a clustering estimator.")
    if hasattr(entry, "run"):
        return build_estimator("kmeans", k, {"search": entry}, n_jobs=n_jobs)
    count_parameter = method_of(entry).count_parameter
    return _with(entry, n_jobs=n_jobs, **({count_parameter: k} if count_parameter else {}))


def _with(estimator: Any, **settings: Any) -> Any:
    """A clone with those of the settings that it has and that are not None."""
    known = estimator.get_params(deep=False)
    taken = {key: value for key, value in settings.items() if key in known and value is not None}
    return clone(estimator).set_params(**taken)


def _limited(estimator: Any, limit: Limit) -> Any:
    """A searching model that spends the whole limit in one fit."""
    estimator, search = clone(estimator).set_params(time_limit=limit.seconds), estimator.search
    if search == "lloyd" or (search == "auto" and not (isinstance(estimator.init, str) or callable(estimator.init))):
        return estimator.set_params(n_init=limit.evaluations or _ENDLESS)
    if search == "exact" and limit.evaluations == 1:  # the solution to beat, and no proof
        estimator.set_params(search=(search := "memetic"))
    if search != "exact":
        estimator._max_evaluations = limit.evaluations
    return estimator


def run_entry(estimator: Any, X: Any, limit: Limit, seed: int, cost: Cost) -> Run:
    """Measuring a cost other than the model's own is not timed."""
    if not method_of(estimator).has_search:
        return _restarted(estimator, X, limit, seed, cost)
    model = _limited(estimator, limit).set_params(random_state=seed)
    began = clock()
    labels = model.fit_predict(X)
    seconds = clock() - began
    falls = [model.history_.copy(), model.history_seconds_, model.history_evaluations_]
    if cost.measure is not None:
        if not (cost.is_squares and seeks_squares(model)):  # its history is of another cost
            falls = [each[-1:] for each in falls]
        final = np.isclose(falls[0], falls[0][-1], 1e-9, 0)
        falls[0][final] = cost.measure(labels)
    return Run(falls[0], falls[1], falls[2], seconds, model.n_evaluations_, *_counts(labels))


def _counts(labels: np.ndarray) -> tuple[int, float]:
    return len(np.unique(labels[labels >= 0])), float(np.mean(labels < 0))


def _own_cost(model: Any, X: Any) -> float | None:
    """What a user would choose among the model's fits by."""
    if hasattr(model, "inertia_"):
        return float(model.inertia_)
    return -float(model.score(X)) if hasattr(model, "score") else None


def _restarted(estimator: Any, X: Any, limit: Limit, seed: int, cost: Cost) -> Run:
    """A method without a search starts again while another fit is affordable. Each fit is one evaluation.

    It keeps the best by its own objective, as a search does. Only a method that has none is shown the common cost.
    """
    assert cost.measure is not None
    rng = np.random.default_rng(seed)
    is_random = "random_state" in estimator.get_params(deep=False)
    pursues_cost = cost.is_squares and seeks_squares(estimator)
    falls = list[tuple[float, float, int]]()
    seconds = 0.0
    n_fits = 0
    best = np.empty(0)
    most_fits = (limit.evaluations or math.inf) if is_random else 1
    while n_fits == 0 or (n_fits < most_fits and seconds + seconds / n_fits <= (limit.seconds or math.inf)):
        model = _with(estimator, random_state=int(rng.integers(2**31)))
        began = clock()
        labels = np.asarray(model.fit_predict(X))
        seconds = seconds + clock() - began
        n_fits = n_fits + 1
        if not np.array_equal(labels, best):
            own = None if pursues_cost or most_fits == 1 else _own_cost(model, X)
            merit = cost.measure(labels) if own is None else own
            if not falls or merit < falls[-1][0]:
                falls.append((merit, seconds, n_fits))
                best = labels
    if own is not None:
        falls = [(cost.measure(best), *falls[-1][1:])]
    costs, at_seconds, at_evaluations = map(np.array, zip(*falls, strict=True))
    return Run(costs, at_seconds, at_evaluations, seconds, n_fits, *_counts(best))
