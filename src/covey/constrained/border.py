"""Refining a solution on many items, of which only those near a border between clusters can move.

A round makes one pass, for each item's margin at the current prices. The items of least margin in each cluster go to
the kernels, with the rest of that cluster as one pinned item. When no margin is negative, the prices prove that the
assignment is the cheapest of all.
"""

import math

import numpy as np

from covey.constrained.descent import Pace, Task, Workspace, new_state, step_work, table_width
from covey.constrained.items import make_links, merged, pinned_loads, scaled_limits, some_items
from covey.constrained.records import FREE, Limits, State
from covey.constrained.step_kernels import AT_ONCE, Progress, find_margins
from covey.core.sampling import scattered_rows
from covey.jit.machine import aligned_zeros
from covey.jit.threads import CALL_WORK, map_ranges

_MIN_BORDER = 32  # items for each cluster
_BORDER_SHARE = 1 / 8
_FEW_CELLS = 130_000  # in a table of costs: these stay in the cache, and need no rounds
_MAX_CELLS = 16_000_000  # in a border's. A narrow border holds the centres back
_STEPS_IN_ROUND = 8
_SAMPLE_SHARE = 1 / 6
_HEAVY = 50  # times the mean load


def border_size(n: int, k: int) -> int:
    """How many items of each cluster a round frees."""
    return max(int(min(n * _BORDER_SHARE, _MAX_CELLS / table_width(k)) / k), _MIN_BORDER)


def is_large(n: int, k: int) -> bool:
    return n * table_width(k) > _FEW_CELLS and n > 5 * k * _MIN_BORDER


def descend(task: Task, state: State, pace: Pace, is_valid: bool = False) -> Progress:
    """Refine the state in place, whatever the number of items. `is_valid` says that its labels break no rule."""
    if not is_large(len(state.labels), len(state.centres)):
        return Workspace(task).descend(state, pace, is_valid)
    work = 0.0
    if not is_valid:
        work = _estimate_prices(task, state, pace)
        task, pinning_work = _with_heavy_pinned(task, state, pace)
        work += pinning_work
    progress = _descend_in_rounds(task, state, pace, is_valid)
    return progress._replace(work=progress.work + work)


def _with_heavy_pinned(task: Task, state: State, pace: Pace) -> tuple[Task, float]:
    """Place the heavy items first, if a flow splits one. A repair would make room for it one light item at a time."""
    items, limits, links = task
    much = _HEAVY * items.loads.mean()
    heavy = np.flatnonzero((items.loads > much) & (items.pins == FREE))
    if links is None or not len(heavy):
        return task, 0.0
    k = len(state.centres)
    work = _descend_in_rounds(task._replace(links=None), state, pace._replace(max_steps=0, tol=math.inf), False).work
    totals = np.bincount(state.labels, items.loads, k)
    if np.abs(totals - totals.clip(*limits)).max() <= much:
        return task, work
    pins = items.pins.copy()
    room = limits.upper - pinned_loads(items, k)
    for item in heavy[np.argsort(-items.loads[heavy], kind="stable")]:
        load = items.loads[item]
        costs = items.masses[item] * np.square(state.centres - items.points[item]).sum(axis=1) + load * state.prices[:k]
        costs[state.labels[item]] = -np.inf
        partners = pins[links.ends[links.positions[links.starts[item] : links.starts[item + 1]] ^ 1]]
        allowed = np.setdiff1d(np.flatnonzero(room >= load), partners)
        if not len(allowed):
            return task, work
        pins[item] = allowed[costs[allowed].argmin()]
        room[pins[item]] -= load
    if np.maximum(limits.lower, limits.upper - room).sum() > totals.sum():
        return task, work
    return task._replace(items=items._replace(pins=pins)), work


def _estimate_prices(task: Task, state: State, pace: Pace) -> float:
    """Set the prices by a sample, so that few of all the items have to move. Return the work."""
    if not task.limits.upper.any():
        return 0.0
    n = len(state.labels)
    sample = some_items(task.items, np.arange(n)[scattered_rows(n, int(n * _SAMPLE_SHARE))])
    limits = scaled_limits(task.limits, task.items.loads.sum(), sample)
    guess = new_state(state.centres, len(sample.loads), state.prices)
    work = descend(Task(sample, limits, None), guess, pace._replace(max_steps=0, tol=math.inf)).work
    state.prices[:] = guess.prices
    return work


