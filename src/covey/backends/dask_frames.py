"""Lazy labels that can become a column of their Dask frame. This module needs the `dask` extra."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd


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
