"""The costs of many sets of centres at once, with one set in each vector lane."""

from typing import Any

import numpy as np

from covey.jit.compiler import inlined, kernel
from covey.jit.machine import VECTOR_BYTES
from covey.jit.simd import absolute, fma, load, minimum, splat, store_clipped

LANES = VECTOR_BYTES // 4  # two registers of float64


@inlined
def _add_term(manhattan: bool, centres: Any, value: float, total: Any) -> Any:
    difference = centres - value
    return total + absolute(difference) if manhattan else fma(difference, difference, total)


@inlined
def _lane_costs(manhattan: bool, width: int, rows: np.ndarray, weights: np.ndarray, lanes: np.ndarray) -> Any:
    total = zeros = splat(0, np.float64, LANES)
    last = len(rows) - 1
    for a in range(0, len(rows), 4):  # four rows at a time keep the processor's pipes full
        b = min(a + 1, last)
        c = min(a + 2, last)
        d = min(a + 3, last)
        least_a = least_b = least_c = least_d = splat(np.inf, np.float64, LANES)
        for top in range(0, len(lanes), width):
            to_a = to_b = to_c = to_d = zeros
            for feature in range(width):
                centres = load(lanes, (np.uint64(top + feature), 0), LANES)
                to_a = _add_term(manhattan, centres, rows[np.uint64(a), feature], to_a)
                to_b = _add_term(manhattan, centres, rows[np.uint64(b), feature], to_b)
                to_c = _add_term(manhattan, centres, rows[np.uint64(c), feature], to_c)
                to_d = _add_term(manhattan, centres, rows[np.uint64(d), feature], to_d)
            least_a = minimum(least_a, to_a)
            least_b = minimum(least_b, to_b)
            least_c = minimum(least_c, to_c)
            least_d = minimum(least_d, to_d)
        total = fma(least_a, weights[a], total)
        total = fma(least_b, weights[b] if b > a else 0.0, total)
        total = fma(least_c, weights[c] if c > b else 0.0, total)
        total = fma(least_d, weights[d] if d > c else 0.0, total)
    return total


@kernel
def population_costs(
    rows: np.ndarray, weights: np.ndarray, population: np.ndarray, manhattan: bool, lanes: np.ndarray, costs: np.ndarray
) -> None:
    """For each set of centres, sum the rows' weighted squared (or Manhattan) distances to their nearest centre.

    A row of `population` holds one set, centre after centre. `lanes` is scratch, with LANES values for each column.
    """
    for first in range(0, len(population), LANES):
        for lane in range(min(LANES, len(population) - first)):
            for gene in range(population.shape[1]):
                lanes[gene, lane] = population[np.uint64(first + lane), gene]
        if manhattan:
            total = _lane_costs(True, rows.shape[1], rows, weights, lanes)
        elif rows.shape[1] == 2:  # in the plane, a loop over the features would cost as much as its body
            total = _lane_costs(False, 2, rows, weights, lanes)
        else:
            total = _lane_costs(False, rows.shape[1], rows, weights, lanes)
        store_clipped(costs, first, total)
