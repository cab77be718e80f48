"""Standing in for many rows with the weighted means of small cells.

A search on the means sees the true cost plus a near constant. A random sample of the same size adds noise that is
often larger than the differences between good optima.
"""

import numpy as np

from covey.engine.protocol import Resident


def summary_size(source: Resident, k: int, affordable_work: float) -> int:
    """How many cells to use, or 0 if the rows should be searched as they are."""
    if source.is_sparse:  # the means of sparse rows are dense
        return 0
    size = int(100 + 35 * k**0.7)
    size = int(size * min(1.0, affordable_work / source.pass_work(size)))
    return size if 3 * k <= size <= source.shape[0] / 4 else 0


def summarise(source: Resident, size: int, rng: np.random.Generator) -> tuple[Resident, float]:
    """Return at most `size` weighted means, and the work that they took."""
    rough = source.open(source.draw(size // 8 + 1, rng), lasting=False)
    rough.label_only()
    rough.measure()
    # Drawn by distance, the other cells reach far outliers and thin regions.
    cells = source.open(
        np.concatenate([rough.centres, rough.draw_apart(size - len(rough.centres), rng)]), lasting=False
    )
    cells.step(1, 0.0)
    used = cells.sizes > 0
    return source.subset(cells.centres[used], cells.sizes[used]), rough.work + cells.work
