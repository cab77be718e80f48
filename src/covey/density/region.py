"""What the density methods ask of their rows, whichever way those are measured, and how they number clusters."""

from collections.abc import Callable
from typing import Any, Protocol, Self

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from covey.density.hdbscan_kernels import NOISE
from covey.neighbours.spanning_kernels import Edges

Find = Callable[[Any], tuple[np.ndarray, np.ndarray]]


class Region(Protocol):
    """Some rows and the distance between them. Queries are a matrix in the form of `source`."""

    source: Any
    rows: np.ndarray
    """Its own rows' places in `source`."""

    def take(self, rows: np.ndarray) -> Self: ...

    def neighbours(self, eps: float) -> np.ndarray | None:
        """A bit for each pair within `eps`, as `kernels.flooding` takes them; or None if that is no quick way."""

    def weigh(self, eps: float, weights: np.ndarray, enough: float) -> np.ndarray:
        """The weight within `eps` of each row, its own included. Counting may stop at `enough`."""

    def connect(self, eps: float) -> np.ndarray:
        """A number below that of the rows for each of them, shared by those that steps of at most `eps` join."""

    def finder(self, ranks: np.ndarray, eps: float) -> Find:
        """Gives the least rank among each query's closest rows, or UNRANKED beyond `eps`; and their distance."""

    def core_distances(self, queries: Any, min_samples: int) -> np.ndarray:
        """From each query to its `min_samples`-th nearest row."""

    def span(self, min_samples: int, alpha: float) -> tuple[Edges, np.ndarray]:
        """The spanning tree under mutual reachability, with lengths divided by `alpha`; and the core distances."""

    def coordinates(self) -> np.ndarray | None:
        """The rows as a dense matrix, if they are one."""


def join_pairs(n: int, these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """Number the connected parts of a graph."""
    return connected_components(sp.csr_array((np.ones(len(these), bool), (these, those)), (n, n)), directed=False)[1]


def numbered_by_first_row(groups: np.ndarray) -> np.ndarray:
    """Number the groups from 0 as they first appear. NOISE stays."""
    n, firsts = len(groups), np.full(groups.max(initial=0) + 2, len(groups))
    np.minimum.at(firsts, groups, np.arange(n))
    numbers = np.full(len(firsts), NOISE, np.intp)
    firsts = np.sort(firsts[:-1][firsts[:-1] < n])
    numbers[groups[firsts]] = np.arange(len(firsts))
    return numbers[groups]


def precedence(points: np.ndarray | None, labels: np.ndarray) -> np.ndarray:
    """The clusters in the order in which they win a row that is equally close to several.

    Row order must not decide, so the cluster with the least of the `points` comes first, or else the largest.
    """
    members = (labels >= 0).nonzero()[0]
    own = labels[members]
    sizes = np.bincount(own)
    if points is None or len(sizes) < 2:
        return (-sizes).argsort(kind="stable")
    keys = []
    for column in points.T:
        least, values = np.full(len(sizes), np.inf), column[members].astype(np.float64, copy=False)
        np.minimum.at(least, own, values)
        keys.append(least)
        if len(set(least.tolist())) == len(least):
            break
        members, own = members[is_least := values == least[own]], own[is_least]
    return np.lexsort(keys[::-1])


class Labeller:
    """Gives a query the label of its closest row within `eps`, or NOISE. Ties go by `order`, a `precedence`."""

    def __init__(self, region: Region, labels: np.ndarray, order: np.ndarray, eps: float = np.inf) -> None:
        self.region, self._labels = region, np.append(order, NOISE)
        self._find = region.finder(np.append(order.argsort(), len(order)).astype(np.int32)[labels], eps)

    def label(self, queries: Any) -> tuple[np.ndarray, np.ndarray]:
        """The labels, and the distances to those rows."""
        ranks, distances = self._find(queries)
        return self._labels.take(ranks, mode="clip"), distances
