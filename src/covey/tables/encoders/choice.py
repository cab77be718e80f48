"""A box that is ticked or not: a column of its own, or one option in a column of lists."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from covey.tables.cells.numbers import MISSING_WORDS, TIDY, evaluated
from covey.tables.columns.levels import ANSWERS, level_keys
from covey.tables.encoders.category import CategoryEncoder

NOT_TICKED = (*sorted(MISSING_WORDS), *(word for word, answer in ANSWERS.items() if answer == "no"))


@dataclass(frozen=True)
class TickEncoder(CategoryEncoder):
    """A blank, or a word for one or for no, is the level "no". Anything else is "yes"."""

    keys: tuple[str, ...] = ("no", "yes")
    labels: tuple[str, ...] = ("no", "yes")

    has_gaps: ClassVar = False

    def treatment(self, is_used: bool) -> list[str]:
        return ["a blank is read as no"]

    def read(self, cells: pl.Series) -> np.ndarray:
        distinct = cells.drop_nulls().unique()
        ticks = distinct.filter(~level_keys(distinct).is_in(NOT_TICKED))
        return cells.is_in(ticks.implode()).fill_null(False).cast(pl.Float64).to_numpy()


@dataclass(frozen=True, kw_only=True)
class OptionEncoder(CategoryEncoder):
    """Whether the cell of `column` lists `option`. A blank cell is a skipped question."""

    keys: tuple[str, ...] = ("no", "yes")
    labels: tuple[str, ...] = ("no", "yes")
    column: str
    separator: str
    option: str
    """As it is in a cell that has been through `as_list`, with a separator at each end."""

    @property
    def source(self) -> str:
        return self.column

    def treatment(self, is_used: bool) -> list[str]:
        return ["a yes or no for each option"] * is_used

    def read(self, cells: pl.Series) -> np.ndarray:
        texts = cells.cast(pl.String)
        if cells.dtype.is_float():  # A few cells such as 1,3 pass for decimals.
            texts = cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0").str.replace(r"\.", self.separator)
        distinct = texts.drop_nulls().unique()
        is_listed = as_list(distinct, self.separator).str.contains(self.option, literal=True)
        return texts.replace_strict(distinct, is_listed, default=None, return_dtype=pl.Float64).to_numpy()


def as_list(texts: pl.Series, separator: str) -> pl.Series:
    """In lower case, with a separator at each end and no space beside one. Null for an empty cell."""
    tight = TIDY.str.to_lowercase().str.replace_all(rf"\s*[{separator}]\s*", separator).str.replace_all(" +", " ")
    return separator + evaluated(tight.replace("", None), texts) + separator
