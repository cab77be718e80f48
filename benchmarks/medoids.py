"""`KMedoids` against FasterPAM, the proven optima of the p-median problems, and OneBatchPAM on many rows."""

import csv
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse.csgraph import shortest_path
from sklearn.metrics import pairwise_distances, pairwise_distances_argmin_min

import covey
from benchmarks import datasets
from benchmarks.harness import Settings, best_time, duration, let_peers_rest, peer, print_table, print_verdict, timed


def cost(X: np.ndarray, medoids: np.ndarray) -> float:
    X = X.astype(np.float64)
    return float(pairwise_distances_argmin_min(X, X[medoids])[1].sum())


def swap_cases(settings: Settings) -> Iterator[tuple[str, np.ndarray, int]]:
    letters = datasets.mssc(settings.data, "letters")
    yield "u1060", datasets.mssc(settings.data, "u1060"), 20
    yield "letters", letters[:2000], 10
    yield "Fashion-MNIST", datasets.fashion()[:2000], 20
    if not settings.quick:
        yield "page_blocks", datasets.mssc(settings.data, "page_blocks"), 5
        yield "pla85900", datasets.mssc(settings.data, "pla85900")[::9], 100
        yield "letters", letters[:10_000], 50
        yield "Fashion-MNIST", datasets.fashion()[:10_000], 50


def _mean_run(X: np.ndarray, fit: Any, seeds: range) -> tuple[float, float]:
    """The mean time and cost of `fit(seed)`, which returns medoids."""
    let_peers_rest()
    runs = [timed(partial(fit, seed)) for seed in seeds]
    return float(np.mean([seconds for seconds, _ in runs])), float(np.mean([cost(X, found) for _, found in runs]))


def _swap_rows(
    X: np.ndarray, k: int, settings: Settings
) -> Iterator[tuple[str, float, float, list[float], list[float]]]:
    kmedoids, seeds = peer("kmedoids"), range(10 if len(X) <= 2000 else 3)
    for_matrix, matrix = best_time(partial(pairwise_distances, X), 0.2, 1)

    def fasterpam(order: np.ndarray, n_cpu: int, seed: int) -> np.ndarray:
        return kmedoids.fasterpam(order, k, random_state=seed, n_cpu=n_cpu).medoids

    def ours(data: np.ndarray, metric: str, search: str, seed: int) -> np.ndarray:
        model = covey.KMedoids(k, metric=metric, search=search, random_state=seed, n_jobs=settings.threads)
        return model.fit(data).medoid_indices_

    orders = (matrix.T, matrix) if len(X) <= 2000 else (matrix.T,)  # on large ones, C order is several times slower
    forms = [partial(fasterpam, order, n_cpu) for order in orders for n_cpu in {1, settings.threads}]
    seconds, their_cost = min(_mean_run(X, form, seeds) for form in forms)
    for metric, data, theirs in ("euclidean", X, seconds + for_matrix), ("precomputed", matrix, seconds):
        few = data[:3000, :3000] if data is matrix else data[:3000]
        covey.KMedoids(k, metric=metric, effort=0.01).fit(few)  # loads the kernels
        times, costs = zip(
            *(_mean_run(X, partial(ours, data, metric, each), seeds) for each in ("lloyd", "auto")), strict=True
        )
        yield metric, theirs, their_cost, list(times), list(costs)


def swaps(settings: Settings) -> None:
    ratios: dict[str, list[float]] = {"euclidean": [], "precomputed": []}

    def rows() -> Iterator[list[Any]]:
        for name, X, k in swap_cases(settings):
            for metric, theirs, their_cost, times, costs in _swap_rows(X, k, settings):
                ratios[metric].append(theirs / times[0])
                cells = [f"{theirs / t:.1f}x, {c / their_cost - 1:+.2%}" for t, c in zip(times, costs, strict=True)]
                yield [datasets.describe(name, X), k, metric, duration(theirs), *cells]

    columns = ["data", "k", "metric", "FasterPAM", "swaps alone: speed, cost", "default: speed, cost"]
    print_table("KMedoids against FasterPAM, means over seeds", columns, rows())
    for metric, each in ratios.items():
        print_verdict(f"Least speed-up of the swaps, {metric}", f"{min(each):.1f}x", "2x", min(each) >= 2)


def p_median(path: Path) -> tuple[np.ndarray, int]:
    (n, _, k), *edges = np.loadtxt(path, dtype=int)
    graph = np.zeros((n, n))
    for one, other, length in edges:  # of an edge that is listed twice, the last counts
        graph[one - 1, other - 1] = graph[other - 1, one - 1] = length
    return shortest_path(graph), int(k)


def optima(settings: Settings) -> None:
    with (settings.data / "pmedian" / "optima.csv").open(encoding="utf-8") as file:
        problems = list(csv.DictReader(file))[:: 9 if settings.quick else 1]
    reached = []

    def rows() -> Iterator[list[Any]]:
        for problem in problems:
            matrix, k = p_median(settings.data / "pmedian" / f"{problem['instance']}.txt")
            model = covey.KMedoids(k, metric="precomputed", time_limit=2, random_state=0, n_jobs=settings.threads)
            excess = matrix[:, model.fit(matrix).medoid_indices_].min(axis=1).sum() - int(problem["value"])
            reached.append(excess == 0)
            yield [problem["instance"], len(matrix), k, f"{excess:g}", duration(model.history_seconds_[-1])]

    print_table("P-median problems, time_limit=2", ["problem", "n", "k", "above the optimum", "found after"], rows())
    print_verdict("Proven optima reached", f"{sum(reached)} of {len(reached)}", "all", all(reached))


def many_row_cases(settings: Settings) -> Iterator[tuple[str, np.ndarray, int]]:
    yield "page_blocks", datasets.mssc(settings.data, "page_blocks").astype(np.float32), 5
    yield "letters", datasets.mssc(settings.data, "letters").astype(np.float32), 26
    yield "Fashion-MNIST", datasets.fashion()[:20_000], 10
    n, k, rng = 100_000 if settings.quick else 1_000_000, 50, np.random.default_rng(0)
    noise = datasets.gaussian(n, 16)
    yield "50 groups", noise + 2 * rng.standard_normal((k, 16), np.float32)[rng.integers(k, size=n)], k
    yield "no groups", noise, k


def many_rows(settings: Settings) -> None:
    met = []

    def rows() -> Iterator[list[Any]]:
        for name, X, k in many_row_cases(settings):
            model = covey.KMedoids(k, random_state=0, n_jobs=settings.threads)
            tracemalloc.start()
            model.fit(X)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            seconds = best_time(partial(model.fit, X), 0.5, 1)[0]
            theirs, rival = best_time(partial(peer("onebatch").OneBatchPAM(k, random_state=0).fit, X), 0.5, 1)
            gap = cost(X, model.medoid_indices_) / cost(X, rival.medoid_indices_) - 1
            met.append(peak < 1e9 and gap <= 0)
            times = duration(theirs), duration(seconds)
            yield [datasets.describe(name, X), k, *times, f"{gap:+.2%}", f"{peak / 1e6:.0f} MB"]

    print_table("Many rows", ["data", "k", "OneBatchPAM", "covey", "cost against it", "extra memory"], rows())
    print_verdict("Under 1 GB, at or below its cost", f"{sum(met)} of {len(met)}", "all", all(met))


def run(settings: Settings) -> None:
    swaps(settings)
    optima(settings)
    many_rows(settings)
