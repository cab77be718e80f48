"""`DivisiveClustering`."""

from typing import Any

import numpy as np

from covey.core import validation as check
from covey.hierarchy.distances import Distances, Measured
from covey.hierarchy.dividing import bisect, diana
from covey.hierarchy.estimator import TreeClusterer, require_centres

MOST_FOR_DIANA = 10_000  # rows, under method="auto"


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

    def _check_parameters(self, metric: Any) -> None:
        if check.check_choice("method", self.method, ("auto", "diana", "bisecting")) == "bisecting":
            require_centres(metric, "Bisecting k-means", "method='diana'")
        self.method_ = "diana" if self.method == "auto" else self.method

    def _grow(self, X: Any, distances: Distances, n_threads: int) -> np.ndarray:
        rng = check.random_generator(self.random_state)
        is_bisected = self.method == "bisecting" or (self.method == "auto" and distances.n > MOST_FOR_DIANA)
        if is_bisected and isinstance(distances, Measured) and distances.has_centres:
            self.method_ = "bisecting"
            return bisect(distances.points, distances.metric.scale, rng, n_threads)
        return diana(distances, n_threads)
