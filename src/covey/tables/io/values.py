"""Columns from Python's values, as workbooks and JSON give them. Every cell has a say in its column's type."""

import json
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from types import NoneType
from typing import Any

import polars as pl

_TYPES: list[tuple[set[type], Any]] = [
    (set(), pl.Null),
    ({bool}, pl.Boolean),
    ({int}, pl.Int64),
    ({int, float}, pl.Float64),
    ({str}, pl.String),
    ({date}, pl.Date),
    ({date, datetime}, pl.Datetime("ms")),
    ({time}, pl.Time),
    ({timedelta}, pl.Duration("ms")),
]


def kinds_of(cells: Sequence[Any]) -> set[type]:
    return set(map(type, cells)) - {NoneType}


def type_for(kinds: set[type]) -> Any:
    """Cells of several kinds become text, for the spellings to settle."""
    return next((dtype for allowed, dtype in _TYPES if kinds <= allowed), pl.String)


def as_column(cells: Sequence[Any], kinds: set[type], dtype: Any) -> pl.Series:
    """`kinds` are those of the cells."""
    if dtype == pl.String and kinds - {str}:
        cells = [cell if cell is None else as_text(cell) for cell in cells]
    elif dtype == pl.Datetime and date in kinds:
        cells = [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
    try:
        return pl.Series(values=cells, dtype=dtype)
    except UnicodeEncodeError:  # JSON can hold half of a surrogate pair, where a text was cut within an emoji.
        return pl.Series(values=[cell and cell.encode(errors="replace").decode() for cell in cells], dtype=dtype)


def as_text(cell: Any) -> str:
    """A value as it would be typed, with all its digits."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(abs(cell.total_seconds()), 60)
        clock = f"{int(minutes // 60)}:{int(minutes % 60):02}:{seconds:06.3f}".removesuffix(".000")
        return "-" * (cell < timedelta()) + clock
    return json.dumps(cell, ensure_ascii=False) if isinstance(cell, bool | list | dict) else str(cell)
