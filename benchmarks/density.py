"""DBSCAN and HDBSCAN against the fastest specialists, the grid's growth, and the four shapes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import sklearn.cluster
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score

import covey
from benchmarks import datasets
from benchmarks.harness import Settings, best_time, duration, peer, print_table, print_verdict, timed

MIN_SAMPLES = 10
MOST_GRID_FEATURES = 20  # that the dbscan package takes
SHAPES = {
    "spiral": covey.DBSCAN(eps="auto"),
    "jain": covey.HDBSCAN(min_cluster_size=30, min_samples=2, metric="manhattan"),
    "flame": covey.DBSCAN(eps=1.41, min_samples=10),
    "aggregation": covey.DBSCAN(eps=1.91, min_samples=12),
}


def labelled(settings: Settings, name: str) -> tuple[np.ndarray, np.ndarray]:
    table = np.loadtxt(settings.data / "labelled" / f"{name}.csv.gz", delimiter=",", skiprows=1)
    return np.ascontiguousarray(table[:, :-1]), table[:, -1]


def blobs(n: int, d: int) -> np.ndarray:
    rng = np.random.default_rng(d)
    return 4 * rng.normal(size=(20, d))[rng.integers(20, size=n)] + rng.normal(size=(n, d))


def jittered(X: np.ndarray) -> np.ndarray:
    """Whole numbers would tie, and each package breaks ties in its own way."""
    return X + np.random.default_rng(0).normal(0, 0.01, X.shape)


def cases(settings: Settings) -> Iterator[tuple[str, np.ndarray]]:
    yield "blobs", blobs(2000, 2)
    yield "birch1", jittered(labelled(settings, "birch1")[0])
    yield "blobs", blobs(100_000, 3)
    yield "blobs", blobs(2000, 16)
    yield "letters", jittered(datasets.mssc(settings.data, "letters"))
    yield "blobs", blobs(2000, 128)
    yield "photo patches", jittered(datasets.patches(8, 16, every=26))
    if not settings.quick:
        yield "blobs", blobs(1_000_000, 2)
        yield "blobs", blobs(50_000, 6)
        yield "blobs", blobs(50_000, 16)
        yield "blobs", blobs(20_000, 128)


def measure(job: Callable[[], Any]) -> tuple[float, Any]:
    """The best of several runs, or the only one if it is long."""
    seconds, result = timed(job)
    return (seconds, result) if seconds > 1 else best_time(job, seconds=0.3, least_runs=2)


def race(
    name: str, X: np.ndarray, ours: Callable[[Any], Any], peers: dict[str, Callable[[Any], Any] | None]
) -> tuple[list[str], float, Any, dict[str, Any]]:
    """The cells of a row, our lead over the fastest peer, our result and theirs."""
    for method in filter(None, peers.values()):
        method(X[:300].copy())
    ours(X)  # fewer rows would not compile the kd-tree
    seconds, result = measure(partial(ours, X))
    runs = {label: measure(partial(method, X)) for label, method in peers.items() if method}
    lead = min(run[0] for run in runs.values()) / seconds
    times = [duration(runs[label][0]) if label in runs else "" for label in peers]
    return [datasets.describe(name, X), duration(seconds), *times, f"{lead:.1f}x"], lead, result, runs


def dbscan(settings: Settings) -> None:
    grid_dbscan, leads = peer("dbscan").DBSCAN, {True: [], False: []}

    def rows() -> Iterator[list[str]]:
        for name, X in cases(settings):
            sample = X[:: len(X) // 200]
            eps = 1.0001 * np.quantile(KDTree(X).query(sample, MIN_SAMPLES)[0][:, -1], 0.8)  # four fifths are core rows
            ours, theirs = [
                kind(eps, min_samples=MIN_SAMPLES, n_jobs=settings.threads)
                for kind in (covey.DBSCAN, sklearn.cluster.DBSCAN)
            ]
            specialist = partial(grid_dbscan, eps=eps, min_samples=MIN_SAMPLES)
            peers = {"dbscan": specialist if X.shape[1] <= MOST_GRID_FEATURES else None}
            cells, lead, _, _ = race(name, X, ours.fit, peers | {"scikit-learn": theirs.fit})
            cores = theirs.core_sample_indices_
            same = np.array_equal(ours.labels_ < 0, theirs.labels_ < 0) and np.array_equal(
                ours.labels_[cores], theirs.labels_[cores]
            )
            leads[X.shape[1] <= 3].append(lead)
            yield [*cells, "yes" if same else "NO"]

    print_table("DBSCAN", ["data", "covey", "dbscan", "scikit-learn", "lead", "same as scikit-learn"], rows())
    print_verdict("Least lead at d <= 3", f"{min(leads[True]):.1f}x", "1x", min(leads[True]) >= 1)
    print_verdict("Least lead above", f"{min(leads[False]):.1f}x", "2x", min(leads[False]) >= 2)


def hdbscan(settings: Settings) -> None:
    ours = covey.HDBSCAN(MIN_SAMPLES, n_jobs=settings.threads).fit_predict
    peers = {
        "hdbscan-rs": lambda X: peer("hdbscan_rs").HDBSCAN(min_cluster_size=MIN_SAMPLES).fit_predict(X),
        # Its min_samples leaves out the row itself, and above 30 features it is not exact.
        "fast_hdbscan": peer("fast_hdbscan")
        .HDBSCAN(min_cluster_size=MIN_SAMPLES, min_samples=MIN_SAMPLES - 1)
        .fit_predict,
    }
    leads = []

    def rows() -> Iterator[list[str]]:
        for name, X in cases(settings):
            cells, lead, labels, runs = race(name, X, ours, peers)
            first, second = (run[1] for run in runs.values())
            leads.append(lead)
            yield [*cells, *(f"{adjusted_rand_score(first, other):.3f}" for other in (labels, second))]

    print_table("HDBSCAN", ["data", "covey", *peers, "lead", "ARI with hdbscan-rs", "ARI between the peers"], rows())
    print_verdict("Least lead", f"{min(leads):.1f}x", "2x", min(leads) >= 2)


def grid(settings: Settings) -> None:
    def rows() -> Iterator[list[str]]:
        for n in (10_000, 100_000, 1_000_000):
            seconds, _ = measure(partial(covey.GridClustering(n_jobs=settings.threads).fit, blobs(n, 2)))
            yield [f"{n:,} x 2", duration(seconds), f"{seconds / n * 1e9:.0f}"]

    covey.GridClustering().fit(blobs(1000, 2))
    print_table("GridClustering", ["data", "time", "ns a row"], rows())


def shapes(settings: Settings) -> None:
    scores = {}
    for name, model in SHAPES.items():
        X, truth = labelled(settings, name)
        scores[name] = adjusted_rand_score(truth, model.fit_predict(X))
    print_table("Shapes", ["data", "method", "ARI"], ([name, SHAPES[name], f"{scores[name]:.3f}"] for name in SHAPES))
    print_verdict("Least ARI", f"{min(scores.values()):.3f}", "0.95", min(scores.values()) >= 0.95)


def run(settings: Settings) -> None:
    for suite in shapes, dbscan, hdbscan, grid:
        suite(settings)
