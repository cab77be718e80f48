"""Ward's rule in many dimensions: each cluster keeps a few near ones, and a radius that no other comes within.

A merge never brings a cluster nearer than the nearer of its parts, so a list stays true while others merge, and a
merged cluster inherits both lists. Only a cluster whose list has run out searches them all, along with others, by
float32 products that rule out most and exact differences that decide the rest.
"""

from typing import NamedTuple

import numpy as np

from covey.core.row_kernels import FLOAT32_ERROR
from covey.core.tile import PANEL, PRODUCT, TILE, pack_tile, score_panel
from covey.hierarchy.kernels.forest import NO_NEARER, UNKNOWN, Forest, move_towards, ward_cost
from covey.jit import simd
from covey.jit.compiler import helper, inlined, kernel
from covey.jit.machine import as_index, lowest_bit, stack_matrix

LENGTH = 8
BLOCK = 128  # clusters that search together
ENTRY = np.dtype([("cost", "f8"), ("cluster", "i4"), ("size", "i4")])  # the cost holds while the size does
FREE, WAITING, AWAITED = range(3)
_TIE = 1 + 1e-13  # rounding must not push a tied cluster off the list
_UNDERFLOW = 1e-30  # squares below this are lost to float32
_BOUNDING_PRODUCTS = 2**15
_BOTH_LISTS = 2 * LENGTH


class Shortlists(NamedTuple):
    centres: np.ndarray
    entries: np.ndarray  # (clusters, LENGTH), the cheapest first; unused ones cost infinity
    radii: np.ndarray
    parents: np.ndarray  # the cluster that absorbed each one, or itself
    states: np.ndarray  # whether each is blocked by a search in this sweep, and whether others wait for its own


class Packed(NamedTuple):
    """The live clusters in float32, one in each lane."""

    clusters: np.ndarray
    tiles: np.ndarray
    norms: np.ndarray  # squared, and low enough to cover the error of a product; infinity in the padding
    inverse_sizes: np.ndarray  # of twice the sizes
    scale: float


@inlined
def _insert(entries: np.ndarray, radii: np.ndarray, a: int, b: int, size: float, cost: float) -> None:
    at = LENGTH - 1
    last = entries[a, at].cost
    radii[a] = min(radii[a], max(last, cost))
    if cost < last and cost <= radii[a] * _TIE:
        while at and entries[a, at - 1].cost > cost:
            entries[a, at] = entries[a, at - 1]
            at -= 1
        entries[a, at].cost = cost
        entries[a, at].cluster = b
        entries[a, at].size = size


@helper
def _refresh(lists: Shortlists, sizes: np.ndarray, a: int, b: int) -> None:
    """Make the list of `a` from its own and that of `b`, which is `a` itself or has just been absorbed."""
    entries = lists.entries
    parents = lists.parents
    n_found = 0
    found = stack_matrix(np.int64, 1, _BOTH_LISTS)
    costs = stack_matrix(np.float64, 1, _BOTH_LISTS)
    for at in range(LENGTH if a == b else _BOTH_LISTS):
        entry = entries[a, at] if at < LENGTH else entries[b, at - LENGTH]
        cost = entry.cost
        other = as_index(entry.cluster)
        if cost == np.inf:
            continue
        entry.cost = np.inf
        is_stale = a != b or sizes[other] != entry.size
        while parents[other] != other:
            parents[other] = other = as_index(parents[parents[other]])
        is_new = other != a
        for earlier in range(n_found):
            is_new &= found[0, earlier] != other
        if is_new:
            found[0, n_found] = other
            costs[0, n_found] = ward_cost(lists.centres, sizes, a, other) if is_stale else cost
            n_found += 1
    for at in range(n_found):
        _insert(entries, lists.radii, a, found[0, at], sizes[found[0, at]], costs[0, at])


@inlined
def nearest_on_list(lists: Shortlists, forest: Forest, a: int, limit: float) -> tuple[int, float]:
    first = lists.entries[a, 0]
    if first.cost < limit and forest.sizes[first.cluster] != first.size:
        _refresh(lists, forest.sizes, a, a)
    if min(first.cost, lists.radii[a] * _TIE) >= limit:
        return NO_NEARER, limit
    if first.cost == np.inf or lists.states[a] != FREE:
        return UNKNOWN, limit
    return as_index(first.cluster), first.cost


@inlined
def merge_lists(lists: Shortlists, forest: Forest, a: int, b: int) -> None:
    sizes = forest.sizes
    radii = lists.radii
    size_a = sizes[a]
    size_b = sizes[b]
    cost = ward_cost(lists.centres, sizes, a, b)
    # By Lance and Williams, the cost of a cluster on neither list is least when it is a single row or huge.
    from_single = ((size_a + 1) * radii[a] + (size_b + 1) * radii[b] - cost) / (size_a + size_b + 1)
    radii[a] = max(min(from_single, radii[a] + radii[b] - cost), min(radii[a], radii[b]))
    move_towards(lists.centres, a, b, size_b / (size_a + size_b))
    lists.parents[b] = a
    lists.states[a] = FREE
    sizes[a] = size_a + size_b
    _refresh(lists, sizes, a, b)
    sizes[a] = size_a


