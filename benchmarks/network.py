"""NetworkClassifier against scikit-learn's MLPClassifier of the same size, trained to convergence."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.datasets import load_digits, load_wine
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

import covey
from benchmarks.harness import Settings, duration, let_peers_rest, print_table, print_verdict, timed

TARGETS = {"random": 5, "ga-pso": 2}


def german_credit(settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    *columns, y = np.loadtxt(settings.data / "tables" / "german_credit.csv", str, delimiter=",").T
    blocks = [
        column.astype(float) if column[0].isdigit() else column[:, None] == np.unique(column) for column in columns
    ]
    return np.column_stack(blocks), y.astype(int)


def measure(make: Callable[..., Any], X: np.ndarray, y: np.ndarray, n_splits: int) -> tuple[float, float]:
    """The mean test accuracy in percent, and the mean seconds of a fit. Both sides get standardised columns."""
    let_peers_rest()
    results = []
    for seed in range(n_splits):
        train, test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=seed)
        scaler = StandardScaler().fit(train)
        seconds, model = timed(partial(make(random_state=seed).fit, scaler.transform(train), y_train))
        results.append((100 * model.score(scaler.transform(test), y_test), seconds))
    return tuple(np.mean(results, axis=0))


def run(settings: Settings) -> None:
    sets = {"wine": load_wine(return_X_y=True), "digits": load_digits(return_X_y=True)}
    sets["german_credit"] = german_credit(settings)
    covey.NetworkClassifier().fit(*sets["wine"])
    outcomes: dict[str, list[tuple[float, float]]] = {init: [] for init in TARGETS}

    def rows() -> Iterator[list[Any]]:
        for name, (X, y) in sets.items():
            for n_hidden in (32,) if settings.quick else (12, 32, 100):
                mlp = partial(MLPClassifier, (n_hidden,), max_iter=5000)
                results = [measure(partial(mlp, solver=solver), X, y, 10) for solver in ("adam", "lbfgs")]
                for init in TARGETS:
                    results.append(measure(partial(covey.NetworkClassifier, n_hidden, init=init), X, y, 10))
                    outcomes[init].append((results[-1][0] - results[0][0], results[0][1] / results[-1][1]))
                yield [name, n_hidden, *(f"{accuracy:.1f}%, {duration(seconds)}" for accuracy, seconds in results)]

    columns = ["data", "hidden units", "MLPClassifier", "MLPClassifier, lbfgs", *(f"covey, {init}" for init in TARGETS)]
    print_table("Networks: mean test accuracy and time over 10 splits", columns, rows())
    for init, target in TARGETS.items():
        lead, speed_up = np.min(outcomes[init], axis=0)
        print_verdict(f"Least lead of {init} over MLPClassifier", f"{lead:+.2f} points", "-0.5", lead >= -0.5)
        print_verdict(f"Least speed-up of {init}", f"{speed_up:.1f}x", f"{target}x", speed_up >= target)
