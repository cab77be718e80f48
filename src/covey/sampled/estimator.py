"""The SampledClustering estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin, MetaEstimatorMixin, clone

from covey.backends.inputs import open_backend
from covey.backends.interface import Backend, Block
from covey.backends.local import MemoryBackend
from covey.core import validation as check
from covey.core.base import CheckedEstimator, all_or_nothing, require
from covey.core.sampling import uniform_rows
from covey.kmeans.estimator import KMeans


def _block_labels(block: Block, estimator: Any) -> np.ndarray:
    return np.asarray(estimator.predict(block.X), np.int32)


class SampledClustering(MetaEstimatorMixin, ClusterMixin, CheckedEstimator):
    """Fits a clusterer on a random sample, and labels all rows with its `predict`, a block at a time.

    So any method takes files larger than memory and Dask collections. Settings that count rows, such as
    `min_cluster_size`, count the sample's.

    Parameters
    ----------
    estimator : clusterer or None, default=None
        It is cloned. None means `KMeans`.
    sample_size : int, default=50_000
        About how many rows it is fitted on.
    random_state : int, Generator, RandomState or None, default=0
        Draws the sample, and seeds an estimator that has no seed.
    n_jobs : int or None, default=None
        Blocks that are read at once. None means one for every usable core.

    Attributes
    ----------
    estimator_ : clusterer
        Fitted on the sample.
    labels_ : ndarray of shape (n_rows,)
        What `predict` gives: a lazy array for Dask input.

    Examples
    --------
    >>> import covey
    >>> from sklearn.datasets import make_moons
    >>> X = make_moons(20_000, noise=0.05, random_state=0)[0]
    >>> model = covey.SampledClustering(covey.Genie(2), sample_size=1000).fit(X)
    >>> len(model.estimator_.labels_), len(model.labels_)
    (1000, 20000)
    """

    _fitted_attribute = "estimator_"

    def __init__(
        self, estimator: Any = None, *, sample_size: int = 50_000, random_state: Any = 0, n_jobs: int | None = None
    ) -> None:
        self.estimator = estimator
        self.sample_size = sample_size
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit on a sample, and label all rows.

        Parameters
        ----------
        X : array-like, data frame, sparse matrix, path or Dask collection of shape (n_rows, n_features)
            Numbers with none missing. For other tables, use `Segmenter`.
        y : ignored
        """
        size = check.check_integer("sample_size", self.sample_size, 1)
        rng = check.random_generator(self.random_state)
        estimator = self._unfitted(int(rng.integers(2**31)))
        with open_backend(self, X, reset=True) as rows:
            if isinstance(rows, MemoryBackend):
                self.estimator_ = estimator.fit(rows.X[uniform_rows(rows.shape[0], size, rng)])
            else:
                self.estimator_ = estimator.fit(rows.sample(size, rng).X)
            self.labels_ = self._label(rows)
        return self

    def _unfitted(self, seed: int) -> Any:
        estimator = KMeans() if self.estimator is None else self.estimator
        if not (hasattr(estimator, "predict") and hasattr(estimator, "get_params")):
            raise ValueError(f"estimator must be a clusterer with a predict method, got {estimator!r}.")
        settings = estimator.get_params(deep=False)
        if "precomputed" in (str(settings.get(name)) for name in ("metric", "affinity")):
            raise ValueError("Precomputed distances cannot be sampled by rows. Give the rows and a metric.")
        if {"size_min", "size_max"} <= set(settings):
            raise ValueError("Limits on sizes would hold only on the sample. Use `covey fit` with its limits.")
        needs_seed = settings.get("random_state", 0) is None
        return clone(estimator).set_params(**{"random_state": seed} if needs_seed else {})

    def predict(self, X: Any) -> np.ndarray:
        """Return the estimator's label for each row: a lazy array for Dask input."""
        self._check_fitted()
        with open_backend(self, X, reset=False) as rows:
            return self._label(rows)

    def _label(self, rows: Backend) -> Any:
        return rows.map_blocks(_block_labels, self.estimator_, dtype=np.int32)

    def _check_state(self) -> None:
        require("estimator_", hasattr(self.estimator_, "predict"))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.estimator is None or self.estimator.__sklearn_tags__().input_tags.sparse
        return tags
