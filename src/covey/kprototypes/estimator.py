"""The KPrototypes and KModes estimators."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from covey.backends.interface import Backend
from covey.backends.local import MemoryBackend
from covey.backends.parts import open_parts
from covey.centres.estimator import CentreClusterer
from covey.centres.plan import Fit, Init, Plan
from covey.core import validation as check
from covey.core.base import Transformer, are_within, is_array, is_count, is_positive, require
from covey.core.mixed_columns import Columns, MixedTable, check_columns, encode, find_categorical, split_columns
from covey.kprototypes import sharded
from covey.kprototypes.model import fit_prototypes
from covey.kprototypes.sharded import Coding, Measure
from covey.search.memetic import MemeticSearch
from covey.search.model import Search


class _PrototypeClusterer(Transformer, CentreClusterer):
    """Every column is a category and a mismatch costs 1, unless a subclass says otherwise."""

    _fitted_attribute = "encoded_centers_"
    _seedings = ("k-means++", "cao", "random")
    _streams = True

    def _find_categorical(self, columns: Columns) -> np.ndarray:
        return np.ones(len(columns.cells), bool)

    def _find_gamma(self, table: MixedTable, weights: np.ndarray | None) -> float:
        return 1.0

    def _check_rows(self, X: Any, reset: bool) -> MixedTable:
        columns = split_columns(X, None if reset else self.columns_)
        if not reset:
            if len(columns.cells) != self.n_features_in_:
                name = type(self).__name__
                d = self.n_features_in_
                raise ValueError(f"X has {len(columns.cells)} features, but {name} is expecting {d} features as input.")
            return encode(columns, self.is_categorical_, self.categories_)[0]
        is_categorical = self._find_categorical(columns)
        table, categories = encode(columns, is_categorical)
        if not any(categories) and all(np.isnan(column).all() for column in table.numbers):
            raise ValueError("Every cell of X is missing.")
        self.__dict__.pop("feature_names_in_", None)
        self.columns_: list[Any] | None = columns.names
        self.is_categorical_: np.ndarray = is_categorical
        self.categories_: list[list[Any]] = categories
        self.n_features_in_: int = len(columns.cells)
        if columns.names and all(isinstance(name, str) for name in columns.names):
            self.feature_names_in_ = np.array(columns.names, object)
        return table

    @property
    def _coding(self) -> Coding:
        return Coding(self.columns_, self.is_categorical_, self.categories_)

    @contextmanager
    def _open(self, X: Any, reset: bool, stream_maps: bool = True) -> Iterator[Backend]:
        n_threads = check.check_jobs(self.n_jobs)
        with open_parts(X) as (parts, table):
            if parts is None:
                yield MemoryBackend(self._check_rows(table, reset), n_threads)
                return
            self._check_rows(parts.head(), reset)
            if reset:
                self.categories_ = self._coding.with_levels(parts.map(self._coding.levels_in)).categories
            with parts.encoded(self._coding.pack, self.n_features_in_, n_threads, is_reused=reset) as rows:
                yield rows

    def _check_search(self, given_centres: bool) -> Search | None:
        if not isinstance(self.search, MemeticSearch):  # the others do arithmetic on centres, and codes are no numbers
            check.check_choice("search, unless it is a MemeticSearch,", self.search, ("auto", "lloyd", "memetic"))
        return super()._check_search(given_centres)

    def _check_init(self, X: MixedTable, k: int) -> Init:
        if isinstance(self.init, str):
            return check.check_choice("init, unless it is a table of prototypes,", self.init.lower(), self._seedings)
        start = self._check_rows(self.init, reset=False)
        if start.shape[0] != k:
            raise ValueError(f"init has {start.shape[0]} rows, but n_clusters is {k}.")
        return start.matrix()

    def _fit_centres(self, X: MixedTable, weights: np.ndarray | None, plan: Plan) -> Fit:
        if not X.codes and 0 < max(np.fmax.reduce(abs(column), initial=0) for column in X.numbers) < 1e-140:
            raise ValueError("The numbers of X are all under 1e-140, too small to square. Scale them up.")
        self.gamma_ = self._find_gamma(X, weights)
        return fit_prototypes(X, weights, self.gamma_, plan)

    def _fit_on_backend(self, rows: Backend, plan: Plan) -> Fit:
        def on_sample(table: MixedTable, weights: np.ndarray, plan: Plan) -> tuple[Fit, float]:
            return self._fit_centres(table, weights, plan), self.gamma_

        return sharded.fit_prototypes_on(rows, self._coding, plan, on_sample)

    def _set_attributes(self, fit: Fit) -> None:
        super()._set_attributes(fit)
        self.encoded_centers_ = fit.centres
        self.cost_ = self.inertia_
        n_numbers = self.n_features_in_ - len(self.categories_)
        centres = np.empty(fit.centres.shape, object)
        centres[:, ~self.is_categorical_] = fit.centres[:, :n_numbers]
        codes = fit.centres[:, n_numbers:].T.astype(int).tolist()
        for position, levels, column in zip(np.flatnonzero(self.is_categorical_), self.categories_, codes, strict=True):
            centres[:, position] = [levels[code - 1] if code <= len(levels) else None for code in column]
        kinds = set(map(type, centres.flat))
        self.cluster_centers_ = centres
        if kinds <= {int, float} or kinds == {bool}:
            plain = np.array(centres.tolist())
            self.cluster_centers_ = centres if (abs(plain) >= 2**53).any() and plain.dtype.kind == "f" else plain

    def _check_state(self) -> None:
        d = self.n_features_in_
        centres = self.encoded_centers_
        require("n_clusters_", is_count(self.n_clusters_))
        require("encoded_centers_", is_array(centres, "f", self.n_clusters_, d))
        require("gamma_", is_positive(self.gamma_, or_zero=True))
        check_columns(self.columns_, self.is_categorical_, self.categories_, d)
        n_numbers = d - len(self.categories_)
        require("encoded_centers_", not np.isinf(centres).any() and are_within(centres[:, n_numbers:], 0, 2**31))

    def _check_contents(self) -> None:
        """Predictions never read `cluster_centers_`, so there is nothing more to check."""

    @contextmanager
    def _rows_to_label(self, X: Any) -> Iterator[tuple[Backend, Measure]]:
        self._check_fitted()
        with self._open(X, reset=False) as rows:
            yield rows, Measure(self._coding, self.gamma_, self.encoded_centers_)

    def predict(self, X: Any) -> np.ndarray:
        """Return the number of each row's nearest prototype. A new category differs from all of them alike."""
        with self._rows_to_label(X) as (rows, measure):
            return rows.map_blocks(sharded.block_labels, measure, dtype=np.int32)

    def transform(self, X: Any) -> np.ndarray:
        """Return each row's cost at each prototype."""
        with self._rows_to_label(X) as (rows, measure):
            return rows.map_blocks(sharded.block_costs, measure, dtype=np.float64, width=self.n_clusters_)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the cost of these rows, so that higher is better."""
        with self._rows_to_label(X) as (rows, measure):
            return rows.with_weights(sample_weight).map_reduce(sharded.block_score, measure)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _deviation(column: np.ndarray, weights: np.ndarray | None) -> float:
    known = ~np.isnan(column) if weights is None else ~np.isnan(column) & (weights > 0)
    if not len(column := column[known]):
        return 0.0
    fractions = np.full(len(column), 1 / len(column)) if weights is None else weights[known] / weights[known].sum()
    column -= column[0]  # a constant gives exactly 0
    column -= np.einsum("i,i->", fractions, column)
    return float(np.einsum("i,i,i->", fractions, column, column) ** 0.5)


class KPrototypes(_PrototypeClusterer):
    """K-prototypes clustering of numbers and categories together (Huang, 1998), by the memetic search.

    A row's cost is its squared distance from the prototype over the numbers, plus `gamma` for each category that
    differs. Missing cells are left out of costs and prototypes. Numbers are taken as they are, so scale them first
    if their units differ. Frames are matched by column name.

    Parameters
    ----------
    n_clusters : int, default=8
    categorical : list of names or positions, boolean mask or None, default=None
        The columns that are categories. None means those that do not hold numbers: text, booleans and categoricals.
    gamma : float or None, default=None
        The cost of one mismatch. None means half the numbers' mean standard deviation, as Huang advises.
    init : "k-means++", "cao", "random" or a table of n_clusters rows, default="k-means++"
        The starting prototypes. A search makes its own starts, and adds this one unless it is "k-means++".
    search : "auto", "memetic", "lloyd" or MemeticSearch, default="auto"
    n_init, max_iter, tol, effort, time_limit, random_state, n_jobs, verbose
        As in `KMeans`.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        Means and most common categories, in the columns' order. It holds objects unless all are numbers.
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest prototype. Ties go to the lowest number.
    inertia_, cost_ : float
        The cost of the returned prototypes over all rows.
    gamma_ : float
    is_categorical_ : ndarray of shape (n_features,)
    categories_ : list of lists
        The sorted levels of each categorical column.
    n_iter_, history_, n_evaluations_
        As in `KMeans`.

    Examples
    --------
    >>> import covey
    >>> model = covey.KPrototypes(2, random_state=0).fit([[1, "a"], [2, None], [101, "b"], [103, "b"]])
    >>> sorted(model.cluster_centers_.tolist())
    [[1.5, 'a'], [102.0, 'b']]
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        categorical: Any = None,
        gamma: float | None = None,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        search: Any = "auto",
        effort: float = 1.0,
        time_limit: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.categorical = categorical
        self.gamma = gamma
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.search = search
        self.effort = effort
        self.time_limit = time_limit
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _find_categorical(self, columns: Columns) -> np.ndarray:
        return find_categorical(columns, self.categorical)

    def _find_gamma(self, table: MixedTable, weights: np.ndarray | None) -> float:
        if self.gamma is not None:
            return check.check_number("gamma", self.gamma, allow_zero=bool(table.numbers))
        deviations = [_deviation(column, weights) for column in table.numbers]
        return 0.5 * float(np.mean(deviations)) if any(deviations) else 1.0


class KModes(_PrototypeClusterer):
    """K-modes clustering of categories (Huang, 1998), by the memetic search.

    Every column is a category, numbers too, and a row's cost is the count of its cells that differ from its mode.
    Missing cells are left out of costs and modes. Frames are matched by column name.

    The parameters and attributes are those of `KPrototypes`, without `categorical` and `gamma`. Modes settle
    exactly, so `tol` changes nothing.

    Examples
    --------
    >>> import covey
    >>> covey.KModes(2, random_state=0).fit([list("aax"), list("aax"), list("aay"), list("bbz")]).cost_
    1.0
    """
