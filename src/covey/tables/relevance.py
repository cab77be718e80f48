"""How much each column should count, judged before any clustering.

Groups show as dependence between columns, or as humps within one. A column with neither is noise.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtri

FALSE_LINK_RATE = 0.003
COPY_AGREEMENT, COPY_CORRELATION = 0.9, 0.995
VALLEY_SCORE = 4.0
MAX_CELLS = 4_000_000


class Relevance(NamedTuple):
    weight: float
    reason: str


def judge_columns(names: list[str], scores: np.ndarray, codes: np.ndarray) -> tuple[list[Relevance], np.ndarray]:
    """A weight for each number, then each category, and a number for each set of related columns.

    Missing scores are NaN and missing codes negative.
    """
    n_numbers, width = scores.shape[1], len(names)
    n_bins = int(np.clip(np.sqrt(len(scores) / 10), 2, np.clip(2000 // width, 2, 8)))
    bins = np.column_stack([*(quantile_bins(column, n_bins) for column in scores.T), *codes.T])
    strength, agreement = _links(bins[: max(2000, MAX_CELLS // (n_bins * width))])
    agreement[:n_numbers], agreement[:, :n_numbers] = 0, 0
    # Bins hide a weak trend in a small table, which a correlation still shows.
    trends, numbers = _trends(scores, width), np.s_[:n_numbers, :n_numbers]
    strength[numbers] = np.where(strength[numbers] > 0, strength[numbers], trends)
    agreement[numbers] = trends > COPY_CORRELATION

    # Copies of a column always agree, which says nothing about groups. They share one column's weight.
    family = _components(agreement > COPY_AGREEMENT)
    strength[family[:, None] == family] = 0
    strongest = strength.max(axis=1)
    weights = np.sqrt(strongest / (strongest.max() or 1))
    reasons = [
        f"varies with {names[partner]}" if weight else "unrelated to every other column"
        for weight, partner in zip(weights, strength.argmax(axis=1), strict=True)
    ]
    for place in np.flatnonzero(weights[:n_numbers] < 0.7):
        if has_valley(scores[:, place]):
            weights[place], reasons[place] = 1, "its values fall into separate humps"
    if not weights.any():
        weights[: n_numbers or width] = 1
        reasons[: n_numbers or width] = ["no column is related to another"] * (n_numbers or width)
    n_copies = np.bincount(family)[family]
    for place in np.flatnonzero((n_copies > 1) & (weights > 0)):
        twin = next(other for other in np.flatnonzero(family == family[place]) if other != place)
        reasons[place] = f"shares its weight with {names[twin]}, which says the same"
    verdicts = [Relevance(*pair) for pair in zip((weights / np.sqrt(n_copies)).tolist(), reasons, strict=True)]
    return verdicts, _components((strength > 0) | (family[:, None] == family))


def _components(is_linked: np.ndarray) -> np.ndarray:
    return connected_components(csr_array(is_linked))[1]  # SciPy takes a dense graph through slow masked arrays.


def quantile_bins(values: np.ndarray, n_bins: int) -> np.ndarray:
    """Each value's bin among bins of near equal counts; -1 where missing."""
    present = values[~np.isnan(values)]
    edges = np.unique(np.quantile(present, np.arange(1, n_bins) / n_bins, method="lower")) if len(present) else present
    if len(edges) and edges[-1] == present.max():  # The top value is common, so it gets a bin of its own.
        edges[-1] = np.nextafter(edges[-1], -np.inf)
    return np.where(np.isnan(values), -1, np.searchsorted(edges, values))


def _links(bins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of columns, the strength of their dependence if it is significant, and how near they are to copies.

    All the pairs' chi-squared tests come from one product of indicators.
    """
    n, width = bins.shape
    indicators, sizes = [], []
    for column in bins.T:
        counts = np.bincount(column[column >= 0], minlength=1)
        # The test is unsound where expected counts are small, so rare levels are pooled or dropped.
        least = min(np.sqrt(n), n / 10)
        rare = np.isin(column, np.flatnonzero(counts < least))
        levels = [column == level for level in np.flatnonzero(counts >= least)]
        levels += [rare] if rare.sum() >= least / 2 or not levels else []
        indicators += levels
        sizes.append(len(levels))
    starts, owner = np.cumsum([0, *sizes[:-1]]), np.repeat(np.arange(width), sizes)
    marks = np.array(indicators, np.float32)
    joint = marks @ marks.T
    margins = np.add.reduceat(joint, starts, axis=1)
    totals = np.add.reduceat(margins, starts, axis=0).astype(float)
    spread = np.maximum(margins, 1)[:, owner]
    joint *= joint / (spread * spread.T)
    phi = np.add.reduceat(np.add.reduceat(joint, starts, axis=0), starts, axis=1).astype(float) - 1
    freedom = np.outer(np.subtract(sizes, 1), np.subtract(sizes, 1))
    is_linked = (freedom > 0) & _is_significant(np.maximum(totals * phi, 0), np.maximum(freedom, 1), width)
    strength = np.sqrt(np.maximum(phi - freedom / np.maximum(totals, 1), 0)) * is_linked
    return strength, is_linked * phi / np.maximum(np.maximum.outer(sizes, sizes) - 1, 1)


def _trends(scores: np.ndarray, width: int) -> np.ndarray:
    """The size of each pair of numbers' correlation, where it is significant."""
    present = (~np.isnan(scores)).astype(float)
    filled = np.nan_to_num(scores)
    filled -= present * filled.sum(axis=0) / np.maximum(present.sum(axis=0), 1)
    squares = (filled * filled).T @ present
    shared = np.minimum((filled.T @ filled) ** 2 / np.maximum(squares * squares.T, 1e-12), 1)
    return np.sqrt(shared) * _is_significant(shared * np.maximum(present.T @ present - 1, 0), 1, width)


def _is_significant(chi_squared: np.ndarray, freedom: np.ndarray | int, width: int) -> np.ndarray:
    limits = chdtri(np.arange(np.max(freedom, initial=1) + 1), FALSE_LINK_RATE / max(width * (width - 1) / 2, 1))
    return chi_squared > limits[freedom]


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
