"""A table read in pieces is the table read whole."""

import csv
import gzip
import io
import json
import os

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from tables.small_pieces import small_pieces

import covey
from covey.tables.example import example_table
from covey.tables.io import reading
from covey.tables.io.formats import Hints
from covey.tables.io.reading import open_table, read_cells

ROWS = [f"{row},{row % 7}.25,kind {row % 3}" for row in range(1000)]


def text(*lines):
    return "\n".join(lines) + "\n"


def with_deep(line, rows=ROWS):
    return text("n,size,kind", *rows[:900], line, *rows[900:])


def same_as_whole(path, scratch, hints=reading.NO_HINTS, size=4096):
    with small_pieces(size):
        table = open_table(path, scratch, hints)
    whole = read_cells(path, hints)
    meaning, notes = whole.interpret(whole.spellings())
    assert_frame_equal(pl.concat(table.all_cells()), whole.cells)
    parts = [table.meaning(place) for place in range(len(table.pieces))]
    assert_frame_equal(pl.concat(parts, how="vertical_relaxed"), meaning)
    assert [note.replace(f" of {path.name}", "") for note in table.notes + table.unreadable_notes()] == notes
    return table


TEXTS = {
    "plain": text("n,size,kind", *ROWS),
    "no header": text(*ROWS),
    "no last break": text("n,size,kind", *ROWS)[:-1],
    "title and footnote": text("Sizes", "", "n,size,kind", *ROWS, "", "Source: a survey"),
    "totals": text("kind,n", *(f"k{row % 5},{row}" for row in range(3000)), f"Total,{sum(range(3000))}"),
    "a firm called Total": text("kind,n", *(f"k{row % 5},{row}" for row in range(3000)), "Total,17"),
    "decimal commas": text("n;size;kind", *(row.replace(",", ";").replace(".", ",") for row in ROWS)),
    "separator line": "\ufeffsep=|\r\n" + text("n,size,kind", *ROWS).replace(",", "|").replace("\n", "\r\n"),
    "old line breaks": text("n,size,kind", *ROWS).replace("\n", "\r"),
    "empty last column": text("n,size,kind,", *(f"{row}," for row in ROWS)),
    "unnamed column with one deep cell": with_deep("1,2.5,a,b", [f"{row}," for row in ROWS]).replace("d\n", "d,\n", 1),
    "deep header": with_deep("n,size,kind"),
    "deep gap": with_deep("\n" * 9000 + ",,"),
    "deep code": with_deep("007,1.5,a"),
    "deep fraction": with_deep("0.5,1.5,a"),
    "deep word": with_deep("many,1.5,a"),
    "deep stray quote": with_deep('1,1.5,5" disk\n2,2.5,"two\nlines"'),
    "cell longer than a block": with_deep('1,1.5,"' + "line\n" * 3000 + '"'),
    "day shown only late": text("n,day", *(f"{row},{1 + row // 150:02}/02/2024" for row in range(2000))),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_in_pieces_is_the_text_read_whole(name, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "N_SPECIMENS", 200)
    (tmp_path / "t.csv").write_bytes(TEXTS[name].encode())
    assert len(same_as_whole(tmp_path / "t.csv", tmp_path).pieces) > 1


@pytest.mark.parametrize(("encoding", "suffix"), [("utf-8", ".csv.gz"), ("utf-16", ".csv"), ("cp1252", ".csv")])
def test_text_that_needs_a_working_copy(encoding, suffix, tmp_path):
    data = with_deep("1,1.5,crème brûlée à la française, très célèbre".replace(", ", " ")).encode(encoding)
    path = tmp_path / f"t{suffix}"
    path.write_bytes(gzip.compress(data) if suffix.endswith("gz") else data)
    with small_pieces():
        assert pl.concat(open_table(path, tmp_path).all_cells()).equals(read_cells(path).cells)
        with pytest.raises(ValueError, match=r"Cannot read t\.csv.*: workers can read a large file in pieces only if"):
            open_table(path, tmp_path, is_shared=True)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.text('ab ,"\né', max_size=8), min_size=1, max_size=20), st.integers(40, 200))
