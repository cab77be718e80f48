"""Small operations on weighted rows and centres that several methods need."""

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from covey.core.rows import active_rows, check_enough
from covey.lloyd.memory import MemoryRun, MemorySource

_MAX_SORTED_CELLS = 20_000
_GAPS_AT_ONCE = 256
_FEW_PRODUCTS = 100_000  # these are done sooner than a sparse matrix is built


def weighted_rows(
    X: np.ndarray, weights: np.ndarray | None, k: int, count_name: str = "n_clusters"
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of weight above zero, and their weights."""
    X, weights = active_rows(X, weights, spherical=False)[:2]
    check_enough(len(X), k, spherical=False, count_name=count_name)
    return X, np.ones(len(X)) if weights is None else weights


def merge_repeats(X: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the distinct rows, in sorted order, and the weight of each with its repeats."""
    order = np.lexsort(X.T[::-1])
    rows = X[order]
    is_new = np.ones(len(X), bool)
    (rows[1:] != rows[:-1]).any(axis=1, out=is_new[1:])
    firsts = is_new.nonzero()[0]
    return order[firsts], np.add.reduceat(weights[order], firsts)


def merged_rows(X: np.ndarray, weights: np.ndarray | None, k: int) -> tuple[np.ndarray, np.ndarray]:
    """As `weighted_rows`. A small table is also sorted and its repeats are merged, which is quick there."""
    X, weights = weighted_rows(X, weights, k)
    if X.size > _MAX_SORTED_CELLS:
        return X, weights
    rows, weights = merge_repeats(X, weights)
    return X[rows], weights


def assigned_run(source: MemorySource, centres: np.ndarray) -> MemoryRun:
    """A run that holds each row's nearest centre and its squared distance."""
    run = source.open(centres, keep_bounds=False)
    run.label_only()
    run.measure()
    return run


def count_empty(labels: np.ndarray, weights: np.ndarray | None, k: int) -> int:
    return k - int(np.count_nonzero(np.bincount(labels, weights)))


def label_means(X: np.ndarray, weights: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    """The mean of each of k groups, in float64; zeros for one that has no weight."""
    sizes = np.bincount(labels, weights, k)
    fractions = weights / np.where(sizes > 0, sizes, 1)[labels]
    if k * X.shape[0] * X.shape[1] <= _FEW_PRODUCTS:
        return (labels == np.arange(k)[:, None]) * fractions @ X
    return sp.csc_array((fractions, labels, np.arange(len(labels) + 1)), (k, len(labels))) @ X


def gaps_between(centres: np.ndarray) -> np.ndarray:
    """Each centre's Euclidean distance to the nearest other."""
    gaps = np.empty(len(centres))
    for top in range(0, len(centres), _GAPS_AT_ONCE):
        block = cdist(centres[top : top + _GAPS_AT_ONCE], centres)
        np.fill_diagonal(block[:, top:], np.inf)
        gaps[top : top + _GAPS_AT_ONCE] = block.min(axis=1)
    return gaps
