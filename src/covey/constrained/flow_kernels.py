"""The cheapest assignment under limits on the loads: a transportation problem with many sources and k sinks.

Given a price for each cluster, every item takes the cluster where its cost plus the price is least. Successive shortest
paths then move load from clusters with too much to clusters with too little, and adjust the prices, on a graph of only
the k clusters (Tokuyama and Nakano, Efficient algorithms for the Hitchcock transportation problem, 1995). One more
vertex, the hub, takes each cluster's quota, which may lie anywhere within its limits.

The arc from cluster a to b costs the least that an item of a would lose by moving to b. Instead of a heap for each arc,
each cluster keeps its items in blocks, and each block the vector of its least losses. An item may end in pieces, in
several clusters, but never if all loads are 1.
"""

from typing import NamedTuple

import numpy as np

from covey.constrained.records import LANES, Limits
from covey.jit import simd
from covey.jit.compiler import helper, inlined
from covey.jit.machine import as_index, lowest_bit

NONE = -1
_FINITE = np.finfo(np.float64).max


class Pieces(NamedTuple):
    """Who holds what. A slot holds one piece of an item, and a block is `1 << block_bits` slots of one cluster."""

    block_bits: int
    items: np.ndarray  # of each slot, or NONE
    amounts: np.ndarray
    next_slots: np.ndarray  # the item's next piece, or for an empty slot the cluster's next empty one
    first_slots: np.ndarray  # of each item
    owners: np.ndarray  # of each block
    next_blocks: np.ndarray
    first_blocks: np.ndarray  # of each cluster. The last entry counts the blocks in use
    first_holes: np.ndarray
    block_losses: np.ndarray
    losses: np.ndarray  # the arcs' costs: a line for each cluster and the hub


class Paths(NamedTuple):
    """Scratch for Dijkstra's algorithm, with an entry for each cluster and the hub."""

    excesses: np.ndarray
    quotas: np.ndarray
    open_distances: np.ndarray  # infinite once settled
    open_prices: np.ndarray  # the same
    distances: np.ndarray
    parents: np.ndarray
    settled: np.ndarray
    slots: np.ndarray  # the piece that the path brings to each cluster


@inlined
def _open_block(pieces: Pieces, cluster: int) -> None:
    block = pieces.first_blocks[-1]
    pieces.first_blocks[-1] += 1
    pieces.owners[block] = cluster
    pieces.next_blocks[block] = pieces.first_blocks[cluster]
    pieces.first_blocks[cluster] = block
    first = block << pieces.block_bits
    stop = (block + 1) << pieces.block_bits
    for slot in range(first, stop):
        pieces.items[as_index(slot)] = NONE
        pieces.next_slots[as_index(slot)] = slot + 1
    pieces.next_slots[stop - 1] = NONE
    pieces.first_holes[cluster] = first
    for column in range(0, pieces.losses.shape[1], LANES):
        simd.store(pieces.block_losses, (block, column), simd.splat(np.inf, np.float64, LANES))


@inlined
def _give(pieces: Pieces, costs: np.ndarray, item: int, cluster: int, amount: float) -> None:
    slot = pieces.first_slots[item]
    while slot != NONE:
        if pieces.owners[slot >> pieces.block_bits] == cluster:
            pieces.amounts[slot] += amount
            return
        slot = pieces.next_slots[slot]
    if pieces.first_holes[cluster] == NONE:
        _open_block(pieces, cluster)
    at = as_index(pieces.first_holes[cluster])
    pieces.first_holes[cluster] = pieces.next_slots[at]
    pieces.items[at] = item
    pieces.amounts[at] = amount
    pieces.next_slots[at] = pieces.first_slots[item]
    pieces.first_slots[item] = at
    block = at >> pieces.block_bits
    own = costs[item, cluster]
    for column in range(0, costs.shape[1], LANES):
        loss = simd.load(costs, (item, column), LANES) - own
        in_block = simd.load(pieces.block_losses, (block, column), LANES)
        simd.store(pieces.block_losses, (block, column), simd.minimum(loss, in_block))
        in_cluster = simd.load(pieces.losses, (cluster, column), LANES)
        simd.store(pieces.losses, (cluster, column), simd.minimum(loss, in_cluster))


