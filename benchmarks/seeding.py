"""Greedy k-means++ against scikit-learn's, and the cost of the seeds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import sklearn.cluster

from benchmarks import datasets
from benchmarks.harness import Settings, duration, let_peers_rest, print_table, print_verdict, timed
from covey.lloyd.memory import MemorySource
from covey.lloyd.seeding import kmeans_plusplus


def cases(settings: Settings) -> Iterator[tuple[str, Any, int, int]]:
    """Each with a number of seeds to average over."""
    yield "photo pixels", datasets.pixels(), 64, 5
    yield "photo patches", datasets.patches(4, 4), 20, 5
    yield "letters", datasets.mssc(settings.data, "letters"), 26, 20
    yield "small Gaussian", datasets.gaussian(1000, 8), 10, 100
    yield "sparse TF-IDF", datasets.documents(10_000), 50, 3
    if not settings.quick:
        yield "photo patches", datasets.patches(8, 16, 2), 256, 1
        yield "Fashion-MNIST", datasets.fashion(), 64, 1


def run(settings: Settings) -> None:
    ratios = []

    def ours(X: Any, k: int, seed: int) -> np.ndarray:
        return kmeans_plusplus(MemorySource(X, n_threads=settings.threads), k, np.random.default_rng(seed))[0]

    def theirs(X: Any, k: int, seed: int) -> np.ndarray:
        return sklearn.cluster.kmeans_plusplus(X, k, random_state=seed)[0]

    def measure(seeder: Any, X: Any, k: int, n_seeds: int) -> tuple[float, float]:
        seeder(X[:2000], k, 0)
        let_peers_rest()
        runs = [timed(lambda seed=seed: seeder(X, k, seed)) for seed in range(n_seeds)]
        return np.median([seconds for seconds, _ in runs]), np.mean([datasets.cost(X, seeds) for _, seeds in runs])

    def rows() -> Iterator[list[Any]]:
        for name, X, k, n_seeds in cases(settings):
            (peer_seconds, peer_cost), (seconds, cost) = (measure(seeder, X, k, n_seeds) for seeder in (theirs, ours))
            ratios.append(peer_seconds / seconds)
            times = duration(peer_seconds), duration(seconds)
            yield [datasets.describe(name, X), k, *times, f"{ratios[-1]:.1f}x", f"{cost / peer_cost - 1:+.1%}"]

    print_table("k-means++ seeding", ["data", "k", "scikit-learn", "covey", "speed-up", "seed cost"], rows())
    print_verdict("Least speed-up", f"{min(ratios):.1f}x", "5x", min(ratios) >= 5)
