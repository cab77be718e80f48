"""`covey fit` and `covey predict` on files that they stream: time and memory, at one and ten times the rows."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import psutil

from benchmarks.harness import Settings, duration, print_table, print_verdict
from covey.tables.example import example_table

# The smaller files would fit in memory, so the size at which streaming begins is set to nothing.
STREAMING_COVEY = """
import covey.cli, covey.backends.inputs, covey.tables.io.reading
covey.tables.io.reading.LARGE_BYTES = covey.backends.inputs.STREAMED_BYTES = 0
covey.cli.main()
"""
ROWS = {"csv": 300_000, "parquet": 600_000}
"""At 1x: enough for the several pieces that a command holds at once."""
BYTES_A_ROW = 32
"""What may grow with the rows: a label, a distance and a flag, and the copies that counting them makes."""
SLACK_BYTES = 100e6
"""Two runs of the same command differ by about this much, as the allocators hand memory back when they choose."""


def measured(*arguments: object, program: str = STREAMING_COVEY) -> tuple[float, int]:
    """A command's seconds, and the most memory that it held which no file backs."""
    began, most = time.perf_counter(), 0
    with psutil.Popen([sys.executable, "-c", program, *map(str, arguments), "--quiet"]) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                held = process.memory_info()
                most = max(most, held.rss - getattr(held, "shared", 0))
            time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, ["covey", *map(str, arguments)])
    return time.perf_counter() - began, most


def vectors(n_rows: int, seed: int, width: int = 32, k: int = 64) -> np.ndarray:
    centres, rng = np.random.default_rng(0).normal(size=(k, width)).astype(np.float32), np.random.default_rng(seed + 1)
    return centres[rng.integers(k, size=n_rows)] + rng.standard_normal((n_rows, width), np.float32)


def write(path: Path, make: Callable[[int, int], pl.DataFrame], n_rows: int, n_parts: int) -> None:
    parts = pl.concat(
        pl.defer(lambda seed=seed: make(n_rows, seed), schema=make(50, 0).schema) for seed in range(n_parts)
    )
    parts.sink_csv(path) if path.suffix == ".csv" else parts.sink_parquet(path)


def customers(n_rows: int, seed: int) -> pl.DataFrame:
    """Each part has customers of its own, or the whole would be a log."""
    return example_table(n_rows, seed).with_columns(pl.col("customer_id") + seed * n_rows)


KINDS: dict[str, tuple[Callable[[int, int], pl.DataFrame], list[str]]] = {
    "raw": (lambda n_rows, seed: pl.DataFrame(vectors(n_rows, seed)), ["--raw", "-k", "64", "--labels-only"]),
    "mixed": (customers, []),
}


def growth(folder: Path, kind: str, suffix: str, n_rows: int) -> Iterator[tuple[list[Any], bool]]:
    """A line for each command, and whether it meets the target."""
    (make, options), source, out, runs = KINDS[kind], folder / f"input.{suffix}", folder / kind, []
    fit = ["fit", source, "--out", out, "--format", suffix, *options]
    predict = ["predict", out, source, "--out", folder / f"labels.{suffix}", *options[3:]]
    for n_parts in 1, 10:
        write(source, make, n_rows, n_parts)
        runs.append([measured(*fit), measured(*predict)])
    shape = f"{kind} {suffix}, {10 * n_rows:,} x {make(50, 0).width}, {source.stat().st_size / 1e6:,.0f} MB"
    for command, (seconds, held), (more_seconds, more_held) in zip(["fit", "predict"], *runs, strict=True):
        figures = [duration(seconds), duration(more_seconds), f"{more_seconds / seconds:.1f}x"]
        is_met = more_seconds <= 11 * seconds and more_held - held <= 9 * n_rows * BYTES_A_ROW + SLACK_BYTES
        yield [shape, command, *figures, f"{held / 1e6:.0f} MB", f"{more_held / 1e6:.0f} MB"], is_met


def embeddings(folder: Path, n_rows: int) -> None:
    path, step = folder / "vectors.npy", 100_000
    matrix = np.lib.format.open_memmap(path, "w+", np.float32, (n_rows, 128))
    for start in range(0, n_rows, step):
        matrix[start : start + step] = vectors(min(step, n_rows - start), start, 128, 256)
    del matrix
    seconds, held = measured("fit", path, "-k", 256, "--labels-only", "--out", folder / "embeddings")
    figures = f"{duration(seconds)}, {held / 1e6:.0f} MB"
    print_verdict(f"covey fit on a .npy of {n_rows:,} x 128, k = 256", figures, "under 1 GB", held < 1e9)


def long_table(folder: Path, n_rows: int) -> None:
    path, figures = folder / "long.csv", []
    for n_parts in 2, 20:
        write(path, customers, n_rows // 20, n_parts)
        figures.append(measured("fit", path, "--out", folder / "long"))
    (seconds, _), (more_seconds, held) = figures
    what = f"covey fit on a CSV of {n_rows:,} mixed rows, {path.stat().st_size / 1e9:.1f} GB"
    found = f"{duration(more_seconds)}, {more_seconds / seconds:.1f}x that of a tenth, {held / 1e6:.0f} MB"
    print_verdict(what, found, "11x, and under 1 GB", more_seconds <= 11 * seconds and held < 1e9)


def run(settings: Settings) -> None:
    thinning, met = 10 if settings.quick else 1, []
    with tempfile.TemporaryDirectory() as scratch:

        def lines() -> Iterator[list[Any]]:
            for kind in KINDS:
                list(growth(Path(scratch), kind, "csv", 1000))  # compiles what it needs
                for suffix, n_rows in ROWS.items():
                    for line, is_met in growth(Path(scratch), kind, suffix, n_rows // thinning):
                        met.append(is_met)
                        yield line

        columns = ["input at 10x", "command", "time at 1x", "at 10x", "ratio", "memory at 1x", "at 10x"]
        print_table("The whole command, streaming", columns, lines())
        target = "at most 11x the time, and memory that grows only by the labels"
        print_verdict("Ten times the rows", f"{sum(met)} of {len(met)} within both", target, all(met))
        embeddings(Path(scratch), 1_200_000 // thinning)
        long_table(Path(scratch), 20_000_000 // thinning)
