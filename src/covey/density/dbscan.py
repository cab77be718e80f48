"""DBSCAN (Ester, Kriegel, Sander and Xu, 1996), in three passes that store no list of neighbours."""

from typing import NamedTuple

import numpy as np

from covey.density.region import Region, closest_labels, numbered_by_first_row, precedence
from covey.kernels.condensing import NOISE

_ROUNDING = 1 - 1e-12  # a sum of weights must not depend on the order of its terms


class Cores(NamedTuple):
    labels: np.ndarray
    """Of all the rows."""
    rows: np.ndarray
    order: np.ndarray
    """The clusters' `precedence`."""


def dbscan(region: Region, eps: float, min_samples: float, weights: np.ndarray | None) -> Cores:
    """Find the core rows, join them, and give each other row the cluster of its closest core row within `eps`."""
    n, enough = len(region.rows), min_samples * _ROUNDING
    totals = region.weigh(eps, np.ones(n) if weights is None else weights, enough)
    labels, is_core = np.full(n, NOISE, np.intp), totals >= enough
    rows = np.flatnonzero(is_core)
    if not len(rows):
        return Cores(labels, rows, rows)
    cores = region.take(rows)
    labels[rows] = core_labels = numbered_by_first_row(cores.connect(eps))
    order = precedence(cores, core_labels)
    others = np.flatnonzero(~is_core & (totals > 1) if weights is None else ~is_core)
    labels[others] = closest_labels(cores, core_labels, order, region.source, region.rows[others], eps)[0]
    return Cores(labels, rows, order)
