"""Ward's linkage (Hierarchical grouping to optimize an objective function, 1963) from means and sizes alone."""

import math

import numpy as np

from covey.core.rows import largest_magnitude, median_point
from covey.core.tile import TILE
from covey.hierarchy.centres import by_scanning
from covey.hierarchy.kernels import boxes, shortlists
from covey.hierarchy.kernels.chains import new_chain, sweep_boxes, sweep_lists
from covey.hierarchy.kernels.forest import new_forest
from covey.hierarchy.merges import lowest_first, padded
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import WORTH_A_THREAD, map_in_threads
from covey.neighbours.kdtree import build_tree, scaled

_FEW_FEATURES = 4
_REBUILDING = (3000, 8), (300, 3)  # for few features and more: above this many clusters, once this many times fewer
_SCANNED_VALUES, _SCANNED_FOR_A_FEATURE = 40_000, 400  # up to these, it is quickest to scan all clusters
_LAST_SCANNED_WORK = 2**23  # pairs times features
_MERGES_AT_ONCE = 2**14  # between checks for Ctrl-C
_LEAST_SEARCHES, _SEARCHES_FOR_A_MERGE = 256, 8


def _boxes_for(nodes: np.ndarray, points: np.ndarray, sizes: np.ndarray) -> boxes.Boxes:
    n_leaves, d = -(-len(points) // boxes.WIDTH), points.shape[1]
    place_of = np.empty(n_leaves, np.int64)
    depth = boxes.place_leaves(nodes, np.empty(len(nodes), np.int64), place_of)
    first_groups = [0]
    for level in range(boxes.BITS, depth + boxes.BITS, boxes.BITS):
        first_groups.append(first_groups[-1] + 2 ** max(depth - level, 0))
    shapes = (n_leaves, d + 1), (first_groups.pop(), 2 * d + 1)
    leaves, groups = (aligned_zeros(a * b, boxes.WIDTH, np.float64).reshape(a, b, boxes.WIDTH) for a, b in shapes)
    made = boxes.Boxes(leaves, groups, np.array(first_groups, np.intp), np.empty(2**depth, np.int32), place_of)
    boxes.fill_boxes(made, points, sizes)
    return made


def by_boxes(points: np.ndarray, sizes: np.ndarray, tops: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of clusters that merge, and the squares of their heights. `tops` are those of earlier merges."""
    rows, pairs, costs = np.arange(len(points)), [], []
    worth_rebuilding, shrinkage = _REBUILDING[points.shape[1] > _FEW_FEATURES]
    while True:
        tree, n = build_tree(scaled(points), n_threads, boxes.WIDTH), len(points)
        rows, forest = rows.take(tree.order), new_forest(sizes.take(tree.order), tops.take(tree.order))
        space = _boxes_for(tree.nodes, tree.points if tree.scale == 1 else points[tree.order], forest.sizes)
        n_merges, chain, turn = n - (n // shrinkage if n > worth_rebuilding else 1), new_chain(n), (0, 1.0)
        for done in range(0, n_merges, _MERGES_AT_ONCE):
            turn = sweep_boxes(space, forest, chain, *turn, min(done + _MERGES_AT_ONCE, n_merges))
        pairs.append(rows.take(forest.pairs[:n_merges]))
        costs.append(forest.costs[:n_merges])
        if n_merges == n - 1:
            return np.concatenate(pairs), np.concatenate(costs)
        live = np.flatnonzero(forest.sizes)
        points = space.leaves[live // boxes.WIDTH, :-1, live % boxes.WIDTH]
        rows, sizes, tops = rows[live], forest.sizes[live], forest.tops[live]


def by_shortlists(
    points: np.ndarray, sizes: np.ndarray, tops: np.ndarray, n_threads: int, n_left: int
) -> tuple[np.ndarray, np.ndarray]:
    """As `by_boxes`. Sweeps merge all that the lists allow, and between them the clusters that are stuck search.

    The last `n_left` clusters or fewer go to `by_scanning`.
    """
    centres, n = padded(points), len(points)
    entries = np.zeros((n, shortlists.LENGTH), shortlists.ENTRY)
    entries["cost"] = np.inf
    lists = shortlists.Shortlists(centres, entries, np.zeros(n), np.arange(n, dtype=np.int32), np.zeros(n, np.int8))
    forest, chain, depth = new_forest(sizes, tops), new_chain(n), centres.shape[1]
    scale = 2.0 ** min(36 - math.frexp(largest_magnitude(points))[1], 500)
    shift, tiles = median_point(centres) * -scale, aligned_zeros(-(-n // TILE) * depth, TILE, np.float32)
    live, allowance = np.arange(n, dtype=np.int32), n
    while len(live) > n_left:
        places = np.flatnonzero(entries["cost"][live, 0] == np.inf)
        if len(places) > allowance:  # round a hub, most lists would run out again before they were used
            delays = np.where(lists.states[live[places]] == shortlists.AWAITED, -1, lists.radii[live[places]])
            places = places[np.argpartition(delays, allowance)[:allowance]]
        norms, inverse_sizes = np.zeros((2, round_up(len(live), TILE)), np.float32)
        packed = shortlists.Packed(live, tiles, norms, inverse_sizes, scale)
        shortlists.pack_clusters(centres, forest.sizes, shift, packed)
        _search(lists, forest.sizes, packed, places, n_threads)
        lists.states.fill(shortlists.FREE)
        for start in range(0, len(live), _MERGES_AT_ONCE):
            sweep_lists(lists, forest, chain, live[start : start + _MERGES_AT_ONCE])
        n_before, live = len(live), live[forest.sizes[live] > 0]
        allowance = max(_LEAST_SEARCHES, _SEARCHES_FOR_A_MERGE * (n_before - len(live)))
    if len(live) > 1:
        pairs, costs = by_scanning(centres[live, : points.shape[1]], sizes[live], tops[live])
        forest.pairs[-len(costs) :], forest.costs[-len(costs) :] = live[pairs], costs
    return forest.pairs, forest.costs


def _search(
    lists: shortlists.Shortlists, sizes: np.ndarray, packed: shortlists.Packed, places: np.ndarray, n_threads: int
) -> None:
    depth = lists.centres.shape[1]

    def search_block(start: int) -> None:
        queries = np.zeros((shortlists.BLOCK, depth), np.float32)
        shortlists.search(lists, sizes, packed, places[start : start + shortlists.BLOCK], queries)

    work = len(places) * (30 * (10 + 0.1 * depth) + len(packed.clusters) * 0.01 * depth)
    map_in_threads(search_block, range(0, len(places), shortlists.BLOCK), n_threads if work > WORTH_A_THREAD else 1)


def ward_linkage(points: np.ndarray, scale: float, n_threads: int) -> np.ndarray:
    """`points` are multiplied by `scale` already."""
    n, d = points.shape
    clusters = points, np.ones(n), np.zeros(n)
    if n <= min(_SCANNED_VALUES // d, _SCANNED_FOR_A_FEATURE * d):
        pairs, costs = by_scanning(*clusters)
    elif d <= _FEW_FEATURES or math.log2(n) > 1.5 * d + 3:
        pairs, costs = by_boxes(*clusters, n_threads)
    else:
        pairs, costs = by_shortlists(*clusters, n_threads, math.isqrt(_LAST_SCANNED_WORK // d) + 1)
    return lowest_first(pairs, np.sqrt(costs) / scale)
