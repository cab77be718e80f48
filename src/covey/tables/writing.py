"""Writing a table with its labels, and replacing a set of output files only once all of them are whole."""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from covey.tables.layout import column_names
from covey.tables.parallel import map_columns

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")
SHEET_ROWS, SHEET_COLUMNS, SHEET_CELL_LENGTH = 1_048_575, 16_384, 32_767
_FORMULA_START = r"^(?:\s*[-+=@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]|[\t\r])"
_HARMLESS = r"^\s*(?:[-+] ?\p{Sc}?[\d.,'\s]*(?:\d[eE][-+]?\d+)?\s?[%\p{Sc}]?|-+|-(?i:inf|infinity))\s*$"


@contextmanager
def replacing(folder: Path, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a scratch folder, whose files move into `folder` if the block ends without an error.

    No file moves if one of them would replace any of `inputs`.
    """
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, not a folder for the results.")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".covey-", dir=folder) as scratch:
        yield Path(scratch)
        written = sorted(Path(scratch).iterdir())
        check_outputs([folder / path.name for path in written], inputs)
        for path in written:
            os.replace(path, folder / path.name)


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse outputs that are folders, or are inputs under any name."""
    inputs = [path for path in inputs if path.exists()]
    for output in outputs:
        if output.is_dir():
            raise ValueError(f"{output} is a folder, so it cannot be written as a file.")
        if output.exists() and any(output.samefile(path) for path in inputs):
            raise ValueError(f"Writing {output} would overwrite the input; give another --out.")


def check_capacity(path: Path, n_rows: int, n_columns: int) -> None:
    """Refuse a format that is unknown, or too small for the table."""
    suffix = path.suffix.lower()
    if suffix not in TABLE_SUFFIXES:
        raise ValueError(f"Cannot write {path.name}: the suffix must be one of {', '.join(TABLE_SUFFIXES)}.")
    if suffix == ".xlsx" and (n_rows > SHEET_ROWS or n_columns > SHEET_COLUMNS):
        raise ValueError(f"A worksheet holds {SHEET_ROWS:,} rows of {SHEET_COLUMNS:,} columns; write CSV or Parquet.")


def with_labels(cells: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """The input's columns, then the labels'. An input column that has a label's name gets ``_input`` added to it."""
    taken = {name.lower() for name in labels.columns}
    kept = [name for name in cells.columns if name.lower() not in taken]
    clashing = [name for name in cells.columns if name.lower() in taken]
    renamed = column_names(kept + [f"{name}_input" for name in clashing])[len(kept) :]
    return cells.rename(dict(zip(clashing, renamed, strict=True))).hstack(labels)


def write_table(table: pl.DataFrame, path: Path) -> None:
    """Write in the format of the path's suffix, such that no text runs as a formula. Use it inside `replacing`."""
    check_capacity(path, *table.shape)
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        pl.DataFrame([_with_plain_numbers(column) for column in table]).write_parquet(path)
    elif suffix == ".xlsx":
        _write_workbook(pl.DataFrame([_with_plain_numbers(_flat(column)) for column in table]), path)
    else:
        names = column_names(_inert(pl.Series(table.columns)).to_list())
        inert = pl.DataFrame(map_columns(lambda column: _inert(_flat(column)), table, table.height))
        inert.columns = names
        inert.write_csv(path, separator="\t" if suffix == ".tsv" else ",")


def _flat(column: pl.Series) -> pl.Series:
    """A column that a spreadsheet can hold."""
    if column.dtype.is_nested() or column.dtype == pl.Binary:
        texts = [
            None if cell is None else json.dumps(cell, default=str, ensure_ascii=False) for cell in column.to_list()
        ]
        return pl.Series(column.name, texts, pl.String)
    if column.dtype == pl.Duration:
        return column.dt.to_string()
    return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column


def _inert(column: pl.Series) -> pl.Series:
    """An apostrophe before text that a spreadsheet would run. Signed numbers stay as they are."""
    if column.dtype != pl.String:
        return column
    places = column.str.contains(_FORMULA_START).arg_true()
    places = places.filter(~column.gather(places).str.contains(_HARMLESS))
    return column.clone().scatter(places, "'" + column.gather(places)) if len(places) else column


def _with_plain_numbers(column: pl.Series) -> pl.Series:
    """Text becomes numbers only where that loses nothing: no leading zero, no digit, no difference between cells."""
    if column.dtype != pl.String or not column.count():
        return column
    if not (column.str.contains(r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?$") & (column.str.len_bytes() <= 15)).all():
        return column
    numbers = column.cast(pl.Float64 if column.str.contains(".", literal=True).any() else pl.Int64)
    return numbers if numbers.n_unique() == column.n_unique() else column


def _write_workbook(table: pl.DataFrame, path: Path) -> None:
    import xlsxwriter

    for column in table.select(pl.col(pl.String)):
        if (column.str.len_chars() > SHEET_CELL_LENGTH).any():
            raise ValueError(f"Column {column.name!r} has text too long for a worksheet; write CSV or Parquet.")
    options = {"constant_memory": True, "remove_timezone": True, "nan_inf_to_errors": True}
    with xlsxwriter.Workbook(path, options) as book:
        sheet = book.add_worksheet("labels")
        # `write` takes some text for formulas or links whatever the options; `write_string` never does.
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        sheet.add_write_handler(int, _write_whole_number)
        patterns = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
        for place, (name, dtype) in enumerate(table.schema.items()):
            style = book.add_format({"num_format": patterns.get(dtype.base_type(), "General")})
            sheet.set_column(place, place, max(19 if dtype == pl.Datetime else 12, min(len(name) + 2, 40)), style)
        sheet.freeze_panes(1, 0)
        sheet.write_row(0, 0, table.columns, book.add_format({"bold": True}))
        for index, row in enumerate(table.iter_rows(), 1):
            sheet.write_row(index, 0, row)


def _write_whole_number(sheet: Any, row: int, column: int, value: int, *style: object) -> int | None:
    """A worksheet keeps 15 digits, so a longer id goes in as text."""
    return sheet.write_string(row, column, str(value)) if abs(value) >= 10**15 else None
