"""Passes over all of a table's rows, in memory or on disk, a chunk at a time."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone

from covey.backends.inputs import on_cluster
from covey.core.chunks import Chunk, ChunkedRows
from covey.kmeans.estimator import KMeans
from covey.segments.space import Rows, Space
from covey.tables.columns.preparation import row_chunks
from covey.tables.io.arrays import store
from covey.tables.io.long_table import LongTable
from covey.tables.parallel import map_ahead


def all_rows(space: Space, table: pl.DataFrame | LongTable, offsets: np.ndarray | float = 0.0) -> Iterator[Rows]:
    """The table's rows in the space, in order. The `offsets` come from `find_offsets`."""

    def read(frame: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray]:
        return frame, space.preparation.read(frame) - offsets

    parts: Iterable[tuple[pl.DataFrame, np.ndarray]]
    if isinstance(table, LongTable):
        parts = map_ahead(lambda place: read(table.meaning(place)), range(len(table.pieces)))
    else:
        parts = [read(table)]
    return rows_in_chunks(space, parts)


def rows_in_chunks(space: Space, parts: Iterable[tuple[pl.DataFrame, np.ndarray]]) -> Iterator[Rows]:
    slices = (
        (frame[rows], values[rows]) for frame, values in parts for rows in row_chunks(len(values), space.n_features)
    )
    return map_ahead(lambda each: space.place(*each), slices)


def fit_chunks(estimator: KMeans, rows: ChunkedRows, scheduler: str | None, wants_labels: bool = True) -> None:
    """Fit here, or on the workers of a Dask scheduler. `labels_` is then an array in this process, if it is wanted."""
    with nullcontext(rows) if scheduler is None else on_cluster(rows, scheduler) as placed:
        try:
            estimator.fit(placed)
        except FileNotFoundError as error:
            if scheduler is None:
                raise
            raise OSError(
                f"A worker cannot find {error.filename}; every worker needs the files under that path."
            ) from error
        estimator.labels_ = np.asarray(estimator.labels_ if wants_labels else [], np.int32)


def finish_exactly(estimator: KMeans, space: Space, table: LongTable) -> Iterator[Rows]:
    """Move centres that were found on a sample by Lloyd's steps over all rows but the extreme ones.

    Returns what `all_rows` would, from a working copy and so without values.
    """
    masks = []

    def features() -> Iterator[np.ndarray]:
        for rows in all_rows(space, table):
            masks.append(rows.is_outlier)
            yield rows.features

    stored = store(features(), table.scratch)
    is_extreme = np.concatenate(masks)
    if table.scheduler is None:
        chunks = stored
    else:
        chunks = [Chunk(piece.n_rows, partial(_features, space, table.reader(piece))) for piece in table.pieces]
    ordinary = [
        chunk._replace(n_rows=int(np.sum(~mask)), read=partial(_without, chunk.read, np.flatnonzero(mask)))
        for chunk, mask in _beside(chunks, is_extreme)
    ]
    centres = estimator.cluster_centers_
    if sum(chunk.n_rows for chunk in ordinary) >= len(centres):
        exact: Any = clone(estimator).set_params(init=centres, search="lloyd", n_init="auto", time_limit=None)
        fit_chunks(exact, ChunkedRows(ordinary, space.n_features, centres.dtype), table.scheduler, wants_labels=False)
        estimator.cluster_centers_ = exact.cluster_centers_
        estimator.inertia_ = exact.inertia_
    unread = np.empty((0, 0))
    return (Rows(unread, chunk.read(), mask) for chunk, mask in _beside(stored, is_extreme))


def _beside(chunks: list[Chunk], values: np.ndarray) -> Iterator[tuple[Chunk, np.ndarray]]:
    return zip(chunks, np.split(values, np.cumsum([chunk.n_rows for chunk in chunks])[:-1]), strict=True)


def _features(space: Space, read: Callable[[], pl.DataFrame]) -> np.ndarray:
    return space.rows_of(read()).features


def _without(read: Callable[[], np.ndarray], rows: np.ndarray) -> np.ndarray:
    return np.delete(read(), rows, axis=0) if len(rows) else read()
