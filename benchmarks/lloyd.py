"""Lloyd's iterations from equal centres, and the time to SuperKMeans' cost."""

from collections.abc import Callable, Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
import sklearn.cluster

import covey
from benchmarks import datasets
from benchmarks.harness import Settings, best_time, duration, peer, print_table, print_verdict

STEPS = 25
FIXED_STEPS = 10
PEERS = "scikit-learn", "intelex", "faiss"


def cases(settings: Settings) -> Iterator[tuple[str, Any, int]]:
    yield "photo pixels", datasets.pixels(), 64
    yield "photo patches", datasets.patches(4, 4), 20
    yield "photo patches", datasets.patches(4, 4), 256
    yield "photo patches", datasets.patches(8, 16, 2), 256
    for k in (10,) if settings.quick else (10, 256, 1024):
        yield "Fashion-MNIST", datasets.fashion(), k
    yield "letters", datasets.mssc(settings.data, "letters"), 26
    yield "sparse TF-IDF", datasets.documents(10_000 if settings.quick else 50_000), 50
    yield "small Gaussian", datasets.gaussian(1000, 8), 10
    yield "structureless Gaussian", datasets.gaussian(100_000, 128), 256


def fitted_centres(estimator: Any, X: Any, start: np.ndarray, **options: Any) -> np.ndarray:
    return estimator(len(start), init=start, n_init=1, max_iter=STEPS, tol=0, **options).fit(X).cluster_centers_


def faiss_centres(X: np.ndarray, start: np.ndarray) -> np.ndarray:
    model = peer("faiss").Kmeans(X.shape[1], len(start), niter=STEPS, max_points_per_centroid=X.shape[0])
    model.train(X, init_centroids=start)
    return model.centroids


def peer_jobs(X: Any, start: np.ndarray) -> dict[str, list[Callable[[], np.ndarray]]]:
    plain = partial(fitted_centres, sklearn.cluster.KMeans, X, start)
    jobs: dict[str, list[Callable[[], np.ndarray]]] = {
        "scikit-learn": [plain, partial(plain, algorithm="elkan")],
        "intelex": [partial(fitted_centres, peer("sklearnex.cluster").KMeans, X, start)],
    }
    if isinstance(X, np.ndarray):  # faiss takes no sparse rows, and works in float32 whatever it is given
        jobs["faiss"] = [partial(faiss_centres, X.astype(np.float32, copy=False), start.astype(np.float32))]
    return jobs


def equal_steps(settings: Settings) -> None:
    ratios = []

    def rows() -> Iterator[list[Any]]:
        for name, X, k in cases(settings):
            start = datasets.random_rows(X, k)
            peers = {
                label: min((best_time(job, 0.5, 1) for job in jobs), key=lambda result: result[0])
                for label, jobs in peer_jobs(X, start).items()
            }
            seconds, centres = best_time(partial(fitted_centres, covey.KMeans, X, start), 0.5)
            peer_seconds, peer_centres = min(peers.values(), key=lambda result: result[0])
            ratios.append(peer_seconds / seconds)
            times = [duration(peers[label][0]) if label in peers else "" for label in PEERS]
            excess = datasets.cost(X, centres) / datasets.cost(X, peer_centres) - 1
            yield [datasets.describe(name, X), k, *times, duration(seconds), f"{ratios[-1]:.1f}x", f"{excess:+.3%}"]

    columns = ["data", "k", *PEERS, "covey", "speed-up", "cost against the fastest peer"]
    print_table(f"Lloyd, {STEPS} iterations from equal centres", columns, rows())
    print_verdict("Least speed-up", f"{min(ratios):.1f}x", "2x", min(ratios) >= 2)
    mean = geometric_mean(ratios)
    print_verdict("Geometric mean", f"{mean:.1f}x", "5x", mean >= 5)


def superkmeans_centres(X: np.ndarray, k: int, **options: Any) -> np.ndarray:
    return peer("superkmeans").SuperKMeans(n_clusters=k, dimensionality=X.shape[1], **options).train(X)


