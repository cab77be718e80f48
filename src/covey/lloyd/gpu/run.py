"""A run of Lloyd's algorithm over rows on a card."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from covey.backends.gpu import download, upload
from covey.core.sampling import capped, systematic_quantiles
from covey.jit.machine import round_up
from covey.lloyd.gpu import tiles
from covey.lloyd.gpu.kernels import assignment, status, update
from covey.lloyd.gpu.kernels.launch import Launch
from covey.lloyd.gpu.kernels.rows import measure_rows
from covey.lloyd.gpu.sampling import draw_indices
from covey.lloyd.gpu.sums import Sums
from covey.lloyd.memory import farthest_indices
from covey.lloyd.protocol import Steps

if TYPE_CHECKING:
    from covey.lloyd.gpu.source import GpuSource

CALL_WORK = 100_000  # a few of PyTorch's calls, and a wait for their answer
STEP_WORK = 50_000  # the launches of one step
_BATCH_WORK = 200_000_000  # Ctrl-C and time limits wait for a batch
_BATCHES = 4, 16  # steps. Those after the last that counts are launched in vain, so a young run takes the fewest
_SECOND_STEP_MOVES = 0.4  # of the rows, from a rough start. Each later step moves about half as many as the last
_NEVER_NEAREST = 2.0**120  # the squared norm of the centres that pad the panel
_LISTED_AT_ONCE = 1024


class GpuRun:
    """See `ResidentRun`. A step is six launches. Only the end of a batch of steps waits for the card."""

    def __init__(self, source: "GpuSource", centres: np.ndarray) -> None:
        X, (k, d) = source.survey.X, centres.shape
        self._source, self._rows, self._k = source, source.survey, k
        self._centres = upload(centres.astype(source.dtype, copy=False), X.device)
        self._sizes, self._squared_shifts = (X.new_empty(k, dtype=torch.float64) for _ in range(2))
        self._labels = X.new_full((len(X),), -1, dtype=torch.int32)
        self._gaps, self._narrowings = (X.new_zeros(size, dtype=torch.float32) for size in (len(X), k))
        self._moved = X.new_empty(len(X), dtype=torch.int64)
        self._status = X.new_zeros(status.SIZE, dtype=torch.int64)
        self._tolerance = X.new_empty(1, dtype=torch.float64)
        self._sums, self._is_summed = Sums(source.survey, source.weights, source.digits, k), False
        self._summing_work, self._move_work = CALL_WORK + len(X) * (0.06 + 1e-3 * d), 0.008 * d
        self._is_restless = self._are_many(_SECOND_STEP_MOVES * len(X))
        self._n_steps, self.work = 0, 2.0 * CALL_WORK

        padded, depth = round_up(k, tiles.CENTRE_TILE), tiles.depth_for(d)
        self._panel = (
            X.new_zeros((padded, round_up(d, depth)), dtype=torch.float16),
            X.new_full((padded,), _NEVER_NEAREST, dtype=torch.float32),
            X.new_zeros(padded, dtype=torch.float32),
        )
        self._assigning = self._plan_assigning()
        self._weighing, self._moving = self._plan_renewing(0), self._plan_renewing(1)
        self._transferring = self._sums.transfer(self._labels, self._moved, self._status)
        scalars = self._rows.frame[d:], self._tolerance
        self._ending = Launch(
            update.end_step, 1, self._sizes, self._squared_shifts, *scalars, self._narrowings, self._status, k, 1024
        )
        self._weighing()

    def _plan_assigning(self) -> tuple[Launch, Launch, Launch]:
        rows, (n, d), k = self._rows, self._source.shape, self._k
        labels, gaps, stale, doubtful = self._labels, self._gaps, *(torch.empty_like(self._moved) for _ in range(2))
        lists = doubtful, self._moved, self._status
        packed, factors, frame = (
            (rows.X, rows.factors, rows.frame) if rows.packed is None else (rows.packed, None, None)
        )
        width = packed.shape[1]
        tile = tiles.scoring_tile(width, k, rows.packed is not None)
        listing = Launch(
            assignment.list_stale,
            tiles.n_tiles(n, _LISTED_AT_ONCE),
            *(labels, gaps, self._narrowings, stale, self._status, n, _LISTED_AT_ONCE),
        )
        scoring = Launch(
            assignment.score_stale,
            tiles.n_programs(n, tile.rows, rows.X.device),
            *(packed, factors, frame, rows.terms, *self._panel, labels, gaps, stale, *lists, k),
            *(width, rows.slack, tile.rows, tile.centres, tile.depth, k <= tile.centres),
            num_warps=tile.n_warps,
            num_stages=tile.n_stages,
            maxnreg=tile.n_registers,
        )
        settling = Launch(
            assignment.settle_doubtful,
            tiles.n_programs(n, 64, rows.X.device),
            *(rows.X, rows.factors, rows.frame[d:], packed, frame, rows.terms, self._centres, *self._panel, labels),
            *(*lists, k, d, width, 64, 64, tile.depth, min(tiles.plain_tile(d, 0)[1], 32)),
            num_stages=tile.n_stages,
        )
        return listing, scoring, settling

    def _plan_renewing(self, moving: int) -> Launch:
        rows, d = self._rows, self._source.shape[1]
        centres, features = tiles.plain_tile(d, 512)
        return Launch(
            update.renew_centres,
            tiles.n_tiles(self._k, centres),
            *(self._centres, rows.frame, self._source.digits.on_card, self._sums.values, *self._panel),
            *(self._sizes, self._squared_shifts, self._status, *self._sums.layout, moving, rows.rounding),
            *(d, self._panel[0].shape[1], rows.slack, self._source.spherical, centres, features),
        )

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
        """Whether summing all rows is quicker than transferring these. While it is, the run is restless."""
        return n_moves * self._move_work > self._summing_work

    def _run_steps(self, n_steps: int, renewing: Launch, tolerance: float) -> Steps:
        n, row_work = self._source.shape[0], self._source.row_work(self._k)
        had_sums = self._is_summed
        self._status.zero_()
        self._tolerance.fill_(tolerance)
        for _ in range(n_steps):
            for launch in self._assigning:
                launch()
            if self._is_summed and not self._is_restless:
                self._transferring()
            else:
                self._sums.build(self._labels)
                self._is_summed = True
                self.work += self._summing_work
            renewing()
            self._ending()

        n_taken, settled, n_empty, n_scored, n_rescored, n_moved = self._status.tolist()[status.STEPS.value :]
        self._n_steps += n_taken
        self._is_restless &= not had_sums or self._are_many(n_moved / 2)
        self.work += CALL_WORK + n_steps * STEP_WORK + n_taken * n * 0.005
        self.work += (n_scored + 4 * n_rescored) * row_work + min(n_moved * self._move_work, self._summing_work)
        return Steps(n_taken, bool(settled), n_empty)

    def step(self, max_steps: int, tolerance: float) -> Steps:
        affordable = int(_BATCH_WORK / self._source.pass_work(self._k)) + 1
        n_steps = min(max_steps, affordable, _BATCHES[0] + self._n_steps // 2, _BATCHES[1])
        return self._run_steps(1 if self._is_restless else n_steps, self._moving, tolerance)

    def relabel(self) -> int:
        return self._run_steps(1, self._weighing, 0.0).n_empty

    def label_only(self) -> None:
        self._status.zero_()
        for launch in self._assigning:
            launch()
        self._is_summed = False
        self.work += self._source.pass_work(self._k)

    def move_rows(self) -> int:
        """Hartigan's moves follow one another, which does not suit a card."""
        return 0

    def measure(self) -> float:
        (n, d), X, weights = self._source.shape, self._rows.X, self._source.weights
        self.squared_distances, (rows, features) = X.new_empty(n, dtype=torch.float64), tiles.plain_tile(d, 2048)
        arrays = X, self._rows.factors, self._centres, self._labels, self.squared_distances
        Launch(measure_rows, tiles.n_tiles(n, rows), *arrays, n, d, rows, features)()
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
        placed = self.centres
        placed[clusters] = centres
        self.set_centres(placed)

    def set_centres(self, centres: np.ndarray) -> None:
        self._centres.copy_(upload(centres, self._centres.device))
        self._gaps.zero_()
        self._status.zero_()
        self._weighing()

    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        return self._sums.of_rows() * self._source.weight_unit, self.sizes

    def labels_and_distances(self) -> tuple[np.ndarray, np.ndarray]:
        return download(self._labels), download(self.squared_distances)
