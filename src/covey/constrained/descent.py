"""Refining a solution on items that are few enough for a table of each one's cost in each cluster."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covey.constrained.exchange_kernels import Clusters, exchange
from covey.constrained.flow_kernels import Paths, Pieces
from covey.constrained.items import make_links
from covey.constrained.records import LANES, Items, Limits, Links, State
from covey.constrained.repair_kernels import Scratch
from covey.constrained.step_kernels import AT_ONCE, Progress, Tables, flow_steps, whole_steps
from covey.core.capacity import require_memory
from covey.core.rows import read_only
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import BATCH_WORK, CALL_WORK

_MIN_PATIENCE = 2e7  # the work after which a repair gives up,
_PATIENCE = 500  # and as much again as this many steps


class Task(NamedTuple):
    """Items, and the rules for them."""

    items: Items
    limits: Limits
    links: Links | None  # None if a flow is all that it takes: no links, and items that are equal or may be split


class Pace(NamedTuple):
    """How far to refine."""

    max_steps: int  # with none, the items are only assigned
    tol: float = 0.0
    stride: float = 1.0
    out_of_time: Callable[[], bool] = bool
    seed: int = 0
    n_threads: int = 1


def table_width(k: int) -> int:
    return round_up(k + 1, LANES)


def step_work(n: int, d: int, k: int) -> float:
    """The work of a step in which few items move."""
    return n * (10 + 0.1 * d + table_width(k) / LANES * (2 + 0.2 * d))


def new_state(centres: np.ndarray, n_items: int, prices: np.ndarray | None = None) -> State:
    prices = np.zeros(table_width(len(centres))) if prices is None else prices.copy()
    return State(np.array(centres, np.float64, order="C"), prices, np.zeros(n_items, np.int32))


class Workspace:
    """The kernels' scratch for one task. It serves one thread."""

    def __init__(self, task: Task) -> None:
        n, d = task.items.points.shape
        k = len(task.limits.lower)
        width = table_width(k)
        block_bits = max(2, round(math.log2(n / k + 1) / 2))
        n_blocks = (2 * n >> block_bits) + 4 * k
        n_slots = n_blocks << block_bits
        require_memory(8 * width * (n + n_blocks + k), f"Assigning {n:,} rows to {k:,} clusters", "Use fewer clusters.")
        lines = np.split(
            aligned_zeros(d + n_blocks + k + 3 + round_up(n, AT_ONCE), width, np.float64),
            np.cumsum([d, n_blocks, k + 1, 2]),
        )
        columns, block_losses, losses, (open_distances, open_prices), costs = lines
        points = read_only(task.items.points.astype(np.float64, copy=False))
        self._task = task._replace(items=task.items._replace(points=points))
        self._step_work = step_work(n, d, k)
        self._tables = Tables(columns, costs, np.zeros((k, round_up(d, LANES))), np.empty(k))
        self._pieces = Pieces(
            block_bits=block_bits,
            items=np.empty(n_slots, np.int32),
            amounts=np.empty(n_slots),
            next_slots=np.empty(n_slots, np.int32),
            first_slots=np.empty(n, np.int32),
            owners=np.empty(n_blocks, np.int32),
            next_blocks=np.empty(n_blocks, np.int32),
            first_blocks=np.empty(k + 1, np.int32),
            first_holes=np.empty(k, np.int32),
            block_losses=block_losses,
            losses=losses,
        )
        parents, settled, slots = np.zeros((3, width), np.int64)
        self._paths = Paths(
            np.empty(k + 1), np.empty(k), open_distances, open_prices, np.empty(k + 1), parents, settled, slots
        )

    def descend(self, state: State, pace: Pace, is_valid: bool = False) -> Progress:
        """Refine the state in place. `is_valid` says that its labels break no rule."""
        items, limits, links = self._task
        scratch = self._tables, self._pieces, self._paths

        def flow(n_steps: int) -> Progress:
            return Progress(*flow_steps(items, limits, state, n_steps, pace.tol, pace.stride, *scratch))

        if links is None:
            return self._in_batches(flow, pace)
        if is_valid or pace.max_steps < 2 or not limits.upper.any():
            return self._descend_whole(links, state, pace, is_valid)
        split = self._in_batches(flow, pace._replace(max_steps=pace.max_steps // 2))  # cheaper, and free of noise
        whole = self._descend_whole(links, state, pace._replace(max_steps=pace.max_steps - split.n_steps), False)
        return whole._replace(n_steps=split.n_steps + whole.n_steps, work=split.work + whole.work)

    def exchange(self, state: State) -> tuple[float, float]:
        """Improve valid labels and their means by single moves and swaps. Return the gain and the work."""
        items, limits, links = self._task
        return exchange(items, limits, links or self._no_links, state, self._tables, self._clusters)

    @cached_property
    def _no_links(self) -> Links:
        return make_links(np.empty((0, 2)), len(self._task.items.pins))

    @cached_property
    def _clusters(self) -> Clusters:
        n = len(self._task.items.pins)
        k = len(self._task.limits.lower)
        return Clusters(np.empty(k), np.empty(k), np.zeros(table_width(k)), np.empty(k, np.intp), np.empty(n, np.intp))

    def _descend_whole(self, links: Links, state: State, pace: Pace, is_valid: bool) -> Progress:
        items, limits, _ = self._task
        n = len(state.labels)
        k = len(state.centres)
        chain, tried, fresh = np.empty((3, n), np.int32)
        stream = np.array([pace.seed], np.uint64)
        repairs = Scratch(np.empty(k), np.empty(k), np.empty(len(links.ends) // 2), chain, tried, stream)
        neutral = np.zeros(len(state.prices)), Limits(np.zeros(k), np.full(k, np.inf))
        scratch = self._tables, self._pieces, self._paths, repairs, fresh, *neutral
        patience = _MIN_PATIENCE + _PATIENCE * (self._step_work + k * (n + len(links.ends)))

        def whole(n_steps: int) -> Progress:
            nonlocal is_valid
            result = whole_steps(items, limits, links, state, is_valid, n_steps, pace.tol, patience, *scratch)
            is_valid = True
            return Progress(*result)

        return self._in_batches(whole, pace)

    def _in_batches(self, steps: Callable[[int], Progress], pace: Pace) -> Progress:
        """Return to Python now and then, for the clock and Ctrl-C."""
        batch = max(int(BATCH_WORK / 4 / self._step_work), 1)
        n_steps = 0
        work = 0.0
        while True:
            last = steps(min(batch, pace.max_steps - n_steps))
            n_steps += last.n_steps
            work += last.work + 2 * CALL_WORK
            if last.is_settled or n_steps == pace.max_steps or pace.out_of_time():
                return last._replace(n_steps=n_steps, work=work)
