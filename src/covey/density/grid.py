"""Grid clustering: rows are counted in cells, and dense cells that touch are joined."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from covey.density.normed import PLAIN, NormedRegion
from covey.density.region import closest_labels, numbered_by_first_row
from covey.engine.rows import largest_magnitude, read_only
from covey.kernels.cells import EMPTY, number_rows
from covey.kernels.condensing import NOISE

_FEWEST_CELLS = 10  # along the longest axis
_DENSE_SHARE = 0.3  # of the weight in a typical row's cell
_FARTHEST_CELL = 1e100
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


class Cells(NamedTuple):
    """The dense cells."""

    places: np.ndarray
    labels: np.ndarray


def _places(offsets: np.ndarray, cell_size: float) -> np.ndarray:
    with np.errstate(over="ignore"):
        places = offsets / cell_size
    places += 0.5
    return np.floor(places, out=places).clip(-_FARTHEST_CELL, _FARTHEST_CELL, out=places)


def _numbered(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number for each row that equal rows share, and each number's first row."""
    n, words = len(values), read_only(np.add(values, 0.0, dtype=np.float64, order="C").view(np.uint64))  # no -0.0
    table, firsts = np.full(2 << n.bit_length(), EMPTY, np.int32), np.empty(n, np.int32)
    numbers = np.empty(n, np.intp)
    return numbers, firsts[: number_rows(words, table, firsts, numbers)]


def _typical(totals: np.ndarray) -> float:
    """The total of the cell that holds the median row."""
    ordered = np.sort(totals)
    running = np.cumsum(ordered)
    return float(ordered[np.searchsorted(running, running[-1] / 2)])


def _main_axes(offsets: np.ndarray, n_axes: int) -> np.ndarray:
    centred = offsets / (largest_magnitude(offsets) or 1.0)
    centred -= centred.mean(axis=0)
    if len(centred) < centred.shape[1]:
        axes = np.linalg.svd(centred, full_matrices=False)[2][:n_axes]
    else:
        d = centred.shape[1]
        axes = eigh(centred.T @ centred, subset_by_index=(d - n_axes, d - 1))[1].T[::-1]
    return axes * np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))


def _choose_cell_size(offsets: np.ndarray) -> float:
    """Shrink the cells until a typical row shares its cell with few others; more rows allow steadier counts."""
    n, d = offsets.shape
    wanted, size = max(3.0, 0.4 * n**0.4), float(max(np.ptp(column) for column in offsets.T)) / _FEWEST_CELLS
    for _ in range(200):
        crowd = _typical(np.bincount(_numbered(_places(offsets, size or 1.0))[0]))
        if crowd <= 1.2 * wanted:
            break
        size *= (wanted / crowd) ** (1 / d)
    return size or 1.0


def lay_grid(X: np.ndarray, cell_size: float | None, max_axes: int) -> Grid:
    """Lay a grid over the distinct rows, so that copies of a row act as its weight does."""
    distinct = X.take(_numbered(X)[1], axis=0)
    origin = np.array([np.partition(column, len(column) // 2)[len(column) // 2] for column in distinct.T], np.float64)
    grid = Grid(origin, _main_axes(distinct - origin, max_axes) if X.shape[1] > max_axes else None, 1.0)
    return grid._replace(cell_size=cell_size or _choose_cell_size(grid.offsets(distinct)))


def join_cells(
    grid: Grid, X: np.ndarray, weights: np.ndarray | None, least_weight: float | None, n_threads: int
) -> tuple[np.ndarray, Cells, float]:
    """The rows' labels, the dense cells, and their least weight, which is chosen if it is None."""
    places, numbers = _occupied(grid, X)
    totals = np.bincount(numbers, weights)
    least_weight = least_weight or max(_DENSE_SHARE * _typical(totals), _lone_weight(totals, weights))
    dense = places[totals >= least_weight * (1 - 1e-12)]
    if not len(dense):
        return np.full(len(X), NOISE, np.intp), Cells(dense, np.empty(0, np.intp)), least_weight
    dense = dense[np.lexsort(dense.T[::-1])]  # so that the order of the rows decides neither a number nor a tie
    cells = Cells(dense, numbered_by_first_row(NormedRegion(dense, "chebyshev", PLAIN, n_threads).connect(1.0)))
    return _label_cells(cells, places, n_threads)[numbers], cells, least_weight


def _lone_weight(totals: np.ndarray, weights: np.ndarray | None) -> float:
    """A weight that one light row does not reach, unless no cell holds more."""
    return float(min(2 * (1 if weights is None else min(1, weights[weights > 0].min())), totals.max()))


def _occupied(grid: Grid, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cells that hold rows, and each row's place among them."""
    places = _places(grid.offsets(X), grid.cell_size)
    numbers, firsts = _numbered(places)
    return places[firsts], numbers


def _label_cells(cells: Cells, places: np.ndarray, n_threads: int) -> np.ndarray:
    """A cell that touches a dense one goes with the nearest."""
    order, labels = np.arange(cells.labels.max(initial=NOISE) + 1), np.full(len(places), NOISE, np.intp)
    touching, straight = (NormedRegion(cells.places, norm, PLAIN, n_threads) for norm in ("chebyshev", "manhattan"))
    near = np.flatnonzero(closest_labels(touching, cells.labels, order, places, np.arange(len(places)), 1.0)[0] >= 0)
    labels[near] = closest_labels(straight, cells.labels, order, places, near)[0]
    return labels


def look_up(grid: Grid, cells: Cells, X: np.ndarray, n_threads: int) -> np.ndarray:
    """The label of each row's cell."""
    if cells.places.shape != (len(cells.labels), grid.offsets(X[:1]).shape[1]):  # the kernels check no bounds
        raise ValueError("The model's stored cells do not fit its other attributes; fit it again.")
    places, numbers = _occupied(grid, X)
    return _label_cells(cells, places, n_threads)[numbers]
