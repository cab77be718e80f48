"""Where a map's units lie, which are neighbours, and the neighbourhood function."""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.som.kernels import Neighbourhood

TOPOLOGIES = "plane", "cylinder", "torus"
LATTICES = "rectangular", "hexagonal"
NO_PERIOD = 1e9
_MIN_EXPONENT = -320.0  # the product of two such factors is still a normal float


class Grid(NamedTuple):
    """Units are numbered row by row, and neighbours are 1 apart. A hexagonal map's odd rows lie half a unit right.

    A cylinder joins the top to the bottom, and a torus the sides as well.
    """

    n_rows: int
    n_columns: int
    topology: str
    lattice: str

    @property
    def size(self) -> int:
        return self.n_rows * self.n_columns

    @property
    def is_hexagonal(self) -> bool:
        return self.lattice == "hexagonal"

    @property
    def row_height(self) -> float:
        return math.sqrt(3) / 2 if self.is_hexagonal else 1.0

    @property
    def periods(self) -> tuple[float, float]:
        """The distance once round, across and down."""
        across = self.n_columns if self.topology == "torus" else NO_PERIOD
        return float(across), NO_PERIOD if self.topology == "plane" else self.n_rows * self.row_height

    def positions(self, units: Any = None) -> np.ndarray:
        """Across and down, along a last axis, for these units or for all."""
        row, column = np.divmod(np.arange(self.size) if units is None else units, self.n_columns)
        return np.stack([column + 0.5 * (row % 2) * self.is_hexagonal, row * self.row_height], axis=-1)

    def distances(self, units: Any, others: Any) -> np.ndarray:
        gaps = _shorter_way(self.positions(units) - self.positions(others), np.array(self.periods))
        return np.hypot(gaps[..., 0], gaps[..., 1])

    def neighbour_pairs(self) -> np.ndarray:
        """Every two units that are 1 apart, once, as the columns of a (2, pairs) array."""
        units = np.arange(self.size)
        row, column = np.divmod(units[:, None], self.n_columns)
        downs, acrosses = np.array([[0, 1, 1, 1], [1, -1, 0, 1]])
        others = (row + downs) % self.n_rows * self.n_columns + (column + acrosses) % self.n_columns
        touch = np.isclose(self.distances(units[:, None], others), 1)
        ends = np.sort([units[touch.nonzero()[0]], others[touch]], axis=0)
        return np.array(np.divmod(np.unique(ends[0] * self.size + ends[1]), self.size))

    def u_matrix(self, codebook: np.ndarray) -> np.ndarray:
        """Each unit's mean distance, among the rows, to its neighbours. It is shaped as the map."""
        pairs = self.neighbour_pairs()
        lengths = np.hypot.reduce(codebook[pairs[0]] - codebook[pairs[1]], axis=1, initial=0)
        totals = np.bincount(pairs.ravel(), np.tile(lengths, 2), self.size)
        return (totals / np.maximum(np.bincount(pairs.ravel(), None, self.size), 1)).reshape(self.n_rows, -1)

    def spaced_units(self, spacing: float) -> np.ndarray:
        """Evenly spread units, about `spacing` apart or less. Those on open edges are among them."""

        def along(count: int, period: float) -> np.ndarray:
            is_open = period == NO_PERIOD
            n_kept = min(math.ceil((count - is_open) / spacing) + is_open, count)
            return np.linspace(0, count - is_open, n_kept, endpoint=is_open).round().astype(np.intp)

        rows, columns = along(self.n_rows, self.periods[1]), along(self.n_columns, self.periods[0])
        return (rows[:, None] * self.n_columns + columns).ravel()

    def neighbourhood(self, sigma: float) -> Neighbourhood:
        """A Gaussian of this deviation."""
        across = np.arange(-2 * self.n_columns, 2 * self.n_columns) / 2
        down = np.arange(-self.n_rows, self.n_rows) * self.row_height
        width, height = self.periods
        return Neighbourhood(across=_gaussian(across, width, sigma), down=_gaussian(down, height, sigma))


def _shorter_way(gaps: np.ndarray, period: Any) -> np.ndarray:
    return np.minimum(np.abs(gaps), period - np.abs(gaps))


def _gaussian(gaps: np.ndarray, period: float, sigma: float) -> np.ndarray:
    exponents = -0.5 * np.square(_shorter_way(gaps, period) / sigma)
    return np.exp(exponents, where=exponents > _MIN_EXPONENT, out=np.zeros(exponents.shape))
