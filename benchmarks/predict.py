"""`predict` on one row and on a million, with the same centres in every library."""

import timeit
from collections.abc import Callable, Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
import sklearn.cluster

import covey
from benchmarks import datasets
from benchmarks.harness import Settings, best_time, duration, peer, print_table, print_verdict

SHAPES = (3, 64), (16, 20), (16, 256), (128, 256)


def predictors(centres: np.ndarray) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
    def fitted(estimator: Any) -> Any:
        return estimator(len(centres), init=centres, n_init=1, max_iter=1).fit(centres.repeat(3, axis=0)).predict

    index = peer("faiss").IndexFlatL2(centres.shape[1])
    index.add(centres)
    return {
        "scikit-learn": fitted(sklearn.cluster.KMeans),
        "intelex": fitted(peer("sklearnex.cluster").KMeans),
        "faiss": lambda X: index.search(X, 1)[1][:, 0],
        "covey": fitted(covey.KMeans),
    }


def run(settings: Settings) -> None:
    ratios: dict[int, list[float]] = {1: [], 200_000 if settings.quick else 1_000_000: []}

    def rows() -> Iterator[list[Any]]:
        for d, k in SHAPES:
            everything = datasets.gaussian(max(ratios), d)
            jobs = predictors(datasets.random_rows(everything, k))
            for n, found in ratios.items():
                X, calls = everything[-n:], 100 if n == 1 else 1
                assert (jobs["covey"](X[:5000]) == jobs["scikit-learn"](X[:5000])).mean() > 0.999
                loops = [partial(timeit.timeit, partial(job, X), number=calls) for job in jobs.values()]
                times = [best_time(loop, 0.1)[0] / calls for loop in loops]
                found.append(min(times[:-1]) / times[-1])
                yield [f"{n:,} x {d}", k, *map(duration, times), f"{found[-1]:.1f}x"]

    print_table("predict", ["rows", "k", "scikit-learn", "intelex", "faiss", "covey", "speed-up"], rows())
    for n, found in ratios.items():
        print_verdict(f"Geometric mean at n = {n:,}", f"{geometric_mean(found):.1f}x", "2x", geometric_mean(found) >= 2)
