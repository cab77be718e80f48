"""The linkages that update a matrix of distances (Lance and Williams, 1967). A row is made when merging reaches it."""

import math

import numpy as np

from covey.core.capacity import affordable
from covey.core.rows import read_only
from covey.core.tile import TILE
from covey.distances.blocks import as_tiles
from covey.distances.metric import Metric
from covey.hierarchy.centroids import merge_by_priority
from covey.hierarchy.kernels.forest import CENTROID, MEDIAN, RULES, SCAN, new_forest
from covey.hierarchy.kernels.merging import follow_chain, new_chain
from covey.hierarchy.kernels.row_cache import ABSENT, CONDENSED, SQUARE, RowCache, RowSource, adopt_rows
from covey.hierarchy.linkage_matrix import from_merges
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import map_in_threads
from covey.neighbours.index import NeighbourIndex, build_index

_ALL_AT_ONCE = 1500  # rows; for so few, measuring each pair once beats saving memory
_FEW_FEATURES = 64  # with more, reading all points for each row takes longer than making rows in blocks
_FETCHED = 256
_CALL_WORK = 1e8  # Ctrl-C waits for a call


def matrix_linkage(index: NeighbourIndex, method: str) -> np.ndarray:
    matrix = _LazyMatrix(index, method)
    cache = matrix.cache
    forest = matrix.forest
    can_invert = cache.rule in (MEDIAN, CENTROID)  # a merge may be lower than the last, so the chain does not apply
    if can_invert:
        merge_by_priority(cache, forest, matrix.steps_at_once, matrix.fetch)
    chain = new_chain(index.n)
    while forest.n_merges[0] < index.n - 1:
        needed = follow_chain(cache, forest, chain, min(forest.n_merges[0] + matrix.steps_at_once, index.n - 1))
        if needed >= 0:
            pinned = chain.links[: chain.length[0]][-2:]
            slot = cache.slots[pinned].max()
            matrix.fetch(needed, pinned, cache.rows[slot] if slot >= 0 else matrix.index.matrix_rows(pinned[-1:])[0])
    heights = np.sqrt(np.maximum(forest.costs, 0)) / cache.scale if cache.rule >= MEDIAN else forest.costs
    return from_merges(forest.pairs, heights, sort=not can_invert)


def _row_source(index: NeighbourIndex) -> RowSource:
    """What the kernel can make a row from, if anything."""
    metric = index.metric
    if metric.is_precomputed and index.source.dtype == np.float64:
        return RowSource(SQUARE if index.source.ndim == 2 else CONDENSED, read_only(np.atleast_2d(index.source)))
    if metric.norm and metric.norm.formula is not None and index.points.shape[1] <= _FEW_FEATURES:
        tiles = read_only(as_tiles(index.points * metric.scale).reshape(-1, TILE))
        return RowSource(metric.norm.formula, tiles, index.points.shape[1], metric.norm.factor / metric.scale)
    return RowSource(ABSENT, read_only(np.empty((0, 0))))


class _LazyMatrix:
    """Half the matrix is enough: at most n / 2 clusters have several rows, and a singleton's row can be made again."""

    def __init__(self, index: NeighbourIndex, method: str) -> None:
        n = index.n
        if (source := _row_source(index)).kind == ABSENT and n <= _ALL_AT_ONCE:
            index = build_index(Metric("precomputed"), index.matrix(), index.n_threads)
            source = _row_source(index)
        width = round_up(n, SCAN)
        job = f"{method.capitalize()} linkage of {n:,} rows"
        advice = "Ward and single linkage need almost none for rows of numbers; or give a connectivity, or a sample."
        capacity = affordable(8 * width * min(n // 2 + 2 * _FETCHED, n), 8 * width * n, job, advice) // (8 * width)
        scale = 1.0
        if RULES.index(method) >= MEDIAN:
            typical = index.source if index.metric.is_precomputed else index.matrix_rows(np.arange(1))
            scale = 2.0 ** min(300 - math.frexp(typical.max())[1], 1000)
        self.index = index
        self.forest = new_forest(np.ones(n))
        self.cache = RowCache(
            rows=aligned_zeros(capacity, width, np.float64),  # only the slots that are used take memory
            slots=np.full(n, -1),
            free_slots=np.arange(capacity, -1, -1),
            n_replayed=np.zeros(n, np.intp),
            coefficients=np.empty((n - 1, 3)),
            weighted=np.empty((1, width)),
            rule=RULES.index(method),
            scale=scale,
            source=source,
        )
        work = n * (2.0 if index.metric.is_precomputed else 1 + index.metric.work_per_pair(index.points.shape[1]))
        # One thread's rows of a fetch should stay in the processor's cache, and be done soon.
        self.piece = max(min(max(round_up(2**16 // n, 8), 32), int(3 * _CALL_WORK / work)), 1)
        self.steps_at_once = int(_CALL_WORK / work) + 1

    def fetch(self, needed: int, pinned: np.ndarray, delays: np.ndarray) -> None:
        """Fetch a row, and those that `delays` says will be needed soonest. The `pinned` rows are never evicted."""
        slots = self.cache.slots
        is_single = self.forest.sizes == 1
        picks = np.flatnonzero(is_single & (slots < 0))
        if len(picks) > _FETCHED:
            picks = picks[np.argpartition(np.where(picks == needed, -np.inf, delays[picks]), _FETCHED)[:_FETCHED]]
            if needed not in picks:
                picks[0] = needed
        if (excess := len(picks) + np.count_nonzero(slots >= 0) - len(self.cache.rows)) > 0:
            is_single[pinned] = False
            held = np.flatnonzero(is_single & (slots >= 0))
            slots[held[np.argpartition(delays[held], -excess)[-excess:]]] = -1
        is_free = np.ones(len(self.cache.rows) + 1, bool)
        is_free[slots] = False
        free = np.flatnonzero(is_free[:-1])
        slots[picks] = free[: len(picks)]
        free = free[len(picks) :]
        self.cache.free_slots[: len(free) + 1] = np.r_[len(free), free[::-1]]

        def fill(start: int) -> None:
            singles = picks[start : start + self.piece]
            adopt_rows(self.cache, self.forest, singles, self.index.matrix_rows(singles))

        map_in_threads(fill, range(0, len(picks), self.piece), self.index.n_threads)
