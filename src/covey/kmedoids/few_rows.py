"""The search among rows so few that a generation of the memetic search would be mostly Python.

It keeps one solution, and a kernel mutates that until a child beats it.
"""

import numpy as np

from covey.centres.plan import Plan
from covey.jit.random_numbers import new_stream
from covey.jit.threads import CALL_WORK
from covey.kmedoids.distances import assigned
from covey.kmedoids.kernels import mutate_until_better, swap_eagerly
from covey.kmedoids.model import count_runners_up, scan_work
from covey.search.budget import Budget

MOST_ROWS, MOST_WORK = 2500, 6e6


def search_few_rows(
    matrix: np.ndarray, weights: np.ndarray, start: np.ndarray | None, plan: Plan, budget: Budget
) -> tuple[np.ndarray, int]:
    """Return the medoids and the rounds of their last swaps. The default start is the best half of 2k random rows."""
    k, order = plan.k, plan.rng.permutation(weights.nonzero()[0])
    if start is None:
        start = order[-2 * k :] if len(order) >= k else np.resize(order, k)
    medoids = assigned(matrix, start, weights, k)[0]
    medoids = medoids._replace(lines=medoids.lines[:k])
    size, changes, scores, stream = len(order), np.empty(k), np.empty(len(order)), new_stream(plan.rng)
    n_close, each_scan, n_tries = min(count_runners_up(size, k), size), scan_work(len(weights), k), 1
    while True:
        cost, last_swap, _ = swap_eagerly(matrix, medoids, order, 0, plan.max_iter * size, -1, k, changes, scores)
        budget.spend(2 * CALL_WORK, n_tries, cost)
        best, n_rounds = medoids.lines.copy(), min(last_swap // size + 2, plan.max_iter)
        if cost == 0 or budget.exhausted:
            return best, n_rounds
        few, left = order[scores.argsort()[: n_close + n_close // 3]], budget.work_limit - budget.work
        outputs = stream, changes, scores
        is_better, n_tries, work = mutate_until_better(
            matrix, medoids, best, cost, few, n_close, order, left, each_scan, *outputs
        )
        if not is_better:
            budget.spend(work, n_tries)
            return best, n_rounds
        budget.spend(work + size * each_scan)
