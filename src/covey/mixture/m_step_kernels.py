"""From the sums of a pass to a Gaussian mixture's next parameters, in float64.

Covariances have shape (k, d, d), or (k, 1, d) for diagonals. Tied and spherical ones are repeated to fill it.
"""

import math
from typing import NamedTuple

import numpy as np

from covey.core.row_kernels import LANES
from covey.jit import simd
from covey.jit.compiler import helper, kernel
from covey.jit.exponential import LOG2_E
from covey.mixture.e_step_kernels import Components

_LEAST_SIZE = 1e-30  # beside a heaviest row of 1: a component without rows stays where it is
_FIRST_LIFT = 1e-12
_WIDE = 2 * LANES


class Mixture(NamedTuple):
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    factors: np.ndarray  # shaped as the covariances: the inverses of their lower Cholesky factors


@kernel
def maximise(
    sizes: np.ndarray, sums: np.ndarray, anchors: np.ndarray, floors: np.ndarray, pooled: bool, mixture: Mixture
) -> None:
    """Set all but the factors from each strand's sizes and sums, and clear those.

    `pooled` averages matrices over the components, and diagonals over the features. `floors` join the variances.
    """
    weights, means, covariances, _ = mixture
    k, depth, d = covariances.shape
    is_full, whole = sums.shape[2] > 2, 0.0
    for j in range(k):
        own, size = sums[0, j], _LEAST_SIZE
        for strand in range(len(sizes)):
            size += sizes[strand, j]
            sizes[strand, j] = 0.0
        for strand in range(1, len(sizes)):
            for a in range(1 + depth):
                for b in range(0, d, LANES):
                    simd.store(own, (a, b), simd.load(own, (a, b), LANES) + simd.load(sums, (strand, j, a, b), LANES))
                    simd.store(sums, (strand, j, a, b), simd.splat(0, np.float64, LANES))
        weights[j], whole, share = size, whole + size, 1 / size
        for a in range(d):
            shift, row = own[0, a] * share, a * is_full
            means[j, a] = anchors[j, a] + shift
            covariances[j, row, a] = max(own[1 + row, a] * share - shift * shift, 0.0) + floors[a]
            for b in range(row):
                covariances[j, a, b] = covariances[j, b, a] = (own[1 + a, b] - shift * own[0, b]) * share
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
def cholesky(covariance: np.ndarray, lower: np.ndarray, least_pivot: float) -> bool:
    """Column by column, so that no entry waits for the one before. Fails if a pivot is a tiny share of its variance."""
    d = len(covariance)
    for b in range(d):
        whole, scale = b - b % LANES, 0.0
        for a in range(b, d):
            products = simd.splat(0, np.float64, LANES)
            for at in range(0, whole, LANES):
                products = simd.fma(simd.load(lower, (a, at), LANES), simd.load(lower, (b, at), LANES), products)
            rest = covariance[a, b] - simd.sum_of(products)
            for at in range(whole, b):
                rest -= lower[a, at] * lower[b, at]
            if a == b:
                if not rest > least_pivot * covariance[b, b]:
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
def factorise(mixture: Mixture, rounding: float, may_lift: bool, start: int, stop: int) -> bool:
    """Set a range of factors, or return False.

    With `may_lift`, a matrix that is singular to within `rounding` has its variances raised until it is not.
    """
    _, depth, d = mixture.covariances.shape
    for j in range(start, stop):
        covariance, factor, lift = mixture.covariances[j], mixture.factors[j], _FIRST_LIFT
        if depth == 1:
            for a in range(d):
                if not covariance[0, a] > 0:
                    return False
                factor[0, a] = 1 / math.sqrt(covariance[0, a])
            continue
        while not cholesky(covariance, factor, rounding):
            lift = 4 * max(lift, rounding)
            if not may_lift or lift > 4:
                return False
            for a in range(d):
                covariance[a, a] *= 1 + lift
        _invert(factor)
    return True


@kernel
def arrange(mixture: Mixture, parts: Components) -> None:
    """Lay a mixture out for `expect`."""
    k, depth, d = mixture.factors.shape
    unit = math.sqrt(LOG2_E / 2)
    for j in range(k):
        height = math.log2(mixture.weights[j]) - d * math.log2(2 * math.pi) / 2
        for a in range(d):
            parts.anchors[j, a] = mixture.means[j, a]
            row, remainder = a if depth > 1 else 0, 0.0
            for b in range(a - row, a + 1):
                factor = mixture.factors[j, row, b] * unit
                parts.factors[j, row, b] = factor
                remainder += factor * (mixture.means[j, b] - parts.anchors[j, b])
            parts.remainders[j, a] = remainder
            height += math.log2(mixture.factors[j, row, a])
        parts.heights[j] = height
