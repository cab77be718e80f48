"""Nearest centres for rows with few features: a row in each vector lane, and one bound a row.

The bound is Hamerly's (Making k-means even faster, 2010), kept as a single number: the margin of the nearest centre
over the second. It is stored less the total drift of its cluster, so a row that is skipped is never rewritten.
A centre adds to that drift only as far as it can reach the cluster's rows (after Ryšavý and Hamerly, 2016).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.core.row_kernels import FLOAT32_ERROR, UNDERFLOW, DenseRows, Rows, prefetch_row
from covey.core.tile import PANEL, SQUARED_DIFFERENCE, TILE, pack_tile, score_panel
from covey.jit import simd
from covey.jit.compiler import inlined
from covey.jit.machine import as_index, atomic_raise, prefetch, stack_matrix
from covey.lloyd.cluster_kernels import ROUND_DOWN, ROUND_UP, Clusters, Members, relabel, two_nearest_exactly
from covey.lloyd.pruning_kernels import Pruning, candidate_centres, sort_by_cluster

MAX_FEATURES = 32
MAX_CENTRES = 4096  # their numbers replace the lowest bits of the scores
_EVERY_LANE = 2**TILE - 1


class HamerlyBounds(NamedTuple):
    points: np.ndarray  # float32 centres as the filter sees them, padded with infinity to whole panels
    rounding: np.ndarray  # for each centre, the most that rounding to float32 can hide near it
    drift: np.ndarray  # for each cluster, the most that its rows' margins can have shrunk since the start
    reach: np.ndarray  # for each cluster, the most that a row's bounds on its two distances add up to
    shifts: np.ndarray  # float32 scratch, like `rounding`
    pruning: Pruning
    labels_only: bool = False  # no step follows, so nothing else need be kept


def pack_centre(bounds: HamerlyBounds, rows: DenseRows, clusters: Clusters, j: int, scratch: np.ndarray) -> None:
    squared_norm = 0.0
    for f in range(bounds.points.shape[1]):
        coordinate = clusters.centres[j, f] * rows.filter_scale + rows.filter_shift[f]
        bounds.points[j, f] = coordinate
        squared_norm += coordinate * coordinate
    bounds.rounding[j] = 5 * FLOAT32_ERROR * math.sqrt(squared_norm) + UNDERFLOW


def update_bounds(bounds: HamerlyBounds, rows: DenseRows, clusters: Clusters) -> None:
    """Add the last shifts to the drifts, and measure the gaps between centres.

    A row with bounds u and l on its two distances lies at least D - u from a centre that is D from its own. So
    that centre lowers l by no more than its shift, and no more than u + l - D.
    """
    k = len(clusters.tally)
    error = (bounds.points.shape[1] + 16) * FLOAT32_ERROR
    n_shifted = 0
    for j in range(k):
        shift = math.sqrt(clusters.tally[j].squared_shift) * (rows.filter_scale / rows.scale)
        bounds.shifts[j] = shift * (1 + error) + UNDERFLOW * (shift > 0)
        n_shifted += shift > 0
    tile = stack_matrix(np.float32, MAX_FEATURES, TILE)
    losses = stack_matrix(np.float32, 1, TILE)
    gaps = bounds.pruning.gaps
    for first in range(0, k if n_shifted or len(gaps) else 0, TILE):
        pack_tile(clusters.centres, None, first, k, rows.filter_scale, rows.filter_shift, tile)
        reach = simd.convert(simd.load_clipped(bounds.reach, first, TILE), np.float32)
        reach = reach + simd.load_clipped(bounds.shifts, first, TILE)
        reach = (reach + simd.load_clipped(bounds.rounding, first, TILE)) * (1 + error)
        loss = simd.splat(0, np.float32, TILE)
        for panel in range(0, k, PANEL):
            scores = score_panel(SQUARED_DIFFERENCE, tile, 0, bounds.points, None, panel)
            for j in range(PANEL):
                distances = simd.sqrt(scores[j])
                if panel + j < len(gaps):
                    simd.store_clipped(gaps, (panel + j, first), distances)
                overlap = simd.fma(distances, error - 1, reach)
                itself = 1 << ((panel + j - first) & 63) if first <= panel < first + TILE else 0
                loss = simd.where(itself, loss, simd.maximum(simd.minimum(overlap, bounds.shifts[panel + j]), loss))
        simd.store(losses, (0, 0), loss)
        for j in range(first, min(first + TILE, k)):
            own, other = np.float64(bounds.shifts[j]), losses[0, j - first]
            bounds.drift[j] = (bounds.drift[j] + own + other) * ROUND_UP
            bounds.reach[j] = max(bounds.reach[j] + own - other, 0.0) * ROUND_UP


@inlined
def label_mask(k: int) -> int:
    """The low bits that hold the number of a centre, or of the padding after the last."""
    mask = PANEL - 1
    while mask < k - 1:
        mask += mask + 1
    return mask


@inlined
def two_least_keys(
    tiles: np.ndarray, top: int, points: np.ndarray, candidates: Any, k: int, mask: int
) -> tuple[Any, Any]:
    """Each lane's two least squared distances to the first `k` of the `candidates`.

    They order like integers, so their low bits can name the point.
    """
    least = second = simd.reinterpret(simd.splat(np.inf, np.float32, TILE), np.int32)
    for panel in range(0, k, PANEL):
        scores = score_panel(SQUARED_DIFFERENCE, tiles, top, points, candidates, panel)
        for j in range(PANEL):
            label = panel + j if candidates is None else candidates[as_index(panel + j)]
            key = (simd.reinterpret(scores[j], np.int32) & ~mask) | label
            second = simd.minimum(second, simd.maximum(least, key))
            least = simd.minimum(least, key)
    return least, second


@inlined
def list_stale(members: Members, drift: np.ndarray, start: int, stop: int) -> int:
    """List the rows whose margin may be gone, and return the list's end. The moved rows overwrite it from behind."""
    end = start
    for i in range(start, stop):
        members.moved[as_index(end)] = i
        end += members.upper[as_index(i)] + drift[members.labels[as_index(i)]] >= 0
    return end


