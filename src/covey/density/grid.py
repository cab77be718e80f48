"""Grid clustering: rows are counted in cells, and dense cells that touch are joined."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from covey.density.cell_size import DENSE_SHARE, choose_cell_size, occupied, typical
from covey.density.dbscan import flooded
from covey.density.normed import PLAIN, NormedRegion
from covey.density.region import Labeller, numbered_by_first_row
from covey.engine.copies import numbered_rows
from covey.engine.rows import largest_magnitude
from covey.kernels.condensing import NOISE
from covey.kernels.flooding import CONTESTED
from covey.kernels.threads import map_in_threads

_PROJECTED_AT_ONCE = 2**20


class Grid(NamedTuple):
    """Cell (0, 0...) is centred on `origin`. Its edges lie along `axes`, or along the features if that is None."""

    origin: np.ndarray
    axes: np.ndarray | None
    cell_size: float

    def offsets(self, X: np.ndarray) -> np.ndarray:
        if self.axes is None:
            return X - self.origin
        parts = np.array_split(X, X.size // _PROJECTED_AT_ONCE + 1)
        return np.concatenate([(part - self.origin) @ self.axes.T for part in parts])

    def occupied(self, X: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        """The places of the cells that hold rows, and each row's number among them."""
        if self.axes is None:
            return occupied(X, self.cell_size, n_threads, self.origin)
        return occupied(self.offsets(X), self.cell_size, n_threads)


class Cells(NamedTuple):
    """The dense cells."""

    places: np.ndarray
    labels: np.ndarray


def _main_axes(offsets: np.ndarray, n_axes: int) -> np.ndarray:
    centred = offsets / (largest_magnitude(offsets) or 1.0)
    centred -= centred.mean(axis=0)
    if len(centred) < centred.shape[1]:
        axes = np.linalg.svd(centred, full_matrices=False)[2][:n_axes]
    else:
        d = centred.shape[1]
        axes = eigh(centred.T @ centred, subset_by_index=(d - n_axes, d - 1))[1].T[::-1]
    return axes * np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))


def _median(column: np.ndarray, weights: np.ndarray | None) -> float:
    if weights is None:
        return np.partition(column, (len(column) - 1) // 2)[(len(column) - 1) // 2]
    return np.quantile(column, 0.5, method="inverted_cdf", weights=weights)


def lay_grid(X: np.ndarray, weights: np.ndarray | None, cell_size: float | None, max_axes: int, n_threads: int) -> Grid:
    """Copies of a row act as its weight does: they move the origin, and neither the axes nor the size."""
    medians = map_in_threads(lambda f: _median(X[:, f], weights), range(X.shape[1]), n_threads if len(X) > 10**5 else 1)
    origin = np.array(medians, np.float64)
    if cell_size and X.shape[1] <= max_axes:
        return Grid(origin, None, cell_size)
    X = X if weights is None else X[weights > 0]
    distinct = X.take(numbered_rows(X)[1], axis=0)
    grid = Grid(origin, _main_axes(distinct - origin, max_axes) if X.shape[1] > max_axes else None, 1.0)
    return grid._replace(cell_size=cell_size or choose_cell_size(grid.offsets(distinct), n_threads))


def join_cells(
    grid: Grid, X: np.ndarray, weights: np.ndarray | None, least_weight: float | None, n_threads: int
) -> tuple[np.ndarray, Cells, float]:
    """The rows' labels, the dense cells, and their least weight, which is chosen if it is None."""
    places, numbers = grid.occupied(X, n_threads)
    totals = np.bincount(numbers, weights)
    least_weight = least_weight or max(DENSE_SHARE * typical(totals), _lone_weight(totals, weights))
    order = np.lexsort(places.T[::-1])  # so that the order of the rows decides neither a number nor a tie
    labels = np.empty(len(places), np.intp)
    labels[order], cells = _join(places.take(order, axis=0), totals[order] >= least_weight * (1 - 1e-12), n_threads)
    return labels[numbers], cells, least_weight


def _join(places: np.ndarray, is_dense: np.ndarray, n_threads: int) -> tuple[np.ndarray, Cells]:
    dense, labels = places[is_dense], np.full(len(places), NOISE, np.intp)
    if (bits := NormedRegion(places, "chebyshev", PLAIN, n_threads).neighbours(1.0)) is not None:
        labels = flooded(bits, is_dense)
    elif len(dense):
        parts = NormedRegion(dense, "chebyshev", PLAIN, n_threads).connect(1.0)
        labels[is_dense], labels[~is_dense] = numbered_by_first_row(parts), CONTESTED
    cells = Cells(dense, labels[is_dense])
    if (is_open := labels == CONTESTED).any():
        labels[is_open] = CellLabeller(cells, n_threads).label(places[is_open])
    return labels, cells


def _lone_weight(totals: np.ndarray, weights: np.ndarray | None) -> float:
    """A weight that one light row does not reach, unless no cell holds more."""
    return float(min(2 * (1 if weights is None else min(1, weights[weights > 0].min())), totals.max()))


class CellLabeller:
    """A cell that touches a dense one goes with the nearest."""

    def __init__(self, cells: Cells, n_threads: int) -> None:
        def within(norm: str, reach: float) -> Labeller:
            region = NormedRegion(cells.places, norm, PLAIN, n_threads)
            return Labeller(region, cells.labels, np.arange(cells.labels.max() + 1), reach)

        n_axes = cells.places.shape[1]
        self._nearest = within("euclidean", math.sqrt(n_axes))
        self._touching = within("chebyshev", 1.0) if n_axes > 3 else None  # with fewer, all within a diagonal touch

    def label(self, places: np.ndarray) -> np.ndarray:
        labels = self._nearest.label(places)[0]
        return labels if self._touching is None else np.where(self._touching.label(places)[0] >= 0, labels, NOISE)


def look_up(grid: Grid, labeller: CellLabeller, X: np.ndarray, n_threads: int) -> np.ndarray:
    """The label of each row's cell."""
    places, numbers = grid.occupied(X, n_threads)
    return labeller.label(places)[numbers]
