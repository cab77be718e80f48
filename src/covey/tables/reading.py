"""Reading a whole table from a file or a folder: first its cells as given, then what they mean."""

import codecs
import gzip
import io
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from covey.forks import require_polars
from covey.tables import formats
from covey.tables.arrays import array_cells, read_header
from covey.tables.delimited import find_dialect
from covey.tables.folders import Member, conformed, list_members, shared_schema
from covey.tables.formats import NO_HINTS, Hints
from covey.tables.layout import HEAD_ROWS, NoRowsError, find_layout, trim
from covey.tables.spellings import Spelling, apply_spellings, infer_spellings, strip_text

Found = TypeVar("Found")


class TableFile(NamedTuple):
    """A file's cells as given, and remarks for the user on how they were found."""

    cells: pl.DataFrame
    notes: list[str]
    usual_decimal: str | None = None
    """The decimal mark that the file's format implies, for numbers that do not show theirs."""
    keys: Sequence[str] = ()
    """The columns that come from the names of folders."""
    files: Sequence[tuple[str, int]] = ()
    """Each file's name and number of rows."""

    def locate(self, number: int) -> str:
        """Words for a row, counted from 1."""
        for name, n_rows in self.files:
            if number <= n_rows:
                return f"{number:,} of {name}"
            number -= n_rows
        return f"{number:,}"

    def spellings(self, hints: Hints = NO_HINTS) -> dict[str, Spelling]:
        return infer_spellings(self.cells, hints.decimal, hints.day_first, self.usual_decimal, learned=hints.learned)

    def interpret(self, spellings: dict[str, Spelling]) -> tuple[pl.DataFrame, list[str]]:
        """The table with its numbers and dates parsed, and all remarks on reading it."""
        table, notes = apply_spellings(self.cells, spellings)
        return strip_text(table), self.notes + notes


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
        The file, which may be gzipped. Its suffix gives the format; an unknown suffix means delimited text. Or a
        folder of such files with the same columns, in which a subfolder named ``key=value`` adds a column.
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
    require_polars()
    found = read_cells(path, Hints(sheet, header, separator, encoding))
    return found.interpret(found.spellings(Hints(decimal=decimal, day_first=day_first)))[0]


def read_cells(path: str | os.PathLike[str], hints: Hints = NO_HINTS) -> TableFile:
    """The table in a file or a folder, with no cell changed."""
    members, files, notes = read_members(Path(path), lambda member: read_file(member, hints))
    schema = shared_schema(members, [file.cells.schema for file in files])
    cells = pl.concat(conformed(file.cells, schema, member.keys) for member, file in zip(members, files, strict=True))
    notes += dict.fromkeys(note for file in files for note in file.notes)
    keys = [key for key in members[0].keys if key not in files[0].cells.schema]
    sizes = [(member.name, file.cells.height) for member, file in zip(members, files, strict=True)]
    return TableFile(cells, notes, shared_decimal([file.usual_decimal for file in files]), keys, sizes)


def read_members(path: Path, read: Callable[[Member], Found]) -> tuple[list[Member], list[Found], list[str]]:
    """The files that have rows, what `read` finds in each, and remarks on the folder."""
    members, notes = list_members(path)
    filled, found = [], []
    for member in members:
        try:
            with formats.reading(member.name):
                found.append(read(member))
            filled.append(member)
        except NoRowsError:
            if member is members[-1] and not filled:
                raise
    return filled, found, notes


def shared_decimal(marks: Sequence[str | None]) -> str | None:
    return marks[0] if len(set(marks)) == 1 else None


def read_file(member: Member, hints: Hints) -> TableFile:
    data, kind = member.path.read_bytes(), formats.format_of(member.path)
    if formats.is_zipped(member.path):
        data = gzip.decompress(data)
    if not data or data.isspace():
        raise (NoRowsError if kind in ("text", "JSON") else ValueError)("the file is empty")
    if kind == "Parquet":
        found = TableFile(formats.scan_parquet(data).collect(), [])
    elif kind == ".npy":
        found = TableFile(_read_array(data), [])
    elif kind == "workbook":
        found = _read_workbook(data, hints.sheet, hints.header)
    elif kind == "JSON":
        found = TableFile(formats.json_cells(_as_utf8(data, hints.encoding)[0]), [], ".")
    else:
        found = _read_delimited(data, hints)
    if found.cells.is_empty():
        raise NoRowsError("the table has no rows")
    return found


def _as_utf8(data: bytes, encoding: str | None) -> tuple[bytes, str]:
    encoding = encoding or formats.find_encoding(data)
    data = (data if encoding in formats.UTF8_NAMES else data.decode(encoding).encode()).removeprefix(codecs.BOM_UTF8)
    return (data if b"\n" in data else data.replace(b"\r", b"\n")), encoding


def _read_array(data: bytes) -> pl.DataFrame:
    header = read_header(io.BytesIO(data), len(data))
    return array_cells(np.ndarray(header.shape, header.dtype, data, header.offset, order=header.order))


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
            raise NoRowsError("the table has no rows")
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


def _read_delimited(data: bytes, hints: Hints) -> TableFile:
    data, encoding = _as_utf8(data, hints.encoding)
    dialect = find_dialect(data, hints.header, hints.separator)
    cells, notes = trim(dialect.split(data, dialect.n_lines_above, dialect.start), dialect.layout)
    if cells.height:
        dialect.check_ending(data, cells.row(-1))
    return TableFile(cells, formats.encoding_notes(encoding) + notes, dialect.usual_decimal)
