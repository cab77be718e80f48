"""Grid clustering: rows are counted in cells, and dense cells that touch are joined."""

import itertools
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.metrics import adjusted_rand_score

from covey.core import validation as check
from covey.core.base import (
    CheckedEstimator,
    all_or_nothing,
    are_within,
    is_array,
    is_finite_array,
    is_positive,
    require,
)
from covey.core.duplicates import numbered_rows
from covey.core.pca import principal_axes
from covey.core.rows import largest_magnitude, read_only
from covey.density.grid_kernels import fill_places, join_touching, label_by_nearest
from covey.jit.threads import map_in_threads, map_ranges
from covey.neighbours.spanning_kernels import fill_roots

_MAX_VALUE = 1e300
_PROJECTED_AT_ONCE = 2**20
_PLACED_AT_ONCE = 2**17  # rows, whose hash table stays in the cache
_WORK_FOR_A_LINE = 10
_DENSE_SHARE = 0.3  # of the weight in a typical row's cell
_MIN_CELLS = 10  # along the longest axis
_NOISY_ROWS = 3000  # with no more rows, chance decides whether a cell is dense, so several sizes are compared
_SIZE_FACTORS = 1.12 ** np.arange(-2, 8)
_SIZEABLE = 0.03  # of the rows


class GridClustering(ClusterMixin, CheckedEstimator):
    """Counts the rows in the cells of a grid, and joins dense cells that touch. The time is linear in the rows.

    Cells touch if they share a corner. A sparse cell that touches a dense one goes with the nearest, and the rows of
    all other cells are noise. It follows the common outline of the grid methods, such as CLIQUE (Agrawal and others,
    1998), on one grid. Cells are cubes, so scale the features first.

    Parameters
    ----------
    cell_size : float or "auto", default="auto"
        The length of a cell's edge. "auto" shrinks the cells until a typical row shares its cell with about
        0.4 n ** 0.4 distinct rows; up to 3,000 rows, it then takes the nearby size whose clusters agree best with those
        of the others. Smaller cells part closer clusters; larger ones hold thin clusters together.
    min_samples : float or "auto", default="auto"
        The rows, or the weight, that make a cell dense. "auto" is 30% of what a typical row's cell holds.
    max_axes : int, default=3
        With more features than this, the grid lies along this many principal axes: in more dimensions nearly every
        row has a cell to itself.
    n_jobs : int or None, default=None
        Threads. None means every usable core.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        Noise is -1.
    n_clusters_ : int
    cell_size_, min_samples_ : float
        The values that were used.

    Examples
    --------
    >>> import covey
    >>> covey.GridClustering(1, min_samples=2).fit_predict([[0], [0.1], [1], [9], [9.1], [50]]).tolist()
    [0, 0, 0, 1, 1, -1]
    """

    _fitted_attribute = "labels_"

    def __init__(
        self,
        cell_size: float | str = "auto",
        *,
        min_samples: float | str = "auto",
        max_axes: int = 3,
        n_jobs: int | None = None,
    ) -> None:
        self.cell_size = cell_size
        self.min_samples = min_samples
        self.max_axes = max_axes
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
        y : ignored
        sample_weight : array-like of shape (n_rows,), default=None
            A weight counts as that many copies of its row, and zero as none.

        Returns
        -------
        self
        """
        cell_size = check.check_auto_or(check.check_number, "cell_size", self.cell_size)
        min_weight = check.check_auto_or(check.check_number, "min_samples", self.min_samples)
        max_axes = check.check_integer("max_axes", self.max_axes, 1)
        n_threads = check.check_jobs(self.n_jobs)
        X = self._check_rows(X, reset=True)
        weights = check.check_weights(sample_weight, len(X))
        self._grid = _fit_grid(X, weights, cell_size, max_axes, n_threads)
        places, numbers = self._grid.occupied(X, n_threads)
        totals = np.bincount(numbers, weights)
        if min_weight is None:  # one light row does not make a cell dense, unless no cell holds more
            lightest = 1 if weights is None else min(1, weights[weights > 0].min())
            min_weight = max(_DENSE_SHARE * _typical_total(totals), float(min(2 * lightest, totals.max())))
        labels, self._cells = _join_dense(places, totals >= min_weight * (1 - 1e-12), n_threads)
        self.labels_ = labels.take(numbers)
        self.min_samples_ = min_weight
        self.cell_size_ = self._grid.cell_size
        self.n_clusters_ = int(self._cells.labels.max(initial=-1)) + 1
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the cluster of each row's cell, or -1.

        Parameters
        ----------
        X : array-like or data frame of shape (n_new_rows, n_features)

        Returns
        -------
        ndarray of shape (n_new_rows,)
        """
        self._check_fitted()
        n_threads = check.check_jobs(self.n_jobs)
        places, numbers = self._grid.occupied(self._check_rows(X, reset=False), n_threads)
        cells = Cells(np.ascontiguousarray(self._cells.places, np.float64), self._cells.labels.astype(np.intp))
        return _nearest_labels(cells, places, np.lexsort(places.T[::-1]), n_threads).take(numbers)

    def _check_state(self) -> None:
        origin, axes, cell_size = self._grid
        places, labels = self._cells
        d = self.n_features_in_
        require("_grid", isinstance(self._grid, Grid) and is_finite_array(origin, d) and is_positive(cell_size))
        require("_grid", axes is None or is_finite_array(axes, None, d))
        require("_cells", isinstance(self._cells, Cells) and is_array(labels, "i", len(labels)))
        require("_cells", are_within(labels, 0, len(labels)))
        require("_cells", is_finite_array(places, len(labels), d if axes is None else len(axes)))

    def _check_rows(self, X: Any, reset: bool) -> np.ndarray:
        X = check.check_rows(self, X, reset, accept_sparse=False)
        if (magnitude := largest_magnitude(X)) > _MAX_VALUE:
            raise ValueError(f"Input X contains {magnitude:.3g} in magnitude, so large that its range would overflow.")
        return X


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
        if self.axes is None:
            return _occupied(X, self.cell_size, n_threads, self.origin)
        return _occupied(self.offsets(X), self.cell_size, n_threads)


