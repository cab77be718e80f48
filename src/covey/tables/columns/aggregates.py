"""Figures that describe several rows and give away none, for the files that get sent round."""

import math
from collections.abc import Sequence

import numpy as np

GROUP_ROWS = 5
"""A stored point, a dot in a picture and a quantile each stand for this many rows."""
MIN_ROWS_TO_DESCRIBE = 3
"""Nothing is quoted about a segment, a level or a term that has fewer."""
MAX_DIGITS = 6


def smooth_quantiles(ordered: np.ndarray, shares: Sequence[float] | np.ndarray) -> np.ndarray:
    """Quantiles that are no one row's value: each is shared by several, or is the mean of those nearest in rank."""
    size = min(GROUP_ROWS, len(ordered))
    ranks = (len(ordered) - 1) * np.asarray(shares)
    exact = ordered[np.round(ranks).astype(int)]
    n_equal = np.searchsorted(ordered, exact, "right") - np.searchsorted(ordered, exact, "left")
    starts = np.clip(np.round(ranks - (size - 1) / 2).astype(int), 0, len(ordered) - size)
    means = (ordered[starts[:, None] + np.arange(size)] / size).sum(axis=1)
    return np.where(n_equal >= size, exact, means)


def round_figure(value: float, spread: float) -> float:
    """Three significant digits, and more only where the column's values differ in no earlier one, as years do."""
    if value == 0 or not math.isfinite(value):
        return value
    extra = math.floor(math.log10(abs(value))) - math.floor(math.log10(spread)) - 1 if 0 < spread < math.inf else 3
    return float(f"{value:.{min(3 + max(extra, 0), MAX_DIGITS)}g}")


def safe_mean(members: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The mean of some of the `points`. If they are too few, it is rounded to half the spread of all."""
    mean = members.mean(axis=0)
    if len(members) >= GROUP_ROWS:
        return mean
    step = np.sqrt(points.var(axis=0).mean()) / 2
    return np.round(mean / step) * step if step > 0 else mean


def group_means(points: np.ndarray, size: int = GROUP_ROWS) -> np.ndarray:
    """The means of groups of neighbours, each of at least `size` points (microaggregation). None for fewer."""
    means = []
    groups = [points] if len(points) >= size else []
    while groups:
        group = groups.pop()
        if len(group) < 2 * size:
            means.append(group.mean(axis=0))
            continue
        order = np.argsort(group[:, group.var(axis=0).argmax()], kind="stable")
        middle = len(group) // size // 2 * size
        groups += [group[order[:middle]], group[order[middle:]]]
    return np.reshape(means, (len(means), points.shape[1]))
