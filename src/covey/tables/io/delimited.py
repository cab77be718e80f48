"""Delimited text in UTF-8: its dialect, and its records a block at a time."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from covey.tables.io import limits
from covey.tables.io.blocks import Block, cut_blocks, text_start, whole_lines
from covey.tables.io.formats import Content, Hints, NoRowsError, bytes_at
from covey.tables.io.headers import HEAD_ROWS, Layout, find_layout, is_word
from covey.tables.io.long_table import Cut, Sampler
from covey.tables.io.marks import counts_before, is_mark
from covey.tables.io.quoting import Quoting
from covey.tables.io.trimming import Records, Stretch, assemble, is_totals_label, survey
from covey.tables.parallel import map_ahead

SEPARATORS = ",;\t|"
DIALECT_LINES = 30
DIALECT_LINE_LENGTH = 2000
HEAD_BYTES = 2**18
_LIKE_ZLIB = b"x^", b"x\x01", b"x\xda"  # Polars would try to unpack a text that opens so
_UNIT_SEPARATOR = b"\x1f"


class Dialect(NamedTuple):
    separator: str
    layout: Layout
    is_padded: bool
    """Whether a space follows each separator."""
    is_regular: bool
    """Whether nearly all of the first records have a field for every column."""

    def quoting(self) -> Quoting:
        return Quoting(self.separator, self.layout, self.is_padded)


def cut_delimited(content: Content, name: str, hints: Hints, sample: Sampler | None) -> Cut:
    """One pass that counts and checks the records. Without `sample`, the pieces keep their rows in memory."""
    dialect, start, n_lines_above = _find_dialect(content, hints)
    width = len(dialect.layout.names)

    def survey_block(found: tuple[Block, bytes]) -> Stretch:
        block, data = found
        records = _split(data, dialect.separator, block.n_lines_above, width)
        n_fields = records.cells.width
        records = _check_extra_fields(records, dialect)
        _check_short_records(records, dialect, is_cut=block.is_last and not data.endswith(b"\n"))
        fetch = partial(_read_again, block, dialect, n_fields)
        stretch = survey(records, dialect.layout, block.start == start, block.is_last, sample, fetch)
        is_standard = sample and block.is_verbatim and dialect.separator == "," and n_fields == width
        return stretch._replace(text=block.read) if is_standard else stretch

    blocks = cut_blocks(content, start, n_lines_above, dialect.quoting().standardise)
    cut = assemble(name, list(map_ahead(survey_block, blocks)), dialect.layout)
    return cut._replace(usual_decimal={",": ".", ";": ","}.get(dialect.separator))


def _read_again(block: Block, dialect: Dialect, n_fields: int) -> pl.DataFrame:
    data = block.read()
    if not block.is_verbatim:
        data, _ = Quoting(dialect.separator).standardise(data, block.n_lines_above, is_last=True)
    return _parse(*_for_polars(data, dialect.separator), n_fields)[:, : len(dialect.layout.names)]


def _find_dialect(content: Content, hints: Hints) -> tuple[Dialect, int, int]:
    """The dialect, the first byte of the data, and the number of lines above that."""
    start = text_start(content)
    opening = bytes_at(content, start, HEAD_BYTES)
    separator = None if hints.separator is None else hints.separator.replace("\\t", "\t")
    n_lines_above = 0
    if declared := re.match(rb"sep=(.)\r?\n", opening):
        separator = separator or declared[1].decode()
        start += declared.end()
        n_lines_above = 1
    if separator is None:
        separator = _find_separator(content, start)
    if len(separator) != 1 or separator in '"\r\n':
        raise ValueError(f"the separator must be one character, and no quote or line break, not {separator!r}")

    given, head, lines = _read_head(content, start, n_lines_above, separator)
    layout = find_layout(head, lines, hints.header, "line")
    if layout.first_row >= len(head):
        raise NoRowsError("the table has no rows")
    names = [name for name in layout.names if name]
    if len(names) > 1 and all(re.fullmatch("'.+'", name) for name in names):
        raise ValueError("its cells stand in single quotes, which CSV does not have; export it with double quotes")
    body = [row for row in head[layout.first_row :] if any(row)]
    if hints.separator is None and separator == "," and _may_be_decimals(head, layout):
        raise ValueError(
            f"line {lines[1]} has 2 fields under one name; if its comma is a decimal mark, give ';' as `separator`"
        )
    is_padded = 2 * sum(row[-1].startswith(" ") for row in body) > len(body)
    n_full = sum(len(row) >= len(layout.names) for row in body[:-1])
    dialect = Dialect(separator, layout, is_padded, is_regular=n_full >= 0.9 * len(body[:-1]) > 0)

    n_header_lines = lines[layout.first_row] - 1 - n_lines_above
    n_header_bytes = len(given) - len(given.split(b"\n", n_header_lines)[-1]) if n_header_lines else 0
    if any(layout.names):  # A stray quote in the header swallows records too.
        dialect.quoting().standardise(given[:n_header_bytes], n_lines_above, is_last=True)
    return dialect, start + n_header_bytes, n_lines_above + n_header_lines


def _may_be_decimals(head: list[list[str]], layout: Layout) -> bool:
    """Whether a title over two columns of digits may as well be one column of numbers such as 3,5."""
    has_lone_title = not any(layout.names) and layout.first_row == 1 and len(head[0]) == 1
    is_named = has_lone_title and not head[0][0].startswith("#")
    return is_named and all(re.fullmatch(r"(-?\d+(,\d+)?)?", ",".join(row)) for row in head[1:])


def _find_separator(content: Content, start: int) -> str:
    lines = []
    for _, data in cut_blocks(content, start, 0, whole_lines, HEAD_BYTES):
        lines += [line[:DIALECT_LINE_LENGTH] for line in data.split(b"\n", DIALECT_LINES)[:DIALECT_LINES] if line]
        if len(lines) > 2:
            break
    sample = [
        line.decode(errors="ignore").replace("\0", "").rstrip("\r") for line in lines if not line.startswith(b"# ")
    ]
    # A mark that the header lacks divides only the cells of one column, as in "red|blue".
    candidates = [mark for mark in SEPARATORS if all(mark in line for line in sample if line)] or list(SEPARATORS)
    if candidates == [","]:
        return ","
    import clevercsv

    dialect = clevercsv.Detector().detect("\n".join(sample), delimiters=candidates)
    return (dialect and dialect.delimiter) or ","


def _read_head(
    content: Content, start: int, n_lines_above: int, separator: str
) -> tuple[bytes, list[list[str]], list[int]]:
    """The first records: their bytes as given, their fields, and the line on which each begins."""
    given = b""
    parts = []
    for block, data in cut_blocks(content, start, n_lines_above, Quoting(separator).standardise, HEAD_BYTES):
        given += block.read()
        parts.append(data)
        if given.count(b"\n") > HEAD_ROWS * (1 + 10 * (b'"' in given)) or len(given) > 32 * HEAD_BYTES:
            break
    records = _split(b"".join(parts), separator, n_lines_above, 1, HEAD_ROWS)
    head = [[cell or "" for cell in row[:n]] for row, n in zip(records.cells.rows(), records.n_fields, strict=True)]
    return given, head, records.lines.tolist()


def _split(data: bytes, separator: str, n_lines_above: int, min_width: int, n_rows: int | None = None) -> Records:
    """The records of standard text, with as many columns as the longest has fields."""
    data, mark = _for_polars(data, separator)
    limits.check_blank_lines(data, mark)
    n_fields, first_lines = _count_fields(data, mark)
    n_fields = n_fields[:n_rows]
    width = max(min_width, int(n_fields.max()))
    limits.check_grid(len(n_fields), width, len(data))
    return Records(_parse(data, mark, width, n_rows), n_lines_above + 1 + first_lines[:n_rows], n_fields)


def _for_polars(data: bytes, separator: str) -> tuple[bytes, bytes]:
    """Polars takes a separator of one byte, and does not take a run of spaces for one."""
    data = data if data.endswith(b"\n") else data + b"\n"
    if separator.isascii() and separator != " ":
        return data, separator.encode()
    pattern = re.compile(b" +" if separator == " " else re.escape(separator.encode()))
    parts = data.split(b'"')
    parts[::2] = [pattern.sub(_UNIT_SEPARATOR, outside) for outside in parts[::2]]
    data = b'"'.join(parts)
    if separator == " ":
        data = data.replace(b"\n" + _UNIT_SEPARATOR, b"\n").removeprefix(_UNIT_SEPARATOR)
    return data, _UNIT_SEPARATOR


def _count_fields(data: bytes, separator: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Each record's number of fields and its first line, from 0. Polars tells neither."""
    breaks = np.flatnonzero(is_mark(data, b"\n"))
    if b'"' not in data:
        return 1 + np.diff(counts_before(data, separator, breaks), prepend=0), np.arange(len(breaks))
    quotes = np.flatnonzero(is_mark(data, b'"'))
    n_quotes = np.searchsorted(quotes, breaks)
    last_lines = np.flatnonzero(n_quotes % 2 == 0)
    at_quotes, at_ends = np.split(counts_before(data, separator, np.r_[quotes, breaks[last_lines]]), [len(quotes)])
    n_quoted = np.r_[0, np.diff(at_quotes)[::2].cumsum()][n_quotes[last_lines] // 2]
    return 1 + np.diff(at_ends - n_quoted, prepend=0), np.append(0, last_lines[:-1] + 1)


def _parse(data: bytes, separator: bytes, width: int, n_rows: int | None = None) -> pl.DataFrame:
    is_guarded = data.startswith(_LIKE_ZLIB)
    return pl.read_csv(
        b"\n" + data if is_guarded else data,
        has_header=False,
        skip_lines=int(is_guarded),
        n_rows=n_rows,
        separator=separator.decode(),
        schema={str(place): pl.String for place in range(width)},
        missing_columns="insert",
        truncate_ragged_lines=n_rows is not None,
        extra_columns="raise" if n_rows is None else "ignore",
        null_values="",
    )


def _extra_cells(records: Records, width: int) -> Iterator[tuple[int, str]]:
    for column in records.cells[:, width:]:
        if column.count():
            rows = column.str.contains(r"\S").arg_true()
            yield from zip(rows, column.gather(rows), strict=True)


def _check_extra_fields(records: Records, dialect: Dialect) -> Records:
    """Past the last column a record may have empty fields, or the word that marks it as the totals."""
    width = len(dialect.layout.names)
    if records.cells.width == width:
        return records
    totals = []
    for row, cell in _extra_cells(records, width):
        if not is_totals_label(cell):
            raise ValueError(
                f"line {records.lines[row]} has {records.n_fields[row]} fields but the table has {width} columns; "
                f"put quotes round any cell that holds {dialect.separator!r}, or give `separator`"
            )
        totals.append(row)
    return records._replace(cells=records.cells[:, :width], totals=totals)


def _check_short_records(records: Records, dialect: Dialect, is_cut: bool) -> None:
    """In a table of full records, refuse one that a line break divides, or that the end of the file cuts."""
    if not dialect.is_regular:
        return
    width = len(dialect.layout.names)
    n_fields = records.n_fields
    if is_cut and n_fields[-1] < width:
        first = records.cells.item(-1, 0) or ""
        is_remark = n_fields[-1] == 1 and (" " in first or first.startswith("```") or not first.strip())
        if not is_remark and not is_totals_label(first):
            raise ValueError(
                f"it seems cut short, as its last line has {n_fields[-1]} of {width} fields; "
                "copy it again, or end that line if it is whole"
            )
    halves = np.flatnonzero((n_fields[:-1] + n_fields[1:] == width + 1) & (n_fields[:-1] > 1) & (n_fields[1:] > 1))
    for row in halves[:HEAD_ROWS].tolist():
        cells = records.cells.row(row + 1)
        if any(is_word((cells[place] or "").strip()) for place in dialect.layout.figures if place < width):
            raise ValueError(
                f"lines {records.lines[row]} and {records.lines[row + 1]} seem to be one record with a line break "
                "in a cell; put quotes round that cell"
            )
