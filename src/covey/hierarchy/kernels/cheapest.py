"""Merging in order of cost, for the rules under which a merge can make others cheaper (Müllner, 2011)."""

import numpy as np

from covey.hierarchy.kernels.forest import Forest, first_least, record_merge
from covey.hierarchy.kernels.spaces import Space, is_at_hand, merge, nearest, release
from covey.jit.compiler import kernel


@kernel
def merge_cheapest_first(
    space: Space, forest: Forest, bounds: np.ndarray, partners: np.ndarray, partner_sizes: np.ndarray, n_steps: int
) -> int:
    """Every pair costs at least the bound of the member that was scanned last. Return a row that is missing, or -1."""
    for _ in range(n_steps):
        if forest.n_merges[0] == len(forest.costs):
            break
        a, cost = first_least(bounds, 0, np.inf)
        b = partners[a]
        if not is_at_hand(space, forest, a):
            return a
        if forest.sizes[b] == partner_sizes[a]:
            if not is_at_hand(space, forest, b):
                return b
            merge(space, forest, a, b)
            record_merge(forest, a, b, cost)
            bounds[0, b] = np.inf
        partners[a], bounds[0, a] = nearest(space, forest, a, np.inf)
        partner_sizes[a] = forest.sizes[partners[a]]
        release(space, forest, a)
    return -1
