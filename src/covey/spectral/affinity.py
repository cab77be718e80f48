"""scikit-learn's affinities, as graphs."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.metrics.pairwise import pairwise_kernels

from covey.core.capacity import require_memory
from covey.core.rows import Matrix
from covey.distances.metric import Metric
from covey.graph.adjacency import as_graph
from covey.graph.weights import directed_graph, neighbour_graph
from covey.jit.blas import one_blas_thread

_BYTES_PER_PAIR = 44  # the matrix, its graph, and the solver's copies


def graph_with_copies(indices: np.ndarray, firsts: np.ndarray, places: np.ndarray) -> sp.csr_array:
    """The graph of all rows, from the neighbours among the distinct ones. A later copy also leads to the first."""
    if len(firsts) == len(places):
        return neighbour_graph(indices)
    ends = firsts[indices][places]
    copies = np.flatnonzero(firsts[places] != np.arange(len(places)))
    ends[copies, -1:] = firsts[places[copies], None]
    return neighbour_graph(ends)


def nearest_edges(distances: Matrix, k: int) -> sp.csr_array:
    """A weight of 1 for each of a row's k least distances, or for all that a sparse row stores if they are fewer."""
    n, n_columns = distances.shape
    if not sp.issparse(distances):
        k = min(k, n_columns)
        return directed_graph(distances.argpartition(k - 1)[:, :k], None, n_columns)
    rows = np.arange(n).repeat(np.diff(distances.indptr))
    nearest = np.lexsort((distances.data, rows))[np.arange(len(rows)) - distances.indptr[rows] < k]
    return as_graph(sp.csr_array((np.ones(len(nearest)), (rows[nearest], distances.indices[nearest])), distances.shape))


def kernel_matrix(X: Matrix, kernel: Any, parameters: dict[str, Any], n_threads: int) -> np.ndarray:
    """The affinity of every pair of rows."""
    n = X.shape[0]
    require_memory(_BYTES_PER_PAIR * n * n, f"A kernel of {n:,} rows", "Use affinity='nearest_neighbors'.")
    X = X.astype(np.float64, copy=False)
    with np.errstate(all="ignore"), one_blas_thread():
        if kernel == "rbf" and not sp.issparse(X):
            matrix = Metric("sqeuclidean").among(X, n_threads)
            np.exp(np.multiply(matrix, -parameters["gamma"], out=matrix), out=matrix)
        else:
            matrix = pairwise_kernels(X, metric=kernel, filter_params=True, **parameters)
    if not (matrix.min() >= 0 and matrix.max() < np.inf):
        row, column = np.argwhere(~((matrix >= 0) & (matrix < np.inf)))[0]
        raise ValueError(
            f"affinity={kernel!r} gives rows {row} and {column} (counting from 0) the weight {matrix[row, column]:g}. "
            "Weights must be finite, and not negative."
        )
    return matrix


def graph_of_matrix(matrix: np.ndarray) -> sp.csr_array:
    """A symmetric matrix without its zeros and its diagonal. SciPy's conversion takes several times as long."""
    is_edge = matrix > 0
    np.fill_diagonal(is_edge, False)
    starts = np.append(0, np.count_nonzero(is_edge, axis=1).cumsum())
    ends = np.broadcast_to(np.arange(len(matrix), dtype=np.int32), matrix.shape)[is_edge]
    return sp.csr_array(
        (matrix[is_edge], ends, starts.astype(np.int32 if len(ends) < 2**31 else np.int64)), matrix.shape
    )
