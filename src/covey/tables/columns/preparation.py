"""From a table to a matrix in which distance means difference. Fitted on a sample, applied a chunk at a time."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from covey.tables.cells.spellings import NO_SPELLINGS, Spelling, infer_spellings, parse_columns, unreadable_rows
from covey.tables.columns.covariance import Symmetric, estimate_missing, precision_of
from covey.tables.columns.levels import MISSING, Levels, fit_levels
from covey.tables.columns.relevance import Relevance, judge_columns
from covey.tables.columns.roles import CATEGORY_ROLES, NUMBER_ROLES, Column
from covey.tables.columns.scales import Scale, fit_scale
from covey.tables.frames import certain_spellings, shuffled_rows
from covey.tables.io.long_table import LongTable
from covey.tables.names import find_columns, match_columns
from covey.tables.parallel import map_columns
from covey.tables.wording import listed

MAX_FEATURES = 8192
"""A number is one feature, and a category has one for each common level."""
LEVEL_SIZE = 0.5
"""A level's indicator, beside a number's standard deviation of 1."""
JUDGING_ROWS = 10_000
JUDGING_CELLS = 10_000_000
CHUNK_CELLS = 500_000
_UNREAD = Spelling(doubt="It did not come as text, or stayed text.")


class Readings(NamedTuple):
    """Rows of a table in their own units, a column for each of a preparation's `scales` and `levels`."""

    numbers: np.ndarray
    """Floats, NaN where missing. Dates are days since 1970."""
    codes: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Readings":
        return Readings(self.numbers[rows], self.codes[rows])

    def less(self, offsets: np.ndarray | None) -> "Readings":
        """The same, with an offset taken from each column of numbers."""
        return self if offsets is None or not offsets.any() else Readings(self.numbers - offsets, self.codes)

    def shuffled(self, rng: np.random.Generator, is_used: np.ndarray | None = None) -> np.ndarray:
        """The rows in a random order that depends on their values in the used columns, not on their places."""
        columns = [*self.numbers.T, *self.codes.T]
        columns = columns if is_used is None else list(compress(columns, is_used))
        frame = pl.DataFrame([pl.Series(str(place), column) for place, column in enumerate(columns)])
        return shuffled_rows(frame, len(self.numbers), rng)

    def chunks(self, n_features: int) -> list[slice]:
        """Stretches of the rows whose features stay in the cache."""
        step = max(CHUNK_CELLS // n_features, 250)
        return [slice(start, start + step) for start in range(0, len(self.numbers), step)]


class Regression(NamedTuple):
    """A column's unweighted features, beside their regression on the other columns."""

    actual: np.ndarray
    expected: np.ndarray
    variances: np.ndarray
    """Of each feature's error in the fitted table."""
    misfits: np.ndarray
    """Each row's squared Mahalanobis distance in the other columns."""


@dataclass(frozen=True)
class Preparation:
    """What is done to each column. `read` parses rows, and `encode` turns any chunk of them into features."""

    columns: tuple[Column, ...]
    """Every column of the table, in its order."""
    scales: tuple[Scale, ...]
    levels: tuple[Levels, ...]
    weights: np.ndarray
    """One for each scale, then for each of the levels."""
    shares: tuple[np.ndarray, ...]
    """Each category's frequencies, which stand in for a missing or unknown level."""
    precision: Symmetric
    """The inverse covariance of the unweighted features, from which missing numbers are estimated."""
    blocks: np.ndarray
    """For each column, the number of its set of related columns."""
    mixing: Symmetric | None = None
    """A symmetric matrix that the weighted features pass through last, to make clear segments round."""
    spellings: dict[str, Spelling] = field(default_factory=dict)
    """How the columns that came as text were read. A new table may be too short to show that."""

    @cached_property
    def _scales_by_name(self) -> dict[str, Scale]:
        return {scale.name: scale for scale in self.scales}

    @cached_property
    def names(self) -> list[str]:
        return [*(scale.name for scale in self.scales), *(levels.name for levels in self.levels)]

    @cached_property
    def owners(self) -> np.ndarray:
        """For each feature, the place of its column in `names`."""
        widths = [1] * len(self.scales) + [len(levels.keys) for levels in self.levels]
        return np.repeat(np.arange(len(widths)), np.array(widths, int) * (self.weights > 0))

    def read(self, table: pl.DataFrame) -> Readings:
        """Find the columns by name and parse them. One that has no weight may be absent."""
        find_columns(compress(self.names, self.weights), table.columns)
        blank = pl.repeat(None, table.height, dtype=pl.String, eager=True)
        matches = zip(self.names, match_columns(self.names, table.columns), strict=True)
        found = {name: (blank if match is None else table[match]).alias(name) for name, match in matches}
        parsed = self._parsed(pl.DataFrame([found[scale.name] for scale in self.scales]))
        numbers = np.empty((table.height, len(self.scales)), order="F")
        codes = np.empty((table.height, len(self.levels)), np.int16, order="F")

        def fill(place: int) -> None:
            if place < len(self.scales):
                numbers[:, place] = self.scales[place].read(parsed.to_series(place))
            else:
                levels = self.levels[place - len(self.scales)]
                codes[:, place - len(self.scales)] = levels.encode(found[levels.name])

        map_columns(fill, range(len(found)), table.height)
        return Readings(numbers, codes)

    def _parsed(self, cells: pl.DataFrame) -> pl.DataFrame:
        spellings = infer_spellings(cells, force=True, learned=self.spellings)
        for scale in self.scales:
            if scale.name in spellings and spellings[scale.name].doubt:
                spellings[scale.name] = _by_size(scale, cells[scale.name], spellings[scale.name])
        return parse_columns(cells, spellings)

    def settled(self, table: LongTable, names: Mapping[str, str] | None = None) -> LongTable:
        """The table with one spelling for each column that `read` takes as numbers, whatever a piece holds.

        `names` says what the table's columns will be called by then.
        """
        names = names or {name: name for name in table.columns}
        numbers = match_columns([scale.name for scale in self.scales], list(names.values()))
        return table.with_numbers(name for name, own in names.items() if own in numbers)

    def encode(self, readings: Readings) -> tuple[np.ndarray, np.ndarray]:
        """The rows' features, and which rows are outliers: they have an extreme value, or no value that counts."""
        scores, is_outlier = standard_scores(self.scales, readings.numbers)
        features = self._centred(scores, readings.codes)
        n_numbers = len(self.scales)
        is_blank = np.isnan(scores[:, self.weights[:n_numbers] > 0]).all(axis=1)
        is_blank &= (readings.codes[:, self.weights[n_numbers:] > 0] == MISSING).all(axis=1)
        estimate_missing(features, self.precision)
        features *= self.weights[self.owners]
        return features if self.mixing is None else features @ self.mixing, is_outlier | is_blank

    def reweighted(self, judged: Mapping[str, Relevance], readings: Readings) -> Self:
        """The same preparation with new weights for some columns. `readings` are sample rows, but no outliers."""
        pairs = zip(self.names, self.weights, strict=True)
        weights = np.array([judged[name].weight if name in judged else weight for name, weight in pairs])
        changed = replace(self, weights=weights, mixing=None)
        features = changed._centred(standard_scores(self.scales, readings.numbers)[0], readings.codes)
        columns = tuple(
            self._described(each, judged[each.name]) if each.name in judged else each for each in self.columns
        )
        return replace(changed, columns=columns, precision=precision_of(features))

    def _described(self, column: Column, relevance: Relevance) -> Column:
        scale = self._scales_by_name.get(column.name)
        done = ["left out"]
        if relevance.weight:
            done = (
                ["an indicator for each value"]
                if scale is None
                else ["log scale"] * bool(scale.knee) + ["standardised"]
            )
            done += ["gaps estimated"] * bool(column.missing_share)
        if scale is not None and scale.missing_codes:
            done.append(f"{listed([f'{code:.12g}' for code in scale.missing_codes], 'and')} read as no answer")
        treatment = ", ".join(done) + (f"; {relevance.reason}" if relevance.reason else "")
        return column._replace(weight=relevance.weight, treatment=treatment)

    def _centred(self, scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
        n_numbers = len(self.scales)
        blocks = [scores[:, self.weights[:n_numbers] > 0]]
        for place in np.flatnonzero(self.weights[n_numbers:]):
            shares = self.shares[place]
            # The last two rows, for an unknown level and for MISSING, are the mean.
            points = np.vstack([np.eye(len(shares)) - shares, np.zeros((2, len(shares)))])
            blocks.append((LEVEL_SIZE * points).take(codes[:, place], axis=0))
        return np.concatenate(blocks, axis=1, out=np.empty((len(scores), len(self.owners))))

    def regress(self, readings: Readings, place: int) -> Regression:
        """What the other columns suggest for one."""
        features = self._centred(standard_scores(self.scales, readings.numbers)[0], readings.codes)
        own = np.flatnonzero(self.owners == place)
        actual = features[:, own]
        features[:, own] = np.nan
        estimate_missing(features, self.precision)
        block = (np.eye(len(own), len(self.owners), own[0]) @ self.precision)[:, own]
        misfits = np.einsum("ij,ij->i", features @ self.precision, features)
        return Regression(actual, features[:, own], np.linalg.inv(block).diagonal(), misfits)

    @staticmethod
    def level_variance(share: float) -> float:
        return LEVEL_SIZE**2 * share * (1 - share)


def _by_size(scale: Scale, cells: pl.Series, doubtful: Spelling) -> Spelling:
    """Whether 2.234 is about two or about two thousand shows in the column's usual values."""
    low, _, high = np.abs(scale.usual)
    fitting = []
    for spelling in (doubtful._replace(decimal=mark, doubt="") for mark in ".,"):
        sizes = spelling.parse(cells).abs().drop_nulls()
        if len(sizes) > 0.9 * cells.count() and sizes.is_between(min(low, high) / 10, max(low, high) * 10).all():
            fitting.append(spelling)
    if len(fitting) != 1 or scale.is_date:
        raise ValueError(doubtful.doubt)
    return fitting[0]


def standard_scores(scales: tuple[Scale, ...], numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every number's standard score, and which rows have an extreme value."""
    scores, is_outlier = np.empty(numbers.shape, order="F"), np.zeros(len(numbers), bool)
    for place, scale in enumerate(scales):
        scores[:, place], is_extreme = scale.scores(numbers[:, place])
        is_outlier |= is_extreme
    return scores, is_outlier


def fit_preparation(
    sample: pl.DataFrame,
    columns: list[Column],
    weights: Mapping[str, float] | None = None,
    judge: bool = True,
    spellings: Mapping[str, Spelling] = NO_SPELLINGS,
) -> Preparation:
    """Learn each column's scale or levels, and its weight.

    `columns` come from `infer_roles`. `weights` are the user's; the rest are judged from the data, or are 1 without
    `judge`. `spellings` are those by which the sample has been read. The order of rows and columns makes no difference.
    """
    draft, parsed = _draft(sample, columns, spellings)
    readings = draft.read(parsed)
    scores, is_outlier = standard_scores(draft.scales, readings.numbers)
    rows = readings.shuffled(np.random.default_rng(0))
    rows = rows[~is_outlier[rows]] if is_outlier.mean() < 0.5 else rows
    rows = rows[: min(JUDGING_ROWS, JUDGING_CELLS // max(len(draft.owners), 1))]
    shares = tuple(
        np.bincount(codes[codes != MISSING], minlength=len(each.keys) + 1)[:-1] / max((codes != MISSING).sum(), 1)
        for each, codes in zip(draft.levels, readings.codes.T, strict=True)
    )
    judged = dict.fromkeys(draft.names, Relevance(1.0, ""))
    blocks = draft.blocks
    if judge and judged:
        verdicts, blocks = judge_columns(draft.names, scores[rows], readings.codes[rows])
        judged = dict(zip(draft.names, verdicts, strict=True))
    for name, weight in zip(find_columns(weights or {}, sample.columns), (weights or {}).values(), strict=True):
        if name not in judged:
            raise ValueError(f"Column {name!r} cannot have a weight, because it is not a number or a category.")
        if isinstance(weight, str) or not 0 <= weight < np.inf:
            raise ValueError(f"The weight of column {name!r} must be a number from 0 up, not {weight!r}.")
        judged[name] = Relevance(float(weight), "weighted as you asked")
    judged |= {each.name: Relevance(0.0, "no value is common and impersonal") for each in draft.levels if not each.keys}

    gaps = np.r_[np.isnan(readings.numbers).mean(axis=0), (readings.codes == MISSING).mean(axis=0)]
    missing = dict(zip(draft.names, gaps.tolist(), strict=True))
    described = tuple(each._replace(missing_share=missing.get(each.name, each.missing_share)) for each in columns)
    return replace(draft, columns=described, shares=shares, blocks=blocks).reweighted(judged, readings.take(rows))


def _draft(
    sample: pl.DataFrame, columns: list[Column], spellings: Mapping[str, Spelling]
) -> tuple[Preparation, pl.DataFrame]:
    """A preparation that can only read, and the sample with its numbers parsed."""
    ordered = sorted(columns, key=lambda column: column.name.lower())
    numbers = [column for column in ordered if column.role in NUMBER_ROLES]
    categories = [column for column in ordered if column.role in CATEGORY_ROLES]
    levels = []
    n_features = len(numbers)
    for column in categories:
        levels.append(fit_levels(sample[column.name], is_public=column.is_named))
        if (n_features := n_features + len(levels[-1].keys)) > MAX_FEATURES:
            raise ValueError(
                f"The table makes over {MAX_FEATURES:,} features, one for each number and for each common value of a "
                "category; leave out some columns."
            )

    cells = pl.DataFrame([sample[column.name] for column in numbers])
    own = certain_spellings(cells, force=True)
    parsed = parse_columns(cells, own)
    for name, rows in unreadable_rows(cells, parsed).items():
        if parsed[name].count():
            warnings.warn(
                f"Column {name!r} has no number in {len(rows):,} of {cells.height:,} rows; they count as missing.",
                stacklevel=2,
            )
    spellings = {**spellings, **own}
    learned = {
        each.name: spellings[each.name] for each in numbers + categories if not spellings.get(each.name, _UNREAD).doubt
    }
    scales = tuple(
        fit_scale(parsed[each.name], learned.get(each.name, _UNREAD).is_duration, may_have_codes=not each.is_named)
        for each in numbers
    )
    n_columns = len(scales) + len(levels)
    draft = Preparation(
        columns=tuple(columns),
        scales=scales,
        levels=tuple(levels),
        weights=np.ones(n_columns),
        shares=(),
        precision=np.empty((0, 0)),
        blocks=np.zeros(n_columns, int),
        spellings=learned,
    )
    return draft, sample.with_columns(parsed)
