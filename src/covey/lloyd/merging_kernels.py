"""Merging weighted centres, always the pair that raises the k-means cost least (Ward, 1963)."""

import numpy as np

from covey.jit import simd
from covey.jit.compiler import helper, kernel
from covey.jit.machine import as_index, lowest_bit, round_up

LANES = 8
# Rows of the `table` matrix, which is padded with NaN to a multiple of LANES columns
SIZE, INVERSE_SIZE, RISE, PARTNER, PARTNER_INVERSE_SIZE, COSTS = range(6)


def new_table(n_centres: int) -> np.ndarray:
    return np.full((6, round_up(n_centres, LANES)), np.nan)


@helper
def _least_in(table: np.ndarray, row: int) -> int:
    """The first column with the row's least value. NaN never wins."""
    least = simd.splat(np.inf, np.float64, LANES)
    for j in range(0, table.shape[1], LANES):
        least = simd.minimum(simd.load(table, (row, j), LANES), least)
    value = simd.least_of(least)
    for j in range(0, table.shape[1], LANES):
        found = simd.load(table, (row, j), LANES) <= value
        if found:
            return j + lowest_bit(found)
    return 0


@helper
def merge_pairs(centres: np.ndarray, distances: np.ndarray, table: np.ndarray, k: int) -> None:
    """Merge in place until the first `k` centres are all that remain, given each one's SIZE and squared `distances`.

    A merge never makes another one cheaper, so an outdated RISE is a lower bound, renewed only when it comes first.
    """
    m = distances.shape[1]
    for j in range(m):
        table[INVERSE_SIZE, j] = 1 / max(table[SIZE, j], 1e-100)  # NaN once the centre is gone
        table[RISE, j] = table[PARTNER, j] = 0.0
    n_merges = m - k
    while n_merges:
        a = _least_in(table, RISE)
        b = as_index(table[PARTNER, a])
        if table[INVERSE_SIZE, b] != table[PARTNER_INVERSE_SIZE, a]:
            for j in range(0, m, LANES):
                distance = simd.convert(simd.load_clipped(distances, (a, j), LANES), np.float64)
                inverse_sizes = simd.load(table, (INVERSE_SIZE, j), LANES) + table[INVERSE_SIZE, a]
                simd.store(table, (COSTS, j), distance / inverse_sizes)
            table[COSTS, a] = np.nan
            b = _least_in(table, COSTS)
            table[RISE, a] = table[COSTS, b]
            table[PARTNER, a] = b
            table[PARTNER_INVERSE_SIZE, a] = table[INVERSE_SIZE, b]
            continue

        share_a = table[INVERSE_SIZE, b] / (table[INVERSE_SIZE, a] + table[INVERSE_SIZE, b])
        share_b = table[INVERSE_SIZE, a] / (table[INVERSE_SIZE, a] + table[INVERSE_SIZE, b])
        for f in range(0, centres.shape[1], LANES):
            part = simd.load_clipped(centres, (b, f), LANES) * share_b
            simd.store_clipped(centres, (a, f), simd.fma(simd.load_clipped(centres, (a, f), LANES), share_a, part))
        between = share_a * share_b * distances[a, b]
        for j in range(m):
            distances[j, a] = distances[a, j] = share_a * distances[a, j] + share_b * distances[b, j] - between
        table[INVERSE_SIZE, a] *= share_a
        table[INVERSE_SIZE, b] = table[RISE, b] = np.nan
        n_merges -= 1

    n_kept = 0
    for j in range(m):
        for f in range(0, centres.shape[1], LANES):
            simd.store_clipped(centres, (n_kept, f), simd.load_clipped(centres, (j, f), LANES))
        n_kept += table[INVERSE_SIZE, j] > 0


merge_centres = kernel(merge_pairs)
