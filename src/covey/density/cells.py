"""The cubic cells of a grid: those that hold rows, and the clusters that the dense ones make."""

from functools import partial

import numpy as np

from covey.core.duplicates import numbered_rows
from covey.core.rows import read_only
from covey.density.grid_kernels import fill_places, join_touching, label_by_nearest, number_roots
from covey.jit.threads import map_in_threads, map_ranges

_PLACED_AT_ONCE = 2**17  # rows, whose hash table stays in the cache
_WORK_FOR_A_LINE = 10


def occupied(
    points: np.ndarray, cell_size: float, n_threads: int, origin: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The places of the cells that hold points, and each point's number among them."""
    centre = np.zeros(points.shape[1]) if origin is None else np.array(origin, np.float64).reshape(points.shape[1])

    def count(start: int) -> tuple[np.ndarray, np.ndarray]:
        part = read_only(np.ascontiguousarray(points[start : start + _PLACED_AT_ONCE], np.float64))
        fill_places(part, centre, float(cell_size), places := np.empty(part.shape))
        numbers, firsts = numbered_rows(places)
        return places.take(firsts, axis=0), numbers

    parts = map_in_threads(count, range(0, len(points), _PLACED_AT_ONCE), n_threads)
    if len(parts) == 1:
        return parts[0]
    places = np.concatenate([cells for cells, _ in parts])
    numbers, firsts = numbered_rows(places)
    renumberings = np.split(numbers, np.cumsum([len(cells) for cells, _ in parts[:-1]]))
    return places[firsts], np.concatenate([new.take(old) for new, (_, old) in zip(renumberings, parts, strict=True)])


def in_order(places: np.ndarray) -> np.ndarray:
    """The lexicographic order of cells, in which the order of the rows decides neither a number nor a tie."""
    return np.lexsort(places.T[::-1])


def _most_lines(dense: np.ndarray) -> int:
    return min(3 ** (dense.shape[1] - 1), len(dense) + 1)


def join_dense(places: np.ndarray, is_dense: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's cluster; then the places of the dense ones, `in_order`, and their clusters."""
    order = in_order(places)
    dense = places.take(order[is_dense[order]], axis=0)
    labels, lines = np.arange(len(dense)), np.empty((2, _most_lines(dense), 2), np.intp)
    map_ranges(partial(join_touching, dense, lines, labels), len(dense), _WORK_FOR_A_LINE * lines.shape[1], 1)
    number_roots(labels)
    return nearest_labels(dense, labels, places, order, n_threads), dense, labels


def nearest_labels(
    dense: np.ndarray, labels: np.ndarray, places: np.ndarray, order: np.ndarray, n_threads: int
) -> np.ndarray:
    """A cell that touches a dense one goes with the nearest, and any other is noise. `order` is `in_order(places)`."""
    if dense.shape != (len(labels), places.shape[1]):
        raise ValueError(f"Cells of {places.shape[1]} axes cannot be looked up among places of shape {dense.shape}.")
    found, n_lines = np.empty(len(places), np.intp), _most_lines(dense)

    def fill(start: int, stop: int) -> None:
        label_by_nearest(dense, labels, places, order[start:stop], np.empty((2, n_lines, 2), np.intp), found)

    map_ranges(fill, len(places), _WORK_FOR_A_LINE * n_lines, n_threads)
    return found
