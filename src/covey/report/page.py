"""Putting the page together."""

import base64
import io
import os
import re
import warnings
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.figure import Figure

import covey
from covey.evaluation.choosing import KChoice
from covey.evaluation.partition import cluster_sizes
from covey.plot import style
from covey.plot.evidence import k_evidence
from covey.plot.findings import findings_of, names_of_columns
from covey.plot.scatter import draw_map, view_of
from covey.report import sections
from covey.report.cards import Cards
from covey.report.exhibits import Subject
from covey.report.places import place_exhibits
from covey.segments.profiles import show_share
from covey.tables.columns.aggregates import GROUP_ROWS
from covey.tables.encoders.date import show_day
from covey.tables.io.outputs import replacing_file

LONGEST_TEXT = 1000
_MAX_SHAPES = 1500
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Text stays text, so the reader's fonts draw every script. The salt makes the page repeatable.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "covey", "svg.image_inline": True, "savefig.bbox": "standard"}


def write_report(
    model: Any, X: Any, path: str | os.PathLike[str], *, title: str | None = None, choice: KChoice | None = None
) -> None:
    """Write one self-contained HTML page that explains a fitted model's segments.

    The page describes groups, and shows no row's cells but those that the model was told to `show`. It replaces
    `path` only once it is whole.

    Parameters
    ----------
    model : Segmenter or clusterer
    X : table or array
        The rows that it was fitted on, in the same order.
    path : str or path
        It must end in .html or .htm.
    title : str or None, default=None
        What the rows are, such as their file's name.
    choice : KChoice or None, default=None
        What `covey.choose_k` returned, if it gave a bare estimator its number of clusters.

    Examples
    --------
    >>> import covey, pathlib, tempfile
    >>> from covey.tables.example import example_table
    >>> table, path = example_table(500), pathlib.Path(tempfile.mkdtemp()) / "report.html"
    >>> covey.write_report(covey.Segmenter().fit(table), table, path, title="March customers")
    >>> "March customers" in path.read_text(encoding="utf-8")
    True
    """
    path = Path(path)
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The report's name must end in .html, and {path.name} does not.")
    page = render(model, X, title, choice)
    with replacing_file(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def render(model: Any, X: Any, title: str | None = None, choice: KChoice | None = None) -> str:
    findings = findings_of(model, X)
    k = int(np.count_nonzero(cluster_sizes(findings.labels)))
    verdict = sections.verdict_on(findings, k, choice)
    view = view_of(findings)
    exhibits = findings.method.exhibits
    subject = Subject(findings)
    cards = Cards(findings.segments, findings.preparation) if findings.is_raw else Cards.of(model)
    return template().render(
        title=title,
        version=covey.__version__,
        findings=findings,
        k=k,
        n_rows=len(findings.labels),
        column_names=names_of_columns(findings.data) if findings.is_raw else [],
        verdict=verdict,
        cards=cards,
        view=view,
        map=as_address(draw_map(findings, view, shows_rows=False)),
        evidence=as_address(k_evidence(choice or model, k)) if len(verdict.candidates) > 1 else None,
        n_outliers=len(findings.outliers),
        outliers=sections.outliers_of(findings, cards.noun),
        exhibits=resolve_name(f"covey.{exhibits}")(subject) if exhibits and subject.estimator is not None else [],
        maps=place_exhibits(findings),
    )


def render_cards(model: Any) -> str:
    """A fitted Segmenter's segments as HTML for a notebook. It needs no rows, and its styles reach nothing else."""
    return template("notebook.html").render(cards=Cards.of(model), k=model.n_clusters_, verdict=model.choice_.verdict)


def _printable(value: object) -> object:
    """No control character from a user's text reaches the page, where it could reorder the words around it."""
    return style.shortened(value, LONGEST_TEXT) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def template(name: str = "page.html") -> Template:
    environment = Environment(
        loader=PackageLoader("covey.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        style=style, say=sections, as_address=as_address, show_day=show_day, group_rows=GROUP_ROWS
    )
    environment.filters.update(short=style.shortened, percent=show_share, counted=sections.counted)
    return environment.get_template(name)


def as_address(figure: Figure) -> Markup:
    """A data address for an `img` element, in which a picture can neither run nor fetch anything."""
    for axes in figure.axes:
        for shapes in axes.collections:
            if len(shapes.get_offsets()) > _MAX_SHAPES or len(shapes.get_paths() or ()) > _MAX_SHAPES:  # type: ignore[arg-type]
                shapes.set_rasterized(True)
    svg = io.StringIO()
    with rc_context(_SETTINGS), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        figure.savefig(svg, format="svg", dpi=150, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return (
        Markup("data:image/svg+xml;base64,") + base64.b64encode(_NOT_IN_XML.sub(" ", svg.getvalue()).encode()).decode()
    )
