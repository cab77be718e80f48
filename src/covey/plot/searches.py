"""How costs fall: those of a comparison's entries, and a network's errors as it learns."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from sklearn.utils.validation import check_is_fitted

from covey.plot.style import MUTED, PALETTE, tidy

if TYPE_CHECKING:
    from covey.comparison.result import Comparison, Run

__all__ = ["convergence", "error_curves"]

_N_POINTS = 300
_DASHES = "-", "--", "-.", ":"


def _best_so_far(runs: list["Run"], unit: str) -> tuple[np.ndarray, np.ndarray]:
    """Moments from when every run has a solution until the last ends, and each run's best cost at each."""
    falls = [getattr(run, f"at_{unit}") for run in runs]
    first = max(1e-6, *(spent[0] for spent in falls))
    moments = np.geomspace(first, max(first, *(getattr(run, unit) for run in runs)), _N_POINTS).clip(first)
    pairs = zip(runs, falls, strict=True)
    return moments, np.array([run.costs[np.searchsorted(spent, moments, "right") - 1] for run, spent in pairs])


def convergence(comparison: "Comparison") -> Figure:
    """Draw each entry's best cost so far, against time and against evaluations.

    A line is the median of the runs, and its band spans their quartiles. Costs are shown as their excess over the
    lowest found: as a share of it for clustering, and as a difference for an objective.

    Parameters
    ----------
    comparison : Comparison
        What `covey.compare` returned.

    Returns
    -------
    matplotlib.figure.Figure
    """
    best = float(comparison.runs["cost"].to_numpy().min())
    relative = best > 0 and comparison.runs["clusters"].count() > 0
    figure = Figure(figsize=(11, 4.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    excesses = []
    for place, name in enumerate(comparison.table["method"]):
        style = {"color": f"C{place}", "linestyle": _DASHES[place % len(_DASHES)], "drawstyle": "steps-post"}
        for axes, unit in zip(panels, ("seconds", "evaluations"), strict=True):
            moments, costs = _best_so_far(comparison.histories[name], unit)
            low, middle, high = np.quantile((costs - best) / (best if relative else 1), [0.25, 0.5, 0.75], axis=0)
            axes.plot(moments, middle, marker="o", markersize=4, markevery=[-1], label=name, **style)
            axes.fill_between(moments, low, high, step="post", color=style["color"], alpha=0.12, linewidth=0)
            axes.set(xscale="log", xlabel=unit)
            axes.grid(visible=True, alpha=0.25)
            excesses.append(high.max())
    linear_below = 1e-4 if relative else 10 ** (np.floor(np.log10(max(excesses) or 1)) - 6)
    panels[0].set_yscale("symlog", linthresh=linear_below)
    panels[0].set_ylim(-0.2 * linear_below, 2 * max(*excesses, linear_below))
    panels[0].set_ylabel(f"cost above the lowest found, {best:.7g}")
    if relative:
        panels[0].yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
    lines = panels[0].lines
    legend = figure.legend(lines, [line.get_label() for line in lines], loc="outside right center", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    figure.suptitle(comparison.heading, fontsize="medium")
    return figure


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
