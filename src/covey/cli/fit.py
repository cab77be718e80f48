"""`covey fit`: from a file to its groups."""

import json
import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import covey
from covey.cli import options
from covey.cli.console import printable, step
from covey.methods import DEFAULT_METHOD, METHODS, build_estimator, find_method


class Format(StrEnum):
    csv = "csv"
    parquet = "parquet"
    xlsx = "xlsx"


def _method(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="Method", **settings)


_METHODS_HELP = "; ".join(f"{name}: {method.summary}" for name, method in METHODS.items()) + "."


def fit(
    file: options.File,
    k: Annotated[str, Option("-k", "--clusters", metavar="N", help="The number of groups.")] = "auto",
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="The folder for the results.")] = Path("covey-out"),
    raw: Annotated[bool, Option("--raw", help="Cluster the numbers as given. The default for .npy files.")] = False,
    format: Annotated[Format, Option(case_sensitive=False, help="The format of the labels.")] = Format.csv,
    labels_only: options.LabelsOnly = False,
    seed: options.Seed = 0,
    quiet: options.Quiet = False,
    ignore: options.Ignore = None,
    method: Annotated[str, _method(metavar="NAME", help=_METHODS_HELP)] = DEFAULT_METHOD,
    search: Annotated[str | None, _method(metavar="NAME", help="The search, such as memetic or lloyd.")] = None,
    effort: Annotated[float | None, _method(metavar="X", help="Search this many times as long.")] = None,
    time_limit: Annotated[float | None, _method(metavar="SECONDS", help="Search for this long instead.")] = None,
    metric: Annotated[str | None, _method(metavar="NAME", help="The distance, such as euclidean or cosine.")] = None,
    set_: Annotated[list[str] | None, _method("--set", metavar="NAME=VALUE", help="Any other parameter.")] = None,
    threads: options.Threads = None,
    sheet: options.Sheet = None,
    header: options.Header = None,
    separator: options.Separator = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    day_first: options.DayFirst = None,
) -> None:
    """Find the groups in a file, and write each row's group and a summary.

    \b
    Examples:
      covey fit points.csv -k 26 --raw --out out
      covey fit embeddings.npy -k 256 --metric cosine --labels-only
    """
    import numpy as np
    import polars as pl

    from covey.tables.frames import as_numbers
    from covey.tables.writing import check_capacity, check_outputs, replacing, with_labels, write_table

    find_method(method)
    labels_name = f"labels.{format}"
    check_outputs([out / labels_name, out / "summary.json"], [file])
    named = {"search": search, "effort": effort, "time_limit": time_limit, "metric": metric}
    parameters = {name: value for name, value in named.items() if value is not None} | options.settings(set_, "--set")
    if not k.isdecimal():
        raise ValueError(f"-k takes a whole number, not {k!r}.")

    cells, table = options.read_input(file, sheet, header, separator, encoding, decimal, day_first, quiet)
    check_capacity(Path(labels_name), cells.height, cells.width + 1)
    numbers = as_numbers(table.drop(options.named_columns(ignore, table.columns)))
    with step("Clustering", quiet):
        model = build_estimator(method, int(k), parameters, random_state=seed, n_jobs=threads)
        began = time.perf_counter()
        labels = pl.DataFrame({"cluster": model.fit_predict(numbers)})
    sizes = np.bincount(labels["cluster"].filter(labels["cluster"] >= 0))
    summary = {
        "covey": covey.__version__,
        "file": file.name,
        "method": method,
        "seed": seed,
        "n_rows": table.height,
        "n_clusters": len(sizes),
        "sizes": sizes.tolist(),
        "inertia": getattr(model, "inertia_", None),
        "seconds": round(time.perf_counter() - began, 3),
    }
    with step("Writing", quiet), replacing(out, [file]) as scratch:
        write_table(labels if labels_only else with_labels(cells, labels), scratch / labels_name)
        (scratch / "summary.json").write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
    if not quiet:
        print(printable(f"{summary['n_clusters']} clusters of {table.height:,} rows. Results are in {out}."))
