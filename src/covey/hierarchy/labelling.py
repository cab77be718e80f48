"""The fitted row nearest to each new row."""

from functools import cached_property

import numpy as np

from covey.hierarchy.distances import Measured
from covey.kernels.threads import map_in_threads
from covey.neighbours.searching import MOST_DIRECT_FEATURES, Finder, Searcher
from covey.neighbours.tree import build_tree, scaled

_BLOCK_VALUES = 2**20
_WORTH_A_TREE = 10**5, 10**7  # pairs of new and fitted rows, with few features and with many
_FEWEST_EXPECTED = 1000  # new rows over all calls, since the tree is kept


class NearestRows:
    """Ties go to the first."""

    def __init__(self, fitted: Measured, n_threads: int) -> None:
        self._fitted, self._n_threads = fitted, n_threads

    @cached_property
    def _finder(self) -> Finder:
        tree = build_tree(scaled(self._fitted.points, str(self._fitted.norm)), self._n_threads)
        return Finder(Searcher(tree, self._n_threads), np.arange(self._fitted.n, dtype=np.int32))

    def find(self, points: np.ndarray) -> np.ndarray:
        fitted, is_wide = self._fitted, points.shape[1] > MOST_DIRECT_FEATURES
        if fitted.norm and max(len(points), _FEWEST_EXPECTED) * fitted.n > _WORTH_A_TREE[is_wide]:
            return self._finder.find(points)[0]
        step = max(_BLOCK_VALUES // fitted.n, 8)

        def nearest_in_block(start: int) -> np.ndarray:
            return fitted.metric.between(points[start : start + step], fitted.points).argmin(axis=1)

        return np.concatenate(map_in_threads(nearest_in_block, range(0, len(points), step), self._n_threads))
