"""HDBSCAN (Campello, Moulavi and Sander, 2013): from the spanning tree to clusters and outlier scores."""

from typing import NamedTuple

import numpy as np

from covey.density.hdbscan_kernels import CLUSTER, NOISE, Nodes, condense, fill_owners, mark_excess_of_mass
from covey.density.region import join_pairs, numbered_by_first_row
from covey.neighbours.spanning import linkage_from_edges
from covey.neighbours.spanning_kernels import Edges


class CondensedTree(NamedTuple):
    """The clusters that rows form as the distance falls. Cluster 0 holds all rows, and each follows its parent."""

    parents: np.ndarray
    sizes: np.ndarray
    births: np.ndarray
    """The distance at which each cluster parts from its parent."""
    stabilities: np.ndarray
    labels: np.ndarray
    """The label of each selected cluster and of those under it; otherwise -1."""
    row_clusters: np.ndarray
    """The last cluster that holds each row..."""
    row_distances: np.ndarray
    """...and the distance at which the row leaves it."""


class Selection(NamedTuple):
    leaves: bool
    epsilon: float
    allow_single: bool
    most_rows: float


class Hierarchy(NamedTuple):
    tree: CondensedTree
    labels: np.ndarray
    probabilities: np.ndarray
    outlier_scores: np.ndarray
    reaches: np.ndarray
    """For each label, the greatest distance at which a row belongs to it."""


def condensed(edges: Edges, least_size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The CLUSTER records, each row's last cluster, and the distance at which it leaves."""
    n = len(edges.weights) + 1
    nodes = Nodes(np.empty(2 * n - 1, np.int32), np.empty(2 * n - 1), np.empty(2 * n - 1, np.int32))
    clusters = np.empty(2 * (n // least_size) + 1, CLUSTER)
    count = condense(linkage_from_edges(edges), least_size, nodes, clusters)
    return clusters[:count], nodes.clusters[:n].copy(), nodes.levels[:n].copy()


def _owners(clusters: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    owners = np.empty(len(clusters), np.intp)
    fill_owners(clusters, chosen, owners)
    return owners


def _select(clusters: np.ndarray, selection: Selection) -> np.ndarray:
    """For each cluster, the selected one that holds it, or NOISE."""
    parents, numbers = clusters["parent"], np.arange(len(clusters))
    if selection.leaves:
        chosen = (np.bincount(parents[1:], minlength=len(clusters)) == 0) & (numbers > 0)
    else:
        eligible, chosen = clusters["size"] <= selection.most_rows, np.empty(len(clusters), bool)
        eligible[0] &= selection.allow_single
        mark_excess_of_mass(clusters, eligible, np.zeros(len(clusters)), chosen)
    owners = _owners(clusters, chosen)
    if selection.epsilon:  # Malzer and Baum, 2020: a cluster born too close to its sibling gives way to an ancestor
        may_stand = (clusters["birth"] >= selection.epsilon) | ((parents == 0) & (not selection.allow_single))
        standing = np.where(may_stand, numbers, parents)
        while not may_stand[standing].all():
            standing = standing[standing]
        owners = _owners(clusters, np.isin(numbers, standing[owners == numbers]))
    return owners


def _share(least: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """A row's density as a share of the greatest. Copies of one row are infinitely dense, and set no standard."""
    with np.errstate(all="ignore"):
        return np.where(levels <= least, levels < np.inf, least / levels)


def hdbscan(edges: Edges, min_cluster_size: int, selection: Selection) -> Hierarchy:
    clusters, row_clusters, levels = condensed(edges, min_cluster_size)
    owners = _select(clusters, selection)
    row_owners, reaches = owners[row_clusters], np.nextafter(clusters["birth"], 0)
    if owners[0] == 0:  # All rows are in the root, so only its densest count as members.
        last_level = min(levels[row_clusters == 0].min(initial=np.inf), clusters["birth"][1:2].min(initial=np.inf))
        reaches[0] = selection.epsilon or last_level
        row_owners[levels > reaches[0]] = NOISE
    labels = numbered_by_first_row(row_owners)
    selected = np.empty(labels.max() + 2, np.intp)
    selected[labels] = row_owners
    label_of = np.full(len(clusters) + 1, NOISE)
    label_of[selected[:-1]] = np.arange(len(selected) - 1)
    fields = (clusters[name].copy() for name in ("parent", "size", "birth", "stability"))
    return Hierarchy(
        CondensedTree(*fields, label_of[owners], row_clusters, levels),  # type: ignore[call-arg]
        labels,
        _share(clusters["last"][row_owners], levels) * (labels >= 0),
        1 - _share(clusters["deepest"][row_clusters], levels),
        reaches[selected[:-1]],
    )


def cut_at(edges: Edges, distance: float, least_size: int) -> np.ndarray:
    """The clusters that edges lighter than `distance` make. Smaller ones than `least_size` are noise."""
    parts = join_pairs(len(edges.weights) + 1, *edges.ends[edges.weights < distance].T)
    return numbered_by_first_row(np.where(np.bincount(parts)[parts] >= least_size, parts, NOISE))
