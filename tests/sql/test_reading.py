"""The commands on a database's table or query."""

import json
import socket
import sys
import zipfile
from urllib.parse import quote, urlsplit

import polars as pl
import pytest
from cli.running import refused, run
from polars.testing import assert_frame_equal
from sql.engines import DuckDB, SQLite

from covey.tables.encoders.number import as_floats
from covey.tables.example import example_table
from covey.tables.io import databases, reading

TABLE = example_table(400)
SECRET = "s3cr/et:w%rd"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    monkeypatch.setattr("tempfile.tempdir", None)
    yield
    assert not list((tmp_path / "scratch").glob("covey-*/*/*.parquet"))


def rows_of(url, table=None, query=None):
    with databases.copied_rows(databases.find_database(url), table, query) as folder:
        return reading.read_cells(folder).cells


def test_fit_and_predict_give_what_they_give_for_a_file(database, tmp_path):
    database.store(TABLE)
    TABLE.write_csv("customers.csv")
    run(["fit", "customers.csv", "-k", "4", "--method", "kmeans", "--out", "file", "--labels-only"])
    run(["fit", database.url, "--table", "customers", "-k", "4", "--method", "kmeans", "--out", "out"])
    expected = pl.read_csv("file/labels.csv")["cluster"]
    labels = pl.read_csv("out/labels.csv")
    assert labels.columns[: TABLE.width] == TABLE.columns
    assert labels["cluster"].equals(expected)
    assert json.loads((tmp_path / "out/summary.json").read_text())["file"] == "customers"
    query = "SELECT * FROM customers WHERE email LIKE '%@%' AND region <> ':a' ORDER BY customer_id DESC;"
    run(["predict", "out", database.url, "--query", query])
    assert pl.read_csv("labels.csv")["cluster"].equals(expected.reverse())


def test_a_long_table_comes_in_batches_and_streams(database, monkeypatch):
    table = TABLE.sort("notes", "yearly_spend")  # The first batches have none of either.
    database.store(table)
    monkeypatch.setattr(databases, "BATCH_CELLS", 5 * TABLE.width)
    assert_frame_equal(rows_of(database.url).drop("joined"), table.drop("joined"), check_dtypes=False)
    monkeypatch.setattr(databases, "BATCH_CELLS", 100 * TABLE.width)
    monkeypatch.setattr(reading, "LARGE_BYTES", 0)
    assert "Streaming 400 rows" in run(["fit", database.url, "-k", "4", "--labels-only"]).stderr


@pytest.mark.parametrize("kind", [SQLite, DuckDB])
def test_a_database_file_needs_no_url(kind, tmp_path):
    kind(tmp_path / "my #1 shop.db").store(TABLE)
    assert rows_of("my #1 shop.db", "Customers").shape == TABLE.shape


def test_a_tables_name_stays_text(database):
    name = 'a "b"; DROP 5% :c'
    database.store(TABLE.head(3), name)
    assert rows_of(database.url, name).height == 3


def test_sqlite_mixes_types_in_a_column(tmp_path):
    database = SQLite(tmp_path / "shop.db")
    database.run("CREATE TABLE t (a, b)", "INSERT INTO t VALUES (1, 1), (2.5, 'n/a'), (NULL, 2.5)")
    assert rows_of(database.url).rows() == [(1.0, "1"), (2.5, "n/a"), (None, "2.5")]


@pytest.mark.parametrize("database", ["duckdb", "postgres"], indirect=True)
def test_rich_types(database):
    identifier = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    database.run("CREATE TABLE t (a INTEGER)")
    query = f"""SELECT CAST(1.234 AS DECIMAL(9, 3)) AS price, CAST('{identifier}' AS UUID) AS id,
        TIMESTAMPTZ '2024-01-01 02:00:00+02' AS seen, INTERVAL '90 seconds' AS wait, TRUE AS price,
        ARRAY[1.5, 2] AS vector, CAST('{{"a": 1}}' AS JSON) AS extra"""
    rows = rows_of(database.url, query=query)
    assert rows.select("price", "id", "price_2").row(0) == (1.234, identifier, True)
    assert rows["vector"].cast(pl.List(pl.Float64)).to_list() == [[1.5, 2]]
    assert rows["seen"].dt.epoch("s").item() == 1_704_067_200
    assert as_floats(rows["wait"]).tolist() == [90]


