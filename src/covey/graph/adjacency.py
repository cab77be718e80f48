"""Checks for affinity="precomputed": a user's adjacency matrix, and the edges of new vertices."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from covey.core import validation as check
from covey.core.rows import largest_magnitude, read_only
from covey.graph.kernels import is_graph


def check_adjacency(estimator: Any, X: Any) -> sp.csr_array:
    """The graph of a square sparse or dense matrix. It sets the estimator's features, and may return X itself.

    A directed graph is read as undirected: an edge weighs the mean of its two directions. The diagonal stays.
    """
    if _is_graph(X):
        estimator.n_features_in_ = X.shape[1]
        vars(estimator).pop("feature_names_in_", None)
        return X if type(X) is sp.csr_array else sp.csr_array(X)
    matrix = check_edges(estimator, X, reset=True)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"affinity='precomputed' needs a square matrix, with a row and a column for each vertex, but X has shape "
            f"{matrix.shape}."
        )
    return matrix if _is_graph(matrix) else as_graph(matrix / 2 + matrix.T / 2)


def check_edges(estimator: Any, X: Any, reset: bool = False) -> sp.csr_array:
    """A matrix of finite weights, none negative. For `predict`, each row holds a new vertex's edges to the fitted."""
    matrix = sp.csr_array(check.check_rows(estimator, X, reset), dtype=np.float64)
    largest_magnitude(matrix)
    if matrix.data.min(initial=0) < 0:
        at = int(matrix.data.argmin())
        row = np.searchsorted(matrix.indptr, at, side="right") - 1
        raise ValueError(
            f"Negative values in data: the edge in row {row}, column {matrix.indices[at]} (counting from 0) has the "
            f"negative weight {matrix.data[at]:g}. Weights must be zero or more."
        )
    return matrix if matrix.data.all() else as_graph(matrix.copy())


def as_graph(matrix: Any) -> sp.csr_array:
    """Put a matrix of our own into the canonical form, in place if it is CSR."""
    graph = sp.csr_array(matrix, dtype=np.float64)
    graph.sum_duplicates()
    graph.eliminate_zeros()
    return graph


def _is_graph(X: Any) -> bool:
    if type(X) not in (sp.csr_array, sp.csr_matrix) or X.ndim != 2:
        return False
    n, n_columns = X.shape
    starts, ends, weights = X.indptr, X.indices, X.data
    has_types = weights.dtype == np.float64 and starts.dtype == ends.dtype and ends.dtype in (np.int32, np.int64)
    has_shapes = starts.shape == (n + 1,) and ends.shape == weights.shape == (len(ends),)
    if not (has_types and has_shapes and 0 < n == n_columns <= check.MAX_ROWS):
        return False
    return is_graph(read_only(starts), read_only(ends), read_only(weights), np.empty(n, starts.dtype))