def plain_run(X: np.ndarray, k: int, n_rows: int, steps: int) -> np.ndarray:
    """Lloyd's steps from random rows, which is SuperKMeans' own start, on all rows or a sample."""
    rows = X if n_rows == len(X) else datasets.random_rows(X, n_rows)
    model = covey.KMeans(k, init="random", n_init=1, search="lloyd", max_iter=steps, tol=0, random_state=0)
    return model.fit(rows).cluster_centers_


def lloyd_to_cost(X: np.ndarray, k: int, goal: float, sizes: list[int]) -> tuple[float, str]:
    """The quickest plain run whose centres cost at most `goal` on all rows."""
    found = [(np.inf, "not reached")]
    for n_rows in sizes:
        for steps in (2, 3, 4, 5, 6, 8, 10, 14, 20, 30):
            job = partial(plain_run, X, k, n_rows, steps)
            centres = job()
            model = covey.KMeans(k, init=centres, max_iter=1).fit(centres)
            if -model.score(X) <= goal and datasets.cost(X, centres) <= goal:
                found.append((best_time(job, 0.2)[0], f"{steps} steps on {n_rows:,} rows"))
                break
    return min(found)


def wide_cases(settings: Settings) -> Iterator[tuple[str, Any, int]]:
    return (case for case in cases(settings) if case[1].shape[1] >= 128 and case[0].startswith(("photo", "Fashion")))


def against_superkmeans(settings: Settings) -> None:
    """One setting for covey, fixed beforehand, as a user would have to."""

    def rows() -> Iterator[list[Any]]:
        for name, X, k in wide_cases(settings):
            seconds, centres = best_time(partial(plain_run, X, k, len(X), FIXED_STEPS), 0.3)
            cost = datasets.cost(X, centres)
            for form, options in (
                ("all rows", {"sampling_fraction": 1.0, "hierarchical": False}),
                ("its default sample", {}),
            ):
                peer_seconds, peer_centres = best_time(partial(superkmeans_centres, X, k, **options), 0.3, 1)
                times = duration(peer_seconds), duration(seconds), f"{peer_seconds / seconds:.1f}x"
                yield [datasets.describe(name, X), k, form, *times, f"{cost / datasets.cost(X, peer_centres) - 1:+.2%}"]

    columns = ["data", "k", "SuperKMeans on", "its time", "covey", "speed-up", "covey's cost"]
    print_table(f"{FIXED_STEPS} steps on all rows, against SuperKMeans", columns, rows())


def time_to_superkmeans(settings: Settings) -> None:
    ratios = []

    def rows() -> Iterator[list[Any]]:
        for name, X, k in wide_cases(settings):
            samples = [len(X) // share for share in (20, 8, 3) if len(X) // share > 10 * k]
            for form, options, sizes in [
                ("all rows", {"sampling_fraction": 1.0, "hierarchical": False}, [len(X)]),
                ("its default sample", {}, [len(X)]),
                ("its default sample", {}, [*samples, len(X)]),
            ]:
                peer_seconds, centres = best_time(partial(superkmeans_centres, X, k, **options), 0.3, 1)
                seconds, how = lloyd_to_cost(X, k, datasets.cost(X, centres), sizes)
                ratios.append(peer_seconds / seconds)
                times = duration(peer_seconds), duration(seconds)
                yield [datasets.describe(name, X), k, form, *times, how, f"{ratios[-1]:.1f}x"]

    columns = ["data", "k", "SuperKMeans on", "its time", "covey", "by", "speed-up"]
    print_table("Time to SuperKMeans' cost, with covey's settings chosen in hindsight", columns, rows())
    for at, what in enumerate(("both on all rows", "only SuperKMeans samples", "both may sample")):
        least = min(ratios[at::3])
        print_verdict(f"Least speed-up, {what}", f"{least:.1f}x", "2x", least >= 2)


def run(settings: Settings) -> None:
    equal_steps(settings)
    against_superkmeans(settings)
    time_to_superkmeans(settings)
