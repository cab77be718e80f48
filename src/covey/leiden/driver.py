"""From a graph to its clusters.

1. With a given number of clusters, a resolution is found that yields about as many.
2. A few quick starts are crossed (Ovelgönne and Geyer-Schulz, 2013), and rounds run on the result until it settles.
3. The memetic search spends what is left of the effort or the time.
"""

import math
import threading
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from covey.core.messages import Progress
from covey.jit.threads import WORTH_A_THREAD, map_in_threads
from covey.leiden.counting import Count
from covey.leiden.model import GraphModel
from covey.leiden.rounds import Partition, Rounds
from covey.search.budget import Budget, Improvement
from covey.search.memetic import Habits, MemeticSearch
from covey.search.model import cost_of

_DEFAULT_ROUNDS = 20  # what an effort of 1 stands for
_LAST_ROUNDS = 6
_FEW_VERTICES = 1000  # have fewer local optima, so fewer and shorter starts serve
_MAX_POPULATION = 48


class Communities(NamedTuple):
    labels: np.ndarray
    """From 0, the cluster with the most vertices first."""
    modularity: float
    resolution: float
    """At which the vertices were moved."""
    history: list[Improvement]
    """Its costs are 1 - modularity."""


def leiden(
    graph: sp.csr_array,
    resolution: float = 1.0,
    *,
    n_clusters: int | None = None,
    holds_resolution: bool = False,
    effort: float = 1.0,
    time_limit: float | None = None,
    rng: np.random.Generator | None = None,
    n_threads: int = 1,
    progress: Progress | None = None,
    began: float | None = None,
    on_interrupt: Callable[[Communities], None] | None = None,
) -> Communities:
    """Cluster a graph from `covey.graph`. The settings are `Leiden`'s, unchecked. Without `rng` the seed is 0.

    The time limit counts from `began`. Ctrl-C passes the best clusters so far, if there are any, to `on_interrupt`.
    `holds_resolution` chooses how `n_clusters` is reached: see `counting`.
    """
    rounds = Rounds(graph, resolution)
    count = None if n_clusters is None else Count(graph, rounds, n_clusters, holds_resolution)
    model = GraphModel(rounds, n_threads, keeper := _Keeper(count))
    effort = math.inf if time_limit else effort
    budget = Budget(effort * _DEFAULT_ROUNDS * model.work, time_limit or math.inf, progress=progress, began=began)

    def result(best: Partition) -> Communities:
        cost = best.cost if graph.nnz else 1.0
        used = resolution if count is None else rounds.penalty * rounds.total
        steps = budget.history_down_to(cost)
        gains = [step for step, later in pairwise(steps) if not math.isclose(step.cost, later.cost)]  # not of rounding
        return Communities(numbered_by_size(best.labels), 1 - cost, used, [*gains, steps[-1]])

    try:
        return result(_search(model, count, effort, budget, rng or np.random.default_rng(0)))
    except KeyboardInterrupt:
        if on_interrupt is not None and keeper.best is not None:
            on_interrupt(result(keeper.best))
        raise
    finally:
        rounds.should_stop = lambda: True  # for the other threads


def numbered_by_size(labels: np.ndarray) -> np.ndarray:
    return (-np.bincount(labels)).argsort(kind="stable").argsort()[labels]


class _Keeper:
    """Gives each partition the wanted number of clusters, and keeps the best for Ctrl-C."""

    def __init__(self, count: Count | None) -> None:
        self.best: Partition | None = None
        self._count = count
        self._lock = threading.Lock()

    def __call__(self, partition: Partition) -> Partition:
        partition = partition if self._count is None else self._count.exact(partition)
        with self._lock:
            if partition.cost < (math.inf if self.best is None else self.best.cost):
                self.best = partition
        return partition


def _search(
    model: GraphModel, count: Count | None, effort: float, budget: Budget, rng: np.random.Generator
) -> Partition:
    members = []

    def add(partition: Partition) -> None:
        members.append(partition)
        budget.spend(partition.work, 1, partition.cost)

    if count is not None:
        add(model.finish(count.find_resolution(rng, budget.out_of_time)))
    elif budget.time_limit < math.inf:
        add(model.descend(None, (1.0,), rng))  # so that there is an answer, however soon the time is up
    model.rounds.should_stop = budget.out_of_time
    if members and budget.time_limit < math.inf:
        add(model.descend(members[0].labels, (1.0, 1.0), rng))  # these two rounds gain the most for their time
    _make_starts(model, max(round(min(effort, 1) * _DEFAULT_ROUNDS), 1), rng, add)
    if effort > 1 and len(model.network.ends) and not budget.exhausted:
        habits = Habits(_MAX_POPULATION, math.inf, model.difference)
        members = MemeticSearch().run(model, budget, rng, members, habits)
    return min(members, key=cost_of)


def _make_starts(model: GraphModel, n_rounds: int, rng: np.random.Generator, add: Callable[[Partition], None]) -> None:
    """Cross a few starts if about `n_rounds` pay for that, and otherwise make one."""
    n_starts, length = (2, 1) if len(model.network.degrees) < _FEW_VERTICES else (3, 3)
    n_starts = min((n_rounds - _LAST_ROUNDS // 2) // length, n_starts)
    if n_starts < 2:
        add(model.descend(None, _schedule(n_rounds), rng))
        return
    start = partial(model.descend, None, _schedule(length))
    if model.work > WORTH_A_THREAD:
        starts = map_in_threads(start, rng.spawn(n_starts), model.n_parallel)
    else:
        starts = [start(rng) for _ in range(n_starts)]
    for partition in starts:
        add(partition)
    add(model.cross(starts, min(n_rounds - n_starts * length, _LAST_ROUNDS), rng))


def _schedule(n_rounds: int) -> list[float]:
    """A first round at a higher resolution pays once two others follow it."""
    return [2.0 if n_rounds > 2 else 1.0] + [1.0] * (n_rounds - 1)
