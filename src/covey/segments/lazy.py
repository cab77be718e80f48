"""A Segmenter on a Dask frame: it learns from a sample, and the workers label their own partitions."""

import copy
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import polars as pl

from covey.backends.dask_frames import map_rows, sample_rows
from covey.tables.frames import SAMPLE_ROWS, as_frame

if TYPE_CHECKING:
    from covey.segments.segmenter import Segmenter

_COLUMNS = {"cluster": "int64", "cluster_name": "object", "distance": "float64", "outlier": "bool"}


def sample_of(frame: Any) -> pl.DataFrame:
    return as_frame(sample_rows(frame, SAMPLE_ROWS)[0])


def _assigned(assign: Callable[[Any], pl.DataFrame], part: Any) -> dict[str, Any]:
    return {column.name: column.to_numpy() for column in assign(part)}


def _lazily(model: "Segmenter", frame: Any, sample: pl.DataFrame, **settings: Any) -> Any:
    bare = copy.copy(model)  # a later fit must not change these labels
    for name in "labels_", "distances_", "outliers_":
        bare.__dict__.pop(name, None)
    return map_rows(frame, partial(_assigned, bare.assigner(sample, **settings)), _COLUMNS)


def assign_lazily(model: "Segmenter", frame: Any, **settings: Any) -> Any:
    if model.recipe_ is not None:
        raise ValueError("A log is rolled up on one machine. Give its lines as a pandas or Polars frame.")
    return _lazily(model, frame, sample_of(frame), **settings)


def fit_lazily(model: "Segmenter", frame: Any, **settings: Any) -> None:
    if model.by is not None or model._has_limits:
        raise ValueError("`by` and limits on sizes need all the rows on one machine. Use `covey fit` on the files.")
    sample, n_rows = sample_rows(frame, SAMPLE_ROWS)
    table = as_frame(sample)
    model.fit(table, **settings)
    if table.height < n_rows:
        remark = f" All figures, sizes too, are those of a random sample of {table.height:,} of the {n_rows:,} rows."
        model.choice_ = model.choice_._replace(verdict=model.choice_.verdict + remark)
    model.labels_ = _lazily(model, frame, table, accept_changes=True)["cluster"]
    del model.distances_, model.outliers_
