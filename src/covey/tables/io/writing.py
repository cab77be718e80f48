"""Writing a table with its labels."""

import codecs
import io
import json
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Mapping
from datetime import date
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

import polars as pl

from covey.tables.io.formats import column_names
from covey.tables.parallel import map_columns

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")
LABELS_SHEET = "labels"
NAME_COLUMN = "cluster_name"
"""It stays text, even if each segment is named after a year."""
SHEET_ROWS = 1_048_575
SHEET_COLUMNS = 16_384
SHEET_CELL_LENGTH = 32_767
SHEET_DIGITS = 15
SHEET_DAYS = date(1900, 3, 1), date(9999, 12, 31)
"""Spreadsheets disagree on earlier days, and have none before 1900."""
PARQUET_GROUP_ROWS = 2**17
PARQUET_GROUP_BYTES = 16 * 2**20
FORMULA_MARKS = "-+=@\uff1d\uff0b\uff0d\uff20"
_FORMULA_START = rf"^(?:\s*[{FORMULA_MARKS}]|[\t\r])"
_HARMLESS = r"^\s*(?:[-+] ?\p{Sc}?[\d.,'\s]*(?:\d[eE][-+]?\d+)?\s?[%\p{Sc}]?|-+|-(?i:inf|infinity))\s*$"


class Verbatim(NamedTuple):
    """Records of a CSV file that are ready to write, in columns that only need commas between them."""

    fields: pl.DataFrame
    is_ascii: bool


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
    write_parts([table], path)