@inlined
def _forget_losses(pieces: Pieces, costs: np.ndarray, item: int, block: int) -> int:
    """Find the least losses anew wherever they were those of an item that has left. Count the vectors read."""
    cluster = as_index(pieces.owners[block])
    n_read = 0
    for column in range(0, costs.shape[1], LANES):
        loss = simd.load(costs, (item, column), LANES) - costs[item, cluster]
        arcs = loss <= _FINITE
        if 0 <= cluster - column < LANES:
            arcs &= ~(1 << (cluster - column))
        if not arcs & (loss <= simd.load(pieces.block_losses, (block, column), LANES)):
            continue
        least = simd.splat(np.inf, np.float64, LANES)
        for slot in range(block << pieces.block_bits, (block + 1) << pieces.block_bits):
            other = pieces.items[as_index(slot)]
            if other != NONE:
                least = simd.minimum(simd.load(costs, (other, column), LANES) - costs[as_index(other), cluster], least)
        simd.store(pieces.block_losses, (block, column), least)
        n_read += 1 << pieces.block_bits
        if arcs & (loss <= simd.load(pieces.losses, (cluster, column), LANES)):
            each = pieces.first_blocks[cluster]
            while each != NONE:
                least = simd.minimum(simd.load(pieces.block_losses, (each, column), LANES), least)
                each = pieces.next_blocks[as_index(each)]
                n_read += 2
            simd.store(pieces.losses, (cluster, column), least)
    return n_read


@inlined
def _take(pieces: Pieces, costs: np.ndarray, slot: int, amount: float) -> int:
    pieces.amounts[slot] -= amount
    if pieces.amounts[slot] > 0:
        return 0
    item = as_index(pieces.items[slot])
    before = pieces.first_slots[item]
    if before == slot:
        pieces.first_slots[item] = pieces.next_slots[slot]
    else:
        while pieces.next_slots[before] != slot:
            before = pieces.next_slots[before]
        pieces.next_slots[before] = pieces.next_slots[slot]
    block = slot >> pieces.block_bits
    pieces.items[slot] = NONE
    pieces.next_slots[slot] = pieces.first_holes[pieces.owners[block]]
    pieces.first_holes[pieces.owners[block]] = slot
    return _forget_losses(pieces, costs, item, block)


@inlined
def _cheapest_slot(pieces: Pieces, costs: np.ndarray, cluster: int, target: int) -> int:
    """The piece whose loss is the cost of the arc."""
    loss = pieces.losses[cluster, target]
    block = as_index(pieces.first_blocks[cluster])
    while pieces.block_losses[block, target] != loss:
        block = as_index(pieces.next_blocks[block])
    slot = block << pieces.block_bits
    while True:
        item = pieces.items[as_index(slot)]
        if item != NONE and costs[as_index(item), target] - costs[as_index(item), cluster] == loss:
            return slot
        slot += 1


@inlined
def cheapest_cluster(costs: np.ndarray, line: int, prices: np.ndarray, price_share: float) -> int:
    least = simd.splat(np.inf, np.float64, LANES)
    columns = simd.splat(0, np.int64, LANES)
    for column in range(0, costs.shape[1], LANES):
        offer = simd.fma(simd.load(prices, column, LANES), price_share, simd.load(costs, (line, column), LANES))
        columns = simd.where(~(least <= offer), column, columns)
        least = simd.minimum(offer, least)
    lane = lowest_bit(least <= simd.least_of(least))
    return simd.lane(columns, lane) + lane


