"""The inner loops of the constructive methods. `remaining` lists the rows that no cluster has taken, in order."""

from typing import cast

import numpy as np

from covey.core.row_kernels import Rows, add_row, squared_distance, squared_norm_of
from covey.jit.compiler import inlined, kernel
from covey.jit.machine import as_index

_FIRST = cast(int, np.intp(0))  # Numba would compile the helpers again for a plain literal


@kernel
def shift_sphere(
    rows: Rows,
    remaining: np.ndarray,
    squared_radius: float,
    n_shifts: int,
    centre: np.ndarray,
    sums: np.ndarray,
    outside: np.ndarray,
) -> tuple[bool, int]:
    """Move `centre` to the mean of the remaining rows within the radius, up to `n_shifts` times, and list the others.

    Return whether it rests, and their count. The radius is in the rows' units, and `sums` is a padded line of scratch.
    """
    n_outside = 0
    for shift in range(n_shifts + 1):
        for f in range(sums.shape[1]):
            sums[0, f] = 0.0
        mass = 0.0
        spread = 0.0
        n_outside = 0
        norm = squared_norm_of(centre, _FIRST, rows.scale)
        for i in range(len(remaining)):
            row = remaining[i]
            distance = squared_distance(rows, row, centre, _FIRST, norm)
            outside[as_index(n_outside)] = row
            n_outside += not distance <= squared_radius
            if distance <= squared_radius and shift < n_shifts:
                add_row(rows, row, rows.weights[row], sums, _FIRST)
                mass += rows.weights[row]
                spread += distance
        if spread == 0:  # it lies on all of its rows, or this pass only listed them
            return shift < n_shifts, n_outside
        has_moved = False
        for f in range(centre.shape[1]):
            before = centre[0, f]
            centre[0, f] = rows.origin[f] + sums[0, f] / mass / rows.scale
            has_moved |= centre[0, f] != before
        if not has_moved:
            break
    return True, n_outside


@kernel
def grow_chains(
    distances: np.ndarray,
    min_gap: float,
    ratio: float,
    remaining: np.ndarray,
    partners: np.ndarray,
    links: np.ndarray,
    labels: np.ndarray,
) -> int:
    """Grow clusters one after another, and return their number. The first three arguments are squared.

    `labels` start at -1. `partners` holds each row's farthest, and `links` is scratch.
    """
    n_remaining = len(remaining)
    n_chains = 0
    while n_remaining:
        i = _end_of_farthest_pair(distances, remaining, n_remaining, partners, labels)
        for other in range(n_remaining):
            links[other] = np.inf
        while True:
            row = remaining[i]
            nearest = 0
            link = np.inf
            labels[row] = n_chains
            n_remaining -= 1
            for other in range(i, n_remaining):
                remaining[other] = remaining[other + 1]
                links[other] = links[other + 1]
            for other in range(n_remaining):
                gap = distances[row, remaining[other]]
                links[other] = gap = gap if gap < links[other] else links[other]
                if gap < link:
                    nearest, link = other, gap
            if not n_remaining:
                break
            if link > ratio * min_gap and _has_nearer(distances, remaining, n_remaining, nearest, link / ratio):
                break
            i = nearest
        n_chains += 1
    return n_chains


@inlined
def _end_of_farthest_pair(
    distances: np.ndarray, remaining: np.ndarray, n_remaining: int, partners: np.ndarray, labels: np.ndarray
) -> int:
    """A row whose partner is taken gets a new one only if the old pair was farther apart than the best so far."""
    end, span = 0, -1.0
    for i in range(n_remaining):
        row = remaining[i]
        if labels[partners[row]] >= 0 and distances[row, partners[row]] > span:
            farthest = -1.0
            for other in range(n_remaining):
                if distances[row, remaining[other]] > farthest:
                    partners[row] = remaining[other]
                    farthest = distances[row, remaining[other]]
        if distances[row, partners[row]] > span:
            end, span = i, distances[row, partners[row]]
    return end


@inlined
def _has_nearer(distances: np.ndarray, remaining: np.ndarray, n_remaining: int, i: int, limit: float) -> bool:
    """Whether another remaining row lies within `limit` of this one."""
    other = 0
    while other < n_remaining and (other == i or distances[remaining[i], remaining[other]] >= limit):
        other += 1
    return other < n_remaining
