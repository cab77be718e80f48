import gzip
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

import covey
from covey.tables.frames import as_frame, as_numbers, parse_text
from covey.tables.io.reading import read_cells

LINES = [
    "name,zip,region,joined,spend,orders",
    "Zoë Müller,02134,NA,2024-01-31,1234.5,3",
    "José,90210,EU,2023-11-02,,12",
    "Françoise,10001,NA,2022-06-15,-20.25,7",
    "Günther,00501,EU,2021-03-04,99,1",
]
CLEAN = "\n".join(LINES) + "\n"
EXPECTED = pl.DataFrame(
    {
        "name": ["Zoë Müller", "José", "Françoise", "Günther"],
        "zip": ["02134", "90210", "10001", "00501"],
        "region": ["NA", "EU", "NA", "EU"],
        "joined": [date(2024, 1, 31), date(2023, 11, 2), date(2022, 6, 15), date(2021, 3, 4)],
        "spend": [1234.5, None, -20.25, 99.0],
        "orders": [3, 12, 7, 1],
    }
)
FORMS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Customers, by region\n\n" + CLEAN,
    "padded title": "Customers,,,,,\nRows:,4,,,,\n,,,,,\n" + CLEAN,
    "comments": "# Exported today\n" + CLEAN + "# end\n",
    "group names": "Who,,,When,What,\n" + CLEAN,
    "dashes": "\n".join([LINES[0], ",,,,-,-", *LINES[1:]]),
    "units": "\n".join([LINES[0], ",,,,EUR,count", *LINES[1:]]),
    "empty rows": "\n".join([*LINES[:2], "", "  ", ",,,,,", *LINES[2:], "", ""]),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "repeated header": "\n".join([*LINES[:3], LINES[0], *LINES[3:]]),
    "totals": CLEAN + "Total,,,,1313.25,23\n",
    "footnote": CLEAN + "\nSource: the shop\n",
    "money": CLEAN.replace("1234.5", '"$1,234.50"').replace("-20.25", "($20.25)").replace(",99,", ",$99,"),
    "missing words": CLEAN.replace(",,12", ",#N/A,12"),
}


def read(tmp_path, content, name="table.csv", **options):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return covey.read_table(path, **options)


def column(*cells):
    return parse_text(pl.DataFrame({"x": cells}))["x"].to_list()


@pytest.mark.filterwarnings("ignore:Left out|Read lines")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_table(tmp_path, form):
    assert read(tmp_path, FORMS[form]).equals(EXPECTED)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(tmp_path, encoding):
    assert read(tmp_path, CLEAN.encode(encoding)).equals(EXPECTED)


@pytest.mark.filterwarnings("ignore:Left out what stands above")
def test_other_formats(tmp_path):
    EXPECTED.write_parquet(tmp_path / "t.parquet")
    EXPECTED.write_ndjson(tmp_path / "t.jsonl")
    EXPECTED.write_json(tmp_path / "t.json")
    (tmp_path / "t.CSV.GZ").write_bytes(gzip.compress(CLEAN.encode()))
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("Notes").write(0, 0, "See the next sheet")
        sheet = book.add_worksheet("Data")
        sheet.write(1, 1, "Customers")
        EXPECTED.write_excel(book, sheet, position="B4")
    for path in tmp_path.iterdir():
        assert covey.read_table(path).equals(EXPECTED), path.name
    with pytest.raises(ValueError, match="no sheet 'Other', only 'Notes', 'Data'"):
        covey.read_table(tmp_path / "t.xlsx", sheet="Other")


