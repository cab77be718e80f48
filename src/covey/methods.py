"""The one table of clustering methods, which the commands and `Segmenter` read.

A row here also exports its estimator from `covey`. Rows name their estimators and do not import
them, so that `covey --help` can list the methods without loading scikit-learn or Numba.
"""

from collections.abc import Mapping
from importlib import import_module
from types import MappingProxyType
from typing import Any, Literal, NamedTuple


class Method(NamedTuple):
    """What a method is, and what it can do. Nothing above the estimators guesses that from their names."""

    path: str
    """The estimator's module within `covey`, and its class."""
    summary: str
    """A few words for `--help`."""
    count_parameter: str | None = "n_clusters"
    """The parameter that takes k, or None if the method finds the number of clusters itself."""
    count_setting: str | None = None
    """A parameter that decides the number of clusters instead, if it is given."""
    finds_count: bool = False
    """Whether it finds the number of clusters itself unless it is given one."""
    takes: Literal["numbers", "categories", "mixed"] = "numbers"
    """A matrix of numbers, a frame of categories, or a frame of both."""
    has_noise: bool = False
    has_centres: bool = False
    """Whether `cluster_centers_` holds a point among the rows for each cluster."""
    has_search: bool = False
    """Whether it takes `search` and `time_limit`, and records its `history_`."""
    seeks_squares: bool = False
    """Whether it aims at the least sum of squared distances, or builds starts for that."""
    is_tree: bool = False
    streams: bool = False
    """Whether it takes files larger than memory, and Dask's rows."""
    runs_on_gpu: bool = False
    summarises: bool = False
    """Whether the fitted estimator holds only sums over its clusters. If not, a `Segmenter` predicts by prototypes."""
    defaults: Mapping[str, Any] = MappingProxyType({})
    """Parameters that the commands and `Segmenter` set unless the user does."""
    exhibits: str | None = None
    """The function within `covey` that shows, in the report, what is particular to the method."""
    text_metric: str = "cosine"
    """The metric for texts, if the method takes one. They are rows of length 1, so "euclidean" ranks pairs alike."""
    chosen_by_size: tuple[str, ...] = ()
    """Parameters whose "auto" depends on the number of rows. A refit on fewer takes the fitted ``name_`` instead."""

    @property
    def home(self) -> str:
        return self.path.rpartition(".")[0]

    @property
    def estimator(self) -> str:
        return self.path.rpartition(".")[2]


