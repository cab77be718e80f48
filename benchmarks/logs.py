"""`covey fit` on order lines: its roll-up beside a plain group-by, and its time and memory on ten million lines."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.commands import command
from benchmarks.harness import Settings, duration, print_table, print_verdict
from benchmarks.streaming import measured
from covey.tables.logs.example import example_log

N_CUSTOMERS = 335_000
N_ROUNDS = 2
COVEY = "import covey.cli; covey.cli.main()"
# Recency, frequency and value only, where covey also works out tenure, returns, shares and each customer's country.
POLARS = """
import sys, polars as pl
lines = pl.{reader}(sys.argv[1], schema_overrides={{"ordered_at": pl.{dates}}}).lazy()
value = (pl.col("unit_price") * pl.col("quantity")).sum()
lines.group_by("customer_id").agg(pl.max("ordered_at"), pl.n_unique("order_id"), value).collect(engine="{engine}")
"""


def real_log(settings: Settings, out: Path) -> None:
    path = settings.data / "exports" / "order_lines.csv.gz"
    command("fit", path, "--out", out).check_returncode()
    lines = pd.read_csv(path, parse_dates=["InvoiceDate"])
    groups = lines.assign(value=lines["Quantity"] * lines["UnitPrice"]).groupby("CustomerID")
    recency = (lines["InvoiceDate"].max() - groups["InvoiceDate"].max()).dt.days
    expected = np.column_stack([recency.index, recency, groups["InvoiceNo"].nunique(), groups["value"].sum()])
    found = pd.read_csv(out / "rollup.csv")[["CustomerID", "recency", "frequency", "value"]].to_numpy()
    n_equal = int(np.isclose(found, expected, 0, 1e-6).all(axis=1).sum()) if found.shape == expected.shape else 0
    figures = f"{n_equal:,} of {len(expected):,} customers, from {len(lines):,} lines"
    print_verdict("Roll-up equal to a group-by in pandas", figures, "all", n_equal == len(expected))


def long_log(settings: Settings, folder: Path) -> None:
    path, small, out = folder / "log.csv", folder / "small.csv", folder / "out"
    log = example_log(N_CUSTOMERS // (10 if settings.quick else 1))
    log.write_csv(path)
    example_log(300).write_csv(small)
    title = f"{log.height:,} lines, {log['customer_id'].drop_nulls().n_unique():,} customers"
    del log
    jobs = {
        "Polars, parsing the dates": ([path], POLARS.format(reader="read_csv", dates="Datetime", engine="in-memory")),
        "Polars, with dates as text": ([path], POLARS.format(reader="scan_csv", dates="String", engine="streaming")),
        "start-up: covey fit on 300 customers": (["fit", small, "--out", out], COVEY),
        "covey fit --labels-only": (["fit", path, "--out", out, "--labels-only"], COVEY),
        "covey fit": (["fit", path, "--out", out], COVEY),
    }
    # They take turns, so that a slow spell of the machine falls on all of them.
    runs = np.array([[measured(*each, program=program) for each, program in jobs.values()] for _ in range(N_ROUNDS)])
    seconds, held = runs[:, :, 0].min(axis=0), runs[:, :, 1].max(axis=0)
    rows = zip(jobs, map(duration, seconds), (f"{each / 1e6:,.0f} MB" for each in held), strict=True)
    print_table(f"{title}, {path.stat().st_size / 1e6:,.0f} MB", ["job", "time", "memory"], rows)
    for peer, ratio in zip(jobs, (seconds[-1] - seconds[2]) / seconds[:2], strict=False):
        print_verdict(f"Beyond start-up, against {peer}", f"{ratio:.1f}x", "3x", ratio <= 3)
    print_verdict("Memory", f"{held[-1] / 1e6:,.0f} MB", "under 1 GB", held[-1] < 1e9)


def run(settings: Settings) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        real_log(settings, Path(scratch, "real"))
        long_log(settings, Path(scratch))
