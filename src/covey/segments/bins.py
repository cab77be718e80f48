"""A column's values in a few dozen bins with round edges. A trait or a rule's condition is a set of them."""

from dataclasses import dataclass
from functools import cache
from itertools import compress

import numpy as np

from covey.segments.titles import answers_between, column_titles
from covey.tables.columns.aggregates import GROUP_ROWS, MAX_DIGITS, MIN_ROWS_TO_DESCRIBE, smooth_quantiles
from covey.tables.columns.preparation import Preparation
from covey.tables.encoders import Encoder, NumberEncoder, OrdinalEncoder
from covey.tables.names import listed, rounded

N_EDGES = 32
EDGE_ROWS = 10_000
MAX_SCALE_POINTS = 11
ABOVE_ZERO = float(np.finfo(float).tiny)
_SIDES = {
    "date": ("on or after {}", "before {}"),
    "year": ("{} or later", "before {}"),
    "latitude": ("north of {}", "south of {}"),
    "longitude": ("east of {}", "west of {}"),
}


@dataclass(frozen=True)
class Bins:
    encoder: Encoder
    title: str
    weight: float
    codes: np.ndarray
    """Each row's bin, or `size` for a missing cell. A category's last bin holds its rare levels."""
    size: int
    edges: np.ndarray
    """Of a number: the least value of each bin but the first."""
    points: np.ndarray
    """Of a number: each bin's value, if it has only one and several rows share it; otherwise NaN."""
    is_whole: bool = False

    @property
    def is_number(self) -> bool:
        return isinstance(self.encoder, NumberEncoder)

    @property
    def is_scale(self) -> bool:
        """Whether the values are a few whole numbers in a row, as ratings and ranks are."""
        return self.is_whole and self.size <= MAX_SCALE_POINTS and bool((np.diff(self.points) == 1).all())

    def holds(self, chosen: np.ndarray) -> np.ndarray:
        """Which rows are in the `chosen` bins. One with a missing cell is in none."""
        return np.append(chosen, False)[self.codes]

    def bounds(self, chosen: np.ndarray) -> tuple[float, float]:
        """Of a stretch of a number's bins: the least value in it, and the least beyond it."""
        first, last = np.flatnonzero(chosen)[[0, -1]]
        edges = [-np.inf, *self.edges.tolist(), np.inf]
        return edges[first], edges[last + 1]

    def says_yes_or_no(self, chosen: np.ndarray) -> bool:
        """Whether a category's `chosen` levels include both, which would read as saying nothing."""
        keys = () if isinstance(self.encoder, NumberEncoder) else self.encoder.keys
        return {"yes", "no"} <= set(compress(keys, chosen))

    def words(self, chosen: np.ndarray) -> str:
        """What the values in the `chosen` bins are, such as "under 35", "3 to 5" or "basic or plus"."""
        encoder = self.encoder
        if not isinstance(encoder, NumberEncoder):
            others = [encoder.labels[code] for code in np.flatnonzero(~chosen[:-1])]
            if len(others) == 1 and self.says_yes_or_no(chosen) and self.size - 1 not in self.codes:
                return f"not “{others[0]}”"
            return listed([encoder.labels[code] for code in np.flatnonzero(chosen)], "or")

        def show(value: float) -> str:
            return encoder.show(value, MAX_DIGITS)

        low, high = self.bounds(chosen)
        if isinstance(encoder, OrdinalEncoder):
            return answers_between(encoder.labels, int(max(low, 1)) - 1, int(min(high, len(encoder.labels) + 1)) - 1)
        points = self.points[chosen]
        if len(points) == 1 and np.isfinite(points[0]):
            return show(points[0])
        if self.is_scale:  # It has ends.
            low, high = points[0], points[-1] + 1
        if self.is_whole and np.isfinite([low, high]).all():
            return show(low) + (f" {'or' if high - low == 2 else 'to'} {show(high - 1)}" if high - low > 1 else "")
        above, below = _SIDES.get(encoder.kind, ("at least {}", "under {}"))
        sides = ["over 0" if low == ABOVE_ZERO else above.format(show(low))] if np.isfinite(low) else []
        sides += ["0 or less" if high == ABOVE_ZERO else below.format(show(high))] if np.isfinite(high) else []
        return " but ".join(sides)


