"""What k-means learns from few rows before it searches many.

Its coreset is a summary: the weighted means of small cells. A search on those sees the true cost plus a near constant,
where a random sample of the same size adds noise that is often larger than the differences between good optima.
"""

import numpy as np

from covey.centres.plan import Plan
from covey.core.rows import distinct_points, fetch_rows
from covey.core.sampling import coreset
from covey.core.squared_distances import squared_distances, work_for_distances
from covey.kmeans.model import PackedModel
from covey.lloyd.loop import lloyd
from covey.lloyd.memory import MemoryRun, MemorySource
from covey.lloyd.packed import can_pack
from covey.lloyd.packed_kernels import POLISH
from covey.lloyd.protocol import Resident
from covey.search.model import Solution

_N_PILOTS = 4  # enough to show which rows are far from the rest
_ROWS_PER_CLUSTER = 48  # in the sample that looks for well separated groups
_MAX_SAMPLE_SHARE = 0.2
_BORDER = 2  # a row is on a border unless its second squared distance is this many times its first
_MAX_ON_BORDERS = 0.005
_MAX_STEPS = 6  # centres that are still moving have rows between them


def summary_size(source: Resident, k: int, affordable_work: float) -> int:
    """How many cells to use, or 0 if the rows should be searched as they are."""
    if source.is_sparse:  # the means of sparse rows are dense
        return 0
    size = int(100 + 35 * k**0.7)
    size = int(size * min(1.0, affordable_work / source.pass_work(size)))
    return size if 3 * k <= size <= source.shape[0] / 4 else 0


def summarise(source: Resident, size: int, rng: np.random.Generator) -> tuple[Resident, float]:
    """Return at most `size` weighted means, and the work that they took."""
    rough = source.open(distinct_points(source.draw(size // 8 + 1, rng)), keep_bounds=False)
    rough.label_only()
    rough.measure()
    # Drawn by distance, the other cells reach far outliers and thin regions.
    others = rough.draw_apart(size - len(rough.centres), rng)
    cells = source.open(distinct_points(np.concatenate([rough.centres, others])), keep_bounds=False)
    cells.step(1, 0.0)
    used = cells.sizes > 0
    return source.subset(cells.centres[used], cells.sizes[used]), rough.work + cells.work


def rows_to_seed_from(source: Resident, k: int, rng: np.random.Generator) -> tuple[Resident | None, float]:
    """A weighted sample of many sparse rows, and its work. They have no summary, and seeding on all is slow."""
    size = 300 + 40 * k
    if not (isinstance(source, MemorySource) and source.is_sparse and source.shape[0] > 3 * size):
        return None, 0.0

    def distances_to(pilots: np.ndarray) -> np.ndarray:
        return squared_distances(source.rows, fetch_rows(source.X, pilots[:_N_PILOTS]), source.n_threads).min(axis=0)

    rows, weights = coreset(distances_to, source.rows.weights, size, rng)
    sample = source.subset(source.X[rows], weights) if len(rows) >= 2 * k else None
    return sample, work_for_distances(source.rows, _N_PILOTS)


def _needs_every_centre(source: MemorySource, run: MemoryRun) -> bool:
    """Whether the cheapest merge costs more than the freed centre could save, which is any one cluster's cost."""
    if not run.sizes.all():
        return False
    gaps = squared_distances(source.subset(run.centres, run.sizes).rows, run.centres, 1)
    merges = gaps / np.add.outer(1 / run.sizes, 1 / run.sizes)
    np.fill_diagonal(merges, np.inf)
    costs = run.squared_distances if source.equal_weights else run.squared_distances * source.rows.weights
    return bool(merges.min() > np.bincount(run.labels, costs).max())


def solve_if_separated(source: Resident, plan: Plan) -> tuple[Solution, MemoryRun] | None:
    """The solution and its run, if a small sample shows groups so far apart that a search has nothing to find."""
    size = _ROWS_PER_CLUSTER * plan.k
    if not isinstance(source, MemorySource) or source.is_sparse or size > _MAX_SAMPLE_SHARE * source.shape[0]:
        return None
    sample = source.subset(source.draw(size, plan.rng), np.ones(size))
    if not can_pack(sample, plan.k):
        return None
    model = PackedModel(sample, plan)
    centres = model.centres_of(model.initialise(plan.rng)).astype(source.X.dtype)
    nearest, second = np.partition(squared_distances(sample.rows, centres, 1), 1, axis=0)[:2]
    if np.mean(second <= _BORDER * nearest) > _MAX_ON_BORDERS:
        return None
    for rows in (sample, source):  # only all the rows show the outliers
        run = rows.open(centres)
        n_iter = lloyd(run, min(plan.max_iter, _MAX_STEPS), plan.tol * source.spread * POLISH)
        cost = run.measure()
        if n_iter == _MAX_STEPS or not _needs_every_centre(rows, run):
            return None
    return Solution(run.centres, cost, work=run.work, n_iter=n_iter), run
