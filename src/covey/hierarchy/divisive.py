"""`DivisiveClustering`: DIANA (Kaufman and Rousseeuw, 1990) and bisecting k-means (Steinbach and others, 2000).

Both split a level at a time. Each cluster is a range of one ordering of the rows, which its split refines.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from covey.core import validation as check
from covey.core.capacity import require_memory
from covey.core.row_kernels import LANES
from covey.core.rows import read_only
from covey.distances.metric import Metric
from covey.hierarchy.base import TreeClusterer, require_means
from covey.hierarchy.kernels.bisecting import N_SCRATCH_ROWS, split_by_means
from covey.hierarchy.kernels.diana import DianaState, split_by_splinters
from covey.hierarchy.linkage_matrix import from_merges
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import WORTH_A_THREAD, map_in_threads
from covey.neighbours.index import NeighbourIndex

Split = Callable[[np.ndarray, np.ndarray, np.ndarray], None]  # given (start, stop) ranges, fills middles and heights

MAX_DIANA_ROWS = 10_000  # under method="auto"


class DivisiveClustering(TreeClusterer):
    """Splits the widest cluster until only single rows are left, and cuts the tree.

    Parameters
    ----------
    n_clusters : int, "auto" or None, default=2
        "auto" cuts where the heights of the splits jump most. None needs `distance_threshold`.
    method : "auto", "diana" or "bisecting", default="auto"
        DIANA starts a splinter group from the most remote row, and a height is a cluster's diameter. It holds all
        distances. Bisecting k-means splits by 2-means, and a height is the root of twice a cluster's sum of squares.
        "auto" is DIANA, except for over 10,000 rows with the metric "euclidean", "cosine" or "pearson".
    metric, metric_params, distance_threshold, categorical, n_jobs
        See `AgglomerativeClustering`.
    random_state : int, Generator, RandomState or None, default=0
        For the starts of bisecting k-means.

    Attributes
    ----------
    labels_, n_clusters_, linkage_matrix_, children_, distances_, n_leaves_, rows_
        See `AgglomerativeClustering`. The last merge of the linkage matrix is the first split.
    method_ : "diana" or "bisecting"

    Examples
    --------
    >>> import covey
    >>> covey.DivisiveClustering(2).fit([[0], [1], [9], [12]]).distances_.tolist()
    [1.0, 3.0, 12.0]
    """

    def __init__(
        self,
        n_clusters: int | str | None = 2,
        *,
        method: str = "auto",
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        distance_threshold: float | None = None,
        categorical: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.metric = metric
        self.metric_params = metric_params
        self.distance_threshold = distance_threshold
        self.categorical = categorical
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _check_parameters(self, metric: Metric) -> None:
        if check.check_choice("method", self.method, ("auto", "diana", "bisecting")) == "bisecting":
            require_means(metric, "Bisecting k-means", "method='diana'")
        self.method_ = "diana" if self.method == "auto" else self.method

    def _grow(self, X: Any, index: NeighbourIndex) -> np.ndarray:
        rng = check.random_generator(self.random_state)
        if self.method == "auto" and index.n > MAX_DIANA_ROWS and index.metric.has_means:
            self.method_ = "bisecting"
        if self.method_ == "diana":
            return diana(index)
        return bisect(index.points, index.metric.scale, rng, index.n_threads)


def diana(index: NeighbourIndex) -> np.ndarray:
    """A split's height is the diameter of the cluster that it divides."""
    n = index.n
    if not (index.metric.is_precomputed and index.source.ndim == 2 and index.source.dtype == np.float64):
        require_memory(8 * n * n, f"DIANA of {n:,} rows", "method='bisecting' needs almost none.")
    state = DianaState(
        distances=read_only(index.matrix()),
        order=np.arange(n),
        moved=np.arange(n),
        places=np.arange(n),
        sums=np.full(n, np.nan),
        fresh_sums=np.full(n, np.nan),
        to_splinter=np.zeros(n),
        farthest=np.arange(n),
        radii=np.zeros(n),
    )
    split = partial(split_by_splinters, state)
    pairs, heights = _divide(split, state.order, lambda sizes: sizes * (sizes + 20.0), index.n_threads)
    return from_merges(pairs, heights, sort=True)


def bisect(points: np.ndarray, scale: float, rng: np.random.Generator, n_threads: int) -> np.ndarray:
    """A split's height is the root of twice the cluster's sum of squares, which for two rows is their distance."""
    seed = rng.integers(2**64, dtype=np.uint64)
    rows = aligned_zeros(len(points), round_up(points.shape[1], LANES), np.float64)
    order = np.arange(len(points))

    def split(ranges: np.ndarray, middles: np.ndarray, heights: np.ndarray) -> None:
        scratch = aligned_zeros(N_SCRATCH_ROWS, rows.shape[1], np.float64)
        split_by_means(read_only(points), scale, rows, order, scratch, seed, ranges, middles, heights)

    pairs, costs = _divide(split, order, lambda sizes: sizes * (100.0 + 5 * rows.shape[1]), n_threads)
    return from_merges(pairs, np.sqrt(costs) / scale, sort=True)


def _divide(split: Split, order: np.ndarray, work: Callable[..., Any], n_threads: int) -> tuple[np.ndarray, np.ndarray]:
    """The pairs and heights of all splits, the deepest first. `work` estimates that of splitting each size."""
    ranges = np.array([[0, len(order)]])
    ceilings = np.array([np.inf])
    levels = []
    while len(ranges):
        middles, heights = _split_level(split, ranges, work(ranges[:, 1] - ranges[:, 0]), n_threads)
        heights = np.minimum(heights, ceilings)  # rounding must not lift a part above the whole
        levels.append((middles, heights))
        parts = np.column_stack([ranges[:, 0], middles, middles, ranges[:, 1]]).reshape(-1, 2)
        is_divisible = parts[:, 1] - parts[:, 0] > 1
        ranges = parts[is_divisible]
        ceilings = heights.repeat(2)[is_divisible]
    middles, heights = map(np.concatenate, zip(*reversed(levels), strict=True))
    return np.column_stack([order[middles - 1], order[middles]]), heights


def _split_level(split: Split, ranges: np.ndarray, works: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
    middles = np.empty(len(ranges), np.intp)
    heights = np.empty(len(ranges))
    batches = (np.cumsum(works) - works) // min(max(works.sum() / 16, 2 * WORTH_A_THREAD), 2e7)
    cuts = [0, *np.flatnonzero(batches[1:] != batches[:-1]) + 1, len(ranges)]
    parts = [slice(start, stop) for start, stop in pairwise(cuts)]
    map_in_threads(lambda part: split(ranges[part], middles[part], heights[part]), parts, n_threads)
    return middles, heights
