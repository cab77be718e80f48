"""From a spectral embedding to clusters, and lowering their normalised cut."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import qr

from covey.jit.blas import one_blas_thread
from covey.spectral.kernels import Cuts, measure_cuts, move_vertices
from covey.spectral.levels import edges_of

_MAX_ROTATIONS = 30
_MAX_SWEEPS = 50


def _nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def by_pivots(vectors: np.ndarray) -> np.ndarray:
    """Damle, Minden and Ying (2019): a pivoted QR finds a row for each cluster, and those rows become the axes."""
    with one_blas_thread():
        pivots = qr(vectors.T, mode="r", pivoting=True)[1][: vectors.shape[1]]
        return np.abs(vectors @ _nearest_rotation(vectors[pivots].T)).argmax(axis=1)


def by_rotation(vectors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Yu and Shi (2003): turn the rows' directions towards the axes, and give each row its nearest axis, by turns."""
    n, k = vectors.shape
    directions = vectors / np.linalg.norm(vectors, axis=0)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    with one_blas_thread():
        axes = [directions[rng.integers(n)]]
        overlaps = np.zeros(n)
        for _ in range(1, k):
            overlaps += np.abs(directions @ axes[-1])
            axes.append(directions[overlaps.argmin()])
        labels = (directions @ np.transpose(axes)).argmax(axis=1)
        for _ in range(_MAX_ROTATIONS):
            sums = sp.csc_array((np.ones(n), labels, np.arange(n + 1)), (k, n)) @ directions
            earlier, labels = labels, (directions @ _nearest_rotation(sums.T)).argmax(axis=1)
            if np.array_equal(earlier, labels):
                break
    return labels


def _cuts_of(graph: sp.csr_array, labels: np.ndarray) -> tuple[Cuts, np.ndarray]:
    """The clusters' sums, and whether each vertex has an edge to another cluster. The graph has no loops."""
    k = int(labels.max()) + 1
    clusters = Cuts(np.zeros(k, np.int64), np.zeros(k), np.zeros(k))
    is_on_border = np.empty(len(labels), bool)
    measure_cuts(edges_of(graph), labels.astype(np.int32), clusters, is_on_border)
    return clusters, is_on_border


def normalised_cut(graph: sp.csr_array, labels: np.ndarray) -> float:
    """Shi and Malik (2000): the sum, over the clusters, of the share of their edges' weight that leaves them."""
    _, volumes, cuts = _cuts_of(graph, labels)[0]
    return float((cuts / np.where(volumes > 0, volumes, 1)).sum())


def refined(graph: sp.csr_array, labels: np.ndarray) -> np.ndarray:
    """Move single vertices while that lowers the normalised cut (Dhillon, Guan and Kulis, 2007). No cluster empties."""
    labels = labels.astype(np.int32)
    clusters, is_due = _cuts_of(graph, labels)
    edges = edges_of(graph)
    links = np.zeros(len(clusters.sizes))
    for _ in range(_MAX_SWEEPS):
        if not move_vertices(edges, clusters, labels, is_due, links):
            break
    return labels
