"""Checks of data and parameters. scikit-learn takes a second to import, so it loads only where it is needed."""

import math
import numbers
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe

from covey.core.rows import FLOATS, Matrix, as_floats, is_plain
from covey.forks import check_frame
from covey.jit.threads import thread_count

MAX_ROWS = MAX_FEATURES = 2**31 - 1

_MIN_WEIGHT = 1e-100  # of the heaviest weight: a lighter one adds nothing either, and might vanish in a divisor
Number = TypeVar("Number", int, float)


def _plain_numbers(X: Any) -> tuple[Matrix, list[str] | None] | None:
    """The values and column names of an array, CSR matrix or frame of plain numbers. None for anything else."""
    if type(X) is np.ndarray or type(X) in (sp.csr_array, sp.csr_matrix):
        return (X, None) if X.ndim == 2 and X.dtype.kind in "fiub" else None
    if is_polars_dataframe(X) and all(dtype.is_float() or dtype.is_integer() for dtype in set(X.dtypes)):
        return X.to_numpy(), X.columns
    if is_pandas_dataframe(X) and all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in set(X.dtypes)):
        names = X.columns.tolist()
        if X.columns.is_unique and all(type(name) is str for name in names):
            return X.to_numpy(), names
    return None


def _accepts_features(estimator: Any, n_features: int, names: list[str] | None, reset: bool) -> bool:
    """Set the estimator's features, or say whether these are the ones that it was fitted on."""
    if reset:
        estimator.n_features_in_ = n_features
        vars(estimator).pop("feature_names_in_", None)
        if names is not None:
            estimator.feature_names_in_ = np.array(names, object)
        return True
    fitted = getattr(estimator, "feature_names_in_", None)
    fitted_names = None if fitted is None else list(fitted)
    return n_features == getattr(estimator, "n_features_in_", None) and names == fitted_names


def _quickly_checked(estimator: Any, X: Any, reset: bool, accept_sparse: bool) -> Matrix | None:
    """The usual inputs, or None for the rest. `validate_data` takes many times as long as predicting one row."""
    if (plain := _plain_numbers(X)) is None:
        return None
    X, names = plain
    is_dense = isinstance(X, np.ndarray)
    if 0 in X.shape or not (is_dense or accept_sparse) or not _accepts_features(estimator, X.shape[1], names, reset):
        return None
    if is_plain(X) or not is_dense:
        return X
    return as_floats(X, check_jobs(getattr(estimator, "n_jobs", None)))


def checked_sparse(X: Any) -> Any:
    """The same entries in a matrix that is well formed. SciPy's own conversions trust the indices, and can crash."""
    try:
        if X.format == "coo":
            return sp.coo_array((X.data, X.coords), X.shape)  # its constructor checks them
        if X.format == "lil":
            if X.rows.shape != X.shape[:1] or list(map(len, X.rows)) != list(map(len, X.data)):
                raise ValueError("its lists of columns and of values do not match")
            X = X.tocsr()
        if X.format == "dia":
            return sp.dia_array((X.data, X.offsets), X.shape)
        if X.format != "dok":
            # A new matrix also drops any claim to be canonical.
            X = getattr(sp, f"{X.format}_array")((X.data, X.indices, X.indptr), X.shape)
            X.check_format()
            if X.indptr[-1] <= 0 and X.indptr.any():  # SciPy then takes it for empty, and checks no more
                raise ValueError("indptr must not fall")
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"The sparse matrix is malformed: {error}.") from None
    return X


def check_rows(estimator: Any, X: Any, reset: bool, accept_sparse: bool = True) -> Matrix:
    """Return a C-ordered float array or a canonical CSR matrix, and set or check the estimator's features.

    It does not look for NaN or infinity, which the first pass over the rows finds: see `rows.survey`.
    """
    check_frame(X)
    if accept_sparse and sp.issparse(X):
        X = checked_sparse(X)
        if X.dtype not in FLOATS and X.dtype.kind != "c":
            X = X.astype(np.float64)  # first, as repeated entries of a small integer type would overflow their sum
    if (checked := _quickly_checked(estimator, X, reset, accept_sparse)) is not None:
        X = checked
    elif np.ma.is_masked(X):
        raise ValueError("Input X has masked values, which stand for NaN. Fill them or drop their rows.")
    else:
        from sklearn.utils.validation import validate_data

        options = {"dtype": list(FLOATS), "order": "C", "ensure_all_finite": False}
        X = validate_data(estimator, X, reset=reset, accept_sparse=accept_sparse and "csr", **options)
    if X.shape[0] > MAX_ROWS or X.shape[1] > MAX_FEATURES:
        raise ValueError(f"X has shape {X.shape}, but the limit is {MAX_ROWS:,} rows and as many features.")
    if not isinstance(X, np.ndarray):
        X = X if isinstance(X, sp.csr_array) else sp.csr_array(X)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    return X


def check_weights(sample_weight: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray | None:
    if sample_weight is None:
        return None
    from sklearn.utils import check_array

    if isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, order="C", input_name=name)
    if weights.shape != (n_rows,):
        raise ValueError(f"{name} has shape {weights.shape}, expected one weight a row: {(n_rows,)}.")
    if weights.min() < 0:
        raise ValueError(f"{name} is negative in row {weights.argmin()}. Weights must be zero or more.")
    if weights.max() == 0:
        raise ValueError(f"{name} is zero for every row. At least one weight must be above zero.")
    if weights.min() < (floor := _MIN_WEIGHT * weights.max()):
        weights = np.where(weights > 0, np.maximum(weights, floor), 0)
    return weights


def _limits(low: float, high: float) -> str:
    return f"of {low} or more" if high == math.inf else f"from {low} to {high:,}"


def check_integer(name: str, value: Any, low: int, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not low <= value <= high:
        raise ValueError(f"{name} must be an integer {_limits(low, high)}, got {value!r}.")
    return int(value)


def check_number(name: str, value: Any, allow_zero: bool = False) -> float:
    """A finite number above zero."""
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf or (value == 0 and not allow_zero):
        limit = "of 0 or more" if allow_zero else "above 0"
        raise ValueError(f"{name} must be a finite number {limit}, got {value!r}.")
    return float(value)


def check_between(name: str, value: Any, low: float, high: float = math.inf) -> float:
    """A finite number from `low` to `high`, both included."""
    is_finite = isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)
    if not (is_finite and low <= value <= high):
        raise ValueError(f"{name} must be a number {_limits(low, high)}, got {value!r}.")
    return float(value)


def check_choice(name: str, value: Any, choices: Any) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")
    return value


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def check_auto_or(check: Callable[..., Number], name: str, value: Any, *limits: Any) -> Number | None:
    """None for "auto", and otherwise what `check` makes of the value."""
    return None if is_auto(value) else check(f"{name}, unless it is 'auto',", value, *limits)


def check_jobs(n_jobs: Any) -> int:
    """The number of threads that `n_jobs` asks for."""
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0, got {n_jobs!r}.")
    return thread_count(None if n_jobs is None else int(n_jobs))


def random_generator(random_state: Any) -> np.random.Generator:
    """A generator of our own. None takes fresh entropy and leaves NumPy's global state alone."""
    if random_state is None or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)
    if isinstance(random_state, int | np.integer):
        return np.random.default_rng(check_integer("random_state", random_state, 0))
    from sklearn.utils import check_random_state

    return np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))
