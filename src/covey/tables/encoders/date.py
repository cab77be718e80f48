"""A column of dates, counted in days since 1970."""

import math
from dataclasses import dataclass
from datetime import date, timedelta
from typing import ClassVar

import numpy as np
import polars as pl

from covey.tables.cells.spellings import Spelling
from covey.tables.columns.aggregates import smooth_quantiles
from covey.tables.encoders.number import NumberEncoder, as_floats

EPOCH = date(1970, 1, 1)
FIRST_COMPACT_DATE = 190_001
SERIAL_OF_EPOCH = 25_569
"""Spreadsheets count days from the end of 1899."""


def show_day(days: float) -> str:
    if not math.isfinite(days):
        return "missing"
    whole = min(max(math.floor(days), (date.min - EPOCH).days), (date.max - EPOCH).days)
    return (EPOCH + timedelta(whole)).isoformat()


def _from_compact(numbers: pl.Series) -> pl.Series:
    """Dates from whole numbers such as 20250630 and 202506."""
    digits = numbers.cast(pl.Int64, strict=False).cast(pl.String).str.replace(r"^(\d{6})$", "${1}01")
    return digits.str.to_date("%Y%m%d", strict=False)


def are_compact_dates(cells: pl.Series) -> bool:
    if (
        not cells.dtype.is_numeric()
        or not FIRST_COMPACT_DATE <= float(as_floats(cells.drop_nulls().head(1)).sum()) < 21e6
    ):
        return False
    distinct = cells.drop_nulls().unique()
    years = _from_compact(distinct).dt.year()
    return (
        len(distinct) > 2
        and (distinct == distinct.floor()).all()
        and years.is_between(1900, 2100).sum() == len(distinct)
    )


@dataclass(frozen=True)
class DateEncoder(NumberEncoder):
    kind: ClassVar = "date"
    roles: ClassVar = ("date", "number")
    has_true_zero: ClassVar = False
    may_have_codes: ClassVar = False
    directions: ClassVar = ("earlier", "later")
    extremes: ClassVar = ("long before", "long after")

    @staticmethod
    def takes(cells: pl.Series, spelling: Spelling | None) -> bool:
        return cells.dtype in (pl.Date, pl.Datetime) or are_compact_dates(cells)

    def read(self, cells: pl.Series) -> np.ndarray:
        """Dates that have lost their format in a spreadsheet come as its serial numbers."""
        if not cells.dtype.is_numeric():
            return as_floats(cells)
        values = as_floats(cells)
        return np.where(values < FIRST_COMPACT_DATE, values - SERIAL_OF_EPOCH, as_floats(_from_compact(cells)))

    @staticmethod
    def limits_of(ordered: np.ndarray) -> np.ndarray:
        """The top is the latest date, so it leaves out a few that lie far ahead, such as pre-orders and 9999-12-31."""
        top = ordered[int(0.95 * (len(ordered) - 1)) :]
        usual_gap = max(3 * (top[0] - ordered[int(0.8 * (len(ordered) - 1))]), 32)
        leaps = np.flatnonzero(np.diff(top) > usual_gap)
        return smooth_quantiles(ordered[ordered <= top[leaps[0] if len(leaps) else -1]], [0, 1])

    @staticmethod
    def round(value: float, spread: float) -> float:
        """To the day, unless the column spans too few."""
        step = 10 ** math.floor(math.log10(spread / 100)) if 0 < spread < 100 else 1
        return float(np.floor(value / step + 1e-6) * step)

    def show(self, value: float, digits: int = 3) -> str:
        return show_day(value)
