import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.cluster
from hypothesis import given, settings
from hypothesis import strategies as st
from neighbours.ways import both_ways  # noqa: F401
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.neighbors import radius_neighbors_graph

import covey

pytestmark = pytest.mark.usefixtures("both_ways")


def blobs(n, d):
    return make_blobs(n, d, centers=6, center_box=(-6, 6), random_state=d)[0]


def check_against_scikit_learn(X, sample_weight=None, **settings):
    ours, theirs = (
        kind(**settings).fit(X, sample_weight=sample_weight) for kind in (covey.DBSCAN, sklearn.cluster.DBSCAN)
    )
    cores = theirs.core_sample_indices_
    assert 0 < len(cores) < X.shape[0]
    np.testing.assert_array_equal(ours.core_sample_indices_, cores)
    np.testing.assert_array_equal(ours.labels_[cores], theirs.labels_[cores])
    np.testing.assert_array_equal(ours.labels_ < 0, theirs.labels_ < 0)
    np.testing.assert_array_equal(ours.predict(X)[ours.labels_ < 0], -1)
    return ours


def radius_for(distances):
    return 1.001 * np.median(np.sort(distances, axis=1)[:, 4])


@pytest.mark.parametrize("d", [1, 2, 5, 16, 128])
@pytest.mark.parametrize("weighted", [False, True])
def test_it_agrees_with_scikit_learn_and_borders_join_their_closest_core(d, weighted):
    X = blobs(3000, d)
    distances = cdist(X, X)
    weights = np.random.default_rng(0).integers(3, size=len(X)) if weighted else None
    model = check_against_scikit_learn(X, weights, eps=radius_for(distances), n_jobs=2)
    cores, members = model.core_sample_indices_, model.labels_ >= 0
    closest = cores[distances[:, cores].argmin(axis=1)]
    np.testing.assert_array_equal(model.labels_[members], model.labels_[closest][members])
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    np.testing.assert_array_equal(model.components_, X[cores])


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "sqeuclidean", "cosine", "correlation", "canberra"])
def test_other_metrics(metric):
    X = blobs(400, 4)
    model = check_against_scikit_learn(X, eps=radius_for(pairwise_distances(X, metric=metric)), metric=metric)
    np.testing.assert_array_equal(model.predict(X), model.labels_)


def test_powers_settings_functions_and_the_sphere():
    X = blobs(200, 2)
    check_against_scikit_learn(X, eps=0.7, metric="minkowski", p=3)
    check_against_scikit_learn(X, eps=0.7, metric="minkowski", p=1)
    check_against_scikit_learn(X, eps=0.7, metric="mahalanobis", metric_params={"VI": np.diag([1.0, 2.0])})
    check_against_scikit_learn(X[:70], eps=1.5, metric=lambda a, b: abs(a - b).sum())
    check_against_scikit_learn(X / 10, eps=0.06, metric="haversine")


def test_precomputed_distances_in_every_form():
    X = blobs(300, 3)
    expected = covey.DBSCAN(1.0).fit_predict(X)
    graph = radius_neighbors_graph(X, 1.3, mode="distance")
    for distances in cdist(X, X), pdist(X), graph:
        model = covey.DBSCAN(1.0, metric="precomputed").fit(distances)
        np.testing.assert_array_equal(model.labels_, expected)
        np.testing.assert_array_equal(model.predict(cdist(X[:50], X)), expected[:50])
    assert covey.DBSCAN("auto", metric="precomputed").fit(cdist(X, X)).eps_ == pytest.approx(
        covey.DBSCAN("auto").fit(X).eps_
    )


def test_wide_sparse_rows_stay_sparse():
    X = sp.hstack([sp.csr_array(blobs(300, 3)), sp.csr_array((300, 10**6))], format="csr")
    model = check_against_scikit_learn(X, eps=1.0)
    assert sp.issparse(model.components_)


def test_gower_takes_a_mixed_table():
    table = pd.DataFrame({"spend": [1, 2, np.nan, 101, 102, 103], "plan": list("aaabbb")})
    model = covey.DBSCAN(0.1, min_samples=3, metric="gower").fit(table)
    assert model.labels_.tolist() == model.predict(table).tolist() == [0, 0, 0, 1, 1, 1]


def test_dense_neighbourhoods_make_one_cluster():
    model = covey.DBSCAN(eps=1.5).fit(np.random.default_rng(0).uniform(size=(50_000, 2)))
    assert len(model.core_sample_indices_) == 50_000
    assert not model.labels_.any()


