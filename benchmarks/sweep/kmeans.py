"""KMeans in memory: the default fit against one classic run, and fitted centres applied to new rows."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn.cluster

import covey
from benchmarks.harness import peer
from benchmarks.sweep import inputs
from benchmarks.sweep.cases import After, Case
from benchmarks.sweep.inputs import DENSE, LARGE, MEDIUM, N_GROUPS, SMALL, Input, Sample, rotation
from benchmarks.sweep.quality import centre_cost, label_cost

KINDS = [*DENSE, inputs.sparse]
ESTIMATORS = {"scikit-learn": lambda: sklearn.cluster.KMeans, "intelex": lambda: peer("sklearnex.cluster").KMeans}


def default_fit(estimator: Any, X: Any) -> np.ndarray:
    return estimator()(N_GROUPS, random_state=0).fit(X).cluster_centers_


def with_equal_centres(estimator: Any, X: Any) -> Any:
    """A model fitted on the same container, whose centres are the same in every library."""
    head = X[:SMALL]
    rows = head.toarray() if sp.issparse(head) else np.array(head)
    centres = sklearn.cluster.kmeans_plusplus(rows, N_GROUPS, random_state=0)[0]
    return estimator()(N_GROUPS, init=centres, n_init=1, max_iter=1).fit(head)


def cost_from_distances(sample: Sample, distances: np.ndarray) -> float:
    return float(np.square(distances.min(axis=1), dtype=np.float64).sum())


def in_batches(estimator: Any, X: Any) -> np.ndarray:
    model = estimator(N_GROUPS, random_state=0)
    for start in range(0, len(X), 1024):
        model.partial_fit(X[start : start + 1024])
    return model.cluster_centers_


def fit_inputs() -> Iterator[Input]:
    for kind in KINDS:
        for n_rows in (SMALL, MEDIUM, LARGE // 10 if kind in (inputs.wide, inputs.sparse) else LARGE):
            yield Input(kind, n_rows)
    for n_rows in (SMALL, MEDIUM, LARGE):
        yield Input(inputs.heavy_tails, n_rows, container="pandas")
        yield Input(inputs.integers, n_rows, container="polars")


def applying(method: Any, quality: Any) -> Iterator[Case]:
    def job(estimator: Any) -> After:
        return After(partial(with_equal_centres, estimator), lambda model, X: getattr(model, method)(X))

    others = Input(inputs.sparse, SMALL), Input(inputs.sparse, LARGE // 10), Input(inputs.wide, MEDIUM)
    for rows in (*rotation(f"KMeans {method}", [SMALL, MEDIUM, LARGE]), *others):
        peers = {name: job(estimator) for name, estimator in ESTIMATORS.items()}
        yield Case("KMeans", method, rows, job(lambda: covey.KMeans), peers, quality)


CASES = [
    *(
        Case(
            "KMeans",
            "fit",
            rows,
            partial(default_fit, lambda: covey.KMeans),
            {name: partial(default_fit, estimator) for name, estimator in ESTIMATORS.items()},
            centre_cost,
        )
        for rows in fit_inputs()
    ),
    *(
        Case(
            "KMeans, in batches",
            "fit",
            rows,
            partial(in_batches, covey.KMeans),
            {"MiniBatchKMeans": partial(in_batches, sklearn.cluster.MiniBatchKMeans)},
            centre_cost,
        )
        for rows in (Input(inputs.wide, MEDIUM), Input(inputs.sorted_rows, MEDIUM), Input(inputs.heavy_tails, LARGE))
    ),
    *applying("predict", label_cost),
    *applying("transform", cost_from_distances),
    *applying("score", lambda sample, score: -score),
]
