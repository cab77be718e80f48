"""Grid clustering: rows are counted in cells, and dense cells that touch are joined."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from covey.core.duplicates import numbered_rows
from covey.core.rows import largest_magnitude
from covey.density.cell_size import DENSE_SHARE, choose_cell_size, typical
from covey.density.cells import in_order, join_dense, nearest_labels, occupied
from covey.jit.threads import map_in_threads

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
    """The dense cells, in lexicographic order."""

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
    labels, *dense = join_dense(places, totals >= least_weight * (1 - 1e-12), n_threads)
    return labels.take(numbers), Cells(*dense), least_weight


def _lone_weight(totals: np.ndarray, weights: np.ndarray | None) -> float:
    """A weight that one light row does not reach, unless no cell holds more."""
    return float(min(2 * (1 if weights is None else min(1, weights[weights > 0].min())), totals.max()))


def look_up(grid: Grid, cells: Cells, X: np.ndarray, n_threads: int) -> np.ndarray:
    """The label of each row's cell."""
    places, numbers = grid.occupied(X, n_threads)
    dense, labels = np.ascontiguousarray(cells.places, np.float64), np.ascontiguousarray(cells.labels, np.intp)
    return nearest_labels(dense, labels, places, in_order(places), n_threads).take(numbers)
