"""The sample of an array that is judged: without far outliers, and on its main axes if it is sparse and wide."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import randomized_svd

from covey.auto.contest import MIN_ROWS, Contest
from covey.auto.copies import spare_copies
from covey.auto.labelling import prototypes_for
from covey.auto.pool import Entry
from covey.auto.spaces import MAX_FEATURES, View, judged_rows, views_of
from covey.centres.prototypes import Prototypes, fit_prototypes
from covey.core.rows import Matrix, largest_magnitude
from covey.core.sampling import uniform_rows
from covey.kmeans.estimator import KMeans

_SORTED_ROWS = 50_000
_FENCE_ROWS = 1500
_FENCE_CELLS = 500_000
FAR = 10.0
"""A row is noise past this many times the distance that holds 98% of the rows."""


class Fence(NamedTuple):
    """An ellipsoid along the axes, outside which rows are noise."""

    centre: np.ndarray
    scales: np.ndarray

    def excludes(self, X: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            offsets = (X - self.centre) * self.scales
            return np.einsum("ij,ij->i", offsets, offsets) > 1


def fit_fence(X: np.ndarray) -> Fence:
    """A column that seldom varies is measured by the others' spread."""
    offsets = X - np.median(X, axis=0)
    spreads = np.quantile(np.abs(offsets), 0.98, axis=0, method="lower")
    if len(X) < MIN_ROWS or not spreads.any():
        return Fence(np.zeros(X.shape[1]), np.zeros(X.shape[1]))
    spreads = np.where(spreads > 0, spreads, np.abs(offsets).max(axis=0) + spreads.max())
    spreads = np.maximum(spreads, np.median(spreads) if X.shape[1] > MAX_FEATURES else 0)
    with np.errstate(over="ignore"):
        distances = np.linalg.norm(offsets / spreads, axis=1)
    usual = np.quantile(distances, 0.98, method="lower")
    return Fence(X[distances <= usual].mean(axis=0), 1 / (spreads * FAR * usual))


class ArraySample:
    def __init__(self, X: Matrix, rng: np.random.Generator, n_clusters: int) -> None:
        largest_magnitude(X)
        n, d = X.shape
        size = max(judged_rows(d), 20 * n_clusters)
        places = uniform_rows(n, max(_SORTED_ROWS, size), rng)
        # The order depends on the rows' contents and not on their places, so that sorting the input changes nothing.
        keys = np.sin(np.arange(1, d + 1)).astype(X.dtype)
        keys = (X @ keys if len(places) == n else X[places] @ keys).astype(np.float32)
        self.places = places[rng.permutation(np.argsort(keys, kind="stable"))[:size]]
        rows = X[self.places].astype(np.float64)
        self.fence = None
        self._basis = None
        if sp.issparse(rows) and d > 2 * MAX_FEATURES:
            self._basis = randomized_svd(rows, min(2 * MAX_FEATURES, len(self.places)), random_state=0)[2].T
        else:
            rows = rows.toarray() if sp.issparse(rows) else rows
            is_first = ~spare_copies(rows)
            self.places = self.places[is_first]
            rows = rows[is_first]
            fence = fit_fence(rows[: max(_FENCE_ROWS, _FENCE_CELLS // d)])
            if np.count_nonzero(is_kept := ~fence.excludes(rows)) >= n_clusters:
                self.fence = fence
                self.places = self.places[is_kept]
                rows = rows[is_kept]
        self.rows = rows
        self._features = rows if self._basis is None else rows @ self._basis

    @cached_property
    def views(self) -> list[View]:
        return views_of(self._features)

    def contest(self, n_threads: int) -> Contest | None:
        """None if the rows are too few or too alike."""
        if len(self._features) < MIN_ROWS or not np.ptp(self._features, axis=0).any():
            return None
        return Contest(self.views, n_threads)

    def prototypes(self, entry: Entry, n_threads: int) -> Prototypes:
        return self._finished(prototypes_for(self.views[entry.view], entry.labels, n_threads), n_threads)

    def kmeans(self, k: int, n_threads: int) -> Prototypes:
        """For when there is no contest, or no candidate has k clusters."""
        X = self._features
        k = min(k, len(np.unique(X, axis=0))) if k > 1 else k
        if k == 1:
            return Prototypes(
                np.zeros((1, 1)), np.zeros(1, np.int32), np.full(1, np.inf), np.zeros((self.rows.shape[1], 1))
            )
        model = KMeans(k, random_state=0, n_jobs=n_threads).fit(X)
        prototypes = fit_prototypes(X, model.labels_, None, False, n_threads)
        if len(np.unique(prototypes.predict(X, n_threads))) < k:  # Only a lone row's own place can set it apart.
            prototypes = Prototypes(model.cluster_centers_, np.arange(k), np.full(k, np.inf))
        return self._finished(prototypes._replace(matrix=np.eye(X.shape[1])), n_threads)

    def _finished(self, prototypes: Prototypes, n_threads: int) -> Prototypes:
        """For the input's own columns, with the clusters that get rows numbered from the largest."""
        sizes = np.bincount(prototypes.predict(self._features, n_threads), minlength=prototypes.labels.max() + 1)
        prototypes = prototypes.only(sizes[prototypes.labels] > 0)
        numbers = np.argsort(-sizes, kind="stable").argsort().astype(np.int32)
        matrix = prototypes.matrix if self._basis is None else self._basis @ prototypes.matrix
        return prototypes._replace(labels=numbers[prototypes.labels], matrix=matrix)
