"""A given number of clusters: finding a resolution that yields about as many, and merging any that are left over.

Among rows' neighbours a low resolution finds groups of unequal size, which modularity would cut into equal ones. In a
graph with hubs it only peels a few twigs off one huge cluster. So there is a second way, which `holds_resolution`: the
resolution never falls, and the merges are those that lose the least modularity (Clauset, Newman and Moore, 2004).
"""

import math
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import minimum_spanning_tree

from covey.graph.parts import components
from covey.leiden.kernels import Network
from covey.leiden.rounds import Partition, Rounds, round_work, without_gaps
from covey.neighbours.index import components_of

_MAX_PROBES = 32
_NARROW_ENOUGH = 1.05  # the ratio of two resolutions
_STEPS = 1.5, 30.0  # the least and the greatest ratio of a probe's resolution to the last, until two enclose the count
_CRUMB = 0.1  # of a mean cluster's weight
_CAREFUL_SHARE = 1 / 6  # of the merges that are left are made at once, where each changes what the next would lose


class Count:
    """Turns partitions into ones of exactly `k` clusters. Their costs are at the resolution that `rounds` has now."""

    def __init__(self, graph: sp.csr_array, rounds: Rounds, k: int, holds_resolution: bool) -> None:
        self.k = k
        self._holds_resolution = holds_resolution
        self.rounds = rounds
        self._penalty = rounds.penalty
        self._is_left_over = _left_over(components(graph)[1], rounds.network.degrees, k)

    def find_resolution(self, rng: np.random.Generator, out_of_time: Callable[[], bool]) -> Partition:
        """Leave `rounds` at the lowest resolution tried that gave enough clusters, and return that partition."""
        rounds = self.rounds
        enough = found = Partition(np.arange(len(self._is_left_over), dtype=np.int32), 0.0, 0.0)
        low = work = 0.0
        high = math.inf
        least = self._penalty if self._holds_resolution else 0.0
        rounds.penalty = least or 1 / rounds.total
        step = count = 1.0
        for _ in range(_MAX_PROBES):
            found = rounds.run(rounds.network, found.labels, (1.0, 1.0), rng)
            work += found.work
            last_count = count
            count = int(self._gathered(found.labels).max()) + 1
            if count < self.k:
                low = rounds.penalty
            else:
                high = rounds.penalty
                enough = found
            if count == self.k or high < _NARROW_ENOUGH * max(low, least) or (high < math.inf and out_of_time()):
                break
            # The count grows with about the root of the resolution. Where it stays the same, the steps grow.
            ratio = step if count == last_count else max(self.k / count, count / self.k)
            step = float(np.clip(ratio**2, *_STEPS))
            rounds.penalty = low * step if high == math.inf else high / step if low == 0 else math.sqrt(low * high)
        rounds.penalty = rounds.penalty if high == math.inf else high
        return Partition(enough.labels, 0.0, work)

    def exact(self, partition: Partition) -> Partition:
        """Merge adjacent clusters until `k` are left. With fewer, the cost is infinite."""
        labels = self._gathered(partition.labels)
        work = partition.work + round_work(self.rounds.network) / 4
        if labels.max() + 1 < self.k or partition.cost == math.inf:
            return Partition(labels, math.inf, work)
        if labels.max() + 1 > self.k:
            labels = self._merges(labels)[labels]
        return Partition(labels, self.rounds.cost(self.rounds.network, labels, self._penalty), work)

    def _gathered(self, labels: np.ndarray) -> np.ndarray:
        return without_gaps(np.where(self._is_left_over, len(labels), labels))

    def _merges(self, labels: np.ndarray) -> np.ndarray:
        """Each cluster's number afterwards."""
        count = int(labels.max()) + 1
        numbers = np.arange(count, dtype=np.int32)
        clusters = self.rounds.contracted(self.rounds.network, labels, count)
        while count > self.k:
            if self._holds_resolution:
                lengths = _ranked_losses(clusters, self._penalty, numbers[-1] if self._is_left_over.any() else None)
            else:
                lengths = _merging_order(clusters)
            forest = minimum_spanning_tree(lengths).tocoo()
            share = _CAREFUL_SHARE if self._holds_resolution else 1 / 2
            shortest = forest.data.argsort(kind="stable")[: math.ceil(share * (count - self.k))]
            merged = components_of(count, forest.row[shortest], forest.col[shortest])
            count -= len(shortest)
            clusters = self.rounds.contracted(clusters, merged, count)
            numbers = merged[numbers]
        return numbers


def _merging_order(clusters: Network) -> sp.csr_array:
    """For adjacent clusters, a length that is least for the pair that a falling resolution would join first."""
    starts, ends, weights, degrees = clusters
    lengths = degrees.repeat(np.diff(starts)) / weights * degrees[ends]
    return sp.csr_array((lengths, ends, starts.astype(np.int32)), (len(degrees),) * 2)


def _ranked_losses(clusters: Network, penalty: float, left_over: int | None) -> sp.csr_array:
    """The rank of what each merge would lose. The `left_over` cluster is in pieces anyway, so it may join any other."""
    starts, ends, weights, degrees = clusters
    numbers = np.arange(len(degrees), dtype=np.int32)
    sources = numbers.repeat(np.diff(starts))
    if left_over is not None:
        apart = np.setdiff1d(numbers, np.append(ends[sources == left_over], left_over))
        sources = np.append(sources, np.full_like(apart, left_over))
        ends = np.append(ends, apart)
        weights = np.pad(weights, (0, len(apart)))
    losses = penalty * degrees[sources] * degrees[ends] - weights
    return sp.csr_array((losses.argsort(kind="stable").argsort() + 1.0, (sources, ends)), (len(degrees),) * 2)


def _left_over(parts: np.ndarray, degrees: np.ndarray, k: int) -> np.ndarray:
    """The vertices that must share one cluster, because the graph has more than `k` components.

    They are those of the crumbs, and of all but the k - 1 heaviest components.
    """
    weights = np.bincount(parts, degrees)
    if len(weights) <= k:
        return np.zeros(len(parts), bool)
    heaviest = np.argsort(-weights, kind="stable")[: k - 1]
    sizes = np.bincount(parts)[heaviest]
    is_needed = sizes.cumsum() - sizes < k - 1  # for there to be enough vertices
    return ~np.isin(parts, heaviest[is_needed | (weights[heaviest] > _CRUMB * weights.sum() / k)])
