"""A column of ordered answers, which count as their ranks."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from covey.tables.encoders.category import CategoryEncoder
from covey.tables.encoders.number import NumberEncoder


@dataclass(frozen=True)
class OrdinalEncoder(NumberEncoder):
    """A value is the place of its level in `keys`, counted from 1. Any other answer is a missing one."""

    keys: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()

    kind: ClassVar = "ordinal"
    is_parsed: ClassVar = False
    has_true_zero: ClassVar = False
    may_have_codes: ClassVar = False

    def treatment(self, is_used: bool) -> list[str]:
        return [f"ranked from {self.labels[0]} to {self.labels[-1]}", *super().treatment(is_used)]

    def read(self, cells: pl.Series) -> np.ndarray:
        codes = CategoryEncoder(self.name, self.keys, self.labels).read(cells)
        return np.where(codes < len(self.keys), codes + 1, np.nan)

    def show(self, value: float, digits: int = 3) -> str:
        return self.labels[int(np.clip(round(value), 1, len(self.labels))) - 1] if np.isfinite(value) else "missing"
