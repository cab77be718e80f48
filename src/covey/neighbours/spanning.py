"""The minimum spanning tree, under a norm or mutual reachability, and the linkage matrix that edges make.

It is Boruvka's algorithm (1926) on the kd-tree. Each point keeps a short list of edges and a floor under all its
others, so a round searches only for the points whose floor is below the lightest edge known to their component.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from covey.kernels.kdtree import EUCLIDEAN
from covey.kernels.nearest import Foreign, Lists
from covey.kernels.spanning import Edges, Heads, fill_linkage, join_components, list_doubtful, offer_heads, renew_heads
from covey.kernels.threads import map_ranges
from covey.neighbours.searching import Searcher
from covey.neighbours.tree import build_tree, in_row_order, node_ranges, true_distances

__all__ = ["Edges", "linkage_from_edges", "reachability_tree", "span_lines", "span_searcher", "spanning_tree"]


class _Listing(NamedTuple):
    first: int  # neighbours that each point lists at the start, itself included
    later: int
    slack: float


_DIRECT, _SIFTED = _Listing(4, 1, 2.0), _Listing(6, 4, 1.5)  # a search costs more with many features
_LONGEST_LIST = 12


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
    return span_searcher(Searcher(build_tree(X, n_threads, norm), n_threads), min_samples)


def span_searcher(searcher: Searcher, min_samples: int, alpha: float = 1.0) -> tuple[Edges, np.ndarray]:
    """As `reachability_tree`, on a tree that is built already, and with the edges' lengths divided by `alpha`."""
    tree = searcher.tree
    cores, lists = searcher.nearest(min_samples, min(max(_listing(searcher).first, min_samples + 1), _LONGEST_LIST))
    edges = _boruvka(searcher, lists, cores * (alpha**2 if tree.norm == EUCLIDEAN else alpha))
    ranking = np.argsort(edges.weights)
    ends, weights = tree.order.take(edges.ends.take(ranking, axis=0)), edges.weights.take(ranking)
    return Edges(ends, true_distances(tree, weights) / alpha), in_row_order(tree, true_distances(tree, cores))


def _listing(searcher: Searcher) -> _Listing:
    return _SIFTED if searcher.sifts else _DIRECT


def _boruvka(searcher: Searcher, lists: Lists, cores: np.ndarray) -> Edges:
    tree, everyone, n = searcher.tree, searcher.everyone, len(searcher.everyone)
    _, n_relisted, slack = _listing(searcher)
    np.maximum(lists.floors, cores, out=lists.floors)
    core_ranges = node_ranges(tree, cores)
    components, sizes, spare = everyone.copy(), np.ones(n, np.int32), np.empty(n, np.int32)
    edges, count = Edges(np.empty((n - 1, 2), np.int32), np.empty(n - 1)), n
    heads = Heads(everyone.copy(), np.empty(n))

    def offer(picks: np.ndarray) -> None:
        def renew(start: int, stop: int) -> None:
            renew_heads(lists, cores, components, picks[start:stop], heads)

        map_ranges(renew, len(picks), 8, searcher.n_threads)
        offer_heads(heads, components, picks, lightest)

    while count > 1:
        lightest = Edges(np.empty((count, 2), np.int32), np.full(count, np.inf))
        offer(everyone)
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
            heads.points[doubtful] = doubtful
            offer(doubtful)
        count = join_components(lightest, resting, components, sizes, spare, edges)
    return edges


def span_lines(line: Callable[[int], np.ndarray], cores: np.ndarray) -> Edges:
    """Prim's algorithm (1957), for a distance that no tree helps with. `line(i)` measures from row i to every row.

    The edges weigh their mutual reachability, which is their length if `cores` are zeros. They are in no order.
    """
    n, newest = len(cores), 0
    edges = Edges(np.empty((n - 1, 2), np.int32), np.empty(n - 1))
    floors, lightest, partners = cores.copy(), np.full(n, np.inf), np.zeros(n, np.int32)
    for step in range(n - 1):
        floors[newest] = lightest[newest] = np.inf
        weights = np.maximum(line(newest), floors).clip(cores[newest])
        partners[weights < lightest] = newest
        newest = int(np.minimum(lightest, weights, out=lightest).argmin())
        edges.ends[step], edges.weights[step] = (partners[newest], newest), lightest[newest]
    return edges


def linkage_from_edges(edges: Edges) -> np.ndarray:
    """SciPy's linkage matrix, for merges in the order of the edges. An edge names any one row of each side."""
    n = len(edges.weights) + 1
    edges = Edges(np.ascontiguousarray(edges.ends, np.int32), np.ascontiguousarray(edges.weights, np.float64))
    matrix = np.empty((n - 1, 4))
    if not fill_linkage(edges, np.arange(n, dtype=np.int32), np.arange(n), np.ones(n, np.int32), matrix):
        raise ValueError("The edges form a ring, so they are not a tree.")
    return matrix
