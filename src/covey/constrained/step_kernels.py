"""Lloyd's steps under rules, on items few enough to keep each one's cost in each cluster, and passes over many."""

from typing import NamedTuple

import numpy as np

from covey.constrained.flow_kernels import NONE, Paths, Pieces, balance, cheapest_cluster
from covey.constrained.records import FREE, LANES, Items, Limits, Links, State
from covey.constrained.repair_kernels import Repair, Scratch, improve, repair
from covey.jit import simd
from covey.jit.compiler import helper, inlined, kernel
from covey.jit.machine import as_index

AT_ONCE = 4  # items measured together, which keeps the processor's pipes full
_ROUNDING = 1e-11  # of an item's cost and price: a smaller gain from moving it is none


class Tables(NamedTuple):
    columns: np.ndarray  # the centres, one in each column, padded with infinity
    costs: np.ndarray  # a line for each item, padded to a multiple of AT_ONCE
    sums: np.ndarray
    masses: np.ndarray


class Progress(NamedTuple):
    cost: float
    n_steps: int
    is_settled: bool
    work: float


@inlined
def _cost_scale(items: Items, item: int) -> float:
    """What turns a squared distance into the cost for a unit of load, or for the item if it has no load."""
    return items.masses[item] / max(items.loads[item], 1.0)


@inlined
def _measure_some(items: Items, first: int, columns: np.ndarray, costs: np.ndarray, line: int) -> None:
    """Write the costs of AT_ONCE items from `line` on. Past the end, the last item repeats."""
    points = items.points
    last = len(points) - 1
    a = as_index(first)
    b = as_index(min(first + 1, last))
    c = as_index(min(first + 2, last))
    d = as_index(min(first + 3, last))
    for column in range(0, columns.shape[1], LANES):
        to_a = to_b = to_c = to_d = simd.splat(0, np.float64, LANES)
        for feature in range(points.shape[1]):
            centres = simd.load(columns, (feature, column), LANES)
            to_a = simd.fma(centres - points[a, feature], centres - points[a, feature], to_a)
            to_b = simd.fma(centres - points[b, feature], centres - points[b, feature], to_b)
            to_c = simd.fma(centres - points[c, feature], centres - points[c, feature], to_c)
            to_d = simd.fma(centres - points[d, feature], centres - points[d, feature], to_d)
        simd.store(costs, (line, column), to_a * _cost_scale(items, a))
        simd.store(costs, (line + 1, column), to_b * _cost_scale(items, b))
        simd.store(costs, (line + 2, column), to_c * _cost_scale(items, c))
        simd.store(costs, (line + 3, column), to_d * _cost_scale(items, d))
    for item in range(first, min(first + AT_ONCE, last + 1)):
        if items.pins[as_index(item)] != FREE:
            for cluster in range(columns.shape[1]):
                if cluster != items.pins[item]:
                    costs[line + item - first, cluster] = np.inf


@inlined
def _transpose(centres: np.ndarray, columns: np.ndarray) -> None:
    for feature in range(len(columns)):
        for cluster in range(columns.shape[1]):
            columns[feature, cluster] = centres[cluster, feature] if cluster < len(centres) else np.inf


@helper
def measure(items: Items, centres: np.ndarray, tables: Tables) -> float:
    """Fill in the costs, empty the sums, and return the work of this and of adding them up again."""
    n, d = items.points.shape
    _transpose(centres, tables.columns)
    for first in range(0, n, AT_ONCE):
        _measure_some(items, first, tables.columns, tables.costs, first)
    for cluster in range(len(centres)):
        tables.masses[cluster] = 0.0
        for feature in range(d):
            tables.sums[cluster, feature] = 0.0
    return n * (4 + 0.1 * d + tables.columns.shape[1] / LANES * (0.5 + 0.2 * d))


@inlined
def _add_point(points: np.ndarray, item: int, mass: float, sums: np.ndarray, line: int) -> None:
    for feature in range(0, points.shape[1], LANES):
        point = simd.convert(simd.load_clipped(points, (item, feature), LANES), np.float64)
        simd.store(sums, (line, feature), simd.fma(point, mass, simd.load(sums, (line, feature), LANES)))


@inlined
def _add(items: Items, item: int, cluster: int, share: float, tables: Tables) -> None:
    tables.masses[cluster] += share * items.masses[item]
    _add_point(items.points, item, share * items.masses[item], tables.sums, cluster)


