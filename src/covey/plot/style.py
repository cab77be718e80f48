"""The look that the plots and the report share."""

from collections.abc import Iterable

from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK = "#1d2733"
MUTED = "#5b6776"
RULE = "#d5dae1"
NOISE = "#aab1bb"
HIGH = "#e8833a"
LOW = "#3d8bd4"
"""For values above and below the usual."""
PALETTE = (
    *("#2f6fd0", "#d9640f", "#14906a", "#b83a8f", "#7455c9", "#9c7a00"),
    *("#1288a8", "#cf3b3b", "#5d8a1f", "#8a5a3c", "#1f3f7a", "#5f6f85"),
)
"""Each is dark enough to carry a white number."""
_JOINERS = "\u200c\u200d"  # Persian and Indic words need them.


def segment_colour(number: int) -> str:
    """The same colour for a segment everywhere. A negative number, for noise, is grey."""
    return NOISE if number < 0 else PALETTE[number % len(PALETTE)]


def segment_colours(numbers: Iterable[int]) -> list[str]:
    return [segment_colour(int(number)) for number in numbers]


def shortened(text: object, length: int) -> str:
    """One printable line of at most `length` characters."""
    line = str(text)[: length + 1]
    if not line.isprintable():
        line = "".join(each if each.isprintable() or each in _JOINERS else " " for each in line)
    return line if len(line) <= length else line[: length - 1] + "…"


def literal(text: object, length: int = 40) -> str:
    """A user's text, shortened, such that Matplotlib draws it as it is and never as mathematics."""
    return shortened(text, length).replace("$", r"\$")


def tidy(axes: Axes) -> Axes:
    """Quieten the frame and the ticks."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(RULE)
    axes.tick_params(color=RULE, labelcolor=MUTED)
    axes.xaxis.label.set_color(MUTED)
    axes.yaxis.label.set_color(MUTED)
    return axes


def new_axes(
    width: float = 7.0, height: float = 4.5, margins: tuple[float, float, float, float] = (0.7, 0.55, 0.15, 0.15)
) -> tuple[Figure, Axes]:
    """A figure with one tidy plot. Sizes are in inches; `margins` are left, bottom, right and top.

    Fixed margins spare a layout engine, which would draw the figure twice.
    """
    left, bottom, right, top = margins
    figure = Figure(figsize=(width, height))
    box = left / width, bottom / height, 1 - (left + right) / width, 1 - (bottom + top) / height
    return figure, tidy(figure.add_axes(box))
