import csv
import errno
import os
import zipfile
from datetime import date

import polars as pl
import pytest

from covey.tables.outputs import replacing
from covey.tables.reading import read_cells
from covey.tables.writing import with_labels, write_table

FORMULAS = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", " =A1", "\tx"]
HARMLESS = ["-5", "-1,5", "+3.5e-2", "-12%", "-", "007", 'a "b", c', "two\nlines", " padded ", "{=1}"]


def test_csv_keeps_cells_and_disarms_formulas(tmp_path):
    write_table(pl.DataFrame({"=name": FORMULAS + HARMLESS}), tmp_path / "t.csv")
    with open(tmp_path / "t.csv", newline="") as file:
        written = [cell for (cell,) in csv.reader(file)]
    assert written == ["'" + cell for cell in ["=name", *FORMULAS]] + HARMLESS


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_typed_formats_keep_cells(tmp_path, suffix):
    table = pl.DataFrame(
        {
            "text": ["=1+1", "{=1}", "http://example.com"],
            "zip": ["007", "12", None],
            "version": ["1.1", "1.10", "2"],
            "n": ["1.5", None, "-3"],
            "day": [date(2024, 1, 31)] * 3,
        }
    )
    path = tmp_path / f"t.{suffix}"
    write_table(table, path)
    assert read_cells(path).cells.equals(table.cast({"n": pl.Float64}))
    if suffix == "xlsx":
        assert b"<f" not in zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml")


def test_an_input_column_named_cluster_is_kept():
    cells = pl.DataFrame({"cluster": ["a"], "cluster_input": ["b"]})
    labelled = with_labels(cells, pl.DataFrame({"cluster": [0]}))
    assert labelled.row(0, named=True) == {"cluster_input_2": "a", "cluster_input": "b", "cluster": 0}


def write_two(folder, inputs=(), error=None):
    with replacing(folder, inputs) as scratch:
        (scratch / "a").write_text("new")
        (scratch / "b").write_text("new")
        if error:
            raise error


@pytest.mark.parametrize("locked", ["a", "b"])
@pytest.mark.parametrize("others", ["", "ab"])
def test_a_file_that_is_open_on_windows_leaves_all_earlier_outputs(tmp_path, monkeypatch, locked, others):
    before = dict.fromkeys(locked + others, "old")
    for name in before:
        (tmp_path / name).write_text("old")

    def replace(source, target, replace=os.replace):
        if tmp_path / locked in (source, target):
            raise PermissionError(errno.EACCES, "Access is denied", source)
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises(PermissionError, match=f"{locked} .Access is denied.; close it"):
        write_two(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == before


def test_a_failed_run_leaves_earlier_outputs_whole(tmp_path):
    (tmp_path / "b").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_two(tmp_path, error=KeyboardInterrupt)
    with pytest.raises(ValueError, match="overwrite the input"):
        write_two(tmp_path, [tmp_path / "b"])
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"b": "old"}
    write_two(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "new", "b": "new"}