@pytest.mark.filterwarnings("ignore:The first row|Read line|The row")
@pytest.mark.parametrize(
    ("text", "names", "n_rows"),
    [
        ("1,2\n3,4\n5,6\n", ["column_1", "column_2"], 3),
        ("0,1,2\n3,4,5\n6,7,8\n", ["column_1", "column_2", "column_3"], 3),
        ("0,1\n0.5,1.5\n2.5,3.5\n", ["0", "1"], 2),
        ("1.5,,\n1,2,3\n4,5,6\n7,8,9\n", ["column_1", "column_2", "column_3"], 4),
        ("A11,6,x\nA12,48,y\nA14,12,x\n", ["column_1", "column_2", "column_3"], 3),
        ("red,small\nred,big\nblue,small\n", ["column_1", "column_2"], 3),
        ("colour,size\nred,big\nblue,small\n", ["colour", "size"], 2),
        ("land,2019,2020\nFiji,3,4\nPeru,5,6\n", ["land", "2019", "2020"], 2),
        ("x,x,x_2,\n1,2,3,4\n5,6,7,8\n", ["x", "x_3", "x_2", "column_4"], 2),
        ("x\n1\n2\n", ["x"], 2),
        ("x,y\n1,2\n", ["x", "y"], 1),
        ("firm,sales\nShell,5\nBP,7\nEni,1\nTotal,9\n", ["firm", "sales"], 4),
        ("firm,a,b\nShell,,\nBP,7,1\nEni,1,2\nEsso,,\n", ["firm", "a", "b"], 4),
        ("firm,a,b\nShell,tbd,tbd\nBP,7,1\nEni,1,2\nEsso,3,3\n", ["firm", "a", "b"], 4),
        ('size,n\n5" disk,1\nx,2\n', ["size", "n"], 2),
        ('a, b\n1, "x, y"\n2, z\n', ["a", "b"], 2),
    ],
)
def test_header_and_rows_are_told_apart(tmp_path, text, names, n_rows):
    table = read(tmp_path, text)
    assert (table.columns, table.height) == (names, n_rows)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "2", "1.234,25"], [1.5, 2, 1234.25]),
        (["1\u00a0234,5 €", "\u22123 €"], [1234.5, -3]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["12%", "7.5 %", "0.5"], [0.12, 0.075, 0.5]),
        (["5 kg", "7.5kg", "n/a"], [5, 7.5, None]),
        (["$45,000", "$120,000"], [45000, 120000]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["1,234", "12", "800"], [1234, 12, 800]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["31/01/2024", "1/2/24"], [date(2024, 1, 31), date(2024, 2, 1)]),
        (["1/31/2024", "2/1/2024"], [date(2024, 1, 31), date(2024, 2, 1)]),
        (["01.02.2024", "2024/03/04"], [date(2024, 2, 1), date(2024, 3, 4)]),
        (["3 Jan 2024", "March 5, 2024", "07-Apr-24"], [date(2024, 1, 3), date(2024, 3, 5), date(2024, 4, 7)]),
        (
            ["2024-01-02T03:04:05+02:00", "2024-01-02 03:04"],
            [datetime(2024, 1, 2, 1, 4, 5), datetime(2024, 1, 2, 3, 4)],
        ),
        (["1/13/2024 3:04 PM"], [datetime(2024, 1, 13, 15, 4)]),
    ],
)
def test_spellings(cells, values):
    assert column(*cells) == values


@pytest.mark.parametrize("cells", [["5A", "5B"], ["007", "12"], ["A11", "A12"], ["1.2.10", "1.3.11"]])
def test_what_is_not_one_kind_of_number_stays_text(cells):
    assert column(*cells) == cells


def test_ambiguous_columns_are_not_guessed(tmp_path):
    text = "when;size\n01/02/2024;1,234\n03/04/2024;5,678\n"
    table = read(tmp_path, text)
    with pytest.raises(ValueError, match=r"'when'.*day_first"):
        parse_text(table.select("when"))
    with pytest.raises(ValueError, match=r"'size'.*`decimal`"):
        parse_text(table.select("size"))
    assert read(tmp_path, text, day_first=False, decimal=",").row(0) == (date(2024, 1, 2), 1.234)
    assert read(tmp_path, "a;b\n1.234;0,5\n5.678;1,5\n")["a"].to_list() == [1234, 5678]


