"""`Metric`, and `check_metric`, which makes one from an estimator's parameters."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances
from sklearn.utils.validation import validate_data

from covey.core import validation as check
from covey.core.base import is_finite_array, is_positive, require
from covey.core.rows import Matrix, has_direction, largest_magnitude, read_only, stored_values, unit_rows
from covey.core.tile import PANEL, TILE
from covey.distances.blocks import fill_dense_block, gower_matrix, safe_scale, sparse_distances
from covey.distances.gower import GowerColumns, fit_gower
from covey.distances.kernels import ROOT_OF_SQUARES, SUM_OF_ABSOLUTES, SUM_OF_SQUARES, mirror_rows
from covey.distances.precomputed import check_distances_to_fitted, check_graph
from covey.jit.machine import round_up
from covey.jit.threads import WORTH_A_THREAD, map_in_threads


class Norm(NamedTuple):
    """A metric as a monotone transform of a norm between its points. A kd-tree can search under such a metric."""

    name: str
    formula: int | None = None  # the tile kernel's, if that gives the metric itself when multiplied by `factor`
    factor: float = 1.0
    to_distance: Callable[[Any], Any] = lambda length: length
    from_distance: Callable[[float], float] = lambda distance: distance


# Between unit vectors, the squared distance is twice 1 - cosine, and the distance is the chord of their arc.
_COSINE = Norm("euclidean", SUM_OF_SQUARES, 0.5, lambda chord: chord**2 / 2, lambda distance: math.sqrt(2 * distance))
_NORMS = {
    "euclidean": Norm("euclidean", ROOT_OF_SQUARES),
    "manhattan": Norm("manhattan", SUM_OF_ABSOLUTES),
    "chebyshev": Norm("chebyshev"),
    "sqeuclidean": Norm("euclidean", SUM_OF_SQUARES, to_distance=np.square, from_distance=math.sqrt),
    "cosine": _COSINE,
    "pearson": _COSINE,
    "haversine": Norm(
        "euclidean",
        to_distance=lambda chord: 2 * np.arcsin(np.minimum(chord / 2, 1)),
        from_distance=lambda arc: 2 * math.sin(arc / 2) if arc < math.pi else math.inf,
    ),
}
_WHITENED = ("seuclidean", "mahalanobis")
_BOOLEAN = ("jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
_FROM_SCIPY = ("minkowski", "canberra", "braycurtis", "hamming", *_BOOLEAN)
_TAKING_NAN = ("gower", "nan_euclidean")
METRICS = (*_NORMS, *_WHITENED, *_FROM_SCIPY, *_TAKING_NAN, "precomputed")
ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
    "correlation": "pearson",
    "matching": "hamming",
    "sokalmichener": "rogerstanimoto",
}
_POWERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
_SPARSE = ("euclidean", "manhattan", "cosine")
_FROM_SCIKIT_LEARN = (*_SPARSE, "haversine", "nan_euclidean")  # where no kernel serves; SciPy measures the others
_BLOCK_HEIGHT = 256
_BLOCK_WORK = 1e7  # Ctrl-C waits for the current block
_MIRRORED_ABOVE = 1.5  # work for a pair, above which copying its mirror image is quicker than measuring it again


class Metric(NamedTuple):
    """A distance between rows, with what it has learned from the fitted ones. It can be saved, unless it is a function.

    Distances are measured between points, which are rows after `embed`. The kernels use direct differences, so
    near-duplicates keep their digits and equal rows are exactly 0 apart. The arithmetic is float32 only where the
    points and the result both are.
    """

    name: str | Callable[..., Any]  # one of METRICS, or a function of two rows
    scale: float = 1.0  # a power of two that keeps the squares of extreme values in range; it cancels in a distance
    params: dict[str, Any] | None = None
    columns: GowerColumns | None = None
    whitening: np.ndarray | None = None  # the mean row, then column factors or a matrix; the name is then "euclidean"
    is_boolean: bool = False  # whether every value but 0 counts as 1
    is_sparse: bool = False

    @property
    def is_precomputed(self) -> bool:
        return self.name == "precomputed"

    @property
    def norm(self) -> Norm | None:
        return None if callable(self.name) or self.params or self.is_sparse else _NORMS.get(self.name)

    @property
    def is_compiled(self) -> bool:
        return self.name == "gower" or (self.norm is not None and self.norm.formula is not None)

    @property
    def has_means(self) -> bool:
        """Whether the mean of some points is a sensible centre for them."""
        return self.norm is not None and self.name in ("euclidean", "cosine", "pearson")

    @property
    def needs_finite_rows(self) -> bool:
        return not self.is_precomputed and self.name not in _TAKING_NAN

    def fit(self, estimator: Any, X: Any, accept_sparse: bool = False) -> tuple["Metric", Matrix]:
        """Check X, set the estimator's features, and return the fitted metric and the rows. Not for "precomputed".

        Rows with NaN or infinity are left for the caller to refuse or skip. The rows may be X itself.
        """
        if self.name == "gower":
            columns, rows = fit_gower(X, (self.params or {}).get("categorical"))
            validate_data(estimator, X, skip_check_array=True)
            return Metric("gower", columns=columns), rows
        X = check.check_rows(estimator, X, reset=True, accept_sparse=accept_sparse)
        if sp.issparse(X) and not (callable(self.name) or self.name in _SPARSE):
            if not is_small_when_dense(X):
                raise ValueError(f"Sparse rows this large need metric to be one of {', '.join(_SPARSE)}.")
            X = X.toarray()
        if self.name in _WHITENED and not self.params:
            return Metric("euclidean", whitening=_fit_whitening(X, self.name)), X
        self._check_params(X.shape[1])
        return self._replace(is_boolean=self.name in _BOOLEAN, is_sparse=sp.issparse(X)), X

    def check_rows(self, estimator: Any, X: Any) -> Matrix:
        """New rows in the form that `fit` returns, or their precomputed distances, which may be sparse or infinite."""
        if self.is_precomputed and sp.issparse(X):
            return check_graph(estimator, X, reset=False)
        if self.is_precomputed:
            return check_distances_to_fitted(estimator, X, allow_infinity=True)
        if self.columns is not None:
            return self.columns.transform(X)
        X = check.check_rows(estimator, X, reset=False)
        return sp.csr_array(X) if self.is_sparse else X.toarray() if sp.issparse(X) else X

    def embed(self, X: Matrix) -> Matrix:
        """Checked rows as points: whitened, on the unit sphere, or unchanged."""
        if self.whitening is not None:
            centred = X - self.whitening[0]
            return centred * self.whitening[1] if len(self.whitening) == 2 else centred @ self.whitening[1:]
        if self.norm is _COSINE:
            return _directions(X, centred=self.name == "pearson")
        if self.norm and self.name == "haversine":
            return _on_the_sphere(X)
        return X

    def fit_transform(self, estimator: Any, X: Any) -> tuple["Metric", np.ndarray]:
        """`fit` and `embed` for dense rows, refusing any whose distances would not be finite."""
        metric, X = self.fit(estimator, X)
        points, magnitude = metric._embed_finite(X)
        if metric.norm and metric.name == "euclidean":
            metric = metric._replace(scale=safe_scale(points, magnitude))
        return metric, metric._in_range(points, magnitude)

    def transform(self, estimator: Any, X: Any) -> np.ndarray:
        """As `fit_transform`, for new rows. For "precomputed" it checks their distances to the fitted rows."""
        if self.is_precomputed:
            return check_distances_to_fitted(estimator, X)
        if self.columns is not None:
            return self.columns.transform(X)
        return self._in_range(*self._embed_finite(check.check_rows(estimator, X, reset=False, accept_sparse=False)))

    def _embed_finite(self, X: np.ndarray) -> tuple[np.ndarray, float]:
        magnitude = largest_magnitude(X) if self.needs_finite_rows else 1.0
        points = self.embed(X)
        return points, magnitude if self.whitening is None else largest_magnitude(points)

    def _in_range(self, points: np.ndarray, magnitude: float) -> np.ndarray:
        if magnitude > 1e280 or (self.name in ("euclidean", "sqeuclidean") and magnitude * self.scale > 1e145):
            raise ValueError(f"Input X contains {magnitude:.3g} in magnitude, so large that distances would overflow.")
        squares_fit_float32 = self.norm is _COSINE or 2.0**-20 < magnitude < 2.0**50
        return points if squares_fit_float32 else points.astype(np.float64, copy=False)

    def work_per_pair(self, n_features: int) -> float:
        if self.is_compiled:
            return 1 + 0.15 * n_features if self.name == "gower" else 0.3 + 0.02 * n_features
        return 2000.0 if callable(self.name) else 4.0 if self.name in _FROM_SCIKIT_LEARN else 3.0 + n_features

    def usable_threads(self, n_threads: int) -> int:
        """A user's function holds the GIL, and may not be thread-safe."""
        return 1 if callable(self.name) else n_threads

    def between(self, points: Matrix, others: Matrix, n_threads: int = 1, dtype: Any = np.float64) -> np.ndarray:
        """The (points, others) distances. It is quickest with many `others`."""
        if points.shape[1:] != others.shape[1:]:
            raise ValueError(f"Rows of shapes {points.shape} and {others.shape} cannot be measured against each other.")
        matrix = np.empty((points.shape[0], others.shape[0]), dtype)
        self._fill_blocks(points, others, matrix, n_threads, upper_half=False)
        return matrix

    def among(self, points: Matrix, n_threads: int = 1, dtype: Any = np.float64) -> np.ndarray:
        """The square, symmetric matrix of all distances, with zeros on its diagonal."""
        n, d = points.shape
        matrix = np.empty((n, n), dtype)
        upper_half = self.work_per_pair(d) > _MIRRORED_ABOVE
        self._fill_blocks(points, points, matrix, n_threads, upper_half)
        if upper_half:
            tops = range(0, n, _BLOCK_HEIGHT)
            map_in_threads(lambda top: mirror_rows(matrix, top, min(top + _BLOCK_HEIGHT, n)), tops, n_threads)
        np.fill_diagonal(matrix, 0)
        return matrix

    def _fill_blocks(self, points: Matrix, others: Matrix, out: np.ndarray, n_threads: int, upper_half: bool) -> None:
        if not out.size:
            return
        n, m = out.shape
        work = self.work_per_pair(points.shape[1])
        height = 1 if callable(self.name) else min(_BLOCK_HEIGHT, n)
        per_block = min(max(2 * WORTH_A_THREAD, out.size * work / 8), _BLOCK_WORK)
        if self.name in _FROM_SCIKIT_LEARN and self.norm is None:  # each call has a high fixed cost
            per_block = _BLOCK_WORK
        width = round_up(int(per_block / (work * max(height, PANEL))) + 1, TILE)
        corners = [(top, left) for top in range(0, n, height) for left in range(top * upper_half, m, width)]

        def fill(corner: tuple[int, int]) -> None:
            top, left = corner
            these = points[top : top + height]
            those = others[left : left + width]
            if (norm := self.norm) and norm.formula is not None:
                fill_dense_block(these, those, norm.formula, self.scale, norm.factor / self.scale, out, top, left)
            else:
                out[top : top + height, left : left + width] = self._block(these, those)

        map_in_threads(fill, corners, self.usable_threads(n_threads))

    def _block(self, these: Matrix, those: Matrix) -> np.ndarray:
        if self.name == "gower":
            return gower_matrix(np.ascontiguousarray(these), np.ascontiguousarray(those), 1)
        if self.norm and self.name == "haversine":
            return self.norm.to_distance(Metric("euclidean").between(these, those))
        these, those = (rows.astype(bool if self.is_boolean else np.float64, copy=False) for rows in (these, those))
        if self.is_sparse and self.name in ("euclidean", "cosine") and not self.params:
            return _checked(sparse_distances(these, those, is_cosine=self.name == "cosine"))
        return _checked(self._by_library(these, those))

    def _by_library(self, these: Matrix, those: Matrix) -> np.ndarray:
        if sp.issparse(these):  # scikit-learn's Manhattan distance takes only int32 indices
            these, those = (sp.csr_matrix((X.data, X.indices, X.indptr), X.shape) for X in (these, those))
        if self.is_sparse or self.name in _FROM_SCIKIT_LEARN:
            return pairwise_distances(these, those, metric=self.name, **(self.params or {}))
        name = "correlation" if self.name == "pearson" else self.name
        return cdist(read_only(these), read_only(those), name, **(self.params or {}))

    def _check_params(self, d: int) -> None:
        """Check the shapes, since SciPy reads its arrays unchecked, and then try the parameters on two rows."""
        if not self.params or callable(self.name) or self.is_precomputed:
            return
        for key, shape in ("w", (d,)), ("V", (d,)), ("VI", (d, d)):
            if self.params.get(key) is not None:
                _finite_array(key, self.params[key], shape)
        try:
            self._by_library(np.eye(2, d), np.eye(2, d)[::-1])
        except TypeError as error:
            raise ValueError(
                f"metric={self.name!r} does not take the options {sorted(self.params)}: {error}."
            ) from None

    def checked_width(self, n_features: int) -> int:
        """The width of its points. For a model's `_check_state`: it raises unless the fields fit each other."""
        require("metric", (callable(self.name) or self.name in METRICS) and isinstance(self.params, dict | None))
        require("metric", isinstance(self.scale, float) and is_positive(self.scale))
        require("metric", isinstance(self.is_boolean, bool) and isinstance(self.is_sparse, bool))
        require("metric", isinstance(self.columns, GowerColumns) if self.name == "gower" else self.columns is None)
        if self.columns is not None:
            self.columns.check_state(n_features)
        if self.whitening is not None:
            require("metric", any(is_finite_array(self.whitening, n, n_features) for n in (2, n_features + 1)))
        self._check_params(n_features)
        return n_features + (self.norm is not None and self.name in ("cosine", "pearson", "haversine"))

    def accepts(self, points: Matrix) -> bool:
        """Whether a model's stored points are in its format, and finite if they must be."""
        if sp.issparse(points) != self.is_sparse:
            return False
        return not self.needs_finite_rows or bool(np.isfinite(stored_values(points)).all())


