"""Letting a command that reads a file read a database's table or query instead."""

import functools
import inspect
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from covey.cli.console import step

_PANEL = "Reading a database"
_FILE_HELP = (
    "A CSV, TSV, xlsx, Parquet, JSON Lines or .npy file, or a folder of them. "
    "Or a database: a URL such as postgresql://user@host/shop, or a SQLite or DuckDB file."
)
# A Path would lose one of the slashes in a URL.
_File = Annotated[str, Argument(metavar="FILE", help=_FILE_HELP)]
_OPTIONS = {
    "table": Option(metavar="NAME", help="The table or view, such as sales.customers.", rich_help_panel=_PANEL),
    "query": Option(metavar="SQL", help="A SELECT whose rows to read.", rich_help_panel=_PANEL),
}


def reading_databases(command: Callable[..., None]) -> Callable[..., None]:
    """The command, with --table and --query if it takes a `file`. It is given a copy of the rows, and never the URL."""
    signature = inspect.signature(command)
    has_file = "file" in signature.parameters

    @functools.wraps(command)
    def run(**options: Any) -> None:
        from covey.tables.io.databases import copied_rows, find_database, is_url

        for name, value in options.items():
            if isinstance(value, Path) and is_url(str(value)):
                raise ValueError(f"A URL stands where the {name.replace('_', ' ')} file or folder belongs.")
        if not has_file:
            return command(**options)
        file = options.pop("file")
        table = options.pop("table")
        query = options.pop("query")
        if (address := find_database(file)) is None:
            if table is not None or query is not None:
                raise ValueError("--table and --query are for a database, and FILE is not one.")
            return command(file=Path(file), **options)
        with ExitStack() as stack:
            with step("Reading the database", options.get("quiet", False)):
                copy = stack.enter_context(copied_rows(address, table, query))
            command(file=copy, **options)

    if has_file:
        own = [
            each.replace(annotation=_File) if each.name == "file" else each for each in signature.parameters.values()
        ]
        for name, option in _OPTIONS.items():
            annotation = Annotated[str | None, option]
            own.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
        run.__signature__ = signature.replace(parameters=own)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in own}
    return run