@inlined
def _add_pieces(items: Items, labels: np.ndarray, pieces: Pieces, tables: Tables) -> float:
    """Add up the clusters of a flow, and return its cost."""
    cost = 0.0
    for item in range(len(labels)):
        slot = pieces.first_slots[item]
        if slot == NONE or pieces.next_slots[as_index(slot)] == NONE:
            _add(items, item, as_index(labels[item]), 1.0, tables)
            cost += max(items.loads[item], 1.0) * tables.costs[item, as_index(labels[item])]
            continue
        while slot != NONE:
            cluster = pieces.owners[slot >> pieces.block_bits]
            _add(items, item, cluster, pieces.amounts[slot] / items.loads[item], tables)
            cost += pieces.amounts[slot] * tables.costs[item, cluster]
            slot = pieces.next_slots[slot]
    return cost


@helper
def _gain(centres: np.ndarray, tables: Tables) -> float:
    """What the cost falls by when the centres move to their clusters' means."""
    gain = 0.0
    for cluster in range(len(centres)):
        mass = tables.masses[cluster]
        if mass > 0:
            for feature in range(centres.shape[1]):
                gain += mass * (tables.sums[cluster, feature] / mass - centres[cluster, feature]) ** 2
    return gain


@helper
def _move_centres(items: Items, state: State, stride: float, tables: Tables) -> bool:
    """Go `stride` times the way to each mean. Move an empty cluster to the dearest item, and say whether any moved."""
    has_jumped = False
    for cluster in range(len(state.centres)):
        centre = state.centres[cluster]
        mass = tables.masses[cluster]
        if mass > 0:
            for feature in range(len(centre)):
                mean = tables.sums[cluster, feature] / mass
                centre[feature] = mean + (stride - 1) * (mean - centre[feature])
            continue
        dearest = NONE
        greatest = 0.0
        for item in range(len(state.labels)):
            if items.pins[item] == FREE and tables.costs[item, state.labels[item]] > greatest:
                greatest = tables.costs[item, state.labels[item]]
                dearest = item
        if dearest != NONE:
            tables.costs[dearest, state.labels[dearest]] = 0.0
            has_jumped = True
            for feature in range(len(centre)):
                centre[feature] = items.points[dearest, feature]
    return has_jumped


@kernel
def flow_steps(
    items: Items,
    limits: Limits,
    state: State,
    max_steps: int,
    tol: float,
    stride: float,
    tables: Tables,
    pieces: Pieces,
    paths: Paths,
) -> tuple[float, int, bool, float]:
    """Alternate a flow with a move of the centres, until that gains no more than the share `tol` of the cost.

    Returns the fields of `Progress`. With no steps it only assigns. Any `stride` below 2 still lowers the cost, and one
    above 1 gets there sooner. The last move is to the means.
    """
    work = 0.0
    last_cost = np.inf
    step = 0
    while True:
        work += measure(items, state.centres, tables)
        work += balance(tables.costs, items.loads, limits, state.prices, state.labels, pieces, paths)
        cost = _add_pieces(items, state.labels, pieces, tables)
        if max_steps == 0:
            return cost, 0, True, work
        step += 1
        gain = _gain(state.centres, tables)
        cost = max(cost - gain, 0.0)
        has_stalled = last_cost - cost <= tol * cost
        is_settled = gain <= tol * cost or (has_stalled and stride == 1)
        if has_stalled:
            stride = 1.0
        has_jumped = _move_centres(items, state, 1.0 if is_settled or step in (1, max_steps) else stride, tables)
        if (is_settled and (has_stalled or not has_jumped)) or step == max_steps:
            return cost, step, is_settled, work
        last_cost = cost


@inlined
def _cost_of(costs: np.ndarray, labels: np.ndarray) -> float:
    cost = 0.0
    for item in range(len(labels)):
        cost += costs[item, as_index(labels[item])]
    return cost


@inlined
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for at in range(len(source)):
        target[at] = source[at]