def check_metric(metric: Any, metric_params: Any = None, *, categorical: Any = None, p: float | None = None) -> Metric:
    """The unfitted metric for an estimator's parameters, with any alias resolved."""
    if not isinstance(metric_params, Mapping | None):
        raise ValueError(f"metric_params must be a dict or None, got {metric_params!r}.")
    params = dict(metric_params or {})
    name = ALIASES.get(metric, metric) if isinstance(metric, str) else metric
    if isinstance(name, str) and name == "pyfunc" and callable(params.get("func")):
        name = params.pop("func")
    if not callable(name):
        check.check_choice("metric, unless it is a function of two rows,", name, METRICS)
    if categorical is not None and name != "precomputed":
        if name != "gower":
            raise ValueError(f"categorical is for metric='gower', but metric is {metric!r}.")
        params["categorical"] = categorical
    if name == "gower" and params.keys() - {"categorical"}:
        raise ValueError(f"metric='gower' takes only the option 'categorical', got {sorted(params)}.")
    if name == "minkowski":
        p = params.setdefault("p", 2 if p is None else p)
        if p != math.inf:
            check.check_number("p", p)
        if p in _POWERS and len(params) == 1:
            return Metric(_POWERS[p])
    if name in _WHITENED:
        params = {key: value for key, value in params.items() if value is not None}
    if name == "mahalanobis" and (covariance := params.pop("V", None)) is not None and "VI" not in params:
        try:
            params["VI"] = np.linalg.inv(_finite_array("V", covariance, np.shape(covariance)[:1] * 2))
        except np.linalg.LinAlgError:
            raise ValueError("The metric's V is singular, but 'mahalanobis' needs an invertible covariance.") from None
    return Metric(name, params=params or None)


