"""How firmly rows belong to their clusters, under a method with soft memberships."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter
from numpy.typing import ArrayLike

from covey.plot.style import HIGH, LOW, new_axes

__all__ = ["certainty"]

CLOSE_CALL = 0.5
"""A row is uncertain if its second membership is at least this share of its first."""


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
