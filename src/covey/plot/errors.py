"""How a network's errors fell as it learned."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

from covey.plot.style import MUTED, PALETTE, tidy

__all__ = ["error_curves"]


def error_curves(model: Any) -> Figure:
    """Draw a network's error during the search for its starting weights, and then after each epoch of training.

    Parameters
    ----------
    model : NetworkClassifier or TableClassifier
        Fitted. The test curve appears if it was given test rows.

    Returns
    -------
    matplotlib.figure.Figure
    """
    network = getattr(model, "network_", model)
    check_is_fitted(network, "training_errors_")
    has_search = len(network.search_errors_) > 0
    figure = Figure(figsize=(10 if has_search else 7, 4.2), layout="constrained")
    panels = figure.subplots(1, 1 + has_search, sharey=True, squeeze=False, width_ratios=[1] * has_search + [2.2])[0]
    if has_search:
        panels[0].plot(*network.search_errors_.T, color=PALETTE[4], drawstyle="steps-post", marker="o", markersize=3)
        panels[0].set(title="Search for the starting weights", xlabel="networks scored")

    axes = panels[-1]
    for name, colour, dashes in zip(("training", "validation", "test"), PALETTE, ("-", "--", "-."), strict=False):
        if len(errors := getattr(network, f"{name}_errors_")):
            axes.plot(np.arange(1, len(errors) + 1), errors, dashes, color=colour, label=f"{name} rows")
    axes.axvline(network.best_iteration_, color=MUTED, linestyle=":", label=f"epochs used: {network.best_iteration_}")
    axes.set(title="Training", xlabel="epoch")
    axes.legend(frameon=False)
    for panel in panels:
        tidy(panel).xaxis.set_major_locator(MaxNLocator(6, integer=True))
    panels[0].set(ylabel="mean squared error", ylim=(0, None))
    return figure
