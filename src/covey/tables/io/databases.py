"""A database's table or query, copied to Parquet files, which are then read as any others are.

Nothing here writes to the database, and no message quotes its address but through `Address.hiding_secrets`.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import date, time, timedelta
from decimal import Decimal
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus

import polars as pl

from covey.extras import import_extra
from covey.forks import require_polars
from covey.tables.io.disk import naming_full_disk, scratch_folder
from covey.tables.io.formats import and_more, bytes_at, column_names

BATCH_CELLS = 1_000_000
CONNECT_SECONDS = 10
MAX_TABLES_LISTED = 8
_EXAMPLE = "postgresql://USER@HOST/DATABASE or sqlite:///FILE"
_ADDRESS = re.compile(r"\w[\w+.-]+:(?:[/\\]|\S*@)|(?i:password|pwd) ?=")
"""A drive's letter is no scheme, and `Path` leaves a URL only one of its slashes."""
_FILE_SIGNATURES = {"sqlite": rb"SQLite format 3\0", "duckdb": rb".{8}DUCK"}
_SECRET_SETTING = re.compile(r"pass|pwd|secret|token|key|credential|odbc_connect", re.IGNORECASE)
_PLAIN_DUCKDB_TYPE = re.compile(
    r"(BOOLEAN|U?(TINY|SMALL|BIG)?INT(EGER)?|FLOAT|DOUBLE|VARCHAR|BLOB|DATE|TIME|TIMESTAMP.*)(\[\d*\])*|STRUCT.*"
)
_PLAIN_CELLS = (int, float, str, bytes, date, time, timedelta, type(None))


class Address(NamedTuple):
    """Where a database is. `url` is SQLAlchemy's, which prints without its password."""

    url: Any

    @property
    def kind(self) -> str:
        return self.url.get_backend_name()

    def hiding_secrets(self, text: str) -> str:
        settings = self.url.normalized_query.items()
        secrets = [
            self.url.password,
            *(each for name, values in settings if _SECRET_SETTING.search(name) for each in values),
        ]
        forms = {form for secret in filter(None, secrets) for form in (secret, quote(secret, ""), quote_plus(secret))}
        for form in sorted(forms, key=len, reverse=True):
            text = text.replace(form, "***")
        return text


def is_url(text: str) -> bool:
    """Whether this is meant as an address, however badly it is written."""
    return _ADDRESS.search(text) is not None and not _exists(text)


def without_urls(message: str) -> str:
    """For a message that quotes a command line, where a URL may hold a password."""
    return _ADDRESS.split(message)[0] + "..." if _ADDRESS.search(message) else message


def _exists(text: str) -> bool:
    try:
        return Path(text).exists()
    except OSError:  # The name is too long for a file.
        return False


def find_database(text: str) -> Address | None:
    """The database that a URL or a file's name stands for, or None if it is an ordinary file."""
    kind = None if is_url(text) else _file_kind(Path(text))
    if kind is None and not is_url(text):
        return None
    sqlalchemy = import_extra("sqlalchemy", "sql", "Reading a database")
    if kind is not None:
        return Address(sqlalchemy.URL.create(kind, database=text))
    # After a bare @, the rest of a password would pass for the host, and messages name the host.
    if text.count("@") > 1 and not text.startswith(tuple(_FILE_SIGNATURES)):
        raise ValueError("The database URL has more than one @; write it as %40 in a name or a password.")
    try:
        url = sqlalchemy.make_url(text.strip())
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise ValueError(f"The database URL is not of a form such as {_EXAMPLE}.") from None
    return Address(url.set(drivername="postgresql+psycopg") if url.drivername in ("postgres", "postgresql") else url)


def _file_kind(path: Path) -> str | None:
    opening = bytes_at(path, 0, 16) if path.is_file() else b""
    return next((kind for kind, signature in _FILE_SIGNATURES.items() if re.match(signature, opening, re.DOTALL)), None)


