"""Cutting a file into pieces that can each be read alone, by any process that sees the file."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from covey.tables import formats
from covey.tables.arrays import array_cells, read_header, spans
from covey.tables.folders import Member, conformed
from covey.tables.formats import Hints
from covey.tables.reading import read_file

TEXT_CELL_BYTES = 32


class Piece(NamedTuple):
    """Some rows of a file. It can be pickled."""

    file: str
    first_row: int
    """Its place among that file's rows, from 0."""
    n_rows: int
    fetch: Callable[[], pl.DataFrame | pl.LazyFrame]
    matrix: Callable[[], np.ndarray] | None = None
    """The same rows without a detour through a frame, if the file is a matrix."""
    keys: Mapping[str, str | None] | None = None
    """The columns that its folders add."""

    def cells(self, schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
        """These columns of the rows, with no cell changed."""
        with formats.reading(self.file):
            cells = conformed(self.fetch(), schema, self.keys or {})
            if cells.height != self.n_rows:
                raise ValueError("it changed while it was being read")
        return cells

    def locate(self, number: int) -> str:
        """Words for one of its rows, counted from 1."""
        return f"{self.first_row + number:,} of {self.file}"


class Cut(NamedTuple):
    """A file in pieces."""

    pieces: list[Piece]
    schema: pl.Schema
    notes: list[str]
    usual_decimal: str | None = None
    specimens: list[pl.DataFrame] | None = None
    """Rows that show how its text is spelled, if the cutting had to read them all anyway."""


def cut_parquet(member: Member) -> Cut:
    schema, n_rows, row_bytes = measure_parquet(member.path)
    pieces = [
        Piece(member.name, start, stop - start, partial(_parquet_rows, member.path, start, stop))
        for start, stop in spans(n_rows, row_bytes)
    ]
    return Cut(pieces, schema, [])


def measure_parquet(path: Path) -> tuple[pl.Schema, int, float]:
    """A file's columns, its number of rows, and about how many bytes one takes in memory. Only the footer is read."""
    frame = formats.scan_parquet(path)
    schema, n_rows = frame.collect_schema(), frame.select(pl.len()).collect().item()
    return schema, n_rows, max(sum(map(_cell_bytes, schema.values())), path.stat().st_size / max(n_rows, 1))


def _cell_bytes(dtype: pl.DataType) -> int:
    if isinstance(dtype, pl.Array):
        return dtype.size * _cell_bytes(dtype.inner)  # type: ignore[arg-type]
    return 4 if dtype == pl.Float32 else 8 if dtype.is_numeric() or dtype.is_temporal() else TEXT_CELL_BYTES


def _parquet_rows(path: Path, start: int, stop: int) -> pl.LazyFrame:
    return formats.scan_parquet(path).slice(start, stop - start)


def cut_array(member: Member) -> Cut:
    with member.path.open("rb") as file:
        header = read_header(file, member.path.stat().st_size)
    pieces = []
    for start, stop in header.spans() if header.shape[1] else []:
        matrix = partial(header.map_rows, member.path, start, stop)
        pieces.append(Piece(member.name, start, stop - start, partial(_matrix_cells, matrix), matrix))
    return Cut(pieces, array_cells(np.empty((0, header.shape[1]), header.dtype)).schema, [])


def _matrix_cells(matrix: Callable[[], np.ndarray]) -> pl.DataFrame:
    return array_cells(matrix())


def leave_whole(member: Member, hints: Hints) -> Cut:
    """One piece, for a file that can be read only from its start."""
    cells, notes, usual_decimal, *_ = read_file(member, hints)
    piece = Piece(member.name, 0, cells.height, partial(_whole_cells, member, hints))
    return Cut([piece], cells.schema, notes, usual_decimal)


def _whole_cells(member: Member, hints: Hints) -> pl.DataFrame:
    return read_file(member, hints).cells
