"""`covey fit` with limits on sizes."""

import json
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from cli.running import refused, run
from segments.test_territories import SHOPS
from tables.small_pieces import small_pieces

from covey.tables import frames
from covey.tables.logs.example import example_log


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SHOPS.write_csv("shops.csv")


def totals(column=None, file="labels.csv"):
    labels = pl.read_csv(f"covey-out/{file}")
    return np.bincount(labels["cluster"], labels[column] if column else None)


def summary():
    return json.loads(Path("covey-out/summary.json").read_text())


@pytest.mark.parametrize("kind", ["table", "long", "raw"])
@pytest.mark.parametrize(
    ("options", "column", "least", "most"),
    [
        ("-k 6 --balanced", None, 150, 150),
        ("--min-size 80 --max-size 100", None, 80, 100),
        ("-k 8 --balance-by revenue --max-size 90000", "revenue", 0, 90_000),
        ("-k 5 --balance-by revenue", "revenue", *SHOPS["revenue"].sum() / 5 * np.array([0.99, 1.01])),
    ],
)
def test_the_limits_hold_in_the_labels(kind, options, column, least, most, monkeypatch):
    monkeypatch.setattr(frames, "SAMPLE_ROWS", 300)
    with small_pieces() if kind == "long" else nullcontext():
        run(f"fit shops.csv {options}" + " --raw" * (kind == "raw"))
    loads = totals(column)
    assert least <= loads.min() <= loads.max() <= most
    found = summary()
    assert (found["method"], found["streamed"], found["limits"]["column"]) == ("constrained", kind == "long", column)
    np.testing.assert_allclose(found["limits"]["loads"], loads)
    np.testing.assert_allclose(found["limits"]["most"], most, rtol=1e-6)
    assert "Every segment keeps its limits" in Path("covey-out/report.html").read_text(encoding="utf-8")
    run("predict covey-out/model.covey shops.csv --out again.csv")


@pytest.mark.parametrize("is_long", [False, True])
def test_a_logs_limits_count_its_customers(is_long):
    example_log(200).write_csv("log.csv")
    with small_pieces() if is_long else nullcontext():
        run("fit log.csv --by customer_id -k 4 --balanced --labels-only")
        assert totals(file="rollup.csv").tolist() == [50] * 4
        run("fit log.csv --by customer_id -k 4 --balance-by frequency --labels-only")
    loads = totals("frequency", "rollup.csv")
    np.testing.assert_allclose(loads, loads.mean(), rtol=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-k 4 --max-size 100", "--max-size leaves room for 400 rows in 4 clusters, but there are 900 rows"),
        ("-k 4 --raw --min-size 300", "--min-size asks for 1,200 rows"),
        ("--min-size 30 --max-size 20", "--min-size 30 is above --max-size 20"),
        ("--max-size 2", "for more, use --raw"),
        ("--balanced --method hdbscan", "cannot keep limits"),
        ("--balanced --edges", "do not go with --edges"),
        ("--balance-by profit", "'profit'"),
        ("--raw --set size_max=[500,500]", "need -k"),
    ],
)
def test_bad_limits_are_refused_and_nothing_is_written(options, message):
    assert message in refused(f"fit shops.csv {options}")
    assert not Path("covey-out").exists()


def test_a_fit_without_limits_loads_none_of_their_code():
    code = "import sys, covey.cli.fitting, covey.report.page; assert 'covey.constrained' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("load", ["quantity", "lines"])
def test_a_logs_load_may_be_the_sum_of_a_column_or_its_lines(load):
    log = example_log(200).drop_nulls("customer_id")
    log.with_columns(pl.col("quantity").abs()).write_csv("log.csv")
    run(f"fit log.csv --by customer_id -k 4 --balance-by {load}")
    loads = totals(None if load == "lines" else load)
    np.testing.assert_allclose(loads, loads.mean(), rtol=0.01)
    run("predict covey-out/model.covey log.csv --out again.csv")
