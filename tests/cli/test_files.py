"""What the commands do with records that are left out, and with the files of an earlier run."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cli.running import refused, run
from tables.small_pieces import small_pieces

GROUPS = np.arange(300) % 2
POINTS = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)) + 12 * GROUPS[:, None], columns=["a", "b"])
FIT = "fit t.csv --raw -k 2 --out out"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    POINTS.to_csv("t.csv", index=False)


@pytest.mark.parametrize("size", [1024, 10**9])
@pytest.mark.parametrize("options", ["--raw", ""])
def test_bare_labels_line_up_with_the_records(options, size):
    is_empty = (np.arange(300) % 10 == 0) | (np.arange(300) == 299)
    POINTS.mask(np.stack([is_empty] * 2, axis=1)).to_csv("t.csv", index=False)
    with small_pieces(size):
        said = run(f"fit t.csv -k 2 --out out --labels-only -q {options}").stderr
        run("predict out t.csv --labels-only")
    assert said == "Left out the empty record in line 2 and 30 more.\n"
    for name in "out/labels.csv", "labels.csv":
        labels = pl.read_csv(name)["cluster"].to_numpy()
        np.testing.assert_array_equal(labels, np.where(is_empty, -1, GROUPS ^ labels[2]))


def test_a_stored_index_is_written_back_but_not_clustered():
    POINTS.set_axis(np.arange(300) ** 2).to_parquet("t.parquet")
    run("fit t.parquet --raw -k 2 --out out")
    labels = pl.read_csv("out/labels.csv")
    assert labels["row_id"].to_list() == list(np.arange(300) ** 2)
    assert labels["cluster"].to_list() == list(GROUPS ^ labels["cluster"][0])


def test_messages_name_the_command_s_options():
    Path("t.csv").write_text("1,2\n3,4\n5,6\n")
    assert "; --header says otherwise" in run(f"{FIT} --labels-only").stderr
    Path("t.csv").write_text("a,b\n1,2\n3,4,5\n6,7\n")
    assert refused(FIT).endswith("or give --separator.")


def test_a_second_run_removes_the_first_s_results_and_keeps_their_mode():
    run(FIT)
    os.chmod("out/labels.csv", 0o600)
    Path("out/notes.txt").write_text("mine")
    assert "Removed out" in run(f"{FIT} --format parquet --labels-only").stderr
    assert sorted(os.listdir("out")) == ["labels.parquet", "model.covey", "notes.txt", "summary.json"]
    assert json.loads(Path("out/summary.json").read_text())["files"] == [
        "labels.parquet",
        "model.covey",
        "summary.json",
    ]
    assert os.name == "nt" or os.stat("out/labels.parquet").st_mode & 0o777 == 0o600


@pytest.mark.parametrize("case", ["edited", "the input", "another program's"])
def test_a_second_run_keeps_what_is_not_its_to_remove(case):
    run(f"{FIT} --labels-only")
    if case == "edited":
        os.utime("out/labels.csv", (0, 0))
    elif case == "another program's":
        Path("out/summary.json").write_text("[]")
    file = "out/labels.csv" if case == "the input" else "t.csv"
    said = run(f"fit {file} --raw -k 2 --out out --format parquet --labels-only -q").stderr
    assert "labels.csv is not from this run" in said
    assert pl.read_csv("out/labels.csv").height == 300
