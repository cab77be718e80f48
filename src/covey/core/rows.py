"""A matrix of rows, dense or sparse: reading it, checking its values, and wrapping it for the kernels.

Cosine clustering is Euclidean clustering of unit rows, whose squared distance is twice 1 - cosine.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from covey.core.product_kernels import ENCODED_AT_ONCE
from covey.core.row_kernels import LANES, DenseRows, Rows, SparseRows, sum_rows
from covey.core.sampling import scattered_rows
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import map_ranges

Matrix = Any
"""A C-ordered float32 or float64 array, or a SciPy CSR matrix of either with sorted, distinct columns."""

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_FLOAT_SET = frozenset(FLOATS)  # comparing unequal dtypes is slow
_SAFE_MAGNITUDES = (1e-30, 1e100)  # magnitudes whose squares, and those of their small differences, fit in float64
_MAX_RANGE = 1e280  # between the largest value and the typical distance, even after scaling
_ORIGIN_SAMPLE = 33
_MAX_VARIANCE_RATIO = 1e3  # to the squared interquartile range


class Survey(NamedTuple):
    rows: Rows
    spread: float


def is_plain(X: Any) -> bool:
    """Whether the kernels can take this as it is."""
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype in _FLOAT_SET and X.flags.c_contiguous and X.size > 0


def check_points(points: np.ndarray, n_features: int) -> None:
    """Call this before a kernel that measures rows against points: kernels check no bounds."""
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
    rows = sp.csr_array((stop - start, X.shape[1]), dtype=X.dtype)
    stored = slice(X.indptr[start], X.indptr[stop])
    rows.data = X.data[stored]
    rows.indices = X.indices[stored]
    rows.indptr = X.indptr[start : stop + 1] - stored.start
    return rows


def largest_magnitude(X: Matrix) -> float:
    """The largest absolute value. Raises if any is not finite."""
    values = stored_values(X)
    largest = float(max(values.max(initial=0), -values.min(initial=0)))
    if not math.isfinite(largest):
        first = int(np.argmin(np.isfinite(values).ravel()))
        row = np.searchsorted(X.indptr, first, "right") - 1 if sp.issparse(X) else first // X.shape[1]
        raise not_finite(values.flat[first], row)
    return largest


def exact_scale(X: Matrix, exponent: int = 0) -> float:
    """A power of two, which rounds nothing, that brings the largest absolute value just below 2 ** exponent."""
    return 2.0 ** min(exponent - math.frexp(largest_magnitude(X))[1], 1000)


def not_finite(values: Any, row: Any) -> ValueError:
    """The error for a row that holds these values."""
    cause = "NaN" if np.isnan(values).any() else "infinity"
    return ValueError(f"Input X contains {cause}, first in row {row} (counting from 0). Fill it or drop the row.")


def central_rows(points: np.ndarray) -> np.ndarray:
    """A few rows, sorted column by column, so that the middle one is a median that far outliers do not move."""
    return np.sort(points[scattered_rows(len(points), _ORIGIN_SAMPLE)], axis=0)


def quartile_ranges(central: np.ndarray, scale: float = 1.0) -> np.ndarray:
    """Each column's interquartile range times `scale`, from `central_rows`."""
    trim = (len(central) + 2) // 4
    return np.subtract(central[-1 - trim] * scale, central[trim] * scale, dtype=np.float64)


def robust_variance(variance: float, ranges: np.ndarray) -> float:
    """The total variance, capped by the interquartile ranges so that far outliers do not swamp it."""
    return min(variance, _MAX_VARIANCE_RATIO * float(np.square(ranges).sum()))


