"""What a flow cannot do: keep linked items apart, and keep items whole when their loads differ. Both are NP-hard.

`repair` is the breakout method (Morris, 1993) with the bids of an auction. Every rule has a penalty. A broken rule's
penalty rises just enough to pay for the cheapest move that eases it, and a little more. That move may break other
rules, so a fault travels until it finds room. `improve` then lowers the cost by Kempe chains, which break no link.
"""

from typing import NamedTuple

import numpy as np

from covey.constrained.records import Limits, Links
from covey.jit.compiler import helper, inlined
from covey.jit.machine import as_index
from covey.jit.random_numbers import draw

_NONE = -1
_GROWTH = 1.1  # of a penalty, beyond what its move needs
_MAX_PENALTY = 1e250
_HIGH_PENALTY = 10  # times an item's mean cost
_CALM_SWEEPS = 200  # after these, some moves are random
_KICK_RATE = 0.05
_MAX_IMPROVING_SWEEPS = 8


class Repair(NamedTuple):
    """An assignment of whole items. An item's cost in a cluster is `costs` plus its load times the price."""

    costs: np.ndarray
    loads: np.ndarray
    prices: np.ndarray
    limits: Limits
    links: Links
    labels: np.ndarray
    scratch: "Scratch"


class Scratch(NamedTuple):
    totals: np.ndarray  # each cluster's load
    load_penalties: np.ndarray  # for each unit outside a cluster's limits
    link_penalties: np.ndarray
    chain: np.ndarray
    tried: np.ndarray  # the cluster that an item's chain last offered it
    stream: np.ndarray


@inlined
def _violation(job: Repair, cluster: int, added: float) -> float:
    total = job.scratch.totals[cluster] + added
    return max(total - job.limits.upper[cluster], job.limits.lower[cluster] - total, 0.0)


@inlined
def _easing(job: Repair, cluster: int, added: float) -> float:
    return _violation(job, cluster, 0.0) - _violation(job, cluster, added)


@inlined
def _loss(job: Repair, item: int, target: int) -> float:
    own = as_index(job.labels[item])
    return job.costs[item, target] - job.costs[item, own] + job.loads[item] * (job.prices[target] - job.prices[own])


@inlined
def _linked_loss(job: Repair, item: int, target: int) -> float:
    """The loss of a move, with the penalties of the links that it breaks and less those that it mends."""
    loss = _loss(job, item, target)
    for at in range(job.links.starts[item], job.links.starts[item + 1]):
        position = as_index(job.links.positions[as_index(at)])
        other = job.labels[as_index(job.links.ends[position ^ 1])]
        loss += job.scratch.link_penalties[position >> 1] * ((other == target) - (other == job.labels[item]))
    return loss


@inlined
def _load_loss(job: Repair, origin: int, target: int, load: float) -> float:
    penalties = job.scratch.load_penalties
    return -penalties[origin] * _easing(job, origin, -load) - penalties[target] * _easing(job, target, load)


@inlined
def _full_loss(job: Repair, item: int, target: int) -> float:
    return _linked_loss(job, item, target) + _load_loss(job, job.labels[item], target, job.loads[item])


@inlined
def _move(job: Repair, item: int, target: int) -> None:
    job.scratch.totals[job.labels[item]] -= job.loads[item]
    job.scratch.totals[target] += job.loads[item]
    job.labels[item] = target


@inlined
def _add_up_loads(job: Repair) -> None:
    for cluster in range(len(job.scratch.totals)):
        job.scratch.totals[cluster] = 0.0
    for item in range(len(job.labels)):
        job.scratch.totals[as_index(job.labels[item])] += job.loads[item]


@inlined
def _raise(penalties: np.ndarray, rule: int, bid: float, least: float) -> None:
    if bid >= 0:
        penalties[rule] = min((penalties[rule] + (bid if bid < np.inf else 0.0)) * _GROWTH + least, _MAX_PENALTY)


@inlined
def _part(job: Repair, link: int, least: float) -> None:
    """Move one end of a broken link."""
    bid = np.inf
    mover = destination = _NONE
    for end in range(2 * link, 2 * link + 2):
        item = as_index(job.links.ends[end])
        for target in range(len(job.scratch.totals)):
            loss = _full_loss(job, item, target)
            if target != job.labels[item] and loss < bid:
                bid = loss
                mover = item
                destination = target
    _raise(job.scratch.link_penalties, link, bid, least)
    if mover != _NONE:
        _move(job, mover, destination)


@inlined
def _best_move(job: Repair, cluster: int) -> tuple[float, int, int]:
    """The least loss for each unit of the cluster's violation that one move removes, its item and its target."""
    is_over = job.scratch.totals[cluster] > job.limits.upper[cluster]
    first = 0 if is_over else cluster
    stop = len(job.scratch.totals) if is_over else cluster + 1
    bid = np.inf
    mover = destination = _NONE
    for item in range(len(job.labels)):
        if (job.labels[item] == cluster) != is_over:
            continue
        easing = _easing(job, cluster, -job.loads[item] if is_over else job.loads[item])
        for target in range(first, stop if easing > 0 else first):
            loss = _full_loss(job, item, target)
            if target != job.labels[item] and loss < bid * easing:
                bid = loss / easing
                mover = item
                destination = target
    return bid, mover, destination