@contextmanager
def copied_rows(address: Address, table: str | None, query: str | None) -> Iterator[Path]:
    """A private folder that holds the rows until the block ends. It is named after the table."""
    require_polars()
    if table is not None and query is not None:
        raise ValueError("Give --table or --query, not both.")
    if address.kind in _FILE_SIGNATURES and not Path(address.url.database or "").is_file():
        raise ValueError(address.hiding_secrets(f"There is no database file {address.url.database or ''!r}."))
    with scratch_folder() as scratch:
        with (
            naming_full_disk(scratch.parent, "a working copy of the rows", "set TMPDIR to a folder on another disk"),
            closing(_DuckDB(address) if address.kind == "duckdb" else _Alchemy(address)) as database,
            _explaining(
                address, database.errors, "The database refused the query" if query else "Cannot read the table"
            ),
        ):
            name = "query"
            if query is None:
                parts = table_parts(table) if table is not None else [_only_table(database.tables())]
                name = re.sub(r"[^\w -]", "_", parts[-1])[:60]
                query = _select_all(database, parts)
            folder = scratch / name
            folder.mkdir()
            if database.copy(query.strip().rstrip(";"), folder) == 0:
                raise ValueError("The query gives no rows." if name == "query" else f"The table {name} has no rows.")
        yield folder


def table_parts(name: str) -> list[str]:
    """The names in schema.table. One that holds a dot stands in double quotes."""
    part = r'"(?:[^"]|"")+"|`[^`]+`|[^."`][^.]*'
    if not re.fullmatch(rf"(?:{part})(?:\.(?:{part}))*", name):
        raise ValueError(f"--table takes a name such as customers or sales.customers, not {name!r}.")
    parts = re.findall(part, name)
    return [each[1:-1].replace('""', '"') if each[0] in '"`' else each for each in parts]


def _only_table(names: list[str]) -> str:
    if len(names) != 1:
        raise ValueError(f"Say what to read from the database, with --table or --query; {_listing(names)}.")
    return names[0]


def _listing(names: list[str]) -> str:
    shown = ", ".join(sorted(names)[:MAX_TABLES_LISTED]) + and_more(len(names) - MAX_TABLES_LISTED)
    return f"it has {shown}" if names else "its default schema has no table"


def _select_all(database: "_Alchemy | _DuckDB", parts: list[str]) -> str:
    if len(parts) == 1 and parts[0] not in (names := database.tables()):
        alike = [name for name in names if name.casefold() == parts[0].casefold()]
        if len(alike) != 1:
            near = get_close_matches(parts[0], names, 1)
            hint = f"the nearest is {near[0]!r}" if near else _listing(names)
            raise ValueError(f"The database has no table {parts[0]!r}; {hint}.")
        parts = alike
    return f"SELECT * FROM {'.'.join(map(database.quoted, parts))}"


@contextmanager
def _explaining(address: Address, errors: tuple[type[Exception], ...], failure: str) -> Iterator[None]:
    """Turn a driver's error into one sentence. The error itself is dropped, as it may hold the password."""
    try:
        yield
    except errors as error:
        cause = address.hiding_secrets(str(getattr(error, "orig", None) or error))
        first_line = " ".join(cause.strip().partition("\n")[0].split()).rstrip(".")
        raise ValueError(f"{failure}: {first_line}.") from None


