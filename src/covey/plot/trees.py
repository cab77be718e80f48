"""Trees of clusters: a dendrogram, and HDBSCAN's condensed tree."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FixedFormatter, FixedLocator, FuncFormatter, LogLocator, NullFormatter
from sklearn.utils.validation import check_is_fitted

from covey.core.validation import check_integer
from covey.density.hdbscan import CondensedTree
from covey.hierarchy.linkage_matrix import children_of, roots_of
from covey.plot.style import INK, MUTED, NOISE, literal, new_axes, segment_colour

__all__ = ["condensed_tree", "dendrogram"]

_USUAL_LEAVES = 40
_MAX_USUAL_LEAVES = 80
_MAX_LEAVES = 1000
_MAX_BADGES = 30
_LEAF_WIDTH = 0.15
_LETTER_WIDTH = 0.07  # inches
MAX_BRANCHES = 120
MAX_NUMBERED = 24
_N_STEPS = 60
_GAP = 0.25  # of the rows, shared among the gaps between branches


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


def condensed_tree(model: Any) -> Figure:
    """Draw the clusters that HDBSCAN sees as the distance falls.

    A branch is as wide as the rows that it still holds. Selected clusters have their segments' colours and numbers.
    Of a large tree, only the 120 largest branches and the 24 largest selected clusters are drawn apart.

    Parameters
    ----------
    model : HDBSCAN, or a Segmenter with method="hdbscan"

    Returns
    -------
    matplotlib.figure.Figure
    """
    check_is_fitted(model)
    estimator = getattr(model, "estimator_", model)
    if not hasattr(estimator, "condensed_tree_"):
        raise ValueError(f"Only HDBSCAN has a condensed tree, and this is a {type(estimator).__name__}.")
    return draw_tree(estimator.condensed_tree_, getattr(model, "numbering_", range(estimator.n_clusters_)))


def _drawn_clusters(tree: CondensedTree) -> np.ndarray:
    """For each cluster, itself or the ancestor whose branch stands for it."""
    numbers = np.arange(len(tree.parents))
    least = np.sort(tree.sizes)[-MAX_BRANCHES - 1] if len(numbers) > MAX_BRANCHES else 0
    is_large = tree.sizes > least
    has_large_sibling = np.bincount(tree.parents[1:], is_large[1:], len(numbers))[tree.parents] > 1
    is_selected = (tree.labels >= 0) & (tree.labels[tree.parents] < 0)
    is_drawn = (is_large & (has_large_sibling | is_selected)) | (numbers == 0)
    is_drawn[numbers[is_selected][np.argsort(-tree.sizes[is_selected])[:MAX_NUMBERED]]] = True
    hosts = np.where(is_drawn, numbers, tree.parents)
    while not np.array_equal(hosts[hosts], hosts):
        hosts = hosts[hosts]
    return hosts


def draw_tree(tree: CondensedTree, segments: Sequence[int] | np.ndarray) -> Figure:
    """`segments` has the number to show for each label."""
    hosts = _drawn_clusters(tree)
    drawn = np.unique(hosts)
    parents = hosts[tree.parents[drawn]]
    children = {int(own): drawn[1:][parents[1:] == own] for own in drawn}
    shown = np.r_[tree.row_distances, tree.births]
    shown = shown[(shown > 0) & (shown < np.inf)]
    bottom, top = (np.quantile(shown, 0.001) / 1.2, shown.max() * 1.2) if len(shown) else (0.1, 1.0)

    gap = _GAP * tree.sizes[0] / sum(not len(each) for each in children.values())
    spans = dict[int, float]()
    middles = {0: 0.0}
    for own in reversed(children):
        spans[own] = max(tree.sizes[own] + gap, sum(spans[child] for child in children[own]))
    outlines = []
    colours = []
    links = []
    names = []
    for own, below in children.items():
        widths = np.array([spans[child] for child in below])
        middles |= zip(below.tolist(), middles[own] + np.cumsum(widths) - (widths + widths.sum()) / 2, strict=True)
        births = tree.births[below].clip(bottom, top)
        links += [[(middles[own], at), (middles[child], at)] for child, at in zip(below, births, strict=True)]
        # Rows leave a branch one at a time, or with a branch of their own.
        leaving = np.r_[tree.row_distances[hosts[tree.row_clusters] == own], births.repeat(tree.sizes[below])]
        leaving = np.sort(leaving.clip(bottom, top))
        start = min(tree.births[own], top)
        levels = np.geomspace(start, leaving[0], _N_STEPS).clip(leaving[0])
        halves = np.searchsorted(leaving, levels, "right") / 2
        outlines.append(np.c_[middles[own] + np.r_[halves, -halves[::-1]], np.r_[levels, levels[::-1]]])
        segment = int(segments[tree.labels[own]]) if tree.labels[own] >= 0 else -1
        colours.append(segment_colour(segment))
        if segment >= 0 and (own == 0 or tree.labels[tree.parents[own]] < 0):
            names.append((int(tree.sizes[own]), segment, middles[own], start))

    figure, axes = new_axes(margins=(0.85, 0.35, 0.15, 0.15))
    axes.set(yscale="log", ylim=(bottom, top * 1.1), xlim=(-0.52 * spans[0], 0.52 * spans[0]), xticks=[])
    axes.add_collection(LineCollection(links, colors=NOISE, linewidths=0.9), autolim=False)
    axes.add_collection(PolyCollection(outlines, facecolors=colours, edgecolors=colours, linewidths=0.5), autolim=False)
    for _, segment, x, y in sorted(names, reverse=True)[:MAX_NUMBERED]:
        badge = {"boxstyle": "round,pad=0.2", "facecolor": segment_colour(segment), "edgecolor": "white"}
        axes.text(x, y, str(segment), color="white", ha="center", va="center", fontsize=9, bbox=badge)
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if top / bottom < 300 else (1,)))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda distance, _: f"{distance:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.set_ylabel("distance between neighbours")
    axes.set_xlabel("a branch is as wide as the rows that it holds", color=MUTED)
    return figure
