"""Dask frames: their parts, a sample of them, and lazy labels for them. This module needs the `dask` extra."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from covey.backends.dask_arrays import DaskBackend, ready_client
from covey.backends.interface import Backend


def _label_partition(index: pd.Index, rows: pd.DataFrame, label: Callable[[np.ndarray], np.ndarray]) -> pd.Series:
    if len(index) != len(rows):
        raise ValueError("The labels are for other rows. Assign them to the frame whose columns were clustered.")
    return pd.Series(label(np.ascontiguousarray(rows)), index)


class FrameLabels(da.Array):
    """A frame's lazy labels: an array that `DataFrame.assign` can also call.

    Dask cannot assign a plain array to a frame whose partitions its optimiser changes, such as one from Parquet or
    from a merge. A function of the frame becomes part of the same query, and so stays in line with it.
    """

    _rows: Any
    _label: Callable[[np.ndarray], np.ndarray]

    @classmethod
    def of(cls, labels: Any, rows: Any, label: Callable[[np.ndarray], np.ndarray]) -> "FrameLabels":
        self = cls(labels.dask, labels.name, labels.chunks, labels.dtype)
        self._rows = rows
        self._label = label
        return self

    def __call__(self, frame: Any) -> Any:
        if frame.npartitions != self._rows.npartitions:
            raise ValueError(f"The labels have {self._rows.npartitions} partitions, and the frame {frame.npartitions}.")
        meta = pd.Series(index=frame._meta.index, dtype=self.dtype)
        function = partial(_label_partition, label=self._label)
        return dd.map_partitions(function, frame.index, self._rows, meta=meta, align_dataframes=False)


def _unless_empty(function: Callable[[Any], Any], part: pd.DataFrame) -> list[Any]:
    return [function(part)] if len(part) else []


def _mapped(part: pd.DataFrame, function: Callable[[Any], Any], empty: pd.DataFrame) -> pd.DataFrame:
    if not len(part):
        return empty
    return pd.DataFrame(function(part), part.index, empty.columns).astype(empty.dtypes)


def map_rows(frame: Any, function: Callable[[Any], Any], dtypes: dict[Any, Any]) -> Any:
    """A lazy frame with these columns and the same index. `function` gives a matrix or a dict for a partition."""
    empty = pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in dtypes.items()}, frame._meta.index)
    return frame.map_partitions(partial(_mapped, function=function, empty=empty), meta=empty)


def sample_rows(frame: Any, size: int) -> tuple[pd.DataFrame, int]:
    """About `size` rows, which are the same every time, and the number of all."""
    ready_client()
    n_rows = len(frame)
    return (frame if n_rows <= size else frame.sample(frac=size / n_rows, random_state=0)).compute(), n_rows


class FrameParts:
    """See `Parts`."""

    def __init__(self, frame: Any) -> None:
        ready_client()
        self._frame = frame

    def head(self) -> pd.DataFrame:
        return self._frame._meta_nonempty

    def map(self, function: Callable[[Any], Any]) -> list[Any]:
        results = dask.compute(*map(dask.delayed(partial(_unless_empty, function)), self._frame.to_delayed()))
        return [result for each in results for result in each]

    def encoded(
        self, encode: Callable[[Any], np.ndarray], width: int, n_threads: int, is_reused: bool
    ) -> AbstractContextManager[Backend]:
        return nullcontext(DaskBackend(map_rows(self._frame, encode, dict.fromkeys(range(width), float)), n_threads))
