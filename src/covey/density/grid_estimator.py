"""The GridClustering estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin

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
from covey.core.rows import largest_magnitude
from covey.density.grid import Cells, Grid, join_cells, lay_grid, look_up

_LARGEST_VALUE = 1e300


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
        least_weight = check.check_auto_or(check.check_number, "min_samples", self.min_samples)
        max_axes, n_threads = check.check_integer("max_axes", self.max_axes, 1), check.check_jobs(self.n_jobs)
        X = self._check_rows(X, reset=True)
        weights = check.check_weights(sample_weight, len(X))
        self._grid = lay_grid(X, weights, cell_size, max_axes, n_threads)
        self.labels_, self._cells, self.min_samples_ = join_cells(self._grid, X, weights, least_weight, n_threads)
        self.cell_size_, self.n_clusters_ = self._grid.cell_size, int(self._cells.labels.max(initial=-1)) + 1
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
        return look_up(self._grid, self._cells, self._check_rows(X, reset=False), check.check_jobs(self.n_jobs))

    def _check_state(self) -> None:
        (origin, axes, cell_size), (places, labels), d = self._grid, self._cells, self.n_features_in_
        require("_grid", isinstance(self._grid, Grid) and is_finite_array(origin, d) and is_positive(cell_size))
        require("_grid", axes is None or is_finite_array(axes, None, d))
        require(
            "_cells",
            isinstance(self._cells, Cells)
            and is_array(labels, "i", len(labels))
            and are_within(labels, 0, len(labels)),
        )
        require("_cells", is_finite_array(places, len(labels), d if axes is None else len(axes)))

    def _check_rows(self, X: Any, reset: bool) -> np.ndarray:
        X = check.check_rows(self, X, reset, accept_sparse=False)
        if (magnitude := largest_magnitude(X)) > _LARGEST_VALUE:
            raise ValueError(f"Input X contains {magnitude:.3g} in magnitude, so large that its range would overflow.")
        return X
