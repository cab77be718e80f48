"""The approximate search: probe k-means cells and join neighbourhoods, until a sample shows that the recall is met.

Probing more cells finds any neighbour in the end, but each finds fewer. A local join finds most of what is missing at a
fixed cost, and then stalls. Each step is the one that looks cheaper, and all pairs meet once that is cheaper still.
Work is counted in rough nanoseconds for each query, never timed, so a seed repeats the search.
"""

import numpy as np

from covey.core.tile import HAS_BYTE_PRODUCT
from covey.neighbours.cells import CellIndex, coarse_probes, visit_work
from covey.neighbours.join import join_all, join_each_pair, join_groups, join_neighbourhoods, pair_work, spans_of
from covey.neighbours.join_kernels import Groups
from covey.neighbours.list_kernels import NO_ROW, SLOTS, Lists, empty_lists
from covey.neighbours.point_kernels import Codes
from covey.neighbours.recall import Sample, draw_sample, sample_size
from covey.neighbours.task import Found, Task, all_rows

_PAIRS_FOR_CELLS = 2000  # building and probing them costs each row about as much as this many pairs
_ALL_PAIRS_WEIGHT = 0.9  # pairs cost less when all of them meet, in long runs
_MIN_MEASURED = 10  # the misses of fewer neighbours are too rare to count, and nearer ones are missed less often
_BYTE_FEATURES = range(96, 2**16)  # with fewer, products are not the main cost; with more, they could pass int32
_ROUNDING_SHARE = 0.2  # of the misses that are allowed
_BLURS = 2.0 ** np.arange(-10, -3)
_MIN_PROBES = 3  # with fewer, the borders of cells would cut a few tight groups in two, whatever the recall
_FIRST_PROBES = 12
_JOIN_GAIN = 3  # a local join divides the misses by at least this much, unless it has stalled
# By the misses that the first probes leave, over those allowed: the likely number of joins, and their degree.
_JOINS = {4: (1, 16), 16: (2, 16), 25: (2, 24), np.inf: (3, 32)}


def is_worth_approximating(task: Task, recall: float) -> bool:
    pairs = task.n / 2 if task.is_own else min(task.n, task.n_queries)
    return pairs > _PAIRS_FOR_CELLS + 2 * sample_size(recall) + 20 * task.k


def approximate_search(task: Task, recall: float, rng: np.random.Generator) -> tuple[Found, np.ndarray]:
    """The neighbours, and the queries that still need an exact search."""
    if task.k < _MIN_MEASURED:
        found, doubtful = approximate_search(task.with_k(_MIN_MEASURED), recall, rng)
        return Found(*(part[:, : task.k].copy() for part in found)), doubtful
    sample = draw_sample(task, recall, rng)
    if (precision := _least_precision(task, sample)) is None:
        return task.unfilled(task.n_queries), all_rows(task.n_queries)
    as_bytes, length, blurred = precision
    lists, picks, order, squared_norms = _Search(task, sample.clearer_than(blurred), as_bytes, length, rng).run()
    found = task.measure(picks, lists.rows, order, in_place=True)
    return found, np.flatnonzero(task.clarity(squared_norms, found) <= blurred)


