"""A category's levels, whatever their letter case, spacing or spelling of yes and no."""

from typing import NamedTuple

import numpy as np
import polars as pl

from covey.tables.cells.numbers import TIDY, evaluated, tidy
from covey.tables.columns.aggregates import MIN_ROWS_TO_DESCRIBE
from covey.tables.columns.people import personal_levels

MAX_LEVELS = 50
MISSING = -1
OTHER = "(other)"
_ANSWERS = dict.fromkeys(["yes", "y", "true", "t", "1", "ja", "oui", "si", "sí"], "yes") | dict.fromkeys(
    ["no", "n", "false", "f", "0", "nein", "non"], "no"
)
# A spreadsheet turns 007 into 7, and a column with gaps turns 7 into 7.0.
_KEY = (
    TIDY.str.to_lowercase()
    .str.replace_all(r"\s+", " ")
    .str.replace(r"^0*(\d+)\.?$|^0*(\d+)\.0+$", "$1$2")
    .str.replace(r"(\w)\.$", "$1")
    .replace("", None)
)


class Level(NamedTuple):
    key: str
    label: str
    """Its commonest spelling."""
    size: int


def level_keys(cells: pl.Series) -> pl.Series:
    """One text for all the ways to write a level; null for an empty cell."""
    return evaluated(_KEY, cells.cast(pl.String))


def count_levels(column: pl.Series) -> list[Level]:
    """The commonest first."""
    spellings, sizes = column.alias("label").value_counts(name="size")
    found = pl.DataFrame({"key": level_keys(spellings), "label": spellings.cast(pl.String), "size": sizes})
    found = found.drop_nulls("key").sort("size", "label", descending=[True, False])
    merged = found.group_by("key").agg(pl.col("label").first(), pl.col("size").sum())
    return list(map(Level._make, merged.sort("size", "key", descending=[True, False]).iter_rows()))


def common_levels(levels: list[Level], n_rows: int) -> list[Level]:
    """A rare value teaches nothing and may identify someone."""
    least = max(MIN_ROWS_TO_DESCRIBE - (n_rows < 20), min(n_rows // 200, 10))
    common = [level for level in levels[:MAX_LEVELS] if level.size >= least]
    labels = tidy(pl.Series([level.label for level in common], dtype=pl.String))
    return [level._replace(label=label) for level, label in zip(common, labels, strict=True)]


def impersonal_levels(name: str, levels: list[Level]) -> list[Level]:
    personal = personal_levels(name, [level.label for level in levels])
    return [level for level, is_personal in zip(levels, personal, strict=True) if not is_personal]


def answer_of(key: str) -> str | None:
    """The word yes or no, for any way to say them."""
    return _ANSWERS.get(key)


def is_yes_no(levels: list[Level]) -> bool:
    return {answer_of(level.key) for level in levels} == {"yes", "no"}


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


def fit_levels(column: pl.Series, is_public: bool = False) -> Levels:
    """The common levels. Unless the user has said that the column `is_public`, none of them is personal."""
    levels = count_levels(column)
    if is_yes_no(levels):
        return Levels(column.name, ("no", "yes"), ("no", "yes"), True)
    kept = common_levels(levels, len(column))
    kept = kept if is_public else impersonal_levels(column.name, kept)
    return Levels(column.name, tuple(level.key for level in kept), tuple(level.label for level in kept), False)
