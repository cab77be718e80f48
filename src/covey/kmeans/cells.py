"""Many small cells in time that does not grow as rows times cells: a row meets only the cells of its own region."""

import math

import numpy as np

from covey.core.rows import distinct_points
from covey.jit.threads import map_in_threads
from covey.lloyd.memory import MemorySource
from covey.lloyd.nearest import nearest_labels

_N_STEPS = 2


def _grouped(labels: np.ndarray, count: int) -> list[np.ndarray]:
    order = labels.astype(np.uint16).argsort(kind="stable")  # a radix sort, as regions are few
    return np.split(order, np.bincount(labels, minlength=count).cumsum()[:-1])


def work_by_region(source: MemorySource, size: int) -> float:
    return (2 + _N_STEPS) * source.pass_work(math.isqrt(size))


def cells_by_region(source: MemorySource, size: int, rng: np.random.Generator) -> tuple[MemorySource, float]:
    """At most `size` weighted means, and the work that they took. Borders between regions cut through some groups."""
    coarse = source.open(distinct_points(source.draw(math.isqrt(size), rng)), keep_bounds=False)
    coarse.step(1, 0.0)
    coarse.measure()
    n_regions = len(coarse.centres)
    seeds = distinct_points(np.concatenate([coarse.centres, coarse.draw_apart(size - n_regions, rng)]))
    homes = nearest_labels(seeds, coarse.centres, source.n_threads)
    alone = source.with_threads(1)

    def divide(region: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray, float]:
        rows, own = region
        run = alone.subset(source.X[rows], source.rows.weights[rows]).open(seeds[own], keep_bounds=False)
        run.step(_N_STEPS, 0.0)
        return run.centres[run.sizes > 0], run.sizes[run.sizes > 0], run.work

    paired = zip(_grouped(coarse.labels, n_regions), _grouped(homes, n_regions), strict=True)
    regions = [each for each in paired if all(map(len, each))]
    centres, sizes, works = zip(*map_in_threads(divide, regions, source.n_threads), strict=True)
    return source.subset(np.concatenate(centres), np.concatenate(sizes)), coarse.work + sum(works)
