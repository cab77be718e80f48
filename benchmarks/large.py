"""Default fits on images: the cost of scikit-learn's ten restarts, against the time of one."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import sklearn.cluster

import covey
from benchmarks import datasets
from benchmarks.harness import Settings, duration, let_peers_rest, print_table, print_verdict, timed

N_SEEDS = 3


def cases(settings: Settings) -> Iterator[tuple[str, np.ndarray, int]]:
    for k in (10, 64) if settings.quick else (10, 64, 256):
        yield "photo pixels", datasets.pixels(), k
    for k in (10,) if settings.quick else (10, 64, 256):
        yield "Fashion-MNIST", datasets.fashion(), k


def single_runs(estimator: Any, X: np.ndarray, k: int, n_runs: int) -> tuple[np.ndarray, np.ndarray]:
    let_peers_rest()
    fits = [timed(partial(estimator(k, random_state=seed).fit, X)) for seed in range(n_runs)]
    return tuple(np.array([(seconds, datasets.cost(X, model.cluster_centers_)) for seconds, model in fits]).T)


def run(settings: Settings) -> None:
    shares, excesses = [], []

    def rows() -> Iterator[list[Any]]:
        for name, X, k in cases(settings):
            peer_times, peer_costs = single_runs(sklearn.cluster.KMeans, X, k, 10)  # n_init=10 keeps the best of these
            peer_times = peer_times[:N_SEEDS]
            covey.KMeans(k).fit(X[:20_000])
            times, costs = single_runs(covey.KMeans, X, k, N_SEEDS)
            shares.append(times.mean() / peer_times.mean())
            excesses.append(costs.mean() / peer_costs.min() - 1)
            both = duration(peer_times.mean()), duration(times.mean())
            yield [datasets.describe(name, X), k, *both, f"{1 / shares[-1]:.1f}x", f"{excesses[-1]:+.3%}"]

    columns = ["data", "k", "scikit-learn, one run", "covey", "speed-up", "cost against n_init=10"]
    print_table(f"Default fits on images, mean of {N_SEEDS} seeds", columns, rows())
    print_verdict("Least speed-up", f"{1 / max(shares):.1f}x", "2x", max(shares) <= 0.5)
    print_verdict("Highest cost", f"{max(excesses):+.3%}", "0 or below", max(excesses) <= 0)
