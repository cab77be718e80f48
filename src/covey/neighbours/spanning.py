"""Minimum spanning trees of points or of a graph, and the linkage matrix that a tree's edges make.

Many points go to Boruvka's algorithm (1926) on the kd-tree. Each point keeps a short list of edges and a lower bound on
all its others, so a round searches only from the points whose bound is below their component's lightest known edge.
"""

import numpy as np

from covey.core.duplicates import many_copies
from covey.core.messages import Progress
from covey.core.rows import read_only
from covey.jit.threads import map_ranges
from covey.neighbours import spanning_kernels as kernels
from covey.neighbours.brute_force import are_few, prim_on_points
from covey.neighbours.kdtree import Scaled, TreeSearch
from covey.neighbours.kdtree_kernels import EUCLIDEAN
from covey.neighbours.nearest_kernels import OutgoingEdges
from covey.neighbours.spanning_kernels import BestEdges, Edges

_MAX_LISTED = 12


def spanning_tree(
    rows: Scaled, min_samples: int, alpha: float, n_threads: int, progress: Progress | None
) -> tuple[Edges, np.ndarray]:
    """`NeighbourIndex.spanning_tree` under the rows' norm. Mutual reachability is from Campello and others (2013)."""
    if min_samples == 1 and not are_few(*rows.points.shape) and (copies := many_copies(rows.points)) is not None:
        numbers, firsts = copies
        distinct = rows._replace(points=read_only(rows.points.take(firsts, axis=0)))
        ends, weights = _span(distinct, 1, alpha, n_threads, progress)[0]
        repeats = np.flatnonzero(firsts[numbers] != np.arange(len(numbers))).astype(np.int32)
        ends = np.concatenate([np.column_stack([firsts[numbers[repeats]], repeats]), firsts[ends]])
        return Edges(ends, np.concatenate([np.zeros(len(repeats)), weights])), np.zeros(len(numbers))
    return _span(rows, min_samples, alpha, n_threads, progress)


def _span(
    rows: Scaled, min_samples: int, alpha: float, n_threads: int, progress: Progress | None
) -> tuple[Edges, np.ndarray]:
    core_factor = alpha**2 if rows.norm == EUCLIDEAN else alpha
    if are_few(*rows.points.shape):
        edges, cores = prim_on_points(rows, min_samples, core_factor, n_threads)
    else:
        edges, cores = _boruvka(TreeSearch(rows, n_threads, progress), min_samples, core_factor)
    ends, weights = lightest_first(edges)
    return Edges(ends, rows.lengths(weights) / alpha), rows.lengths(cores)


def _boruvka(search: TreeSearch, min_samples: int, core_factor: float) -> tuple[Edges, np.ndarray]:
    """As `prim_on_points`."""
    n = count = len(search.all_points)
    # With many features a search costs more, so the lists are longer at first and when they are refilled.
    n_listed, n_relisted, slack = (6, 4, 1.5) if search.prefilters else (4, 1, 2.0)
    core_distances, lists = search.nearest(min_samples, min(max(n_listed, min_samples + 1), _MAX_LISTED))
    cores = core_distances * core_factor
    np.maximum(lists.floors, cores, out=lists.floors)
    core_ranges = search.node_ranges(cores)
    components = search.all_points.copy()
    sizes = np.ones(n, np.int32)
    scratch = np.empty(n, np.int32)
    edges = Edges(np.empty((n - 1, 2), np.int32), np.empty(n - 1))
    best = BestEdges(search.all_points.copy(), np.empty(n))

    def offer(picks: np.ndarray) -> None:
        def update(start: int, stop: int) -> None:
            kernels.update_best_edges(lists, cores, components, picks[start:stop], best)

        map_ranges(update, len(picks), 8, search.n_threads)
        kernels.offer_best_edges(best, components, picks, lightest)

    while count > 1:
        lightest = Edges(np.empty((count, 2), np.int32), np.full(count, np.inf))
        offer(search.all_points)
        largest = int(sizes[:count].argmax())  # its search would cost most, and the others will reach it
        lightest.weights[largest] = 0
        stale = scratch[: kernels.list_stale(lists.floors, components, lightest.weights, scratch)]
        if len(stale):
            task = OutgoingEdges(
                k=n_relisted,
                lists=lists,
                components=components,
                component_ranges=search.node_ranges(components),
                cores=cores,
                core_ranges=core_ranges,
                bounds=lightest.weights,
                slack=slack,
            )
            search.run(task, n_relisted + 1, stale)
            best.points[stale] = stale
            offer(stale)
        count = kernels.join_components(lightest, largest, components, sizes, scratch, edges)
    return Edges(search.tree.order.take(edges.ends), edges.weights), search.in_row_order(core_distances)


def spanning_forest(n: int, edges: Edges) -> Edges:
    """The minimum spanning forest of a graph on n vertices. Edges are given, and returned, lightest first."""
    ends, weights = for_kernels(edges)
    chosen = np.empty(n - 1, np.intp)
    chosen = chosen[: kernels.choose_forest(ends, np.arange(n, dtype=np.int32), chosen)]
    return Edges(ends[chosen], weights[chosen])


def for_kernels(edges: Edges) -> Edges:
    return Edges(np.ascontiguousarray(edges.ends, np.int32), np.ascontiguousarray(edges.weights, np.float64))


def lightest_first(edges: Edges, stable: bool = False) -> Edges:
    order = edges.weights.argsort()
    weights = edges.weights.take(order)
    if stable and (weights[1:] == weights[:-1]).any():
        order = edges.weights.argsort(kind="stable")  # several times slower
    return Edges(edges.ends.take(order, axis=0), weights)


def linkage_from_edges(edges: Edges) -> np.ndarray:
    """SciPy's linkage matrix, for merges in the order of the edges. An edge names any one row of each side."""
    n = len(edges.weights) + 1
    edges = for_kernels(edges)
    matrix = np.empty((n - 1, 4))
    if not kernels.fill_linkage(edges, np.arange(n, dtype=np.int32), np.arange(n), np.ones(n, np.int32), matrix):
        raise ValueError("The edges form a cycle, so they are not a tree.")
    return matrix
