"""Putting the page together."""

import os
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

import covey
from covey.evaluation.choosing import KChoice
from covey.plot import style
from covey.plot.evidence import k_evidence
from covey.plot.findings import findings_of, names_of_columns
from covey.plot.profiles import telling_columns
from covey.plot.scatter import draw_map, view_of
from covey.report import sections
from covey.report.exhibit import Subject
from covey.report.pictures import as_address
from covey.tables.columns.aggregates import GROUP_ROWS
from covey.tables.io.outputs import replacing_file

LONGEST_TEXT = 1000


def write_report(
    model: Any, X: Any, path: str | os.PathLike[str], *, title: str | None = None, choice: KChoice | None = None
) -> None:
    """Write one self-contained HTML page that explains a fitted model's segments.

    The page describes groups, and shows no row's cells. It replaces `path` only once it is whole.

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
    k = int(np.count_nonzero(np.bincount(findings.labels + 1)[1:]))
    verdict, view, module = sections.verdict_on(findings, k, choice), view_of(findings), findings.method.exhibits
    subject = Subject(findings)
    return template().render(
        title=title,
        version=covey.__version__,
        findings=findings,
        k=k,
        n_rows=len(findings.labels),
        column_names=names_of_columns(findings.data),
        verdict=verdict,
        typical=sections.typical_values(findings),
        group_rows=GROUP_ROWS,
        view=view,
        map=as_address(draw_map(findings, view, shows_rows=False)),
        telling=telling_columns(findings) if findings.segments else [],
        evidence=as_address(k_evidence(choice or model, k)) if len(verdict.candidates) > 1 else None,
        n_outliers=len(findings.outliers),
        outliers=sections.outliers_of(findings),
        exhibits=import_module(f"covey.{module}").exhibits(subject) if module and subject.estimator is not None else [],
    )


def _printable(value: object) -> object:
    """No control character from a user's text reaches the page, where it could reorder the words around it."""
    return style.shortened(value, LONGEST_TEXT) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def template() -> Template:
    environment = Environment(
        loader=PackageLoader("covey.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(style=style, say=sections, as_address=as_address)
    environment.filters.update(short=style.shortened, percent=sections.percent, counted=sections.counted)
    return environment.get_template("page.html")
