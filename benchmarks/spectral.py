"""`SpectralClustering` against each of scikit-learn's solvers: from rows to labels, on 10 neighbours."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.cluster import SpectralClustering
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

import covey
from benchmarks import datasets
from benchmarks.harness import Settings, best_time, duration, peer, print_table, print_verdict
from benchmarks.worker import Worker

TARGET = 5
SOLVERS = "amg", "lobpcg", "arpack"
CUT_OFF_ROWS = 500_000


def neighbour_graph(X: np.ndarray, threads: int) -> Any:
    """As scikit-learn builds it for any solver, so it is timed once for them all."""
    edges = kneighbors_graph(X, 10, include_self=True, n_jobs=threads)
    return (edges + edges.T) / 2


def solve(unused: np.ndarray, graph: Any, k: int, solver: str) -> np.ndarray:
    return SpectralClustering(k, eigen_solver=solver, affinity="precomputed", random_state=0).fit_predict(graph)


def normalised_cut(graph: Any, labels: np.ndarray) -> float:
    edges = sp.coo_array(graph)
    volumes = np.bincount(labels[edges.row], edges.data * (edges.row != edges.col))
    return float(
        (np.bincount(labels[edges.row], edges.data * (labels[edges.row] != labels[edges.col])) / volumes).sum()
    )


def fastest_solver(worker: Worker, k: int, threads: int, limit: float | None) -> tuple[float, str, Any]:
    """The time with the graph's, the solver, and its labels and graph. Each solver is cut off once it has lost."""
    best: tuple[float, str, Any] = math.inf, "", None
    build = partial(neighbour_graph, threads=threads)
    worker.warm(build, 1000)
    search, graph = worker.time(build, limit)
    if graph is None:
        return best
    limit = limit and max(limit - search, 1e-3)
    small = neighbour_graph(make_moons(1000, noise=0.1, random_state=0)[0], threads)
    for solver in SOLVERS:
        worker.warm(partial(solve, graph=small, k=2, solver=solver), 0)
        seconds, labels = worker.time(partial(solve, graph=graph, k=k, solver=solver), limit)
        if search + seconds < best[0]:
            best = search + seconds, solver, (labels, graph)
            limit = seconds
    return best


def inputs(settings: Settings) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for n in 1000, 100_000:
        yield "two moons", *make_moons(n, noise=0.1, random_state=0)
    yield from datasets.many_features(settings.data, settings.quick)


def run(settings: Settings) -> None:
    peer("pyamg")
    ratios = []
    rises = []

    def rows(worker: Worker) -> Iterator[list[Any]]:
        for name, X, classes in inputs(settings):
            k = len(np.unique(classes))
            model = covey.SpectralClustering(k, affinity="nearest_neighbors", random_state=0, n_jobs=settings.threads)
            model.fit(X[:60_000])
            own = best_time(partial(model.fit, X), 0.5, 1)[0]
            worker.give(X)
            limit = TARGET * own if len(X) > CUT_OFF_ROWS else None
            seconds, solver, result = fastest_solver(worker, k, settings.threads, limit)
            if result is None:
                ratios.append(float(TARGET))
                theirs = f"over {duration(TARGET * own)}"
                graph, labellings = model.affinity_matrix_, [model.labels_]
            else:
                ratios.append(seconds / own)
                theirs = f"{duration(seconds)}, {solver}"
                graph, labellings = result[1], [result[0], model.labels_]  # scikit-learn's graph is the exact one
            cuts = [normalised_cut(graph, labels) for labels in labellings]
            rises.append(cuts[-1] - cuts[0])
            scores = [adjusted_rand_score(classes, labels) for labels in labellings]
            ratio = f"{'over ' * (result is None)}{ratios[-1]:.1f}x"
            shown = " / ".join(f"{cut:.4g}" for cut in cuts), " / ".join(f"{score:.2f}" for score in scores)
            yield [datasets.describe(name, X), k, theirs, duration(own), ratio, *shown]

    with Worker() as worker:
        columns = ["data", "k", "scikit-learn's fastest", "covey", "speed-up", "normalised cut", "ARI"]
        print_table("Spectral clustering (scores: scikit-learn's / covey's)", columns, rows(worker))
    print_verdict("Least speed-up", f"{min(ratios):.1f}x", f"{TARGET}x", min(ratios) >= TARGET)
    print_verdict("Most that covey's cut is higher", f"{max(rises):.2g}", "0", max(rises) <= 1e-12)
