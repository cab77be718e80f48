"""SciPy's linkage matrix: building one from merges, and cutting it.

A cut undoes the last merges, so it has exactly k clusters whatever the ties.
"""

import heapq
from typing import Any

import numpy as np

from covey.hierarchy.kernels.forest import pass_down
from covey.neighbours.spanning import lightest_first, linkage_from_edges
from covey.neighbours.spanning_kernels import Edges

_MAX_AUTO_CLUSTERS = 200
_MIN_ROWS_PER_CLUSTER = 5
_FEW_DISTINCT = 10  # so few distinct rows, if they repeat, are the clusters


def from_merges(pairs: np.ndarray, heights: np.ndarray, sort: bool) -> np.ndarray:
    """A pair names any one row of each side. To `sort` by height, no merge may be lower than one below it."""
    edges = Edges(pairs, heights)
    return linkage_from_edges(lightest_first(edges, stable=True) if sort else edges)


def is_linkage_matrix(tree: Any) -> bool:
    """Whether each merge joins two clusters that exist by then, and none is merged twice."""
    if not (isinstance(tree, np.ndarray) and tree.dtype.kind in "fiu" and tree.shape[1:] == (4,)):
        return False
    children = tree[:, :2]
    if not ((children >= 0) & (children < len(tree) + 1 + np.arange(len(tree))[:, None])).all():
        return False
    return bool((np.bincount(children.astype(np.intp).ravel()) == 1).all())


def children_of(tree: np.ndarray) -> np.ndarray:
    """The two nodes of each merge, checked, since kernels check no bounds."""
    if not is_linkage_matrix(tree):
        raise ValueError("This is not a linkage matrix: each row must merge two existing, unmerged clusters.")
    return tree[:, :2].astype(np.intp, order="C")


def roots_of(children: np.ndarray, k: int) -> list[int]:
    """The nodes at the top of k clusters, in the order in which scikit-learn numbers them."""
    n = len(children) + 1
    newest_first = [-2 * len(children)]
    for left, right in children[n - k :][::-1].tolist():
        heapq.heappush(newest_first, -left)
        heapq.heappushpop(newest_first, -right)
    return [-node for node in newest_first]


def labels_at(children: np.ndarray, k: int) -> np.ndarray:
    labels = np.full(2 * len(children) + 1, -1)
    labels[roots_of(children, k)] = np.arange(k)
    pass_down(children, labels)
    return labels[: len(children) + 1].copy()


def count_below(tree: np.ndarray, height: float) -> int:
    """The clusters that are left if merging stops at the first merge that is as high as `height`."""
    return int(np.count_nonzero(np.maximum.accumulate(tree[:, 2]) >= height)) + 1


def clearest_count(tree: np.ndarray) -> int:
    """The k with the clearest jump in height. Chance jumps shrink as k grows, so one counts for more there."""
    heights = np.maximum.accumulate(tree[:, 2])[::-1]
    n_distinct = 1 + int(np.count_nonzero(heights))
    if n_distinct <= 2 or n_distinct <= min(_FEW_DISTINCT, len(tree) // 2):
        return n_distinct
    n_tried = min(_MAX_AUTO_CLUSTERS, max((len(tree) + 1) // _MIN_ROWS_PER_CLUSTER, 3), max(n_distinct // 2, 2))
    return 2 + int(np.argmax(-np.diff(np.log(heights[:n_tried])) * np.sqrt(np.arange(2, n_tried + 1))))
