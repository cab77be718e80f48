"""The whole query, judged by `predict`."""

import sys
from dataclasses import replace
from datetime import timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest
import sqlglot
from cli.running import refused, run

import covey
from covey.sql import steps
from covey.sql.dialects import DIALECTS
from covey.sql.features import Feature
from covey.sql.gaps import estimate_gaps
from covey.sql.query import segment_query
from covey.tables.columns.covariance import estimate_missing, precision_of
from covey.tables.columns.levels import MASK, old_digest_of
from covey.tables.example import example_table

pytestmark = pytest.mark.filterwarnings("ignore:The query measures")
TABLE = example_table(600)


@cache
def model_of(method=None):
    settings = {} if method is None else {"method": method} | ({} if method == "hdbscan" else {"n_clusters": 5})
    return covey.Segmenter(**settings).fit(TABLE)


def spoiled(table):
    """With many more gaps, some new levels, some rows twice, and one that is blank."""
    rng = np.random.default_rng(0)
    columns = []
    for column in table.clone():
        if column.dtype == pl.String:
            column = column.scatter(np.flatnonzero(rng.random(len(column)) < 0.05), "unheard of")
        columns.append(column.scatter(np.flatnonzero(rng.random(len(column)) < 0.2), None))
    table = pl.DataFrame(columns)
    return pl.concat([table, table.head(5), table.clear(1)])


def assert_labels_alike(database, model, table):
    expected = model.predict(table, accept_changes=True)
    assert len(set(expected)) > 1
    np.testing.assert_array_equal(database.labels(model, table), expected)


@pytest.mark.parametrize("method", [None, "kmeans", "fuzzy", "agglomerative", "hdbscan"])
def test_labels_are_those_of_predict(database, method):
    table = spoiled(example_table(600, seed=1))
    assert_labels_alike(database, model_of(method), table)
    if method == "hdbscan":
        assert -1 in model_of(method).predict(table, accept_changes=True)


def test_a_table_of_nothing_but_text(database):
    labels = database.labels(model_of(), TABLE.cast(pl.String).fill_null(""))
    np.testing.assert_array_equal(labels, model_of().predict(TABLE))


def test_a_table_of_nothing_but_categories(database):
    table = TABLE.select("plan", "region", "newsletter")
    assert_labels_alike(
        database, covey.Segmenter(3, weights=dict.fromkeys(table.columns, 1)).fit(table), spoiled(table)
    )


@pytest.mark.parametrize("spread", [0.3, 25])
def test_places(database, spread):
    rng = np.random.default_rng(0)
    north, east = rng.normal(0, spread, (2, 300)) + np.array([[10], [20]])
    table = pl.DataFrame({"latitude": north, "longitude": east, "rent": north + rng.normal(0, spread, 300)})
    model = covey.Segmenter(4, weights=dict.fromkeys(table.columns, 1)).fit(table)
    assert model.space_.preparation.places
    nowhere = pl.DataFrame([(0.0, 0.0, 10.0), (95.0, 20.0, 11.0)], table.schema, orient="row")
    assert_labels_alike(database, model, pl.concat([spoiled(table), nowhere]))


def test_gaps_among_many_related_columns(database):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3000, 3)) @ rng.normal(size=(3, 45)) + rng.normal(0, 0.05, (3000, 45))
    precision = precision_of(rows)
    rows = np.where(rng.random((20, 45)) < np.linspace(0, 1, 20)[:, None], np.nan, rows[:20])
    table = pl.DataFrame(rows, nan_to_null=True)
    own = steps.Steps(DIALECTS[database.dialect], "customers", {name: name for name in table.columns})
    names = [own.let(own.dialect.as_double(own.cell(name))) for name in table.columns]
    own.settle("read", names)
    estimate_gaps(own, [Feature(name, True) for name in names], precision)
    database.store(table.with_row_index("place"))
    join = f"customers AS t JOIN {own.last} ON row_key = {own.key}"
    found = database.run(
        f"WITH RECURSIVE {', '.join(own.written)} SELECT {', '.join(names)} FROM {join} ORDER BY place"
    )
    estimate_missing(rows, precision)
    np.testing.assert_allclose(found, rows, atol=1e-4)


def test_later_dates_are_measured_from_the_given_day(database):
    later = TABLE.with_columns(pl.col("joined") + timedelta(900))
    day = later["joined"].max()
    labels = database.labels(model_of("kmeans"), later, as_of=day)
    np.testing.assert_array_equal(labels, model_of("kmeans").predict(later, as_of=day))
    with pytest.warns(UserWarning, match="measures 'joined' as on the day of the fit"):
        assert (database.labels(model_of("kmeans"), later) != labels).any()


AWKWARD = {
    "plan": 'plan"; DROP TABLE customers; --',
    "visits": "visits' \\ `x` %s :name ?",
    "yearly_spend": "v1",
    "days_since_visit": "segment",
    "discount_share": "größe\nin €",
    "newsletter": "select",
}


