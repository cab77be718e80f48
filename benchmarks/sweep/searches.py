"""The genetic, swarm and exact searches, a user's own cost or objective, and comparisons."""

from typing import Any

import numpy as np
from scipy.optimize import differential_evolution, minimize
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

import covey
from benchmarks.harness import peer
from benchmarks.sweep.cases import After, Case, python
from benchmarks.sweep.inputs import (
    LARGE,
    MEDIUM,
    N_GROUPS,
    SMALL,
    Input,
    Sample,
    blobs,
    duplicates,
    heavy_tails,
    integers,
    mixed,
    rotation,
)
from benchmarks.sweep.quality import as_given, centre_cost, label_cost


def kmeans(X: Any, n_init: int = 1, k: int = N_GROUPS) -> Any:
    return KMeans(k, n_init=n_init, random_state=0).fit(X)


def sum_of_distances(X: np.ndarray, centres: np.ndarray) -> float:
    return cdist(X, centres).min(axis=1).sum()


def mean_distance(sample: Sample, centres: np.ndarray) -> float:
    return sum_of_distances(sample.rows, centres) / len(sample.rows)


def descended(X: Any, knows_gradient: bool) -> np.ndarray:
    """What one does without covey: L-BFGS-B from the centres of k-means."""
    X, start = np.asarray(X, float), kmeans(X).cluster_centers_

    def with_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        centres = flat.reshape(start.shape)
        distances = cdist(X, centres)
        least, labels = distances.min(axis=1), distances.argmin(axis=1)
        pulls = (centres[labels] - X) / np.maximum(least, 1e-12)[:, None]
        return least.sum(), np.column_stack([np.bincount(labels, pull, len(start)) for pull in pulls.T]).ravel()

    cost = with_gradient if knows_gradient else lambda flat: sum_of_distances(X, flat.reshape(start.shape))
    return minimize(cost, start.ravel(), method="L-BFGS-B", jac=knows_gradient).x.reshape(start.shape)


def robust_line(X: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Cauchy's loss for the first column as a sum of the others, for one row of slopes or many."""
    return np.log1p(np.square(slopes @ X[:, 1:].T - X[:, 0])).mean(axis=-1)


def by_covey(X: np.ndarray, vectorized: bool) -> float:
    bounds, settings = [(-3, 3)] * (X.shape[1] - 1), {"vectorized": vectorized, "max_evaluations": 10_000}
    return covey.minimize(lambda slopes: robust_line(X, slopes), bounds, random_state=0, **settings).fun


def by_evolution(X: np.ndarray, vectorized: bool) -> float:
    """With as many evaluations."""
    bounds, settings = [(-3, 3)] * (X.shape[1] - 1), {"vectorized": vectorized, "updating": "deferred", "tol": 0}
    n_generations = 10_000 // (15 * len(bounds)) - 1
    return differential_evolution(
        lambda slopes: robust_line(X, slopes.T), bounds, maxiter=n_generations, seed=0, **settings
    ).fun


CASES = [
    *(
        Case(
            f'KMeans, search="{search}"',
            "fit",
            rows,
            lambda X, search=search: covey.KMeans(N_GROUPS, search=search, random_state=0).fit(X).cluster_centers_,
            {"scikit-learn": lambda X: kmeans(X).cluster_centers_},
            centre_cost,
        )
        for search in ("genetic", "swarm")
        for rows in rotation(search, [SMALL, MEDIUM, LARGE])
    ),
    *(
        Case(
            'KMeans, search="exact"',
            "fit",
            rows,
            lambda X: covey.KMeans(N_GROUPS, search="exact").fit(X).labels_,
            {"ckwrap": lambda X: peer("ckwrap").ckmeans(np.asarray(X, float).ravel(), N_GROUPS).labels},
            label_cost,
        )
        for rows in [Input(blobs, SMALL, 1), Input(integers, MEDIUM, 1, "polars"), Input(heavy_tails, LARGE, 1)]
    ),
    Case(
        'KMeans, search="exact"',
        "fit",
        Input(duplicates, SMALL),
        lambda X: covey.KMeans(N_GROUPS, search="exact").fit(X).labels_,
        quality=label_cost,
    ),
    *(
        Case(
            "CentroidClustering",
            "fit",
            rows,
            lambda X: covey.CentroidClustering(N_GROUPS, random_state=0).fit(X).cluster_centers_,
            {"SciPy, with the gradient": lambda X: descended(X, True)},
            mean_distance,
        )
        for rows in rotation("CentroidClustering fit", [SMALL, MEDIUM, LARGE // 10])
    ),
    *(
        Case(
            "CentroidClustering, own cost",
            "fit",
            rows,
            lambda X: covey.CentroidClustering(N_GROUPS, cost=sum_of_distances, random_state=0).fit(X).cluster_centers_,
            {"SciPy": lambda X: descended(X, False)},
            mean_distance,
        )
        for rows in [Input(heavy_tails, SMALL), Input(blobs, MEDIUM)]
    ),
    Case(
        "CentroidClustering",
        "predict",
        Input(integers, MEDIUM, container="pandas"),
        After(
            lambda X: covey.CentroidClustering(N_GROUPS, random_state=0).fit(X[:200]), lambda model, X: model.predict(X)
        ),
        {"scikit-learn's KMeans": After(lambda X: kmeans(X[:200]), lambda model, X: model.predict(X))},
        label_cost,
    ),
    *(
        Case(
            f"minimize, {'vectorised' if vectorized else 'plain'}",
            "fit",
            Input(heavy_tails, SMALL),
            lambda X, vectorized=vectorized: by_covey(X, vectorized),
            {"differential evolution": lambda X, vectorized=vectorized: by_evolution(X, vectorized)},
            as_given,
        )
        for vectorized in (False, True)
    ),
    Case(
        "compare, 30 runs of 10 evaluations",
        "fit",
        Input(heavy_tails, MEDIUM, container="pandas"),
        lambda X: covey.compare(X, ["genetic", "swarm", "lloyd"], N_GROUPS, max_evaluations=10),
    ),
    Case(
        "covey compare, 12 runs of 0.1 s",
        "command",
        Input(mixed, MEDIUM, container="parquet"),
        lambda path: python("-m", "covey", "compare", path, "--runs", 2, "--time-limit", 0.1, "--out", "comparison"),
    ),
]
