"""The searches that a centre model's `search` parameter can name."""

from collections.abc import Callable

from covey.search.genetic import GeneticSearch
from covey.search.hybrid import HybridSearch
from covey.search.memetic import MemeticSearch
from covey.search.model import Search
from covey.search.swarm import SwarmSearch

SEARCHES: dict[str, Callable[[], Search]] = {
    "memetic": MemeticSearch,
    "genetic": GeneticSearch,
    "swarm": SwarmSearch,
    "hybrid": HybridSearch,
}
