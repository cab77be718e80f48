"""The classifiers."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import covey
from benchmarks.sweep.cases import After, Case, python
from benchmarks.sweep.inputs import LARGE, MEDIUM, SMALL, Input, Sample, mixed, rotation, sorted_rows, wide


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
    return After(lambda X: make().fit(X[:2000], classes_of(X)[:2000]), lambda model, X: model.predict(X))


def table_perceptron() -> Any:
    columns = (StandardScaler(), ["x0", "x1", "x2", "x3"]), (OneHotEncoder(sparse_output=False), ["c1", "c2", "c3"])
    return make_pipeline(make_column_transformer(*columns), MLPClassifier((32,), early_stopping=True, random_state=0))


def table_error_rate(sample: Sample, predicted: np.ndarray) -> float:
    return float(np.mean(predicted != sample.rows["c0"].to_numpy()))


def classify_command(path: Path) -> float:
    python("-m", "covey", "classify", path, "--target", "c0", "--out", "classifier", "--quiet")
    return json.loads(Path("classifier", "summary.json").read_text(encoding="utf-8"))["accuracy"]


# What the command does: train, test, and write the labels, the model and the error curve.
CLASSIFY_SCRIPT = """
import sys, joblib, polars as pl
from matplotlib.figure import Figure
from sklearn.compose import make_column_transformer
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
table = pl.read_csv(sys.argv[1])
train, test = train_test_split(table, test_size=0.2, random_state=0)
columns = (StandardScaler(), ["x0", "x1", "x2", "x3"]), (OneHotEncoder(sparse_output=False), ["c1", "c2", "c3"])
model = make_pipeline(make_column_transformer(*columns), MLPClassifier((32,), early_stopping=True, random_state=0))
print(model.fit(train, train["c0"]).score(test, test["c0"]))
table.with_columns(predicted=pl.Series(model.predict(table).tolist())).write_csv("labels.csv")
joblib.dump(model, "model.joblib")
figure = Figure()
figure.add_subplot().plot(model[-1].loss_curve_)
figure.savefig("errors.png", dpi=150)
"""


PERCEPTRONS = {
    "MLPClassifier, L-BFGS": fitting(partial(perceptron, solver="lbfgs")),
    "MLPClassifier, early stopping": fitting(partial(perceptron, early_stopping=True)),
}
CASES = [
    *(
        Case("NetworkClassifier", "fit", rows, fitting(network), PERCEPTRONS, fitted_error_rate)
        for rows in [*rotation("NetworkClassifier fit", [SMALL, MEDIUM]), Input(sorted_rows, MEDIUM)]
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
        for rows in [*rotation("NetworkClassifier predict", [SMALL, LARGE]), Input(wide, MEDIUM)]
    ),
    *(
        Case(
            "TableClassifier",
            "fit",
            rows,
            lambda X: covey.TableClassifier().fit(X, "c0"),
            {"MLPClassifier": lambda X: table_perceptron().fit(X, X["c0"])},
            lambda sample, model: table_error_rate(sample, model.predict(sample.rows)),
        )
        for rows in [Input(mixed, SMALL, container="pandas"), Input(mixed, MEDIUM, container="polars")]
    ),
    *(
        Case(
            "TableClassifier",
            "predict",
            rows,
            After(lambda X: covey.TableClassifier().fit(X[:2000], "c0"), lambda model, X: model.predict(X)),
            {
                "MLPClassifier": After(
                    lambda X: table_perceptron().fit(X[:2000], X[:2000]["c0"]), lambda model, X: model.predict(X)
                )
            },
            table_error_rate,
        )
        for rows in [Input(mixed, SMALL, container="polars"), Input(mixed, LARGE // 4, container="pandas")]
    ),
    Case(
        "covey classify",
        "command",
        Input(mixed, MEDIUM, container="csv"),
        classify_command,
        {"a scikit-learn script": lambda path: float(python("-c", CLASSIFY_SCRIPT, path))},
        lambda sample, accuracy: 1 - accuracy,
    ),
]
