"""K-medoids as a model for the searches, over a pool of candidate rows whose distances to all rows are at hand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from covey.centres.plan import Plan
from covey.centres.scoring import data_range
from covey.core.sampling import draw_indices, scattered_rows
from covey.jit.threads import CALL_WORK
from covey.kmedoids.distances import Distances, assigned
from covey.kmedoids.kernels import FIRST, Medoids, swap_eagerly
from covey.search.model import Problem, Solution, one_by_one

_LANDMARKS = 12
_WORK_IN_A_CALL = 2e7
_WORTH_SHARING = 100_000  # work in a round of swaps


@dataclass(frozen=True)
class MedoidSolution(Solution):
    rows: np.ndarray = field(kw_only=True)
    runners_up: np.ndarray = field(kw_only=True)
    """The lines of the medoids, and of the candidates that came nearest to being swapped in."""


class _Swaps(NamedTuple):
    cost: float
    work: float
    n_rounds: int
    runners_up: np.ndarray


def distinct(*lists: np.ndarray) -> np.ndarray:
    """The numbers in any of the lists, ascending. On short lists, NumPy's `unique` takes ten times as long."""
    return np.bincount(np.concatenate(lists)).nonzero()[0]


def scan_work(n_rows: int, k: int) -> float:
    """The work of scoring one candidate."""
    return 20 + 0.3 * k + n_rows * (0.25 + 4 / (k + 2))


def count_runners_up(n_candidates: int, k: int) -> int:
    """How many of a solution's best swaps its children try."""
    return 20 + 2 * k + n_candidates // 20


