"""Agglomerative nesting: the way of merging that suits each linkage."""

import numpy as np

from covey.distances.metric import Metric
from covey.hierarchy.centres import centre_linkage
from covey.hierarchy.connected import connected_by_centres, connected_by_distances
from covey.hierarchy.distances import Distances, Measured
from covey.hierarchy.matrix import matrix_linkage
from covey.hierarchy.merges import near_origin
from covey.hierarchy.single import single_linkage
from covey.hierarchy.ward import ward_linkage

BY_CENTRES = "ward", "centroid", "median"
LINKAGES = "single", "complete", "average", "weighted", *BY_CENTRES
_MOST_SCANNED_FEATURES = 32  # with more, it is quicker to update distances than to measure between centres
_FEW_ROWS = 500


def agglomerate(distances: Distances, method: str, edges: np.ndarray | None, n_threads: int) -> np.ndarray:
    """SciPy's linkage matrix. `edges`, if given, join all rows, and only clusters that they join may merge."""
    if distances.n == 1:
        return np.empty((0, 4))
    if isinstance(distances, Measured) and method in BY_CENTRES:
        points, scale = distances.points, distances.metric.scale
        if edges is not None:
            return connected_by_centres(near_origin(points, scale), scale, edges, method)
        is_wide = points.shape[1] > _MOST_SCANNED_FEATURES
        if method == "ward" and not (is_wide and distances.n <= _FEW_ROWS):
            return ward_linkage(near_origin(points, scale), scale, n_threads)
        if not is_wide:
            return centre_linkage(near_origin(points, scale), scale, method)
        distances = Measured(Metric("euclidean", scale), points)
    if edges is not None:
        return connected_by_distances(distances, edges, method)
    if method == "single":
        return single_linkage(distances, n_threads)
    return matrix_linkage(distances, method, n_threads)
