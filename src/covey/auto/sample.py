"""A sample in one space, with what every candidate and measure reads: its neighbour graph and its density."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from covey.auto.kernels import Splits, find_splits, join_but
from covey.auto.spaces import MAX_FEATURES, main_axes, standardised
from covey.core.duplicates import numbered_rows
from covey.distances.metric import check_metric
from covey.evaluation.valleys import smooth_steps
from covey.graph.parts import components
from covey.graph.weights import balanced_graph, neighbour_graph
from covey.neighbours.graph import nearest_neighbours

N_NEIGHBOURS = 24
GRAPH_NEIGHBOURS = 12
BRIDGING_ROWS = 400
SPREAD = 0.2


@dataclass(frozen=True)
class Sample:
    X: np.ndarray
    """Centred, of unit spread, and on its main axes. Counts and ratings are spread over their steps."""
    distances: np.ndarray
    indices: np.ndarray

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.log(np.maximum(self.distances, 1e-12))

    @cached_property
    def dimension(self) -> float:
        """The intrinsic dimension (Levina and Bickel, 2004)."""
        return float(np.clip(1 / max((self.lengths[:, -1:] - self.lengths[:, :-1]).mean(), 1e-3), 0.7, 40))

    def radii(self, k: int) -> np.ndarray:
        """The logarithm of each row's distance to about its k-th neighbour, which falls as the density rises."""
        k = min(k, self.distances.shape[1])
        return self.lengths[:, k // 2 : k].mean(axis=1)

    @cached_property
    def smooth_radii(self) -> np.ndarray:
        radii = self.radii(N_NEIGHBOURS)
        return (radii + 2 * radii[self.indices[:, :8]].mean(axis=1)) / 3

    @cached_property
    def sharp_radii(self) -> np.ndarray:
        return self.radii(4)

    @cached_property
    def graph(self) -> sp.csr_array:
        return balanced_graph(self.distances[:, :GRAPH_NEIGHBOURS], self.indices[:, :GRAPH_NEIGHBOURS])

    @cached_property
    def _edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Those of the neighbour graph, each once, and a few between its components. Their lengths are logarithms."""
        n, k = self.indices.shape
        starts = np.repeat(np.arange(n), k)
        ends = self.indices.ravel()
        lengths = self.lengths.ravel()
        is_first = (starts < ends) | (lengths > self.lengths[ends, -1] - 1e-9)
        pairs = np.column_stack([starts[is_first], ends[is_first]])
        n_parts, parts = components(neighbour_graph(self.indices))
        if n_parts == 1:
            return pairs, lengths[is_first]
        rows = np.union1d(np.arange(min(n, BRIDGING_ROWS)), np.unique(parts, return_index=True)[1])
        first, second = np.nonzero(parts[rows, None] < parts[rows])
        bridges = np.log(cdist(self.X[rows], self.X[rows])[first, second])
        return np.r_[pairs, np.c_[rows[first], rows[second]]], np.r_[lengths[is_first], bridges]

    def splits(self, radii: np.ndarray) -> Splits:
        """The spanning tree under mutual reachability (Campello, Moulavi and Sander, 2013) with these radii."""
        pairs, lengths = self._edges
        # Many edges tie at a sparse row's radius, and the shortest of them should win.
        heights = np.maximum(radii[pairs].max(axis=1), lengths) + 1e-3 * (lengths - lengths.min())
        order = np.argsort(heights, kind="stable")
        n = len(radii)
        splits = Splits(
            ends=np.empty((n - 1, 2), np.intp),
            heights=np.empty(n - 1),
            sizes=np.empty(n - 1),
            depths=np.empty(n - 1),
            masses=np.empty(n - 1),
            peaks=np.empty((n - 1, 2), np.intp),
        )
        parents, peaks = np.empty((2, n), np.intp)
        sizes, sums = np.empty((2, n))
        find_splits(pairs[order], heights[order], radii, parents, peaks, sizes, sums, splits)
        return splits

    @cached_property
    def mode_splits(self) -> Splits:
        return self.splits(self.smooth_radii)

    @cached_property
    def density_splits(self) -> Splits:
        return self.splits(self.radii(8))

    @cached_property
    def gap_splits(self) -> Splits:
        return self.splits(self.radii(2))


def cut_tree(splits: Splits, edges: np.ndarray) -> np.ndarray:
    """The rows' labels without these edges."""
    is_cut = np.zeros(len(splits.ends), bool)
    is_cut[edges] = True
    parents = np.empty(len(is_cut) + 1, np.intp)
    join_but(splits.ends, is_cut, parents)
    return parents


def make_sample(features: np.ndarray) -> Sample:
    """`features` are in a random order, and are not all equal."""
    rng = np.random.default_rng(0)
    X = np.asarray(smooth_steps(features, rng)) if features.shape[1] <= MAX_FEATURES else features
    X = standardised(X)
    X = X @ main_axes(X).T
    X /= np.sqrt(X.var(axis=0).sum())
    numbers, firsts = numbered_rows(X)
    is_copy = firsts[numbers] != np.arange(len(X))
    # Copies have no distance between them, and so no density, until they are spread part of the way to the next row.
    reaches = _neighbours(X[firsts], 1)[0][numbers] if is_copy.any() else np.zeros((len(X), 1))
    X += (SPREAD * reaches * is_copy[:, None] / np.sqrt(X.shape[1]) + 1e-9) * rng.standard_normal(X.shape)
    distances, indices = _neighbours(X, int(np.clip(len(X) // 6, min(3, len(X) - 1), N_NEIGHBOURS)))
    return Sample(X=X, distances=distances, indices=indices)


def _neighbours(X: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    return nearest_neighbours(check_metric("euclidean", None), X, k, recall=1.0)
