"""A model of a log's customers, whose query rolls the lines up first."""

from datetime import date, datetime
from functools import cache

import numpy as np
import polars as pl
import pytest
import sqlglot

import covey
from covey.sql.dialects import DIALECTS
from covey.sql.logs import LogSteps
from covey.sql.query import segment_query
from covey.tables.logs.example import example_log

pytestmark = pytest.mark.filterwarnings("ignore:.* have no customer in", "ignore:The query measures")


def richer(log):
    """With a column for each kind of figure."""
    rng = np.random.default_rng(0)
    return log.with_columns(
        age=20 + pl.col("customer_id") * 7 % 50,
        joined=(pl.col("customer_id") * 13 % 900 + 18_000).cast(pl.Date).dt.to_string("%d/%m/%Y"),
        rating=pl.Series(rng.integers(1, 6, log.height)),
        is_gift=pl.Series(rng.choice(["yes", "no"], log.height)),
    )


LOG = richer(example_log(120))


@cache
def model():
    figures = covey.Segmenter(3, by="customer_id", method="kmeans").fit(LOG).recipe_.figures
    assert {each.kind for each in figures} >= {"recency", "frequency", "value", "returns", "mean", "share", "latest"}
    weights = {each.name: 1 for each in figures}
    return covey.Segmenter(12, by="customer_id", method="kmeans", weights=weights).fit(LOG)


def spoiled(log):
    rng = np.random.default_rng(0)
    log = log.with_columns(pl.col("customer_id").cast(pl.String).replace({"10007": "guest"}))
    log[0, "ordered_at"] = datetime(9999, 12, 31)
    log[1, "customer_id"] = f"{log[-1, 'customer_id']}.0"
    log[log.height - 5, "country"] = "Narnia"
    return pl.DataFrame([each.scatter(np.flatnonzero(rng.random(len(each)) < 0.1), None) for each in log])


@pytest.mark.filterwarnings("ignore:.* has a few dates as late as")
@pytest.mark.parametrize(("n_customers", "as_of"), [(130, None), (130, date(2026, 3, 1)), (8, None)])
def test_each_line_gets_its_customers_segment(database, n_customers, as_of):
    log = richer(example_log(n_customers, seed=1))
    log = spoiled(log) if n_customers > 100 else log.filter(pl.col("ordered_at").dt.month() < 6)
    expected = model().predict(log, accept_changes=True, as_of=as_of)
    assert len(set(expected)) > 1
    np.testing.assert_array_equal(database.labels(model(), log, as_of=as_of), expected)


def test_the_figures_are_those_of_the_roll_up(database):
    recipe = model().recipe_
    steps = LogSteps(DIALECTS[database.dialect], "customers", {name: name for name in recipe.columns}, recipe)
    encoders = [each for each in model().space_.preparation.numbers.values() if each.kind == "number"]
    steps.roll_up(encoders, None)
    names = [steps.cell(each.name) for each in encoders]
    steps.settle("read", names)
    database.store(LOG)
    found = database.run(
        f"WITH {', '.join(steps.written)} SELECT {', '.join(names)} FROM {steps.last} ORDER BY row_key"
    )
    expected = model().rollup_.select(each.name for each in encoders)
    np.testing.assert_allclose(np.array(found, float), expected.to_numpy(), atol=2e-8)


def test_a_table_that_is_rolled_up_already(database):
    customers = model().rollup_
    labels = database.labels(model(), customers.drop("cluster"), is_rolled_up=True)
    np.testing.assert_array_equal(labels, customers["cluster"])


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake"])
def test_the_other_dialects_parse(dialect):
    (query,) = sqlglot.parse(segment_query(model(), "orders", dialect), dialect)
    assert {each.name for each in query.find_all(sqlglot.exp.Column) if each.table == "t"} == {
        "*",
        *model().recipe_.columns,
    }
