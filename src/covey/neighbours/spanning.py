"""The minimum spanning tree, under a norm or mutual reachability, and the linkage matrix that edges make.

It is Boruvka's algorithm (1926) on the kd-tree. Each point keeps a short list of edges and a floor under all its
others, so a round searches only for the points whose floor is below the lightest edge known to their component.
"""

from typing import NamedTuple

import numpy as np

from covey.core.duplicates import many_copies
from covey.jit.threads import map_ranges
from covey.neighbours.brute_force import are_few, span_few
from covey.neighbours.kdtree import Scaled, build_tree, in_row_order, node_ranges, scaled, true_distances
from covey.neighbours.kdtree_kernels import EUCLIDEAN
from covey.neighbours.nearest_kernels import Foreign, Lists
from covey.neighbours.searching import Searcher
from covey.neighbours.spanning_kernels import (
    Edges,
    Heads,
    fill_linkage,
    join_components,
    list_doubtful,
    offer_heads,
    renew_heads,
)


class _Listing(NamedTuple):
    first: int  # neighbours that each point lists at the start, itself included
    later: int
    slack: float


_DIRECT, _SIFTED = _Listing(4, 1, 2.0), _Listing(6, 4, 1.5)  # a search costs more with many features
_LONGEST_LIST = 12


def spanning_tree(X: np.ndarray, n_threads: int, norm: str = "euclidean") -> Edges:
    """The n - 1 edges between rows, lightest first. `norm` is "euclidean", "manhattan" or "chebyshev"."""
    if are_few(*X.shape) or (copies := many_copies(X)) is None:
        return reachability_tree(scaled(X, norm), 1, n_threads)[0]
    numbers, firsts = copies
    ends, weights = reachability_tree(scaled(X.take(firsts, axis=0), norm), 1, n_threads)[0]
    originals = firsts[numbers]
    repeats = np.flatnonzero(originals != np.arange(len(X))).astype(np.int32)
    ends = np.concatenate([np.column_stack([originals[repeats], repeats]), firsts[ends]])
    return Edges(ends, np.concatenate([np.zeros(len(repeats)), weights]))


def reachability_tree(rows: Scaled, min_samples: int, n_threads: int, alpha: float = 1.0) -> tuple[Edges, np.ndarray]:
    """The spanning tree under mutual reachability (Campello and others, 2013), and each row's core distance.

    The core distance is that to the `min_samples`-th nearest row, counting the row itself. An edge weighs its length
    divided by `alpha`, or the core distance of either end, whichever is greatest.
    """
    stretch = alpha**2 if rows.norm == EUCLIDEAN else alpha
    span = span_few if are_few(*rows.points.shape) else _span_many
    edges, cores = span(rows, min_samples, stretch, n_threads)
    ends, weights = lightest_first(edges)
    return Edges(ends, true_distances(rows, weights) / alpha), true_distances(rows, cores)


def lightest_first(edges: Edges) -> Edges:
    ranking = edges.weights.argsort()
    return Edges(edges.ends.take(ranking, axis=0), edges.weights.take(ranking))


def _span_many(rows: Scaled, min_samples: int, stretch: float, n_threads: int) -> tuple[Edges, np.ndarray]:
    searcher = Searcher(build_tree(rows, n_threads), n_threads)
    cores, lists = searcher.nearest(min_samples, min(max(_listing(searcher).first, min_samples + 1), _LONGEST_LIST))
    ends, weights = _boruvka(searcher, lists, cores * stretch)
    return Edges(searcher.tree.order.take(ends), weights), in_row_order(searcher.tree, cores)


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
            ranges = node_ranges(tree, components)
            task = Foreign(n_relisted, lists, components, ranges, cores, core_ranges, lightest.weights, slack)
            searcher.run(task, doubtful, n_relisted + 1)
            heads.points[doubtful] = doubtful
            offer(doubtful)
        count = join_components(lightest, resting, components, sizes, spare, edges)
    return edges


def linkage_from_edges(edges: Edges) -> np.ndarray:
    """SciPy's linkage matrix, for merges in the order of the edges. An edge names any one row of each side."""
    n = len(edges.weights) + 1
    edges = Edges(np.ascontiguousarray(edges.ends, np.int32), np.ascontiguousarray(edges.weights, np.float64))
    matrix = np.empty((n - 1, 4))
    if not fill_linkage(edges, np.arange(n, dtype=np.int32), np.arange(n), np.ones(n, np.int32), matrix):
        raise ValueError("The edges form a ring, so they are not a tree.")
    return matrix
