"""A figure as an image inside the page."""

import base64
import io
import re
import warnings

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.figure import Figure

_MOST_SHAPES = 1500
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Text stays text, so the reader's fonts draw every script. The salt makes the page repeatable.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "covey", "svg.image_inline": True, "savefig.bbox": "standard"}


def as_address(figure: Figure) -> Markup:
    """A data address for an `img` element, in which a picture can neither run nor fetch anything."""
    for axes in figure.axes:
        for shapes in axes.collections:
            if len(shapes.get_offsets()) > _MOST_SHAPES or len(shapes.get_paths() or ()) > _MOST_SHAPES:  # type: ignore[arg-type]
                shapes.set_rasterized(True)
    svg = io.StringIO()
    with rc_context(_SETTINGS), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        figure.savefig(svg, format="svg", dpi=150, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return (
        Markup("data:image/svg+xml;base64,") + base64.b64encode(_NOT_IN_XML.sub(" ", svg.getvalue()).encode()).decode()
    )
