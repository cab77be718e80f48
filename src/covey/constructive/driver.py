"""Methods that build clusters in one sweep.

Each finds the number of clusters itself, from one setting. Given `k`, its clusters are then merged or added to until
there are that many, so that it can start k-means.
"""

import math
import sys
from collections.abc import Callable
from statistics import median_high

import numpy as np
import scipy.sparse as sp

from covey.centres.plan import Fit
from covey.centres.rows import assigned_run
from covey.constructive.kernels import grow_chains, shift_sphere
from covey.core.row_kernels import LANES
from covey.core.rows import Matrix, active_rows, check_enough, fetch_rows, unit_rows
from covey.core.sampling import coreset, scattered_rows
from covey.core.squared_distances import distance_dtype, squared_distances
from covey.jit.deadline import check_deadline
from covey.jit.machine import aligned_zeros, round_up
from covey.lloyd.loop import lloyd
from covey.lloyd.memory import MemorySource
from covey.lloyd.merging import merge_down, merge_measured
from covey.lloyd.nearest import nearest_labels
from covey.lloyd.protocol import Source
from covey.search.budget import Budget

MAX_FOUND = 20_000  # clusters, when their number is not given
MAX_CHAINED = 4_000  # rows; their distance matrix is held in memory
_MAX_SHIFTS = 100
_CROWDED = 4  # times its share of the rows, in one chain
_MAX_BISECTIONS = 12
_INFLATED = 3  # times the robust radius
_N_PROBES = 16
_PROBED_ROWS = 20_000
_VALUES_PER_CALL = 50_000_000  # Ctrl-C waits while a kernel reads this many, or makes three passes
_POINTS_AT_ONCE = 64  # sparse rows are made dense for their distances

Rng = np.random.Generator | None
"""None takes the rows in their own order, as the paper does."""


def coreset_size(k: int) -> int:
    """A sample of this size shows k clusters well enough to start from."""
    return max(4_000, 400 * k)


def subset_of(source: MemorySource, rows: np.ndarray | slice) -> MemorySource:
    return source.subset(source.X[rows], source.rows.weights[rows])


def coreset_of(source: MemorySource, size: int, rng: Rng) -> MemorySource:
    """The source itself if it has no more than `size` rows, and otherwise a coreset of about that many."""
    if source.shape[0] <= size:
        return source

    def distances_to(pilots: np.ndarray) -> np.ndarray:
        return assigned_run(source, fetch_rows(source.X, pilots)).squared_distances

    rows, weights = coreset(distances_to, source.rows.weights, size, rng or np.random.default_rng(0))
    return source.subset(source.X[rows], weights)


def _distances(source: MemorySource, point: Matrix) -> np.ndarray:
    """Squared, and in the source's units, from every row to a (1, d) matrix."""
    return squared_distances(source.rows, fetch_rows(point, slice(None)), source.n_threads)[0]


def _any_of(n_rows: int, rng: Rng) -> int:
    return 0 if rng is None else int(rng.random() * n_rows)


def with_k_centres(source: MemorySource, centres: np.ndarray, k: int | None) -> np.ndarray:
    """Merge the pairs that add least to the squared error, or add the farthest rows, until there are k centres."""
    if k is None and len(centres) > MAX_FOUND:
        raise ValueError(f"These settings give over {MAX_FOUND:,} clusters. Make them coarser, or give n_clusters.")
    if k is None or len(centres) == k:
        return centres
    if len(centres) > k:
        run = source.open(centres, keep_bounds=False)
        run.step(1, 0.0)
        return merge_down(source.rows, run.centres, run.sizes, k, source.n_threads).astype(source.X.dtype)
    nearest = assigned_run(source, centres).squared_distances
    added = []
    for _ in range(k - len(centres)):
        check_deadline()
        added.append(fetch_rows(source.X, nearest.argmax(0, keepdims=True)))
        np.minimum(nearest, _distances(source, added[-1]), out=nearest)
    return np.concatenate([centres, *added])


def _squared_radii(source: MemorySource) -> tuple[float, float]:
    """The rows' mean squared distance to their mean, and a like figure from medians, which outliers do not inflate.

    Either is raised if it would leave most rows with no neighbour.
    """
    if source.shape[0] > _PROBED_ROWS:
        source = subset_of(source, scattered_rows(source.shape[0], _PROBED_ROWS))
    n = source.shape[0]
    probed = scattered_rows(n, _N_PROBES)
    probes = fetch_rows(source.X, probed)
    distances = squared_distances(source.rows, probes, source.n_threads)
    second = min(1, n - 1)
    neighbour = median_high(np.partition(distances, second)[:, second].tolist())
    middle = median_high(distances[:, probed].ravel().tolist())
    return max(source.spread * source.shape[1], 2 * neighbour), max(middle / 2, 2 * neighbour)


