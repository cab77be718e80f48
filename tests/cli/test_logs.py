"""`covey fit` and `covey predict` on logs."""

import json
from contextlib import nullcontext
from pathlib import Path

import polars as pl
import pytest
from cli.running import refused, run
from polars.testing import assert_frame_equal
from tables.small_pieces import small_pieces

from covey.tables.logs.example import example_log

LOG = example_log(120)
LABELS = ["cluster", "cluster_name", "distance", "outlier"]


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOG.write_csv("log.csv")


def cells(path):
    return pl.read_csv(path, infer_schema=False)


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_log_is_rolled_up_unasked_and_predict_repeats_it(is_streamed):
    with small_pieces(30_000) if is_streamed else nullcontext():
        said = run("fit log.csv -k 3 -o out").stderr
        run("predict out log.csv -o again.csv --rollup customers.csv")
    n_guests = LOG["customer_id"].null_count()
    assert "rolled up to one row for each 'customer_id'; --lines" in said
    assert f"{n_guests} of {len(LOG):,} lines have no customer" in said
    labels, rollup = cells("out/labels.csv"), cells("out/rollup.csv")
    assert_frame_equal(labels.drop(LABELS), cells("log.csv"))
    assert rollup["customer_id"].cast(int).to_list() == LOG["customer_id"].drop_nulls().unique().sort().to_list()
    assert_frame_equal(
        labels.select("customer_id", *LABELS).unique().sort("customer_id")[1:], rollup.select("customer_id", *LABELS)
    )
    assert labels.filter(pl.col("customer_id").is_null())["cluster"].to_list() == ["-1"] * n_guests
    assert_frame_equal(cells("again.csv"), labels)
    assert_frame_equal(cells("customers.csv"), rollup)
    summary = json.loads(Path("out/summary.json").read_bytes())
    assert (summary["streamed"], summary["n_rows"], sum(summary["sizes"])) == (is_streamed, len(LOG), 120)
    assert summary["rollup"]["n_rows_without_customer"] == n_guests
    assert "rollup.csv" in summary["files"]
    for name in "summary.json", "report.html":
        assert not any(
            id_ in Path("out", name).read_text("utf-8").split("<img")[0].split() for id_ in rollup["customer_id"]
        )


def test_the_lines_can_be_segmented_and_the_roll_up_then_goes():
    run("fit log.csv -k 3 --labels-only -o out --by 3 --ignore tenure,category")
    assert cells("out/labels.csv").shape == (len(LOG), 4)
    assert "rolled up" not in run("fit log.csv -k 3 --labels-only -o out --lines").stderr
    assert not Path("out/rollup.csv").exists()
    assert "rolled up" not in run("fit log.csv -k 3 --labels-only -o next --previous out/model.covey").stderr


def test_ids_and_regional_spellings_are_kept_for_predict():
    ids = ("00" + (pl.col("customer_id") + 10**17).cast(pl.String)).alias("customer_id")
    local = LOG.with_columns(ids, pl.col("ordered_at").dt.to_string("%d/%m/%Y"))
    local.write_csv("local.csv", separator=";", decimal_comma=True)
    early = local.filter(LOG["ordered_at"].dt.day() <= 12).head(5)
    early.write_csv("early.csv", separator=";", decimal_comma=True)
    run("fit local.csv -k 3 --labels-only -o out")
    rollup = cells("out/rollup.csv")
    assert rollup["customer_id"].to_list() == local["customer_id"].drop_nulls().unique().sort().to_list()
    assert rollup["value"].cast(float).sum() == pytest.approx(
        LOG.drop_nulls("customer_id").select(pl.col("unit_price").dot("quantity")).item()
    )
    assert "counted up to 2025-12-3" in run("predict out early.csv --accept-changes").stderr


def test_a_workbook_has_the_segments_and_their_profiles():
    run("fit log.csv -k 3 --labels-only --format xlsx -o out")
    LOG.filter(pl.col("customer_id") % 2 == 0).write_csv("half.csv")
    run("predict out half.csv -o half.xlsx --rollup customers.xlsx")
    for name, customers in ("out/labels.xlsx", "out/rollup.xlsx"), ("half.xlsx", "customers.xlsx"):
        sheets = pl.read_excel(name, sheet_id=0)
        assert list(sheets) == ["labels", "segments", "profiles"]
        groups = pl.read_excel(customers).group_by("cluster", "cluster_name")
        expected = groups.agg(size=pl.len(), value=pl.median("value")).sort("cluster")
        assert sheets["segments"].select("cluster", "cluster_name", "size").rows() == expected.drop("value").rows()
        assert sheets["profiles"]["value"].to_list() == pytest.approx(expected["value"].to_list(), rel=0.15)


def test_bad_input():
    assert "no column 'custmer_id'; the nearest is 'customer_id'" in refused("fit log.csv --by custmer_id")
    assert "one column, not 2" in refused("fit log.csv --by customer_id,country")
    assert "does not go with --raw" in refused("fit log.csv --by customer_id --lines")
    assert "--text cannot take 'category'" in refused("fit log.csv --by customer_id --text category")
    run("fit log.csv -k 3 --labels-only -o out")
    assert "previous model segments by" in refused("fit log.csv --by country --previous out/model.covey")
    LOG.drop("quantity").write_csv("less.csv")
    assert "no column 'quantity'" in refused("predict out less.csv")
    assert "rolled up already" in refused("predict out out/rollup.csv --rollup again.csv")
    assert not Path("labels.csv").exists()
