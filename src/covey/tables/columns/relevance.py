"""How much each column should count, judged before any clustering.

Groups show as dependence between columns, or as humps within one. A column with neither is noise.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

FALSE_LINK_RATE = 0.003
COPY_AGREEMENT = 0.9
COPY_CORRELATION = 0.995
VALLEY_SCORE = 4.0
MAX_CELLS = 4_000_000
BLOCK_CELLS = 2_000_000


class Relevance(NamedTuple):
    weight: float
    reason: str


class Judgement(NamedTuple):
    """Each has an entry for each column."""

    relevances: list[Relevance]
    shares: list[Relevance]
    """Equal weights, but for copies of a column, which share one."""
    blocks: np.ndarray
    """The number of its set of related columns."""


def judge_columns(names: list[str], scores: np.ndarray, is_number: np.ndarray) -> Judgement:
    """The columns of numbers come first."""
    width = len(names)
    n_numbers = int(is_number.sum())
    n_bins = int(np.clip(np.sqrt(len(scores) / 10), 2, np.clip(2000 // width, 2, 8)))
    codes = np.nan_to_num(scores[:, n_numbers:], nan=-1).astype(int)
    scores = scores[:, :n_numbers]
    bins = np.column_stack([*(quantile_bins(column, n_bins) for column in scores.T), codes])
    links = _Links(bins[: max(2000, MAX_CELLS // (n_bins * width))], width)
    strength = np.empty((width, width), np.float32)
    is_copy = np.empty((width, width), bool)
    for block in links.blocks():
        strength[block], agreement = links.of(block)
        is_copy[block] = agreement > COPY_AGREEMENT
    is_copy[:n_numbers] = is_copy[:, :n_numbers] = False
    # Bins hide a weak trend in a small table, which a correlation still shows.
    for block, trends in _trends(scores, width):
        own = strength[block, :n_numbers]
        strength[block, :n_numbers] = np.where(own > 0, own, trends)
        is_copy[block, :n_numbers] = trends > COPY_CORRELATION

    # Copies of a column always agree, which says nothing about groups. They share one column's weight.
    family = _components(is_copy)
    strength[family[:, None] == family] = 0
    strongest = strength.max(axis=1).astype(float)
    weights = np.sqrt(strongest / (strongest.max() or 1))
    reasons = [
        f"varies with {names[partner]}" if weight else "unrelated to every other column"
        for weight, partner in zip(weights, strength.argmax(axis=1), strict=True)
    ]
    for place in np.flatnonzero(weights[:n_numbers] < 0.7):
        if has_valley(scores[:, place]):
            weights[place] = 1
            reasons[place] = "its values fall into separate humps"
    if not weights.any():
        weights[: n_numbers or width] = 1
        reasons[: n_numbers or width] = ["no column is related to another"] * (n_numbers or width)
    n_copies = np.bincount(family)[family]
    shares = [Relevance(1.0, "")] * width
    for place in np.flatnonzero(n_copies > 1):
        twin = next(other for other in np.flatnonzero(family == family[place])[:2] if other != place)
        shares[place] = Relevance(
            int(n_copies[place]) ** -0.5, f"shares its weight with {names[twin]}, which says the same"
        )
        reasons[place] = shares[place].reason if weights[place] else reasons[place]
    relevances = [Relevance(*pair) for pair in zip((weights / np.sqrt(n_copies)).tolist(), reasons, strict=True)]
    return Judgement(relevances, shares, _components((strength > 0) | (family[:, None] == family)))


def _components(is_linked: np.ndarray) -> np.ndarray:
    """SciPy would first make a sparse copy of the graph, of twelve times its size."""
    numbers = np.full(len(is_linked), -1)
    n_found = 0
    for start in range(len(numbers)):
        frontier = np.array([start] if numbers[start] < 0 else [], np.intp)
        n_found += len(frontier)
        while len(frontier):
            numbers[frontier] = n_found - 1
            frontier = np.flatnonzero(is_linked[frontier].any(axis=0) & (numbers < 0))
    return numbers


def quantile_bins(values: np.ndarray, n_bins: int) -> np.ndarray:
    """Each value's bin among bins of near equal counts; -1 where missing."""
    present = values[~np.isnan(values)]
    edges = np.unique(np.quantile(present, np.arange(1, n_bins) / n_bins, method="lower")) if len(present) else present
    if len(edges) and edges[-1] == present.max():  # The top value is common, so it gets a bin of its own.
        edges[-1] = np.nextafter(edges[-1], -np.inf)
    return np.where(np.isnan(values), -1, np.searchsorted(edges, values))


