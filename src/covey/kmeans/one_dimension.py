"""Optimal k-means in one dimension, where clusters are segments of the sorted values (Bellman, 1973).

The dynamic programme runs from coarse to fine. Each of the k - 1 cuts has a list of cells, which are ranges of places
where it may lie. Leaving out the values inside the chosen cells gives a lower bound on the cost. Cells whose bound
exceeds a known solution are dropped and the rest are split, until each is a single place and the bound is exact.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from covey.jit.threads import map_in_threads
from covey.kmeans.one_dimension_kernels import add_segment, running_sums
from covey.search.budget import Budget

MOST_CELLS = 150_000_000  # over all cuts; each takes up to 24 bytes
_FEW_PLACES = 512  # a cut with no more tries them all at once
_FIRST_CELLS_A_CLUSTER = 16
_WORTH_THREADS = 5000  # values
_ROUNDING = 1e-8


class _Cells(NamedTuple):
    """Rising, disjoint ranges of places. Place p lies just before value p."""

    first: np.ndarray
    last: np.ndarray


def _places(places: np.ndarray | list[int]) -> _Cells:
    array = np.asarray(places, np.int32)
    return _Cells(array, array)


def _halved(cells: _Cells, ruler: np.ndarray) -> _Cells:
    first, last = cells
    middle = np.searchsorted(ruler, (ruler[first] + ruler[last]) / 2, "right").astype(np.int32) - 1
    middle = np.maximum(np.minimum(middle, last - 1), first)
    first, last = np.column_stack([first, middle + 1]).ravel(), np.column_stack([middle, last]).ravel()
    return _Cells(first[first <= last], last[first <= last])


def _finer(cells: _Cells, ruler: np.ndarray) -> _Cells:
    widths = cells.last - cells.first + 1
    n_places = widths.sum()
    if n_places > max(_FEW_PLACES, 8 * len(widths)):
        return _halved(_halved(cells, ruler), ruler)
    return _places(np.repeat(cells.last + 1 - widths.cumsum(), widths) + np.arange(n_places))


def _sweep(sums: np.ndarray, cuts: list[_Cells], backwards: bool, budget: Budget) -> tuple[list[np.ndarray], list[int]]:
    """Each cell's least cost from one end, and the places on the best path. Both are empty if time runs out."""
    cuts = cuts[::-1] if backwards else cuts
    costs, choices = [np.zeros(1)], []
    for source, target in pairwise(cuts):
        if budget.out_of_time():
            return [], []
        sources, targets = (source.first, target.last) if backwards else (source.last, target.first)
        costs.append(np.empty(len(targets)))
        choices.append(np.empty(len(targets), np.int32))
        add_segment(sums, costs[-2], sources, targets, backwards, costs[-1], choices[-1])
    path, cell = [], 0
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
    sums, anchor = np.zeros((2, n + 1, 3)), int(np.searchsorted(values, 0))
    map_in_threads(lambda step: running_sums(values, weights, anchor, step, sums), (1, -1), n_threads)
    # Optimal segments have about equal lengths on this ruler (Panter and Dite, 1951), so cells should too.
    ruler = np.concatenate([[0], np.cbrt(weights * np.gradient(values) ** 2).cumsum()])

    anywhere = _Cells(np.array([1], np.int32), np.array([n - 1], np.int32))
    while len(anywhere.first) < min(n - 1, max(_FEW_PLACES, _FIRST_CELLS_A_CLUSTER * k)):
        anywhere = _finer(anywhere, ruler)
    cuts = [_places([0])]
    for m in range(1, k):  # every other segment needs a value
        room = slice(np.searchsorted(anywhere.last, m), np.searchsorted(anywhere.first, n - k + m, "right"))
        cuts.append(_Cells(anywhere.first[room], anywhere.last[room]))
    cuts.append(_places([n]))

    best, ceiling = np.arange(k) * n // k, np.inf
    while sum(len(cut.first) for cut in cuts) <= MOST_CELLS:
        exact = all(np.array_equal(*cut) for cut in cuts)
        sweeps = map_in_threads(lambda back: _sweep(sums, cuts, back, budget), (False, True)[: 2 - exact], n_threads)
        if not all(path for _, path in sweeps):
            break
        starts = np.unique(sweeps[0][1])
        if exact:
            return starts, True
        costs = _sweep(sums, [_places([place]) for place in (*starts, n)], False, budget)[0]
        if costs and costs[-1][0] < ceiling:
            best, ceiling = starts, costs[-1][0]
        for m in range(1, k):
            bounds = sweeps[0][0][m] + sweeps[1][0][m]
            hopeful = bounds <= max(ceiling, bounds.min()) * (1 + _ROUNDING)
            cuts[m] = _finer(_Cells(cuts[m].first[hopeful], cuts[m].last[hopeful]), ruler)
    return best, False