class _Alchemy:
    """Any database for which SQLAlchemy has a driver. Its one transaction is never committed."""

    def __init__(self, address: Address) -> None:
        import sqlalchemy

        self.errors = (sqlalchemy.exc.SQLAlchemyError,)
        url = address.url
        options: dict[str, Any] = {"no_parameters": True}
        if address.kind == "sqlite":
            url = url.set(database=Path(url.database).resolve().as_uri(), query={"mode": "ro", "uri": "true"})
        elif address.kind == "postgresql":
            options["postgresql_readonly"] = True
            if "psycopg" in url.drivername:
                url = url.set(query={"connect_timeout": str(CONNECT_SECONDS), **url.query})
        with _explaining(address, (Exception,), "Cannot connect to the database"):
            try:
                engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
            except (sqlalchemy.exc.NoSuchModuleError, ImportError) as error:
                if url.drivername == "postgresql+psycopg":
                    import_extra("psycopg", "sql", "reading PostgreSQL")
                raise ImportError(f"no SQLAlchemy driver for {url.drivername}:// is installed") from error
            self.connection = engine.connect().execution_options(**options)

    def close(self) -> None:
        self.connection.close()

    def quoted(self, name: str) -> str:
        # The preparer doubles a % for drivers that take it for a parameter, and no parameters are passed.
        quoted = self.connection.dialect.identifier_preparer.quote(name)
        return quoted.replace("%%", "%") if quoted.count("%") > name.count("%") else quoted

    def tables(self) -> list[str]:
        import sqlalchemy

        inspector = sqlalchemy.inspect(self.connection)
        names = inspector.get_table_names() + inspector.get_view_names()
        if self.connection.dialect.name == "postgresql":
            names += inspector.get_materialized_view_names()
        return names

    def copy(self, query: str, folder: Path) -> int:
        result = self.connection.execution_options(stream_results=True).exec_driver_sql(query)
        names = column_names(list(result.keys()))
        n_rows = 0
        for number, rows in enumerate(result.partitions(max(BATCH_CELLS // max(len(names), 1), 1))):
            columns = [_column(name, cells) for name, cells in zip(names, zip(*rows, strict=True), strict=True)]
            pl.DataFrame(columns).write_parquet(folder / f"part-{number}.parquet")
            n_rows += len(rows)
        return n_rows


def _column(name: str, cells: Sequence[Any]) -> pl.Series:
    """SQLite's columns may mix numbers and text, which then come as a text file's would."""
    kinds = set(map(type, cells)) - {type(None)}
    if not all(issubclass(kind, _PLAIN_CELLS) for kind in kinds):
        cells = list(map(_plain_cell, cells))
        kinds = set(map(type, cells)) - {type(None)}
    if kinds == {int, float}:
        return pl.Series(name, cells, pl.Float64)
    if len(kinds) > 1:
        cells = [None if cell is None else str(cell) for cell in cells]
    return pl.Series(name, cells, pl.List(pl.Float64) if kinds == {list} else None)


def _plain_cell(cell: Any) -> Any:
    if isinstance(cell, Decimal):
        is_whole = cell.as_tuple().exponent == 0
        return float(cell) if not is_whole else int(cell) if abs(cell) < 2**63 else str(cell)
    if isinstance(cell, list) and all(isinstance(each, int | float | Decimal) for each in cell):
        return list(map(float, cell))
    if isinstance(cell, list | dict):
        return json.dumps(cell, default=str, ensure_ascii=False).encode()  # As bytes, it is not taken for a text.
    return cell if isinstance(cell, _PLAIN_CELLS) else bytes(cell) if isinstance(cell, memoryview) else str(cell)


class _DuckDB:
    """It writes Parquet itself."""

    def __init__(self, address: Address) -> None:
        duckdb = import_extra("duckdb", "sql", "Reading DuckDB")
        self.errors = (duckdb.Error,)
        path = Path(address.url.database).resolve()
        with _explaining(address, self.errors, "Cannot open the database"):
            self.connection = duckdb.connect(path, read_only=True, config={"autoinstall_known_extensions": False})

    def close(self) -> None:
        self.connection.close()

    @staticmethod
    def quoted(name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def tables(self) -> list[str]:
        return [name for (name,) in self.connection.sql("SHOW TABLES").fetchall()]

    def copy(self, query: str, folder: Path) -> int:
        if [each.type.name for each in self.connection.extract_statements(query)] != ["SELECT"]:
            raise ValueError("The query must be one SELECT.")
        rows = self.connection.sql(query)
        columns = zip(column_names(rows.columns), map(str, rows.types), strict=True)
        plain = [
            f"{self._plain(f'#{place}', kind)} AS {self.quoted(name)}" for place, (name, kind) in enumerate(columns, 1)
        ]
        part = folder / "part-0.parquet"
        rows.project(", ".join(plain)).write_parquet(str(part))
        return pl.scan_parquet(part, glob=False).select(pl.len()).collect().item()

    @staticmethod
    def _plain(column: str, kind: str) -> str:
        if kind == "INTERVAL":
            return f"epoch({column})"
        if re.fullmatch(r"DECIMAL\(\d+,[1-9]\d*\)", kind):
            return f"CAST({column} AS DOUBLE)"
        if re.fullmatch(r"DECIMAL.*\[\d*\]", kind):
            return f"CAST({column} AS DOUBLE[])"
        return column if _PLAIN_DUCKDB_TYPE.fullmatch(kind) else f"CAST({column} AS VARCHAR)"
