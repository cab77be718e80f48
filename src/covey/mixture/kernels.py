"""The E-step and the M-step of a Gaussian mixture.

The E-step has a row in each vector lane, and its logarithms are to base 2. Every difference is taken from the
component's own mean before anything is squared, so float32 loses nothing to an offset. The M-step is in float64.
Covariances have shape (k, d, d), or (k, 1, d) for diagonals. Tied and spherical ones are repeated to fill it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.core.row_kernels import LANES
from covey.core.tile import QUAD, TILE, pack_tile
from covey.jit import simd
from covey.jit.compiler import helper, inlined, kernel
from covey.jit.exponential import LN_2, LOG2_E, exp2, log2
from covey.jit.machine import as_index, itemsize

MAX_FEW_FEATURES = 12  # with more, summing only the rows that count beats summing all of them
_CACHED_FEATURES = 64
_MIN_SIZE = 1e-30  # beside a heaviest row of 1: a component without rows stays where it is
_FIRST_JITTER = 1e-12
_WIDE = 2 * LANES


class Mixture(NamedTuple):
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    factors: np.ndarray  # the transposes of scikit-learn's `precisions_cholesky_`, shaped as the covariances


class Components(NamedTuple):
    """A mixture as `e_step` reads it, in the dtype of the rows. Features are padded with zeros."""

    anchors: np.ndarray  # (k, features): the means, rounded
    factors: np.ndarray  # (k, features or 1, features): they whiten a difference; lower triangles, or diagonals
    remainders: np.ndarray  # (k, features): what the anchors' rounding left out, whitened
    log_peaks: np.ndarray  # (k,): the weighted log density at the mean


class Workspace(NamedTuple):
    """One thread's memory, in the dtype of the rows."""

    no_shift: np.ndarray
    tiles: np.ndarray  # (tiles, features, TILE): a block of rows, or one tile of it if features are many
    resp: np.ndarray  # (k, block): the responsibilities, times the rows' weights
    differences: np.ndarray  # (any, block or features, TILE)
    weighted: np.ndarray  # as differences, times their responsibilities
    rows: np.ndarray  # (block,) uint32


class Posterior(NamedTuple):
    """For each row. An array that is left empty is not filled."""

    labels: np.ndarray
    log_densities: np.ndarray
    responsibilities: np.ndarray


@inlined
def _four_products(lines: np.ndarray, factors: np.ndarray, first: int, count: int) -> tuple[Any, Any, Any, Any]:
    """The first `count` lines, summed with each of four rows of factors."""
    a = b = c = d = simd.splat(0, lines.dtype, TILE)
    first = as_index(first)
    for at in range(count):
        line = simd.load(lines, (at, 0), TILE)
        a = simd.fma(line, factors[first, at], a)
        b = simd.fma(line, factors[first + 1, at], b)
        c = simd.fma(line, factors[first + 2, at], c)
        d = simd.fma(line, factors[first + 3, at], d)
    return a, b, c, d


@helper
def _score_full(
    tile: np.ndarray, d: int, components: Components, lines: np.ndarray, scores: np.ndarray, offset: int
) -> None:
    """Store the squared Mahalanobis distances of a tile's rows."""
    for j in range(len(scores)):
        for f in range(d):
            simd.store(lines, (f, 0), simd.load(tile, (f, 0), TILE) - components.anchors[j, f])
        total = simd.splat(0, tile.dtype, TILE)
        for first in range(0, d, QUAD):
            whitened = _four_products(lines, components.factors[j], first, min(first + QUAD, d))
            for at in range(QUAD):
                line = whitened[at] - components.remainders[j, as_index(first + at)]
                total = simd.fma(line, line, total)
        simd.store(scores, (j, offset), total)


@inlined
def _add_square(tile: np.ndarray, components: Components, j: int, f: int, total: Any) -> Any:
    f = as_index(f)
    difference = simd.load(tile, (f, 0), TILE) - components.anchors[j, f]
    line = simd.fma(difference, components.factors[j, 0, f], -components.remainders[j, f])
    return simd.fma(line, line, total)


