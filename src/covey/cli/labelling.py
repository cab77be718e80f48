"""Fitting a new file's columns to a loaded model, whatever its kind."""

import warnings
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, is_classifier

from covey.tables.frames import as_numbers, find_columns, match_columns
from covey.tables.layout import column_names
from covey.tables.preparation import Preparation


def use_threads(model: Any, n_jobs: int | None) -> None:
    """The saved number suited the machine that fitted the model."""
    if hasattr(model, "n_jobs"):
        model.n_jobs = n_jobs
    for part in vars(model).values():
        if isinstance(part, BaseEstimator):
            use_threads(part, n_jobs)


def label_rows(model: Any, cells: pl.DataFrame, table: pl.DataFrame, accept_changes: bool) -> pl.DataFrame:
    """The columns to add. `cells` are the file's as given, and `table` is what they mean. It may change `model`."""
    if not hasattr(model, "n_features_in_"):
        raise ValueError(f"This {type(model).__name__} was saved before it was fitted, so it cannot predict.")
    names = _own_names(model, table.columns)
    cells, table = (each.select(list(names)).rename(names) for each in (cells, table))
    if hasattr(model, "assign"):
        preparation = model.preparation_ if is_classifier(model) else model.space_.preparation
        return model.assign(_with_known_levels(preparation, cells, table), accept_changes=accept_changes)

    if names := vars(model).pop("feature_names_in_", np.empty(0)).tolist():
        table = pl.DataFrame(dict(zip(names, table.select(find_columns(names, table.columns)), strict=True)))
    if hasattr(model, "is_categorical_") or getattr(model, "metric", None) == "gower":
        return pl.DataFrame({"cluster": model.predict(table if names else table.to_numpy())})
    if not is_classifier(model):
        return pl.DataFrame({"cluster": model.predict(as_numbers(table))})
    chances = model.predict_proba(as_numbers(table))
    predicted = pl.Series(model.classes_.tolist()).gather(chances.argmax(axis=1))
    return pl.DataFrame({"predicted": predicted, "probability": chances.max(axis=1).round(3)})


def _are_unnamed(names: list[str]) -> bool:
    return names == column_names([""] * len(names))


def _own_names(model: Any, present: list[str]) -> dict[str, str]:
    """The model's name for each column to use. A model fitted without a header knows them by their places."""
    places = column_names([""] * model.n_features_in_)
    known = list(getattr(model, "feature_names_in_", places))
    if not _are_unnamed(known):
        if _are_unnamed(present) and not any(match_columns(known, present)):
            raise ValueError(f"The file has no header, but the model finds its columns by name, such as {known[0]!r}.")
        return {name: name for name in present}
    if not _are_unnamed(present) and set(known) <= set(present):
        return {name: name for name in known}
    if len(present) == len(known) - 1:
        known = [name for name in known if name != getattr(model, "target_", None)]
    if len(present) != len(known):
        raise ValueError(
            f"The model takes {model.n_features_in_} columns by their places, but the file has {len(present)}"
            + ("; leave the others out with --ignore." if len(present) > len(known) else ".")
        )
    if not _are_unnamed(present):
        warnings.warn("The model has no column names, so the columns must be in the order of its fit.", stacklevel=2)
    return dict(zip(present, known, strict=True))


def _with_known_levels(preparation: Preparation, cells: pl.DataFrame, table: pl.DataFrame) -> pl.DataFrame:
    """A category such as 1, 2, 3, "more" can pass for numbers in a new file. It is read as the model knows it best."""
    names = match_columns([levels.name for levels in preparation.levels], table.columns)
    for levels, name in zip(preparation.levels, names, strict=True):
        if name is not None and cells[name].dtype != table[name].dtype:
            given, parsed = (
                np.isin(levels.encode(each[name]), range(len(levels.keys))).sum() for each in (cells, table)
            )
            table = table.with_columns(cells[name]) if given > parsed else table
    return table
