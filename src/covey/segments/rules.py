"""For each segment, a few plain conditions that pick out most of its rows and few others."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from covey.segments.bins import Bins, sides
from covey.segments.titles import LONG
from covey.tables.columns.aggregates import MIN_ROWS_TO_DESCRIBE
from covey.tables.encoders import NumberEncoder
from covey.tables.names import listed

MAX_CONDITIONS = 3
MAX_LEVELS_NAMED = 3
MAX_WORDS_NAMED = 5
MIN_GAIN = 0.02
"""A condition must add this much to the rule's F1, and put a few rows right."""
SEARCH_ROWS = 4000
SEARCH_COLUMNS = 40


class Condition(NamedTuple):
    """A missing cell meets no condition."""

    column: str
    operator: str
    """One of ">=", "<", "in" and "has"."""
    value: float | tuple[str, ...]
    """A threshold in the column's units (days since 1970 for a date), levels, or words."""
    text: str


class Rule(NamedTuple):
    conditions: tuple[Condition, ...]
    text: str
    precision: float
    """The share of the rows that meet the rule which are in the segment."""
    recall: float
    """The share of the segment's rows which meet the rule."""
    accuracy: float
    """The share of all rows that the rule puts on the right side."""

    @property
    def f1(self) -> float:
        return 2 * self.precision * self.recall / (self.precision + self.recall or 1)


class _Test(NamedTuple):
    place: int
    passes: np.ndarray
    """For each of the column's bins."""


def find_rule(columns: list[Bins], is_inside: np.ndarray, n_segments: int) -> Rule:
    """Grown, revised and pruned one condition at a time for the best F1. The rows are in a random order."""
    search = slice(max(SEARCH_ROWS, 100 * n_segments))
    searched = [replace(bins, codes=bins.codes[search]) for bins in columns[:SEARCH_COLUMNS]]
    tests = _grow(searched, is_inside[search]) if is_inside.sum() >= MIN_ROWS_TO_DESCRIBE else []
    merged: dict[int, np.ndarray] = {}
    for place, passes in tests:
        merged[place] = merged.get(place, True) & passes
    described = [_describe(columns[place], passes) for place, passes in merged.items()]
    conditions = tuple(condition for own, _ in described for condition in own)
    texts = [text for _, text in described]
    text = (", and " if any(" or " in each or " but " in each for each in texts[:-1]) else " and ").join(texts)
    return _measured(conditions, text, _meeting(tests, columns, len(is_inside)), is_inside)


def word_rule(columns: tuple[str, ...], mentions: dict[str, np.ndarray], is_inside: np.ndarray) -> Rule:
    """That the text has any of a few of these terms, each given with the rows that mention it."""
    meets = np.zeros(len(is_inside), bool)
    terms: list[str] = []
    while len(terms) < min(MAX_WORDS_NAMED, len(mentions)):
        term = max(mentions, key=lambda term: _f1(meets | mentions[term], is_inside))
        if _f1(meets | mentions[term], is_inside) < _f1(meets, is_inside) + MIN_GAIN:
            break
        meets |= mentions[term]
        terms.append(term)
    if not terms:
        return no_rule(is_inside)
    text = f"{listed(list(columns), 'or')} mentions {listed(terms, 'or')}"
    return _measured((Condition(columns[0], "has", tuple(terms), text),), text, meets, is_inside)


def no_rule(is_inside: np.ndarray) -> Rule:
    return _measured((), "", np.ones(len(is_inside), bool), is_inside)


def _measured(conditions: tuple[Condition, ...], text: str, meets: np.ndarray, is_inside: np.ndarray) -> Rule:
    n_right, n_met, n_inside = (int(np.count_nonzero(each)) for each in (meets & is_inside, meets, is_inside))
    shares = n_right / max(n_met, 1), n_right / max(n_inside, 1), np.mean(meets == is_inside)
    return Rule(conditions, text or "any row", *map(float, shares))


def _f1(meets: np.ndarray, is_inside: np.ndarray) -> float:
    return float(2 * np.count_nonzero(meets & is_inside) / (np.count_nonzero(meets) + np.count_nonzero(is_inside) or 1))


def _meeting(tests: list[_Test], columns: list[Bins], n_rows: int) -> np.ndarray:
    meets = np.ones(n_rows, bool)
    for test in tests:
        meets &= columns[test.place].holds(test.passes)
    return meets


def _grow(columns: list[Bins], is_inside: np.ndarray) -> list[_Test]:
    def score(tests: list[_Test]) -> float:
        return _f1(_meeting(tests, columns, len(is_inside)), is_inside)

    # One more row on the right side adds about 1 / 2n.
    least = max(MIN_GAIN, (MIN_ROWS_TO_DESCRIBE - 0.5) / (2 * max(int(is_inside.sum()), 1)))
    tests: list[_Test] = []
    while len(tests) < MAX_CONDITIONS and (test := _best_test(tests, columns, is_inside)):
        trial = [*tests, test]
        for _ in tests:  # The new condition lets the earlier ones loosen.
            trial = [*trial[1:], _best_test(trial[1:], columns, is_inside) or trial[0]]
        if score(trial) < score(tests) + (least if tests else 1e-9):
            break
        tests = [*trial[1:], trial[0]]
    while len(tests) > 1:  # Later conditions can make an earlier one idle.
        shorter = max(([*tests[:place], *tests[place + 1 :]] for place in range(len(tests))), key=score)
        if score(shorter) + least <= score(tests):
            break
        tests = shorter
    return tests


def _best_test(others: list[_Test], columns: list[Bins], is_inside: np.ndarray) -> _Test | None:
    rows = np.flatnonzero(_meeting(others, columns, len(is_inside)))
    inside = rows[is_inside[rows]]
    n_inside = max(np.count_nonzero(is_inside), 1)
    best_score = 0.0
    best = None
    for place, bins in enumerate(columns):
        size = bins.size
        hits, counts = (np.bincount(bins.codes[each], minlength=size + 1)[:size] for each in (inside, rows))
        if bins.is_number:
            choices = sides(size)
        else:
            ranks = np.argsort(np.argsort(-hits[:-1] / (counts[:-1] + 1), kind="stable"))
            choices = np.append(ranks, size) <= np.arange(min(MAX_LEVELS_NAMED, max(size - 2, 0)))[:, None]
        scores = 2 * (choices @ hits) / (choices @ counts + n_inside)
        if scores.max(initial=0) <= best_score:
            continue
        passes = choices[scores.argmax()]
        # Of conditions that pick the same rows, the shortest says it most directly.
        length = len(bins.title + bins.words(passes)) + 100 * bins.says_yes_or_no(passes)
        if (score := float(scores.max()) - 1e-9 * length) > best_score:
            best_score = score
            best = _Test(place, passes)
    return best


def _describe(bins: Bins, passes: np.ndarray) -> tuple[list[Condition], str]:
    """A column's conditions, of which a range has two, and the words for them all."""
    encoder = bins.encoder
    name = encoder.name
    subject = f"“{bins.title}”" if len(name) > LONG or name.endswith("?") else name
    text = f"{subject} is {bins.words(passes)}"
    if not isinstance(encoder, NumberEncoder):
        return [Condition(name, "in", tuple(encoder.labels[code] for code in np.flatnonzero(passes)), text)], text
    low, high = bins.bounds(passes)
    places = np.flatnonzero(passes)
    ends = [(">=", low, np.arange(bins.size) >= places[0]), ("<", high, np.arange(bins.size) <= places[-1])]
    return [
        Condition(name, operator, value, f"{subject} is {bins.words(side)}")
        for operator, value, side in ends
        if np.isfinite(value)
    ], text
