"""From a table to a matrix in which distance means difference. Fitted on a sample, applied a chunk at a time."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from covey.tables.frames import find_columns, match_columns, parse_text, sample_places
from covey.tables.levels import MISSING, Levels, fit_levels
from covey.tables.long_table import LongTable
from covey.tables.parallel import map_columns
from covey.tables.relevance import Relevance, judge_columns
from covey.tables.roles import CATEGORY_ROLES, NUMBER_ROLES, Column
from covey.tables.scales import MIN_ROWS_TO_JUDGE, Scale, as_floats, fit_scale

MAX_COLUMNS = 4096
LEVEL_SIZE = 0.5
"""A level's indicator, beside a number's standard deviation of 1."""
JUDGING_ROWS = 10_000
RIDGE = 1e-3
CHUNK_CELLS = 500_000


class ChangedColumnError(ValueError):
    """A column has plainly changed its units or meaning since the fit."""


class Readings(NamedTuple):
    """Rows of a table in their own units, a column for each of a preparation's `scales` and `levels`."""

    numbers: np.ndarray
    """Floats, NaN where missing. Dates are days since 1970."""
    codes: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Readings":
        return Readings(self.numbers[rows], self.codes[rows])

    def blank(self, places: Sequence[int]) -> "Readings":
        """The same, with the numbers at these places missing."""
        if not places:
            return self
        numbers = self.numbers.copy(order="F")
        numbers[:, places] = np.nan
        return Readings(numbers, self.codes)

    def chunks(self, n_features: int) -> list[slice]:
        """Stretches of the rows whose features stay in the cache."""
        step = max(CHUNK_CELLS // n_features, 1000)
        return [slice(start, start + step) for start in range(0, len(self.numbers), step)]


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
    precision: np.ndarray
    """The inverse covariance of the unweighted features, from which missing numbers are estimated."""
    blocks: np.ndarray
    """For each column, the number of its set of related columns."""
    mixing: np.ndarray | None = None
    """A symmetric matrix that the weighted features pass through last, to make clear segments round."""

    @property
    def names(self) -> list[str]:
        return [*(scale.name for scale in self.scales), *(levels.name for levels in self.levels)]

    @property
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
        parsed = parse_text(pl.DataFrame([found[scale.name] for scale in self.scales]), force=True)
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
        _estimate_missing(features, self.precision)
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
        return replace(changed, columns=columns, precision=_precision(features))

    def _described(self, column: Column, relevance: Relevance) -> Column:
        done = ["left out"]
        if relevance.weight:
            scale = next((scale for scale in self.scales if scale.name == column.name), None)
            done = (
                ["an indicator for each value"]
                if scale is None
                else ["log scale"] * bool(scale.knee) + ["standardised"]
            )
            done += ["gaps estimated"] * bool(column.missing_share)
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

    def read_new(self, table: pl.DataFrame, accept_changes: bool) -> Readings:
        """`read`, with `check_changes` on a sample."""
        readings, places = self.read(table), sample_places(table, np.random.default_rng(0))
        return readings.blank(self.check_changes(readings.take(places), accept_changes))

    def check_changes(self, readings: Readings, accept: bool = False) -> list[int]:
        """Raise `ChangedColumnError` if a column that counts has plainly changed its units or meaning, unless `accept`.

        Returns the places of the changed numbers that do not count. Blank those, so that they make no row an outlier.
        """
        missing_before = {column.name: column.missing_share for column in self.columns}
        numbers, n_numbers, blanked = readings.numbers, len(self.scales), []
        for place, (name, weight) in enumerate(zip(self.names, self.weights, strict=True)):
            if not weight:
                if place < n_numbers and self.scales[place].drift(numbers[:, place])[1]:
                    blanked.append(place)
                continue
            if accept:
                continue
            if place < n_numbers:
                is_present = ~np.isnan(numbers[:, place])
                change = _number_change(self.scales[place], numbers[:, place])
            else:
                codes = readings.codes[:, place - n_numbers]
                is_present = codes != MISSING
                change = _level_change(self.shares[place - n_numbers], codes[is_present])
            if not is_present.any() and len(numbers) * (1 - missing_before[name]) >= 2 * MIN_ROWS_TO_JUDGE:
                change = "it has no readable value"
            if change:
                raise ChangedColumnError(
                    f"Column {name!r} seems to have changed its units or meaning since the fit: {change}. "
                    "Correct it, or go on with --accept-changes (accept_changes=True in Python)."
                )
        return blanked


def _level_change(shares: np.ndarray, codes: np.ndarray) -> str:
    n_unknown = np.count_nonzero(codes == len(shares))
    is_changed = n_unknown >= max(MIN_ROWS_TO_JUDGE, len(codes) * (1 - shares.sum() / 2))
    return f"{n_unknown / len(codes):.0%} of its values are new" if is_changed else ""


def _number_change(scale: Scale, values: np.ndarray) -> str:
    shift, has_left = scale.drift(values)
    if shift == 0:
        return ""
    now, before = np.median(values[np.isfinite(values) & (values != 0)]), scale.usual[1]
    if scale.is_date:  # Later files have later dates, so only a leap of decades is a change.
        return "its dates are decades away" if has_left and abs(now - before) > 30 * 365 else ""
    change = f"its typical value is {now:,.6g} and was {before:,.6g}"
    if shift > 1 and not has_left and len(values) >= 30:
        warnings.warn(f"Check the units of column {scale.name!r}: {change}.", stacklevel=2)
    return change if has_left else ""


def standard_scores(scales: tuple[Scale, ...], numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every number's standard score, and which rows have an extreme value."""
    scores, is_outlier = np.empty(numbers.shape, order="F"), np.zeros(len(numbers), bool)
    for place, scale in enumerate(scales):
        scores[:, place], is_extreme = scale.scores(numbers[:, place])
        is_outlier |= is_extreme
    return scores, is_outlier


def fit_preparation(
    sample: pl.DataFrame, columns: list[Column], weights: Mapping[str, float] | None = None, judge: bool = True
) -> Preparation:
    """Learn each column's scale or levels, and its weight.

    `columns` come from `infer_roles`. `weights` are the user's; the rest are judged from the data, or are 1 without
    `judge`. The order of the table's columns makes no difference.
    """
    ordered = sorted(columns, key=lambda column: column.name.lower())
    numbers = [column for column in ordered if column.role in NUMBER_ROLES]
    categories = [column for column in ordered if column.role in CATEGORY_ROLES]
    if len(numbers) + len(categories) > MAX_COLUMNS:
        raise ValueError(
            f"The table has over {MAX_COLUMNS:,} usable columns; cluster its numbers as given, with --raw."
        )
    parsed = parse_text(pl.DataFrame([sample[column.name] for column in numbers]), force=True)
    scales = tuple(fit_scale(each.name, as_floats(each), each.dtype in (pl.Date, pl.Datetime)) for each in parsed)
    levels = tuple(fit_levels(sample[column.name]) for column in categories)
    blocks = np.zeros(len(scales) + len(levels), int)
    draft = Preparation(tuple(columns), scales, levels, np.ones(len(blocks)), (), np.empty((0, 0)), blocks)

    readings = draft.read(sample.with_columns(parsed))
    scores, is_outlier = standard_scores(scales, readings.numbers)
    rows = np.flatnonzero(~is_outlier if is_outlier.mean() < 0.5 else np.ones(sample.height))
    rows = rows[:: -(-len(rows) // JUDGING_ROWS)]
    shares = tuple(
        np.bincount(codes[codes != MISSING], minlength=len(each.keys) + 1)[:-1] / max((codes != MISSING).sum(), 1)
        for each, codes in zip(levels, readings.codes.T, strict=True)
    )
    judged = dict.fromkeys(draft.names, Relevance(1.0, ""))
    if judge and judged:
        verdicts, blocks = judge_columns(draft.names, scores[rows], readings.codes[rows])
        judged = dict(zip(draft.names, verdicts, strict=True))
    for name, weight in zip(find_columns(weights or {}, sample.columns), (weights or {}).values(), strict=True):
        if name not in judged:
            raise ValueError(f"Column {name!r} cannot have a weight, because it is not a number or a category.")
        if isinstance(weight, str) or not 0 <= weight < np.inf:
            raise ValueError(f"The weight of column {name!r} must be a number from 0 up, not {weight!r}.")
        judged[name] = Relevance(float(weight), "weighted as you asked")

    return replace(draft, shares=shares, blocks=blocks).reweighted(judged, readings.take(rows))


def _precision(features: np.ndarray) -> np.ndarray:
    present = (~np.isnan(features)).astype(float)
    filled = np.nan_to_num(features)
    # Covariances from pairs of present cells need not fit together, so the spectrum is kept positive.
    sizes, directions = np.linalg.eigh(filled.T @ filled / np.maximum(present.T @ present, 1))
    floor = max(RIDGE + len(sizes) / max(len(features), 1), -2 * sizes.min(initial=0))
    return (directions / (np.maximum(sizes, 0) + floor)) @ directions.T


def _estimate_missing(features: np.ndarray, precision: np.ndarray) -> None:
    """Replace each NaN by its linear regression on the rest of its row. Rows with equally many are solved together."""
    is_missing = np.isnan(features)
    counts = is_missing.sum(axis=1)
    features[is_missing] = 0
    for count in np.flatnonzero(np.bincount(counts)[1:]) + 1:
        alike = np.flatnonzero(counts == count)
        for rows in np.array_split(alike, 1 + len(alike) * count * count // 4_000_000):
            gaps = np.nonzero(is_missing[rows])[1].reshape(len(rows), count)
            pull = np.take_along_axis(features[rows] @ precision, gaps, axis=1)
            blocks = precision[gaps[:, :, None], gaps[:, None, :]]
            estimates = pull / blocks[:, 0] if count == 1 else np.linalg.solve(blocks, pull[..., None])[..., 0]
            features[rows[:, None], gaps] = -estimates
