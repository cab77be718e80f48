"""covey finds groups in data."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Each name loads on first use: scikit-learn and Numba take a second to import, and `covey --help` needs neither.
_HOMES = {
    "GeneticSearch": "search.genetic",
    "HybridSearch": "search.hybrid",
    "KMeans": "estimators.kmeans",
    "MemeticSearch": "search.memetic",
    "NetworkClassifier": "estimators.network",
    "SwarmSearch": "search.swarm",
    "minimize": "search.objective",
    "read_table": "tables.reading",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'covey' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"covey.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
