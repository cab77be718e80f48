"""Workbooks, JSON, Parquet and table folders, as other programs write them."""

import gzip
import json
import zipfile
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from sklearn.metrics import adjusted_rand_score
from tables.both_ways import assert_refused, cautions, read_both, saved

import covey
from covey.tables.io import limits


def workbook(path, cells, number_format="General", edit=lambda sheet: None):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["n", "x"])
        sheet.write_column(1, 0, range(len(cells)))
        sheet.write_column(1, 1, cells, book.add_format({"num_format": number_format}))
        edit(sheet)
    return path


def rewrite(path, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in part for part in parts.values())
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, part in parts.items():
            archive.writestr(name, part.replace(old, new))


@pytest.mark.parametrize("error", ["#NAME?", "#SPILL!", "#CALC!", "#DIV/0!", "#BLOCKED!"])
def test_an_error_cell_is_missing(error, tmp_path):
    path = workbook(
        tmp_path / "t.xlsx", [1.5, 0, 2.5], edit=lambda sheet: sheet.write_formula(2, 1, "=x", None, "#REF!")
    )
    rewrite(path, b"#REF!", error.encode())
    assert covey.read_table(path)["x"].to_list() == [1.5, None, 2.5]


@pytest.mark.parametrize("numbers", [[1.2e-10, 3.4e-10], [1.234, 12.0], [0.1234567890123, 1e20]])
def test_one_text_among_numbers_changes_none(numbers, tmp_path):
    path = workbook(tmp_path / "t.xlsx", [*numbers * 10, "pending"])
    assert covey.read_table(path)["x"].to_list() == [*numbers * 10, None]


def test_text_among_durations_and_dates(tmp_path):
    durations = read_both(workbook(tmp_path / "t.xlsx", [0.5, 1.25, "absent"], "[h]:mm"))
    assert durations.cells["x"].to_list() == ["12:00:00", "30:00:00", "absent"]
    alone = covey.read_table(workbook(tmp_path / "t.xlsx", [0.5, 1.25], "[h]:mm"))
    assert alone["x"].to_list() == [timedelta(hours=12), timedelta(hours=30)]
    dates = covey.read_table(workbook(tmp_path / "t.xlsx", [45292] * 20 + ["soon"], "dd/mm/yyyy"))
    assert dates["x"].to_list() == [date(2024, 1, 1)] * 20 + [None]


def test_a_sheet_s_empty_rows_leave_gaps_and_its_other_tables_are_named(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        for title in "March", "April":
            sheet = book.add_worksheet(title)
            for row, cells in {2: ["a", "b"], 3: [1, 2], 5: [3, 4], 900: [" "]}.items():
                sheet.write_row(row, 1, cells)
    found = read_both(tmp_path / "t.xlsx")
    assert (found.cells.rows(), found.gaps.tolist()) == ([(1, 2), (3, 4)], [1])
    assert (
        cautions(found)
        == "Read the sheet 'March' but not 'April'; `sheet` chooses. Left out the empty record in row 5."
    )


@pytest.mark.parametrize("corner", ["XFD1048576", "Z1048576", "XFD2000"])
def test_a_far_stray_cell_is_refused_whatever_the_sheet_claims(corner, tmp_path):
    path = workbook(tmp_path / "t.xlsx", [1, 2], edit=lambda sheet: sheet.write(corner, " "))
    rewrite(path, f"A1:{corner}".encode(), b"A1:B3")
    assert_refused(path, f"'Sheet1' reaches to {corner} but has only 7 filled cells")


def test_a_stray_cell_beside_the_table_is_no_row(tmp_path):
    found = read_both(workbook(tmp_path / "t.xlsx", [1, 2], edit=lambda sheet: sheet.write("F900", 5)))
    assert (found.cells.shape, cautions(found)) == ((2, 2), "Left out the notes under the table, in row 900.")


def test_a_flood_of_blank_lines(tmp_path):
    with pytest.raises(ValueError, match="over 2,000,000 empty lines"):
        covey.read_table(saved(tmp_path, "a,b\n" + "1,2\n" * 200 + "\n" * 3_000_000))


def test_far_formatting_and_other_sheets_strays_do_no_harm(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet().write("XFD1048576", "stray")
        pl.DataFrame({"a": range(20), "b": 1.5}).write_excel(book, sheet := book.add_worksheet())
        sheet.write_blank("XFD1048576", None, book.add_format({"bold": True}))
    assert covey.read_table(tmp_path / "t.xlsx").shape == (20, 2)


def test_files_that_unpack_too_far(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "WORKBOOK_FREE_BYTES", 2**20)
    monkeypatch.setattr(limits, "GZIP_FREE_BYTES", 2**20)
    path = workbook(tmp_path / "t.xlsx", [1, 2])
    rewrite(path, b"<sheetData>", b"<sheetData>" + b" " * 5_000_000)
    assert_refused(path, "unpacks to over 1 MB and over 100 times its size")
    for n_rows in 500_000, 2_000_000:
        assert_refused(saved(tmp_path, gzip.compress(b"1,2\n" * n_rows), "t.csv.gz"), "unpacks to over 1 MB")


def test_a_well_packed_file_is_judged_by_its_true_size(tmp_path):
    from covey.tables.io.reading import total_bytes

    for n_rows in 1000, 3_000_000:
        path = saved(tmp_path, gzip.compress(b"1,2\n" * n_rows, 1), "t.csv.gz")
        assert total_bytes(path) == pytest.approx(4 * n_rows, rel=0.2)


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.jsonl", '{"a":' * 65 + "1" + "}" * 65, "nested over 64 levels"),
        ("t.jsonl", '{"a":' + "[" * 100_000 + "]" * 100_000 + "}", "nested over 64 levels"),
        ("t.jsonl", lines({str(key): 1 for key in range(100_001)}), "over 100,000 columns"),
        ("t.jsonl", lines(*({"seen": {str(key): 1}} for key in range(4000))), "nearly every cell empty"),
        ("t.csv", "1," * 100_000 + "1\n", "over 100,000 columns"),
        ("t.csv", "a,b\n" + "1,2\n" * 200 + "1,2" + "," * 100_000 + "\n", "over 100,000 columns"),
    ],
    ids=["objects", "lists", "keys", "keys as data", "columns", "a late line"],
)
def test_limits(name, content, message, tmp_path):
    assert_refused(saved(tmp_path, content, name), message)


