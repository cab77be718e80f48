"""KMeans on a Dask cluster of this machine's cores: against dask-ml, against memory, and its traffic."""

import logging
import time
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


def speed(settings: Settings) -> None:
    with cluster_of(2):
        rows = on_workers(4 if settings.quick else 20, BLOCK, WIDTH)
        X = rows.compute()
        start = datasets.random_rows(X, K)
        covey.KMeans(K).fit(rows[:: len(X) // 20_000])
        steps = [best_time(partial(lloyd, each, start, N_STEPS, 2), 0)[0] / N_STEPS for each in (rows, X)]
        theirs = peer("dask_ml.cluster").KMeans
        theirs(4, max_iter=2).fit(rows[:: len(X) // 20_000])
        estimators = {
            "covey": covey.KMeans(K, random_state=0, n_jobs=2),
            "dask-ml": theirs(K, random_state=0, max_iter=PEER_STEPS),
        }
        fits = {name: timed(partial(estimator.fit, rows)) for name, estimator in estimators.items()}
    # dask-ml's time is a lower bound. Its cost is the one that the rest of its Lloyd steps would reach.
    cut_off = fits["dask-ml"]
    fits["dask-ml"] = cut_off[0], covey.KMeans(K, init=cut_off[1].cluster_centers_, max_iter=300 - PEER_STEPS).fit(X)
    (seconds, cost), (peer_seconds, peer_cost) = results = [
        (seconds, datasets.cost(X, model.cluster_centers_)) for seconds, model in fits.values()
    ]
    table = [[name, duration(seconds), f"{cost:.6g}"] for name, (seconds, cost) in zip(fits, results, strict=True)]
    print_table(f"Default fits on two workers, {len(X):,} x {WIDTH} float32, k = {K}", ["fit", "time", "cost"], table)
    ratio, slowness = peer_seconds / seconds, steps[0] / steps[1]
    print_verdict(
        f"Against dask-ml's first {PEER_STEPS} steps",
        f"{ratio:.1f}x",
        "4x at no higher cost",
        ratio >= 4 and cost <= peer_cost,
    )
    measured = f"{slowness:.2f} ({duration(steps[0])} against {duration(steps[1])})"
    print_verdict(
        f"Each of {N_STEPS} iterations, set-up included, over the time in memory", measured, "1.5", slowness <= 1.5
    )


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
