"""For each segment, a few plain conditions that pick out most of its rows and few others."""

from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from covey.tables.columns.aggregates import MAX_DIGITS, MIN_ROWS_TO_DESCRIBE, smooth_quantiles
from covey.tables.columns.preparation import Preparation
from covey.tables.encoders import Encoder, NumberEncoder
from covey.tables.names import listed, rounded

MAX_CONDITIONS = 3
MAX_LEVELS_NAMED = 3
MAX_WORDS_NAMED = 5
MIN_GAIN = 0.015
N_THRESHOLDS = 32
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


class _Test(NamedTuple):
    place: int
    passes: np.ndarray
    """For each of the column's bins, and last for a missing cell."""


def find_rules(preparation: Preparation, values: np.ndarray, labels: np.ndarray, numbers: list[int]) -> list[Rule]:
    """A rule for each of the segments `numbers`, grown and then revised one condition at a time for the best F1.

    The rows are in a random order.
    """
    places = [place for place in np.argsort(-preparation.weights, kind="stable") if preparation.weights[place]]
    search = slice(max(SEARCH_ROWS, 100 * len(numbers)))
    bins = {}
    thresholds = {}
    for place in places[:SEARCH_COLUMNS]:
        encoder = preparation.encoders[place]
        codes = column = values[:, place]
        if isinstance(encoder, NumberEncoder):
            thresholds[place] = _thresholds(column[search], encoder)
            size = len(thresholds[place]) + 1
            codes = np.searchsorted(thresholds[place], column, side="right")
        else:
            size = len(encoder.keys)
        bins[place] = np.where(np.isnan(column), size, codes).astype(np.intp), size
    searched = {place: (np.ascontiguousarray(codes[search]), size) for place, (codes, size) in bins.items()}

    rules = []
    for number in numbers:
        is_inside = labels == number
        tests = (
            _grow(searched, is_inside[search], preparation.is_number) if is_inside.sum() >= MIN_ROWS_TO_DESCRIBE else []
        )
        conditions = tuple(
            _describe(preparation.encoders[test.place], test, thresholds.get(test.place, np.empty(0))) for test in tests
        )
        rules.append(_measured(conditions, _meeting(tests, bins, len(labels)), is_inside))
    return rules


def word_rules(
    columns: tuple[str, ...], words: pl.DataFrame, terms: list[list[str]], labels: np.ndarray, numbers: list[int]
) -> list[Rule]:
    """For each segment of texts, the rule that they mention any of its first few top terms."""
    rules = []
    for number, own in zip(numbers, terms, strict=True):
        meets = np.zeros(len(labels), bool)
        options = []
        for count, term in enumerate(own[:MAX_WORDS_NAMED], 1):
            meets[words.filter(pl.col("word") == term)["row"].to_numpy()] = True
            text = f"{listed(list(columns), 'or')} mentions {listed(own[:count], 'or')}"
            options.append(
                _measured((Condition(columns[0], "has", tuple(own[:count]), text),), meets, labels == number)
            )
        anything = _measured((), np.ones(len(labels), bool), labels == number)
        rules.append(max(options, key=lambda rule: rule.precision * rule.recall, default=anything))
    return rules


def _measured(conditions: tuple[Condition, ...], meets: np.ndarray, is_inside: np.ndarray) -> Rule:
    n_right = np.count_nonzero(meets & is_inside)
    shares = n_right / max(meets.sum(), 1), n_right / max(is_inside.sum(), 1), np.mean(meets == is_inside)
    parts: dict[str, str] = {}
    for each in sorted(conditions, key=lambda each: each.operator == "<"):
        is_second = each.column in parts  # The other end of a range.
        parts[each.column] = f"{parts[each.column]} but {each.text[len(each.column) + 4 :]}" if is_second else each.text
    return Rule(conditions, " and ".join(parts.values()) or "any row", *map(float, shares))


