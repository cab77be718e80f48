"""Limits on the segments' sizes, in `Segmenter`."""

import re

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import covey
from covey.report.page import render
from covey.tables import frames
from covey.tables.example import example_table

TABLE = example_table(600)


def shops(n):
    """Three towns of unlike sizes, with skewed revenues."""
    rng = np.random.default_rng(0)
    towns = np.array([[59.91, 10.75], [59.74, 10.20], [59.43, 10.66]])[rng.choice(3, n, p=[0.6, 0.3, 0.1])]
    table = pl.DataFrame(towns + rng.normal(0, 0.05, (n, 2)), ["latitude", "longitude"])
    return table.with_columns(revenue=rng.lognormal(6, 1, n).round(2))


SHOPS = shops(900)
PLACES = SHOPS.drop("revenue")


@pytest.mark.parametrize(
    ("settings", "least", "most"),
    [
        ({"balanced": True}, 120, 120),
        ({"balanced": 0.1, "method": "kmeans"}, 108, 132),
        ({"size_min": 110}, 110, np.inf),
        ({"method_params": {"size_max": 130, "effort": 0.5}}, 0, 130),
    ],
)
def test_limits_hold_over_all_rows_with_the_outliers(settings, least, most):
    model = covey.Segmenter(5, **settings).fit(TABLE)
    sizes = np.bincount(model.labels_)
    assert len(model.fitted_rows_) < TABLE.height
    assert least <= sizes.min() <= sizes.max() <= most
    assert model.balance_[:4] == (None, least, most, tuple(sizes))
    assert [segment.size for segment in model.segments_] == sizes.tolist()
    assert min(segment.stability for segment in model.segments_) > 0.3


def test_limits_hold_beyond_the_sample_and_every_segment_is_described(monkeypatch):
    monkeypatch.setattr(frames, "SAMPLE_ROWS", 40)
    model = covey.Segmenter(30, balanced=True).fit(PLACES)
    assert np.bincount(model.labels_).tolist() == [30] * 30
    assert [segment.size for segment in model.segments_] == [30] * 30


def test_the_cost_is_the_excess_over_kmeans():
    model = covey.Segmenter(6, balanced=True).fit(PLACES)
    X, labels = model.prepare(PLACES)[model.fitted_rows_], model.labels_[model.fitted_rows_]
    cost = sum(np.square(X[labels == each] - X[labels == each].mean(axis=0)).sum() for each in range(6))
    assert model.balance_.cost == pytest.approx(cost / covey.KMeans(6, effort=3).fit(X).inertia_ - 1, abs=0.01)
    assert "the segments have 150 rows each" in model.choice_.verdict


@pytest.mark.parametrize("balance_by", [None, "revenue"])
def test_a_saved_model_places_rows_by_the_same_borders(balance_by, tmp_path):
    model = covey.Segmenter(6, balanced=True, balance_by=balance_by, method_params={"metric": "haversine"}).fit(SHOPS)
    covey.save(model, tmp_path / "model.covey")
    loaded = covey.load(tmp_path / "model.covey")
    assert loaded.balance_ == model.balance_
    assert np.mean(loaded.predict(PLACES) == model.labels_) > 0.98
    nearest = cdist(loaded.prepare(PLACES), loaded.centres_).argmin(axis=1)
    assert np.mean(loaded.numbering_[nearest] == model.labels_) < 0.95


def test_a_load_is_shared_out_and_counts_only_with_a_weight():
    model = covey.Segmenter(6, balance_by="Revenue").fit(SHOPS)
    totals = np.bincount(model.labels_, SHOPS["revenue"])
    np.testing.assert_allclose(totals, totals.mean(), rtol=0.01)
    np.testing.assert_allclose(model.balance_.loads, totals)
    assert model.columns_[2].weight == 0
    assert covey.Segmenter(6, balance_by="revenue", weights={"revenue": 1}).fit(SHOPS).columns_[2].weight == 1


