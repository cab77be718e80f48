"""How the entries of a comparison approach the best cost."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

if TYPE_CHECKING:
    from covey.comparison.result import Comparison, Run

__all__ = ["convergence"]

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
    panels, excesses = figure.subplots(1, 2, sharey=True), []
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
