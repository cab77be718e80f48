"""Hartigan's moves, and swaps, that keep the rules.

Unlike Lloyd's steps they allow for the shift of both means, and so leave optima that small clusters are stuck in.
The table of costs only picks the candidates, by a bound on that shift.
"""

from typing import NamedTuple

import numpy as np

from covey.constrained.flow_kernels import NONE
from covey.constrained.records import FREE, LANES, Items, Limits, Links, State
from covey.constrained.step_kernels import Tables, measure
from covey.jit import simd
from covey.jit.compiler import inlined, kernel
from covey.jit.machine import as_index, lowest_bit

_MAX_SWEEPS = 6
_LEAST_GAIN = 1e-9  # of an item's cost
_LEAST_MASS = 1e-6  # of a cluster's: if less would stay, its mean would be mostly rounding


class Clusters(NamedTuple):
    """Scratch. The lists of members are made once a sweep."""

    masses: np.ndarray
    totals: np.ndarray  # of the loads
    pulls: np.ndarray  # 2 / mass, which bounds how far an item pulls the mean. It is padded with zeros
    first_members: np.ndarray
    next_members: np.ndarray


@inlined
def _list_members(items: Items, labels: np.ndarray, clusters: Clusters) -> None:
    for cluster in range(len(clusters.masses)):
        clusters.masses[cluster] = clusters.totals[cluster] = 0.0
        clusters.first_members[cluster] = NONE
    for item in range(len(labels)):
        own = as_index(labels[item])
        clusters.masses[own] += items.masses[item]
        clusters.totals[own] += items.loads[item]
        if items.pins[item] == FREE:
            clusters.next_members[item] = clusters.first_members[own]
            clusters.first_members[own] = item
    for cluster in range(len(clusters.masses)):
        clusters.pulls[cluster] = 2 / clusters.masses[cluster] if clusters.masses[cluster] > 0 else 0.0


@inlined
def _least_loss(items: Items, item: int, origin: int, target: int, costs: np.ndarray, pulls: np.ndarray) -> float:
    """A lower bound on this item's share of the loss from a move or a swap."""
    mass = items.masses[item]
    loss = costs[item, target] * (1 - mass * pulls[target]) - costs[item, origin] * (1 + mass * pulls[origin])
    return loss * max(items.loads[item], 1.0)


@inlined
def _mass(items: Items, item: int) -> float:
    return 0.0 if item == NONE else items.masses[item]


@inlined
def _load(items: Items, item: int) -> float:
    return 0.0 if item == NONE else items.loads[item]


@inlined
def _change(items: Items, leaving: int, joining: int, centre: np.ndarray, mass: float, applies: bool) -> float:
    """What one cluster's cost rises by. Either item may be NONE. If it `applies`, the centre moves."""
    lost = _mass(items, leaving)
    gained = _mass(items, joining)
    after = mass - lost + gained
    if after <= _LEAST_MASS * mass:
        return np.inf
    change = 0.0
    for feature in range(len(centre)):
        old = items.points[leaving, feature] - centre[feature]
        new = items.points[joining, feature] - centre[feature]
        pull = gained * new - lost * old
        change += gained * new * new - lost * old * old - pull * pull / after
        if applies:
            centre[feature] += pull / after
    return change


@inlined
def _meets_link(links: Links, labels: np.ndarray, item: int, target: int, partner: int) -> bool:
    for at in range(links.starts[item], links.starts[item + 1]):
        other = links.ends[links.positions[at] ^ 1]
        if labels[other] == target and other != partner:
            return True
    return False


@inlined
def _try(
    items: Items, limits: Limits, links: Links, state: State, item: int, partner: int, target: int, clusters: Clusters
) -> float:
    """Move the item to the target, and any partner back, if that is valid and gains. Return the gain."""
    origin = as_index(state.labels[item])
    load = items.loads[item] - _load(items, partner)
    fits = limits.lower[origin] <= clusters.totals[origin] - load <= limits.upper[origin]
    if not (fits and limits.lower[target] <= clusters.totals[target] + load <= limits.upper[target]):
        return 0.0
    if _meets_link(links, state.labels, item, target, partner):
        return 0.0
    if partner != NONE and _meets_link(links, state.labels, partner, origin, item):
        return 0.0
    change = 0.0
    for applies in (False, True):
        rise = _change(items, partner, item, state.centres[target], clusters.masses[target], applies)
        change = rise + _change(items, item, partner, state.centres[origin], clusters.masses[origin], applies)
        if change >= -_LEAST_GAIN * abs(rise) and not applies:
            return 0.0
    mass = items.masses[item] - _mass(items, partner)
    clusters.masses[origin] -= mass
    clusters.masses[target] += mass
    clusters.totals[origin] -= load
    clusters.totals[target] += load
    state.labels[item] = target
    if partner != NONE:
        state.labels[partner] = origin
    return -change


@inlined
def _place(
    items: Items,
    limits: Limits,
    links: Links,
    state: State,
    item: int,
    target: int,
    costs: np.ndarray,
    clusters: Clusters,
) -> tuple[float, float]:
    """Try the item in the target: alone, and then for each of its members. Return the gain and the work."""
    origin = as_index(state.labels[item])
    least = _least_loss(items, item, origin, target, costs, clusters.pulls)
    partner = NONE
    bound = least
    work = 0.0
    while True:
        if bound < 0:
            work += 10 + 3 * state.centres.shape[1]
            gain = _try(items, limits, links, state, item, partner, target, clusters)
            if gain > 0:
                return gain, work
        partner = clusters.first_members[target] if partner == NONE else clusters.next_members[partner]
        if partner == NONE:
            return 0.0, work
        work += 4
        bound = least + _least_loss(items, as_index(partner), target, origin, costs, clusters.pulls)
        if state.labels[partner] != target:
            bound = np.inf


@kernel
def exchange(
    items: Items, limits: Limits, links: Links, state: State, tables: Tables, clusters: Clusters
) -> tuple[float, float]:
    """Improve valid labels whose centres are their means, which stays so. Return the gain and the work."""
    costs = tables.costs
    total = work = 0.0
    for _ in range(_MAX_SWEEPS):
        work += 1.5 * measure(items, state.centres, tables)
        _list_members(items, state.labels, clusters)
        before = total
        for item in range(len(state.labels)):
            origin = as_index(state.labels[item])
            mass = items.masses[item]
            pays = 1.0 if items.loads[item] > 0 else 0.0
            own = costs[item, origin] * (1 + mass * clusters.pulls[origin]) + pays * state.prices[origin]
            for column in range(0, costs.shape[1] if items.pins[item] == FREE else 0, LANES):
                offers = simd.load(costs, (item, column), LANES)
                offers = offers * simd.fma(simd.load(clusters.pulls, column, LANES), -mass, 1.0)
                near = simd.fma(simd.load(state.prices, column, LANES), pays, offers) <= own
                while near and state.labels[item] == origin:
                    target = as_index(column + lowest_bit(near))
                    near &= near - 1
                    if target != origin:
                        gain, own_work = _place(items, limits, links, state, item, target, costs, clusters)
                        total += gain
                        work += own_work
        if total == before:
            break
    return total, work
