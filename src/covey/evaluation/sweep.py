"""K-means for every k up to a limit, each started from its neighbours.

A poor local optimum puts a false bump in every index. Neighbours mend each other's faults, for less than one
restart each.
"""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from covey.lloyd.loop import lloyd
from covey.lloyd.memory import MemorySource
from covey.lloyd.merging import merge_down
from covey.lloyd.seeding import kmeans_plusplus

_MOST_STEPS, _TOLERANCE = 40, 1e-4
_N_STRAYS = 6
_MOST_ROUNDS = 3
_NEWS = 1e-3  # a fall in cost worth passing on to the neighbours, as a share of one cluster's cost
_RUNG = 1.1  # the ratio between the values of k that the scout looks at
_KNEE = 2.2  # over two rungs a centre's worth falls by 1.1 ** 6 at most in even data, which is on a line


class Cut(NamedTuple):
    centres: np.ndarray
    sizes: np.ndarray
    cost: float
    strays: np.ndarray  # rows that it fits poorly
    labels: np.ndarray


def _settle(source: MemorySource, centres: np.ndarray, rng: np.random.Generator, steps: int = _MOST_STEPS) -> Cut:
    run, tolerance = source.open(centres), _TOLERANCE * source.spread
    run.step(steps, tolerance)
    run.move_rows()
    lloyd(run, steps, tolerance)
    cost = run.measure()
    return Cut(run.centres, run.sizes.copy(), cost, run.draw(_N_STRAYS, rng), run.labels)


def _reduce(source: MemorySource, surplus: np.ndarray, k: int, rng: np.random.Generator) -> Cut:
    run = source.open(surplus, keep_bounds=False)
    run.step(2, 0.0)
    return _settle(source, merge_down(source.rows, run.centres, run.sizes, k, source.n_threads), rng)


def _seeds(source: MemorySource, k: int, rng: np.random.Generator) -> np.ndarray:
    return kmeans_plusplus(source, min(2 * k + 2, source.shape[0]), rng)[0]


def last_knee(source: MemorySource, most: int, least: int, rng: np.random.Generator) -> int:
    """Roughly the largest k after which a centre is suddenly worth much less, or 0 if that is under `least`.

    One fine clustering stands in for the rows, so this takes a few passes however large `most` is.
    """
    run = source.open(_seeds(source, most, rng), keep_bounds=False)
    lloyd(run, 4, 0.0)
    filled = run.sizes > 0
    fine, sizes = run.centres[filled], run.sizes[filled]
    if len(fine) <= most:  # there are no more distinct rows
        return len(fine)
    summary = source.subset(fine, sizes)
    ks, costs = [min(int(most * _RUNG**2), len(fine) - 1)], []
    while ks[-1] > max(least / _RUNG**3, 2):
        ks.append(min(round(ks[-1] / _RUNG), ks[-1] - 1))
    for k in ks:
        run = summary.open(merge_down(source.rows, fine, sizes, k, source.n_threads), keep_bounds=False)
        run.label_only()
        costs.append(run.measure())
    worth = np.diff(costs) / -np.diff(ks)
    knees = np.flatnonzero(worth[2:] > _KNEE * worth[:-2])
    return ks[knees[0] + 1] if len(knees) else 0


def sweep(
    source: MemorySource, least: int, most: int, rng: np.random.Generator, report: Callable[[float], None]
) -> dict[int, Cut]:
    """The best cut found for each k from `least` to `most`. `report` gets the share of the work that is done."""
    cuts = {most: _reduce(source, _seeds(source, most, rng), most, rng)}
    untried = {(most, -1)}  # (k, direction): a cut that has yet to start its neighbour
    downward, upward = [(k, -1) for k in range(most, least, -1)], [(k, 1) for k in range(least, most)]
    moves = list(itertools.chain(downward, *[upward, downward] * _MOST_ROUNDS))
    for done, (k, direction) in enumerate(moves):
        if (k, direction) not in untried:
            continue
        untried.remove((k, direction))
        start, target = cuts[k], k + direction
        if direction < 0:
            cut = _settle(source, merge_down(source.rows, start.centres, start.sizes, target, source.n_threads), rng)
        else:
            cut = _reduce(source, np.concatenate([start.centres, start.strays]), target, rng)
        before = cuts[target].cost if target in cuts else math.inf
        if cut.cost < before:
            cuts[target] = cut
        if cut.cost < before * (1 - _NEWS / target):
            untried |= {(target, -1), (target, 1)}
        report(1 - (1 - done / len(moves)) ** 2)
    return cuts
