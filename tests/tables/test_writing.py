import csv
import errno
import gc
import os
import uuid
import zipfile
from datetime import date, datetime
from decimal import Decimal

import polars as pl
import pytest

from covey.tables.io.outputs import replacing
from covey.tables.io.reading import read_cells
from covey.tables.io.writing import with_labels, write_parts, write_table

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


def test_a_worksheet_gets_as_text_what_it_would_change(tmp_path):
    table = pl.DataFrame(
        {
            "id": pl.Series([Decimal(123456789012345678), Decimal(7)], dtype=pl.Decimal(18, 0)),
            "key": [2**62, 7],
            "price": pl.Series([Decimal("1.5"), Decimal("-20")], dtype=pl.Decimal(38, 18)),
            "born": [date(1850, 5, 1), date(1990, 1, 2)],
            "seen": [datetime(1899, 12, 31, 8), None],
            "paid": [date(2024, 1, 31), None],
        }
    )
    write_table(table, tmp_path / "t.xlsx")
    assert pl.read_excel(tmp_path / "t.xlsx").rows() == [
        ("123456789012345678", str(2**62), 1.5, "1850-05-01", "1899-12-31 08:00:00", date(2024, 1, 31)),
        ("7", "7", -20, "1990-01-02", None, None),
    ]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_bytes_are_written_as_people_read_them(suffix, tmp_path):
    ids = [uuid.UUID(int=5), uuid.UUID("d8cf011d-dca9-4aa7-9535-eba4d50c37d8")]
    table = pl.DataFrame({"id": [each.bytes for each in ids], "other": ["é".encode(), b"\xff\x00"], "n": 1})
    write_table(table, tmp_path / f"t.{suffix}")
    assert read_cells(tmp_path / f"t.{suffix}").cells[:, :2].rows() == [(str(ids[0]), "é"), (str(ids[1]), "ff00")]


@pytest.mark.parametrize("cells", ["abc", "ébc", "abé"])
def test_only_text_with_accents_gets_a_byte_order_mark(cells, tmp_path):
    write_parts((pl.DataFrame({"x": [cell]}) for cell in cells), tmp_path / "t.csv")
    expected = "\n".join(["x", *cells, ""]).encode("ascii" if cells.isascii() else "utf-8-sig")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [expected]


@pytest.mark.parametrize(
    "failing", ["xlsxwriter.worksheet.Worksheet.write_row", "xlsxwriter.packager.Packager._create_package"]
)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning", "ignore::ResourceWarning")
def test_a_full_disk_leaves_no_copy_of_a_workbook_s_rows(failing, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(failing, fail)
    with pytest.raises(OSError, match="no room for the results"), replacing(tmp_path) as scratch:
        write_table(pl.DataFrame({"x": [1]}), scratch / "t.xlsx")
    gc.collect()  # XlsxWriter leaves its file open.
    assert not list(tmp_path.iterdir())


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
