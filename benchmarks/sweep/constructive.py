"""The automata and the constructive methods. No library has them, so their peers are the nearest in kind."""

from typing import Any

import numpy as np
from sklearn.cluster import Birch, KMeans, MeanShift

import covey
from benchmarks.sweep.cases import After, Case
from benchmarks.sweep.inputs import LARGE, MEDIUM, N_GROUPS, SMALL, Input, blobs, rotation, sorted_rows, sparse
from benchmarks.sweep.quality import centre_cost, disagreement, label_cost
from benchmarks.sweep.soft import few

METHODS = ["AutomataClustering", "ThresholdClustering", "MaximinClustering", "FarthestPairClustering", "Forel"]
RADIUS = 7.0  # a group's rows lie about 4 apart, and the groups about 16


def fitted(name: str, X: Any) -> Any:
    return getattr(covey, name)(n_clusters=N_GROUPS, random_state=0).fit(X)


def kmeans(X: Any) -> Any:
    return KMeans(N_GROUPS, random_state=0).fit(X)


def predict(model: Any, X: Any) -> np.ndarray:
    return model.predict(X)


CASES = [
    *(
        Case(
            name,
            "fit",
            rows,
            lambda X, name=name: fitted(name, X).cluster_centers_,
            {"scikit-learn's KMeans": lambda X: kmeans(X).cluster_centers_},
            centre_cost,
        )
        for name in METHODS
        for rows in [*rotation(f"{name} fit", [SMALL, MEDIUM, LARGE]), Input(sparse, MEDIUM)]
    ),
    *(
        Case(
            name,
            "predict",
            rows,
            After(lambda X, name=name: fitted(name, few(X)), predict),
            {"scikit-learn's KMeans": After(lambda X: kmeans(few(X)), predict)},
            label_cost,
        )
        for name, size in zip(METHODS, [LARGE, SMALL, MEDIUM, SMALL, MEDIUM], strict=True)
        for rows in rotation(f"{name} predict", [size])
    ),
    Case(
        "ThresholdClustering, by distance",
        "fit",
        Input(sorted_rows, MEDIUM),
        lambda X: covey.ThresholdClustering(RADIUS).fit_predict(X),
        {"Birch": lambda X: Birch(threshold=RADIUS / 2, n_clusters=None).fit_predict(X)},
        disagreement,
    ),
    Case(
        "Forel, by radius",
        "fit",
        Input(blobs, MEDIUM, container="pandas"),
        lambda X: covey.Forel(RADIUS).fit_predict(X),
        {"MeanShift": lambda X: MeanShift(bandwidth=RADIUS, bin_seeding=True, min_bin_freq=100).fit_predict(X)},
        disagreement,
    ),
]
