"""Three real databases behind one interface, by their own drivers."""

import sqlite3
import uuid
from contextlib import closing

import duckdb
import numpy as np
import polars as pl
import psycopg

from covey.sql.dialects import DIALECTS
from covey.sql.query import segment_query
from covey.sql.steps import KEY, Steps

TYPES = {
    pl.String: "TEXT",
    pl.Float64: "DOUBLE PRECISION",
    pl.Boolean: "BOOLEAN",
    pl.Date: "DATE",
    pl.Datetime: "TIMESTAMP",
    pl.Time: "TIME",
    pl.Duration: "INTERVAL",
}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class Database:
    def run(self, *statements):
        """The rows of the last one."""
        with closing(self.connect()) as connection:
            for statement in statements:
                cursor = connection.execute(statement)
            self.columns = [each[0] for each in cursor.description or []]
            return cursor.fetchall() if cursor.description else None

    def store(self, table, name="customers"):
        columns = (f"{quoted(each)} {TYPES.get(kind.base_type(), 'BIGINT')}" for each, kind in table.schema.items())
        self.run(f"DROP TABLE IF EXISTS {quoted(name)}", f"CREATE TABLE {quoted(name)} ({', '.join(columns)})")
        with closing(self.connect()) as connection:
            self.insert(connection, quoted(name), table)

    def in_order(self, table, query):
        """The query's last column, for a table that it gets with the rows' numbers in front."""
        self.store(table.with_row_index("place"))
        rows = sorted(self.run(query), key=lambda row: row[0])
        assert [row[0] for row in rows] == list(range(table.height))
        return np.array([row[-1] for row in rows], float)

    def labels(self, model, table, **settings):
        return self.in_order(table, segment_query(model, "customers", self.dialect, **settings))

    def values(self, cells, read):
        """What the steps that `read` adds make of a column."""
        steps = Steps(DIALECTS[self.dialect], "customers", {cells.name: cells.name})
        value = read(steps)
        steps.settle("read", [value])
        join = f"customers AS t JOIN {steps.last} ON {KEY} = {steps.key}"
        return self.in_order(cells.to_frame(), f"WITH {', '.join(steps.written)} SELECT place, {value} FROM {join}")


class SQLite(Database):
    dialect = "sqlite"

    def __init__(self, path):
        self.path = path
        self.url = f"sqlite:///{path}"

    def connect(self):
        return sqlite3.connect(self.path, isolation_level=None)

    def insert(self, connection, name, table):
        table = table.with_columns(
            pl.col(pl.Date, pl.Datetime, pl.Time).cast(pl.String), pl.col(pl.Duration).dt.total_seconds()
        )
        connection.execute("BEGIN")
        connection.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * table.width)})", table.rows())
        connection.execute("COMMIT")


class DuckDB(Database):
    dialect = "duckdb"

    def __init__(self, path):
        self.path = path
        self.url = f"duckdb:///{path}"

    def connect(self):
        return duckdb.connect(self.path)

    def insert(self, connection, name, table):
        connection.register("given", table)
        connection.execute(f"INSERT INTO {name} SELECT * FROM given")


class Postgres(Database):
    """A schema of its own on the server."""

    dialect = "postgres"

    def __init__(self, url):
        self.schema = f"covey_{uuid.uuid4().hex}"
        self.url = f"{url}?options=-csearch_path%3D{self.schema}"
        self.run(f"CREATE SCHEMA {self.schema}")

    def connect(self):
        return psycopg.connect(self.url, autocommit=True)

    def insert(self, connection, name, table):
        with connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
            for row in table.iter_rows():
                copy.write_row(row)
