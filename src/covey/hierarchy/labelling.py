"""The fitted row nearest to each new row."""

import numpy as np

from covey.hierarchy.distances import Measured
from covey.kernels.radius import Closest
from covey.kernels.threads import map_in_threads
from covey.neighbours.searching import Searcher
from covey.neighbours.tree import build_tree, node_ranges

_BLOCK_VALUES = 2**20
_WORTH_A_TREE = 200, 10**7  # new rows, and their pairs with fitted ones


def nearest_rows(points: np.ndarray, fitted: Measured, n_threads: int) -> np.ndarray:
    """Ties go to the first."""
    if fitted.norm and len(points) > max(_WORTH_A_TREE[0], _WORTH_A_TREE[1] / fitted.n):
        tree, nearest = build_tree(fitted.points, n_threads, fitted.norm), np.empty(len(points), np.int32)
        task = Closest(np.inf, tree.order, node_ranges(tree, tree.order), nearest, np.empty(len(points)))
        Searcher(tree, n_threads).run_for(task, points, 1)
        return nearest
    step = max(_BLOCK_VALUES // fitted.n, 8)

    def nearest_in_block(start: int) -> np.ndarray:
        return fitted.metric.between(points[start : start + step], fitted.points).argmin(axis=1)

    return np.concatenate(map_in_threads(nearest_in_block, range(0, len(points), step), n_threads))
