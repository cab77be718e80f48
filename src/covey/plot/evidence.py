"""Evidence for a clustering: for its number of segments, and of how firmly rows belong to them."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter
from numpy.typing import ArrayLike

from covey.plot.style import HIGH, INK, LOW, PALETTE, new_axes

__all__ = ["certainty", "k_evidence"]

CLOSE_CALL = 0.5
"""A row is uncertain if its second membership is at least this share of its first."""


def candidates_of(source: Any) -> list[dict[str, Any]]:
    """Each number of clusters that was tried, the best first; none if there was no choice."""
    evidence = source.choice_.evidence if hasattr(source, "choice_") else source
    return getattr(evidence, "candidates", None) or getattr(evidence, "k_candidates_", None) or []


def k_evidence(source: Any, chosen: int | None = None) -> Figure:
    """Draw, for each number of segments tried, the share of the variation that they explain and their silhouette.

    Parameters
    ----------
    source : Segmenter, KMeans("auto") or KChoice
        A fitted model that chose its number of segments, or what `covey.choose_k` returned.
    chosen : int or None, default=None
        The number to mark. None is the source's own.

    Returns
    -------
    matplotlib.figure.Figure
    """
    tried = sorted(candidates_of(source), key=lambda candidate: candidate["k"])
    if not tried:
        raise ValueError("No numbers of segments were compared; fit with n_clusters='auto', or use covey.choose_k.")
    ks = [candidate["k"] for candidate in tried]
    chosen = chosen or getattr(source, "n_clusters_", None) or source.k
    figure, axes = new_axes(5.6, 3.5, (0.6, 0.55, 0.15, 0.35))
    lines = ("explained", "variation explained", 0.0), ("silhouette", "separation (silhouette)", 0.5)
    for (key, title, start), colour in zip(lines, PALETTE, strict=False):
        axes.plot(ks, [each[key] for each in tried], "o-", markersize=4 if len(ks) < 30 else 0, color=colour)
        axes.text(start, 1.04, f"● {title}", color=colour, transform=axes.transAxes)
    if chosen in ks:
        axes.axvline(chosen, color=INK, linewidth=1, linestyle=":")
        axes.annotate("chosen", (chosen, 0.02), (4, 0), ("data", "axes fraction"), "offset points", color=INK)
    axes.set(xlabel="number of segments", ylim=(min(0, *(each["silhouette"] for each in tried)), 1.02))
    axes.set_yticks([0, 0.5, 1])
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    return figure


def certainty(memberships: ArrayLike) -> Figure:
    """Draw a histogram of each row's greatest membership, with the close calls marked.

    Parameters
    ----------
    memberships : array-like of shape (n_samples, n_clusters)
        What `predict_proba` returned.

    Returns
    -------
    matplotlib.figure.Figure
    """
    shares = np.asarray(memberships, np.float64)
    if shares.ndim != 2 or not shares.size or not 0 <= shares.min() <= shares.max() <= 1 + 1e-6:
        raise ValueError("memberships must be a matrix of numbers from 0 to 1, as predict_proba returns.")
    first = shares.max(axis=1).clip(0, 1)
    is_close = np.count_nonzero(shares >= CLOSE_CALL * first[:, None], axis=1) > 1
    figure, axes = new_axes(7, 3, (0.85, 0.55, 0.25, 0.35))
    labels = ["a close call: the next is at least half as great", "clear"]
    axes.hist([first[is_close], first[~is_close]], 40, range=(0, 1), stacked=True, color=[HIGH, LOW], label=labels)
    axes.set(xlim=(0, 1), xlabel="a row's greatest membership", ylabel="rows")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderaxespad=0)
    return figure
