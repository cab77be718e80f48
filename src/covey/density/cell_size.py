"""Choosing the size of a grid's cells from the data."""

import itertools

import numpy as np

from covey.density.cells import join_dense, occupied

DENSE_SHARE = 0.3  # of the weight in a typical row's cell
_FEWEST_CELLS = 10  # along the longest axis
_STEADY_COUNTS = 3000  # rows; with fewer, chance decides whether a cell is dense, so several sizes are compared
_RUNGS = 1.12 ** np.arange(-2, 8)
_SIZEABLE = 0.03  # of the rows


def typical(totals: np.ndarray) -> float:
    """The total of the cell that holds the median row."""
    ordered = np.sort(totals)
    running = ordered.cumsum()
    return float(ordered[running.searchsorted(running[-1] / 2)])


def choose_cell_size(offsets: np.ndarray, n_threads: int) -> float:
    """For distinct rows."""
    size = _size_by_crowding(offsets, n_threads)
    if len(offsets) > _STEADY_COUNTS:
        return size
    clusterings = {rung: labels for rung in _RUNGS if (labels := _rough_labels(offsets, size * rung)) is not None}
    support = dict.fromkeys(clusterings, 0.0)
    for one, other in itertools.combinations(clusterings, 2):
        agreement = _adjusted_rand_index(clusterings[one], clusterings[other]) ** 4
        support[one] += agreement
        support[other] += agreement
    return float(size * max(support, key=support.__getitem__)) if len(support) > 1 else size


def _size_by_crowding(offsets: np.ndarray, n_threads: int) -> float:
    """Shrink the cells until a typical row shares its cell with few others; more rows allow steadier counts."""
    n, d = offsets.shape
    wanted, size = max(3.0, 0.4 * n**0.4), float(max(np.ptp(column) for column in offsets.T)) / _FEWEST_CELLS
    for _ in range(200):
        crowd = typical(np.bincount(occupied(offsets, size or 1.0, n_threads)[1]))
        if crowd <= 1.2 * wanted:
            break
        size *= (wanted / crowd) ** (1 / d)
    return size or 1.0


def _rough_labels(offsets: np.ndarray, cell_size: float) -> np.ndarray | None:
    """The rows' clusters from 1 on, and 0 for noise. None unless two are sizeable."""
    places, numbers = occupied(offsets, cell_size, 1)
    totals = np.bincount(numbers)
    labels = 1 + join_dense(places, totals >= max(2, DENSE_SHARE * typical(totals)), 1)[0]
    is_sizeable = np.bincount(labels, totals)[1:] >= max(3, _SIZEABLE * len(offsets))
    return labels[numbers] if np.count_nonzero(is_sizeable) > 1 else None


def _adjusted_rand_index(these: np.ndarray, those: np.ndarray) -> float:
    """Hubert and Arabie, 1985. scikit-learn's takes longer to check its input than all the sizes take to try."""
    n, joint = len(these), these * (those.max() + 1) + those
    both, first, second = (int(counts @ counts) - n for counts in map(np.bincount, (joint, these, those)))
    by_chance = first * second / (n * (n - 1))
    return (both - by_chance) / ((first + second) / 2 - by_chance)