def test_rare_cells_beyond_the_sample_count(tmp_path):
    table = read(tmp_path, "code;size\n" + "12;3\n" * 120_000 + "012;3,5\n")
    assert table.row(-1) == ("012", 3.5)


def test_unreadable_cells_are_reported(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n1,1\nabout 2,2\n3,3\n4,4\n5,5\n")
    found = read_cells(tmp_path / "t.csv")
    table, notes = found.interpret(found.spellings())
    assert table["x"].to_list() == [1, None, 3, 4, 5]
    assert notes == ["Column 'x' has no number in data row 2; it counts as missing."]
    with pytest.raises(ValueError, match=r"'x'.*row 2"):
        as_numbers(table)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "", "empty"),
        ("t.csv", "a,b\n", "no rows"),
        ("t.csv", "a,b\n1,2\n3,4,5\n6,7\n8,9\n", "line 3 has 3 fields"),
        ("t.csv", 'a,b\n1,2\n3,"open\n5,6\n', "quote in line 3"),
        ("t.csv", "'a','b'\n'c, d',1\n'e, f',2\n'g, h',3\n", "single quotes"),
        ("t.csv.gz", "a,b\n", "gzip"),
        ("t.xlsx", "a,b\n", "workbook"),
        ("t.parquet", "a,b\n", "parquet"),
        ("t.npy", "a,b\n", "not a .npy file"),
        ("t.jsonl", '{"a": 1}\n{"a": \n', "line 2"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, name, content, cause):
    with pytest.raises(ValueError, match=f"Cannot read {name}: .*{cause}"):
        read(tmp_path, content, name)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=8), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_amounts_read_back(cents, marks):
    cells = [f"{value / 100:,.2f}".translate(str.maketrans(",.", marks)) for value in cents]
    assert column(*cells) == pytest.approx([value / 100 for value in cents], rel=1e-12)


@pytest.mark.parametrize("dtype", ["str", "string", "string[python]", "category"])
@pytest.mark.parametrize("cells", [["v", None, "u", "v"], [None, None]])
def test_pandas_text_in_any_storage(dtype, cells):
    import pandas as pd

    assert as_frame(pd.DataFrame({"a": pd.Series(cells, dtype=dtype)}))["a"].to_list() == cells


def test_pandas_frames_with_mixed_and_missing_cells():
    import pandas as pd

    frame = pd.DataFrame({"a": [1, "x", None], 2: pd.array([1, None, 3], "Int64"), "c": ["u", np.nan, "v"]})
    assert as_frame(frame).rows() == [("1", 1, "u"), ("x", None, None), (None, 3, "v")]


@pytest.mark.parametrize(("encoding", "name"), [("utf-16-le", "Tokyo"), ("iso-2022-jp", "東京")])
def test_other_encodings_whose_bytes_are_all_ascii(tmp_path, encoding, name):
    (tmp_path / "t.csv").write_bytes(("city,n\n" + f"{name},1\n" * 20).encode(encoding))
    assert covey.read_table(tmp_path / "t.csv").rows() == [(name, 1)] * 20


@pytest.mark.parametrize("opening", ["x^2", "x\u0686"])
@pytest.mark.parametrize("header", [True, False])
def test_text_that_opens_like_a_compressed_stream_is_still_text(tmp_path, opening, header):
    (tmp_path / "rows.csv").write_text(f"{opening},{'b' if header else 1}\nx^3,2\nx^4,3\n", encoding="utf-8")
    table = covey.read_table(tmp_path / "rows.csv", header=header)
    assert table.rows() == [(opening, 1), ("x^3", 2), ("x^4", 3)][header:]


def test_whole_numbers_after_a_space_keep_every_digit(tmp_path):
    (tmp_path / "rows.csv").write_text("name, account\na, 123456789012345679\nb, \nc, 7\n")
    account = covey.read_table(tmp_path / "rows.csv")["account"]
    assert (account.dtype, account.to_list()) == (pl.Int64, [123456789012345679, None, 7])
