"""The roll-up, against a plain group-by and against loops over the lines."""

import warnings
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from tables.small_pieces import small_pieces

from covey.tables.columns.roles import GivenRole
from covey.tables.example import example_table
from covey.tables.io.reading import open_table
from covey.tables.logs import lines as lines_module
from covey.tables.logs import totals
from covey.tables.logs.example import example_log
from covey.tables.logs.lines import Lines
from covey.tables.logs.planning import customer_column, plan_rollup
from covey.tables.logs.recipe import Figure, Recipe
from covey.tables.logs.rolling import roll_up

LOG = example_log(120)


def rolled(table, by="customer_id", given=None, **named):
    lines = Lines.of(table, {})
    return roll_up(lines, plan_rollup(lines, by, given or {}, **named))


def test_figures_equal_a_plain_group_by():
    owned = LOG.drop_nulls("customer_id")
    end = pl.lit(owned["ordered_at"].max())
    shares = {f"category {name} share": (pl.col("category") == name).mean() for name in LOG["category"].unique()}
    expected = owned.group_by("customer_id").agg(
        recency=(end - pl.col("ordered_at").max()).dt.total_days(),
        frequency=pl.col("order_id").n_unique(),
        value=(pl.col("unit_price") * pl.col("quantity")).sum(),
        tenure=(end - pl.col("ordered_at").min()).dt.total_days(),
        returns=(pl.col("quantity") < 0).mean(),
        country=pl.col("country").first(),
        **shares,
    )
    found = rolled(LOG)
    assert_frame_equal(found.customers, expected.sort("customer_id"), check_column_order=False, check_dtypes=False)
    assert found.n_unowned == LOG["customer_id"].null_count() > 0
    ids = found.customers["customer_id"].to_numpy()
    assert found.spread(ids, 0).tolist() == LOG["customer_id"].fill_null(0).to_list()