def median_point(points: np.ndarray) -> np.ndarray:
    sample = central_rows(points)
    return sample[len(sample) // 2]


def distinct_points(points: np.ndarray, min_count: int = 1) -> np.ndarray:
    """Drop the repeats, if `min_count` points remain. Rows near a repeated centre are all ties, which are slow."""
    with np.errstate(all="ignore"):
        hashes = np.einsum("ij,j->i", points, np.sqrt(np.arange(2.5, points.shape[1] + 2)))
    firsts = {key: at for at, key in enumerate(hashes.tolist())}
    return points[list(firsts.values())] if min_count <= len(firsts) < len(points) else points


def wrap_rows(X: Matrix, weights: np.ndarray, origin: np.ndarray | None, magnitude: float) -> Rows:
    """Wrap rows that will meet no point much larger than `magnitude`."""
    exponent = math.frexp(magnitude)[1]
    is_safe = magnitude == 0 or _SAFE_MAGNITUDES[0] < magnitude < _SAFE_MAGNITUDES[1] or X.dtype == np.float32
    scale = 1.0 if is_safe else 2.0 ** min(460 - exponent, 1000)
    filter_scale = 2.0 ** min(44 - exponent, 120 if X.dtype == np.float32 else 1000)
    padded = np.zeros(round_up(X.shape[1], ENCODED_AT_ONCE))
    if origin is not None and isinstance(X, np.ndarray):
        padded[: len(origin)] = origin
    return _wrap(X, weights, padded, scale, filter_scale)


def rewrap_rows(like: Rows, X: Matrix, weights: np.ndarray) -> Rows:
    """Wrap other rows from the same region, in the same units."""
    return _wrap(X, weights, like.origin, like.scale, like.filter_scale)


def _wrap(X: Matrix, weights: np.ndarray, origin: np.ndarray, scale: float, filter_scale: float) -> Rows:
    if isinstance(X, np.ndarray):
        return DenseRows(
            values=read_only(X),
            weights=read_only(weights),
            origin=origin,
            scale=scale,
            filter_scale=filter_scale,
            filter_shift=(origin * -filter_scale).astype(X.dtype),
        )
    return SparseRows(
        values=read_only(np.ascontiguousarray(X.data)),
        weights=read_only(weights),
        origin=origin,
        scale=scale,
        filter_scale=filter_scale,
        columns=read_only(np.ascontiguousarray(X.indices, np.int32)).view(np.uint32),
        starts=read_only(np.ascontiguousarray(X.indptr, np.int64)),
    )


def _moments(rows: Rows, shape: tuple[int, int], n_threads: int) -> tuple[np.ndarray, float, float]:
    def sum_range(start: int, stop: int) -> tuple[np.ndarray, float, float]:
        sums = aligned_zeros(1, round_up(shape[1], LANES), np.float64)
        return sums[0], *sum_rows(rows, start, stop, sums)

    parts = map_ranges(sum_range, shape[0], 2 + 0.15 * rows.values.size / shape[0], n_threads)
    sums, masses, largest = zip(*parts, strict=True)
    return sum(sums[1:], sums[0]), sum(masses), max(largest)


def survey(X: Matrix, weights: np.ndarray, centred: bool, min_magnitude: float, n_threads: int) -> Survey:
    """Check that all values are finite, and choose an origin and scales. Only extreme values take a second pass."""
    sample = central_rows(X if isinstance(X, np.ndarray) else X.data[:0, None])
    origin = sample[len(sample) // 2] if centred and len(sample) else None
    with np.errstate(all="ignore"):
        total, mass, largest = _moments(wrap_rows(X, weights, origin, 1.0), X.shape, n_threads)
        magnitude = math.sqrt(largest) + (0.0 if origin is None else float(np.abs(origin).max()))
        if not (math.isfinite(mass) and _SAFE_MAGNITUDES[0] < magnitude < _SAFE_MAGNITUDES[1]):
            magnitude = largest_magnitude(X)
        magnitude = max(magnitude, min_magnitude)
        rows = wrap_rows(X, weights, origin, magnitude)
        if rows.scale != 1:
            total, mass, _ = _moments(rows, X.shape, n_threads)

    weight = float(weights.sum())
    variance = max(mass / weight - float(np.square(total / weight).sum()), 0.0)
    if len(sample):
        ranges = quartile_ranges(sample, rows.scale)
        if rows.scale != 1 and 0 < ranges.max() < magnitude * rows.scale / _MAX_RANGE:
            raise ValueError(
                f"Input X contains {magnitude:.3g} in magnitude, over {_MAX_RANGE:.0e} times its typical spread: "
                "no float64 holds both squares. If that value stands for a missing one, fill it or drop its row."
            )
        variance = robust_variance(variance, ranges)
    return Survey(rows, variance / X.shape[1])


def _squared_norms(X: Matrix) -> np.ndarray:
    return np.einsum("ij,ij->i", X, X) if isinstance(X, np.ndarray) else X.power(2).sum(axis=1)


def _divided(X: Matrix, divisors: np.ndarray) -> Matrix:
    divisors = np.where(divisors > 0, divisors, 1)
    if isinstance(X, np.ndarray):
        return X / divisors[:, None]
    return sp.csr_array((X.data / divisors.repeat(np.diff(X.indptr)), X.indices, X.indptr), X.shape)


def unit_rows(X: Matrix) -> Matrix:
    """A copy with rows of length 1. Rows of zeros stay so."""
    with np.errstate(all="ignore"):
        squared_norms = _squared_norms(X)
    is_extreme = ~((squared_norms > 1e-30) & (squared_norms < np.inf))
    if is_extreme.any() and abs(X[is_extreme]).max() != 0:  # a square left the dtype's range
        largest_magnitude(X)
        largest = abs(X).max(axis=1)
        X = _divided(X, largest if isinstance(X, np.ndarray) else largest.toarray())
        squared_norms = _squared_norms(X)
    return _divided(X, np.sqrt(squared_norms))


def has_direction(unit: Matrix) -> np.ndarray:
    """Which unit rows are not all zeros. A row of zeros has cosine 0 with every centre."""
    return _squared_norms(unit) > 0


def centres_from(sums: np.ndarray, sizes: np.ndarray, old: np.ndarray, spherical: bool) -> np.ndarray:
    """The clusters' means, or on a sphere their directions. A cluster that has none keeps its old centre."""
    centres = old.copy()
    moves = sums.any(axis=1) if spherical else sizes > 0
    centres[moves] = unit_rows(sums[moves]) if spherical else sums[moves] / sizes[moves, None]
    return centres


class ActiveRows(NamedTuple):
    """The rows that move centres: those with a weight above zero and, under cosine, a direction."""

    X: Matrix
    weights: np.ndarray | None
    all_rows: Matrix  # `X` itself if all are active
    inactive_cost: float  # a row of zeros is as far from each centre as a right angle: a squared distance of 2


def active_rows(X: Matrix, weights: np.ndarray | None, spherical: bool) -> ActiveRows:
    """If `spherical`, the rows come back with length 1."""
    is_active = None if weights is None else weights > 0
    cost = 0.0
    if spherical:
        X = unit_rows(X)
        is_nonzero = has_direction(X)
        cost = 2.0 * float((~is_nonzero).sum() if weights is None else weights[~is_nonzero].sum())
        is_active = is_nonzero if is_active is None else is_active & is_nonzero
    if is_active is None or is_active.all():
        return ActiveRows(X=X, weights=weights, all_rows=X, inactive_cost=cost)
    largest_magnitude(X)  # a bad value is named by its row in all of X
    weights = None if weights is None else weights[is_active]
    return ActiveRows(X=X[is_active], weights=weights, all_rows=X, inactive_cost=cost)


def check_enough(n_active: int, k: int, spherical: bool, count_name: str = "n_clusters") -> None:
    if n_active < k:
        cause = "have a weight above zero" + (" and are not all zeros" if spherical else "")
        raise ValueError(f"{count_name}={k} needs as many rows, but only {n_active} {cause}.")