def test_blocks_never_end_within_a_record(tmp_path_factory, cells, size):
    path, lines = tmp_path_factory.mktemp("quotes") / "t.csv", io.StringIO()
    rows = [[f"row{place}", cell, "x"] for place, cell in enumerate(cells * 3)]
    csv.writer(lines).writerows([["name", "text", "end"], ["first", "a,b", "x"], *rows])
    path.write_bytes(lines.getvalue().encode())
    with small_pieces(size):
        table = open_table(path, path.parent, Hints(header=True, separator=","))
    assert pl.concat(table.all_cells())["text"].fill_null("").to_list() == ["a,b", *cells * 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_deep("1,2,3,4"), "line 902 has 4 fields"),
        (with_deep('1,2,"open'), "a quote in line 902 is not closed"),
        (text("n,size,kind", *ROWS)[:-10], "it seems cut short, as its last line has 2 of 3 fields"),
        (text("n,size,kind"), "the table has no rows"),
        ("", "the file is empty"),
    ],
    ids=["extra field", "open quote", "cut short", "header only", "empty"],
)
def test_a_fault_in_text_is_worded_as_for_a_small_file(content, message, tmp_path):
    (tmp_path / "t.csv").write_text(content)
    for read in read_cells, lambda path: open_table(path, tmp_path):
        with small_pieces(), pytest.raises(ValueError, match=f"Cannot read t.csv: {message}"):
            read(tmp_path / "t.csv")


def test_json_lines_whose_fields_appear_late(tmp_path):
    records = [{"n": row, "place": None} for row in range(500)] + [{"n": 0.5, "place": {"x": 1}, "late": "1,5"}]
    (tmp_path / "t.jsonl").write_text(text(*map(json.dumps, records)))
    assert same_as_whole(tmp_path / "t.jsonl", tmp_path).columns == ["n", "place.x", "late"]
    (tmp_path / "t.jsonl").write_text(text(*map(json.dumps, records), '{"n": '))
    with small_pieces(), pytest.raises(ValueError, match="line 502 is not valid JSON"):
        open_table(tmp_path / "t.jsonl", tmp_path)


def test_parquet_in_pieces_and_rows_in_any_order(tmp_path):
    example_table(300).write_parquet(tmp_path / "t [1].parquet", row_group_size=70)
    table, rows = same_as_whole(tmp_path / "t [1].parquet", tmp_path, size=30_000), np.array([250, 3, 3, 120])
    assert_frame_equal(table[rows], covey.read_table(tmp_path / "t [1].parquet")[rows])


def test_a_folder_is_its_files_in_natural_order_with_its_keys(tmp_path):
    folder = tmp_path / "data"
    for place, name in enumerate(
        ["city=San%20Jos%C3%A9/part-2", "city=San%20Jos%C3%A9/part-10", "city=__HIVE_DEFAULT_PARTITION__/a"]
    ):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        part = pl.DataFrame({"x": [place + 0.5 if place else 0], "y": ["a"]})
        part.select("y", "x").write_parquet(folder / f"{name}.parquet") if place else part.write_parquet(
            folder / f"{name}.parquet"
        )
    part.clear().write_parquet(folder / "empty.parquet")
    for name in "_SUCCESS", ".part.crc", "README.md", "info.json":
        (folder / name).write_text("no table")
    table = same_as_whole(folder, tmp_path)
    assert table[np.arange(3)].rows() == [(0, "a", "San José"), (1.5, "a", "San José"), (2.5, "a", None)]
    assert table.notes == ["Left out README.md, info.json, as not part of the table."]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"x": [1], "z": [2]}, "it has 'z' and lacks 'y'"),
        ({"x": [1], "y": [[2, 3]]}, r"it has List\(Int64\) and not Int64 in 'y'"),
    ],
)
def test_files_whose_columns_differ(other, message, tmp_path):
    pl.DataFrame({"x": [1], "y": [2]}).write_parquet(tmp_path / "a.parquet")
    pl.DataFrame(other).write_parquet(tmp_path / "b.parquet")
    for read in read_cells, lambda path: open_table(path, path.parent):
        with pytest.raises(ValueError, match=rf"b\.parquet differ from those of .*a\.parquet: {message}"):
            read(tmp_path)


def test_a_folder_without_one_kind_of_table(tmp_path):
    with pytest.raises(ValueError, match="holds no CSV"):
        covey.read_table(tmp_path)
    (tmp_path / "a.csv").write_text("x\n1\n")
    np.save(tmp_path / "b.npy", np.ones(3))
    with pytest.raises(ValueError, match="have different formats"):
        covey.read_table(tmp_path)
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(ValueError, match="is a Delta table"):
        covey.read_table(tmp_path)


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege there")
def test_a_link_within_a_folder_repeats_no_row(tmp_path):
    (tmp_path / "2025").mkdir()
    (tmp_path / "2025/a.csv").write_text("x\n1\n2\n")
    (tmp_path / "latest").symlink_to("2025")
    assert covey.read_table(tmp_path)["x"].to_list() == [1, 2]
