"""The report's loads: each segment's against its limits, and what the limits cost."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from covey.constrained.cost import cost_of_rules
from covey.plot import style
from covey.report.exhibits import Exhibit, Subject, Table
from covey.segments.limits import cost_in_words, show_load
from covey.tables.columns.aggregates import GROUP_ROWS
from covey.tables.names import show_number

_TITLE = "Loads and limits"
_MOST_SHOWN = 200


def limit_exhibits(subject: Subject) -> list[Exhibit]:
    findings = subject.findings
    model = findings.model
    if findings.is_raw:
        counts = np.bincount(findings.labels, minlength=len(model.cluster_sizes_))
        column = None if np.array_equal(counts, model.cluster_sizes_) else "load"
        numbers = np.arange(len(counts))
        loads = np.where((counts < GROUP_ROWS) & (column is not None), np.nan, model.cluster_sizes_)
        bounds = model.size_limits_
    elif (balance := model.balance_) is not None:
        column = balance.column
        numbers = np.array([segment.number for segment in model.segments_])
        loads = np.array(balance.loads)
        bounds = np.tile([balance.least, balance.most], (len(loads), 1))
    if not (findings.is_raw or balance) or not (bounds[:, 0].any() or np.isfinite(bounds[:, 1]).any()):
        return [Exhibit(_TITLE, "No limit was set on the segments' sizes.")]

    cost = cost_of_rules(subject.features, findings.labels, model.n_jobs) if findings.is_raw else balance.cost
    text = f"Every segment keeps its limits, with all rows counted. {cost_in_words(cost)} "
    text += "A new row goes to the nearest centre" if findings.is_raw else "New rows are placed by the same borders"
    text += ", however full that leaves a segment."
    if len(loads) > _MOST_SHOWN:
        text += f" These are the first {_MOST_SHOWN} of {len(loads):,}."
    numbers, loads, bounds = (each[:_MOST_SHOWN] for each in (numbers, loads, bounds))
    lines = [
        _line(subject.name_of(int(number)), load, own, column)
        for number, load, own in zip(numbers, loads, bounds, strict=True)
    ]
    recipe = getattr(model, "recipe_", None)
    heading = column or f"{recipe.noun if recipe else 'row'}s"
    table = Table(["segment", heading, "at least", "at most", "limit"], lines)
    return [Exhibit(_TITLE, text, _draw_loads(numbers, loads, bounds, heading), table)]


def _line(name: str, load: float, bounds: np.ndarray, column: str | None) -> list[str]:
    least, most = bounds
    state = "full" if np.isclose(load, most, 1e-9, 0) else "at its least" if np.isclose(load, least, 1e-9, 0) else ""
    return [
        name,
        "too few rows" if np.isnan(load) else show_load(load, column),
        show_load(least, column) if least else "any",
        show_load(most, column) if np.isfinite(most) else "any",
        state or ("" if np.isnan(load + most) or np.isinf(most) else f"{load / most:.1%} used"),
    ]


def _draw_loads(numbers: np.ndarray, loads: np.ndarray, bounds: np.ndarray, heading: str) -> Figure:
    figure, axes = style.new_axes(7, 3, (1.1, 0.55, 0.15, 0.35))
    axes.bar(numbers, np.nan_to_num(loads), 0.7, color=style.segment_colours(numbers))
    for limit, dashes, name in zip(bounds.T, (":", "-"), ("at least", "at most"), strict=True):
        if (is_set := np.isfinite(limit) & (limit > 0)).any():
            places = numbers[is_set]
            axes.hlines(limit[is_set], places - 0.5, places + 0.5, style.INK, dashes, label=name, linewidth=1.2)  # type: ignore[arg-type]
    axes.set(xlabel="segment", ylabel=style.literal(heading))
    axes.xaxis.set_major_locator(MaxNLocator(20, integer=True))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: show_number(value)))
    axes.set_xlim(numbers.min() - 0.6, numbers.max() + 0.6)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0)
    return figure
