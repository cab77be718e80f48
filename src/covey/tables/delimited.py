"""Delimited text in UTF-8: how it is written, where its records end, and its fields."""

import codecs
import csv
import io
import re
from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

import polars as pl

from covey.tables.layout import HEAD_ROWS, Layout, find_layout

DIALECT_LINES = 30
_LIKE_ZLIB = b"x^", b"x\x01", b"x\xda"  # Polars would try to unpack a text that opens so
LAST_LINE_BYTES = 1_000_000


class Dialect(NamedTuple):
    separator: str
    is_padded: bool
    """Whether spaces stand between a separator and an opening quote."""
    layout: Layout
    start: int
    """The first byte of the data, under any title and header."""
    n_lines_above: int
    is_regular: bool
    """Whether the first rows all have a field for every column."""

    @property
    def usual_decimal(self) -> str | None:
        return {",": ".", ";": ","}.get(self.separator)

    def end_of_records(self, data: bytes) -> int:
        """The length of the whole records at the start of `data`. A line break within quotes ends none."""
        if b'"' not in data:
            return data.rfind(b"\n") + 1
        inside = b"[^\n%b]" % re.escape((self.separator + " " * self.is_padded).encode())
        quoted, stray = b'(?<!%b)"[^"]*+(?:""[^"]*+)*+"' % inside, b'(?<=%b)"' % inside
        records = re.match(b'(?:[^"\n]*+(?:(?:%b|%b)[^"\n]*+)*+\n)*+' % (quoted, stray), data)
        return records.end() if records else 0

    def split(self, data: bytes, n_lines_above: int, start: int = 0) -> pl.DataFrame:
        """Polars reads standard CSV fast. The csv module reads the rest, or says which line is at fault."""
        if data[start - 1 : start] != b"\n":  # Whole lines can be skipped without a copy.
            data, start = data[start:], 0
        if data.startswith(_LIKE_ZLIB):
            data, start = b"\n" + data, start + 1
        schema = {str(index): pl.String for index in range(len(self.layout.names))}
        if not self.is_padded and self.separator != " ":
            try:
                return pl.read_csv(
                    data,
                    has_header=False,
                    skip_lines=data.count(b"\n", 0, start),
                    separator=self.separator,
                    schema=schema,
                    missing_columns="insert",
                    null_values="",
                )
            except pl.exceptions.PolarsError:
                pass
        return pl.DataFrame(list(self._checked_rows(data[start:].decode(), n_lines_above)), schema=schema, orient="row")

    def check_ending(self, data: bytes, last_row: tuple[str | None, ...]) -> None:
        """Refuse a text that stops in the middle of the table's last row."""
        if not self.is_regular or data.endswith(b"\n"):
            return
        line = data[-LAST_LINE_BYTES:].rpartition(b"\n")[2].decode(errors="replace")
        fields: list[str] = next(self._reader(line, strict=False), [])
        is_last_row = [field for field in fields if field] == [cell for cell in last_row if cell]
        is_remark = len(fields) == 1 and " " in line
        if is_last_row and not is_remark and len(fields) < len(self.layout.names):
            raise ValueError(
                f"it seems cut short, as its last line has {len(fields)} of {len(self.layout.names)} fields; "
                "copy it again, or end that line if it is whole"
            )

    def _reader(self, text: str, strict: bool) -> Any:
        _allow_long_fields(len(text))
        lines, skips_spaces = io.StringIO(text, newline=""), self.is_padded or self.separator == " "
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=skips_spaces, strict=strict)

    def _checked_rows(self, text: str, n_lines_above: int) -> Iterable[list[str | None]]:
        reader, line, width = self._reader(text, strict=True), n_lines_above, len(self.layout.names)
        try:
            for row in reader:
                if any(cell.strip() for cell in row[width:]):
                    raise ValueError(
                        f"line {line + 1} has {len(row)} fields but the table has {width} columns; "
                        f"put quotes round any cell that holds {self.separator!r}, or give --separator"
                    )
                yield [cell or None for cell in row[:width]] + [None] * (width - len(row))
                line = n_lines_above + reader.line_num
        except csv.Error as error:
            raise ValueError(f"a quote in line {line + 1} is not closed properly ({error})") from None


def find_dialect(data: bytes, header: bool | None, separator: str | None) -> Dialect:
    """Judge a text by its opening. `data` may stop anywhere after that."""
    start = len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8)
    if hint := re.compile(rb"sep=(.)\r?(?=\n)").match(data, start):
        separator, start = separator or hint[1].decode(), hint.end()
    size = max(1_000_000, 2 * HEAD_ROWS * data.find(b"\n", start))
    opening = codecs.getincrementaldecoder("utf-8")().decode(data[start : start + size])
    separator = _find_separator(opening) if separator is None else separator.replace("\\t", "\t")
    if len(separator) != 1:
        raise ValueError(f"the separator must be one character, not {separator!r}")

    _allow_long_fields(len(opening))
    reader = csv.reader(io.StringIO(opening, newline=""), delimiter=separator, skipinitialspace=True)
    head = [(row, reader.line_num) for row in islice(reader, HEAD_ROWS)]
    layout = find_layout([row for row, _ in head], header)
    n_lines_above = head[layout.first_row - 1][1] if layout.first_row else 0
    start += len("".join(islice(io.StringIO(opening, newline=""), n_lines_above)).encode())
    top = data[start : start + 100_000]
    is_padded = f'{separator} "'.encode() in top and f'{separator}"'.encode() not in top
    widths = {len(row) for row, _ in head[layout.first_row : -1] if row}
    return Dialect(separator, is_padded, layout, start, n_lines_above, widths == {len(layout.names)})


def _allow_long_fields(length: int) -> None:
    csv.field_size_limit(max(csv.field_size_limit(), min(length, 2**31 - 1)))


def _find_separator(opening: str) -> str:
    lines = [line for line in opening.split("\n", DIALECT_LINES)[:DIALECT_LINES] if not line.startswith("#")]
    if not any(separator in line for line in lines for separator in ";\t|"):
        return ","  # There is nothing to choose, and the detector takes up to a second to load and run.
    import clevercsv

    dialect = clevercsv.Detector().detect("\n".join(lines)[:50_000].replace("\0", ""), delimiters=list(",;\t|"))
    return (dialect and dialect.delimiter) or ","
