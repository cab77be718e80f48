"""The search for starting weights, and back-propagation with early stopping."""

import math
from dataclasses import dataclass, field

import numpy as np

from covey.jit.machine import aligned_zeros, round_up
from covey.network.kernels import BLOCK, train
from covey.network.layers import Examples
from covey.search.budget import Budget
from covey.search.genetic import GeneticSearch
from covey.search.hybrid import HybridSearch
from covey.search.model import Problem
from covey.search.population import PopulationSearch
from covey.search.swarm import SwarmSearch

_MAX_CALL_WORK = 20_000_000  # rough nanoseconds; Ctrl-C waits for the current call
_MIN_MEMORY = 100  # steps that the running average remembers
_MIN_ROWS = 100  # against fewer, the full penalty would outweigh the data
_SIZE = 20
_GENERATIONS = 25
_MUTATION_RATE = 0.05
_SCORED_ROWS = 256  # a search scores a sample, so that its time does not grow with the data

INITS: dict[str, PopulationSearch | None] = {
    "ga-pso": HybridSearch(_SIZE, mutation_rate=_MUTATION_RATE, error_step=5.0, n_generations=_GENERATIONS),
    "ga": GeneticSearch(_SIZE, mutation_rate=_MUTATION_RATE, n_generations=_GENERATIONS),
    "pso": SwarmSearch(_SIZE, n_generations=_GENERATIONS),
    "random": None,
}


@dataclass(frozen=True)
class Schedule:
    learning_rate: float
    alpha: float
    batch_size: int
    max_iter: int
    tol: float
    patience: int


def default_batch_size(n_rows: int) -> int:
    return BLOCK * min(max(1, n_rows // (100 * BLOCK)), 16)


def default_patience(batches_per_epoch: float) -> int:
    """Epochs enough for some hundreds of steps, which is what crossing a plateau takes."""
    return min(max(10, int(800 / batches_per_epoch)), 50)


@dataclass
class Curves:
    """Mean squared errors after each epoch."""

    training: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    test: list[float] = field(default_factory=list)
    best_epoch: int = 0


class Adam:
    """Adam (Kingma and Ba, 2015) on the cross-entropy. Its result is a running average of the weights."""

    def __init__(self, examples: Examples, weights: np.ndarray, schedule: Schedule) -> None:
        self._examples = examples
        self._schedule = schedule
        self._space = examples.shape.workspace()
        self._state = aligned_zeros(5, round_up(len(weights), BLOCK), np.float32)
        self._steps = 0
        self._state[0, : len(weights)] = weights

    def epochs(self, indices: np.ndarray, limit: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Run from one to `limit` epochs, in each of which it learns from every listed row once, in random order.

        For each, return the rows' mean squared error along the way, and the network at its end.
        """
        examples = self._examples
        schedule = self._schedule
        n = len(indices)
        size = min(schedule.batch_size, n)
        memory = max(_MIN_MEMORY, math.ceil(n / schedule.batch_size))
        rule = schedule.learning_rate, schedule.alpha / max(n, _MIN_ROWS), float(memory)
        per_call = size * math.ceil(_MAX_CALL_WORK / (4 * examples.shape.work_per_row * max(size, BLOCK)))
        orders = np.tile(indices, (max(min(limit, per_call // n), 1), 1))
        rng.permuted(orders, axis=1, out=orders)
        totals = np.zeros(len(orders))
        ends = np.empty((len(orders), self._state.shape[1]), np.float32)
        for start in range(0, n, per_call):
            part = np.ascontiguousarray(orders[:, start : start + per_call])
            self._steps = train(
                examples.rows, examples.classes, part, size, rule, self._steps, self._state, self._space, totals, ends
            )
        return totals / (n * examples.shape.n_classes), ends


def starting_weights(
    examples: Examples, indices: np.ndarray, search: PopulationSearch | None, rng: np.random.Generator, n_threads: int
) -> tuple[np.ndarray, Budget]:
    """The weights of least squared error that the search finds, or random ones, and the record of the search."""
    limits = examples.shape.weight_limits()
    budget = Budget()
    if search is None:
        return rng.uniform(-limits, limits), budget
    sample = indices
    if len(indices) > _SCORED_ROWS:
        sample = rng.choice(indices, max(_SCORED_ROWS, 8 * examples.shape.n_classes))
    problem = Problem(lambda networks: examples.errors(networks, sample, n_threads), np.array([-limits, limits]))
    return search.explore(problem, budget, rng).best, budget


def split(classes: np.ndarray, share: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Rows to learn from, and that share of each class to validate on, rounded down."""
    order = rng.permutation(len(classes))
    order = order[classes[order].argsort(kind="stable")]
    counts = np.bincount(classes)
    is_held = np.arange(len(order)) < np.repeat(counts.cumsum() - counts + (share * counts).astype(int), counts)
    return order[~is_held], np.sort(order[is_held])


def fit(
    examples: Examples,
    learning: np.ndarray,
    held_out: np.ndarray,
    test: Examples | None,
    start: np.ndarray,
    schedule: Schedule,
    rng: np.random.Generator,
    n_threads: int,
) -> tuple[np.ndarray, Curves]:
    """Train until the error stops falling: that of the held-out rows, or else that of the rows learned from.

    If rows were held out, train again from the same start on all rows, for the number of epochs that proved best.
    """
    adam = Adam(examples, start, schedule)
    curves = Curves()
    least = math.inf
    last_gain = 0
    while (done := len(curves.training)) < (end := min(last_gain + schedule.patience, schedule.max_iter)):
        errors, networks = adam.epochs(learning, end - done, rng)
        curves.training += errors.tolist()
        if len(held_out):
            curves.validation += (errors := examples.errors(networks, held_out, n_threads)).tolist()
        if test is not None:
            curves.test += test.errors(networks, test.all_rows, n_threads).tolist()
        for epoch, error in enumerate(errors.tolist(), done + 1):
            if error < least - schedule.tol:
                least = error
                last_gain = epoch
    curves.best_epoch = int(np.argmin(curves.validation)) + 1 if len(held_out) else done
    adam = Adam(examples, start, schedule)
    left = curves.best_epoch if len(held_out) else 0
    while left:
        networks = adam.epochs(examples.all_rows, left, rng)[1]
        left -= len(networks)
    return networks[-1], curves