def set_input_tags(tags: Any, metric: Any) -> Any:
    """Tell scikit-learn what input an estimator with this `metric` parameter takes."""
    tags.input_tags.pairwise = tags.input_tags.positive_only = metric == "precomputed"
    tags.input_tags.string = tags.input_tags.categorical = metric == "gower"
    tags.input_tags.allow_nan = metric in _TAKING_NAN
    return tags


def is_small_when_dense(X: Matrix) -> bool:
    return X.shape[1] <= 128 or X.shape[0] * X.shape[1] <= 2**22


def _finite_array(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(values, np.float64)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"The metric's {name} must be finite numbers of shape {shape}, got shape {array.shape}.")
    return array


def _checked(block: np.ndarray) -> np.ndarray:
    """Distances from a library or a user's function, with tiny negative ones set to 0."""
    least = block.min(initial=0)
    if not (least >= -1e-12 and block.max(initial=0) < np.inf):
        flaw = block[~(np.isfinite(block) & (block >= -1e-12))][0]
        raise ValueError(f"The metric gave {flaw} for two rows, which is not a distance (finite, and 0 or more).")
    return np.maximum(block, 0) if least < 0 else block


def _fit_whitening(X: np.ndarray, name: Any) -> np.ndarray:
    """The affine map after which standardised or Mahalanobis distances are Euclidean, from the finite rows."""
    is_finite = np.isfinite(X).all(axis=1)
    if not is_finite.any():
        largest_magnitude(X)  # raises, and names the row
    X = X[is_finite]
    mean = X.mean(axis=0, dtype=np.float64)
    spreads = X.std(axis=0, dtype=np.float64, ddof=min(len(X) - 1, 1))
    if not (is_usable := (spreads > 0) & (spreads < np.inf)).all():
        column = is_usable.argmin()
        raise ValueError(f"metric={name!r} divides by the spread of column {column}, which is {spreads[column]}.")
    if name == "seuclidean":
        return np.stack([mean, 1 / spreads])
    variances, axes = np.linalg.eigh(np.atleast_2d(np.corrcoef(X.T)))
    if variances[0] < 1e-12:
        raise ValueError("metric='mahalanobis' needs more rows than columns, and no column that follows from others.")
    return np.vstack([mean, axes / np.sqrt(variances) / spreads[:, None]])


def _directions(X: np.ndarray, centred: bool) -> np.ndarray:
    """Unit rows. Rows of zeros point along an extra axis, so they are 1 from the rest and 0 from each other."""
    if centred:
        if X.shape[1] < 2:
            raise ValueError("metric='pearson' correlates two rows over their columns, but X has 1 feature(s).")
        X = X - X[:, :1]  # leaves a constant row exactly zero
        X -= X.mean(axis=1, keepdims=True)
    unit = unit_rows(X)
    return np.column_stack([unit, ~has_direction(unit)])


def _on_the_sphere(X: np.ndarray) -> np.ndarray:
    if X.shape[1] != 2:
        raise ValueError(f"metric='haversine' takes latitude and longitude, but X has {X.shape[1]} feature(s).")
    if (magnitude := largest_magnitude(X)) > 2.001 * math.pi:
        raise ValueError(f"metric='haversine' takes radians, but X holds {magnitude:.4g}. Convert with np.radians(X).")
    latitudes, longitudes = X.T.astype(np.float64)
    return np.c_[np.cos(latitudes) * np.cos(longitudes), np.cos(latitudes) * np.sin(longitudes), np.sin(latitudes)]
