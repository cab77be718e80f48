"""What each column is like within a segment, in the column's own units."""

from typing import NamedTuple

import numpy as np

from covey.tables.columns.aggregates import MIN_ROWS_TO_DESCRIBE, smooth_quantiles
from covey.tables.columns.preparation import Preparation
from covey.tables.encoders import CategoryEncoder, NumberEncoder
from covey.tables.encoders.category import OTHER
from covey.tables.encoders.number import Grade
from covey.tables.names import show_column


class Profile(NamedTuple):
    """One column within one segment, beside the whole table."""

    column: str
    kind: str
    """"number", "date" (values are days since 1970), "duration" (seconds) or "category"."""
    shown: str
    """The median, or the level that stands out and its share, ready to print."""
    shown_overall: str
    contrast: float
    """From -1, every row lower than all others, to 1. For a category, the level's share less its share elsewhere."""
    trait: str
    """What sets the segment apart, such as "high spend" or "plan: basic"."""
    strength: float
    """How well the trait tells the segment from the rest, from 0 to 1."""
    quartiles: tuple[float, ...] = ()
    """Of a number or date: the lower quartile, the median and the upper quartile."""
    overall_quartiles: tuple[float, ...] = ()
    levels: tuple[str, ...] = ()
    """Of a category: its levels, with their `shares` in the segment and `overall_shares` in the table."""
    shares: tuple[float, ...] = ()
    overall_shares: tuple[float, ...] = ()


def profile_segments(
    preparation: Preparation, values: np.ndarray, labels: np.ndarray, numbers: list[int]
) -> list[list[Profile]]:
    """For each of the segments `numbers`, a profile of every number, date and category."""
    by_column = [
        _number_profiles(encoder, column, labels, numbers)
        if isinstance(encoder, NumberEncoder)
        else _level_profiles(encoder, column, labels, numbers)
        for encoder, column in zip(preparation.encoders, values.T, strict=True)
    ]
    return [[profiles[place] for profiles in by_column] for place in range(len(numbers))]


def _quartiles(ordered: np.ndarray, encoder: NumberEncoder, is_whole: bool) -> tuple[float, ...]:
    """Smoothed and rounded, so that none is a row's own value."""
    if len(ordered) < MIN_ROWS_TO_DESCRIBE:
        return (np.nan,) * 3
    quartiles = smooth_quantiles(ordered, [0.25, 0.5, 0.75])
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
    is_whole = bool((values == values.round()).all())
    overall = _quartiles(values, encoder, is_whole)
    profiles = []
    for number in numbers:
        is_inside = labels == number
        inside = values[is_inside]
        n_outside = np.count_nonzero(~is_inside)
        quartiles = _quartiles(inside, encoder, is_whole)
        contrast = strength = 0.0
        trait = ""
        if len(inside) >= MIN_ROWS_TO_DESCRIBE and n_outside:
            contrast = float(2 * (ranks[is_inside].mean() - 0.5) * len(values) / n_outside)
            low, high = inside[len(inside) // 10], inside[-1 - len(inside) // 10]
            is_near = (values >= low) & (values <= high)
            # A segment can also stand out by keeping to the middle, though that makes a weaker name.
            focus = 0.6 * float(is_near[is_inside].mean() - is_near[~is_inside].mean())
            strength = max(abs(contrast), focus)
            grade: Grade = "medium" if focus > abs(contrast) else "high" if contrast > 0 else "low"
            trait = encoder.trait("no" if low == high == values[0] == 0 else grade)
        shown, shown_overall = (encoder.show(each[1]) for each in (quartiles, overall))
        profiles.append(
            Profile(encoder.name, encoder.kind, shown, shown_overall, contrast, trait, strength, quartiles, overall)
        )
    return profiles


def _level_profiles(
    encoder: CategoryEncoder, codes: np.ndarray, labels: np.ndarray, numbers: list[int]
) -> list[Profile]:
    labels = labels[~np.isnan(codes)]
    codes = codes[~np.isnan(codes)].astype(np.intp)
    totals = np.bincount(codes, minlength=max(len(encoder.labels), 1))
    names = (*encoder.labels, OTHER)[: len(totals)]
    words = show_column(encoder.name)
    overall = totals / max(len(codes), 1)
    profiles = []
    for number in numbers:
        counts = np.bincount(codes[labels == number], minlength=len(totals))
        counts *= counts.sum() >= MIN_ROWS_TO_DESCRIBE
        shares = counts / max(counts.sum(), 1)
        lifts = shares - (totals - counts) / max(len(codes) - counts.sum(), 1)
        lifts *= 0 < counts.sum() < len(codes)
        # A level names a segment only if most of the segment has it.
        top = int(np.argmax(shares))
        strength = max(float(lifts[top]), 0.0) if shares[top] > 0.5 and top < len(encoder.labels) else 0.0
        trait = f"{words}: {names[top]}"
        shown, shown_overall = (f"{names[top]} ({each[top]:.0%})" for each in (shares, overall))
        shown = shown if counts.any() else "missing"
        profile = Profile(encoder.name, "category", shown, shown_overall, float(lifts[top]), trait, strength)
        profiles.append(
            profile._replace(levels=names, shares=tuple(shares.tolist()), overall_shares=tuple(overall.tolist()))
        )
    return profiles