@pytest.mark.parametrize(
    ("record", "cause"), [("1," + "x" * 9000, "it has no line break"), ('1,"' + "x\n" * 9000, "a quote")]
)
def test_a_record_that_is_too_long(record, cause, tmp_path, monkeypatch):
    for name in "blocks.MAX_RECORD_BYTES", "blocks.BLOCK_BYTES", "delimited.HEAD_BYTES":
        monkeypatch.setattr(f"covey.tables.io.{name}", 2048)
    assert_refused(saved(tmp_path, "a,b\n" + "1,2\n" * 2000 + record), f"line 2002 is over .* as {cause}")


@pytest.mark.parametrize(
    ("usual", "rare", "expected"),
    [
        (1, 2.5, [1.0, 2.5]),
        (1, "n/a", ["1", "n/a"]),
        (1.2e-10, "x", ["1.2e-10", "x"]),
        (True, 2, ["true", "2"]),
        (1, 10**30, ["1", str(10**30)]),
        (None, "x", [None, "x"]),
        (0.5, float("inf"), [0.5, float("inf")]),
        ("x", "\ud83d", ["x", "?"]),
        ([1, 2], [0.5], [[1.0, 2.0], [0.5]]),
        ([], None, [[], None]),
        ([], ["a"], [[], ["a"]]),
        ("a", ["a", "b"], [b"a", b'["a", "b"]']),
        (None, [{"k": 1}], [None, b'[{"k": 1}]']),
    ],
)
@pytest.mark.parametrize("place", [0, 299])
def test_a_rare_json_value_counts_wherever_it_stands(usual, rare, expected, place, tmp_path):
    records = [{"n": row, "x": rare if row == place else usual} for row in range(300)]
    column = read_both(saved(tmp_path, lines(*records), "t.jsonl")).cells["x"].to_list()
    assert [column[100], column[place]] == expected


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_is_read_a_stretch_at_a_time(indent, tmp_path, monkeypatch):
    monkeypatch.setattr("covey.tables.io.json_records._STEP_LENGTH", 7)
    records = [{"n": row, "text": "a\n}, {b"} for row in range(100)]
    content = json.dumps(records, indent=indent)
    assert read_both(saved(tmp_path, content, "t.json")).cells.to_dicts() == records
    for broken in content[:-20], content[:-1], content[:-1] + ", 5]", content + "[]", "[[1, 2]]":
        assert_refused(saved(tmp_path, broken, "t.json"), r"the item of its array at line \d+ is not")
    assert_refused(saved(tmp_path, "[ ]", "t.json"), "no rows")


def test_json_objects_beside_other_values(tmp_path):
    path = saved(tmp_path, lines({"a": {"b": 1}, "a.b": 2}, {}, {"a": "none"}), "t.jsonl")
    assert read_both(path).cells.to_dict(as_series=False) == {
        "a": [None, None, "none"],
        "a.b": [1, None, None],
        "a.b_2": [2, None, None],
    }


