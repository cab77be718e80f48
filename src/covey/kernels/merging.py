"""Merging weighted centres, always the pair that raises the k-means cost least (Ward, 1963)."""

import numpy as np

from covey.kernels import simd
from covey.kernels.compiler import helper, kernel
from covey.kernels.machine import lowest_bit

LANES = 8
# Rows of the `notes` matrix, which is padded with NaN to a multiple of LANES columns
INVERSE_SIZE, RISE, PARTNER, PARTNER_INVERSE_SIZE, COSTS = range(5)


@helper
def _least_in(notes: np.ndarray, row: int) -> int:
    """The first column with the row's least value. NaN never wins."""
    least = simd.splat(np.inf, np.float64, LANES)
    for j in range(0, notes.shape[1], LANES):
        least = simd.minimum(simd.load(notes, (row, j), LANES), least)
    value = simd.least_of(least)
    for j in range(0, notes.shape[1], LANES):
        found = simd.load(notes, (row, j), LANES) <= value
        if found:
            return j + lowest_bit(found)
    return 0


@kernel
def merge_centres(centres: np.ndarray, distances: np.ndarray, notes: np.ndarray, n_merges: int) -> None:
    """Merge in place, given the squared `distances`. A centre that is gone gets a NaN inverse size.

    A merge never makes another one cheaper, so an outdated RISE is a lower bound, renewed only when it comes first.
    """
    while n_merges:
        a = _least_in(notes, RISE)
        b = int(notes[PARTNER, a])
        if notes[INVERSE_SIZE, b] != notes[PARTNER_INVERSE_SIZE, a]:
            for j in range(0, len(centres), LANES):
                distance = simd.convert(simd.load_clipped(distances, (a, j), LANES), np.float64)
                inverse_sizes = simd.load(notes, (INVERSE_SIZE, j), LANES) + notes[INVERSE_SIZE, a]
                simd.store(notes, (COSTS, j), distance / inverse_sizes)
            notes[COSTS, a] = np.nan
            b = _least_in(notes, COSTS)
            notes[RISE, a], notes[PARTNER, a] = notes[COSTS, b], b
            notes[PARTNER_INVERSE_SIZE, a] = notes[INVERSE_SIZE, b]
            continue

        share_a = notes[INVERSE_SIZE, b] / (notes[INVERSE_SIZE, a] + notes[INVERSE_SIZE, b])
        share_b = notes[INVERSE_SIZE, a] / (notes[INVERSE_SIZE, a] + notes[INVERSE_SIZE, b])
        for f in range(0, centres.shape[1], LANES):
            part = simd.load_clipped(centres, (b, f), LANES) * share_b
            simd.store_clipped(centres, (a, f), simd.fma(simd.load_clipped(centres, (a, f), LANES), share_a, part))
        between = share_a * share_b * distances[a, b]
        for j in range(len(centres)):
            distances[j, a] = distances[a, j] = share_a * distances[a, j] + share_b * distances[b, j] - between
        notes[INVERSE_SIZE, a] *= share_a
        notes[INVERSE_SIZE, b] = notes[RISE, b] = np.nan
        n_merges -= 1
