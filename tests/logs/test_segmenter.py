"""`Segmenter` with `by`, and the names that a user gives."""

import pickle
import zipfile
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

import covey
from covey.tables.example import example_table
from covey.tables.logs.example import example_log, planted_log

pytestmark = pytest.mark.filterwarnings("ignore:.* have no customer in")
LOG, KINDS = planted_log(200)


@pytest.fixture(scope="module")
def model():
    with pytest.warns(UserWarning, match=f"{LOG['customer_id'].null_count()} of {len(LOG):,} lines have no customer"):
        return covey.Segmenter(3, by="Customer ID").fit(LOG)


def test_customers_are_segmented_and_each_line_takes_its_own(model):
    assert adjusted_rand_score(KINDS, model.rollup_["cluster"]) > 0.9
    assert [each.size for each in model.segments_] == np.bincount(model.rollup_["cluster"]).tolist()
    expected = LOG.join(model.rollup_, "customer_id", "left", maintain_order="left")["cluster"].fill_null(-1)
    assert model.labels_.tolist() == model.predict(LOG).tolist() == expected.to_list()
    assert_frame_equal(model.assignments_, model.assign(LOG))
    assert model.get_params() == covey.Segmenter(3, by="Customer ID").get_params()


def test_a_return_or_a_category_never_bought_makes_no_segment():
    log, kinds = planted_log(2000)
    model = covey.Segmenter(by="customer_id").fit(log)
    assert adjusted_rand_score(kinds, model.rollup_["cluster"]) > 0.9
    assert not any("you asked" in column.treatment for column in model.columns_)
    model = covey.Segmenter(3, by="customer_id", weights={"Returns": 2}).fit(LOG)
    assert {column.name: column.weight for column in model.columns_}["returns"] == 2


def test_a_saved_model_keeps_the_recipe_and_no_customer(model, tmp_path):
    covey.save(model, tmp_path / "model.covey")
    loaded = covey.load(tmp_path / "model.covey")
    assert loaded.rollup_ is None
    with zipfile.ZipFile(tmp_path / "model.covey") as archive:
        assert not any(b'"frame"' in archive.read(name) for name in archive.namelist())
    for each in loaded, pickle.loads(pickle.dumps(model)):
        assert_frame_equal(each.roll_up(LOG), model.rollup_)
    new, kinds = planted_log(150, seed=1)
    as_text = new.cast(pl.String).rename(str.upper).select(pl.all().reverse())
    assert adjusted_rand_score(kinds, loaded.roll_up(as_text)["cluster"]) > 0.9
    assert loaded.predict(model.rollup_).tolist() == model.rollup_["cluster"].to_list()


def test_a_few_customers_are_measured_from_the_fits_last_day_or_from_as_of(model):
    lapsed = model.rollup_.filter(pl.col("recency") > 200).head(3)
    lines = LOG.filter(pl.col("customer_id").is_in(lapsed["customer_id"].implode()))
    assert_frame_equal(model.roll_up(lines), lapsed)
    assert (model.roll_up(lines, as_of="2026-01-10")["recency"] - lapsed["recency"]).to_list() == [10] * 3
    with pytest.raises(ValueError, match="runs to 2025-12-31, past the day"):
        model.predict(LOG, as_of="2025-06-30")


def test_a_much_shorter_log_is_warned_of(model):
    with pytest.warns(UserWarning, match="covers 9. days and the model's covered 36."):
        model.predict(LOG.filter(pl.col("ordered_at") > datetime(2025, 10, 1)), accept_changes=True)


def test_options_name_the_logs_columns_or_the_figures():
    fitted = covey.Segmenter(3, by="customer_id", ignore=["tenure", "country"], weights={"category": 0.25, "value": 2})
    weights = {column.name: column.weight for column in fitted.fit(LOG).columns_}
    assert "country" not in weights
    assert (weights["tenure"], weights["value"], weights["category toys share"]) == (0, 2, 0.25)
    assert fitted.set_params(by=None, ignore=None, weights=None).fit(example_table(200)).recipe_ is None


@pytest.mark.parametrize(
    ("settings", "table", "message"),
    [
        ({"by": "custmer_id"}, LOG, "no column 'custmer_id'; the nearest is 'customer_id'"),
        ({"by": ["customer_id"]}, LOG, "the name of one column"),
        ({"by": "customer_id", "text": "category"}, LOG, "A roll-up has no texts"),
        ({"by": "customer_id"}, LOG.with_columns(customer_id=None), "is empty"),
        ({"by": "customer_id"}, LOG.with_columns(customer_id=1), "only one customer"),
    ],
)
def test_bad_input(settings, table, message):
    with pytest.raises(ValueError, match=message):
        covey.Segmenter(**settings).fit(table)


def test_the_report_takes_the_log(model, tmp_path):
    covey.write_report(model, LOG, tmp_path / "report.html")
    for page in (tmp_path / "report.html").read_text(encoding="utf-8"), model._repr_html_():
        assert model.names_[0] in page
        assert f"{model.segments_[0].size} customers" in page
        assert f"have no customer_id: {LOG['customer_id'].null_count()} lines" in page
        assert "value <small>sum of unit_price times quantity" in page
        assert "of the roll-up." in page
        assert "of the labels." not in page
    assert len(model.labels_) == len(LOG)


def test_a_later_fit_keeps_the_recipe_and_the_given_names(model):
    named = pickle.loads(pickle.dumps(model)).rename({1: " Champions "})
    assert named.names_ == model.names_ | {1: "Champions"}
    assert set(named.rollup_["cluster_name"]) == set(named.names_.values())
    log = example_log(150, seed=2)
    later = clone(named).fit(log, previous=named)
    assert later.recipe_.figures is named.recipe_.figures
    assert later.given_names_ == {1: "Champions"}
    is_champion = [each.roll_up(log)["cluster_name"] == "Champions" for each in (named, later)]
    assert (is_champion[0] == is_champion[1]).mean() > 0.95
    assert later.fit(log).given_names_ is None


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({7: "Seven"}, "no segment 7; it has 0, 1 and 2"),
        ({0: " "}, "1 to 80 characters"),
        ({0: "a\nb"}, "one line"),
        ({0: "Same", 1: "same"}, "is taken"),
        ({0: "No segment"}, "is taken"),
    ],
)
def test_bad_names_change_nothing(model, names, message):
    before = model.names_
    with pytest.raises(ValueError, match=message):
        model.rename(names)
    assert model.names_ == before
