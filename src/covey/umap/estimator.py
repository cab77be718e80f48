"""The `UMAP` estimator."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from covey.core import validation as check
from covey.core.base import Transformer, all_or_nothing, is_array, is_count, is_finite_array, require
from covey.core.capacity import require_memory
from covey.core.messages import progress_bar
from covey.distances.metric import check_metric, set_input_tags
from covey.graph.distinct import KeepsDistinctRows
from covey.neighbours.graph import DEFAULT_RECALL, check_recall, nearest_neighbours
from covey.umap.layout import START_SIDE, Settings, embed, fuzzy_graph, place
from covey.umap.start import in_unit_box, principal_scores

_MAX_COUNT = 10**6  # of epochs, components or negative samples
_MAX_FACTOR = 1e6  # keeps every float32 of the descent finite
_BYTES_PER_EDGE = 80


class UMAP(Transformer, KeepsDistinctRows):
    """Rows in a few dimensions, with their neighbours still beside them (McInnes, Healy and Melville, 2018).

    It takes umap-learn's main parameters. A seed gives one embedding on any number of threads. Equal rows count once,
    and share a position.

    Parameters
    ----------
    n_neighbors : int, default=15
        The size of each row's neighbourhood, itself included. More keeps more of the wider structure.
    n_components : int, default=2
        Use 2 for a picture, and 5 to 10 for a space to cluster in.
    metric : str or callable, default="euclidean"
        Any of covey's metrics, or "precomputed".
    metric_kwds : dict or None, default=None
        The metric's options.
    n_epochs : int or None, default=None
        None is 500 for up to 10,000 distinct rows, and 200 for more.
    learning_rate : float, default=1.0
        Scales every step.
    init : "spectral", "pca", "random" or array of shape (n_rows, n_components), default="spectral"
        The first positions. "auto" means "spectral".
    min_dist : float, default=0.1
        Rows that lie closer than this in the embedding count as fully alike. Use 0 before clustering.
    spread : float, default=1.0
        The distance over which their likeness then decays.
    repulsion_strength : float, default=1.0
        The weight of each negative sample.
    negative_sample_rate : int, default=5
        Random rows that push a row away, each time that a neighbour pulls it.
    a, b : float or None, default=None
        If both are given, the likeness at the distance d is 1 / (1 + a d^(2b)), whatever `min_dist` and `spread` are.
    recall : float, default=0.99
        As in `kneighbors`.
    random_state : int, Generator, RandomState or None, default=None
    n_jobs : int or None, default=None
        Threads. None means every usable core.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, n_components)
        In float32.

    Examples
    --------
    >>> import covey
    >>> from sklearn.datasets import load_iris
    >>> covey.UMAP(random_state=0).fit_transform(load_iris().data).shape
    (150, 2)
    """

    _fitted_attribute = "embedding_"

    def __init__(
        self,
        n_neighbors: int = 15,
        n_components: int = 2,
        metric: Any = "euclidean",
        metric_kwds: Mapping[str, Any] | None = None,
        *,
        n_epochs: int | None = None,
        learning_rate: float = 1.0,
        init: Any = "spectral",
        min_dist: float = 0.1,
        spread: float = 1.0,
        repulsion_strength: float = 1.0,
        negative_sample_rate: int = 5,
        a: float | None = None,
        b: float | None = None,
        recall: float = DEFAULT_RECALL,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.metric = metric
        self.metric_kwds = metric_kwds
        self.n_epochs = n_epochs
        self.learning_rate = learning_rate
        self.init = init
        self.min_dist = min_dist
        self.spread = spread
        self.repulsion_strength = repulsion_strength
        self.negative_sample_rate = negative_sample_rate
        self.a = a
        self.b = b
        self.recall = recall
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the embedding.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
            With metric="precomputed", a square or condensed matrix of distances.
        y : ignored

        Returns
        -------
        self
        """
        settings = self._settings()
        k = check.check_integer("n_neighbors", self.n_neighbors, 2) - 1
        d = check.check_integer("n_components", self.n_components, 1, _MAX_COUNT)
        recall = check_recall(self.recall)
        rng = check.random_generator(self.random_state)
        n_threads = check.check_jobs(self.n_jobs)
        rows, places = self._keep_rows(X, check_metric(self.metric, self.metric_kwds), n_threads)
        n = rows.shape[0]
        require_memory(n * (_BYTES_PER_EDGE * min(k, n) + 64 * d), "UMAP", "Lower n_neighbors or n_components.")
        start = self._start((len(places), d), rng)
        with progress_bar("UMAP", bool(self.verbose)) as progress:
            graph = fuzzy_graph(*nearest_neighbours(self._metric, rows, k, recall=recall, rng=rng, n_threads=n_threads))
            positions = embed(
                graph, d, settings, start=start, points=self._points, rng=rng, n_threads=n_threads, progress=progress
            )
        self.embedding_ = positions.take(places, axis=0)
        self._n_features_out = d
        self._seed = int(rng.integers(2**32))
        return self

    def _settings(self) -> Settings:
        spread = check.check_between("spread", self.spread, 1 / _MAX_FACTOR, _MAX_FACTOR)
        if (self.a is None) != (self.b is None):
            raise ValueError(f"Give both a and b, or neither, got a={self.a!r} and b={self.b!r}.")
        return Settings(
            min_dist=check.check_between("min_dist, which cannot pass spread,", self.min_dist, 0, spread),
            spread=spread,
            n_epochs=None if self.n_epochs is None else check.check_integer("n_epochs", self.n_epochs, 0, _MAX_COUNT),
            learning_rate=check.check_between("learning_rate", self.learning_rate, 0, _MAX_FACTOR),
            repulsion_strength=check.check_between("repulsion_strength", self.repulsion_strength, 0, _MAX_FACTOR),
            negative_sample_rate=check.check_integer("negative_sample_rate", self.negative_sample_rate, 0, 1000),
            a=None if self.a is None else check.check_between("a", self.a, 1 / _MAX_FACTOR, _MAX_FACTOR),
            b=None if self.b is None else check.check_between("b", self.b, 0.01, 10),
        )

    def _start(self, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray | None:
        """The first positions of the distinct rows, or None for a spectral start."""
        firsts = self._firsts
        if not isinstance(self.init, str):
            given = np.asarray(self.init, np.float64)
            if given.shape != shape or not (np.abs(given) <= _MAX_FACTOR).all():
                raise ValueError(f"init must have the shape {shape}, and finite values of at most {_MAX_FACTOR:g}.")
            jitter = rng.standard_normal((len(firsts), shape[1])) * 1e-5  # rows that coincide would never part
            return given[firsts] + jitter
        init = check.check_choice("init, unless it is an array,", self.init, ("auto", "spectral", "pca", "random"))
        if init == "random":
            return START_SIDE * rng.random((len(firsts), shape[1]))
        if init != "pca":
            return None
        if self._points is None:
            raise ValueError("init='pca' needs rows, which metric='precomputed' does not have.")
        return START_SIDE * in_unit_box(principal_scores(self._points, shape[1], rng), rng)

    @all_or_nothing
    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Call `fit`, and return a copy of `embedding_`."""
        return self.fit(X, y, **fit_params).embedding_.copy()

    def transform(self, X: Any) -> np.ndarray:
        """Place new rows among the fitted ones, which stay. New rows neither pull nor push each other.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
            With metric="precomputed", their distances to the fitted rows.

        Returns
        -------
        ndarray of shape (n_rows, n_components)
            A row that was fitted gets its place in `embedding_`.
        """
        self._check_before_use()
        n_threads = check.check_jobs(self.n_jobs)
        distances, indices = self._neighbours_of(X, check.check_integer("n_neighbors", self.n_neighbors, 2), n_threads)
        forces = self._settings().forces(len(self._firsts))
        return place(distances, indices, self.embedding_[self._firsts], forces, self._seed, n_threads)

    def _check_state(self) -> None:
        require("embedding_", is_array(self.embedding_, "f", None, self._n_features_out))
        require("_seed", is_count(self._seed, 0))
        super()._check_state()

    def _check_contents(self) -> None:
        require("embedding_", is_finite_array(self.embedding_, None, None))
        super()._check_contents()

    def __sklearn_tags__(self) -> Any:
        tags = set_input_tags(super().__sklearn_tags__(), self.metric)
        tags.input_tags.sparse = self.metric not in ("gower", "precomputed")
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