def _least_precision(task: Task, sample: Sample) -> tuple[bool, int, float] | None:
    """The cheapest way for rounding to lose few of the sample's neighbours, if there is one.

    It says whether bytes will do as codes, how long the lists must be, and the clarity that calls for an exact search.
    """
    shortest = max(task.k + 1 + task.k // 16, SLOTS)
    lengths = shortest, shortest + SLOTS // 2, 2 * shortest
    misses = {(False, length): sample.misses(sample.candidates._replace(length=length)) for length in lengths}
    if HAS_BYTE_PRODUCT and task.points.values.shape[1] in _BYTE_FEATURES:
        misses = {(True, shortest): _misses_of_bytes(task, sample, shortest)} | misses
    for blurred in _BLURS:
        is_clear = sample.clarity > blurred
        for (as_bytes, length), missed in misses.items():
            if is_clear.any() and missed[is_clear].sum() <= _ROUNDING_SHARE * sample.allowed * sample.size:
                return as_bytes, length, blurred
    return None


def _misses_of_bytes(task: Task, sample: Sample, length: int) -> np.ndarray:
    """Rank each query's candidates again, by codes of bytes."""
    rows = np.maximum(sample.candidates.rows[:, : 2 * length], 0).ravel()
    starts = np.arange(sample.size)
    spans = spans_of(starts, starts + 1, starts * 2 * length, (starts + 1) * 2 * length)
    groups = Groups(all_rows(sample.size), all_rows(len(rows)), spans)
    lists = empty_lists(sample.size, length)
    join_groups(task.encode_queries(sample.picks, True), task.encode(task.points, rows, True), groups, lists)
    return sample.misses(lists, rows)


class _Search:
    """The lists hold places in the index. Queries too are in the order of their cells, which `picks` gives."""

    def __init__(self, task: Task, sample: Sample, as_bytes: bool, length: int, rng: np.random.Generator) -> None:
        self.task = task
        self.sample = sample
        self.length = length
        self.index = CellIndex(task, as_bytes, rng)
        self.sampled = task.encode_queries(sample.picks, as_bytes)
        truth = task.encode(task.points, sample.truth.rows.ravel(), as_bytes)
        self.homes = self.index.centres.nearest(truth, 1, task.n_threads).reshape(-1, task.k)
        self.pair_work = pair_work(truth)
        self.probe_work = visit_work(truth, task.n)
        self.all_work = self.pair_work * _ALL_PAIRS_WEIGHT * task.n / (2 if task.is_own else 1)

    def run(self) -> tuple[Lists, np.ndarray, np.ndarray, np.ndarray]:
        """The lists, the query of each, the point at each place, and each query's squared norm."""
        task, index = self.task, self.index
        n_probes, degree, work = self._plan()
        if work >= self.all_work:
            picks, order = all_rows(task.n_queries), all_rows(task.n)
            queries = index.codes if task.is_own else task.encode_queries(picks, index.codes.are_bytes)
            lists = empty_lists(task.n_queries, self.length)
            self._join_everything(queries, lists)
            return lists, picks, order, queries.facts["squared_norm"].copy()

        picks, queries, lists = index.start(n_probes, max(self.length, degree))
        places = np.empty_like(picks)
        places[picks] = all_rows(len(picks))
        self._improve(queries, lists, places[self.sample.picks], n_probes, degree)
        return lists._replace(length=self.length), picks, index.order, queries.facts["squared_norm"][places]

    def _join_work(self, degree: int) -> float:
        return degree**2 * (2 + 3 * self.pair_work)

    def _left_after(self, is_missed: np.ndarray, horizon: int) -> np.ndarray:
        """The share of the sample's neighbours that would still be missed after 0, 1... `horizon` probes."""
        probes = self.index.centres.nearest(self.sampled, horizon, self.task.n_threads)
        left = np.zeros(horizon + 1)
        is_missed = is_missed.copy()
        for rank in range(horizon + 1):
            left[rank] = np.count_nonzero(is_missed)
            is_missed &= self.homes != probes[:, rank % horizon, None]
        return left / (self.sample.size * self.task.k)

    def _probes_for(self, is_missed: np.ndarray, goal: float, max_work: float) -> int | None:
        """How many probes would leave only the share `goal` missed, unless they would take over `max_work`."""
        most = int(max_work / self.probe_work) + 1
        horizon = 1
        while horizon < most:
            horizon = 3 * coarse_probes(horizon + 1)
            enough = np.flatnonzero(self._left_after(is_missed, horizon)[: most + 1] <= goal)
            if len(enough):
                return max(int(enough[0]), _MIN_PROBES)
        return None

    def _plan(self) -> tuple[int, int, float]:
        """The first probes, the rows of a list that local joins take, and the work that all this is likely to need."""
        everything = np.ones(self.homes.shape, bool)
        goal = 0.45 * self.sample.allowed
        if not self.task.is_own:
            alone = self._probes_for(everything, goal, self.all_work)
            return (alone, 0, alone * self.probe_work) if alone else (0, 0, self.all_work)
        left = self._left_after(everything, _FIRST_PROBES) / self.sample.allowed
        n_probes = min(max(int(np.count_nonzero(left > _JOIN_GAIN)), _MIN_PROBES), _FIRST_PROBES)
        n_joins, degree = next(joins for most, joins in _JOINS.items() if left[-1] < most)
        work = n_probes * self.probe_work + n_joins * self._join_work(degree)
        alone = self._probes_for(everything, goal, work)
        return (alone, degree, alone * self.probe_work) if alone else (n_probes, degree, work)

    def _improve(self, queries: Codes, lists: Lists, sampled: np.ndarray, n_probes: int, degree: int) -> None:
        index, sample = self.index, self.sample
        spent = n_probes * self.probe_work
        join_work = self._join_work(degree)
        before_join = np.inf
        while True:
            listed = lists.part(sampled)._replace(length=self.length)
            misses = sample.misses(listed, index.order)
            if (excess := sample.excess(misses)) <= 1:
                return
            rows = np.append(index.order, NO_ROW)[listed.rows]
            is_missed = ~(sample.truth.rows[:, :, None] == rows[:, None, :]).any(axis=2)
            goal = is_missed.sum() / (sample.size * self.task.k) * 0.8 / excess
            can_join = self.task.is_own and _JOIN_GAIN * misses.sum() < before_join
            spare = join_work / 3 if can_join else 2 * n_probes * self.probe_work
            wanted = self._probes_for(is_missed, goal, n_probes * self.probe_work + spare)
            more = max(wanted or 3 * n_probes, n_probes + 1 + n_probes // 4)
            n_done = n_probes if coarse_probes(n_probes) == coarse_probes(more) else 0  # else their order changes
            joins = can_join and not (wanted and n_done)
            spent += join_work if joins else (more - n_done) * self.probe_work
            if spent > self.all_work:
                return self._join_everything(queries, lists)
            before_join = misses.sum() if joins else np.inf
            if joins:
                join_neighbourhoods(queries, lists, degree, self.task.n_threads)
            else:
                index.probe(queries, lists, n_done, more)
                n_probes = more

    def _join_everything(self, queries: Codes, lists: Lists) -> None:
        if self.task.is_own:
            join_each_pair(queries, lists, self.task.n_threads)
        else:
            join_all(queries, self.index.codes, lists, self.task.n_threads)
