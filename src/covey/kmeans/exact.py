"""K-means with a proof of optimality, where one can be had within the budget.

In one dimension, clusters are segments of the sorted values, found by dynamic programming (Bellman, 1973) from coarse
to fine. Each of the k - 1 cuts has a list of cells, which are ranges of positions where it may lie. Leaving out the
values inside the chosen cells gives a lower bound on the cost. Cells whose bound exceeds a known solution are dropped
and the rest are split, until each is a single position and the bound is exact.

More dimensions take repetitive branch and bound (Brusco, 2006). The last row is clustered optimally, then the last two,
and so on. A partition of some first rows, with the known optimum of the rest, bounds every partition that extends it.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from covey.centres.driver import Interrupted, affordable_work
from covey.centres.plan import Fit, Plan
from covey.centres.rows import label_means
from covey.core.rows import Matrix, exact_scale, fetch_rows, largest_magnitude
from covey.jit.deadline import attempt
from covey.jit.threads import map_in_threads
from covey.kmeans.driver import fit_kmeans
from covey.kmeans.exact_kernels import Tree, add_segment, branch, running_sums
from covey.lloyd.nearest import labels_of
from covey.search.budget import Budget

MAX_ROWS = 5_000  # distinct rows for which a proof is attempted
MAX_VALUES = 5_000_000  # in those rows
UNPROVEN = (
    "The exact search returns the best solution that it found, but did not prove it optimal. A larger time_limit may, "
    f"if the rows and clusters are few: proofs are attempted for one feature, or up to {MAX_ROWS:,} distinct rows."
)
_SAFE_EXPONENT = 400  # values near 2 ** 400 leave room for their squares above, and for those of tiny differences below
_PROOF_WORK = 2e10
_SORTING_WORK = 30  # for each value of one feature, before the first check of the clock
_PROOF_SHARE = 0.8  # of the budget; if that proves nothing, a longer search gets the rest
MAX_CELLS = 150_000_000  # over all cuts; each takes up to 24 bytes
_FEW_POSITIONS = 512  # a cut with no more tries them all at once
_FIRST_CELLS_PER_CLUSTER = 16
_WORTH_THREADS = 5000  # values
_ROUNDING = 1e-8
_BATCH_WORK = 30_000_000
_ROOT_WORK = 60_000


def _fit_from(X: Matrix, weights: np.ndarray | None, plan: Plan, centres: np.ndarray) -> Fit:
    """Label and measure all rows. The one Lloyd step leaves an optimum where it is."""
    centres = np.resize(centres, (plan.k, X.shape[1])).astype(X.dtype)
    once = replace(plan, init=centres, search=None, n_restarts=1, max_iter=1, time_limit=None, progress=None)
    return fit_kmeans(X, weights, once)


def _fit_line(X: Matrix, weights: np.ndarray | None, plan: Plan) -> tuple[Fit, bool]:
    if _SORTING_WORK * X.shape[0] > affordable_work(plan):
        return fit_kmeans(X, weights, plan), False
    budget = Budget(seconds=plan.seconds_left or 1e-9)
    column = fetch_rows(X, slice(None))[:, 0]
    unit = 1.0
    if weights is None:
        rising = (column[:-1] < column[1:]).all()
        values, masses = (column, np.ones(len(column))) if rising else np.unique(column, return_counts=True)
    else:
        values, inverse = np.unique(column[weights > 0], return_inverse=True)
        unit = exact_scale(weights)
        masses = np.bincount(inverse, weights[weights > 0] * unit)
    if len(values) <= plan.k:
        return _fit_from(X, weights, plan, values), True
    scale = exact_scale(values, _SAFE_EXPONENT)
    masses = masses.astype(np.float64, copy=False)
    n = len(values)
    values = np.multiply(values, scale, dtype=np.float64)
    starts, proven = optimal_cuts(values, masses, plan.k, budget, plan.n_threads)
    offsets = values - values[starts].repeat(np.diff(starts, append=n))
    means = values[starts] + np.add.reduceat(offsets * masses, starts) / np.add.reduceat(masses, starts)
    centres = (means / scale).astype(X.dtype)[:, None]
    if not proven or len(centres) < plan.k:
        return _fit_from(X, weights, plan, centres), False

    # The cost is that of the centres as rounded, and the sorted values give it sooner than a pass over the rows.
    means = np.multiply(centres[:, 0], scale, dtype=np.float64)
    sizes = np.diff(np.searchsorted(values, (means[:-1] + means[1:]) / 2), prepend=0, append=n)
    np.subtract(values, means.repeat(sizes), out=offsets)
    cost = float(np.einsum("i,i,i", offsets, offsets, masses)) / scale / scale / unit
    labels = labels_of(X, centres, False, plan.n_threads)
    budget.spend(evaluations=1, cost=cost)
    return Fit(centres, labels, cost, n_iter=1, history=budget.history_down_to(cost), n_evaluations=1), True


def _distinct_rows(
    X: Matrix, weights: np.ndarray | None, out_of_time: Callable[[], bool]
) -> tuple[np.ndarray, np.ndarray] | None:
    """One index for each distinct row that has weight, and their total weights; or None if they are too many."""
    max_rows = min(MAX_ROWS, MAX_VALUES // X.shape[1])
    indices = np.empty(0, np.intp)
    masses: np.ndarray = np.empty(0)
    weights = np.ones(X.shape[0]) if weights is None else weights * exact_scale(weights)
    kept = np.flatnonzero(weights)
    for start in range(0, len(kept), max_rows + 1):
        block = kept[start : start + max_rows + 1]
        indices = np.concatenate([indices, block])
        masses = np.concatenate([masses, weights[block]])
        _, firsts, inverse = np.unique(fetch_rows(X, indices), axis=0, return_index=True, return_inverse=True)
        indices = indices[firsts]
        masses = np.bincount(inverse.ravel(), masses)
        if len(indices) > max_rows or (start and out_of_time()):
            return None
    return indices, masses


def _prove(X: Matrix, weights: np.ndarray | None, plan: Plan) -> tuple[Fit, bool]:
    out_of_half = plan.within(0.5).out_of_time
    distinct = _distinct_rows(X, weights, out_of_half)
    if distinct is None:
        return fit_kmeans(X, weights, plan), False
    indices, masses = distinct
    rows = fetch_rows(X, indices).astype(np.float64)
    if len(rows) <= plan.k:
        return _fit_from(X, weights, plan, rows), True

    budget = plan.budget(_PROOF_WORK)

    def better(best: Fit, other: Fit) -> Fit:
        budget.spend(evaluations=other.n_evaluations, cost=other.cost)
        best = other if other.cost < best.cost else best
        return best._replace(history=budget.history or best.history, n_evaluations=budget.evaluations)

    first = replace(plan, effort=2, time_limit=None, progress=None)
    if (fit := attempt(lambda: fit_kmeans(X, weights, first), out_of_half)) is None:
        return fit_kmeans(X, weights, plan), False
    fit = better(fit, fit)
    scale = exact_scale(rows, _SAFE_EXPONENT)
    origin = np.median(rows * scale, axis=0)
    rows = rows * scale - origin
    try:
        labels, proven = optimal_labels(rows, masses, plan.k, fit.labels[indices], budget.part(_PROOF_SHARE))
        fit = better(fit, _fit_from(X, weights, plan, (label_means(rows, masses, labels, plan.k) + origin) / scale))
        if not proven and not budget.out_of_time():
            longer = replace(plan, effort=20 * plan.effort, progress=None)
            fit = better(fit, fit_kmeans(X, weights, longer))
    except KeyboardInterrupt:
        raise Interrupted(fit) from None
    return fit, proven


def fit_exact(X: Matrix, weights: np.ndarray | None, plan: Plan) -> tuple[Fit, bool]:
    """Return the best solution found, and whether it is proven optimal. `plan.search` finds the one to beat."""
    if plan.k == 1:
        return fit_kmeans(X, weights, plan), True
    largest_magnitude(X)
    return (_prove if X.shape[1] > 1 else _fit_line)(X, weights, plan)


class _Cells(NamedTuple):
    """Rising, disjoint ranges of positions. Position p lies just before value p."""

    first: np.ndarray
    last: np.ndarray


def _single_positions(positions: np.ndarray | list[int]) -> _Cells:
    array = np.asarray(positions, np.int32)
    return _Cells(array, array)


def _halved(cells: _Cells, lengths: np.ndarray) -> _Cells:
    first, last = cells
    middle = np.searchsorted(lengths, (lengths[first] + lengths[last]) / 2, "right").astype(np.int32) - 1
    middle = np.maximum(np.minimum(middle, last - 1), first)
    first, last = np.column_stack([first, middle + 1]).ravel(), np.column_stack([middle, last]).ravel()
    return _Cells(first[first <= last], last[first <= last])


def _finer(cells: _Cells, lengths: np.ndarray) -> _Cells:
    widths = cells.last - cells.first + 1
    n_positions = widths.sum()
    if n_positions > max(_FEW_POSITIONS, 8 * len(widths)):
        return _halved(_halved(cells, lengths), lengths)
    return _single_positions(np.repeat(cells.last + 1 - widths.cumsum(), widths) + np.arange(n_positions))


def _sweep(sums: np.ndarray, cuts: list[_Cells], backwards: bool, budget: Budget) -> tuple[list[np.ndarray], list[int]]:
    """Each cell's least cost from one end, and the positions on the best path. Both are empty if time runs out."""
    cuts = cuts[::-1] if backwards else cuts
    costs = [np.zeros(1)]
    choices = []
    for source, target in pairwise(cuts):
        if budget.out_of_time():
            return [], []
        sources, targets = (source.first, target.last) if backwards else (source.last, target.first)
        costs.append(np.empty(len(targets)))
        choices.append(np.empty(len(targets), np.int32))
        add_segment(sums, costs[-2], sources, targets, backwards, costs[-1], choices[-1])
    path = []
    cell = 0
    for cut, choice in zip(cuts[-2::-1], choices[::-1], strict=True):
        cell = choice[cell]
        path.append((int(cut.first[cell]) + int(cut.last[cell])) // 2)
    return costs[::-1] if backwards else costs, path


def optimal_cuts(
    values: np.ndarray, weights: np.ndarray, k: int, budget: Budget, n_threads: int
) -> tuple[np.ndarray, bool]:
    """Cut more than k rising values. Return each segment's start, and whether that is optimal."""
    n = len(values)
    n_threads = n_threads if n > _WORTH_THREADS else 1
    if values[0] >= values[-1] / 2 or values[-1] <= values[0] / 2:
        values = values - values[n // 2]  # exact, as they are within a factor of two
    sums = np.zeros((2, n + 1, 3))
    anchor = int(np.searchsorted(values, 0))
    map_in_threads(lambda step: running_sums(values, weights, anchor, step, sums), (1, -1), n_threads)
    # Optimal segments have about equal lengths on this scale (Panter and Dite, 1951), so cells should too.
    lengths = np.concatenate([[0], np.cbrt(weights * np.gradient(values) ** 2).cumsum()])

    anywhere = _Cells(np.array([1], np.int32), np.array([n - 1], np.int32))
    while len(anywhere.first) < min(n - 1, max(_FEW_POSITIONS, _FIRST_CELLS_PER_CLUSTER * k)):
        anywhere = _finer(anywhere, lengths)
    cuts = [_single_positions([0])]
    for m in range(1, k):  # every other segment needs a value
        room = slice(np.searchsorted(anywhere.last, m), np.searchsorted(anywhere.first, n - k + m, "right"))
        cuts.append(_Cells(anywhere.first[room], anywhere.last[room]))
    cuts.append(_single_positions([n]))

    best = np.arange(k) * n // k
    ceiling = np.inf
    while sum(len(cut.first) for cut in cuts) <= MAX_CELLS:
        exact = all(np.array_equal(*cut) for cut in cuts)
        sweeps = map_in_threads(lambda back: _sweep(sums, cuts, back, budget), (False, True)[: 2 - exact], n_threads)
        if not all(path for _, path in sweeps):
            break
        starts = np.unique(sweeps[0][1])
        if exact:
            return starts, True
        costs = _sweep(sums, [_single_positions([position]) for position in (*starts, n)], False, budget)[0]
        if costs and costs[-1][0] < ceiling:
            best = starts
            ceiling = costs[-1][0]
        for m in range(1, k):
            bounds = sweeps[0][0][m] + sweeps[1][0][m]
            kept = bounds <= max(ceiling, bounds.min()) * (1 + _ROUNDING)
            cuts[m] = _finer(_Cells(cuts[m].first[kept], cuts[m].last[kept]), lengths)
    return best, False


def _cost(X: np.ndarray, weights: np.ndarray, labels: np.ndarray, k: int) -> float:
    return float(weights @ np.square(X - label_means(X, weights, labels, k)[labels]).sum(axis=1))


def _spread_order(X: np.ndarray, weights: np.ndarray, budget: Budget) -> np.ndarray:
    """Each row is the farthest from those before it, so that wrong choices cost much and are cut off early."""
    order: list[int] = []
    distances = np.square(X - X.mean(axis=0)).sum(axis=1)
    while len(order) < len(X) and not budget.exhausted:
        order.append(int((weights * distances).argmax()))
        squared = np.square(X - X[order[-1]]).sum(axis=1)
        distances = np.minimum(distances, squared) if len(order) > 1 else squared
        distances[order[-1]] = -1
        budget.spend(3 * X.size)
    return np.array(order)


def optimal_labels(
    X: np.ndarray, weights: np.ndarray, k: int, guess: np.ndarray, budget: Budget
) -> tuple[np.ndarray, bool]:
    """Improve on the labels `guess` of more than k distinct rows. Return the best found, and whether it is optimal."""
    order = _spread_order(X, weights, budget)
    if len(order) < len(X):
        return guess, False
    X = X[order]
    weights = weights[order]
    guess = guess[order].astype(np.intp)
    n, d = X.shape
    tree = Tree(
        means=np.zeros((k, d)),
        masses=np.zeros(k),
        labels=np.full(n, -1),
        costs=np.zeros(n + 1),
        options=np.empty((n, k)),
        bounds=np.empty((n, k)),
        undo=np.empty((n, d + 1)),
    )
    optima = np.zeros(n + 1)
    best = np.zeros(n, np.intp)
    best[-k:] = range(k)
    node_work = 20 + k * (6 + 0.6 * d) + d
    batch = int(_BATCH_WORK / node_work) + 1
    for root in range(n - k - 1, -1, -1):
        means = label_means(X[root + 1 :], weights[root + 1 :], best[root + 1 :], k)
        best[root] = np.square(means - X[root]).sum(axis=1).argmin()
        extended, guessed = (_cost(X[root:], weights[root:], labels[root:], k) for labels in (best, guess))
        if guessed < extended:
            best[root:] = guess[root:]
        optima[root] = min(extended, guessed)
        tree.costs[root] = 0
        depth = root
        budget.spend(_ROOT_WORK + (n - root) * (10 * d + 6 * k))
        while depth >= root:
            if budget.exhausted:
                return (guess if root else best)[order.argsort()], False
            depth, n_left = branch(X, weights, optima, best, tree, root, depth, batch)
            budget.spend((batch - n_left) * node_work)
    return best[order.argsort()], True
