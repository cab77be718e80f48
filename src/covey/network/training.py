"""Back-propagation, with early stopping."""

import math
from dataclasses import dataclass, field

import numpy as np

from covey.kernels.machine import aligned_zeros, round_up
from covey.kernels.network import BLOCK, train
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
        arrays = aligned_zeros(5, round_up(len(weights), BLOCK), np.float32)
        self._state, self._gradient = arrays[:4], arrays[4]
        self._state[0, : len(weights)] = weights
        self.average = self._state[1:2]
        self._steps = 0

    def epoch(self, picks: np.ndarray, rng: np.random.Generator) -> float:
        """Learn from each picked row once, in random order. Return their mean squared error along the way."""
        examples, schedule, order, total = self._examples, self._schedule, rng.permutation(picks), 0.0
        n_batches = -(-len(order) // schedule.batch_size)
        size = min(schedule.batch_size, len(order))
        rule = (
            schedule.learning_rate,
            schedule.alpha / max(len(order), _FEWEST_ROWS),
            float(max(_LEAST_MEMORY, n_batches)),
        )
        per_call = size * math.ceil(_LONGEST_CALL / (4 * examples.shape.work_per_row * size))
        for start in range(0, len(order), per_call):
            part, step = order[start : start + per_call], self._steps + start // size
            total += train(
                examples.rows, examples.classes, part, size, rule, step, self._state, self._gradient, self._space
            )
        self._steps += n_batches
        return total / (len(order) * examples.shape.n_classes)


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
    for epoch in range(1, schedule.max_iter + 1):
        curves.training.append(error := descent.epoch(learning, rng))
        if len(held_out):
            curves.validation.append(error := examples.errors(descent.average, held_out, n_threads).item())
        if test is not None:
            curves.test.append(test.errors(descent.average, test.everything, n_threads).item())
        if error < least - schedule.tol:
            least, last_gain = error, epoch
        if epoch - last_gain >= schedule.patience:
            break
    curves.best_epoch = int(np.argmin(curves.validation)) + 1 if len(held_out) else len(curves.training)
    if len(held_out):
        descent = Descent(examples, start, schedule)
        for _ in range(curves.best_epoch):
            descent.epoch(examples.everything, rng)
    return descent.average[0], curves
