"""`covey classify`: learn one column from the others."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import covey
from covey.cli import options
from covey.cli.console import note, print_table, printable, step

if TYPE_CHECKING:
    from covey.classification.holdout import Score

_FILES = "errors.png", "labels.csv", options.MODEL, options.SUMMARY


def _network(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="Network", **settings)


def classify(
    file: options.File,
    target: Annotated[str, Option("--target", "-t", metavar="COLUMN", help="The column to learn: a name or a place.")],
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="The folder for the results.")] = Path(
        "covey-classifier"
    ),
    test_share: Annotated[float, Option(min=0.01, max=0.9, metavar="X", help="The share of rows to test on.")] = 0.2,
    seed: options.Seed = 0,
    quiet: options.Quiet = False,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    numeric: options.Numeric = None,
    hidden: Annotated[int, _network(min=1, max=4096, metavar="N", help="Hidden units.")] = 32,
    init: Annotated[str, _network(metavar="NAME", help="Starting weights: ga-pso, ga, pso or random.")] = "ga-pso",
    set_: Annotated[list[str] | None, _network("--set", metavar="NAME=VALUE", help="Any other parameter.")] = None,
    threads: options.Threads = None,
    sheet: options.Sheet = None,
    header: options.Header = None,
    separator: options.Separator = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    day_first: options.DayFirst = None,
) -> None:
    """Learn to predict one column from the others, test it on held-out rows, and save a model for `covey predict`.

    \b
    Examples:
      covey classify customers.csv --target plan
      covey classify loans.xlsx --target repaid --ignore date_closed --out loans
      covey predict loans/model.covey applications.csv --out decisions.csv
    """
    from covey.cli.results_folder import about_run, replacing_results, write_summary
    from covey.cli.source import read_source
    from covey.tables.io.formats import Hints
    from covey.tables.io.outputs import check_outputs
    from covey.tables.io.writing import with_labels, write_table

    check_outputs([out / name for name in _FILES], [file])
    cells, table, _, spellings, *_ = read_source(
        file, Hints(sheet, header, separator, encoding, decimal, day_first), quiet
    )
    target, *others = options.named_columns([target], table.columns)
    if others:
        raise ValueError("--target takes one column.")
    columns = options.roles(table.columns, ignore=ignore, categorical=categorical, numeric=numeric)
    with step("Learning", quiet):
        from covey.classification.classifier import as_classes
        from covey.classification.holdout import hold_out, score

        classes = as_classes(cells[target])
        if classes.has_nulls() and not quiet:
            note(f"{classes.null_count():,} rows have no {target!r}: they are predicted, but not learned from.")
        is_held = hold_out(table, classes, test_share, seed)
        network = covey.NetworkClassifier(hidden, init=init).set_params(**options.settings(set_, "--set"))
        model = covey.TableClassifier(network, random_state=seed, n_jobs=threads, **columns)
        model.fit(table.with_columns(classes), target, is_held_out=is_held, spellings=spellings)
        labels = model.assign(table, accept_changes=True)
        found = score(classes, labels["predicted"], is_held)

    summary = about_run(file, seed) | {"target": target, **found._asdict()}
    summary["classes"], summary["columns"] = (
        [each._asdict() for each in part] for part in (found.classes, model.columns_)
    )
    with step("Writing", quiet), replacing_results(out, file) as scratch:
        from covey.plot.searches import error_curves

        error_curves(model).savefig(scratch / "errors.png", dpi=150)
        write_table(with_labels(cells, labels.with_columns(held_out=is_held)), scratch / "labels.csv")
        covey.save(model, scratch / options.MODEL)
        write_summary(summary, scratch / options.SUMMARY)
    if not quiet:
        described = ((each.name, f"{each.role} ({each.reason})", each.treatment) for each in model.columns_)
        print_table(["column", "role", "treatment"], described)
        _print_score(found)
        print(printable(f"Wrote {', '.join(_FILES)} to {out}"))


def _print_score(found: "Score") -> None:
    def percent(share: float | None) -> str:
        return "-" if share is None else f"{share:.0%}"

    print_table(
        ["class", "rows>", "held out>", "recall>", "precision>"],
        (
            (each.name, f"{each.n_rows:,}", f"{each.n_held_out:,}", percent(each.recall), percent(each.precision))
            for each in found.classes
        ),
    )
    low, high = found.interval
    print(
        f"Accuracy on {found.n_held_out:,} held-out rows: {found.accuracy:.1%} (95% interval {low:.1%} to {high:.1%})."
    )
    print(printable(f"Majority baseline, always answering {found.majority_class!r}: {found.baseline:.1%}."))
    if not found.beats_baseline:
        print("These rows do not show that the network is more accurate than the baseline.")
