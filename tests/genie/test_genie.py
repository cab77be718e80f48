"""Genie against the paper's definition, worked out slowly from all distances."""

import os
import signal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from neighbours.ways import cells_for_few_rows, folded  # noqa: F401
from scipy.cluster.hierarchy import is_monotonic, is_valid_linkage
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import covey
from covey import Genie
from covey.genie import estimator
from covey.neighbours import kdtree
from covey.neighbours.index import KDTreeIndex


def same(labels, others):
    return adjusted_rand_score(labels, others) == 1


def slow_genie(distances, threshold):
    """The labels before each merge, and the least distance between two clusters then."""
    labels = np.arange(len(distances))
    while len(sizes := np.unique(labels, return_counts=True)[1]) > 1:
        apart = np.where(labels[:, None] == labels, np.inf, distances)
        yield labels, apart.min()
        if np.abs(sizes[:, None] - sizes).sum() / (2 * (len(sizes) - 1) * len(labels)) > threshold:
            apart[np.bincount(labels)[labels] > sizes.min()] = np.inf
        i, j = np.unravel_index(apart.argmin(), apart.shape)
        labels = np.where(labels == labels[i], labels[j], labels)


@parametrize_with_checks([Genie()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.integers(2, 90),
    st.sampled_from([0, 0.1, 0.3, 0.5, 0.8, 1]),
    st.sampled_from(["euclidean", "cosine", "canberra"]),
    st.integers(0, 999),
)
def test_every_merge_follows_the_definition(n, threshold, metric, seed):
    rng = np.random.default_rng(seed)
    X = np.abs(rng.normal(size=(n, 3))) * rng.lognormal(size=(n, 1))
    model = Genie(gini_threshold=threshold, metric=metric).fit(X)
    cuts, heights = zip(*slow_genie(cdist(X, X, metric), threshold), strict=True)
    for k, labels in zip(range(n, 1, -1), cuts, strict=True):
        assert len(set(zip(model.cut(k), labels, strict=True))) == k
    np.testing.assert_allclose(model.distances_, heights, rtol=1e-6, atol=1e-14)
    assert is_valid_linkage(model.linkage_matrix_)
    assert is_monotonic(model.linkage_matrix_)


def test_outliers_that_break_single_linkage_do_not_take_a_cluster():
    X, y = make_moons(600, noise=0.05, random_state=0)
    X = np.r_[X, [[9, 9], [-1e3, 0], [0, 1e12]]]
    model = Genie(2).fit(X)
    assert same(model.labels_[:600], y)
    assert same(model.predict(X[:600] + 0.01), y)
    single = Genie(2, gini_threshold=1).fit(X)
    assert np.array_equal(single.linkage_matrix_, covey.linkage(X))
    assert len(set(single.labels_[:600])) == 1


@pytest.mark.parametrize("seed", range(5))
def test_copies_stay_together(seed):
    rng = np.random.default_rng(seed)
    originals = rng.permutation(np.arange(12).repeat([300, 200, *[3] * 10]))
    model = Genie(gini_threshold=0).fit(rng.normal(size=(12, 2))[originals])
    assert same(model.cut(12), originals)


def test_one_row_and_equal_rows():
    assert Genie(1).fit([[1.0, 2.0]]).predict([[0, 0]]).tolist() == [0]
    assert len(set(Genie(3).fit_predict(np.ones((20, 2))))) == 3


def test_distances_and_mixed_tables():
    X = folded(80, 4)
    assert same(Genie(4, metric="precomputed").fit_predict(pdist(X)), Genie(4).fit_predict(X))
    frame = pd.DataFrame({"age": [20, 21, np.nan, 60, 62, 61], "plan": list("aaabbb")})
    assert same(Genie(metric="gower").fit_predict(frame), [0, 0, 0, 1, 1, 1])


def test_a_threshold_leaves_the_clusters_that_far_apart():
    X = folded(300, 3)
    labels = Genie(None, distance_threshold=0.7).fit_predict(X)
    assert cdist(X, X)[labels[:, None] != labels].min() >= 0.7


@pytest.mark.parametrize("d", [2, 10])
def test_threads_change_nothing_even_with_ties(d):
    X = np.random.default_rng(0).integers(round(1e5 ** (1 / d)), size=(20_000, d))
    assert np.array_equal(Genie(n_jobs=1).fit(X).linkage_matrix_, Genie(n_jobs=3).fit(X).linkage_matrix_)


@pytest.mark.usefixtures("cells_for_few_rows")
def test_the_approximate_graph_gives_the_same_groups(monkeypatch, capsys):
    X = folded(2000, 20)
    exact = Genie(5).fit_predict(X)
    monkeypatch.setattr(KDTreeIndex, "spanning_tree", None)
    assert same(Genie(5, recall=0.99, verbose=1).fit_predict(X), exact)
    assert "100%" in capsys.readouterr().err


def test_a_saved_model_predicts_and_cuts(tmp_path):
    X = folded(200, 4)
    model = Genie(3, metric="cosine").fit(X)
    covey.save(model, tmp_path / "model.covey")
    loaded = covey.load(tmp_path / "model.covey")
    assert np.array_equal(loaded.predict(X), model.labels_)
    assert np.array_equal(loaded.cut(5), Genie(5, metric="cosine").fit_predict(X))


def test_progress_rises_during_the_search(monkeypatch):
    shares = []
    find = estimator.spanning_tree_at
    monkeypatch.setattr(
        estimator, "spanning_tree_at", lambda *given, progress: find(*given, progress=lambda at, _: shares.append(at))
    )
    Genie(n_jobs=1).fit(folded(20_000, 3))
    assert len(shares) > 3
    assert (np.diff([0, *shares, 1]) > 0).all()


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_leaves_the_earlier_fit(monkeypatch):
    model = Genie(n_jobs=2).fit(folded(30, 3))
    monkeypatch.setattr(kdtree.TreeSearch, "node_ranges", lambda *given: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        model.fit(folded(5000, 2))
    assert (len(model.labels_), model.n_features_in_) == (30, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gini_threshold": 1.5}, "gini_threshold must be a number from 0 to 1"),
        ({"gini_threshold": np.nan}, "gini_threshold must be"),
        ({"recall": -1}, "recall must be"),
        ({"n_clusters": 11}, "more clusters"),
        ({"metric": "precomputed"}, "square"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        Genie(**options).fit(np.abs(folded(10, 3)))
