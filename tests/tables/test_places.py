"""Latitudes and longitudes as places, measured in kilometres."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.offsetbox import AnchoredOffsetbox
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import haversine_distances

import covey
from covey.report.page import render
from covey.tables.columns.preparation import fit_preparation
from covey.tables.columns.roles import given_roles, infer_roles

N = 240
TRUTH = np.arange(N) % 3
RADIUS = 6371.0088


def towns(centres, spread=0.05, seed=0):
    centres = np.array(centres, float)[TRUTH]
    offsets = np.random.default_rng(seed).normal(0, spread, (N, 2))
    offsets[:, 1] /= np.cos(np.radians(centres[:, 0]))
    latitudes, longitudes = (centres + offsets).T
    return pl.DataFrame({"latitude": latitudes, "longitude": (longitudes + 180) % 360 - 180})


def norway():
    return towns([(69.6, 18.9), (69.7, 21.0), (70.4, 20.0)])


def great_circles(table):
    return RADIUS * haversine_distances(np.radians(table.to_numpy()))[np.triu_indices(len(table), 1)]


def features_of(table):
    preparation = fit_preparation(table, infer_roles(table, {}))
    return preparation.encode(preparation.read(table))[0]


def roles_of(table, **options):
    return [column.role for column in infer_roles(table, given_roles(table.columns, **options))]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(7, 80), st.sampled_from([-1, 1]), st.floats(-180, 180), st.floats(0.001, 1.5))
def test_distances_are_kilometres_anywhere(latitude, side, longitude, spread):
    table = towns([(side * latitude, longitude)] * 3, spread)
    np.testing.assert_allclose(pdist(features_of(table)), great_circles(table), rtol=0.01)


def test_far_places_are_as_far_as_their_chords():
    table = towns([(51.5, 0), (-41, 174), (35, -118)], spread=2)
    np.testing.assert_allclose(pdist(features_of(table)), 2 * RADIUS * np.sin(great_circles(table) / RADIUS / 2))


def test_a_town_on_the_date_line_stays_whole_however_its_angles_are_written(tmp_path):
    table = towns([(-16.8, 180), (-18.1, 178.4), (-21.1, -175.2)])
    model = covey.Segmenter().fit(table)
    assert adjusted_rand_score(TRUTH, model.labels_) == 1
    assert 5 < np.median(model.distances_) < 8  # A twentieth of a degree is 5.6 km, in each of two directions.
    for other in table.with_columns(pl.col("longitude") % 360), table.select(pl.all().radians()):
        np.testing.assert_allclose(covey.Segmenter(3).fit(other).distances_, model.distances_, atol=0.01)
    covey.save(model, tmp_path / "model.covey")
    assert np.array_equal(covey.load(tmp_path / "model.covey").predict(table), model.labels_)


@pytest.mark.parametrize(
    ("names", "role"),
    [
        (("Lat", "Long"), "place"),
        (("pickup_lat", "pickup_lng"), "place"),
        (("decimalLatitude", "decimalLongitude"), "place"),
        (("lat2", "lon2"), "place"),
        (("home_lat", "work_lon"), "number"),
        (("latency", "longest"), "number"),
    ],
)
def test_places_are_known_by_their_names(names, role):
    assert roles_of(norway().rename(dict(zip(norway().columns, names, strict=True)))) == [role] * 2


def test_what_is_no_place():
    assert roles_of(norway().select(pl.all() * 1000)) == ["number"] * 2
    assert roles_of(norway(), numeric="latitude") == ["number"] * 2


def test_unknown_places_are_gaps():
    table = norway()
    table[0, "latitude"] = table[0, "longitude"] = 0
    table[1, "latitude"] = 999
    table[2, "longitude"] = None
    model = covey.Segmenter(3).fit(table)
    assert model.outliers_[:3].all()
    assert [column.missing_share for column in model.columns_] == [3 / N] * 2
    assert adjusted_rand_score(TRUTH[3:], model.labels_[3:]) == 1


def with_spend():
    return norway().with_columns(spend=np.random.default_rng(1).normal(100 + 10 * TRUTH, 10))


def test_beside_other_columns_a_place_counts_as_one():
    table = with_spend()
    preparation = fit_preparation(table, infer_roles(table, {}), {"longitude": 2, "spend": 1})
    features = preparation.encode(preparation.read(table))[0]
    np.testing.assert_allclose([features[:, :2].var(axis=0).sum(), features[:, 2].var()], [4, 1], rtol=0.01)
    assert np.corrcoef(pdist(features[:, :2]), great_circles(norway()))[0, 1] > 0.9999


def test_haversine_groups_by_place_with_a_radius_in_kilometres():
    from sklearn.cluster import DBSCAN

    settings = {"metric": "haversine", "eps": 4.0, "min_samples": 6}
    model = covey.Segmenter(method="dbscan", method_params=settings).fit(with_spend())
    expected = DBSCAN(**settings | {"eps": 4 / RADIUS}).fit_predict(np.radians(norway().to_numpy()))
    assert adjusted_rand_score(expected[model.fitted_rows_], model.estimator_.labels_) > 0.99
    assert [column.weight for column in model.columns_] == [1, 1, 0]


def test_haversine_is_refused_without_a_place():
    table = norway().rename({"latitude": "a", "longitude": "b"})
    with pytest.raises(ValueError, match="haversine needs two columns of angles"):
        covey.Segmenter(method="hdbscan", method_params={"metric": "haversine"}).fit(table)


def test_swapped_columns_are_noticed():
    swapped = norway().rename({"latitude": "longitude", "longitude": "latitude"})
    with pytest.raises(ValueError, match="'latitude' seems to have changed"):
        covey.Segmenter(3).fit(norway()).predict(swapped)


def test_the_map_is_to_scale():
    table = norway()
    axes = covey.plot.segment_map(covey.Segmenter(3).fit(table), table).axes[0]
    axes.figure.draw_without_rendering()
    pixels = pdist(axes.transData.transform(table.to_numpy()[:, ::-1]))
    scales = pixels / great_circles(table)
    assert scales.max() < 1.07 * scales.min()
    bar = next(each for each in axes.artists if isinstance(each, AnchoredOffsetbox))
    kilometres = float(bar.txt_label.get_text().removesuffix(" km"))
    assert bar.size_bar.get_window_extent().width == pytest.approx(kilometres * np.median(scales), rel=0.05)


def test_the_report_has_a_map_beside_other_columns():
    table = with_spend()
    assert "Where they are" in render(covey.Segmenter(3, weights={"spend": 1}).fit(table), table)
