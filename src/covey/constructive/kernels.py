"""The inner loops of the constructive methods. `waiting` lists the rows that no cluster has taken, in order."""

from typing import cast

import numpy as np

from covey.core.row_kernels import Rows, add_row, squared_distance, squared_norm_of
from covey.jit.compiler import inlined, kernel
from covey.jit.machine import as_index

_FIRST = cast(int, np.intp(0))  # Numba would compile the helpers again for a plain literal


@kernel
def shift_sphere(
    rows: Rows,
    waiting: np.ndarray,
    reach: float,
    n_shifts: int,
    centre: np.ndarray,
    sums: np.ndarray,
    outside: np.ndarray,
) -> tuple[bool, int]:
    """Move `centre` to the mean of the waiting rows within `reach`, up to `n_shifts` times, and list the others.

    Return whether it rests, and their count. `reach` is a squared radius in the rows' units, and `sums` a padded line
    of scratch.
    """
    n_outside = 0
    for shift in range(n_shifts + 1):
        for f in range(sums.shape[1]):
            sums[0, f] = 0.0
        mass, spread, n_outside = 0.0, 0.0, 0
        norm = squared_norm_of(centre, _FIRST, rows.scale)
        for place in range(len(waiting)):
            row = waiting[place]
            distance = squared_distance(rows, row, centre, _FIRST, norm)
            outside[as_index(n_outside)] = row
            n_outside += not distance <= reach
            if distance <= reach and shift < n_shifts:
                add_row(rows, row, rows.weights[row], sums, _FIRST)
                mass, spread = mass + rows.weights[row], spread + distance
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
    least_gap: float,
    ratio: float,
    waiting: np.ndarray,
    partners: np.ndarray,
    links: np.ndarray,
    labels: np.ndarray,
) -> int:
    """Grow clusters one after another, and return their number. The first three arguments are squared.

    `labels` start at -1. `partners` holds each row's farthest, and `links` is scratch.
    """
    n_waiting, n_chains = len(waiting), 0
    while n_waiting:
        place = _end_of_farthest_pair(distances, waiting, n_waiting, partners, labels)
        for other in range(n_waiting):
            links[other] = np.inf
        while True:
            row, nearest, link = waiting[place], 0, np.inf
            labels[row], n_waiting = n_chains, n_waiting - 1
            for other in range(place, n_waiting):
                waiting[other], links[other] = waiting[other + 1], links[other + 1]
            for other in range(n_waiting):
                gap = distances[row, waiting[other]]
                links[other] = gap = gap if gap < links[other] else links[other]
                if gap < link:
                    nearest, link = other, gap
            if not n_waiting or (
                link > ratio * least_gap and _has_nearer(distances, waiting, n_waiting, nearest, link / ratio)
            ):
                break
            place = nearest
        n_chains += 1
    return n_chains


@inlined
def _end_of_farthest_pair(
    distances: np.ndarray, waiting: np.ndarray, n_waiting: int, partners: np.ndarray, labels: np.ndarray
) -> int:
    """A row whose partner is taken gets a new one only if the old pair was farther apart than the best so far."""
    end, span = 0, -1.0
    for place in range(n_waiting):
        row = waiting[place]
        if labels[partners[row]] >= 0 and distances[row, partners[row]] > span:
            farthest = -1.0
            for other in range(n_waiting):
                if distances[row, waiting[other]] > farthest:
                    partners[row], farthest = waiting[other], distances[row, waiting[other]]
        if distances[row, partners[row]] > span:
            end, span = place, distances[row, partners[row]]
    return end


@inlined
def _has_nearer(distances: np.ndarray, waiting: np.ndarray, n_waiting: int, place: int, limit: float) -> bool:
    """Whether another waiting row lies within `limit` of this one."""
    other = 0
    while other < n_waiting and (other == place or distances[waiting[place], waiting[other]] >= limit):
        other += 1
    return other < n_waiting
