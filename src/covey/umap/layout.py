"""From each row's neighbours to an embedding (McInnes, Healy and Melville, 2018), and placing new rows in one."""

import functools
import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.optimize import curve_fit

from covey.core.messages import Progress
from covey.core.rows import Matrix
from covey.core.sampling import uniform_rows
from covey.graph.weights import memberships, neighbour_graph
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import BATCH_WORK, WORTH_A_THREAD, map_ranges, run_together
from covey.spectral.levels import edges_of, per_vertex
from covey.umap.kernels import DONE, LANES, Field, Forces, Slots, descend, fill_slots
from covey.umap.start import spectral_start

START_SIDE = 10.0  # of the box that a start fills
_FEW_ROWS = 10_000
_TASK_WORK = 10_000
_MAX_TASKS = 512  # in an epoch
_N_REPELLERS = 4096  # fitted rows from which new rows draw their negative samples
_NEW_ROWS_EPOCHS = 60
_NEW_ROWS_RATE = 0.1  # of the learning rate


class Settings(NamedTuple):
    """umap-learn's parameters for the descent."""

    min_dist: float = 0.1
    spread: float = 1.0
    n_epochs: int | None = None
    learning_rate: float = 1.0
    repulsion_strength: float = 1.0
    negative_sample_rate: int = 5
    a: float | None = None
    b: float | None = None

    def forces(self, n_rows: int) -> Forces:
        a, b = self.a, self.b
        if a is None or b is None:
            a, b = _curve(self.min_dist / self.spread)
            a /= self.spread ** (2 * b)
        usual_epochs = 500 if n_rows <= _FEW_ROWS else 200
        return Forces(
            a=float(a),
            b=float(b),
            repulsion=float(self.repulsion_strength),
            n_negatives=int(self.negative_sample_rate),
            learning_rate=float(self.learning_rate),
            n_epochs=usual_epochs if self.n_epochs is None else int(self.n_epochs),
        )


@functools.lru_cache(64)
def _curve(min_dist: float) -> tuple[float, float]:
    """The a and b for which the similarity is most like 1 up to `min_dist`, and an exponential decay after it."""
    distances = np.linspace(0, 3, 300)
    wanted = np.exp(-np.maximum(distances - min_dist, 0))
    a, b = curve_fit(lambda d, a, b: 1 / (1 + a * d ** (2 * b)), distances, wanted)[0]
    return round(a, 6), round(b, 6)


def fuzzy_graph(distances: np.ndarray, indices: np.ndarray) -> sp.csr_array:
    """UMAP's graph, from each row's nearest other rows."""
    return neighbour_graph(indices, memberships(distances), "union")


def embed(
    graph: sp.csr_array,
    n_components: int = 2,
    settings: Settings | None = None,
    *,
    start: np.ndarray | None = None,
    points: Matrix | None = None,
    rng: np.random.Generator | None = None,
    n_threads: int = 1,
    progress: Progress | None = None,
) -> np.ndarray:
    """Lay out a symmetric graph, such as `fuzzy_graph`'s, in float32. Without `rng` the seed is 0.

    The start is spectral unless it is given. The rows' `points` only serve to arrange a graph's separate parts.
    """
    n = graph.shape[0]
    rng = rng or np.random.default_rng(0)
    if start is None:
        start = START_SIDE * spectral_start(graph, n_components, points, rng, n_threads)
    slots, order, places = _slots_of(graph, rng, n_threads)
    positions = _in_turns(start.take(order, axis=0))
    field = Field(positions, anchors=positions, repellers=positions, n_windows=n, stride=1, is_fixed=False)
    return _descend(slots, field, (settings or Settings()).forces(n), rng, n_threads, progress).take(places, axis=0)


def _slots_of(graph: sp.csr_array, rng: np.random.Generator, n_threads: int) -> tuple[Slots, np.ndarray, np.ndarray]:
    """The slots, the vertex in each lane, and each vertex's first lane.

    Vertices with like edges share a group. The order then wraps round, so that any vertex can start a full window.
    """
    n = graph.shape[0]
    edges = edges_of(graph, (graph.data / (graph.data.max(initial=0) or 1)).astype(np.float32))
    counts = np.diff(edges.starts)
    degrees = per_vertex(np.add, graph)
    shuffled = rng.permutation(n)
    order = shuffled[(counts + degrees / (2 * degrees.max() or 1))[shuffled].argsort(kind="stable")]
    places = np.empty(n, np.int32)
    places[order] = np.arange(n)
    order = np.resize(order, round_up(n + LANES - 1, LANES))
    slots = _empty_slots(counts[order].reshape(-1, LANES).max(axis=1))
    n_groups = len(order) // LANES
    work = 20 * LANES * (1 + graph.nnz / n)
    map_ranges(lambda first, last: fill_slots(*edges, order, places, first, last, slots), n_groups, work, n_threads)
    return slots, order, places


