"""Next month's table: read as the model learned to, and refused if a column has changed."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from cli.running import run

import covey
from covey.tables.example import example_table

TABLE, NEW = example_table(1200), example_table(400, seed=1)


@pytest.fixture(scope="module")
def model():
    return covey.Segmenter().fit(TABLE)


def german(table):
    spend = [None if cell is None else f"{cell:,.0f}".replace(",", ".") for cell in table["yearly_spend"]]
    joined = pl.col("joined").dt.strftime("%d/%m/%Y")
    return table.drop("discount_share").with_columns(yearly_spend=pl.Series(spend), joined=joined)


def doubtful_row():
    rows = NEW.with_row_index().filter(pl.col("yearly_spend") > 2000, pl.col("joined").dt.day() < 12)
    return rows["index"][0]


@pytest.mark.parametrize("separator", [";", ","])
def test_one_row_is_read_as_in_a_long_file(separator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    row = doubtful_row()
    for name, table in ("old", TABLE), ("new", NEW), ("one", NEW[row]):
        german(table).write_csv(f"{name}.csv", separator=separator)
    run(["fit", "old.csv", "--labels-only"])
    labels = []
    for name in "new", "one":
        run(["predict", "covey-out", f"{name}.csv", "--labels-only"])
        labels.append(pl.read_csv("labels.csv"))
    assert labels[1].equals(labels[0][row])


def test_a_raw_model_remembers_the_decimal_mark(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.csv").write_text("a;b\n2,5;1\n3,5;1\n2.500;1\n2.600;1\n")
    (tmp_path / "one.csv").write_text("a;b\n2.234;1\n")
    run(["fit", "old.csv", "--raw", "-k", "2", "--labels-only"])
    run(["predict", "covey-out", "one.csv"])
    assert pl.read_csv("labels.csv")["cluster"][0] == pl.read_csv("covey-out/labels.csv")["cluster"][3]


def test_frames_of_text_and_short_files_in_python(tmp_path):
    row = doubtful_row()
    model = covey.Segmenter().fit(german(TABLE).with_columns(pl.col("yearly_spend") + " €"))
    assert model.assign(german(NEW[row])).equals(model.assign(german(NEW))[row])

    for name, table in ("old", TABLE), ("one", NEW[row]):
        german(table).drop("joined").write_csv(tmp_path / f"{name}.csv", separator=";")
    model = covey.Segmenter().fit(covey.read_table(tmp_path / "old.csv"))
    expected = model.assign(NEW[row].with_columns(pl.col("yearly_spend").round()))
    assert model.assign(covey.read_table(tmp_path / "one.csv")).equals(expected)


def test_a_file_from_other_regional_settings_is_read_by_its_own_marks():
    def written(table, mark):
        return table.with_columns(pl.col("yearly_spend", "discount_share").cast(pl.String).str.replace(r"\.", mark))

    model = covey.Segmenter().fit(written(TABLE, ","))
    assert model.assign(written(NEW, ".")).equals(model.assign(NEW))


@pytest.mark.parametrize("n_rows", [2, 4, 12])
@pytest.mark.parametrize("factor", [100, 0.001])
def test_a_few_rows_in_other_units_are_stopped(model, n_rows, factor):
    rows = NEW.drop_nulls("yearly_spend").head(n_rows)
    with pytest.raises(ValueError, match="'yearly_spend' seems to have changed"):
        model.predict(rows.with_columns(pl.col("yearly_spend") * factor))


@pytest.mark.parametrize(
    "change",
    [
        pl.lit(0.0).alias("yearly_spend"),
        pl.lit(250.0).alias("yearly_spend"),
        pl.lit(0).alias("visits"),
        pl.lit("premium").alias("plan"),
        pl.lit("basic").alias("plan"),
        pl.when(pl.int_range(pl.len()) % 5 == 0).then("visits").alias("visits"),
        pl.lit(date(1970, 1, 1)).alias("joined"),
        pl.lit(date(2025, 6, 1)).alias("joined"),
        pl.col("yearly_spend") * (pl.int_range(pl.len()) % 5 == 0),
    ],
    ids=str,
)
def test_a_collapsed_column_is_stopped(model, change):
    with pytest.raises(ValueError, match=f"'{change.meta.output_name()}' seems to have changed"):
        model.predict(NEW.with_columns(change))


@pytest.mark.filterwarnings("ignore:Check the units")
def test_filtered_and_short_files_go_through(model):
    labels = pl.Series(model.predict(NEW))
    for kept in [*(NEW["plan"] == plan for plan in ("basic", "plus", "premium")), NEW["visits"] == 3]:
        assert model.predict(NEW.filter(kept)).tolist() == labels.filter(kept).to_list()
    for start in range(0, 400, 4):
        assert model.predict(NEW[start : start + 4]).tolist() == labels[start : start + 4].to_list()
    model.predict(NEW.filter(pl.col("yearly_spend") < 1e6).top_k(4, by="yearly_spend"))
    model.predict(pl.concat([NEW[0]] * 20))
    for name in "visits", "discount_share", "joined":
        model.predict(TABLE.top_k(12, by=name))


def test_a_code_for_no_answer_that_the_fit_never_saw_is_stopped():
    def rated(table):
        return table.with_columns(rating=(pl.col("visits") // 8 + pl.int_range(pl.len()) % 2 + 1).clip(1, 5))

    new = rated(NEW).with_columns(rating=pl.when(pl.int_range(pl.len()) % 5 == 0).then(99).otherwise("rating"))
    with pytest.raises(ValueError, match=r"'rating' .* now holds 99"):
        covey.Segmenter().fit(rated(TABLE)).predict(new)


def in_month(table, first_day):
    days = (30 - table["days_since_visit"].fill_null(30).to_numpy() / 10).clip(0, 30).astype("m8[D]")
    return table.drop("days_since_visit", "joined").with_columns(last_order=np.datetime64(first_day) + days)


def test_dates_that_move_on_with_the_calendar():
    model = covey.Segmenter().fit(in_month(TABLE, "2026-01-01"))
    expected = model.assign(in_month(NEW, "2026-01-01"))
    later = in_month(NEW, "2026-03-01")
    with pytest.warns(UserWarning, match="'last_order' have moved on.*latest, 2026-03-30"):
        assert model.assign(later).equals(expected)
    with pytest.raises(ValueError, match=r"'last_order' have moved on.*`as_of`"):
        model.assign(later.head(3))
    assert model.assign(later.head(3), as_of="2026-03-30").equals(expected.head(3))
    with pytest.raises(ValueError, match="as-of date must be"):
        model.assign(later, as_of="spring")


@pytest.mark.filterwarnings("ignore:The dates in column")
def test_compact_dates_move_on_too_and_pre_orders_are_not_today():
    def compact(table):
        return table.with_columns(pl.col("last_order").dt.strftime("%Y%m%d").cast(int))

    model = covey.Segmenter().fit(compact(in_month(TABLE, "2026-01-01")))
    expected = model.predict(in_month(NEW, "2026-01-01"))
    later = in_month(NEW, "2026-03-01")
    later[list(range(8)), "last_order"] = date(2026, 12, 31)
    assert np.array_equal(model.predict(compact(later))[8:], expected[8:])
