"""`covey sql`: a query that gives rows their segments inside a database."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import covey
from covey.cli import options
from covey.sql.dialects import DIALECTS

DialectName = StrEnum("DialectName", list(DIALECTS))  # type: ignore[misc]

Case = Literal["keep", "lower", "upper"]
_CASE_HELP = "lower or upper, if the table has the model's column names in that case."
_AS_OF_HELP = "The day on which the table was made, such as 2026-02-28. Its dates are measured from that day."


def sql(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model.covey from `covey fit`.")],
    table: Annotated[str, Option(metavar="NAME", help="The table or view, such as sales.customers.")],
    dialect: Annotated[DialectName, Option(case_sensitive=False, metavar="NAME", help=f"{', '.join(DIALECTS)}.")],
    case: Annotated[Case, Option(case_sensitive=False, metavar="NAME", help=_CASE_HELP)] = "keep",
    column: Annotated[
        list[str] | None, Option(metavar="COLUMN=NAME", help="The table's name for one of the model's columns.")
    ] = None,
    as_of: Annotated[str | None, Option(metavar="DATE", help=_AS_OF_HELP)] = None,
    rolled_up: Annotated[
        bool,
        Option("--rolled-up", help="For a model of a log: the table is like rollup.csv, not the log."),
    ] = False,
) -> None:
    """Print one SELECT that returns a table's columns and each row's segment, to run inside the database.

    \b
    Examples:
      covey sql covey-out/model.covey --table customers --dialect postgres
      covey sql model.covey --table crm.customers --dialect snowflake --case upper
      covey sql model.covey --table customers --dialect duckdb --column "Annual spend=spend"
    """
    from covey.core.base import damage_as_value_error
    from covey.sql.query import segment_query

    pairs = [pair.rpartition("=") for pair in column or []]
    if not all(own and name for own, _, name in pairs):
        raise ValueError("--column takes COLUMN=NAME: the model's name for a column, and then the table's.")
    renamed = {own: name for own, _, name in pairs}
    fitted = covey.load(model / options.MODEL if model.is_dir() else model)
    with damage_as_value_error(fitted):
        query = segment_query(fitted, table, dialect, case=case, renamed=renamed, as_of=as_of, is_rolled_up=rolled_up)
    sys.stdout.buffer.write(f"{query}\n".encode())  # In the terminal's encoding, a level could lose a letter.
    sys.stdout.buffer.flush()
