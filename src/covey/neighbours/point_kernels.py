"""Points as the searches read them: rounding them to codes, and measuring listed rows exactly."""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.core.tile import HAS_PAIRED_PRODUCT
from covey.jit import simd
from covey.jit.compiler import by_type, inlined, kernel
from covey.jit.machine import as_index, itemsize, prefetch

AT_ONCE = 16  # features
NO_LABEL = -1
MAX_NORM = 1e15  # of a code, in the frame's units: float32 holds the square of much more
FACTS = np.dtype([("squared_norm", "f4"), ("unit", "f4"), ("total", "i4"), ("label", "i4")])


class DensePoints(NamedTuple):
    """Point i is row i times its factor."""

    values: np.ndarray
    factors: np.ndarray  # for each row, or one for all


class SparsePoints(NamedTuple):
    """The same for a CSR matrix."""

    values: np.ndarray
    factors: np.ndarray
    columns: np.ndarray
    starts: np.ndarray


class Frame(NamedTuple):
    """Codes stand for ``(point - origin) * scale``, which is about 1 in a typical point's largest feature."""

    origin: np.ndarray  # padded with zeros to a multiple of AT_ONCE
    scale: float


class Codes(NamedTuple):
    """Points rounded to whole multiples of a unit, which is their own. A norm of NaN keeps a point out of all lists."""

    words: np.ndarray  # the tile kernel's WORD
    facts: np.ndarray  # FACTS: `total` is the sum of a code's bytes, and a query skips the targets that share its label
    are_bytes: bool

    def part(self, picks: Any) -> "Codes":
        return Codes(self.words[picks], self.facts[picks], self.are_bytes)


@inlined
def _factor(points: Any, i: int) -> float:
    return points.factors[as_index(min(i, len(points.factors) - 1))]


@inlined
def _features(points: DensePoints, i: int, f: int, factor: float) -> Any:
    return simd.convert(simd.load_clipped(points.values, (i, f), AT_ONCE), np.float64) * factor


@inlined
def _fetch_dense(points: DensePoints, i: int) -> None:
    for f in range(0, min(points.values.shape[1], 512 // itemsize(points.values)), 64 // itemsize(points.values)):
        prefetch(points.values, (i, f))


@kernel
def encode_means(
    points: DensePoints, frame: Frame, rows: np.ndarray, starts: np.ndarray, levels: float, line: np.ndarray, out: Codes
) -> None:
    """Encode the mean of each run of `rows`. Its greatest byte, or else its norm, becomes `levels` units."""
    d = points.values.shape[1]
    zeros = simd.splat(0, np.float64, AT_ONCE)
    octets, halves = out.words.view(np.int8), out.words.view(np.int16)
    for code in range(len(out.words)):
        start, stop = starts[code], starts[code + 1]
        squares = greatest = zeros
        for at in range(start, stop):
            i = as_index(rows[as_index(at)])
            _fetch_dense(points, as_index(rows[as_index(min(at + 4, len(rows) - 1))]))
            factor = _factor(points, i)
            share = frame.scale / (stop - start)
            squares = greatest = zeros
            for f in range(0, d, AT_ONCE):
                centred = _features(points, i, f, factor) - simd.load(frame.origin, f, AT_ONCE)
                mean = simd.fma(centred, share, zeros if at == start else simd.load(line, f, AT_ONCE))
                simd.store(line, f, mean)
                squares = simd.fma(mean, mean, squares)
                greatest = simd.maximum(simd.absolute(mean), greatest)
        norm = math.sqrt(simd.sum_of(squares))
        facts = out.facts[code]
        if start == stop or not norm < MAX_NORM:
            facts.squared_norm = np.nan
            continue
        extent = -simd.least_of(zeros - greatest) if out.are_bytes else norm
        facts.unit = max(extent, 1 / MAX_NORM) / levels if HAS_PAIRED_PRODUCT else 1
        unit = np.float64(facts.unit)
        squares = total = zeros
        for f in range(0, d, AT_ONCE):
            rounded = simd.load(line, f, AT_ONCE) * (1 / unit)
            if not HAS_PAIRED_PRODUCT:
                simd.store_clipped(out.words, (code, f), simd.convert(rounded, np.float32))
            elif out.are_bytes:
                rounded = simd.rint(rounded)
                total = total + rounded
                simd.store_clipped(octets, (code, f), simd.convert(rounded, np.int8))
            else:
                rounded = simd.rint(rounded)
                simd.store_clipped(halves, (code, f), simd.convert(rounded, np.int16))
            squares = simd.fma(rounded, rounded, squares)
        facts.squared_norm = simd.sum_of(squares) * unit * unit
        facts.total = simd.sum_of(total)


def _dense_square(queries: DensePoints, i: int, points: DensePoints, j: int) -> float:
    own, other = _factor(queries, i), _factor(points, j)
    total = simd.splat(0, np.float64, AT_ONCE)
    for f in range(0, points.values.shape[1], AT_ONCE):
        difference = _features(queries, i, f, own) - _features(points, j, f, other)
        total = simd.fma(difference, difference, total)
    return simd.sum_of(total)


def _sparse_square(queries: SparsePoints, i: int, points: SparsePoints, j: int) -> float:
    own, other = _factor(queries, i), _factor(points, j)
    a, a_stop = as_index(queries.starts[i]), queries.starts[i + 1]
    b, b_stop = as_index(points.starts[j]), points.starts[j + 1]
    total = 0.0
    while a < a_stop and b < b_stop:
        takes_a = queries.columns[a] <= points.columns[b]
        takes_b = points.columns[b] <= queries.columns[a]
        total += (queries.values[a] * own * takes_a - points.values[b] * other * takes_b) ** 2
        a += takes_a
        b += takes_b
    for at in range(a, a_stop):
        total += (queries.values[at] * own) ** 2
    for at in range(b, b_stop):
        total += (points.values[at] * other) ** 2
    return total


_square = by_type({DensePoints: _dense_square, SparsePoints: _sparse_square}, inline=True)
_fetch = by_type({DensePoints: lambda points, i: _fetch_dense(points, i), SparsePoints: lambda points, i: None}, True)


@kernel
def measure_listed(
    queries: Any,
    picks: np.ndarray,
    points: Any,
    listed: np.ndarray,
    places: np.ndarray,
    lengths: np.ndarray,
    rows: np.ndarray,
) -> None:
    """For each of `queries[picks]`, put the nearest of its `listed` points in order at its place in the last two.

    A negative number lists no point. Where too few are listed, the rest are -1 and infinitely far.
    """
    k = lengths.shape[1]
    for at in range(len(picks)):
        i, place = as_index(picks[at]), as_index(places[at])
        for slot in range(k):
            lengths[place, slot], rows[place, slot] = np.inf, -1
        for column in range(listed.shape[1]):
            _fetch(points, as_index(max(listed[min(at + 1, len(picks) - 1), column], 0)))
            j = listed[at, column]
            if j < 0:
                continue
            length = math.sqrt(_square(queries, i, points, as_index(j)))
            slot = min(column, k)
            while slot and (length, j) < (lengths[place, as_index(slot - 1)], rows[place, as_index(slot - 1)]):
                if slot < k:
                    lengths[place, slot], rows[place, slot] = lengths[place, slot - 1], rows[place, slot - 1]
                slot -= 1
            if slot < k:
                lengths[place, as_index(slot)], rows[place, as_index(slot)] = length, j
