"""`covey predict`: label new rows with a saved model."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import covey
from covey.cli import options
from covey.cli.console import printable, step

_OUT_HELP = "The file to write: .csv, .tsv, .parquet or .xlsx."
_ACCEPT_HELP = "Go on even if a column seems to have changed its units or meaning."
_AS_OF_HELP = "The day on which the file was made, such as 2026-02-28. Its dates are measured from that day."
_EMBED_HELP = "Where the model's sentence encoder is now: a folder, or a name on the hub to download."
_IGNORE_HELP = "Leave these out, for a model that takes columns by their places."
_REPORT_HELP = "Write a page on how the segments' sizes and profiles have moved since the fit."
_EARLIER_HELP = "Earlier labels, or their folder. The new ones gain earlier_cluster, and the report counts the moves."
_ID_HELP = "The column by which rows are found in --earlier. For a log, its customers by default."
_ROLLUP_HELP = "For a log: also write each customer's figures and labels."


def _changes(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="What changed", **settings)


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
    rollup: Annotated[Path | None, Option(metavar="FILE", help=_ROLLUP_HELP)] = None,
    report: Annotated[Path | None, _changes(metavar="FILE", help=_REPORT_HELP)] = None,
    earlier: Annotated[Path | None, _changes(metavar="LABELS", help=_EARLIER_HELP)] = None,
    id_: Annotated[str | None, _changes("--id", metavar="COLUMN", help=_ID_HELP)] = None,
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
      covey predict feb march.csv --report changes.html --earlier feb --id email
      covey predict model.covey vectors.npy -o labels.parquet --labels-only
    """
    from covey.cli.results_folder import labels_file
    from covey.cli.source import open_source
    from covey.tables.io.formats import Hints
    from covey.tables.io.outputs import check_outputs
    from covey.tables.io.writing import check_capacity

    model = model / options.MODEL if model.is_dir() else model
    earlier = earlier and labels_file(earlier)
    inputs = list(filter(None, [model, file, earlier]))
    outputs = list(filter(None, [out, rollup, report]))
    check_outputs(outputs, inputs)
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise ValueError("--out, --rollup and --report each need a file of their own.")
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The report's name must end in .html, and {report.name} does not.")
    for path in filter(None, [out, rollup]):
        check_capacity(path, 0, 0)
    with step("Loading the model", quiet):
        from covey.cli.labelling import use_machine
        from covey.cli.predicting import Job, write_predictions
        from covey.core.base import damage_as_value_error

        fitted = covey.load(model)
        use_machine(fitted, threads, device)
        options.check_device(device)
        if embed is not None:
            if not hasattr(fitted, "use_encoder"):
                raise ValueError("The model was fitted without --embed, and needs no sentence encoder.")
            fitted.use_encoder(embed)
    job = Job(file, out, rollup, report, earlier, id_, inputs, ignore, accept_changes, as_of, labels_only, quiet)
    job.check(fitted)
    hints = Hints(sheet, header, separator, encoding, decimal, day_first, getattr(fitted, "spellings_", None))
    with damage_as_value_error(fitted), open_source(file, hints, quiet) as source:
        if hasattr(fitted, "vertex_names_"):
            from covey.cli.communities import predict_edges
            from covey.cli.edge_list import read_edges

            return predict_edges(fitted, read_edges(source, file, hints, ignore, quiet), out, inputs, quiet)
        n_rows = source.table.height
        write_predictions(fitted, source, job)
    if not quiet:
        others = f", and {' and '.join(map(str, outputs[1:]))}" * (len(outputs) > 1)
        print(printable(f"Wrote {n_rows:,} row{'s' * (n_rows != 1)} to {out}{others}"))
