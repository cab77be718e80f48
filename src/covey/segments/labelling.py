"""Giving all of a table's rows their segments, a chunk at a time: by the fitted method, or by prototypes."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import clone

from covey.backends.inputs import map_somewhere, on_cluster
from covey.centres.prototypes import Prototypes, fit_prototypes
from covey.core.chunks import Chunk, ChunkedRows
from covey.kmeans.estimator import KMeans
from covey.methods import METHODS, find_method
from covey.segments.clustering import Clustering, segment_clusters
from covey.segments.regions import Placement, Regions, find_regions
from covey.segments.space import Rows, Sample, Space
from covey.tables.columns.aggregates import GROUP_ROWS
from covey.tables.columns.preparation import row_chunks
from covey.tables.io.arrays import spilled, store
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


def fit_chunks(estimator: Any, rows: ChunkedRows, scheduler: str | None, wants_labels: bool = True) -> None:
    """Fit here, or on the workers of a Dask scheduler. `labels_` is then an array in this process, if it is wanted."""
    with nullcontext(rows) if scheduler is None else on_cluster(rows, scheduler) as placed:
        estimator.fit(placed)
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


class Labeller(NamedTuple):
    """Its labels are in the method's own numbering."""

    space: Space
    takes: str
    estimator: Any
    prototypes: Prototypes | None
    regions: Regions
    n_threads: int

    def label(self, chunks: Iterable[Rows], n_rows: int) -> Placement:
        whole = Placement.empty(n_rows)
        start = 0
        for rows in chunks:
            if self.prototypes is None:
                labels = self.estimator.predict(self.space.input_for(self.takes, rows))
            else:
                labels = self.prototypes.predict(rows.features, self.n_threads)
            whole.fill(slice(start, start + len(labels)), self.regions.place(rows, labels))
            start += len(labels)
        return whole

    def _label_piece(self, table: LongTable) -> tuple[Placement, dict[Any, Any]]:
        return self.label(all_rows(self.space, table), table.height), table.unreadable

    def _label_on_workers(self, table: LongTable) -> Placement:
        whole = Placement.empty(table.height)
        bare = replace(table, specimens=pl.DataFrame(), gaps=table.gaps[:0])
        pieces = [replace(bare, pieces=[piece], unreadable={}) for piece in table.pieces]
        label = self._replace(n_threads=1)._label_piece
        for place, (part, unreadable) in enumerate(map_somewhere(label, pieces, table.scheduler)):
            whole.fill(slice(*table.starts[place : place + 2]), part)
            table.unreadable.update({(place, name): found for (_, name), found in unreadable.items()})
        return whole

    def label_table(
        self, table: pl.DataFrame | LongTable, chunks: Iterable[Rows] | None, sample: Sample, found: np.ndarray
    ) -> Placement:
        """All rows of the fit. `chunks` are their features, if those are at hand, and `found` the sample's labels."""
        if isinstance(table, pl.DataFrame) and sample.n_drawn == table.height:
            # The method's `predict` may be slow to compile, and only the extreme rows need it.
            whole = Placement.empty(table.height)
            if len(rest := np.delete(np.arange(table.height), sample.places)):
                values = self.space.preparation.read(table[rest])
                whole.fill(rest, self.label(rows_in_chunks(self.space, [(table[rest], values)]), len(rest)))
        elif chunks is None and isinstance(table, LongTable) and table.scheduler is not None:
            whole = self._label_on_workers(table)
        else:
            whole = self.label(chunks or all_rows(self.space, table), table.height)
        whole.fill(sample.places, self.regions.place(sample.rows, found))
        if isinstance(table, LongTable):
            return whole._replace(distances=spilled(whole.distances, table.scratch))
        return whole


def fit_labeller(clustering: Clustering, space: Space, rows: Rows, n_threads: int) -> tuple[Labeller, np.ndarray]:
    """Learn which clusters are segments and where they lie. Also returns the labels that these rows then get."""
    method = find_method(clustering.method)
    estimator = clustering.estimator
    n_labels = getattr(estimator, "n_clusters_", 0)
    has_noise = method.has_noise and n_labels > 0
    is_segment = segment_clusters(clustering.method, clustering.labels, n_labels)
    regions = find_regions(rows, clustering.labels, is_segment, has_noise, clustering.means)
    found = regions.place(rows, clustering.labels).labels
    if clustering.prototypes is not None:
        return Labeller(space, method.takes, None, clustering.prototypes, regions, n_threads), found
    if method.summarises and np.bincount(found, minlength=len(is_segment)).min() >= GROUP_ROWS:
        return Labeller(space, method.takes, estimator, None, regions, n_threads), found

    centres = estimator.cluster_centers_ if method.has_centres else None
    prototypes = fit_prototypes(rows.features, found, centres, has_noise, n_threads)
    found = prototypes.predict(rows.features, n_threads)
    is_segment = np.isin(np.arange(len(is_segment)), found)
    prototypes = prototypes.only(is_segment[prototypes.labels])
    regions = find_regions(rows, found, is_segment, has_noise)
    return Labeller(space, method.takes, None, prototypes, regions, n_threads), found


class Division(NamedTuple):
    """All of a table's rows in the method's clusters, and how to label new ones."""

    clustering: Clustering
    labeller: Labeller
    sample: Sample
    placement: Placement


def divide(
    clustering: Clustering, space: Space, sample: Sample, table: pl.DataFrame | LongTable, n_threads: int
) -> Division:
    """Extend a clustering of the sample to the table."""
    clustering, chunks = _on_all_rows(clustering, space, sample, table)
    labeller, found = fit_labeller(clustering, space, sample.rows, n_threads)
    return Division(clustering, labeller, sample, labeller.label_table(table, chunks, sample, found))


def _on_all_rows(
    clustering: Clustering, space: Space, sample: Sample, table: pl.DataFrame | LongTable
) -> tuple[Clustering, Iterable[Rows] | None]:
    """Finish k-means on all the rows of a table on disk. That leaves their features in a working copy."""
    estimator = clustering.estimator
    if not (isinstance(table, LongTable) and find_method(clustering.method) is METHODS["kmeans"]):
        return clustering, None
    chunks = finish_exactly(estimator, space, table)
    estimator.labels_ = estimator.predict(sample.rows.features)
    means = estimator.cluster_centers_ if estimator.metric == "euclidean" else None
    return clustering._replace(labels=estimator.labels_, means=means), chunks
