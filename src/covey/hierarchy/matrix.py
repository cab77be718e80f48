"""The linkages that need a matrix of distances. Its rows are fetched as merging reaches them."""

import math

import numpy as np

from covey.core.capacity import affordable
from covey.hierarchy.centres import cheapest_first
from covey.hierarchy.distances import Distances, Given, Measured
from covey.hierarchy.kernels.chains import follow_chain, new_chain
from covey.hierarchy.kernels.forest import SCAN, new_forest
from covey.hierarchy.kernels.row_cache import CENTROID, MEDIAN, RULES, RowCache, adopt_rows
from covey.hierarchy.kernels.sources import ABSENT
from covey.hierarchy.merges import in_given_order, lowest_first
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import map_in_threads

_ALL_AT_ONCE = 1500  # rows; for so few, measuring each pair once beats saving memory
_FETCHED = 256
_PIECE_VALUES, _PIECE_WORK = 2**16, 3e8  # one thread's share of a fetch: it should stay in the cache, and end soon
_CALL_WORK = 1e8  # Ctrl-C waits for a call


class _Matrix:
    """At most half the clusters have merged, and the row of one that has not can be dropped and fetched again."""

    def __init__(self, distances: Distances, method: str, n_threads: int) -> None:
        n, width = distances.n, round_up(distances.n, SCAN)
        if (source := distances.source()).kind == ABSENT and n <= _ALL_AT_ONCE:
            distances = Given(distances.square(n_threads), n)
            source = distances.source()
        advice = "Ward and single linkage need almost none for rows of numbers; or give a connectivity, or a sample."
        needs = 8 * width * min(n // 2 + 2 * _FETCHED, n), 8 * width * n
        capacity = affordable(*needs, f"{method.capitalize()} linkage of {n:,} rows", advice) // (8 * width)
        rows = aligned_zeros(capacity, width, np.float64)  # only the slots that are used take room
        self.distances, self.forest, rule, self.scale = distances, new_forest(np.ones(n)), RULES.index(method), 1.0
        if rule >= MEDIAN:
            typical = distances.values if isinstance(distances, Given) else distances.rows(np.arange(1))
            self.scale = 2.0 ** min(300 - math.frexp(typical.max())[1], 1000)
        slots = np.full(n, -1), np.arange(capacity, -1, -1)
        notes = np.zeros(n, np.intp), np.empty((n - 1, 3)), np.empty((1, width))
        self.cache = RowCache(rows, *slots, *notes, rule, self.scale, source)
        self.n_threads = 1 if isinstance(distances, Measured) and callable(distances.metric.name) else n_threads
        work = n * (1 + distances.work_per_pair)
        self.piece = max(min(max(round_up(_PIECE_VALUES // n, 8), 32), int(_PIECE_WORK / work)), 1)
        self.steps_at_once = int(_CALL_WORK / work) + 1

    def fetch(self, needed: int, in_hand: np.ndarray, delays: np.ndarray) -> None:
        """Fetch a row, and those with the least `delays` too. The rows `in_hand` are not dropped."""
        slots, is_single = self.cache.slots, self.forest.sizes == 1
        picks = np.flatnonzero(is_single & (slots < 0))
        if len(picks) > _FETCHED:
            picks = picks[np.argpartition(np.where(picks == needed, -np.inf, delays[picks]), _FETCHED)[:_FETCHED]]
            if needed not in picks:
                picks[0] = needed
        if (lacking := len(picks) + np.count_nonzero(slots >= 0) - len(self.cache.rows)) > 0:
            is_single[in_hand] = False
            held = np.flatnonzero(is_single & (slots >= 0))
            slots[held[np.argpartition(delays[held], -lacking)[-lacking:]]] = -1
        is_free = np.ones(len(self.cache.rows) + 1, bool)
        is_free[slots] = False
        free = np.flatnonzero(is_free[:-1])
        slots[picks], free = free[: len(picks)], free[len(picks) :]
        self.cache.free_slots[: len(free) + 1] = np.r_[len(free), free[::-1]]

        def fill(start: int) -> None:
            singles = picks[start : start + self.piece]
            adopt_rows(self.cache, self.forest, singles, self.distances.rows(singles))

        map_in_threads(fill, range(0, len(picks), self.piece), self.n_threads)

    def heights(self) -> np.ndarray:
        costs = self.forest.costs
        return np.sqrt(np.maximum(costs, 0)) / self.scale if self.cache.rule >= MEDIAN else costs


def _by_chain(matrix: _Matrix, n: int) -> None:
    cache, forest, chain = matrix.cache, matrix.forest, new_chain(n)
    while forest.n_merges[0] < n - 1:
        needed = follow_chain(cache, forest, chain, min(forest.n_merges[0] + matrix.steps_at_once, n - 1))
        if needed >= 0:
            in_hand = chain.links[: chain.length[0]][-2:]
            slot = cache.slots[in_hand].max()
            matrix.fetch(needed, in_hand, cache.rows[slot] if slot >= 0 else matrix.distances.rows(in_hand[-1:])[0])


def matrix_linkage(distances: Distances, method: str, n_threads: int) -> np.ndarray:
    matrix = _Matrix(distances, method, n_threads)
    if matrix.cache.rule in (MEDIAN, CENTROID):
        cheapest_first(matrix.cache, matrix.forest, matrix.steps_at_once, matrix.fetch)
        return in_given_order(matrix.forest.pairs, matrix.heights())
    _by_chain(matrix, distances.n)
    return lowest_first(matrix.forest.pairs, matrix.heights())
