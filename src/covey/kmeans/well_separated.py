"""Groups so far apart that a search has nothing to find: a small sample shows them, and a pass or two confirms it."""

import numpy as np

from covey.centres.plan import Fit, Plan
from covey.core.squared_distances import squared_distances
from covey.kmeans.model import PackedModel
from covey.lloyd.loop import lloyd
from covey.lloyd.memory import MemoryRun, MemorySource
from covey.lloyd.packed import can_pack
from covey.lloyd.packed_kernels import POLISH
from covey.search.budget import Budget

_ROWS_A_CLUSTER = 48
_LARGEST_SHARE = 0.2  # of the rows, in the sample
_BORDER = 2  # a row is on a border unless its second squared distance is this many times its first
_MOST_ON_BORDERS = 0.005
_MOST_STEPS = 6  # centres that are still moving have rows between them


def _do_not_touch(sample: MemorySource, centres: np.ndarray) -> bool:
    nearest, second = np.partition(squared_distances(sample.rows, centres, 1), 1, axis=0)[:2]
    return bool(np.mean(second <= _BORDER * nearest) <= _MOST_ON_BORDERS)


def _spares_no_centre(source: MemorySource, run: MemoryRun) -> bool:
    """Whether the cheapest merge costs more than the freed centre could save, which is any one cluster's cost."""
    if not run.sizes.all():
        return False
    gaps = squared_distances(source.subset(run.centres, run.sizes).rows, run.centres, 1)
    merges = gaps / np.add.outer(1 / run.sizes, 1 / run.sizes)
    np.fill_diagonal(merges, np.inf)
    costs = run.squared_distances if source.equal_weights else run.squared_distances * source.rows.weights
    return bool(merges.min() > np.bincount(run.labels, costs).max())


def fit_evident(source: MemorySource, plan: Plan, budget: Budget) -> Fit | None:
    """The fit, or None if the groups are not evident."""
    size = _ROWS_A_CLUSTER * plan.k
    if source.is_sparse or size > _LARGEST_SHARE * source.shape[0]:
        return None
    sample = source.subset(source.draw(size, plan.rng), np.ones(size))
    if not can_pack(sample, plan.k):
        return None
    model = PackedModel(sample, plan.k, plan.max_iter, plan.tol)
    centres = model.centres_of(model.initialise(plan.rng)).astype(source.X.dtype)
    if not _do_not_touch(sample, centres):
        return None
    for rows in (sample, source):  # only all the rows show the outliers
        run = rows.open(centres)
        n_iter = lloyd(run, min(plan.max_iter, _MOST_STEPS), plan.tol * source.spread * POLISH)
        cost = run.measure()
        if n_iter == _MOST_STEPS or not _spares_no_centre(rows, run):
            return None
    budget.spend(run.work, 1, cost)
    return Fit(run.centres, run.labels, cost, n_iter, budget.history, 1, sizes=run.sizes)
