"""Everything that is said about a segment."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from covey.evaluation.partition import cluster_sizes
from covey.segments.description import describe
from covey.segments.outcomes import Outcome, measure_outcomes
from covey.segments.profiles import Profile, profile_segments
from covey.segments.rules import Rule
from covey.segments.space import Sample, Space
from covey.segments.traits import Trait
from covey.tables.columns.preparation import Preparation
from covey.tables.encoders.date import show_day
from covey.tables.io.formats import column_names
from covey.tables.io.long_table import LongTable
from covey.tables.names import find_columns

N_TYPICAL = 3
N_NAMED = 6
LONGEST_ROW_NAME = 100
if TYPE_CHECKING:
    from covey.segments.segmenter import Segmenter


class TypicalRow(NamedTuple):
    row: int
    """Its place among the table's rows, from 0."""
    cells: dict[str, str | None] | None = None
    """Only a model that was saved by covey 0.1.0 has these. Nothing shows them."""
    name: str | None = None
    """Its cell in the column that was asked for with `show`."""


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
    evidence: tuple[str, ...] = ()
    """For each trait, how many of its rows have it."""
    outcomes: tuple[Outcome, ...] = ()


def explain(
    space: Space,
    sample: Sample,
    labels: np.ndarray,
    distances: np.ndarray,
    stabilities: dict[int, float],
    show: str | None = None,
) -> tuple[Segment, ...]:
    """Describe the segments that are the keys of `stabilities`.

    `labels` are those of the whole table, and `distances` are from the sample's rows to their segments' means.
    The column `show` names the typical rows.
    """
    preparation = space.preparation
    values = sample.rows.values
    own = labels[sample.places]
    numbers = sorted(stabilities)
    profiles = profile_segments(preparation, values, own, numbers)
    sizes = cluster_sizes(labels, max(numbers, default=0) + 1)
    places = {column.name: place for place, column in enumerate(preparation.columns)}
    order = {encoder.name: places[encoder.source] for encoder in preparation.encoders}
    n_gaps = np.isnan(values).sum(axis=1)
    central = np.lexsort((sample.places, distances, n_gaps > np.median(n_gaps)))
    segments = []
    for number, description, own_profiles in zip(numbers, describe(space, sample, own, numbers), profiles, strict=True):
        traits = {trait.column: trait for trait in description.traits}
        own_profiles.sort(key=lambda profile: order[profile.column])
        segment = Segment(
            number=number,
            name=description.name,
            size=int(sizes[number]),
            share=int(sizes[number]) / len(labels),
            traits=tuple(trait.text for trait in description.traits),
            profiles=tuple(_with_trait(profile, traits.get(profile.column)) for profile in own_profiles),
            rule=description.rule,
            stability=stabilities[number],
            typical_rows=_typical_rows(sample, central[own[central] == number], show),
            evidence=description.evidence,
        )
        segments.append(segment)
    return tuple(segments)


def _with_trait(profile: Profile, trait: Trait | None) -> Profile:
    return profile if trait is None else profile._replace(trait=trait.text, strength=trait.strength)


def _typical_rows(sample: Sample, rows: np.ndarray, show: str | None) -> tuple[TypicalRow, ...]:
    """The first of these rows of the sample. With `show`, the first that have a name of their own, if any has."""
    if show is not None:
        cells = sample.table[show].gather(rows)
        names = cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0") if cells.dtype.is_float() else cells
        names = names.cast(pl.String).str.strip_chars().str.head(LONGEST_ROW_NAME).replace("", None)
        firsts = (names.is_first_distinct() & names.is_not_null()).arg_true().head(N_NAMED)
        if len(firsts):
            return tuple(TypicalRow(int(sample.places[rows[place]]), name=names[place]) for place in firsts)
    return tuple(map(TypicalRow, sample.places[rows[:N_TYPICAL]].tolist()))


def shown_column(show: Any, sample: pl.DataFrame) -> str | None:
    """The table's name for the column that is to name typical rows."""
    if show is None:
        return None
    if not isinstance(show, str):
        raise ValueError(f"`show` takes one column's name, not {show!r}.")
    (name,) = find_columns([show], sample.columns)
    if sample[name].dtype.is_nested() or sample[name].dtype in (pl.Binary, pl.Object, pl.Duration):
        raise ValueError(f"Column {name!r} cannot name rows: it holds {sample[name].dtype}.")
    return name


def with_outcomes(
    segments: tuple[Segment, ...], outcomes: Preparation | None, table: pl.DataFrame | LongTable, labels: np.ndarray
) -> tuple[Segment, ...]:
    """`outcomes` comes from `fit_outcomes`, and `labels` are those of the whole table."""
    if outcomes is None or not segments:
        return segments
    measured = measure_outcomes(outcomes, table, labels, [segment.number for segment in segments])
    return tuple(segment._replace(outcomes=own) for segment, own in zip(segments, measured, strict=True))


def profile_table(segments: tuple[Segment, ...]) -> pl.DataFrame:
    """A row for each segment: its number, name, size and outcomes, then each column's median or commonest level."""
    columns = {
        "cluster": pl.Series([segment.number for segment in segments]),
        "cluster_name": pl.Series([segment.name for segment in segments]),
        "cluster_size": pl.Series([segment.size for segment in segments]),
    }
    titles = column_names([*columns, *(outcome.title for outcome in segments[0].outcomes)])[len(columns) :]
    for place, title in enumerate(titles):
        columns[title] = pl.Series([segment.outcomes[place].mean for segment in segments]).fill_nan(None)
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
                "outcomes": [_known(outcome._asdict()) for outcome in segment.outcomes],
                "typical_rows": [
                    {"row": typical.row} | ({"name": typical.name} if typical.name else {})
                    for typical in segment.typical_rows
                ],
            }
            for segment in model.segments_
        ],
        "columns": [column._asdict() for column in model.columns_],
        "candidates": [] if evidence is None else evidence.candidates,
        "considered": [each._asdict() for each in model.choice_.candidates],
    }


def _known(figures: dict[str, Any]) -> dict[str, Any]:
    return {
        name: None if isinstance(each, float) and not math.isfinite(each) else each for name, each in figures.items()
    }


def _profile(profile: Profile) -> dict[str, Any]:
    if profile.kind == "category":
        return {"shares": dict(zip(profile.levels, profile.shares, strict=True))}
    values = [
        None if math.isnan(value) else show_day(value) if profile.kind == "date" else value
        for value in profile.quartiles
    ]
    return dict(zip(("lower_quartile", "median", "upper_quartile"), values, strict=True))
