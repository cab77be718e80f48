"""A column of years, which are written without a separator and are early or late, not low or high."""

import math
import re
from dataclasses import dataclass
from typing import ClassVar

import polars as pl

from covey.tables.cells.spellings import Spelling
from covey.tables.encoders.number import NumberEncoder
from covey.tables.names import words_of

_NAME = re.compile(r"year|\b(yr|yob|born|built|founded|vintage|jahr|année|año)\b")
_NAMED_YEARS = 1000, 2200
_PLAIN_YEARS = 1900, 2050


@dataclass(frozen=True)
class YearEncoder(NumberEncoder):
    kind: ClassVar = "year"
    directions: ClassVar = ("earlier", "later")
    extremes: ClassVar = ("long before", "long after")

    @staticmethod
    def takes(cells: pl.Series, spelling: Spelling | None) -> bool:
        """Whole numbers that lie where years do. If the name says so, some may be codes for no answer."""
        if not cells.dtype.is_numeric():
            return False
        values = cells.cast(pl.Float64).drop_nulls().drop_nans()
        if is_named := _NAME.search(words_of(cells.name)) is not None:
            values = values.filter(values != 0)
        are_years = values.is_between(*(_NAMED_YEARS if is_named else _PLAIN_YEARS)) & (values == values.floor())
        return len(values) > 0 and are_years.sum() >= (0.9 if is_named else 1) * len(values)

    @staticmethod
    def round(value: float, spread: float) -> float:
        return float(round(value)) if math.isfinite(value) else value

    def show(self, value: float, digits: int = 3) -> str:
        return f"{value:.0f}" if math.isfinite(value) else "missing"