def _margins(task: Task, state: State, relabel: bool, n_threads: int) -> tuple[np.ndarray, float]:
    n, d = task.items.points.shape
    margins = np.empty(n)

    def fill(start: int, stop: int) -> float:
        lines = aligned_zeros(d + AT_ONCE, len(state.prices), np.float64)
        return find_margins(task.items, state, relabel, lines[:d], lines[d:], start, stop, margins)

    return margins, sum(map_ranges(fill, n, step_work(1, d, len(state.centres)), n_threads))


def _surpluses(totals: np.ndarray, limits: Limits) -> np.ndarray:
    """A load for each cluster to give up, after which all limits can be met."""
    kept = np.clip(totals, *limits)
    spare = kept - limits.lower
    owed = kept.sum() - totals.sum()
    if owed > 0:
        kept -= np.ceil(spare * (owed / spare.sum()))
    return np.maximum(totals - kept, 0)


def _choose_border(task: Task, labels: np.ndarray, margins: np.ndarray, size: int) -> np.ndarray:
    """Which items may move: in each cluster its surplus and `size` more, and all that have links."""
    k = len(task.limits.lower)
    loads = task.items.loads
    is_free = np.zeros(len(labels), bool)
    by_cluster = labels.astype(np.min_scalar_type(k)).argsort(kind="stable")
    clusters = np.split(by_cluster, np.bincount(labels, minlength=k).cumsum()[:-1])
    for members, surplus in zip(clusters, _surpluses(np.bincount(labels, loads, k), task.limits), strict=True):
        if len(members) <= size:
            is_free[members] = True
        elif surplus > 0:
            ranked = members[margins[members].argsort()]
            is_free[ranked[: np.searchsorted(loads[ranked].cumsum(), surplus) + size]] = True
        else:
            is_free[members[margins[members].argpartition(size)[:size]]] = True
    if task.links is not None:
        is_free[task.links.ends] = True
    return is_free


def _descend_border(task: Task, state: State, is_free: np.ndarray, pace: Pace, is_valid: bool) -> Progress:
    free = np.flatnonzero(is_free)
    is_held = np.bincount(state.labels, ~is_free, len(state.centres)) > 0
    held = np.flatnonzero(is_held)
    groups = (len(free) - 1 + is_held.cumsum(dtype=np.int32)).take(state.labels)
    groups[free] = np.arange(len(free))
    items = merged(task.items, groups, np.concatenate([task.items.pins[free], held]))
    links = task.links and make_links(groups[task.links.ends], len(items.pins))
    labels = np.concatenate([state.labels[free], held]).astype(np.int32)
    progress = Workspace(Task(items, task.limits, links)).descend(state._replace(labels=labels), pace, is_valid)
    state.labels[free] = labels[: len(free)]
    return progress


def _descend_in_rounds(task: Task, state: State, pace: Pace, is_valid: bool) -> Progress:
    """With no steps and no tolerance, go on until the assignment is proved the cheapest, if a flow can prove it."""
    n, d = task.items.points.shape
    k = len(state.centres)
    size = border_size(n, k)
    needs_proof = pace.max_steps == 0 and pace.tol == 0 and task.links is None
    round_work = step_work(n, d, k) / 2 + n * (12 + 0.3 * d) + (10 + k / 2) * CALL_WORK
    margins, cost = _margins(task, state, not is_valid, pace.n_threads)
    work = round_work / 2
    n_steps = 0
    while True:
        before = cost if is_valid else math.inf
        is_free = _choose_border(task, state.labels, margins, size)
        steps = min(_STEPS_IN_ROUND, pace.max_steps - n_steps)
        last = _descend_border(task, state, is_free, pace._replace(max_steps=steps), is_valid)
        work += last.work + round_work
        is_valid = last.cost < math.inf
        if pace.tol == math.inf or not (is_valid or size < min(n, _MAX_CELLS / k**2)):
            return Progress(last.cost, n_steps, True, work)
        margins, cost = _margins(task, state, not is_valid, pace.n_threads)
        if needs_proof and (is_free | (margins >= 0)).all():
            return Progress(cost, n_steps, True, work)
        if needs_proof or not is_valid:
            size *= 4 if cost >= before or not is_valid else 1  # the border was too narrow
            continue
        n_steps += last.n_steps
        is_settled = before - cost <= pace.tol * cost * max(last.n_steps, 1)
        if is_settled or (n_steps and n_steps == pace.max_steps) or pace.out_of_time():
            return Progress(cost, n_steps, is_settled, work)
