"""The minimum spanning tree, under a norm or mutual reachability, and the linkage matrix that edges make.

It is Boruvka's algorithm (1926) on the kd-tree. Each point keeps a short list of edges and a floor under all its
others, so a round searches only for the points whose floor is below the lightest edge known to their component.
"""

import numpy as np

from covey.kernels.nearest import Foreign
from covey.kernels.spanning import Edges, fill_linkage, join_components, list_doubtful, offer_edges
from covey.neighbours.searching import Searcher
from covey.neighbours.tree import build_tree, in_row_order, node_ranges, true_distances

__all__ = ["Edges", "linkage_from_edges", "reachability_tree", "spanning_tree"]

TUNE = {"direct": (4, 1, 1.0), "sift": (12, 8, 2.0)}


def spanning_tree(X: np.ndarray, n_threads: int, norm: str = "euclidean") -> Edges:
    """The n - 1 edges between rows, lightest first. `norm` is "euclidean", "manhattan" or "chebyshev"."""
    return reachability_tree(X, 1, n_threads, norm)[0]


def reachability_tree(
    X: np.ndarray, min_samples: int, n_threads: int, norm: str = "euclidean"
) -> tuple[Edges, np.ndarray]:
    """The spanning tree under mutual reachability (Campello and others, 2013), and each row's core distance.

    The core distance is that to the `min_samples`-th nearest row, counting the row itself. An edge weighs its length
    or the core distance of either end, whichever is greatest.
    """
    tree = build_tree(X, n_threads, norm)
    edges, cores = _boruvka(Searcher(tree, n_threads), min_samples)
    ranking = np.argsort(edges.weights)
    ends, weights = tree.order.take(edges.ends.take(ranking, axis=0)), edges.weights.take(ranking)
    return Edges(ends, true_distances(tree, weights)), in_row_order(tree, true_distances(tree, cores))


def _boruvka(searcher: Searcher, min_samples: int) -> tuple[Edges, np.ndarray]:
    tree, everyone, n = searcher.tree, searcher.everyone, len(searcher.everyone)
    n_listed, n_relisted, slack = TUNE["sift" if searcher.sifts else "direct"]
    cores, lists = searcher.nearest(min_samples, n_listed)
    np.maximum(lists.floors, cores, out=lists.floors)
    core_ranges = node_ranges(tree, cores)
    components, sizes, spare = everyone.copy(), np.ones(n, np.int32), np.empty(n, np.int32)
    edges, count = Edges(np.empty((n - 1, 2), np.int32), np.empty(n - 1)), n
    while count > 1:
        lightest = Edges(np.empty((count, 2), np.int32), np.full(count, np.inf))
        offer_edges(lists, cores, components, everyone, lightest)
        resting = int(sizes[:count].argmax())  # the others will reach the largest, whose search costs most
        lightest.weights[resting] = 0
        doubtful = spare[: list_doubtful(lists.floors, components, lightest.weights, spare)]
        if len(doubtful):
            task = Foreign(
                n_relisted,
                lists,
                components,
                node_ranges(tree, components),
                cores,
                core_ranges,
                lightest.weights,
                slack,
            )
            searcher.run(task, doubtful, n_relisted + 1)
            offer_edges(lists, cores, components, doubtful, lightest)
        count = join_components(lightest, resting, components, sizes, spare, edges)
    return edges, cores


def linkage_from_edges(edges: Edges) -> np.ndarray:
    """SciPy's linkage matrix, for merges in the order of the edges. An edge names any one row of each side."""
    n = len(edges.weights) + 1
    edges = Edges(np.ascontiguousarray(edges.ends, np.int32), np.ascontiguousarray(edges.weights, np.float64))
    matrix = np.empty((n - 1, 4))
    if not fill_linkage(edges, np.arange(n, dtype=np.int32), np.arange(n), np.ones(n, np.int32), matrix):
        raise ValueError("The edges form a ring, so they are not a tree.")
    return matrix
