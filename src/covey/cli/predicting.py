"""The work of `covey predict`: labelling a table's rows or a log's customers, and writing the results."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from covey.cli import options
from covey.cli.console import print_table, step
from covey.cli.label_files import write_lines
from covey.cli.labelling import labelled_parts
from covey.cli.logs import as_source, rolled_for
from covey.cli.next_month import Earlier, compared
from covey.cli.source import Source
from covey.segments.logs import span_note
from covey.segments.movement import Movement, Moves
from covey.segments.sheets import segment_sheets
from covey.tables.io.outputs import replacing
from covey.tables.io.writing import check_capacity, with_labels, write_parts
from covey.tables.logs.rolling import Rollup


class Job(NamedTuple):
    """The command's options."""

    file: Path
    out: Path
    rollup: Path | None
    report: Path | None
    earlier: Path | None
    id: str | None
    inputs: list[Path]
    ignore: list[str] | None
    accept_changes: bool
    as_of: str | None
    labels_only: bool
    quiet: bool

    def check(self, model: Any) -> None:
        """Refuse options that do not suit the model, before a long read."""
        has_recipe = getattr(model, "recipe_", None) is not None
        if (self.report or self.earlier) and not hasattr(model, "segments_"):
            raise ValueError(f"--report and --earlier compare segments, and this model is a {type(model).__name__}.")
        if self.rollup and not has_recipe:
            raise ValueError("--rollup is for a model of a log's customers, which `covey fit --by` makes.")
        if self.id is not None and not self.earlier:
            raise ValueError("--id finds rows in earlier labels; give those with --earlier.")
        if self.earlier and self.id is None and not has_recipe:
            raise ValueError("--earlier needs --id, the column that is the same for a row in both tables.")


class _Tally:
    """How many rows have had each label."""

    def __init__(self, keeps_clusters: bool) -> None:
        self.keys: list[str] = []
        self.sizes = Counter[tuple[Any, ...]]()
        self.n_outliers = 0
        self.keeps_clusters = keeps_clusters
        self.clusters: list[np.ndarray] = []

    def add(self, labels: pl.DataFrame) -> None:
        self.keys = [name for name in ("cluster", "cluster_name", "predicted") if name in labels.columns]
        self.sizes.update({tuple(key): n for *key, n in labels.group_by(self.keys).len().iter_rows()})
        self.n_outliers += int(labels["outlier"].sum()) if "outlier" in labels.columns else 0
        if self.keeps_clusters:
            self.clusters.append(labels["cluster"].cast(pl.Int32).to_numpy())

    def print(self, noun: str) -> None:
        total = self.sizes.total()
        print_table(
            [*self.keys, f"{noun}s>"], ((*key, f"{n:,} ({n / total:.0%})") for key, n in sorted(self.sizes.items()))
        )
        if self.n_outliers:
            kind = "any segment" if "cluster" in self.keys else "those learned from"
            print(f"{self.n_outliers:,} of {total:,} {noun}s are unlike {kind}; the outlier column marks them.")


def write_predictions(model: Any, source: Source, job: Job) -> None:
    """No file is replaced until all are whole."""
    check_capacity(job.out, source.table.height, 5 + source.table.width * (not job.labels_only))
    ignored = options.named_columns(job.ignore, source.table.columns)
    has_sheets = hasattr(model, "segments_") and any(map(_is_workbook, (job.out, job.rollup)))
    tally = _Tally(keeps_clusters=bool(has_sheets or job.report or job.earlier))
    with step("Labelling the rows", job.quiet) as progress, ExitStack() as stack:
        rolled = rolled_for(model, source, job.as_of, job.quiet)
        if job.rollup and rolled is None:
            raise ValueError(f"{job.file.name} is rolled up already; leave out --rollup.")
        rows = source if rolled is None else as_source(rolled.customers)
        earlier = Earlier(job.earlier, job.id or model.recipe_.by, model, rows) if job.earlier else None
        parts: Iterable[pl.DataFrame] = _parts(model, rows, ignored, job, rolled is not None, earlier, tally, progress)

        def scratch(path: Path) -> Path:
            return stack.enter_context(replacing(path.parent, job.inputs)) / path.name

        sheets = movements = None
        if has_sheets or rolled is not None:
            parts = list(parts)
        if has_sheets:
            movements = compared(model, rows, ignored, np.concatenate(tally.clusters))
            sheets = segment_sheets(tuple(each.now for each in movements))
        if rolled is None:
            write_parts(source.in_line(iter(parts)) if job.labels_only else parts, scratch(job.out), sheets)
        else:
            labels = pl.concat(parts)
            write_lines(labels, rolled.owners, source, scratch(job.out), job.labels_only, sheets)
            if job.rollup:
                write_parts([with_labels(rolled.customers, labels)], scratch(job.rollup), sheets)
        moves = earlier.moves(np.concatenate(tally.clusters)) if earlier else None
        if job.report:
            movements = movements or compared(model, rows, ignored, np.concatenate(tally.clusters))
            scratch(job.report).write_text(_page(model, movements, moves, rolled, tally, job), encoding="utf-8")
    if not job.quiet:
        tally.print(_noun(model))
        if moves:
            print(moves.sentence)


def _is_workbook(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".xlsx"


def _noun(model: Any) -> str:
    return "row" if getattr(model, "recipe_", None) is None else model.recipe_.noun


def _parts(
    model: Any,
    rows: Source,
    ignored: list[str],
    job: Job,
    are_customers: bool,
    earlier: Earlier | None,
    tally: _Tally,
    progress: Callable[[float, str], None],
) -> Iterator[pl.DataFrame]:
    """Each stretch of rows as it is written, or a log's customers' labels."""
    is_bare = job.labels_only or are_customers
    for cells, labels in labelled_parts(model, rows, ignored, job.accept_changes, job.as_of, is_bare):
        if earlier is not None:
            labels = labels.hstack(earlier.at(tally.sizes.total(), labels.height))
        tally.add(labels)
        progress(tally.sizes.total() / rows.table.height, "Labelling the rows")
        yield labels if is_bare else with_labels(cells, labels)


def _page(
    model: Any, movements: list[Movement], moves: Moves | None, rolled: Rollup | None, tally: _Tally, job: Job
) -> str:
    from covey.report.changes import render

    remarks = [] if rolled is None else filter(None, [span_note(rolled, model.recipe_)])
    title = job.file.absolute().name
    return render(movements, moves, title, _noun(model), tally.sizes.total(), tally.n_outliers, list(remarks))