def _empty_slots(counts: np.ndarray) -> Slots:
    """For groups with these numbers of slots."""
    starts = np.append(0, counts.cumsum())
    n_slots = int(starts[-1])
    ends = aligned_zeros(n_slots, LANES, np.int32)
    return Slots(starts, np.ones(n_slots, np.float32), ends, aligned_zeros(n_slots, LANES, np.float32))


def _in_turns(positions: np.ndarray, n_turns: int = 2) -> np.ndarray:
    """Rows as the columns of a `Field`'s array."""
    n, d = positions.shape
    turns = aligned_zeros(n_turns * d, round_up(n, LANES), np.float32).reshape(n_turns, d, -1)
    turns[0, :, :n] = positions.T
    return turns


def _descend(
    slots: Slots, field: Field, forces: Forces, rng: np.random.Generator, n_threads: int, progress: Progress | None
) -> np.ndarray:
    """Run the epochs, in batches between which Ctrl-C is seen, and return a row for each lane."""
    d = field.positions.shape[1]
    visit_work = (4 + forces.n_negatives) * (8 + 2 * d)
    work_before = np.append(0, slots.rates.cumsum(dtype=np.float64))[slots.starts] * visit_work
    epoch_work = work_before[-1] + 1
    n_parts = min(math.ceil(epoch_work / _TASK_WORK), _MAX_TASKS)
    bounds = np.append(work_before.searchsorted(np.arange(n_parts) * epoch_work / n_parts), len(work_before) - 1)
    bounds = bounds.clip(max=len(work_before) - 1)
    n_tasks = n_parts * forces.n_epochs
    n_threads = max(min(n_threads, n_parts // 2, int(epoch_work * forces.n_epochs / WORTH_A_THREAD)), 1)
    batch = math.ceil(BATCH_WORK * n_threads * n_parts / epoch_work)
    seed = rng.integers(2**64, dtype=np.uint64)
    counters = np.zeros(2 * DONE, np.int64)

    def work(last_task: int, worker: int) -> None:
        scratch = aligned_zeros(3 * d, LANES, np.float32).reshape(3, d, LANES)
        descend(slots, field, forces, seed, bounds, counters, last_task, scratch)

    while (n_done := int(counters[DONE])) < n_tasks:
        run_together(functools.partial(work, min(n_done + batch, n_tasks)), n_threads)
        if progress:
            progress(counters[DONE] / n_tasks, math.inf)
    return field.positions[forces.n_epochs % 2].T


def place(
    distances: np.ndarray, indices: np.ndarray, embedding: np.ndarray, forces: Forces, seed: int, n_threads: int
) -> np.ndarray:
    """The positions of new rows, from their nearest rows of an embedding. A copy of such a row lies on it.

    Every new row meets the same negative samples and visits every edge in each epoch, so no row affects another.
    """
    n, k = indices.shape
    rng = np.random.default_rng(seed)
    weights = memberships(distances)
    slots = _empty_slots(np.full(round_up(n, LANES) // LANES, k))
    for target, values in (slots.ends, indices), (slots.shares, weights):
        padded = np.pad(values, ((0, -n % LANES), (0, 0)))
        target[:] = padded.reshape(-1, LANES, k).transpose(0, 2, 1).reshape(-1, LANES)
    start = np.zeros((n, embedding.shape[1]))
    for ends, shares in zip(indices.T, (weights / weights.sum(axis=1, keepdims=True)).T, strict=True):
        start += shares[:, None] * embedding[ends]
    sample = embedding[uniform_rows(len(embedding), _N_REPELLERS, rng)]
    field = Field(
        _in_turns(start),
        anchors=_in_turns(embedding, 1),
        repellers=_in_turns(sample.repeat(LANES, axis=0), 1),
        n_windows=len(sample),
        stride=LANES,
        is_fixed=True,
    )
    gentler = forces._replace(learning_rate=forces.learning_rate * _NEW_ROWS_RATE, n_epochs=_NEW_ROWS_EPOCHS)
    positions = _descend(slots, field, gentler, rng, n_threads, None)[:n]
    return np.ascontiguousarray(np.where(distances[:, :1] == 0, embedding[indices[:, 0]], positions), np.float32)
