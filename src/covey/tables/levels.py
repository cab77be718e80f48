"""A category's levels, whatever their letter case, spacing or spelling of yes and no."""

from typing import NamedTuple

import numpy as np
import polars as pl

from covey.tables.numbers import tidy

MAX_LEVELS = 50
MISSING = -1
OTHER = "(other)"
_ANSWERS = dict.fromkeys(["yes", "y", "true", "t", "1", "ja", "oui", "si", "sí"], "yes") | dict.fromkeys(
    ["no", "n", "false", "f", "0", "nein", "non"], "no"
)


def level_keys(cells: pl.Series) -> pl.Series:
    """One text for all the ways to write a level; null for an empty cell."""
    text = tidy(cells.cast(pl.String)).str.to_lowercase().str.replace_all(r"\s+", " ")
    # A spreadsheet turns 007 into 7, and a column with gaps turns 7 into 7.0.
    return text.str.replace(r"^0*(\d+)\.?$|^0*(\d+)\.0+$", "$1$2").str.replace(r"(\w)\.$", "$1").replace("", None)


def count_levels(column: pl.Series) -> pl.DataFrame:
    """Each level's `key`, its commonest spelling as `label`, and its `count`; the commonest level first."""
    spellings = column.drop_nulls().alias("label").value_counts().cast({"label": pl.String})
    spellings = spellings.with_columns(key=level_keys(spellings["label"])).drop_nulls("key")
    levels = spellings.sort("count", "label", descending=[True, False]).group_by("key")
    return levels.agg(pl.col("label").first(), pl.col("count").sum()).sort("count", "key", descending=[True, False])


def answer_keys(keys: pl.Series) -> pl.Series:
    """The keys, with every way to say yes or no as "yes" or "no"."""
    return keys.replace(_ANSWERS)


def is_yes_no(keys: list[str]) -> bool:
    return {_ANSWERS.get(key) for key in keys} == {"yes", "no"}


class Levels(NamedTuple):
    """The levels that are common enough to learn from. Any other value has the code ``len(keys)``."""

    name: str
    keys: tuple[str, ...]
    labels: tuple[str, ...]
    is_yes_no: bool

    def encode(self, column: pl.Series) -> np.ndarray:
        if column.dtype != pl.String or not self.labels:
            return self._by_key(column)
        # Most cells are spelled just as the label is, which one look-up shows.
        exact = column.cast(pl.Enum(self.labels), strict=False).to_physical()
        codes = exact.cast(pl.Int16).fill_null(MISSING).to_numpy(writable=True)
        if exact.null_count() > column.null_count():
            others = np.flatnonzero(codes == MISSING)
            codes[others] = self._by_key(column.gather(others))
        return codes

    def _by_key(self, column: pl.Series) -> np.ndarray:
        distinct = column.drop_nulls().unique()
        keys = level_keys(distinct.fill_nan(None) if distinct.dtype.is_float() else distinct)
        known = {key: code for code, key in enumerate(self.keys)}
        if self.is_yes_no:
            known = {word: known[answer] for word, answer in _ANSWERS.items()}
        codes = keys.replace_strict(known, default=len(self.keys), return_dtype=pl.Int16).set(keys.is_null(), MISSING)
        texts = column.cast(pl.String)
        return texts.replace_strict(distinct.cast(pl.String), codes, default=MISSING, return_dtype=pl.Int16).to_numpy()

    def label(self, code: int) -> str | None:
        return None if code == MISSING else (*self.labels, OTHER)[code]


def fit_levels(column: pl.Series) -> Levels:
    """A rare value teaches nothing and may identify someone, so it is not kept."""
    levels = count_levels(column)
    if is_yes_no(levels["key"].to_list()):
        return Levels(column.name, ("no", "yes"), ("no", "yes"), True)
    common = levels.filter(pl.col("count") >= max(1 + (len(column) > 10), min(len(column) // 200, 10))).head(MAX_LEVELS)
    return Levels(column.name, tuple(common["key"]), tuple(tidy(common["label"])), False)
