"""A table that stays on disk, in pieces that can each be read alone by any process that sees the file."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import numpy as np
import polars as pl

from covey.tables.cells.spellings import Spelling, parse_columns, strip_text, unreadable_note, unreadable_rows
from covey.tables.frames import certain_spellings
from covey.tables.io import formats
from covey.tables.io.arrays import array_cells, read_header
from covey.tables.io.folders import conformed
from covey.tables.io.formats import Content
from covey.tables.parallel import map_ahead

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
    text: Callable[[], bytes] | None = None
    """The same rows as standard CSV, if the file has them so, with exactly the table's columns."""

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


@dataclass(frozen=True)
class LongTable:
    """It has a frame's `columns` and `shape`, and gives a frame for an array of row numbers. See `open_table`."""

    is_on_disk: ClassVar = True
    pieces: list[Piece]
    schema: pl.Schema
    """The cells as given."""
    spellings: dict[str, Spelling]
    specimens: pl.DataFrame
    """The cells from which the spellings were inferred."""
    notes: list[str]
    keys: list[str]
    """A frame's index, and the columns that come from the names of folders."""
    scratch: Path
    """A folder for working copies."""
    gaps: np.ndarray
    """For each record among the rows that was left out, the number of rows above it."""
    scheduler: str | None = None
    """The address of a Dask scheduler whose workers make the passes over all rows."""
    unreadable: dict[tuple[int, str], tuple[str, int]] = field(default_factory=dict)
    """For a piece's place and a column, the first row that `meaning` could not read, and how many there were."""

    @cached_property
    def starts(self) -> np.ndarray:
        """Each piece's first row in the table, and then the number of rows."""
        return np.cumsum([0, *(piece.n_rows for piece in self.pieces)])

    @property
    def columns(self) -> list[str]:
        return self.schema.names()

    @property
    def height(self) -> int:
        return int(self.starts[-1])

    @property
    def width(self) -> int:
        return len(self.schema)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    def __len__(self) -> int:
        return self.height

    def __getitem__(self, rows: np.ndarray) -> pl.DataFrame:
        return self.interpret(self.cells_at(rows))

    def interpret(self, cells: pl.DataFrame) -> pl.DataFrame:
        return strip_text(parse_columns(cells, self.spellings))

    def cells_at(self, rows: np.ndarray) -> pl.DataFrame:
        """These rows as given, in the order asked. Each piece that holds one is read once."""
        wanted, order = np.unique(rows, return_inverse=True)
        shares = np.split(wanted, np.searchsorted(wanted, self.starts[1:-1]))

        def gather(place: int) -> pl.DataFrame:
            piece = self.pieces[place]
            own = shares[place] - self.starts[place]
            if (matrix := piece.matrix) is not None:
                piece = piece._replace(n_rows=len(own), fetch=lambda: array_cells(matrix()[own]))
                return piece.cells(self.schema)
            return piece.cells(self.schema)[own]

        parts = map_ahead(gather, compress(range(len(shares)), map(len, shares)))
        return pl.concat([pl.DataFrame(schema=self.schema), *parts], rechunk=True)[order]

    def meaning(self, place: int, cells: pl.DataFrame | None = None) -> pl.DataFrame:
        """A piece with its numbers and dates parsed. `cells` are the piece's, if they have been read already."""
        piece = self.pieces[place]
        cells = piece.cells(self.schema) if cells is None else cells
        parsed = parse_columns(cells, self.spellings)
        for name, rows in unreadable_rows(cells, parsed).items():
            self.unreadable[place, name] = piece.locate(rows[0] + 1), len(rows)
        return strip_text(parsed)

    def reader(self, piece: Piece) -> Callable[[], pl.DataFrame]:
        """A function that gives what a piece means, and can be sent to a worker without the rest of the table."""
        return partial(_read_piece, piece, self.schema, self.spellings)

    def unreadable_notes(self) -> list[str]:
        """A remark on each column that `meaning` has found other words in."""
        found: dict[str, list[tuple[str, int]]] = {}
        for (_, name), each in sorted(self.unreadable.items()):
            found.setdefault(name, []).append(each)
        return [
            unreadable_note(name, self.spellings[name], each[0][0], sum(n_rows for _, n_rows in each))
            for name, each in found.items()
        ]

    def all_cells(self) -> Iterator[pl.DataFrame]:
        return map_ahead(lambda piece: piece.cells(self.schema), self.pieces)

    def select(self, names: Iterable[str]) -> Self:
        return replace(self, schema=pl.Schema({name: self.schema[name] for name in names}))

    def with_numbers(self, names: Iterable[str]) -> Self:
        """The table with one spelling for each of these columns, which must be read as numbers or dates."""
        spelled = {name for name, spelling in self.spellings.items() if not spelling.doubt}
        texts = self.specimens.select(name for name in names if name in self.specimens.schema and name not in spelled)
        return replace(self, spellings=self.spellings | certain_spellings(strip_text(texts), force=True))


def _read_piece(piece: Piece, schema: pl.Schema, spellings: dict[str, Spelling]) -> pl.DataFrame:
    return strip_text(parse_columns(piece.cells(schema), spellings))