def _spheres(source: MemorySource, squared_radius: float, limit: int, n_shifts: int, rng: Rng) -> np.ndarray:
    """The centres of up to `limit` spheres, each of which takes its rows away."""
    remaining = np.arange(source.shape[0])
    centres = list[np.ndarray]()
    sums = aligned_zeros(1, round_up(source.shape[1], LANES), np.float64)
    outside = np.empty_like(remaining)
    at_once = min(n_shifts, 2 + _VALUES_PER_CALL // max(source.rows.values.size, 1))
    while len(remaining) and len(centres) < limit:
        row = remaining[_any_of(len(remaining), rng)]
        start = fetch_rows(source.X, slice(row, row + 1))
        centre = start.copy()
        for _ in range(0, n_shifts or 1, at_once or 1):
            check_deadline()
            rests, n_outside = shift_sphere(source.rows, remaining, squared_radius, at_once, centre, sums, outside)
            if rests:
                break
        if n_outside == len(remaining):  # a mean was rounded by more than the radius
            centre = start.copy()
            n_outside = shift_sphere(source.rows, remaining, squared_radius, 0, centre, sums, outside)[1]
        centres.append(centre)
        remaining, outside = outside[:n_outside], remaining
    return np.concatenate(centres)


def _cover(source: MemorySource, k: int | None, radius: float | None, n_shifts: int, rng: Rng) -> np.ndarray:
    """Cover the rows with spheres. With k and no radius, seek one that gives 2k to 4k of them on a sample."""
    if k is None or radius is not None:
        scaled = 0.0 if radius is None else radius * source.rows.scale
        squared_radius = _squared_radii(source)[0] if radius is None else scaled * scaled
        centres = _spheres(source, squared_radius, MAX_FOUND + 1, n_shifts, rng)
        return with_k_centres(source, with_k_centres(source, centres, None), k)
    sample = coreset_of(source, coreset_size(k), rng)
    too_small = 0.0
    too_large = math.inf
    squared_radius, robust = (each / k ** (2 / source.shape[1]) for each in _squared_radii(sample))
    for _ in range(_MAX_BISECTIONS):
        centres = _spheres(sample, squared_radius, 4 * k + 1, n_shifts, rng)
        if len(centres) > 4 * k:
            too_small = squared_radius
            squared_radius = min(2 * squared_radius, math.sqrt(squared_radius) * math.sqrt(too_large))
        elif len(centres) < min(2 * k, sample.shape[0]):
            too_large = squared_radius
            squared_radius = max(squared_radius / 4, math.sqrt(squared_radius) * math.sqrt(too_small))
        else:
            break
    if squared_radius > _INFLATED * robust > 0:  # outliers took the spheres, and one holds all the groups
        finer = _spheres(sample, robust, 8 * k, n_shifts, rng or np.random.default_rng(0))
        centres = np.concatenate([centres, finer])
    return with_k_centres(source, centres, k)


def threshold_centres(source: MemorySource, k: int | None, rng: Rng, threshold: float | None = None) -> np.ndarray:
    """In turn, each row that is farther than the threshold from every centre so far becomes one."""
    return _cover(source, k, threshold, 0, rng)


def forel_centres(source: MemorySource, k: int | None, rng: Rng, radius: float | None = None) -> np.ndarray:
    """A sphere moves to the mean of the rows inside it until it rests. They leave, and the next sphere starts."""
    return _cover(source, k, radius, _MAX_SHIFTS, rng)


def maximin_centres(source: MemorySource, k: int | None, rng: Rng, fraction: float = 0.5) -> np.ndarray:
    """The row farthest from every centre is the next, while it is that fraction of their mean distance away."""
    chosen = [_any_of(source.shape[0], rng)]
    if k is not None:
        return with_k_centres(source, fetch_rows(source.X, np.array(chosen)), k)
    nearest = np.inf
    between = 0.0
    while len(chosen) <= MAX_FOUND:
        distances = _distances(source, source.X[chosen[-1:]])
        nearest = np.minimum(nearest, distances)
        between += float(np.sqrt(distances[chosen]).sum())
        gap = math.sqrt(np.max(nearest))
        if gap == 0 or gap * math.comb(len(chosen), 2) < fraction * between:
            break
        chosen.append(int(np.argmax(nearest)))
    return with_k_centres(source, fetch_rows(source.X, np.array(chosen)), None)


def _all_distances(source: MemorySource) -> np.ndarray:
    n = source.shape[0]
    distances = np.empty((n, n), distance_dtype(source.rows))
    for start in range(0, n, _POINTS_AT_ONCE):
        block = slice(start, start + _POINTS_AT_ONCE)
        squared_distances(source.rows, fetch_rows(source.X, block), source.n_threads, distances[block])
    return distances


def _chain_means(source: MemorySource, labels: np.ndarray, n_chains: int) -> MemorySource:
    """The means as weighted rows, which are sparse if the source's are."""
    weights = source.rows.weights
    sizes = np.bincount(labels, weights)
    fractions = sp.csc_array((weights / sizes[labels], labels, np.arange(len(labels) + 1)), (n_chains, len(labels)))
    means = (fractions @ source.X).astype(source.X.dtype)
    return source.subset(means.tocsr() if source.is_sparse else means, sizes)


def _merged(source: MemorySource, count: int) -> np.ndarray:
    """Ward's rule on the source's own rows. `merge_down` would measure sparse ones as if they were dense."""
    centres = fetch_rows(source.X, slice(None))
    return merge_measured(centres, source.rows.weights, _all_distances(source), count).astype(source.X.dtype)


def farthest_pair_centres(source: MemorySource, k: int | None, rng: Rng, ratio: float = 3.0) -> np.ndarray:
    """A cluster starts at one end of the farthest pair, and takes in its nearest outsider again and again.

    It ends at an outsider that is `ratio` times as far from it as from the next outsider, and as the usual gap.
    """
    rows = coreset_of(source, MAX_CHAINED if k is None else min(MAX_CHAINED, 200 + 50 * k), rng)
    distances = _all_distances(rows)
    n = rows.shape[0]
    gaps = distances.min(axis=1, where=distances > 0, initial=np.inf)
    gaps[np.count_nonzero(distances == 0, axis=1) > 2 * math.sqrt(n)] = 0  # a heap of copies is a cluster
    min_gap = float(np.sort(gaps)[3 * (n - 1) // 4])
    partners = distances.argmax(axis=1)
    while True:
        labels = np.full(n, -1)
        links = np.empty(n, distances.dtype)
        n_chains = grow_chains(distances, min_gap, ratio * ratio, np.arange(n), partners.copy(), links, labels)
        if k is None or ratio <= 0.5:
            break
        # A chain with far more than its share of the rows may hold several groups, and the others only outliers.
        if n_chains >= 2 * k and np.bincount(labels).max() <= n * _CROWDED / (k + _CROWDED):
            break
        ratio = min(ratio, 3) / 1.4
    chains = _chain_means(rows, labels, n_chains)
    means = fetch_rows(chains.X, slice(None)) if k is None or n_chains <= 4 * k else _merged(chains, 4 * k)
    return with_k_centres(source, means, k)


CONSTRUCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "threshold": threshold_centres,
    "maximin": maximin_centres,
    "farthest-pair": farthest_pair_centres,
    "forel": forel_centres,
}
SEEDINGS = ("k-means++", "random", *CONSTRUCTIONS)


def named_start(source: Source, k: int, name: str, rng: np.random.Generator) -> np.ndarray:
    """The starting centres that one of SEEDINGS gives."""
    if name == "random":
        return source.draw(k, rng)
    if name == "k-means++":
        return source.seeds(k, rng)[0]
    assert isinstance(source, MemorySource)
    centres = CONSTRUCTIONS[name](source, k, rng)
    return unit_rows(centres) if source.spherical else centres


def fit_once(
    X: Matrix,
    weights: np.ndarray | None,
    k: int | None,
    n_threads: int,
    build: Callable[[MemorySource], tuple[np.ndarray, int]],
    far_points: np.ndarray | None = None,
) -> Fit:
    """`build` returns centres and a count of iterations. Each row then goes to its nearest centre."""
    budget = Budget()
    rows, weights = active_rows(X, weights, spherical=False)[:2]
    check_enough(rows.shape[0], k or 1, spherical=False)
    source = MemorySource(rows, weights, n_threads=n_threads, far_points=far_points)
    centres, n_iter = build(source)
    run = source.open(centres, keep_bounds=False)
    lloyd(run, 0, 0.0)  # takes no step, but moves a centre that has no rows
    cost = source.true_cost(run.measure())
    budget.spend(evaluations=1, cost=min(cost, sys.float_info.max))
    labels = run.labels if rows is X else nearest_labels(X, run.centres, n_threads)
    return Fit(run.centres, labels, cost, n_iter, budget.history, n_evaluations=1, n_empty=int((run.sizes == 0).sum()))
