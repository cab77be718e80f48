"""A centre model as a plain problem: a cost for every set of centres within the data's range."""

from collections.abc import Callable

import numpy as np

from covey.centres.scoring_kernels import LANES, population_costs
from covey.core.rows import Matrix, read_only, unit_rows
from covey.jit.machine import aligned_zeros
from covey.jit.threads import WORTH_A_THREAD, map_ranges
from covey.lloyd.memory import MemorySource
from covey.lloyd.protocol import Resident
from covey.search.model import Problem, one_by_one

_MOST_GENES_IN_LANES = 4096  # more would not stay in the cache, and the engine's filter is quicker there anyway
_ROWS_FOR_RANGE = 10_000


def data_range(X: Matrix, k: int) -> np.ndarray:
    """The box of k centres laid end to end."""
    ends = [end if isinstance(end, np.ndarray) else end.toarray() for end in (X.min(axis=0), X.max(axis=0))]
    return np.tile(np.array(ends, np.float64).reshape(2, -1), k)


def costs_in_lanes(
    X: np.ndarray, weights: np.ndarray, k: int, manhattan: bool, n_threads: int
) -> Callable[[np.ndarray], np.ndarray]:
    """A function that scores a whole population in one kernel call, or in one for each range of rows."""
    X, weights, n_genes = read_only(X), read_only(weights), k * X.shape[1]
    own_lanes = aligned_zeros(n_genes, LANES, np.float64)

    def over_range(population: np.ndarray, start: int, stop: int) -> np.ndarray:
        totals, lanes = np.empty(len(population)), aligned_zeros(n_genes, LANES, np.float64)
        population_costs(X[start:stop], weights[start:stop], population, manhattan, lanes, totals)
        return totals

    def costs(population: np.ndarray) -> np.ndarray:
        work_per_row = 0.03 * n_genes * max(len(population), 16)
        if work_per_row * len(X) >= 2 * WORTH_A_THREAD:
            return np.sum(map_ranges(lambda *rows: over_range(population, *rows), len(X), work_per_row, n_threads), 0)
        totals = np.empty(len(population))
        population_costs(X, weights, population, manhattan, own_lanes, totals)
        return totals

    return costs


def kmeans_problem(source: Resident, k: int, out_of_time: Callable[[], bool]) -> Problem:
    if isinstance(source, MemorySource):
        X, is_ordinary = source.X, not (source.is_sparse or source.spherical) and source.rows.scale == 1
    else:
        X, is_ordinary = source.draw(min(source.shape[0], _ROWS_FOR_RANGE), np.random.default_rng(0)), False
    box = data_range(X, k)
    if is_ordinary and box.shape[1] <= _MOST_GENES_IN_LANES:
        return Problem(costs_in_lanes(X, source.rows.weights, k, False, source.n_threads), box)

    def cost_of(member: np.ndarray) -> float:
        centres = member.reshape(k, -1).astype(X.dtype)
        run = source.open(unit_rows(centres) if source.spherical else centres, keep_bounds=False)
        run.label_only()
        return run.measure()

    return Problem(lambda population: np.array(one_by_one(cost_of, population, out_of_time)), box)
