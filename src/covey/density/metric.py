"""The `metric` of the density methods: from checked input to the region that answers their questions."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import squareform
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.metrics import pairwise_distances
from sklearn.utils.validation import validate_data

from covey.core import validation as check
from covey.core.base import CheckedEstimator, is_array, require
from covey.core.predict_cache import kept
from covey.core.rows import FLOATS, largest_magnitude, read_only, stored_values
from covey.density.graph import GraphRegion
from covey.density.measured import MeasuredRegion
from covey.density.normed import ARC, HALF_SQUARE, PLAIN, SQUARE, NormedRegion
from covey.density.region import Labeller, Region
from covey.distances.metric_params import check_options, settled_options
from covey.distances.metrics import (
    ALIASES,
    BOOLEAN_METRICS,
    METRICS,
    WHITENED_METRICS,
    FittedMetric,
    InfiniteDistanceError,
    check_distances_to_fitted,
    check_graph,
    check_precomputed,
    fit_metric,
    prepare_rows,
)
from covey.distances.pairs import checked_distances, sparse_distances

_NORMED = {
    **{name: (name, PLAIN) for name in ("euclidean", "manhattan", "chebyshev")},
    **dict.fromkeys(("cosine", "pearson"), ("euclidean", HALF_SQUARE)),
    "sqeuclidean": ("euclidean", SQUARE),
    "haversine": ("euclidean", ARC),
}
_POWERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
_ALIASES = ALIASES | {"minkowski": "minkowski", "p": "minkowski", "matching": "matching"}
_KNOWN_METRICS = (*METRICS, *WHITENED_METRICS, "haversine", "minkowski", "nan_euclidean", "matching")
_SPARSE_METRICS = ("euclidean", "manhattan", "cosine")
_MOST_FEATURES_MADE_DENSE, _MOST_CELLS_MADE_DENSE = 128, 2**22


class Ruler(NamedTuple):
    """How rows are measured. It can be saved, unless it holds a function."""

    name: str | Callable[..., Any]
    settings: dict[str, Any]
    is_sparse: bool = False
    gower: FittedMetric | None = None

    @property
    def is_precomputed(self) -> bool:
        return self.name == "precomputed"

    @property
    def is_normed(self) -> bool:
        return isinstance(self.name, str) and self.name in _NORMED and not (self.settings or self.is_sparse)

    @property
    def takes_missing_values(self) -> bool:
        return self.name in ("precomputed", "gower", "nan_euclidean")

    def measure(self, these: Any, those: Any) -> np.ndarray:
        """See `density.measured.Measure`."""
        if self.gower is not None:
            return self.gower.metric.between(these, these if those is None else those)
        name = "correlation" if self.name == "pearson" else self.name
        dtype = bool if name in BOOLEAN_METRICS else np.float64
        these, those = (None if rows is None else rows.astype(dtype, copy=False) for rows in (these, those))
        if self.is_sparse and name in ("euclidean", "cosine") and not self.settings:
            return checked_distances(sparse_distances(these, these if those is None else those, name == "cosine"))
        return checked_distances(pairwise_distances(these, those, metric=name, **self.settings))

    def embedded(self, X: Any) -> Any:
        """The rows as the region takes them."""
        if self.is_normed and self.name in ("cosine", "pearson"):
            return fit_metric(BaseEstimator(), X.astype(np.float64, copy=False), self.name)[1]
        return _on_the_sphere(X) if self.is_normed and self.name == "haversine" else X

    def region(self, X: Any, n_threads: int, directly: bool = False) -> Region:
        """`directly` measures every pair by the metric itself, and never by a norm that stands in for it."""
        if self.is_precomputed:
            return GraphRegion(X, None) if sp.issparse(X) else MeasuredRegion(X, None, n_threads)
        if self.is_normed and not (directly and _NORMED[str(self.name)][1] is not PLAIN):
            return NormedRegion(self.embedded(X), *_NORMED[str(self.name)], n_threads)
        return MeasuredRegion(X, self.measure, 1 if callable(self.name) else n_threads)


def _on_the_sphere(X: np.ndarray) -> np.ndarray:
    if X.shape[1] != 2:
        raise ValueError(f"metric='haversine' takes latitude and longitude, but X has {X.shape[1]} feature(s).")
    if largest_magnitude(X) > 2.001 * math.pi:
        raise ValueError(
            f"metric='haversine' takes radians, but X holds {largest_magnitude(X):.4g}. For degrees, use np.radians(X)."
        )
    latitudes, longitudes = X.T.astype(np.float64)
    return np.c_[np.cos(latitudes) * np.cos(longitudes), np.cos(latitudes) * np.sin(longitudes), np.sin(latitudes)]


def _check_matrix(estimator: Any, X: Any, n_threads: int) -> np.ndarray:
    """As `check_precomputed`, but infinity stands for rows that are never neighbours."""
    try:
        return check_precomputed(estimator, X, n_threads)
    except InfiniteDistanceError:
        X = squareform(X, checks=False) if np.ndim(X) == 1 else X
        D = np.asarray(X, np.float64)
        farthest = 2 * D.max(initial=1, where=np.isfinite(D))
        capped = check_precomputed(None, np.minimum(D, farthest), n_threads)
        validate_data(estimator, X, skip_check_array=True)
        return read_only(np.where(capped == farthest, np.inf, capped))


class DensityClusterer(ClusterMixin, CheckedEstimator):
    """Takes `metric`, `metric_params` and scikit-learn's `algorithm` and `leaf_size`, which change nothing."""

    _fitted_attribute = "labels_"
    metric: Any
    metric_params: Mapping[str, Any] | None
    algorithm: str
    leaf_size: int
    n_jobs: int | None
    labels_: np.ndarray
    _ruler: Ruler

    def _named_ruler(self, power: float | None) -> Ruler:
        check.check_choice("algorithm", self.algorithm, ("auto", "ball_tree", "kd_tree", "brute"))
        check.check_integer("leaf_size", self.leaf_size, 1)
        if not isinstance(self.metric_params, Mapping | None):
            raise ValueError(f"metric_params must be a dict or None, got {self.metric_params!r}.")
        name, settings = self.metric, dict(self.metric_params or {})
        if isinstance(name, str) and name == "pyfunc" and callable(settings.get("func")):
            name = settings.pop("func")
        if not callable(name):
            name = _ALIASES.get(name, name) if isinstance(name, str) else name
            check.check_choice("metric, unless it is a function of two rows,", name, _KNOWN_METRICS)
        if name == "minkowski":
            power = settings.setdefault("p", 2 if power is None else power)
            if power != math.inf:
                check.check_number("p", power)
            if power in _POWERS and len(settings) == 1:
                return Ruler(_POWERS[power], {})
        return Ruler(name, settings)

    def _fit_ruler(self, X: Any, n_threads: int, power: float | None = None) -> tuple[Ruler, Any]:
        """Check the rows and set the features. Values that are not finite are the caller's to find."""
        ruler = self._named_ruler(power)
        if ruler.is_precomputed:
            return ruler, check_graph(self, X, True) if sp.issparse(X) else _check_matrix(self, X, n_threads)
        if ruler.name == "gower":
            fitted, X = fit_metric(self, X, "gower", ruler.settings.get("categorical"))
            return ruler._replace(gower=fitted), X
        X = check.check_rows(self, X, reset=True)
        is_large = X.shape[1] > _MOST_FEATURES_MADE_DENSE and X.shape[0] * X.shape[1] > _MOST_CELLS_MADE_DENSE
        if sp.issparse(X) and is_large and ruler.name not in _SPARSE_METRICS:
            raise ValueError(f"Sparse rows this large need metric to be one of {', '.join(_SPARSE_METRICS)}.")
        if sp.issparse(X) and not is_large:
            X = X.toarray()
        return Ruler(ruler.name, settled_options(ruler.name, ruler.settings, X), sp.issparse(X)), X

    def _check_points(self, attribute: str, n_rows: int) -> None:
        """The part of `_check_state` about the ruler and the rows that the model keeps."""
        ruler, points, d = self._ruler, getattr(self, attribute), self.n_features_in_
        require("labels_", is_array(self.labels_, "i", None))
        require("_ruler", isinstance(ruler, Ruler) and (callable(ruler.name) or ruler.name in _KNOWN_METRICS))
        require("_ruler", isinstance(ruler.settings, dict) and isinstance(ruler.is_sparse, bool))
        require("_ruler", (ruler.name == "gower") == (ruler.gower is not None))
        if ruler.is_precomputed:
            require("labels_", len(self.labels_) == d)
        elif ruler.is_sparse:
            require(attribute, sp.issparse(points) and points.shape == (n_rows, d) and points.dtype in FLOATS)
        else:
            width = d if ruler.gower is None else ruler.gower.checked_width(d)
            require(attribute, is_array(points, "f", n_rows, width))

    def _check_values(self, attribute: str) -> None:
        """The same part of `_check_contents`."""
        ruler, points = self._ruler, getattr(self, attribute)
        if ruler.is_sparse:
            check.checked_sparse(points)
        if not ruler.takes_missing_values:
            require(attribute, np.isfinite(stored_values(points)).all())
        if ruler.settings and not (ruler.is_precomputed or ruler.gower):
            check_options(ruler.name, ruler.settings, self.n_features_in_)

    def _new_rows(self, X: Any) -> Any:
        if self._ruler.is_precomputed:
            if sp.issparse(X):
                return check_graph(self, X, reset=False)
            return check_distances_to_fitted(self, X, allow_infinity=True)
        if self._ruler.gower is not None:
            return prepare_rows(self, X, self._ruler.gower)
        X = check.check_rows(self, X, reset=False)
        return sp.csr_array(X) if self._ruler.is_sparse else X.toarray() if sp.issparse(X) else X

    def _region_of_fitted(self, rows: np.ndarray, points: Any, queries: Any) -> Region:
        """Some of the fitted rows, to measure new ones against: by their numbers if the distances are precomputed."""
        if self._ruler.is_precomputed:
            return (GraphRegion if sp.issparse(queries) else MeasuredRegion)(queries, None, rows=rows)
        return self._ruler.region(points, check.check_jobs(self.n_jobs))

    def _labeller(self, build: Callable[[], Labeller], *sources: Any) -> Labeller:
        def checked() -> Labeller:
            self._check_fitted(thoroughly=True)
            return build()

        return (
            checked()
            if self._ruler.is_precomputed
            else kept(self, checked, self.labels_, self._ruler, self.n_jobs, *sources)
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.metric != "gower"
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags
