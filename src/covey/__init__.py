"""covey finds groups in data."""

from importlib import import_module
from typing import Any

from covey.methods import METHODS

__version__ = "0.1.0"

# Each name loads on first use: scikit-learn and Numba take a second to import, and `covey --help` needs neither.
_HOMES = {method.estimator: method.home for method in METHODS.values()} | {
    "GeneticSearch": "search.genetic",
    "HybridSearch": "search.hybrid",
    "KChoice": "evaluation.choosing",
    "MemeticSearch": "search.memetic",
    "NetworkClassifier": "network.estimator",
    "SampledClustering": "sampled.estimator",
    "Segmenter": "segments.segmenter",
    "SwarmSearch": "search.swarm",
    "TableClassifier": "classification.classifier",
    "UMAP": "umap.estimator",
    "calinski_harabasz_score": "evaluation.scores",
    "choose_k": "evaluation.choose_k",
    "compare": "comparison.comparing",
    "davies_bouldin_score": "evaluation.scores",
    "find_regions": "images.colours",
    "gower_distances": "distances.gower",
    "kneighbors": "neighbours.graph",
    "linkage": "hierarchy.agglomerative",
    "load": "storage.model_file",
    "minimize": "search.objective",
    "read_table": "tables.io.reading",
    "reduce_colours": "images.colours",
    "save": "storage.model_file",
    "silhouette_samples": "evaluation.scores",
    "silhouette_score": "evaluation.scores",
    "write_report": "report.page",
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
