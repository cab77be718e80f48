"""What `covey predict` says about a new table beyond its labels: who moved, and how the segments changed."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from covey.cli import options
from covey.cli.labelling import own_names
from covey.cli.source import Source, open_source
from covey.segments.movement import Movement, Moves, compare_segments
from covey.tables.cells.numbers import tidy
from covey.tables.frames import sample_places
from covey.tables.io.formats import NO_HINTS
from covey.tables.io.writing import NAME_COLUMN
from covey.tables.logs.lines import customer_keys
from covey.tables.names import match_columns

EARLIER_COLUMN = "earlier_cluster"
MAX_AMBIGUOUS = 0.2


def compared(model: Any, rows: Source, ignored: list[str], labels: np.ndarray) -> list[Movement]:
    """The model's segments beside those of `rows`, which have these labels."""
    names = own_names(model, [name for name in rows.table.columns if name not in ignored])
    places = sample_places(rows.table, np.random.default_rng(0))
    sample = rows.table.select(list(names))[places].rename(names)
    return compare_segments(model.segments_, model.space_.preparation, sample, places, labels)


class Earlier:
    """Earlier labels, matched to the new rows by an id."""

    def __init__(self, path: Path, id: str, model: Any, rows: Source) -> None:
        (self.id, *others) = options.named_columns([id], rows.table.columns)
        if others:
            raise ValueError(f"--id takes one column, not {1 + len(others)}.")
        self.keys = pl.concat(_keys(part[self.id]) for part in _cells(rows, [self.id]))
        self.labels = _read_labels(path, self.id, model)
        self.clusters = self.keys.to_frame().join(self.labels, "key", "left", maintain_order="left")["cluster"]
        if self.clusters.count() == 0:
            raise ValueError(f"No {self.id!r} is in both {path.name} and the new table; give another --id.")

    def moves(self, labels: np.ndarray) -> Moves:
        now = pl.DataFrame({"key": self.keys, "cluster": labels.astype(np.int64)})
        return Moves.between(self.id, self.labels, now.drop_nulls().unique("key", keep="first"))

    def at(self, start: int, n_rows: int) -> pl.DataFrame:
        return self.clusters.slice(start, n_rows).to_frame(EARLIER_COLUMN)


def _cells(source: Source, names: list[str]) -> Iterator[pl.DataFrame]:
    return source._replace(cells=source.cells.select(names)).cell_parts()


def _keys(ids: pl.Series) -> pl.Series:
    """Without the apostrophe that guards a text in CSV."""
    if ids.dtype.is_nested():
        raise ValueError(f"Column {ids.name!r} holds lists or objects, so it cannot be the --id.")
    return customer_keys(tidy(ids.cast(pl.String))).alias("key")


def _read_labels(path: Path, id: str, model: Any) -> pl.DataFrame:
    """A `key` and a `cluster` for each id."""
    with open_source(path, NO_HINTS, quiet=True, interprets=False) as source:
        own_id, cluster, name = match_columns([id, "cluster", NAME_COLUMN], source.cells.columns)
        if own_id is None or cluster is None:
            lacking = id if own_id is None else "cluster"
            raise ValueError(f"{path.name} has no column {lacking!r}; --earlier takes labels with the input's columns.")
        parts = [
            pl.DataFrame(
                {
                    "key": _keys(part[own_id]),
                    "cluster": _keys(part[cluster]).cast(pl.Int64, strict=False),
                    "name": part[name].cast(pl.String) if name else None,
                }
            ).unique()
            for part in _cells(source, list(filter(None, [own_id, cluster, name])))
        ]
    labels = pl.concat(parts).drop_nulls(["key", "cluster"])
    _check_names(labels, model, path)
    labels = labels.select("key", "cluster").unique()
    is_ambiguous = labels["key"].is_duplicated()
    if n_ambiguous := labels["key"].filter(is_ambiguous).n_unique():
        problem = f"In {path.name}, {n_ambiguous:,} of the values of {id!r} are in several segments"
        if n_ambiguous > MAX_AMBIGUOUS * labels["key"].n_unique():
            raise ValueError(f"{problem}; give an --id that tells the rows apart.")
        warnings.warn(f"{problem}; they count as new.", stacklevel=2)
    return labels.filter(~is_ambiguous)


def _check_names(labels: pl.DataFrame, model: Any, path: Path) -> None:
    """Numbers mean the same only within one model, or those fitted with --previous, whose names may differ."""
    pairs = labels.select("cluster", tidy(labels["name"].cast(pl.String))).drop_nulls().unique().iter_rows()
    numbers = {name: number for number, name in model.names_.items()}
    if any(numbers.get(name, number) != number for number, name in pairs):
        raise ValueError(f"{path.name} numbers the segments in another way; label the earlier table with this model.")
