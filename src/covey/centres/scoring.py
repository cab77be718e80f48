"""A centre model as a plain problem, for the published searches: a cost for any centres in the data's range."""

from collections.abc import Callable

import numpy as np

from covey.centres.kernels import LANES, population_costs
from covey.core.rows import Matrix, read_only
from covey.jit.machine import aligned_zeros
from covey.jit.threads import map_ranges
from covey.search.model import Problem, one_by_one


def data_range(X: Matrix, k: int) -> np.ndarray:
    """The box of k centres laid end to end."""
    ends = [end if isinstance(end, np.ndarray) else end.toarray() for end in (X.min(axis=0), X.max(axis=0))]
    return np.tile(np.array(ends, np.float64).reshape(2, -1), k)


def problem_of(cost: Callable[[np.ndarray], float], X: Matrix, k: int, out_of_time: Callable[[], bool]) -> Problem:
    """A problem that scores one set of centres at a time."""

    def costs(population: np.ndarray) -> np.ndarray:
        return np.array(one_by_one(cost, population.reshape(len(population), k, -1), out_of_time))

    return Problem(costs=costs, box=data_range(X, k))


def costs_in_lanes(
    X: np.ndarray, weights: np.ndarray, k: int, manhattan: bool, n_threads: int
) -> Callable[[np.ndarray], np.ndarray]:
    """A function that scores a whole population in one kernel call, or in one for each range of rows."""
    X = read_only(X)
    weights = read_only(weights)
    n_genes = k * X.shape[1]

    def costs(population: np.ndarray) -> np.ndarray:
        def over_range(start: int, stop: int) -> np.ndarray:
            totals = np.empty(len(population))
            lanes = aligned_zeros(n_genes, LANES, np.float64)
            population_costs(X[start:stop], weights[start:stop], population, manhattan, lanes, totals)
            return totals

        parts = map_ranges(over_range, len(X), 0.03 * n_genes * max(len(population), 16), n_threads)
        return sum(parts[1:], parts[0])

    return costs
