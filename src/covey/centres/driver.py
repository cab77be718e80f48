"""Steps that the drivers of several centre models share."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

from covey.centres.plan import Fit, Plan
from covey.core.rows import check_enough, largest_magnitude
from covey.core.sampling import coreset
from covey.distances.metric import Metric
from covey.jit.deadline import attempt
from covey.jit.threads import map_in_threads
from covey.search.budget import Budget
from covey.search.model import Model, Solution

_LARGEST_VALUE = 1e280
_MOST_SORTED_CELLS = 20_000
_GAPS_AT_ONCE = 256
_SCOUTED_AT_ONCE = 4096


def check_magnitude(X: np.ndarray) -> None:
    if (largest := largest_magnitude(X)) > _LARGEST_VALUE:
        raise ValueError(f"Input X contains {largest:.3g} in magnitude. Sums of distances overflow above 1e280.")


def weighted_rows(
    X: np.ndarray, weights: np.ndarray | None, k: int, count_name: str = "n_clusters"
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of weight above zero, and their weights."""
    if weights is None:
        weights = np.ones(len(X))
    elif not weights.all():
        X, weights = X[weights > 0], weights[weights > 0]
    check_enough(len(X), k, spherical=False, count_name=count_name)
    return X, weights


def merge_repeats(X: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the distinct rows, in sorted order, and the weight of each with its repeats."""
    order = np.lexsort(X.T[::-1])
    rows, is_new = X[order], np.ones(len(X), bool)
    (rows[1:] != rows[:-1]).any(axis=1, out=is_new[1:])
    firsts = is_new.nonzero()[0]
    return order[firsts], np.add.reduceat(weights[order], firsts)


def counted_rows(X: np.ndarray, weights: np.ndarray | None, k: int) -> tuple[np.ndarray, np.ndarray]:
    """As `weighted_rows`. A small table is also sorted and its repeats are merged, which is quick there."""
    X, weights = weighted_rows(X, weights, k)
    if X.size > _MOST_SORTED_CELLS:
        return X, weights
    rows, counts = merge_repeats(X, weights)
    return X[rows], counts


def sample_rows(
    metric: Metric, points: np.ndarray, weights: np.ndarray, size: int, rng: np.random.Generator, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """`coreset` for dense rows under a metric."""

    def distances_to(scouts: np.ndarray) -> np.ndarray:
        def for_block(top: int) -> np.ndarray:
            return metric.between(points[scouts], points[top : top + _SCOUTED_AT_ONCE]).min(axis=0)

        tops = range(0, len(points), _SCOUTED_AT_ONCE)
        return np.concatenate(map_in_threads(for_block, tops, 1 if callable(metric.name) else n_threads))

    return coreset(distances_to, weights, size, rng)


def gaps_between(centres: np.ndarray) -> np.ndarray:
    """Each centre's Euclidean distance to the nearest other."""
    gaps = np.empty(len(centres))
    for top in range(0, len(centres), _GAPS_AT_ONCE):
        block = cdist(centres[top : top + _GAPS_AT_ONCE], centres)
        np.fill_diagonal(block[:, top:], np.inf)
        gaps[top : top + _GAPS_AT_ONCE] = block.min(axis=1)
    return gaps


def limit_work(budget: Budget, plan: Plan, default_work: float) -> None:
    """As `Plan.budget` does, for a model that knows its default work only once the clock has started."""
    budget.work_limit = plan.budget(default_work).work_limit


def best_of_restarts(descend: Callable[[], Fit], budget: Budget) -> Fit:
    """Call `descend`, which spends from the budget, once and then while any is left."""
    best = descend()
    while not budget.exhausted and (fit := attempt(descend, budget.out_of_time)) is not None:
        best = fit if fit.cost < best.cost else best
    return best._replace(n_evaluations=budget.evaluations)


def run_search(
    model: Model, X: np.ndarray, seeds: Callable[[int, np.random.Generator], np.ndarray], plan: Plan, budget: Budget
) -> list[Solution]:
    """Run the plan's search, or else its restarts, and return solutions with the best first."""

    def refined_start() -> Solution:
        if not isinstance(plan.init, str):
            centres = plan.init(plan.rng) if callable(plan.init) else plan.init
        elif plan.init == "random":
            centres = np.resize(X[plan.rng.choice(len(X), min(plan.k, len(X)), replace=False)], (plan.k, X.shape[1]))
        else:
            centres = seeds(plan.k, plan.rng)
        solution = model.refine(centres)
        budget.spend(solution.work, 1, solution.cost)
        return solution

    if plan.search is not None:
        makes_own = isinstance(plan.init, str) and plan.init == "k-means++"
        return plan.search.run(model, budget, plan.rng, [] if makes_own else [refined_start()])
    solutions = [refined_start()]
    while len(solutions) < plan.n_restarts and not budget.out_of_time():
        if (solution := attempt(refined_start, budget.out_of_time)) is not None:
            solutions.append(solution)
    return sorted(solutions, key=lambda solution: solution.cost)