def bin_columns(preparation: Preparation, values: np.ndarray) -> list[Bins]:
    """The columns that count, the weightiest first. The rows are in a random order."""
    titles = column_titles(preparation.names)
    order = np.argsort(-preparation.weights, kind="stable")[: np.count_nonzero(preparation.weights)]
    return [
        _binned(preparation.encoders[place], titles[place], float(preparation.weights[place]), values[:, place])
        for place in order
    ]


def _binned(encoder: Encoder, title: str, weight: float, column: np.ndarray) -> Bins:
    is_missing = np.isnan(column)
    if not isinstance(encoder, NumberEncoder):
        size = len(encoder.keys) + 1
        return Bins(
            encoder, title, weight, np.where(is_missing, size, column).astype(np.int16), size, *np.empty((2, 0))
        )
    distinct, counts = np.unique(column[~is_missing], return_counts=True)
    is_whole = bool((distinct == distinct.round()).all() and np.abs(distinct).max(initial=0) < 2**53)
    edges = _edges(column[:EDGE_ROWS], encoder, is_whole)
    starts, kept = np.unique(np.searchsorted(distinct, edges), return_index=True)
    is_inner = (starts > 0) & (starts < len(distinct))  # No bin is empty.
    edges = edges[kept[is_inner]]
    starts = np.r_[0, starts[is_inner]][: len(distinct)]
    is_point = (np.diff(starts, append=len(distinct)) == 1) & (counts[starts] >= GROUP_ROWS)
    is_point &= is_whole | (distinct[starts] == 0)  # Any other might not be shown to its last digit.
    points = np.where(is_point, distinct[starts], np.nan) if len(distinct) else np.full(1, np.nan)
    codes = np.where(is_missing, len(edges) + 1, np.searchsorted(edges, column, side="right"))
    return Bins(encoder, title, weight, codes.astype(np.int16), len(edges) + 1, edges, points, is_whole)


def _edges(values: np.ndarray, encoder: NumberEncoder, is_whole: bool) -> np.ndarray:
    """Round values near the quantiles. They get more digits only where fewer would merge them."""
    values = np.sort(values[np.isfinite(values)])
    if len(values) == 0:
        return values
    distinct, counts = np.unique(values, return_counts=True)
    quantiles = smooth_quantiles(values, np.linspace(0.01, 0.99, N_EDGES))
    if not encoder.has_true_zero or is_whole:
        quantiles = np.ceil(quantiles)
    steps = slice(None) if len(distinct) <= N_EDGES else slice(1, 2)
    exact = np.union1d(quantiles, distinct[steps][counts[steps] >= MIN_ROWS_TO_DESCRIBE])
    if not encoder.has_true_zero or encoder.kind == "year":
        return np.unique(np.floor(exact))
    for digits in range(2, MAX_DIGITS + 1):
        near = np.unique([rounded(value, digits) for value in exact])
        if len(near) >= 0.8 * len(exact):
            break
    has_zeros = np.count_nonzero(values == 0) >= GROUP_ROWS
    return np.union1d(near, 1.0 if is_whole else ABOVE_ZERO) if has_zeros else near


@cache
def sides(n_bins: int) -> np.ndarray:
    """The bins below each edge, then those above each."""
    below = np.tri(n_bins - 1, n_bins, dtype=bool)
    return np.vstack([below, ~below])


@cache
def middles(n_bins: int) -> np.ndarray:
    """The bins between each two edges."""
    first, last = np.triu_indices(max(n_bins - 2, 0))
    return (np.arange(n_bins) > first[:, None]) & (np.arange(n_bins) <= last[:, None] + 1)
