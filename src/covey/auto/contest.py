"""The contest between a sample's candidates: which is best, for any k or a given one, and how far to trust it."""

from collections.abc import Collection
from contextlib import suppress
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from covey.auto.candidates import FAMILIES, Search
from covey.auto.consensus import consensus
from covey.auto.judge import Judgement, judge
from covey.auto.measures import agreements
from covey.auto.pool import Entry, Pool, in_order_of_rows
from covey.auto.sample import make_sample
from covey.auto.spaces import DERIVED_KINDS, View
from covey.evaluation.stability import overlaps, stability
from covey.jit.ahead import compiling_ahead

MIN_ROWS = 8
"""Fewer show no groups."""
MIN_ACCURACY = 0.65
MIN_STABILITY = 0.75
"""From which Hennig (2007) calls a cluster recovered."""
N_RUNNERS_UP = 10
_FINDABLE = 0.35  # groups that no candidate is expected to come this near are not told from none,
_SURE = 0.8  # unless the judge is this sure of them, as it is of many small topics
_ALIKE = 0.98  # the adjusted Rand index from which two candidates are the same answer
_LIKELY = 2.0  # how far behind the best merit a candidate may be
_CLOSE = 1.0  # and how far, if its clusters are to pass for natural groups
_OWN_VOTE = 0.25  # the further weight in a consensus of the answers that have its k
_NESTED = 0.7
_STEP = 1.3  # the least ratio of two levels' numbers of clusters
_SUPPORT = 5.0
_STABILITY_ROUNDS = 2


class Candidate(NamedTuple):
    """One answer that was considered."""

    method: str
    space: str
    k: int
    score: float
    """The adjusted Rand index that it is expected to have with the true groups."""
    failure: str = ""
    """Why the method gave no answer in this space."""


class Rated(NamedTuple):
    entry: Entry
    merit: float
    accuracy: float


