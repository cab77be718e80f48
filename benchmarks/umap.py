"""`UMAP` against umap-learn and manifolds-rs: from rows to two dimensions, with 15 neighbours and equal epochs."""

import math
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import KDTree

import covey
from benchmarks import datasets
from benchmarks.harness import Settings, best_time, duration, peer, print_table, print_verdict
from benchmarks.worker import Worker

NEIGHBOURS = 15
VOTERS = 10
SLACK = 0.005
TARGETS = {"manifolds-rs": 3, "umap-learn": 6, "umap-learn, Adam": 6}
FEW_ROWS = 10_000  # up to here umap-learn takes 500 epochs, and quality is the mean of several fits
CUT_OFF_ROWS = 500_000
Fit = Callable[[np.ndarray], np.ndarray]


def umap_learn(X: np.ndarray, threads: int, **options: Any) -> np.ndarray:
    """Without a seed, which would hold it to one thread."""
    return peer("umap").UMAP(NEIGHBOURS, n_jobs=threads, **options).fit_transform(X)


def manifolds(X: np.ndarray, seed: int) -> np.ndarray:
    """With the quickest of its searches for neighbours on each of these inputs."""
    n, d = X.shape
    search = "exhaustive" if n <= FEW_ROWS else "nndescent" if d > 128 else "ivf"
    epochs = 500 if n <= FEW_ROWS else 200
    return (
        peer("manifolds_rs").UMAP(2, NEIGHBOURS, min_dist=0.1, n_epochs=epochs, ann=search, seed=seed).fit_transform(X)
    )


def peer_fit(name: str, threads: int, seed: int = 0) -> Fit:
    if name == "manifolds-rs":
        return partial(manifolds, seed=seed)
    return partial(umap_learn, threads=threads, **({"optimizer": "adam"} if "Adam" in name else {}))


def qualities(X: np.ndarray, classes: np.ndarray, embeddings: list[np.ndarray]) -> np.ndarray:
    """Each embedding's trustworthiness (Venna and Kaski, 2001) and class accuracy, the first on a sample of rows."""
    n = len(X)
    shuffled = np.random.default_rng(0).permutation(n)
    voted, sample = shuffled[:60_000], shuffled[: min(4000, 2 * 10**8 // n)]
    found = [KDTree(points).query(points[voted], NEIGHBOURS + 1)[1][:, 1:] for points in embeddings]
    norms = np.einsum("ij,ij->i", X, X)
    excess = np.zeros(len(found))
    for top in range(0, len(sample), 50):
        for at, distances in enumerate(norms - 2 * X[sample[top : top + 50]] @ X.T, top):
            ranks = np.sort(distances).searchsorted([distances[neighbours[at]] for neighbours in found])
            excess += np.maximum(ranks - NEIGHBOURS, 0).sum(axis=1)
    accuracies = []
    for neighbours in found:
        votes = (classes[neighbours[:, :VOTERS], None] == np.arange(classes.max() + 1)).sum(axis=1)
        accuracies.append(np.mean(votes.argmax(axis=1) == classes[voted]))
    return np.c_[1 - 2 * excess / (len(sample) * NEIGHBOURS * (2 * n - 3 * NEIGHBOURS - 1)), accuracies]


def race(X: np.ndarray, classes: np.ndarray, threads: int, workers: dict[str, Worker]) -> dict[str, tuple[float, Any]]:
    """Each library's least time and mean quality. A peer that is cut off has the time at which it was, and None."""
    seeds = range(3 if len(X) <= FEW_ROWS else 1)
    models = [covey.UMAP(NEIGHBOURS, random_state=seed, n_jobs=threads) for seed in seeds]
    runs = {"covey": [best_time(partial(model.fit_transform, X), 0.5, 1) for model in models]}
    own = min(seconds for seconds, _ in runs["covey"])
    cut_off = {}
    for name, target in TARGETS.items():
        limit = target * own if len(X) > CUT_OFF_ROWS else None
        if limit and name == "umap-learn":  # its other optimiser is the quicker by far, and stands for both
            continue
        worker = workers[name.partition(",")[0]]
        worker.give(X)
        runs[name] = [worker.time(peer_fit(name, threads, seed), limit) for seed in seeds]
        if runs[name][0][1] is None:
            del runs[name]
            cut_off[name] = limit, None
    scores = qualities(X, classes, [points for each in runs.values() for _, points in each])
    means = scores.reshape(len(runs), len(seeds), 2).mean(axis=1)
    return {name: (min(run[0] for run in runs[name]), mean) for name, mean in zip(runs, means, strict=True)} | cut_off


def run(settings: Settings) -> None:
    os.environ["RAYON_NUM_THREADS"] = str(settings.threads)
    peer("manifolds_rs")
    ratios: dict[str, list[float]] = {name: [] for name in TARGETS}
    shortfalls = []

    def rows(workers: dict[str, Worker]) -> Iterator[list[Any]]:
        for name, X, classes in datasets.many_features(settings.data, settings.quick):
            covey.UMAP(n_epochs=1).fit(X[:60_000])
            results = race(X, classes, settings.threads, workers)
            own, own_quality = results["covey"]
            for library, (seconds, quality) in results.items():
                is_own = library == "covey"
                over = "over " * (quality is None)
                scores = ["", ""] if quality is None else [f"{score:.3f}" for score in quality]
                ratio = "" if is_own else f"{over}{seconds / own:.1f}x"
                yield [datasets.describe(name, X) * is_own, library, over + duration(seconds), ratio, *scores]
                if not is_own:
                    ratios[library].append(round(seconds / own, 6))
                    shortfalls.append(-math.inf if quality is None else (quality - own_quality).max())

    with Worker() as first, Worker() as second:
        workers = {"manifolds-rs": first, "umap-learn": second}
        for name in TARGETS:
            worker = workers[name.partition(",")[0]]
            worker.give(datasets.fashion_components()[:5000])
            for n_rows in 200, 5000:  # umap-learn searches few rows in another way
                worker.warm(peer_fit(name, settings.threads), n_rows)
        columns = ["data", "library", "time", "covey's speed-up", "trustworthiness", "class accuracy"]
        print_table("UMAP", columns, rows(workers))
    for name, target in TARGETS.items():
        print_verdict(
            f"Least speed-up on {name}", f"{min(ratios[name]):.1f}x", f"{target}x", min(ratios[name]) >= target
        )
    print_verdict("Most that a peer's score is higher", f"{max(shortfalls):.4f}", str(SLACK), max(shortfalls) <= SLACK)