def _thresholds(values: np.ndarray, encoder: NumberEncoder) -> np.ndarray:
    """Round values near the quantiles. They get more digits only where fewer would merge them."""
    values = values[np.isfinite(values)]
    if len(values) == 0:
        return values
    distinct, counts = np.unique(values, return_counts=True)
    quantiles = smooth_quantiles(np.sort(values), np.linspace(0.01, 0.99, N_THRESHOLDS))
    if not encoder.has_true_zero or (distinct == distinct.round()).all():
        quantiles = np.ceil(quantiles)
    steps = slice(None) if len(distinct) <= N_THRESHOLDS else slice(1, 2)
    exact = np.union1d(quantiles, distinct[steps][counts[steps] >= MIN_ROWS_TO_DESCRIBE])
    if not encoder.has_true_zero:
        return np.unique(np.floor(exact))
    for digits in range(2, MAX_DIGITS + 1):
        near = np.unique([rounded(value, digits) for value in exact])
        if len(near) >= 0.8 * len(exact):
            break
    return near


def _meeting(tests: list[_Test], bins: dict[int, tuple[np.ndarray, int]], n_rows: int) -> np.ndarray:
    meets = np.ones(n_rows, bool)
    for test in tests:
        meets &= test.passes[bins[test.place][0]]
    return meets


def _grow(bins: dict[int, tuple[np.ndarray, int]], is_inside: np.ndarray, is_number: np.ndarray) -> list[_Test]:
    tests: list[_Test] = []
    score = 2 * is_inside.sum() / (is_inside.sum() + len(is_inside))
    while len(tests) < MAX_CONDITIONS:
        new_score, test = _best_test(tests, bins, is_inside, is_number)
        if test is None:
            break
        trial = [*tests, test]
        for _ in tests:  # The new condition lets the earlier ones loosen.
            new_score, test = _best_test(trial[1:], bins, is_inside, is_number)
            trial = [*trial[1:], test or trial[0]]
        if new_score < score + (MIN_GAIN if tests else 1e-9):
            break
        tests = [*trial[1:], trial[0]]
        score = new_score
    return tests


def _best_test(
    others: list[_Test], bins: dict[int, tuple[np.ndarray, int]], is_inside: np.ndarray, is_number: np.ndarray
) -> tuple[float, _Test | None]:
    rows = np.flatnonzero(_meeting(others, bins, len(is_inside)))
    inside = rows[is_inside[rows]]
    n_inside = max(np.count_nonzero(is_inside), 1)
    best_score = 0.0
    best = None
    for place, (codes, size) in bins.items():
        hits, counts = (np.bincount(codes[each], minlength=size + 1)[:size] for each in (inside, rows))
        if is_number[place]:
            choices = _sides(size)
        else:
            ranks = np.argsort(np.argsort(-hits / (counts + 1), kind="stable"))
            choices = ranks <= np.arange(min(MAX_LEVELS_NAMED, max(size - 1, 0)))[:, None]
        scores = 2 * (choices @ hits) / (choices @ counts + n_inside)
        if scores.max(initial=0) > best_score:
            best_score = float(scores.max())
            best = _Test(place, np.append(choices[scores.argmax()], False))
    return best_score, best


@cache
def _sides(n_bins: int) -> np.ndarray:
    """The bins below each threshold, then those above each."""
    below = np.tri(n_bins - 1, n_bins, dtype=bool)
    return np.vstack([below, ~below])


def _describe(encoder: Encoder, test: _Test, thresholds: np.ndarray) -> Condition:
    name = encoder.name
    if not isinstance(encoder, NumberEncoder):
        chosen = [encoder.labels[code] for code in np.flatnonzero(test.passes)]
        return Condition(name, "in", tuple(chosen), f"{name} is {listed(chosen, 'or')}")
    is_below = bool(test.passes[0])
    value = float(thresholds[np.argmax(test.passes != is_below) - 1])
    text = f"{name} is {encoder.relations[is_below]} {encoder.show(value, MAX_DIGITS)}"
    return Condition(name, "<" if is_below else ">=", value, text)
