"""Standing in for many rows with the weighted means of small cells.

A search on the means sees the true cost plus a near constant. A random sample of the same size adds noise that is
often larger than the differences between good optima.
"""

import numpy as np

from covey.core.rows import distinct_points, fetch_rows
from covey.core.sampling import coreset
from covey.core.squared_distances import squared_distances, work_for_distances
from covey.lloyd.memory import MemorySource
from covey.lloyd.protocol import Resident

_SCOUTS = 4  # enough to show which rows are far from the rest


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

    def distances_to(scouts: np.ndarray) -> np.ndarray:
        return squared_distances(source.rows, fetch_rows(source.X, scouts[:_SCOUTS]), source.n_threads).min(axis=0)

    rows, weights = coreset(distances_to, source.rows.weights, size, rng)
    sample = source.subset(source.X[rows], weights) if len(rows) >= 2 * k else None
    return sample, work_for_distances(source.rows, _SCOUTS)