def write_parts(parts: Iterable[pl.DataFrame], path: Path, sheets: Mapping[str, pl.DataFrame] | None = None) -> None:
    """As `write_table`, for a table that comes a stretch at a time. Only a workbook is held whole, or gets `sheets`."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        _write_parquet(parts, path)
    elif suffix == ".xlsx":
        table = pl.DataFrame(map(_flat, pl.concat(parts)))
        _write_workbook({LABELS_SHEET: table.cast(_number_types(table, table.columns)), **(sheets or {})}, path)
    else:
        write_text(parts, path, "\t" if suffix == ".tsv" else ",")


def write_text(parts: Iterable[pl.DataFrame | Verbatim], path: Path, separator: str = ",") -> None:
    """Text that is not ASCII gets a byte-order mark, without which Excel does not read it as UTF-8."""
    is_marked = False
    path.write_bytes(b"")
    for place, part in enumerate(parts):
        inert = part.fields if isinstance(part, Verbatim) else guarded(part)
        if not is_marked and not (part.is_ascii if isinstance(part, Verbatim) else _is_ascii(inert)):
            _put_mark_first(path)
            is_marked = True
        with path.open("ab") as file:
            quoting: Literal["never", "necessary"] = "never" if isinstance(part, Verbatim) else "necessary"
            inert.write_csv(file, include_header=place == 0, separator=separator, quote_style=quoting)


def guarded(table: pl.DataFrame) -> pl.DataFrame:
    """As it goes into a text file, in which no cell runs as a formula."""
    inert = pl.DataFrame(map_columns(lambda column: _inert(_flat(column)), table, table.height))
    inert.columns = column_names(_inert(pl.Series(table.columns)).to_list())
    return inert


def _is_ascii(table: pl.DataFrame) -> bool:
    texts = (column.str for column in table if column.dtype == pl.String)
    return "".join(table.columns).isascii() and all((text.len_bytes() == text.len_chars()).all() for text in texts)


def _put_mark_first(path: Path) -> None:
    unmarked = path.rename(path.with_name(uuid.uuid4().hex))
    with unmarked.open("rb") as source, path.open("wb") as file:
        file.write(codecs.BOM_UTF8)
        shutil.copyfileobj(source, file)
    unmarked.unlink()


def _write_parquet(parts: Iterable[pl.DataFrame], path: Path) -> None:
    """Which text can become numbers is known only at the end, so the parts wait on disk until then."""
    parts = iter(parts)
    if len(first := list(islice(parts, 2))) == 1:
        first[0].cast(_number_types(first[0], first[0].columns)).write_parquet(path)
        return
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        files = []
        types = dict[Any, Any]()
        texts = set[str]()
        group_rows = PARQUET_GROUP_ROWS
        for place, part in enumerate(chain(first, parts)):
            files.append(Path(folder) / f"{place}.arrow")
            part.write_ipc(files[-1], compression="lz4")
            open_names = [column.name for column in part if column.name not in texts and column.count()]
            found = _number_types(part, open_names)
            texts |= set(open_names) - set(found)
            types |= {name: kind for name, kind in found.items() if types.get(name) != pl.Float64}
            group_rows = min(group_rows, 1 + int(PARQUET_GROUP_BYTES * part.height / max(part.estimated_size(), 1)))
        numbers = {name: kind for name, kind in types.items() if name not in texts}
        pl.scan_ipc(files, glob=False).cast(numbers).sink_parquet(path, row_group_size=group_rows)


def _flat(column: pl.Series) -> pl.Series:
    """A column that a spreadsheet can hold."""
    if column.dtype in (pl.List, pl.Array) and column.dtype.inner.is_numeric():  # type: ignore[attr-defined]
        numbers = column.cast(pl.List(pl.String)).list.eval(pl.element().fill_null("null")).list.join(", ")
        return ("[" + numbers + "]").alias(column.name)
    if column.dtype == pl.Binary:
        return pl.Series(column.name, [cell if cell is None else _as_text(cell) for cell in column], pl.String)
    if column.dtype.is_nested():
        dump = json.JSONEncoder(default=_as_text, ensure_ascii=False).encode
        return pl.Series(column.name, [cell if cell is None else dump(cell) for cell in column.to_list()], pl.String)
    if column.dtype == pl.Duration:
        return column.dt.to_string()
    return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column


def _as_text(value: object) -> str:
    """Bytes are text where they can be, and otherwise a UUID or hexadecimal digits."""
    if not isinstance(value, bytes):
        return str(value)
    text = value.decode(errors="replace")
    if "\ufffd" not in text and "".join(text.split()).isprintable():
        return text
    return str(uuid.UUID(bytes=value)) if len(value) == 16 else value.hex()


def _for_sheet(column: pl.Series) -> pl.Series:
    """A column goes in as text if a worksheet would change any of its values."""
    if column.dtype.is_integer() or column.dtype.is_decimal():
        texts = column.cast(pl.String)
        digits = texts.str.replace(r"(\.\d*?)0*$", "$1").str.replace_all(r"^[-0.]+|\.", "").str.len_bytes()
        return texts if (digits > SHEET_DIGITS).any() else column
    if column.dtype in (pl.Date, pl.Datetime) and not column.dt.date().is_between(*SHEET_DAYS).all():
        return column.dt.to_string("%Y-%m-%d" if column.dtype == pl.Date else "%Y-%m-%d %H:%M:%S%.f")
    return column


def _inert(column: pl.Series) -> pl.Series:
    """An apostrophe before text that a spreadsheet would run. Signed numbers stay as they are."""
    if column.dtype != pl.String:
        return column
    places = column.str.contains(_FORMULA_START).arg_true()
    places = places.filter(~column.gather(places).str.contains(_HARMLESS))
    return column.clone().scatter(places, "'" + column.gather(places)) if len(places) else column


def _number_types(table: pl.DataFrame, names: list[str]) -> dict[Any, Any]:
    """Text becomes numbers only where that loses nothing: no leading zero, no digit, no difference between cells."""
    types = {}
    for column in (table[name] for name in names if name != NAME_COLUMN):
        if column.dtype == pl.String and column.count() and _are_plain(column.head(100)) and _are_plain(column):
            kind = pl.Float64 if column.str.contains(".", literal=True).any() else pl.Int64
            if column.cast(kind).n_unique() == column.n_unique():
                types[column.name] = kind
    return types


def _are_plain(cells: pl.Series) -> bool:
    return (cells.str.contains(r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?$") & (cells.str.len_bytes() <= 15)).all()


def _write_workbook(sheets: Mapping[str, pl.DataFrame], path: Path) -> None:
    import xlsxwriter

    sheets = {name: pl.DataFrame(map(_for_sheet, table)) for name, table in sheets.items()}
    for column in chain.from_iterable(table.select(pl.col(pl.String)) for table in sheets.values()):
        if (column.str.len_chars() > SHEET_CELL_LENGTH).any():
            raise ValueError(f"Column {column.name!r} has text too long for a worksheet; write CSV or Parquet.")
    # Its working copies of the rows go beside the file, and not where a failure would leave them.
    with tempfile.TemporaryDirectory(dir=path.parent, ignore_cleanup_errors=True) as folder:
        options = {"constant_memory": True, "remove_timezone": True, "nan_inf_to_errors": True, "tmpdir": folder}
        packed = io.BytesIO()  # An archive that meets a full disk complains again when it is collected.
        book = xlsxwriter.Workbook(packed, options)
        try:
            for name, table in sheets.items():
                _fill_sheet(book, book.add_worksheet(name), table)
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        except xlsxwriter.exceptions.FileSizeError:
            raise ValueError("The table is too large for a workbook; write CSV or Parquet.") from None
    path.write_bytes(packed.getbuffer())


def _fill_sheet(book: Any, sheet: Any, table: pl.DataFrame) -> None:
    # `write` takes some text for formulas or links whatever the options; `write_string` never does.
    sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
    patterns = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
    for place, (name, dtype) in enumerate(table.schema.items()):
        # General shows a whole number of 12 digits as 1.2E+11.
        pattern = "0" if dtype.is_integer() else patterns.get(dtype.base_type(), "General")
        longest = max(map(len, [name, *table[name].head(200).drop_nulls()] if dtype == pl.String else [name]))
        width = max(19 if dtype == pl.Datetime else 16 if dtype.is_integer() else 12, min(longest + 2, 60))
        sheet.set_column(place, place, width, book.add_format({"num_format": pattern}))
    sheet.freeze_panes(1, 0)
    sheet.write_row(0, 0, table.columns, book.add_format({"bold": True}))
    for index, row in enumerate(table.iter_rows(), 1):
        sheet.write_row(index, 0, row)
