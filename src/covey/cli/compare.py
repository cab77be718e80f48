"""`covey compare`: several methods or searches on one file, ranked."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import covey
from covey.cli import options
from covey.cli.console import print_table, printable, step

_METHODS_HELP = (
    "What to compare: methods as in `covey fit`, searches of k-means (memetic, genetic, swarm, hybrid, lloyd, exact), "
    "or METHOD:SEARCH. Repeat it, or separate with commas. By default, the searches but exact, and automata."
)
_COST_HELP = (
    "What ranks the runs: squares (squared distances to the clusters' means), judge (as in covey fit), "
    "silhouette, or auto, which takes the entries' own objective if they share one, and otherwise the judge."
)
_FILES = "comparison.json", "convergence.png", "runs.csv"


def compare(
    file: options.File,
    k: Annotated[str, Option("-k", "--clusters", metavar="N", help="How many groups: a number, or auto.")] = "auto",
    method: Annotated[
        list[str] | None, Option("--method", "--methods", "-m", metavar="NAMES", help=_METHODS_HELP)
    ] = None,
    runs: Annotated[int, Option(min=1, metavar="N", help="Seeds for each method.")] = 10,
    time_limit: Annotated[float | None, Option(metavar="SECONDS", help="For each run. By default 0.1 or more.")] = None,
    evaluations: Annotated[int | None, Option(min=1, metavar="N", help="A repeatable limit, instead of time.")] = None,
    cost: Annotated[
        Literal["auto", "squares", "judge", "silhouette"], Option(metavar="NAME", help=_COST_HELP)
    ] = "auto",
    out: Annotated[Path | None, Option("--out", "-o", metavar="DIR", help=f"Write {', '.join(_FILES)} here.")] = None,
    raw: Annotated[bool, Option("--raw", help="Cluster the numbers as given. The default for .npy files.")] = False,
    seed: options.Seed = 0,
    quiet: options.Quiet = False,
    threads: options.Threads = None,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    numeric: options.Numeric = None,
    text: options.Text = None,
    weight: options.Weight = None,
    sheet: options.Sheet = None,
    header: options.Header = None,
    separator: options.Separator = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    day_first: options.DayFirst = None,
) -> None:
    """Run several methods or searches on a file at an equal budget, and rank them.

    \b
    Examples:
      covey compare customers.csv --out comparison
      covey compare points.csv -k 20 --raw -m genetic,swarm,lloyd --runs 30 --time-limit 0.5
      covey compare points.npy -k 8 -m kmedians:genetic,kmedians:swarm --evaluations 200
      covey compare customers.csv -m kmeans,gmm,agglomerative --cost squares
    """
    from covey.cli.results_folder import about_run, write_summary
    from covey.cli.source import read_source
    from covey.tables.frames import as_numbers
    from covey.tables.io.formats import Hints
    from covey.tables.io.outputs import check_outputs, replacing
    from covey.tables.io.writing import write_table

    if not (k.lower() == "auto" or (k.isdecimal() and int(k) > 0)):
        raise ValueError(f"-k takes a whole number from 1 up, or auto, not {k!r}.")
    raw = options.is_raw(raw, file, categorical, numeric, text, weight)
    if out is not None:
        check_outputs([out / name for name in _FILES], [file])
    source = read_source(file, Hints(sheet, header, separator, encoding, decimal, day_first), quiet)
    data = source.table
    present = source.table.columns
    roles = options.roles(present, ignore=ignore, categorical=categorical, numeric=numeric, text=text)
    if raw:
        data = as_numbers(source.raw_table(options.named_columns(ignore, present), quiet), source.locate)
    with step("Comparing", quiet) as progress:
        found = covey.compare(
            data,
            method and [name.strip() for names in method for name in names.split(",") if name.strip()],
            int(k) if k.isdecimal() else "auto",
            n_runs=runs,
            time_limit=time_limit,
            max_evaluations=evaluations,
            cost=cost,
            prepare=not raw and covey.Segmenter(weights=options.settings(weight, "--weight"), **roles),
            random_state=seed,
            n_jobs=threads,
            progress=progress,
        )

    if not quiet or out is None:
        print(found.heading)
        (name, *figures), *rows = found.shown()
        print_table([name, *(f"{heading}>" for heading in figures)], rows)
        print(found.verdict)
    if out is not None:
        from covey.plot import convergence

        with step("Writing", quiet), replacing(out, [file]) as scratch:
            write_summary(about_run(file, seed) | found.summary(), scratch / _FILES[0])
            convergence(found).savefig(scratch / _FILES[1], dpi=150)
            write_table(found.runs, scratch / _FILES[2])
        if not quiet:
            print(printable(f"Wrote {', '.join(_FILES)} to {out}"))
