import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given, settings
from hypothesis import strategies as st
from neighbours.ways import both_ways  # noqa: F401
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

import covey

pytestmark = pytest.mark.usefixtures("both_ways")


def blobs(n, d):
    return make_blobs(n, d, centers=6, center_box=(-6, 6), random_state=d)[0]


def check_same(labels, others):
    assert adjusted_rand_score(labels, others) == 1
    np.testing.assert_array_equal(labels < 0, others < 0)


def by_the_paper(X, least_size, min_samples, epsilon):
    """Labels by excess of mass, from the graph's connected parts at each level."""
    distances = cdist(X, X)
    cores = np.sort(distances, axis=1)[:, min_samples - 1]
    reach = np.maximum(distances, np.maximum.outer(cores, cores))

    def best(rows, birth):
        """The greatest stability of a choice at or under this cluster, and that choice."""
        own, alive = 0.0, rows
        for level in np.unique(reach[np.ix_(rows, rows)])[::-1]:
            parts = connected_components(reach[np.ix_(alive, alive)] < level)[1]
            large = [alive[parts == part] for part in np.flatnonzero(np.bincount(parts) >= least_size)]
            n_leaving = len(alive) - (len(large[0]) if len(large) == 1 else 0)
            own += n_leaving and n_leaving * ((1 / level if level else np.inf) - 1 / birth)
            if len(large) != 1:
                below = [best(child, level) for child in large]
                total = sum(stability for stability, _ in below)
                if birth == np.inf or (total > own * (1 + 1e-9) and level >= epsilon):
                    return total, [cluster for _, chosen in below for cluster in chosen]
                return max(own, total), [rows]
            alive = large[0]

    labels = np.full(len(X), -1)
    for label, rows in enumerate(best(np.arange(len(X)), np.inf)[1]):
        labels[rows] = label
    return labels


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(2, 8), st.integers(1, 6), st.sampled_from([0, 0, 1.7]))
def test_ties_break_together_as_in_the_paper_in_any_row_order(seed, least_size, min_samples, epsilon):
    X = np.random.default_rng(seed).integers(12, size=(60, 2)).astype(float)
    model = covey.HDBSCAN(least_size, min_samples, epsilon).fit(X)
    check_same(model.labels_, by_the_paper(X, least_size, min_samples, epsilon))
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    backwards = covey.HDBSCAN(least_size, min_samples, epsilon).fit(X[::-1])
    check_same(model.labels_, backwards.labels_[::-1])
    np.testing.assert_array_equal(model.probabilities_, backwards.probabilities_[::-1])
    np.testing.assert_array_equal(model.outlier_scores_, backwards.outlier_scores_[::-1])


