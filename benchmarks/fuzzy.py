"""`FuzzyCMeans` against scikit-fuzzy: the same steps from the same start, and each one's default fit."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

import covey
from benchmarks import datasets
from benchmarks.harness import Settings, best_time, duration, peer, print_table, print_verdict

N_STEPS = 30


def memberships(X: np.ndarray, centres: np.ndarray, m: float) -> np.ndarray:
    return softmax(-np.log(cdist(X, centres, "sqeuclidean").clip(1e-300)) / (m - 1), axis=1)


def cost(X: np.ndarray, centres: np.ndarray, m: float) -> float:
    return float((memberships(X, centres, m) ** m * cdist(X, centres, "sqeuclidean")).sum())


def cases(settings: Settings) -> Iterator[tuple[str, np.ndarray, int, float]]:
    yield "iris", datasets.mssc(settings.data, "iris"), 3, 2
    yield "u1060", datasets.mssc(settings.data, "u1060"), 10, 2
    yield "Fashion-MNIST", datasets.fashion()[:500].astype(float), 10, 1.2
    yield "letters", datasets.mssc(settings.data, "letters"), 26, 1.3
    if not settings.quick:
        yield "pla85900", datasets.mssc(settings.data, "pla85900"), 5, 2
        yield "Fashion-MNIST", datasets.fashion()[:10_000].astype(float), 10, 1.2


def equal_steps(settings: Settings) -> None:
    ratios = []
    covey.FuzzyCMeans(2).fit(np.eye(3))  # loads the kernels

    def rows() -> Iterator[list[Any]]:
        for name, X, k, m in cases(settings):
            start = (datasets.random_rows(X, k) + X.mean(axis=0)) / 2
            initial = np.ascontiguousarray(memberships(X, start, m).T)
            cmeans = partial(peer("skfuzzy").cmeans, X.T, k, m, error=0, maxiter=N_STEPS, init=initial)
            model = covey.FuzzyCMeans(k, m=m, init=start, max_iter=N_STEPS, tol=0, n_jobs=settings.threads)
            (theirs, found), (ours, _) = best_time(cmeans, 0.5, 2), best_time(partial(model.fit, X), 0.5, 3)
            assert found[5] == model.n_iter_ == N_STEPS
            ratios.append(theirs / ours)
            gap = cost(X, model.cluster_centers_, m) / cost(X, found[0], m) - 1
            yield [
                datasets.describe(name, X),
                k,
                m,
                duration(theirs),
                duration(ours),
                f"{ratios[-1]:.1f}x",
                f"{gap:+.0e}",
            ]

    columns = ["data", "k", "m", "scikit-fuzzy", "covey", "speed-up", "cost against it"]
    print_table(f"{N_STEPS} steps from the same start", columns, rows())
    print_verdict("Least speed-up", f"{min(ratios):.1f}x", "10x", min(ratios) >= 10)


def defaults(settings: Settings) -> None:
    def rows() -> Iterator[list[Any]]:
        for name, X, k, _ in cases(settings):
            model = covey.FuzzyCMeans(k, random_state=0, n_jobs=settings.threads)
            ours, m = best_time(partial(model.fit, X), 0.3, 1)[0], model.m_
            cmeans = partial(peer("skfuzzy").cmeans, X.T, k, m, error=0.005, maxiter=1000, seed=0)
            theirs, found = best_time(cmeans, 0.3, 1)
            gap = cost(X, model.cluster_centers_, m) / cost(X, found[0], m) - 1
            yield [datasets.describe(name, X), k, m, duration(theirs), duration(ours), f"{gap:+.2%}"]

    columns = ["data", "k", "m chosen", "scikit-fuzzy", "covey", "cost against it"]
    print_table("The default search, against one run of scikit-fuzzy at the same m (error=0.005)", columns, rows())


def run(settings: Settings) -> None:
    equal_steps(settings)
    defaults(settings)
