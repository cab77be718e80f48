"""Rounds of the Leiden algorithm (Traag, Waltman and van Eck, 2019).

A round moves vertices between clusters, refines each cluster into connected groups, contracts the groups, and goes on
with the smaller graph until no two vertices join. Those vertices are its clusters, which are therefore connected.

Departures: in the refinement a vertex joins the best group, not one drawn at random, and the group need not be well
connected to the rest of its cluster. The random order of the vertices makes the rounds differ. Moving ends after a few
visits to each vertex, as the next round takes it up.

Weights are integers, so their sums are exact. A clustering's cost is the weight of the edges that it cuts, plus a
penalty times the sum of its clusters' squared degrees. That is 1 - modularity, times the graph's weight.
"""

from typing import NamedTuple

import numpy as np

from covey.jit.compiler import helper, kernel
from covey.jit.machine import as_index, prefetch
from covey.jit.random_numbers import draw

ROUND, LEVEL, SIZE, HEAD, TAIL, N_STATES = range(6)
BEST, LAST = range(2)
VERTEX_WORK = 20  # for a visit, in rough nanoseconds
EDGE_WORK = 2
_TOTAL_WEIGHT = 2.0**60
_MAX_VISITS = 3  # for each vertex of a level, on average
_LOOK_AHEAD = 4
_LEAST_GAIN = 1e-12


class Network(NamedTuple):
    """A graph in CSR form, without its loops. They count in the degrees, and so do edges that were left out."""

    starts: np.ndarray  # int64
    ends: np.ndarray  # int32
    weights: np.ndarray  # int64, above zero
    degrees: np.ndarray  # int64


class Room(NamedTuple):
    """What the rounds work in. It serves any network up to the size that it was made for."""

    state: np.ndarray  # where the rounds have got to; zeros before the first
    costs: np.ndarray  # the best and the last round's
    stream: np.ndarray
    labels: np.ndarray  # of the level's vertices. Vertex v of n may found the cluster n + v
    places: np.ndarray  # for each vertex of the network, the level's vertex that holds it
    order: np.ndarray
    groups: np.ndarray
    queue: np.ndarray  # a ring, whose length is a power of two above the number of vertices
    is_queued: np.ndarray
    spare: np.ndarray  # this and the next two have twice as many entries as there are vertices
    totals: np.ndarray  # each cluster's or group's degree
    sums: np.ndarray  # one vertex's weight to each of them; zeros between uses


@kernel
def fill_network(starts: np.ndarray, ends: np.ndarray, weights: np.ndarray, out: Network) -> int:
    """Copy a graph's CSR arrays, with weights in fixed point, and return their sum."""
    largest = 0.0
    for at in range(len(weights)):
        largest = weights[at] if weights[at] > largest else largest
    shares = 0.0
    for at in range(len(weights)):
        shares += weights[at] / largest
    scale = _TOTAL_WEIGHT
    while scale * shares > _TOTAL_WEIGHT:
        scale /= 2
    count = 0
    total = 0
    out.starts[0] = 0
    for v in range(len(out.degrees)):
        degree = 0
        for at in range(as_index(starts[v]), as_index(starts[v + 1])):
            weight = np.int64(weights[at] / largest * scale)
            weight += weight == 0
            degree += weight
            out.ends[as_index(count)] = ends[at]
            out.weights[as_index(count)] = weight
            count += ends[at] != v
        out.starts[v + 1] = count
        out.degrees[v] = degree
        total += degree
    return total


