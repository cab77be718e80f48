"""The fitted row nearest to each new row."""

from functools import cached_property
from typing import cast

import numpy as np

from covey.hierarchy.distances import Measured
from covey.jit.threads import map_in_threads
from covey.neighbours.brute_force import ScanningFinder, are_scanned
from covey.neighbours.kdtree import Scaled, build_tree, scaled
from covey.neighbours.searching import MOST_DIRECT_FEATURES, Finder, Searcher

_BLOCK_VALUES = 2**20
_WORTH_A_TREE = 10**7  # pairs of new and fitted rows with many features
_FEWEST_EXPECTED = 1000  # new rows over all calls, since the tree is kept


class NearestRows:
    """Ties go to the first."""

    def __init__(self, fitted: Measured, n_threads: int) -> None:
        self._fitted, self._n_threads = fitted, n_threads
        self._rows = scaled(fitted.points, fitted.norm) if fitted.norm else None

    @cached_property
    def _finder(self) -> Finder | ScanningFinder:
        rows, ranks = cast(Scaled, self._rows), np.arange(self._fitted.n, dtype=np.int32)
        if are_scanned(rows):
            return ScanningFinder(rows, ranks, self._n_threads)
        return Finder(Searcher(build_tree(rows, self._n_threads), self._n_threads), ranks)

    def find(self, points: np.ndarray) -> np.ndarray:
        fitted, n_pairs = self._fitted, max(len(points), _FEWEST_EXPECTED) * self._fitted.n
        if self._rows and (
            are_scanned(self._rows) or points.shape[1] <= MOST_DIRECT_FEATURES or n_pairs > _WORTH_A_TREE
        ):
            return self._finder.find(points)[0]
        step = max(_BLOCK_VALUES // fitted.n, 8)

        def nearest_in_block(start: int) -> np.ndarray:
            return fitted.metric.between(points[start : start + step], fitted.points).argmin(axis=1)

        return np.concatenate(map_in_threads(nearest_in_block, range(0, len(points), step), self._n_threads))