@cache
def awkward():
    table = TABLE.with_columns(pl.col("plan").replace({"basic": "it's \\", "plus": "'); --"})).rename(AWKWARD)
    weights = dict.fromkeys(AWKWARD.values(), 1)
    return covey.Segmenter(4, categorical=[AWKWARD["plan"]], weights=weights).fit(table), table


def test_the_command_prints_one_select_in_which_names_stay_text(database, tmp_path):
    model, table = awkward()
    covey.save(model, tmp_path / "model.covey")
    database.store(table, 'my "best".rows')
    printed = run(["sql", str(tmp_path), "--table", '"my ""best"".rows"', "--dialect", database.dialect]).stdout
    rows = database.run(f"CREATE VIEW segmented AS {printed}", "SELECT * FROM segmented ORDER BY customer_id")
    assert database.columns == [*table.columns, "cluster"]
    assert [row[-1] for row in rows] == model.predict(table).tolist()
    assert type(rows[0][-1]) is int


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_parses_as_one_select_with_the_same_names(dialect):
    (query,) = sqlglot.parse(segment_query(awkward()[0], "shop.order", dialect), dialect)
    assert isinstance(query, sqlglot.exp.Select)
    assert set(AWKWARD.values()) <= {each.name for each in query.find_all(sqlglot.exp.Column) if each.table == "t"}
    assert {"it's \\", "'); --"} <= {each.name for each in query.find_all(sqlglot.exp.Literal)}
    assert query.args["from_"].this.name == ("ORDER" if dialect == "snowflake" else "order")


def test_columns_under_other_names(database):
    table = TABLE.rename({"visits": "n"}).rename(str.upper)
    labels = database.labels(model_of(), table, case="upper", renamed={"Visits": "N"})
    np.testing.assert_array_equal(labels, model_of().predict(TABLE))


def test_an_absent_column_is_the_databases_error(database):
    with pytest.raises(Exception, match="visits"):
        database.labels(model_of(), TABLE.drop("visits"))


@cache
def with_masks():
    makers = np.array(["Ford", "Lincoln", "Mercedes", "Walnut", "Oak", "Plain"])[np.arange(600) % 6]
    table = pl.DataFrame({"variation": makers, "price": np.arange(600) % 6 + np.arange(600) / 1000})
    return covey.Segmenter(6, method="kmeans", weights={"variation": 3, "price": 0}).fit(table), table


def test_masked_levels_count_and_stay_out_of_the_query(database):
    model, table = with_masks()
    (encoder,) = (each for each in model.space_.preparation.encoders if each.name == "variation")
    hidden = set(table["variation"].str.to_lowercase()) - set(encoder.keys)
    assert len(hidden) == sum(key.startswith(MASK) for key in encoder.keys) > 0
    assert not any(name in segment_query(model, "customers", database.dialect).lower() for name in hidden)
    assert_labels_alike(database, model, table)


def test_masks_of_the_first_release_are_still_read_but_have_no_query():
    model = covey.Segmenter()
    vars(model).update(vars(with_masks()[0]))
    preparation = model.space_.preparation
    old = replace(preparation.encoders[-1], keys=("oak", old_digest_of("ford")), labels=("Oak", "(value 2)"))
    assert old.read(pl.Series(["Ford", "Oak", "Elm"])).tolist() == [1, 0, 2]
    model.space_ = replace(model.space_, preparation=replace(preparation, encoders=(preparation.encoders[0], old)))
    with pytest.raises(ValueError, match=r"0\.1\.0 hid the values of column 'variation'\. Fit it again"):
        segment_query(model, "customers", "sqlite")


def refusal(model, tmp_path, *options):
    covey.save(model, tmp_path / "model.covey")
    return refused(["sql", str(tmp_path), "--table", "customers", "--dialect", "sqlite", *options])


def test_models_that_sql_cannot_express(tmp_path):
    texts = ["the parcel came late and wet", "my card was charged twice over", "please reset my password for me"] * 20
    assert "by their text" in refusal(covey.Segmenter(3, text="column_1").fit(texts), tmp_path)
    assert "its method, gmm," in refusal(model_of("gmm"), tmp_path)
    assert "without --raw" in refusal(covey.KMeans(2).fit(np.eye(4)), tmp_path)


def test_limits(tmp_path, monkeypatch):
    monkeypatch.setitem(DIALECTS, "sqlite", DIALECTS["sqlite"]._replace(max_characters=1000))
    assert "the limit for sqlite is 1,000" in refusal(model_of(), tmp_path)
    monkeypatch.setattr(steps, "MAX_COLUMNS", 10)
    assert "too many columns" in refusal(model_of(), tmp_path)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--column", "vists=n"], "no column 'vists'; the nearest is 'visits'"),
        (["--column", "visits"], "COLUMN=NAME"),
        (["--table", "a..b"], "--table takes a name"),
        (["--as-of", "soon"], "such as 2026-02-28"),
        (["--rolled-up"], "fitted on a log"),
    ],
)
def test_bad_options(tmp_path, options, words):
    assert words in refusal(model_of(), tmp_path, *options)


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    assert "pip install '.[sql]'" in refusal(model_of(), tmp_path)
