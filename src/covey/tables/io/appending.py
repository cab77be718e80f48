"""Adding labels to a large CSV file by copying its lines, in place of parsing and writing them."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from covey.tables.io.long_table import LongTable, Piece
from covey.tables.io.writing import FORMULA_MARKS, Verbatim, guarded, with_labels
from covey.tables.parallel import map_ahead

_MARKS = {mark.encode()[0] for mark in FORMULA_MARKS + "\t"}


def with_shared_labels(table: LongTable, labels: pl.DataFrame, places: np.ndarray) -> Iterator[pl.DataFrame | Verbatim]:
    """The parts of a CSV file, in which each row is followed by the row of `labels` at its place."""
    endings = pl.read_lines(guarded(labels).write_csv(include_header=False).encode()).to_series()
    can_copy = len(endings) == labels.height
    are_ascii = (endings.str.len_bytes() == endings.str.len_chars()).all()

    def part(place: int) -> pl.DataFrame | Verbatim:
        piece = table.pieces[place]
        own = places[table.starts[place] : table.starts[place + 1]]
        if can_copy and (found := _harmless_lines(piece, table.width)) is not None:
            return Verbatim(found.fields.hstack([endings.gather(own).alias("labels")]), found.is_ascii and are_ascii)
        return with_labels(piece.cells(table.schema), labels[own])

    yield with_labels(pl.DataFrame(schema=table.schema), labels.clear())
    yield from map_ahead(part, range(len(table.pieces)))


def _harmless_lines(piece: Piece, width: int) -> Verbatim | None:
    """None unless each is a record that needs no guard against formulas."""
    if piece.text is None:
        return None
    data = piece.text()
    if b"\r" in data and data.count(b"\r") != data.count(b"\r\n"):
        return None
    lines = pl.read_lines(b"\n" + data)[1:]  # Polars would try to unpack a text that opens as an archive does.
    if lines.height != piece.n_rows:
        return None
    if len(suspects := _suspects(data, lines.to_series())):
        text = "\n" + suspects.str.join("\n").item()
        schema = dict.fromkeys(map(str, range(width)), pl.String)
        cells = pl.read_csv(text.encode(), has_header=False, skip_lines=1, schema=schema)
        if not guarded(cells).equals(cells):
            return None
    return Verbatim(lines, data.isascii())


def _suspects(data: bytes, lines: pl.Series) -> pl.Series:
    """The lines in which a cell may open with a formula's mark."""
    codes = np.frombuffer(data, np.uint8)
    is_mark = np.zeros(len(codes), bool)
    for first_byte in _MARKS:
        if first_byte in data:
            is_mark |= codes == first_byte
    # Every separator, quote and space ends in a byte that is at most a comma, or is not ASCII.
    is_mark[1:] &= codes[:-1].view(np.int8) <= ord(",")
    if not is_mark.any():
        return lines.clear()
    return lines.gather(np.unique(np.searchsorted(np.flatnonzero(codes == ord("\n")), np.flatnonzero(is_mark))))
