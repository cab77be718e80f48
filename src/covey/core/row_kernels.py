"""Dense and sparse rows as kernels take them, and exact float64 arithmetic on one row.

Faster arithmetic, in float32 or 16-bit integers, is only a filter. Where it cannot tell two distances apart, this does.
"""

from typing import NamedTuple

import numpy as np

from covey.jit import simd
from covey.jit.compiler import by_type, helper, kernel
from covey.jit.machine import as_index, prefetch

LANES = 8  # the same on every processor, so that exact sums round alike
TRUSTED_SHARE = 1e-6  # a difference this much smaller than its terms has lost too many digits
FLOAT32_ERROR = 2.0**-24
UNDERFLOW = 2.0**-50  # a filter distance below this may have lost digits to underflow


class DenseRows(NamedTuple):
    """A C-ordered matrix. Both scales are powers of two, so they round nothing."""

    values: np.ndarray
    weights: np.ndarray
    origin: np.ndarray  # a central point, padded with zeros: sums are kept relative to it
    scale: float  # keeps float64 squares in range; 1 for all but extreme data
    filter_scale: float  # keeps float32 squares in range
    filter_shift: np.ndarray  # -origin * filter_scale, in the dtype of the values


class SparseRows(NamedTuple):
    """A CSR matrix with sorted, distinct columns in each row. Its origin is zero."""

    values: np.ndarray
    weights: np.ndarray
    origin: np.ndarray
    scale: float
    filter_scale: float
    columns: np.ndarray
    starts: np.ndarray


Rows = DenseRows | SparseRows


def _dense_squared_distance(rows: DenseRows, i: int, points: np.ndarray, j: int, squared_norm: float) -> float:
    total = simd.splat(0, np.float64, LANES)
    for f in range(0, points.shape[1], LANES):
        row = simd.convert(simd.load_clipped(rows.values, (i, f), LANES), np.float64)
        point = simd.convert(simd.load_clipped(points, (j, f), LANES), np.float64)
        difference = simd.fma(point, -rows.scale, row * rows.scale)
        total = simd.fma(difference, difference, total)
    return simd.sum_of(total)


def _sparse_squared_distance(rows: SparseRows, i: int, points: np.ndarray, j: int, squared_norm: float) -> float:
    inside = covered = 0.0
    for at in range(rows.starts[i], rows.starts[i + 1]):
        coordinate = points[j, rows.columns[at]] * rows.scale
        difference = rows.values[at] * rows.scale - coordinate
        inside += difference * difference
        covered += coordinate * coordinate
    outside = squared_norm - covered
    if inside + outside < TRUSTED_SHARE * squared_norm:
        outside = 0.0
        at = rows.starts[i]
        for f in range(points.shape[1]):
            if at < rows.starts[i + 1] and rows.columns[at] == f:
                at += 1
            else:
                coordinate = points[j, f] * rows.scale
                outside += coordinate * coordinate
    return inside + outside


squared_distance = by_type({DenseRows: _dense_squared_distance, SparseRows: _sparse_squared_distance}, inline=True)
"""From row `i` to `points[j]`, times `scale` squared. Only sparse rows need the point's scaled `squared_norm`."""


def _dense_add(rows: DenseRows, i: int, weight: float, sums: np.ndarray, j: int) -> float:
    total = simd.splat(0, np.float64, LANES)
    for f in range(0, rows.values.shape[1], LANES):
        row = simd.convert(simd.load_clipped(rows.values, (i, f), LANES), np.float64)
        row = simd.fma(simd.load(rows.origin, f, LANES), -rows.scale, row * rows.scale)
        simd.store(sums, (j, f), simd.fma(row, weight, simd.load(sums, (j, f), LANES)))
        total = simd.fma(row, row, total)
    return simd.sum_of(total)


def _sparse_add(rows: SparseRows, i: int, weight: float, sums: np.ndarray, j: int) -> float:
    total = 0.0
    for at in range(rows.starts[i], rows.starts[i + 1]):
        value = rows.values[at] * rows.scale
        sums[j, rows.columns[at]] += weight * value
        total += value * value
    return total


add_row = by_type({DenseRows: _dense_add, SparseRows: _sparse_add}, inline=True)
"""Add row `i`, scaled and relative to the origin, to `sums[j]`, and return its squared norm."""


def _dense_products(rows: DenseRows, i: int, sums: np.ndarray, a: int, b: int) -> tuple[float, float, float]:
    own = with_a = with_b = simd.splat(0, np.float64, LANES)
    for f in range(0, rows.values.shape[1], LANES):
        row = simd.convert(simd.load_clipped(rows.values, (i, f), LANES), np.float64)
        row = simd.fma(simd.load(rows.origin, f, LANES), -rows.scale, row * rows.scale)
        own = simd.fma(row, row, own)
        with_a = simd.fma(row, simd.load(sums, (a, f), LANES), with_a)
        with_b = simd.fma(row, simd.load(sums, (b, f), LANES), with_b)
    return simd.sum_of(own), simd.sum_of(with_a), simd.sum_of(with_b)


def _sparse_products(rows: SparseRows, i: int, sums: np.ndarray, a: int, b: int) -> tuple[float, float, float]:
    own = with_a = with_b = 0.0
    for at in range(rows.starts[i], rows.starts[i + 1]):
        value = rows.values[at] * rows.scale
        own += value * value
        with_a += value * sums[a, rows.columns[at]]
        with_b += value * sums[b, rows.columns[at]]
    return own, with_a, with_b


row_products = by_type({DenseRows: _dense_products, SparseRows: _sparse_products}, inline=True)
"""The products of row `i`, as `add_row` sees it, with itself, `sums[a]` and `sums[b]`."""


def _prefetch_dense(rows: DenseRows, i: int) -> None:
    prefetch(rows.values, (i, 0))
    prefetch(rows.values, (i, min(rows.values.shape[1] - 1, 16)))


def _prefetch_sparse(rows: SparseRows, i: int) -> None:
    prefetch(rows.starts, i)


prefetch_row = by_type({DenseRows: _prefetch_dense, SparseRows: _prefetch_sparse}, inline=True)


@helper
def squared_norm_of(points: np.ndarray, j: int, scale: float) -> float:
    total = simd.splat(0, np.float64, LANES)
    for f in range(0, points.shape[1], LANES):
        point = simd.convert(simd.load_clipped(points, (j, f), LANES), np.float64) * scale
        total = simd.fma(point, point, total)
    return simd.sum_of(total)


@kernel
def sum_rows(rows: Rows, start: int, stop: int, sums: np.ndarray) -> tuple[float, float]:
    """Add the rows to `sums[0]`. Return their weighted squared norms, NaN if any value is, and the largest norm."""
    mass = largest = 0.0
    for i in range(start, stop):
        squared_norm = add_row(rows, i, rows.weights[i], sums, as_index(0))
        mass += rows.weights[i] * squared_norm
        largest = max(largest, squared_norm)
    return mass, largest