@inlined
def _best_swap(job: Repair, member: int) -> tuple[float, int]:
    """As `_best_move`, for the swaps of one item with any in another cluster."""
    cluster = job.labels[member]
    bid = np.inf
    partner = _NONE
    for item in range(len(job.labels)):
        target = job.labels[item]
        leaving = job.loads[member] - job.loads[item]
        easing = _easing(job, cluster, -leaving)
        if target != cluster and easing > 0:
            loss = _linked_loss(job, member, target) + _linked_loss(job, item, cluster)
            loss += _load_loss(job, cluster, target, leaving)
            if loss < bid * easing:
                bid = loss / easing
                partner = item
    return bid, partner


@inlined
def _member_from(labels: np.ndarray, cluster: int, first: int) -> int:
    for offset in range(len(labels)):
        if labels[(first + offset) % len(labels)] == cluster:
            return (first + offset) % len(labels)
    return _NONE


@inlined
def _ease(job: Repair, cluster: int, least: float, kick_rate: float) -> None:
    """Bring a cluster's load nearer to its limits by one move or swap. If none does, move an item at random."""
    n = len(job.labels)
    place, chance, job.scratch.stream[0] = draw(job.scratch.stream[0])
    member = _member_from(job.labels, cluster, int(place * n))
    bid, mover, destination = _best_move(job, cluster)
    swap_bid, partner = (np.inf, _NONE) if member == _NONE else _best_swap(job, member)
    _raise(job.scratch.load_penalties, cluster, min(bid, swap_bid), least)
    if chance < kick_rate or min(bid, swap_bid) == np.inf:
        place, chance, job.scratch.stream[0] = draw(job.scratch.stream[0])
        mover = int(place * n)
        destination = int(chance * len(job.scratch.totals)) if job.labels[mover] == cluster else cluster
        if job.costs[mover, destination] < np.inf:
            _move(job, mover, destination)
    elif swap_bid < bid:
        _move(job, member, job.labels[partner])
        _move(job, partner, cluster)
    else:
        _move(job, mover, destination)


@helper
def repair(job: Repair, do_links_hold: bool, patience: float) -> tuple[bool, float]:
    """Move items until no rule is broken, or until `patience` is spent. Say which, and return the work.

    Links that hold already start with a high penalty, so that breaking one is the last resort.
    """
    n = len(job.labels)
    k = len(job.scratch.totals)
    n_links = len(job.scratch.link_penalties)
    _add_up_loads(job)
    cost = total = 0.0
    for item in range(n):
        cost += job.costs[item, as_index(job.labels[item])]
        total += job.loads[item]
    least = 1e-6 * cost / n + 1e-200
    for cluster in range(k):
        job.scratch.load_penalties[cluster] = 0.0
    for link in range(n_links):
        job.scratch.link_penalties[link] = _HIGH_PENALTY * cost / n if do_links_hold else 0.0
    move_work = 4 + 4 * n_links / n
    work = 2.0 * n
    n_sweeps = 0
    while work < patience:
        n_broken = 0
        for link in range(n_links):
            if job.labels[as_index(job.links.ends[2 * link])] == job.labels[as_index(job.links.ends[2 * link + 1])]:
                _part(job, link, least)
                n_broken += 1
                work += 2 * k * move_work
        for cluster in range(k):
            if _violation(job, cluster, 0.0) > 0:
                _ease(job, cluster, least * n / total, _KICK_RATE * (n_sweeps > _CALM_SWEEPS + n // k))
                n_broken += 1
                work += n * (2 + 1.5 * move_work)
        work += n_links + k
        n_sweeps += 1
        if n_broken == 0:
            return True, work
    return False, work


@inlined
def _flip_chain(job: Repair, first: int, target: int) -> tuple[bool, int]:
    """Swap two clusters among the items that links within those two join to `first`, if that is valid and cheaper.

    Also count the links that were followed. While an item is in the chain, its label is stored complemented.
    """
    origin = job.labels[first]
    chain = job.scratch.chain
    chain[0] = first
    job.labels[first] = ~origin
    size = 1
    at = n_followed = 0
    loss = leaving = 0.0
    while at < size:
        item = as_index(chain[at])
        at += 1
        own = ~job.labels[item]
        other = origin + target - own
        job.scratch.tried[item] = other
        loss += job.costs[item, other] - job.costs[item, own]
        leaving += job.loads[item] if own == origin else -job.loads[item]
        for position in range(job.links.starts[item], job.links.starts[item + 1]):
            neighbour = as_index(job.links.ends[as_index(job.links.positions[as_index(position)] ^ 1)])
            n_followed += 1
            if job.labels[neighbour] == other:
                job.labels[neighbour] = ~other
                chain[size] = neighbour
                size += 1
    loss += leaving * (job.prices[target] - job.prices[origin])
    is_better = loss < 0 and _violation(job, origin, -leaving) + _violation(job, target, leaving) == 0
    for at in range(size):
        job.labels[chain[at]] = ~job.labels[chain[at]]
        if is_better:
            _move(job, chain[at], origin + target - job.labels[chain[at]])
    return is_better, n_followed


@helper
def improve(job: Repair) -> float:
    """Lower the cost of a valid assignment, and return the work. An item without links is a chain of one."""
    n = len(job.labels)
    k = len(job.scratch.totals)
    _add_up_loads(job)
    work = 0.0
    for _ in range(_MAX_IMPROVING_SWEEPS):
        n_flipped = 0
        for item in range(n):
            job.scratch.tried[item] = _NONE
        for item in range(n):
            for target in range(k):
                if _loss(job, item, target) < 0 and job.scratch.tried[item] != target:
                    is_flipped, n_followed = _flip_chain(job, item, target)
                    n_flipped += is_flipped
                    work += 15 + 3 * n_followed
        work += n * (2 + k)
        if n_flipped == 0:
            break
    return work
