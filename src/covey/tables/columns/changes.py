"""How a new table differs from the one that a preparation learned from: in units, in meaning, or by the calendar."""

import warnings
from datetime import date, datetime

import numpy as np
from scipy.special import bdtrc, chdtrc

from covey.tables.cells.dates import is_birth
from covey.tables.columns.preparation import Preparation
from covey.tables.encoders import CategoryEncoder, DateEncoder, NumberEncoder, OrdinalEncoder
from covey.tables.encoders.category import LEVEL_SIZE
from covey.tables.encoders.date import EPOCH
from covey.tables.encoders.number import find_missing_codes

MIN_ROWS_TO_JUDGE = 5
MIN_ROWS_TO_DATE = 50
"""From so many dates on, the latest show when a table was made."""
CHANCE = 1e-4
MIN_RATE = 0.1
"""Gaps and new levels may be this common in a new table, however rare they were."""
DISCRETE_STEP = 0.1
COMMON_SHARE = 0.08

AsOf = date | str | None


class ChangedColumnError(ValueError):
    """A column has plainly changed its units or meaning since the fit."""

    def __init__(self, change: str, remedy: str = "Correct it") -> None:
        super().__init__(change, remedy)
        self.change = change

    def __str__(self) -> str:
        return f"{self.change} {self.args[1]}, or go on with `accept_changes=True`."


def find_offsets(preparation: Preparation, sample: np.ndarray, accept_changes: bool, as_of: AsOf) -> np.ndarray:
    """What to take from each of a new table's values, judged on a fair sample of them.

    Dates that have moved on with the calendar lose the days that have passed. A changed number that does not count
    loses NaN, so that it makes no row an outlier. A changed column that counts raises `ChangedColumnError`.
    """
    offsets = np.zeros(len(preparation.encoders))
    given = None if as_of is None else _days_until(preparation, as_of)
    for place, encoder in preparation.numbers.items():
        values = sample[:, place]
        if isinstance(encoder, DateEncoder) and given is not None:
            offsets[place] = given
        elif isinstance(encoder, DateEncoder) and preparation.weights[place]:
            offsets[place] = _days_passed(encoder, values[np.isfinite(values)], accept_changes)
        if not preparation.weights[place] and (_drift(encoder, values)[1] or _have_moved_on(encoder, values)):
            offsets[place] = np.nan
    if not accept_changes:
        sample = sample - offsets
        for place in np.flatnonzero(preparation.weights).tolist():
            if preparation.names[place] not in preparation.unitless and (change := _change(preparation, sample, place)):
                name = preparation.sources[place]
                raise ChangedColumnError(
                    f"Column {name!r} seems to have changed its units or meaning since the fit: {change}."
                )
    return offsets


def as_days(as_of: date | str) -> int:
    """Since 1970."""
    try:
        day = date.fromisoformat(as_of) if isinstance(as_of, str) else as_of
        return ((day.date() if isinstance(day, datetime) else day) - EPOCH).days
    except (ValueError, TypeError):
        raise ValueError(f"The as-of date must be a date such as 2026-02-28, not {as_of!r}.") from None


def _days_until(preparation: Preparation, as_of: date | str) -> float:
    """From the fitted table's latest date. A column that runs past `as_of` holds plans, not events."""
    days = as_days(as_of)
    latest = [
        np.floor(encoder.span[1])
        for encoder in preparation.encoders
        if isinstance(encoder, DateEncoder) and not is_birth(encoder.name)
    ]
    return days - max((each for each in latest if each <= days), default=min(latest, default=days))


def _have_moved_on(encoder: NumberEncoder, values: np.ndarray) -> bool:
    """Whether enough dates lie far enough past the fit's latest to change their rows' places."""
    values = values[np.isfinite(values)]
    if not isinstance(encoder, DateEncoder) or is_birth(encoder.name) or len(values) == 0:
        return False
    beyond = (values - encoder.span[1]) / encoder.deviation
    if len(values) < MIN_ROWS_TO_DATE:
        return bool(np.mean(beyond > 0.25) >= 0.2)
    return bool(np.mean(beyond > 0.1) >= 0.03)


