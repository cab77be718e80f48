"""The top of a tree of clusters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FixedFormatter, FixedLocator

from covey.core.validation import check_integer
from covey.hierarchy.linkage_matrix import children_of, roots_of
from covey.plot.style import INK, MUTED, literal, new_axes, segment_colour

__all__ = ["dendrogram"]

_USUAL_LEAVES = 40
_MAX_USUAL_LEAVES = 80
_MAX_LEAVES = 1000
_MAX_BADGES = 30
_LEAF_WIDTH = 0.15
_LETTER_WIDTH = 0.07  # inches


def _tree_of(source: Any) -> tuple[np.ndarray, int, np.ndarray | None]:
    """The linkage matrix, the source's own number of clusters, and a Segmenter's numbers for them."""
    model = getattr(source, "estimator_", source)
    if hasattr(model, "linkage_matrix_"):
        return model.linkage_matrix_, model.n_clusters_, getattr(source, "numbering_", None)
    if hasattr(model, "fit") or np.ndim(model) != 2 or np.shape(model)[1] != 4:
        raise ValueError("Give a linkage matrix, or a fitted AgglomerativeClustering or DivisiveClustering.")
    return np.asarray(model, np.float64), 1, None


def _leaves(children: np.ndarray, n_leaves: int, segments: dict[int, int]) -> list[int]:
    """The nodes at the foot of the picture, from left to right. Each node drawn inherits its parent's segment."""
    n = len(children) + 1
    leaves = []
    waiting = [2 * len(children)]
    while waiting:
        node = waiting.pop()
        if node <= 2 * n - 1 - n_leaves:
            leaves.append(node)
            continue
        waiting += (pair := children[node - n, ::-1].tolist())
        if node in segments:
            segments.update(dict.fromkeys(pair, segments[node]))
    return leaves


def dendrogram(
    source: Any, n_clusters: int | None = None, *, n_leaves: int | None = None, names: Sequence[Any] | None = None
) -> Figure:
    """Draw the last merges of a tree. Each leaf stands for the rows below it, so it is as readable at any size.

    Parameters
    ----------
    source : AgglomerativeClustering, DivisiveClustering, a Segmenter that uses one, or a linkage matrix
    n_clusters : int or None, default=None
        The cut to mark and colour. None is the model's own.
    n_leaves : int or None, default=None
        Up to 1,000. None is 40 to 80, by the number of clusters.
    names : sequence of shape (n_samples,) or None, default=None
        For the leaves that are single rows. None gives row numbers if every row is drawn, and otherwise sizes.

    Returns
    -------
    matplotlib.figure.Figure
    """
    tree, own_count, numbering = _tree_of(source)
    children = children_of(tree)
    n = len(tree) + 1
    k = own_count if n_clusters is None else check_integer("n_clusters", n_clusters, 1, n)
    usual = min(max(_USUAL_LEAVES, 2 * k), _MAX_USUAL_LEAVES)
    n_leaves = min(n, usual if n_leaves is None else check_integer("n_leaves", n_leaves, 1, _MAX_LEAVES))
    if names is not None and len(names) != n:
        raise ValueError(f"There are {len(names)} names, but the tree has {n} rows.")
    roots = roots_of(children, k) if 1 < k <= n_leaves else []
    segments = dict(zip(roots, range(k) if numbering is None or k != own_count else numbering.tolist(), strict=False))
    leaves = _leaves(children, n_leaves, segments)

    row_names = np.asarray(names, object) if names is not None else range(n) if n_leaves == n else None
    texts = [
        literal(row_names[leaf], 24)
        if leaf < n and row_names is not None
        else f"({int(tree[leaf - n, 3]) if leaf >= n else 1:,})"
        for leaf in leaves
    ]
    below = 0.45 + _LETTER_WIDTH * max(map(len, texts))
    figure, axes = new_axes(max(7.0, 1 + _LEAF_WIDTH * n_leaves), 3.6 + below, (0.8, below, 0.15, 0.25))
    places = {leaf: (float(x), 0.0) for x, leaf in enumerate(leaves)}
    lines = []
    colours = []
    for merge in range(n - n_leaves, n - 1):
        pair = children[merge].tolist()
        height = tree[merge, 2]
        middle = (places[pair[0]][0] + places[pair[1]][0]) / 2
        places[n + merge] = middle, height
        lines += [[places[child], (places[child][0], height)] for child in pair]
        lines.append([(places[child][0], height) for child in pair])
        colours += [segment_colour(segments[node]) if node in segments else MUTED for node in (*pair, n + merge)]
    axes.add_collection(LineCollection(lines, colors=colours, linewidths=1.3, capstyle="projecting"))

    if roots:
        cut = (tree[n - k, 2] + (tree[n - k - 1, 2] if k < n else 0)) / 2
        axes.axhline(cut, color=INK, linewidth=0.8, linestyle=":")
        for root in [root for root in roots if segments[root] >= 0] if k <= _MAX_BADGES else ():
            badge = {"boxstyle": "circle,pad=0.2", "color": segment_colour(segments[root])}
            style: dict[str, Any] = {"color": "white", "fontsize": 7, "ha": "center", "va": "center", "bbox": badge}
            axes.text(places[root][0], cut, str(segments[root]), **style)
    axes.tick_params(axis="x", bottom=False, labelrotation=90, labelsize=8)
    axes.xaxis.set(major_locator=FixedLocator(range(n_leaves)), major_formatter=FixedFormatter(texts))
    axes.xaxis.set_label_coords(0.5, (0.28 - below) / 3.35)  # Matplotlib would measure every leaf's text again
    axes.set(xlim=(-0.8, n_leaves - 0.2), ylim=(0, 1.03 * max(y for _, y in places.values()) or 1))
    axes.set(ylabel="height of the join", xlabel="row" if n_leaves == n else "(number of rows in each branch)")
    return figure
