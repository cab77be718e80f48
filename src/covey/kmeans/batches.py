"""K-means on rows that arrive in batches.

Each centre is the running mean of the rows that it has won (MacQueen, 1967). That alone never recovers from early
batches that are unlike later ones, so a weighted sample of all the rows is kept too. The search runs on it each time
that the rows have grown fourfold, or cost more than those before led it to expect.
"""

import copy
from dataclasses import replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from covey.centres.plan import Fit, Plan
from covey.core.rows import ActiveRows, Matrix, active_rows, centres_from, check_enough
from covey.core.sampling import importance_sample
from covey.kmeans.driver import fit_source, plan_for_sample
from covey.lloyd.memory import MemoryRun, MemorySource
from covey.lloyd.nearest import labels_of
from covey.search.budget import Improvement

_GROWTH = 4
_SURPRISE = 0.05  # of the cost of all rows so far
_NOISE = 0.01  # of the cost: a search can gain this much by fitting the sample's accidents
_EFFORT = 0.25
_SAMPLE_BYTES = 64 * 2**20


def _stacked(parts: list[Matrix]) -> Matrix:
    return sp.csr_array(sp.vstack(parts, "csr")) if any(map(sp.issparse, parts)) else np.concatenate(parts)


class Batches:
    """What is remembered of the rows so far. `centres` of these `sizes` may stand for rows that were fitted before."""

    def __init__(self, centres: np.ndarray | None = None, sizes: np.ndarray | None = None) -> None:
        self._sample: list[tuple[Matrix, np.ndarray, np.ndarray]] = []  # rows, weights and squared distances
        self._n_sampled = 0
        self._holds_every_row = centres is None
        self._weight_searched = self._mean_cost = self._excess = 0.0
        self._rng: np.random.Generator | None = None
        if centres is not None:
            sizes = np.ones(len(centres)) if sizes is None else sizes
            self.centres = centres
            self._sums = centres * sizes[:, None]
            self._sizes = sizes
            self._add_to_sample(centres[sizes > 0], sizes[sizes > 0], np.zeros(np.count_nonzero(sizes)))

    def copy(self) -> Self:
        """One that can take a batch while this stays as it is. Arrays are shared, as none is ever edited."""
        twin = copy.copy(self)
        twin._sample = list(self._sample)
        twin._rng = copy.deepcopy(self._rng)
        return twin

    def add(self, X: Matrix, weights: np.ndarray | None, plan: Plan, cosine: bool) -> Fit:
        """Move the centres. The labels and the cost that come back are this batch's."""
        rows = active_rows(X, weights, cosine)
        is_first = not self._sample
        if is_first:
            check_enough(rows.X.shape[0], plan.k, cosine)
            self.centres = fit_source(self._source(rows, plan, cosine), plan).centres
            self._sums = np.zeros(self.centres.shape)
            self._sizes = np.zeros(plan.k)
        self._rng = self._rng or plan.rng  # a seed starts one stream, which runs on through the batches
        plan = replace(plan, rng=self._rng)
        cost = rows.inactive_cost
        if rows.X.shape[0]:
            source = self._source(rows, plan, cosine)
            run = self._update(source, rows, plan, is_first)
            cost += source.true_cost(run.measure())
        labels = run.labels if rows.X is rows.all_rows else labels_of(X, self.centres, cosine, plan.n_threads)
        cost /= 2 if cosine else 1
        history = [Improvement(seconds=0.0, evaluations=1, cost=cost)]
        return Fit(self.centres, labels, cost, n_iter=1, history=history, n_evaluations=1, sizes=self._sizes)

    def _source(self, rows: ActiveRows, plan: Plan, cosine: bool) -> MemorySource:
        far_points = self.centres if self._sample else plan.given_centres
        return MemorySource(rows.X, rows.weights, cosine, plan.n_threads, far_points)

    def _update(self, source: MemorySource, rows: ActiveRows, plan: Plan, is_first: bool) -> MemoryRun:
        """Return a run that labels the batch with the new centres."""
        run = source.open(self.centres, keep_bounds=False)
        run.relabel()
        cost = source.true_cost(run.measure())
        sums, sizes = run.totals()
        self._sums = self._sums + sums
        self._sizes = self._sizes + sizes
        self.centres = centres_from(self._sums, self._sizes, self.centres, source.spherical)
        weight = self._sizes.sum()
        if is_first:
            self._weight_searched = weight
            self._mean_cost = cost / weight
        if plan.search is not None or is_first:
            weights = np.ones(source.shape[0]) if rows.weights is None else rows.weights.copy()
            self._add_to_sample(rows.X.copy(), weights, run.labels_and_distances()[1])
            self._shrink_sample(plan)
        self._excess = max(self._excess + cost - (1 + _SURPRISE) * self._mean_cost * sizes.sum(), 0)
        is_due = weight >= _GROWTH * self._weight_searched or self._excess > _SURPRISE * self._mean_cost * weight
        if plan.search is not None and is_due:
            self._search(plan, source.spherical)
        run.set_centres(self.centres)
        run.relabel()
        return run

    def _add_to_sample(self, X: Matrix, weights: np.ndarray, distances: np.ndarray) -> None:
        self._sample.append((X, weights, distances))
        self._n_sampled += len(weights)

    def _whole_sample(self) -> tuple[Matrix, np.ndarray, np.ndarray]:
        X, weights, distances = zip(*self._sample, strict=True)
        return _stacked(list(X)), np.concatenate(weights), np.concatenate(distances)

    def _shrink_sample(self, plan: Plan) -> None:
        size = max(min(256 * max(plan.k, 32), _SAMPLE_BYTES // self.centres[0].nbytes), 40 * plan.k)
        if self._n_sampled > 2 * size:
            X, weights, distances = self._whole_sample()
            rows, weights = importance_sample(weights, distances, size, plan.rng)
            self._sample = [(X[rows], weights, distances[rows])]
            self._n_sampled = len(rows)
            self._holds_every_row = False

    def _search(self, plan: Plan, spherical: bool) -> None:
        X, weights, _ = self._whole_sample()
        source = MemorySource(X, weights, spherical, plan.n_threads, self.centres)
        run = source.open(self.centres, keep_bounds=False)
        run.relabel()
        if source.shape[0] >= plan.k:
            fit = fit_source(source, replace(plan_for_sample(plan, X.shape[1], _EFFORT), init="k-means++"))
            if fit.cost < run.measure() * (1 if self._holds_every_row else 1 - _NOISE):
                self.centres = fit.centres
                run.set_centres(fit.centres)
                run.relabel()
                self._sums, self._sizes = run.totals()
        cost = source.true_cost(run.measure())
        distances = run.labels_and_distances()[1]
        self._sample = [(X, weights, distances)]
        self._weight_searched = self._sizes.sum()
        self._excess = 0.0
        self._mean_cost = cost and cost / weights[distances > 0].sum()  # centres that stand for rows cost nothing
