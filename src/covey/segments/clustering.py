"""Running the method on a table's sample: its clusters, which of them become segments, and how stable they are."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from covey.auto.labelling import prototypes_for
from covey.centres.prototypes import Prototypes
from covey.evaluation.partition import cluster_sizes
from covey.evaluation.stability import stability
from covey.methods import METHODS, build_estimator, find_method, method_of
from covey.segments.choice import Plan
from covey.segments.matching import number_by_size
from covey.segments.places import asks_for_places, with_plain_metric
from covey.segments.space import Rows, Space

MAX_SEGMENTS = 200
STABILITY_ROWS = 2000
STABILITY_ROUNDS = 5
TWIG_SHARE = 0.01
MAX_TWIGS = 100
_EFFORT_SETTINGS = ("search", "time_limit", "effort", "verbose")


class Clustering(NamedTuple):
    """A method's result on the sample."""

    method: str
    estimator: Any
    k: int | None
    """None if the method decided it."""
    labels: np.ndarray
    means: np.ndarray | None = None
    """The clusters' means over all of the table's rows, if they are known."""
    prototypes: Prototypes | None = None
    """Set if the clusters are a candidate's from the contest, which has no estimator."""
    refit: Callable[[np.ndarray], np.ndarray] | None = None
    """Clusters some of the sample's rows, if a clone of the estimator cannot."""

    @property
    def n_found(self) -> int:
        return len(np.unique(self.labels[self.labels >= 0]))


def adopt_winner(plan: Plan, rows: Rows, n_threads: int) -> Clustering | None:
    """None if there is no winner, or if its prototypes would leave one of its clusters empty."""
    if plan.contest is None or plan.winner is None:
        return None
    entry = plan.winner.entry
    prototypes = prototypes_for(plan.contest.views[entry.view], entry.labels, n_threads)
    clustering = Clustering("auto", None, plan.k, prototypes.predict(rows.features, n_threads), prototypes=prototypes)
    return clustering if clustering.n_found == plan.k else None


def run_method(
    method: str,
    parameters: Mapping[str, Any] | None,
    space: Space,
    rows: Rows,
    usual_k: int,
    has_count: bool,
    seed: int,
    n_jobs: int | None,
) -> Clustering:
    """`has_count` is whether the user gave a number or a range. If not, some methods do without `usual_k`."""
    row = find_method(method)
    parameters = estimator_parameters(method, parameters)
    own_parameters = with_own_count(method, parameters, has_count)
    k = usual_k if own_parameters is None else None
    metric = {"metric": row.text_metric} if space.metric == "cosine" else {}
    estimator = build_estimator(method, k, own_parameters or parameters, random_state=seed, n_jobs=n_jobs, **metric)
    return Clustering(method, estimator, k, find_clusters(estimator, space.input_for(row.takes, rows), k))


def estimator_parameters(method: str, parameters: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    """What the estimator gets. The method constrained has no metric, but can be given the features of places."""
    if find_method(method) is METHODS["constrained"] and asks_for_places(parameters):
        return {name: value for name, value in (parameters or {}).items() if name != "metric"}
    return with_plain_metric(parameters)


def find_clusters(estimator: Any, X: Any, k: int | None) -> np.ndarray:
    """Fit the estimator and return its labels. A tree is cut until `k` branches are more than twigs, which get -1."""
    found = np.asarray(estimator.fit_predict(X), np.intp)
    if k is None or not method_of(estimator).is_tree:
        return found
    least = min(max(TWIG_SHARE * len(found), 3), len(found) / (4 * k))
    for count in range(k, min(k + MAX_TWIGS, len(found)) + 1):
        labels = estimator.cut(count)
        if np.count_nonzero(is_branch := np.bincount(labels) >= least) == k:
            estimator.recut(count)
            return np.where(is_branch[labels], labels, -1)
    return found


def segment_clusters(method: str, found: np.ndarray, n_labels: int) -> np.ndarray:
    """For each of the method's labels, whether it becomes a segment. If there are none, label 0 stands for all rows."""
    sizes = cluster_sizes(found, n_labels)
    if not find_method(method).has_noise and np.count_nonzero(sizes) > MAX_SEGMENTS:
        raise ValueError(
            f"The method {method} found {np.count_nonzero(sizes):,} clusters, but at most {MAX_SEGMENTS} "
            "segments can be explained. Loosen its setting, or give a number of segments."
        )
    return (sizes > 0) & (number_by_size(found, len(sizes)) < MAX_SEGMENTS) if len(sizes) else np.ones(1, bool)


def cluster_stability(
    clustering: Clustering, space: Space, rows: Rows, found: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """For each label, how well it comes back on part of the rows."""
    row = find_method(clustering.method)
    fitted = clustering.estimator
    k = clustering.k
    n_found = len(np.unique(found[found >= 0]))
    defaults = type(fitted)().get_params()
    settings = {name: defaults[name] for name in _EFFORT_SETTINGS if name in defaults}
    settings |= {name: getattr(fitted, f"{name}_") for name in row.chosen_by_size}
    if k is None:  # It would see other clusters in a much thinner sample.
        n_rows = len(found) * 9 // 10
        n_rounds = 2
    else:
        n_rows = min(len(found) * 2 // 3, max(STABILITY_ROWS, 40 * n_found))
        n_rounds = STABILITY_ROUNDS
        settings[str(row.count_parameter)] = k

    def recluster(chosen: np.ndarray) -> np.ndarray:
        # The fit on all the rows has said what is to be said. Fewer may be too few for the method's settings.
        with warnings.catch_warnings(action="ignore"), suppress(ValueError):
            if clustering.refit is not None:
                return clustering.refit(chosen)
            usual = clone(fitted).set_params(**settings)
            return find_clusters(usual, space.input_for(row.takes, rows.take(chosen)), k)
        return np.full(len(chosen), -1)

    if n_rows < max(n_found, 2):
        return np.zeros(found.max() + 1)
    return stability(found, recluster, n_rows, n_rounds, rng)


def with_own_count(method: str, parameters: Mapping[str, Any] | None, has_count: bool) -> dict[str, Any] | None:
    """The parameters with which a method decides the number of clusters, or None if it must be told one.

    `has_count` is whether the user gave a number or a range, which then outranks a radius and the like.
    """
    row = find_method(method)
    name = row.count_parameter
    given = dict(parameters or {})
    if name is None or name in given:
        return given
    is_decided = not has_count and (row.finds_count or given.get(str(row.count_setting)) is not None)
    return given | {name: None} if is_decided else None