@helper
def _score_diagonal(tile: np.ndarray, d: int, components: Components, scores: np.ndarray, offset: int) -> None:
    zero = simd.splat(0, tile.dtype, TILE)
    for first in range(0, d, _CACHED_FEATURES):
        for j in range(len(scores)):
            even = simd.load(scores, (j, offset), TILE) if first else zero
            odd = zero
            for f in range(first, min(first + _CACHED_FEATURES, d), 2):
                even = _add_square(tile, components, j, f, even)
                odd = _add_square(tile, components, j, f + 1, odd)
            simd.store(scores, (j, offset), even + odd)


@helper
def _normalise(
    log_peaks: np.ndarray, resp: np.ndarray, offset: int, weights: np.ndarray, first: int, posterior: Posterior
) -> float:
    """Turn a tile's distances into weighted responsibilities, and return its weighted log likelihood."""
    farthest, smallest, negligible = (1e37, -120.0, -27.0) if itemsize(resp) == 4 else (1e307, -1000.0, -44.0)
    least = smallest if len(posterior.responsibilities) else negligible
    zero = simd.splat(0, resp.dtype, TILE)
    top = zero - np.inf
    labels = zero
    for j in range(len(resp)):
        score = simd.fma(simd.minimum(simd.load(resp, (j, offset), TILE), farthest), -1.0, log_peaks[j])
        simd.store(resp, (j, offset), score)
        labels = simd.where(score <= top, labels, zero + j)
        top = simd.maximum(score, top)
    total = zero
    for j in range(len(resp)):
        score = simd.load(resp, (j, offset), TILE) - top
        responsibility = simd.where(score <= least, 0.0, exp2(simd.maximum(score, least)))
        simd.store(resp, (j, offset), responsibility)
        total = total + responsibility
    row_weights = simd.load_clipped(weights, first, TILE)
    scale = simd.convert(row_weights, resp.dtype) / total
    for j in range(len(resp)):
        simd.store(resp, (j, offset), simd.load(resp, (j, offset), TILE) * scale)

    log_densities = (log2(simd.convert(total, np.float64)) + simd.convert(top, np.float64)) * LN_2
    if len(posterior.labels):
        simd.store_clipped(posterior.labels, first, simd.convert(labels, np.int64))
        simd.store_clipped(posterior.log_densities, first, log_densities)
    for i in range(first, min(first + TILE, len(posterior.responsibilities))):
        for j in range(len(resp)):
            posterior.responsibilities[i, j] = resp[j, as_index(offset + i - first)]
    return simd.sum_of(log_densities * row_weights)


@helper
def _add_tiles(d: int, n_tiles: int, anchor: np.ndarray, resp: np.ndarray, space: Workspace, sums: np.ndarray) -> None:
    """One component's sums for few features, with a row in each lane."""
    tiles = space.tiles
    weighted = space.weighted[0]
    is_full = len(sums) > 2
    zero = simd.splat(0, tiles.dtype, TILE)
    for a in range(d):
        total = squares = zero
        for t in range(n_tiles):
            difference = simd.load(tiles, (t, a, 0), TILE) - anchor[a]
            line = difference * simd.load(resp, t * TILE, TILE)
            simd.store(weighted, (t, 0), line)
            total = total + line
            squares = simd.fma(line, difference, squares)
        sums[0, a] += simd.sum_of(total)
        sums[1 + a * is_full, a] += simd.sum_of(squares)
        for b in range(a * is_full):
            total = zero
            for t in range(n_tiles):
                difference = simd.load(tiles, (t, b, 0), TILE) - anchor[b]
                total = simd.fma(difference, simd.load(weighted, (t, 0), TILE), total)
            sums[1 + a, b] += simd.sum_of(total)


@inlined
def _add_line(sums: np.ndarray, row: int, column: int, line: Any) -> None:
    simd.store(sums, (row, column), simd.load(sums, (row, column), TILE) + simd.convert(line, np.float64))


