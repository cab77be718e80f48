"""Hartigan's moves (Clustering Algorithms, 1975): shift single rows while the cost falls.

A move counts how both means respond, so it escapes many of Lloyd's fixed points. Departure from the source: a row
tries only the centre that was second nearest when it was last scored.
"""

import math

import numpy as np

from covey.core.row_kernels import Rows, row_products, squared_norm_of
from covey.jit.compiler import inlined, kernel
from covey.jit.machine import as_index
from covey.lloyd.cluster_kernels import Clusters, Members, transfer

_NOISE = 1e-11  # a gain this small beside the row's squared norm may be rounding
MAX_SWEEPS = 30
NEAR_MISS = 1.15  # a row whose move would cost this much of what it saves is tried again in later sweeps


@inlined
def _cost_change(weight: float, own: float, product: float, squared_sum: float, size: float, spherical: bool) -> float:
    """How a cluster's cost changes when a row joins it, or leaves it if `weight` is negative."""
    if spherical:
        growth = weight * (2 * product + weight * own)
        return 2 * (weight - growth / (math.sqrt(squared_sum) + math.sqrt(max(squared_sum + growth, 0.0))))
    return weight * ((own * size - 2 * product) * size + squared_sum) / (size * (size + weight))


@kernel
def move_rows(
    rows: Rows,
    clusters: Clusters,
    members: Members,
    squared_sums: np.ndarray,
    spherical: bool,
    start: int,
    stop: int,
) -> tuple[int, int]:
    """Sweep a range of rows, then its near misses. Return how many moves were made and how many were tried."""
    k = len(clusters.tally)
    listed = members.moved
    for j in range(k):
        squared_sums[j] = squared_norm_of(clusters.sums, j, 1.0)
    n_moves = n_tried = 0
    for sweep in range(MAX_SWEEPS):
        moves_before = n_moves
        end = start
        for at in range(start, stop):
            i = as_index(listed[at]) if sweep else at
            a = as_index(members.labels[i])
            b = as_index(members.runners_up[i])
            weight = rows.weights[i]
            if b >= k or clusters.tally[a].weight <= weight * 1.000001:
                continue
            own, with_a, with_b = row_products(rows, i, clusters.sums, a, b)
            saved = -_cost_change(-weight, own, with_a, squared_sums[a], clusters.tally[a].weight, spherical)
            added = _cost_change(weight, own, with_b, squared_sums[b], clusters.tally[b].weight, spherical)
            listed[end] = i
            end += added < NEAR_MISS * saved
            if added < saved - _NOISE * weight * own:
                transfer(rows, i, clusters, a, -1)
                transfer(rows, i, clusters, b, 1)
                squared_sums[a] += weight * (weight * own - 2 * with_a)
                squared_sums[b] += weight * (weight * own + 2 * with_b)
                members.labels[i] = b
                members.runners_up[i] = a
                members.upper[i] = np.inf
                n_moves += 1
        n_tried += stop - start
        if n_moves == moves_before:
            break
        stop = end
    return n_moves, n_tried
