"""KMeans with many centres or rows, against the defaults of faiss and SuperKMeans. Every time includes all labels."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import covey
from benchmarks import datasets
from benchmarks.files import embeddings
from benchmarks.harness import Settings, duration, let_peers_rest, peer, print_table, print_verdict, timed


def cases(settings: Settings) -> Iterator[tuple[str, np.ndarray, int]]:
    yield "Fashion-MNIST's components", datasets.fashion_components(64), 4096
    yield "generated embeddings", embeddings(1_000_000, 96, 0), 256
    if not settings.quick:
        yield "photo patches", datasets.patches(8, 8), 1024
        yield "Fashion-MNIST", datasets.fashion(), 1024
        yield "generated embeddings", embeddings(300_000, 384, 0), 2048
        yield "photo patches", datasets.patches(8, 8)[::2][:100_000].copy(), 16_384


def _faiss(X: np.ndarray, k: int) -> np.ndarray:
    model = peer("faiss").Kmeans(X.shape[1], k, min_points_per_centroid=1)  # it only silences a warning
    model.train(X)
    model.assign(X)
    return model.centroids


def _superkmeans(X: np.ndarray, k: int) -> np.ndarray:
    model = peer("superkmeans").SuperKMeans(n_clusters=k, dimensionality=X.shape[1])
    centres = model.train(X)
    model.assign(X, centres)
    return centres


def _covey(X: np.ndarray, k: int, time_limit: float | None = None) -> np.ndarray:
    return covey.KMeans(k, time_limit=time_limit, random_state=0).fit(X).cluster_centers_


def _measured(fit: Any, X: np.ndarray, k: int) -> tuple[float, float]:
    let_peers_rest()
    seconds, centres = timed(partial(fit, X, k))
    return seconds, datasets.cost(X, centres)


def run(settings: Settings) -> None:
    _covey(datasets.fashion_components(64), 1024)
    _covey(embeddings(500_000, 64, 0), 64, time_limit=0.2)
    leads = []
    wins = []

    def rows() -> Iterator[list[Any]]:
        for name, X, k in cases(settings):
            own = _measured(_covey, X, k)
            fits = [own]
            for rival, share in (_faiss, 1 / 4), (_superkmeans, 1 / 2):
                fits.append(_measured(rival, X, k))
                fits.append(_measured(partial(_covey, time_limit=share * fits[-1][0]), X, k))
            leads.extend([fits[1][0] / own[0]] * (k >= 1024))
            wins.append((fits[2][1] < fits[1][1], fits[4][1] < fits[3][1]))
            others = (f"{duration(seconds)}, {cost / own[1] - 1:+.1%}" for seconds, cost in fits[1:])
            yield [datasets.describe(name, X), k, duration(own[0]), *others]

    columns = [
        "data",
        "k",
        "covey",
        "faiss",
        "covey, given a quarter of that",
        "SuperKMeans",
        "covey, given half of that",
    ]
    print_table("Time, and cost against covey's default", columns, rows())
    print_verdict("The default's least lead on faiss from k = 1,024", f"{min(leads):.1f}x", "2x", min(leads) >= 2)
    for name, won in zip(("faiss", "SuperKMeans"), zip(*wins, strict=True), strict=True):
        print_verdict(f"A lower cost than {name} under the time limit", f"{sum(won)} of {len(won)}", "all", all(won))
