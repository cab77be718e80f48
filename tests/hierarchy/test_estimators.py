import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.cluster.hierarchy as scipy_trees
import scipy.sparse as sp
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import parametrize_with_checks

import covey
from covey import AgglomerativeClustering, DivisiveClustering
from covey.hierarchy.agglomerative import LINKAGES

rng = np.random.default_rng
EVERY_TREE = pytest.mark.parametrize(
    "make",
    [
        *(pytest.param(lambda *k, n=n, **more: AgglomerativeClustering(*k, linkage=n, **more), id=n) for n in LINKAGES),
        *(
            pytest.param(lambda *k, n=n, **more: DivisiveClustering(*k, method=n, **more), id=n)
            for n in ("diana", "bisecting")
        ),
    ],
)


def recovers(labels, y):
    return adjusted_rand_score(labels, y) == 1


@parametrize_with_checks([AgglomerativeClustering(), DivisiveClustering(), DivisiveClustering(method="bisecting")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def assert_as_scikit_learn(X, **settings):
    ours = AgglomerativeClustering(**settings).fit(X)
    theirs = sklearn.cluster.AgglomerativeClustering(compute_distances=True, **settings).fit(X)
    assert_array_equal(ours.children_, np.sort(theirs.children_))
    assert_allclose(ours.distances_, theirs.distances_)
    assert recovers(ours.labels_, theirs.labels_)
    for name in ("n_clusters_", "n_leaves_", "n_connected_components_", "n_features_in_"):
        assert getattr(ours, name) == getattr(theirs, name)
    return ours, theirs


@pytest.mark.parametrize("linkage", ["ward", "average", "complete", "single"])
@pytest.mark.parametrize("cut", [{"n_clusters": 9}, {"n_clusters": None, "distance_threshold": 0.9}])
def test_is_a_drop_in(linkage, cut):
    X = rng(0).normal(size=(300, 3))
    ours, theirs = assert_as_scikit_learn(X, linkage=linkage, **cut)
    if linkage != "single":  # for which scikit-learn leaves the two children of a merge unsorted
        assert_array_equal(ours.labels_, theirs.labels_)
    ours, theirs = assert_as_scikit_learn(X, linkage=linkage, connectivity=kneighbors_graph(X, 5), **cut)
    if linkage != "single":
        assert_array_equal(ours.labels_, theirs.labels_)


@pytest.mark.parametrize("linkage", ["ward", "average", "single"])
def test_a_graph_in_pieces_is_joined_as_in_scikit_learn(linkage):
    X = make_blobs(120, centers=6, cluster_std=0.2, random_state=0)[0]
    with pytest.warns(UserWarning, match="number of connected components"):
        assert_as_scikit_learn(X, linkage=linkage, connectivity=lambda X: kneighbors_graph(X, 2))


@pytest.mark.parametrize("linkage", LINKAGES)
def test_a_complete_graph_constrains_nothing(linkage):
    X = rng(1).normal(size=(40, 3))
    X[1] = X[0]
    model = AgglomerativeClustering(linkage=linkage, connectivity=np.ones((40, 40))).fit(X)
    assert_allclose(model.linkage_matrix_, scipy_trees.linkage(X, linkage))


def test_connectivity_with_given_distances():
    X = rng(2).normal(size=(60, 3))
    settings = {"linkage": "complete", "metric": "precomputed", "connectivity": kneighbors_graph(X, 6)}
    ours, _ = assert_as_scikit_learn(cdist(X, X), **settings)
    assert_allclose(AgglomerativeClustering(**settings).fit(pdist(X)).linkage_matrix_, ours.linkage_matrix_)


def test_memory_caches_the_tree(tmp_path):
    X = rng(3).normal(size=(30, 2))
    labels = [AgglomerativeClustering(k, memory=str(tmp_path)).fit(X).labels_ for k in (2, 3)]
    assert len(list(tmp_path.rglob("output.pkl"))) == 1
    assert_array_equal(np.column_stack(labels), AgglomerativeClustering().fit(X).cut([2, 3]))


@EVERY_TREE
def test_tied_heights_give_exactly_k_nested_runs(make):
    X = np.arange(8.0)[:, None]
    cuts = make().fit(X).cut(range(1, 9))
    for k in range(1, 9):
        labels = make(k).fit_predict(X)
        assert_array_equal(labels, cuts[:, k - 1])
        assert len(set(labels)) == np.count_nonzero(np.diff(labels)) + 1 == k
        assert len(set(zip(labels, cuts[:, max(k - 2, 0)], strict=True))) == k


@EVERY_TREE
def test_duplicates_stay_together_while_they_can(make):
    y = np.repeat([0, 1, 2], [50, 30, 20])
    model = make("auto").fit(np.array([[0.1, 0], [5, 5], [9, 0]])[y])
    assert recovers(model.labels_, y)
    assert len(set(model.cut(5))) == 5
    assert make("auto").fit(np.ones((9, 2))).n_clusters_ == make(1).fit([[1.0]]).n_clusters_ == 1


@EVERY_TREE
def test_timestamps(make):
    T = (1_700_000_000_000 + np.r_[0:10, 100:110, 200:210]).astype(float)[:, None]
    for X in (T, np.c_[T, np.zeros((30, 19))]):
        model = make(3).fit(X)
        assert recovers(model.labels_, np.repeat([0, 1, 2], 10))
        assert_array_equal(model.predict(X), model.labels_)


@EVERY_TREE
def test_the_same_numbers_in_any_container(make, tmp_path):
    X = np.kron(np.eye(3), np.full((4, 2), 250.0))
    X[::2] *= 0.96
    np.save(tmp_path / "X.npy", X)
    forms = [X.astype("float32"), X.astype("uint8"), np.asfortranarray(X), np.repeat(X, 2, 1)[:, ::2], X.tolist()]
    before, model = X.copy(), make(3).fit(X)
    assert recovers(model.labels_, np.repeat([0, 1, 2], 4))
    for form in [*forms, np.load(tmp_path / "X.npy", mmap_mode="r")]:
        assert_array_equal(make(3).fit(form).linkage_matrix_, model.linkage_matrix_)
        assert_array_equal(model.predict(form), model.labels_)
    assert_array_equal(X, before)
    X[:] = 0
    assert_array_equal(model.predict(before), model.labels_)


def test_more_pairs_than_an_int32_holds():
    y = np.repeat([0, 1], 35_000)
    X, model = (np.arange(70_000) + 9.0 * y)[:, None], AgglomerativeClustering(2, linkage="single")
    model.fit(X[:99])
    tracemalloc.start()
    model.fit(X)
    ward = AgglomerativeClustering(2).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6
    assert recovers(model.labels_, y)
    assert_array_equal(model.distances_, [*[1] * 69_998, 10])
    assert np.count_nonzero(np.diff(ward.labels_)) == 1


@pytest.mark.parametrize("linkage", ["average", "centroid"])
def test_cuts_by_height_agree_with_scipy(linkage):
    model = AgglomerativeClustering(linkage=linkage).fit(rng(4).normal(size=(200, 5)))
    assert scipy_trees.is_monotonic(model.linkage_matrix_) == (linkage == "average")
    heights = np.linspace(0, 5, 40)
    for height, labels in zip(heights, model.cut(distance_threshold=heights).T, strict=True):
        assert recovers(labels, scipy_trees.fcluster(model.linkage_matrix_, height, "distance"))
    assert [len(set(labels)) for labels in model.cut(range(1, 201)).T] == list(range(1, 201))


@EVERY_TREE
def test_auto_finds_clear_groups_and_recut_moves_the_cut(make):
    X, y = make_blobs(400, n_features=4, centers=7, cluster_std=0.3, random_state=0)
    model = make("auto").fit(X)
    assert recovers(model.labels_, y)
    assert_array_equal(model.recut(3).predict(X), make(3).fit_predict(X))
    assert model.n_clusters == model.n_clusters_ == 3


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "canberra"])
@pytest.mark.parametrize(("n", "d"), [(300, 3), (2100, 3), (100, 40)], ids=["scan", "tree", "blocks"])
def test_predict_takes_the_nearest_fitted_row(metric, n, d):
    X, new = rng(5).normal(size=(n, d)), rng(6).normal(size=(500, d))
    if metric == "manhattan":  # ties go to the first row
        X, new = np.round(5 * X), np.round(5 * new)
    model = AgglomerativeClustering(40, linkage="average", metric=metric).fit(X)
    nearest = cdist(new, X, metric.replace("manhattan", "cityblock")).argmin(axis=1)
    assert_array_equal(model.predict(new), model.labels_[nearest])