METHODS = {
    "auto": Method(
        "auto.estimator.AutoCluster",
        "the method, space and number of groups that are judged best",
        finds_count=True,
        streams=True,
        summarises=True,
    ),
    "kmeans": Method(
        "kmeans.estimator.KMeans",
        "compact groups round their means",
        summarises=True,
        has_centres=True,
        has_search=True,
        seeks_squares=True,
        streams=True,
        runs_on_gpu=True,
    ),
    "constrained": Method(
        "constrained.estimator.ConstrainedKMeans",
        "compact groups whose sizes keep within limits",
        exhibits="report.limits.limit_exhibits",
        summarises=True,
        has_centres=True,
        has_search=True,
        seeks_squares=True,
    ),
    "kmedians": Method(
        "kmedians.estimator.KMedians",
        "groups round their medians, which outliers barely move",
        has_centres=True,
        has_search=True,
    ),
    "kmedoids": Method(
        "kmedoids.estimator.KMedoids",
        "groups round their most central rows",
        exhibits="report.exhibits.medoids_exhibits",
        has_centres=True,
        has_search=True,
    ),
    "fuzzy": Method(
        "fuzzy.estimator.FuzzyCMeans",
        "overlapping groups, with degrees of membership",
        exhibits="report.exhibits.uncertain_exhibits",
        streams=True,
        summarises=True,
        has_centres=True,
        has_search=True,
    ),
    "kmodes": Method(
        "kprototypes.estimator.KModes",
        "groups round their most common categories",
        takes="categories",
        streams=True,
        summarises=True,
        has_search=True,
    ),
    "kprototypes": Method(
        "kprototypes.estimator.KPrototypes",
        "groups round their means and most common categories",
        takes="mixed",
        streams=True,
        summarises=True,
        has_search=True,
    ),
    "gmm": Method(
        "mixture.estimator.GaussianMixture",
        "overlapping ellipses of any size and tilt",
        count_parameter="n_components",
        defaults={"reg_covar": "firm"},
        exhibits="report.exhibits.uncertain_exhibits",
        streams=True,
        summarises=True,
    ),
    "som": Method(
        "som.estimator.SelfOrganizingMap",
        "regions of a map on which neighbours are alike",
        defaults={"lattice": "hexagonal"},
        exhibits="report.exhibits.som_exhibits",
    ),
    "centroid": Method(
        "centroid.estimator.CentroidClustering",
        "groups with the least sum of straight-line distances",
        has_centres=True,
        has_search=True,
    ),
    "automata": Method(
        "automata.estimator.AutomataClustering",
        "groups peeled off by learning automata",
        has_centres=True,
        seeks_squares=True,
    ),
    "agglomerative": Method(
        "hierarchy.agglomerative.AgglomerativeClustering",
        "a tree of groups, merged from single rows",
        exhibits="report.exhibits.tree_exhibits",
        text_metric="euclidean",
        is_tree=True,
        count_setting="distance_threshold",
    ),
    "divisive": Method(
        "hierarchy.divisive.DivisiveClustering",
        "a tree of groups, split from the whole",
        exhibits="report.exhibits.tree_exhibits",
        chosen_by_size=("method",),
        is_tree=True,
        count_setting="distance_threshold",
    ),
    "genie": Method(
        "genie.estimator.Genie",
        "a tree of groups of any shape, none of them tiny",
        exhibits="report.exhibits.tree_exhibits",
        is_tree=True,
        count_setting="distance_threshold",
    ),
    "threshold": Method(
        "constructive.estimator.ThresholdClustering",
        "a new group for each row far from all before",
        has_centres=True,
        seeks_squares=True,
        count_setting="threshold",
    ),
    "maximin": Method(
        "constructive.estimator.MaximinClustering",
        "groups round the rows farthest apart",
        has_centres=True,
        seeks_squares=True,
        count_setting="fraction",
    ),
    "farthest-pair": Method(
        "constructive.estimator.FarthestPairClustering",
        "groups grown inwards from the edge",
        has_centres=True,
        seeks_squares=True,
        count_setting="ratio",
    ),
    "forel": Method(
        "constructive.estimator.Forel",
        "spheres that drift to dense places",
        has_centres=True,
        seeks_squares=True,
        count_setting="radius",
    ),
    "dbscan": Method(
        "density.dbscan.DBSCAN",
        "dense regions of any shape, and noise",
        count_parameter=None,
        defaults={"eps": "auto", "min_samples": "auto"},
        has_noise=True,
    ),
    "hdbscan": Method(
        "density.hdbscan.HDBSCAN",
        "regions of any shape and density, and noise",
        count_parameter=None,
        defaults={"min_cluster_size": "auto"},
        exhibits="report.exhibits.condensed_exhibits",
        has_noise=True,
    ),
    "grid": Method(
        "density.grid.GridClustering",
        "dense cells joined to their neighbours",
        count_parameter=None,
        has_noise=True,
    ),
    "leiden": Method(
        "leiden.estimator.Leiden",
        "communities in a graph, or among the rows' neighbours",
        finds_count=True,
    ),
    "spectral": Method(
        "spectral.estimator.SpectralClustering",
        "groups of any shape, with few neighbours between them",
        defaults={"affinity": "nearest_neighbors"},
    ),
}
DEFAULT_METHOD = "auto"
LIMITS = {"size_min": None, "size_max": None, "balanced": False}
"""The parameters that limit the clusters' sizes, each with the value that sets no limit."""


def find_method(name: str) -> Method:
    """The row for a name, in any letter case and with or without hyphens."""
    plain = {key.replace("-", ""): method for key, method in METHODS.items()}
    method = plain.get(str(name).lower().replace("-", "").replace("_", ""))
    if method is None:
        raise ValueError(f"There is no method {name!r}; choose from {', '.join(METHODS)}.")
    return method


def streaming_methods() -> str:
    return ", ".join(name for name, method in METHODS.items() if method.streams)


def sets_limits(parameters: Mapping[str, Any] | None) -> bool:
    return any((parameters or {}).get(name, unset) is not unset for name, unset in LIMITS.items())


def settled_method(name: str, has_settings: bool, has_limits: bool = False) -> str:
    """The method auto has no settings, so with any it means k-means. With limits on sizes, both mean constrained."""
    if has_limits:
        if find_method(name) not in (METHODS["auto"], METHODS["kmeans"], METHODS["constrained"]):
            raise ValueError(f"The method {name} cannot keep limits on sizes; leave the method out, or the limits.")
        return "constrained"
    return "kmeans" if has_settings and find_method(name) is METHODS["auto"] else name


def method_of(estimator: Any) -> Method:
    """The row for an estimator or its subclass. Another library's gets a row that promises nothing."""
    rows = {f"covey.{method.path}": method for method in METHODS.values()}
    paths = (f"{kind.__module__}.{kind.__name__}" for kind in type(estimator).__mro__)
    return next((rows[path] for path in paths if path in rows), Method(type(estimator).__name__, ""))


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
