"""Giving rows their segments: by the fitted method if it holds only sums, and otherwise by prototypes."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from covey.methods import find_method
from covey.segments.clustering import Clustering, segment_clusters
from covey.segments.passes import all_rows, rows_in_chunks
from covey.segments.prototypes import Placement, Prototypes, Regions, find_regions, fit_prototypes
from covey.segments.space import Rows, Sample, Space
from covey.tables.columns.aggregates import GROUP_ROWS
from covey.tables.io.long_table import LongTable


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
        else:
            whole = self.label(chunks or all_rows(self.space, table), table.height)
        whole.fill(sample.places, self.regions.place(sample.rows, found))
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
    if method.summarises and np.bincount(found, minlength=len(is_segment)).min() >= GROUP_ROWS:
        return Labeller(space, method.takes, estimator, None, regions, n_threads), found

    centres = estimator.cluster_centers_ if method.has_centres else None
    prototypes = fit_prototypes(rows.features, found, centres, has_noise, n_threads)
    found = prototypes.predict(rows.features, n_threads)
    is_segment = np.isin(np.arange(len(is_segment)), found)
    prototypes = Prototypes(*(each[is_segment[prototypes.labels]] for each in prototypes))
    regions = find_regions(rows, found, is_segment, has_noise)
    return Labeller(space, method.takes, None, prototypes, regions, n_threads), found
