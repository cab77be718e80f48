"""Choosing DBSCAN's radius from the data.

The spanning tree under mutual reachability holds DBSCAN's clusters at every radius. The choice is the stretch of radii
over which the most sizeable clusters last longest and hold the most rows. Within that stretch it is a little past the
knee of the sorted core distances (Ester and others, 1996), so that stray rows stay noise.
"""

import math
from itertools import pairwise

import numpy as np

from covey.density.dbscan import Cores, dbscan, dbscan_from_tree
from covey.density.hdbscan import condensed
from covey.density.region import Region
from covey.neighbours.spanning_kernels import Edges

_SIZEABLE = 0.01  # of the rows
_LEAST_COVER = 0.5
_PAST_THE_KNEE = 1.5
_LEAST_MERIT = 0.03  # clusters that last less arise by chance in even data
_LONGEST_STRETCH = 4.0  # a factor: copies of a row last down to a radius of zero


def sizeable(n_rows: int) -> int:
    """The fewest rows that make a cluster worth reporting."""
    return max(5, round(min(_SIZEABLE * n_rows + 5, 4 * _SIZEABLE * n_rows)))


def steady_count(n_rows: float) -> int:
    """A `min_samples` that grows with the rows, so that chance clumps among the stray ones seldom reach it."""
    return max(5, round(0.4 * math.sqrt(min(n_rows, 15_000))))


def _knee(cores: np.ndarray) -> float:
    """Where the sorted distances, without their extremes, lie farthest below their chord."""
    curve = np.sort(cores[np.isfinite(cores)])
    curve = curve[: len(curve) - len(curve) // 200]
    return float(curve[np.argmax(np.linspace(curve[0], curve[-1], len(curve)) - curve)]) if len(curve) else 0.0


def dbscan_at_chosen_radius(region: Region, min_samples: int, weights: np.ndarray | None) -> tuple[float, Cores]:
    if weights is None and len(region.rows) >= max(min_samples, 2):
        edges, cores = region.span(min_samples, 1.0)
        eps = _choose_radius(edges, cores, min_samples)
        return eps, dbscan_from_tree(region, eps, edges, cores)
    # A weight counts as copies, of which a core distance sees at most `min_samples`.
    counts = 1 if weights is None else np.ceil(weights.clip(max=min_samples)).astype(np.intp)
    rows = np.arange(len(region.rows)).repeat(counts)
    eps = 1.0
    if len(rows) > 1:
        eps = _choose_radius(*region.take(rows).span(min(min_samples, len(rows)), 1.0), min_samples)
    return eps, dbscan(region, eps, min_samples, weights)


def _choose_radius(edges: Edges, cores: np.ndarray, min_samples: int) -> float:
    n = len(cores)
    lengths = edges.weights[(edges.weights > 0) & (edges.weights < np.inf)]
    if not len(lengths):
        return 1.0
    knee = _PAST_THE_KNEE * _knee(cores if min_samples > 1 else edges.weights)
    clusters, row_clusters, levels = condensed(edges, max(min_samples, sizeable(n)))

    ends = np.full(len(clusters), np.inf)
    np.minimum.at(ends, row_clusters, levels)
    ends[clusters["parent"][1:]] = clusters["birth"][1:]
    events, levels = np.unique(np.r_[ends, clusters["birth"]].clip(max=2 * lengths[-1])), np.sort(levels)
    best, eps = _LEAST_MERIT, max(knee, float(ends[0] if len(clusters) > 1 else 0), float(lengths[0]))
    for low, high in pairwise(events):
        members = levels[: np.searchsorted(levels, high)]
        sizes = clusters["size"][(ends <= low) & (clusters["birth"] >= high)]
        if len(sizes) < 2 or len(members) < _LEAST_COVER * n:
            continue
        low = max(low, high / _LONGEST_STRETCH)
        effective_count = sizes.sum() ** 2 / np.square(sizes).sum()  # a splinter adds next to nothing
        merit = np.log(high / members.clip(low)).sum() / n * (effective_count - 1)
        if merit > best:
            best, eps = merit, float(np.clip(knee, low**0.9 * high**0.1, low**0.02 * high**0.98))
    return eps
