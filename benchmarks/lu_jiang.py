"""The experiment of Lü and Jiang: back-propagation from weights found by GA-PSO, GA or PSO, or drawn at random."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.stats import ttest_rel
from sklearn.datasets import load_digits, load_wine
from sklearn.model_selection import train_test_split

import covey
from benchmarks.harness import Settings, print_table, print_verdict

METHODS = {"GA-PSO-BP": "ga-pso", "GA-BP": "ga", "PSO-BP": "pso", "plain BP": "random"}
N_HIDDEN = 12


def products() -> tuple[np.ndarray, np.ndarray]:
    """Fifty made-up goods in each of six classes: size, style, colour, quantity, wholesale price and retail price."""
    rng, y = np.random.default_rng(2022), np.arange(6).repeat(50)

    def amount(typical: float, spread: float) -> np.ndarray:
        return typical * np.exp(rng.normal(0, 2 * spread, 6)[y] + rng.normal(0, spread, len(y)))

    def code(n_kinds: int) -> np.ndarray:
        return np.where(rng.random(len(y)) < 0.6, rng.integers(n_kinds, size=6)[y], rng.integers(n_kinds, size=len(y)))

    wholesale = amount(40, 0.35)
    return np.c_[amount(30, 0.3), code(5), code(8), amount(200, 0.5).round(), wholesale, wholesale * amount(2, 0.1)], y


def one_run(X: np.ndarray, y: np.ndarray, init: str, seed: int) -> tuple[float, float]:
    """The test accuracy in percent, and the test error after one epoch."""
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.4, stratify=y, random_state=seed)
    model = covey.NetworkClassifier(N_HIDDEN, init=init, random_state=seed).fit(X, y, X_test=X_test, y_test=y_test)
    return 100 * model.score(X_test, y_test), model.test_errors_[0]


def run(settings: Settings) -> None:
    n_runs, wins = 20 if settings.quick else 100, []
    sets = {"products": products(), "wine": load_wine(return_X_y=True), "digits": load_digits(return_X_y=True)}

    def rows() -> Iterator[list[Any]]:
        for name, (X, y) in sets.items():
            results = {m: np.array([one_run(X, y, init, s) for s in range(n_runs)]).T for m, init in METHODS.items()}
            hybrid = results["GA-PSO-BP"][0]
            for method, (accuracy, first_error) in results.items():
                p = None if method == "GA-PSO-BP" else ttest_rel(hybrid, accuracy, alternative="greater").pvalue
                if method in ("GA-BP", "PSO-BP"):
                    wins.append(p < 0.05)
                figures = (
                    f"{accuracy.mean():.2f} ± {accuracy.std(ddof=1) / n_runs**0.5:.2f}",
                    f"{first_error.mean():.3f}",
                )
                yield [name, method, *figures, "" if p is None else f"{p:.2f}"]

    columns = ["data", "method", "test accuracy, %", "test error after one epoch", "p that GA-PSO-BP is no better"]
    print_table(f"Lü and Jiang: {N_HIDDEN} hidden units, {n_runs} splits of 60% and 40%", columns, rows())
    print_verdict(
        "GA-PSO-BP beats GA-BP or PSO-BP, at p < 0.05", f"{sum(wins)} of {len(wins)} times", "always", all(wins)
    )