@pytest.mark.parametrize("line", ['{"a": 1}, {"a": 2}', '{"a": 1}{"a": 2}', "null", "[1]", '{"a": 1,'])
def test_a_json_line_that_is_not_one_record(line, tmp_path):
    assert_refused(saved(tmp_path, lines(*[{"a": 1}] * 200) + f"\n{line}\n" + lines({"a": 1}), "t.jsonl"), "line 202 ")


@pytest.mark.parametrize("zone", ["+05:30", "-03:30", "+01:00"])
def test_parquet_with_an_offset_for_a_zone(zone, tmp_path):
    moment = pa.timestamp("us", zone)
    table = {"at": pa.array([0], moment), "visit": pa.array([{"at": 0}], pa.struct([("at", moment)]))}
    pq.write_table(pa.table(table), tmp_path / "t.parquet")
    cells = read_both(tmp_path / "t.parquet").cells
    assert [cell.timestamp() for cell in cells.row(0)] == [0, 0]
    assert "19" in cells.write_csv()


@pytest.mark.parametrize("frequency", ["M", "Q", "Q-MAR", "Y", "Y-JUN", "W", "W-MON", "W-SAT", "D", "h", "min"])
def test_a_period_is_its_start(frequency, tmp_path):
    periods = pd.period_range("1969-11-05", periods=30, freq=frequency)
    pd.DataFrame({"when": periods}).to_parquet(tmp_path / "t.parquet")
    assert read_both(tmp_path / "t.parquet").cells["when"].cast(pl.Datetime).to_list() == list(periods.start_time)


def test_arrow_s_extension_types(tmp_path):
    table = {
        "json": pa.array(['{"a": 1}'], pa.json_()),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((1, 2, 2))),
        "flag": pa.array([1], pa.int8()).view(pa.bool8()),
        "day": [datetime(2024, 1, 1)],
    }
    pq.write_table(pa.table(table), tmp_path / "t.parquet")
    assert read_both(tmp_path / "t.parquet").cells.row(0) == ('{"a": 1}', [1.0] * 4, True, datetime(2024, 1, 1))


@pytest.mark.parametrize("name", ["000000_0", "t.parq", "t.parquet.gzip"])
def test_parquet_under_any_name(name, tmp_path):
    pl.DataFrame({"x": [1, 2]}).write_parquet(tmp_path / name)
    assert covey.read_table(tmp_path / name).rows() == covey.read_table(tmp_path).rows() == [(1,), (2,)]


def test_other_formats_without_a_suffix(tmp_path):
    contents = workbook(tmp_path / "t.xlsx", [7]).read_bytes(), lines({"n": 0, "x": 7}), gzip.compress(b"n,x\n0,7\n")
    for content in contents:
        assert read_both(saved(tmp_path, content, "download")).cells.cast(int).rows() == [(0, 7)]


@pytest.mark.parametrize("index_name", [None, "customer"])
def test_pandas_stored_index_is_no_feature(index_name, tmp_path):
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=400)
    frame = pd.DataFrame(rng.normal(size=(400, 2)) + 10 * groups[:, None], columns=["a", "b"]).rename_axis(index_name)
    is_kept = rng.random(400) < 0.7
    frame[is_kept].to_parquet(tmp_path / "1.parquet")
    assert read_both(tmp_path / "1.parquet").keys == [index_name or "row_id"]
    assert covey.read_table(tmp_path / "1.parquet").columns == ["a", "b", *filter(None, [index_name])]
    frame.to_parquet(tmp_path / "2.parquet")  # A whole range is not stored.
    assert adjusted_rand_score([*groups[is_kept], *groups], covey.KMeans(3, random_state=0).fit(tmp_path).labels_) == 1


@pytest.mark.parametrize(
    ("marker", "kind"),
    [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")],
)
@pytest.mark.parametrize("given", ["", "sales", "sales/data", "sales/data/year=2025"])
def test_tables_that_keep_old_files_are_refused(marker, kind, given, tmp_path):
    for name in marker, "data/year=2025/a.csv":
        (tmp_path / "sales" / name).parent.mkdir(parents=True)
        saved(tmp_path / "sales", "x\n1\n", name)
    assert_refused(tmp_path / given, f"sales is an? {kind} table")


def test_a_file_beside_its_packed_copy_is_refused(tmp_path):
    saved(tmp_path, "x\n1\n")
    saved(tmp_path, gzip.compress(b"x\n1\n"), "t.csv.gz")
    assert_refused(tmp_path, "same rows twice")
