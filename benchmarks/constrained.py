"""ConstrainedKMeans against k-means-constrained, COP-k-means, PCK-means and SciPy's linear programme.

A start of any of these peers runs on one thread. So both sides get one, and are timed by its processor time.
That of the process would also count the idle BLAS threads that spin after a fork.
"""

import itertools
import math
import multiprocessing
import signal
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp
from scipy.optimize import linprog
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import covey
from benchmarks.datasets import describe, gaussian, mssc, mssc_pairs
from benchmarks.harness import Settings, best_time, duration, peer, print_table, print_verdict

LARGE_SETS = "page_blocks", "eeg_eye", "letters", "pla85900"
SLACKS = {"equal": 0.0, "±10%": 0.1}
N_SEEDS = 3
CUT_OFF = 60  # seconds of a start of k-means-constrained,
LINKS_CUT_OFF = 5  # and of a peer with links
_ROUNDING = 1e-9


class Run(NamedTuple):
    seconds: float
    labels: np.ndarray | None  # None if it was cut off, or found none


def _run(fit: Callable[[], np.ndarray | None], limit: float = 0.0) -> Run:
    signal.setitimer(signal.ITIMER_PROF, limit)  # its signal ends the process
    with threadpool_limits(1):
        began = time.thread_time()
        labels = fit()
        return Run(time.thread_time() - began, labels)


def _run_apart(fit: Callable[[], np.ndarray | None], limit: float) -> Run:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        try:
            return pool.submit(_run, fit, limit).result()
        except BrokenExecutor:
            return Run(limit, None)


def _our_runs(X: np.ndarray, k: int, settings: dict[str, Any], **links: Any) -> list[Run]:
    def fit(seed: int) -> np.ndarray:
        return covey.ConstrainedKMeans(k, random_state=seed, n_jobs=1, **settings).fit_predict(X, **links)

    fit(0)
    return [_run(partial(fit, seed)) for seed in range(N_SEEDS)]


def _cost(X: np.ndarray, labels: Any) -> float:
    return sum(float(X[labels == label].var(axis=0).sum()) * np.sum(labels == label) for label in np.unique(labels))


def _limits(n: int, k: int, slack: float) -> dict[str, int]:
    return {"size_min": math.floor(n / k * (1 - slack)), "size_max": math.ceil(n / k * (1 + slack))}


def _min_cost_flow(X: np.ndarray, k: int, limits: dict[str, int], n_init: int) -> np.ndarray:
    return peer("k_means_constrained").KMeansConstrained(k, n_init=n_init, random_state=0, **limits).fit_predict(X)


def race_sizes(title: str, cases: list[tuple[str, np.ndarray, int]], n_init: int, target: int) -> None:
    """Our time and cost are the medians over the seeds."""
    peer("k_means_constrained")
    met = []

    def rows() -> Iterator[list[Any]]:
        for (name, X, k), (kind, slack) in itertools.product(cases, SLACKS.items()):
            limits = _limits(len(X), k, slack)
            ours = _our_runs(X, k, limits)
            for sizes in (np.bincount(run.labels, minlength=k) for run in ours):
                assert limits["size_min"] <= sizes.min() <= sizes.max() <= limits["size_max"]
            seconds, cost = np.median([(run.seconds, _cost(X, run.labels)) for run in ours], axis=0)
            theirs = _run_apart(partial(_min_cost_flow, X, k, limits, n_init), CUT_OFF)
            over = "over " * (theirs.labels is None)
            excess = None if theirs.labels is None else cost / _cost(X, theirs.labels) - 1
            met.append(theirs.seconds / seconds >= target and (excess or 0) <= _ROUNDING)
            times = duration(seconds), over + duration(theirs.seconds), f"{over}{theirs.seconds / seconds:.0f}x"
            yield [describe(name, X), k, kind, *times, "cut off" if excess is None else f"{excess:+.3%}"]

    print_table(title, ["data", "k", "sizes", "covey", "k-means-constrained", "speed", "our cost against its"], rows())
    print_verdict(f"Cases at {target}x, and at no higher cost", f"{sum(met)} of {len(met)}", "all", all(met))


def large_sets(settings: Settings) -> None:
    names = LARGE_SETS[: 1 if settings.quick else None]
    race_sizes("Against one start", [(name, mssc(settings.data, name), k) for name in names for k in (10, 50)], 1, 30)


def small_sets(settings: Settings) -> None:
    sets = {pair.name: pair.X for pair in mssc_pairs(settings.data) if len(pair.X) < 5000}
    cases = [(name, X, k) for name, X in sets.items() for k in (10, 50) if len(X) >= 5 * k]
    race_sizes("Against ten starts", cases[:: 4 if settings.quick else 1], 10, 10)


def million_rows(settings: Settings) -> None:
    n = 200_000 if settings.quick else 1_000_000
    sets = {"blobs": make_blobs(n, 16, centers=300, cluster_std=3, random_state=0)[0], "noise": gaussian(n, 16)}
    rows = []
    for name, X in sets.items():
        free = covey.KMeans(100, random_state=0, n_jobs=settings.threads)
        equal = covey.ConstrainedKMeans(100, balanced=True, random_state=0, n_jobs=settings.threads)
        free_seconds, seconds = (best_time(partial(model.fit, X), 0)[0] for model in (free, equal))
        tracemalloc.start()  # the kernels allocate nothing, so this sees every array
        assert np.ptp(np.bincount(equal.fit_predict(X))) == 0
        peak = tracemalloc.get_traced_memory()[1] + X.nbytes
        tracemalloc.stop()
        excess = _cost(X, equal.labels_) / _cost(X, free.labels_) - 1
        rows.append((describe(name, X), free_seconds, seconds, peak, excess))
    print_table(
        f"Equal sizes against KMeans, k = 100, by the clock on {settings.threads} threads",
        ["data", "KMeans", "equal sizes", "ratio", "memory, with the rows", "cost against KMeans"],
        (
            [name, duration(free), duration(own), f"{own / free:.1f}", f"{peak / 1e6:.0f} MB", f"{excess:+.1%}"]
            for name, free, own, peak, excess in rows
        ),
    )
    ratio = max(own / free for _, free, own, _, _ in rows)
    peak = max(row[3] for row in rows)
    print_verdict("Time over that of KMeans", f"{ratio:.1f}", "5", ratio <= 5)
    print_verdict("Memory", f"{peak / 1e6:.0f} MB", "1 GB", peak < 1e9)


