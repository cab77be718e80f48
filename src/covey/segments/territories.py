"""Dividing all of a table's rows within limits, and the borders by which new rows are labelled.

A full segment charges a price, which is added to a row's squared distance. That moves its borders in, and leaves them
straight (a power diagram). Rows are weighted by their loads, or the heavy ones would be sent across the borders.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from covey.centres.prototypes import Prototypes
from covey.constrained.estimator import ConstrainedKMeans
from covey.constrained.limits import RulesNotMet, Sizes
from covey.constrained.model import assign
from covey.constrained.rules import Rules, pose
from covey.core.capacity import require_memory
from covey.evaluation.partition import cluster_sizes
from covey.jit.threads import thread_count
from covey.methods import build_estimator
from covey.segments.choice import Plan
from covey.segments.clustering import Clustering
from covey.segments.labelling import Division, Labeller, all_rows
from covey.segments.limits import Limits
from covey.segments.regions import Placement, find_regions
from covey.segments.space import Rows, Sample, Space
from covey.tables.columns.aggregates import GROUP_ROWS, safe_mean
from covey.tables.columns.preparation import row_chunks
from covey.tables.io.arrays import Header
from covey.tables.io.disk import scratch_file
from covey.tables.io.long_table import LongTable

_EXTREME_WEIGHT = 1e-3  # An extreme row counts in full against the limits, but hardly pulls a centre.


def divide_within(
    limits: Limits, plan: Plan, sample: Sample, table: pl.DataFrame | LongTable, seed: int, n_jobs: int | None
) -> Division:
    k = plan.k
    space = plan.space
    sizes = limits.sizes(k)
    n_threads = thread_count(n_jobs)
    rows = _gather(space, table)
    is_aside = rows.is_outlier.copy()
    is_aside[sample.places] = False
    # The sample's order does not depend on the file's, so nor do the segments of a table that it covers.
    order: Any = slice(None)
    if sample.n_drawn == table.height:
        order = np.r_[sample.places, np.flatnonzero(is_aside)]
    estimator = build_estimator("constrained", k, limits.parameters, random_state=seed, n_jobs=n_jobs)
    loads = np.ones(table.height) if limits.loads is None else limits.loads
    weights = loads * np.where(is_aside, _EXTREME_WEIGHT, 1)
    labels = np.empty(table.height, np.int32)
    features = rows.features[order]
    labels[order] = estimator.fit_predict(features, sample_weight=weights[order], loads=loads[order])

    centres = _plain_means(estimator.cluster_centers_, rows.features, np.where(is_aside, -1, labels), sample)
    prices = np.zeros(k)
    with suppress(RulesNotMet):  # A packing that the search found is not always found again.
        labels[order], prices = _priced_labels(features, centres, sizes._replace(loads=sizes.loads[order]), n_threads)
    is_segment = np.bincount(labels[loads > 0], minlength=k) > 0
    prototypes = _as_prototypes(centres, prices).only(is_segment)
    for chunk in row_chunks(len(labels) * (not loads.all()), space.n_features):
        labels[chunk] = np.where(loads[chunk], labels[chunk], prototypes.predict(rows.features[chunk], n_threads))

    sample = _with_every_segment(sample, space, table, labels)
    found = labels[sample.places]
    regions = find_regions(sample.rows, found, is_segment, False, centres)
    placement = Placement.empty(table.height)
    for chunk in row_chunks(table.height, space.n_features):
        placement.fill(chunk, regions.place(rows.take(chunk), labels[chunk]))
    refit = partial(_refit, sizes, sample, seed, n_threads)
    clustering = Clustering("constrained", estimator, k, found, refit=refit)
    return Division(clustering, Labeller(space, "numbers", None, prototypes, regions, n_threads), sample, placement)


def _gather(space: Space, table: pl.DataFrame | LongTable) -> Rows:
    """All rows as one matrix, without their values. That of a table on disk is a working copy on disk."""
    masks = []
    shape = table.height, space.n_features

    def parts() -> Iterator[np.ndarray]:
        for rows in all_rows(space, table):
            masks.append(rows.is_outlier)
            yield np.ascontiguousarray(rows.features, np.float64)

    if isinstance(table, LongTable):
        with scratch_file(table.scratch) as (file, path):
            file.writelines(part.data for part in parts())
        features = Header(shape, np.dtype(np.float64)).map_rows(path, 0, table.height)
    else:
        require_memory(16 * shape[0] * shape[1], f"Keeping limits over {shape[0]:,} rows", "Use fewer columns.")
        features = np.concatenate(list(parts()))
    return Rows(np.empty((table.height, 0)), features, np.concatenate(masks))


def _plain_means(fitted: np.ndarray, features: np.ndarray, labels: np.ndarray, sample: Sample) -> np.ndarray:
    """Means without weights, and rounded for a few rows: the fitted centre may be little more than one heavy row."""
    sums = np.zeros((len(fitted) + 1, fitted.shape[1]))
    for chunk in row_chunks(*features.shape):
        np.add.at(sums, labels[chunk], features[chunk])
    counts = cluster_sizes(labels, len(fitted))
    means = sums[:-1] / np.maximum(counts, 1)[:, None]
    for label in np.flatnonzero(counts < GROUP_ROWS):
        means[label] = safe_mean(fitted[label, None], sample.rows.features)
    return means


def _priced_labels(X: np.ndarray, centres: np.ndarray, sizes: Sizes, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
    """The prices are in the unit of a squared distance."""
    labels, prices = assign(pose(X, sizes.loads if sizes.loads.any() else None, Rules(sizes)), centres, n_threads)
    return labels, prices * sizes.loads.max()


def _as_prototypes(centres: np.ndarray, prices: np.ndarray) -> Prototypes:
    """A centre that is lifted out of the rows' space by the root of its price is that much farther from every row."""
    k, d = centres.shape
    return Prototypes(
        np.c_[centres, np.sqrt(prices - prices.min())], np.arange(k), np.full(k, np.inf), np.eye(d, d + 1)
    )


def _with_every_segment(sample: Sample, space: Space, table: pl.DataFrame | LongTable, labels: np.ndarray) -> Sample:
    """Segments are described by the sample, which may have missed one that is tiny or all extreme."""
    missed = np.setdiff1d(np.flatnonzero(np.bincount(labels)), labels[sample.places])
    if not len(missed):
        return sample
    places = np.concatenate([np.flatnonzero(labels == label)[: 4 * GROUP_ROWS] for label in missed])
    more = table[places]
    return sample._replace(
        table=pl.concat([sample.table, more], how="vertical_relaxed"),
        places=np.r_[sample.places, places],
        rows=Rows(*map(np.concatenate, zip(sample.rows, space.rows_of(more), strict=True))),
    )


def _refit(sizes: Sizes, sample: Sample, seed: int, n_threads: int, chosen: np.ndarray) -> np.ndarray:
    """Cluster some of the sample within limits in proportion, which are one row wider so that they can be met."""
    loads = sizes.loads[sample.places[chosen]]
    lower, upper = (limit * loads.sum() / max(sizes.loads.sum(), 1) for limit in sizes.limits)
    model = ConstrainedKMeans(len(lower), random_state=seed, n_jobs=n_threads)
    if not loads.any():
        return model.fit_predict(sample.rows.features[chosen])
    model.set_params(size_min=np.maximum(lower - loads.max(), 0), size_max=upper + loads.max())
    return model.fit_predict(sample.rows.features[chosen], sample_weight=loads)