class MedoidModel:
    """See `Model`. `pool` holds the candidates' row numbers, ascending.

    Searches that move or pair up centres need coordinates, which a matrix lacks. A candidate's are its distances to a
    few landmark rows, and any other centre stands for the candidate that is nearest to it.
    """

    def __init__(
        self, distances: Distances, weights: np.ndarray, pool: np.ndarray, plan: Plan, out_of_time: Callable[[], bool]
    ) -> None:
        self.k, self.pool, self._weights, self._max_iter = plan.k, pool, weights, plan.max_iter
        self._out_of_time, self._n_even = out_of_time, 0 if plan.search is None else plan.k
        self._matrix, self._lines = distances.lines(pool, plan.n_threads)
        self._scan_work = scan_work(len(weights), plan.k)
        self.n_parallel = plan.n_threads if len(pool) * self._scan_work > _WORTH_SHARING else 1
        self._n_runners_up = count_runners_up(len(pool), plan.k)
        self._landmarks = pool[scattered_rows(len(pool), _LANDMARKS)]
        self.guides: list[MedoidSolution] = []  # founders count as their children, which makes them cheap
        self.best: MedoidSolution | None = None  # what Ctrl-C leaves

    def _coordinates(self, lines: np.ndarray) -> np.ndarray:
        return self._matrix[lines[:, None], self._landmarks]

    @cached_property
    def _all_coordinates(self) -> np.ndarray:
        return self._coordinates(self._lines)

    def _lines_at(self, centres: np.ndarray) -> np.ndarray:
        return self._lines[cdist(centres, self._all_coordinates, "cityblock").argmin(axis=1)]

    def _lines_of(self, rows: np.ndarray) -> np.ndarray:
        return self._lines[self.pool.searchsorted(rows)]

    def _rows_of(self, lines: np.ndarray) -> np.ndarray:
        return self.pool[self._lines.searchsorted(lines)]

    def problem(self) -> Problem:
        def cost(member: np.ndarray) -> float:
            return assigned(self._matrix, self._lines_at(member.reshape(self.k, -1)), self._weights, self.k)[1]

        box = data_range(self._all_coordinates, self.k)
        return Problem(lambda population: np.array(one_by_one(cost, population, self._out_of_time)), box)

    def initialise(self, rng: np.random.Generator) -> MedoidSolution:
        return self.descend(rng.choice(self.pool, min(2 * self.k, len(self.pool)), replace=False), rng, self.guides)

    def refine(self, centres: np.ndarray) -> MedoidSolution:
        return self.descend(self._rows_of(self._lines_at(centres)), np.random.default_rng(0))

    def recombine(self, mother: Solution, father: Solution, rng: np.random.Generator) -> MedoidSolution:
        """Pool the parents' medoids, and drop those that are missed least."""
        assert isinstance(mother, MedoidSolution)
        assert isinstance(father, MedoidSolution)
        rows = _shaken(distinct(mother.rows, father.rows), mother, int(rng.integers(2)), rng)
        return self.descend(rows, rng, [mother, father])

    def mutate(self, parent: Solution, rng: np.random.Generator) -> MedoidSolution:
        assert isinstance(parent, MedoidSolution)
        count = 1 + int(rng.random() ** 2 * (2 + self.k / 3))
        return self.descend(_shaken(parent.rows, parent, count, rng), rng, [parent])

    def descend(
        self, rows: np.ndarray, rng: np.random.Generator, parents: Sequence[MedoidSolution] = ()
    ) -> MedoidSolution:
        """Keep the best k of these rows of the pool, and swap until no candidate lowers the cost.

        A child tries its parents' runners-up and a few other candidates, and the rest only if it then beats them.
        """
        medoids, cost = assigned(self._matrix, self._lines_of(rows), self._weights, self.k)
        work, n_even = 15 * CALL_WORK + len(self._weights) * (8 * (len(rows) - self.k) + 0.2 * len(rows)), self._n_even
        order, is_promising = rng.permutation(self._lines), True
        if parents and 3 * self._n_runners_up < 2 * len(order):
            few = distinct(order[: self._n_runners_up // 3], *(parent.runners_up for parent in parents))
            swaps = self._swap(medoids, cost, rng.permutation(few), n_even)
            is_promising, n_even = swaps.cost < min(parent.cost for parent in parents), 0
            cost, work = swaps.cost, work + swaps.work
        if is_promising:
            swaps = self._swap(medoids, cost, order, n_even)
            cost, work = swaps.cost, work + swaps.work

        lines, reaches = medoids.lines[: self.k], medoids.near[FIRST, self.pool].astype(np.float64)
        strays = self.pool[draw_indices(self._weights[self.pool], reaches, 16 + self.k, rng)]
        own = {"rows": self._rows_of(lines), "runners_up": swaps.runners_up}
        solution = MedoidSolution(self._coordinates(lines), cost, work, swaps.n_rounds, strays, **own)
        if self.best is None or cost < self.best.cost:
            self.best = solution
        return solution

    def _swap(self, medoids: Medoids, cost: float, order: np.ndarray, n_even: int) -> _Swaps:
        size, changes, scores = len(order), np.empty(self.k), np.zeros(len(order))
        turn, last_swap, n_swaps, limit = 0, -1, 0, self._max_iter * size
        while turn < min(limit, last_swap + size + 1) and cost > 0 and not self._out_of_time():
            stop = min(turn + 1 + int(_WORK_IN_A_CALL / self._scan_work), limit)
            turns = turn, stop, last_swap, 0 if turn else n_even
            cost, last_swap, count = swap_eagerly(self._matrix, medoids, order, *turns, changes, scores)
            turn, n_swaps = min(stop, last_swap + size + 1), n_swaps + count
        work = turn * self._scan_work + 8 * len(self._weights) * n_swaps
        is_close = scores <= np.partition(scores, count := min(self._n_runners_up, size - 1))[count]
        return _Swaps(cost, work, -(-turn // size), order[is_close][: 2 * count])


def _shaken(rows: np.ndarray, parent: Solution, count: int, rng: np.random.Generator) -> np.ndarray:
    """Replace some of the rows with rows that the parent fits poorly."""
    assert parent.candidates is not None
    count = min(count, len(rows))
    return np.concatenate([rng.permutation(rows)[count:], rng.permutation(parent.candidates)[:count]])
