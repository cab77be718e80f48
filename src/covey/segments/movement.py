"""How a model's segments differ in a new table: in size, in profile, and by the rows that moved between them.

A difference is called a change only if it is large enough to matter, and beyond what another draw of rows would give.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from covey.evaluation.partition import cluster_sizes
from covey.segments.explanation import Segment
from covey.segments.profiles import Profile, profile_segments
from covey.tables.columns.preparation import Preparation

SIZE_ERRORS = 2.5
PROFILE_ERRORS = 3.5
"""Standard errors. There are many more profiles than sizes, so more of them differ by chance."""
MIN_SIZE_CHANGE = 0.05
MIN_PROFILE_CHANGE = 0.1


class Shift(NamedTuple):
    """One column among some rows, at the fit and now."""

    column: str
    before: str
    now: str
    direction: int
    """1 for higher or more common, -1 for lower, and 0 for no clear change."""
    size: float
    """The share of the rows that would have to change."""


class Movement(NamedTuple):
    """One segment, at the fit and now."""

    before: Segment
    now: Segment
    direction: int
    """Of its share of the rows."""
    shifts: list[Shift]


def compare_segments(
    segments: Sequence[Segment], preparation: Preparation, sample: pl.DataFrame, places: np.ndarray, labels: np.ndarray
) -> list[Movement]:
    """`labels` are those of the whole new table, and `sample` is its rows at `places`."""
    values = preparation.read(sample)
    own = labels[places]
    sizes = cluster_sizes(labels, max(each.number for each in segments) + 1)
    n_before = round(segments[0].size / segments[0].share)
    profiles = profile_segments(preparation, values, own, [each.number for each in segments])
    movements = []
    for before, found in zip(segments, profiles, strict=True):
        by_column = {profile.column: (profile, values[:, place]) for place, profile in enumerate(found)}
        pairs = [(each, *by_column[each.column]) for each in before.profiles]
        size = int(sizes[before.number])
        now = before._replace(size=size, share=size / len(labels), profiles=tuple(new for _, new, _ in pairs))
        shifts = (_shift(old, new, cells[own == before.number], before.size) for old, new, cells in pairs)
        change = now.share - before.share
        error = _error((before.size + size) / (n_before + len(labels)), n_before, len(labels))
        is_clear = abs(change) > max(SIZE_ERRORS * error, MIN_SIZE_CHANGE * before.share)
        movements.append(Movement(before, now, int(np.sign(change)) * is_clear, list(filter(None, shifts))))
    return movements


def _error(share: float, n_before: int, n_now: int) -> float:
    """Of the difference between two samples' shares."""
    return math.sqrt(share * (1 - share) * (1 / n_before + 1 / n_now))


def _shift(before: Profile, now: Profile, values: np.ndarray, n_before: int) -> Shift | None:
    """None if either has too few rows to describe."""
    values = values[np.isfinite(values)]
    if before.kind == "category":
        return _level_shift(before, now, n_before, len(values)) if any(before.shares) and any(now.shares) else None
    median = before.quartiles[1]
    if math.isnan(median) or math.isnan(now.quartiles[1]):
        return None
    # A sign test: at most half of the fit's rows lay on either side of their median, however many shared it.
    direction = 1 if now.quartiles[1] > median else -1
    excess = float(np.mean(direction * values > direction * median)) - 0.5
    is_clear = excess > max(PROFILE_ERRORS * _error(0.5, n_before, len(values)), MIN_PROFILE_CHANGE)
    return Shift(before.column, before.shown, now.shown, direction * (is_clear and before.shown != now.shown), excess)


def _level_shift(before: Profile, now: Profile, n_before: int, n_now: int) -> Shift:
    """It shows the level that changed most, or else the commonest."""
    levels = max(before.levels, now.levels, key=len)
    old, new = (np.pad(each.shares, (0, len(levels) - len(each.shares))) for each in (before, now))
    pooled = np.clip((old * n_before + new * n_now) / (n_before + n_now), 0, 1)
    errors = np.array([_error(share, n_before, n_now) for share in pooled])
    gaps = np.abs(new - old)
    is_clear = gaps > np.maximum(PROFILE_ERRORS * errors, MIN_PROFILE_CHANGE)
    # Of two levels, one gains what the other loses.
    place = int(np.argmax(is_clear * (gaps + 1e-6 * (new > old)))) if is_clear.any() else int(np.argmax(old))
    shown = (f"{levels[place]} ({each[place]:.0%})" for each in (old, new))
    direction = int(np.sign(new[place] - old[place])) * bool(is_clear[place])
    return Shift(before.column, next(shown), next(shown), direction, float(gaps[place]))


class Flow(NamedTuple):
    """How many went from one segment to another. None stands for absence from that table, and -1 for no segment."""

    earlier: int | None
    now: int | None
    size: int


class Moves(NamedTuple):
    """Between earlier labels and the new ones. It holds no id but the column's name."""

    id: str
    flows: list[Flow]
    """The largest first."""

    @classmethod
    def between(cls, id: str, earlier: pl.DataFrame, now: pl.DataFrame) -> "Moves":
        """Each frame has a `key` and a `cluster` for each id."""
        both = earlier.join(now, on="key", how="full").group_by("cluster", "cluster_right").len()
        ordered = both.sort("len", "cluster", "cluster_right", descending=[True, False, False])
        return cls(id, list(map(Flow._make, ordered.iter_rows())))

    @property
    def moved(self) -> list[Flow]:
        return [each for each in self.flows if None not in each and each.earlier != each.now]

    @property
    def n_moved(self) -> int:
        return sum(each.size for each in self.moved)

    @property
    def n_in_both(self) -> int:
        return sum(each.size for each in self.flows if None not in each)

    @property
    def n_new(self) -> int:
        return sum(each.size for each in self.flows if each.earlier is None)

    @property
    def n_gone(self) -> int:
        return sum(each.size for each in self.flows if each.now is None)

    @property
    def sentence(self) -> str:
        return (
            f"Of the {self.n_in_both:,} in both tables, {self.n_moved:,} ({self.n_moved / self.n_in_both:.0%}) changed "
            f"segment. New: {self.n_new:,}. Gone: {self.n_gone:,}."
        )
