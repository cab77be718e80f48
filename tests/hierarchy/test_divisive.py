import numpy as np
import pytest
import scipy.cluster.hierarchy as scipy_trees
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import BisectingKMeans
from sklearn.datasets import make_blobs

from covey import DivisiveClustering
from covey.hierarchy import divisive

rng = np.random.default_rng


def naive_diana(D, members):
    """Each cluster's diameter, by the book."""
    if len(members) == 1:
        return {}
    rest, splinter = list(members), []
    gains = D[np.ix_(rest, rest)].sum(axis=1)
    while gains.max() > 0 and len(rest) > 1:
        splinter.append(rest.pop(gains.argmax()))
        gains = D[np.ix_(rest, rest)].sum(axis=1) / max(len(rest) - 1, 1) - D[np.ix_(rest, splinter)].mean(axis=1)
    return {frozenset(members): D[np.ix_(members, members)].max()} | naive_diana(D, rest) | naive_diana(D, splinter)


def heights_of_clusters(tree):
    assert scipy_trees.is_valid_linkage(tree)
    assert scipy_trees.is_monotonic(tree)
    clusters = [frozenset([row]) for row in range(len(tree) + 1)]
    for left, right in tree[:, :2].astype(int):
        clusters.append(clusters[left] | clusters[right])
    return dict(zip(clusters[len(tree) + 1 :], tree[:, 2], strict=True))


def sum_of_squares(X, labels):
    return sum(X[labels == label].var(axis=0).sum() * np.sum(labels == label) for label in set(labels))


def test_the_five_objects_of_kaufman_and_rousseeuw():
    model = DivisiveClustering(metric="precomputed").fit([2, 6, 10, 9, 5, 9, 8, 4, 5, 3])
    assert model.linkage_matrix_.tolist() == [[0, 1, 2, 2], [3, 4, 3, 2], [2, 6, 5, 3], [5, 7, 10, 5]]


DATA = {
    "plane": rng(0).normal(size=(300, 2)),
    "wide": rng(1).normal(size=(150, 60)),
    "outliers": np.r_[rng(2).normal(size=(100, 3)), [[1e15, 0, 0], [0, 1e9, 0]]],
    "star": np.diag(rng(3).uniform(1, 9, 80)),
}


@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_diana_is_exact(name, metric):
    X = DATA[name]
    found = heights_of_clusters(DivisiveClustering(metric=metric).fit(X).linkage_matrix_)
    assert found == pytest.approx(naive_diana(squareform(pdist(X, metric)), list(range(len(X)))))


@pytest.mark.parametrize("name", DATA)
def test_a_bisecting_height_is_the_root_of_twice_the_sum_of_squares(name):
    X = DATA[name]
    for rows, height in heights_of_clusters(DivisiveClustering(method="bisecting").fit(X).linkage_matrix_).items():
        assert_allclose(height**2, 2 * len(rows) * X[list(rows)].var(axis=0).sum())


def test_bisecting_fits_as_well_as_scikit_learn():
    X = make_blobs(3000, n_features=6, centers=20, random_state=0)[0]
    theirs = [sum_of_squares(X, BisectingKMeans(12, random_state=seed).fit_predict(X)) for seed in range(5)]
    assert sum_of_squares(X, DivisiveClustering(12, method="bisecting").fit_predict(X)) <= np.median(theirs)


def test_bisecting_finds_a_far_row_that_its_sample_misses():
    X = rng(4).normal(size=(5000, 2))
    X[1] = 1e4
    assert sorted(np.bincount(DivisiveClustering(method="bisecting").fit_predict(X))) == [1, 4999]


@pytest.mark.parametrize(("method", "n"), [("diana", 1500), ("bisecting", 20_000)])
def test_threads_do_not_change_the_tree(method, n):
    X = rng(5).integers(9, size=(n, 4))
    one, three = (DivisiveClustering(method=method, n_jobs=n_jobs).fit(X).linkage_matrix_ for n_jobs in (1, 3))
    assert_array_equal(one, three)


def test_auto_bisects_many_rows_if_they_have_means(monkeypatch):
    monkeypatch.setattr(divisive, "MAX_DIANA_ROWS", 20)
    X = DATA["plane"]
    assert DivisiveClustering().fit(X).method_ == "bisecting"
    assert DivisiveClustering().fit(X[:20]).method_ == DivisiveClustering(metric="manhattan").fit(X).method_ == "diana"


def test_a_job_too_large_says_what_it_needs():
    with pytest.raises(MemoryError, match=r"DIANA of 3,000,000 rows needs 72,000.0 GB.*bisecting"):
        DivisiveClustering(method="diana").fit(np.arange(3e6)[:, None])
