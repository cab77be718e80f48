"""How a Segmenter's segments join into coarser groups and split into finer ones."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.utils.validation import check_is_fitted

from covey.plot.style import INK, MUTED, new_axes, segment_colour
from covey.segments.explanation import Segment
from covey.segments.levels import Level

__all__ = ["segment_levels"]

_CHOSEN = "segments"
_GAPS = 0.06  # of the width, shared among a line's blocks
_HEIGHT = 0.3  # of a block, where the lines are 1 apart
_LETTER_WIDTH = 0.017


class Block(NamedTuple):
    """A segment or a group, in a line of width 1."""

    place: int
    """Among the segments, or the level's groups."""
    label: str
    colour: str
    left: float
    width: float


def lay_out(segments: Sequence[Segment], levels: Sequence[Level]) -> dict[str, list[Block]]:
    """A line of blocks for each level, from the coarsest, and each block under the one that has most of its rows."""
    counts = {level.kind: np.array([group.counts for group in level.groups]) for level in levels}
    sizes = np.array(levels[0].sizes)
    total = sizes.sum()
    lines = {}
    order = np.arange(len(segments))
    if "coarser" in counts:
        coarser = counts["coarser"]
        order = np.argsort(coarser[:, :-1].argmax(axis=0), kind="stable")
        marks = [(place, _letters(place).upper(), INK) for place in range(len(coarser))]
        lines["coarser"] = _line(marks, coarser.sum(axis=1) / total)
    numbers = [segment.number for segment in segments]
    marks = [(place, str(numbers[place]), segment_colour(numbers[place])) for place in order.tolist()]
    lines[_CHOSEN] = _line(marks, sizes / total)
    if "finer" in counts:
        finer = counts["finer"]
        parents = finer[:, :-1].argmax(axis=1)
        seen = Counter[int]()
        marks = []
        for place in np.argsort(np.argsort(order)[parents], kind="stable").tolist():
            number = numbers[parents[place]]
            marks.append((place, f"{number}{_letters(seen[number])}", segment_colour(number)))
            seen[number] += 1
        lines["finer"] = _line(marks, finer.sum(axis=1) / total)
    return lines


def _letters(place: int) -> str:
    return (_letters(place // 26 - 1) if place >= 26 else "") + chr(ord("a") + place % 26)


def _line(marks: list[tuple[int, str, str]], shares: np.ndarray) -> list[Block]:
    widths = (1 - _GAPS) * shares[[place for place, _, _ in marks]]
    lefts = np.cumsum(widths) - widths + np.linspace(0, 1 - widths.sum(), len(marks))
    return [Block(*mark, left, width) for mark, left, width in zip(marks, lefts, widths, strict=True)]


def draw_levels(segments: Sequence[Segment], levels: Sequence[Level]) -> Figure:
    lines = lay_out(segments, levels)
    depths = {kind: depth for depth, kind in enumerate(lines)}
    figure, axes = new_axes(7.2, 1.15 * len(lines) - 0.6, (0.95, 0.05, 0.05, 0.05))
    for kind, blocks in lines.items():
        _, _, colours, lefts, widths = zip(*blocks, strict=True)
        axes.barh(depths[kind], widths, _HEIGHT, lefts, color=colours)
        for block in blocks:
            if block.width >= _LETTER_WIDTH * len(block.label):
                centre = block.left + block.width / 2, depths[kind]
                axes.text(
                    *centre, block.label, color="white", size=12, weight="bold", ha="center", va="center_baseline"
                )
    for level in levels:
        _draw_bands(axes, level, lines[level.kind], lines[_CHOSEN], depths[level.kind], depths[_CHOSEN])
    axes.set(xlim=(0, 1), ylim=(len(lines) - 1 + _HEIGHT / 2, -_HEIGHT / 2), xticks=[])
    axes.set_yticks(range(len(lines)), list(lines), size=11, color=MUTED)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


def _draw_bands(axes: Axes, level: Level, groups: list[Block], segments: list[Block], own: int, chosen: int) -> None:
    """A band for the rows that each group shares with each segment. `own` and `chosen` are the two lines' depths."""
    widths = np.array([level.groups[group.place].counts for group in groups])[:, [each.place for each in segments]]
    widths = widths * (1 - _GAPS) / sum(level.sizes)
    starts = np.cumsum(widths, axis=1) - widths + np.array([group.left for group in groups])[:, None]
    ends = np.cumsum(widths, axis=0) - widths + np.array([segment.left for segment in segments])
    steps = np.linspace(0, 1, 16)
    inset = np.sign(chosen - own) * _HEIGHT / 2
    depths = np.interp(steps, [0, 1], [own + inset, chosen - inset])
    for group, segment in np.argwhere(widths > 0.001):
        lefts = np.interp((1 - np.cos(np.pi * steps)) / 2, [0, 1], [starts[group, segment], ends[group, segment]])
        colour = segments[segment].colour
        axes.fill_betweenx(depths, lefts, lefts + widths[group, segment], color=colour, alpha=0.35, linewidth=0)


def segment_levels(model: Any) -> Figure:
    """Draw how a fitted Segmenter's segments nest in a coarser segmentation, and a finer one in them.

    Each band is the rows that two groups share. The groups' names are in ``model.levels_``.
    """
    check_is_fitted(model)
    if not getattr(model, "levels_", ()):
        raise ValueError("There is nothing to draw: the model has no coarser or finer level.")
    return draw_levels(model.segments_, model.levels_)
