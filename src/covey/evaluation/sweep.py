"""K-means for every k up to a limit, each started from its neighbours.

A poor local optimum puts a false bump in every index. Starting from the solutions for k - 1 and k + 1 repairs it,
for less work than a restart.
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

_MAX_STEPS = 40
_TOLERANCE = 1e-4
_N_CANDIDATES = 6
_MAX_ROUNDS = 3
_MIN_GAIN = 1e-3  # a fall in cost worth passing on to the neighbours, as a share of one cluster's cost
_K_RATIO = 1.1  # the ratio between the values of k that `last_knee` tries
_KNEE = 2.2  # over two such steps, a centre's gain falls by at most 1.1 ** 6 in uniform data (on a line)


class Cut(NamedTuple):
    """One k-means clustering of the rows."""

    centres: np.ndarray
    sizes: np.ndarray
    cost: float
    candidates: np.ndarray  # for new centres: rows that it fits poorly
    labels: np.ndarray


def _refine(source: MemorySource, centres: np.ndarray, rng: np.random.Generator, steps: int = _MAX_STEPS) -> Cut:
    run = source.open(centres)
    tolerance = _TOLERANCE * source.spread
    run.step(steps, tolerance)
    run.move_rows()
    lloyd(run, steps, tolerance)
    cost = run.measure()
    candidates = run.draw(_N_CANDIDATES, rng)
    return Cut(centres=run.centres, sizes=run.sizes.copy(), cost=cost, candidates=candidates, labels=run.labels)


def _reduce(source: MemorySource, pool: np.ndarray, k: int, rng: np.random.Generator) -> Cut:
    run = source.open(pool, keep_bounds=False)
    run.step(2, 0.0)
    return _refine(source, merge_down(source.rows, run.centres, run.sizes, k, source.n_threads), rng)


def _seeds(source: MemorySource, k: int, rng: np.random.Generator) -> np.ndarray:
    return kmeans_plusplus(source, min(2 * k + 2, source.shape[0]), rng)[0]


def last_knee(source: MemorySource, max_k: int, min_k: int, rng: np.random.Generator) -> int:
    """Roughly the largest k after which a centre suddenly gains much less, or 0 if that is under `min_k`.

    One fine clustering serves as a coreset, so this takes a few passes however large `max_k` is.
    """
    run = source.open(_seeds(source, max_k, rng), keep_bounds=False)
    lloyd(run, 4, 0.0)
    filled = run.sizes > 0
    fine = run.centres[filled]
    sizes = run.sizes[filled]
    if len(fine) <= max_k:  # there are no more distinct rows
        return len(fine)
    summary = source.subset(fine, sizes)
    ks = [min(int(max_k * _K_RATIO**2), len(fine) - 1)]
    costs = []
    while ks[-1] > max(min_k / _K_RATIO**3, 2):
        ks.append(min(round(ks[-1] / _K_RATIO), ks[-1] - 1))
    for k in ks:
        run = summary.open(merge_down(source.rows, fine, sizes, k, source.n_threads), keep_bounds=False)
        run.label_only()
        costs.append(run.measure())
    gains = np.diff(costs) / -np.diff(ks)
    knees = np.flatnonzero(gains[2:] > _KNEE * gains[:-2])
    return ks[knees[0] + 1] if len(knees) else 0


def sweep(
    source: MemorySource, min_k: int, max_k: int, rng: np.random.Generator, report: Callable[[float], None]
) -> dict[int, Cut]:
    """The best cut found for each k from `min_k` to `max_k`. `report` gets the share of the work that is done."""
    cuts = {max_k: _reduce(source, _seeds(source, max_k, rng), max_k, rng)}
    untried = {(max_k, -1)}  # (k, direction): a cut that has yet to start its neighbour
    downward, upward = [(k, -1) for k in range(max_k, min_k, -1)], [(k, 1) for k in range(min_k, max_k)]
    moves = list(itertools.chain(downward, *[upward, downward] * _MAX_ROUNDS))
    for done, (k, direction) in enumerate(moves):
        if (k, direction) not in untried:
            continue
        untried.remove((k, direction))
        start = cuts[k]
        target = k + direction
        if direction < 0:
            cut = _refine(source, merge_down(source.rows, start.centres, start.sizes, target, source.n_threads), rng)
        else:
            cut = _reduce(source, np.concatenate([start.centres, start.candidates]), target, rng)
        before = cuts[target].cost if target in cuts else math.inf
        if cut.cost < before:
            cuts[target] = cut
        if cut.cost < before * (1 - _MIN_GAIN / target):
            untried |= {(target, -1), (target, 1)}
        report(1 - (1 - done / len(moves)) ** 2)
    return cuts
