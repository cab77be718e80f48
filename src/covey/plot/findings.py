"""A fitted model with its rows, in the one form that the plots and the report read."""

import math
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted

from covey.backends.inputs import is_dask_frame
from covey.evaluation.partition import Partition, cluster_sizes
from covey.forks import require_polars
from covey.methods import Method, find_method, method_of
from covey.segments.explanation import Segment, explain
from covey.segments.logs import as_customers
from covey.segments.segmenter import Segmenter
from covey.segments.space import Sample, Space
from covey.tables.columns.preparation import Preparation, fit_preparation
from covey.tables.columns.roles import infer_roles
from covey.tables.frames import as_frame, parse_text, shuffled_rows
from covey.tables.io.formats import place_names

SAMPLE_ROWS = 3000
N_OUTLIERS_SHOWN = 10
MAX_RAW_SEGMENTS = 40
MAX_RAW_COLUMNS = 20
"""How many of a bare estimator's clusters are explained, and by how many columns."""


class Findings(NamedTuple):
    model: Any
    """A Segmenter, or a bare estimator that clustered the rows as given."""
    method: Method
    data: pl.DataFrame | np.ndarray
    labels: np.ndarray
    """Every row's segment, or -1."""
    outliers: np.ndarray
    """The rows that are unlike any segment, the farthest first."""
    segments: tuple[Segment, ...]
    preparation: Preparation
    """It reads only columns whose values may be shown: no identifier and no free text."""
    places: np.ndarray
    """The rows that stand for the rest in pictures."""
    features: np.ndarray
    """Those rows, in the space in which they were clustered."""
    feature_names: list[str]

    @property
    def is_raw(self) -> bool:
        return not isinstance(self.model, Segmenter)

    def read(self, places: np.ndarray) -> np.ndarray:
        return self.preparation.read(as_frame(self.data[places]))


def findings_of(model: Any, X: Any, explained: bool = True) -> Findings:
    """`model` is a Segmenter or a clusterer, and `X` the rows that it was fitted on.

    Unless `explained`, a bare estimator gets no `segments`, which take the longest.
    """
    check_is_fitted(model)
    if hasattr(X, "toarray"):
        raise ValueError("Plots and reports need dense rows with named columns, not a sparse matrix.")
    require_polars()
    if isinstance(model, Segmenter) and is_dask_frame(X):
        from covey.segments.lazy import sample_of

        X = sample_of(X)
    data = X if isinstance(X, np.ndarray) and X.ndim == 2 else as_frame(X)
    if isinstance(model, Segmenter):
        return _of_segmenter(*as_customers(model, data))
    labels = np.asarray(model.labels_ if hasattr(model, "labels_") else model.predict(X))
    _check_length(len(labels), data)
    return _of_estimator(model, data, labels, explained)


def _check_length(n_fitted: int, data: pl.DataFrame | np.ndarray) -> None:
    if n_fitted != len(data):
        raise ValueError(f"The model was fitted on {n_fitted:,} rows, not these {len(data):,}; give it the same rows.")


def _of_segmenter(model: Segmenter, data: pl.DataFrame | np.ndarray) -> Findings:
    _check_length(round(model.segments_[0].size / model.segments_[0].share), data)
    if hasattr(model, "distances_"):
        labels = model.labels_
        distances = model.distances_
        outliers = model.outliers_
    else:  # A saved model keeps no result for each row.
        assigned = model.assign(data, accept_changes=True)
        labels, distances, outliers = (assigned[name].to_numpy() for name in ("cluster", "distance", "outlier"))
    flagged = np.flatnonzero(outliers)
    flagged = flagged[np.argsort(-distances[flagged], kind="stable")]
    places = np.union1d(_pictured_rows(labels), flagged[:N_OUTLIERS_SHOWN])
    space = model.space_
    sample = as_frame(data[places])
    features = space.rows_of(sample).features
    centres = model.centres_[(labels[places, None] == model.numbering_).argmax(axis=1)]
    if np.mean(np.abs(np.linalg.norm(features - centres, axis=1) - distances[places]) > 0.01) > 0.1:
        raise ValueError("These are not the rows that the model was fitted on, or they are in another order.")
    method = find_method(model._method)
    names = _feature_names(space, features.shape[1])
    return Findings(model, method, data, labels, flagged, model.segments_, space.preparation, places, features, names)


