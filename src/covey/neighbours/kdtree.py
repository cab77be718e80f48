"""The kd-tree."""

from typing import NamedTuple

import numpy as np

from covey.core.rows import largest_magnitude, read_only
from covey.distances.blocks import safe_scale
from covey.jit.threads import map_in_threads
from covey.neighbours.kdtree_kernels import (
    CHEBYSHEV,
    EUCLIDEAN,
    MANHATTAN,
    NODE,
    Tree,
    fill_boxes,
    fill_ranges,
    split_nodes,
)

NORMS = {"euclidean": EUCLIDEAN, "manhattan": MANHATTAN, "chebyshev": CHEBYSHEV}
_SMALL_SUBTREE, _LARGE_SUBTREE = 2**12, 2**16  # rows that one call splits


class Scaled(NamedTuple):
    """Rows as a `Tree` holds them, but in their own order."""

    points: np.ndarray
    norm: int
    scale: float


def scaled(X: np.ndarray, norm: str = "euclidean") -> Scaled:
    """`norm` is a key of NORMS. Raises if a value is not finite."""
    values = np.ascontiguousarray(X, np.float64)
    scale = safe_scale(values, largest_magnitude(values))
    return Scaled(read_only(values if scale == 1 else values * scale), NORMS[norm], scale)


def in_scale(queries: np.ndarray, scale: float) -> np.ndarray:
    """Other rows in the units of scaled ones, in float64. Those too far out become infinite."""
    if scale == 1:
        return np.ascontiguousarray(queries, np.float64)
    with np.errstate(over="ignore"):
        return np.multiply(queries, scale, dtype=np.float64, order="C")


def leaf_size_for(n_features: int) -> int:
    """Boxes prune less and cost more as features are added, so the leaves grow."""
    return 16 if n_features <= 4 else 32 if n_features <= 12 else 64 if n_features <= 32 else 128


def build_tree(rows: Scaled, n_threads: int, leaf_size: int | None = None) -> Tree:
    """Build a tree on a copy of the rows. `leaf_size` is a power of two from 8 up."""
    values, (n, d) = rows.points, rows.points.shape
    leaf_size = leaf_size or leaf_size_for(d)
    nodes, keys = np.zeros(_count_nodes(n, leaf_size), NODE), np.empty(n)
    corners = np.empty((2, len(nodes), d))
    tree = Tree(np.empty((n, d)), np.arange(n, dtype=np.int32), nodes, corners[0], corners[1], rows.norm, rows.scale)
    starts, stops, rights = nodes["start"], nodes["stop"], nodes["right"]
    stops[0], most = n, min(max(n // 4, _SMALL_SUBTREE), _LARGE_SUBTREE)

    def grow(node: int) -> list[int]:
        """Split one large node and return its children, or finish all of a small one."""
        size = int(stops[node] - starts[node])
        last = node + (1 if size > most else _count_nodes(size, leaf_size))
        split_nodes(values, tree.order, keys, nodes, leaf_size, node, last)
        if size > most:
            large.append(node)
            return [node + 1, int(rights[node])]
        fill_boxes(values, tree, node, last)
        return []

    large: list[int] = []
    level = [0]
    while level:
        level = [child for children in map_in_threads(grow, level, n_threads) for child in children]
    for node in reversed(large):
        fill_boxes(values, tree, node, node + 1)
    return tree


def _count_nodes(n_points: int, leaf_size: int) -> int:
    return 2 * -(-n_points // leaf_size) - 1


def node_ranges(tree: Tree, values: np.ndarray) -> np.ndarray:
    """For each node, the least and the greatest of a value given for each point, in the tree's order."""
    ranges = np.empty((len(tree.nodes), 2), values.dtype)
    fill_ranges(tree.nodes, values, ranges)
    return ranges


def in_row_order(tree: Tree, values: np.ndarray) -> np.ndarray:
    """Put a value for each point back in the order of the input."""
    restored = np.empty_like(values)
    restored[tree.order] = values
    return restored


def true_distances(rows: Scaled | Tree, reduced: np.ndarray) -> np.ndarray:
    """Distances in the input's units, from those that the walk compares."""
    return (np.sqrt(reduced) if rows.norm == EUCLIDEAN else reduced) / rows.scale


def reduced_distance(rows: Scaled, distance: float) -> float:
    length = distance * rows.scale
    return length * length if rows.norm == EUCLIDEAN else length
