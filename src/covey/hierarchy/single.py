"""Single linkage, which is the minimum spanning tree with its edges in order (Gower and Ross, 1969)."""

import numpy as np

from covey.core.capacity import is_modest
from covey.hierarchy.distances import SHARES_OF_SQUARE, Distances, Given, Measured
from covey.hierarchy.merges import in_given_order, lowest_first
from covey.neighbours.brute_force import span_given, span_lines
from covey.neighbours.spanning import spanning_tree


def single_linkage(distances: Distances, n_threads: int) -> np.ndarray:
    if isinstance(distances, Measured) and (norm := distances.norm):
        pairs, lengths = spanning_tree(distances.points, n_threads, norm)
        share = SHARES_OF_SQUARE.get(str(distances.metric.name))
        return in_given_order(pairs, lengths if share is None else share * np.square(lengths))
    n = distances.n
    if isinstance(distances, Given):
        return lowest_first(*span_given(distances.values, np.zeros(n)))
    if is_modest(8 * n * n):
        return lowest_first(*span_given(distances.square(n_threads), np.zeros(n)))
    return lowest_first(*span_lines(lambda i: distances.rows(np.array([i]))[0], np.zeros(n)))