@kernel
def run_rounds(
    network: Network,
    factors: np.ndarray,
    penalty: float,
    max_work: int,
    room: Room,
    odd: Network,
    even: Network,
    best: np.ndarray,
) -> int:
    """Run a round at each factor of the penalty, keep in `best` the labels of least cost, and return the work done.

    The first round starts from `best`, and so does each whose factor is above the last one's. After a round without
    a gain, the rest at that factor are skipped. It pauses after about `max_work`, and goes on if it is called again.
    `odd` and `even` hold the contracted levels.
    """
    state = room.state
    work = 0
    while state[ROUND] < len(factors) and work < max_work:
        turn = as_index(state[ROUND])
        if state[SIZE] == 0:
            goes_back = turn == 0 or factors[turn] > factors[turn - 1]
            for v in range(len(best)):
                room.labels[v] = best[v] if goes_back else room.places[v]
                room.places[v] = v
            state[SIZE] = len(best)
        n = state[SIZE]
        level = network if state[LEVEL] == 0 else odd if state[LEVEL] & 1 else even
        if state[TAIL] == 0:
            _queue_all(level, n, room)
        work += _move(level, n, penalty * factors[turn], max_work - work, room)
        if state[HEAD] < state[TAIL]:
            break
        state[HEAD] = state[TAIL] = 0
        n_groups = _refine(level, n, penalty * factors[turn], room)
        work += 2 * (VERTEX_WORK * n + EDGE_WORK * level.starts[n])
        if n_groups < n:
            _pass_labels_on(n, len(best), room)
            _contract(level, n, room.groups, n_groups, room, even if state[LEVEL] & 1 else odd)
            state[LEVEL] += 1
            state[SIZE] = n_groups
        else:
            _end_round(level, n, factors, penalty, room, best)
    return work


@kernel
def contract(network: Network, groups: np.ndarray, n_groups: int, room: Room, out: Network) -> None:
    """Make each group one vertex of `out`. The vertices of the group `n_groups` are left out, with their edges."""
    _contract(network, len(groups), groups, n_groups, room, out)


@helper
def _queue_all(level: Network, n: int, room: Room) -> None:
    """Add up the clusters' degrees, and queue the vertices in a new random order."""
    order = room.order
    counter = room.stream[0]
    for c in range(2 * n):
        room.totals[c] = 0
    for v in range(n):
        room.totals[as_index(room.labels[v])] += level.degrees[v]
        room.is_queued[v] = True
        share, _, counter = draw(counter)
        other = as_index(np.int64(share * (v + 1)))
        order[v] = order[other]
        order[other] = v
    for at in range(n):
        room.queue[at] = order[at]
    room.stream[0] = counter
    room.state[TAIL] = n


@helper
def _move(level: Network, n: int, penalty: float, max_work: int, room: Room) -> int:
    """Move each queued vertex to its best cluster, and queue the neighbours that it leaves. Return the work done."""
    starts, ends, weights, degrees = level
    labels = room.labels
    totals = room.totals
    sums = room.sums
    queue = room.queue
    mask = len(queue) - 1
    head = room.state[HEAD]
    tail = room.state[TAIL]
    work = 0
    while head < tail and work < max_work:
        if head + _LOOK_AHEAD < tail:
            _fetch_edges(level, queue[as_index((head + _LOOK_AHEAD) & mask)])
        v = as_index(queue[as_index(head & mask)])
        head += 1
        room.is_queued[v] = False
        first = as_index(starts[v])
        stop = as_index(starts[v + 1])
        work += VERTEX_WORK + EDGE_WORK * (stop - first)
        own = labels[v]
        price = penalty * degrees[v]
        others = totals[as_index(own)] - degrees[v]
        if others > 0:
            # It stays if its cluster would be best even with all of its other edges leading to an empty one.
            lead = 0
            for at in range(first, stop):
                lead += weights[at] if labels[as_index(ends[at])] == own else -weights[at]
            if lead >= price * others:
                continue
        for at in range(first, stop):
            c = labels[as_index(ends[at])]
            room.spare[as_index(at - first)] = c
            sums[as_index(c)] += weights[at]
        room.spare[as_index(stop - first)] = n + v
        totals[as_index(own)] = others
        chosen = own
        most = sums[as_index(own)] - price * others
        for at in range(stop - first + 1):  # a cluster's later entries find its sum cleared, and lose
            c = room.spare[at]
            gain = sums[as_index(c)] - price * totals[as_index(c)]
            sums[as_index(c)] = 0
            chosen = c if gain > most else chosen
            most = gain if gain > most else most
        totals[as_index(chosen)] += degrees[v]
        labels[v] = chosen
        if chosen != own and tail < _MAX_VISITS * n:
            for at in range(first, stop):
                u = as_index(ends[at])
                is_new = (labels[u] != chosen) & ~room.is_queued[u]
                queue[as_index(tail & mask)] = u
                room.is_queued[u] |= is_new
                tail += is_new
    room.state[HEAD] = head
    room.state[TAIL] = tail
    return work


@helper
def _fetch_edges(level: Network, v: int) -> None:
    first = as_index(level.starts[as_index(v)])
    prefetch(level.ends, first)
    prefetch(level.ends, first + 16)
    prefetch(level.weights, first)
    prefetch(level.weights, first + 8)
    prefetch(level.weights, first + 16)


