"""`AutoCluster`: its parameters, its sample, and what it keeps."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning

from covey.auto.arrays import ArraySample, Fence
from covey.auto.candidates import MAX_K
from covey.auto.contest import Candidate, Contest, Rated
from covey.auto.wording import reasons
from covey.backends.inputs import open_backend
from covey.backends.interface import Backend, Block
from covey.backends.local import MemoryBackend
from covey.centres.prototypes import Prototypes
from covey.core import validation as check
from covey.core.base import CheckedEstimator, all_or_nothing, are_within, is_array, is_finite_array, require
from covey.core.messages import progress_bar, warn
from covey.core.rows import largest_magnitude
from covey.jit.blas import one_blas_thread

_CHUNK_CELLS = 2**20
_DRAWN_ROWS = 20_000  # from files and from Dask


def _block_labels(block: Block, prototypes: Prototypes, fence: Fence | None) -> np.ndarray:
    largest_magnitude(block.X)
    labels = np.empty(block.X.shape[0], np.int32)
    step = max(_CHUNK_CELLS // block.X.shape[1], 1000)
    for start in range(0, len(labels), step):
        rows = block.X[start : start + step].astype(np.float64, copy=False)
        found = prototypes.predict(rows, block.n_threads)
        if fence is not None:
            found[fence.excludes(rows.toarray() if sp.issparse(rows) else rows)] = -1
        labels[start : start + step] = found
    return labels


class AutoCluster(ClusterMixin, CheckedEstimator):
    """Finds the groups in rows of numbers, and chooses the space, the method and the number of clusters itself.

    Nine families of methods cluster a sample of up to 6,000 rows: as given, scaled, whitened and by direction, directly
    and through their neighbour graph. A judge ranks the answers. Prototypes of the best one then label every row.

    Parameters
    ----------
    n_clusters : int, "auto" or None, default=None
        None or "auto" finds up to 200, and one if there are no groups. A number gives the best answer that has it.
    random_state : int, Generator, RandomState or None, default=0
        Draws the sample.
    n_jobs : int or None, default=None
        Threads. None means every usable core. It never changes the result.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        What `predict` gives. Cluster 0 is the largest in the sample, and -1 is a row far from all the rest.
    n_clusters_ : int
    method_ : str
        The family that won, such as "k-means" or "Leiden".
    space_ : str
        "as given", "scaled", "whitened" or "cosine".
    is_clear_ : bool
        Whether the clusters are natural groups: likely to be the true ones, and found again on part of the rows.
    verdict_ : str
        What was chosen and why, in plain sentences.
    candidates_ : tuple of Candidate
        The winner, the runners-up and any failures, each with its `method`, `space`, `k`, `score` and `failure`.
    levels_ : dict of str to int
        The number of clusters at the "coarser" and the "finer" level, where there is one. See `predict`.

    Examples
    --------
    >>> import covey
    >>> from sklearn.datasets import make_moons
    >>> model = covey.AutoCluster().fit(make_moons(400, noise=0.05, random_state=0)[0])
    >>> model.n_clusters_, model.is_clear_
    (2, True)
    """

    _fitted_attribute = "n_clusters_"

    def __init__(
        self, n_clusters: int | str | None = None, *, random_state: Any = 0, n_jobs: int | None = None, verbose: int = 0
    ) -> None:
        self.n_clusters = n_clusters
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose a clustering, and label the rows.

        Parameters
        ----------
        X : array-like, data frame, sparse matrix, path or Dask collection of shape (n_rows, n_features)
            Numbers with none missing. For other tables, use `Segmenter`. Large files are read a chunk at a time, and
            Dask's labels are lazy.
        y : ignored

        Returns
        -------
        self
        """
        asked = "auto" if self.n_clusters is None else self.n_clusters
        k = check.check_auto_or(check.check_integer, "n_clusters", asked, 1)
        if k is not None and k > MAX_K:
            raise ValueError(f"n_clusters={k} is more than the {MAX_K} that can be judged; use KMeans or Leiden.")
        rng = check.random_generator(self.random_state)
        with open_backend(self, X, reset=True) as rows, progress_bar("Choosing", bool(self.verbose)) as progress:
            if k is not None and k > rows.shape[0]:
                raise ValueError(f"n_samples={rows.shape[0]} should be >= n_clusters={k}: there are too few rows.")
            drawn = rows.X if isinstance(rows, MemoryBackend) else rows.sample(_DRAWN_ROWS, rng).X
            with one_blas_thread():
                sample = ArraySample(drawn, rng, k or 1)
                self._choose(sample, k, rows.n_threads, progress or (lambda share, cost: None))
            self.labels_ = self._label(rows, "chosen")
        if k is not None and self.n_clusters_ < k:
            warn(f"Only {self.n_clusters_} distinct clusters were found, not n_clusters={k}.", ConvergenceWarning)
        return self

    def _choose(
        self, sample: ArraySample, k: int | None, n_threads: int, report: Callable[[float, float], None]
    ) -> None:
        contest = sample.contest(n_threads)
        report(0.6, math.nan)
        best = contest.rated[0].entry.k if contest and contest.has_groups else 1
        count = k or best
        winner = contest.best_with(count) if contest and count > 1 else None
        report(0.8, math.nan)
        prototypes = sample.prototypes(winner.entry, n_threads) if winner else None
        if prototypes is None or (k and prototypes.labels.max() + 1 < k):
            winner = None
            prototypes = sample.kmeans(count, n_threads)
        self._prototypes = {"chosen": prototypes}
        self.n_clusters_ = int(prototypes.labels.max()) + 1
        self._fence = sample.fence if self.n_clusters_ > 1 else None
        self.method_ = winner.entry.method if winner else "k-means"
        self.space_ = sample.views[winner.entry.view].kind if winner else "as given"
        self.is_clear_ = False
        self.candidates_: tuple[Candidate, ...] = ()
        self.levels_: dict[str, int] = {}
        self.verdict_ = "The rows are too few or too alike to show groups."
        if contest is not None:
            self._explain(sample, contest, winner, n_threads)

    def _explain(self, sample: ArraySample, contest: Contest, winner: Rated | None, n_threads: int) -> None:
        k = self.n_clusters_
        labels = self._prototypes["chosen"].predict(sample.rows, n_threads)
        accuracy = contest.accuracy_of(labels)
        if winner and k > 1:
            self.is_clear_ = contest.is_clear(k, accuracy, contest.stabilities(winner.entry, labels)[labels])
        self.candidates_ = contest.candidates(Candidate(self.method_, self.space_, k, round(accuracy, 3)), labels)
        self.verdict_ = reasons(self.candidates_, self.is_clear_, contest.has_groups)
        for name, entry in contest.levels(labels).items():
            self._prototypes[name] = sample.prototypes(entry, n_threads)
            self.levels_[name] = int(self._prototypes[name].labels.max()) + 1

    def predict(self, X: Any, level: str = "chosen") -> np.ndarray:
        """Label rows by their nearest prototype.

        Parameters
        ----------
        X : array-like, data frame, sparse matrix, path or Dask collection of shape (n_new_rows, n_features)
        level : {"chosen", "coarser", "finer"}, default="chosen"
            The last two must be in `levels_`.

        Returns
        -------
        ndarray of shape (n_new_rows,)
        """
        self._check_fitted()
        check.check_choice("level", level, tuple(self._prototypes))
        with open_backend(self, X, reset=False) as rows:
            return self._label(rows, level)

    def _label(self, rows: Backend, level: str) -> Any:
        return rows.map_blocks(_block_labels, self._prototypes[level], self._fence, dtype=np.int32)

    def _check_state(self) -> None:
        d = self.n_features_in_
        for points, labels, radii, matrix in self._prototypes.values():
            require("prototypes", is_finite_array(matrix, d, None))
            require("prototypes", matrix is not None and is_finite_array(points, None, matrix.shape[1]))
            require("prototypes", is_array(labels, "i", len(points)) and are_within(labels, 0, len(points)))
            require("prototypes", is_array(radii, "f", len(points)))
        require("prototypes", "chosen" in self._prototypes)
        require("fence", self._fence is None or all(is_finite_array(each, d) for each in self._fence))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
