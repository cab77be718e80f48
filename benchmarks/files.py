"""KMeans on a memory-mapped file and on batches, beside MiniBatchKMeans and the fit in memory."""

import multiprocessing
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from sklearn.cluster import MiniBatchKMeans

import covey
from benchmarks import datasets
from benchmarks.harness import Settings, duration, print_table, print_verdict, timed

K, WIDTH, BLOCK = 256, 128, 100_000
PATIENCE = 60  # seconds for MiniBatchKMeans with its default batches, each of which reads every row's weight
ONE_EPOCH = partial(MiniBatchKMeans, batch_size=2**16, max_iter=1)


def embeddings(n: int, d: int, seed: int) -> np.ndarray:
    """Rows from a thousand overlapping groups of unequal size and spread, which mostly vary in a few directions."""
    groups = np.random.default_rng(0)
    scales = (np.arange(1, d + 1) ** -0.5).astype(np.float32)
    middles, spreads = groups.standard_normal((1000, d), np.float32), groups.uniform(0.5, 1, (1000, 1))
    rng = np.random.default_rng([1, seed])
    members = rng.choice(1000, n, p=groups.dirichlet(np.ones(1000)))
    return (middles[members] + spreads.astype(np.float32)[members] * rng.standard_normal((n, d), np.float32)) * scales


def write_file(path: Path, n: int) -> Path:
    rows = np.lib.format.open_memmap(path, "w+", np.float32, (n, WIDTH))
    for start in range(0, n, BLOCK):
        rows[start : start + BLOCK] = embeddings(BLOCK, WIDTH, start)
    rows.flush()
    return path


class Result(NamedTuple):
    seconds: float
    anonymous_bytes: int  # the most that the whole process held, apart from mapped files
    cost: float


@contextmanager
def peak_memory() -> Iterator[Callable[[], int]]:
    """Gives the most that this process has held so far, apart from mapped files."""
    process, peak, done = psutil.Process(), 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.02):
            memory = process.memory_info()
            peak = max(peak, memory.rss - getattr(memory, "shared", 0))

    threading.Thread(target=watch, daemon=True).start()
    yield lambda: peak
    done.set()


def _fit(estimator: Callable[..., Any], path: Path, mapped: bool) -> Result:
    estimator(K, random_state=0).fit(embeddings(20_000 if mapped else 500_000, WIDTH, 0))
    X = np.load(path, "r" if mapped else None)
    with peak_memory() as peak:
        seconds, model = timed(partial(estimator(K, random_state=0).fit, X))
    return Result(seconds, peak(), datasets.cost(X, model.cluster_centers_))


def in_new_process(estimator: Callable[..., Any], path: Path, mapped: bool = True, limit: float | None = None) -> Any:
    """The `Result`, or None if the fit was cut off."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            return pool.apply_async(_fit, (estimator, path, mapped)).get(limit)
        except multiprocessing.TimeoutError:
            return None


def files(settings: Settings) -> None:
    sizes, streamed = [1_200_000] if settings.quick else [1_200_000, 12_000_000], []
    with tempfile.TemporaryDirectory() as folder:
        for n in sizes:
            path = write_file(Path(folder) / "rows.npy", n)
            results = {
                "covey, streamed": in_new_process(covey.KMeans, path),
                "covey, in memory": in_new_process(covey.KMeans, path, mapped=False),
                "MiniBatchKMeans, one epoch in batches of 65,536": in_new_process(ONE_EPOCH, path),
                "MiniBatchKMeans": in_new_process(MiniBatchKMeans, path, limit=PATIENCE),
            }
            ours, whole, *peers = filter(None, results.values())
            rows = [
                [
                    name,
                    duration(fit.seconds),
                    f"{fit.anonymous_bytes / 1e6:,.0f} MB",
                    f"{fit.cost / whole.cost - 1:+.3%}",
                ]
                if fit
                else [name, f"cut off at {PATIENCE} s", "", ""]
                for name, fit in results.items()
            ]
            print_table(f"A file of {n:,} x {WIDTH} float32, k = {K}", ["fit", "time", "memory", "cost"], rows)
            streamed.append(ours)
    gap, ratio = ours.cost / whole.cost - 1, ours.seconds / min(fit.seconds for fit in peers)
    is_lower = ours.cost < min(fit.cost for fit in peers)
    print_verdict("Anonymous memory", f"{ours.anonymous_bytes / 1e6:.0f} MB", "1 GB", ours.anonymous_bytes < 1e9)
    print_verdict("Cost over the fit in memory", f"{gap:+.3%}", "0.2%", gap <= 0.002)
    print_verdict("Time over MiniBatchKMeans'", f"{ratio:.2f}", "2, at a lower cost", ratio <= 2 and is_lower)
    if len(streamed) == 2:
        growth, more = ours.seconds / streamed[0].seconds, ours.anonymous_bytes - streamed[0].anonymous_bytes
        print_verdict("Time for ten times the rows", f"{growth:.1f}x", "11x", growth <= 11)
        per_row = more / (sizes[1] - sizes[0])
        print_verdict("Memory for each further row", f"{per_row:.1f} bytes", "a label's 4", per_row < 4.5)


def batches() -> None:
    X = embeddings(500_000, WIDTH, 0)
    whole = datasets.cost(X, covey.KMeans(K, random_state=0).fit(X).cluster_centers_)

    def feed(estimator: Callable[..., Any], rows: np.ndarray, size: int) -> list[str]:
        model = estimator(K, random_state=0)
        seconds, _ = timed(lambda: [model.partial_fit(rows[at : at + size]) for at in range(0, len(rows), size)])
        return [duration(seconds), f"{datasets.cost(X, model.cluster_centers_) / whole - 1:+.1%}"]

    rows = (
        [order, f"{size:,}", *feed(covey.KMeans, rows, size), *feed(MiniBatchKMeans, rows, size)]
        for order, rows in {"shuffled": X, "sorted by a column": X[X[:, 0].argsort()]}.items()
        for size in (1000, 20_000)
    )
    columns = ["order", "batch", "covey", "cost", "MiniBatchKMeans", "cost"]
    print_table(f"partial_fit of {len(X):,} x {WIDTH}, k = {K}; costs over one whole fit", columns, rows)


def run(settings: Settings) -> None:
    files(settings)
    batches()
