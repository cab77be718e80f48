"""How near KMeans comes to the best costs on record, and how soon."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import sklearn.cluster

import covey
from benchmarks import datasets
from benchmarks.datasets import Pair
from benchmarks.harness import Settings, duration, let_peers_rest, peer, print_table, print_verdict, timed

CLOSE = 1e-4


def chosen_pairs(settings: Settings) -> list[Pair]:
    return datasets.mssc_pairs(settings.data)[:: 6 if settings.quick else 1]


def gap(pair: Pair, centres: np.ndarray) -> float:
    return max(datasets.cost(pair.X, centres) / pair.record - 1, 0)


def times_and_gaps(estimator: Callable[..., Any], pairs: list[Pair], n_seeds: int) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's mean time and mean gap."""
    let_peers_rest()
    fits = [
        (pair, *timed(partial(estimator(pair.k, random_state=seed).fit, pair.X)))
        for pair in pairs
        for seed in range(n_seeds)
    ]
    results = np.array([(seconds, gap(pair, model.cluster_centers_)) for pair, seconds, model in fits])
    return tuple(results.reshape(len(pairs), n_seeds, 2).mean(axis=1).T)


def default_fits(settings: Settings) -> None:
    pairs = chosen_pairs(settings)
    times_and_gaps(covey.KMeans, pairs, 1)  # loads the compiled code
    results = {
        "scikit-learn": times_and_gaps(sklearn.cluster.KMeans, pairs, 3),
        "scikit-learn, n_init=10 (one seed)": times_and_gaps(partial(sklearn.cluster.KMeans, n_init=10), pairs, 1),
        "covey": times_and_gaps(covey.KMeans, pairs, 3),
    }
    rows = [
        [name, f"{gaps.mean():.2%}", f"{gaps.max():.2%}", duration(times.sum())]
        for name, (times, gaps) in results.items()
    ]
    print_table(f"Default fits on {len(pairs)} pairs, 3 seeds", ["method", "mean gap", "worst", "total time"], rows)
    (times, gaps), peer_times = results["covey"], results["scikit-learn"][0]
    print_verdict("Mean gap", f"{gaps.mean():.2%}", "0.2%", gaps.mean() <= 0.002)
    share = times.sum() / peer_times.sum()
    print_verdict("Share of scikit-learn's time", f"{share:.2f}", "0.5", share <= 0.5)
    shares = times / np.maximum(peer_times, 0.02)
    worst = pairs[shares.argmax()]
    what = f"Slowest pair ({worst.name}, k = {worst.k}) against scikit-learn's time or 20 ms"
    print_verdict(what, f"{shares.max():.2f}", "1", shares.max() <= 1)


def fit_until(goal: float, pair: Pair, **options: Any) -> tuple[float, np.ndarray]:
    """Time a fit that is interrupted, as by Ctrl-C, once it holds a cost of `goal`. Its best never gets worse."""

    def watch(share: float, cost: float) -> None:
        if cost <= goal:
            raise KeyboardInterrupt

    class Watched(covey.KMeans):
        def _plan(self, X: Any, progress: Any) -> Any:
            return replace(super()._plan(X, progress), progress=watch)

    def fit() -> None:
        with contextlib.suppress(KeyboardInterrupt):
            model.fit(pair.X)

    model = Watched(pair.k, **options)
    return timed(fit)[0], model.cluster_centers_


def ten_seconds(settings: Settings) -> None:
    pairs = chosen_pairs(settings)
    fits = [fit_until(pair.record * (1 + CLOSE), pair, time_limit=10, random_state=0) for pair in pairs]
    results = [(gap(pair, centres), seconds, pair) for pair, (seconds, centres) in zip(pairs, fits, strict=True)]
    slowest = sorted(results, key=lambda result: -result[1])[:5]
    rows = [[pair.name, pair.k, duration(seconds), f"{found:.3%}"] for found, seconds, pair in slowest]
    print_table(
        "time_limit=10: the five pairs that take longest to come within 0.01%", ["data", "k", "time", "gap"], rows
    )
    n_close = sum(found <= CLOSE for found, _, _ in results)
    print_verdict("Pairs within 0.01%", f"{n_close} of {len(pairs)}", "all", n_close == len(pairs))


def time_to_cost(goal: float, pair: Pair, patience: float) -> float:
    """The total time of fits at efforts 1, 2, 4... until one reaches the goal."""
    total, attempt = 0.0, 0
    while total < patience:
        seconds, centres = fit_until(goal, pair, effort=2**attempt, random_state=attempt)
        total, attempt = total + seconds, attempt + 1
        if datasets.cost(pair.X, centres) <= goal:
            return total
    return np.inf


def time_to_bkmeans(settings: Settings) -> None:
    pairs = [pair for pair in chosen_pairs(settings) if pair.k >= 10]
    fits = [timed(partial(peer("bkmeans").BKMeans(pair.k, random_state=0).fit, pair.X)) for pair in pairs]
    goals = [
        datasets.cost(pair.X, model.cluster_centers_) * (1 + 1e-9) for pair, (_, model) in zip(pairs, fits, strict=True)
    ]
    let_peers_rest()
    ratios = [
        seconds / time_to_cost(goal, pair, seconds) for pair, (seconds, _), goal in zip(pairs, fits, goals, strict=True)
    ]
    quartiles = np.quantile(ratios, [0, 0.25, 0.5, 0.75])
    title = f"Time to the cost of bkmeans' default fit, {len(pairs)} pairs with k >= 10"
    print_table(
        title, ["least speed-up", "lower quartile", "median", "upper quartile"], [[f"{q:.1f}x" for q in quartiles]]
    )
    print_verdict("Median speed-up", f"{quartiles[2]:.0f}x", "20x", quartiles[2] >= 20)


def run(settings: Settings) -> None:
    default_fits(settings)
    ten_seconds(settings)
    time_to_bkmeans(settings)
