"""Labelling a new file's rows with a loaded model, whatever its kind, and fitting the file's columns to it."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, is_classifier

from covey.cli.source import Source
from covey.core.chunks import naming_bad_rows
from covey.methods import method_of
from covey.tables.columns.changes import AsOf
from covey.tables.columns.preparation import Preparation
from covey.tables.encoders import CategoryEncoder, Encoder, OptionEncoder
from covey.tables.frames import as_numbers, list_widths, number_names, sample_places
from covey.tables.io.chunks import table_numbers
from covey.tables.io.formats import are_unnamed, place_names
from covey.tables.names import find_columns, match_columns
from covey.tables.parallel import map_ahead

Parts = Iterator[tuple[Any, pl.DataFrame]]
"""Each stretch of rows: its cells as given, and its labels."""


def use_machine(model: Any, n_jobs: int | None, device: str | None) -> None:
    """The saved settings suited the machine that fitted the model."""
    parts = list(_estimators(model))
    if device not in (None, "cpu") and not any(method_of(part).runs_on_gpu for part in parts):
        raise ValueError("Only a model of the method kmeans runs with --device.")
    for part in parts:
        vars(part).update({name: new for name, new in (("n_jobs", n_jobs), ("device", device)) if hasattr(part, name)})


def _estimators(model: Any) -> Iterator[Any]:
    yield model
    for part in vars(model).values():
        if isinstance(part, BaseEstimator):
            yield from _estimators(part)


def labelled_parts(
    model: Any, source: Source, ignored: list[str], accept_changes: bool, as_of: AsOf, labels_only: bool
) -> Parts:
    """With `labels_only`, the cells may be left unread. It may change `model`."""
    if not hasattr(model, "n_features_in_"):
        raise ValueError(f"This {type(model).__name__} was saved before it was fitted, so it cannot predict.")
    # A model that takes columns by their places does not count those that folders add.
    unasked = set(source.keys) - set(getattr(model, "feature_names_in_", ()))
    present = [name for name in source.table.columns if name not in ignored and name not in unasked]
    if hasattr(model, "assign"):
        parts = _of_table_model(model, source, own_names(model, present), accept_changes, as_of)
    elif as_of is not None:
        raise ValueError("--as-of is for a model that prepares dates, which a raw model does not.")
    elif method_of(model).takes != "numbers" or getattr(model, "metric", None) == "gower":
        parts = _of_mixed_model(model, source, own_names(model, present))
    else:
        parts = _of_number_model(model, source, present, labels_only)
    return parts


def _stretches(source: Source) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """The cells as given, and what they mean."""

    def read(place: int) -> tuple[pl.DataFrame, pl.DataFrame]:
        cells = source.table.pieces[place].cells(source.table.schema)
        return cells, source.table.meaning(place, cells)

    return map_ahead(read, range(len(source.table.pieces))) if source.is_long else iter([(source.cells, source.table)])


def _of_table_model(model: Any, source: Source, names: dict[str, str], accept_changes: bool, as_of: AsOf) -> Parts:
    """Whatever is judged from many rows is judged once, on a fair sample, and holds for every stretch."""
    preparation = model.preparation_ if is_classifier(model) else model.space_.preparation
    cells = source.cells
    table = source.table
    if source.is_long:
        source = source._replace(table=preparation.settled(table, names))
        cells = table.cells_at(sample_places(table, np.random.default_rng(0)))
        table = source.table.interpret(cells)
    as_given = _better_as_given(preparation, *(each.select(list(names)).rename(names) for each in (cells, table)))

    def fitting(cells: pl.DataFrame, table: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame([(cells if own in as_given else table)[name].alias(own) for name, own in names.items()])

    assign: Callable[[pl.DataFrame], pl.DataFrame] = partial(model.assign, accept_changes=accept_changes, as_of=as_of)
    if source.is_long:
        assign = model.assigner(fitting(cells, table), accept_changes=accept_changes, as_of=as_of)
    return ((cells, assign(fitting(cells, table))) for cells, table in _stretches(source))


def _better_as_given(preparation: Preparation, cells: pl.DataFrame, table: pl.DataFrame) -> set[str]:
    """A category such as 1, 2, 3, "more" can pass for numbers in a new file. It is read as the model knows it best."""
    found = set()
    for encoder, name in zip(preparation.encoders, match_columns(preparation.sources, table.columns), strict=True):
        if name is not None and not encoder.is_parsed and cells[name].dtype != table[name].dtype:
            given, parsed = (_n_known(encoder, each[name]) for each in (cells, table))
            found |= {name} if given > parsed or isinstance(encoder, OptionEncoder) else set()
    return found


def _n_known(encoder: Encoder, cells: pl.Series) -> int:
    return int(
        np.count_nonzero(encoder.read(cells) < (len(encoder.keys) if isinstance(encoder, CategoryEncoder) else np.inf))
    )


def _of_mixed_model(model: Any, source: Source, names: dict[str, str]) -> Parts:
    wanted = vars(model).pop("feature_names_in_", np.empty(0)).tolist()
    columns = _in_order(wanted, names)
    for cells, table in _stretches(source):
        own = table.select(columns)
        rows = own.rename(dict(zip(columns, wanted, strict=True))) if wanted else own.to_numpy()
        yield cells, pl.DataFrame({"cluster": model.predict(rows)})


def _of_number_model(model: Any, source: Source, present: list[str], labels_only: bool) -> Parts:
    table = source.table.select(_number_columns(model, source, present))
    if not source.is_long:
        yield source.cells, _predicted(model, as_numbers(table, source.locate))
        return
    chunks = table_numbers(table, in_place=True).rows.chunks
    matrices = map_ahead(lambda chunk: chunk.read(), chunks)
    for chunk, matrix, cells in zip(
        chunks, matrices, repeat(None) if labels_only else source.cell_parts(), strict=False
    ):
        with naming_bad_rows(matrix, *chunk.origin):
            labels = _predicted(model, matrix)
        yield cells, labels


def _predicted(model: Any, matrix: np.ndarray) -> pl.DataFrame:
    if not is_classifier(model):
        return pl.DataFrame({"cluster": model.predict(matrix)})
    chances = model.predict_proba(matrix)
    predicted = pl.Series(model.classes_.tolist()).gather(chances.argmax(axis=1))
    return pl.DataFrame({"predicted": predicted, "probability": chances.max(axis=1).round(3)})


def _number_columns(model: Any, source: Source, present: list[str]) -> list[str]:
    """The file's columns that give the model's features, in their order. A column of lists gives several."""
    lists = source.table.select(name for name in present if source.table.schema[name] in (pl.List, pl.Array))
    widths = list_widths(lists[np.arange(1)] if source.is_long else lists) if lists.width else {}
    owners = {number: name for name in present for number in number_names([name], widths)}
    known = list(getattr(model, "feature_names_in_", ()))
    stem = known[0].removesuffix("[0]") if known else ""
    if known and are_unnamed(present) and known == number_names([stem], {stem: len(known)}):
        del model.feature_names_in_  # One column of lists was the whole matrix.
    names = own_names(model, list(owners))
    wanted = vars(model).pop("feature_names_in_", np.empty(0)).tolist()
    columns = list(dict.fromkeys(owners[number] for number in _in_order(wanted, names)))
    if (n_given := len(number_names(columns, widths))) != model.n_features_in_:
        raise ValueError(f"The model takes {model.n_features_in_} numbers from each row, but the file has {n_given}.")
    return columns


def _in_order(wanted: list[str], names: dict[str, str]) -> list[str]:
    """The file's names for the model's columns. `names` gives the model's for the file's."""
    by_own = {own: name for name, own in names.items()}
    return [by_own[own] for own in find_columns(wanted, list(by_own))] if wanted else list(names)


def own_names(model: Any, present: list[str]) -> dict[str, str]:
    """The model's name for each column to use. A model fitted without a header knows them by their places."""
    places = place_names(model.n_features_in_)
    known = list(getattr(model, "feature_names_in_", places))
    if not are_unnamed(known):
        if are_unnamed(present) and not any(match_columns(known, present)):
            raise ValueError(f"The file has no header, but the model finds its columns by name, such as {known[0]!r}.")
        return {name: name for name in present}
    if not are_unnamed(present) and set(known) <= set(present):
        return {name: name for name in known}
    if len(present) == len(known) - 1:
        known = [name for name in known if name != getattr(model, "target_", None)]
    if len(present) != len(known):
        raise ValueError(
            f"The model takes {model.n_features_in_} columns by their places, but the file has {len(present)}"
            + ("; leave the others out with --ignore." if len(present) > len(known) else ".")
        )
    if not are_unnamed(present):
        warnings.warn("The model has no column names, so the columns must be in the order of its fit.", stacklevel=2)
    return dict(zip(present, known, strict=True))
