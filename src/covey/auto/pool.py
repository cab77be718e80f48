"""The candidates from every view of a sample, with their measures."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple, get_args

import numpy as np

from covey.auto.candidates import BRIEF_FAMILIES, FAMILIES, MAX_K, Search
from covey.auto.measures import Gauge, Measures
from covey.auto.sample import make_sample
from covey.auto.spaces import Kind, View
from covey.jit.threads import map_in_threads


class Entry(NamedTuple):
    view: int
    family: str
    labels: np.ndarray
    measures: Measures
    is_consensus: bool = False
    """Whether the family's answer was revised by the other candidates."""

    @property
    def k(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def method(self) -> str:
        return "consensus" if self.is_consensus else self.family


class Failure(NamedTuple):
    view: int
    family: str
    reason: str


def families_for(view: View) -> Iterable[str]:
    """Whitening is a start for the mixtures. It would only stretch the noise between shapes."""
    return BRIEF_FAMILIES if view.kind == "whitened" else FAMILIES


def in_order_of_rows(labels: np.ndarray) -> np.ndarray:
    """The same clusters, numbered as they first appear."""
    firsts = np.full(int(labels.max()) + 1, len(labels))
    firsts[labels[::-1]] = np.arange(len(labels))[::-1]
    return firsts.argsort(kind="stable").argsort().astype(np.int32)[labels]


class Pool:
    """Makes candidates. One that fails is listed in `failures`, and the others go on."""

    def __init__(self, views: list[View], n_threads: int) -> None:
        self.views = views
        self.failures: list[Failure] = []
        self._n_threads = n_threads
        self._gauges: dict[int, tuple[Search, Gauge]] = {}

    def entries(self, k: int | None = None) -> list[Entry]:
        """Each family's own levels, or its clusterings with k clusters."""
        results = map_in_threads(partial(self._of_view, k), range(len(self.views)), self._n_threads)
        self.failures += [each for _, failures in results for each in failures if each not in self.failures]
        return [entry for entries, _ in results for entry in entries]

    def entry(self, place: int, family: str, labels: np.ndarray) -> Entry:
        """The labels are in the order of their first rows."""
        flags = _flags(self.views[place].kind, get_args(Kind)) | _flags(family, FAMILIES)
        return Entry(place, family, labels, self._tools(place)[1].measure(labels) | flags)

    def _of_view(self, k: int | None, place: int) -> tuple[list[Entry], list[Failure]]:
        view = self.views[place]
        entries = {}
        failures = []
        for family in families_for(view):
            try:
                search = self._tools(place)[0]
                for labels in map(in_order_of_rows, FAMILIES[family](search, k)):
                    count = labels.max() + 1
                    if count == k or (k is None and 1 < count <= MAX_K):
                        entries[family, labels.tobytes()] = self.entry(place, family, labels)
            except (ValueError, ArithmeticError) as error:
                failures.append(Failure(place, family, str(error)))
        return list(entries.values()), failures

    def _tools(self, place: int) -> tuple[Search, Gauge]:
        if place not in self._gauges:
            view = self.views[place]
            search = Search(make_sample(view.features), is_brief=view.kind == "whitened")
            self._gauges[place] = search, Gauge(search, view.features)
        return self._gauges[place]


def _flags(own: str, names: Iterable[str]) -> Measures:
    return {f"is {name}": float(name == own) for name in names}
