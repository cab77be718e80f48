"""`search="exact"`: proofs on the classic small sets, and one dimension against ckwrap and kmeans1d."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import covey
from benchmarks import datasets
from benchmarks.harness import Settings, best_time, duration, peer, print_table, print_verdict, timed

N_VALUES = 1_000_000


def proofs(settings: Settings) -> None:
    required = []

    def rows() -> Iterator[list[Any]]:
        for name, X, k, record in datasets.mssc_pairs(settings.data):
            if name not in ("ruspini", "german_towns", "iris") or k > (5 if settings.quick or name == "iris" else 8):
                continue
            with warnings.catch_warnings(action="ignore"):
                seconds, model = timed(partial(covey.KMeans(k, search="exact", random_state=0).fit, X))
            gap = datasets.cost(X, model.cluster_centers_) / record - 1
            if name != "iris" and k <= 5:
                required.append(model.proven_optimal_ and abs(gap) < 1e-6)
            yield [name, k, "yes" if model.proven_optimal_ else "no", duration(seconds), f"{gap:+.4%}"]

    covey.KMeans(2, search="exact").fit(datasets.mssc(settings.data, "ruspini"))  # loads the kernels
    print_table("Exact search, default settings", ["data", "k", "proven", "time", "gap to the record"], rows())
    print_verdict("Proofs for ruspini and german_towns, k = 2 to 5", f"{sum(required)} of 8", "8", sum(required) == 8)


def line_cases(settings: Settings) -> Iterator[tuple[str, np.ndarray, int]]:
    rng = np.random.default_rng(0)
    for k in (2, 10) if settings.quick else (2, 10, 50):
        yield "normal", rng.normal(size=N_VALUES), k
    yield "log-normal", rng.lognormal(0, 2, N_VALUES), 5
    yield "30 groups", rng.integers(30, size=N_VALUES) + rng.normal(0, 0.15, N_VALUES), 8
    yield "evenly spaced, sorted", np.arange(N_VALUES) / N_VALUES, 3


def one_dimension(settings: Settings) -> None:
    ckwrap, kmeans1d, ratios = peer("ckwrap"), peer("kmeans1d"), []

    def rows() -> Iterator[list[Any]]:
        for name, values, k in line_cases(settings):
            X = values[:, None]
            ckwrap_seconds, result = best_time(partial(ckwrap.ckmeans, values, k), 0.5, 1)
            kmeans1d_seconds, _ = best_time(partial(kmeans1d.cluster, values, k), 0.5, 1)
            seconds, model = best_time(partial(covey.KMeans(k, search="exact", n_jobs=1).fit, X), 0.3)
            ratios.append(min(ckwrap_seconds, kmeans1d_seconds) / seconds)
            excess = datasets.cost(X, model.cluster_centers_) / datasets.cost(X, result.centers[:, None]) - 1
            times = map(duration, (ckwrap_seconds, kmeans1d_seconds, seconds))
            yield [name, k, *times, f"{ratios[-1]:.1f}x", f"{excess:+.0e}"]

    columns = ["values", "k", "ckwrap", "kmeans1d", "covey", "speed-up", "cost against ckwrap"]
    print_table(f"Optimal k-means of {N_VALUES:,} values, one thread", columns, rows())
    print_verdict("Least speed-up", f"{min(ratios):.1f}x", "2x", min(ratios) >= 2)


def run(settings: Settings) -> None:
    proofs(settings)
    one_dimension(settings)
