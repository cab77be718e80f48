"""HDBSCAN's condensed tree."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from sklearn.utils.validation import check_is_fitted

from covey.density.hdbscan import CondensedTree
from covey.plot.style import MUTED, NOISE, new_axes, segment_colour

__all__ = ["condensed_tree"]

MAX_BRANCHES = 120
MAX_NUMBERED = 24
_N_STEPS = 60
_GAP = 0.25  # of the rows, shared among the gaps between branches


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
