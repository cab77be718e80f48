"""A column of dates, counted in days since 1970."""

import math
import re
from dataclasses import dataclass
from datetime import date, timedelta
from typing import ClassVar

import numpy as np
import polars as pl

from covey.tables.cells.spellings import Spelling
from covey.tables.encoders.number import Grade, NumberEncoder, as_floats
from covey.tables.names import show_column

EPOCH = date(1970, 1, 1)
SERIAL_OF_EPOCH = 25_569
"""Spreadsheets count days from the end of 1899."""


def show_day(days: float) -> str:
    if not math.isfinite(days):
        return "missing"
    whole = min(max(math.floor(days), (date.min - EPOCH).days), (date.max - EPOCH).days)
    return (EPOCH + timedelta(whole)).isoformat()


@dataclass(frozen=True)
class DateEncoder(NumberEncoder):
    kind: ClassVar = "date"
    roles: ClassVar = ("date", "number")
    has_true_zero: ClassVar = False
    may_have_codes: ClassVar = False
    relations: ClassVar = ("on or after", "before")
    directions: ClassVar = ("earlier", "later")
    extremes: ClassVar = ("long before", "long after")

    @staticmethod
    def takes(cells: pl.Series, spelling: Spelling | None) -> bool:
        return cells.dtype in (pl.Date, pl.Datetime)

    def read(self, cells: pl.Series) -> np.ndarray:
        """Dates that have lost their format in a spreadsheet come as its serial numbers."""
        return as_floats(cells) - SERIAL_OF_EPOCH * cells.dtype.is_numeric()

    @staticmethod
    def round(value: float, spread: float) -> float:
        """To the day, unless the column spans too few."""
        step = 10 ** math.floor(math.log10(spread / 100)) if 0 < spread < 100 else 1
        return float(np.floor(value / step + 1e-6) * step)

    def show(self, value: float, digits: int = 3) -> str:
        return show_day(value)

    def trait(self, grade: Grade) -> str:
        words = show_column(self.name)
        if grade != "medium" and (event := re.fullmatch(r"(.*ed)( at| on)?", words)):
            return f"{event[1]} {'recently' if grade == 'high' else 'early'}"
        return f"{'mid-range' if grade == 'medium' else 'recent' if grade == 'high' else 'early'} {words}"
