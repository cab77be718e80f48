"""A run of Lloyd's algorithm over rows on a GPU."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from covey.backends.gpu import download, upload
from covey.core.sampling import capped, systematic_quantiles
from covey.jit.machine import round_up
from covey.lloyd.gpu.assignment_kernels import list_stale, score_stale, settle_doubtful
from covey.lloyd.gpu.launch import CENTRE_TILE, Launch, depth_for, n_programs, n_tiles, plain_tile, scoring_tile
from covey.lloyd.gpu.row_kernels import STATUS_SIZE, STEPS, measure_rows
from covey.lloyd.gpu.seeding import draw_indices
from covey.lloyd.gpu.update_kernels import MAX_COPIES, add_sorted, end_step, renew_centres, transfer_moved
from covey.lloyd.memory import farthest_indices
from covey.lloyd.protocol import Steps

if TYPE_CHECKING:
    from covey.lloyd.gpu.source import GpuSource

CALL_WORK = 100_000  # a few of PyTorch's calls, and a wait for their answer
STEP_WORK = 50_000  # the launches of one step
_BATCH_WORK = 200_000_000  # Ctrl-C and time limits wait for a batch
_BATCHES = 4, 16  # steps. Those after the last that counts are wasted, so a new run takes the fewest
_SECOND_STEP_MOVES = 0.4  # of the rows, from a rough start. Each later step moves about half as many as the last
_NEVER_NEAREST = 2.0**120  # the squared norm of the centres that pad the panel
_LISTED_AT_ONCE = 1024
_CONTENDED = 2**18  # sums: with fewer, programs would wait for the same addresses
_SPAN = 512  # rows that one program of `add_sorted` takes


class GpuRun:
    """See `ResidentRun`. A step is six launches. Only the end of a batch of steps waits for the GPU."""

    def __init__(self, source: "GpuSource", centres: np.ndarray) -> None:
        n, d = source.shape
        rows = source.survey
        X = rows.X
        self._source = source
        self._k = k = len(centres)
        self._centres = upload(centres.astype(source.dtype, copy=False), X.device)
        self._sizes = X.new_empty(k, dtype=torch.float64)
        self._labels = X.new_full((n,), -1, dtype=torch.int32)
        self._gaps = X.new_zeros(n, dtype=torch.float32)
        self._status = X.new_zeros(STATUS_SIZE, dtype=torch.int64)
        self._tolerance = X.new_empty(1, dtype=torch.float64)
        n_copies = MAX_COPIES.value if k * d * source.digits.n_digits < _CONTENDED else 1
        self._sums = X.new_zeros((n_copies, source.digits.n_digits, k, d + 1), dtype=torch.int64)
        self._is_summed = False
        self._summing_work = CALL_WORK + n * (0.06 + 1e-3 * d)
        self._move_work = 0.008 * d
        self._sums_all_rows = self._are_many(_SECOND_STEP_MOVES * n)
        self._n_steps = 0
        self.work = 2.0 * CALL_WORK

        padded = round_up(k, CENTRE_TILE)
        panel_width = round_up(d, depth_for(d))
        self._shared = rows._asdict() | {
            "centres": self._centres,
            "sizes": self._sizes,
            "labels": self._labels,
            "gaps": self._gaps,
            "status": self._status,
            "sums": self._sums,
            "weights": source.weights,
            "units": source.digits.on_gpu,
            "scale": rows.frame[d:],
            "squared_shifts": X.new_empty(k, dtype=torch.float64),
            "narrowings": X.new_zeros(k, dtype=torch.float32),
            "panel": X.new_zeros((padded, panel_width), dtype=torch.float16),
            "norms": X.new_full((padded,), _NEVER_NEAREST, dtype=torch.float32),
            "errors": X.new_zeros(padded, dtype=torch.float32),
        }
        self._shared |= {name: X.new_empty(n, dtype=torch.int64) for name in ("stale", "doubtful", "moved")}
        self._shared |= {"n": n, "k": k, "D": d, "n_copies": n_copies, "n_digits": source.digits.n_digits}
        self._shared |= {"SLACK": rows.slack, "PANEL_WIDTH": panel_width, "SPHERICAL": source.spherical}
        self._assigning = self._plan_assigning()
        size, features = plain_tile(d, 512)
        self._weighing, self._moving = (
            Launch(renew_centres, n_tiles(k, size), self._shared, moving=moving, CENTRES=size, FEATURES=features)
            for moving in (0, 1)
        )
        size, features = plain_tile(d, 1024)
        grid = n_programs(n, size, X.device)
        self._transferring = Launch(transfer_moved, grid, self._shared, ROWS=size, FEATURES=features)
        self._ending = Launch(end_step, 1, self._shared, tolerance=self._tolerance, CENTRES=1024)
        self._weighing()

    def _plan_assigning(self) -> tuple[Launch, Launch, Launch]:
        n, d = self._source.shape
        rows = self._source.survey
        is_packed = rows.packed is not None
        packed = rows.X if rows.packed is None else rows.packed
        shared = self._shared | {"packed": packed, "frame": None if is_packed else rows.frame, "WIDTH": packed.shape[1]}
        tile = scoring_tile(packed.shape[1], self._k, is_packed)
        listing = Launch(list_stale, n_tiles(n, _LISTED_AT_ONCE), shared, ROWS=_LISTED_AT_ONCE)
        grid = n_programs(n, tile["ROWS"], packed.device)
        scoring = Launch(score_stale, grid, shared, factors=None if is_packed else rows.factors, **tile)
        shared |= {"ROWS": 64, "CENTRES": 64, "DEPTH": tile["DEPTH"], "FEATURES": min(plain_tile(d, 0)[1], 32)}
        settling = Launch(settle_doubtful, n_programs(n, 64, packed.device), shared, num_stages=tile["num_stages"])
        return listing, scoring, settling

    def _sum_all_rows(self) -> None:
        n, d = self._source.shape
        key_type = torch.uint8 if self._k <= 2**8 else torch.int16 if self._k <= 2**15 else torch.int32
        keys, order = self._labels.to(key_type).sort()  # short keys take fewer passes
        keys = keys.int()
        clusters = torch.arange(self._k, dtype=torch.int32, device=keys.device)
        ends = torch.searchsorted(keys, clusters, right=True, out_int32=True)
        size, features = plain_tile(d, 2048)
        shared = self._shared | {"order": order, "sorted_labels": keys, "ends": ends}
        self._sums.zero_()
        Launch(add_sorted, n_tiles(n, _SPAN) * n_tiles(d, features), shared, SPAN=_SPAN, ROWS=size, FEATURES=features)()

    @property
    def centres(self) -> np.ndarray:
        return download(self._centres)

    @property
    def sizes(self) -> np.ndarray:
        return download(self._sizes) * self._source.weight_unit

    @property
    def labels(self) -> Any:
        return download(self._labels) if self._source.labels_on_host else self._labels

    def _are_many(self, n_moves: float) -> bool:
        """Whether summing all rows is quicker than transferring these."""
        return n_moves * self._move_work > self._summing_work

    def _run_steps(self, n_steps: int, renewing: Launch, tolerance: float) -> Steps:
        n = self._source.shape[0]
        row_work = self._source.row_work(self._k)
        had_sums = self._is_summed
        self._status.zero_()
        self._tolerance.fill_(tolerance)
        for _ in range(n_steps):
            for launch in self._assigning:
                launch()
            if self._is_summed and not self._sums_all_rows:
                self._transferring()
            else:
                self._sum_all_rows()
                self._is_summed = True
                self.work += self._summing_work
            renewing()
            self._ending()

        n_taken, settled, n_empty, n_scored, n_rescored, n_moved = self._status.tolist()[STEPS.value :]
        self._n_steps += n_taken
        self._sums_all_rows &= not had_sums or self._are_many(n_moved / 2)
        self.work += CALL_WORK + n_steps * STEP_WORK + n_taken * n * 0.005
        self.work += (n_scored + 4 * n_rescored) * row_work + min(n_moved * self._move_work, self._summing_work)
        return Steps(n_steps=n_taken, settled=bool(settled), n_empty=n_empty)

    def step(self, max_steps: int, tolerance: float) -> Steps:
        affordable = int(_BATCH_WORK / self._source.pass_work(self._k)) + 1
        n_steps = min(max_steps, affordable, _BATCHES[0] + self._n_steps // 2, _BATCHES[1])
        return self._run_steps(1 if self._sums_all_rows else n_steps, self._moving, tolerance)

    def relabel(self) -> int:
        return self._run_steps(1, self._weighing, 0.0).n_empty

    def label_only(self) -> None:
        self._status.zero_()
        for launch in self._assigning:
            launch()
        self._is_summed = False
        self.work += self._source.pass_work(self._k)

    def move_rows(self) -> int:
        """Hartigan's moves follow one another, which does not suit a GPU."""
        return 0

    def measure(self) -> float:
        n, d = self._source.shape
        weights = self._source.weights
        self.squared_distances = out = self._labels.new_empty(n, dtype=torch.float64)
        size, features = plain_tile(d, 2048)
        Launch(measure_rows, n_tiles(n, size), self._shared, distances=out, ROWS=size, FEATURES=features)()
        self._masses = self.squared_distances if weights is None else self.squared_distances * weights
        self._cost = float(self._masses.sum())
        self.work += CALL_WORK + n * (0.01 + 1e-3 * d)
        return self._cost * self._source.weight_unit

    def masses(self) -> torch.Tensor:
        """Weight times measured squared distance or, if no row has any, the weight."""
        self.work += CALL_WORK + 0.04 * len(self._masses)
        return self._masses if self._cost else self._source.all_weights()

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._source.fetch(draw_indices(self.masses(), rng.random(count)))

    def draw_apart(self, count: int, rng: np.random.Generator) -> np.ndarray:
        masses, _ = capped(self.masses(), count)
        return self._source.fetch(draw_indices(masses, systematic_quantiles(count, rng)).unique())

    def farthest(self, count: int) -> np.ndarray:
        distances = self.squared_distances.where(self._masses > 0, 0.0)
        distances, indices = distances.topk(min(len(distances), 64 * count))
        best = download(indices)[farthest_indices(download(distances), count)]
        return self._source.fetch(torch.from_numpy(best).to(indices.device))

    def relocate(self, clusters: np.ndarray, centres: np.ndarray) -> None:
        moved = self.centres
        moved[clusters] = centres
        self.set_centres(moved)

    def set_centres(self, centres: np.ndarray) -> None:
        self._centres.copy_(upload(centres, self._centres.device))
        self._gaps.zero_()
        self._status.zero_()
        self._weighing()

    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        digits = self._sums.sum(0)[..., :-1].double()
        total = digits[-1]
        for place in reversed(range(len(digits) - 1)):
            total = digits[place] + total / self._source.digits.base
        return download(total / self._source.digits.unit) * self._source.weight_unit, self.sizes

    def labels_and_distances(self) -> tuple[np.ndarray, np.ndarray]:
        return download(self._labels), download(self.squared_distances)
