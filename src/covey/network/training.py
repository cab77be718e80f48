"""Back-propagation, with early stopping."""

import math
from dataclasses import dataclass, field

import numpy as np

from covey.jit.machine import aligned_zeros, round_up
from covey.network.kernels import BLOCK, train
from covey.network.layers import Examples

_LONGEST_CALL = 20_000_000  # nanoseconds, near enough; Ctrl-C waits for the call in hand
_LEAST_MEMORY = 100  # steps that the running average remembers
_FEWEST_ROWS = 100  # against fewer, the full penalty would outweigh the data


@dataclass(frozen=True)
class Schedule:
    learning_rate: float
    alpha: float
    batch_size: int
    max_iter: int
    tol: float
    patience: int


def usual_batch_size(n_rows: int) -> int:
    return BLOCK * min(max(1, n_rows // (100 * BLOCK)), 16)


def usual_patience(batches_per_epoch: float) -> int:
    """Epochs enough for some hundreds of steps, which is what crossing a plateau takes."""
    return min(max(10, int(800 / batches_per_epoch)), 50)


@dataclass
class Curves:
    """Mean squared errors after each epoch."""

    training: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    test: list[float] = field(default_factory=list)
    best_epoch: int = 0


class Descent:
    """Adam (Kingma and Ba, 2015) on the cross-entropy. Its result is a running average of the weights."""

    def __init__(self, examples: Examples, weights: np.ndarray, schedule: Schedule) -> None:
        self._examples, self._schedule, self._space = examples, schedule, examples.shape.workspace()
        self._state, self._steps = aligned_zeros(5, round_up(len(weights), BLOCK), np.float32), 0
        self._state[0, : len(weights)] = weights

    def epochs(self, picks: np.ndarray, most: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Run from one to `most` epochs, in each of which it learns from every picked row once, in random order.

        For each, return the rows' mean squared error along the way, and the network at its end.
        """
        examples, schedule, n = self._examples, self._schedule, len(picks)
        size, memory = min(schedule.batch_size, n), max(_LEAST_MEMORY, math.ceil(n / schedule.batch_size))
        rule = schedule.learning_rate, schedule.alpha / max(n, _FEWEST_ROWS), float(memory)
        per_call = size * math.ceil(_LONGEST_CALL / (4 * examples.shape.work_per_row * max(size, BLOCK)))
        orders = np.tile(picks, (max(min(most, per_call // n), 1), 1))
        rng.permuted(orders, axis=1, out=orders)
        ends = np.zeros(len(orders)), np.empty((len(orders), self._state.shape[1]), np.float32)
        for start in range(0, n, per_call):
            steps = np.ascontiguousarray(orders[:, start : start + per_call]), size, rule, self._steps
            self._steps = train(examples.rows, examples.classes, *steps, self._state, self._space, *ends)
        return ends[0] / (n * examples.shape.n_classes), ends[1]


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
    descent, curves, least, last_gain = Descent(examples, start, schedule), Curves(), math.inf, 0
    while (done := len(curves.training)) < (end := min(last_gain + schedule.patience, schedule.max_iter)):
        errors, networks = descent.epochs(learning, end - done, rng)
        curves.training += errors.tolist()
        if len(held_out):
            curves.validation += (errors := examples.errors(networks, held_out, n_threads)).tolist()
        if test is not None:
            curves.test += test.errors(networks, test.everything, n_threads).tolist()
        for epoch, error in enumerate(errors.tolist(), done + 1):
            if error < least - schedule.tol:
                least, last_gain = error, epoch
    curves.best_epoch = int(np.argmin(curves.validation)) + 1 if len(held_out) else done
    descent, left = Descent(examples, start, schedule), curves.best_epoch if len(held_out) else 0
    while left:
        networks = descent.epochs(examples.everything, left, rng)[1]
        left -= len(networks)
    return networks[-1], curves
