"""Ward's (1963), centroid and median linkage from the clusters' means and sizes alone, in linear memory."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from covey.core.row_kernels import LANES
from covey.core.rows import central_rows, largest_magnitude, median_point
from covey.core.tile import TILE
from covey.distances.blocks import as_tiles
from covey.hierarchy.kernels import boxes, merging, shortlists
from covey.hierarchy.kernels.forest import RULES, SCAN, WARD, Forest, new_forest
from covey.hierarchy.kernels.scan import Scan
from covey.hierarchy.linkage_matrix import from_merges
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import WORTH_A_THREAD, map_in_threads
from covey.neighbours.kdtree import build_tree, scaled

Merges = tuple[np.ndarray, np.ndarray]  # the pairs of clusters, and the squares of their heights

_FEW_FEATURES = 4
_FINAL_SCAN_WORK = 2**23  # pairs times features
_MERGES_AT_ONCE = 2**14  # between checks for Ctrl-C
_VALUES_AT_ONCE = 2**29  # likewise


def ward_linkage(points: np.ndarray, scale: float, n_threads: int) -> np.ndarray:
    """Every route follows the nearest-neighbour chain. They differ in how they find a cluster's nearest."""
    n, d = points.shape
    points = near_origin(points, scale)
    forest = new_forest(np.ones(n))
    if n <= min(40_000 // d, 400 * d):
        pairs, costs = ward_by_scan(points, forest)
    elif d <= _FEW_FEATURES or math.log2(n) > 1.5 * d + 3:
        pairs, costs = ward_by_boxes(points, forest, n_threads)
    else:
        pairs, costs = ward_by_shortlists(points, forest, n_threads, math.isqrt(_FINAL_SCAN_WORK // d) + 1)
    return from_merges(pairs, np.sqrt(costs) / scale, sort=True)


def centroid_linkage(points: np.ndarray, scale: float, method: str) -> np.ndarray:
    """Centroid or median linkage."""
    forest = new_forest(np.ones(len(points)))
    scan = _new_scan(near_origin(points, scale), forest.sizes, RULES.index(method))
    merge_by_priority(scan, forest, _VALUES_AT_ONCE // points.size + 1)
    return from_merges(forest.pairs, np.sqrt(forest.costs) / scale, sort=False)


def merge_by_priority(
    space: merging.Space, forest: Forest, n_steps: int, fetch: Callable[..., None] | None = None
) -> None:
    """Make all merges, cheapest first. A space that can lack a row needs `fetch`: see `matrix._LazyMatrix.fetch`."""
    n = len(forest.sizes)
    bounds = np.full((1, round_up(n, SCAN)), np.inf)
    bounds[0, :n] = -np.inf
    partners = np.zeros(n, np.intp)
    partner_sizes = np.full(n, -1.0)
    while forest.n_merges[0] < n - 1:
        needed = merging.merge_cheapest_first(space, forest, bounds, partners, partner_sizes, n_steps)
        if needed >= 0 and fetch is not None:
            fetch(needed, bounds.argmin(axis=1), bounds[0])


def ward_by_scan(points: np.ndarray, forest: Forest) -> Merges:
    """For few clusters: each search scans them all."""
    merging.follow_chain(_new_scan(points, forest.sizes, WARD), forest, merging.new_chain(len(points)), len(points) - 1)
    return forest.pairs, forest.costs


def _new_scan(points: np.ndarray, sizes: np.ndarray, rule: int) -> Scan:
    n = len(points)
    divisors = np.full(round_up(n, TILE), np.nan)
    np.divide(0.5, sizes, out=divisors[:n])
    return Scan(
        as_tiles(points), divisors, clusters=np.arange(n), places=np.arange(n), rule=rule, is_backward=np.ones(1, bool)
    )


def ward_by_boxes(points: np.ndarray, forest: Forest, n_threads: int) -> Merges:
    """For few features: searches use a kd-tree, which is rebuilt each time the clusters become several times fewer."""
    n, d = points.shape
    min_rebuilt, shrinkage = (3000, 8) if d <= _FEW_FEATURES else (300, 3)
    n_merges = n - (n // shrinkage if n > min_rebuilt else 1)
    rows = scaled(points)
    tree = build_tree(rows, n_threads, boxes.WIDTH)
    forest = new_forest(forest.sizes.take(tree.order), forest.tops.take(tree.order))
    space = _new_boxes(tree.nodes, tree.points if rows.scale == 1 else points[tree.order], forest.sizes)
    chain = merging.new_chain(n)
    start, size = 0, 1.0
    for done in range(0, n_merges, _MERGES_AT_ONCE):
        start, size = merging.sweep_boxes(space, forest, chain, start, size, min(done + _MERGES_AT_ONCE, n_merges))
    if n_merges < n - 1:
        live = np.flatnonzero(forest.sizes)
        means = space.leaves[live // boxes.WIDTH, :-1, live % boxes.WIDTH]
        _finish(forest, live, partial(ward_by_boxes, means, n_threads=n_threads))
    return tree.order.take(forest.pairs), forest.costs


def _finish(forest: Forest, live: np.ndarray, route: Callable[[Forest], Merges]) -> None:
    """Merge the `live` clusters by another route, as a smaller problem."""
    pairs, costs = route(new_forest(forest.sizes[live], forest.tops[live]))
    forest.pairs[-len(costs) :] = live[pairs]
    forest.costs[-len(costs) :] = costs


def _new_boxes(nodes: np.ndarray, points: np.ndarray, sizes: np.ndarray) -> boxes.Boxes:
    d = points.shape[1]
    place_of = np.empty(-(-len(points) // boxes.WIDTH), np.int64)
    depth = boxes.place_leaves(nodes, np.empty(len(nodes), np.int64), place_of)
    level_sizes = [2 ** max(depth - level, 0) for level in range(boxes.BITS, depth + boxes.BITS, boxes.BITS)]
    first_groups = np.cumsum([0, *level_sizes], dtype=np.intp)
    shapes = (len(place_of), d + 1), (int(first_groups[-1]), 2 * d + 1)
    leaves, groups = (aligned_zeros(a * b, boxes.WIDTH, np.float64).reshape(a, b, boxes.WIDTH) for a, b in shapes)
    made = boxes.Boxes(leaves, groups, first_groups[:-1], leaf_at=np.empty(2**depth, np.int32), place_of=place_of)
    boxes.fill_boxes(made, points, sizes)
    return made


def ward_by_shortlists(points: np.ndarray, forest: Forest, n_threads: int, n_scanned: int) -> Merges:
    """For many features: sweeps merge all that the lists allow, and between sweeps the empty lists are refilled.

    The last `n_scanned` clusters or fewer go to `ward_by_scan`.
    """
    centres = padded(points)
    n, depth = centres.shape
    entries = np.zeros((n, shortlists.LENGTH), shortlists.ENTRY)
    entries["cost"] = np.inf
    live = np.arange(n, dtype=np.int32)
    lists = shortlists.Shortlists(centres, entries, radii=np.zeros(n), parents=live.copy(), states=np.zeros(n, np.int8))
    chain = merging.new_chain(n)
    scale = 2.0 ** min(36 - math.frexp(largest_magnitude(points))[1], 500)
    shift = median_point(centres) * -scale
    tiles = aligned_zeros(-(-n // TILE) * depth, TILE, np.float32)
    max_searches = n

    def search(block: np.ndarray) -> None:
        shortlists.search(lists, forest.sizes, packed, block, np.zeros((shortlists.BLOCK, depth), np.float32))

    while len(live) > n_scanned:
        places = np.flatnonzero(entries["cost"][live, 0] == np.inf)
        if len(places) > max_searches:  # near a hub, most lists would run out again before they were used
            delays = np.where(lists.states[live[places]] == shortlists.AWAITED, -1, lists.radii[live[places]])
            places = places[np.argpartition(delays, max_searches)[:max_searches]]
        norms, inverse_sizes = np.zeros((2, round_up(len(live), TILE)), np.float32)
        packed = shortlists.Packed(clusters=live, tiles=tiles, norms=norms, inverse_sizes=inverse_sizes, scale=scale)
        shortlists.pack_clusters(centres, forest.sizes, shift, packed)
        blocks = [places[start : start + shortlists.BLOCK] for start in range(0, len(places), shortlists.BLOCK)]
        work = len(places) * (30 * (10 + 0.1 * depth) + len(live) * 0.01 * depth)
        map_in_threads(search, blocks, n_threads if work > WORTH_A_THREAD else 1)
        lists.states.fill(shortlists.FREE)
        for start in range(0, len(live), _MERGES_AT_ONCE):
            merging.sweep_lists(lists, forest, chain, live[start : start + _MERGES_AT_ONCE])
        is_live = forest.sizes[live] > 0
        max_searches = max(256, 8 * int(np.count_nonzero(~is_live)))
        live = live[is_live]
    if len(live) > 1:
        _finish(forest, live, partial(ward_by_scan, centres[live, : points.shape[1]]))
    return forest.pairs, forest.costs


def near_origin(points: np.ndarray, scale: float) -> np.ndarray:
    """Scaled points, with each column moved to its median if that rounds nothing: means of timestamps keep digits."""
    points = points * scale
    sample = central_rows(points)
    origin = sample[len(sample) // 2]
    for f in (abs(origin) > 16 * (sample[len(sample) * 3 // 4] - sample[len(sample) // 4])).nonzero()[0]:
        if np.array_equal((moved := points[:, f] - origin[f]) + origin[f], points[:, f]):
            points[:, f] = moved
    return points


def padded(points: np.ndarray) -> np.ndarray:
    centres = aligned_zeros(len(points), round_up(points.shape[1], LANES), np.float64)
    centres[:, : points.shape[1]] = points
    return centres
