"""`covey predict`: label new rows with a saved model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import covey
from covey.cli import options
from covey.cli.console import printable, step
from covey.cli.printing import print_table

if TYPE_CHECKING:
    import polars as pl

_OUT_HELP = "The file to write: .csv, .tsv, .parquet or .xlsx."
_ACCEPT_HELP = "Go on even if a column seems to have changed its units or meaning."
_IGNORE_HELP = "Leave these out, for a model that takes columns by their places."


def predict(
    model: Annotated[Path, Argument(help="A model.covey from `covey fit`, `covey classify` or covey.save.")],
    file: options.File,
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help=_OUT_HELP)] = Path("labels.csv"),
    accept_changes: Annotated[bool, Option("--accept-changes", help=_ACCEPT_HELP)] = False,
    labels_only: options.LabelsOnly = False,
    ignore: Annotated[list[str] | None, Option(metavar="COLUMNS", help=_IGNORE_HELP)] = None,
    quiet: options.Quiet = False,
    threads: options.Threads = None,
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
    from covey.tables.writing import check_capacity, check_outputs, replacing, with_labels, write_table

    model = model / "model.covey" if model.is_dir() else model
    check_outputs([out], [model, file])
    check_capacity(out, 0, 0)
    with step("Loading the model", quiet):
        from covey.cli.labelling import label_rows, use_threads

        fitted = covey.load(model)
        use_threads(fitted, threads)
    cells, table = options.read_input(file, sheet, header, separator, encoding, decimal, day_first, quiet)
    check_capacity(out, cells.height, 4 + cells.width * (not labels_only))
    with step("Labelling the rows", quiet):
        labels = label_rows(fitted, cells, table.drop(options.named_columns(ignore, table.columns)), accept_changes)
    with step("Writing", quiet), replacing(out.parent, [model, file]) as scratch:
        write_table(labels if labels_only else with_labels(cells, labels), scratch / out.name)
    if not quiet:
        _print_counts(labels)
        print(printable(f"Wrote {labels.height:,} row{'s' * (labels.height != 1)} to {out}"))


def _print_counts(labels: "pl.DataFrame") -> None:
    keys = [name for name in ("cluster", "cluster_name", "predicted") if name in labels.columns]
    counts = labels.group_by(keys).len().sort(keys)
    print_table([*keys, "rows>"], ((*key, f"{n:,} ({n / labels.height:.0%})") for *key, n in counts.iter_rows()))
    if "outlier" in labels.columns and (n_outliers := labels["outlier"].sum()):
        kind = "any segment" if "cluster" in keys else "those learned from"
        print(f"{n_outliers:,} of {labels.height:,} rows are unlike {kind}; the outlier column marks them.")
