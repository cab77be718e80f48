"""Cutting a long UTF-8 text into blocks of whole records, in one pass that also counts and checks its rows."""

import codecs
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from covey.tables import formats, layout
from covey.tables.delimited import Dialect, find_dialect
from covey.tables.formats import Hints
from covey.tables.parallel import map_ahead
from covey.tables.pieces import Cut, Piece
from covey.tables.spellings import specimens

BLOCK_BYTES = OPENING_BYTES = 8 * 2**20
MAX_RECORD_BYTES = 64 * 2**20


class Block(NamedTuple):
    path: Path
    start: int
    size: int
    n_lines_above: int

    def read(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.start)
            return file.read(self.size)


def read_opening(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(OPENING_BYTES)


def _blocks(
    path: Path, start: int, n_lines: int, end_of_records: Callable[[bytes], int]
) -> Iterator[tuple[Block, bytes]]:
    """The last block is never short, so that it holds any footnotes together with the rows above them."""
    end = path.stat().st_size
    with path.open("rb") as file:
        size = BLOCK_BYTES
        while start < end:
            file.seek(start)
            if end - start < 1.5 * size:
                data = file.read()
            elif not (data := (ahead := file.read(size))[: end_of_records(ahead)]):
                if size >= MAX_RECORD_BYTES:
                    raise ValueError(
                        f"the row at line {n_lines + 1} is over {size >> 20} MB long; it may have an unclosed quote"
                    )
                size *= 2
                continue
            if not data.isascii():
                data.decode()  # The caller learns from the error that the text has another encoding.
            yield Block(path, start, len(data), n_lines), data
            start, n_lines, size = start + len(data), n_lines + data.count(b"\n"), BLOCK_BYTES


def _pieces(name: str, fetches: list[Callable[[], pl.DataFrame]], counts: list[int]) -> list[Piece]:
    pieces, first_row = [], 0
    for fetch, n_rows in zip(fetches, counts, strict=True):
        if n_rows:
            pieces.append(Piece(name, first_row, n_rows, fetch))
        first_row += n_rows
    return pieces


def cut_delimited(path: Path, name: str, hints: Hints, specimens_a_byte: float) -> Cut:
    dialect, end = find_dialect(read_opening(path), hints.header, hints.separator), path.stat().st_size
    notes = list(dialect.layout.notes)

    def survey(found: tuple[Block, bytes]) -> tuple[Block, int, set[int], pl.DataFrame]:
        block, data = found
        body, is_last = dialect.split(data, block.n_lines_above), block.start + block.size >= end
        if is_last:
            body, footnotes = layout.without_footnotes(body)
            notes.extend(footnotes)
        rows = layout.data_rows(body, dialect.layout)
        if is_last and rows.height:
            dialect.check_ending(data, rows.row(-1))
        shown = specimens(rows, 1 + int(specimens_a_byte * block.size))
        return block, rows.height, layout.filled_columns(body, dialect.layout), shown

    surveys = list(map_ahead(survey, _blocks(path, dialect.start, dialect.n_lines_above, dialect.end_of_records)))
    surveys = [each for each in surveys if each[1]]
    if not surveys:
        return Cut([], pl.Schema(), [])
    blocks, counts, filled, shown = map(list, zip(*surveys, strict=True))
    kept = set().union(*filled)

    def pieces() -> list[Piece]:
        fetches = [partial(_rows, block, dialect, kept, n_rows) for block, n_rows in zip(blocks, counts, strict=True)]
        return _pieces(name, fetches, counts)  # type: ignore[arg-type]

    last = _rows(blocks[-1], dialect, kept, counts[-1])[-1]
    if layout.is_totals(last, (piece.cells(last.schema) for piece in pieces())):
        counts[-1] -= 1
        notes.append(layout.TOTALS_NOTE)
    shown = [layout.named(rows, dialect.layout, kept) for rows in shown]
    return Cut(pieces(), last.schema, notes, dialect.usual_decimal, shown)


def _rows(block: Block, dialect: Dialect, kept: set[int], n_rows: int) -> pl.DataFrame:
    body = dialect.split(block.read(), block.n_lines_above)
    rows = body if body.height == n_rows else layout.data_rows(body, dialect.layout).head(n_rows)
    return layout.named(rows, dialect.layout, kept)


def cut_json_lines(path: Path, name: str) -> Cut:
    def survey(found: tuple[Block, bytes]) -> tuple[Block, int, pl.DataFrame]:
        block, data = found
        cells = formats.json_cells(data, block.n_lines_above)
        return block, cells.height, cells.clear()

    start = len(codecs.BOM_UTF8) * read_opening(path).startswith(codecs.BOM_UTF8)
    surveys = list(map_ahead(survey, _blocks(path, start, 0, lambda data: data.rfind(b"\n") + 1)))
    blocks, counts, empties = map(list, zip(*surveys, strict=True))
    schema = pl.concat(empties, how="diagonal_relaxed").schema
    # A record that is null throughout a block is a column there, and its fields are columns elsewhere.
    records = {name.rsplit(".", depth)[0] for name in schema for depth in range(1, name.count(".") + 1)}
    schema = pl.Schema({name: dtype for name, dtype in schema.items() if dtype != pl.Null or name not in records})
    return Cut(_pieces(name, [partial(_records, block) for block in blocks], counts), schema, [], ".")


def _records(block: Block) -> pl.DataFrame:
    return formats.json_cells(block.read(), block.n_lines_above)
