"""Single linkage, which is the minimum spanning tree with its edges in order (Gower and Ross, 1969)."""

import numpy as np

from covey.hierarchy.distances import SHARES_OF_SQUARE, Distances, Measured
from covey.hierarchy.merges import in_given_order, lowest_first
from covey.neighbours.spanning import span_lines, spanning_tree


def single_linkage(distances: Distances, n_threads: int) -> np.ndarray:
    if isinstance(distances, Measured) and (norm := distances.norm):
        pairs, lengths = spanning_tree(distances.points, n_threads, norm)
        share = SHARES_OF_SQUARE.get(str(distances.metric.name))
        return in_given_order(pairs, lengths if share is None else share * np.square(lengths))
    return lowest_first(*span_lines(lambda i: distances.rows(np.array([i]))[0], np.zeros(distances.n)))