def test_predict_follows_shapes_also_from_given_distances():
    X, y = make_moons(600, noise=0.03, random_state=0)
    fitted, new, D = X[:400], X[400:], cdist(X[:400], X[:400])
    model = AgglomerativeClustering(linkage="single").fit(fitted)
    assert recovers(model.predict(new), y[400:])
    for given in (D, pdist(fitted)):
        from_distances = AgglomerativeClustering(linkage="single", metric="precomputed").fit(given)
        assert_array_equal(from_distances.predict(cdist(new, fitted)), model.predict(new))
    assert_array_equal(D, cdist(fitted, fitted))


@pytest.mark.parametrize(
    "model",
    [
        AgglomerativeClustering(3),
        AgglomerativeClustering(3, connectivity=sp.eye_array(50, k=1)),
        AgglomerativeClustering(3, linkage="average", metric="gower", categorical=["b"]),
        DivisiveClustering(3, metric="pearson"),
    ],
)
def test_a_saved_model_predicts_and_cuts_alike(model, tmp_path):
    table = pd.DataFrame({"a": rng(7).normal(size=50), "b": rng(8).integers(3, size=50), "c": rng(9).normal(size=50)})
    covey.save(model.fit(table), tmp_path / "model.covey")
    loaded = covey.load(tmp_path / "model.covey")
    assert_array_equal(loaded.predict(table), model.labels_)
    assert_array_equal(loaded.cut(7), model.cut(7))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (AgglomerativeClustering(9), r"more clusters \(n_clusters=9\) than rows"),
        (AgglomerativeClustering(0), "n_clusters.* must be"),
        (AgglomerativeClustering("many"), "'auto'"),
        (AgglomerativeClustering(None), "Exactly one"),
        (AgglomerativeClustering(distance_threshold=1), "Exactly one"),
        (AgglomerativeClustering(None, distance_threshold=np.nan), "distance_threshold must be"),
        (AgglomerativeClustering(metric="gower"), "works with means.*linkage='average'"),
        (AgglomerativeClustering(connectivity=np.ones((3, 3))), "connectivity has shape"),
        (DivisiveClustering(method="bisecting", metric="manhattan"), "method='diana'"),
        (DivisiveClustering(method="agnes"), "method must be"),
    ],
)
def test_bad_settings(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.arange(8.0).reshape(4, 2))


def test_a_damaged_tree_is_refused():
    model = AgglomerativeClustering().fit(np.arange(8.0).reshape(4, 2))
    model.linkage_matrix_[0, 0] = 1e9
    with pytest.raises(ValueError, match="not a linkage matrix"):
        model.cut(2)
