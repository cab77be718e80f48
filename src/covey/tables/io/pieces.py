"""A file in pieces that can each be read alone, by any process that sees the file."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from covey.tables.io import formats
from covey.tables.io.arrays import array_cells, read_header
from covey.tables.io.folders import conformed
from covey.tables.io.formats import Content

Sampler = Callable[[pl.DataFrame], pl.DataFrame]
"""Draws the specimens from a stretch of rows that will not stay in memory."""
NO_GAPS = np.empty(0, np.int64)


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
    index_columns: Sequence[str] = ()
    """The columns that hold a frame's index."""
    gaps: np.ndarray = NO_GAPS
    """For each record among the rows that was left out, the number of rows above it."""

    def cells(self) -> pl.DataFrame:
        parts = (conformed(piece.fetch(), self.schema, {}) for piece in self.pieces)
        return pl.concat([pl.DataFrame(schema=self.schema), *parts])


def as_pieces(
    name: str, fetches: Sequence[Callable[[], pl.DataFrame | pl.LazyFrame]], counts: Sequence[int]
) -> list[Piece]:
    pieces = []
    first_row = 0
    for fetch, n_rows in zip(fetches, counts, strict=True):
        if n_rows:
            pieces.append(Piece(name, first_row, n_rows, fetch))
        first_row += n_rows
    return pieces


def cut_array(content: Content, name: str) -> Cut:
    with formats.opened(content) as file:
        header = read_header(file, formats.size_of(content))
    pieces = []
    for start, stop in header.spans() if header.shape[1] else []:
        matrix = partial(header.map_rows, content, start, stop)
        pieces.append(Piece(name, start, stop - start, partial(_matrix_cells, matrix), matrix))
    return Cut(pieces, array_cells(np.empty((0, header.shape[1]), header.dtype)).schema, [])


def _matrix_cells(matrix: Callable[[], np.ndarray]) -> pl.DataFrame:
    return array_cells(matrix())