@helper
def _add_rows(block: np.ndarray, anchor: np.ndarray, resp: np.ndarray, space: Workspace, sums: np.ndarray) -> None:
    """One component's sums with a feature in each lane, so that rows with no responsibility can be left out."""
    d = block.shape[1]
    is_full = len(sums) > 2
    n_rows = 0
    for i in range(len(block)):
        space.rows[as_index(n_rows)] = i
        n_rows += resp[i] > 0
    for column in range(0, d, TILE):
        total = squares = simd.splat(0, block.dtype, TILE)
        centre = simd.load(anchor, column, TILE)
        for at in range(n_rows):
            i = space.rows[at]
            difference = simd.load_clipped(block, (i, column), TILE) - centre
            line = difference * resp[i]
            total = total + line
            squares = simd.fma(line, difference, squares)
            if is_full:
                simd.store(space.differences, (column // TILE, at, 0), difference)
                simd.store(space.weighted, (column // TILE, at, 0), line)
        _add_line(sums, 0, column, total)
        if not is_full:
            _add_line(sums, 1, column, squares)
    for first in range(0, d * is_full, QUAD):
        for column in range(0, first + 1, TILE):
            differences = space.differences[column // TILE]
            products = _four_products(differences, space.weighted[first // TILE].T, first % TILE, n_rows)
            for at in range(QUAD):
                _add_line(sums, 1 + first + at, column, products[at])


@kernel
def e_step(
    values: np.ndarray,
    weights: np.ndarray,
    components: Components,
    given_labels: np.ndarray,
    space: Workspace,
    start: int,
    stop: int,
    sizes: np.ndarray,
    sums: np.ndarray,
    posterior: Posterior,
) -> float:
    """Return the weighted log likelihood of a range of rows that ends at the last row or after whole tiles.

    Unless `sizes` is empty, also gather the sufficient statistics for `m_step`. Add the responsibilities to `sizes`,
    the weighted differences from anchor j to `sums[j, 0]`, and their products (the lower triangle, or the diagonal) to
    `sums[j, 1:]`. Any `given_labels` are taken as hard responsibilities.
    """
    d = values.shape[1]
    resp = space.resp
    likelihood = 0.0
    has_few_features = d <= MAX_FEW_FEATURES
    for top in range(start, stop, len(space.rows)):
        end = min(top + len(space.rows), stop)
        n_tiles = (end - top + TILE - 1) // TILE
        for t in range(n_tiles):
            tile = space.tiles[t * has_few_features]
            first = top + t * TILE
            offset = t * TILE
            pack_tile(values, None, first, stop, 1.0, space.no_shift, tile)
            if len(given_labels):
                for j in range(len(resp)):
                    simd.store(resp, (j, offset), simd.splat(0, resp.dtype, TILE))
                for i in range(first, min(first + TILE, stop)):
                    resp[given_labels[i], i - top] = weights[i]
                continue
            if components.factors.shape[1] > 1:
                _score_full(tile, d, components, space.differences[0], resp, offset)
            else:
                _score_diagonal(tile, d, components, resp, offset)
            likelihood += _normalise(components.log_peaks, resp, offset, weights, first, posterior)
        for j in range(len(sizes)):
            total = simd.splat(0, resp.dtype, TILE)
            for t in range(n_tiles):
                total = total + simd.load(resp, (j, t * TILE), TILE)
            size = simd.sum_of(total)
            sizes[j] += size
            if size > 0 and has_few_features:
                _add_tiles(d, n_tiles, components.anchors[j], resp[j], space, sums[j])
            elif size > 0:
                _add_rows(values[top:end], components.anchors[j], resp[j], space, sums[j])
    return likelihood


@kernel
def m_step(
    sizes: np.ndarray, sums: np.ndarray, anchors: np.ndarray, reg_covar: np.ndarray, pooled: bool, mixture: Mixture
) -> None:
    """Set the weights, means and covariances from each chunk's sufficient statistics, and clear those.

    `pooled` makes matrices "tied" and diagonals "spherical". `reg_covar` is added to the variances.
    """
    weights, means, covariances, _ = mixture
    k, depth, d = covariances.shape
    is_full = sums.shape[2] > 2
    whole = 0.0
    for j in range(k):
        own = sums[0, j]
        size = _MIN_SIZE
        for chunk in range(len(sizes)):
            size += sizes[chunk, j]
            sizes[chunk, j] = 0.0
        for chunk in range(1, len(sizes)):
            for a in range(1 + depth):
                for b in range(0, d, LANES):
                    simd.store(own, (a, b), simd.load(own, (a, b), LANES) + simd.load(sums, (chunk, j, a, b), LANES))
                    simd.store(sums, (chunk, j, a, b), simd.splat(0, np.float64, LANES))
        weights[j] = size
        whole += size
        inverse = 1 / size
        for a in range(d):
            shift = own[0, a] * inverse
            row = a * is_full
            means[j, a] = anchors[j, a] + shift
            covariances[j, row, a] = max(own[1 + row, a] * inverse - shift * shift, 0.0) + reg_covar[a]
            for b in range(row):
                covariances[j, a, b] = covariances[j, b, a] = (own[1 + a, b] - shift * own[0, b]) * inverse
        for a in range(1 + depth):
            for b in range(0, d, LANES):
                simd.store(own, (a, b), simd.splat(0, np.float64, LANES))
    for j in range(k):
        weights[j] /= whole
    if pooled:
        _pool(weights, covariances, is_full)


@helper
def _pool(weights: np.ndarray, covariances: np.ndarray, is_full: bool) -> None:
    k, _, d = covariances.shape
    for a in range(d if is_full else k):
        if is_full:
            for b in range(d):
                total = 0.0
                for j in range(k):
                    total += weights[j] * covariances[j, a, b]
                for j in range(k):
                    covariances[j, a, b] = total
        else:
            total = 0.0
            for b in range(d):
                total += covariances[a, 0, b] / d
            for b in range(d):
                covariances[a, 0, b] = total


@kernel
def cholesky(covariance: np.ndarray, lower: np.ndarray, min_pivot: float) -> bool:
    """Column by column, so that no entry waits for the one before. Fails if a pivot is a tiny share of its variance."""
    d = len(covariance)
    for b in range(d):
        whole = b - b % LANES
        scale = 0.0
        for a in range(b, d):
            products = simd.splat(0, np.float64, LANES)
            for at in range(0, whole, LANES):
                products = simd.fma(simd.load(lower, (a, at), LANES), simd.load(lower, (b, at), LANES), products)
            rest = covariance[a, b] - simd.sum_of(products)
            for at in range(whole, b):
                rest -= lower[a, at] * lower[b, at]
            if a == b:
                if not rest > min_pivot * covariance[b, b]:
                    return False
                scale = 1 / math.sqrt(rest)
            lower[a, b] = rest * scale
    return True


@helper
def _invert(lower: np.ndarray) -> None:
    """In place: each row of the inverse is a combination of those above it. The upper triangle holds zeros."""
    for a in range(len(lower)):
        scale = 1 / lower[a, a]
        for b in range(0, a, _WIDE):
            total = simd.splat(0, np.float64, _WIDE)
            for at in range(b, a):
                total = simd.fma(simd.load_clipped(lower, (at, b), _WIDE), lower[a, at], total)
            simd.store_clipped(lower, (a, b), total * -scale)
        lower[a, a] = scale


@kernel
def factorise(mixture: Mixture, rounding: float, may_jitter: bool, start: int, stop: int) -> bool:
    """Set the factors of the components from `start` to `stop`. Return False if a covariance is singular.

    With `may_jitter`, a matrix that is singular to within `rounding` has its variances raised until it is not.
    """
    _, depth, d = mixture.covariances.shape
    for j in range(start, stop):
        covariance = mixture.covariances[j]
        factor = mixture.factors[j]
        jitter = _FIRST_JITTER
        if depth == 1:
            for a in range(d):
                if not covariance[0, a] > 0:
                    return False
                factor[0, a] = 1 / math.sqrt(covariance[0, a])
            continue
        while not cholesky(covariance, factor, rounding):
            jitter = 4 * max(jitter, rounding)
            if not may_jitter or jitter > 4:
                return False
            for a in range(d):
                covariance[a, a] *= 1 + jitter
        _invert(factor)
    return True


@kernel
def pack_components(mixture: Mixture, components: Components) -> None:
    """Lay a mixture out for `e_step`."""
    k, depth, d = mixture.factors.shape
    unit = math.sqrt(LOG2_E / 2)
    for j in range(k):
        log_peak = math.log2(mixture.weights[j]) - d * math.log2(2 * math.pi) / 2
        for a in range(d):
            components.anchors[j, a] = mixture.means[j, a]
            row = a if depth > 1 else 0
            remainder = 0.0
            for b in range(a - row, a + 1):
                factor = mixture.factors[j, row, b] * unit
                components.factors[j, row, b] = factor
                remainder += factor * (mixture.means[j, b] - components.anchors[j, b])
            components.remainders[j, a] = remainder
            log_peak += math.log2(mixture.factors[j, row, a])
        components.log_peaks[j] = log_peak
