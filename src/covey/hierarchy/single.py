"""Single linkage, which is the minimum spanning tree with its edges in order (Gower and Ross, 1969)."""

import numpy as np

from covey.hierarchy.distances import SHARES_OF_SQUARE, Distances, Measured
from covey.hierarchy.merges import in_given_order, lowest_first
from covey.neighbours.spanning import spanning_tree
from covey.neighbours.tree import NORMS


def _prim(distances: Distances) -> np.ndarray:
    """Grow the tree from row 0 (Prim, 1957), with one row of distances at a time."""
    n, row = distances.n, np.empty((1, distances.n))
    pairs, heights = np.zeros((n - 1, 2), np.intp), np.empty(n - 1)
    gaps, partners, is_outside, newest = (
        np.full(n, np.inf),
        np.zeros(n, np.intp),
        np.ones(n, bool),
        np.zeros(1, np.intp),
    )
    for merge in range(n - 1):
        is_outside[newest[0]], gaps[newest[0]] = False, np.inf
        nearer = ((distances.rows(newest, row)[0] < gaps) & is_outside).nonzero()
        gaps[nearer], partners[nearer] = row[0][nearer], newest[0]
        newest[0] = pairs[merge, 0] = joining = gaps.argmin()
        pairs[merge, 1], heights[merge] = partners[joining], gaps[joining]
    return lowest_first(pairs, heights)


def single_linkage(distances: Distances, n_threads: int) -> np.ndarray:
    if isinstance(distances, Measured) and isinstance(name := distances.metric.name, str):
        if name in NORMS:
            return in_given_order(*spanning_tree(distances.points, n_threads, name))
        if name in SHARES_OF_SQUARE:
            pairs, lengths = spanning_tree(distances.points, n_threads)
            return in_given_order(pairs, SHARES_OF_SQUARE[name] * np.square(lengths))
    return _prim(distances)
