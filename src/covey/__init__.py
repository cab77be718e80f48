"""covey finds groups in data."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Each name loads on first use: scikit-learn and Numba take a second to import, and `covey --help` needs neither.
_HOMES = {
    "CentroidClustering": "estimators.centroid",
    "AgglomerativeClustering": "estimators.agglomerative",
    "DivisiveClustering": "estimators.divisive",
    "linkage": "estimators.agglomerative",
    "GeneticSearch": "search.genetic",
    "HybridSearch": "search.hybrid",
    "KChoice": "evaluation.choosing",
    "AutomataClustering": "estimators.automata",
    "DBSCAN": "estimators.dbscan",
    "GridClustering": "estimators.grid",
    "HDBSCAN": "estimators.hdbscan",
    "FarthestPairClustering": "estimators.constructive",
    "Forel": "estimators.constructive",
    "MaximinClustering": "estimators.constructive",
    "ThresholdClustering": "estimators.constructive",
    "compare": "comparison.comparing",
    "KMeans": "estimators.kmeans",
    "KMedians": "estimators.kmedians",
    "KMedoids": "estimators.kmedoids",
    "FuzzyCMeans": "estimators.fuzzy",
    "KModes": "estimators.prototypes",
    "KPrototypes": "estimators.prototypes",
    "MemeticSearch": "search.memetic",
    "NetworkClassifier": "estimators.network",
    "Segmenter": "segments.segmenter",
    "SelfOrganizingMap": "estimators.som",
    "GaussianMixture": "estimators.mixture",
    "SwarmSearch": "search.swarm",
    "calinski_harabasz_score": "estimators.scores",
    "choose_k": "estimators.choosing",
    "davies_bouldin_score": "estimators.scores",
    "gower_distances": "estimators.gower",
    "load": "storage.model_file",
    "save": "storage.model_file",
    "TableClassifier": "classification.classifier",
    "find_regions": "images.regions",
    "reduce_colours": "images.colours",
    "minimize": "search.objective",
    "read_table": "tables.reading",
    "silhouette_samples": "estimators.scores",
    "silhouette_score": "estimators.scores",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("covey.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'covey' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"covey.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
