"""What `covey fit` writes."""

import copy
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from pathlib import Path
from threading import Event
from typing import Any

import polars as pl

import covey
from covey.cli.console import note
from covey.cli.fitting import Fitted
from covey.cli.options import MODEL, REPORT, SUMMARY
from covey.cli.results_folder import replacing_results
from covey.cli.source import Source
from covey.cli.summary import write_summary
from covey.tables.columns.roles import infer_roles
from covey.tables.io.writing import with_labels, write_parts

LABEL_ROWS = 2**20


def write_results(
    fitted: Fitted, summary: dict[str, Any], source: Source, file: Path, labels_path: Path, labels_only: bool
) -> list[str]:
    """Write into the labels' folder, and return the files' names. None is replaced until all are whole."""
    out, has_failed = labels_path.parent, Event()
    parts = takewhile(lambda _: not has_failed.is_set(), _labelled(fitted, source, labels_only))
    with replacing_results(out, file) as scratch, ThreadPoolExecutor(1) as pool:
        # Polars writes without the GIL, so the report is drawn meanwhile.
        writing = pool.submit(write_parts, parts, scratch / labels_path.name)
        try:
            write_summary(summary, scratch / SUMMARY)
            if not _would_leak(fitted):
                covey.save(_without_labels(fitted.model) if source.is_long else fitted.model, scratch / MODEL)
            if not labels_only:
                from covey.report import write_report

                write_report(fitted.model, fitted.rows, scratch / REPORT, title=summary["file"], choice=fitted.choice)
            writing.result()
        except BaseException:
            has_failed.set()  # Otherwise Ctrl-C would wait for the last row.
            raise
        written = sorted(path.name for path in scratch.iterdir())
    return written


def _labelled(fitted: Fitted, source: Source, labels_only: bool) -> Iterator[pl.DataFrame]:
    if labels_only:
        starts = range(0, source.cells.height, LABEL_ROWS)
        yield from source.in_line(fitted.labels_at(slice(start, start + LABEL_ROWS)) for start in starts)
        return
    start = 0
    for cells in source.cell_parts():
        yield with_labels(cells, fitted.labels_at(slice(start, start + cells.height)))
        start += cells.height


def _without_labels(model: Any) -> Any:
    """They would make the model's file grow with the rows."""
    model = copy.copy(model)
    del model.labels_
    return model


def _would_leak(fitted: Fitted) -> bool:
    """A model of raw categories keeps every value. Warn if some are identifiers or texts."""
    if not hasattr(fitted.model, "is_categorical_"):
        return False
    columns = infer_roles(fitted.rows[:, fitted.model.is_categorical_.tolist()], {})
    private = [repr(column.name) for column in columns if column.role in ("identifier", "free text")]
    if private:
        note(f"Warning: {MODEL} is not written, as it would hold the values of {', '.join(private)}; --ignore them.")
    return bool(private)
