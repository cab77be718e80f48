"""Writing the labels: each row with its own, or each line of a log with its customer's."""

from collections.abc import Callable, Iterator
from itertools import takewhile
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import polars as pl

from covey.cli.logs import with_nobody
from covey.cli.source import Source
from covey.segments.sheets import segment_sheets
from covey.tables.io.appending import with_shared_labels
from covey.tables.io.writing import with_labels, write_parts, write_text

if TYPE_CHECKING:
    from covey.cli.fitting import Fitted

LABEL_ROWS = 2**20

Part = TypeVar("Part")
Sheets = dict[str, pl.DataFrame] | None


def write_labels(fitted: "Fitted", source: Source, path: Path, labels_only: bool, stop: Event) -> None:
    """The roll-up of a log goes beside them."""
    has_sheets = path.suffix == ".xlsx" and hasattr(fitted.model, "segments_")
    sheets = segment_sheets(fitted.model.segments_) if has_sheets else None
    if fitted.owners is None:
        write_parts(_until(stop, _labelled(fitted.labels_at, source, labels_only)), path, sheets)
        return
    write_parts([fitted.model.rollup_], path.with_stem("rollup"), sheets)
    write_lines(fitted.labels_at(slice(None)), fitted.owners, source, path, labels_only, sheets, stop)


def write_lines(
    labels: pl.DataFrame,
    owners: np.ndarray,
    source: Source,
    path: Path,
    labels_only: bool,
    sheets: Sheets,
    stop: Event | None = None,
) -> None:
    """`labels` are the customers', and `owners` has the place among them of each line's, or -1."""
    labels = with_nobody(labels)
    if source.is_long and path.suffix.lower() == ".csv" and not labels_only:
        write_text(_until(stop, with_shared_labels(source.cells, labels, owners)), path)
    else:
        write_parts(_until(stop, _labelled(lambda rows: labels[owners[rows]], source, labels_only)), path, sheets)


def _until(stop: Event | None, parts: Iterator[Part]) -> Iterator[Part]:
    return takewhile(lambda _: stop is None or not stop.is_set(), parts)


def _labelled(labels_at: Callable[[slice], pl.DataFrame], source: Source, labels_only: bool) -> Iterator[pl.DataFrame]:
    if labels_only:
        starts = range(0, source.cells.height, LABEL_ROWS)
        yield from source.in_line(labels_at(slice(start, start + LABEL_ROWS)) for start in starts)
        return
    start = 0
    for cells in source.cell_parts():
        yield with_labels(cells, labels_at(slice(start, start + cells.height)))
        start += cells.height
