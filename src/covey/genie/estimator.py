"""`Genie`: its parameters."""

from typing import Any

import numpy as np

from covey.core import validation as check
from covey.core.messages import progress_bar
from covey.distances.metric import Metric
from covey.genie.merging import genie_linkage
from covey.hierarchy.base import TreeClusterer
from covey.neighbours.graph import check_recall
from covey.neighbours.graph_tree import spanning_tree_at
from covey.neighbours.index import NeighbourIndex


class Genie(TreeClusterer):
    """Clusters of any shape, which outliers cannot break up (Gagolewski, Bartoszuk and Cena, 2016).

    Like single linkage, it merges the two closest clusters until one is left. But while their sizes are too unequal,
    one of the smallest must merge with the cluster that is closest to it. Copies of a row merge first.

    Parameters
    ----------
    n_clusters : int, "auto" or None, default=2
        "auto" cuts where the heights of the merges jump most. None needs `distance_threshold`.
    gini_threshold : float, default=0.3
        The most that the Gini index of the sizes may be, from 0 to 1, before the smallest clusters must merge. Try 0.1
        for clusters of like size, and 0.5 or 0.7 for very unequal ones. 1 is single linkage.
    metric, metric_params, categorical, n_jobs
        See `AgglomerativeClustering`.
    distance_threshold : float or None, default=None
        Merging stops once all clusters are this far apart. It needs n_clusters=None.
    recall : float, default=1.0
        Below 1, many rows with many features merge along the graph of `kneighbors`, which is much quicker. Try 0.99.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    labels_, n_clusters_, linkage_matrix_, children_, n_leaves_, rows_
        As for `AgglomerativeClustering`.
    distances_ : ndarray of shape (n_samples - 1,)
        The distance between the two closest clusters before each merge, which need not be the two that merge.

    Examples
    --------
    >>> import covey
    >>> X = [[0], [1], [2], [3], [10], [11], [12], [13], [40]]
    >>> covey.Genie(2).fit_predict(X).tolist()
    [0, 0, 0, 0, 1, 1, 1, 1, 1]
    >>> covey.Genie(2, gini_threshold=1).fit_predict(X).tolist()
    [0, 0, 0, 0, 0, 0, 0, 0, 1]
    """

    def __init__(
        self,
        n_clusters: int | str | None = 2,
        *,
        gini_threshold: float = 0.3,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        distance_threshold: float | None = None,
        categorical: Any = None,
        recall: float = 1.0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.gini_threshold = gini_threshold
        self.metric = metric
        self.metric_params = metric_params
        self.distance_threshold = distance_threshold
        self.categorical = categorical
        self.recall = recall
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_parameters(self, metric: Metric) -> None:
        check.check_between("gini_threshold", self.gini_threshold, 0, 1)
        check_recall(self.recall)

    def _grow(self, X: Any, index: NeighbourIndex) -> np.ndarray:
        with progress_bar("Genie", bool(self.verbose)) as progress:
            tree = spanning_tree_at(index, self.recall, progress=progress)
            return genie_linkage(tree, self.gini_threshold)
