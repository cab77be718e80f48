"""KMeans on a Dask cluster of this machine's cores: against dask-ml, against memory, and its traffic."""

import _thread
import logging
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import psutil

import covey
from benchmarks import datasets
from benchmarks.files import embeddings
from benchmarks.harness import Settings, best_time, duration, peer, print_table, print_verdict, timed

K, WIDTH, BLOCK, N_STEPS = 64, 32, 500_000, 30
PEER_STEPS = 15  # of its default 300, which take many minutes
PATIENCE = 45  # seconds


@contextmanager
def cluster_of(n_workers: int) -> Iterator[Any]:
    distributed = peer("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.ERROR}
    with (
        distributed.LocalCluster(n_workers=n_workers, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def on_workers(n_blocks: int, block: int, d: int) -> Any:
    dask, da = peer("dask"), peer("dask.array")
    blocks = [dask.delayed(embeddings)(block, d, seed) for seed in range(n_blocks)]
    rows = da.concatenate([da.from_delayed(each, (block, d), np.float32) for each in blocks]).persist()
    peer("distributed").wait(rows)
    return rows


def lloyd(X: Any, start: np.ndarray, n_steps: int, n_jobs: int | None = None) -> None:
    model = covey.KMeans(len(start), init=start, max_iter=n_steps, tol=0, n_jobs=n_jobs).fit(X)
    assert model.n_iter_ == n_steps


def iterations(rows: Any) -> None:
    X = rows.compute()
    start = datasets.random_rows(X, K)
    there, here = (best_time(partial(lloyd, each, start, N_STEPS, 2), 0)[0] / N_STEPS for each in (rows, X))
    measured = f"{there / here:.2f} ({duration(there)} against {duration(here)})"
    what = f"Each of {N_STEPS} iterations, set-up included, over the time in memory"
    print_verdict(what, measured, "1.5", there <= 1.5 * here)


def peer_centres(rows: Any) -> np.ndarray | None:
    """After dask-ml's seeding and first steps, or None if those outlast our patience."""
    estimator = peer("dask_ml.cluster").KMeans(K, random_state=0, max_iter=PEER_STEPS)
    timer = threading.Timer(PATIENCE, _thread.interrupt_main)
    timer.start()
    try:
        with warnings.catch_warnings(action="ignore"):
            return estimator.fit(rows).cluster_centers_
    except KeyboardInterrupt:
        if not timer.finished.wait(1):
            raise
        return None
    finally:
        timer.cancel()


def against_peer(rows: Any) -> list[str]:
    """dask-ml's time is a lower bound. Its cost is the one that the rest of its 300 Lloyd steps would reach."""
    seconds, model = timed(partial(covey.KMeans(K, random_state=0, n_jobs=2).fit, rows))
    X, (peer_seconds, centres), costs = rows.compute(), timed(partial(peer_centres, rows)), "cut off"
    if centres is not None:
        centres = covey.KMeans(K, init=centres, max_iter=300 - PEER_STEPS).fit(X).cluster_centers_
        costs = f"{datasets.cost(X, model.cluster_centers_) / datasets.cost(X, centres) - 1:+.2%}"
    return [f"{len(X):,}", duration(seconds), f"> {duration(peer_seconds)}", f"> {peer_seconds / seconds:.0f}x", costs]


def speed(settings: Settings) -> None:
    with cluster_of(2):
        few = on_workers(2, BLOCK, WIDTH)
        many = few if settings.quick else on_workers(20, BLOCK, WIDTH)
        for rows in few, few[:20_000].compute():
            covey.KMeans(K).fit(rows)
        iterations(many)
        title = f"Default fits on two workers, {WIDTH} float32 features, k = {K} (target: 4x at no higher cost)"
        columns = ["rows", "covey", "dask-ml", "speed-up", "cost against dask-ml"]
        print_table(title, columns, map(against_peer, [few] if settings.quick else [few, many]))


def modelled_bytes(n_workers: int, n_blocks: int, k: int, d: int) -> int:
    """On the client's link in one iteration: see docs/dask.md."""
    return n_workers * (4 * k * d + 8 * k * (d + 1) + 2000) + 300 * n_blocks


def loopback_bytes(job: Any) -> int:
    def sent() -> int:
        counters = psutil.net_io_counters(pernic=True)
        return sum(counter.bytes_sent for name, counter in counters.items() if name.lower().startswith("lo"))

    before = sent()
    job()
    time.sleep(0.1)
    return sent() - before


def traffic() -> None:
    def rows() -> Iterator[list[Any]]:
        for n_workers in (2, 4):
            with cluster_of(n_workers):
                for n_blocks, block, k, d in (
                    (8, 5000, 64, 32),
                    (8, 50_000, 64, 32),
                    (80, 500, 64, 32),
                    (8, 20_000, 1024, 128),
                ):
                    X, start = on_workers(n_blocks, block, d), embeddings(k, d, 99)
                    lloyd(X, start, 1)
                    few, many = (loopback_bytes(partial(lloyd, X, start, n_steps)) for n_steps in (2, 12))
                    measured = (many - few) / 10 / 2  # each byte crosses twice, through the scheduler
                    model = modelled_bytes(n_workers, n_blocks, k, d)
                    yield [
                        n_workers,
                        f"{len(X):,} x {d}",
                        n_blocks,
                        k,
                        f"{model / 1e3:,.0f} kB",
                        f"{measured / 1e3:,.0f} kB",
                    ]

    print_table("Bytes for each iteration", ["workers", "rows", "blocks", "k", "model", "measured"], rows())


def run(settings: Settings) -> None:
    speed(settings)
    traffic()
