"""`covey example`: a table to try the other commands on."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from covey.cli import options
from covey.cli.console import printable

MAX_LOG_CUSTOMERS = 400_000


def example(
    file: Annotated[Path, Argument(metavar="FILE", help="The new file: .csv, .tsv, .xlsx or .parquet.")],
    rows: Annotated[int, Option(min=1, max=10_000_000, metavar="N", help="How many customers.")] = 3000,
    log: Annotated[bool, Option("--log", help="Write a year of their order lines, about 30 for each.")] = False,
    seed: options.Seed = 0,
) -> None:
    """Write a generated customer table with four planted segments.

    \b
    Examples:
      covey example customers.csv && covey fit customers.csv
      covey example next_month.csv --rows 500 --seed 1
      covey example orders.csv --log --rows 400
    """
    from covey.tables.example import example_table
    from covey.tables.io.outputs import replacing
    from covey.tables.io.writing import write_table
    from covey.tables.logs.example import example_log

    if log and rows > MAX_LOG_CUSTOMERS:
        raise ValueError(f"With --log, --rows is at most {MAX_LOG_CUSTOMERS:,}.")
    with replacing(file.parent) as scratch:
        write_table((example_log if log else example_table)(rows, seed), scratch / file.name)
        if file.exists() and file.read_bytes() != (scratch / file.name).read_bytes():
            raise ValueError(f"{file} exists and is not this example; give another name.")
    print(printable(f"Wrote {'the order lines of ' * log}{rows:,} generated customers to {file}."))
