"""A source whose rows are all on a GPU."""

import copy
import functools
import math
from typing import Self

import numpy as np
import torch

from covey.backends.gpu import download, upload
from covey.core.row_kernels import Rows
from covey.core.rows import quartile_ranges, robust_variance, wrap_rows
from covey.core.sampling import systematic_quantiles
from covey.lloyd.gpu.run import CALL_WORK, STEP_WORK, GpuRun
from covey.lloyd.gpu.seeding import MAX_POINTS, choose_seeds, draw_distinct, draw_indices
from covey.lloyd.gpu.survey import Digits, digits_for, survey
from covey.lloyd.seeding import kmeans_parallel

_MIN_WEIGHT = 2.0**-400  # of the greatest
_SPREAD_SAMPLE = 4096
_SUMMARY_PASSES = 4  # over all rows: what searching their summary is worth at `effort=1`


class GpuSource:
    """See `Resident`. Its units are the user's, and rows of weight zero get labels.

    Under `cosine` the rows are taken at length 1 as they are read, and `true_cost` is the sum of 1 - cosine. Rows
    that are merely `spherical` have length 1 already. `dtype` is that of the centres.
    """

    is_sparse = False

    def __init__(
        self,
        X: torch.Tensor,
        weights: torch.Tensor | None,
        dtype: np.dtype,
        n_threads: int,
        *,
        cosine: bool = False,
        spherical: bool = False,
        labels_on_host: bool = True,
    ) -> None:
        self.shape = (len(X), X.shape[1])
        self.dtype = dtype
        self.n_threads = n_threads
        self.spherical = spherical or cosine
        self.labels_on_host = labels_on_host
        self.survey = survey(X, cosine, dtype == np.float64)
        self._zero_rows_cost = 0.0
        self._n_represented = self.shape[0]
        if self.survey.factors is not None and not (is_nonzero := self.survey.factors > 0).all():
            weights = is_nonzero.new_ones(len(X), dtype=torch.float64) if weights is None else weights
            self._zero_rows_cost = float(weights[~is_nonzero].sum())
            weights = weights * is_nonzero

        self.weights = None
        self.weight_unit = 1.0
        self._min_weight = 1.0
        self.n_active = len(X)
        if weights is not None:
            counts = weights > 0
            facts = weights.max(), weights.where(counts, math.inf).min(), counts.sum(dtype=torch.float64)
            greatest, least, n_active = torch.stack(facts).tolist()
            self.weight_unit = 2.0 ** min(max(math.frexp(greatest)[1], -1000), 1023)  # so that dividing is exact
            self.n_active = int(n_active)
            self._min_weight = min(max(least / self.weight_unit, _MIN_WEIGHT), 1.0)
            self.weights = (weights / self.weight_unit).clamp_(min=self._min_weight).mul_(counts)

    @functools.cached_property
    def digits(self) -> Digits:
        return digits_for(self.survey, self._min_weight, self.dtype)

    @functools.cached_property
    def rows(self) -> Rows:
        sample = self.survey.sample.astype(self.dtype)
        return wrap_rows(sample, np.ones(len(sample)), sample[len(sample) // 2], self.survey.max_peak)

    @functools.cached_property
    def spread(self) -> float:
        indices = slice(None, None, self.shape[0] // _SPREAD_SAMPLE + 1)
        points = self._points(indices)
        if self.weights is None:
            variance = float(points.var(0, correction=0).sum())
        else:
            shares = (self.weights[indices] / self.weights[indices].sum()).nan_to_num_()[:, None]
            variance = float((shares * (points - (shares * points).sum(0)).square()).sum())
        return robust_variance(variance, quartile_ranges(self.survey.sample)) / self.shape[1]

    def _points(self, indices: torch.Tensor | slice) -> torch.Tensor:
        points = self.survey.X[indices].double()
        factors = self.survey.factors
        return points if factors is None else points * factors[indices, None]

    def fetch(self, indices: torch.Tensor) -> np.ndarray:
        points = self._points(indices)
        return download(points.float() if self.dtype == np.float32 else points)

    def all_weights(self) -> torch.Tensor:
        return self.survey.X.new_ones(self.shape[0], dtype=torch.float64) if self.weights is None else self.weights

    def with_threads(self, n_threads: int) -> Self:
        twin = copy.copy(self)
        twin.n_threads = n_threads
        return twin

    def subset(self, X: np.ndarray, weights: np.ndarray) -> "GpuSource":
        gpu = self.survey.X.device
        summary = GpuSource(upload(X, gpu), upload(weights, gpu), self.dtype, self.n_threads, spherical=self.spherical)
        summary._n_represented = self.shape[0]
        return summary

    def row_work(self, k: int) -> float:
        """The work of scoring one row: a guess from an H100's bandwidth and arithmetic, the same on every GPU."""
        return 0.03 + 1e-3 * self.shape[1] + k * (3e-4 + 4e-6 * self.shape[1])

    def pass_work(self, k: int) -> float:
        return STEP_WORK + self.shape[0] * self.row_work(k)

    def default_work(self, k: int) -> float:
        """A few solutions. A summary gets a few passes' worth: its steps take as long as their launches."""
        if self._n_represented > self.shape[0]:
            return 1e6 + _SUMMARY_PASSES * self._n_represented * self.row_work(k)
        return 2e7 + 3e4 * k + 100 * self.pass_work(k)

    def open(self, centres: np.ndarray, keep_bounds: bool = True) -> GpuRun:
        return GpuRun(self, centres)

    def _draw(self, count: int, rng: np.random.Generator) -> torch.Tensor:
        if self.weights is None:
            return torch.from_numpy(rng.choice(self.shape[0], count, replace=False)).to(self.survey.X.device)
        return draw_distinct(self.weights, min(count, self.n_active), rng)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.fetch(self._draw(count, rng))

    def _seeds_among(
        self, indices: torch.Tensor, weights: torch.Tensor, k: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, float, float]:
        points = self._points(indices) - self.survey.frame[:-1]
        seeds, cost, work = choose_seeds(points, weights, k, rng)
        return self.fetch(indices[seeds]), cost * self.weight_unit, work + CALL_WORK

    def seeds(self, k: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """k-means++ on few rows, and `kmeans_parallel` on many."""
        size = max(4 * k, min(4096 + 16 * k, MAX_POINTS))
        weights = self.all_weights()
        if self.n_active <= size:
            active = weights.nonzero()[:, 0]
            if self.n_active <= k:
                return self.fetch(active[torch.arange(k, device=active.device) % len(active)]), CALL_WORK
            seeds, _, work = self._seeds_among(active, weights[active], k, rng)
            return seeds, work
        work = 0.0

        def one_round(seeds: np.ndarray) -> tuple[np.ndarray, float, float]:
            nonlocal work
            run = self.open(seeds)
            run.label_only()
            cost_before = run.measure()
            masses = run.masses()
            probabilities = weights / weights.sum() + masses / masses.sum()
            indices, counts = draw_indices(probabilities, systematic_quantiles(size, rng)).unique(return_counts=True)
            sample_weights = counts * weights[indices] / probabilities[indices] * (2 / size)
            seeds, cost_after, seeding_work = self._seeds_among(indices, sample_weights, k, rng)
            work += run.work + seeding_work
            return seeds, cost_before, cost_after

        seeds = kmeans_parallel(self.draw(k // 4 + 1, rng), one_round, size)
        return seeds, work

    def true_cost(self, cost: float) -> float:
        return cost if self.survey.factors is None else cost / 2 + self._zero_rows_cost