@pytest.mark.parametrize("step", [1, -1])
def test_a_contested_border_row_joins_its_closest_core(step):
    X = np.array([0, 0.5, 1, 3, 6.5, 10.5, 12.5, 13, 13.5])[::step, None]
    model = covey.DBSCAN(eps=4, min_samples=4).fit(X)
    labels = model.labels_[::step]
    assert model.core_sample_indices_.tolist() == [0, 1, 2, 3, 5, 6, 7, 8]
    assert labels[4] == labels[3] != labels[5]


@pytest.mark.parametrize("d", [3, 12])
def test_a_distance_of_exactly_eps_counts(d):
    X = np.array([np.zeros(d), np.ones(d)])
    assert covey.DBSCAN(np.sqrt(d), min_samples=2).fit_predict(X).tolist() == [0, 0]
    assert covey.DBSCAN(np.nextafter(np.sqrt(d), 0), min_samples=2).fit_predict(X).tolist() == [-1, -1]


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([2, 8]), st.sampled_from([1.0, 1.5, "auto"]), st.integers(1, 6))
def test_row_order_decides_no_tie(seed, d, eps, min_samples):
    rng = np.random.default_rng(seed)
    X, order = np.c_[rng.integers(14, size=(150, 2)), np.zeros((150, d - 2))], rng.permutation(150)
    first, second = (covey.DBSCAN(eps, min_samples=min_samples).fit_predict(rows) for rows in (X, X[order]))
    assert adjusted_rand_score(first[order], second) == 1
    np.testing.assert_array_equal(first[order] < 0, second < 0)


@pytest.mark.parametrize("min_samples", [5, "auto"])
@pytest.mark.parametrize("unit", [1e-200, 1.0, 1e200])
def test_the_automatic_radius_finds_shapes_in_any_unit(min_samples, unit):
    for X, y in make_moons(1000, noise=0.06, random_state=3), make_circles(900, noise=0.04, factor=0.5, random_state=3):
        assert adjusted_rand_score(y, covey.DBSCAN("auto", min_samples=min_samples).fit_predict(X * unit)) > 0.95


def test_the_automatic_radius_leaves_one_cloud_whole_and_parts_copies():
    assert (
        covey.DBSCAN("auto", min_samples="auto").fit(np.random.default_rng(4).normal(size=(4000, 2))).n_clusters_ == 1
    )
    y = np.repeat([0, 1, 2], [50, 30, 20])
    np.testing.assert_array_equal(covey.DBSCAN("auto").fit_predict(np.array([[0.0, 0], [5, 5], [9, 0]])[y]), y)
    assert not covey.DBSCAN("auto").fit_predict(np.ones((20, 2))).any()


@pytest.mark.parametrize(
    ("settings", "X", "cause"),
    [
        ({"eps": 0}, [[0.0]], "eps"),
        ({"eps": "knee"}, [[0.0]], "eps"),
        ({"min_samples": 0}, [[0.0]], "min_samples"),
        ({"metric": "euclid"}, [[0.0]], "metric"),
        ({}, [[0.0], [np.nan]], "NaN, first in row 1"),
        ({"metric": "haversine"}, [[48.2, 16.4]], "radians"),
        ({"metric": "precomputed"}, [[0.0, 1, 2]], "square"),
        ({"metric": "precomputed"}, sp.csr_array([[0, -1.0], [-1, 0]]), "Negative"),
        ({"metric": lambda a, b: np.nan}, [[0.0], [1]], "not a distance"),
    ],
)
def test_bad_input_names_its_cause(settings, X, cause):
    with pytest.raises(ValueError, match=cause):
        covey.DBSCAN(**settings).fit(X)


@pytest.mark.parametrize("weighted", [False, True])
def test_many_copies(weighted):
    rng = np.random.default_rng(0)
    X = blobs(900, 2)[(900 * rng.random(4000) ** 4).astype(int)]
    check_against_scikit_learn(X, rng.integers(3, size=len(X)) if weighted else None, eps=0.25, min_samples=9)


@pytest.mark.parametrize("d", [2, 9, 40])
def test_the_automatic_radius_gives_what_that_radius_gives(d):
    chosen = covey.DBSCAN("auto").fit(X := blobs(500, d).round(1))
    given = covey.DBSCAN(chosen.eps_).fit(X)
    np.testing.assert_array_equal(chosen.labels_, given.labels_)
    np.testing.assert_array_equal(chosen.core_sample_indices_, given.core_sample_indices_)
