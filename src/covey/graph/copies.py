"""Rows that repeat. Many copies of a row would be each other's only neighbours, and an island in the graph."""

import numpy as np
import scipy.sparse as sp

from covey.core.duplicates import numbered_rows
from covey.core.rows import Matrix


def first_copies(points: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each distinct point, in order, and each row's place among those.

    Only rows with equal projections are compared, so rows that all differ cost one pass and no copy.
    """
    n, d = points.shape
    direction = np.random.default_rng(0).standard_normal(d).astype(points.dtype)
    with np.errstate(all="ignore"):
        keys = points @ direction if sp.issparse(points) else np.einsum("ij,j->i", points, direction)
    _, numbers, counts = np.unique(keys, return_inverse=True, return_counts=True)
    suspects = np.flatnonzero(counts[numbers] > 1)
    originals = np.arange(n)
    if len(suspects):
        originals[suspects] = suspects[_originals(points[suspects])]
    is_first = originals == np.arange(n)
    return np.flatnonzero(is_first), (is_first.cumsum() - 1)[originals]


def _originals(points: Matrix) -> np.ndarray:
    """For each row, the first that equals it."""
    if not sp.issparse(points):
        numbers, firsts = numbered_rows(points)
        return firsts[numbers]
    points.eliminate_zeros()
    seen: dict[tuple[bytes, bytes], int] = {}
    rows = zip(np.split(points.indices, points.indptr[1:-1]), np.split(points.data, points.indptr[1:-1]), strict=True)
    return np.array([seen.setdefault((at.tobytes(), values.tobytes()), i) for i, (at, values) in enumerate(rows)])
