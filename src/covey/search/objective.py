"""The searches by name, and `minimize`, which runs one on a user's own objective."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from scipy.optimize import Bounds, OptimizeResult

from covey.search.budget import Budget
from covey.search.genetic import GeneticSearch
from covey.search.hybrid import HybridSearch
from covey.search.memetic import MemeticSearch
from covey.search.model import Problem, Search, one_by_one
from covey.search.population import PopulationSearch
from covey.search.swarm import SwarmSearch

POPULATION_SEARCHES: dict[str, Callable[[], PopulationSearch]] = {
    "genetic": GeneticSearch,
    "swarm": SwarmSearch,
    "hybrid": HybridSearch,
}
SEARCHES: dict[str, Callable[[], Search]] = {"memetic": MemeticSearch, **POPULATION_SEARCHES}


def minimize(
    fun: Callable[..., Any],
    bounds: Any,
    search: str | PopulationSearch = "hybrid",
    *,
    args: tuple[Any, ...] = (),
    x0: Any = None,
    vectorized: bool = False,
    max_evaluations: int | None = None,
    time_limit: float | None = None,
    random_state: Any = None,
) -> OptimizeResult:
    """Search a box for the least value of a function. It needs no gradient, and may have many local minima.

    Parameters
    ----------
    fun : callable
        ``fun(x, *args)`` returns the cost of a point of shape (n,). NaN never wins, and an error passes to the caller.
    bounds : sequence of (low, high) pairs, or scipy.optimize.Bounds
        Finite limits for each of the n coordinates. `fun` is never called outside them.
    search : {"hybrid", "genetic", "swarm"}, HybridSearch, GeneticSearch or SwarmSearch, default="hybrid"
    args : tuple, optional
    x0 : array of shape (n,) or (n_starts, n), optional
        Points that join the first population.
    vectorized : bool, default=False
        If true, `fun` takes an array of shape (n_points, n), one point in each row, and returns n_points costs.
    max_evaluations : int, optional
    time_limit : float, optional
        Seconds. Without either limit, or the search's own `n_generations`, it takes 1,000 generations.
    random_state : int or numpy.random.Generator, optional
        A seed repeats any search that has no time limit.

    Returns
    -------
    scipy.optimize.OptimizeResult
        `x` and `fun` are the best point and its cost. `nfev` counts the evaluations, `nfev_to_best` those up to the
        end of the generation that found `x`, and `nit` the generations after the first. `history` lists the seconds,
        evaluations and cost of each improvement. `success` is false if no point had a cost below infinity.

    Examples
    --------
    >>> result = minimize(lambda x: ((x - 1) ** 2).sum(), [(-5, 5)] * 3, random_state=0)
    >>> result.x.round(4)
    array([1., 1., 1.])
    """
    if isinstance(search, str) and search in POPULATION_SEARCHES:
        search = POPULATION_SEARCHES[search]()
    if not isinstance(search, PopulationSearch):
        raise ValueError(
            f"search must be one of {', '.join(map(repr, POPULATION_SEARCHES))}, or a GeneticSearch, SwarmSearch or "
            f"HybridSearch object, not {search!r}."
        )
    box = _box_of(bounds)
    budget = Budget(
        seconds=_limit("time_limit", time_limit, whole=False),
        evaluations=_limit("max_evaluations", max_evaluations, whole=True),
    )
    costs = guarded_costs(lambda points: fun(points, *args), vectorized, budget)
    trial = search.solve(Problem(costs, box, _starts_of(x0, box)), budget, np.random.default_rng(random_state))
    success = trial.cost < math.inf
    ending = "its budget was spent" if budget.exhausted else f"{trial.n_generations} generations"
    return OptimizeResult(
        x=trial.best,
        fun=trial.cost,
        success=success,
        status=int(not success),
        message=f"The search ended after {ending}." if success else "Every point's cost was NaN or infinite.",
        nfev=budget.evaluations,
        nfev_to_best=trial.evaluations_to_best,
        nit=trial.n_generations,
        history=budget.history,
    )


def guarded_costs(
    fun: Callable[[np.ndarray], Any], vectorized: bool, budget: Budget
) -> Callable[[np.ndarray], np.ndarray]:
    """Score populations with a user's function, which gets a copy. A plain one stops when the time is up."""

    def costs(population: np.ndarray) -> np.ndarray:
        returned = fun(population.copy()) if vectorized else one_by_one(fun, population.copy(), budget.out_of_time)
        values = np.asarray(returned)
        expected = len(population if vectorized else returned)
        if values.dtype.kind not in "biuf":
            raise TypeError(f"The objective must return real numbers, but it returned {values.ravel()[:1].tolist()}.")
        if values.size != expected:
            shape = values.shape if vectorized else values.shape[1:]
            wanted = f"one number for each of its {expected} rows" if vectorized else "one number"
            raise ValueError(f"The objective must return {wanted}, but it returned an array of shape {shape}.")
        return np.fmin(values.ravel(), np.inf, dtype=np.float64)  # NaN becomes infinity

    return costs


def _limit(name: str, value: Any, whole: bool) -> float:
    if value is not None and not (isinstance(value, Real) and float(value) > 0 and not (whole and value % 1)):
        raise ValueError(f"{name} must be a positive {'whole ' * whole}number, not {value!r}.")
    return math.inf if value is None else float(value)


def _box_of(bounds: Any) -> np.ndarray:
    pairs = np.column_stack(np.broadcast_arrays(bounds.lb, bounds.ub)) if isinstance(bounds, Bounds) else bounds
    box = np.array(pairs, dtype=np.float64).T.copy()
    if box.ndim != 2 or len(box) != 2 or not box.size:
        raise ValueError(f"bounds must be a (low, high) pair for each coordinate, but its shape is {box.T.shape}.")
    for position, (low, high) in enumerate(box.T.tolist()):
        if not math.isfinite(high - low):
            raise ValueError(f"bounds must be finite, but those of coordinate {position} are ({low}, {high}).")
        if low > high:
            raise ValueError(f"The bounds of coordinate {position} are reversed: {low} is above {high}.")
    return box


def _starts_of(x0: Any, box: np.ndarray) -> np.ndarray | None:
    if x0 is None:
        return None
    starts = np.array(x0, dtype=np.float64, ndmin=2)
    if starts.shape[1:] != box.shape[1:]:
        raise ValueError(f"x0 must have {box.shape[1]} coordinates, as bounds has, but its shape is {np.shape(x0)}.")
    if not ((box[0] <= starts) & (starts <= box[1])).all():
        raise ValueError("x0 must lie within the bounds.")
    return starts
