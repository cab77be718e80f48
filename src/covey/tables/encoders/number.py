"""A column of numbers: put on a common scale, with the values that do not belong on it noticed."""

import re
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import polars as pl

from covey.tables.cells.spellings import Spelling
from covey.tables.columns.aggregates import MIN_ROWS_TO_DESCRIBE, round_figure, smooth_quantiles
from covey.tables.names import listed, show_number

SKEW_LIMIT = 0.7
TAIL_SHARE = 0.02
MAX_RATING = 10
MAX_SCORE = 6.0
USUAL_SHARES = (0.005, 0.5, 0.995)
SECONDS_A_DAY = 86_400

_CODE = re.compile(r"-\d|[789]|-?(9+[4-9]|77+|88+|66+|9+\.9+)")
_SHARE = re.compile(r"((?<!per.)share|returns)$", re.IGNORECASE)
MAX_CODES = 5
MAX_SCALE_POINTS = 12
MIN_EVIDENCE = 8
"""How many values the gap before a code would hold, if they were as dense there as at the code."""


def as_floats(column: pl.Series) -> np.ndarray:
    """Numbers as they are, dates as days since 1970, times and durations as seconds; NaN where missing."""
    if column.dtype == pl.Datetime:
        column = column.dt.epoch("ms") / (1000 * SECONDS_A_DAY)
    elif column.dtype == pl.Duration:
        column = column.dt.total_microseconds() / 1e6
    elif column.dtype == pl.Time:
        column = column.to_physical() / 1e9
    return column.cast(pl.Float64, strict=False).to_numpy()


