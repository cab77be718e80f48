"""Rows that fit in the cache, packed so that one compiled call builds a whole k-means solution."""

import threading

import numpy as np

from covey.core.row_kernels import LANES, DenseRows
from covey.core.tile import PANEL, TILE
from covey.jit.machine import aligned_zeros, round_up
from covey.lloyd.memory import MemorySource
from covey.lloyd.merging_kernels import new_notes
from covey.lloyd.packed_kernels import Bench, Packed, solve
from covey.lloyd.protocol import Resident
from covey.lloyd.seeding import pack, seed_tiles

_MAX_CELLS = 2**18
_MAX_CENTRES = 256
_LONGEST_PASS = 60_000  # past this work, bounds save more than their calls from Python cost
_WIDEST_WEIGHTS = 1e6  # so that the lightest row stands out from the rounding in a cluster's size
_SAFE_SCALES = 2.0**-60, 2.0**120  # within these, centres come back from float32 without overflow
_MAX_STEPS = 1000  # Ctrl-C and time limits wait for a solution
_CHILD_WORK = 30_000  # Python's share


def _pass_work(n: int, d: int, k: int) -> float:
    return n * (0.2 + round_up(k, PANEL) * (0.025 + 0.009 * d)) + k * (3 + 0.2 * d)


def can_pack(source: Resident, k: int) -> bool:
    if not isinstance(source, MemorySource) or source.spherical:
        return False
    (n, d), rows = source.shape, source.rows
    return (
        n * (d + LANES) <= _MAX_CELLS
        and k <= _MAX_CENTRES
        and _pass_work(n, d, k) <= _LONGEST_PASS
        and _SAFE_SCALES[0] < rows.filter_scale < _SAFE_SCALES[1]
        and (source.equal_weights or rows.weights.max() < _WIDEST_WEIGHTS * rows.weights.min())
    )


class PackedRows:
    """Its points are centred, scaled and rounded to float32. Costs are in the source's units.

    A pool may hold up to `room` points, and so may a solution's centres and strays together.
    """

    def __init__(self, source: Resident, room: int) -> None:
        assert isinstance(source, MemorySource)
        if source.is_sparse:
            source = source.subset(source.X.toarray(), source.rows.weights)
        rows, (n, d) = source.rows, source.shape
        assert isinstance(rows, DenseRows)
        self.shape, self._rows, self._room, self._tiles = source.shape, rows, room, pack(rows)
        n_tiles, weights = len(self._tiles.weights) // TILE, self._tiles.weights
        lines = aligned_zeros(n_tiles * TILE, round_up(d + 1, LANES), np.float32)
        lines.reshape(n_tiles, TILE, -1)[..., :d] = self._tiles.values[: n_tiles * d].reshape(n_tiles, d, TILE).mT
        lines[:, d] = 1
        self._packed = Packed(self._tiles.values, weights, lines, float(weights[:n].min()) / 2)
        self._running_weights = rows.weights.cumsum()
        self._squared_unit = (rows.scale / rows.filter_scale) ** 2
        self._thread = threading.local()

    def _bench(self) -> Bench:
        if not hasattr(self._thread, "bench"):
            (n, width), d, room = self._packed.lines.shape, self.shape[1], self._room + PANEL
            labels, runners_up, listed = aligned_zeros(3, n, np.int32)
            nearest, second = aligned_zeros(2, n, np.float32)
            points, sums = np.zeros((room, d), np.float32), aligned_zeros(room, width, np.float64)
            running, tile = np.zeros(n // TILE), aligned_zeros(d, TILE, np.float32)
            self._thread.bench = Bench(points, sums, labels, runners_up, nearest, second, listed, running, tile)
        return self._thread.bench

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
        """Return `k` refined points followed by the strays, their cost, the steps of the refinement, and the work.

        The cost is 0 if float32 cannot tell it from that.
        """
        bench, m, (n, d) = self._bench(), sum(map(len, pool)), self.shape
        np.concatenate(pool, out=bench.points[:m])
        distances, notes = np.empty((round_up(m, PANEL), m), np.float32), new_notes(m)
        gain = tolerance / self._squared_unit / k  # of a step whose squared shifts add up to the tolerance
        limits = pool_steps, min(max_steps, _MAX_STEPS), gain
        n_steps, n_handled = solve(
            self._packed, bench, distances, notes, k, *limits, n_candidates, int(2**53 * rng.random())
        )
        cost = float(bench.running[-1])
        cost *= (cost > self._tiles.blur) * self._running_weights[-1] * self._squared_unit
        work = _CHILD_WORK + pool_steps * _pass_work(n, d, m) + (n_steps + 1) * (n + _pass_work(n, d, k))
        work += n_handled * (3 + 0.15 * d) + bool(pool_steps) * m * (100 + m * (0.8 + 0.01 * d))
        return bench.points[: k + n_candidates].copy(), cost, n_steps, work