@inlined
def _deal(
    costs: np.ndarray, loads: np.ndarray, prices: np.ndarray, labels: np.ndarray, pieces: Pieces, paths: Paths
) -> None:
    """Give each item to its cheapest cluster. In a tie it stays, or repeated rows would all have to move again."""
    for cluster in range(len(paths.quotas)):
        pieces.first_blocks[cluster] = pieces.first_holes[cluster] = NONE
        paths.excesses[cluster] = 0.0
        for column in range(costs.shape[1]):
            pieces.losses[cluster, column] = np.inf
    pieces.first_blocks[-1] = 0
    for item in range(len(loads)):
        pays = 1.0 if loads[item] > 0 else 0.0
        old = as_index(labels[item])
        new = as_index(cheapest_cluster(costs, item, prices, pays))
        is_tie = costs[item, old] + pays * prices[old] <= costs[item, new] + pays * prices[new]
        labels[item] = old if is_tie else new
    for item in range(len(loads)):
        pieces.first_slots[item] = NONE
        if loads[item] > 0:
            _give(pieces, costs, item, as_index(labels[item]), loads[item])
            paths.excesses[as_index(labels[item])] += loads[item]


@inlined
def _set_quota(limits: Limits, cluster: int, quota: float, pieces: Pieces, paths: Paths) -> None:
    hub = len(limits.lower)
    paths.excesses[cluster] -= quota - paths.quotas[cluster]
    paths.excesses[hub] += quota - paths.quotas[cluster]
    paths.quotas[cluster] = quota
    pieces.losses[hub, cluster] = 0.0 if quota > limits.lower[cluster] else np.inf


@inlined
def _set_quotas(limits: Limits, prices: np.ndarray, pieces: Pieces, paths: Paths) -> None:
    """A cluster that charges more than the hub is due its most, and one that charges less its least."""
    hub = len(limits.lower)
    paths.excesses[hub] = 0.0
    for column in range(pieces.losses.shape[1]):
        pieces.losses[hub, column] = np.inf
    for cluster in range(hub):
        load = paths.excesses[cluster]
        paths.excesses[hub] -= load
        paths.quotas[cluster] = 0.0
        wanted = load if prices[cluster] == prices[hub] else np.inf * (prices[cluster] - prices[hub])
        _set_quota(limits, cluster, min(max(wanted, limits.lower[cluster]), limits.upper[cluster]), pieces, paths)


@inlined
def _shortest_path(
    limits: Limits, source: int, prices: np.ndarray, losses: np.ndarray, paths: Paths
) -> tuple[int, int]:
    """Find the nearest vertex with too little, or NONE, and raise the prices of those nearer. Also count them."""
    hub = len(limits.lower)
    for column in range(0, len(prices), LANES):
        simd.store(paths.open_distances, column, simd.splat(np.inf, np.float64, LANES))
        simd.store(paths.open_prices, column, simd.load(prices, column, LANES))
    vertex = as_index(source)
    distance = 0.0
    n_settled = 0
    while paths.excesses[vertex] >= 0:
        paths.settled[n_settled] = vertex
        paths.distances[n_settled] = distance
        n_settled += 1
        if vertex != hub:
            losses[vertex, hub] = 0.0 if paths.quotas[vertex] < limits.upper[vertex] else np.inf
        paths.open_distances[vertex] = paths.open_prices[vertex] = np.inf
        least = simd.splat(np.inf, np.float64, LANES)
        columns = simd.splat(0, np.int64, LANES)
        for column in range(0, len(prices), LANES):
            priced = simd.load(losses, (vertex, column), LANES) + simd.load(paths.open_prices, column, LANES)
            offer = simd.maximum(priced - prices[vertex], 0.0) + distance  # rounding can leave an arc just below zero
            known = simd.load(paths.open_distances, column, LANES)
            parents = simd.where(~(known <= offer), vertex, simd.load(paths.parents, column, LANES))
            simd.store(paths.parents, column, parents)
            known = simd.minimum(offer, known)
            simd.store(paths.open_distances, column, known)
            columns = simd.where(~(least <= known), column, columns)
            least = simd.minimum(known, least)
        distance = simd.least_of(least)
        if distance == np.inf:
            return NONE, n_settled
        lane = lowest_bit(least <= distance)
        vertex = as_index(simd.lane(columns, lane) + lane)
    for at in range(n_settled):
        prices[as_index(paths.settled[at])] += distance - paths.distances[at]
    return vertex, n_settled


