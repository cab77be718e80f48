"""Methods that build clusters in one sweep, as Lebedev, Lebedev and Lebedeva (2016) describe or name them.

Each finds the number of clusters itself, from one setting. Given `k`, its clusters are then merged or added to until
there are that many, so that it can start k-means.
"""

import math
from collections.abc import Callable

import numpy as np

from covey.centres.merging import merge_down
from covey.engine.distances import squared_distances
from covey.engine.memory import MemorySource
from covey.engine.rows import Matrix, fetch_rows
from covey.engine.run import draw_indices

MOST_FOUND = 20_000  # clusters, when their number is not given
MOST_CHAINED = 4_000  # rows; their distance matrix is held in memory
_MOST_SHIFTS = 100
_MOST_BISECTIONS = 12
_N_PROBES = 16

Rng = np.random.Generator | None
"""None takes the rows in their own order, as the paper does."""


def enough_rows(k: int) -> int:
    """A sample of this size shows k clusters well enough to start from."""
    return max(20_000, 300 * k)


def part_of(source: MemorySource, rows: np.ndarray) -> MemorySource:
    return source.subset(source.X[rows], source.rows.weights[rows])


def sample_of(source: MemorySource, size: int, rng: Rng) -> MemorySource:
    """The source itself if it has no more than `size` rows, and otherwise that many, drawn by weight."""
    n = source.shape[0]
    if n <= size:
        return source
    drawn = draw_indices(source.rows.weights, np.ones(n), size, rng or np.random.default_rng(0))
    rows, counts = np.unique(drawn, return_counts=True)
    return source.subset(source.X[rows], counts.astype(np.float64))


def mean_of(source: MemorySource, rows: np.ndarray) -> np.ndarray:
    weights = source.rows.weights[rows]
    mean = (weights / weights.sum()) @ source.X[rows]
    return mean.astype(source.X.dtype)


def _distances(source: MemorySource, point: Matrix) -> np.ndarray:
    """Squared, and in the source's units, from every row to a (1, d) matrix."""
    return squared_distances(source.rows, fetch_rows(point, slice(None)), source.n_threads)[0]


def _first_row(source: MemorySource, rng: Rng) -> int:
    return 0 if rng is None else int(rng.integers(source.shape[0]))


def exactly(source: MemorySource, centres: np.ndarray, k: int | None) -> np.ndarray:
    """Merge the pairs that add least to the squared error, or add the farthest rows, until there are k centres."""
    if k is None and len(centres) > MOST_FOUND:
        raise ValueError(f"These settings give over {MOST_FOUND:,} clusters. Make them coarser, or give n_clusters.")
    if k is None or len(centres) == k:
        return centres
    run = source.open(centres, lasting=False)
    if len(centres) > k:
        run.step(1, 0.0)
        return merge_down(source.rows, run.centres, run.sizes, k, source.n_threads).astype(source.X.dtype)
    run.label_only()
    run.measure()
    nearest, added = run.squared_distances, []
    for _ in range(k - len(centres)):
        added.append(fetch_rows(source.X, nearest.argmax(0, keepdims=True)))
        np.minimum(nearest, _distances(source, added[-1]), out=nearest)
    return np.concatenate([centres, *added])


