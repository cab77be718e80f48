"""How large the segments are, and how each column differs between them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from covey.plot.findings import Findings, findings_of
from covey.plot.style import HIGH, LOW, literal, new_axes, segment_colours
from covey.segments.explanation import Segment
from covey.tables.columns.preparation import Preparation

__all__ = ["segment_profiles", "segment_sizes"]

_MAX_SEGMENTS = 40
_MAX_COLUMNS = 12


def telling_columns(segments: Sequence[Segment], preparation: Preparation) -> list[int]:
    """Places among a segment's profiles: first the columns that count, by how much the segments differ in them."""
    if not segments:
        return []
    weights = dict(zip(preparation.names, preparation.weights, strict=True))
    is_left_out = [not weights[profile.column] for profile in segments[0].profiles]
    contrasts = np.array([[profile.contrast for profile in segment.profiles] for segment in segments])
    return np.lexsort((-np.square(contrasts).sum(axis=0), is_left_out)).tolist()


def _largest(findings: Findings) -> list[Segment]:
    if not findings.segments:
        raise ValueError("There is nothing to draw: the model found no segment, or no column may be shown.")
    return sorted(findings.segments, key=lambda segment: -segment.size)[:_MAX_SEGMENTS]


def _titles(segments: Sequence[Segment]) -> list[str]:
    return [literal(f"{segment.number}. {segment.name}", 44) for segment in segments]


def segment_sizes(model: Any, X: Any) -> Figure:
    """Draw a bar for each of the 40 largest segments. The arguments are those of `segment_map`."""
    segments = _largest(findings_of(model, X))
    figure, axes = new_axes(8.5, 0.8 + 0.32 * len(segments), (3.6, 0.55, 1.0, 0.1))
    colours = segment_colours(segment.number for segment in segments)
    bars = axes.barh(
        range(len(segments)), [each.size for each in segments], color=colours, tick_label=_titles(segments)
    )
    axes.bar_label(bars, [f"{segment.size:,} ({segment.share:.0%})" for segment in segments], padding=4, size=9)
    axes.set(xlabel="rows", ylim=(len(segments) - 0.4, -0.6))
    return figure


def segment_profiles(model: Any, X: Any) -> Figure:
    """Draw a grid of medians and commonest values: orange above the other segments, and blue below.

    It has the 40 largest segments and the 12 columns that differ most. The arguments are those of `segment_map`.
    """
    findings = findings_of(model, X)
    segments = _largest(findings)
    places = telling_columns(findings.segments, findings.preparation)[:_MAX_COLUMNS]
    if not places:
        raise ValueError("There is nothing to draw: the table has no number, date or category.")
    grid = [[segment.profiles[place] for place in places] for segment in segments]
    figure, axes = new_axes(4.6 + 1.1 * len(places), 1.4 + 0.4 * len(segments), (3.6, 0.1, 1.0, 1.3))
    shades = LinearSegmentedColormap.from_list("contrast", [LOW, "white", HIGH])
    axes.imshow([[each.contrast for each in row] for row in grid], shades, vmin=-1.3, vmax=1.3, aspect="auto")
    for y, x in np.ndindex(len(segments), len(places)):
        axes.text(x, y, literal(grid[y][x].shown, 16), ha="center", va="center", size=8)
    axes.xaxis.tick_top()
    axes.set_xticks(range(len(places)), [literal(each.column, 24) for each in grid[0]], rotation=30, ha="left")
    axes.set_yticks(range(len(segments)), _titles(segments))
    return figure
