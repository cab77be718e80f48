import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from cli.running import refused, run
from PIL import Image

import covey
from covey.tables.example import planted_customers


def customers(n_rows, seed):
    table, truth = planted_customers(n_rows, seed)
    return table.with_columns(kind=pl.Series(np.array(["01", "02", "NA", "=top"])[truth]))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    customers(600, 0).write_csv("known.csv")


def summary():
    return json.loads(Path("out/summary.json").read_text())


def test_the_figures_are_those_of_the_held_out_rows_and_the_model_predicts():
    said = run("classify known.csv --target Kind --out out").stdout
    held = pl.read_csv("out/labels.csv", schema_overrides={"kind": pl.String, "predicted": pl.String}).filter(
        "held_out"
    )
    assert summary()["n_held_out"] == held.height == pytest.approx(120, abs=4)
    assert summary()["accuracy"] == (held["kind"] == held["predicted"]).mean() > 0.95
    assert summary()["baseline"] == (held["kind"] == "01").mean()
    assert f"{summary()['accuracy']:.1%}" in said
    assert f"'01': {summary()['baseline']:.1%}" in said
    with Image.open("out/errors.png") as picture:
        assert picture.width > 1000
    assert b"example.com" not in Path("out/model.covey").read_bytes() + Path("out/summary.json").read_bytes()

    later = customers(200, 1)
    later.drop("kind").write_csv("later.csv")
    run("predict out/model.covey later.csv --out later.parquet")
    assert (pl.read_parquet("later.parquet")["predicted"] == later["kind"]).mean() > 0.95
    later.with_columns(pl.col("yearly_spend") * 100).write_csv("later.csv")
    assert "'yearly_spend'" in refused("predict out/model.covey later.csv")


def test_a_target_that_nothing_predicts():
    assert "do not show that the network is more accurate" in run("classify known.csv -t region -o out").stdout
    assert not summary()["beats_baseline"]


def test_earlier_labels_do_not_give_the_target_away():
    table = customers(300, 0)
    table.with_columns(cluster="region", cluster_name="region", distance=1.0, outlier=False).drop("region").write_csv(
        "l"
    )
    run("classify l --target cluster --out out")
    assert summary()["accuracy"] < 0.6


def test_without_a_header_the_new_file_may_lack_the_target():
    rows = np.random.default_rng(0).normal(size=(200, 2)).round(3)
    np.savetxt("known.csv", np.c_[rows[:, 0] > 0, rows], "%g", ",")
    np.savetxt("new.csv", [[-1.5, 1], [1.5, -1]], "%g", ",")
    run("classify known.csv --target 1 --out out --init random --hidden 4 --set max_iter=50")
    run("predict out new.csv")
    assert pl.read_csv("labels.csv")["predicted"].to_list() == [0, 1]
    assert covey.load("out/model.covey").network_.coefs_[0].shape == (2, 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("known.csv -t plann", "the nearest is 'plan'"),
        ("known.csv -t plan,region", "one column"),
        ("known.csv -t email", "600 different values"),
        ("known.csv -t discount_share", "continuous measure"),
        ("known.csv -t plan --ignore all", "no usable column"),
        ("known.csv -t plan --set depth=3", "depth"),
        ("known.csv -t plan --init best", "must be one of 'ga-pso'"),
        ("few.csv -t same", "only one class"),
        ("few.csv -t kind", "enough rows"),
    ],
)
def test_bad_input(arguments, message):
    Path("few.csv").write_text("x,same,kind\n1,a,p\n2,A ,q\n3,a,p\n")
    assert message in refused(f"classify {arguments} --out out")
    assert not Path("out").exists()