class Cells(NamedTuple):
    """The dense cells, in lexicographic order."""

    places: np.ndarray
    labels: np.ndarray


def _median(column: np.ndarray, weights: np.ndarray | None) -> float:
    if weights is None:
        return np.partition(column, (len(column) - 1) // 2)[(len(column) - 1) // 2]
    return np.quantile(column, 0.5, method="inverted_cdf", weights=weights)


def _fit_grid(
    X: np.ndarray, weights: np.ndarray | None, cell_size: float | None, max_axes: int, n_threads: int
) -> Grid:
    """Copies of a row act as its weight does: they move the origin, and neither the axes nor the size."""
    medians = map_in_threads(lambda f: _median(X[:, f], weights), range(X.shape[1]), n_threads if len(X) > 10**5 else 1)
    origin = np.array(medians, np.float64)
    if cell_size and X.shape[1] <= max_axes:
        return Grid(origin, None, cell_size)
    X = X if weights is None else X[weights > 0]
    distinct = X.take(numbered_rows(X)[1], axis=0)
    grid = Grid(origin, None, 1.0)
    if X.shape[1] > max_axes:
        offsets = distinct - origin
        offsets /= largest_magnitude(offsets) or 1.0
        grid = grid._replace(axes=principal_axes(offsets - offsets.mean(axis=0), max_axes))
    return grid._replace(cell_size=cell_size or _choose_cell_size(grid.offsets(distinct), n_threads))


def _occupied(
    points: np.ndarray, cell_size: float, n_threads: int, origin: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The integer coordinates, or places, of the cells that hold points, and each point's number among them."""
    centre = np.zeros(points.shape[1]) if origin is None else np.array(origin, np.float64).reshape(points.shape[1])

    def count(start: int) -> tuple[np.ndarray, np.ndarray]:
        part = read_only(np.ascontiguousarray(points[start : start + _PLACED_AT_ONCE], np.float64))
        fill_places(part, centre, float(cell_size), places := np.empty(part.shape))
        numbers, firsts = numbered_rows(places)
        return places.take(firsts, axis=0), numbers

    parts = map_in_threads(count, range(0, len(points), _PLACED_AT_ONCE), n_threads)
    if len(parts) == 1:
        return parts[0]
    places = np.concatenate([cells for cells, _ in parts])
    numbers, firsts = numbered_rows(places)
    renumberings = np.split(numbers, np.cumsum([len(cells) for cells, _ in parts[:-1]]))
    return places[firsts], np.concatenate([new.take(old) for new, (_, old) in zip(renumberings, parts, strict=True)])


def _max_lines(dense: np.ndarray) -> int:
    return min(3 ** (dense.shape[1] - 1), len(dense) + 1)


def _join_dense(places: np.ndarray, is_dense: np.ndarray, n_threads: int) -> tuple[np.ndarray, Cells]:
    """Each cell's cluster, and the dense cells."""
    order = np.lexsort(places.T[::-1])  # so that the order of the rows decides neither a number nor a tie
    dense = places.take(order[is_dense[order]], axis=0)
    parents = np.arange(len(dense))
    lines = np.empty((2, _max_lines(dense), 2), np.intp)
    map_ranges(partial(join_touching, dense, lines, parents), len(dense), _WORK_FOR_A_LINE * lines.shape[1], 1)
    fill_roots(parents)
    cells = Cells(dense, np.cumsum(parents == np.arange(len(dense)))[parents] - 1)
    return _nearest_labels(cells, places, order, n_threads), cells


def _nearest_labels(cells: Cells, places: np.ndarray, order: np.ndarray, n_threads: int) -> np.ndarray:
    """A cell that touches a dense one goes with the nearest, and any other is noise. `order` sorts the places."""
    dense, labels = cells
    if dense.shape != (len(labels), places.shape[1]):
        raise ValueError(f"Cells of {places.shape[1]} axes cannot be looked up among places of shape {dense.shape}.")
    found = np.empty(len(places), np.intp)
    n_lines = _max_lines(dense)

    def fill(start: int, stop: int) -> None:
        label_by_nearest(dense, labels, places, order[start:stop], np.empty((2, n_lines, 2), np.intp), found)

    map_ranges(fill, len(places), _WORK_FOR_A_LINE * n_lines, n_threads)
    return found


def _typical_total(totals: np.ndarray) -> float:
    """The total of the cell that holds the median row."""
    ordered = np.sort(totals)
    running = ordered.cumsum()
    return float(ordered[running.searchsorted(running[-1] / 2)])


def _choose_cell_size(offsets: np.ndarray, n_threads: int) -> float:
    """Choose by occupancy and, for few rows, by the stability of the clusters. The rows are distinct."""
    size = _size_by_occupancy(offsets, n_threads)
    if len(offsets) > _NOISY_ROWS:
        return size
    tried = {factor: _rough_labels(offsets, size * factor) for factor in _SIZE_FACTORS}
    clusterings = {factor: labels for factor, labels in tried.items() if labels is not None}
    support = dict.fromkeys(clusterings, 0.0)
    for one, other in itertools.combinations(clusterings, 2):
        agreement = adjusted_rand_score(clusterings[one], clusterings[other]) ** 4
        support[one] += agreement
        support[other] += agreement
    return float(size * max(support, key=support.__getitem__)) if len(support) > 1 else size


def _size_by_occupancy(offsets: np.ndarray, n_threads: int) -> float:
    """Shrink the cells until a typical row shares its cell with few others; more rows allow more."""
    n, d = offsets.shape
    wanted = max(3.0, 0.4 * n**0.4)
    size = float(max(np.ptp(column) for column in offsets.T)) / _MIN_CELLS
    for _ in range(200):
        occupancy = _typical_total(np.bincount(_occupied(offsets, size or 1.0, n_threads)[1]))
        if occupancy <= 1.2 * wanted:
            break
        size *= (wanted / occupancy) ** (1 / d)
    return size or 1.0


def _rough_labels(offsets: np.ndarray, cell_size: float) -> np.ndarray | None:
    """The rows' clusters from 1 on, and 0 for noise. None unless two are sizeable."""
    places, numbers = _occupied(offsets, cell_size, 1)
    totals = np.bincount(numbers)
    labels = 1 + _join_dense(places, totals >= max(2, _DENSE_SHARE * _typical_total(totals)), 1)[0]
    is_sizeable = np.bincount(labels, totals)[1:] >= max(3, _SIZEABLE * len(offsets))
    return labels[numbers] if np.count_nonzero(is_sizeable) > 1 else None
