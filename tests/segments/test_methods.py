"""Segmenter with methods that have no centres, leave noise, or find their own number of clusters."""

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

import covey
from covey.methods import METHODS
from covey.report.page import render

DENSITY = [name for name, method in METHODS.items() if method.count_parameter is None]
X, TRUTH = make_blobs(450, centers=[[0, 0, 9], [9, 0, 0], [0, 9, 9]], random_state=0)
TABLE = pl.DataFrame(X, schema=["a", "b", "c"])


def check_consistent(model, table):
    numbers = [segment.number for segment in model.segments_]
    assert numbers == list(range(model.n_clusters_)) == sorted(set(model.labels_) - {-1})
    assert model.choice_.k == model.n_clusters_
    assert [segment.size for segment in model.segments_] == np.bincount(model.labels_[model.labels_ >= 0]).tolist()
    assert model.outliers_[model.labels_ < 0].all()
    np.testing.assert_array_equal(model.predict(table), model.labels_)


@pytest.mark.parametrize("method", DENSITY)
@pytest.mark.parametrize("shape", ["moons", "rings"])
def test_density_methods_find_shapes_and_say_so(method, shape):
    if shape == "moons":
        points, truth = make_moons(2000, noise=0.05, random_state=0)
    else:
        points, truth = make_circles(2000, noise=0.03, factor=0.5, random_state=0)
    model = covey.Segmenter(method=method).fit(points)
    check_consistent(model, points)
    assert adjusted_rand_score(truth, model.labels_) > 0.95
    assert model.choice_.is_clear
    assert model.choice_.evidence is None


@pytest.mark.parametrize("method", DENSITY)
def test_a_new_row_between_the_groups_of_a_saved_model(method, tmp_path):
    covey.save(covey.Segmenter(method=method).fit(TABLE), tmp_path / "model.covey")
    assigned = covey.load(tmp_path / "model.covey").assign({"a": [9.0, 30], "b": [0.0, 30], "c": [0.0, -30]})
    assert assigned["cluster"][0] >= 0
    assert assigned.row(1) == (-1, "No segment", None, True)


def test_only_noise_gives_one_segment():
    model = covey.Segmenter(method="dbscan", method_params={"eps": 1e-6}).fit(TABLE)
    check_consistent(model, TABLE)
    assert (model.n_clusters_, model.choice_.is_clear) == (1, False)
    assert "no dense group" in model.choice_.verdict


def test_the_smallest_of_very_many_dense_clusters_are_noise():
    table = pl.concat([TABLE] * 5)
    model = covey.Segmenter(method="dbscan", method_params={"eps": 1e-6, "min_samples": 1}).fit(table)
    check_consistent(model, table)
    assert model.n_clusters_ == 200
    assert "found 450 segments" in model.choice_.verdict


@pytest.mark.parametrize(
    ("method", "setting"),
    [
        ("forel", {"radius": 0.5}),
        ("threshold", {"threshold": 0.5}),
        ("maximin", {"fraction": 0.2}),
        ("farthest-pair", {"ratio": 1.1}),
    ],
)
def test_a_given_setting_decides_the_count_unless_a_count_is_given(method, setting):
    model = covey.Segmenter(method=method, method_params=setting).fit(TABLE)
    check_consistent(model, TABLE)
    assert model.estimator_.n_clusters is None
    assert model.n_clusters_ > 3
    assert "by itself" in model.choice_.verdict
    assert covey.Segmenter(2, method=method, method_params=setting).fit(TABLE).n_clusters_ == 2


def test_a_height_decides_where_a_tree_is_cut():
    model = covey.Segmenter(method="agglomerative", method_params={"distance_threshold": 2.0}).fit(TABLE)
    check_consistent(model, TABLE)
    assert model.n_clusters_ > 3


def test_stability_does_not_repeat_a_costly_search(monkeypatch):
    searches, fit = [], covey.KMeans.fit
    monkeypatch.setattr(covey.KMeans, "fit", lambda self, *given: searches.append(self.search) or fit(self, *given))
    covey.Segmenter(2, method_params={"search": "lloyd"}).fit(TABLE)
    assert searches.count("lloyd") == 1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("table", [{"x": [1.5, 2.5]}, {"x": [1.0, 1.1, 1.2, 9, 9.1, 9.3]}, {"c": ["red", "blue"] * 20}])
def test_every_method_takes_tiny_tables(method, table):
    model = covey.Segmenter(method=method).fit(table)
    assert model.n_clusters_ in (1, 2)
    assert set(model.predict(table)) <= {-1, *model.names_}


@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if method.takes == "numbers"])
def test_every_method_for_numbers_takes_texts(method):
    rng = np.random.default_rng(0)
    topics = np.char.add(np.array(["pay", "post", "lock"])[:, None], list("abcdefgh"))
    truth = rng.integers(3, size=150)
    texts = [" ".join(rng.choice(topics[topic], 12)) for topic in truth]
    model = covey.Segmenter(3 if METHODS[method].count_parameter else "auto", method=method, text="all")
    assert adjusted_rand_score(truth, model.fit({"message": texts}).labels_) > 0.7


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"method": "dbscan", "n_clusters": 3}, "leave out k"),
        ({"method": "dbscan", "method_params": {"metric": "precomputed"}}, "no precomputed"),
        ({"method": "threshold", "method_params": {"threshold": 1e-6}}, "450 clusters"),
    ],
)
def test_settings_that_cannot_work_name_their_cause(settings, cause):
    with pytest.raises(ValueError, match=cause):
        covey.Segmenter(**settings).fit(TABLE)


@pytest.mark.parametrize("linkage", ["average", "single"])
def test_a_tree_gives_no_segment_to_a_stray_row(linkage):
    table = pl.concat([TABLE, pl.DataFrame({"a": [-12.0], "b": [20.0], "c": [-12.0]})])
    model = covey.Segmenter(3, method="agglomerative", method_params={"linkage": linkage}).fit(table)
    assert model.estimator_.n_clusters_ == 4
    assert adjusted_rand_score(TRUTH, model.labels_[:-1]) == 1
    assert model.outliers_[-1]
    check_consistent(model, table)
    assert "3 segments" in render(model, table)
