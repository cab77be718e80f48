"""A map's first codebook, the batch map and online training (Kohonen, Self-Organizing Maps, 2001)."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from covey.core.messages import Progress
from covey.core.pca import randomized_axes
from covey.core.rows import median_point
from covey.core.tile import TILE
from covey.jit.machine import aligned_zeros, round_up
from covey.som.grid import NO_PERIOD, Grid
from covey.som.kernels import Positions, learn_online
from covey.som.rows import MapRows

_LAST_RATE = 0.02  # of the first
BETAS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda done: 1 - (1 - _LAST_RATE) * done,
    "inverse": lambda done: 1 / (1 + (1 / _LAST_RATE - 1) * done),
    "exponential": lambda done: _LAST_RATE**done,
    "constant": np.ones_like,
}
KNOTS = np.linspace(0, 1, 1001)
"""The shares of training at which a learning rate is given. Straight lines join them."""
_WIDE_SIGMA = 2.5
_LARGE_CODEBOOK = 2**14
_PRODUCTS_A_CALL = 500_000_000  # Ctrl-C waits for them
STARTS = "pca", "random", "sample"
_SAMPLE_ROWS = 2000
_SAMPLE_CELLS = 200_000


def starting_codebook(rows: MapRows, grid: Grid, name: str, rng: np.random.Generator) -> np.ndarray:
    """The plane of most variance, random rows, or random directions at the rows' typical distance from their mean."""
    if name == "sample":
        indices = rng.choice(len(rows.X), grid.size, grid.size > len(rows.X), rows.weights / rows.weights.sum())
        return np.where(np.isnan(rows.X[indices]), rows.origin, rows.X[indices])
    offsets, weights = rows.sample(max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // rows.X.shape[1]), 256))
    shares = (weights / weights.sum())[:, None]
    offsets -= rows.origin
    mean = (shares * offsets).sum(axis=0)
    offsets -= mean
    unit = np.abs(offsets).max() or 1.0
    offsets *= np.sqrt(shares) / unit
    if name == "random":
        directions = rng.uniform(-1, 1, (grid.size, len(mean)))
        spread = directions * np.sqrt(np.square(offsets).sum() / np.square(directions).sum(axis=1, keepdims=True))
    else:
        coordinates = _coordinates(grid)
        axes, deviations = randomized_axes(offsets, coordinates.shape[1])
        spread = np.einsum("ua,af->uf", coordinates[:, : len(axes)] * deviations, axes)  # BLAS rounds by its threads
    return rows.origin + (mean + unit * spread)


def _coordinates(grid: Grid) -> np.ndarray:
    """The units along each side, the longer first, with a variance of 1. A side that wraps is a circle."""
    sides = sorted(zip(grid.positions().T, grid.periods, strict=True), key=lambda side: -np.ptp(side[0]))
    lines = []
    for along, period in sides:
        angles = 2 * np.pi * along / period
        lines += [along - along.mean()] if period == NO_PERIOD else [np.cos(angles), np.sin(angles)]
    return np.column_stack([line / max(line.std(), 0.5) for line in lines])


@dataclass(frozen=True)
class Schedule:
    """The neighbourhood's width falls geometrically."""

    first_sigma: float
    last_sigma: float
    rates: np.ndarray  # at KNOTS

    def sigmas(self, done: np.ndarray) -> np.ndarray:
        return self.first_sigma * np.exp(done * math.log(self.last_sigma / self.first_sigma))


def train_in_batch(
    rows: MapRows,
    grid: Grid,
    codebook: np.ndarray,
    schedule: Schedule,
    n_epochs: int,
    shortcut: bool,
    progress: Progress | None,
) -> None:
    """In each epoch, move each unit to the mean of all rows, weighted by the neighbourhood of their winners.

    With `shortcut`, a wide neighbourhood's winners are sought among units half a sigma apart: it blurs what is finer.
    """
    for epoch, sigma in enumerate(schedule.sigmas(np.linspace(0, 1, n_epochs)), 1):
        if shortcut and sigma >= _WIDE_SIGMA and codebook.size >= _LARGE_CODEBOOK:
            candidates = grid.spaced_units(sigma / 2).astype(np.int32)
            winners = candidates[rows.training_winners(codebook[candidates])]
        else:
            winners = rows.training_winners(codebook)
        rows.move_units(codebook, winners, grid, sigma)
        if progress is not None:
            progress(epoch / n_epochs, math.inf)


def train_online(
    rows: MapRows,
    grid: Grid,
    codebook: np.ndarray,
    schedule: Schedule,
    n_epochs: int,
    rng: np.random.Generator,
    progress: Progress | None,
) -> np.ndarray:
    """Present the rows in a new order in each epoch, and return the codebook."""
    if not n_epochs:
        return codebook
    horizon = len(rows.X) * n_epochs
    online = OnlineMap(rows, grid, codebook, schedule, horizon)
    for _ in range(n_epochs):
        for n_steps in online.learn(rng.permutation(len(rows.X))):
            if progress is not None:
                progress(n_steps / horizon, math.inf)
    return online.codebook


class OnlineMap:
    """A codebook laid out for online steps, of which `n_steps` are taken. The schedule ends after `horizon`."""

    def __init__(
        self, rows: MapRows, grid: Grid, codebook: np.ndarray, schedule: Schedule, horizon: int, n_steps: int = 0
    ) -> None:
        self._rows = rows
        self._schedule = schedule
        self._horizon = horizon
        self.n_steps = n_steps
        self._k, d = codebook.shape
        dtype = rows.X.dtype
        n_lanes = round_up(grid.size, TILE)
        self._origin = median_point(codebook).astype(np.float64)
        self._scale = rows.scale
        positions = np.full((2, n_lanes), np.inf, dtype)
        positions[:, : self._k] = grid.positions().T
        width, height = grid.periods
        self._positions = Positions(across=positions[0], down=positions[1], width=width, height=height)
        self._tiles = aligned_zeros(n_lanes // TILE * d, TILE, dtype).reshape(-1, d, TILE)
        units = np.zeros((n_lanes, d))
        np.subtract(codebook, self._origin, out=units[: self._k])
        np.multiply(units.reshape(-1, TILE, d).mT, self._scale, out=self._tiles)
        self._strengths = rows.weights / rows.weights.mean() if rows.weights.min() < 1 else None

    @property
    def codebook(self) -> np.ndarray:
        units = self._tiles.mT.astype(np.float64, order="C").reshape(-1, len(self._origin))[: self._k]
        units /= self._scale
        units += self._origin
        return units.astype(self._tiles.dtype, copy=False)

    def learn(self, order: np.ndarray) -> Iterator[int]:
        """Present these rows, and yield the count of steps now and then. A heavy row pulls as its repeats would."""
        X = self._rows.X
        size = min(_PRODUCTS_A_CALL // self._tiles.size + 1, 2**16)
        for start in range(0, len(order), size):
            indices = order[start : start + size]
            done = np.minimum((self.n_steps + np.arange(len(indices))) / self._horizon, 1)
            rates = np.interp(done, KNOTS, self._schedule.rates)
            if self._strengths is not None:
                rates = 1 - (1 - rates) ** self._strengths[indices]
            sigmas = self._schedule.sigmas(done)
            spare = np.zeros((2, X.shape[1]), X.dtype)
            learn_online(X, self._origin, self._scale, indices, rates, sigmas, self._positions, self._tiles, spare)
            self.n_steps += len(indices)
            yield self.n_steps
