"""Methods that build clusters in one sweep, as Lebedev, Lebedev and Lebedeva (2016) describe or name them.

Each finds the number of clusters itself, from one setting. Given `k`, its clusters are then merged or added to until
there are that many, so that it can start k-means.
"""

import math
from collections.abc import Callable
from statistics import median_high

import numpy as np
import scipy.sparse as sp

from covey.constructive.kernels import grow_chains, shift_sphere
from covey.core.row_kernels import LANES
from covey.core.rows import Matrix, fetch_rows
from covey.core.sampling import coreset, scattered_rows
from covey.core.squared_distances import distance_dtype, squared_distances
from covey.jit.deadline import check_deadline
from covey.jit.machine import aligned_zeros, round_up
from covey.lloyd.memory import MemoryRun, MemorySource
from covey.lloyd.merging import merge_down, merge_measured

MOST_FOUND = 20_000  # clusters, when their number is not given
MOST_CHAINED = 4_000  # rows; their distance matrix is held in memory
_MOST_SHIFTS = 100
_CROWDED = 4
_MOST_BISECTIONS, _INFLATED = 12, 3
_N_PROBES, _PROBED_ROWS = 16, 20_000
_VALUES_A_CALL = 50_000_000  # Ctrl-C waits while a kernel reads this many, or makes three passes
_POINTS_AT_ONCE = 64  # sparse rows are made dense for their distances

Rng = np.random.Generator | None
"""None takes the rows in their own order, as the paper does."""


def enough_rows(k: int) -> int:
    """A sample of this size shows k clusters well enough to start from."""
    return max(4_000, 400 * k)


def part_of(source: MemorySource, rows: np.ndarray | slice) -> MemorySource:
    return source.subset(source.X[rows], source.rows.weights[rows])


def sample_of(source: MemorySource, size: int, rng: Rng) -> MemorySource:
    """The source itself if it has no more than `size` rows, and otherwise about that many that stand in for all."""
    if source.shape[0] <= size:
        return source
    rows, weights = coreset(
        lambda scouts: measured(source, fetch_rows(source.X, scouts)).squared_distances,
        source.rows.weights,
        size,
        rng or np.random.default_rng(0),
    )
    return source.subset(source.X[rows], weights)


def measured(source: MemorySource, centres: np.ndarray) -> MemoryRun:
    """A run that holds each row's nearest centre and its squared distance."""
    run = source.open(centres, keep_bounds=False)
    run.label_only()
    run.measure()
    return run


def _distances(source: MemorySource, point: Matrix) -> np.ndarray:
    """Squared, and in the source's units, from every row to a (1, d) matrix."""
    return squared_distances(source.rows, fetch_rows(point, slice(None)), source.n_threads)[0]


def _any_of(n_rows: int, rng: Rng) -> int:
    return 0 if rng is None else int(rng.random() * n_rows)


def exactly(source: MemorySource, centres: np.ndarray, k: int | None) -> np.ndarray:
    """Merge the pairs that add least to the squared error, or add the farthest rows, until there are k centres."""
    if k is None and len(centres) > MOST_FOUND:
        raise ValueError(f"These settings give over {MOST_FOUND:,} clusters. Make them coarser, or give n_clusters.")
    if k is None or len(centres) == k:
        return centres
    if len(centres) > k:
        run = source.open(centres, keep_bounds=False)
        run.step(1, 0.0)
        return merge_down(source.rows, run.centres, run.sizes, k, source.n_threads).astype(source.X.dtype)
    nearest, added = measured(source, centres).squared_distances, []
    for _ in range(k - len(centres)):
        check_deadline()
        added.append(fetch_rows(source.X, nearest.argmax(0, keepdims=True)))
        np.minimum(nearest, _distances(source, added[-1]), out=nearest)
    return np.concatenate([centres, *added])