@pytest.mark.parametrize("d", [2, 16])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"cluster_selection_method": "leaf"},
        {"max_cluster_size": 60},
        {"allow_single_cluster": True},
        {"metric": "manhattan"},
        {"metric": "cosine"},
        {"metric": "canberra"},
    ],
    ids=str,
)
def test_without_ties_it_agrees_with_scikit_learn(d, settings):
    X = blobs(600, d)
    ours, theirs = (
        kind(8, min_samples=2, copy=True, **settings).fit(X) for kind in (covey.HDBSCAN, sklearn.cluster.HDBSCAN)
    )
    check_same(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(ours.probabilities_, theirs.probabilities_, atol=1e-6)
    np.testing.assert_array_equal(ours.predict(X), ours.labels_)


@pytest.mark.parametrize("settings", [{}, {"cluster_selection_epsilon": 0.7}])
def test_one_cloud_may_be_a_single_cluster(settings):
    X = np.random.default_rng(0).normal(size=(200, 2))
    ours, theirs = (
        kind(60, min_samples=2, allow_single_cluster=True, copy=True, **settings).fit(X)
        for kind in (covey.HDBSCAN, sklearn.cluster.HDBSCAN)
    )
    assert ours.n_clusters_ == 1
    check_same(ours.labels_, theirs.labels_)


@pytest.mark.parametrize("alpha", [1.0, 1.4])
def test_centres_cuts_and_alpha_agree_with_scikit_learn(alpha):
    X = make_blobs(400, centers=[[0, 0], [12, 0], [0, 12]], random_state=0)[0]
    ours, theirs = (
        kind(15, alpha=alpha, store_centers="both", copy=True).fit(X)
        for kind in (covey.HDBSCAN, sklearn.cluster.HDBSCAN)
    )
    check_same(ours.labels_, theirs.labels_)
    check_same(ours.dbscan_clustering(0.8), theirs.dbscan_clustering(0.8))
    for name in "centroids_", "medoids_":
        np.testing.assert_allclose(getattr(ours, name)[ours.labels_], getattr(theirs, name)[theirs.labels_])


def test_precomputed_distances_dense_and_sparse():
    X = make_blobs(300, centers=[[0, 0], [22, 0], [0, 22]], random_state=0)[0]
    expected = covey.HDBSCAN(20).fit(X)
    dense = covey.HDBSCAN(20, metric="precomputed").fit(cdist(X, X))
    np.testing.assert_array_equal(dense.labels_, expected.labels_)
    np.testing.assert_allclose(dense.probabilities_, expected.probabilities_)
    np.testing.assert_array_equal(dense.predict(cdist(X + 0.01, X)), expected.predict(X + 0.01))
    apart = kneighbors_graph(X, 40, mode="distance")
    for parameters in None, {"max_distance": 30}:
        labels = covey.HDBSCAN(20, metric="precomputed", metric_params=parameters).fit_predict(apart)
        np.testing.assert_array_equal(labels, expected.labels_)


def test_a_block_of_identical_rows():
    rng = np.random.default_rng
    X = np.r_[np.zeros((20, 2)), rng(0).normal(0, 1, (30, 2)), rng(1).normal(20, 1, (50, 2))]
    model = covey.HDBSCAN(min_cluster_size=10).fit(X)
    np.testing.assert_array_equal(model.labels_, np.repeat([0, 1], 50))
    for scores in model.probabilities_, 1 - model.outlier_scores_:
        assert (scores[:20] == 1).all()
        assert ((scores > 0) & (scores <= 1)).all()


@pytest.mark.parametrize(("epsilon", "size"), [(0, 30), (3, 60)])
def test_prediction_follows_the_selected_clusters(epsilon, size, tmp_path):
    X = np.repeat([[0, 0], [2, 0], [20, 0], [22, 0]], 30, axis=0) + np.random.default_rng(0).normal(0, 0.1, (120, 2))
    model = covey.HDBSCAN(min_cluster_size=10, cluster_selection_epsilon=epsilon).fit(X)
    np.testing.assert_array_equal(model.labels_, np.arange(120) // size)
    covey.save(model, tmp_path / "model.covey")
    for each in model, covey.load(tmp_path / "model.covey"):
        np.testing.assert_array_equal(each.predict(np.r_[X, X + 0.001, [[1000, 1000]]]), [*model.labels_] * 2 + [-1])


def test_outlier_scores_grow_with_isolation():
    X = np.r_[blobs(300, 2), [[30, 30], [300, -300]]]
    scores = covey.HDBSCAN(10).fit(X).outlier_scores_
    assert scores.min() == 0
    assert scores.argsort()[-2:].tolist() == [300, 301]


def test_missing_and_infinite_rows_get_scikit_learns_labels():
    X = blobs(200, 2)
    broken = np.r_[[[np.nan, np.inf], [np.inf, 0]], X]
    model = covey.HDBSCAN().fit(broken)
    assert model.labels_.tolist() == model.predict(broken).tolist() == [-3, -2, *covey.HDBSCAN().fit_predict(X)]
    np.testing.assert_array_equal(model.probabilities_[:2], [np.nan, 0])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"min_cluster_size": 1}, "min_cluster_size"),
        ({"min_samples": 11}, "n_samples=10"),
        ({"cluster_selection_method": "best"}, "cluster_selection_method"),
        ({"cluster_selection_epsilon": -1}, "cluster_selection_epsilon"),
        ({"store_centers": "mean"}, "store_centers"),
    ],
)
def test_bad_settings_name_their_cause(settings, cause):
    with pytest.raises(ValueError, match=cause):
        covey.HDBSCAN(**settings).fit(blobs(10, 2))