@helper
def _refine(level: Network, n: int, penalty: float, room: Room) -> int:
    """Let each vertex that is still alone join the best group in its cluster. Number the groups, and count them."""
    starts, ends, weights, degrees = level
    groups = room.groups
    totals = room.totals
    sums = room.sums
    for v in range(n):
        groups[v] = v
        totals[v] = degrees[v]
    for turn in range(n):
        if turn + _LOOK_AHEAD < n:
            _fetch_edges(level, room.order[turn + _LOOK_AHEAD])
        v = as_index(room.order[turn])
        if totals[v] != degrees[v]:
            continue
        first = as_index(starts[v])
        stop = as_index(starts[v + 1])
        for at in range(first, stop):
            g = groups[as_index(ends[at])]
            room.spare[as_index(at - first)] = g
            sums[as_index(g)] += weights[at]
        price = penalty * degrees[v]
        chosen = v
        most = 0.0
        for at in range(stop - first):
            g = as_index(room.spare[at])
            gain = (sums[g] - price * totals[g]) * (room.labels[g] == room.labels[v])
            sums[g] = 0
            chosen = g if gain > most else chosen
            most = gain if gain > most else most
        totals[chosen] += degrees[v]
        groups[v] = chosen
    count = 0
    for v in range(n):
        room.spare[v] = count
        count += groups[v] == v
    for v in range(n):
        groups[v] = room.spare[as_index(groups[v])]
    return count


@helper
def _pass_labels_on(n: int, n_places: int, room: Room) -> None:
    """Give each group its vertices' cluster, which takes the number of one of its groups."""
    for v in range(n):
        room.spare[as_index(room.labels[v])] = room.groups[v]
    for v in range(n):
        room.order[as_index(room.groups[v])] = room.spare[as_index(room.labels[v])]
    for v in range(n):
        room.labels[v] = room.order[v]
    for v in range(n_places):
        room.places[v] = room.groups[as_index(room.places[v])]


@helper
def _contract(level: Network, n: int, groups: np.ndarray, n_groups: int, room: Room, out: Network) -> None:
    starts, ends, weights, degrees = level
    firsts = room.spare
    following = room.order
    sums = room.sums
    for g in range(n_groups + 1):
        firsts[g] = -1
    for v in range(n):
        following[v] = firsts[as_index(groups[v])]
        firsts[as_index(groups[v])] = v
    sums[n_groups] = 1  # a group whose sum is not zero counts as listed already
    out.starts[0] = count = 0
    for g in range(n_groups):
        sums[g] = 1
        degree = 0
        v = firsts[g]
        while v >= 0:
            degree += degrees[as_index(v)]
            for at in range(as_index(starts[as_index(v)]), as_index(starts[as_index(v) + 1])):
                other = as_index(groups[as_index(ends[at])])
                so_far = sums[other]
                out.ends[as_index(count)] = other
                count += so_far == 0
                sums[other] = so_far + weights[at]
            v = following[as_index(v)]
        sums[g] = 0
        for at in range(as_index(out.starts[g]), as_index(count)):
            out.weights[at] = sums[as_index(out.ends[at])]
            sums[as_index(out.ends[at])] = 0
        out.starts[g + 1] = count
        out.degrees[g] = degree
    sums[n_groups] = 0


@helper
def _end_round(level: Network, n: int, factors: np.ndarray, penalty: float, room: Room, best: np.ndarray) -> None:
    """The level's vertices are the clusters. Keep them if they are the best so far, and choose the next round."""
    state = room.state
    cost = 0.0
    for at in range(level.starts[n]):
        cost += level.weights[at]
    for v in range(n):
        cost += penalty * level.degrees[v] * level.degrees[v]
    if cost < room.costs[BEST]:
        room.costs[BEST] = cost
        for v in range(len(best)):
            best[v] = room.places[v]
    has_stalled = abs(cost - room.costs[LAST]) <= _LEAST_GAIN * cost
    turn = state[ROUND] + 1
    while has_stalled and turn < len(factors) and factors[turn] == factors[turn - 1]:
        turn += 1
    room.costs[LAST] = cost
    state[ROUND] = turn
    state[LEVEL] = state[SIZE] = 0
