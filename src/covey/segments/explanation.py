"""Everything that is said about a segment."""

from typing import NamedTuple

import numpy as np
import polars as pl

from covey.segments.documents import top_terms
from covey.segments.names import distinct_names, leading_traits
from covey.segments.profiles import Profile, profile_segments
from covey.segments.rules import Rule, find_rules, word_rules
from covey.segments.space import Rows, Space
from covey.segments.wording import show_number
from covey.tables.layout import column_names
from covey.tables.levels import MISSING
from covey.tables.preparation import Preparation, Readings, standard_scores

N_TYPICAL = 3


class TypicalRow(NamedTuple):
    row: int
    """Its place among the table's rows, from 0."""
    cells: dict[str, str | None]
    """Its numbers, dates and categories that count, ready to print. Never an identifier or a text."""


class Segment(NamedTuple):
    number: int
    name: str
    size: int
    share: float
    traits: tuple[str, ...]
    """What sets it apart, the strongest first. For texts, its top terms."""
    profiles: tuple[Profile, ...]
    """One for each number, date and category in the table's order, whether or not it counts."""
    rule: Rule
    stability: float
    """From 0 to 1: its overlap with its best match when part of the rows are clustered afresh. Over 0.75 is stable."""
    typical_rows: tuple[TypicalRow, ...]


class Sample(NamedTuple):
    """The rows that were clustered, which stand for the table."""

    table: pl.DataFrame
    places: np.ndarray
    rows: Rows
    labels: np.ndarray
    distances: np.ndarray


def explain(space: Space, sample: Sample, labels: np.ndarray, stabilities: dict[int, float]) -> tuple[Segment, ...]:
    """Describe the segments that are the keys of `stabilities`. `labels` are those of the whole table."""
    preparation, readings, numbers = space.preparation, sample.rows.readings, sorted(stabilities)
    profiles = profile_segments(preparation, readings, sample.labels, numbers)
    if space.vocabulary is None:
        likeness = _likeness(preparation, readings)
        counted = np.sqrt(np.minimum(preparation.weights / preparation.weights.max(), 0.5) / 0.5)
        traits = [leading_traits(each, counted, likeness) for each in profiles]
        rules = find_rules(preparation, readings, sample.labels, numbers)
    else:
        terms, words = top_terms(space.vocabulary, sample.table, sample.labels, preparation.columns)
        traits = [list(terms.get(number, ())) for number in numbers]
        rules = word_rules(space.vocabulary.columns, words, traits, sample.labels, numbers)
    names = distinct_names(traits, 2 if space.vocabulary is None else 3)

    sizes = np.bincount(labels[labels >= 0], minlength=max(numbers, default=0) + 1)
    order = {column.name: place for place, column in enumerate(preparation.columns)}
    n_gaps = np.isnan(readings.numbers).sum(axis=1) + (readings.codes == MISSING).sum(axis=1)
    central = np.lexsort((sample.distances, n_gaps > np.median(n_gaps)))
    segments = []
    for number, name, own_traits, own_profiles, rule in zip(numbers, names, traits, profiles, rules, strict=True):
        typical = _typical_rows(preparation, sample, central[sample.labels[central] == number][:N_TYPICAL])
        ordered = tuple(sorted(own_profiles, key=lambda profile: order[profile.column]))
        size = int(sizes[number])
        segments.append(
            Segment(
                number, name, size, size / len(labels), tuple(own_traits), ordered, rule, stabilities[number], typical
            )
        )
    return tuple(segments)


def _likeness(preparation: Preparation, readings: Readings) -> np.ndarray:
    """The numbers' squared correlations, in a matrix with a row for every column."""
    scores = np.nan_to_num(standard_scores(preparation.scales, readings.numbers[:5000])[0])
    products = scores.T @ scores
    likeness = np.zeros((len(preparation.weights),) * 2)
    sizes = np.maximum(np.diag(products), 1e-12)
    likeness[: len(sizes), : len(sizes)] = products**2 / np.outer(sizes, sizes)
    return likeness


def shown_cells(preparation: Preparation, readings: Readings) -> dict[str, list[str | None]]:
    """Each number, date and category of a few rows, ready to print."""
    cells = {
        scale.name: [None if np.isnan(value) else show_number(value, scale.is_date, 6) for value in values]
        for scale, values in zip(preparation.scales, readings.numbers.T, strict=True)
    }
    pairs = zip(preparation.levels, readings.codes.T, strict=True)
    return cells | {levels.name: [levels.label(code) for code in codes] for levels, codes in pairs}


def _typical_rows(preparation: Preparation, sample: Sample, rows: np.ndarray) -> tuple[TypicalRow, ...]:
    cells = shown_cells(preparation, sample.rows.readings.take(rows))
    names = [column.name for column in preparation.columns if column.weight and column.name in cells]
    return tuple(
        TypicalRow(int(place), {name: cells[name][line] for name in names})
        for line, place in enumerate(sample.places[rows])
    )


def profile_table(segments: tuple[Segment, ...]) -> pl.DataFrame:
    """A row for each segment: its number, name and size, then each column's median or commonest level."""
    columns = {
        "cluster": pl.Series([segment.number for segment in segments]),
        "cluster_name": pl.Series([segment.name for segment in segments]),
        "cluster_size": pl.Series([segment.size for segment in segments]),
    }
    own = [[segment.profiles[place] for segment in segments] for place in range(len(segments[0].profiles))]
    names = column_names([*columns, *(profiles[0].column for profiles in own)])[len(columns) :]
    for name, profiles in zip(names, own, strict=True):
        if profiles[0].kind == "category":
            columns[name] = pl.Series([each.levels[np.argmax(each.shares)] for each in profiles])
        else:
            medians = pl.Series([each.quartiles[1] for each in profiles]).fill_nan(None)
            columns[name] = medians.floor().cast(pl.Int32).cast(pl.Date) if profiles[0].kind == "date" else medians
    return pl.DataFrame(columns)
