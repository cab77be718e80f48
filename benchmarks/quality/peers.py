"""What a careful expert would run. Each takes rows and k, which those that choose it ignore."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from sklearn.cluster import HDBSCAN, KMeans, SpectralClustering
from sklearn.metrics import silhouette_score
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import scale

from benchmarks.harness import peer

Method = Callable[[Any, int], np.ndarray]
_KS = range(2, 11)


def kmeans(X: np.ndarray, k: int) -> np.ndarray:
    return KMeans(k, n_init=10, random_state=0).fit_predict(X)


def hdbscan(X: np.ndarray, k: int) -> np.ndarray:
    return HDBSCAN(15, copy=True).fit_predict(X)


def spectral(X: np.ndarray, k: int) -> np.ndarray:
    return SpectralClustering(k, affinity="nearest_neighbors", random_state=0).fit_predict(X)


def genie(X: np.ndarray, k: int) -> np.ndarray:
    return peer("genieclust").Genie(k).fit_predict(X)


def umap_then(method: Method) -> Method:
    """With no seed, which would hold umap-learn to one thread."""
    return lambda X, k: method(peer("umap").UMAP(n_components=5, min_dist=0.0).fit_transform(X), k)


def prepared(table: pl.DataFrame) -> np.ndarray:
    """Standardised numbers with medians in their gaps, and indicators of the categories."""
    numbers = table.select(pl.selectors.numeric().cast(float)).select(pl.all().fill_null(pl.all().median()))
    indicators = [each.to_dummies().to_numpy() for each in table.select(~pl.selectors.numeric())]
    return np.hstack([scale(numbers.to_numpy()), *indicators])


def kmeans_by_silhouette(table: pl.DataFrame, k: int) -> np.ndarray:
    X = prepared(table)
    return max((kmeans(X, count) for count in _KS), key=lambda labels: silhouette_score(X, labels))


def mixture_by_bic(table: pl.DataFrame, k: int) -> np.ndarray:
    X = prepared(table)
    kinds = "full", "tied", "diag"
    fits = (GaussianMixture(count, covariance_type=kind, random_state=0).fit(X) for count in _KS for kind in kinds)
    return min(fits, key=lambda each: each.bic(X)).predict(X)


def tied_mixture(table: pl.DataFrame, k: int) -> np.ndarray:
    return GaussianMixture(k, covariance_type="tied", n_init=5, random_state=0).fit_predict(prepared(table))