class _Links:
    """Chi-squared tests of every pair of columns, from products of their bins' indicators."""

    def __init__(self, bins: np.ndarray, width: int) -> None:
        # The test is unsound where expected counts are small, so rare levels are pooled or dropped.
        least = min(np.sqrt(len(bins)), len(bins) / 10)
        indicators = []
        sizes = []
        for column in bins.T:
            counts = np.bincount(column[column >= 0], minlength=1)
            rare = np.append(counts < least, False)[column]
            levels = [column == level for level in np.flatnonzero(counts >= least)]
            levels += [rare] if rare.sum() >= least / 2 or not levels else []
            indicators += levels
            sizes.append(len(levels))
        self.marks = np.array(indicators, np.float32)
        self.sizes = np.array(sizes)
        self.starts = np.cumsum([0, *sizes])
        self.is_marked = np.add.reduceat(self.marks, self.starts[:-1], axis=0)
        self.limits = _limits((self.sizes.max() - 1) ** 2, width)

    def blocks(self) -> list[slice]:
        return _blocks(len(self.sizes), len(self.marks) * self.sizes.max())

    def of(self, block: slice) -> tuple[np.ndarray, np.ndarray]:
        """How strongly these columns depend on each, if significantly, and how near they are to copies."""
        sizes = self.sizes[block]
        marks = self.marks[self.starts[block.start] : self.starts[block.stop]]
        own_starts = self.starts[block] - self.starts[block.start]
        joint = marks @ self.marks.T
        own_margins = np.maximum(marks @ self.is_marked.T, 1)
        other_margins = np.maximum(self.is_marked[block] @ self.marks.T, 1)
        totals = self.is_marked[block] @ self.is_marked.T
        joint *= joint / np.repeat(own_margins, self.sizes, axis=1)
        by_column = np.add.reduceat(joint, own_starts, axis=0) / other_margins
        phi = np.add.reduceat(by_column, self.starts[:-1], axis=1).astype(float) - 1
        freedom = np.outer(sizes - 1, self.sizes - 1)
        is_linked = totals * phi > self.limits[freedom]
        strength = np.sqrt(np.maximum(phi - freedom / np.maximum(totals, 1), 0)) * is_linked
        return strength, is_linked * phi / np.maximum(np.maximum.outer(sizes, self.sizes) - 1, 1)


def _blocks(n_columns: int, cells_for_each: int) -> list[slice]:
    step = max(BLOCK_CELLS // max(cells_for_each, 1), 1)
    return [slice(start, min(start + step, n_columns)) for start in range(0, n_columns, step)]


def _trends(scores: np.ndarray, width: int) -> Iterator[tuple[slice, np.ndarray]]:
    """For a block of the numbers at a time, the size of their correlation with each number, where it is significant."""
    present = (~np.isnan(scores)).astype(np.float32)
    filled = np.nan_to_num(scores)
    filled = (filled - present * filled.sum(axis=0) / np.maximum(present.sum(axis=0), 1)).astype(np.float32)
    squares = filled * filled
    for block in _blocks(scores.shape[1], scores.shape[1]):
        sizes = (squares[:, block].T @ present) * (present[:, block].T @ squares)
        shared = np.minimum((filled[:, block].T @ filled) ** 2 / np.maximum(sizes, 1e-12), 1)
        is_significant = shared * (present[:, block].T @ present - 1) > _limits(1, width)[1]
        yield block, np.sqrt(shared) * is_significant


def _limits(max_freedom: int, width: int) -> np.ndarray:
    """The chi-squared from which a pair of columns is related, by degrees of freedom."""
    return np.r_[np.inf, chdtri(np.arange(1, max_freedom + 1), FALSE_LINK_RATE / max(width * (width - 1) / 2, 1))]


def has_valley(scores: np.ndarray, least_score: float = VALLEY_SCORE) -> bool:
    """Whether a stretch half a unit long is emptier than one on each side, by this many standard errors."""
    values, counts = np.unique(scores[~np.isnan(scores)], return_counts=True)
    if len(values) <= 12:
        return False
    # A pile of zeros or of a default value is not a hump, and the gaps between whole numbers are not valleys.
    kept = counts < 0.1 * counts.sum()
    edges = np.r_[values[0], (values[1:] + values[:-1]) / 2, values[-1]]
    below = np.interp(np.arange(values[0], values[-1] + 0.1, 0.1), edges, np.r_[0, np.cumsum(counts * kept)])
    windows = below[5:] - below[:-5]
    peaks = np.minimum(np.maximum.accumulate(windows), np.maximum.accumulate(windows[::-1])[::-1])
    is_deep = (windows < 0.6 * peaks) & (peaks > 0.03 * counts.sum())
    return bool(np.any(is_deep & (peaks - windows > least_score * np.sqrt(peaks + windows))))
