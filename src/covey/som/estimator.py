"""The SelfOrganizingMap estimator."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from covey.centres.plan import Plan
from covey.core import validation as check
from covey.core.base import (
    CheckedEstimator,
    Transformer,
    all_or_nothing,
    are_within,
    is_array,
    is_count,
    is_finite_array,
    require,
)
from covey.core.messages import progress_bar, warn
from covey.evaluation.choosing import choose
from covey.kmeans.driver import fit_kmeans
from covey.lloyd.nearest import common_dtype, few_labels, nearest_labels
from covey.search.memetic import MemeticSearch
from covey.som.grid import LATTICES, TOPOLOGIES, Grid
from covey.som.parameters import MAX_SIDE, as_codebook, check_epochs, check_grid, check_horizon, check_k, check_schedule
from covey.som.rows import MapRows, Scan
from covey.som.training import STARTS, OnlineMap, starting_codebook, train_in_batch, train_online

_CHOOSING_ROWS = 20_000
_DIAGONAL = 1.42


class SelfOrganizingMap(Transformer, ClusterMixin, CheckedEstimator):
    """Kohonen's map: a grid of units, each with a codebook vector, on which neighbouring units are alike.

    A missing cell (NaN) is left out of every distance and update.

    Parameters
    ----------
    shape : (rows, columns) or "auto", default="auto"
        "auto" is a square of about 5 sqrt(n_samples) units, up to 50 x 50, with at least 8 for each cluster.
    n_clusters : int, "auto" or None, default=None
        Group the units into this many clusters, by `KMeans` on their rows' means. None makes each unit a cluster.
    topology : "plane", "cylinder" or "torus", default="plane"
        A cylinder joins the top to the bottom, and a torus the sides as well.
    lattice : "rectangular" or "hexagonal", default="rectangular"
        A hexagonal map that wraps needs an even number of rows.
    training : "batch" or "online", default="batch"
        Move the units once in each epoch, or after each row. `partial_fit` is always online.
    n_epochs : int or "auto", default="auto"
        "auto" is 20 in batch, and online as many as give each unit 200 rows.
    sigma, sigma_final : float or "auto", default="auto" and 0.7
        The deviation of the Gaussian neighbourhood, in units, at the first step and the last. It falls geometrically.
        "auto" is a quarter of the longer side, or half for a random start. A smaller `sigma_final` fits the rows
        closer, with a less orderly map.
    learning_rate : float, default=0.5
        How far online training first moves a winner towards its row, from 0 to 1.
    beta : "linear", "inverse", "exponential", "constant" or callable, default="linear"
        How the learning rate falls to a fiftieth. A function takes the share of training done, and returns the rate.
    init : "pca", "random", "sample" or array of shape (n_units, n_features), default="pca"
        The rows' plane of most variance, random vectors of equal length about their mean, random rows, or these units.
    mirror : bool, default=False
        Follow each row with its own reverse, so that the codebook has twice the columns.
    settle : bool, default=False
        End with a pass that moves each unit to the mean of the rows that it wins.
    shortcut : bool, default=True
        While sigma is 2.5 or more, let batch training seek winners only among units half a sigma apart. It applies
        to codebooks of 16,384 numbers or more.
    horizon : int or None, default=None
        The rows over which `partial_fit` runs through its schedule, and then keeps its last values. None is 50 a unit.
    random_state : int, Generator, RandomState or None, default=None
        An integer repeats the result exactly, on any number of threads.
    n_jobs : int or None, default=None
        Threads. None means every usable core. Online steps use one.
    verbose : int, default=0
        Show a progress bar on standard error.

    Attributes
    ----------
    codebook_ : ndarray of shape (n_units, n_features)
        The units, row by row.
    shape_ : (rows, columns)
    positions_ : ndarray of shape (n_units, 2)
        Across and down the map. Neighbours are 1 apart.
    hits_ : ndarray of shape (n_units,)
        The weight of the rows that each unit wins. `partial_fit` adds to it.
    unit_labels_ : ndarray of shape (n_units,)
        Each unit's cluster.
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row's winning unit.
    n_clusters_, n_iter_ : int
        The numbers of clusters and of epochs.
    n_steps_ : int
        How far `partial_fit` has come through its `horizon`.

    References
    ----------
    Kohonen, Self-Organizing Maps, 3rd edition, Springer, 2001.

    Examples
    --------
    >>> import covey
    >>> from sklearn.datasets import load_iris
    >>> som = covey.SelfOrganizingMap((6, 8), n_clusters=3, lattice="hexagonal").fit(load_iris().data)
    >>> som.codebook_.shape, som.u_matrix().shape
    ((48, 4), (6, 8))
    """

    _fitted_attribute = "codebook_"

    def __init__(
        self,
        shape: Any = "auto",
        *,
        n_clusters: int | str | None = None,
        topology: str = "plane",
        lattice: str = "rectangular",
        training: str = "batch",
        n_epochs: int | str = "auto",
        sigma: float | str = "auto",
        sigma_final: float = 0.7,
        learning_rate: float = 0.5,
        beta: Any = "linear",
        init: Any = "pca",
        mirror: bool = False,
        settle: bool = False,
        shortcut: bool = True,
        horizon: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.shape = shape
        self.n_clusters = n_clusters
        self.topology = topology
        self.lattice = lattice
        self.training = training
        self.n_epochs = n_epochs
        self.sigma = sigma
        self.sigma_final = sigma_final
        self.learning_rate = learning_rate
        self.beta = beta
        self.init = init
        self.mirror = mirror
        self.settle = settle
        self.shortcut = shortcut
        self.horizon = horizon
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train a new map.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            A weight counts as that many copies of the row, and zero as its absence.
        """
        is_online = check.check_choice("training", self.training, ("batch", "online")) == "online"
        X = self._check_rows(X, reset=True)
        rng = check.random_generator(self.random_state)
        weights = check.check_weights(sample_weight, len(X))
        grid, codebook, rows, active = self._initialise(X, weights, rng)
        schedule = check_schedule(self, grid)
        n_epochs = check_epochs(self, grid, len(active.X))
        with progress_bar(type(self).__name__, bool(self.verbose)) as progress:
            if is_online:
                codebook = train_online(active, grid, codebook, schedule, n_epochs, rng, progress)
            else:
                train_in_batch(active, grid, codebook, schedule, n_epochs, bool(self.shortcut), progress)
        if self.settle:
            active.move_units(codebook, active.winners(codebook), grid)

        self._store(grid, codebook)
        self.n_iter_ = n_epochs
        self.n_steps_ = check_horizon(self, grid) if n_epochs else 0
        winners = rows.winners(self.codebook_)
        self.hits_ = np.bincount(winners, weights, grid.size).astype(np.float64)
        means = codebook
        if self.n_clusters is not None:
            rows.move_units(means := codebook.copy(), winners, grid)
        self._group(means, check_k(self) or self._chosen_k(active, rng), None, rng)
        self.labels_ = self.unit_labels_[winners]
        if self.n_clusters is not None and (n_found := len(np.unique(self.labels_))) < self.n_clusters_:
            warn(
                f"The rows fall on only {n_found} units, fewer than n_clusters={self.n_clusters_}: "
                "X has too few distinct rows, or the map too few units.",
                ConvergenceWarning,
            )
        return self

    @available_if(lambda self: self.n_clusters != "auto")
    @all_or_nothing
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train online on these rows, in their order. The first call makes the map, and `labels_` are of the last."""
        is_new = not hasattr(self, "codebook_")
        if not is_new:
            self._check_fitted()
            self._check_training_state()
        X = self._check_rows(X, reset=is_new)
        rng = check.random_generator(self.random_state)
        weights = check.check_weights(sample_weight, len(X))
        k = check_k(self)
        if is_new:
            grid, codebook, _, active = self._initialise(X, weights, rng)
            n_steps = 0
            hits = np.zeros(grid.size)
        else:
            grid = self.grid_
            n_steps = self.n_steps_
            hits = self.hits_
            X, codebook = common_dtype(X, self._codebook(X))
            active = self._wrap(X, weights, codebook)[1]
        online = OnlineMap(active, grid, codebook, check_schedule(self, grid), check_horizon(self, grid), n_steps)
        *_, self.n_steps_ = online.learn(np.arange(len(active.X)))
        self._store(grid, online.codebook)
        winners = self._winners(X)
        self.hits_ = hits + np.bincount(winners, weights, grid.size)
        self.n_iter_ = 1
        self._group(self.codebook_, k, None if is_new or k != self.n_clusters_ else self.cluster_centers_, rng)
        self.labels_ = self.unit_labels_[winners]
        return self

    def _check_state(self) -> None:
        """`_codebook` checks the units as it reads them."""
        n_rows, n_columns, topology, lattice = grid = self.grid_
        require("grid_", isinstance(grid, Grid) and is_count(n_rows, 1, MAX_SIDE) and is_count(n_columns, 1, MAX_SIDE))
        require("grid_", topology in TOPOLOGIES and lattice in LATTICES)
        require("unit_labels_", is_array(self.unit_labels_, "iu", grid.size))

    def _check_contents(self) -> None:
        as_codebook("codebook_", self.codebook_, self.grid_, self.n_features_in_ * (2 if self.mirror else 1))

    def _check_training_state(self) -> None:
        """What only `partial_fit` reads."""
        state = vars(self)
        require("n_steps_", is_count(state.get("n_steps_"), 0))
        require("hits_", is_array(state.get("hits_"), "fiu", self.grid_.size) and are_within(self.hits_, 0, np.inf))
        require("n_clusters_", is_count(state.get("n_clusters_")))
        width = np.shape(self.codebook_)[-1]
        require("cluster_centers_", is_finite_array(state.get("cluster_centers_"), self.n_clusters_, width))

    def _check_rows(self, X: Any, reset: bool) -> np.ndarray:
        X = check.check_rows(self, X, reset, accept_sparse=False)
        return np.hstack([X, X[:, ::-1]]) if self.mirror else X

    def _chosen_k(self, rows: MapRows, rng: np.random.Generator) -> int | None:
        if self.n_clusters is None:
            return None
        sample, weights = rows.sample(_CHOOSING_ROWS)
        return min(choose(sample, weights, rng, rows.n_threads).k, int(np.count_nonzero(self.hits_)))

    def _wrap(self, X: np.ndarray, weights: np.ndarray | None, points: np.ndarray | None) -> tuple[MapRows, MapRows]:
        """All the rows, and those of weight above zero."""
        rows = MapRows(X, weights, check.check_jobs(self.n_jobs), points)
        if weights is None or weights.all():
            return rows, rows
        return rows, MapRows(X[weights > 0], weights[weights > 0], rows.n_threads, points)

    def _initialise(
        self, X: np.ndarray, weights: np.ndarray | None, rng: np.random.Generator
    ) -> tuple[Grid, np.ndarray, MapRows, MapRows]:
        n_samples = len(X) if weights is None else float(max(weights.sum(), np.count_nonzero(weights)))
        grid = check_grid(self, n_samples, X.shape[1])
        given = None if isinstance(self.init, str) else as_codebook("init", self.init, grid, X.shape[1])
        rows, active = self._wrap(X, weights, given)
        if np.isnan(active.origin).any():
            raise ValueError(f"Column {np.isnan(active.origin).argmax()} of X (counting from 0) is all NaN. Drop it.")
        if given is not None:
            return grid, given.astype(X.dtype), rows, active
        name = check.check_choice("init, unless it is an array,", self.init, STARTS)
        return grid, starting_codebook(active, grid, name, rng).astype(X.dtype, order="C"), rows, active

    def _store(self, grid: Grid, codebook: np.ndarray) -> None:
        self.grid_ = grid
        self.shape_ = (grid.n_rows, grid.n_columns)
        self.positions_ = grid.positions()
        self.codebook_ = codebook

    def _group(self, means: np.ndarray, k: int | None, earlier: np.ndarray | None, rng: np.random.Generator) -> None:
        """Cluster the units by their hits. Starting from `earlier` centres keeps the clusters' numbers."""
        if k is None:
            self.cluster_centers_ = self.codebook_
            self.unit_labels_ = np.arange(len(means), dtype=np.int32)
        else:
            plan = Plan(k, rng, MemeticSearch(), n_threads=check.check_jobs(self.n_jobs))
            plan = plan if earlier is None else replace(plan, search=None, init=earlier)
            weights = self.hits_ if np.count_nonzero(self.hits_) >= k else self.hits_ + 1e-9 * self.hits_.max()
            fit = fit_kmeans(means.astype(np.float64, copy=False), weights, plan)
            self.cluster_centers_ = fit.centres
            self.unit_labels_ = fit.labels
        self.n_clusters_ = len(self.cluster_centers_)

    def _codebook(self, X: np.ndarray) -> np.ndarray:
        return as_codebook("codebook_", self.codebook_, self.grid_, X.shape[1])  # users do assign their own

    def _winners(self, X: np.ndarray) -> np.ndarray:
        X, codebook = common_dtype(X, self._codebook(X))
        if (winners := few_labels(X, codebook)) is not None:
            return winners
        rows = MapRows(X, None, check.check_jobs(self.n_jobs), codebook)
        return rows.winners(codebook) if rows.has_missing else nearest_labels(X, codebook, rows.n_threads)

    def _rows_and_codebook(self, X: np.ndarray) -> tuple[MapRows, np.ndarray]:
        X, codebook = common_dtype(X, self._codebook(X))
        return MapRows(X, None, check.check_jobs(self.n_jobs), codebook), codebook

    def _scan(self, X: Any) -> Scan:
        self._check_fitted()
        rows, codebook = self._rows_and_codebook(self._check_rows(X, reset=False))
        return rows.scan(codebook)

    def winners(self, X: Any) -> np.ndarray:
        """Return the number of each row's nearest unit. `positions_[winners]` places the rows on the map."""
        self._check_fitted()
        return self._winners(self._check_rows(X, reset=False))

    def predict(self, X: Any) -> np.ndarray:
        """Return the cluster of each row's nearest unit."""
        winners = self.winners(X)
        return self.unit_labels_[winners]

    def transform(self, X: Any) -> np.ndarray:
        """Return each row's distance to each unit."""
        self._check_fitted()
        X = self._check_rows(X, reset=False)
        rows, codebook = self._rows_and_codebook(X)
        return rows.distances(codebook).astype(X.dtype, copy=False)

    def quantization_error(self, X: Any, sample_weight: Any = None) -> float:
        """Return the mean distance from a row to its nearest unit."""
        distances = self._scan(X).distances[0]
        return float(np.average(distances, weights=check.check_weights(sample_weight, len(distances))))

    def topographic_error(self, X: Any, sample_weight: Any = None) -> float:
        """Return the share of rows whose two nearest units do not touch, at an edge or at a corner."""
        nearest = self._scan(X).nearest
        are_apart = self.grid_.distances(*nearest) > _DIAGONAL
        return float(np.average(are_apart, weights=check.check_weights(sample_weight, len(are_apart))))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the quantization error, so that higher is better."""
        return -self.quantization_error(X, sample_weight)

    def map_distances(self) -> np.ndarray:
        """Return the distance on the map, the shortest way round, between every two units."""
        self._check_fitted()
        units = np.arange(self.grid_.size)
        return self.grid_.distances(units[:, None], units)

    def u_matrix(self) -> np.ndarray:
        """Return the mean distance from each unit to those that are 1 away on the map, shaped as the map."""
        self._check_fitted(thoroughly=True)
        return self.grid_.u_matrix(np.asarray(self.codebook_, np.float64).reshape(self.grid_.size, -1))

    @property
    def _n_features_out(self) -> int:
        return self.grid_.size

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
