"""Rows that a join or a resampling has repeated. Each would pass for a tight group of its own."""

import numpy as np

from covey.core.duplicates import numbered_rows

_MIN_DISTINCT = 30  # fewer may be the groups themselves
_MEASURED = 0.5  # a column with this share of distinct values makes no equal rows by chance


def spare_copies(X: np.ndarray) -> np.ndarray:
    """Which rows to pass over, so that the typical row stands once. One that is far commoner stays so."""
    numbers, firsts = numbered_rows(X)
    counts = np.bincount(numbers)
    if len(X) < 1.2 * len(firsts) or len(firsts) < _MIN_DISTINCT:
        return np.zeros(len(X), bool)
    if max(len(np.unique(column)) for column in X[firsts[:1000]].T) < _MEASURED * len(firsts[:1000]):
        return np.zeros(len(X), bool)
    order = np.argsort(numbers, kind="stable")
    ranks = np.empty(len(X), np.intp)
    ranks[order] = np.arange(len(X)) - (np.cumsum(counts) - counts)[numbers[order]]
    typical = np.quantile(counts, 0.9, method="lower")
    return ranks >= np.maximum(counts // typical, 1)[numbers]
