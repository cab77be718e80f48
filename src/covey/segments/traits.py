"""What can truly be said of most of a segment's rows, one column at a time, and how to say it.

A row with a missing cell has no trait but that, so an estimate never names a segment.
"""

from typing import NamedTuple

import numpy as np

from covey.segments.bins import Bins, middles, sides
from covey.segments.grades import MEDIUM, number_words, takes_grades
from covey.segments.titles import level_titles, lists_levels
from covey.tables.encoders import NumberEncoder

MOST = 0.6
"""The least share of a segment's rows that have each of its traits."""
MIN_STRENGTH = 0.15
MAX_CANDIDATES = 16
GRADE_SHARES = (0.21, 0.42, 1.0)
"""The greatest share of all rows that can be very high, high and higher."""
_DISCOUNTS = {"medium": 0.65, "range": 0.85, "two levels": 0.75, "hidden level": 0.5, "blank": 0.4}
"""These make weaker names than one end of a scale, or one level, does."""


class Trait(NamedTuple):
    text: str
    """Such as "very high spend" or "plan: basic"."""
    column: str
    strength: float
    """The share of the segment that has it, less that of the other rows. A column that counts less weakens it."""
    holds: np.ndarray
    """Whether each row has it."""
    values: str = ""
    """Those that it stands for, such as "at least 2,400", unless the text gives them."""
    is_gap: bool = False
    """Whether it only says that the cell is missing."""


class _Best(NamedTuple):
    """For each segment, the set of a column's bins that best tells it from the rest."""

    strengths: np.ndarray
    chosen: np.ndarray
    """A line for each segment. The last place is for a missing cell."""
    grades: np.ndarray


def find_traits(columns: list[Bins], groups: np.ndarray, n_groups: int) -> list[list[Trait]]:
    """For each group, its strongest traits, with one at most from a column. Rows in no group have `n_groups`."""
    if not columns:
        return [[] for _ in range(n_groups)]
    found = [_best_bins(bins, groups, n_groups) for bins in columns]
    weights = np.array([bins.weight for bins in columns])
    strengths = np.array([best.strengths for best in found]).T
    strengths *= (strengths >= MIN_STRENGTH) * np.sqrt(np.minimum(2 * weights / weights.max(), 1))
    traits = []
    for group, own in enumerate(strengths):
        places = np.argsort(-own, kind="stable")[: min(MAX_CANDIDATES, np.count_nonzero(own))]
        picks = [
            (columns[place], found[place].chosen[group], found[place].grades[group], own[place]) for place in places
        ]
        traits.append([_trait(*pick) for pick in picks])
    return traits


def _best_bins(bins: Bins, groups: np.ndarray, n_groups: int) -> _Best:
    counts = np.bincount(groups * (bins.size + 1) + bins.codes, minlength=(n_groups + 1) * (bins.size + 1))
    counts = counts.reshape(n_groups + 1, -1).astype(float)
    totals = counts.sum(axis=0)
    inside = counts[:n_groups]
    outside = totals - inside
    # The segment's blanks count against a trait. Those of the other rows do not count for it.
    shares = inside / np.maximum(inside.sum(axis=1, keepdims=True), 1)
    elsewhere = outside[:, :-1] / np.maximum(outside[:, :-1].sum(axis=1, keepdims=True), 1)
    if bins.is_number:
        best = _best_stretch(bins, shares[:, :-1], elsewhere, totals[:-1] / max(totals[:-1].sum(), 1))
    else:
        best = _best_levels(bins, shares[:, :-1], elsewhere)
    strengths = best.strengths * outside[:, :-1].any(axis=1)
    blank = shares[:, -1] - outside[:, -1] / np.maximum(outside.sum(axis=1), 1)
    is_blank = (shares[:, -1] >= MOST) & outside.any(axis=1)
    return _Best(np.where(is_blank, _DISCOUNTS["blank"] * blank, strengths), np.c_[best.chosen, is_blank], best.grades)


def _best_levels(bins: Bins, shares: np.ndarray, elsewhere: np.ndarray) -> _Best:
    """The commonest level, or the two commonest."""
    ranks = np.argsort(np.argsort(-shares[:, :-1], axis=1, kind="stable"), axis=1)
    options = np.zeros((2, *shares.shape), bool)
    options[:, :, :-1] = ranks < 1, (ranks < 2) & (bins.size > 3)
    lifts = (options * (shares - elsewhere)).sum(axis=2) * ((options * shares).sum(axis=2) >= MOST)
    lifts[1] *= [_DISCOUNTS["two levels"] * (not bins.says_yes_or_no(each)) for each in options[1]]
    is_hidden = [key.startswith("X") for key in getattr(bins.encoder, "keys", ())]
    lifts *= np.where(options[:, :, :-1] @ np.array(is_hidden, bool), _DISCOUNTS["hidden level"], 1)
    return _Best(lifts.max(axis=0), options[lifts.argmax(axis=0), np.arange(len(shares))], np.zeros(len(shares), int))


def _best_stretch(bins: Bins, shares: np.ndarray, elsewhere: np.ndarray, overall: np.ndarray) -> _Best:
    """The side that stands out is graded by the smallest end of all rows that holds most of the segment."""
    if bins.size < 2:
        return _Best(np.zeros(len(shares)), np.zeros(shares.shape, bool), np.zeros(len(shares), int))
    is_graded = takes_grades(bins)
    options = np.vstack([sides(bins.size), middles(bins.size)])
    side = options[:, -1].astype(int) - options[:, 0]
    spans = options @ overall
    support = shares @ options.T
    rivals = elsewhere @ options.T
    lifts = (support - rivals) * (support >= MOST) * np.where(side, 1, _DISCOUNTS["medium" if is_graded else "range"])
    if is_graded:
        below = (np.cumsum(overall) - overall)[options.argmax(axis=1)]
        is_central = (np.minimum(below, 1 - below - spans) >= 0.1) & (below < 0.5) & (below + spans > 0.5)
        lifts *= np.where(side, rivals <= 0.5, is_central)
    best = lifts.argmax(axis=1)
    own_side = side[best]
    steps = np.zeros(len(shares), int)
    if bins.is_scale:  # A 4 out of 5 may be lower than most, but it is not low.
        spans = np.maximum(spans, options.mean(axis=1))
    for step, share in enumerate(reversed(GRADE_SHARES if is_graded else ()), 1):
        within = lifts * ((side == own_side[:, None]) & (spans <= share))
        is_reached = (within.max(axis=1) > 0) & (own_side != 0)
        best = np.where(is_reached, within.argmax(axis=1), best)
        steps[is_reached] = step
    return _Best(lifts.max(axis=1), options[best], MEDIUM + own_side * steps)


def _trait(bins: Bins, chosen: np.ndarray, grade: int, strength: float) -> Trait:
    encoder = bins.encoder
    title = bins.title
    if chosen[-1]:
        return Trait(f"{title}: missing", encoder.name, float(strength), bins.codes == bins.size, is_gap=True)
    chosen = chosen[:-1]
    if isinstance(encoder, NumberEncoder):
        text, values = number_words(bins, chosen, grade)
    else:
        levels = level_titles(encoder.labels)
        text = " or ".join(levels[code] for code in np.flatnonzero(chosen))
        text = text if lists_levels(title, levels) else f"{title}: {text}"
        values = ""
    return Trait(text, encoder.name, float(strength), bins.holds(chosen), values)