def _days_passed(encoder: NumberEncoder, values: np.ndarray, accept_changes: bool) -> float:
    if not _have_moved_on(encoder, values):
        return 0.0
    before = encoder.span[1]
    change = (
        f"The dates in column {encoder.name!r} have moved on since the fit, whose latest was {encoder.show(before)}."
    )
    latest = encoder.round(encoder.limits_of(np.sort(values))[1], encoder.usual[2] - encoder.usual[0])
    is_known = len(values) >= MIN_ROWS_TO_DATE and latest - before < 30 * 365
    if not is_known and not accept_changes:
        raise ChangedColumnError(change, "Give the day on which this table was made, with `as_of`")
    days = max(latest - before, 0) if is_known else 0
    if days:
        warnings.warn(f"{change} They are measured from this table's latest, {encoder.show(latest)}.", stacklevel=2)
    return days


def _is_unlikely(count: int, n_cells: int, rate: float) -> bool:
    return count > 0 and bool(bdtrc(count - 1, n_cells, min(max(rate, MIN_RATE), 1)) <= CHANCE * 1.001)


def _change(preparation: Preparation, sample: np.ndarray, place: int) -> str:
    """Words for what has happened to a column, if anything has."""
    encoder = preparation.encoders[place]
    cells = sample[:, place]
    is_present = ~np.isnan(cells)
    present = cells[is_present]
    missing_before = float(preparation.missing_shares[place])
    n_missing = len(cells) - len(present)
    if 2 * len(present) < len(cells) * (1 - missing_before) and _is_unlikely(n_missing, len(cells), missing_before):
        return f"{n_missing / len(cells):.0%} of its cells have no readable value, and {missing_before:.0%} had none"
    if len(present) == 0:
        return ""
    if isinstance(encoder, OrdinalEncoder) and _is_unlikely(n_missing, len(cells), missing_before + MIN_RATE):
        lost = f"{n_missing / len(cells):.0%} of them are blank or not on its scale, and {missing_before:.0%} were"
        warnings.warn(f"Check the answers in column {encoder.name!r}: {lost}.", stacklevel=2)
    if isinstance(encoder, NumberEncoder):
        change = _number_change(preparation, sample[is_present], place)
    else:
        change = _level_change(encoder.shares, present)
    return change or _collapse(preparation, sample[is_present], place)


def _level_change(shares: np.ndarray, codes: np.ndarray) -> str:
    n_unknown = int(np.count_nonzero(codes == len(shares)))
    is_changed = n_unknown >= len(codes) * (1 - shares.sum() / 2) and _is_unlikely(
        n_unknown, len(codes), 1 - shares.sum()
    )
    return f"{n_unknown / len(codes):.0%} of its values are new" if is_changed else ""


def _drift(encoder: NumberEncoder, values: np.ndarray) -> tuple[float, bool]:
    """How many deviations the median has moved, and whether the values have plainly left their range.

    A file of only the best customers moves the median too, but stays in range. Zero is zero in any unit.
    """
    values = values[np.isfinite(values) & ((values != 0) | (not encoder.has_true_zero))]
    if len(values) < MIN_ROWS_TO_JUDGE:
        return 0.0, False
    middle = encoder.usual[1]
    shift = float(np.diff(encoder.compress(np.array([middle, np.median(values)])))[0]) / encoder.deviation
    has_left = np.count_nonzero(_beyond(encoder, values) == np.sign(shift or 2)) >= 0.15 * len(values) + 3
    ratio = np.median(np.abs(values)) / (abs(middle) or 1)
    return abs(shift), bool(has_left and (abs(shift) > 0.75 or not 0.05 < ratio < 20))


def _beyond(encoder: NumberEncoder, values: np.ndarray) -> np.ndarray:
    """-1 for a value that is clearly under all those of the fit, and 1 for one that is clearly over them."""
    least = encoder.span[0]
    low, high = encoder.compress(np.array(encoder.span)) + np.array([-0.25, 0.25]) * encoder.deviation
    compressed = encoder.compress(values)
    is_under = (compressed < low) | (encoder.has_true_zero & (values > 0) & (values < least / 2))
    return (compressed > high).astype(int) - is_under


