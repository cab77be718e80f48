"""Columns that are measured for each segment and play no part in finding it, such as churn or revenue."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import ndtri, stdtrit

from covey.segments.profiles import as_groups, yes_among
from covey.tables.cells.spellings import Spelling
from covey.tables.columns.aggregates import GROUP_ROWS
from covey.tables.columns.preparation import Preparation, fit_preparation
from covey.tables.columns.roles import NAMED, GivenRole, Names, given_roles, infer_roles
from covey.tables.encoders import DurationEncoder, Encoder, NumberEncoder
from covey.tables.encoders.year import YearEncoder
from covey.tables.io.long_table import LongTable
from covey.tables.names import find_columns
from covey.tables.parallel import map_ahead

CONFIDENCE = 0.95
MAX_OUTCOMES = 20
MAX_LEVELS = 6
OUTCOME = GivenRole("ignored", "an outcome, which is measured for each segment")
_SHOWN_BY = {"number": NumberEncoder, "year": YearEncoder, "duration": DurationEncoder}
_UNMEASURABLE = ("date", "free text", "identifier", "constant", "ignored")


class Outcome(NamedTuple):
    """An outcome within one segment. The figures are NaN if fewer than five of its rows have a value."""

    column: str
    kind: str
    """"rate", "number", "year" or "duration" (seconds)."""
    level: str | None
    """What a rate counts, such as "yes"."""
    n_known: int
    """The segment's rows that have a value."""
    mean: float
    """For a rate, the share of them that have the level."""
    low: float
    high: float
    """A 95% interval for the mean: Wilson's for a rate, and Student's otherwise."""
    share: float
    """Of the column's total, or of the rows that have the level. NaN if some segment's total is negative."""
    overall: float
    """The mean of all rows."""

    @property
    def title(self) -> str:
        return self.column if self.level in (None, "yes") else f"{self.column}: {self.level}"

    def show(self, value: float) -> str:
        """One of its means, ready to print."""
        if np.isnan(value):
            return "too few rows"
        if self.kind != "rate":
            return _SHOWN_BY[self.kind]("").show(value)
        rarer = min(value, 1 - value)
        return f"{value:.{0 if rarer >= 0.0995 or rarer == 0 else min(math.ceil(-math.log10(rarer / 0.995)) - 1, 4)}%}"


def outcome_roles(outcomes: Names, present: list[str], weighted: Iterable[str] | None = None) -> dict[str, GivenRole]:
    """The role that keeps these columns out of the clustering."""
    names = [] if outcomes is None else [outcomes] if isinstance(outcomes, str) else list(outcomes)
    if len(names) > MAX_OUTCOMES:
        raise ValueError(f"`outcomes` takes at most {MAX_OUTCOMES} columns, not {len(names):,}.")
    roles = dict.fromkeys(find_columns(names, present), OUTCOME)
    if both := roles.keys() & find_columns(weighted or (), present):
        raise ValueError(f"Column {min(both)!r} is an outcome, so it cannot have a weight.")
    return roles


def fit_outcomes(
    sample: pl.DataFrame, outcomes: Names, numeric: Names, categorical: Names, spellings: Mapping[str, Spelling]
) -> Preparation | None:
    """How to read the `outcomes`, if there are any. The user may have named some as numbers or categories."""
    if not (names := outcome_roles(outcomes, sample.columns)):
        return None
    cells = pl.DataFrame([sample[name] for name in names])
    given = given_roles(sample.columns, numeric=numeric, categorical=categorical)
    named = {name: each for name, each in given.items() if name in names and each.reason == NAMED}
    columns = infer_roles(cells, named)
    for column in columns:
        if column.role in _UNMEASURABLE:
            advice = "; if it is one, name it with `numeric` or `categorical`" * (column.role == "identifier")
            raise ValueError(
                f"An outcome must be a number, a yes or no, or a category, and {column.name!r} is read as "
                f"{column.role} ({column.reason}){advice}."
            )
    # The mean rank of ordered answers would mean little to a reader.
    columns = [each._replace(role="category") if each.role == "ordinal" else each for each in columns]
    preparation = fit_preparation(cells, columns, spellings=spellings)
    for encoder in preparation.encoders:
        if not encoder.feature_names:
            raise ValueError(f"The outcome {encoder.name!r} has no value that is common and may be shown.")
    return preparation


