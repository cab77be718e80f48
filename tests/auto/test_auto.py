"""`AutoCluster` as a user meets it."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import load_digits, make_blobs, make_circles, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import covey
from covey import AutoCluster
from covey.auto import candidates

BLOBS, BLOB_LABELS = make_blobs(600, centers=[[0, 0], [9, 0], [0, 9], [9, 9]], random_state=0)


def lattice_of_blobs(side):
    centres = 12.0 * np.indices((side, side)).reshape(2, -1).T
    return make_blobs(60 * side**2, centers=centres, random_state=0)


def long_thin_groups():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=600)
    return np.c_[rng.normal(0, 1000, 600), labels + rng.normal(0, 0.08, 600)], labels


SHAPES = {
    "blobs": (BLOBS, BLOB_LABELS),
    "moons": make_moons(500, noise=0.06, random_state=0),
    "rings": make_circles(800, noise=0.04, factor=0.4, random_state=0),
    "many": lattice_of_blobs(7),
    "unlike units": long_thin_groups(),
    "one column": make_blobs(400, centers=[[0], [10], [25]], random_state=0),
}


@parametrize_with_checks([AutoCluster()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", SHAPES)
def test_it_finds_the_groups_and_the_same_ones_given_their_number(name):
    X, truth = SHAPES[name]
    model = AutoCluster().fit(X)
    assert adjusted_rand_score(truth, model.labels_) > 0.97
    assert model.n_clusters_ == truth.max() + 1
    assert model.is_clear_
    assert f"These {model.n_clusters_} clusters are natural groups" in model.verdict_
    assert model.method_ in model.verdict_
    assert np.array_equal(AutoCluster(model.n_clusters_).fit_predict(X), model.labels_)


def test_it_finds_the_digits():
    X, truth = load_digits(return_X_y=True)
    assert adjusted_rand_score(truth, AutoCluster().fit_predict(X)) > 0.75
    assert adjusted_rand_score(truth, AutoCluster(10).fit_predict(X)) > 0.8


def test_plain_blobs_come_from_the_method_that_is_easiest_to_explain():
    model = AutoCluster().fit(BLOBS)
    assert (model.method_, model.space_) == ("k-means", "as given")
    assert model.candidates_[0][:3] == ("k-means", "as given", 4)
    assert len(model.candidates_) > 3


@pytest.mark.parametrize("draw", ["uniform", "normal", "lognormal"])
@pytest.mark.parametrize("d", [2, 8])
def test_a_cloud_is_one_cluster_and_a_cut_of_it_is_no_claim(draw, d):
    X = getattr(np.random.default_rng(0), draw)(size=(700, d))
    model = AutoCluster().fit(X)
    assert (model.n_clusters_, model.is_clear_) == (1, False)
    assert not model.labels_.any()
    cut = AutoCluster(4).fit(X)
    assert (cut.n_clusters_, cut.is_clear_) == (4, False)
    assert "continuum" in cut.verdict_


def test_a_cut_through_a_natural_group_is_no_claim():
    assert not AutoCluster(7).fit(BLOBS).is_clear_


@pytest.mark.parametrize("seed", [1, 2, 4, 5])
def test_given_fewer_clusters_it_joins_the_nearest_groups_and_not_the_smallest(seed):
    rng = np.random.default_rng(seed)
    centres = (50 * rng.normal(size=(3, 1, 5)) + 9 * rng.normal(size=(3, 3, 5))).reshape(-1, 5)
    X, truth = make_blobs(rng.integers(30, 400, 9), centers=centres, random_state=seed)
    assert adjusted_rand_score(truth // 3, AutoCluster(3).fit_predict(X)) == 1


def test_levels_nest():
    corners = np.array([[0, 0], [60, 0], [30, 50]])
    centres = (corners[:, None] + [[0, 0], [8, 0], [4, 7]]).reshape(-1, 2)
    X, truth = make_blobs(1800, centers=centres, random_state=0)
    model = AutoCluster().fit(X)
    by_count = {model.n_clusters_: model.labels_} | {k: model.predict(X, name) for name, k in model.levels_.items()}
    assert adjusted_rand_score(truth, by_count[9]) > 0.98
    assert adjusted_rand_score(truth // 3, by_count[3]) == 1


def test_rows_past_the_sample_are_labelled_and_the_model_holds_none(tmp_path):
    X, truth = make_moons(30_000, noise=0.05, random_state=0)
    model = AutoCluster().fit(X)
    assert adjusted_rand_score(truth, model.labels_) > 0.99
    covey.save(model, tmp_path / "model.covey")
    loaded = covey.load(tmp_path / "model.covey")
    assert np.array_equal(loaded.predict(X), model.labels_)
    assert loaded.candidates_ == model.candidates_
    points, _, _, matrix = loaded._prototypes["chosen"]
    assert covey.kneighbors(np.r_[points, X @ matrix], 1, recall=1)[0][: len(points)].min() > 1e-9


def test_the_order_of_the_rows_and_the_threads_change_nothing():
    X = load_digits().data[:600]
    order = np.random.default_rng(0).permutation(len(X))
    labels = AutoCluster(n_jobs=1).fit_predict(X)
    assert np.array_equal(AutoCluster(n_jobs=3).fit_predict(X[order]), labels[order])


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_unit_changes_nothing(scale):
    assert adjusted_rand_score(BLOB_LABELS, AutoCluster().fit_predict(BLOBS * scale)) > 0.99


def test_sparse_rows_are_grouped_by_their_words():
    rng = np.random.default_rng(0)
    topics = rng.integers(4, size=500)
    is_own = topics[:, None] == np.arange(400) // 100
    X = sp.csr_array(rng.poisson(np.where(is_own, 0.2, 0.01)).astype(float))
    assert adjusted_rand_score(topics, AutoCluster().fit_predict(X)) > 0.95


def test_far_outliers_are_noise_and_spoil_nothing():
    X = np.r_[BLOBS, [[1e6, 0], [-3e9, 4e9], [5, 1e5]]]
    labels = AutoCluster().fit_predict(X)
    assert labels[-3:].tolist() == [-1] * 3
    assert adjusted_rand_score(BLOB_LABELS, labels[:-3]) > 0.99


@pytest.mark.parametrize("X", [BLOBS[:3], np.ones((50, 3)), np.zeros((1, 2))], ids=["three", "equal", "one"])
def test_too_little_to_go_on_gives_one_cluster_and_the_cause(X):
    model = AutoCluster().fit(X)
    assert model.labels_.tolist() == [0] * len(X)
    assert "too few or too alike" in model.verdict_


def test_heavy_duplicates_are_the_groups_of_their_originals():
    assert adjusted_rand_score(BLOB_LABELS[:80].repeat(25), AutoCluster().fit_predict(BLOBS[:80].repeat(25, 0))) == 1
    three = np.array([[0.0, 0.0], [5.0, 1.0], [1.0, 7.0]]).repeat(100, axis=0)
    assert adjusted_rand_score(np.arange(3).repeat(100), AutoCluster().fit_predict(three)) == 1


def test_a_grid_of_integers_is_one_cluster_and_two_grids_are_two():
    grid = np.indices((20, 20)).reshape(2, -1).T
    assert AutoCluster().fit(grid).n_clusters_ == 1
    assert AutoCluster().fit(np.random.default_rng(0).integers(1, 6, (1000, 2))).n_clusters_ == 1
    assert adjusted_rand_score(np.arange(2).repeat(400), AutoCluster().fit_predict(np.r_[grid, grid + 30])) == 1


def test_a_family_that_fails_is_listed_with_its_reason(monkeypatch):
    def failing(search, k):
        raise np.linalg.LinAlgError("the matrix is singular")

    monkeypatch.setitem(candidates.FAMILIES, "Leiden", failing)
    model = AutoCluster().fit(BLOBS)
    assert model.n_clusters_ == 4
    assert {(each.method, each.failure) for each in model.candidates_ if each.failure} == {
        ("Leiden", "the matrix is singular")
    }


def test_impossible_numbers_of_clusters_are_named():
    with pytest.raises(ValueError, match="too few rows"):
        AutoCluster(5).fit(BLOBS[:3])
    with pytest.raises(ValueError, match="more than the 200"):
        AutoCluster(201).fit(BLOBS)
    with pytest.warns(ConvergenceWarning, match="Only 2 distinct"):
        AutoCluster(3).fit(np.eye(2).repeat(20, axis=0))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    X=arrays(float, st.tuples(st.integers(3, 60), st.integers(1, 7)), elements=st.integers(-40, 40).map(float)),
    k=st.sampled_from([None, 2, 3]),
)
def test_any_rows_get_labels_that_predict_repeats(X, k):
    before = X.copy()
    model = AutoCluster(k).fit(X)
    assert np.array_equal(X, before)
    assert set(model.labels_) - {-1} == set(range(model.n_clusters_))
    assert np.array_equal(model.predict(X), model.labels_)
    assert k is None or model.n_clusters_ == min(k, len(np.unique(X[model.labels_ >= 0], axis=0)))
