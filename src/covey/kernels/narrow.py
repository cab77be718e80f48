"""Nearest centres for rows with few features: a row in each vector lane, and one bound a row.

The bound is Hamerly's (Making k-means even faster, 2010), kept as a single number: the lead of the nearest centre
over the second. It is stored less the total drift of its cluster, so a row that is skipped is never rewritten.
"""

import math
from typing import NamedTuple

import numpy as np

from covey.kernels import simd
from covey.kernels.machine import as_index, stack_matrix
from covey.kernels.rows import DenseRows
from covey.kernels.state import (
    FLOAT32_ERROR,
    ROUND_DOWN,
    ROUND_UP,
    UNDERFLOW,
    Clusters,
    Members,
    relabel,
    two_nearest_exactly,
)
from covey.kernels.tile import PANEL, SQUARED_DIFFERENCE, TILE, pack_tile, score_panel

MOST_FEATURES = 32
MOST_CENTRES = 4096  # their numbers replace the lowest bits of the scores


class NarrowBounds(NamedTuple):
    points: np.ndarray  # float32 centres as the filter sees them, padded with infinity to whole panels
    blur: np.ndarray  # for each centre, the most that rounding to float32 can hide near it
    drift: np.ndarray  # for each cluster, the most that its rows' leads can have shrunk since the start
    label_mask: int


def pack_centre(bounds: NarrowBounds, rows: DenseRows, clusters: Clusters, j: int, scratch: None) -> None:
    squared_norm = 0.0
    for f in range(bounds.points.shape[1]):
        coordinate = clusters.centres[j, f] * rows.filter_scale + rows.filter_shift[f]
        bounds.points[j, f] = coordinate
        squared_norm += coordinate * coordinate
    bounds.blur[j] = 5 * FLOAT32_ERROR * math.sqrt(squared_norm) + UNDERFLOW


def loosen(bounds: NarrowBounds, rows: DenseRows, clusters: Clusters) -> None:
    largest = second = 0.0
    for j in range(len(clusters.tally)):
        shift = clusters.tally[j].squared_shift
        second = max(second, min(largest, shift))
        largest = max(largest, shift)
    for j in range(len(clusters.tally)):
        own = clusters.tally[j].squared_shift
        shrinkage = math.sqrt(own) + math.sqrt(second if own == largest else largest)
        bounds.drift[j] = (bounds.drift[j] + shrinkage * (rows.filter_scale / rows.scale)) * ROUND_UP


def assign(
    bounds: NarrowBounds, rows: DenseRows, clusters: Clusters, members: Members, start: int, stop: int, scratch: None
) -> tuple[int, int, int]:
    """Relabel a chunk of rows. Return how many moved, how many were scored, and how many pairs were scored."""
    doubtful, end = members.moved, start  # the list of moved rows overwrites this one from behind
    for i in range(start, stop):
        doubtful[end] = i
        end += members.upper[i] + bounds.drift[members.labels[i]] >= 0

    tile = stack_matrix(np.float32, MOST_FEATURES, TILE)
    leads, winners = stack_matrix(np.float32, 1, TILE), stack_matrix(np.uint32, 2, TILE)
    mask = bounds.label_mask
    error = (bounds.points.shape[1] + 16 + 2 * mask) * FLOAT32_ERROR
    end_of_moved = start
    for first in range(start, end, TILE):
        pack_tile(rows.values, doubtful, first, end, rows.filter_scale, rows.filter_shift, tile)
        # Scores are not negative, so their bits order like integers and can carry the centre's number.
        least = second = simd.reinterpret(simd.splat(np.inf, np.float32, TILE), np.int32)
        for panel in range(0, len(bounds.points), PANEL):
            scores = score_panel(SQUARED_DIFFERENCE, tile, 0, bounds.points, None, panel)
            for j in range(PANEL):
                key = (simd.reinterpret(scores[j], np.int32) & ~mask) | (panel + j)
                second = simd.minimum(second, simd.maximum(least, key))
                least = simd.minimum(least, key)
        near = simd.sqrt(simd.reinterpret(least & ~mask, np.float32))
        far = simd.sqrt(simd.minimum(simd.reinterpret(second & ~mask, np.float32), 1e38))
        simd.store(leads, (0, 0), simd.fma(far, 1 - error, near * (-1 - error)))
        simd.store(winners, (0, 0), least & mask)
        simd.store(winners, (1, 0), second & mask)

        for lane in range(min(TILE, end - first)):
            i = as_index(doubtful[first + lane])
            nearest, runner_up = as_index(winners[0, lane]), as_index(winners[1, lane])
            lead = leads[0, lane] - bounds.blur[nearest]
            if not lead > 0:
                nearest, runner_up, exact_near, exact_far = two_nearest_exactly(rows, i, clusters)
                lead = (math.sqrt(exact_far) * (1 - 1e-14) - math.sqrt(exact_near)) * (rows.filter_scale / rows.scale)
            members.upper[i] = -(lead + bounds.drift[nearest]) * ROUND_DOWN
            members.runners_up[i] = runner_up
            end_of_moved = relabel(members, i, nearest, end_of_moved)
    return end_of_moved - start, end - start, (end - start) * len(bounds.points)
