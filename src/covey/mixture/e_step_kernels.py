"""One pass of a Gaussian mixture over rows: each component's share of each row, and the sums that re-estimate it.

Rows lie in the vector lanes. Every difference is taken from the component's own mean before anything is squared, so
float32 loses nothing to an offset. Logarithms are to base 2.
"""

from typing import Any, NamedTuple

import numpy as np

from covey.core.tile import QUAD, TILE, pack_tile
from covey.jit import simd
from covey.jit.compiler import helper, inlined, kernel
from covey.jit.exponential import LN_2, exp2, log2
from covey.jit.machine import as_index, itemsize

MOST_NARROW_FEATURES = 12  # with more, summing only the rows that count beats summing all of them
_CACHED_FEATURES = 64


class Components(NamedTuple):
    """A mixture in the dtype of the rows. Features are padded with zeros."""

    anchors: np.ndarray  # (k, features): the means, rounded
    factors: np.ndarray  # (k, features or 1, features): they whiten a difference; lower triangles, or diagonals
    remainders: np.ndarray  # (k, features): what the anchors' rounding left out, whitened
    heights: np.ndarray  # (k,): the weighted log density at the mean


class Workspace(NamedTuple):
    """One thread's memory, in the dtype of the rows."""

    no_shift: np.ndarray
    tiles: np.ndarray  # (tiles, features, TILE): a block of rows, or one tile of it if they are wide
    shares: np.ndarray  # (k, block)
    differences: np.ndarray  # (any, block or features, TILE)
    weighted: np.ndarray  # as differences, times their shares
    picks: np.ndarray  # (block,) uint32


class Verdicts(NamedTuple):
    """For each row. An empty array is not wanted."""

    labels: np.ndarray
    log_densities: np.ndarray
    shares: np.ndarray


@inlined
def _combine(lines: np.ndarray, factors: np.ndarray, first: int, count: int) -> tuple[Any, Any, Any, Any]:
    """The first `count` lines, summed with each of four rows of factors."""
    a = b = c = d = simd.splat(0, lines.dtype, TILE)
    first = as_index(first)
    for at in range(count):
        line = simd.load(lines, (at, 0), TILE)
        a, b = simd.fma(line, factors[first, at], a), simd.fma(line, factors[first + 1, at], b)
        c, d = simd.fma(line, factors[first + 2, at], c), simd.fma(line, factors[first + 3, at], d)
    return a, b, c, d


@helper
def _score_full(tile: np.ndarray, d: int, parts: Components, lines: np.ndarray, scores: np.ndarray, place: int) -> None:
    """Store the rows' squared, whitened distances."""
    for j in range(len(scores)):
        for f in range(d):
            simd.store(lines, (f, 0), simd.load(tile, (f, 0), TILE) - parts.anchors[j, f])
        total = simd.splat(0, tile.dtype, TILE)
        for first in range(0, d, QUAD):
            whitened = _combine(lines, parts.factors[j], first, min(first + QUAD, d))
            for at in range(QUAD):
                line = whitened[at] - parts.remainders[j, as_index(first + at)]
                total = simd.fma(line, line, total)
        simd.store(scores, (j, place), total)


@inlined
def _add_square(tile: np.ndarray, parts: Components, j: int, f: int, total: Any) -> Any:
    f = as_index(f)
    line = simd.fma(
        simd.load(tile, (f, 0), TILE) - parts.anchors[j, f], parts.factors[j, 0, f], -parts.remainders[j, f]
    )
    return simd.fma(line, line, total)


@helper
def _score_diagonal(tile: np.ndarray, d: int, parts: Components, scores: np.ndarray, place: int) -> None:
    zero = simd.splat(0, tile.dtype, TILE)
    for first in range(0, d, _CACHED_FEATURES):
        for j in range(len(scores)):
            even, odd = simd.load(scores, (j, place), TILE) if first else zero, zero
            for f in range(first, min(first + _CACHED_FEATURES, d), 2):
                even, odd = _add_square(tile, parts, j, f, even), _add_square(tile, parts, j, f + 1, odd)
            simd.store(scores, (j, place), even + odd)


@helper
def _normalise(
    heights: np.ndarray, shares: np.ndarray, place: int, weights: np.ndarray, first: int, verdicts: Verdicts
) -> float:
    """Turn a tile's distances into shares of each row's weight, and return its weighted log likelihood."""
    farthest, faintest, negligible = (1e37, -120.0, -27.0) if itemsize(shares) == 4 else (1e307, -1000.0, -44.0)
    least = faintest if len(verdicts.shares) else negligible
    zero = simd.splat(0, shares.dtype, TILE)
    top, labels = zero - np.inf, zero
    for j in range(len(shares)):
        score = simd.fma(simd.minimum(simd.load(shares, (j, place), TILE), farthest), -1.0, heights[j])
        simd.store(shares, (j, place), score)
        labels, top = simd.where(score <= top, labels, zero + j), simd.maximum(score, top)
    total = zero
    for j in range(len(shares)):
        score = simd.load(shares, (j, place), TILE) - top
        share = simd.where(score <= least, 0.0, exp2(simd.maximum(score, least)))
        simd.store(shares, (j, place), share)
        total = total + share
    row_weights = simd.load_clipped(weights, first, TILE)
    scale = simd.convert(row_weights, shares.dtype) / total
    for j in range(len(shares)):
        simd.store(shares, (j, place), simd.load(shares, (j, place), TILE) * scale)

    log_densities = (log2(simd.convert(total, np.float64)) + simd.convert(top, np.float64)) * LN_2
    if len(verdicts.labels):
        simd.store_clipped(verdicts.labels, first, simd.convert(labels, np.int64))
        simd.store_clipped(verdicts.log_densities, first, log_densities)
    for i in range(first, min(first + TILE, len(verdicts.shares))):
        for j in range(len(shares)):
            verdicts.shares[i, j] = shares[j, as_index(place + i - first)]
    return simd.sum_of(log_densities * row_weights)


