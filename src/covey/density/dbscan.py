"""DBSCAN (Ester, Kriegel, Sander and Xu, 1996), in ways that store no list of neighbours.

Each finds the core rows and joins them. Every other row then takes the cluster of its closest core row within `eps`.
"""

from typing import NamedTuple

import numpy as np

from covey.core.duplicates import many_copies
from covey.core.rows import read_only
from covey.density.dbscan_kernels import CONTESTED, flood, mark_cores
from covey.density.hdbscan_kernels import NOISE
from covey.density.normed import NormedRegion
from covey.density.region import Labeller, Region, join_pairs, numbered_by_first_row, precedence
from covey.neighbours.spanning_kernels import Edges

_ROUNDING = 1 - 1e-12  # a sum of weights must not depend on the order of its terms


class Cores(NamedTuple):
    labels: np.ndarray
    """Of all the rows."""
    is_core: np.ndarray
    order: np.ndarray
    """The clusters' `precedence`."""


def dbscan(region: Region, eps: float, min_samples: float, weights: np.ndarray | None) -> Cores:
    enough, weights = min_samples * _ROUNDING, np.ones(len(region.rows)) if weights is None else weights
    if (bits := region.neighbours(eps)) is not None:
        return _by_bits(region, eps, bits, weights, enough)
    if not isinstance(region, NormedRegion) or (copies := many_copies(region.coordinates())) is None:
        return _by_passes(region, eps, weights, enough)
    numbers, firsts = copies
    labels, is_core, order = _by_passes(region.take(firsts), eps, np.bincount(numbers, weights), enough)
    return Cores(labels[numbers], is_core[numbers], order)


def dbscan_from_tree(region: Region, eps: float, edges: Edges, core_distances: np.ndarray) -> Cores:
    """The same, from the spanning tree under mutual reachability."""
    parts, is_core = join_pairs(len(region.rows), *edges.ends[edges.weights <= eps].T), core_distances <= eps
    return _with_borders(region, eps, numbered_by_first_row(np.where(is_core, parts, NOISE)), is_core, ~is_core)


def flooded(bits: np.ndarray, is_core: np.ndarray) -> np.ndarray:
    """Each row's cluster, or NOISE, or CONTESTED if it is a neighbour of several."""
    labels = np.empty(len(bits), np.intp)
    flood(bits, is_core, np.zeros(bits.shape[1], np.int64), np.empty(len(bits), np.int32), labels)
    return labels


def _by_bits(region: Region, eps: float, bits: np.ndarray, weights: np.ndarray, enough: float) -> Cores:
    is_core = np.empty(len(bits), bool)
    mark_cores(bits, read_only(weights), enough, is_core)
    labels = flooded(bits, is_core)
    return _with_borders(region, eps, labels, is_core, labels == CONTESTED)


def _by_passes(region: Region, eps: float, weights: np.ndarray, enough: float) -> Cores:
    totals = region.weigh(eps, weights, enough)
    labels, is_core = np.full(len(totals), NOISE, np.intp), totals >= enough
    if not is_core.any():
        return Cores(labels, is_core, np.empty(0, np.intp))
    cores = region.take(np.flatnonzero(is_core))
    labels[is_core] = numbered_by_first_row(cores.connect(eps))
    is_lone = totals <= weights if weights.min() > 1e-9 * enough else False  # a neighbour would have added weight
    return _with_borders(region, eps, labels, is_core, ~(is_core | is_lone), cores)


def _with_borders(
    region: Region,
    eps: float,
    labels: np.ndarray,
    is_core: np.ndarray,
    is_open: np.ndarray,
    cores: Region | None = None,
) -> Cores:
    """Label the rows that are still open. `cores` is the region of the core rows, if it is at hand."""
    order, others = precedence(region.coordinates(), np.where(is_core, labels, NOISE)), is_open.nonzero()[0]
    if len(others) and len(order):
        labeller = Labeller(cores or region.take(np.flatnonzero(is_core)), labels[is_core], order, eps)
        labels[others] = labeller.label(region.source[region.rows[others]])[0]
    return Cores(labels, is_core, order)
