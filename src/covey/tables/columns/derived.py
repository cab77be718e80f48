"""Columns that follow from others, such as an age band or a total. They add nothing, and are no evidence of groups."""

import numpy as np

from covey.tables.names import listed

MAX_COLUMNS = 400
"""Wider tables are measurements, not a spreadsheet with formulas."""
_CELLS = 20_000_000
_MAX_ROWS = 2000
_MIN_ROWS = 6  # outside a column's commonest value, so that chance does not line them up
_SLIPS = 0.02  # the share of those that may break the rule, as typing and rounding do
_UNEXPLAINED = 3e-5  # of a sum's variance, by rounding
_CONVERTED = 1e-10  # the same for other units. A far outlier alone can bring two columns within the last
_MAX_TERMS = 12
_BETWEEN_ROUNDS = 0.75  # the share of the time in which there is no row


def find_derived(names: list[str], values: np.ndarray, is_number: np.ndarray, lefts: np.ndarray) -> dict[int, str]:
    """The places of the derived columns, each with the words for its source. The rows are in a random order.

    `lefts` says how far from the left each stands in the table. Of a number in two units, the first is the source.
    """
    if not 1 < len(names) <= MAX_COLUMNS:
        return {}
    values = values[: min(_CELLS // len(names) ** 2, _MAX_ROWS)]
    counts = [np.unique(column[~np.isnan(column)], return_counts=True)[1] for column in values.T]
    n_distinct = np.array([len(each) for each in counts])
    n_uncommon = np.array([each.sum() - each.max(initial=0) for each in counts])
    derived: dict[int, str] = {}
    for source in np.argsort(-n_distinct, kind="stable").tolist():
        if source not in derived:
            follows = _are_functions(values, source, is_number, n_distinct, n_uncommon) & (
                n_distinct < n_distinct[source]
            )
            is_alike = is_number[source] & is_number & (n_distinct == n_distinct[source])
            follows |= _are_conversions(values, source, is_alike & (lefts > lefts[source]))
            derived = dict.fromkeys(np.flatnonzero(follows).tolist(), names[source]) | derived
    for transform in np.asarray, np.log:
        usable = [place for place in np.flatnonzero(is_number & (n_distinct > 2)).tolist() if place not in derived]
        with np.errstate(all="ignore"):
            sums = _sums(transform(values[:, usable]), n_distinct[usable])
        for total, terms in sums.items():
            derived[usable[total]] = listed([names[usable[term]] for term in terms], "and")
    return derived


def marks_rounds(days: np.ndarray, n_rounds: int) -> bool:
    """Whether dates fall into this many short bursts, as the waves of a survey and the seasons of a study do."""
    gaps = np.sort(np.diff(np.unique(days[~np.isnan(days)])))
    return bool(1 < n_rounds < len(gaps) and gaps[1 - n_rounds :].sum() > _BETWEEN_ROUNDS * gaps.sum())


def _are_conversions(values: np.ndarray, source: int, may_be: np.ndarray) -> np.ndarray:
    """Which of these columns are this number in other units."""
    is_known = ~np.isnan(values[:, source])
    found = np.zeros(len(may_be), bool)
    if may_be.any() and len(np.unique(own := values[is_known, source])) >= _MIN_ROWS:
        others = values[:, may_be]
        known = others[is_known] - others[is_known].mean(axis=0)
        own = own - own.mean()
        with np.errstate(all="ignore"):
            shared = np.einsum("i,ij->j", own, known) ** 2 / np.square(own).sum() / np.square(known).sum(axis=0)
        found[may_be] = (shared > 1 - _CONVERTED) & np.isnan(others[~is_known]).all(axis=0)
    return found


def _are_functions(
    values: np.ndarray, source: int, is_number: np.ndarray, n_distinct: np.ndarray, n_uncommon: np.ndarray
) -> np.ndarray:
    """Which columns have one value for each level of this one or, if it is a number, for each stretch of it."""
    own = values[:, source]
    rows = values[np.argsort(own, kind="stable")[: np.count_nonzero(~np.isnan(own))]]
    steps = np.diff(rows, axis=0)
    is_tie = steps[:, source] == 0
    n_rises = (steps > 0).sum(axis=0)
    n_falls = (steps < 0).sum(axis=0)
    n_slips = (np.abs(steps[is_tie]) > 0).sum(axis=0)
    n_compared = (~np.isnan(steps if is_number[source] else steps[is_tie])).sum(axis=0)
    if is_number[source]:
        n_slips += np.where(is_number, np.minimum(n_rises, n_falls), np.maximum(n_rises + n_falls - n_distinct + 1, 0))
    evidence = n_uncommon * n_compared / len(values)
    return (evidence >= _MIN_ROWS) & (n_slips <= _SLIPS * evidence) & (n_compared > len(values) / 2)


def _sums(values: np.ndarray, n_distinct: np.ndarray) -> dict[int, list[int]]:
    """The columns that are a weighted sum of a few others, with those others.

    Any member of such a set follows from the rest. A formula's result has the most distinct values, or is the total.
    """
    kept = np.flatnonzero(np.isfinite(values).mean(axis=0) > 0.8)
    rows = values[:, kept][np.isfinite(values[:, kept]).all(axis=1)]
    if len(kept) < 3 or len(rows) < 2 * len(kept) + _MIN_ROWS:
        return {}
    rows = rows / np.abs(rows).max(axis=0).clip(1e-300)
    is_varied = rows.std(axis=0) > 1e-9
    kept = kept[is_varied]
    rows = rows[:, is_varied]
    correlations = np.atleast_2d(np.corrcoef(rows.T))
    sums: dict[int, list[int]] = {}
    free: list[int] = []
    for new in np.argsort(n_distinct[kept], kind="stable").tolist():
        factors = np.linalg.solve(correlations[np.ix_(free, free)], correlations[free, new])
        if 1 - factors @ correlations[free, new] > _UNEXPLAINED:
            free.append(new)
            continue
        members = np.array([*free, new])[np.abs(np.append(factors, -1)) > 0.01]
        is_positive = np.append(factors, -1)[np.abs(np.append(factors, -1)) > 0.01] > 0
        # Shares that add up to a whole are all measured, and copies are dealt with elsewhere.
        if not 3 <= len(members) <= _MAX_TERMS or not is_positive.any():
            continue
        is_alone = np.where(is_positive, is_positive.sum(), np.sum(~is_positive)) == 1
        total = int(members[np.argmax(n_distinct[kept[members]] + 0.5 * is_alone)])
        sums[int(kept[total])] = kept[members[members != total]].tolist()
        free = [each for each in (*free, new) if each != total]
    return sums
