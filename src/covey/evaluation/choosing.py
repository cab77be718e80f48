"""Choosing the number of clusters: sweep k, rank the clusterings (cuts), and test whether the best has real gaps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from covey.core.messages import Progress
from covey.core.rows import Matrix, fetch_rows, has_direction, largest_magnitude, stored_values, unit_rows
from covey.core.sampling import priority_sample
from covey.core.squared_distances import squared_distances
from covey.evaluation.partition import Partition, variance_ratio
from covey.evaluation.silhouette import cosine_silhouettes, stored_silhouettes
from covey.evaluation.sweep import Cut, last_knee, sweep
from covey.evaluation.valleys import clear_depth, smooth_steps, valley_depths
from covey.lloyd.memory import MemorySource

MAX_K = 1000
_ALWAYS_TRIED = 20  # by default, every k up to this
_MAX_DEFAULT_K = 200  # and up to this, if a pilot run suggests more
_ROWS_FOR_A_CLUSTER = 5
_SAMPLE_ROWS = (5_000, 20_000)
_SAMPLE_VALUES = 1_000_000
_CENTRE_VALUES = 2**27  # kept for all k together, by default
_SILHOUETTE_ROWS = 1500
_N_TESTED = 5  # candidates whose valleys are measured
_MIN_GAIN = 1e-3
_MAX_GAIN = 30.0


@dataclass(frozen=True)
class KChoice:
    """The answer of `choose_k`, with its evidence. It holds only arrays and plain values.

    Attributes
    ----------
    k : int
        The number of clusters: `best_cut` if the clusters are clear, and otherwise 1.
    clear : bool
        Whether the rows thin out between at least two clusters of the best cut.
    best_cut : int
        The k that ranks first. If nothing is clear it is a convenient way to divide a continuum.
    candidates : list of dict
        One for each k tried from 2 up, the best first, with the keys "k", "score", "silhouette", "elbow", "cost",
        "explained", "calinski_harabasz", "valley" and "clear". The score is the silhouette times the elbow: how many
        times more this centre lowered the log of the cost than either of the next two. "explained" is the share of
        the variance. "valley" is the deepest valley's z score; it and "clear" are None after the first five.
    ks : ndarray
        1 and every k tried, ascending.
    costs : ndarray
        The k-means cost of each of `ks`, estimated for all rows if the sweep ran on a sample.
    centres : list of ndarray
        The centres for each of `ks`. See also `centres_for`.
    n_rows : int
        How many rows the sweep used.
    """

    k: int
    clear: bool
    best_cut: int
    candidates: list[dict[str, Any]]
    ks: np.ndarray
    costs: np.ndarray
    centres: list[np.ndarray]
    n_rows: int

    def centres_for(self, k: int) -> np.ndarray:
        """The centres that the sweep found for one k: a good `init` for `KMeans`."""
        if k not in self.ks:
            raise ValueError(f"k={k} was not tried; the sweep has {', '.join(map(str, self.ks))}.")
        return self.centres[int(np.searchsorted(self.ks, k))]

    def __repr__(self) -> str:
        verdict = "clear clusters" if self.clear else f"no clear clusters, best cut {self.best_cut}"
        return f"KChoice(k={self.k}: {verdict}; runners-up {[row['k'] for row in self.candidates[1:4]]})"


def default_ks(source: MemorySource, rng: np.random.Generator, always_tried: int = _ALWAYS_TRIED) -> range:
    n, d = source.shape
    max_k = min(max(n // _ROWS_FOR_A_CLUSTER, 3), _MAX_DEFAULT_K, max(math.isqrt(2 * _CENTRE_VALUES // d), 8))
    if max_k > always_tried:
        max_k = min(max_k, max(always_tried, int(1.1 * last_knee(source, max_k, always_tried, rng)) + 2))
    return range(2, max_k + 1)


def _silhouettes(source: MemorySource, cuts: list[Cut], rng: np.random.Generator) -> list[float]:
    """The mean silhouette of each cut, all on one sample."""
    size = min(max(_SILHOUETTE_ROWS, 12 * len(cuts[-1].centres)), 4 * _SILHOUETTE_ROWS)
    rows, weights = priority_sample(source.rows.weights, size, rng)
    sample = source.subset(source.X[rows], weights)
    if not source.spherical:
        blocks = [fetch_rows(sample.X, slice(start, start + 256)) for start in range(0, len(rows), 256)]
        distances = np.concatenate([squared_distances(sample.rows, block, source.n_threads) for block in blocks])
        distances = np.sqrt(distances / max(distances.max(), 1e-37), dtype=np.float32)
    means = []
    for cut in cuts:
        partition = Partition(cut.labels[rows], weights / weights.max())
        if partition.k < 2:
            means.append(0.0)
            continue
        each = cosine_silhouettes(sample.X, partition) if source.spherical else stored_silhouettes(distances, partition)
        means.append(float(np.average(each, weights=weights)))
    return means


def elbow(cuts: dict[int, Cut], k: int) -> float:
    def gain(k: int) -> float:
        if k not in cuts or cuts[k - 1].cost <= cuts[k].cost:
            return 0.0
        return _MAX_GAIN if cuts[k].cost == 0 else min(math.log(cuts[k - 1].cost / cuts[k].cost), _MAX_GAIN)

    return gain(k) / max(gain(k + 1), gain(k + 2), _MIN_GAIN)


def _test_valleys(source: MemorySource, cuts: dict[int, Cut], best: list[dict[str, Any]]) -> None:
    for candidate in best:
        depth = valley_depths(source, Partition(cuts[candidate["k"]].labels, source.rows.weights)).max()
        candidate.update(valley=float(depth), clear=bool(depth > clear_depth(candidate["k"], candidate["elbow"])))


def _skip_outlier_cuts(candidates: list[dict[str, Any]], cuts: dict[int, Cut]) -> None:
    """A cut that only splits off a few far rows can outscore the real groups. Put the best clear cut first."""
    for rank, candidate in enumerate(candidates[:_N_TESTED]):
        if candidate["clear"]:
            candidates.insert(0, candidates.pop(rank))
        if candidate["clear"] or np.sort(np.bincount(cuts[candidate["k"]].labels))[-2] >= _ROWS_FOR_A_CLUSTER:
            return


def choose(
    X: Matrix,
    weights: np.ndarray | None,
    rng: np.random.Generator,
    n_threads: int,
    ks: Sequence[int] | None = None,
    cosine: bool = False,
    progress: Progress | None = None,
    n_sampled: int | None = None,
) -> KChoice:
    """Choose among the ascending `ks`, or a range that suits the data if they are None."""
    largest_magnitude(X)
    usable = np.arange(X.shape[0]) if weights is None else np.flatnonzero(weights)
    weights = np.ones(len(usable)) if weights is None else weights[usable]
    size = int(np.clip(_SAMPLE_VALUES * X.shape[0] // max(stored_values(X).size, 1), *_SAMPLE_ROWS))
    largest = ks[-1] if ks else 0
    size = max(size, 50 * largest) if n_sampled is None else max(n_sampled, _ROWS_FOR_A_CLUSTER * largest)
    rows, weights = priority_sample(weights, size, rng)
    X = X[usable[rows]]
    if cosine:
        X = unit_rows(X)
        weights = weights[has_direction(X)]
        X = X[has_direction(X)]
        if not len(weights):
            raise ValueError("Every row of X is all zeros, so none has a direction for metric='cosine'.")
    source = MemorySource(X, weights, cosine, n_threads)
    n = len(weights)
    if ks and ks[0] > max(n - 1, 1):
        raise ValueError(f"k_range starts at {ks[0]}, but there are only {n} rows to divide.")
    ks = [k for k in ks or default_ks(source, rng) if 1 < k < n]

    def report(share: float) -> None:
        if progress is not None:
            progress(share, math.nan)

    cuts = sweep(source, max(ks[0] - 2, 1), min(ks[-1] + 2, n), rng, report) if ks else {}
    cuts = cuts if 1 in cuts else cuts | sweep(source, 1, 1, rng, report)
    ks = [k for k in ks if cuts[k].sizes.all() and cuts[k - 1].cost > 0]  # there may be fewer distinct rows
    smooth = smooth_steps(X, rng)
    if smooth is not X and len(ks) > 1 and cuts[ks[-1]].cost == 0:
        ks.pop()  # a cluster for each combination of counts fits perfectly, and says nothing
    costs = np.array([source.true_cost(cuts[k].cost) / (2 if cosine else 1) for k in (1, *ks)])

    candidates: list[dict[str, Any]] = []
    silhouettes = _silhouettes(source, [cuts[k] for k in ks], rng) if ks else []
    for k, cost, silhouette in zip(ks, costs[1:].tolist(), silhouettes, strict=True):
        sharpness = elbow(cuts, k)
        unexplained = cuts[k].cost / cuts[1].cost
        candidates.append(
            {
                "k": k,
                "score": silhouette * sharpness,
                "silhouette": silhouette,
                "elbow": sharpness,
                "cost": cost,
                "explained": 1 - unexplained,
                "calinski_harabasz": variance_ratio(1 - unexplained, unexplained, n, k),
                "valley": None,
                "clear": None,
            }
        )
    candidates.sort(key=lambda candidate: -candidate["score"])
    _test_valleys(source.subset(smooth, source.rows.weights), cuts, candidates[:_N_TESTED])
    _skip_outlier_cuts(candidates, cuts)
    best_cut, clear = (candidates[0]["k"], candidates[0]["clear"]) if candidates else (1, False)
    return KChoice(
        k=best_cut if clear else 1,
        clear=clear,
        best_cut=best_cut,
        candidates=candidates,
        ks=np.array([1, *ks]),
        costs=costs,
        centres=[cuts[k].centres for k in (1, *ks)],
        n_rows=n,
    )