def test_loads_may_be_text_gaps_or_like_a_code():
    loads = np.resize([12, 999, 0, 25, 0, 7], 900)
    cells = pl.Series([None if row % 6 == 4 else f"${load}.00" for row, load in enumerate(loads)])
    with pytest.warns(UserWarning, match="no number in 150 of the rows"):
        model = covey.Segmenter(4, size_max=40_000, balance_by="sales").fit(PLACES.with_columns(sales=cells))
    np.testing.assert_array_equal(model.balance_.loads, np.bincount(model.labels_, loads))
    assert max(model.balance_.loads) <= 40_000
    np.testing.assert_array_equal(model.predict(PLACES)[loads == 0], model.labels_[loads == 0])


def test_a_constant_load_counts_rows():
    model = covey.Segmenter(4, balance_by="visits").fit(PLACES.with_columns(visits=2))
    assert model.balance_.loads == (450,) * 4


@pytest.mark.parametrize(
    ("settings", "k"),
    [
        ({"size_max": 900}, 3),
        ({"size_max": 50}, 18),
        ({"size_min": 400}, 2),
        ({"size_min": 900}, 1),
        ({"size_min": 0}, 3),
        ({"size_max": 200, "k_range": (2, 9)}, 5),
        ({"size_max": SHOPS["revenue"].sum() / 8, "balance_by": "revenue"}, 9),
    ],
)
def test_the_number_is_the_nearest_that_the_limits_allow(settings, k):
    assert covey.Segmenter(**settings).fit(SHOPS if "balance_by" in settings else PLACES).n_clusters_ == k


def test_the_order_of_the_rows_changes_nothing():
    order = np.random.default_rng(0).permutation(900)
    one, other = (covey.Segmenter(7, balanced=True).fit(table).labels_ for table in (PLACES, PLACES[order]))
    assert adjusted_rand_score(one[order], other) == 1


def test_a_heavy_row_is_in_neither_the_model_nor_the_page():
    table = PLACES.with_columns(revenue=np.r_[89_771.0, np.full(899, 300.0)])
    model = covey.Segmenter(4, method="constrained", balance_by="revenue").fit(table)
    assert np.isnan(model.balance_.loads[model.labels_[0]])
    assert np.linalg.norm(model.prototypes_.points[:, :-1] - model.prepare(table[0]), axis=1).min() > 0.1
    page = render(model, table)
    assert "too few rows" in page
    assert "89,771" not in page


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"size_max": 100}, "room for 400 rows in 4 clusters, but there are 900 rows"),
        ({"size_max": 3, "n_clusters": "auto"}, "calls for 300 segments"),
        ({"size_min": 400, "size_max": 420, "n_clusters": "auto"}, "2 can hold 840 at most, 3 need 1,200 at least"),
        ({"size_max": "ten"}, "size_max must be"),
        ({"size_max": [300] * 4}, "All segments have the same limits"),
        ({"balanced": True, "method": "gmm"}, "The method gmm cannot keep limits"),
        ({"balance_by": ["revenue"]}, "the name of one column"),
        ({"balance_by": "revenu"}, "revenue"),
        ({"balance_by": "debt"}, "'debt' is -5 in row 8"),
        ({"balance_by": "town"}, "'town'"),
        ({"balance_by": "opened"}, "'opened' has no number"),
        ({"balance_by": "whale"}, "Row 8 alone has a load of 1,000 in 'whale'"),
    ],
)
def test_bad_limits_are_named(settings, message):
    is_odd = np.arange(900) == 7
    table = SHOPS.with_columns(debt=np.where(is_odd, -5, 1), whale=np.where(is_odd, 1000, 1), town=pl.lit("Oslo"))
    table = table.with_columns(opened=pl.date(2020, 1, 1 + pl.int_range(900) % 28))
    with pytest.raises(ValueError, match=re.escape(message)):
        covey.Segmenter(**{"n_clusters": 4} | settings).fit(table)


def test_the_page_shows_the_loads_when_the_limits_chose_the_method():
    assert "Loads and limits" in render(covey.Segmenter(4, balanced=True).fit(PLACES), PLACES)


@pytest.mark.parametrize("settings", [{}, {"method": "kmeans"}, {"balanced": True}], ids=str)
def test_one_segment_too_many_is_no_natural_group(settings):
    choice = covey.Segmenter(5, **settings).fit(example_table()).choice_
    assert not choice.is_clear
    assert "clearest split has 4" in choice.verdict
