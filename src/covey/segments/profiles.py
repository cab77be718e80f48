"""What each column is like within a segment, in the column's own units."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from covey.segments.titles import level_titles
from covey.tables.columns.aggregates import MIN_ROWS_TO_DESCRIBE, smooth_quantiles
from covey.tables.columns.preparation import Preparation
from covey.tables.encoders import CategoryEncoder, NumberEncoder
from covey.tables.encoders.category import OTHER

MOSTLY_MISSING = "mostly missing"


class Profile(NamedTuple):
    """One column within one segment, beside the whole table."""

    column: str
    kind: str
    """"number", "date" (values are days since 1970), "duration" (seconds) or "category"."""
    shown: str
    """The median, the commonest level and its share, or the share of "yes", ready to print."""
    shown_overall: str
    contrast: float
    """From -1, every row lower than all others, to 1. For a category, the level's share less its share elsewhere."""
    trait: str = ""
    """The segment's trait in this column, if it has one, such as "high spend" or "plan: basic"."""
    strength: float = 0.0
    """How well the trait tells the segment from the rest, from 0 to 1."""
    quartiles: tuple[float, ...] = ()
    """Of a number or date: the lower quartile, the median and the upper quartile."""
    overall_quartiles: tuple[float, ...] = ()
    levels: tuple[str, ...] = ()
    """Of a category: its levels, with their `shares` in the segment and `overall_shares` in the table."""
    shares: tuple[float, ...] = ()
    overall_shares: tuple[float, ...] = ()
    missing_share: float = 0.0
    """Of the segment's rows. The other figures are of the rest."""


def profile_segments(
    preparation: Preparation, values: np.ndarray, labels: np.ndarray, numbers: list[int]
) -> list[list[Profile]]:
    """For each of the segments `numbers`, a profile of every number, date and category."""
    groups = as_groups(labels, numbers)
    sizes = np.bincount(groups, minlength=len(numbers) + 1)[:-1]
    by_column = []
    for encoder, column in zip(preparation.encoders, values.T, strict=True):
        gaps = np.bincount(groups[np.isnan(column)], minlength=len(numbers) + 1)[:-1] / np.maximum(sizes, 1)
        if isinstance(encoder, NumberEncoder):
            profiles = _number_profiles(encoder, column, labels, numbers)
        else:
            profiles = _level_profiles(encoder, column, labels, numbers)
        by_column.append([_with_gaps(*each) for each in zip(profiles, gaps.tolist(), strict=True)])
    return [[profiles[place] for profiles in by_column] for place in range(len(numbers))]


def as_groups(labels: np.ndarray, numbers: list[int]) -> np.ndarray:
    """Each label's place among the `numbers`. Any other label, and noise, gets the place after the last."""
    places = np.full(max(labels.max(initial=0), *numbers, 0) + 2, len(numbers))
    places[numbers] = np.arange(len(numbers))
    return places[labels]


def _with_gaps(profile: Profile, share: float) -> Profile:
    """The few who answered do not speak for a segment."""
    if share > 0.5 and profile.shown != "missing":
        profile = profile._replace(shown=MOSTLY_MISSING, contrast=0.0)
    return profile._replace(missing_share=share)


def quartiles_of(ordered: np.ndarray, encoder: NumberEncoder) -> tuple[float, ...]:
    """Smoothed and rounded, so that none is a row's own value."""
    if len(ordered) < MIN_ROWS_TO_DESCRIBE:
        return (np.nan,) * 3
    quartiles = smooth_quantiles(ordered, [0.25, 0.5, 0.75])
    is_whole = (ordered == ordered.round()).all()
    spread = encoder.usual[2] - encoder.usual[0]
    return tuple(encoder.round(each, spread) for each in (quartiles.round() if is_whole else quartiles).tolist())


def _number_profiles(
    encoder: NumberEncoder, values: np.ndarray, labels: np.ndarray, numbers: list[int]
) -> list[Profile]:
    order = np.argsort(values)
    order = order[np.isfinite(values[order])]
    values = values[order]
    labels = labels[order]
    _, starts, counts = np.unique(values, return_index=True, return_counts=True)
    ranks = np.repeat(starts + counts / 2, counts) / max(len(values), 1)
    overall = quartiles_of(values, encoder)
    profiles = []
    for number in numbers:
        is_inside = labels == number
        inside = values[is_inside]
        n_outside = np.count_nonzero(~is_inside)
        quartiles = quartiles_of(inside, encoder)
        contrast = 0.0
        if len(inside) >= MIN_ROWS_TO_DESCRIBE and n_outside:
            contrast = float(2 * (ranks[is_inside].mean() - 0.5) * len(values) / n_outside)
        shown, shown_overall = (encoder.show(each[1]) for each in (quartiles, overall))
        profile = Profile(encoder.name, encoder.kind, shown, shown_overall, contrast)
        profiles.append(profile._replace(quartiles=quartiles, overall_quartiles=overall))
    return profiles


def _level_profiles(
    encoder: CategoryEncoder, codes: np.ndarray, labels: np.ndarray, numbers: list[int]
) -> list[Profile]:
    labels = labels[~np.isnan(codes)]
    codes = codes[~np.isnan(codes)].astype(np.intp)
    totals = np.bincount(codes, minlength=max(len(encoder.labels), 1))
    names = (*encoder.labels, OTHER)[: len(totals)]
    overall = totals / max(len(codes), 1)
    profiles = []
    for number in numbers:
        counts = np.bincount(codes[labels == number], minlength=len(totals))
        counts *= counts.sum() >= MIN_ROWS_TO_DESCRIBE
        shares = counts / max(counts.sum(), 1)
        lifts = shares - (totals - counts) / max(len(codes) - counts.sum(), 1)
        lifts *= 0 < counts.sum() < len(codes)
        top = level_shown(names, shares)
        shown, shown_overall = (show_level(names, each, top) for each in (shares, overall))
        shown = shown if counts.any() else "missing"
        profile = Profile(encoder.name, "category", shown, shown_overall, float(lifts[top]))
        profiles.append(
            profile._replace(levels=names, shares=tuple(shares.tolist()), overall_shares=tuple(overall.tolist()))
        )
    return profiles


def yes_among(levels: Sequence[str]) -> int | None:
    """The place of "yes", if the other levels are "no" and ways to say it, such as "No internet service"."""
    words = [level.lower() for level in levels]
    are_answers = all(word in ("yes", OTHER) or re.match(r"not?\b", word) for word in words)
    return words.index("yes") if are_answers and {"yes", "no"} <= set(words) else None


def level_shown(levels: Sequence[str], shares: Sequence[float] | np.ndarray) -> int:
    """The level that stands for a category: yes, or else the commonest."""
    return int(np.argmax(shares)) if (yes := yes_among(levels)) is None else yes


def show_level(levels: Sequence[str], shares: Sequence[float] | np.ndarray, place: int) -> str:
    share = show_share(shares[place])
    return f"{level_titles(levels)[place]} ({share})" if yes_among(levels) is None else f"{share} yes"


def show_share(share: float) -> str:
    """Never 0% for some, nor 100% for most."""
    return "<1%" if 0 < share <= 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"