def _reaches(source: MemorySource) -> tuple[float, float]:
    """The rows' mean squared distance to their mean, and a like figure from medians, which outliers do not inflate.

    Either is raised if it would leave most rows with no neighbour.
    """
    if source.shape[0] > _PROBED_ROWS:
        source = part_of(source, scattered_rows(source.shape[0], _PROBED_ROWS))
    n = source.shape[0]
    places = scattered_rows(n, _N_PROBES)
    probes = fetch_rows(source.X, places)
    distances, second = squared_distances(source.rows, probes, source.n_threads), min(1, n - 1)
    neighbour = median_high(np.partition(distances, second)[:, second].tolist())
    middle = median_high(distances[:, places].ravel().tolist())
    return max(source.spread * source.shape[1], 2 * neighbour), max(middle / 2, 2 * neighbour)


def _spheres(source: MemorySource, reach: float, most: int, n_shifts: int, rng: Rng) -> np.ndarray:
    """The centres of up to `most` spheres, each of which takes its rows away. `reach` is their squared radius."""
    waiting, centres = np.arange(source.shape[0]), list[np.ndarray]()
    sums, outside = aligned_zeros(1, round_up(source.shape[1], LANES), np.float64), np.empty_like(waiting)
    at_once = min(n_shifts, 2 + _VALUES_A_CALL // max(source.rows.values.size, 1))
    while len(waiting) and len(centres) < most:
        row = waiting[_any_of(len(waiting), rng)]
        start = fetch_rows(source.X, slice(row, row + 1))
        centre = start.copy()
        for _ in range(0, n_shifts or 1, at_once or 1):
            check_deadline()
            rests, n_outside = shift_sphere(source.rows, waiting, reach, at_once, centre, sums, outside)
            if rests:
                break
        if n_outside == len(waiting):  # a mean was rounded by more than the radius
            centre = start.copy()
            n_outside = shift_sphere(source.rows, waiting, reach, 0, centre, sums, outside)[1]
        centres.append(centre)
        waiting, outside = outside[:n_outside], waiting
    return np.concatenate(centres)


def _cover(source: MemorySource, k: int | None, radius: float | None, n_shifts: int, rng: Rng) -> np.ndarray:
    """Cover the rows with spheres. With k and no radius, seek one that gives 2k to 4k of them on a sample."""
    if k is None or radius is not None:
        scaled = 0.0 if radius is None else radius * source.rows.scale
        reach = _reaches(source)[0] if radius is None else scaled * scaled
        return exactly(source, exactly(source, _spheres(source, reach, MOST_FOUND + 1, n_shifts, rng), None), k)
    sample, too_small, too_large = sample_of(source, enough_rows(k), rng), 0.0, math.inf
    reach, robust_reach = (each / k ** (2 / source.shape[1]) for each in _reaches(sample))
    for _ in range(_MOST_BISECTIONS):
        centres = _spheres(sample, reach, 4 * k + 1, n_shifts, rng)
        if len(centres) > 4 * k:
            too_small, reach = reach, min(2 * reach, math.sqrt(reach) * math.sqrt(too_large))
        elif len(centres) < min(2 * k, sample.shape[0]):
            too_large, reach = reach, max(reach / 4, math.sqrt(reach) * math.sqrt(too_small))
        else:
            break
    if reach > _INFLATED * robust_reach > 0:  # outliers took the spheres, and one holds all the groups
        finer = _spheres(sample, robust_reach, 8 * k, n_shifts, rng or np.random.default_rng(0))
        centres = np.concatenate([centres, finer])
    return exactly(source, centres, k)


def threshold_centres(source: MemorySource, k: int | None, rng: Rng, threshold: float | None = None) -> np.ndarray:
    """In turn, each row that is farther than the threshold from every centre so far becomes one."""
    return _cover(source, k, threshold, 0, rng)


def forel_centres(source: MemorySource, k: int | None, rng: Rng, radius: float | None = None) -> np.ndarray:
    """A sphere moves to the mean of the rows inside it until it rests. They leave, and the next sphere starts."""
    return _cover(source, k, radius, _MOST_SHIFTS, rng)


def maximin_centres(source: MemorySource, k: int | None, rng: Rng, fraction: float = 0.5) -> np.ndarray:
    """The row farthest from every centre is the next, while it is that fraction of their mean distance away."""
    chosen = [_any_of(source.shape[0], rng)]
    if k is not None:
        return exactly(source, fetch_rows(source.X, np.array(chosen)), k)
    nearest, between = np.inf, 0.0
    while len(chosen) <= MOST_FOUND:
        distances = _distances(source, source.X[chosen[-1:]])
        nearest = np.minimum(nearest, distances)
        between += float(np.sqrt(distances[chosen]).sum())
        gap = math.sqrt(np.max(nearest))
        if gap == 0 or gap * math.comb(len(chosen), 2) < fraction * between:
            break
        chosen.append(int(np.argmax(nearest)))
    return exactly(source, fetch_rows(source.X, np.array(chosen)), None)


def _all_distances(source: MemorySource) -> np.ndarray:
    n = source.shape[0]
    distances = np.empty((n, n), distance_dtype(source.rows))
    for start in range(0, n, _POINTS_AT_ONCE):
        block = slice(start, start + _POINTS_AT_ONCE)
        squared_distances(source.rows, fetch_rows(source.X, block), source.n_threads, distances[block])
    return distances


def _chain_means(source: MemorySource, labels: np.ndarray, n_chains: int) -> MemorySource:
    """The means as weighted rows, which are sparse if the source's are."""
    weights, sizes = source.rows.weights, np.bincount(labels, source.rows.weights)
    shares = sp.csc_array((weights / sizes[labels], labels, np.arange(len(labels) + 1)), (n_chains, len(labels)))
    means = (shares @ source.X).astype(source.X.dtype)
    return source.subset(means.tocsr() if source.is_sparse else means, sizes)


def _merged(source: MemorySource, count: int) -> np.ndarray:
    """Ward's rule on the source's own rows. `merge_down` would measure sparse ones as if they were dense."""
    centres = fetch_rows(source.X, slice(None))
    return merge_measured(centres, source.rows.weights, _all_distances(source), count).astype(source.X.dtype)


def farthest_pair_centres(source: MemorySource, k: int | None, rng: Rng, ratio: float = 3.0) -> np.ndarray:
    """A cluster starts at one end of the farthest pair, and takes in its nearest outsider again and again.

    It ends at an outsider that is `ratio` times as far from it as from the next outsider, and as the usual gap.
    """
    rows = sample_of(source, MOST_CHAINED if k is None else min(MOST_CHAINED, 200 + 50 * k), rng)
    distances, n = _all_distances(rows), rows.shape[0]
    gaps = distances.min(axis=1, where=distances > 0, initial=np.inf)
    gaps[np.count_nonzero(distances == 0, axis=1) > 2 * math.sqrt(n)] = 0  # a heap of copies is a cluster
    least_gap, partners = float(np.sort(gaps)[3 * (n - 1) // 4]), distances.argmax(axis=1)
    while True:
        labels, scratch = np.full(n, -1), (np.arange(n), partners.copy(), np.empty(n, distances.dtype))
        n_chains = grow_chains(distances, least_gap, ratio * ratio, *scratch, labels)
        if k is None or ratio <= 0.5:
            break
        # A chain with far more than its share of the rows may hold several groups, and the others only outliers.
        if n_chains >= 2 * k and np.bincount(labels).max() <= n * _CROWDED / (k + _CROWDED):
            break
        ratio = min(ratio, 3) / 1.4
    chains = _chain_means(rows, labels, n_chains)
    means = fetch_rows(chains.X, slice(None)) if k is None or n_chains <= 4 * k else _merged(chains, 4 * k)
    return exactly(source, means, k)


CONSTRUCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "threshold": threshold_centres,
    "maximin": maximin_centres,
    "farthest-pair": farthest_pair_centres,
    "forel": forel_centres,
}