@dataclass(frozen=True)
class NumberEncoder:
    """From a column's own units to standard scores. Every figure that it stores describes several rows."""

    name: str
    knee: float = 0.0
    """Sizes well above this count by their logarithm; 0 for a column that is not skewed."""
    fences: tuple[float, float] = (-np.inf, np.inf)
    """A value outside these is an outlier. They, the mean and the deviation apply after `compress`."""
    mean: float = 0.0
    deviation: float = 1.0
    step: float = 0.0
    """The usual gap between neighbouring values, in standard scores."""
    usual: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """The 0.5%, 50% and 99.5% quantiles of the values other than zero, in the column's units."""
    missing_codes: tuple[float, ...] = ()
    """The numbers that stand for "no answer"."""
    top_share: float = 1.0
    """The share of the commonest value."""
    zero_share: float = 1.0
    limits: tuple[float, float] | None = None
    """About the least and the greatest of the values that `usual` describes."""

    kind: ClassVar[str] = "number"
    roles: ClassVar[tuple[str, ...]] = ("number",)
    is_parsed: ClassVar[bool] = True
    """Whether text becomes numbers or dates before it is read."""
    has_gaps: ClassVar[bool] = True
    has_true_zero: ClassVar[bool] = True
    """Whether ratios of values mean something, so that a logarithm does."""
    may_have_codes: ClassVar[bool] = True
    may_be_skewed: ClassVar[bool] = True
    directions: ClassVar[tuple[str, str]] = ("lower", "higher")
    extremes: ClassVar[tuple[str, str]] = ("far below", "far above")

    @staticmethod
    def takes(cells: pl.Series, spelling: Spelling | None) -> bool:
        return True

    @classmethod
    def fit(cls, cells: pl.Series, is_named: bool) -> Self:
        return cls(cells.name).fitted(cells, is_named)

    def fitted(self, cells: pl.Series, is_named: bool = False) -> Self:
        """The same way of reading, with the scale of these cells. `is_named` is whether the user gave their role."""
        values = self.read(cells)
        values = np.sort(values[np.isfinite(values)])
        if len(values) == 0:
            raise ValueError(f"Column {cells.name!r} holds no numbers.")
        codes = find_missing_codes(values) if self.may_have_codes and not is_named else self.missing_codes
        if re.search(r"qty|quantit|units", cells.name, re.IGNORECASE):  # A small negative quantity is a return.
            codes = tuple(code for code in codes if not -10 < code < 0)
        values = values[~np.isin(values, codes)] if codes else values
        nonzero = values[values != 0] if np.count_nonzero(values) >= MIN_ROWS_TO_DESCRIBE else values
        may_be_skewed = self.has_true_zero and self.may_be_skewed and not _is_share(cells.name, values)
        knee = _knee(values, nonzero) if may_be_skewed else 0.0
        draft = replace(self, knee=knee, missing_codes=codes)

        compressed = draft.compress(values)
        fences = _fences(compressed)
        if not values[len(values) // 4 : 3 * len(values) // 4 + 1].any() and len(nonzero) > 2:
            # Where most cells are zero, the others are judged among themselves.
            among = _fences(draft.compress(nonzero))
            fences = min(fences[0], among[0]), max(fences[1], among[1])
        is_inside = (compressed >= fences[0]) & (compressed <= fences[1])
        inside = compressed[is_inside]
        ordinary = values[is_inside & (values != 0)]
        ordinary = ordinary if len(ordinary) >= MIN_ROWS_TO_DESCRIBE else nonzero
        figures = np.r_[smooth_quantiles(ordinary, USUAL_SHARES), self.limits_of(ordinary)].tolist()
        low, middle, high, least, greatest = (self.round(each, figures[2] - figures[0]) for each in figures)
        size = np.abs(inside).max() or 1.0
        deviation = float((inside / size).std() * size) or 1.0
        distinct, counts = np.unique(inside, return_counts=True)
        return replace(
            draft,
            fences=fences,
            mean=float(inside.mean()),
            deviation=deviation,
            step=float(np.median(np.diff(distinct))) / deviation if len(distinct) > 1 else 0.0,
            usual=(low, middle, high),
            top_share=float(counts.max() / len(inside)),
            zero_share=float(np.mean(values == 0)),
            limits=(least, greatest),
        )

    @staticmethod
    def limits_of(ordered: np.ndarray) -> np.ndarray:
        return smooth_quantiles(ordered, [0, 1])

    @property
    def span(self) -> tuple[float, float]:
        """The `limits`, which a version 1 file lacks."""
        return self.limits or (self.usual[0], self.usual[2])

    @property
    def source(self) -> str:
        """The table's column that it reads."""
        return self.name

    @property
    def feature_names(self) -> list[str]:
        return [self.name]

    def treatment(self, is_used: bool) -> list[str]:
        steps = (["log scale"] * bool(self.knee) + ["standardised"]) * is_used
        codes = [f"{code:.12g}" for code in self.missing_codes]
        return [*steps, f"{listed(codes, 'and')} read as no answer"] if codes else steps

    def read(self, cells: pl.Series) -> np.ndarray:
        values = as_floats(cells)
        return np.where(np.isin(values, self.missing_codes), np.nan, values) if self.missing_codes else values

    def compress(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh(values / self.knee) if self.knee else values

    def without_logarithm(self, values: np.ndarray) -> Self:
        """The same on a plain scale, with the same outliers. `values` are sample rows, but no outliers."""
        if not self.knee or np.isnan(values).all():
            return self
        with np.errstate(over="ignore"):
            low, high = (np.sinh(self.fences) * self.knee).tolist()
        size = np.nanmax(np.abs(values)) or 1.0
        deviation = float(np.nanstd(values / size) * size) or 1.0
        return replace(
            self, knee=0.0, fences=(low, high), mean=float(np.nanmean(values)), deviation=deviation, step=0.0
        )

    def encode(self, values: np.ndarray) -> np.ndarray:
        """A column of standard scores, held within bounds so that no one cell decides a row's place."""
        return np.clip((self.compress(values) - self.mean) / self.deviation, -MAX_SCORE, MAX_SCORE)[:, None]

    def are_extreme(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            low, high = np.sinh(self.fences) * self.knee if self.knee else self.fences
        return (values < low) | (values > high)

    @staticmethod
    def round(value: float, spread: float) -> float:
        return round_figure(value, spread)

    def show(self, value: float, digits: int = 3) -> str:
        is_share = _SHARE.search(self.name) and 0 <= self.span[0] < self.span[1] <= 1 and np.isfinite(value)
        return f"{show_number(100 * value, digits)}%" if is_share else show_number(value, digits)


def _is_rating(ordered: np.ndarray) -> bool:
    return bool(ordered[-1] <= ordered[0] + MAX_RATING and np.all(ordered == np.floor(ordered)))


def _is_share(name: str, ordered: np.ndarray) -> bool:
    """If many have none, a logarithm would open a gap between them and those with the least."""
    has_zeros = ordered[0] == ordered[len(ordered) // 50] == 0
    return bool(_SHARE.search(name) and has_zeros and ordered[-1] <= 1)


def _knee(ordered: np.ndarray, nonzero: np.ndarray) -> float:
    if _is_rating(ordered) or _skewness(ordered) <= SKEW_LIMIT:
        return 0.0
    # A sharp knee would stretch a hump that lies across zero into two.
    is_signed = 0.05 < np.mean(nonzero < 0) < 0.95
    typical = float(smooth_quantiles(np.sort(np.abs(nonzero)), [0.5])[0])
    return round_figure(typical, typical) * (2 if is_signed else 0.25)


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
    if low == high or _is_rating(ordered):  # An answer on the scale is no outlier, however rare.
        low, high = float(ordered[0]), float(ordered[-1])
    # Rounded outwards, or the two values could be worked out from them.
    step = 10.0 ** np.floor(np.log10(high / 20 - low / 20)) if high > low else 0.0
    fences = low - (high - low), high + (high - low)
    return (float(np.floor(fences[0] / step) * step), float(np.ceil(fences[1] / step) * step)) if step else fences


def find_missing_codes(ordered: np.ndarray) -> tuple[float, ...]:
    """The codes among a column's sorted values: each looks like one, repeats, and lies apart from all the others."""
    values, counts = np.unique(ordered, return_counts=True)
    n_low = _n_like_codes(values[values < 0])
    n_high = _n_like_codes(values[values > 0][::-1])
    # The real values may end in some that look like codes, so the most codes are tried first.
    for low in range(n_low, -1, -1):
        for high in range(n_high, -1, -1):
            rest = slice(low, len(values) - high)
            if low + high and 2 * counts[rest].sum() > len(ordered) and _lie_apart(values, counts, rest):
                return tuple(np.delete(values, rest).tolist())
    return ()


def _n_like_codes(from_end: np.ndarray) -> int:
    is_like = [_CODE.fullmatch(f"{value:.12g}") is not None for value in from_end[:MAX_CODES]]
    return [*is_like, False].index(False)


def _lie_apart(values: np.ndarray, counts: np.ndarray, rest: slice) -> bool:
    """Whether the values before and after `rest` are piles beyond a gap that the rest have nowhere."""
    real = values[rest]
    if len(real) < 2:
        return False
    steps = np.diff(real)
    is_scale = len(real) <= MAX_SCALE_POINTS and steps.max() <= 1 and real[0] in (0, 1, 2, -real[-1])
    ends = [(values[: rest.start], counts[: rest.start], real[0]), (values[rest.stop :], counts[rest.stop :], real[-1])]
    for codes, sizes, nearest in ends:
        if len(codes) == 0:
            continue
        gap = np.abs(codes - nearest).min()
        if codes.max() < 0 <= real[0] and len(real) > MAX_SCALE_POINTS:
            # No amount or age is negative. Next to zero, only a pile shows a code.
            if sizes.sum() < (2 if gap > 1 else max(MIN_EVIDENCE, 3 * counts[rest][1:6].max())):
                return False
            continue
        if is_scale:
            is_apart = codes.max() not in (7, 8)
        else:
            is_wide = gap > max(2 * steps.max(), (real[-1] - real[0]) / 10)
            is_apart = is_wide and abs(codes).max() > 10 and (len(real) > MAX_SCALE_POINTS or gap > 20 * np.ptp(real))
        if not is_apart or sizes.sum() < 2 or sizes.sum() * (gap / np.median(steps) - 1) < MIN_EVIDENCE:
            return False
    return True
