"""The network's shape, its inputs, and its errors."""

from typing import NamedTuple

import numpy as np

from covey.core.rows import largest_magnitude, read_only
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import map_ranges
from covey.network.kernels import BLOCK, Workspace, fill_probabilities, squared_errors, standardise

_CHUNK_CELLS = 1 << 15  # temporaries stay in the cache, whatever the number of rows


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

    def weights(self, matrices: list[np.ndarray], biases: list[np.ndarray]) -> np.ndarray:
        """The inverse of `layers`, as a matrix of one row."""
        layers = [np.column_stack([matrix.T, bias]) for matrix, bias in zip(matrices, biases, strict=True)]
        return np.concatenate(layers, axis=None, dtype=np.float32)[None]

    def workspace(self) -> Workspace:
        def zeros(n_rows: int, n_columns: int = BLOCK) -> np.ndarray:
            return aligned_zeros(n_rows, round_up(n_columns, BLOCK), np.float32)

        space = Workspace(
            rows=zeros(BLOCK, self.n_inputs + 1),
            inputs=zeros(self.n_inputs + 1),
            targets=zeros(2),
            hidden=zeros(self.n_hidden + 1),
            hidden_rows=zeros(BLOCK, self.n_hidden + 1),
            outputs=zeros(self.n_classes),
            slopes=zeros(self.n_hidden),
            products=zeros(max(self.n_hidden, self.n_classes)),
        )
        space.hidden[-1] = 1
        return space


def standard_scale(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation. A constant column's scale is 1."""
    low, high = X.min(axis=0).astype(np.float64), X.max(axis=0).astype(np.float64)
    middle = low / 2 + high / 2
    reach = np.where(high > low, high / 2 - low / 2, 1)
    sums = np.zeros((2, X.shape[1]))
    size = max(64, _CHUNK_CELLS // X.shape[1])
    for start in range(0, len(X), size):
        within = (X[start : start + size] - middle) / reach  # in [-1, 1], so that squares neither overflow nor vanish
        sums += within.sum(axis=0), np.einsum("ij,ij->j", within, within)
    mean, square = sums / len(X)
    deviation = np.sqrt(np.maximum(square - mean**2, 0))
    return middle + reach * mean, reach * np.where(deviation > 0, deviation, 1)


def _inputs(X: np.ndarray, part: slice, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Some of the rows, standardised and each ending in a constant 1. Raises if a value is not finite."""
    values = read_only(X[part])
    rows = np.empty((len(values), X.shape[1] + 1), np.float32)
    if not standardise(values, mean, scale, rows):
        largest_magnitude(X)
    return rows


def probabilities(
    X: np.ndarray,
    mean: np.ndarray,
    scale: np.ndarray,
    matrices: list[np.ndarray],
    biases: list[np.ndarray],
    n_threads: int,
) -> np.ndarray:
    """Each row's probability of each class, in float64. The layers work in float32, as they do in training."""
    shape = Shape(n_inputs=X.shape[1], n_hidden=len(biases[0]), n_classes=len(biases[1]))
    weights = shape.weights(matrices, biases)
    result = np.empty((len(X), shape.n_classes))
    mean, scale = np.array([mean, scale], np.float64).reshape(2, shape.n_inputs)

    def fill(start: int, stop: int) -> None:
        rows = _inputs(X, slice(start, stop), mean, scale)
        room = np.empty((shape.n_classes, BLOCK))
        fill_probabilities(rows, np.arange(len(rows)), weights, shape.workspace(), room, result[start:stop])

    map_ranges(fill, len(X), shape.work_per_row + shape.n_inputs, n_threads)
    return result


class Examples:
    """Standardised rows, each ending in a constant 1, with their class numbers."""

    def __init__(self, X: np.ndarray, classes: np.ndarray, mean: np.ndarray, scale: np.ndarray, shape: Shape) -> None:
        self.rows = _inputs(X, slice(None), mean, scale)
        self.classes = classes.astype(np.int32)
        self.all_rows = np.arange(len(X))
        self.shape = shape

    def errors(self, networks: np.ndarray, indices: np.ndarray, n_threads: int) -> np.ndarray:
        """Each network's mean squared error over the listed rows. `networks` has a row of weights for each."""
        weights = np.ascontiguousarray(networks, np.float32)

        def total_over(start: int, stop: int) -> np.ndarray:
            totals = np.zeros(len(weights))
            squared_errors(self.rows, self.classes, indices[start:stop], weights, self.shape.workspace(), totals)
            return totals

        parts = map_ranges(total_over, len(indices), self.shape.work_per_row * len(weights), n_threads)
        return sum(parts[1:], parts[0]) / (len(indices) * self.shape.n_classes)