@inlined
def _choose_pieces(costs: np.ndarray, hub: int, source: int, sink: int, pieces: Pieces, paths: Paths) -> None:
    """Find the piece for each arc. If two are of one item, the path skips what lies between, which costs the same."""
    vertex = sink
    while vertex != source:
        parent = paths.parents[vertex]
        slot = NONE if hub in (parent, vertex) else _cheapest_slot(pieces, costs, as_index(parent), as_index(vertex))
        paths.slots[vertex] = slot
        if slot != NONE and pieces.next_slots[pieces.first_slots[pieces.items[slot]]] != NONE:
            later = sink
            while paths.slots[later] == NONE or pieces.items[paths.slots[later]] != pieces.items[slot]:
                later = paths.parents[later]
            paths.parents[later] = parent
            paths.slots[later] = slot
        vertex = parent


@inlined
def _augment(costs: np.ndarray, limits: Limits, source: int, sink: int, pieces: Pieces, paths: Paths) -> int:
    """Send as much along the path as it takes, and return the work."""
    hub = len(limits.lower)
    _choose_pieces(costs, hub, source, sink, pieces, paths)
    amount = min(paths.excesses[source], -paths.excesses[sink])
    vertex = sink
    while vertex != source:
        parent = paths.parents[vertex]
        if vertex == hub:
            amount = min(amount, limits.upper[parent] - paths.quotas[parent])
        elif parent == hub:
            amount = min(amount, paths.quotas[vertex] - limits.lower[vertex])
        else:
            amount = min(amount, pieces.amounts[paths.slots[vertex]])
        vertex = parent
    work = 0
    vertex = sink
    while vertex != source:
        parent = paths.parents[vertex]
        if vertex == hub:
            _set_quota(limits, parent, paths.quotas[parent] + amount, pieces, paths)
        elif parent == hub:
            _set_quota(limits, vertex, paths.quotas[vertex] - amount, pieces, paths)
        else:
            item = as_index(pieces.items[paths.slots[vertex]])
            work += 60 + _take(pieces, costs, as_index(paths.slots[vertex]), amount)
            _give(pieces, costs, item, as_index(vertex), amount)
            paths.excesses[parent] -= amount
            paths.excesses[vertex] += amount
        vertex = parent
    return work


@inlined
def _label_by_largest_piece(pieces: Pieces, labels: np.ndarray) -> None:
    for item in range(len(labels)):
        slot = pieces.first_slots[item]
        largest = 0.0
        while slot != NONE:
            if pieces.amounts[as_index(slot)] > largest:
                largest = pieces.amounts[as_index(slot)]
                labels[item] = pieces.owners[as_index(slot >> pieces.block_bits)]
            slot = pieces.next_slots[as_index(slot)]


@helper
def balance(
    costs: np.ndarray,
    loads: np.ndarray,
    limits: Limits,
    prices: np.ndarray,
    labels: np.ndarray,
    pieces: Pieces,
    paths: Paths,
) -> float:
    """Assign the items at least cost, starting from any prices, and return the work. The limits must be feasible.

    `costs` are for a unit of load. Its lines are padded with infinity, for the hub and to whole vectors.
    An item without load just takes its cheapest cluster.
    """
    hub = len(limits.lower)
    n_vectors = costs.shape[1] // LANES
    work = 0.0
    source = 0
    is_dealt = False
    while source <= hub:
        if not is_dealt or pieces.first_blocks[-1] + hub > len(pieces.owners):  # a new deal frees the empty blocks
            _deal(costs, loads, prices, labels, pieces, paths)
            _set_quotas(limits, prices, pieces, paths)
            work += len(loads) * (6 + 1.5 * n_vectors)
            is_dealt = True
            source = 0
        if paths.excesses[source] <= 0:
            source += 1
            continue
        sink, n_settled = _shortest_path(limits, source, prices, pieces.losses, paths)
        if sink == NONE:
            break
        work += n_settled * (15 + 2 * n_vectors) + _augment(costs, limits, source, sink, pieces, paths)
    for cluster in range(hub):
        is_inside = limits.lower[cluster] < paths.quotas[cluster] < limits.upper[cluster]
        prices[cluster] = 0.0 if is_inside else prices[cluster] - prices[hub]
    prices[hub] = 0.0
    _label_by_largest_piece(pieces, labels)
    return work
