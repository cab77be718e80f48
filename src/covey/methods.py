"""The one table of clustering methods, which the commands and `Segmenter` read.

To add a method, export its estimator from `covey` and add a row here. Rows name their estimators and do not import
them, so that `covey --help` can list the methods without loading scikit-learn or Numba.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

import covey


class Method(NamedTuple):
    estimator: str
    """The class's name in `covey`."""
    summary: str
    """A few words for `--help`."""
    count_parameter: str | None = "n_clusters"
    """The parameter that takes k, or None if the method finds the number of clusters itself."""
    takes: Literal["numbers", "categories", "mixed"] = "numbers"
    """A matrix of numbers, a frame of categories, or a frame of both."""
    defaults: Mapping[str, Any] = MappingProxyType({})
    """Parameters that the commands and `Segmenter` set unless the user does."""
    exhibits: str | None = None
    """The module in `covey.report.exhibits` that shows what is particular to the method."""


METHODS = {
    "kmeans": Method("KMeans", "compact groups round their means"),
    "kmedians": Method("KMedians", "groups round their medians, which outliers barely move"),
    "kmedoids": Method("KMedoids", "groups round their most central rows", exhibits="medoids"),
    "fuzzy": Method("FuzzyCMeans", "overlapping groups, with degrees of membership", exhibits="uncertain"),
    "kmodes": Method("KModes", "groups round their most common categories", takes="categories"),
    "kprototypes": Method("KPrototypes", "groups round their means and most common categories", takes="mixed"),
    "gmm": Method(
        "GaussianMixture",
        "overlapping ellipses of any size and tilt",
        "n_components",
        defaults={"reg_covar": "firm"},
        exhibits="uncertain",
    ),
    "som": Method(
        "SelfOrganizingMap",
        "regions of a map on which neighbours are alike",
        defaults={"lattice": "hexagonal"},
        exhibits="som",
    ),
    "centroid": Method("CentroidClustering", "groups with the least sum of straight-line distances"),
    "automata": Method("AutomataClustering", "groups peeled off by learning automata"),
    "agglomerative": Method("AgglomerativeClustering", "a tree of groups, merged from single rows", exhibits="tree"),
    "divisive": Method("DivisiveClustering", "a tree of groups, split from the whole", exhibits="tree"),
    "threshold": Method("ThresholdClustering", "a new group for each row far from all before"),
    "maximin": Method("MaximinClustering", "groups round the rows farthest apart"),
    "farthest-pair": Method("FarthestPairClustering", "groups grown inwards from the edge"),
    "forel": Method("Forel", "spheres that drift to dense places"),
    "dbscan": Method(
        "DBSCAN", "dense regions of any shape, and noise", None, defaults={"eps": "auto", "min_samples": "auto"}
    ),
    "hdbscan": Method(
        "HDBSCAN",
        "regions of any shape and density, and noise",
        None,
        defaults={"min_cluster_size": "auto"},
        exhibits="condensed",
    ),
    "grid": Method("GridClustering", "dense cells joined to their neighbours", None),
}
DEFAULT_METHOD = "kmeans"


def find_method(name: str) -> Method:
    """The row for a name, in any letter case and with or without hyphens."""
    plain = {key.replace("-", ""): method for key, method in METHODS.items()}
    method = plain.get(str(name).lower().replace("-", "").replace("_", ""))
    if method is None:
        raise ValueError(f"There is no method {name!r}; choose from {', '.join(METHODS)}.")
    return method


def build_estimator(
    name: str,
    n_clusters: int | str | None,
    parameters: Mapping[str, Any] | None = None,
    **where_taken: Any,
) -> Any:
    """An unfitted estimator for a method.

    `parameters` are the user's, and one that the method lacks is an error. Those in `where_taken`, such as
    ``random_state`` and ``n_jobs``, go only to methods that have them.
    """
    method = find_method(name)
    estimator = getattr(covey, method.estimator)()
    known = estimator.get_params(deep=False)
    chosen = {key: value for key, value in where_taken.items() if key in known} | dict(method.defaults)
    if n_clusters is not None:
        if method.count_parameter is None:
            raise ValueError(f"The method {name} finds the number of clusters itself; leave out k.")
        chosen[method.count_parameter] = n_clusters
    for key in parameters or {}:
        if key not in known:
            raise ValueError(f"The method {name} has no setting {key!r}; it has {', '.join(known)}.")
    return estimator.set_params(**(chosen | dict(parameters or {})))
