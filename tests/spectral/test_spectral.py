import inspect

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.cluster
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import parametrize_with_checks

import covey
from covey import SpectralClustering
from covey.spectral.assignment import refined

X, GROUPS = make_blobs(300, centers=[[5, 5], [9, 5], [7, 9]], random_state=0)
MOONS, SIDES = make_moons(400, noise=0.05, random_state=0)


def on_neighbours(k, **options):
    return SpectralClustering(k, affinity="nearest_neighbors", random_state=0, **options)


def slow_cut(weights, labels):
    weights = weights.toarray() if sp.issparse(weights) else weights.copy()
    np.fill_diagonal(weights, 0)
    return sum(weights[labels == c][:, labels != c].sum() / (weights[labels == c].sum() or 1) for c in set(labels))


@parametrize_with_checks([SpectralClustering(), SpectralClustering(affinity="nearest_neighbors")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_has_scikit_learns_parameters():
    ours = inspect.signature(SpectralClustering).parameters
    theirs = inspect.signature(sklearn.cluster.SpectralClustering).parameters
    assert all(ours[name].default == theirs[name].default for name in theirs)


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({}, X),
        ({}, sp.csr_array(X)),
        ({"assign_labels": "discretize"}, X),
        ({"assign_labels": "cluster_qr"}, X),
        ({"n_components": 2}, X),
        ({"affinity": "nearest_neighbors"}, X),
        ({"affinity": "laplacian", "gamma": 0.5}, X),
        ({"affinity": "poly", "degree": 2, "coef0": 5}, X - X.mean(axis=0)),
        ({"affinity": lambda a, b, width: np.exp(-abs(a - b).sum() / width), "kernel_params": {"width": 2}}, X[:60]),
        ({"affinity": "precomputed"}, np.exp(-cdist(X, X))),
        ({"affinity": "precomputed_nearest_neighbors"}, cdist(X, X)),
        ({"affinity": "precomputed_nearest_neighbors"}, kneighbors_graph(X, 20, mode="distance")),
    ],
)
def test_against_scikit_learn(options, rows):
    options = {"n_clusters": 3, "random_state": 0} | options
    theirs = sklearn.cluster.SpectralClustering(**options).fit(rows)
    plain = SpectralClustering(**options, refine=False).fit(rows)
    assert abs(plain.affinity_matrix_ - theirs.affinity_matrix_).max() < 1e-9
    assert adjusted_rand_score(plain.labels_, theirs.labels_) > 0.97
    model = SpectralClustering(**options).fit(rows)
    assert model.normalized_cut_ == pytest.approx(slow_cut(theirs.affinity_matrix_, model.labels_))
    assert model.normalized_cut_ <= slow_cut(theirs.affinity_matrix_, theirs.labels_) + 1e-12
    assert np.mean(model.predict(rows) == model.labels_) > 0.95


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(6, 25), st.integers(2, 4), st.integers(0, 999))
def test_refining_goes_downhill_to_a_local_optimum(n, k, seed):
    upper = sp.triu(sp.random_array((n, n), density=0.4, rng=seed), 1) + sp.eye_array(n, k=1)
    graph = sp.csr_array(upper + upper.T)
    labels = np.arange(n) % k
    while not np.array_equal(better := refined(graph, labels), labels):
        assert slow_cut(graph, better) < slow_cut(graph, labels)
        labels = better
    assert len(set(labels)) == k
    for v, u in zip(*graph.nonzero(), strict=True):
        moved = np.where(np.arange(n) == v, labels[u], labels)
        assert len(set(moved)) < k or slow_cut(graph, moved) > slow_cut(graph, labels) - 1e-9


def test_new_rows_and_a_model_file(tmp_path):
    new_rows, sides = make_moons(200, noise=0.05, random_state=1)
    for rows in MOONS, sp.hstack([MOONS, sp.csr_array((400, 20_000))], "csr"):
        covey.save(on_neighbours(2).fit(rows), tmp_path / "model.covey")
        model = covey.load(tmp_path / "model.covey")
        assert_array_equal(model.predict(rows), model.labels_)
        assert adjusted_rand_score(sides, model.predict(np.pad(new_rows, ((0, 0), (0, rows.shape[1] - 2))))) == 1


def test_copies_and_far_outliers_make_no_clusters():
    rows = np.r_[MOONS, MOONS[:20].repeat(30, axis=0), [[1e6, 0], [0, -4]]]
    for model in on_neighbours(2), SpectralClustering(2, gamma=50, random_state=0):
        labels = model.fit_predict(rows)
        assert adjusted_rand_score(np.r_[SIDES, SIDES[:20].repeat(30)], labels[:-2]) == 1


def test_spare_parts_join_the_nearest_cluster():
    rows, groups = make_blobs([90, 80, 20, 20], centers=[[0, 0], [100, 0], [-20, 0], [120, 0]], random_state=0)
    assert adjusted_rand_score(groups % 2, on_neighbours(2).fit_predict(rows)) == 1


def test_isolated_vertices_loops_and_directed_edges():
    graph = sp.block_diag([np.triu(np.ones((3, 3))), [[5]], np.ones((4, 4)), [[0]]], "csr")
    before = graph.toarray()
    model = SpectralClustering(2, affinity="precomputed", random_state=0).fit(graph)
    assert model.labels_.tolist() == [0, 0, 0, 1, 1, 1, 1, 1, 1]
    assert model.normalized_cut_ == 0
    assert model.predict([[0, 1, *[0] * 7], [0] * 9]).tolist() == [0, -1]
    assert_array_equal(graph.toarray(), before)


def test_fewer_rows_than_neighbours():
    assert sorted(set(on_neighbours(2).fit_predict([[0], [1], [9]]))) == [0, 1]
    assert on_neighbours(1).fit_predict([[4]]).tolist() == [0]


@pytest.mark.parametrize(
    ("model", "rows"), [(on_neighbours(3), np.ones((20, 2))), (SpectralClustering(3), np.c_[np.arange(20) * 99.0])]
)
def test_too_few_clusters_are_announced(model, rows):
    with pytest.warns(ConvergenceWarning, match="Only 1 of the 3"):
        assert not model.fit_predict(rows).any()


@pytest.mark.parametrize(
    ("options", "rows", "error"),
    [
        ({"affinity": "precomputed"}, np.ones((3, 4)), "square"),
        ({"affinity": "precomputed"}, -np.ones((3, 3)), "negative"),
        ({"affinity": "precomputed_nearest_neighbors"}, sp.csr_array(np.ones((3, 4))), "square"),
        ({"affinity": "linear"}, [[1], [-1]], "rows 0 and 1 .* weight -1"),
        ({"affinity": "near"}, X, "affinity"),
        ({"n_clusters": 301}, X, "n_samples=300"),
        ({"eigen_tol": -1}, X, "eigen_tol"),
        ({}, np.arange(10**6)[:, None], "nearest_neighbors"),
    ],
)
def test_an_error_names_its_cause(options, rows, error):
    with pytest.raises((ValueError, MemoryError), match=error):
        SpectralClustering(**{"n_clusters": 2} | options).fit(rows)


def test_threads_change_nothing_and_progress_shows(capsys):
    rows = np.random.default_rng(0).random((12_000, 3))
    alone = on_neighbours(7, n_jobs=1).fit_predict(rows)
    assert_array_equal(on_neighbours(7, n_jobs=3, verbose=True).fit_predict(rows), alone)
    assert "100%" in capsys.readouterr().err
