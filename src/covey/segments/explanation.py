"""Everything that is said about a segment."""

import math
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from covey.segments.documents import top_terms
from covey.segments.profiles import Profile, profile_segments
from covey.segments.rules import Rule, find_rules, word_rules
from covey.segments.space import Sample, Space
from covey.tables.columns.aggregates import MIN_ROWS_TO_DESCRIBE
from covey.tables.columns.preparation import Preparation
from covey.tables.encoders.date import show_day
from covey.tables.io.formats import column_names

N_TYPICAL = 3
LIKENESS_ROWS = 5000
MIN_STRENGTH = 0.2
MAX_TRAITS = 4
if TYPE_CHECKING:
    from covey.segments.segmenter import Segmenter


class TypicalRow(NamedTuple):
    row: int
    """Its place among the table's rows, from 0."""
    cells: dict[str, str | None] | None = None
    """Only a model that was saved by covey 0.1.0 has these. Nothing shows them."""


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


def explain(
    space: Space, sample: Sample, labels: np.ndarray, distances: np.ndarray, stabilities: dict[int, float]
) -> tuple[Segment, ...]:
    """Describe the segments that are the keys of `stabilities`.

    `labels` are those of the whole table, and `distances` are from the sample's rows to their segments' means.
    """
    preparation = space.preparation
    values = sample.rows.values
    own = labels[sample.places]
    numbers = sorted(stabilities)
    profiles = profile_segments(preparation, values, own, numbers)
    if space.vocabulary is None:
        likeness = _likeness(preparation, values)
        counted = np.sqrt(np.minimum(preparation.weights / preparation.weights.max(), 0.5) / 0.5)
        traits = [leading_traits(each, counted, likeness) for each in profiles]
        rules = find_rules(preparation, values, own, numbers)
    else:
        terms, words = top_terms(space.vocabulary, sample.table, own, preparation.columns)
        traits = [list(terms.get(number, ())) for number in numbers]
        rules = word_rules(space.vocabulary.columns, words, traits, own, numbers)
    is_small = [len(numbers) > 1 and np.count_nonzero(own == number) < MIN_ROWS_TO_DESCRIBE for number in numbers]
    naming = [["too few rows to describe"] if small else each for small, each in zip(is_small, traits, strict=True)]
    names = distinct_names(naming, 2 if space.vocabulary is None else 3)

    sizes = np.bincount(labels[labels >= 0], minlength=max(numbers, default=0) + 1)
    places = {column.name: place for place, column in enumerate(preparation.columns)}
    order = {encoder.name: places[encoder.source] for encoder in preparation.encoders}
    n_gaps = np.isnan(values).sum(axis=1)
    central = np.lexsort((sample.places, distances, n_gaps > np.median(n_gaps)))
    return tuple(
        Segment(
            number=number,
            name=names[place],
            size=int(sizes[number]),
            share=int(sizes[number]) / len(labels),
            traits=tuple(traits[place]),
            profiles=tuple(sorted(profiles[place], key=lambda profile: order[profile.column])),
            rule=rules[place],
            stability=stabilities[number],
            typical_rows=tuple(map(TypicalRow, sample.places[central[own[central] == number][:N_TYPICAL]].tolist())),
        )
        for place, number in enumerate(numbers)
    )


def _likeness(preparation: Preparation, values: np.ndarray) -> Callable[[int], np.ndarray]:
    """A function that gives a column's squared correlation with each. Only numbers have any."""
    scores = np.nan_to_num(preparation.scores(values[:LIKENESS_ROWS])) * preparation.is_number
    scores /= np.maximum(np.linalg.norm(scores, axis=0), 1e-6)
    return lambda place: (scores[:, place] @ scores) ** 2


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
            columns[name] = pl.Series(
                [each.levels[np.argmax(each.shares)] if any(each.shares) else None for each in profiles],
                dtype=pl.String,
            )
        else:
            medians = pl.Series([each.quartiles[1] for each in profiles]).fill_nan(None)
            columns[name] = medians.floor().cast(pl.Int32).cast(pl.Date) if profiles[0].kind == "date" else medians
    return pl.DataFrame(columns)


def leading_traits(profiles: list[Profile], counted: np.ndarray, likeness: Callable[[int], np.ndarray]) -> list[str]:
    """The strongest traits among the columns that count, passing over those that repeat an earlier one.

    `likeness` gives a column's squared correlation with each.
    """
    strengths = np.array([profile.strength for profile in profiles]) * counted
    least = max(MIN_STRENGTH, 0.4 * strengths.max(initial=0))
    scores = strengths * (strengths >= least)
    traits: list[str] = []
    while len(traits) < MAX_TRAITS and scores.any():
        best = int(scores.argmax())
        traits.append(profiles[best].trait)
        scores *= np.interp(likeness(best), [0.4, 0.7], [1, 0.4])
        scores[best] = 0
    return traits


def distinct_names(traits: list[list[str]], length: int) -> list[str]:
    """Each name takes `length` traits, and more while another segment has the same ones."""
    lengths = [length] * len(traits)
    for _ in range(max(map(len, traits), default=0)):
        chosen = [frozenset(each[:count]) for each, count in zip(traits, lengths, strict=True)]
        uses = Counter(chosen)
        lengths = [count + (uses[each] > 1) for each, count in zip(chosen, lengths, strict=True)]
    names = []
    seen = Counter[str]()
    for each, count in zip(traits, lengths, strict=True):
        name = ", ".join(each[:count]) or ("near the average" if len(traits) > 1 else "all rows")
        seen[name] += 1
        names.append(name[0].upper() + name[1:] + (f" ({seen[name]})" if seen[name] > 1 else ""))
    return names


def summarise(model: "Segmenter") -> dict[str, Any]:
    evidence = model.choice_.evidence
    return {
        "n_clusters": model.n_clusters_,
        "sizes": [segment.size for segment in model.segments_],
        "clear": model.choice_.is_clear,
        "verdict": model.choice_.verdict,
        "n_fitted_rows": len(model.fitted_rows_),
        "n_outliers": int(model.outliers_.sum()),
        "segments": [
            {
                "cluster": segment.number,
                "name": segment.name,
                "size": segment.size,
                "share": segment.share,
                "stability": segment.stability,
                "traits": list(segment.traits),
                "rule": {name: getattr(segment.rule, name) for name in ("text", "precision", "recall", "accuracy")},
                "profile": {profile.column: _profile(profile) for profile in segment.profiles},
                "typical_rows": [{"row": typical.row} for typical in segment.typical_rows],
            }
            for segment in model.segments_
        ],
        "columns": [column._asdict() for column in model.columns_],
        "candidates": [] if evidence is None else evidence.candidates,
    }


def _profile(profile: Profile) -> dict[str, Any]:
    if profile.kind == "category":
        return {"shares": dict(zip(profile.levels, profile.shares, strict=True))}
    values = [
        None if math.isnan(value) else show_day(value) if profile.kind == "date" else value
        for value in profile.quartiles
    ]
    return dict(zip(("lower_quartile", "median", "upper_quartile"), values, strict=True))