def _pictured_rows(labels: np.ndarray) -> np.ndarray:
    if len(labels) <= 1.2 * SAMPLE_ROWS:
        return np.arange(len(labels))
    places = np.random.default_rng(0).choice(len(labels), SAMPLE_ROWS, replace=False)
    missed = np.setdiff1d(np.append(np.flatnonzero(cluster_sizes(labels)), labels.min()), labels[places])
    small = np.flatnonzero(np.isin(labels, missed)) if len(missed) else missed
    return np.union1d(places, small[np.unique(labels[small], return_index=True)[1][:SAMPLE_ROWS]])


def _feature_names(space: Space, n_features: int) -> list[str]:
    names = space.preparation.feature_names
    return names + [f"text axis {place + 1}" for place in range(n_features - len(names))]


def _of_estimator(model: Any, data: pl.DataFrame | np.ndarray, labels: np.ndarray, explained: bool) -> Findings:
    """Explain a bare estimator's largest clusters as Segmenter would, but for their stability."""
    places = _pictured_rows(labels)
    sample = as_frame(data[places])
    method = method_of(model)
    if method.takes == "numbers":
        names = sample.columns
        features = parse_text(sample, force=True).cast(pl.Float64).to_numpy()
        sample = sample[:, _most_telling(features, labels[places])]
    preparation = fit_preparation(sample, infer_roles(sample, {}))
    space = Space(preparation)
    if method.takes != "numbers":
        features = space.rows_of(sample).features
        names = _feature_names(space, 0)
        if not names:  # Every column is constant or private.
            features = np.zeros((len(places), 1))
            names = ["no column can be shown"]
    elif getattr(model, "metric", None) == "cosine":
        features = normalize(features)

    segments: tuple[Segment, ...] = ()
    if explained and len(preparation.owners) and (largest := largest_labels(labels, MAX_RAW_SEGMENTS)):
        rows = space.rows_of(sample)
        distances = np.linalg.norm(rows.features - own_means(rows.features, labels[places]), axis=1)
        order = shuffled_rows(rows.values, np.random.default_rng(0))
        shown = Sample(sample[order], places[order], rows.take(order), len(order))
        segments = explain(space, shown, labels, distances[order], dict.fromkeys(largest, math.nan))
    noise = np.flatnonzero(labels < 0)
    return Findings(model, method, data, labels, noise, segments, preparation, places, features, names)


def largest_labels(labels: np.ndarray, most: int) -> list[int]:
    """The commonest first, without noise."""
    sizes = cluster_sizes(labels)
    return np.argsort(-sizes, kind="stable")[: min(most, np.count_nonzero(sizes))].tolist()


def own_means(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each row, the mean of the rows with its label."""
    partition = Partition(labels)
    return partition.means(features)[partition.labels]


def _most_telling(features: np.ndarray, labels: np.ndarray) -> list[int]:
    """The places of the columns that differ most between the clusters, for their spread."""
    scaled = features / np.maximum(np.abs(features).max(axis=0), 1e-300)
    shares = own_means(scaled, labels).var(axis=0) / np.maximum(scaled.var(axis=0), 1e-24)
    return sorted(np.argsort(-shares, kind="stable")[:MAX_RAW_COLUMNS].tolist())


def names_of_columns(data: pl.DataFrame | np.ndarray) -> list[str]:
    return place_names(data.shape[1]) if isinstance(data, np.ndarray) else data.columns
