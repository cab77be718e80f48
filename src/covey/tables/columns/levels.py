"""A category's levels, whatever their letter case, spacing or spelling of yes and no."""

from hashlib import blake2b
from typing import NamedTuple

import polars as pl

from covey.tables.cells.numbers import TIDY, evaluated, tidy
from covey.tables.columns.aggregates import MIN_ROWS_TO_DESCRIBE
from covey.tables.columns.people import Disclosure, judge_levels

MAX_LEVELS = 50
MASK = "X#"
DIGEST_MODULUS = 1_048_573
DIGEST_FACTORS = [pow(654_321, place + 1, DIGEST_MODULUS) for place in range(48)]
_YES = "yes", "y", "true", "t", "1", "ja", "oui", "si", "sí", "checked", "selected"
_NO = "no", "n", "false", "f", "0", "nein", "non", "unchecked", "not selected"
ANSWERS = dict.fromkeys(_YES, "yes") | dict.fromkeys(_NO, "no")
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


def digest_of(key: str) -> str:
    """What stands for a masked level. No key has capitals. It is short, so that countless words share it.

    It takes only arithmetic, so that a query can work it out in any database.
    """
    total = len(key) + sum(factor * ord(letter) for factor, letter in zip(DIGEST_FACTORS, key, strict=False))
    return f"{MASK}{total % DIGEST_MODULUS}"


def old_digest_of(key: str) -> str:
    """The same, in a model from 0.1.0."""
    return "X" + blake2b(key.encode(), digest_size=3).hexdigest()[:5]


def impersonal_levels(name: str, levels: list[Level]) -> list[Level]:
    """Those that may be kept, of which some are masked."""
    kept: list[Level] = []
    for level, disclosure in zip(levels, judge_levels(name, [level.label for level in levels]), strict=True):
        if disclosure is Disclosure.MASKED:
            kept.append(level._replace(key=digest_of(level.key), label=f"(value {len(kept) + 1})"))
        elif disclosure is Disclosure.SHOWN:
            kept.append(level)
    return kept


def answer_of(key: str) -> str | None:
    """The word yes or no, for any way to say them."""
    return ANSWERS.get(key)


def is_yes_no(levels: list[Level]) -> bool:
    return {answer_of(level.key) for level in levels} == {"yes", "no"}
