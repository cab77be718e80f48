"""What the density methods ask of their rows, whichever way those are measured, and how they number clusters."""

from typing import Any, Protocol, Self

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from covey.kernels.condensing import NOISE
from covey.kernels.radius import UNRANKED
from covey.kernels.spanning import Edges


class Region(Protocol):
    """Some rows and the distance between them. Queries are the rows `picks` of a matrix in the form of `source`."""

    source: Any
    rows: np.ndarray
    """Its own rows' places in `source`."""

    def take(self, rows: np.ndarray) -> Self: ...

    def weigh(self, eps: float, weights: np.ndarray, enough: float) -> np.ndarray:
        """The weight within `eps` of each row, its own included. Counting may stop at `enough`."""

    def connect(self, eps: float) -> np.ndarray:
        """A number below that of the rows for each of them, shared by those that steps of at most `eps` join."""

    def closest(self, queries: Any, picks: np.ndarray, ranks: np.ndarray, eps: float) -> tuple[np.ndarray, np.ndarray]:
        """The least rank among each query's closest rows, or UNRANKED if none is within `eps`; and their distance."""

    def core_distances(self, queries: Any, picks: np.ndarray, min_samples: int) -> np.ndarray:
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


def precedence(region: Region, labels: np.ndarray) -> np.ndarray:
    """The clusters in the order in which they win a row that is equally close to several.

    Row order must not decide, so the cluster with the least row by its values comes first, or else the largest.
    """
    members, points = np.flatnonzero(labels >= 0), region.coordinates()
    sizes = np.bincount(labels[members])
    if points is None or len(sizes) < 2:
        return np.argsort(-sizes, kind="stable")
    for column in points.T:
        least, values, own = np.full(len(sizes), np.inf), column[members], labels[members]
        np.minimum.at(least, own, values.astype(np.float64, copy=False))
        members = members[values == least[own]]
        if len(members) == len(sizes):
            break
    firsts = members[np.unique(labels[members], return_index=True)[1]]
    return np.lexsort(points[firsts].T[::-1])


def closest_labels(
    region: Region, labels: np.ndarray, order: np.ndarray, queries: Any, picks: np.ndarray, eps: float = np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """The label of each query's closest row within `eps`, or NOISE, and its distance. Ties go by `order`."""
    if not len(picks) or not len(order):
        return np.full(len(picks), NOISE, np.intp), np.full(len(picks), np.inf)
    ranks = np.append(np.argsort(order), len(order)).astype(np.int32)
    found, distances = region.closest(queries, picks, ranks[labels], eps)
    return np.append(order, NOISE)[np.where(found == UNRANKED, len(order), found)], distances
