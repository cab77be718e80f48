"""`covey predict`: label new rows with a saved model."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import covey
from covey.cli import options
from covey.cli.console import print_table, printable, step

if TYPE_CHECKING:
    import polars as pl

_OUT_HELP = "The file to write: .csv, .tsv, .parquet or .xlsx."
_ACCEPT_HELP = "Go on even if a column seems to have changed its units or meaning."
_AS_OF_HELP = "The day on which the file was made, such as 2026-02-28. Its dates are measured from that day."
_EMBED_HELP = "Where the model's sentence encoder is now: a folder, or a name on the hub to download."
_IGNORE_HELP = "Leave these out, for a model that takes columns by their places."


def predict(
    model: Annotated[
        Path, Argument(metavar="MODEL", help="A model.covey from `covey fit`, `covey classify` or covey.save.")
    ],
    file: options.File,
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help=_OUT_HELP)] = Path("labels.csv"),
    accept_changes: Annotated[bool, Option("--accept-changes", help=_ACCEPT_HELP)] = False,
    as_of: Annotated[str | None, Option(metavar="DATE", help=_AS_OF_HELP)] = None,
    embed: Annotated[str | None, Option(metavar="MODEL", help=_EMBED_HELP)] = None,
    labels_only: options.LabelsOnly = False,
    ignore: Annotated[list[str] | None, Option(metavar="COLUMNS", help=_IGNORE_HELP)] = None,
    quiet: options.Quiet = False,
    threads: options.Threads = None,
    device: options.Device = None,
    sheet: options.Sheet = None,
    header: options.Header = None,
    separator: options.Separator = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    day_first: options.DayFirst = None,
) -> None:
    """Give new rows their segments or classes, with a saved model.

    \b
    Examples:
      covey predict covey-out/model.covey next_month.csv --out labels.csv
      covey predict model.covey march.xlsx --out labels.xlsx --accept-changes
      covey predict model.covey vectors.npy -o labels.parquet --labels-only
    """
    from covey.cli.source import open_source
    from covey.tables.io.formats import Hints
    from covey.tables.io.outputs import check_outputs, replacing
    from covey.tables.io.writing import check_capacity, write_parts

    model = model / options.MODEL if model.is_dir() else model
    check_outputs([out], [model, file])
    check_capacity(out, 0, 0)
    with step("Loading the model", quiet):
        from covey.cli.labelling import labelled_parts, use_machine
        from covey.core.base import damage_as_value_error

        fitted = covey.load(model)
        use_machine(fitted, threads, device)
        options.check_device(device)
        if embed is not None:
            if not hasattr(fitted, "use_encoder"):
                raise ValueError("The model was fitted without --embed, and needs no sentence encoder.")
            fitted.use_encoder(embed)
    hints = Hints(sheet, header, separator, encoding, decimal, day_first, getattr(fitted, "spellings_", None))
    with damage_as_value_error(fitted), open_source(file, hints, quiet) as source:
        if hasattr(fitted, "vertex_names_"):
            from covey.cli.communities import predict_edges
            from covey.cli.edge_list import read_edges

            return predict_edges(fitted, read_edges(source, file, hints, ignore, quiet), out, [model, file], quiet)
        n_rows = source.table.height
        present = source.table.columns
        check_capacity(out, n_rows, 4 + len(present) * (not labels_only))
        ignored = options.named_columns(ignore, present)
        tally = _Tally()
        with step("Labelling the rows", quiet) as progress:
            parts = labelled_parts(fitted, source, ignored, accept_changes, as_of, labels_only)

            def counted() -> Iterator["pl.DataFrame"]:
                for labels, part in parts:
                    tally.add(labels)
                    progress(tally.sizes.total() / n_rows, "Labelling the rows")
                    yield part

            with replacing(out.parent, [model, file]) as scratch:
                write_parts(source.in_line(counted()) if labels_only else counted(), scratch / out.name)
    if not quiet:
        with damage_as_value_error(fitted):
            tally.print()
        print(printable(f"Wrote {n_rows:,} row{'s' * (n_rows != 1)} to {out}"))


class _Tally:
    """How many rows have had each label."""

    def __init__(self) -> None:
        self.keys: list[str] = []
        self.sizes = Counter[tuple[Any, ...]]()
        self.n_outliers = 0

    def add(self, labels: "pl.DataFrame") -> None:
        self.keys = [name for name in ("cluster", "cluster_name", "predicted") if name in labels.columns]
        self.sizes.update({tuple(key): n for *key, n in labels.group_by(self.keys).len().iter_rows()})
        self.n_outliers += int(labels["outlier"].sum()) if "outlier" in labels.columns else 0

    def print(self) -> None:
        total = self.sizes.total()
        print_table(
            [*self.keys, "rows>"], ((*key, f"{n:,} ({n / total:.0%})") for key, n in sorted(self.sizes.items()))
        )
        if self.n_outliers:
            kind = "any segment" if "cluster" in self.keys else "those learned from"
            print(f"{self.n_outliers:,} of {total:,} rows are unlike {kind}; the outlier column marks them.")
