"""The column to learn: its classes, however they are spelled, and whether it has classes at all."""

import polars as pl

from covey.tables.cells.numbers import is_missing
from covey.tables.cells.spellings import apply_spellings, infer_spellings
from covey.tables.columns.levels import answer_of, count_levels, is_yes_no, level_keys
from covey.tables.columns.roles import FEW_LEVELS

MOST_CLASSES = 1000


def as_classes(target: pl.Series) -> pl.Series:
    """Each row's class, null where it has none. Text that differs only in case or spacing takes its commonest form."""
    numbers = target
    if target.dtype.is_float():
        target = target.fill_nan(None)
    elif target.dtype in (pl.String, pl.Categorical, pl.Enum):
        target = _with_one_spelling(target.cast(pl.String))
        frame = target.to_frame("cell")
        numbers = apply_spellings(frame, infer_spellings(frame))[0].to_series()
        if numbers.dtype != pl.String:
            target = target.set(is_missing(target), None)
    elif target.dtype.is_nested() or target.dtype in (pl.Binary, pl.Object):
        raise ValueError(f"Column {target.name!r} holds lists or objects, not classes.")

    n_rows, n_classes = target.count(), target.drop_nulls().n_unique()
    if n_classes < 2:
        found = "only one class" if n_classes else "no values"
        raise ValueError(f"Column {target.name!r} has {found}; a classifier needs at least two classes.")
    is_measure = numbers.dtype.is_float() and (numbers != numbers.floor()).any()
    if n_classes > (FEW_LEVELS if is_measure else min(MOST_CLASSES, max(n_rows // 3, FEW_LEVELS))):
        raise ValueError(
            f"Column {target.name!r} has {n_classes:,} different values in {n_rows:,} rows, so it is a continuous "
            "measure or an identifier, not a set of classes; group its values first."
        )
    return target


def _with_one_spelling(cells: pl.Series) -> pl.Series:
    levels, spellings = count_levels(cells), cells.drop_nulls().unique()
    if is_yes_no(levels):
        commonest = {answer_of(level.key): level.label for level in reversed(levels)}
        levels = [level._replace(label=commonest[answer_of(level.key)]) for level in levels]
    by_key = {level.key: level.label.strip() for level in levels}
    labels = pl.Series([by_key.get(key) for key in level_keys(spellings)], dtype=pl.String)
    return cells.replace_strict(spellings, labels, default=None, return_dtype=pl.String)