def _number_change(preparation: Preparation, sample: np.ndarray, place: int) -> str:
    encoder = preparation.numbers[place]
    values = sample[:, place]
    is_telling = np.isfinite(values) & ((values != 0) | (not encoder.has_true_zero))
    if np.count_nonzero(is_telling) < 2 or not encoder.is_parsed:  # Words have no units to change.
        return ""
    shift, has_left = _drift(encoder, values)
    now = float(np.median(values[is_telling]))
    change = f"its typical value is {encoder.show(now)} and was {encoder.show(encoder.usual[1])}"
    if not encoder.has_true_zero:  # Later dates have been dealt with.
        return change if has_left and now < encoder.usual[1] else ""
    if (codes := find_missing_codes(np.sort(values[np.isfinite(values)]))) and encoder.are_extreme(
        np.array(codes)
    ).any():
        return f"it now holds {codes[-1]:.12g}, which looks like a code for no answer"
    if has_left or _is_rescaled(preparation, sample[is_telling], place):
        return change
    if shift > 1 and len(values) >= 30:
        warnings.warn(f"Check the units of column {encoder.name!r}: {change}.", stacklevel=2)
    return ""


def _is_rescaled(preparation: Preparation, sample: np.ndarray, place: int) -> bool:
    """Whether nearly all values are several times what the rest of their rows suggest. Two rows can show that."""
    encoder = preparation.numbers[place]
    values = sample[:, place]
    ratio = np.median(np.abs(values)) / abs(encoder.usual[1]) if encoder.usual[1] else 1
    if 1 / 3 < ratio < 3 or not _beyond(encoder, values).any():
        return False
    least, greatest = encoder.span
    if least > 0 and ((values > 0) & ((values < least / 3) | (values > 3 * greatest))).all() and len(values) > 2:
        return True
    regression = preparation.regress(sample, place)
    if chdtrc(len(preparation.owners), np.median(regression.misfits)) < CHANCE:
        return False  # The rows are outliers in other ways too.
    errors = (regression.actual - regression.expected)[:, 0]
    errors *= np.sign(np.median(errors))
    return bool(np.quantile(errors, 0.25) > max(3 * np.sqrt(regression.variances[0]), 1))


def _is_rare(encoder: NumberEncoder, value: float) -> bool:
    """Whether few of the fit's rows had this value, so that nobody would filter by it. A day's rows make a file."""
    if value == 0 and encoder.has_true_zero:
        return encoder.zero_share < 0.01
    return encoder.has_true_zero and encoder.step < DISCRETE_STEP and encoder.top_share < COMMON_SHARE


def _collapse(preparation: Preparation, sample: np.ndarray, place: int) -> str:
    """A column can hold one value because the table was filtered by it. The other columns then lean that way too."""
    encoder = preparation.encoders[place]
    cells = sample[:, place]
    values, counts = np.unique(cells, return_counts=True)
    value = values[counts.argmax()]
    is_rare = isinstance(encoder, NumberEncoder) and _is_rare(encoder, value)
    if counts.max() < max((0.5 if is_rare else 0.9) * len(cells), MIN_ROWS_TO_JUDGE):
        return ""
    sample = sample[cells == value]
    n_rows = len(np.unique(np.nan_to_num(sample), axis=0))
    change = f"{counts.max() / len(cells):.0%} of its cells now hold one value"
    feature = 0
    spread = 1.0
    if isinstance(encoder, CategoryEncoder):
        if value == len(encoder.keys):
            return ""
        feature = int(value)
        spread = LEVEL_SIZE**2 * encoder.shares[feature] * (1 - encoder.shares[feature])
    elif is_rare:
        return change * (n_rows >= MIN_ROWS_TO_JUDGE)
    actual, expected, variance = (each[..., feature] for each in preparation.regress(sample, place)[:3])
    explained = max(1 - variance / spread, 0) if spread else 0
    due = explained * abs(actual[0])
    shortfall = due - np.sign(actual[0]) * expected.mean()
    return change if explained > 0.05 and shortfall > max(2 / 3 * due, 4 * np.sqrt(explained * spread / n_rows)) else ""