@helper
def _add_narrow(
    d: int, n_tiles: int, anchor: np.ndarray, shares: np.ndarray, space: Workspace, sums: np.ndarray
) -> None:
    tiles, weighted, is_full = space.tiles, space.weighted[0], len(sums) > 2
    zero = simd.splat(0, tiles.dtype, TILE)
    for a in range(d):
        total = squares = zero
        for t in range(n_tiles):
            difference = simd.load(tiles, (t, a, 0), TILE) - anchor[a]
            line = difference * simd.load(shares, t * TILE, TILE)
            simd.store(weighted, (t, 0), line)
            total, squares = total + line, simd.fma(line, difference, squares)
        sums[0, a] += simd.sum_of(total)
        sums[1 + a * is_full, a] += simd.sum_of(squares)
        for b in range(a * is_full):
            total = zero
            for t in range(n_tiles):
                total = simd.fma(
                    simd.load(tiles, (t, b, 0), TILE) - anchor[b], simd.load(weighted, (t, 0), TILE), total
                )
            sums[1 + a, b] += simd.sum_of(total)


@inlined
def _add_line(sums: np.ndarray, row: int, column: int, line: Any) -> None:
    simd.store(sums, (row, column), simd.load(sums, (row, column), TILE) + simd.convert(line, np.float64))


@helper
def _add_wide(block: np.ndarray, anchor: np.ndarray, shares: np.ndarray, space: Workspace, sums: np.ndarray) -> None:
    """Here the features lie in the lanes, so that rows with no share can be left out."""
    d, is_full, n_picks = block.shape[1], len(sums) > 2, 0
    for i in range(len(block)):
        space.picks[as_index(n_picks)] = i
        n_picks += shares[i] > 0
    for column in range(0, d, TILE):
        total = squares = simd.splat(0, block.dtype, TILE)
        centre = simd.load(anchor, column, TILE)
        for at in range(n_picks):
            i = space.picks[at]
            difference = simd.load_clipped(block, (i, column), TILE) - centre
            line = difference * shares[i]
            total, squares = total + line, simd.fma(line, difference, squares)
            if is_full:
                simd.store(space.differences, (column // TILE, at, 0), difference)
                simd.store(space.weighted, (column // TILE, at, 0), line)
        _add_line(sums, 0, column, total)
        if not is_full:
            _add_line(sums, 1, column, squares)
    for first in range(0, d * is_full, QUAD):
        for column in range(0, first + 1, TILE):
            products = _combine(
                space.differences[column // TILE], space.weighted[first // TILE].T, first % TILE, n_picks
            )
            for at in range(QUAD):
                _add_line(sums, 1 + first + at, column, products[at])


@kernel
def expect(
    values: np.ndarray,
    weights: np.ndarray,
    parts: Components,
    given_labels: np.ndarray,
    space: Workspace,
    start: int,
    stop: int,
    sizes: np.ndarray,
    sums: np.ndarray,
    verdicts: Verdicts,
) -> float:
    """Return the weighted log likelihood of a range of rows that ends at the last row or after whole tiles.

    Unless `sizes` is empty, add the shares to it, the weighted differences from anchor j to `sums[j, 0]`, and their
    products (the lower triangle, or the diagonal) to `sums[j, 1:]`. Any `given_labels` decide the shares.
    """
    d, shares, likelihood = values.shape[1], space.shares, 0.0
    is_narrow = d <= MOST_NARROW_FEATURES
    for top in range(start, stop, len(space.picks)):
        end = min(top + len(space.picks), stop)
        n_tiles = (end - top + TILE - 1) // TILE
        for t in range(n_tiles):
            tile, first, place = space.tiles[t * is_narrow], top + t * TILE, t * TILE
            pack_tile(values, None, first, stop, 1.0, space.no_shift, tile)
            if len(given_labels):
                for j in range(len(shares)):
                    simd.store(shares, (j, place), simd.splat(0, shares.dtype, TILE))
                for i in range(first, min(first + TILE, stop)):
                    shares[given_labels[i], i - top] = weights[i]
                continue
            if parts.factors.shape[1] > 1:
                _score_full(tile, d, parts, space.differences[0], shares, place)
            else:
                _score_diagonal(tile, d, parts, shares, place)
            likelihood += _normalise(parts.heights, shares, place, weights, first, verdicts)
        for j in range(len(sizes)):
            total = simd.splat(0, shares.dtype, TILE)
            for t in range(n_tiles):
                total = total + simd.load(shares, (j, t * TILE), TILE)
            size = simd.sum_of(total)
            sizes[j] += size
            if size > 0 and is_narrow:
                _add_narrow(d, n_tiles, parts.anchors[j], shares[j], space, sums[j])
            elif size > 0:
                _add_wide(values[top:end], parts.anchors[j], shares[j], space, sums[j])
    return likelihood
