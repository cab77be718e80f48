"""Checks for metric="precomputed": square matrices, condensed ones as from SciPy's `pdist`, and sparse graphs."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import squareform
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from covey.core import validation as check
from covey.core.rows import FLOATS, largest_magnitude, read_only
from covey.core.sampling import scattered_rows
from covey.distances.kernels import compare_halves
from covey.forks import check_frame
from covey.jit.threads import map_in_threads

_ASYMMETRY = {4: 1e-3, 8: 1e-6}  # by item size: the relative error of distances that came from matrix products
_BLOCK_ROWS = 512


class InfiniteDistanceError(ValueError):
    """Only the density methods can use infinite distances."""


def count_rows(D: Any) -> int:
    """The rows of a matrix, or those that a condensed matrix is among."""
    return D.shape[0] if D.ndim == 2 else (1 + math.isqrt(1 + 8 * D.size)) // 2


def condensed_starts(n_rows: int) -> np.ndarray:
    """In the order of SciPy's `pdist`, the distance from row i to a later row j is at `starts[i] + j`."""
    rows = np.arange(n_rows)
    return rows * (2 * n_rows - 3 - rows) // 2 - 1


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
    """The rounding error to allow in a distance near 0, as in `1 - cosine_similarity(X)`."""
    return _ASYMMETRY[D.itemsize] * abs(float(np.median(D[scattered_rows(len(D), 16 if D.ndim == 2 else 999)])))


def _checked_entries(D: np.ndarray) -> np.ndarray:
    """D itself, or a copy with tiny negative distances set to 0. Raises at any other invalid entry."""
    if D.min() >= 0 and D.max() < np.inf:
        return D
    is_valid = np.isfinite(D)
    if is_valid.all() and (is_valid := -_rounding(D) <= D).all():
        return np.maximum(D, 0)
    index = np.unravel_index(np.argmin(is_valid), D.shape)
    where = f"row {index[0]}, column {index[1]}" if D.ndim == 2 else f"position {index[0]}"
    if D[index] < 0:
        raise ValueError(f"Negative values in data: the precomputed distances have {D[index]} in {where} (from 0).")
    cause, error = ("NaN", ValueError) if np.isnan(D[index]) else ("infinity", InfiniteDistanceError)
    raise error(f"The precomputed distances contain {cause}, first in {where} (counting from 0).")


def check_condensed(D: Any) -> tuple[np.ndarray, int]:
    """Distances in the order of SciPy's `pdist`, and the number of rows that they are among."""
    D = _as_floats(D)
    n = count_rows(D)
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

    The result is square, C-ordered, read-only, float32 or float64, and is copied only if necessary. Its row j
    holds the distances of all rows to row j.
    """
    given = D
    D = _as_floats(D)
    if D.ndim == 1:
        given = D = squareform(check_condensed(D)[0])
    if D.shape[0] != D.shape[1]:
        _checked_entries(D)
        raise ValueError(f"metric='precomputed' needs a square matrix of distances, got shape {D.shape}.")
    if estimator is not None and isinstance(given, np.ndarray):
        check.check_rows(estimator, D[:1], reset=True)
    elif estimator is not None:
        validate_data(estimator, given, skip_check_array=True)
    n = len(D)
    lines = read_only(D.T if D.flags.f_contiguous else np.ascontiguousarray(D))

    def compare(top: int) -> tuple[bool, bool]:
        return compare_halves(lines, top, min(top + _BLOCK_ROWS, n), _ASYMMETRY[D.itemsize])

    results = map_in_threads(compare, range(0, n, _BLOCK_ROWS), n_threads)
    are_distances, is_symmetric = map(all, zip(*results, strict=True))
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


def check_with_infinities(estimator: Any, X: Any, n_threads: int) -> np.ndarray:
    """As `check_precomputed`, but an infinite distance is allowed: such rows are never neighbours."""
    try:
        return check_precomputed(estimator, X, n_threads)
    except InfiniteDistanceError:
        X = squareform(X, checks=False) if np.ndim(X) == 1 else X
        D = np.asarray(X, np.float64)
        farthest = 2 * D.max(initial=1, where=np.isfinite(D))
        capped = check_precomputed(None, np.minimum(D, farthest), n_threads)
        validate_data(estimator, X, skip_check_array=True)
        return read_only(np.where(capped == farthest, np.inf, capped))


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
