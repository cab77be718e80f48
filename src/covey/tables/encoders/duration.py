"""A column of durations or times of day, counted in seconds."""

from dataclasses import dataclass
from typing import ClassVar

import polars as pl

from covey.tables.cells.spellings import Spelling
from covey.tables.encoders.number import NumberEncoder
from covey.tables.names import show_number


@dataclass(frozen=True)
class DurationEncoder(NumberEncoder):
    kind: ClassVar = "duration"
    may_have_codes: ClassVar = False

    @staticmethod
    def takes(cells: pl.Series, spelling: Spelling | None) -> bool:
        return cells.dtype in (pl.Duration, pl.Time) or (spelling is not None and spelling.is_duration)

    def show(self, value: float, digits: int = 3) -> str:
        if not 60 <= value < 1e15:
            return show_number(value, digits) + " s" * (value < 60)
        minutes, seconds = divmod(round(value), 60)
        return f"{minutes}:{seconds:02}" if minutes < 60 else f"{minutes // 60:,}:{minutes % 60:02}:{seconds:02}"