def measure_outcomes(
    preparation: Preparation, table: pl.DataFrame | LongTable, labels: np.ndarray, numbers: list[int]
) -> list[tuple[Outcome, ...]]:
    """For each of the segments `numbers`, over all rows of the table: an outlier may bring most of the revenue."""
    sources = [column.name for column in preparation.columns]
    places = sorted(range(len(preparation.encoders)), key=lambda at: sources.index(preparation.encoders[at].source))
    measures = [(place, code) for place in places for code in _codes_measured(preparation.encoders[place])]
    sums = np.zeros((len(measures), 3, len(numbers) + 1))
    start = 0
    for values in _values(preparation, table):
        groups = as_groups(labels[start : start + len(values)], numbers)
        start += len(values)
        for own, (place, code) in zip(sums, measures, strict=True):
            is_known = np.isfinite(values[:, place])
            known = values[is_known, place]
            _add(own, groups[is_known], known if code is None else (known == code).astype(float))
    found = [_outcomes(preparation.encoders[at], code, own) for own, (at, code) in zip(sums, measures, strict=True)]
    return list(zip(*found, strict=True))


def _codes_measured(encoder: Encoder) -> list[int | None]:
    """The levels that get a rate: yes, the rarer of two, or the commonest few. None stands for a number's mean."""
    if isinstance(encoder, NumberEncoder):
        return [None]
    if (yes := yes_among(encoder.labels)) is not None:
        return [yes]
    codes = sorted(range(len(encoder.labels)), key=lambda code: encoder.keys[code] != "yes")
    return [1] if len(codes) == 2 else [*codes[:MAX_LEVELS]]


def _add(sums: np.ndarray, groups: np.ndarray, values: np.ndarray) -> None:
    """Update each group's count, total and squares about its mean (Chan, Golub and LeVeque 1979)."""
    n_groups = sums.shape[1]
    counts = np.bincount(groups, minlength=n_groups)
    totals = np.bincount(groups, values, n_groups)
    means = totals / np.maximum(counts, 1)
    with np.errstate(all="ignore"):
        gaps = (means - sums[1] / np.maximum(sums[0], 1)) * np.sqrt(counts * sums[0] / np.maximum(counts + sums[0], 1))
        sums += [counts, totals, np.bincount(groups, (values - means[groups]) ** 2, n_groups) + gaps**2]


def _values(preparation: Preparation, table: pl.DataFrame | LongTable) -> Iterator[np.ndarray]:
    if isinstance(table, pl.DataFrame):
        return iter([preparation.read(table)])
    own = preparation.settled(table.select(column.name for column in preparation.columns))
    return map_ahead(lambda place: preparation.read(own.meaning(place)), range(len(own.pieces)))


def _outcomes(encoder: Encoder, code: int | None, sums: np.ndarray) -> list[Outcome]:
    """`sums` are each group's count, total and squares. The last group is the rows in no segment."""
    # Groups that are too small stay out of the totals too, or subtraction would give them away.
    counts, totals, squares = np.where(sums[0] >= GROUP_ROWS, sums, np.nan)
    with np.errstate(all="ignore"):
        means = totals / counts
        overall = float(np.nansum(totals) / np.nansum(counts))
        shares = totals / np.nansum(totals) if not (totals < 0).any() else np.full(len(totals), np.nan)
        if isinstance(encoder, NumberEncoder):
            errors = np.sqrt(squares / (counts - 1) / counts)
            margins = stdtrit(counts - 1, (1 + CONFIDENCE) / 2) * errors
            lows = np.maximum(means - margins, np.where((means >= 0) & (encoder.span[0] >= 0), 0, -np.inf))
            highs = means + margins
            kind = encoder.kind if encoder.kind in _SHOWN_BY else "number"
            level = None
        else:
            lows, highs = _wilson(means, counts)
            kind = "rate"
            level = encoder.labels[code or 0]
    figures = np.c_[means, lows, highs, shares][:-1].tolist()
    return [
        Outcome(encoder.name, kind, level, int(count), mean, low, high, share, overall)
        for count, (mean, low, high, share) in zip(sums[0][:-1], figures, strict=True)
    ]


def _wilson(rates: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's score interval (1927), which stays sound at a rate of 0 or 1."""
    weight = ndtri((1 + CONFIDENCE) / 2) ** 2 / counts
    centres = (rates + weight / 2) / (1 + weight)
    margins = np.sqrt(weight * rates * (1 - rates) + weight**2 / 4) / (1 + weight)
    return np.where(rates == 0, 0, centres - margins), np.where(rates == 1, 1, centres + margins)
