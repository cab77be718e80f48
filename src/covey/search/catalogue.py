"""The searches that a centre model's `search` parameter can name."""

from collections.abc import Callable

from covey.search.memetic import MemeticSearch
from covey.search.model import Search

SEARCHES: dict[str, Callable[[], Search]] = {
    "memetic": MemeticSearch,
}
