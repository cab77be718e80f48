"""Clustering by alternative collective adaptation (Lebedev, Lebedev and Lebedeva, 2016)."""

import math
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

import numpy as np

from covey.automata.kernels import Collective, assess, react
from covey.centres.rows import gaps_between
from covey.constructive.driver import coreset_of, coreset_size, subset_of, with_k_centres
from covey.core.row_kernels import LANES, DenseRows
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.random_numbers import new_stream
from covey.lloyd.loop import lloyd
from covey.lloyd.memory import MemoryRun, MemorySource

_SURE_SHARE = 0.9  # of a starting cluster's weight lies above the upper threshold
_KEPT_SHARE = 0.9  # the least overlap of a cluster with its start, under derived thresholds
_PEELED_SHARE = 1 / 10  # of the clusters still wanted, between one start and the next
_UNSETTLED_SHARE = 0.005  # between the thresholds, up to this share of a large cluster never stops changing sides
_START_STEPS = 10
_FRESH_STARTS = 3
_SAME_COST = 1e-4  # divisions this near in cost are taken for one
_FIRST_TEMPERATURE = 0.1
_HOT_SHARE = 0.5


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
    contenders = contenders[(-ratios[contenders]).argsort(kind="stable")]
    size = weights[members].sum()
    sure, last = ratios[contenders[weights[contenders].cumsum().searchsorted((_SURE_SHARE * size, (1 - 1e-9) * size))]]
    beyond = ratios.max(where=ratios < last, initial=last / 4)
    return math.sqrt(last * beyond), float(sure) * (1 - 1e-9)


def adapt(source: MemorySource, members: np.ndarray, rules: Rules, rng: np.random.Generator) -> tuple[np.ndarray, int]:
    """Let the automata revise one cluster, given as a mask. Return its new mask and the iterations taken."""
    n, d = source.shape
    rows = source.rows
    if isinstance(rows, DenseRows):  # sums about the cluster's own mean keep its small distances precise
        rows = rows._replace(origin=np.zeros_like(rows.origin))
        rows.origin[:d] = _mean_of(source, members)
    collective = Collective(
        states=np.where(members, np.int32(1), np.int32(-1)),
        sides=members.astype(np.uint8),
        ratios=np.empty(n),
        sums=aligned_zeros(2, round_up(d, LANES), np.float64),
    )
    if not assess(rows, collective, rules.use_means):
        return members, 0
    low, high = rules.thresholds or _thresholds(collective.ratios, rows.weights, members)
    stream = new_stream(rng)
    n_iter = 0
    n_still = 0
    few = _UNSETTLED_SHARE * np.count_nonzero(members)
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


def _refined(source: MemorySource, centres: np.ndarray) -> tuple[float, MemoryRun]:
    run = source.open(centres)
    lloyd(run, _START_STEPS, 0.0)
    return run.measure(), run


def _cheapest(source: MemorySource, starts: list[np.ndarray]) -> tuple[MemoryRun, bool]:
    """The best of these divisions after a few Lloyd steps, and whether there were several and all of one cost."""
    best_cost, best = _refined(source, starts[0])
    worst_cost = -math.inf
    for centres in starts[1:]:
        cost, run = _refined(source, centres)
        worst_cost = max(worst_cost, best_cost, cost)
        if cost < best_cost:
            best_cost = cost
            best = run
    return best, best_cost <= worst_cost <= best_cost * (1 + _SAME_COST)


def _best_separated_first(source: MemorySource, run: MemoryRun) -> np.ndarray:
    """Rank clusters by the squared distance to the next centre over their spread: halves and doubles come last."""
    filled = np.flatnonzero(run.sizes > 0)
    sizes = run.sizes[filled]
    centres = run.centres[filled].astype(np.float64) * source.rows.scale
    spreads = np.bincount(run.labels, run.squared_distances * source.rows.weights)[filled] / sizes
    median_spread = median(spreads.tolist())
    median_size = median(sizes.tolist())
    with np.errstate(all="ignore"):
        separation = gaps_between(centres) ** 2 / (spreads + median_spread) * np.minimum(2 * sizes / median_size, 1)
    return filled[np.argsort(-separation, kind="stable")]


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
    k = len(start)
    rest = source
    peeled = list[np.ndarray]()
    n_iter = 0
    while 1 < len(start) <= rest.shape[0]:
        starts = [start]
        if construct is not None:
            sample = coreset_of(rest, coreset_size(len(start)), rng)
            starts += [construct(sample, min(len(start), sample.shape[0])) for _ in range(_FRESH_STARTS)]
            starts = [centres for centres in starts if len(centres) == len(start)]
        run, all_agree = _cheapest(rest, starts)
        n_chosen = len(start) - 1 if all_agree else math.ceil(_PEELED_SHARE * len(start))
        labels = run.labels
        chosen = _best_separated_first(rest, run)[:n_chosen]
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
                return with_k_centres(source, np.array(peeled), k), n_iter
            rest = subset_of(rest, left)
            labels = labels[left]
        start = np.delete(run.centres, chosen, axis=0)
    return with_k_centres(source, np.array([*peeled, _mean_of(rest, np.ones(rest.shape[0], bool))]), k), n_iter