def _usual_reach(source: MemorySource) -> float:
    """The rows' mean squared distance to their mean, or more if that would leave most rows with no neighbour."""
    n = source.shape[0]
    probes = fetch_rows(source.X, slice(None, None, n // _N_PROBES + 1))
    neighbour = np.partition(squared_distances(source.rows, probes, source.n_threads), min(1, n - 1))[:, min(1, n - 1)]
    return max(source.spread * source.shape[1], 2 * float(np.median(neighbour)))


def _cover(
    source: MemorySource, k: int | None, radius: float | None, sweep: Callable[[float, int], np.ndarray]
) -> np.ndarray:
    """Call `sweep(squared radius, most clusters)`. With k and no radius, seek one that gives 2k to 4k clusters."""
    scaled = 0.0 if radius is None else radius * source.rows.scale
    reach = _usual_reach(source) if radius is None else scaled * scaled
    if k is None or radius is not None:
        return exactly(source, exactly(source, sweep(reach, MOST_FOUND + 1), None), k)
    too_small, too_large = 0.0, math.inf
    reach /= k ** (2 / source.shape[1])
    for _ in range(_MOST_BISECTIONS):
        centres = sweep(reach, 4 * k + 1)
        if len(centres) > 4 * k:
            too_small, reach = reach, min(2 * reach, math.sqrt(reach) * math.sqrt(too_large))
        elif len(centres) < min(2 * k, source.shape[0]):
            too_large, reach = reach, max(reach / 4, math.sqrt(reach) * math.sqrt(too_small))
        else:
            break
    return exactly(source, centres, k)


def threshold_centres(source: MemorySource, k: int | None, rng: Rng, threshold: float | None = None) -> np.ndarray:
    """In turn, each row that is farther than the threshold from every centre so far becomes one."""
    rows = source if rng is None else part_of(source, rng.permutation(source.shape[0]))

    def sweep(reach: float, most: int) -> np.ndarray:
        rest, waiting, leaders = rows, np.ones(rows.shape[0], bool), list[np.ndarray]()
        while len(leaders) < most and (n_waiting := np.count_nonzero(waiting)):
            if 2 * n_waiting < len(waiting):
                rest, waiting = part_of(rest, waiting), np.ones(n_waiting, bool)
            leader = waiting.argmax(0, keepdims=True)
            leaders.append(fetch_rows(rest.X, leader))
            waiting &= _distances(rest, leaders[-1]) > reach
            waiting[leader] = False
        return np.concatenate(leaders)

    return _cover(source, k, threshold, sweep)


def forel_centres(source: MemorySource, k: int | None, rng: Rng, radius: float | None = None) -> np.ndarray:
    """A sphere moves to the mean of the rows inside it until it rests. They leave, and the next sphere starts."""
    rows = sample_of(source, enough_rows(k), rng) if k and radius is None else source

    def sweep(reach: float, most: int) -> np.ndarray:
        rest, centres = rows, list[np.ndarray]()
        while True:
            inside = np.array([_first_row(rest, rng)])
            centre = fetch_rows(rest.X, inside)
            for _ in range(_MOST_SHIFTS):
                covered = np.flatnonzero(_distances(rest, centre) <= reach)
                if not len(covered) or np.array_equal(covered, inside):
                    break
                inside, centre = covered, mean_of(rest, covered)[None]
            centres.append(centre)
            if len(centres) == most or len(inside) == rest.shape[0]:
                return np.concatenate(centres)
            rest = part_of(rest, np.delete(np.arange(rest.shape[0]), inside))

    return _cover(source, k, radius, sweep)


def maximin_centres(source: MemorySource, k: int | None, rng: Rng, fraction: float = 0.5) -> np.ndarray:
    """The row farthest from every centre is the next, while it is that fraction of their mean distance away."""
    chosen = [_first_row(source, rng)]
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


def _chains(distances: np.ndarray, least_gap: float, ratio: float) -> list[np.ndarray]:
    """Grow clusters one after another. The distances and the other two arguments are all squared."""
    n = len(distances)
    barred = np.zeros(n, distances.dtype)  # infinite for rows that are in a cluster
    partners = distances.argmax(axis=1)
    spans = distances[np.arange(n), partners]
    chains: list[np.ndarray] = []
    while not barred.all():
        while barred[partners[row := int((spans - barred).argmax())]]:
            partners[row] = (distances[row] - barred).argmax()
            spans[row] = distances[row, partners[row]]
        chain, barred[row] = [row], np.inf
        links = distances[row] + barred
        while (link := links[row := int(links.argmin())]) < np.inf:
            barred[row] = np.inf
            onward = distances[row] + barred
            if link > ratio * least_gap and link > ratio * onward.min():
                barred[row] = 0
                break
            chain.append(row)
            np.minimum(links, onward, out=links)
            links[row] = np.inf
        chains.append(np.array(chain))
    return chains


def farthest_pair_centres(source: MemorySource, k: int | None, rng: Rng, ratio: float = 3.0) -> np.ndarray:
    """A cluster starts at one end of the farthest pair, and takes in its nearest outsider again and again.

    It ends at an outsider that is `ratio` times as far from it as from the next outsider, and as the usual gap.
    """
    rows = sample_of(source, MOST_CHAINED, rng)
    distances = squared_distances(rows.rows, fetch_rows(rows.X, slice(None)), rows.n_threads)
    gaps = distances.min(axis=1, where=distances > 0, initial=np.inf)
    gaps[np.count_nonzero(distances == 0, axis=1) > 2 * math.sqrt(len(gaps))] = 0  # a heap of copies is a cluster
    least_gap = float(np.quantile(gaps, 0.75, method="lower"))
    chains = _chains(distances, least_gap, ratio * ratio)
    while k is not None and len(chains) < 2 * k and ratio > 0.5:
        ratio = min(ratio, 3) / 1.4
        chains = _chains(distances, least_gap, ratio * ratio)
    return exactly(source, np.array([mean_of(rows, chain) for chain in chains]), k)


CONSTRUCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "threshold": threshold_centres,
    "maximin": maximin_centres,
    "farthest-pair": farthest_pair_centres,
    "forel": forel_centres,
}
