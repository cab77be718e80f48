"""Putting a column of numbers on a common scale, and noticing values that do not belong on it."""

from typing import NamedTuple

import numpy as np
import polars as pl

SKEW_LIMIT = 0.7
TAIL_SHARE = 0.02
MAX_RATING = 10
MAX_SCORE = 6.0
MIN_ROWS_TO_JUDGE = 5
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

    def read(self, column: pl.Series) -> np.ndarray:
        """The cells as floats. Dates that have lost their format in a spreadsheet come as its serial numbers."""
        return as_floats(column) - SERIAL_OF_1970 if self.is_date and column.dtype.is_numeric() else as_floats(column)

    def compress(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh(values / self.knee) if self.knee else values

    def scores(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Standard scores, held within bounds so that no one cell decides a row's place, and which are outliers."""
        values = self.compress(values)
        is_outlier = (values < self.fences[0]) | (values > self.fences[1])
        return np.clip((values - self.mean) / self.deviation, -MAX_SCORE, MAX_SCORE), is_outlier

    def drift(self, values: np.ndarray) -> tuple[float, bool]:
        """How many deviations the median has moved, and whether the values have plainly left their range.

        A file of only the best customers moves the median too, but stays in range. Zero is zero in any unit.
        """
        values = values[np.isfinite(values) & (values != 0)]
        if len(values) < MIN_ROWS_TO_JUDGE:
            return 0.0, False
        low, middle, high = self.usual
        shift = float(np.diff(self.compress(np.array([middle, np.median(values)])))[0]) / self.deviation
        n_beyond = np.count_nonzero(values > high if shift > 0 else values < low)
        sizes = np.quantile(np.abs(values), [0.1, 0.9]) / (abs(middle) or 1)
        has_left = n_beyond >= 0.15 * len(values) + 3 or (len(values) >= 20 and sizes[1] < 0.05)
        return abs(shift), has_left and (abs(shift) > 0.75 or sizes[1] < 0.05 or sizes[0] > 20)


def fit_scale(name: str, values: np.ndarray, is_date: bool) -> Scale:
    values = np.sort(values[np.isfinite(values)])
    if len(values) == 0:
        raise ValueError(f"Column {name!r} holds no numbers.")
    nonzero = values[values != 0] if values.any() else values
    is_rating = np.all(values == np.floor(values)) and values[-1] - values[0] <= MAX_RATING
    is_skewed = not is_date and not is_rating and _skewness(values) > SKEW_LIMIT
    # A sharp knee would stretch a hump that lies across zero into two.
    is_signed = 0.05 < np.mean(nonzero < 0) < 0.95
    knee = float(np.median(np.abs(nonzero))) * (2 if is_signed else 0.25) if is_skewed else 0.0
    scale = Scale(name, is_date, knee, (0.0, 0.0), 0.0, 1.0, 0.0, (0.0, 0.0, 0.0))

    given, values = values, scale.compress(values)
    fences = _fences(values)
    if not values[len(values) // 4 : 3 * len(values) // 4 + 1].any() and len(nonzero) > 2:
        # Where most cells are zero, the others are judged among themselves.
        among = _fences(scale.compress(nonzero))
        fences = min(fences[0], among[0]), max(fences[1], among[1])
    is_inside = (values >= fences[0]) & (values <= fences[1])
    inside, ordinary = values[is_inside], given[is_inside & (given != 0)]
    low, middle, high = np.quantile(ordinary if len(ordinary) else nonzero, [0.005, 0.5, 0.995]).tolist()
    size = np.abs(inside).max() or 1.0
    deviation = float((inside / size).std() * size) or 1.0
    steps = np.diff(np.unique(inside))
    step = float(np.median(steps)) / deviation if len(steps) else 0.0
    return scale._replace(
        fences=fences, mean=float(inside.mean()), deviation=deviation, step=step, usual=(low, middle, high)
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
    return low - (high - low), high + (high - low)
