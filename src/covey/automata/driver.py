"""Clustering by alternative collective adaptation (Lebedev, Lebedev and Lebedeva, 2016)."""

import math
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

import numpy as np

from covey.automata.kernels import Collective, assess, react
from covey.centres.driver import gaps_between
from covey.constructive.driver import enough_rows, exactly, part_of, sample_of
from covey.core.row_kernels import LANES, DenseRows
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.random_numbers import new_stream
from covey.lloyd.loop import lloyd
from covey.lloyd.memory import MemoryRun, MemorySource

_SURE_SHARE = 0.9  # of a starting cluster's weight lies above the upper threshold
_KEPT_SHARE = 0.9  # the least overlap of a cluster with its start, under derived thresholds
_PEELED_SHARE = 1 / 10  # of the clusters still wanted, between one start and the next
_FLICKER = 0.005  # the band keeps up to this share of a large cluster moving for ever
_START_STEPS, _FRESH_STARTS = 10, 3
_SAME_COST = 1e-4  # divisions this near in cost are taken for one
_FIRST_TEMPERATURE, _HOT_SHARE = 0.1, 0.5


class Rules(NamedTuple):
    depth: int
    max_iter: int
    thresholds: tuple[float, float] | None
    use_means: bool
    annealing: bool


def _mean_of(source: MemorySource, rows: np.ndarray) -> np.ndarray:
    """Of the rows in a mask."""
    weights = source.rows.weights * rows
    return ((weights / weights.sum()) @ source.X).astype(source.X.dtype)


def _thresholds(ratios: np.ndarray, weights: np.ndarray, members: np.ndarray) -> tuple[float, float]:
    """As much weight lies above the lower threshold as is in the cluster, so it may move but keeps its size."""
    contenders = (ratios >= ratios[members].min()).nonzero()[0]
    contenders, size = contenders[(-ratios[contenders]).argsort(kind="stable")], weights[members].sum()
    sure, last = ratios[contenders[weights[contenders].cumsum().searchsorted((_SURE_SHARE * size, (1 - 1e-9) * size))]]
    beyond = ratios.max(where=ratios < last, initial=last / 4)
    return math.sqrt(last * beyond), float(sure) * (1 - 1e-9)


def adapt(source: MemorySource, members: np.ndarray, rules: Rules, rng: np.random.Generator) -> tuple[np.ndarray, int]:
    """Let the automata revise one cluster, given as a mask. Return its new mask and the iterations taken."""
    (n, d), rows = source.shape, source.rows
    if isinstance(rows, DenseRows):  # sums about the cluster's own mean keep its small distances precise
        rows = rows._replace(origin=np.zeros_like(rows.origin))
        rows.origin[:d] = _mean_of(source, members)
    states = np.where(members, np.int32(1), np.int32(-1))
    collective = Collective(
        states, members.astype(np.uint8), np.empty(n), aligned_zeros(2, round_up(d, LANES), np.float64)
    )
    if not assess(rows, collective, rules.use_means):
        return members, 0
    low, high = rules.thresholds or _thresholds(collective.ratios, rows.weights, members)
    stream, n_iter, n_still, few = new_stream(rng), 0, 0, _FLICKER * np.count_nonzero(members)
    while n_iter < rules.max_iter and n_still <= rules.depth:
        n_iter += 1
        heat = max(1 - n_iter / (_HOT_SHARE * rules.max_iter), 0.0) if rules.annealing else 0.0
        n_moved = react(collective, low, high, rules.depth, heat * _FIRST_TEMPERATURE, stream)
        if n_moved and not assess(rows, collective, rules.use_means):
            return members, n_iter  # the thresholds separate nothing here
        n_still = 0 if n_moved > few or heat else n_still + 1
    revised = collective.sides > 0
    overlap = rows.weights[revised & members].sum() / rows.weights[revised | members].sum()
    # The ratio favours rows far from the rest's mean, so among touching clusters one can slide onto its neighbour.
    return revised if rules.thresholds or overlap >= _KEPT_SHARE else members, n_iter


def _settled(source: MemorySource, centres: np.ndarray) -> tuple[float, MemoryRun]:
    run = source.open(centres)
    lloyd(run, _START_STEPS, 0.0)
    return run.measure(), run


def _cheapest(source: MemorySource, starts: list[np.ndarray]) -> tuple[MemoryRun, bool]:
    """The best of these divisions once settled, and whether there were several and all of one cost."""
    (least, best), most = _settled(source, starts[0]), -math.inf
    for centres in starts[1:]:
        cost, run = _settled(source, centres)
        most = max(most, least, cost)
        if cost < least:
            least, best = cost, run
    return best, least <= most <= least * (1 + _SAME_COST)


def _clearest_first(source: MemorySource, run: MemoryRun) -> np.ndarray:
    """Rank clusters by the squared distance to the next centre over their spread: halves and doubles come last."""
    filled = np.flatnonzero(run.sizes > 0)
    sizes, centres = run.sizes[filled], run.centres[filled].astype(np.float64) * source.rows.scale
    spreads = np.bincount(run.labels, run.squared_distances * source.rows.weights)[filled] / sizes
    usual_spread, usual_size = median(spreads.tolist()), median(sizes.tolist())
    with np.errstate(all="ignore"):
        clarity = gaps_between(centres) ** 2 / (spreads + usual_spread) * np.minimum(2 * sizes / usual_size, 1)
    return filled[np.argsort(-clarity, kind="stable")]


def peel(
    source: MemorySource,
    start: np.ndarray,
    construct: Callable[[MemorySource, int], np.ndarray] | None,
    rules: Rules,
    rng: np.random.Generator,
) -> tuple[np.ndarray, int]:
    """Separate one cluster after another from the rows that remain. Return their means and the most iterations taken.

    Every few clusters `construct` divides the remaining rows afresh, and the cheapest division goes on. Once
    all the divisions agree, every cluster that is left is peeled off from that one.
    """
    k, rest, peeled, n_iter = len(start), source, list[np.ndarray](), 0
    while 1 < len(start) <= rest.shape[0]:
        starts = [start]
        if construct is not None:
            sample = sample_of(rest, enough_rows(len(start)), rng)
            starts += [construct(sample, min(len(start), sample.shape[0])) for _ in range(_FRESH_STARTS)]
            starts = [centres for centres in starts if len(centres) == len(start)]
        run, do_agree = _cheapest(rest, starts)
        n_chosen = len(start) - 1 if do_agree else math.ceil(_PEELED_SHARE * len(start))
        labels, chosen = run.labels, _clearest_first(rest, run)[:n_chosen]
        for cluster in chosen:
            given = labels == cluster
            if not given.any():  # an earlier cluster took all of its rows
                peeled.append(run.centres[cluster])
                continue
            members, steps = adapt(rest, given, rules, rng)
            peeled.append(_mean_of(rest, members))
            n_iter = max(n_iter, steps)
            # Rows that the automata let go would draw the next start to this emptied region, so they wait too.
            left = ~(members | given)
            if not left.any():
                return exactly(source, np.array(peeled), k), n_iter
            rest, labels = part_of(rest, left), labels[left]
        start = np.delete(run.centres, chosen, axis=0)
    return exactly(source, np.array([*peeled, _mean_of(rest, np.ones(rest.shape[0], bool))]), k), n_iter
