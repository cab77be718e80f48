"""Running the kernels: the memory that they need, and bounded calls, between which Ctrl-C and the clock are heard."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from covey.core.rows import read_only
from covey.jit.random_numbers import new_stream
from covey.jit.threads import CALL_WORK
from covey.leiden import kernels
from covey.leiden.kernels import BEST, EDGE_WORK, N_STATES, ROUND, VERTEX_WORK, Network, Room

_CALL_LIMIT = 20_000_000


@dataclass
class Partition:
    """Labels from 0 without gaps, in int32, with their cost, which is 1 - modularity, and the work that they took."""

    labels: np.ndarray
    cost: float
    work: float
    cuts: int | None = None  # a bit for each edge of a sample, once a search has asked for it

    @property
    def n_clusters(self) -> int:
        return int(self.labels.max()) + 1


class Rounds:
    """Runs rounds on a graph, or on smaller networks that are made from it. Threads can share it."""

    def __init__(self, graph: sp.csr_array, resolution: float) -> None:
        network = _empty_network(graph.shape[0], graph.nnz)
        starts, ends, weights = map(read_only, (graph.indptr, graph.indices, graph.data))
        self.total = kernels.fill_network(starts, ends, weights, network) or 1
        self.network = _trimmed(network)
        self.penalty = resolution / self.total
        self.should_stop: Callable[[], bool] = lambda: False
        self._own = threading.local()

    def run(
        self,
        network: Network,
        labels: np.ndarray | None,
        factors: Sequence[float],
        rng: np.random.Generator,
        cost: float = math.inf,
    ) -> Partition:
        """The best of `kernels.run_rounds` from these labels, or from each vertex alone.

        The labels' `cost`, if it is known, can save a round. If it is stopped in the first, its cost is infinite.
        """
        room, odd, even = self._memory()
        best = np.arange(len(network.degrees), dtype=np.int32) if labels is None else labels.astype(np.int32)
        room.state.fill(0)
        room.costs[:] = math.inf, cost * self.total
        room.stream[:] = new_stream(rng)
        schedule = np.array(factors, np.float64)
        work = CALL_WORK
        while room.state[ROUND] < len(schedule) and not self.should_stop():
            work += kernels.run_rounds(network, schedule, self.penalty, _CALL_LIMIT, room, odd, even, best)
        return Partition(best, float(room.costs[BEST]) / self.total, work)

    def contracted(self, network: Network, groups: np.ndarray, n_groups: int) -> Network:
        """The network between the groups below `n_groups`. Vertices of that very group are left out."""
        room, out, _ = self._memory()
        kernels.contract(network, groups.astype(np.int32, copy=False), n_groups, room, out)
        n_edges = out.starts[n_groups]
        parts = out.starts[: n_groups + 1], out.ends[:n_edges], out.weights[:n_edges], out.degrees[:n_groups]
        return Network(*(part.copy() for part in parts))

    def cost(self, network: Network, labels: np.ndarray, penalty: float | None = None) -> float:
        penalty = self.penalty if penalty is None else penalty
        clusters = self.contracted(network, labels, int(labels.max()) + 1)
        return float(clusters.weights.sum() + penalty * np.square(clusters.degrees, dtype=float).sum()) / self.total

    def _memory(self) -> tuple[Room, Network, Network]:
        if not hasattr(self._own, "memory"):
            size = len(self.network.degrees), len(self.network.ends)
            self._own.memory = _empty_room(size[0]), _empty_network(*size), _empty_network(*size)
        return self._own.memory


def round_work(network: Network) -> int:
    """About what one round takes, with all of its levels."""
    return CALL_WORK + 5 * (VERTEX_WORK * len(network.degrees) + EDGE_WORK * len(network.ends))


def without_gaps(labels: np.ndarray) -> np.ndarray:
    """The same clusters, numbered from 0 in the same order."""
    return (np.cumsum(np.bincount(labels) > 0, dtype=np.int32) - 1)[labels]


def _empty_network(n: int, n_edges: int) -> Network:
    """Kernels write each edge before they decide to keep it, so there is room for one more."""
    return Network(
        np.empty(n + 1, np.int64),
        np.empty(n_edges + 1, np.int32),
        np.empty(n_edges + 1, np.int64),
        np.empty(n, np.int64),
    )


def _trimmed(network: Network) -> Network:
    n_edges = network.starts[-1]
    return Network(network.starts, network.ends[:n_edges], network.weights[:n_edges], network.degrees)


def _empty_room(n: int) -> Room:
    return Room(
        state=np.empty(N_STATES, np.int64),
        costs=np.empty(2),
        stream=np.empty(1, np.uint64),
        labels=np.empty(n, np.int32),
        places=np.empty(n, np.int32),
        order=np.empty(n, np.int32),
        groups=np.empty(n, np.int32),
        queue=np.empty(1 << n.bit_length(), np.int32),
        is_queued=np.empty(n, np.bool_),
        spare=np.empty(2 * n, np.int32),
        totals=np.empty(2 * n, np.int64),
        sums=np.zeros(2 * n, np.int64),
    )
