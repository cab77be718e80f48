"""Counting rows in cubic cells, and choosing the cells' size from the data."""

import itertools

import numpy as np

from covey.density.dbscan import flooded
from covey.engine.copies import numbered_rows
from covey.engine.rows import read_only
from covey.kernels.cells import fill_places
from covey.kernels.threads import map_in_threads
from covey.neighbours.every_pair import neighbour_bits
from covey.neighbours.tree import scaled

DENSE_SHARE = 0.3  # of the weight in a typical row's cell
_FEWEST_CELLS = 10  # along the longest axis
_PLACED_AT_ONCE = 2**17  # rows, whose hash table stays in the cache
_STEADY_COUNTS = 3000  # rows; with fewer, chance decides whether a cell is dense, so several sizes are compared
_RUNGS = 1.12 ** np.arange(-2, 8)
_SIZEABLE = 0.03  # of the rows


def occupied(
    points: np.ndarray, cell_size: float, n_threads: int, origin: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The places of the cells that hold points, and each point's number among them."""
    centre = np.zeros(points.shape[1]) if origin is None else np.array(origin, np.float64).reshape(points.shape[1])

    def count(start: int) -> tuple[np.ndarray, np.ndarray]:
        part = read_only(np.ascontiguousarray(points[start : start + _PLACED_AT_ONCE], np.float64))
        fill_places(part, centre, cell_size, places := np.empty(part.shape))
        numbers, firsts = numbered_rows(places)
        return places.take(firsts, axis=0), numbers

    parts = map_in_threads(count, range(0, len(points), _PLACED_AT_ONCE), n_threads)
    if len(parts) == 1:
        return parts[0]
    places = np.concatenate([cells for cells, _ in parts])
    numbers, firsts = numbered_rows(places)
    renumberings = np.split(numbers, np.cumsum([len(cells) for cells, _ in parts[:-1]]))
    return places[firsts], np.concatenate([new.take(old) for new, (_, old) in zip(renumberings, parts, strict=True)])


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
    """The rows' clusters from 2 on; 0 is for cells between clusters and 1 for noise. None unless two are sizeable."""
    places, numbers = occupied(offsets, cell_size, 1)
    totals, cells = np.bincount(numbers), scaled(places, "chebyshev")
    labels = 2 + flooded(neighbour_bits(cells, cells.scale, 1), totals >= max(2, DENSE_SHARE * typical(totals)))
    is_sizeable = np.bincount(labels, totals)[2:] >= max(3, _SIZEABLE * len(offsets))
    return labels[numbers] if np.count_nonzero(is_sizeable) > 1 else None


def _adjusted_rand_index(these: np.ndarray, those: np.ndarray) -> float:
    """Hubert and Arabie, 1985. scikit-learn's takes longer to check its input than all the sizes take to try."""
    n, joint = len(these), these * (those.max() + 1) + those
    both, first, second = (int(counts @ counts) - n for counts in map(np.bincount, (joint, these, those)))
    by_chance = first * second / (n * (n - 1))
    return (both - by_chance) / ((first + second) / 2 - by_chance)
