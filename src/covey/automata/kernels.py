"""A collective of two-alternative automata, one for each row, that decide between one cluster and the rest."""

from typing import NamedTuple

import numpy as np

from covey.core.row_kernels import Rows, add_row, row_products
from covey.jit.compiler import kernel
from covey.jit.random_numbers import draw

REST = 0
CLUSTER = 1
_TINY = 1e-300


class Collective(NamedTuple):
    states: np.ndarray  # from 1 to the depth for "in the cluster", and from -1 to minus the depth for "not in it"
    sides: np.ndarray  # REST or CLUSTER: the alternative that each row has taken
    ratios: np.ndarray  # each row's distance to the rest over its distance to the cluster
    sums: np.ndarray  # (2, padded d): each side's weighted sum of rows


@kernel
def assess(rows: Rows, collective: Collective, use_means: bool) -> bool:
    """The cycle's first step, in O(n): two moments of a side give any row's summed squared distance to it.

    Return False if a side is empty.
    """
    _, sides, ratios, sums = collective
    for f in range(sums.shape[1]):
        sums[REST, f] = sums[CLUSTER, f] = 0.0
    mass = rest_mass = squares = rest_squares = 0.0
    for i in range(len(sides)):
        weight = rows.weights[i]
        square = weight * add_row(rows, i, weight, sums, np.intp(sides[i]))
        if sides[i] == CLUSTER:
            mass += weight
            squares += square
        else:
            rest_mass += weight
            rest_squares += square
    if mass == 0 or rest_mass == 0:
        return False
    factor = mass / rest_mass if use_means else 1.0
    for i in range(len(sides)):
        own, with_rest, with_cluster = row_products(rows, i, sums, np.intp(REST), np.intp(CLUSTER))
        to_rest = max(rest_mass * own - 2 * with_rest + rest_squares, _TINY)
        to_cluster = max(mass * own - 2 * with_cluster + squares, _TINY)
        ratios[i] = min(max(factor * to_rest / to_cluster, 1e-100), 1e100)
    return True


@kernel
def react(collective: Collective, low: float, high: float, depth: int, temperature: float, stream: np.ndarray) -> int:
    """The other three steps: signal each automaton, move it, and take its alternative. Count the rows that moved."""
    states, sides, ratios, _ = collective
    counter = stream[0]
    n_moved = 0
    for i in range(len(states)):
        ratio = ratios[i]
        # A reward inside the cluster and a punishment outside it are the same move: towards the cluster.
        inwards = ratio > high
        if low <= ratio <= high:
            chance, _unused, counter = draw(counter)
            inwards = chance * (1 + ratio) < ratio
        if inwards:
            state = 1 if states[i] == -1 else min(states[i] + 1, depth)
        else:
            state = -1 if states[i] == 1 else max(states[i] - 1, -depth)
        inside = state > 0
        if temperature > 0:
            doubt = abs(state) * max(ratio / high - 1, low / ratio - 1, 0.0) / temperature
            if doubt < 20:
                chance, _unused, counter = draw(counter)
                inside ^= 4 * abs(state) * chance < np.exp(-doubt)
        n_moved += inside != (sides[i] == CLUSTER)
        states[i] = state
        sides[i] = inside
    stream[0] = counter
    return n_moved
