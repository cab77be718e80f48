"""The classifiers."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import covey
from benchmarks.sweep.cases import After, Case
from benchmarks.sweep.inputs import LARGE, MEDIUM, SMALL, Sample, rotation


def classes_of(X: Any) -> np.ndarray:
    """Four classes with curved borders, from the first three columns."""
    a, b, c = (column - np.median(column) for column in np.asarray(X)[:, :3].T)
    return 2 * (a * b > 0) + (c > np.abs(a) - np.median(np.abs(a)))


def error_rate(sample: Sample, predicted: np.ndarray) -> float:
    return float(np.mean(predicted != classes_of(sample.rows)))


def fitted_error_rate(sample: Sample, model: Any) -> float:
    return error_rate(sample, model.predict(sample.rows))


def network() -> Any:
    return covey.NetworkClassifier(32, random_state=0)


def perceptron(**settings: Any) -> Any:
    return make_pipeline(StandardScaler(), MLPClassifier((32,), max_iter=2000, random_state=0, **settings))


def fitting(make: Any) -> After:
    return After(classes_of, lambda y, X: make().fit(X, y))


def predicting(make: Any) -> After:
    return After(lambda X: make().fit(X[::1000], classes_of(X)[::1000]), lambda model, X: model.predict(X))


CASES = [
    *(
        Case(
            "NetworkClassifier",
            "fit",
            rows,
            fitting(network),
            {"MLPClassifier": fitting(perceptron), "lbfgs": fitting(partial(perceptron, solver="lbfgs"))},
            fitted_error_rate,
        )
        for rows in rotation("NetworkClassifier fit", [SMALL, MEDIUM])
    ),
    *(
        Case(
            "NetworkClassifier",
            "predict",
            rows,
            predicting(network),
            {"MLPClassifier": predicting(perceptron)},
            error_rate,
        )
        for rows in rotation("NetworkClassifier predict", [LARGE])
    ),
]
