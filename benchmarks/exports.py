"""Public exports with no options: whether segments part an outcome, and whether their query gives `predict`'s labels.

PostgreSQL is measured too if COVEY_TEST_POSTGRES names one, as under .ci/postgres.
"""

import os
import sqlite3
import warnings
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np
import polars as pl

import covey
from benchmarks.harness import Settings, peer, print_table, print_verdict
from covey.sql.features import InexpressibleError
from covey.sql.query import segment_query
from covey.tables.io.formats import NO_HINTS
from covey.tables.io.reading import read_cells
from covey.tables.logs.lines import Lines
from covey.tables.logs.planning import customer_column

GAP_SHARE = 0.05
UNSEEN_SHARE = 0.03


def churn(settings: Settings) -> None:
    model = covey.Segmenter(outcomes="Churn").fit(covey.read_table(settings.data / "exports" / "telco.csv.gz"))
    rates = [each.outcomes[0].mean for each in model.segments_]
    rows = ([each.name, f"{each.share:.0%}", f"{rate:.1%}"] for each, rate in zip(model.segments_, rates, strict=True))
    print_table("telco, with Churn as the outcome", ["segment", "share", "churn"], rows)
    ratio = max(rates) / min(rates)
    print_verdict("The highest churn over the lowest", f"{ratio:.1f}", "5", ratio >= 5)


def damaged(table: pl.DataFrame, model: Any) -> pl.DataFrame:
    """With gaps in every column, and a level that the model never saw in each category."""
    rng = np.random.default_rng(0)
    categories = {each.name for each in model.columns_ if each.role in ("category", "ordinal")}

    def spoil(cells: pl.Series) -> pl.Series:
        if cells.name in categories and cells.dtype == pl.String:
            cells = cells.set(pl.Series(rng.random(len(cells)) < UNSEEN_SHARE), "Never seen before")
        return cells.clone().scatter(np.flatnonzero(rng.random(len(cells)) < GAP_SHARE), None)

    return pl.DataFrame(map(spoil, table.iter_columns()))


def in_database(dialect: str, table: pl.DataFrame, model: Any) -> np.ndarray:
    # PostgreSQL cuts a name off at 63 bytes, so a survey's questions could not be its columns.
    renamed = {name: f"column {place}" for place, name in enumerate(table.columns) if len(name.encode()) > 63}
    query = f"SELECT cluster FROM ({segment_query(model, 'export', dialect, renamed=renamed)}) AS found ORDER BY place"
    export = table.rename(renamed).with_row_index("place").cast({"place": pl.Int64})
    if dialect == "duckdb":
        with peer("duckdb").connect() as connection:
            connection.from_arrow(export.to_arrow()).create("export")
            return np.ravel(connection.execute(query).fetchall())
    if dialect == "sqlite":
        with closing(sqlite3.connect(":memory:")) as connection:
            export.to_pandas().to_sql("export", connection, index=False)
            return np.ravel(connection.execute(query).fetchall())
    url = os.environ["COVEY_TEST_POSTGRES"].replace("://", "+psycopg://", 1)
    with peer("sqlalchemy").create_engine(url).connect() as connection:
        export.to_pandas().to_sql("export", connection, index=False, if_exists="replace")
        return np.ravel(connection.connection.execute(query).fetchall())


def queries(settings: Settings) -> None:
    dialects = ["sqlite", "duckdb", *["postgres"] * ("COVEY_TEST_POSTGRES" in os.environ)]
    shares = []

    def rows() -> Iterator[list[Any]]:
        for path in sorted((settings.data / "exports").glob("*.gz")):
            name = path.name.partition(".")[0]
            table = covey.read_table(path)
            model = covey.Segmenter(by=customer_column(Lines.of(read_cells(path, NO_HINTS).cells, {}))).fit(table)
            try:
                segment_query(model, "export", "sqlite")
            except InexpressibleError as error:
                yield [name, error, *[""] * len(dialects)]
                continue
            tables = table, damaged(table, model)
            expected = [model.predict(each, accept_changes=True) for each in tables]
            cells = []
            for dialect in dialects:
                same = [np.mean(in_database(dialect, a, model) == b) for a, b in zip(tables, expected, strict=True)]
                shares.extend(same)
                cells.append(", ".join(f"{each:.2%}" for each in same))
            yield [name, f"{table.height:,}", *cells]

    with warnings.catch_warnings(action="ignore"):
        title = "Rows with predict's label: as given, and with gaps and unseen levels"
        print_table(title, ["table", "rows", *dialects], rows())
    print_verdict("The least", f"{min(shares):.2%}", "99.9%", min(shares) >= 0.999)


def run(settings: Settings) -> None:
    churn(settings)
    queries(settings)
