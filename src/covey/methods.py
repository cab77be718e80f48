"""The one table of clustering methods, which the commands and `Segmenter` read.

A row here also exports its estimator from `covey`. Rows name their estimators and do not import
them, so that `covey --help` can list the methods without loading scikit-learn or Numba.
"""

from collections.abc import Mapping
from importlib import import_module
from types import MappingProxyType
from typing import Any, Literal, NamedTuple


class Method(NamedTuple):
    path: str
    """The estimator's module within `covey`, and its class."""
    summary: str
    """A few words for `--help`."""
    count_parameter: str | None = "n_clusters"
    """The parameter that takes k, or None if the method finds the number of clusters itself."""
    takes: Literal["numbers", "categories", "mixed"] = "numbers"
    """A matrix of numbers, a frame of categories, or a frame of both."""
    defaults: Mapping[str, Any] = MappingProxyType({})
    """Parameters that the commands and `Segmenter` set unless the user does."""
    exhibits: str | None = None
    """The module within `covey` whose `exhibits` shows, in the report, what is particular to the method."""
    text_metric: str = "cosine"
    """The metric for texts, if the method takes one. They are rows of length 1, so "euclidean" ranks pairs alike."""
    chosen_by_size: tuple[str, ...] = ()
    """Parameters whose "auto" depends on the number of rows. A refit on fewer takes the fitted ``name_`` instead."""
    summarises: bool = False
    """Whether the fitted estimator holds only sums over its clusters. If not, a `Segmenter` predicts by prototypes."""

    @property
    def home(self) -> str:
        return self.path.rpartition(".")[0]

    @property
    def estimator(self) -> str:
        return self.path.rpartition(".")[2]


METHODS = {
    "kmeans": Method("kmeans.estimator.KMeans", "compact groups round their means", summarises=True),
    "kmedians": Method("kmedians.estimator.KMedians", "groups round their medians, which outliers barely move"),
    "kmedoids": Method(
        "kmedoids.estimator.KMedoids", "groups round their most central rows", exhibits="report.exhibits.medoids"
    ),
    "fuzzy": Method(
        "fuzzy.estimator.FuzzyCMeans",
        "overlapping groups, with degrees of membership",
        exhibits="report.exhibits.uncertain",
        summarises=True,
    ),
    "kmodes": Method(
        "kprototypes.estimator.KModes", "groups round their most common categories", takes="categories", summarises=True
    ),
    "kprototypes": Method(
        "kprototypes.estimator.KPrototypes",
        "groups round their means and most common categories",
        takes="mixed",
        summarises=True,
    ),
    "gmm": Method(
        "mixture.estimator.GaussianMixture",
        "overlapping ellipses of any size and tilt",
        "n_components",
        defaults={"reg_covar": "firm"},
        exhibits="report.exhibits.uncertain",
        summarises=True,
    ),
    "som": Method(
        "som.estimator.SelfOrganizingMap",
        "regions of a map on which neighbours are alike",
        defaults={"lattice": "hexagonal"},
        exhibits="report.exhibits.som",
    ),
    "centroid": Method("centroid.estimator.CentroidClustering", "groups with the least sum of straight-line distances"),
    "automata": Method("automata.estimator.AutomataClustering", "groups peeled off by learning automata"),
    "agglomerative": Method(
        "hierarchy.agglomerative.AgglomerativeClustering",
        "a tree of groups, merged from single rows",
        exhibits="report.exhibits.tree",
        text_metric="euclidean",
    ),
    "divisive": Method(
        "hierarchy.divisive.DivisiveClustering",
        "a tree of groups, split from the whole",
        exhibits="report.exhibits.tree",
        chosen_by_size=("method",),
    ),
    "threshold": Method("constructive.estimator.ThresholdClustering", "a new group for each row far from all before"),
    "maximin": Method("constructive.estimator.MaximinClustering", "groups round the rows farthest apart"),
    "farthest-pair": Method("constructive.estimator.FarthestPairClustering", "groups grown inwards from the edge"),
    "forel": Method("constructive.estimator.Forel", "spheres that drift to dense places"),
    "dbscan": Method(
        "density.dbscan_estimator.DBSCAN",
        "dense regions of any shape, and noise",
        None,
        defaults={"eps": "auto", "min_samples": "auto"},
    ),
    "hdbscan": Method(
        "density.hdbscan_estimator.HDBSCAN",
        "regions of any shape and density, and noise",
        None,
        defaults={"min_cluster_size": "auto"},
        exhibits="report.exhibits.condensed",
    ),
    "grid": Method("density.grid_estimator.GridClustering", "dense cells joined to their neighbours", None),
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
    estimator = getattr(import_module(f"covey.{method.home}"), method.estimator)()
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
