"""A spanning tree from the approximate neighbour graph, for rows with so many features that an exact one takes n² time.

The graph alone has no edges between groups that stand apart, or only long ones through outliers. So it gains those of
ever smaller samples, whose neighbours lie ever farther off, until the last sample's rows all meet. The ends of
such an edge then walk towards each other. Every edge is a real pair of rows, so no merge comes too early.
"""

import math

import numpy as np

from covey.core.messages import Progress
from covey.neighbours.graph import nearest_neighbours
from covey.neighbours.index import NeighbourIndex, components_of, take_rows
from covey.neighbours.space import Space
from covey.neighbours.spanning import lightest_first, spanning_forest
from covey.neighbours.spanning_kernels import Edges

_MIN_NEIGHBOURS = 15
_THINNING = 4  # from one sample to the next. A group that fills its rows' lists then keeps a few rows.
_SPARE_WALKS = 512  # from the smallest samples' edges: one walk may stall, or join two groups that are not the closest
_WALKS_AT_ONCE = 1024


def spanning_tree_at(
    index: NeighbourIndex, recall: float, min_samples: int = 1, alpha: float = 1.0, progress: Progress | None = None
) -> Edges:
    """The edges of `index.spanning_tree`, or nearly those if `recall` is below 1 and that is quicker."""
    if recall < 1 and index.points is not None:
        k = max(_MIN_NEIGHBOURS, min_samples + 2)
        space = Space(index.metric, index.points, None, index.n_threads)
        if space.suits_products(k):
            return _GraphTree(index, k, recall, min_samples, alpha).grow(space, progress)
    return index.spanning_tree(min_samples, alpha, progress)[0]


class _GraphTree:
    def __init__(self, index: NeighbourIndex, k: int, recall: float, min_samples: int, alpha: float) -> None:
        self.index = index
        self.k = k
        self.recall = recall
        self.alpha = alpha
        self.distances, self.neighbours = self._neighbours_among(index.points)
        self.cores = self.distances[:, min_samples - 2] if min_samples > 1 else np.zeros(index.n)

    def _neighbours_among(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return nearest_neighbours(self.index.metric, points, self.k, recall=self.recall, n_threads=self.index.n_threads)

    def _weights(self, these: np.ndarray, distances: np.ndarray, those: np.ndarray) -> np.ndarray:
        """Mutual reachability, from each of `these` rows to its line of `those`."""
        return np.maximum(np.maximum(distances / self.alpha, self.cores[these, None]), self.cores[those])

    def _edges(self, these: np.ndarray, distances: np.ndarray, those: np.ndarray) -> Edges:
        ends = np.column_stack([these.repeat(those.shape[1]), those.ravel()])
        return Edges(ends, self._weights(these, distances, those).ravel())

    def _forest(self, *parts: Edges) -> Edges:
        return spanning_forest(self.index.n, lightest_first(_joined(*parts)))

    def grow(self, space: Space, progress: Progress | None) -> Edges:
        n = self.index.n
        rng = np.random.default_rng(0)
        sample = np.arange(n, dtype=np.int32)
        forest = self._forest(self._edges(sample, self.distances, self.neighbours))
        levels = []
        while len(sample) > self.k + 1:
            if progress:
                progress(1 - len(sample) / n / _THINNING, math.nan)
            sample = rng.permutation(sample)
            is_kept = np.arange(len(sample)) < max(len(sample) // _THINNING, self.k + 1)
            is_kept[np.unique(components_of(n, *forest.ends.T)[sample], return_index=True)[1]] = True
            sample = np.sort(sample[is_kept])
            distances, places = self._neighbours_among(take_rows(self.index.points, sample))
            levels.append(self._edges(sample, distances, sample[places]))
            forest = self._forest(forest, levels[-1])
        is_listed = (self.neighbours[forest.ends[:, 0]] == forest.ends[:, 1:]).any(axis=1)
        parts = components_of(n, *forest.ends[is_listed].T)
        spare = _between(parts, _joined(*levels))
        bridges = _joined(_between(parts, forest), Edges(spare.ends[-_SPARE_WALKS:], spare.weights[-_SPARE_WALKS:]))
        return self._forest(forest, self._shortened(bridges, parts, space))

    def _shortened(self, bridges: Edges, parts: np.ndarray, space: Space) -> Edges:
        """Move each end in turn to a better row nearby in its own part, until neither can move. It works in place."""
        ends, weights = bridges
        task = space.task(4 * self.k)
        for walking in np.array_split(np.arange(len(ends)), len(ends) // _WALKS_AT_ONCE + 1):
            while len(walking):
                before = weights[walking]
                for side in 0, 1:
                    fixed, moving = ends[walking, 1 - side], ends[walking, side]
                    lengths, rows = task.measure(fixed, self._round(moving, parts))
                    found = self._weights(fixed, space.distances_of(lengths), rows)
                    best = np.arange(len(walking)), found.argmin(axis=1)
                    is_lighter = found[best] < weights[walking]
                    ends[walking[is_lighter], side] = rows[best][is_lighter]
                    weights[walking[is_lighter]] = found[best][is_lighter]
                walking = walking[weights[walking] < before]
        return bridges

    def _round(self, rows: np.ndarray, parts: np.ndarray) -> np.ndarray:
        """The neighbours of each row and theirs. Those in another part give way to the row itself."""
        first = self.neighbours[rows, :_MIN_NEIGHBOURS]
        near = np.hstack([first, self.neighbours[first, :_MIN_NEIGHBOURS].reshape(len(rows), -1)])
        return np.where(parts[near] == parts[rows, None], near, rows[:, None])


def _joined(*parts: Edges) -> Edges:
    return Edges(*map(np.concatenate, zip(*parts, strict=True)))


def _between(parts: np.ndarray, edges: Edges) -> Edges:
    are_apart = parts[edges.ends[:, 0]] != parts[edges.ends[:, 1]]
    return Edges(edges.ends[are_apart], edges.weights[are_apart])
