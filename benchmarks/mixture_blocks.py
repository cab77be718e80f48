"""GaussianMixture on a file of ten times the memory that it takes, and on two Dask workers, against memory."""

import multiprocessing
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import covey
from benchmarks.cluster import cluster_of
from benchmarks.files import WIDTH, embeddings, peak_memory, write_file
from benchmarks.harness import Settings, duration, peer, print_table, print_verdict, timed

K = 16
MIXTURE = partial(covey.GaussianMixture, K, covariance_type="diag", random_state=0)  # whose steps hide reading least


def _measure(X: Any) -> tuple[float, float, float]:
    """The seconds of a fit and of one step, and the likelihood. All start alike, as seeds alone differ by 0.5%."""
    first = MIXTURE().fit(embeddings(50_000, WIDTH, 1))
    start = {"means_init": first.means_, "weights_init": first.weights_, "precisions_init": first.precisions_}
    with warnings.catch_warnings(action="ignore"):
        one_step = timed(partial(MIXTURE(max_iter=1, **start).fit, X))[0]
    seconds, model = timed(partial(MIXTURE(**start).fit, X))
    return seconds, (seconds - one_step) / (model.n_iter_ - 1), model.lower_bound_


def _on_file(path: Path, is_mapped: bool) -> tuple[float, float, float, int]:
    with peak_memory() as peak:
        return *_measure(np.load(path, "r" if is_mapped else None)), peak()


def _block(path: Path, start: int, size: int) -> np.ndarray:
    return np.array(np.load(path, "r")[start : start + size])


def _results(path: Path, n: int) -> Iterator[tuple[str, float, float, float, int]]:
    for name, is_mapped in ("in memory", False), ("from the file", True):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            yield name, *pool.apply(_on_file, (path, is_mapped))
    dask, da, size = peer("dask"), peer("dask.array"), 200_000
    blocks = [dask.delayed(_block)(path, start, size) for start in range(0, n, size)]
    with cluster_of(2):
        rows = da.concatenate([da.from_delayed(each, (size, WIDTH), np.float32) for each in blocks]).persist()
        MIXTURE().fit(rows.blocks[:2])
        peer("distributed").wait(rows)
        yield "on two workers", *_measure(rows), 0


def run(settings: Settings) -> None:
    n = 1_200_000 if settings.quick else 10_000_000
    with tempfile.TemporaryDirectory() as folder:
        path = write_file(Path(folder) / "rows.npy", n)
        results = list(_results(path, n))
        size = path.stat().st_size
    scores = [score for _, _, _, score, _ in results]
    gaps = [(score - scores[0]) / abs(scores[0]) for score in scores]
    rows = (
        [name, duration(fit), duration(step), f"{peak / 1e6:,.0f} MB" * bool(peak), f"{gap:+.4%}"]
        for (name, fit, step, _, peak), gap in zip(results, gaps, strict=True)
    )
    columns = ["rows", "fit", "a step", "memory", "log-likelihood"]
    print_table(f"{n:,} x {WIDTH} float32 ({size / 1e9:.1f} GB), {K} diagonal components", columns, rows)
    ratio = max(each[2] for each in results[1:]) / results[0][2]
    print_verdict("The least likelihood against that in memory", f"{min(gaps):+.4%}", "-0.1%", min(gaps) >= -0.001)
    print_verdict("The slower step over that in memory", f"{ratio:.2f}", "1.5", ratio <= 1.5)
    print_verdict("The file over the memory", f"{size / results[1][4]:.1f}", "10", size >= 10 * results[1][4])