@kernel
def whole_steps(
    items: Items,
    limits: Limits,
    links: Links,
    state: State,
    is_valid: bool,
    max_steps: int,
    tol: float,
    patience: float,
    tables: Tables,
    pieces: Pieces,
    paths: Paths,
    scratch: Scratch,
    fresh: np.ndarray,
    no_prices: np.ndarray,
    no_limits: Limits,
) -> tuple[float, int, bool, float]:
    """As `flow_steps`, but every item stays whole and every link holds. The cost is infinite if that failed.

    Each step repairs a `fresh` flow, and keeps the old labels if those cost less. `is_valid` says that there are some.
    """
    costs = tables.costs
    has_limits = limits.upper[0] > 0
    work = 0.0
    last_cost = np.inf
    step = 0
    while True:
        work += measure(items, state.centres, tables)
        _copy(state.labels, fresh)
        work += balance(costs, items.loads, limits, state.prices, fresh, pieces, paths)
        for item in range(len(fresh)):
            for cluster in range(len(state.centres) if items.loads[item] > 1 else 0):
                costs[item, cluster] *= items.loads[item]
        is_repaired = True
        allowed = patience / 8 if is_valid else patience
        for stage in range(0 if len(links.ends) else 1, 2 if has_limits else 1):  # the links first, at the prices
            bounds = limits if stage else no_limits
            if is_repaired:
                job = Repair(costs, items.loads, state.prices, bounds, links, fresh, scratch)
                is_repaired, repair_work = repair(job, stage == 1, allowed)
                work += repair_work
            if is_repaired:
                prices = no_prices if stage else state.prices
                work += improve(Repair(costs, items.loads, prices, bounds, links, fresh, scratch))
        if is_repaired and not (is_valid and _cost_of(costs, state.labels) < _cost_of(costs, fresh)):
            _copy(fresh, state.labels)
        elif is_valid:
            work += improve(Repair(costs, items.loads, no_prices, limits, links, state.labels, scratch))
        else:
            _copy(fresh, state.labels)
            return np.inf, step, True, work
        is_valid = True
        cost = _cost_of(costs, state.labels)
        if max_steps == 0:
            return cost, 0, True, work
        step += 1
        for item in range(len(fresh)):
            _add(items, item, as_index(state.labels[item]), 1.0, tables)
        gain = _gain(state.centres, tables)
        cost = max(cost - gain, 0.0)
        has_jumped = _move_centres(items, state, 1.0, tables)
        is_settled = last_cost - cost <= tol * cost or (gain <= tol * cost and not has_jumped)
        if is_settled or step == max_steps:
            return cost, step, is_settled, work
        last_cost = cost


@kernel
def find_margins(
    items: Items,
    state: State,
    relabel: bool,
    columns: np.ndarray,
    costs: np.ndarray,
    start: int,
    stop: int,
    margins: np.ndarray,
) -> float:
    """Find what each item would lose, at the prices, in its best other cluster. Return the cost of the labels.

    With `relabel`, each first takes its cheapest cluster. `columns` and `costs` are scratch, and `start` is a multiple
    of AT_ONCE.
    """
    _transpose(state.centres, columns)
    prices = state.prices
    total = 0.0
    for first in range(start, stop, AT_ONCE):
        _measure_some(items, first, columns, costs, 0)
        for line in range(min(AT_ONCE, stop - first)):
            item = as_index(first + line)
            pays = 1.0 if items.loads[item] > 0 else 0.0
            if relabel:
                state.labels[item] = cheapest_cluster(costs, line, prices, pays)
            own = as_index(state.labels[item])
            least = simd.splat(np.inf, np.float64, LANES)
            for column in range(0, len(prices), LANES):
                offer = simd.fma(simd.load(prices, column, LANES), pays, simd.load(costs, (line, column), LANES))
                own_lane = 1 << (own - column) if 0 <= own - column < LANES else 0
                least = simd.where(own_lane, least, simd.minimum(offer, least))
            cost = costs[line, own]
            margins[item] = simd.least_of(least) - (cost + pays * prices[own])
            margins[item] += _ROUNDING * (cost + pays * abs(prices[own]))
            total += cost * max(items.loads[item], 1.0)
    return total


@kernel
def add_up_groups(points: np.ndarray, masses: np.ndarray, groups: np.ndarray, sums: np.ndarray) -> None:
    """Add each point, times its mass, to its group's line of `sums`, which is padded to whole vectors."""
    for item in range(len(groups)):
        _add_point(points, item, masses[item], sums, as_index(groups[item]))


@kernel
def labelled_distances(points: np.ndarray, centres: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    """Each point's squared distance to the centre that its label names."""
    for item in range(len(labels)):
        total = simd.splat(0, np.float64, LANES)
        for feature in range(0, points.shape[1], LANES):
            point = simd.convert(simd.load_clipped(points, (item, feature), LANES), np.float64)
            offset = point - simd.load_clipped(centres, (as_index(labels[item]), feature), LANES)
            total = simd.fma(offset, offset, total)
        out[item] = simd.sum_of(total)
