"""Making fewer items from many: groups, samples and cells."""

import numpy as np

from covey.constrained.cell_kernels import halve_cells
from covey.constrained.records import FREE, LANES, Items, Limits, Links
from covey.constrained.step_kernels import add_up_groups, labelled_distances
from covey.core.rows import read_only
from covey.jit.deadline import check_deadline
from covey.jit.machine import round_up
from covey.jit.random_numbers import new_stream


def make_items(points: np.ndarray, masses: np.ndarray, loads: np.ndarray, pins: np.ndarray) -> Items:
    return Items(read_only(np.ascontiguousarray(points)), masses, loads, pins.astype(np.int32, copy=False))


def some_items(items: Items, chosen: np.ndarray) -> Items:
    return make_items(*(field.take(chosen, axis=0) for field in items))


def merged(items: Items, groups: np.ndarray, pins: np.ndarray) -> Items:
    """One item for each group, with these pins. It costs what its members do, less a constant. None may be empty."""
    d = items.points.shape[1]
    sums = np.zeros((len(pins), round_up(d, LANES)))
    add_up_groups(items.points, items.masses, groups.astype(np.int32, copy=False), sums)
    masses = np.bincount(groups, items.masses)
    return make_items(sums[:, :d] / masses[:, None], masses, np.bincount(groups, items.loads), pins)


def make_links(pairs: np.ndarray, n_items: int) -> Links:
    ends = pairs.astype(np.int32).ravel()
    starts = np.zeros(n_items + 1, np.int64)
    np.cumsum(np.bincount(ends, minlength=n_items), out=starts[1:])
    return Links(ends, starts, ends.argsort(kind="stable"))


def own_distances(points: np.ndarray, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each point's squared distance to its own centre."""
    distances = np.empty(len(labels))
    labelled_distances(read_only(points), centres, labels, distances)
    return distances


def cut_into_cells(points: np.ndarray, chosen: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The cell of each chosen point. Cells are compact, none is empty, and their sizes follow `shares`."""
    n_cells = len(shares)
    bounds = np.arange(n_cells + 1)
    bounds[1:] += np.rint(shares.cumsum() * ((len(chosen) - n_cells) / shares.sum())).astype(np.intp)
    order = chosen.astype(np.int32)
    keys = np.empty(len(chosen))
    direction = np.empty(round_up(points.shape[1], LANES))
    stream = new_stream(rng)
    for level in range((n_cells - 1).bit_length()):
        check_deadline()
        halve_cells(points, bounds, 1 << level, order, keys, direction, stream)
    cells = np.empty(len(points), np.int32)
    cells[order] = np.arange(n_cells, dtype=np.int32).repeat(np.diff(bounds))
    return cells[chosen]


def pinned_loads(items: Items, k: int) -> np.ndarray:
    pinned = np.flatnonzero(items.pins != FREE)
    return np.bincount(items.pins[pinned], items.loads[pinned], k)


def scaled_limits(limits: Limits, total: float, fewer: Items) -> Limits:
    """Limits that `fewer` items can meet, in proportion to those for a load of `total`."""
    if total == 0:
        return limits
    own_total = fewer.loads.sum()
    lower, upper = (limit * (own_total / total) for limit in limits)
    pinned = pinned_loads(fewer, len(lower))
    options = np.rint(lower), np.floor(lower), pinned
    lower = next(option for option in options if np.maximum(option, pinned).sum() <= own_total)
    upper = np.rint(upper) if np.rint(upper).sum() >= own_total else np.floor(upper) + 1
    return Limits(lower, np.maximum(upper, np.maximum(pinned, 1)))


def summarised(items: Items, limits: Limits, n_cells: int, rng: np.random.Generator) -> tuple[Items, Limits]:
    """The pinned items, and cells of equally many free ones. Prices for these are prices for the items."""
    is_free = items.pins == FREE
    free = np.flatnonzero(is_free)
    groups = n_cells - 1 + np.cumsum(~is_free, dtype=np.int32)
    groups[free] = cut_into_cells(items.points, free, np.ones(n_cells), rng)
    cells = merged(items, groups, np.concatenate([np.full(n_cells, FREE), items.pins[~is_free]]))
    if not (is_free.all() and (items.loads == 1).all()):
        return cells, limits
    cells = cells._replace(masses=cells.masses * (n_cells / len(free)), loads=np.ones(n_cells))  # so that none is split
    return cells, scaled_limits(limits, len(free), cells)
