"""Reading a table from a file: first its cells as given, then what they mean."""

import codecs
import csv
import gzip
import io
import json
import logging
import os
import re
import zlib
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from covey.tables.layout import HEAD_ROWS, column_names, find_layout, trim
from covey.tables.spellings import apply_spellings, infer_spellings

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
UTF8_NAMES = ("ascii", "utf-8")
DIALECT_LINES = 30


class TableFile(NamedTuple):
    """A file's cells as given, and remarks for the user on how they were found."""

    cells: pl.DataFrame
    notes: list[str]
    usual_decimal: str | None = None
    """The decimal mark that the file's format implies, for numbers that do not show theirs."""

    def interpret(self, decimal: str | None = None, day_first: bool | None = None) -> tuple[pl.DataFrame, list[str]]:
        """The table with its numbers and dates parsed, and all remarks on reading it."""
        spellings = infer_spellings(self.cells, decimal, day_first, self.usual_decimal)
        table, notes = apply_spellings(self.cells, spellings)
        return table.with_columns(pl.col(pl.String).str.strip_chars().replace("", None)), self.notes + notes


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
) -> pl.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, JSON Lines or .npy file as people really save it.

    Titles, empty rows and a row of totals are left out. Numbers are read through decimal commas, thousands marks,
    currency signs and units; 12% is 0.12. Codes with leading zeros and the text ``NA`` stay text. So does a column
    that can be read in two ways, such as 01/02/2024, until `decimal` or `day_first` settles it.

    Parameters
    ----------
    path : str or path
        The file, which may be gzipped. Its suffix gives the format; an unknown suffix means delimited text.
    sheet : str, optional
        A workbook's sheet. By default, the first that holds a table.
    header : bool, optional
        Whether a row names the columns. Unnamed columns become ``column_1``, ``column_2`` and so on.
    separator, encoding : str, optional
        Those of a text file. Detected by default.
    decimal : {".", ","}, optional
        The decimal mark. Detected by default.
    day_first : bool, optional
        Whether 01/02/2024 is in February. Detected by default.

    Returns
    -------
    polars.DataFrame
    """
    found = read_cells(path, sheet=sheet, header=header, separator=separator, encoding=encoding)
    return found.interpret(decimal, day_first)[0]


def read_cells(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str | None = None,
) -> TableFile:
    """The table in a file, with no cell changed. The arguments are those of `read_table`."""
    path = Path(path)
    data = path.read_bytes()
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    try:
        if path.suffix.lower() == ".gz":
            data = gzip.decompress(data)
        if not data or data.isspace():
            raise ValueError("the file is empty")
        if suffix in (".parquet", ".pq"):
            found = TableFile(_flatten(pl.read_parquet(data)), [])
        elif suffix == ".npy":
            found = TableFile(_read_array(data), [])
        elif suffix in WORKBOOK_SUFFIXES:
            found = _read_workbook(data, sheet, header)
        elif suffix in (".jsonl", ".ndjson", ".json"):
            found = TableFile(_flatten(_read_json(_as_utf8(data, encoding)[0].decode())), [], ".")
        else:
            found = _read_delimited(data, header, separator, encoding)
        if found.cells.is_empty():
            raise ValueError("the table has no rows")
    except (ValueError, LookupError, EOFError, zlib.error, gzip.BadGzipFile, pl.exceptions.PolarsError) as error:
        raise ValueError(f"Cannot read {path.name}: {str(error).splitlines()[0].rstrip('.')}.") from error
    return found


def _as_utf8(data: bytes, encoding: str | None) -> tuple[bytes, str]:
    import chardet

    encoding = (
        encoding or chardet.detect(data, max_bytes=len(data), encoding_era=chardet.EncodingEra.MODERN_WEB)["encoding"]
    )
    if encoding is None:
        raise ValueError("it is not text, and its suffix is not .xlsx, .parquet or .npy")
    data = (data if encoding in UTF8_NAMES else data.decode(encoding).encode()).removeprefix(codecs.BOM_UTF8)
    return (data if b"\n" in data else data.replace(b"\r", b"\n")), encoding


def _read_array(data: bytes) -> pl.DataFrame:
    if not data.startswith(np.lib.format.MAGIC_PREFIX):
        raise ValueError("it is not a .npy file")
    array = np.load(io.BytesIO(data), allow_pickle=False)
    if array.ndim not in (1, 2) or array.dtype.kind not in "biuf":
        raise ValueError(f"it must hold rows of numbers, not {array.dtype} of shape {array.shape}")
    array = np.c_[array].astype(array.dtype.newbyteorder("="), copy=False)
    return pl.from_numpy(array, column_names([""] * array.shape[1]), orient="row")


def _read_json(text: str) -> pl.DataFrame:
    if text.lstrip().startswith("["):
        return pl.read_json(text.encode(), infer_schema_length=None)
    try:
        return pl.read_ndjson(text.encode(), infer_schema_length=None)
    except pl.exceptions.PolarsError:
        # Polars refuses the NaN that Python writes, and does not say which line is at fault.
        lines = enumerate(text.split("\n"), 1)
        records = [_json_record(line, number) for number, line in lines if line.strip()]
        return pl.DataFrame(records, infer_schema_length=None, strict=False)


def _json_record(line: str, number: int) -> dict[str, object]:
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {number} is not valid JSON ({error.msg})") from None
    if not isinstance(record, dict):
        raise ValueError(f"line {number} is not a JSON object")
    return record


def _flatten(frame: pl.DataFrame) -> pl.DataFrame:
    frame.columns = column_names(frame.columns)
    while records := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
        frame = frame.unnest(records, separator=".")
    return frame


def _read_workbook(data: bytes, sheet: str | None, header: bool | None) -> TableFile:
    import fastexcel

    logging.getLogger("fastexcel.types.dtype").setLevel(logging.ERROR)  # It warns of every empty column.
    try:
        book = fastexcel.read_excel(data)
        if sheet is None and len(book.sheet_names) == 1:
            sheet = book.sheet_names[0]
        elif sheet is None:
            sheets = (book.load_sheet(name, header_row=None, dtypes="string") for name in book.sheet_names)
            sizes = {each.name: each.height * each.width * (each.visible == "visible") for each in sheets}
            sheet = next(name for name, size in sizes.items() if 10 * size >= max(sizes.values()))
        elif sheet not in book.sheet_names:
            raise ValueError(f"it has no sheet {sheet!r}, only {', '.join(map(repr, book.sheet_names))}")
        head = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_polars().head(HEAD_ROWS)
        layout = find_layout([[cell or "" for cell in row] for row in head.rows()], header)
        if layout.first_row >= head.height:
            raise ValueError("the table has no rows")
        body = book.load_sheet(sheet, header_row=None, skip_rows=layout.first_row, schema_sample_rows=None).to_polars()
    except fastexcel.FastExcelError as error:
        raise ValueError(f"it is not a readable workbook ({str(error).splitlines()[0]})") from error
    cells, notes = trim(body, layout)
    if len(book.sheet_names) > 1:
        notes.insert(0, f"Read the sheet {sheet!r}; --sheet chooses another.")
    return TableFile(pl.DataFrame([_as_shown(column) for column in cells]), notes)


def _as_shown(column: pl.Series) -> pl.Series:
    """A workbook stores whole numbers as floats and days as moments."""
    plain = pl.Int64 if column.dtype.is_float() else pl.Date if column.dtype == pl.Datetime else column.dtype
    narrowed = column.cast(plain, strict=False)
    return narrowed if narrowed.cast(column.dtype).equals(column) else column


def _read_delimited(data: bytes, header: bool | None, separator: str | None, encoding: str | None) -> TableFile:
    data, encoding = _as_utf8(data, encoding)
    if hint := re.match(rb"sep=(.)\r?(?=\n)", data):
        separator, data = separator or hint[1].decode(), data[hint.end() :]
    opening = codecs.getincrementaldecoder("utf-8")().decode(data[: max(1_000_000, 2 * HEAD_ROWS * data.find(b"\n"))])
    separator = _find_separator(opening) if separator is None else separator.replace("\\t", "\t")
    if len(separator) != 1:
        raise ValueError(f"the separator must be one character, not {separator!r}")

    csv.field_size_limit(max(csv.field_size_limit(), min(len(data), 2**31 - 1)))
    reader = csv.reader(io.StringIO(opening, newline=""), delimiter=separator, skipinitialspace=True)
    head = [(row, reader.line_num) for row in islice(reader, HEAD_ROWS)]
    layout = find_layout([row for row, _ in head], header)
    n_skipped = head[layout.first_row - 1][1] if layout.first_row else 0
    start = len("".join(islice(io.StringIO(opening, newline=""), n_skipped)).encode())
    body = _split_fields(data[start:], separator, len(layout.names), n_skipped)

    cells, notes = trim(body, layout)
    if encoding.lower() not in (*UTF8_NAMES, "utf-8-sig"):
        notes.insert(0, f"Read the text as {encoding}; --encoding chooses another.")
    return TableFile(cells, notes, "." if separator == "," else None)


def _find_separator(opening: str) -> str:
    import clevercsv

    lines = [line for line in opening.split("\n", DIALECT_LINES)[:DIALECT_LINES] if not line.startswith("#")]
    dialect = clevercsv.Detector().detect("\n".join(lines)[:50_000].replace("\0", ""), delimiters=list(",;\t|"))
    return (dialect and dialect.delimiter) or ","


def _split_fields(data: bytes, separator: str, width: int, n_skipped: int) -> pl.DataFrame:
    """Polars reads standard CSV fast. The csv module reads the rest, or says which line is at fault."""
    schema = {str(index): pl.String for index in range(width)}
    is_padded = f'{separator} "'.encode() in data[:100_000] and f'{separator}"'.encode() not in data[:100_000]
    if not is_padded and separator != " ":
        try:
            return pl.read_csv(
                data,
                has_header=False,
                separator=separator,
                schema=schema,
                missing_columns="insert",
                null_values="",
            )
        except pl.exceptions.PolarsError:
            pass
    rows = _checked_rows(data.decode(), separator, width, n_skipped, skip_spaces=is_padded or separator == " ")
    return pl.DataFrame(list(rows), schema=schema, orient="row")


def _checked_rows(text: str, separator: str, width: int, line: int, skip_spaces: bool) -> Iterable[list[str | None]]:
    n_skipped = line
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=skip_spaces, strict=True)
    try:
        for row in reader:
            if any(cell.strip() for cell in row[width:]):
                raise ValueError(
                    f"line {line + 1} has {len(row)} fields but the table has {width} columns; "
                    f"put quotes round any cell that holds {separator!r}, or give --separator"
                )
            yield [cell or None for cell in row[:width]] + [None] * (width - len(row))
            line = n_skipped + reader.line_num
    except csv.Error as error:
        raise ValueError(f"a quote in line {line + 1} is not closed properly ({error})") from None
