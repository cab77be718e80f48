"""Centroid, median and Ward's linkage by a scan of the clusters' centres, in memory linear in the rows."""

from collections.abc import Callable

import numpy as np

from covey.core.tile import TILE
from covey.distances.blocks import as_tiles
from covey.hierarchy.kernels.chains import follow_chain, new_chain
from covey.hierarchy.kernels.cheapest import merge_cheapest_first
from covey.hierarchy.kernels.columns import Columns
from covey.hierarchy.kernels.forest import SCAN, Forest, new_forest
from covey.hierarchy.kernels.row_cache import RULES, WARD
from covey.hierarchy.kernels.spaces import Space
from covey.hierarchy.merges import in_given_order
from covey.jit.machine import round_up

_VALUES_AT_ONCE = 2**29  # read between checks for Ctrl-C


def _columns(points: np.ndarray, sizes: np.ndarray, rule: int) -> Columns:
    n, divisors = len(points), np.full(round_up(len(points), TILE), np.nan)
    np.divide(0.5, sizes, out=divisors[:n])
    return Columns(as_tiles(points), divisors, np.arange(n), np.arange(n), rule, np.ones(1, bool))


def by_scanning(points: np.ndarray, sizes: np.ndarray, tops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ward's merges of a few clusters, as `ward.by_boxes` gives them."""
    forest = new_forest(sizes, tops)
    follow_chain(_columns(points, sizes, WARD), forest, new_chain(len(points)), len(points) - 1)
    return forest.pairs, forest.costs


def cheapest_first(space: Space, forest: Forest, steps_at_once: int, fetch: Callable[..., None] | None = None) -> None:
    """Make all merges. `fetch` gets a missing row, the clusters in hand, and how soon each other will be needed."""
    n = len(forest.sizes)
    bounds, partners, partner_sizes = np.full((1, round_up(n, SCAN)), np.inf), np.zeros(n, np.intp), np.full(n, -1.0)
    bounds[0, :n] = -np.inf
    while forest.n_merges[0] < n - 1:
        needed = merge_cheapest_first(space, forest, bounds, partners, partner_sizes, steps_at_once)
        if needed >= 0 and fetch is not None:
            fetch(needed, bounds.argmin(axis=1), bounds[0])


def centre_linkage(points: np.ndarray, scale: float, method: str) -> np.ndarray:
    """Centroid or median linkage of points that are multiplied by `scale` already."""
    forest = new_forest(np.ones(len(points)))
    cheapest_first(_columns(points, forest.sizes, RULES.index(method)), forest, _VALUES_AT_ONCE // points.size + 1)
    return in_given_order(forest.pairs, np.sqrt(forest.costs) / scale)
