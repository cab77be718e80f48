"""Checks on data and parameters that every estimator shares."""

import math
import numbers
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import validate_data

from covey.engine.rows import FLOATS, Matrix, is_plain
from covey.kernels.threads import thread_count

MOST_ROWS = MOST_FEATURES = 2**31 - 1

Number = TypeVar("Number", int, float)


def check_rows(estimator: Any, X: Any, reset: bool, accept_sparse: bool = True) -> Matrix:
    """Return a C-ordered float array or a canonical CSR matrix, and set or check the estimator's features.

    It does not look for NaN or infinity, which the engine finds in passing: see `engine.rows.largest_magnitude`.
    """
    if (
        is_plain(X)
        and not hasattr(estimator, "feature_names_in_")
        and (reset or X.shape[1] == estimator.n_features_in_)
    ):
        estimator.n_features_in_ = X.shape[1]  # scikit-learn's checks take longer than a small fit
    else:
        if np.ma.is_masked(X):
            raise ValueError("Input X has masked values, which stand for NaN. Fill them or drop their rows.")
        if accept_sparse and sp.issparse(X) and X.dtype not in FLOATS and X.dtype.kind != "c":
            X = X.astype(np.float64)  # first, as repeated entries of a small integer type would overflow their sum
        options = {"dtype": list(FLOATS), "order": "C", "ensure_all_finite": False}
        X = validate_data(estimator, X, reset=reset, accept_sparse=accept_sparse and "csr", **options)
    if X.shape[0] > MOST_ROWS or X.shape[1] > MOST_FEATURES:
        raise ValueError(f"X has shape {X.shape}, but the limit is {MOST_ROWS:,} rows and as many features.")
    if not isinstance(X, np.ndarray):
        X = sp.csr_array((X.data, X.indices, X.indptr), X.shape)  # forgets any stale claim to be canonical
        X.check_format()
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    return X


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, order="C", input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, expected one weight a row: {(n_rows,)}.")
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative in row {weights.argmin()}. Weights must be zero or more.")
    if weights.max() == 0:
        raise ValueError("sample_weight is zero for every row. At least one weight must be above zero.")
    return weights


def check_integer(name: str, value: Any, least: int, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not least <= value <= most:
        limits = f"of {least} or more" if most == math.inf else f"from {least} to {most:,}"
        raise ValueError(f"{name} must be an integer {limits}, got {value!r}.")
    return int(value)


def check_number(name: str, value: Any, allow_zero: bool = False) -> float:
    """A finite number above zero."""
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf or (value == 0 and not allow_zero):
        raise ValueError(
            f"{name} must be a finite number {'of 0 or more' if allow_zero else 'above 0'}, got {value!r}."
        )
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
    return np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))
