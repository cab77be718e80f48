"""Lebedev, Lebedev and Lebedeva's experiment: single runs on up to 1,000 rows with a planted optimum.

The paper gives neither its instances nor its rivals' settings. Here the groups are Gaussian, of unequal size and
spread, and far enough apart that no search tried finds a lower cost than theirs, which each run checks.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import sklearn.cluster

import covey
from benchmarks import datasets
from benchmarks.harness import Settings, duration, print_table, print_verdict, timed

SHAPES = [(100, 2, 4), (250, 2, 8), (500, 2, 12), (500, 5, 10), (1000, 2, 20), (1000, 3, 30), (1000, 10, 15)]
_LEAST_GAP = 8  # between centres, in the largest standard deviation of a feature
_SAME_COST = 1e-6

AUTOMATA = "automata"
RIVALS = "k-means, random rows", "k-means, greedy k-means++"
METHODS: dict[str, Callable[..., Any]] = {
    AUTOMATA: covey.AutomataClustering,
    "automata, no refinement": partial(covey.AutomataClustering, refine=False),
    "automata, annealing": partial(covey.AutomataClustering, annealing=True),
    "automata, sums": partial(covey.AutomataClustering, linkage="sums"),
    "automata, from maximin": partial(covey.AutomataClustering, init="maximin"),
    "automata, from random rows": partial(covey.AutomataClustering, init="random"),
    "automata, sums, thresholds 0.9 and 1.1, from maximin": partial(
        covey.AutomataClustering, linkage="sums", thresholds=(0.9, 1.1), init="maximin"
    ),
    # No ratio passes these thresholds, so every cluster is peeled off as its start gave it.
    "peeling with the automata idle": partial(covey.AutomataClustering, thresholds=(1e200, 2e200)),
    RIVALS[0]: partial(sklearn.cluster.KMeans, init="random", n_init=1),
    RIVALS[1]: partial(sklearn.cluster.KMeans, n_init=1),
    "covey.KMeans": covey.KMeans,
}


def planted(n: int, d: int, k: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Rows, and the means of the k groups that they were drawn from."""
    centres, side = np.empty((0, d)), 1.6 * _LEAST_GAP * k ** (1 / d)
    while len(centres) < k:
        centre = rng.uniform(0, side, d)
        if (np.linalg.norm(centres - centre, axis=1) >= _LEAST_GAP).all():
            centres = np.vstack([centres, centre])
    shares = rng.uniform(1, 3, k)
    labels = rng.permutation(np.searchsorted(shares.cumsum() / shares.sum(), np.arange(n) / n))
    X = centres[labels] + rng.normal(size=(n, d)) * rng.uniform(0.6, 1, k)[labels, None]
    return X, np.array([X[labels == group].mean(axis=0) for group in range(k)])


def single_runs(n_runs: int) -> dict[str, np.ndarray]:
    """For each method, a (runs, 2) array of its cost over the planted one, and its time."""
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in METHODS}
    instances = [planted(*shape, np.random.default_rng(number)) for number, shape in enumerate(SHAPES)]
    for name, method in METHODS.items():
        method(8).fit(instances[-1][0])  # loads its code
        for X, means in instances:
            for seed in range(n_runs):
                seconds, model = timed(partial(method(len(means), random_state=seed).fit, X))
                results[name].append((datasets.cost(X, model.cluster_centers_) / datasets.cost(X, means), seconds))
        if min(results[name])[0] < 1 - _SAME_COST:
            raise SystemExit(f"{name} beat a planted solution, so that was no optimum.")
    return {name: np.array(runs) for name, runs in results.items()}


def run(settings: Settings) -> None:
    n_runs = 10 if settings.quick else 30
    results = single_runs(n_runs)
    hits = {name: float((runs[:, 0] <= 1 + _SAME_COST).mean()) for name, runs in results.items()}

    def rows() -> Iterator[list[str]]:
        for name, runs in results.items():
            yield [name, f"{hits[name]:.0%}", f"{runs[:, 0].mean() - 1:+.1%}", duration(runs[:, 1].mean())]

    columns = ["method", "runs at the optimum", "mean cost above it", "mean time"]
    print_table(f"Lebedev: {len(SHAPES)} planted instances, {n_runs} runs each", columns, rows())
    print_verdict("Automata runs at the optimum", f"{hits[AUTOMATA]:.0%}", "the paper's 90%", hits[AUTOMATA] >= 0.9)
    for rival in *RIVALS, "covey.KMeans":
        saving = 1 - (results[AUTOMATA][:, 0] / results[rival][:, 0]).mean()
        print_verdict(f"Cost saved against {rival}", f"{saving:.1%}", "the paper's 6%", saving >= 0.06)
