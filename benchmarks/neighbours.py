"""`kneighbors` against pynndescent, ann-search and faiss, how it scales, and the trees that use its graph.

Each peer's time includes building its index. Its method and effort are the quickest that reached the recall in trials,
and the effort rises if it falls short. NumPy recomputes every recall on a sample of the rows.
"""

import math
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score

import covey
from benchmarks import datasets
from benchmarks.harness import Settings, best_time, duration, peer, print_table, print_verdict

K = 15
RECALL = 0.99
_N_CHECKED = 2000

Search = Callable[[np.ndarray, int], np.ndarray]


def generated(n: int, n_groups: int = 100, rank: int = 16) -> np.ndarray:
    """Rows of 128 features, in groups that each lie near a plane of `rank` dimensions, as embeddings do."""
    rng = np.random.default_rng(0)
    X = 0.1 * rng.standard_normal((n, 128), np.float32)
    groups = rng.integers(n_groups, size=n)
    for group in range(n_groups):
        rows = np.flatnonzero(groups == group)
        X[rows] += rng.normal(size=(len(rows), rank)) @ rng.normal(size=(rank, 128)) / rank**0.5 + rng.normal(size=128)
    return X


def judge_of(X: np.ndarray) -> Callable[[np.ndarray], float]:
    """A function that gives the recall of lists of rows, which may include their own row."""
    picks = np.random.default_rng(1).choice(len(X), _N_CHECKED, replace=False)
    centred = X - X.mean(axis=0)
    norms = np.square(centred).sum(axis=1) / 2
    blocks = (norms - centred[some] @ centred.T for some in np.array_split(picks, len(X) // 25_000 + 1))
    candidates = np.concatenate([block.argpartition(2 * K)[:, : 2 * K].copy() for block in blocks])

    def least_squares(rows: np.ndarray) -> np.ndarray:
        squares = np.square(X[rows] - X[picks, None].astype(np.float64)).sum(axis=2)
        return np.sort(np.where((rows == picks[:, None]) | (rows < 0), np.inf, squares))[:, :K]

    limits = least_squares(candidates)[:, -1:] * (1 + 1e-9)
    return lambda rows: float(np.mean(least_squares(rows[picks, : K + 1]) <= limits))


def _pynndescent(X: np.ndarray, length: int) -> np.ndarray:
    return peer("pynndescent").NNDescent(X, n_neighbors=length).neighbor_graph[0]


def _ann_descent(X: np.ndarray, length: int) -> np.ndarray:
    return peer("ann_search").NNDescentIndex(length).fit(X).extract_knn()[1]


def _ann_cells(X: np.ndarray, n_probes: int) -> np.ndarray:
    return peer("ann_search").IvfIndex(K + 1, nprobe=n_probes, kmeans_iters=5).fit(X).kneighbors()[1]


def _faiss_cells(X: np.ndarray, n_probes: int) -> np.ndarray:
    index = peer("faiss").index_factory(X.shape[1], f"IVF{round(2 * math.sqrt(len(X)))},Flat")
    index.cp.niter, index.cp.max_points_per_centroid, index.nprobe = 5, 40, n_probes
    index.train(X)
    index.add(X)
    return index.search(X, K + 1)[1]


def _faiss_graph(X: np.ndarray, beam: int) -> np.ndarray:
    index = peer("faiss").IndexHNSWFlat(X.shape[1], 16)
    index.hnsw.efSearch = beam
    index.add(X)
    return index.search(X, K + 1)[1]


def _faiss_flat(X: np.ndarray, unused: int) -> np.ndarray:
    return peer("faiss").knn(X, X, K + 1)[1]


# For each input, the search and its effort for pynndescent, ann-search and faiss.
_PEERS: dict[str, list[tuple[Search, int]]] = {
    "Fashion-MNIST": [(_pynndescent, 18), (_ann_descent, 16), (_faiss_graph, 60)],
    "its components": [(_pynndescent, 16), (_ann_cells, 8), (_faiss_cells, 12)],
    "sentence embeddings": [(_pynndescent, 22), (_ann_descent, 20), (_faiss_flat, 0)],
    "generated": [(_pynndescent, 23), (_ann_descent, 16), (_faiss_cells, 16)],
}


def _time(search: Callable[[np.ndarray], Any], X: np.ndarray) -> tuple[float, Any]:
    search(X[:10_000])
    return best_time(partial(search, X), 3, least_runs=1)


def _at_the_recall(search: Search, effort: int, X: np.ndarray, judge: Any) -> tuple[float, float]:
    while True:
        seconds, rows = _time(lambda some, effort=effort: search(some, effort), X)
        if (recall := judge(rows)) >= RECALL:
            return seconds, recall
        effort += effort // 8 + 1


def race(inputs: dict[str, np.ndarray]) -> None:
    leads = []

    def row(name: str, X: np.ndarray) -> list[str]:
        judge = judge_of(X)
        seconds, (_, rows) = _time(covey.kneighbors, X)
        results = [(seconds, judge(rows)), *(_at_the_recall(*own, X, judge) for own in _PEERS[name])]
        leads.append(min(results[1:])[0] / seconds * (results[0][1] >= RECALL))
        cells = [f"{duration(seconds)}, {recall:.3f}" for seconds, recall in results]
        return [datasets.describe(name, X), *cells, f"{leads[-1]:.1f}x"]

    columns = ["data", "covey", "pynndescent", "ann-search", "faiss", "lead"]
    print_table(f"{K} neighbours: time and recall", columns, map(row, inputs, inputs.values()))
    print_verdict("Least lead", f"{min(leads):.1f}x", "3x", min(leads) >= 3)


def _extra_memory(X: np.ndarray) -> float:
    """The peak, over the size of the input and the graph."""
    tracemalloc.start()  # the kernels allocate nothing, so this sees every array
    graph = covey.kneighbors(X, K)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / (X.nbytes + sum(part.nbytes for part in graph))


def scaling(n: int) -> None:
    large = generated(n)
    seconds = _time(covey.kneighbors, large)[0]
    for title, n_groups in ("ten times the groups", 10), ("groups ten times the size", 100):
        ratio = seconds / _time(covey.kneighbors, generated(n // 10, n_groups))[0]
        print_verdict(f"Time for {n:,} rows over that for a tenth, {title}", f"{ratio:.1f}x", "15x", ratio <= 15)
    share = _extra_memory(large)
    print_verdict("Peak extra memory over the size of the input and the graph", f"{share:.2f}", "1", share <= 1)


def trees(X: np.ndarray) -> None:
    models = {
        "HDBSCAN(50, 10)": partial(covey.HDBSCAN, 50, 10),
        "Genie(10)": partial(covey.Genie, 10),
        "single linkage": partial(covey.AgglomerativeClustering, 10, linkage="single"),
    }

    def row(name: str) -> list[str]:
        (slow, exact), (quick, near) = (_time(models[name](recall=recall).fit, X) for recall in (1, RECALL))
        agreement = adjusted_rand_score(exact.labels_, near.labels_)
        return [name, duration(slow), duration(quick), f"{slow / quick:.1f}x", f"{agreement:.3f}"]

    columns = ["method", "exact", f"recall={RECALL}", "speed-up", "ARI with exact"]
    print_table(f"The approximate tree: {datasets.describe('Fashion-MNIST', X)}", columns, map(row, models))


def run(settings: Settings) -> None:
    n_images, n_generated = (20_000, 100_000) if settings.quick else (60_000, 1_000_000)
    inputs = {
        "Fashion-MNIST": datasets.fashion()[:n_images],
        "its components": datasets.fashion_components()[:n_images],
        "sentence embeddings": datasets.sentence_embeddings(settings.data).astype(np.float32),
        "generated": generated(n_generated),
    }
    race(inputs)
    scaling(n_generated)
    trees(inputs["Fashion-MNIST"])
