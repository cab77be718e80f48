"""`covey fit`: from a file to its groups."""

import json
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Option

import covey
from covey.cli import options
from covey.cli.console import note, printable, step
from covey.cli.printing import print_segments
from covey.methods import DEFAULT_METHOD, METHODS, build_estimator, find_method

if TYPE_CHECKING:
    import polars as pl

    from covey.evaluation.choosing import KChoice

MODEL, REPORT, SUMMARY = "model.covey", "report.html", "summary.json"


class _Fit(NamedTuple):
    model: Any
    rows: Any
    """What the model was fitted on."""
    labels: "pl.DataFrame"
    summary: dict[str, Any]
    choice: "KChoice | None" = None


class Format(StrEnum):
    csv = "csv"
    parquet = "parquet"
    xlsx = "xlsx"


def _method(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="Method", **settings)


_METHODS_HELP = "; ".join(f"{name}: {method.summary}" for name, method in METHODS.items()) + "."


def fit(
    file: options.File,
    k: Annotated[
        str, Option("-k", "--clusters", metavar="N", help="How many groups: a number, a range such as 4-8, or auto.")
    ] = "auto",
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="The folder for the results.")] = Path("covey-out"),
    raw: Annotated[bool, Option("--raw", help="Cluster the numbers as given. The default for .npy files.")] = False,
    format: Annotated[Format, Option(case_sensitive=False, help="The format of the labels.")] = Format.csv,
    labels_only: Annotated[
        bool, Option("--labels-only", help="Write the labels without the input's columns, and no report.")
    ] = False,
    previous: Annotated[
        Path | None, Option(metavar="MODEL", help="An earlier model.covey, whose segments keep their numbers.")
    ] = None,
    seed: options.Seed = 0,
    quiet: options.Quiet = False,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    numeric: options.Numeric = None,
    text: options.Text = None,
    weight: options.Weight = None,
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
    """Find the groups in a file, name and explain them, and write each row's group, a report and the model.

    \b
    Examples:
      covey fit customers.csv
      covey fit customers.xlsx -k 4-8 --ignore region --format xlsx
      covey fit march.csv --previous february/model.covey --out march
      covey fit tickets.jsonl --text message
      covey fit points.csv -k 26 --raw --out out
      covey fit embeddings.npy -k 256 --metric cosine --labels-only
    """
    from covey.tables.writing import check_capacity, check_outputs, replacing, with_labels, write_table

    find_method(method)
    labels_name = f"labels.{format}"
    check_outputs([out / name for name in (labels_name, MODEL, SUMMARY, *[REPORT] * (not labels_only))], [file])
    named = {"search": search, "effort": effort, "time_limit": time_limit, "metric": metric}
    parameters = {name: value for name, value in named.items() if value is not None} | options.settings(set_, "--set")
    n_clusters, k_range = _counts(k)
    raw = options.is_raw(raw, file, categorical, numeric, text, weight)
    if raw and previous:
        raise ValueError("--previous keeps the numbers of segments, which --raw does not make.")
    earlier = None if previous is None else covey.load(previous)

    cells, table = options.read_input(file, sheet, header, separator, encoding, decimal, day_first, quiet)
    check_capacity(Path(labels_name), cells.height, cells.width + 4)
    roles = {"ignore": ignore, "categorical": categorical, "numeric": numeric, "text": text}
    columns: dict[str, Any] = {role: options.named_columns(names, table.columns) for role, names in roles.items()}
    columns = {role: "all" if roles[role] == ["all"] and not raw else names for role, names in columns.items()}
    with step("Clustering", quiet, has_own_bar=raw) as progress:
        began = time.perf_counter()
        if raw:
            numbers = table.drop(columns["ignore"])
            shared = {"random_state": seed, "n_jobs": threads, "verbose": int(sys.stderr.isatty() and not quiet)}
            fit = _fit_raw(numbers, n_clusters, k_range, method, parameters, shared)
        else:
            model = covey.Segmenter(n_clusters, k_range=k_range, method=method, method_params=parameters, **columns)
            model.set_params(weights=options.settings(weight, "--weight"), random_state=seed, n_jobs=threads)
            fit = _fit_segments(model, table, earlier, progress)
    summary = {"covey": covey.__version__, "file": file.name, "method": method, "seed": seed, "n_rows": table.height}
    summary |= {"seconds": round(time.perf_counter() - began, 3), **fit.summary}

    with step("Writing", quiet), replacing(out, [file]) as scratch, ThreadPoolExecutor(1) as pool:
        # Polars writes without the GIL, so the report is drawn meanwhile.
        labels = fit.labels if labels_only else with_labels(cells, fit.labels)
        writing = pool.submit(write_table, labels, scratch / labels_name)
        (scratch / SUMMARY).write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
        if not _would_leak(fit):
            covey.save(fit.model, scratch / MODEL)
        if not labels_only:
            from covey.report import write_report

            write_report(fit.model, fit.rows, scratch / REPORT, title=file.name, choice=fit.choice)
        writing.result()
        written = sorted(path.name for path in scratch.iterdir())
    for name in MODEL, REPORT:
        if name not in written and (out / name).exists():
            note(f"Warning: {out / name} is from an earlier run, and may not match these labels.")
    if not quiet:
        if raw:
            print(fit.summary["verdict"])
        else:
            print_segments(fit.model)
        print(printable(f"Wrote {', '.join(written)} to {out}"))


