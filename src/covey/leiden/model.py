"""The search's operators on clusterings of a graph.

Crossing contracts the groups on which the parents agree, and clusters that smaller graph (Biedermann, Henzinger, Schulz
and Schuster, 2018). Departure: some rounds run at a higher resolution, which breaks up clusters that a single move
cannot, and the rounds after them put the pieces together anew.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from covey.core.duplicates import numbered_rows
from covey.leiden.rounds import Partition, Rounds, round_work, without_gaps

_START = (3.0, 1.7, 1.0, 1.0)  # factors of the resolution: small clusters first merge better than vertices do
_SETTLE = (1.0, 1.0, 1.0)
_KICKS = 1.2, 2.5
_MAX_KICKS = 8
_REGION_SHARE = 0.5  # of the mutations
_REGION_CLUSTERS = 2, 6
_MAX_REGIONS = 6
_SAMPLED_EDGES = 8192


class GraphModel:
    """A `Breeder` of partitions. `finish` sees each before the search does, and returns it or one in its place."""

    def __init__(self, rounds: Rounds, n_threads: int, finish: Callable[[Partition], Partition]) -> None:
        self.rounds = rounds
        self.network = rounds.network
        self.work = round_work(self.network)
        self.n_parallel = n_threads
        self.finish = finish
        self._sample: tuple[np.ndarray, np.ndarray] | None = None

    def descend(self, labels: np.ndarray | None, factors: Sequence[float], rng: np.random.Generator) -> Partition:
        return self.finish(self.rounds.run(self.network, labels, factors, rng))

    def initialise(self, rng: np.random.Generator) -> Partition:
        return self.descend(None, _START, rng)

    def recombine(self, mother: Partition, father: Partition, rng: np.random.Generator) -> Partition:
        return self.cross([mother, father], 1, rng)

    def cross(self, parents: list[Partition], n_rounds: int, rng: np.random.Generator) -> Partition:
        """Improve the best parent on the graph of what all agree on, and then for up to `n_rounds` on the whole."""
        groups, firsts = numbered_rows(np.column_stack([parent.labels for parent in parents]))
        agreed = self.rounds.contracted(self.network, groups, len(firsts))
        n_kicks = min(max(self.work // round_work(agreed) // 2, 1), _MAX_KICKS)
        factors = [factor for kick in rng.uniform(*_KICKS, n_kicks).tolist() for factor in (kick, *_SETTLE)]
        best = min(parents, key=lambda parent: parent.cost)
        found = self.rounds.run(agreed, best.labels[firsts], [*_SETTLE, *factors], rng, best.cost)
        child = self.finish(self.rounds.run(self.network, found.labels[groups], [1.0] * n_rounds, rng, found.cost))
        child.work += found.work + self.work / 4
        return child

    def mutate(self, parent: Partition, rng: np.random.Generator) -> Partition:
        if rng.random() >= _REGION_SHARE:
            return self.descend(parent.labels, (rng.uniform(*_KICKS), 1.0, 1.0), rng)
        labels = parent.labels
        work = 0.0
        for _ in range(_MAX_REGIONS):
            labels, region_work = self._rebuild_region(labels, rng)
            work += region_work
            if work > 2 * self.work or self.rounds.should_stop():
                break
        child = self.descend(labels, (1.0,), rng)
        child.work += work
        return child

    def _rebuild_region(self, labels: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """Cluster the vertices of a few adjacent clusters afresh, and keep that unless it is worse."""
        members = np.flatnonzero(self._region(labels, rng)[labels])
        groups = np.full(len(labels), len(members), np.int32)
        groups[members] = np.arange(len(members))
        region = self.rounds.contracted(self.network, groups, len(members))
        found = self.rounds.run(region, None, (rng.uniform(*_KICKS), *_SETTLE), rng)
        if found.cost <= self.rounds.cost(region, without_gaps(labels[members])):
            labels = labels.copy()
            labels[members] = labels.max() + 1 + found.labels
            labels = without_gaps(labels)
        return labels, found.work + round_work(region) / 2 + 10 * len(labels)

    def _region(self, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Whether each cluster is in it. It grows from a random one, along random edges."""
        sources, targets = (labels[ends] for ends in self._sampled_edges())
        is_in = np.zeros(labels.max() + 1, bool)
        is_in[sources[rng.integers(len(sources))]] = True
        is_cut = sources != targets
        sources = sources[is_cut]
        targets = targets[is_cut]
        for share in rng.random(rng.integers(*_REGION_CLUSTERS) - 1):
            if len(leaving := targets[is_in[sources] & ~is_in[targets]]):
                is_in[leaving[int(share * len(leaving))]] = True
        return is_in

    def difference(self, one: Partition, other: Partition) -> float:
        """How many edges of a sample only one of the two cuts."""
        return (self._cuts(one) ^ self._cuts(other)).bit_count()

    def _cuts(self, partition: Partition) -> int:
        if partition.cuts is None:
            sources, targets = self._sampled_edges()
            partition.cuts = int.from_bytes(
                np.packbits(partition.labels[sources] != partition.labels[targets]).tobytes()
            )
        return partition.cuts

    def _sampled_edges(self) -> tuple[np.ndarray, np.ndarray]:
        if self._sample is None:
            starts, ends = self.network[:2]
            edges = np.arange(0, len(ends), math.ceil(len(ends) / 2 / _SAMPLED_EDGES))
            self._sample = starts.searchsorted(edges, side="right") - 1, ends[edges].astype(np.intp)
        return self._sample
