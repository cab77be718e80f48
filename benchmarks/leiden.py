"""Leiden: modularity and time against igraph, NetworKit and VieClus' record, and rows to clusters against EVoC.

Each peer gets its graph ready built, and covey gets a SciPy matrix, which its time includes checking. NumPy recomputes
every modularity. The runs take turns, so that a change in the machine's speed reaches all alike.
"""

import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import adjusted_rand_score

import covey
from benchmarks import datasets
from benchmarks.harness import Settings, duration, let_peers_rest, peer, print_table, print_verdict, timed

# VieClus (Biedermann, Henzinger, Schulz and Schuster, 2018) after 30 s on one thread, or 5 s on the two smallest.
_VIECLUS = {
    "jazz": 0.445144,
    "celegans_metabolic": 0.453192,
    "power": 0.940955,
    "as-22july06": 0.678794,
    "astro-ph": 0.744901,
}
_QUICK_EFFORT = 0.1
_SECONDS = 2


def read_graph(data: Path, name: str) -> sp.csr_array:
    edges = np.loadtxt(data / "graphs" / f"{name}.csv.gz", np.int32, delimiter=",", skiprows=1)
    directed = sp.csr_array((np.ones(len(edges)), edges.T), (edges.max() + 1,) * 2)
    return directed + directed.T


def modularity(graph: sp.csr_array, labels: Any) -> float:
    labels = np.asarray(labels)
    edges = graph.tocoo()
    inside = edges.data[labels[edges.row] == labels[edges.col]].sum()
    return inside / graph.sum() - np.square(np.bincount(labels, graph.sum(axis=1)) / graph.sum()).sum()


def _covey(graph: sp.csr_array, **options: Any) -> Callable[[int], Any]:
    return lambda seed: covey.Leiden(affinity="precomputed", random_state=seed, **options).fit(graph).labels_


def _igraph(graph: sp.csr_array) -> Callable[[int], Any]:
    own = peer("igraph").Graph(graph.shape[0], np.column_stack(sp.triu(graph).nonzero()).tolist())
    random.seed(0)
    return lambda seed: own.community_leiden("modularity", n_iterations=-1).membership


def _plm(graph: sp.csr_array) -> Callable[[int], Any]:
    networkit = peer("networkit")
    networkit.setNumberOfThreads(1)
    own = networkit.Graph(graph.shape[0])
    for ends in np.column_stack(sp.triu(graph).nonzero()).tolist():
        own.addEdge(*ends)
    return lambda seed: networkit.community.PLM(own, refine=True).run().getPartition().getVector()


def _race(graph: sp.csr_array, runs: list[Callable[[int], Any]], n_seeds: int) -> list[tuple[float, float]]:
    """Each run's mean modularity and mean time."""
    for run in runs:
        run(0)
    results = [[timed(lambda run=run, seed=seed: run(seed)) for run in runs] for seed in range(n_seeds)]
    return [
        (np.mean([modularity(graph, labels) for _, labels in own]), np.mean([seconds for seconds, _ in own]))
        for own in zip(*results, strict=True)
    ]


def _against(graphs: dict[str, sp.csr_array], name: str, build: Any, effort: float, gain: float, quick: bool) -> None:
    rows = []
    n_met = 0
    for title, graph in graphs.items():
        n_seeds = (200 if graph.nnz < 10_000 else 50 if graph.nnz < 50_000 else 20) // (4 if quick else 1)
        theirs, ours = _race(graph, [build(graph), _covey(graph, effort=effort, n_jobs=1)], n_seeds)
        cells = [f"{quality:.6f}, {duration(seconds)}" for quality, seconds in (theirs, ours)]
        rows.append([title, *cells, f"{theirs[1] / ours[1]:.1f}x"])
        n_met += round(ours[0], 6) >= round(theirs[0], 6) and theirs[1] >= gain * ours[1]
    print_table(f"effort={effort:g} against {name}, one thread", ["graph", name, "covey", "speed-up"], rows)
    what = f"Graphs with at least its modularity, at {gain:g}x its speed or more"
    print_verdict(what, f"{n_met} of {len(graphs)}", "all", n_met == len(graphs))


def _search(graphs: dict[str, sp.csr_array], n_seeds: int) -> None:
    rows = []
    n_met = 0
    for name, graph in graphs.items():
        runs = [
            timed(lambda seed=seed, graph=graph: _covey(graph, time_limit=_SECONDS)(seed)) for seed in range(n_seeds)
        ]
        found = [modularity(graph, labels) for _, labels in runs]
        longest = duration(max(seconds for seconds, _ in runs))
        rows.append([name, f"{_VIECLUS[name]:.6f}", f"{np.mean(found):.6f}", f"{min(found):.6f}", longest])
        n_met += round(np.mean(found), 6) >= _VIECLUS[name]
    print_table(f"time_limit={_SECONDS}", ["graph", "VieClus, 30 s", "covey, mean", "worst seed", "longest"], rows)
    print_verdict("Graphs with at least VieClus' modularity", f"{n_met} of {len(graphs)}", "all", n_met == len(graphs))


def _rows(settings: Settings) -> None:
    X = datasets.fashion()[: 10_000 if settings.quick else None]
    truth = datasets.fashion_classes()[: len(X)]
    models = {"EVoC": peer("evoc").EVoC, "covey": covey.Leiden}
    runs: dict[str, list[tuple[float, Any]]] = {name: [] for name in models}
    for model in models.values():
        model().fit_predict(X[:10_000])
    for _ in range(3):
        for name, model in models.items():  # without a seed, which would slow EVoC
            let_peers_rest()
            runs[name].append(timed(lambda model=model: model().fit_predict(X)))
    times = {name: np.median([seconds for seconds, _ in own]) for name, own in runs.items()}
    scores = {name: np.mean([adjusted_rand_score(truth, labels) for _, labels in own]) for name, own in runs.items()}
    rows = [[name, duration(times[name]), f"{scores[name]:.3f}"] for name in models]
    print_table(f"Rows to clusters: Fashion-MNIST, {len(X):,} x 784", ["method", "time", "ARI"], rows)
    ratio = times["EVoC"] / times["covey"]
    print_verdict("Speed-up", f"{ratio:.1f}x", "3x, at a higher ARI", ratio >= 3 and scores["covey"] > scores["EVoC"])


def run(settings: Settings) -> None:
    graphs = {name: read_graph(settings.data, name) for name in _VIECLUS}
    _against(graphs, "igraph", _igraph, 1, 2, settings.quick)
    _against(graphs, "PLM", _plm, _QUICK_EFFORT, 1, settings.quick)
    _search(graphs, 1 if settings.quick else 5)
    peer("networkit").setNumberOfThreads(settings.threads)  # it holds OpenMP to one, and covey obeys that
    _rows(settings)
