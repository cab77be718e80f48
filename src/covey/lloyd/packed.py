"""Rows that fit in the cache, packed so that one compiled call builds a whole k-means solution."""

import threading

import numpy as np

from covey.core.row_kernels import LANES, DenseRows
from covey.core.tile import PANEL, TILE
from covey.jit.machine import aligned_zeros, round_up
from covey.lloyd.memory import MemorySource
from covey.lloyd.merging_kernels import new_table
from covey.lloyd.packed_kernels import Packed, Workspace, solve
from covey.lloyd.protocol import Resident
from covey.lloyd.seeding import pack, seed_tiles

_MAX_CELLS = 2**18
_MAX_CENTRES = 256
_MAX_PASS_WORK = 60_000  # past this work, bounds save more than their calls from Python cost
_MAX_WEIGHT_RATIO = 1e6  # so that the lightest row stands out from the rounding in a cluster's size
_SAFE_SCALES = 2.0**-60, 2.0**120  # within these, centres come back from float32 without overflow
_MAX_STEPS = 1000  # Ctrl-C and time limits wait for a solution
_SOLUTION_WORK = 30_000  # Python's share


def _pass_work(n: int, d: int, k: int) -> float:
    return n * (0.2 + round_up(k, PANEL) * (0.025 + 0.009 * d)) + k * (3 + 0.2 * d)


def can_pack(source: Resident, k: int) -> bool:
    if not isinstance(source, MemorySource) or source.spherical:
        return False
    n, d = source.shape
    rows = source.rows
    return (
        n * (d + LANES) <= _MAX_CELLS
        and k <= _MAX_CENTRES
        and _pass_work(n, d, k) <= _MAX_PASS_WORK
        and _SAFE_SCALES[0] < rows.filter_scale < _SAFE_SCALES[1]
        and (source.equal_weights or rows.weights.max() < _MAX_WEIGHT_RATIO * rows.weights.min())
    )


class PackedRows:
    """Its points are centred, scaled and rounded to float32. Costs are in the source's units.

    A pool may hold up to `room` points, and so may a solution's centres and candidates together.
    """

    def __init__(self, source: Resident, room: int) -> None:
        assert isinstance(source, MemorySource)
        if source.is_sparse:
            source = source.subset(source.X.toarray(), source.rows.weights)
        rows = source.rows
        n, d = source.shape
        assert isinstance(rows, DenseRows)
        self.shape = source.shape
        self._rows = rows
        self._room = room
        self._tiles = pack(rows)
        n_tiles = len(self._tiles.weights) // TILE
        weights = self._tiles.weights
        lines = aligned_zeros(n_tiles * TILE, round_up(d + 1, LANES), np.float32)
        lines.reshape(n_tiles, TILE, -1)[..., :d] = self._tiles.values[: n_tiles * d].reshape(n_tiles, d, TILE).mT
        lines[:, d] = 1
        min_size = float(weights[:n].min()) / 2
        self._packed = Packed(tiles=self._tiles.values, weights=weights, lines=lines, min_size=min_size)
        self._running_weights = rows.weights.cumsum()
        self._squared_unit = (rows.scale / rows.filter_scale) ** 2
        self._thread = threading.local()

    def _workspace(self) -> Workspace:
        if not hasattr(self._thread, "space"):
            n, width = self._packed.lines.shape
            labels, runners_up, listed = aligned_zeros(3, n, np.int32)
            nearest, second = aligned_zeros(2, n, np.float32)
            self._thread.space = Workspace(
                points=np.zeros((self._room + PANEL, self.shape[1]), np.float32),
                sums=aligned_zeros(self._room + PANEL, width, np.float64),
                labels=labels,
                runners_up=runners_up,
                nearest=nearest,
                second=second,
                listed=listed,
                running=np.zeros(n // TILE),
                tile=aligned_zeros(self.shape[1], TILE, np.float32),
            )
        return self._thread.space

    def to_points(self, centres: np.ndarray) -> np.ndarray:
        return (centres - self._rows.origin[: self.shape[1]]) * self._rows.filter_scale

    def to_centres(self, points: np.ndarray) -> np.ndarray:
        return points.astype(np.float64) / self._rows.filter_scale + self._rows.origin[: self.shape[1]]

    def seeds(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """Points as k-means++ finds them, and the work that they took."""
        seeds = np.empty(count, np.intp)
        seeds[0] = self._running_weights.searchsorted(rng.random() * self._running_weights[-1])
        work = seed_tiles(self._tiles, seeds, rng)[0]
        return self._packed.lines[seeds, : self.shape[1]], work

    def solve(
        self,
        pool: list[np.ndarray],
        pool_steps: int,
        k: int,
        max_steps: int,
        tolerance: float,
        n_candidates: int,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, float, int, float]:
        """Return `k` refined points and then candidate centres, their cost, the number of steps, and the work.

        The cost is 0 if float32 cannot tell it from that.
        """
        space = self._workspace()
        m = sum(map(len, pool))
        n, d = self.shape
        np.concatenate(pool, out=space.points[:m])
        distances = np.empty((round_up(m, PANEL), m), np.float32)
        table = new_table(m)
        gain = tolerance / self._squared_unit / k  # of a step whose squared shifts add up to the tolerance
        steps = min(max_steps, _MAX_STEPS)
        seed = int(2**53 * rng.random())
        n_steps, n_handled = solve(
            self._packed, space, distances, table, k, pool_steps, steps, gain, n_candidates, seed
        )
        cost = float(space.running[-1])
        cost *= (cost > self._tiles.rounding) * self._running_weights[-1] * self._squared_unit
        work = _SOLUTION_WORK + pool_steps * _pass_work(n, d, m) + (n_steps + 1) * (n + _pass_work(n, d, k))
        work += n_handled * (3 + 0.15 * d) + bool(pool_steps) * m * (100 + m * (0.8 + 0.01 * d))
        return space.points[: k + n_candidates].copy(), cost, n_steps, work
