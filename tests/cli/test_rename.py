"""`covey rename`."""

import json
import shutil
from html import unescape
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from cli.running import refused, run
from polars.testing import assert_frame_equal

import covey
from covey.tables.example import example_table
from covey.tables.logs.example import example_log

HOSTILE = '=<b>"A" & \\1</b>'


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    example_table(300).write_csv(folder / "customers.csv")
    run(["fit", str(folder / "customers.csv"), "-k", "4", "-o", str(folder / "out")])
    return folder


@pytest.fixture(autouse=True)
def _in_copy(fitted, tmp_path, monkeypatch):
    shutil.copytree(fitted, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def contents():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


def test_every_file_gets_the_names_as_text_and_can_get_its_own_back():
    before = contents()
    old = covey.load("out/model.covey").names_
    run(["rename", "out", "0=Champions", f"2={HOSTILE}"])
    new = old | {0: "Champions", 2: HOSTILE}
    assert covey.load("out/model.covey").names_ == new
    assert {each["cluster"]: each["name"] for each in json.loads(contents()["summary.json"])["segments"]} == new
    assert dict(pl.read_csv("out/labels.csv")["cluster", "cluster_name"].rows()) == new | {2: f"'{HOSTILE}"}
    page, old_page = (each["report.html"].decode() for each in (contents(), before))
    assert HOSTILE not in page
    for number in 0, 2:
        assert f">{old[number]}<" not in unescape(page)
        assert unescape(page).count(f">{new[number]}<") == unescape(old_page).count(f">{old[number]}<") >= 4
    run(["rename", "out", f"0={old[0]}", f"2={old[2]}"])
    assert {name for name, data in contents().items() if data != before[name]} == {"model.covey"}


def test_predict_and_a_later_fit_keep_the_names():
    run("rename out 0=Champions 1='At risk'")
    run("rename out 0='At risk' 1=Champions")
    example_table(300, seed=1).write_csv("next.csv")
    run("predict out next.csv")
    said = run("fit next.csv -k 4 --previous out/model.covey --labels-only --format parquet -o out").stderr
    assert "Removed out/labels.csv" in said.replace("\\", "/")
    for labels in pl.read_csv("labels.csv"), pl.read_parquet("out/labels.parquet"):
        names = dict(labels["cluster", "cluster_name"].rows())
        assert (names[0], names[1]) == ("At risk", "Champions")


@pytest.mark.parametrize(("suffix", "read"), [("xlsx", pl.read_excel), ("parquet", pl.read_parquet)])
def test_other_formats_and_a_roll_up_change_only_in_the_names(suffix, read):
    example_log(40).with_columns(code=pl.lit("007")).write_parquet("log.parquet")
    run(f"fit log.parquet -k 2 --format {suffix} -o logs")
    paths = [f"logs/{stem}.{suffix}" for stem in ("labels", "rollup")]
    before = list(map(read, paths))
    run("rename logs 0=2024 1=2025")
    for old, new in zip(before, map(read, paths), strict=True):
        assert_frame_equal(old.drop("cluster_name"), new.drop("cluster_name"))
        assert dict(new["cluster", "cluster_name"].rows()).items() >= {0: "2024", 1: "2025"}.items()
    if suffix == "xlsx":
        assert [each["cluster_name"][0] for each in read(paths[1], sheet_name=["segments", "profiles"]).values()] == [
            "2024"
        ] * 2


@pytest.mark.parametrize(("old", "new"), [(b"\n", b"\r"), (b",", b";")])
def test_labels_that_were_saved_in_another_form_are_not_lost(old, new):
    labels = Path("out/labels.csv")
    labels.write_bytes(labels.read_bytes().replace(old, new))
    before = contents()
    assert "labels.csv is not from this model's run, or was edited" in refused("rename out 1=a")
    assert contents() == before


def test_bad_input_changes_nothing():
    before = contents()
    assert "no segment 9; it has 0, 1, 2 and 3" in refused("rename out 0=Fine 9=Nine")
    assert "NUMBER=NAME" in refused("rename out 1=At risk")
    assert "named twice" in refused("rename out 1=a 1=b")
    assert "is taken" in refused("rename out 1=a 2=A")
    assert "holds no model.covey" in refused("rename . 1=a")
    assert contents() == before

    with xlsxwriter.Workbook("out/labels.xlsx") as book:
        book.add_worksheet("my pivot").write(0, 0, "work")
    assert "has gained the sheet 'my pivot'" in refused("rename out 1=a")
    Path("out/labels.xlsx").unlink()
    pl.read_csv("out/labels.csv").with_columns(cluster=3 - pl.col("cluster")).write_csv(
        "out/labels.tsv", separator="\t"
    )
    assert "labels.tsv is not from this model's run" in refused("rename out 1=a")
    assert contents().items() >= before.items()
    covey.save(covey.KMeans(1).fit([[0.0], [1.0]]), "out/model.covey")
    assert "this model is a KMeans" in refused("rename out 0=a")
