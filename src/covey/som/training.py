"""The batch map and online training (Kohonen, Self-Organizing Maps, 2001)."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from covey.core.messages import Progress
from covey.core.rows import median_point
from covey.core.tile import TILE
from covey.jit.machine import aligned_zeros, round_up
from covey.som.grid import Grid
from covey.som.kernels import Places, learn_online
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
_WIDE_SIGMA, _LARGE_CODEBOOK = 2.5, 2**14
_PRODUCTS_A_CALL = 500_000_000  # Ctrl-C waits for them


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
        self._rows, self._schedule, self._horizon, self.n_steps = rows, schedule, horizon, n_steps
        (self._k, d), dtype, n_lanes = codebook.shape, rows.X.dtype, round_up(grid.size, TILE)
        self._origin, self._scale = median_point(codebook).astype(np.float64), rows.scale
        positions = np.full((2, n_lanes), np.inf, dtype)
        positions[:, : self._k] = grid.positions().T
        self._places = Places(positions[0], positions[1], *grid.periods)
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
        X, size = self._rows.X, min(_PRODUCTS_A_CALL // self._tiles.size + 1, 2**16)
        for start in range(0, len(order), size):
            picks = order[start : start + size]
            done = np.minimum((self.n_steps + np.arange(len(picks))) / self._horizon, 1)
            rates = np.interp(done, KNOTS, self._schedule.rates)
            if self._strengths is not None:
                rates = 1 - (1 - rates) ** self._strengths[picks]
            steps, spare = (picks, rates, self._schedule.sigmas(done)), np.zeros((2, X.shape[1]), X.dtype)
            learn_online(X, self._origin, self._scale, *steps, self._places, self._tiles, spare)
            self.n_steps += len(picks)
            yield self.n_steps
