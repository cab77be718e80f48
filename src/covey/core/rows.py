"""Wrapping a matrix for the kernels: its origin, the scales that keep squares in range, and its spread."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from covey.core.product_kernels import ENCODED_AT_ONCE
from covey.core.row_kernels import LANES, DenseRows, Rows, SparseRows
from covey.core.scan_kernels import sum_rows
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import map_ranges

Matrix = Any
"""A C-ordered float32 or float64 array, or a SciPy CSR matrix of either with sorted, distinct columns."""

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_FLOAT_SET = frozenset(FLOATS)  # comparing unequal dtypes is slow
_ORDINARY = (1e-30, 1e100)  # magnitudes whose squares, and those of their small differences, fit in float64
_WIDEST_RANGE = 1e280  # between the largest value and the typical distance, even after scaling
_ORIGIN_SAMPLE = 33
_OUTLIER_VARIANCE = 1e3  # times that of the central rows


class Survey(NamedTuple):
    rows: Rows
    spread: float


def is_plain(X: Any) -> bool:
    """Whether the kernels can take this as it is."""
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype in _FLOAT_SET and X.flags.c_contiguous and X.size > 0


def check_points(points: np.ndarray, n_features: int) -> None:
    """At the door of each kernel that measures rows against some points, since none checks its bounds."""
    if points.ndim != 2 or points.shape[1] != n_features or not len(points):
        raise ValueError(f"Rows of {n_features} features cannot be measured against points of shape {points.shape}.")


def as_floats(X: np.ndarray, n_threads: int) -> np.ndarray:
    """A C-ordered copy, in float64 unless it is float32."""
    copy = np.empty(X.shape, X.dtype if X.dtype in _FLOAT_SET else np.float64)
    map_ranges(lambda start, stop: np.copyto(copy[start:stop], X[start:stop]), len(X), 1 + X.shape[1] / 2, n_threads)
    return copy


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that kernels cannot write to. Memory maps and frames give such arrays, so all inputs share one type."""
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view


def stored_values(X: Matrix) -> np.ndarray:
    return X if isinstance(X, np.ndarray) else X.data


def fetch_rows(X: Matrix, indices: np.ndarray | slice) -> np.ndarray:
    """These rows, dense."""
    if isinstance(X, np.ndarray):
        return X[indices]
    starts, stops = X.indptr[:-1][indices], X.indptr[1:][indices]  # SciPy's own indexing takes longer than a small pass
    lengths = stops - starts
    stored = np.arange(lengths.sum()) + (stops - lengths.cumsum()).repeat(lengths)
    rows = np.zeros((len(starts), X.shape[1]), X.dtype)
    rows[np.arange(len(starts)).repeat(lengths), X.indices[stored]] = X.data[stored]
    return rows


def row_range(X: Matrix, start: int, stop: int) -> Matrix:
    """These rows, without the copy that slicing a sparse matrix makes."""
    if isinstance(X, np.ndarray):
        return X[start:stop]
    rows, stored = sp.csr_array((stop - start, X.shape[1]), dtype=X.dtype), slice(X.indptr[start], X.indptr[stop])
    rows.data, rows.indices, rows.indptr = X.data[stored], X.indices[stored], X.indptr[start : stop + 1] - stored.start
    return rows


def largest_magnitude(X: Matrix) -> float:
    """The largest absolute value. Raises if any is not finite."""
    values = stored_values(X)
    largest = float(max(values.max(initial=0), -values.min(initial=0)))
    if not math.isfinite(largest):
        first = int(np.argmin(np.isfinite(values).ravel()))
        row = np.searchsorted(X.indptr, first, "right") - 1 if sp.issparse(X) else first // X.shape[1]
        cause = "NaN" if np.isnan(values.flat[first]) else "infinity"
        raise ValueError(f"Input X contains {cause}, first in row {row} (counting from 0). Fill it or drop the row.")
    return largest


@functools.lru_cache(16)
def _scattered_shares(size: int) -> np.ndarray:
    return (np.arange(size) + np.random.default_rng(0).random(size)) / size


def scattered_rows(n_rows: int, size: int) -> np.ndarray | slice:
    """A random row from each of `size` equal stretches, or all rows if they are no more. The same ones every time.

    Every n-th row would be one kind of row wherever the kinds take turns.
    """
    return slice(None) if n_rows <= size else (_scattered_shares(size) * n_rows).astype(np.intp)


def central_rows(points: np.ndarray) -> np.ndarray:
    """A few rows, sorted column by column, so that the middle one is a median that far outliers do not move."""
    return np.sort(points[scattered_rows(len(points), _ORIGIN_SAMPLE)], axis=0)


