"""Silhouettes (Rousseeuw, 1987): how much nearer each row is to its own cluster than to the next."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from covey.core.rows import Matrix, has_direction, read_only, unit_rows, wrap_rows
from covey.core.tile import PANEL, QUAD, TILE
from covey.distances.blocks import without_empty_columns
from covey.distances.kernels import SPARSE_TILE
from covey.distances.metric import Metric
from covey.evaluation.kernels import EUCLIDEAN, MANHATTAN, silhouette_terms, sparse_silhouette_terms
from covey.evaluation.partition import Partition, rescaled
from covey.jit.machine import aligned_zeros
from covey.jit.threads import map_in_threads, map_ranges

_BLOCK_VALUES = 2**21  # distances or sums that a thread holds at once


def silhouettes(X: Matrix, partition: Partition, metric: Metric, n_threads: int) -> np.ndarray:
    """Each row's silhouette, by the quickest route for the metric. X holds its points, or precomputed distances."""
    name = None if metric.params else metric.name
    if name in ("cosine", "pearson"):
        return cosine_silhouettes(X, partition)
    if name in ("euclidean", "manhattan") and not metric.is_sparse:
        return tiled_silhouettes(X, partition, EUCLIDEAN if name == "euclidean" else MANHATTAN, n_threads)
    if name == "euclidean":
        return sparse_silhouettes(X, partition, n_threads)

    def sums(rows: slice) -> np.ndarray:
        if metric.is_precomputed:
            return partition.sums(X[rows].T.astype(float) if sp.issparse(X) else X[:, rows].astype(float, order="C"))
        block = metric.between(X, X[rows])
        np.fill_diagonal(block[rows], 0)
        return partition.sums(block)

    return _from_sums(sums, partition, len(partition.labels), metric.usable_threads(n_threads))


def _from_terms(inside: np.ndarray, nearest: np.ndarray, partition: Partition) -> np.ndarray:
    """A row that is alone in its cluster, or no distance from both clusters, scores 0."""
    others = partition.sizes[partition.labels] - partition.weights
    own = np.divide(inside, others, out=nearest.astype(np.float64), where=others > 0)
    larger = np.maximum(own, nearest)
    return np.divide(nearest - own, larger, out=np.zeros(len(own)), where=larger > 0)


def tiled_silhouettes(X: np.ndarray, partition: Partition, metric: int, n_threads: int) -> np.ndarray:
    """For dense rows and the metric EUCLIDEAN or MANHATTAN. No distance is stored."""
    padded = -(-partition.counts // PANEL) * PANEL
    bounds = np.r_[0, padded.cumsum()]
    order = np.argsort(partition.labels, kind="stable")
    positions = np.empty(len(X), np.intp)
    ends = partition.counts.cumsum()
    positions[order] = np.arange(len(X)) + (bounds[:-1] - (ends - partition.counts)).repeat(partition.counts)
    indices = order[ends - 1].repeat(padded)
    weights = np.zeros(bounds[-1])
    indices[positions] = np.arange(len(X))
    weights[positions] = partition.weights
    points = read_only(rescaled(X)[indices])
    n, d = points.shape
    labels = partition.labels[indices].astype(np.float64)
    norms = np.einsum("ij,ij->i", points, points)
    sizes = partition.sizes
    no_shift = np.zeros(d + QUAD)
    terms = np.empty((2, n))

    def fill(start: int, stop: int) -> None:
        tiles = aligned_zeros(2 * (d + QUAD), TILE, np.float64).reshape(2, -1, TILE)
        silhouette_terms(points, norms, weights, bounds, sizes, labels, metric, no_shift, tiles, start, stop, terms)

    map_ranges(fill, n, n * (0.8 + 0.03 * d), n_threads)
    return _from_terms(terms[0, positions], terms[1, positions], partition)


def sparse_silhouettes(X: Matrix, partition: Partition, n_threads: int) -> np.ndarray:
    """For sparse rows and Euclidean distances."""
    order = np.argsort(partition.labels, kind="stable")
    (X,) = without_empty_columns(rescaled(X)[order])
    rows: Any = wrap_rows(X, partition.weights[order], None, 1.0)
    bounds = np.r_[0, partition.counts.cumsum()]
    labels = partition.labels[order].astype(np.float64)
    norms = X.power(2).sum(axis=1)
    terms = np.empty((2, len(order)))

    def fill(start: int, stop: int) -> None:
        tile = aligned_zeros(X.shape[1], SPARSE_TILE, np.float64)
        sparse_silhouette_terms(rows, norms, bounds, partition.sizes, labels, tile, start, stop, terms)

    map_ranges(fill, len(order), len(order) + 0.1 * X.nnz, n_threads)
    inside, nearest = terms[:, order.argsort()]
    return _from_terms(inside, nearest, partition)


def _from_sums(sums: Callable[[slice], np.ndarray], partition: Partition, width: int, n_threads: int) -> np.ndarray:
    """`sums(rows)` has a line for each cluster, with its summed distance to each of those rows."""
    n = len(partition.labels)
    size = max(1, _BLOCK_VALUES // width)
    inside, nearest = np.empty((2, n))

    def fill(start: int) -> None:
        rows = slice(start, min(start + size, n))
        totals = sums(rows)
        own = (partition.labels[rows], np.arange(rows.stop - start))
        means = totals / partition.sizes[:, None]
        means[own] = np.inf
        inside[rows] = totals[own]
        nearest[rows] = means.min(axis=0)

    map_in_threads(fill, range(0, n, size), n_threads)
    return _from_terms(inside, nearest, partition)


def stored_silhouettes(distances: np.ndarray, partition: Partition) -> np.ndarray:
    """For a symmetric matrix of distances."""
    sums = partition.sums(distances)
    return _from_sums(lambda rows: sums[:, rows], partition, partition.k, 1)


def cosine_silhouettes(X: Matrix, partition: Partition) -> np.ndarray:
    """1 - cosine is linear in each unit row, so a cluster's sum of rows stands for all of them: no pairs are needed."""
    unit = unit_rows(X.astype(np.float64))
    totals = partition.sums(unit).T
    is_zero = ~has_direction(unit)
    rounding = 8 * np.finfo(float).eps * partition.sizes[:, None]

    def sums(rows: slice) -> np.ndarray:
        block = partition.sizes[:, None] - (unit[rows] @ totals).T
        block[partition.labels[rows], np.arange(block.shape[1])] -= is_zero[rows] * partition.weights[rows]
        return np.where(block > rounding, block, 0)

    return _from_sums(sums, partition, partition.k, 1)
