"""The two merge loops. Each runs on any `Space`, which holds the clusters and finds a cluster's nearest.

The nearest-neighbour chain (Benzécri, 1982; Juan, 1982) steps from each cluster to its nearest until two are mutual. It
is exact for the reducible rules, under which a merge makes no other merge cheaper. The other rules merge the cheapest
pair first (Müllner, 2011).
"""

from typing import NamedTuple

import numpy as np

from covey.hierarchy.kernels.boxes import Boxes, merge_in_boxes, nearest_in_boxes
from covey.hierarchy.kernels.forest import NO_NEARER, UNKNOWN, Forest, first_least, record_merge
from covey.hierarchy.kernels.row_cache import RowCache, get_row, merge_rows, nearest_in_row, release_row
from covey.hierarchy.kernels.scan import Scan, merge_in_scan, nearest_by_scan
from covey.hierarchy.kernels.shortlists import AWAITED, FREE, WAITING, Shortlists, merge_lists, nearest_on_list
from covey.jit.compiler import by_type, inlined, kernel

Space = RowCache | Shortlists | Boxes | Scan

# A cluster's nearest and its cost, if that is under a limit; or UNKNOWN if the driver must fetch something first.
nearest = by_type(
    {RowCache: nearest_in_row, Shortlists: nearest_on_list, Boxes: nearest_in_boxes, Scan: nearest_by_scan}, inline=True
)
merge = by_type(
    {RowCache: merge_rows, Shortlists: merge_lists, Boxes: merge_in_boxes, Scan: merge_in_scan}, inline=True
)
is_loaded = by_type(
    {RowCache: get_row} | dict.fromkeys((Shortlists, Boxes, Scan), lambda space, forest, a: True), inline=True
)
release = by_type({RowCache: release_row, Scan: lambda space, forest, a: None}, inline=True)  # not needed for a while

_MAX_SIZE_RATIO = 16  # times the size that a sweep has reached


class Chain(NamedTuple):
    links: np.ndarray
    costs: np.ndarray  # from each link to the one before; they fall strictly, so ties cannot make a loop
    is_link: np.ndarray
    length: np.ndarray  # one integer


def new_chain(n: int) -> Chain:
    return Chain(links=np.empty(n, np.intp), costs=np.empty(n), is_link=np.zeros(n, bool), length=np.zeros(1, np.intp))


@inlined
def _push(chain: Chain, a: int, cost: float) -> None:
    at = chain.length[0]
    chain.links[at] = a
    chain.costs[at] = cost
    chain.is_link[a] = True
    chain.length[0] = at + 1


@inlined
def _drop(chain: Chain) -> None:
    for at in range(chain.length[0]):
        chain.is_link[chain.links[at]] = False
    chain.length[0] = 0


@inlined
def _follow(space: Space, forest: Forest, chain: Chain, start: int, last_merge: int, largest: float) -> int:
    """The chain ends once the start has merged, or is dropped at a cluster above the `largest` size.

    If that is infinite, it goes on from the new cluster.
    """
    if chain.length[0] == 0:
        _push(chain, start, np.inf)
    while chain.length[0] and forest.n_merges[0] < last_merge:
        top = chain.length[0] - 1
        a = chain.links[top]
        limit = chain.costs[top]
        if forest.sizes[a] > largest:
            _drop(chain)
            break
        b, cost = nearest(space, forest, a, limit)
        if b == UNKNOWN:
            return a
        if b != NO_NEARER and not chain.is_link[b]:  # only rounding can lead back into the chain
            _push(chain, b, cost)
            continue
        b = chain.links[top - 1]
        if not is_loaded(space, forest, b):
            return b
        chain.is_link[a] = chain.is_link[b] = False
        chain.length[0] = top - 1
        if forest.sizes[b] >= forest.sizes[a]:
            a, b = b, a
        merge(space, forest, a, b)
        record_merge(forest, a, b, max(limit, forest.tops[a], forest.tops[b]))
        if top == 1 and largest == np.inf:
            _push(chain, a, np.inf)
    return -1


@kernel
def follow_chain(space: Space, forest: Forest, chain: Chain, last_merge: int) -> int:
    """Go on until there are `last_merge` merges and return -1, or return a cluster whose row is missing."""
    return _follow(space, forest, chain, 0, last_merge, np.inf)


@kernel
def sweep_lists(lists: Shortlists, forest: Forest, chain: Chain, starts: np.ndarray) -> None:
    """Follow a chain from each start, until it meets a cluster that must search or that waits for a search."""
    for start in starts:
        if forest.sizes[start] and lists.states[start] == FREE:
            tip = _follow(lists, forest, chain, start, len(forest.costs), np.inf)
            for at in range(chain.length[0]):
                link = chain.links[at]
                lists.states[link] = AWAITED if link == tip != start else WAITING
            _drop(chain)


@kernel
def sweep_boxes(
    boxes: Boxes, forest: Forest, chain: Chain, start: int, size: float, last_merge: int
) -> tuple[int, float]:
    """Follow a chain from each cluster up to a size, which doubles with each sweep. Return where to resume.

    So clusters grow evenly: one large cluster among small ones would have to search many boxes. A chain from a far row
    would build such a cluster on its way, so it is dropped until the others have grown.
    """
    while forest.n_merges[0] < last_merge:
        if chain.length[0] or 0 < forest.sizes[start] <= size:
            _follow(boxes, forest, chain, start, last_merge, _MAX_SIZE_RATIO * size)
        start, size = (start + 1, size) if start + 1 < len(forest.sizes) else (0, 2 * size)
    return start, size


@kernel
def merge_cheapest_first(
    space: Space, forest: Forest, bounds: np.ndarray, partners: np.ndarray, partner_sizes: np.ndarray, n_steps: int
) -> int:
    """Every pair costs at least the bound of the member that was scanned last. Return a row that is missing, or -1."""
    for _ in range(n_steps):
        if forest.n_merges[0] == len(forest.costs):
            break
        a, cost = first_least(bounds, 0, np.inf)
        b = partners[a]
        if not is_loaded(space, forest, a):
            return a
        if forest.sizes[b] == partner_sizes[a]:
            if not is_loaded(space, forest, b):
                return b
            merge(space, forest, a, b)
            record_merge(forest, a, b, cost)
            bounds[0, b] = np.inf
        partners[a], bounds[0, a] = nearest(space, forest, a, np.inf)
        partner_sizes[a] = forest.sizes[partners[a]]
        release(space, forest, a)
    return -1