@kernel
def pack_clusters(centres: np.ndarray, sizes: np.ndarray, shift: np.ndarray, packed: Packed) -> None:
    depth = centres.shape[1]
    n = len(packed.clusters)
    for first in range(0, n, TILE):
        tile = packed.tiles[first // TILE * depth :]
        pack_tile(centres, packed.clusters, first, n, packed.scale, shift, tile)
        norms = simd.splat(0, np.float32, TILE)
        for f in range(depth):
            norms = simd.fma(simd.load(tile, (f, 0), TILE), simd.load(tile, (f, 0), TILE), norms)
        simd.store(packed.norms, first, simd.fma(norms, 1 - (2 * depth + 16) * FLOAT32_ERROR, -_UNDERFLOW))
    for at in range(n):
        packed.inverse_sizes[at] = 0.5 / sizes[packed.clusters[at]]
    for at in range(n, len(packed.norms)):
        packed.norms[at] = np.inf


@inlined
def _set_limit(limits: np.ndarray, q: int, packed: Packed, place: int, radius: float) -> None:
    """Put a radius in the filter's terms, rounded up. Nothing is nearer than 0."""
    limit = min(radius * packed.scale * packed.scale * (1 + 8 * FLOAT32_ERROR), 1e37) if radius > 0 else -1e37
    limits[0, q] = limit
    limits[1, q] = limit * packed.inverse_sizes[place] - packed.norms[place]


@inlined
def _bound_radii(packed: Packed, places: np.ndarray, queries: np.ndarray, radii: np.ndarray) -> None:
    """Radii that surely hold a full list, from the least cost in each lane of some tiles.

    Starting from infinity, a search would insert five times as many clusters as it keeps.
    """
    depth = queries.shape[1]
    least = stack_matrix(np.float32, PANEL, TILE)
    margin = 1 + (8 * depth + 64) * FLOAT32_ERROR
    for panel in range(0, len(places), PANEL):
        for j in range(PANEL):
            simd.store(least, (j, 0), simd.splat(np.inf, np.float32, TILE))
        for first in range(0, min(len(packed.clusters), _BOUNDING_PRODUCTS // depth + TILE), TILE):
            products = score_panel(PRODUCT, packed.tiles, first // TILE * depth, queries, None, panel)
            norms = simd.load(packed.norms, first, TILE)
            inverse_sizes = simd.load(packed.inverse_sizes, first, TILE)
            for j in range(PANEL):
                place = as_index(places[as_index(min(panel + j, len(places) - 1))])
                squares = simd.fma(norms + (packed.norms[place] + 4 * _UNDERFLOW), margin, products[j])
                costs = squares / (inverse_sizes + packed.inverse_sizes[place])
                simd.store(least, (j, 0), simd.minimum(costs, simd.load(least, (j, 0), TILE)))
        for j in range(min(PANEL, len(places) - panel)):
            costs = simd.load(least, (j, 0), TILE)
            for _ in range(LENGTH + 1):
                costs = simd.where(costs <= simd.least_of(costs), np.inf, costs)
            radii[packed.clusters[places[panel + j]]] = simd.least_of(costs) / packed.scale / packed.scale


@kernel
def search(lists: Shortlists, sizes: np.ndarray, packed: Packed, places: np.ndarray, queries: np.ndarray) -> None:
    """Fill the empty lists of up to BLOCK clusters, given by their places in `packed`. `queries` is scratch."""
    centres = lists.centres
    entries = lists.entries
    radii = lists.radii
    depth = queries.shape[1]
    limits = stack_matrix(np.float32, 2, BLOCK)
    passed = stack_matrix(np.int64, 1, PANEL)
    for q in range(len(places)):
        place = as_index(places[q])
        for f in range(depth):
            queries[q, f] = -2 * packed.tiles[place // TILE * depth + f, place % TILE]
    _bound_radii(packed, places, queries, radii)
    for q in range(BLOCK):
        limits[0, q] = 0
        limits[1, q] = -np.inf
        if q < len(places):
            _set_limit(limits, q, packed, places[q], radii[packed.clusters[places[q]]])

    for first in range(0, len(packed.clusters), TILE):
        for panel in range(0, len(places), PANEL):
            products = score_panel(PRODUCT, packed.tiles, first // TILE * depth, queries, None, panel)
            norms = simd.load(packed.norms, first, TILE)
            inverse_sizes = simd.load(packed.inverse_sizes, first, TILE)
            any_passed = 0
            for j in range(PANEL):
                q = as_index(panel + j)
                passed[0, j] = products[j] + norms <= simd.fma(inverse_sizes, limits[0, q], limits[1, q])
                any_passed |= (passed[0, j] != 0) << j
            while any_passed:
                j = lowest_bit(any_passed)
                any_passed &= any_passed - 1
                lanes = passed[0, j]
                place = as_index(places[panel + j])
                a = as_index(packed.clusters[place])
                while lanes:
                    b = as_index(packed.clusters[as_index(first + lowest_bit(lanes))])
                    lanes &= lanes - 1
                    if b != a:
                        _insert(entries, radii, a, b, sizes[b], ward_cost(centres, sizes, a, b))
                _set_limit(limits, panel + j, packed, place, radii[a])