class Contest:
    """The views hold the same rows, in a random order. There are at least `MIN_ROWS`, and they are not all equal."""

    def __init__(self, views: list[View], n_threads: int) -> None:
        self.views = views
        self._n_threads = n_threads
        self._pool = Pool(views, n_threads)
        with compiling_ahead("covey.auto.rehearsal", ("mixtures", "Leiden"), n_threads):
            self._free = self._pool.entries()
        self._with_k: dict[int, list[Rated]] = {}
        judgement = self._judge([]) if self._free else Judgement(np.empty(0), np.empty(0), 0.0)
        are_findable = judgement.accuracies.max(initial=0) > _FINDABLE
        self.has_groups = bool(judgement.has_groups > (0.5 if are_findable else _SURE))
        self.rated = _ranked(self._free, judgement)
        """The families' own levels, from the best."""

    def _judge(self, others: list[Entry]) -> Judgement:
        entries = self._free + others
        return judge([each.labels for each in entries], [each.measures for each in entries], len(self._free))

    def best_among(self, ks: Collection[int], families: Collection[str] = FAMILIES) -> Rated | None:
        """Of the families' own levels. None if none has one of these numbers of clusters."""
        return next((each for each in self.rated if each.entry.k in ks and each.entry.family in families), None)

    def rated_with(self, k: int) -> list[Rated]:
        """Every family's answers with k clusters."""
        if k not in self._with_k:
            others = self._pool.entries(k) if self._free else []
            own = [each for each in self.rated if each.entry.k == k]
            self._with_k[k] = own + (_ranked(others, self._judge(others)) if others else [])
        return self._with_k[k]

    def best_with(self, k: int) -> Rated | None:
        """The best answer with k clusters. Of those that agree with it, the one that is easiest to explain."""
        rated = self.rated_with(k)
        if not rated:
            return None
        best = max(rated, key=lambda each: each.merit)
        leader = self.rated[0].entry
        entries = [each.entry for each in rated]
        is_coarsening = agreements([leader.labels, *(each.labels for each in entries)])[1][0, 1:] >= _ALIKE
        if leader.k > k and is_coarsening[np.argmax([each.merit for each in rated])]:
            is_alike = is_coarsening  # The judge has no opinion on which of the true groups belong together.
        else:
            best = best if leader.k == k else self._revised(best)
            is_alike = agreements([best.entry.labels, *(each.labels for each in entries)])[0][0, 1:] >= _ALIKE
        return best._replace(entry=min(compress(entries, is_alike), key=self._difficulty, default=best.entry))

    def _revised(self, best: Rated) -> Rated:
        """A better answer with another k knows borders that this one lacks. Their consensus stands if it is sound."""
        view, family, *_ = best.entry
        k = best.entry.k
        voters = [each for each in self.rated if each.entry.k != k] + self.rated_with(k)
        merits = np.array([each.merit for each in voters])
        own = softmax(np.where([each.entry.k == k for each in voters], merits, -np.inf))
        labels = consensus([each.entry.labels for each in voters], softmax(merits) + _OWN_VOTE * own, k)
        if labels is None or len(np.unique(labels)) < k:
            return best
        entries = [self._pool.entry(view, family, in_order_of_rows(labels))._replace(is_consensus=True)]
        revised = _ranked(entries, self._judge(entries))[0]
        return revised if revised.merit >= best.merit - _LIKELY else best

    def _difficulty(self, entry: Entry) -> tuple[bool, int, int, int]:
        view = self.views[entry.view]
        return view.kind in DERIVED_KINDS, list(FAMILIES).index(entry.family), view.features.shape[1], entry.view

    def _codes(self, labels: np.ndarray) -> np.ndarray:
        """For the judged rows, which are the first."""
        return np.unique(labels[: len(self.views[0].features)], return_inverse=True)[1]

    def accuracy_of(self, labels: np.ndarray) -> float:
        """The score of any clustering of the rows: what the likely candidates suggest, as far as it agrees with them.

        Noise, with a label of -1, counts as one more cluster.
        """
        likely = self.rated[: 3 * N_RUNNERS_UP]
        if not likely:
            return 0.0
        rand = agreements([self._codes(labels), *(each.entry.labels for each in likely)])[0]
        merits, accuracies = np.array([each[1:] for each in likely]).T
        # Where the candidates differ, each is partly wrong, which their accuracies already count.
        shares = softmax(merits)
        own, best = rand[:2, 1:] @ shares
        return float(np.clip(own / best * accuracies[0], 0, 1))

    def stabilities(self, entry: Entry, labels: np.ndarray) -> np.ndarray:
        """For each of these `labels`, how well the entry's family finds it again among four fifths of the rows."""
        features = self.views[entry.view].features
        labels = labels[: len(features)]

        def recluster(rows: np.ndarray) -> np.ndarray:
            own = labels[rows]
            with suppress(ValueError, ArithmeticError), np.errstate(all="raise", under="ignore"):
                found = FAMILIES[entry.family](Search(make_sample(features[rows]), is_brief=True), entry.k)
                return max(found, key=lambda each: overlaps(own, each, own.max() + 1).max(axis=1)[own].mean())
            return np.full(len(rows), -1)

        rng = np.random.default_rng(0)
        return stability(labels, recluster, len(labels) * 4 // 5, _STABILITY_ROUNDS, rng, self._n_threads)

    def is_clear(self, k: int, accuracy: float, row_stabilities: np.ndarray) -> bool:
        """Whether clusters with this accuracy and, for each row, this stability are natural groups."""
        # One cut too many leaves a high index, but is no natural group.
        is_likely = any(each.entry.k >= k and each.merit >= self.rated[0].merit - _CLOSE for each in self.rated)
        return bool(
            self.has_groups and is_likely and accuracy >= MIN_ACCURACY and row_stabilities.mean() >= MIN_STABILITY
        )

    def levels(self, labels: np.ndarray) -> dict[str, Entry]:
        """The best coarser and the best finer candidate that nest with these labels, where there is one."""
        entries = [each.entry for each in self.rated]
        if not entries or (k := len(np.unique(labels))) < 2:
            return {}
        rand, refinement = agreements([self._codes(labels), *(each.labels for each in entries)])
        # A level that several methods find is a real one. Any of them can offer one cut more or less.
        n_alike = np.count_nonzero(rand[1:, 1:] >= _ALIKE, axis=1)
        merits = np.array([each.merit for each in self.rated]) + _SUPPORT * np.log(n_alike)
        ks = np.array([each.k for each in entries])
        suits = {
            "coarser": (_STEP * ks <= k) & (refinement[0, 1:] > _NESTED),
            "finer": (ks >= _STEP * k) & (ks <= 3 * k) & (refinement[1:, 0] > _NESTED),
        }
        return {name: entries[np.where(each, merits, -np.inf).argmax()] for name, each in suits.items() if each.any()}

    def candidates(self, chosen: Candidate, labels: np.ndarray) -> tuple[Candidate, ...]:
        """The answer with these labels, the best that differ from it and from each other, and the failures.

        They are in the order of merit, in which agreement with the others counts beside the score.
        """
        rand = agreements([self._codes(labels), *(each.entry.labels for each in self.rated)])[0]
        shown = [0]
        answers = [chosen]
        for place, (entry, _, accuracy) in enumerate(self.rated, 1):
            answer = Candidate(entry.family, self.views[entry.view].kind, entry.k, round(accuracy, 3))
            is_new = (rand[place, shown] < _ALIKE).all() and all(answer[:3] != each[:3] for each in answers)
            if len(shown) <= N_RUNNERS_UP and is_new:
                shown.append(place)
                answers.append(answer)
        failures = [
            Candidate(each.family, self.views[each.view].kind, 0, 0.0, each.reason) for each in self._pool.failures
        ]
        return (*answers, *failures)


def _ranked(entries: list[Entry], judgement: Judgement) -> list[Rated]:
    """The entries are the last that were judged."""
    start = len(judgement.merits) - len(entries)
    rated = map(Rated, entries, judgement.merits[start:].tolist(), judgement.accuracies[start:].tolist())
    return sorted(rated, key=lambda each: -each.merit)