@pytest.mark.parametrize(
    "query", ["DELETE FROM customers RETURNING *", "DROP TABLE customers", "COMMIT; DROP TABLE customers"]
)
def test_a_query_cannot_change_the_database(database, query):
    database.store(TABLE)
    refused(["fit", database.url, "--query", query])
    assert database.run("SELECT COUNT(*) FROM customers") == [(400,)]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "with --table or --query; it has customers, orders."),
        (["--table", "custmers"], "no table 'custmers'; the nearest is 'customers'."),
        (["--table", "other.customers"], "Cannot read the table: "),
        (["--table", "orders"], "The table orders has no rows."),
        (["--table", "orders", "--query", "SELECT 1"], "not both"),
        (["--query", "SELECT age FROM customers"], "The database refused the query: "),
        (["--query", "SELECT * FROM orders"], "The query gives no rows."),
        (["--table", "customers", "--ignore", "age"], "no column 'age'"),
    ],
)
def test_bad_requests(database, options, words):
    database.store(TABLE.head(20))
    database.store(TABLE.clear(), "orders")
    assert words in refused(["fit", database.url, *options])


def test_bad_files(tmp_path):
    TABLE.write_csv("customers.csv")
    for scheme in "sqlite", "duckdb":
        assert "no database file 'absent.db'" in refused(["fit", f"{scheme}:///absent.db"])
        assert not (tmp_path / "absent.db").exists()
    assert "not a database" in refused(["fit", "sqlite:///customers.csv"])
    assert "FILE is not one" in refused(["fit", "customers.csv", "--table", "customers"])


@pytest.mark.parametrize("module", ["sqlalchemy", "duckdb"])
def test_the_missing_extra_is_named(module, tmp_path, monkeypatch):
    DuckDB(tmp_path / "shop.db").store(TABLE)
    monkeypatch.setitem(sys.modules, module, None)
    assert "pip install '.[sql]'" in refused(["fit", "shop.db"])


@pytest.fixture
def closed_port():
    """A port of this test's own, at which nothing answers."""
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        yield own.getsockname()[1]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("fit postgresql://ann:{secret}@{host}/shop", "Cannot connect to the database"),
        ("fit postgres://ann@{host}/shop?password={secret}", "Cannot connect to the database"),
        ("fit postgresql://ann:{secret}@{host}/shop?sslmode={secret}", "Cannot connect to the database"),
        ("fit postgresql://ann:x@{secret}@{host}/shop", "%40"),
        ("fit postgresql://ann:{secret}/shop", "not of a form"),
        ("fit ann:{secret}@{host}/shop", "not of a form"),
        ("fit password={secret}", "not of a form"),
        ("fit unheard://ann:{secret}@{host}/shop", "no SQLAlchemy driver for unheard://"),
        ("predict postgresql://ann:{secret}@{host}/shop model.covey", "where the model"),
        ("sql postgresql://ann:{secret}@{host}/shop --table t --dialect postgres", "where the model"),
        ("fit a.csv --out postgresql://ann:{secret}@{host}/shop", "where the out"),
        ("fit customers postgresql://ann:{secret}@{host}/shop", "unexpected extra argument"),
        ("postgresql://ann:{secret}@{host}/shop", "No such command"),
    ],
)
def test_no_message_holds_the_password(command, words, closed_port):
    result = run(command.format(secret=quote(SECRET, ""), host=f"127.0.0.1:{closed_port}").split(), status=2)
    assert words in result.stderr
    assert "s3cr" not in result.output


def test_no_result_holds_the_postgres_password(postgres, tmp_path):
    postgres.store(TABLE)
    password = urlsplit(postgres.url).password
    said = run(["fit", postgres.url, "--table", f"{postgres.schema}.customers", "-k", "4", "--out", "out"]).output
    with zipfile.ZipFile("out/model.covey") as model:
        contents = [
            said.encode(),
            *map(model.read, model.namelist()),
            *(each.read_bytes() for each in tmp_path.glob("out/*")),
        ]
    assert not any(password.encode() in each for each in contents)
    error = refused(["fit", postgres.url.replace(password, "wr0ng")])
    assert "password authentication failed" in error
    assert "wr0ng" not in error