LINE = st.tuples(
    st.sampled_from(["7", "7.0", " 7", "07", "a", "A", "", "NULL", "guest", None]),
    st.none() | st.integers(0, 400 * 24),
    st.sampled_from(["x", "y", "z", None]),
    st.none() | st.integers(-3, 9),
    st.sampled_from(["north", "south", None]),
)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(LINE, max_size=30), st.integers(1, 9))
def test_any_lines_in_any_stretches_give_what_loops_do(rows, stretch):
    rows = [("b", 200 * 24, "x", 1, None), *rows]
    ids, hours, orders, amounts, towns = zip(*rows, strict=True)
    moments = [None if hour is None else datetime(2025, 1, 1) + timedelta(hours=hour) for hour in hours]
    table = pl.DataFrame({"id": ids, "at": moments, "order": orders, "amount": amounts, "town": towns})
    figures = [("recency", "at"), ("frequency", "order"), ("value", "amount"), ("tenure", "at"), ("latest", "town")]
    recipe = Recipe("id", "at", tuple(Figure(kind, kind, (name,)) for kind, name in figures), {}, ("at", "amount"))
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        patch.setattr(lines_module, "STRETCH_LINES", stretch)
        patch.setattr(totals, "MIN_PILE_ROWS", 2)
        patch.setattr(pl, "thread_pool_size", lambda: 2)
        found = roll_up(Lines.of(table.cast({"town": pl.String}), {}), recipe)

    keys = {"7": "7", "7.0": "7", " 7": "7", "07": "07", "a": "a", "A": "A", "b": "b"}
    end = max(hour for id_, hour, *_ in rows if id_ in keys and hour is not None)
    assert found.customers.height == len({keys[id_] for id_ in ids if id_ in keys})
    for place, (id_, recency, frequency, value, tenure, town) in enumerate(found.customers.iter_rows()):
        is_own = [keys.get(each) == keys[id_] for each in ids]
        own = [row for row, mine in zip(rows, is_own, strict=True) if mine]
        known = [row[1] for row in own if row[1] is not None]
        spent = [row[3] for row in own if row[3] is not None]
        dated_towns = [(-1 if row[1] is None else row[1], row[4]) for row in own if row[4]]
        assert (found.owners == place).tolist() == is_own
        assert frequency == len({row[2] for row in own})
        assert value == (sum(spent) if spent else None)
        assert town == (max(dated_towns)[1] if dated_towns else None)
        if not caught:
            assert (recency, tenure) == (((end - max(known)) // 24, (end - min(known)) // 24) if known else (None,) * 2)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_in_pieces_and_in_another_order_gives_the_same(tmp_path, suffix):
    path = tmp_path / f"log.{suffix}"
    shuffled = LOG.sample(fraction=1, shuffle=True, seed=0)
    shuffled.write_csv(path) if suffix == "csv" else shuffled.write_parquet(path, row_group_size=500)
    with small_pieces(20_000):
        table = open_table(path, tmp_path)
        assert len(table.pieces) > 6
        assert customer_column(Lines.of(table, {})) == "customer_id"
        found = rolled(table).customers
    assert_frame_equal(found.cast({"customer_id": pl.Int64}), rolled(LOG).customers, check_column_order=False)


def figures_of(table, by="customer_id", **options):
    return {each.name: each.meaning for each in plan_rollup(Lines.of(table, {}), by, options.pop("given", {})).figures}


def test_the_value_is_price_times_quantity_or_else_the_amount():
    total = LOG.with_columns(LineTotal=pl.col("unit_price") * pl.col("quantity"), ShippingAmount=pl.col("unit_price"))
    assert figures_of(total)["value"] == "sum of unit_price times quantity"
    assert figures_of(total.drop("unit_price"))["value"] == "sum of LineTotal"
    assert figures_of(total)["mean ShippingAmount"] == "mean of ShippingAmount"
    assert figures_of(LOG.drop("quantity"))["value"] == "sum of unit_price"
    assert figures_of(LOG, given={"unit_price": GivenRole("ignored")})["total quantity"] == "sum of quantity"
    assert figures_of(LOG.drop("order_id"))["frequency"] == "number of lines"
    assert list(figures_of(LOG.select("customer_id", "product_code"))) == ["frequency"]


def test_an_orders_total_on_each_of_its_lines_is_warned_of():
    with pytest.warns(UserWarning, match="same on all of an order's lines"):
        figures_of(LOG.with_columns(total=pl.col("unit_price").sum().over("order_id")).drop("unit_price"))


def test_the_date_is_the_orders_however_it_is_written():
    expected = rolled(LOG.with_columns(pl.col("ordered_at").dt.date())).customers["recency"]
    day = pl.col("ordered_at").dt.truncate("1d")
    others = {"shipped": day + pl.duration(days=pl.col("order_id") % 9), "joined": pl.date(2020, 1, 1)}
    serial = day.dt.epoch("d") + 25_569
    for written in day.dt.to_string("%d/%m/%Y"), day.dt.to_string("%Y%m%d").cast(int), day.dt.epoch("s"), serial:
        table = LOG.select(**others).hstack(LOG.with_columns(written)).rename({"ordered_at": "order_time"})
        assert rolled(table).customers["recency"].equals(expected)


def test_a_stray_date_far_ahead_makes_nobody_seem_long_gone():
    stray = LOG.head(1).with_columns(ordered_at=pl.lit(datetime(2099, 1, 1), LOG.schema["ordered_at"]))
    with pytest.warns(UserWarning, match="as late as 2099-01-01; they count as 2025-12-3"):
        found = rolled(pl.concat([LOG, stray])).customers["recency"]
    assert (found != rolled(LOG).customers["recency"]).sum() == 1


def test_outcomes_keep_their_names_and_make_no_figure():
    table = LOG.with_columns(
        value=pl.col("unit_price") * 2,
        complained=pl.when(pl.col("order_id") % 20 == 0).then(pl.lit("Y")).otherwise(pl.lit("N")),
    )
    found = rolled(table, outcomes=["value", "complained"]).customers
    expected = table.drop_nulls("customer_id").group_by("customer_id").agg(pl.sum("value"), pl.max("complained") == "Y")
    assert_frame_equal(found.select(expected.columns), expected.sort("customer_id"))
    assert found["value_2"].equals(rolled(LOG).customers["value"], check_names=False)


def test_a_level_that_names_a_person_or_has_one_customer_gets_no_share():
    busiest = LOG["customer_id"].drop_nulls().mode()[0]
    staff = pl.Series(["John Smith", "Mary Jones", "Peter Brown"]).gather(LOG["order_id"] % 3)
    own = pl.when(pl.col("customer_id") == busiest).then(pl.lit("bespoke")).otherwise("category")
    assert (LOG["customer_id"] == busiest).mean() > 0.02
    recipe = repr(plan_rollup(Lines.of(LOG.with_columns(packed=staff, category=own), {}), "customer_id", {}))
    assert [word in recipe.lower() for word in ("toys", "bespoke", "smith")] == [True, False, False]


def test_only_a_plain_log_is_taken_for_one():
    def found(table):
        return customer_column(Lines.of(table, {}))

    assert found(LOG) == "customer_id"
    assert found(LOG.rename({"customer_id": "Kunden-Nr", "quantity": "Menge"}).drop("order_id")) == "Kunden-Nr"
    assert found(LOG.drop("ordered_at")) is None
    assert found(LOG.rename({"customer_id": "customer_type"})) is None
    assert found(LOG.with_columns(pl.col("customer_id") % 5)) is None
    assert found(LOG.unique("customer_id", maintain_order=True)) is None
    assert found(LOG.filter(pl.col("order_id") == pl.col("order_id").min().over("customer_id"))) is None
    assert found(pl.concat([example_table(200)] * 2)) is None


def test_na_is_no_customer_but_may_be_a_region():
    table = pl.DataFrame({"id": ["EMEA", "NA", "APAC", "NA"], "day": [date(2025, 1, day) for day in range(1, 5)]})
    assert rolled(table, "id").customers["id"].to_list() == ["APAC", "EMEA", "NA"]
    assert np.array_equal(
        rolled(table.with_columns(id=pl.Series(["10", "NA", "9", "NA"])), "id").owners, [1, -1, 0, -1]
    )


@pytest.mark.parametrize(
    ("by", "noun"), [("CustID", "customer"), ("id", "customer"), ("store_no", "store"), ("country", "row")]
)
def test_what_the_rows_are_called(by, noun):
    assert Recipe(by, None, (), {}, ()).noun == noun
