"""`covey fit`: from a file to its groups."""

import re
import sys
import time
from contextlib import AbstractContextManager, nullcontext
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import covey
from covey.cli import options
from covey.cli.console import note, print_segments, printable, step
from covey.cli.options import MODEL, REPORT, SUMMARY
from covey.methods import DEFAULT_METHOD, METHODS, Method, find_method, sets_limits, settled_method, streaming_methods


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
    edges: Annotated[
        bool, Option("--edges", help="Each row is an edge: two vertices, and perhaps a weight. Cluster the vertices.")
    ] = False,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Roll a log's lines up to one row for each customer in this column.")
    ] = None,
    lines: Annotated[bool, Option("--lines", help="Segment the lines, even if the table is plainly a log.")] = False,
    format: Annotated[
        Format, Option(case_sensitive=False, metavar="NAME", help="For the labels: csv, parquet or xlsx.")
    ] = Format.csv,
    labels_only: Annotated[
        bool, Option("--labels-only", help="Write the labels without the input's columns, and no report.")
    ] = False,
    previous: Annotated[
        Path | None,
        Option(metavar="MODEL", help="An earlier model.covey, whose segments keep their numbers and names."),
    ] = None,
    seed: options.Seed = 0,
    quiet: options.Quiet = False,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    numeric: options.Numeric = None,
    text: options.Text = None,
    embed: options.Embed = None,
    weight: options.Weight = None,
    outcome: options.Outcome = None,
    show: options.Show = None,
    min_size: options.MinSize = None,
    max_size: options.MaxSize = None,
    balanced: options.Balanced = False,
    balance_by: options.BalanceBy = None,
    method: Annotated[str | None, _method(metavar="NAME", help=_METHODS_HELP, show_default=DEFAULT_METHOD)] = None,
    search: Annotated[str | None, _method(metavar="NAME", help="The search, such as memetic or lloyd.")] = None,
    effort: Annotated[float | None, _method(metavar="X", help="Search this many times as long.")] = None,
    time_limit: Annotated[float | None, _method(metavar="SECONDS", help="Search for this long instead.")] = None,
    metric: Annotated[str | None, _method(metavar="NAME", help="The distance, such as euclidean or cosine.")] = None,
    set_: Annotated[list[str] | None, _method("--set", metavar="NAME=VALUE", help="Any other parameter.")] = None,
    threads: options.Threads = None,
    scheduler: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Have this Dask scheduler's workers read and cluster the files."),
    ] = None,
    device: options.Device = None,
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
      covey fit customers.csv --outcome churned,revenue
      covey fit march.csv --previous february/model.covey --out march
      covey fit orders.csv --by customer_id
      covey fit shops.csv -k 12 --metric haversine --balance-by revenue
      covey fit tickets.jsonl --text message
      covey fit tickets.jsonl --embed Xenova/all-MiniLM-L6-v2
      covey fit friendships.csv --edges
      covey fit points.csv -k 26 --raw --out out
      covey fit embeddings.npy -k 256 --metric cosine --labels-only
      covey fit vectors/ -k 1024 --raw --labels-only --scheduler tcp://HOST:8786
    """
    from covey.cli.results_folder import about_run
    from covey.cli.source import open_source
    from covey.tables.io.formats import Hints
    from covey.tables.io.outputs import check_outputs
    from covey.tables.io.writing import check_capacity

    labels_path = out / f"labels.{format}"
    check_outputs([labels_path, *(out / name for name in (MODEL, SUMMARY, *[REPORT] * (not labels_only)))], [file])
    named = {"search": search, "effort": effort, "time_limit": time_limit, "metric": metric, "device": device}
    named |= {"size_min": min_size, "size_max": max_size, "balanced": balanced or None}
    parameters = {name: value for name, value in named.items() if value is not None} | options.settings(set_, "--set")
    n_clusters, k_range = _counts(k)
    raw = options.is_raw(raw, file, categorical, numeric, text, embed, weight, outcome, show)
    if raw and previous:
        raise ValueError("--previous keeps the numbers of segments, which --raw does not make.")
    if by is not None and (raw or edges or lines):
        raise ValueError("--by segments a log's customers, so it does not go with --raw, --edges or --lines.")
    if parameters.get("device") == "cpu":
        del parameters["device"]
    needs_kmeans = (raw and k_range) or (raw and n_clusters and method is None)
    if balance_by is not None and not sets_limits(parameters):
        parameters["balanced"] = True
    has_limits = sets_limits(parameters)
    if has_limits and (edges or scheduler or "device" in parameters):
        raise ValueError("Limits on sizes do not go with --edges, --scheduler or --device.")
    method = method or ("leiden" if edges else DEFAULT_METHOD)
    method = settled_method(method, bool(parameters or needs_kmeans), has_limits)
    row = find_method(method)
    is_leiden = row is METHODS["leiden"]
    if edges and not is_leiden:
        raise ValueError(f"--edges clusters a graph with the method leiden, not {method}.")
    may_stream = row.streams or not (raw or edges)
    _check_place(row, may_stream, scheduler, parameters)
    earlier = None if previous is None else covey.load(previous)

    hints = Hints(sheet, header, separator, encoding, decimal, day_first)
    shared = {"random_state": seed, "n_jobs": threads, "verbose": int(sys.stderr.isatty() and not quiet)}
    with open_source(file, hints, quiet, may_stream, scheduler) as source:
        if edges or (is_leiden and not raw and options.names_edges(source.table.columns)):
            from covey.cli.communities import fit_edges
            from covey.cli.edge_list import read_edges

            if k_range or previous or metric or categorical or numeric or text or embed or weight or outcome or show:
                raise ValueError(
                    "An edge list takes no range for -k, --previous, --metric or column option but --ignore."
                )
            graph = read_edges(source, file, hints, ignore, quiet)
            return fit_edges(graph, n_clusters, parameters, shared, file, labels_path, labels_only, quiet)
        from covey.cli.fitting import fit_raw, fit_segments, write_results
        from covey.cli.logs import choose_by, nameable

        n_rows = source.table.height
        present = source.table.columns
        if not quiet and options.names_edges(present):
            note("The columns have the names of an edge list's. To cluster its vertices, not its rows, give --edges.")
        check_capacity(labels_path, n_rows, 4 + len(present) * (not labels_only))
        with step("Clustering", quiet, has_own_bar=raw) as progress, _naming_limits(has_limits):
            began = time.perf_counter()
            if raw:
                table = source.raw_table(options.named_columns(ignore, present), quiet)
                fitted = fit_raw(source, table, n_clusters, k_range, method, parameters, shared, balance_by)
            else:
                by = choose_by(source, by, lines or bool(text or embed), earlier, ignore)
                present = nameable(present, by)
                roles = options.roles(present, ignore=ignore, categorical=categorical, numeric=numeric, text=text)
                model = covey.Segmenter(n_clusters or "auto", k_range=k_range, method=method, method_params=parameters)
                model.set_params(
                    weights=options.settings(weight, "--weight"),
                    embed=embed,
                    by=by,
                    balance_by=balance_by,
                    random_state=seed,
                    n_jobs=threads,
                    **roles,
                )
                model.set_params(outcomes=options.named_columns(outcome, present), show=show)
                fitted = fit_segments(model, source, earlier, progress, quiet)
        summary = about_run(file, seed) | {"method": method}
        summary |= {"n_rows": n_rows, "streamed": source.is_long, "seconds": round(time.perf_counter() - began, 3)}
        if has_limits:
            from covey.cli.limits import about_limits

            summary["limits"] = {"column": balance_by} | about_limits(fitted.model)
        with step("Writing", quiet):
            written = write_results(fitted, summary | fitted.summary, source, file, labels_path, labels_only)
    if not quiet:
        if raw:
            print(fitted.summary["verdict"])
        else:
            print_segments(fitted.model)
        print(printable(f"Wrote {', '.join(written)} to {out}"))


def _naming_limits(has_limits: bool) -> AbstractContextManager[None]:
    if not has_limits:
        return nullcontext()
    from covey.cli.limits import naming_options

    return naming_options()


def _check_place(method: Method, may_stream: bool, scheduler: str | None, parameters: dict[str, Any]) -> None:
    """Refuse a place where the job cannot run, before a long read."""
    device = parameters.get("device")
    if device and not method.runs_on_gpu:
        raise ValueError("Only the method kmeans runs with --device.")
    if scheduler and not may_stream:
        raise ValueError(f"With --raw or --edges, only these methods run with --scheduler: {streaming_methods()}.")
    if scheduler and device:
        raise ValueError("A scheduler's workers cluster on their processors; leave out --device or --scheduler.")
    options.check_device(device)


def _counts(k: str) -> tuple[int | None, tuple[int, int] | None]:
    """The number of clusters, or else the range to choose it from. Both are None for auto."""
    if k.lower() == "auto":
        return None, None
    match = re.fullmatch(r"(\d+)(?:(?:-|\.\.|:)(\d+))?", k.strip())
    if match is None or int(match[1]) == 0:
        raise ValueError(f"-k takes a whole number from 1 up, a range such as 4-8, or auto, not {k!r}.")
    return (None, (int(match[1]), int(match[2]))) if match[2] else (int(match[1]), None)
