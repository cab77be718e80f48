import os

import pytest
from sql.engines import DuckDB, Postgres, SQLite


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def database(request, tmp_path):
    """An empty database of each kind."""
    if request.param != "postgres":
        yield {"sqlite": SQLite, "duckdb": DuckDB}[request.param](tmp_path / "shop.db")
    else:
        yield request.getfixturevalue("postgres")


@pytest.fixture
def postgres():
    if not (url := os.environ.get("COVEY_TEST_POSTGRES")):
        pytest.skip("no PostgreSQL: .ci/postgres starts one")
    server = Postgres(url)
    yield server
    server.run(f"DROP SCHEMA {server.schema} CASCADE")