@inlined
def assign_exactly(rows: Rows, i: int, clusters: Clusters) -> tuple[int, int, float, float]:
    """The nearest two centres, and the difference and the sum of their distances in the filter's units."""
    nearest, runner_up, least, second = two_nearest_exactly(rows, i, clusters)
    near = math.sqrt(least) * (rows.filter_scale / rows.scale) * (1 + 1e-14)
    far = math.sqrt(second) * (rows.filter_scale / rows.scale) * (1 - 1e-14)
    return as_index(nearest), runner_up, far - near, far + near


def assign(
    bounds: HamerlyBounds,
    rows: DenseRows,
    clusters: Clusters,
    members: Members,
    start: int,
    stop: int,
    scratch: np.ndarray,
) -> tuple[int, int, int]:
    """Relabel a chunk of rows. Return how many moved, how many were scored, and how many pairs were scored."""
    stale = members.moved[start : list_stale(members, bounds.drift, start, stop)]
    k = len(clusters.tally)
    n_stale = len(stale)
    n_candidates = len(bounds.points)
    candidates = scratch[: n_candidates + 1]
    in_order = scratch[n_candidates + 1 :]
    prunes = len(bounds.pruning.gaps) > 0 and members.labels[as_index(start)] < k  # after the first step
    if prunes:
        sort_by_cluster(bounds.pruning, members.labels, stale, in_order)
        stale = in_order
    for j in range(n_candidates):
        candidates[j] = j

    tile = stack_matrix(np.float32, MAX_FEATURES, TILE)
    spans = stack_matrix(np.float32, 2, TILE)
    winners = stack_matrix(np.uint32, 2, TILE)
    mask = label_mask(n_candidates)
    floor = simd.splat(np.inf, np.float32, TILE)
    error = (bounds.points.shape[1] + 16 + 2 * mask) * FLOAT32_ERROR
    end_of_moved = start
    max_rounding = 0.0
    n_pairs = 0
    in_place = bounds.labels_only and n_stale == stop - start
    for j in range(len(bounds.rounding) if in_place else 0):
        max_rounding = max(max_rounding, bounds.rounding[j])
    for first in range(0, n_stale, TILE):
        listed = stale[first : min(first + TILE, n_stale)]
        pack_tile(rows.values, stale, first, n_stale, rows.filter_scale, rows.filter_shift, tile)
        if prunes:
            n_candidates, floor = candidate_centres(
                bounds.pruning, members.labels, listed, tile, bounds.points, bounds.rounding, error, candidates
            )
        n_pairs += len(listed) * n_candidates
        least, second = two_least_keys(tile, 0, bounds.points, candidates, n_candidates, mask)
        near = simd.sqrt(simd.reinterpret(least & ~mask, np.float32))
        far = simd.minimum(simd.sqrt(simd.minimum(simd.reinterpret(second & ~mask, np.float32), 1e38)), floor)
        margins = simd.fma(far, 1 - error, near * (-1 - error))
        if in_place and (simd.splat(2 * max_rounding, np.float32, TILE) <= margins) == _EVERY_LANE:
            simd.store_clipped(members.labels, start + first, least & mask)
            continue
        simd.store(spans, (0, 0), margins)
        simd.store(spans, (1, 0), (far + near) * (1 + error))
        simd.store(winners, (0, 0), least & mask)
        simd.store(winners, (1, 0), second & mask)

        for lane in range(len(listed)):
            i = as_index(listed[lane])
            if prunes:  # sorted rows lie all over the chunk
                upcoming = as_index(stale[as_index(min(first + lane + 2 * TILE, n_stale - 1))])
                prefetch_row(rows, upcoming)
                prefetch(members.runners_up, upcoming)
                prefetch(members.upper, upcoming)
            nearest, runner_up = as_index(winners[0, lane]), as_index(winners[1, lane])
            margin: float = np.float64(spans[0, lane] - bounds.rounding[nearest])
            reach: float = np.float64(spans[1, lane])
            if not margin > 0:
                nearest, runner_up, margin, reach = assign_exactly(rows, i, clusters)
            if reach > bounds.reach[nearest]:
                atomic_raise(bounds.reach, nearest, reach)
            members.upper[i] = -(margin + bounds.drift[nearest]) * ROUND_DOWN
            members.runners_up[i] = runner_up
            end_of_moved = relabel(members, i, nearest, end_of_moved)
    return end_of_moved - start, n_stale, n_pairs
