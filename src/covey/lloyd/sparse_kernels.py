"""Nearest centres for sparse rows and few centres: a centre in each vector lane, and one bound a row.

Scoring such a row takes less time than keeping a bound for each centre would. The bound is Hamerly's.
"""

import math
from typing import NamedTuple

import numpy as np

from covey.core.row_kernels import FLOAT32_ERROR, UNDERFLOW, SparseRows
from covey.jit import simd
from covey.jit.machine import as_index
from covey.lloyd.cluster_kernels import ROUND_DOWN, ROUND_UP, Clusters, Members, relabel
from covey.lloyd.hamerly_kernels import assign_exactly, list_stale

LANES = 16
MAX_CENTRES = 32
_MASK = MAX_CENTRES - 1  # a centre's number replaces the lowest bits of its score


class SparseBounds(NamedTuple):
    lines: np.ndarray  # float32: each feature of the centres as the filter sees them, times -2
    squared_norms: np.ndarray  # float32, padded with infinity to a multiple of LANES
    drift: np.ndarray  # for each cluster, the most that its rows' margins can have shrunk since the start


def pack_centre(bounds: SparseBounds, rows: SparseRows, clusters: Clusters, j: int, scratch: None) -> None:
    squared_norm = 0.0
    for f in range(len(bounds.lines)):
        coordinate = clusters.centres[j, f] * rows.filter_scale
        bounds.lines[f, j] = -2 * coordinate
        squared_norm += coordinate * coordinate
    bounds.squared_norms[j] = squared_norm


def update_bounds(bounds: SparseBounds, rows: SparseRows, clusters: Clusters) -> None:
    tally = clusters.tally
    unit = rows.filter_scale / rows.scale
    for j in range(len(tally)):
        most = 0.0
        for other in range(len(tally)):
            most = max(most, tally[other].squared_shift * (other != j))
        bounds.drift[j] = (bounds.drift[j] + (math.sqrt(tally[j].squared_shift) + math.sqrt(most)) * unit) * ROUND_UP


def assign(
    bounds: SparseBounds, rows: SparseRows, clusters: Clusters, members: Members, start: int, stop: int, scratch: None
) -> tuple[int, int, int]:
    """Relabel a chunk of rows. Return how many moved, how many were scored, and how many pairs were scored."""
    end = list_stale(members, bounds.drift, start, stop)
    end_of_moved = start
    for position in range(start, end):
        i = as_index(members.moved[as_index(position)])
        begins, ends = rows.starts[i], rows.starts[i + 1]
        error = 2 * (ends - begins + 24) * FLOAT32_ERROR  # of a score, as a share of the two squared norms
        least = second = simd.reinterpret(simd.splat(np.inf, np.float32, LANES), np.int32)
        own = 0.0
        for first in range(0, len(bounds.squared_norms), LANES):
            products = simd.splat(0, np.float32, LANES)
            own = 0.0
            for at in range(begins, ends):
                value = rows.values[as_index(at)] * rows.filter_scale
                line = simd.load(bounds.lines, (rows.columns[as_index(at)], first), LANES)
                products = simd.fma(line, value, products)
                own += value * value
            norms = simd.load(bounds.squared_norms, first, LANES) + own
            lower = simd.maximum(simd.fma(norms, 1 - error, products), 0)
            key = (simd.reinterpret(lower, np.int32) & ~_MASK) | simd.lane_numbers(LANES) | first
            second = simd.minimum(second, simd.maximum(least, key))
            least = simd.minimum(least, key)
        best_key = simd.least_of(least)
        second_key = simd.least_of(simd.where(least <= best_key, second, least))
        nearest, runner_up = as_index(best_key & _MASK), as_index(second_key & _MASK)
        near = np.int32(best_key | _MASK).view(np.float32) + 2 * error * (own + bounds.squared_norms[nearest])
        far = min(np.float64(np.int32(second_key & ~_MASK).view(np.float32)), 1e38)
        margin = math.sqrt(far) - math.sqrt(near) - 3 * UNDERFLOW
        if not margin > 0:
            nearest, runner_up, margin, _ = assign_exactly(rows, i, clusters)
        members.upper[i] = -(margin + bounds.drift[nearest]) * ROUND_DOWN
        members.runners_up[i] = runner_up
        end_of_moved = relabel(members, i, nearest, end_of_moved)
    return end_of_moved - start, end - start, (end - start) * len(bounds.squared_norms)
