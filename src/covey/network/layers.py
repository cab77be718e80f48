"""The network's shape, its inputs, and its errors."""

from typing import NamedTuple

import numpy as np

from covey.kernels.machine import aligned_zeros, round_up
from covey.kernels.network import BLOCK, Workspace, squared_errors
from covey.kernels.threads import map_ranges

_CHUNK_CELLS = 1 << 15  # temporaries stay in the cache, whatever the number of rows
_ORDINARY = 1e-30, 1e30  # means and scales that float32 holds
_FARTHEST = 1e6  # standard deviations; further out every unit is saturated, and float32 could overflow


class Shape(NamedTuple):
    n_inputs: int
    n_hidden: int
    n_classes: int

    @property
    def n_hidden_weights(self) -> int:
        return self.n_hidden * (self.n_inputs + 1)

    @property
    def n_weights(self) -> int:
        return self.n_hidden_weights + self.n_classes * (self.n_hidden + 1)

    @property
    def work_per_row(self) -> float:
        """Rough nanoseconds for one row's forward pass."""
        return self.n_weights / 50 + (self.n_hidden + self.n_classes) / 4

    def weight_limits(self) -> np.ndarray:
        """How far from 0 each starting weight may lie (Glorot and Bengio, 2010)."""
        fans = np.array([self.n_inputs + self.n_hidden, self.n_hidden + self.n_classes])
        return np.repeat(np.sqrt(6 / fans), [self.n_hidden_weights, self.n_weights - self.n_hidden_weights])

    def layers(self, weights: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Each layer's matrix, with a column for each of its units, and each layer's biases."""
        hidden = weights[: self.n_hidden_weights].reshape(self.n_hidden, -1)
        output = weights[self.n_hidden_weights : self.n_weights].reshape(self.n_classes, -1)
        matrices = [layer[:, :-1].T.astype(np.float64, order="C") for layer in (hidden, output)]
        return matrices, [layer[:, -1].astype(np.float64) for layer in (hidden, output)]

    def workspace(self) -> Workspace:
        n_inputs, n_hidden, n_classes = self
        shapes = [(BLOCK, round_up(n_inputs + 1, BLOCK)), (n_inputs + 1, BLOCK), (2, BLOCK), (n_hidden + 1, BLOCK)]
        shapes += [(BLOCK, round_up(n_hidden + 1, BLOCK)), (n_classes, BLOCK), (n_hidden, BLOCK)]
        shapes += [(max(n_hidden, n_classes), BLOCK)]
        space = Workspace(*(aligned_zeros(*shape, np.float32) for shape in shapes))
        space.hidden[-1] = 1
        return space


def _chunks(n_rows: int, width: int) -> list[slice]:
    size = max(64, _CHUNK_CELLS // width)
    return [slice(start, start + size) for start in range(0, n_rows, size)]


def standard_scale(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation. A constant column's scale is 1."""
    low, high = X.min(axis=0).astype(np.float64), X.max(axis=0).astype(np.float64)
    middle, reach = low / 2 + high / 2, np.where(high > low, high / 2 - low / 2, 1)
    sums = np.zeros((2, X.shape[1]))
    for chunk in _chunks(*X.shape):
        within = (X[chunk] - middle) / reach  # in [-1, 1], so that squares neither overflow nor vanish
        sums += within.sum(axis=0), np.einsum("ij,ij->j", within, within)
    mean, square = sums / len(X)
    deviation = np.sqrt(np.maximum(square - mean**2, 0))
    return middle + reach * mean, reach * np.where(deviation > 0, deviation, 1)


def _standardised(X: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        scores = X - mean
        scores /= scale
    return scores.clip(-_FARTHEST, _FARTHEST, out=scores)


def probabilities(
    X: np.ndarray, mean: np.ndarray, scale: np.ndarray, matrices: list[np.ndarray], biases: list[np.ndarray]
) -> np.ndarray:
    """Each row's probability of each class, in float64. The hidden layer has the rows' own precision."""
    result = np.empty((len(X), len(biases[1])))
    dtype = X.dtype if _ORDINARY[0] < scale.min() and np.r_[scale, np.abs(mean)].max() < _ORDINARY[1] else np.float64
    mean, scale, first, second, offsets = (each.astype(dtype) for each in (mean, scale, *matrices, biases[0]))
    for chunk in _chunks(len(X), max(matrices[0].shape)):
        hidden = first.T @ _standardised(X[chunk], mean, scale).T  # NumPy is quickest along the many rows
        hidden += offsets[:, None]
        scores = second.T @ np.tanh(hidden, out=hidden) + biases[1][:, None]
        shares = np.exp(scores - scores.max(axis=0))
        result[chunk] = (shares / shares.sum(axis=0)).T
    return result


class Examples:
    """Standardised rows, each ending in a constant 1, with their class numbers."""

    def __init__(self, X: np.ndarray, classes: np.ndarray, mean: np.ndarray, scale: np.ndarray, shape: Shape) -> None:
        self.rows = np.ones((len(X), X.shape[1] + 1), np.float32)
        for chunk in _chunks(*X.shape):
            self.rows[chunk, :-1] = _standardised(X[chunk], mean, scale)
        self.classes, self.everything = classes.astype(np.int32), np.arange(len(X))
        self.shape = shape
        self._idle_spaces: list[Workspace] = []

    def errors(self, networks: np.ndarray, picks: np.ndarray, n_threads: int) -> np.ndarray:
        """Each network's mean squared error over the picked rows. `networks` has a row of weights for each."""
        weights = np.ascontiguousarray(networks, np.float32)

        def total_over(start: int, stop: int) -> np.ndarray:
            try:
                space = self._idle_spaces.pop()
            except IndexError:
                space = self.shape.workspace()
            totals = np.zeros(len(weights))
            squared_errors(self.rows, self.classes, picks[start:stop], weights, space, totals)
            self._idle_spaces.append(space)
            return totals

        parts = map_ranges(total_over, len(picks), self.shape.work_per_row * len(weights), n_threads)
        return sum(parts[1:], parts[0]) / (len(picks) * self.shape.n_classes)
