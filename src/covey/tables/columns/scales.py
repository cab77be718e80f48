"""Putting a column of numbers on a common scale, and noticing values that do not belong on it."""

from typing import NamedTuple

import numpy as np
import polars as pl

from covey.tables.columns.aggregates import MIN_ROWS_TO_DESCRIBE, round_figure, smooth_quantiles
from covey.tables.columns.missing_codes import find_missing_codes
from covey.tables.wording import Kind, show_number

SKEW_LIMIT = 0.7
TAIL_SHARE = 0.02
MAX_RATING = 10
MAX_SCORE = 6.0
USUAL_SHARES = (0.005, 0.5, 0.995)
SECONDS_A_DAY = 86_400
SERIAL_OF_1970 = 25_569
"""Spreadsheets count days from the end of 1899."""


def as_floats(column: pl.Series) -> np.ndarray:
    """Numbers as they are, dates as days since 1970, times and durations as seconds; NaN where missing."""
    if column.dtype == pl.Datetime:
        column = column.dt.epoch("ms") / (1000 * SECONDS_A_DAY)
    elif column.dtype == pl.Duration:
        column = column.dt.total_microseconds() / 1e6
    elif column.dtype == pl.Time:
        column = column.to_physical() / 1e9
    return column.cast(pl.Float64, strict=False).to_numpy()


class Scale(NamedTuple):
    """From a column's own units to standard scores."""

    name: str
    is_date: bool
    knee: float
    """Sizes well above this count by their logarithm; 0 for a column that is not skewed."""
    fences: tuple[float, float]
    """A value outside these is an outlier. They, the mean and the deviation apply after `compress`."""
    mean: float
    deviation: float
    step: float
    """The usual gap between neighbouring values, in standard scores."""
    usual: tuple[float, float, float]
    """The 0.5%, 50% and 99.5% quantiles of the values other than zero, in the column's units."""
    is_duration: bool = False
    missing_codes: tuple[float, ...] = ()
    """The numbers that stand for "no answer"."""
    top_share: float = 1.0
    """The share of the commonest value."""

    def read(self, column: pl.Series) -> np.ndarray:
        """The cells as floats. Dates that have lost their format in a spreadsheet come as its serial numbers."""
        values = as_floats(column)
        if self.is_date and column.dtype.is_numeric():
            return values - SERIAL_OF_1970
        return np.where(np.isin(values, self.missing_codes), np.nan, values) if self.missing_codes else values

    def compress(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh(values / self.knee) if self.knee else values

    def scores(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Standard scores, held within bounds so that no one cell decides a row's place, and which are outliers."""
        values = self.compress(values)
        is_outlier = (values < self.fences[0]) | (values > self.fences[1])
        return np.clip((values - self.mean) / self.deviation, -MAX_SCORE, MAX_SCORE), is_outlier

    @property
    def kind(self) -> Kind:
        return "date" if self.is_date else "duration" if self.is_duration else "number"

    def show(self, value: float, digits: int = 3) -> str:
        return show_number(value, self.kind, digits)


def fit_scale(column: pl.Series, is_duration: bool = False, may_have_codes: bool = True) -> Scale:
    """Every figure that it stores describes several rows."""
    values = as_floats(column)
    values = np.sort(values[np.isfinite(values)])
    if len(values) == 0:
        raise ValueError(f"Column {column.name!r} holds no numbers.")
    is_date = column.dtype in (pl.Date, pl.Datetime)
    is_duration = is_duration or column.dtype in (pl.Duration, pl.Time)
    codes = find_missing_codes(values) if may_have_codes and not (is_date or is_duration) else ()
    values = values[~np.isin(values, codes)] if codes else values
    nonzero = values[values != 0] if np.count_nonzero(values) >= MIN_ROWS_TO_DESCRIBE else values
    is_rating = np.all(values == np.floor(values)) and values[-1] - values[0] <= MAX_RATING
    is_skewed = not is_date and not is_rating and _skewness(values) > SKEW_LIMIT
    # A sharp knee would stretch a hump that lies across zero into two.
    is_signed = 0.05 < np.mean(nonzero < 0) < 0.95
    knee = 0.0
    if is_skewed:
        typical = float(smooth_quantiles(np.sort(np.abs(nonzero)), [0.5])[0])
        knee = round_figure(typical, typical) * (2 if is_signed else 0.25)
    scale = Scale(column.name, is_date, knee, (0.0, 0.0), 0.0, 1.0, 0.0, (0.0, 0.0, 0.0), is_duration, codes)

    given, values = values, scale.compress(values)
    fences = _fences(values)
    if not values[len(values) // 4 : 3 * len(values) // 4 + 1].any() and len(nonzero) > 2:
        # Where most cells are zero, the others are judged among themselves.
        among = _fences(scale.compress(nonzero))
        fences = min(fences[0], among[0]), max(fences[1], among[1])
    is_inside = (values >= fences[0]) & (values <= fences[1])
    inside, ordinary = values[is_inside], given[is_inside & (given != 0)]
    usual = smooth_quantiles(ordinary if len(ordinary) >= MIN_ROWS_TO_DESCRIBE else nonzero, USUAL_SHARES).tolist()
    low, middle, high = (round(each, 1) if is_date else round_figure(each, usual[2] - usual[0]) for each in usual)
    size = np.abs(inside).max() or 1.0
    deviation = float((inside / size).std() * size) or 1.0
    distinct, counts = np.unique(inside, return_counts=True)
    steps = np.diff(distinct)
    step = float(np.median(steps)) / deviation if len(steps) else 0.0
    return scale._replace(
        fences=fences,
        mean=float(inside.mean()),
        deviation=deviation,
        step=step,
        usual=(low, middle, high),
        top_share=float(counts.max() / len(inside)),
    )


def _without_tails(ordered: np.ndarray, share: float) -> tuple[float, float]:
    """The ends of the values but for the tails, which hold at least three rows unless the table is tiny."""
    n_tail = max(int(share * len(ordered)), min(3, len(ordered) // 12))
    return float(ordered[n_tail]), float(ordered[-1 - n_tail])


def _skewness(ordered: np.ndarray) -> float:
    low, high = _without_tails(ordered, TAIL_SHARE)
    if low == high:
        return 0.0
    offsets = (np.clip(ordered, low, high) - low) / (high - low)
    offsets -= offsets.mean()
    return float(np.mean(offsets * offsets * offsets) / offsets.std() ** 3)


def _fences(ordered: np.ndarray) -> tuple[float, float]:
    low, high = _without_tails(ordered, TAIL_SHARE)
    if low == high:
        low, high = float(ordered[0]), float(ordered[-1])
    # Rounded outwards, or the two values could be worked out from them.
    step = 10.0 ** np.floor(np.log10(high / 20 - low / 20)) if high > low else 0.0
    fences = low - (high - low), high + (high - low)
    return (float(np.floor(fences[0] / step) * step), float(np.ceil(fences[1] / step) * step)) if step else fences
