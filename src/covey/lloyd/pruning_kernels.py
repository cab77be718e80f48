"""Centre pruning for Hamerly's kernel: with many centres, a tile of rows is scored against only the near ones.

A centre more than twice as far from a row's own centre as the row is cannot be nearer (Phillips, Acceleration of
k-means and related clustering algorithms, 2002). Departure: rows are sorted by cluster, so that a whole tile shares
one short list.
"""

from typing import Any, NamedTuple

import numpy as np

from covey.core.tile import PANEL, TILE
from covey.jit import simd
from covey.jit.compiler import helper
from covey.jit.machine import as_index, lowest_bit, stack_matrix

MAX_CENTRES = 2048  # the gaps between them take 16 MB
_MAX_WORDS = MAX_CENTRES // TILE
_MAX_RANKS = MAX_CENTRES + 1
_MARGIN = 2.1  # a little over 2, so that the outermost row keeps a margin


class Pruning(NamedTuple):
    """Both are empty if every row is scored against every centre."""

    gaps: np.ndarray  # float32 (k, k): the distances between centres, as the filter sees them
    ranks: np.ndarray  # an order of the clusters in which near ones stand together


@helper
def sort_by_cluster(pruning: Pruning, labels: np.ndarray, listed: np.ndarray, out: np.ndarray) -> None:
    k = pruning.gaps.shape[1]
    starts = stack_matrix(np.uint32, 1, _MAX_RANKS)
    for rank in range(k + 1):
        starts[0, rank] = 0
    for at in range(len(listed)):
        starts[0, as_index(pruning.ranks[labels[listed[at]]] + 1)] += 1
    for rank in range(k):
        starts[0, rank + 1] += starts[0, rank]
    for at in range(len(listed)):
        rank = pruning.ranks[labels[listed[at]]]
        out[starts[0, rank]] = listed[at]
        starts[0, rank] += 1


@helper
def candidate_centres(
    pruning: Pruning,
    labels: np.ndarray,
    listed: np.ndarray,
    tile: np.ndarray,
    points: np.ndarray,
    rounding: np.ndarray,
    error: float,
    candidates: np.ndarray,
) -> tuple[int, Any]:
    """List whole panels of centres for the tile of `listed` rows. Return how many, and how near any other can be."""
    k = pruning.gaps.shape[1]
    wanted = stack_matrix(np.int64, 1, _MAX_WORDS)
    n_words = (k + TILE - 1) // TILE
    zeros = simd.splat(0, np.float32, TILE)
    for word in range(n_words):
        wanted[0, word] = 0
    floor = zeros
    stop = 0
    while stop < len(listed):
        start = stop
        own = labels[listed[as_index(stop)]]
        while stop < len(listed) and labels[listed[as_index(stop)]] == own:
            stop += 1
        lanes = (1 << stop) - (1 << start)
        squares = zeros
        for f in range(points.shape[1]):
            difference = simd.load(tile, (f, 0), TILE) - points[own, f]
            squares = simd.fma(difference, difference, squares)
        minus_radii = simd.fma(simd.sqrt(squares), -1 - error, zeros - 2 * rounding[own])
        cutoff = -_MARGIN * simd.least_of(simd.where(lanes, minus_radii, zeros))
        beyond = simd.splat(np.inf, np.float32, TILE)
        for word in range(n_words):
            gaps = simd.load_clipped(pruning.gaps, (own, word * TILE), TILE)
            near = gaps <= cutoff
            wanted[0, word] |= near
            beyond = simd.where(near, beyond, simd.minimum(gaps, beyond))
        floor = simd.where(lanes, minus_radii + simd.least_of(beyond) * (1 - error), floor)

    count = 0
    for word in range(n_words):
        bits = wanted[0, word]
        while bits:
            candidates[as_index(count)] = j = word * TILE + lowest_bit(bits)
            bits &= bits - 1
            count += j < k
    j = 0
    while count % PANEL:  # a repeated centre would be its own runner-up
        candidates[as_index(count)] = j
        count += j >= k or not wanted[0, as_index(j // TILE)] >> (j % TILE) & 1
        j += 1
    return count, floor
