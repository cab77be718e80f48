"""Choosing k on labelled sets and on single clouds, and the speed of silhouettes."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics

import covey
from benchmarks import datasets
from benchmarks.harness import Settings, best_time, duration, print_table, print_verdict, timed

LABELLED = "s1", "s2", "s4", "a1", "a3", "d31", "unbalance", "birch1"
OVERLAPPING = "g2mg_128_50"  # reported, but outside the target
CLOUDS = "uniform", "normal", "lognormal"


def labelled(settings: Settings) -> None:
    seeds, exact = range(2 if settings.quick else 10), {}

    def rows() -> Iterator[list[Any]]:
        for name in (*LABELLED, OVERLAPPING):
            table = np.loadtxt(settings.data / "labelled" / f"{name}.csv.gz", delimiter=",", skiprows=1)
            X, k = np.ascontiguousarray(table[:, :-1]), len(np.unique(table[:, -1]))
            runs = [timed(partial(covey.KMeans("auto", random_state=seed).fit, X)) for seed in seeds]
            found = [model.n_clusters_ for _, model in runs]
            exact[name], seconds = found.count(k), np.median([seconds for seconds, _ in runs])
            yield [
                datasets.describe(name, X),
                k,
                sorted(set(found)),
                f"{exact[name]} of {len(seeds)}",
                duration(seconds),
            ]

    print_table('KMeans("auto")', ["data", "true k", "found", "exact", "time"], rows())
    hits, total = sum(exact[name] for name in LABELLED), len(LABELLED) * len(seeds)
    print_verdict(f"Exact k, without {OVERLAPPING}", f"{hits} of {total}", "all", hits == total)


def clouds(settings: Settings) -> None:
    shapes = list(itertools.product((60, 200, 2000, 20_000), (1, 2, 5, 20, 100), range(1 if settings.quick else 3)))
    rng, answers = np.random.default_rng(4), []

    def rows() -> Iterator[list[Any]]:
        for cloud in CLOUDS:
            found = [covey.choose_k(getattr(rng, cloud)(size=(n, d)), random_state=seed).k for n, d, seed in shapes]
            answers.extend(found)
            yield [cloud, f"{found.count(1)} of {len(found)}"]

    print_table("Single clouds of 60 to 20,000 rows in 1 to 100 dimensions", ["cloud", "k = 1"], rows())
    share = answers.count(1) / len(answers)
    print_verdict("No clusters found", f"{share:.1%}", "95%", share >= 0.95)


def silhouettes(settings: Settings) -> None:
    letters, ratios = datasets.mssc(settings.data, "letters"), []
    cases = [("letters", letters, "euclidean"), ("letters", letters, "manhattan"), ("letters", letters, "cosine")]
    cases += [("small Gaussian", datasets.gaussian(1000, 8), "euclidean")]
    cases += [("photo patches", datasets.patches(8, 16, 25), "euclidean")]
    cases += [("sparse TF-IDF", datasets.documents(4000), metric) for metric in ("euclidean", "cosine")]

    def rows() -> Iterator[list[Any]]:
        for name, X, metric in cases[: 1 if settings.quick else None]:
            labels = covey.KMeans(26, search="lloyd", random_state=0).fit_predict(X)
            peer_seconds, expected = best_time(partial(metrics.silhouette_score, X, labels, metric=metric), 0.5, 1)
            seconds, value = best_time(partial(covey.silhouette_score, X, labels, metric=metric), 0.5)
            ratios.append(peer_seconds / seconds)
            times = duration(peer_seconds), duration(seconds)
            yield [datasets.describe(name, X), metric, *times, f"{ratios[-1]:,.1f}x", f"{abs(value - expected):.0e}"]

    print_table(
        "Silhouette, 26 clusters", ["data", "metric", "scikit-learn", "covey", "speed-up", "difference"], rows()
    )
    print_verdict("Letters, Euclidean", f"{ratios[0]:.1f}x", "10x", ratios[0] >= 10)


def run(settings: Settings) -> None:
    labelled(settings)
    clouds(settings)
    silhouettes(settings)
