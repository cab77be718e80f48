"""Reading a file whole and in pieces, which must agree in every cell, note and refusal."""

import tempfile
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from tables.small_pieces import small_pieces

from covey.tables.io.formats import Caution, Hints
from covey.tables.io.reading import open_table, read_cells


def saved(folder, content, name="t.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def read_both(path, **hints):
    whole = read_cells(path, Hints(**hints))
    with tempfile.TemporaryDirectory() as scratch, small_pieces(1024):
        table = open_table(path, Path(scratch), Hints(**hints))
        assert_frame_equal(pl.concat(table.all_cells()), whole.cells)
    assert (table.notes, table.keys, table.gaps.tolist()) == (whole.notes, whole.keys, whole.gaps.tolist())
    return whole


def cautions(found):
    return " ".join(note for note in found.notes if isinstance(note, Caution))


def assert_refused(path, message, **hints):
    with pytest.raises(ValueError, match=message):
        read_cells(path, Hints(**hints))
    with tempfile.TemporaryDirectory() as scratch, small_pieces(1024), pytest.raises(ValueError, match=message):
        open_table(path, Path(scratch), Hints(**hints))