def _linear_programme(costs: np.ndarray, size_min: int, size_max: int) -> float:
    n, k = costs.shape
    sizes = sp.kron(np.ones((1, n)), sp.eye(k))
    bounds = np.repeat([size_max, -size_min], k)
    return linprog(costs.ravel(), sp.vstack([sizes, -sizes]), bounds, sp.kron(sp.eye(n), np.ones(k)), np.ones(n)).fun


def fixed_centres(settings: Settings) -> None:
    rng = np.random.default_rng(0)
    gaps = []
    seconds = np.zeros(2)
    for _ in range(20 if settings.quick else 200):
        n, k, d = rng.integers([30, 2, 1], [400, 20, 10])
        limits = _limits(n, k, rng.choice([0, 0.1, 0.5]))
        model = covey.ConstrainedKMeans(k, max_iter=1, search="lloyd", random_state=0, n_jobs=1, **limits)
        model.fit(rng.normal(size=(n, d)))
        X = rng.normal(size=(n, d))
        costs = cdist(X, model.cluster_centers_, "sqeuclidean")
        ours = _run(partial(model.predict, X, limits=True))
        began = time.thread_time()
        least = _linear_programme(costs, **limits)
        seconds += ours.seconds, time.thread_time() - began
        gaps.append(abs(costs[np.arange(n), ours.labels].sum() / least - 1))
    what = f"Greatest gap to the linear programme in {len(gaps)} inputs, at {seconds[1] / seconds[0]:.0f}x its speed"
    print_verdict(what, f"{max(gaps):.0e}", "none", max(gaps) < _ROUNDING)


def _classes(settings: Settings) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    yield "digits", *load_digits(return_X_y=True)
    for path in sorted((settings.data / "classes").glob("*.csv.gz"))[:: 4 if settings.quick else 1]:
        table = pl.read_csv(path, infer_schema_length=None).drop_nulls()
        classes = np.unique(table["truth"].to_numpy(), return_inverse=True)[1]
        yield path.name.removesuffix(".csv.gz"), scale(table.drop("truth").to_numpy().astype(float)), classes


def _with_links(method: str, X: np.ndarray, k: int, together: np.ndarray, apart: np.ndarray, seed: int) -> Any:
    np.random.seed(seed)  # noqa: NPY002 (it has no other seed)
    errors = peer("active_semi_clustering.exceptions")
    model = getattr(peer("active_semi_clustering.semi_supervised.pairwise_constraints"), method)(k)
    try:
        with warnings.catch_warnings(action="ignore"):
            return model.fit(X, ml=together.tolist(), cl=apart.tolist()).labels_
    except (errors.ClusteringNotFoundException, errors.EmptyClustersException):
        return None


def links(settings: Settings) -> None:
    """As many random pairs as half the rows. The figures are means over the seeds that gave labels."""
    peer("active_semi_clustering.semi_supervised.pairwise_constraints")
    results = []

    def rows() -> Iterator[list[Any]]:
        for name, X, classes in _classes(settings):
            k = classes.max() + 1
            pairs = np.random.default_rng(0).integers(len(X), size=(len(X) // 2, 2))
            is_same = np.equal(*classes[pairs].T)
            together, apart = pairs[is_same], pairs[~is_same]
            sides = [_our_runs(X, k, {}, must_link=together, cannot_link=apart)]
            for method in "COPKMeans", "PCKMeans":
                fit = partial(_with_links, method, X, k, together, apart)
                sides.append([_run_apart(partial(fit, seed), LINKS_CUT_OFF) for seed in range(N_SEEDS)])
            figures = np.full((3, 3), np.nan)
            cells = []
            for own, runs in zip(figures, sides, strict=True):
                if runs := [run for run in runs if run.labels is not None]:
                    broken = [np.sum(np.equal(*run.labels[pairs].T) != is_same) for run in runs]
                    scores = [adjusted_rand_score(classes, run.labels) for run in runs]
                    own[:] = np.mean([[run.seconds for run in runs], scores, broken], axis=1)
                cells.append(f"{own[1]:.3f}, {duration(own[0])}, {own[2]:.0f}" if runs else "no labels")
            speed = np.nanmin([*figures[1:, 0], LINKS_CUT_OFF]) / figures[0, 0]
            results.append((figures[0, 2] == 0, not (figures[1:, 1] > figures[0, 1] + _ROUNDING).any(), speed >= 20))
            yield [describe(name, X), k, *cells, f"{speed:.0f}x"]

    columns = ["data", "k", "covey", "COP-k-means", "PCK-means", "speed against the faster"]
    print_table("Links from the classes: ARI, time and links broken", columns, rows())
    targets = "no link broken", "an ARI at or above both peers'", "20x the faster peer"
    for what, met in zip(targets, zip(*results, strict=True), strict=True):
        print_verdict(f"Sets with {what}", f"{sum(met)} of {len(met)}", "all", all(met))


def run(settings: Settings) -> None:
    for part in fixed_centres, large_sets, small_sets, links, million_rows:
        part(settings)
