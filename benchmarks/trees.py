"""Trees: `linkage` against fastcluster and quitefastmst, and DIANA against R's `cluster::diana`."""

import shutil
import subprocess
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import cophenet
from sklearn.cluster import BisectingKMeans

import covey
from benchmarks import datasets
from benchmarks.harness import Settings, best_time, duration, peer, print_table, print_verdict, timed

WIDTHS = 2, 16, 128
_DIANA = """
paths <- commandArgs(TRUE); x <- as.matrix(read.table(paths[1]))
seconds <- system.time(tree <- cluster::diana(x))[["elapsed"]]
writeBin(c(seconds, cophenetic(as.hclust(tree))), paths[2])
"""

Contest = Callable[[np.ndarray], tuple[float, Callable[[np.ndarray], bool]]]
"""Runs the peer, and returns its time and a test of whether a tree is the same as its own."""


def groups(n: int, d: int) -> np.ndarray:
    """Twenty round groups that overlap in few dimensions and lie apart in many."""
    rng = np.random.default_rng(d)
    return rng.normal(size=(n, d)) + 2 * rng.normal(size=(20, d))[rng.integers(20, size=n)]


def _fastcluster(method: str, X: np.ndarray) -> tuple[float, Callable[[np.ndarray], bool]]:
    """The faster of its two routines, where it has two."""
    fastcluster = peer("fastcluster")
    routines = [fastcluster.linkage_vector] * (method == "ward" and X.shape[1] <= 16)
    routines += [fastcluster.linkage] * (not routines or X.shape[1] > 4)
    runs = [best_time(partial(routine, X, method), 0.5) for routine in routines]
    seconds, theirs = min(runs, key=lambda run: run[0])
    return seconds, lambda ours: np.array_equal(ours[:, :2], theirs[:, :2]) and np.allclose(ours, theirs, 1e-9, 0)


def _quitefastmst(threads: int, X: np.ndarray) -> tuple[float, Callable[[np.ndarray], bool]]:
    """The faster of its kd-tree, which takes up to 20 features, and its Prim. It makes no linkage matrix."""
    quitefastmst = peer("quitefastmst")
    quitefastmst.omp_set_num_threads(threads)
    algorithms = ["auto"] + ["brute"] * (4 < X.shape[1] <= 20)
    runs = [best_time(partial(quitefastmst.mst_euclid, X, algorithm=name), 0.3, 1) for name in algorithms]
    seconds, (lengths, _) = min(runs, key=lambda run: run[0])
    return seconds, lambda ours: np.allclose(ours[:, 2], np.sort(lengths), 1e-9, 0)


def _r_diana(X: np.ndarray) -> tuple[float, Callable[[np.ndarray], bool]]:
    if shutil.which("Rscript") is None:
        raise SystemExit("The peer cluster::diana is missing. Install R and its cluster package (r-cran-cluster).")
    with tempfile.TemporaryDirectory() as folder:
        script, rows, answer = (Path(folder, name) for name in ("diana.R", "rows.txt", "answer.bin"))
        script.write_text(_DIANA)
        np.savetxt(rows, X)
        subprocess.run(["Rscript", script, rows, answer], check=True)
        values = np.fromfile(answer)
    return values[0], lambda ours: np.allclose(cophenet(ours), values[1:], 1e-9, 0)


def race(
    title: str,
    contest: Contest,
    build: Callable[[np.ndarray], np.ndarray],
    shapes: list[tuple[int, int]],
    target: Callable[[int], float],
) -> None:
    met = []

    def rows() -> Iterator[list[Any]]:
        for n, d in shapes:
            X = groups(n, d)
            build(X[:2000])  # loads the kernels
            peer_seconds, is_same = contest(X)
            seconds, tree = best_time(partial(build, X), 0.3)
            met.append(is_same(tree) and peer_seconds / seconds >= target(d))
            times = duration(peer_seconds), duration(seconds), f"{peer_seconds / seconds:.1f}x", f"{target(d)}x"
            yield [f"{n:,} x {d}", *times, "yes" if is_same(tree) else "NO"]

    print_table(title, ["rows", "peer", "covey", "speed-up", "target", "same tree"], rows())
    print_verdict("Rows that meet their target", f"{sum(met)} of {len(met)}", "all", all(met))


def ward(settings: Settings) -> None:
    shapes = [(n, d) for d in (2, 4, 16, 128) for n in (1000, 4000 if settings.quick else 12_000)]
    build = partial(covey.linkage, method="ward", n_jobs=settings.threads)
    race("Ward against fastcluster", partial(_fastcluster, "ward"), build, shapes, lambda d: 10 if d <= 4 else 4)


def matrices(settings: Settings, method: str) -> None:
    shapes = [(n, d) for d in WIDTHS for n in (1000, 3000 if settings.quick else 10_000)]
    build = partial(covey.linkage, method=method, n_jobs=settings.threads)
    race(
        f"{method.capitalize()} linkage against fastcluster", partial(_fastcluster, method), build, shapes, lambda d: 2
    )


def single(settings: Settings) -> None:
    large = {2: 500_000, 4: 200_000, 16: 20_000, 128: 10_000}
    shapes = [(n, d) for d in large for n in (2000, large[d] // (4 if settings.quick else 1))]
    contest, build = partial(_quitefastmst, settings.threads), partial(covey.linkage, n_jobs=settings.threads)
    race("Single linkage against quitefastmst", contest, build, shapes, lambda d: 1 if d <= 4 else 2)


def diana(settings: Settings) -> None:
    model = covey.DivisiveClustering(method="diana", n_jobs=settings.threads)
    shapes = [(1000 if settings.quick else 2000, d) for d in WIDTHS]
    race("DIANA against R's cluster::diana", _r_diana, lambda X: model.fit(X).linkage_matrix_, shapes, lambda d: 20)


def bisecting(settings: Settings, k: int = 64) -> None:
    def cost(X: np.ndarray, labels: np.ndarray) -> float:
        return sum(datasets.cost(X[labels == j], X[labels == j].mean(axis=0, keepdims=True)) for j in range(k))

    def rows() -> Iterator[list[Any]]:
        ours = covey.DivisiveClustering(k, method="bisecting", n_jobs=settings.threads)
        for d in WIDTHS:
            X = groups(20_000 if settings.quick else 100_000, d)
            peer_seconds, theirs = best_time(partial(BisectingKMeans(k, random_state=0).fit_predict, X), 0.3, 1)
            seconds, labels = best_time(partial(ours.fit_predict, X), 0.3)
            excess = cost(X, labels) / cost(X, theirs) - 1
            yield [f"{len(X):,} x {d}", duration(peer_seconds), duration(seconds), f"{excess:+.1%}"]

    columns = [
        "rows",
        f"scikit-learn, {k - 1} splits",
        "covey, the whole tree",
        f"cost at k = {k} against scikit-learn",
    ]
    print_table("Bisecting k-means", columns, rows())


def memory(settings: Settings) -> None:
    X = groups(1_000_000, 2)
    build = partial(covey.linkage, method="ward", n_jobs=settings.threads)
    build(X[:5000])
    seconds = timed(partial(build, X))[0]
    tracemalloc.start()  # it sees every array, and kernels allocate nothing
    build(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print_verdict("Ward, 1,000,000 x 2", f"{peak / 1e6:.0f} MB, {duration(seconds)}", "under 1 GB", peak < 1e9)


def run(settings: Settings) -> None:
    ward(settings)
    memory(settings)
    matrices(settings, "average")
    matrices(settings, "complete")
    single(settings)
    diana(settings)
    bisecting(settings)
