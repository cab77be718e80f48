"""The searches that a centre model's `search` parameter can name."""

from collections.abc import Callable

from covey.search.genetic import GeneticSearch
from covey.search.hybrid import HybridSearch
from covey.search.memetic import MemeticSearch
from covey.search.model import Search
from covey.search.population import PopulationSearch
from covey.search.swarm import SwarmSearch

POPULATION_SEARCHES: dict[str, Callable[[], PopulationSearch]] = {
    "genetic": GeneticSearch,
    "swarm": SwarmSearch,
    "hybrid": HybridSearch,
}
"""These also serve any objective."""
SEARCHES: dict[str, Callable[[], Search]] = {"memetic": MemeticSearch, **POPULATION_SEARCHES}
