"""K-medoids as a model for the searches, over a pool of candidate rows whose distances to all rows are at hand."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from covey.centres.driver import Solver
from covey.centres.scoring import problem_of
from covey.core.sampling import draw_indices, scattered_rows
from covey.jit.threads import CALL_WORK
from covey.kmedoids.distances import Distances, assign_to_medoids
from covey.kmedoids.kernels import FIRST, Medoids, swap_eagerly
from covey.search.model import Problem, Solution

_LANDMARKS = 12
_WORK_PER_CALL = 2e7
_MIN_PARALLEL_WORK = 100_000  # in a round of swaps


@dataclass(frozen=True)
class MedoidSolution(Solution):
    rows: np.ndarray = field(kw_only=True)  # the medoids
    shortlist: np.ndarray = field(kw_only=True)  # their lines, and those of the best swaps that were not made


class _Swaps(NamedTuple):
    cost: float
    work: float
    n_rounds: int
    shortlist: np.ndarray


def distinct(*lists: np.ndarray) -> np.ndarray:
    """The numbers in any of the lists, ascending. On short lists, NumPy's `unique` takes ten times as long."""
    return np.bincount(np.concatenate(lists)).nonzero()[0]


def scan_work(n_rows: int, k: int) -> float:
    """The work of scoring one candidate."""
    return 20 + 0.3 * k + n_rows * (0.25 + 4 / (k + 2))


class MedoidModel:
    """The operators of `search.model.Model`. `pool` holds the candidates' row indices, ascending.

    Searches that move or pair up centres need coordinates, which a matrix lacks. A candidate's are its distances to a
    few landmark rows, and any other centre stands for the candidate that is nearest to it.
    """

    def __init__(self, solver: Solver, distances: Distances, weights: np.ndarray, pool: np.ndarray) -> None:
        self.k = k = solver.plan.k
        self.pool = pool
        self._solver = solver
        self._weights = weights
        self._matrix, self._lines = distances.lines(pool, solver.plan.n_threads)
        self._scan_work = scan_work(len(weights), k)
        self.n_parallel = solver.plan.n_threads if len(pool) * self._scan_work > _MIN_PARALLEL_WORK else 1
        self._shortlist_size = 20 + 2 * k + len(pool) // 20  # of a solution's best swaps, which its children try
        self._landmarks = pool[scattered_rows(len(pool), _LANDMARKS)]
        self.default_parents: list[MedoidSolution] = []  # if any, a new solution tries only their shortlists first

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
        def cost(centres: np.ndarray) -> float:
            return assign_to_medoids(self._matrix, self._lines_at(centres), self._weights, self.k)[1]

        return problem_of(cost, self._all_coordinates, self.k, self._solver.out_of_time)

    def initialise(self, rng: np.random.Generator) -> MedoidSolution:
        rows = rng.choice(self.pool, min(2 * self.k, len(self.pool)), replace=False)
        return self.local_search(rows, rng, self.default_parents)

    def refine(self, centres: np.ndarray) -> MedoidSolution:
        return self.local_search(self._rows_of(self._lines_at(centres)), np.random.default_rng(0))

    def recombine(self, mother: Solution, father: Solution, rng: np.random.Generator) -> MedoidSolution:
        """Join the parents' medoids, and drop those whose removal costs least."""
        assert isinstance(mother, MedoidSolution)
        assert isinstance(father, MedoidSolution)
        rows = _perturbed(distinct(mother.rows, father.rows), mother, int(rng.integers(2)), rng)
        return self.local_search(rows, rng, [mother, father])

    def mutate(self, parent: Solution, rng: np.random.Generator) -> MedoidSolution:
        assert isinstance(parent, MedoidSolution)
        count = 1 + int(rng.random() ** 2 * (2 + self.k / 3))
        return self.local_search(_perturbed(parent.rows, parent, count, rng), rng, [parent])

    def local_search(
        self, rows: np.ndarray, rng: np.random.Generator, parents: Sequence[MedoidSolution] = ()
    ) -> MedoidSolution:
        """Keep the best k of these rows of the pool, and swap until no candidate lowers the cost.

        A child tries its parents' shortlists and a few other candidates, and the rest only if it then beats them.
        """
        medoids, cost = assign_to_medoids(self._matrix, self._lines_of(rows), self._weights, self.k)
        work = 15 * CALL_WORK + len(self._weights) * (8 * (len(rows) - self.k) + 0.2 * len(rows))
        n_neutral = 0 if self._solver.plan.search is None else self.k
        order = rng.permutation(self._lines)
        swaps = None
        if parents and 3 * self._shortlist_size < 2 * len(order):
            few = distinct(order[: self._shortlist_size // 3], *(parent.shortlist for parent in parents))
            swaps = self._swap(medoids, cost, work, rng.permutation(few), n_neutral)
        if swaps is None:
            swaps = self._swap(medoids, cost, work, order, n_neutral)
        elif swaps.cost < min(parent.cost for parent in parents):
            swaps = self._swap(medoids, swaps.cost, swaps.work, order, n_neutral=0)

        lines = medoids.lines[: self.k]
        distances = medoids.near[FIRST, self.pool].astype(np.float64)
        solution = MedoidSolution(
            centres=self._coordinates(lines),
            cost=swaps.cost,
            work=swaps.work,
            n_iter=swaps.n_rounds,
            candidates=self.pool[draw_indices(self._weights[self.pool], distances, 16 + self.k, rng)],
            rows=self._rows_of(lines),
            shortlist=swaps.shortlist,
        )
        self._solver.keep_best(solution)
        return solution

    def _swap(self, medoids: Medoids, cost: float, work: float, order: np.ndarray, n_neutral: int) -> _Swaps:
        """Swap among the lines in `order`, in calls that are short enough for Ctrl-C and time limits."""
        size = len(order)
        changes = np.empty(self.k)
        scores = np.zeros(size)
        turn = 0
        last_swap = -1
        limit = self._solver.plan.max_iter * size
        while turn < min(limit, last_swap + size + 1) and cost > 0 and not self._solver.out_of_time():
            stop = min(turn + 1 + int(_WORK_PER_CALL / self._scan_work), limit)
            cost, last_swap, n_swaps = swap_eagerly(
                self._matrix, medoids, order, turn, stop, last_swap, 0 if turn else n_neutral, changes, scores
            )
            turn = min(stop, last_swap + size + 1)
            work += 8 * len(self._weights) * n_swaps
        count = min(self._shortlist_size, size - 1)
        shortlist = order[scores <= np.partition(scores, count)[count]][: 2 * count]
        return _Swaps(cost=cost, work=work + turn * self._scan_work, n_rounds=-(-turn // size), shortlist=shortlist)


def _perturbed(rows: np.ndarray, parent: Solution, count: int, rng: np.random.Generator) -> np.ndarray:
    """Replace some of the rows with rows that the parent fits poorly."""
    assert parent.candidates is not None
    count = min(count, len(rows))
    return np.concatenate([rng.permutation(rows)[count:], rng.permutation(parent.candidates)[:count]])