def _counts(k: str) -> tuple[int | str, tuple[int, int] | None]:
    """The number of clusters and the range to choose it from."""
    if k.lower() == "auto":
        return "auto", None
    match = re.fullmatch(r"(\d+)(?:(?:-|\.\.|:)(\d+))?", k.strip())
    if match is None or int(match[1]) == 0:
        raise ValueError(f"-k takes a whole number from 1 up, a range such as 4-8, or auto, not {k!r}.")
    return ("auto", (int(match[1]), int(match[2]))) if match[2] else (int(match[1]), None)


def _fit_segments(model: Any, table: "pl.DataFrame", earlier: Any, progress: Any) -> _Fit:
    from covey.segments.summary import summarise
    from covey.tables.preparation import ChangedColumnError

    try:
        model.fit(table, previous=earlier, progress=progress)
    except ChangedColumnError as error:
        change = str(error).rpartition(" Correct it")[0]
        raise ValueError(f"{change} Correct it, or leave out --previous.") from error
    return _Fit(model, table, model.assignments_, summarise(model))


def _fit_raw(
    table: "pl.DataFrame",
    n_clusters: int | str,
    k_range: tuple[int, int] | None,
    method: str,
    parameters: dict[str, Any],
    shared: dict[str, Any],
) -> _Fit:
    """Cluster the cells as given."""
    import numpy as np
    import polars as pl

    from covey.segments.counting import with_own_count
    from covey.tables.frames import as_numbers
    from covey.tables.layout import column_names

    row = find_method(method)
    data = as_numbers(table) if row.takes == "numbers" else table
    k, found, remark, choice = None if n_clusters == "auto" else n_clusters, {}, "", None
    if (own := with_own_count(method, parameters, has_count=bool(k or k_range))) is not None:
        parameters = own
    elif k is None:
        if row.takes != "numbers":
            raise ValueError(f"With --raw, the method {method} needs -k.")
        metric = "cosine" if parameters.get("metric") == "cosine" else "euclidean"
        choice = covey.choose_k(data, k_range, metric=metric, **shared)
        k, found = choice.best_cut if k_range else choice.k, {"clear": choice.clear, "candidates": choice.candidates}
        if not choice.clear:
            remark = f" There are no clear clusters; the best cut of the continuum is -k {choice.best_cut}."
    model = build_estimator(method, k, parameters, **shared)
    labels = np.asarray(model.fit_predict(data))
    sizes, cost = np.bincount(labels[labels >= 0]), getattr(model, "inertia_", None)
    n_found = int(np.count_nonzero(sizes))
    verdict = f"{n_found} cluster{'s' * (n_found != 1)} in {len(labels):,} rows"
    verdict += f".{remark}" if cost is None else f", at a cost of {cost:.7g}.{remark}"
    found = {"n_clusters": n_found, "sizes": sizes.tolist(), "inertia": cost, "verdict": verdict, **found}
    if row.takes == "numbers" and table.columns != column_names([""] * table.width):
        model.feature_names_in_, data = np.array(table.columns, object), table  # `covey predict` finds them by name.
    return _Fit(model, data, pl.DataFrame({"cluster": labels}), found, choice)


def _would_leak(fit: _Fit) -> bool:
    """A model of raw categories keeps every value. Warn if some are identifiers or texts."""
    from covey.tables.roles import infer_roles

    if not hasattr(fit.model, "is_categorical_"):
        return False
    columns = infer_roles(fit.rows[:, fit.model.is_categorical_.tolist()], {})
    private = [repr(column.name) for column in columns if column.role in ("identifier", "free text")]
    if private:
        note(f"Warning: {MODEL} is not written, as it would hold the values of {', '.join(private)}; --ignore them.")
    return bool(private)
