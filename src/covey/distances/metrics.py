"""The `metric` parameter: checking it or a precomputed matrix, and preparing rows for `engine.pairs.Metric`."""

import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import squareform
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from covey.core import validation as check
from covey.core.base import is_array, is_finite_array, is_positive, require
from covey.core.distance_kernels import compare_halves
from covey.core.mixed_columns import check_columns, encode, find_categorical, split_columns
from covey.core.rows import FLOATS, has_direction, largest_magnitude, read_only, unit_rows
from covey.core.sampling import scattered_rows
from covey.distances.pairs import Metric, safe_scale
from covey.forks import check_frame
from covey.jit.threads import map_in_threads

BOOLEAN_METRICS = ("jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
WHITENED_METRICS = ("seuclidean", "mahalanobis")
_SCIPY_METRICS = ("sqeuclidean", "chebyshev", "canberra", "braycurtis", "hamming", *BOOLEAN_METRICS)
METRICS = ("euclidean", "manhattan", "cosine", "pearson", "gower", *_SCIPY_METRICS, "precomputed")
ALIASES = {
    **dict.fromkeys(("l2", "minkowski"), "euclidean"),
    **dict.fromkeys(("l1", "cityblock"), "manhattan"),
    "correlation": "pearson",
    "matching": "hamming",
    "infinity": "chebyshev",
    "sokalmichener": "rogerstanimoto",
}
_FLOAT32_MAGNITUDES = 2.0**-20, 2.0**50  # whose squares, and those of their small differences, fit float32
_LARGEST_VALUE, _LARGEST_SQUARED = 1e280, 1e145
_ASYMMETRY = {4: 1e-3, 8: 1e-6}  # by item size: what distances found by matrix products may lose
_CHECKED_AT_ONCE = 512


class InfiniteDistanceError(ValueError):
    """Only the density methods can use such distances."""


class GowerColumns(NamedTuple):
    """What Gower's distance learns from the rows that it is fitted on."""

    names: list[Any] | None
    is_categorical: np.ndarray
    categories: list[list[Any]]
    least: np.ndarray
    spans: np.ndarray

    def points(self, X: Any) -> np.ndarray:
        columns = split_columns(X, self.names)
        if len(columns.cells) != len(self.is_categorical):
            raise ValueError(f"X has {len(columns.cells)} features, but {len(self.is_categorical)} were fitted.")
        return self.spread(encode(columns, self.is_categorical, self.categories)[0].matrix())

    def cells(self, X: Any, rows: np.ndarray) -> np.ndarray:
        """These rows of X in its order of columns: floats, or objects if there are categories, with None if missing."""
        columns = split_columns(X, self.names)
        columns = columns._replace(cells=[column[rows] for column in columns.cells])
        table, cells = encode(columns, self.is_categorical, self.categories)[0], []
        numbers, codes = iter(table.numbers), zip(table.codes, self.categories, strict=True)
        for is_categorical in self.is_categorical:
            if is_categorical:
                places, levels = next(codes)
            cells.append(np.array([None, *levels], object)[places] if is_categorical else next(numbers))
        return np.column_stack(cells)

    def spread(self, matrix: np.ndarray) -> np.ndarray:
        """Divide each number by its column's range, in place. Any other value is wholly unlike a constant."""
        for f, (least, span) in enumerate(zip(self.least, self.spans, strict=True)):
            matrix[:, f] = (matrix[:, f] - least) / span if span > 0 else np.sign(matrix[:, f] - least)
        return matrix


class FittedMetric(NamedTuple):
    """All that `predict` needs to prepare new rows and measure them. It can be saved, unless it holds a function."""

    metric: Metric
    columns: GowerColumns | None = None
    whitening: np.ndarray | None = None
    """For WHITENED_METRICS: the mean row, then a factor for each column or a matrix, after which they are Euclidean."""

    def checked_width(self, n_features: int) -> int:
        """The width of the points that it makes of rows. Raises unless its parts fit each other."""
        name, scale = self.metric
        require("metric", isinstance(self.metric, Metric) and (callable(name) or name in METRICS[:-1]))
        require("metric", isinstance(scale, float) and is_positive(scale))
        require("metric", (name == "gower") == (self.columns is not None))
        if self.columns is not None:
            names, is_categorical, categories, least, spans = self.columns
            check_columns(names, is_categorical, categories, n_features)
            shape = n_features - len(categories)
            require(
                "metric",
                isinstance(self.columns, GowerColumns) and is_array(least, "f", shape) and is_array(spans, "f", shape),
            )
        if self.whitening is not None:
            require("metric", any(is_finite_array(self.whitening, n, n_features) for n in (2, n_features + 1)))
        return n_features + (name in ("cosine", "pearson"))

    def are_sound(self, points: Any) -> bool:
        """Only Gower's distance takes missing cells."""
        return self.columns is not None or bool(np.isfinite(points).all())


def check_metric(metric: Any, more: tuple[str, ...] = ()) -> str | Callable[..., Any]:
    """A function as it is, or the name in METRICS or `more`."""
    if callable(metric):
        return metric
    name = ALIASES.get(metric, metric) if isinstance(metric, str) else metric
    return check.check_choice("metric, unless it is a function of two rows,", name, METRICS + more)


def takes_all_rows(metric: Any) -> bool:
    """Whether this is a function from a matrix of rows to their matrix of distances, and not one of two rows."""
    if not callable(metric):
        return False
    try:
        signature = inspect.signature(metric)
        signature.bind(None)
    except (TypeError, ValueError):  # it needs more arguments, or does not say
        return False
    return all(each.kind != each.VAR_POSITIONAL for each in signature.parameters.values())


def fit_metric(estimator: Any, X: Any, metric: Any, categorical: Any = None) -> tuple[FittedMetric, np.ndarray]:
    """Check the rows, set the estimator's features, and return the metric with the rows as it takes them.

    For any metric but "precomputed". The rows may be X itself: never change them.
    """
    name = check_metric(metric, WHITENED_METRICS)
    if name == "gower":
        columns = split_columns(X)
        validate_data(estimator, X, skip_check_array=True)
        is_categorical = find_categorical(columns, categorical)
        table, categories = encode(columns, is_categorical)
        least, most = (np.array([end.reduce(column) for column in table.numbers]) for end in (np.fmin, np.fmax))
        learned = GowerColumns(columns.names, is_categorical, categories, least, most - least)
        return FittedMetric(Metric(name), learned), learned.spread(table.matrix())
    if categorical is not None:
        raise ValueError(f"categorical is for metric='gower', but metric is {metric!r}.")
    X = check.check_rows(estimator, X, reset=True, accept_sparse=False)
    magnitude = largest_magnitude(X)
    if name in WHITENED_METRICS:
        whitening = whitening_of(X, name)
        return FittedMetric(Metric("euclidean"), None, whitening), _whitened(X, whitening)
    fitted = Metric(name, safe_scale(X, magnitude) if name == "euclidean" else 1.0)
    return FittedMetric(fitted), _prepared(X, fitted, magnitude)


def prepare_rows(estimator: Any, X: Any, fitted: FittedMetric) -> np.ndarray:
    """Check new rows against the fitted estimator's features, and return them as the metric takes them."""
    if fitted.columns is not None:
        return fitted.columns.points(X)
    X = check.check_rows(estimator, X, reset=False, accept_sparse=False)
    X = X if fitted.whitening is None else _whitened(X, fitted.whitening)
    return _prepared(X, fitted.metric, largest_magnitude(X))


def whitening_of(X: np.ndarray, name: Any) -> np.ndarray:
    """See `FittedMetric.whitening`."""
    mean, spreads = X.mean(axis=0, dtype=np.float64), X.std(axis=0, dtype=np.float64, ddof=min(len(X) - 1, 1))
    if not (is_sound := (spreads > 0) & (spreads < np.inf)).all():
        column = is_sound.argmin()
        raise ValueError(f"metric={name!r} divides by the spread of column {column}, which is {spreads[column]}.")
    if name == "seuclidean":
        return np.stack([mean, 1 / spreads])
    variances, axes = np.linalg.eigh(np.atleast_2d(np.corrcoef(X.T)))
    if variances[0] < 1e-12:
        raise ValueError("metric='mahalanobis' needs more rows than columns, and no column that follows from others.")
    return np.vstack([mean, axes / np.sqrt(variances) / spreads[:, None]])


def _whitened(X: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    centred = X - whitening[0]
    return centred * whitening[1] if len(whitening) == 2 else centred @ whitening[1:]


def _prepared(X: np.ndarray, metric: Metric, magnitude: float) -> np.ndarray:
    squares = metric.name in ("euclidean", "sqeuclidean")
    if magnitude > _LARGEST_VALUE or (squares and magnitude * metric.scale > _LARGEST_SQUARED):
        raise ValueError(f"Input X contains {magnitude:.3g} in magnitude, so large that its distances would overflow.")
    if metric.name in ("cosine", "pearson"):
        return _directions(X, centred=metric.name == "pearson")
    return X if _FLOAT32_MAGNITUDES[0] < magnitude < _FLOAT32_MAGNITUDES[1] else X.astype(np.float64, copy=False)


def _directions(X: np.ndarray, centred: bool) -> np.ndarray:
    """Unit rows. Those with no direction get one of their own, so they are 1 from the rest and 0 from each other."""
    if centred:
        if X.shape[1] < 2:
            raise ValueError("metric='pearson' correlates two rows over their columns, but X has 1 feature(s).")
        X = X - X[:, :1]  # leaves a constant row exactly zero
        X -= X.mean(axis=1, keepdims=True)
    unit = unit_rows(X)
    return np.column_stack([unit, ~has_direction(unit)])


def _as_floats(D: Any) -> np.ndarray:
    if type(D) is np.ndarray and D.dtype in FLOATS and D.ndim in (1, 2) and D.size:
        return D  # scikit-learn's checks take longer than a small fit
    if sp.issparse(D):
        raise TypeError("Sparse input is not supported with metric='precomputed': every distance is needed.")
    if np.ma.is_masked(D):
        raise ValueError("The precomputed distances have masked values, which stand for NaN.")
    check_frame(D)
    return check_array(D, dtype=list(FLOATS), ensure_2d=False, ensure_all_finite=False)


def _rounding(D: np.ndarray) -> float:
    """What a distance near 0 may be off by, as in `1 - cosine_similarity(X)`."""
    return _ASYMMETRY[D.itemsize] * abs(float(np.median(D[scattered_rows(len(D), 16 if D.ndim == 2 else 999)])))


def _checked_entries(D: np.ndarray) -> np.ndarray:
    """D itself, or a copy in which what has rounded to below 0 is 0."""
    if D.min() >= 0 and D.max() < np.inf:
        return D
    is_sound = np.isfinite(D)
    if is_sound.all() and (is_sound := -_rounding(D) <= D).all():
        return np.maximum(D, 0)
    place = np.unravel_index(np.argmin(is_sound), D.shape)
    where = f"row {place[0]}, column {place[1]}" if D.ndim == 2 else f"position {place[0]}"
    if D[place] < 0:
        raise ValueError(f"Negative values in data: the precomputed distances have {D[place]} in {where} (from 0).")
    cause, error = ("NaN", ValueError) if np.isnan(D[place]) else ("infinity", InfiniteDistanceError)
    raise error(f"The precomputed distances contain {cause}, first in {where} (counting from 0).")


def check_condensed(D: Any) -> tuple[np.ndarray, int]:
    """Distances in the order of SciPy's `pdist`, and the number of rows that they are among."""
    D = _as_floats(D)
    n = (1 + math.isqrt(1 + 8 * D.size)) // 2
    if D.ndim != 1 or n * (n - 1) // 2 != D.size:
        raise ValueError(
            f"metric='precomputed' needs a square matrix, or n(n-1)/2 distances as from pdist, got shape {D.shape}."
        )
    return _checked_entries(D), n


def check_diagonal(row: int, own_distance: np.floating, farthest: float) -> None:
    if own_distance > _ASYMMETRY[own_distance.itemsize] * farthest:
        raise ValueError(
            f"The precomputed matrix has {own_distance} on its diagonal in row {row} (counting from 0), but a row is 0 "
            "from itself. If these are similarities, turn them into distances."
        )


def check_precomputed(estimator: Any, D: Any, n_threads: int, allow_asymmetry: bool = False) -> np.ndarray:
    """Check a square or condensed matrix of distances, and set the estimator's features, if there is one.

    The result is square, C-ordered, read-only, float32 or float64, and not a copy if it can be helped. Its line j
    holds the distances of all rows to row j.
    """
    given, D = D, _as_floats(D)
    if D.ndim == 1:
        given = D = squareform(check_condensed(D)[0])
    if D.shape[0] != D.shape[1]:
        _checked_entries(D)
        raise ValueError(f"metric='precomputed' needs a square matrix of distances, got shape {D.shape}.")
    if estimator is not None and isinstance(given, np.ndarray):
        check.check_rows(estimator, D[:1], reset=True)
    elif estimator is not None:
        validate_data(estimator, given, skip_check_array=True)
    n, lines = len(D), read_only(D.T if D.flags.f_contiguous else np.ascontiguousarray(D))

    def compare(top: int) -> tuple[bool, bool]:
        return compare_halves(lines, top, min(top + _CHECKED_AT_ONCE, n), _ASYMMETRY[D.itemsize])

    verdicts = map_in_threads(compare, range(0, n, _CHECKED_AT_ONCE), n_threads)
    are_distances, is_symmetric = map(all, zip(*verdicts, strict=True))
    if not are_distances:
        return check_precomputed(None, _checked_entries(D), n_threads, allow_asymmetry)
    row = int(D.diagonal().argmax())
    check_diagonal(row, D[row, row], lines[row].max())
    if is_symmetric:
        return lines
    if allow_asymmetry:
        return read_only(np.ascontiguousarray(D.T))
    i = max(range(n), key=lambda i: np.abs(D[i] - D[:, i]).max())
    j = np.abs(D[i] - D[:, i]).argmax()
    if abs(D[i, j] - D[j, i]) <= _rounding(D):
        return read_only(np.maximum(lines, lines.T, order="C"))
    raise ValueError(f"The precomputed matrix is not symmetric: [{i}, {j}] is {D[i, j]}, but [{j}, {i}] is {D[j, i]}.")


def check_graph(estimator: Any, X: Any, reset: bool) -> Any:
    """A sparse matrix of precomputed distances, as CSR."""
    graph = check.check_rows(estimator, X, reset)
    largest_magnitude(graph)
    if graph.data.min(initial=0) < 0:
        raise ValueError(f"Negative values in data: the precomputed distances include {graph.data.min()}.")
    if reset and graph.shape[0] != graph.shape[1]:
        raise ValueError(f"metric='precomputed' needs a square matrix of distances, got shape {graph.shape}.")
    return graph


def check_distances_to_fitted(estimator: Any, D: Any, allow_infinity: bool = False) -> np.ndarray:
    """For `predict` with metric="precomputed": a line for each new row, with its distance to each fitted row."""
    D = check.check_rows(estimator, D, reset=False, accept_sparse=False)
    return D if allow_infinity and D.min() >= 0 else _checked_entries(D)
