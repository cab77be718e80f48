"""Parquet files, with the types and the index that pandas and Arrow add to them."""

import base64
import json
import os
import re
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from covey.tables.io import limits
from covey.tables.io.arrays import spans
from covey.tables.io.formats import ROW_ID, Content, bytes_at, column_names, size_of
from covey.tables.io.long_table import Cut, as_pieces

TEXT_CELL_BYTES = 32
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_OFFSET = r"[-+]\d\d:(?!00)\d\d"
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_MONTHS_IN = {"M": 1, "Q": 3, "Y": 12, "A": 12}
_MICROSECONDS_IN = {"h": 3600 * 10**6, "H": 3600 * 10**6, "min": 60 * 10**6, "T": 60 * 10**6, "s": 10**6, "S": 10**6}


class Footer(NamedTuple):
    schema: pl.Schema
    n_rows: int
    row_bytes: float
    """About how many bytes a row takes in memory."""
    index_columns: list[str]


def read_footer(content: Content) -> Footer:
    frame, index = _scan(content)
    schema = frame.collect_schema()
    limits.check_width(len(schema))
    n_rows = frame.select(pl.len()).collect().item()
    row_bytes = max(sum(map(_cell_bytes, schema.values())), size_of(content) / max(n_rows, 1))
    return Footer(schema, n_rows, row_bytes, index)


def cut_parquet(content: Content, name: str) -> Cut:
    footer = read_footer(content)
    slices = [(0, footer.n_rows)] if isinstance(content, bytes) else spans(footer.n_rows, footer.row_bytes)
    fetches = [partial(_rows, content, start, stop) for start, stop in slices]
    pieces = as_pieces(name, fetches, [stop - start for start, stop in slices])
    return Cut(pieces, footer.schema, [], index_columns=footer.index_columns)


def _rows(content: Content, start: int, stop: int) -> pl.LazyFrame:
    return _scan(content)[0].slice(start, stop - start)


def _cell_bytes(dtype: pl.DataType) -> int:
    if isinstance(dtype, pl.Array):
        return dtype.size * _cell_bytes(dtype.inner)  # type: ignore[arg-type]
    return 4 if dtype == pl.Float32 else 8 if dtype.is_numeric() or dtype.is_temporal() else TEXT_CELL_BYTES


def _scan(content: Content) -> tuple[pl.LazyFrame, list[str]]:
    """The table in plain types, and the columns that hold a frame's index."""
    if bytes_at(content, 0, 4) in (b"", b"PAR1") and bytes_at(content, max(size_of(content) - 4, 0), 4) != b"PAR1":
        raise EOFError
    metadata = pl.read_parquet_metadata(content)
    if re.search(_OFFSET.encode(), base64.b64decode(metadata.get("ARROW:schema", ""))):
        # Polars panics at a zone such as +05:30, and reads this switch whenever it opens the file.
        os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    frame = pl.scan_parquet(content, glob=False, hive_partitioning=False)
    schema = frame.collect_schema()
    stored = json.loads(metadata.get("pandas", "{}")).get("index_columns", [])
    numbered = [name for name, dtype in schema.items() if _UNNAMED_INDEX.fullmatch(name) and dtype.is_integer()]
    others = [name for name in schema if name not in numbered]
    names = dict(zip(others + numbered, column_names(others + [ROW_ID] * len(numbered)), strict=True))
    if renamed := {old: new for old, new in names.items() if old != new}:
        frame = frame.rename(renamed)
    index = [names[name] for name in schema if name in stored or _UNNAMED_INDEX.fullmatch(name)]
    return _flatten(frame), index if len(index) < len(schema) else []


def _flatten(frame: pl.LazyFrame) -> pl.LazyFrame:
    """A column for each field of a record, and no type that the rest of Polars cannot work with."""
    for _ in range(2 * limits.MAX_JSON_DEPTH):
        schema = frame.collect_schema()
        records = [name for name, dtype in schema.items() if dtype == pl.Struct]
        if changes := [plain for name, dtype in schema.items() if (plain := _plain(name, dtype)) is not None]:
            frame = frame.with_columns(changes)
        elif records:
            frame = frame.unnest(records, separator=".")
        else:
            return frame
    raise ValueError(f"its records are nested over {limits.MAX_JSON_DEPTH} levels deep")


def _plain(name: str, dtype: Any) -> pl.Expr | None:
    """The next step towards a plain type, or None if the column has one."""
    if not isinstance(dtype, pl.BaseExtension):
        in_utc = _in_utc(dtype)
        return None if in_utc == dtype else pl.col(name).cast(in_utc)
    stored = pl.col(name).ext.storage()
    if dtype.ext_name() == "pandas.period":
        return _period_start(stored, json.loads(dtype.ext_metadata() or "{}").get("freq", "")).alias(name)
    return stored.cast(pl.Boolean) if dtype.ext_name() == "arrow.bool8" else stored


def _in_utc(dtype: Any) -> Any:
    """The type with UTC for any zone that is an odd offset."""
    if isinstance(dtype, pl.Datetime) and re.fullmatch(_OFFSET, dtype.time_zone or ""):
        return pl.Datetime(dtype.time_unit, "UTC")
    if isinstance(dtype, pl.List):
        return pl.List(_in_utc(dtype.inner))
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _in_utc(field.dtype) for field in dtype.fields})
    return dtype


def _period_start(ordinal: pl.Expr, frequency: str) -> pl.Expr:
    """pandas counts periods from 1970. A frequency such as Q-MAR or W-FRI says where each ends."""
    unit, _, anchor = frequency.lstrip("0123456789").partition("-")
    if unit in _MONTHS_IN:
        months = ordinal * _MONTHS_IN[unit] + _MONTHS.index(anchor or "DEC") - 11
        return pl.date(1970 + months // 12, months % 12 + 1, 1)
    if unit == "W":
        return (7 * ordinal + _WEEKDAYS.index(anchor or "SUN") - 10).cast(pl.Date)
    if unit in _MICROSECONDS_IN:
        return (ordinal * _MICROSECONDS_IN[unit]).cast(pl.Datetime("us"))
    return ordinal.cast(pl.Date) if unit == "D" else ordinal