def median_point(points: np.ndarray) -> np.ndarray:
    sample = central_rows(points)
    return sample[len(sample) // 2]


def distinct_points(points: np.ndarray, least: int = 1) -> np.ndarray:
    """Drop the repeats, if `least` points remain. Every row near a repeated centre is a close call, and so is slow."""
    with np.errstate(all="ignore"):
        marks = np.einsum("ij,j->i", points, np.sqrt(np.arange(2.5, points.shape[1] + 2)))
    firsts = {mark: at for at, mark in enumerate(marks.tolist())}
    return points[list(firsts.values())] if least <= len(firsts) < len(points) else points


def wrap_rows(X: Matrix, weights: np.ndarray, origin: np.ndarray | None, magnitude: float) -> Rows:
    """Wrap rows that will meet no point much larger than `magnitude`."""
    exponent = math.frexp(magnitude)[1]
    ordinary = magnitude == 0 or _ORDINARY[0] < magnitude < _ORDINARY[1] or X.dtype == np.float32
    scale = 1.0 if ordinary else 2.0 ** min(460 - exponent, 1000)
    filter_scale = 2.0 ** min(44 - exponent, 120 if X.dtype == np.float32 else 1000)
    padded = np.zeros(round_up(X.shape[1], ENCODED_AT_ONCE))
    if origin is not None and isinstance(X, np.ndarray):
        padded[: len(origin)] = origin
    return _wrap(X, weights, padded, scale, filter_scale)


def rewrap_rows(like: Rows, X: Matrix, weights: np.ndarray) -> Rows:
    """Wrap other rows from the same region, in the same units."""
    return _wrap(X, weights, like.origin, like.scale, like.filter_scale)


def _wrap(X: Matrix, weights: np.ndarray, origin: np.ndarray, scale: float, filter_scale: float) -> Rows:
    frame = read_only(weights), origin, scale, filter_scale
    if isinstance(X, np.ndarray):
        return DenseRows(read_only(X), *frame, (origin * -filter_scale).astype(X.dtype))
    columns, starts = X.indices.astype(np.int32, copy=False), X.indptr.astype(np.int64, copy=False)
    values, columns, starts = (read_only(np.ascontiguousarray(array)) for array in (X.data, columns, starts))
    return SparseRows(values, *frame, columns.view(np.uint32), starts)


def _moments(rows: Rows, shape: tuple[int, int], n_threads: int) -> tuple[np.ndarray, float, float]:
    def sum_range(start: int, stop: int) -> tuple[np.ndarray, float, float]:
        sums = aligned_zeros(1, round_up(shape[1], LANES), np.float64)
        return sums[0], *sum_rows(rows, start, stop, sums)

    parts = map_ranges(sum_range, shape[0], 2 + 0.15 * rows.values.size / shape[0], n_threads)
    sums, masses, largest = zip(*parts, strict=True)
    return sum(sums[1:], sums[0]), sum(masses), max(largest)


def survey(X: Matrix, weights: np.ndarray, centred: bool, least_magnitude: float, n_threads: int) -> Survey:
    """Check that all values are finite and find their frame, in one pass unless their magnitude is extreme."""
    sample = central_rows(X if isinstance(X, np.ndarray) else X.data[:0, None])
    origin = sample[len(sample) // 2] if centred and len(sample) else None
    with np.errstate(all="ignore"):
        total, mass, largest = _moments(wrap_rows(X, weights, origin, 1.0), X.shape, n_threads)
        magnitude = math.sqrt(largest) + (0.0 if origin is None else float(np.abs(origin).max()))
        if not (math.isfinite(mass) and _ORDINARY[0] < magnitude < _ORDINARY[1]):
            magnitude = largest_magnitude(X)
        magnitude = max(magnitude, least_magnitude)
        rows = wrap_rows(X, weights, origin, magnitude)
        if rows.scale != 1:
            total, mass, _ = _moments(rows, X.shape, n_threads)

    weight = float(weights.sum())
    variance = max(mass / weight - float(np.square(total / weight).sum()), 0.0)
    if len(sample):
        trim = (len(sample) + 2) // 4
        ranges = np.subtract(sample[-1 - trim] * rows.scale, sample[trim] * rows.scale, dtype=np.float64)
        if rows.scale != 1 and 0 < ranges.max() < magnitude * rows.scale / _WIDEST_RANGE:
            raise ValueError(
                f"Input X contains {magnitude:.3g} in magnitude, over {_WIDEST_RANGE:.0e} times its typical spread: "
                "no float64 holds both squares. If that value stands for a missing one, fill it or drop its row."
            )
        variance = min(variance, _OUTLIER_VARIANCE * float(np.square(ranges).sum()))
    return Survey(rows, variance / X.shape[1])
