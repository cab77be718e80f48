import itertools
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.cluster.hierarchy as scipy_trees
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist, squareform

import covey
from covey.hierarchy import centroids, matrix
from covey.hierarchy.agglomerative import LINKAGES
from covey.hierarchy.kernels.forest import new_forest
from covey.hierarchy.linkage_matrix import from_merges
from covey.neighbours import index

rng = np.random.default_rng
WARD_WAYS = (
    centroids.ward_by_scan,
    partial(centroids.ward_by_boxes, n_threads=2),
    partial(centroids.ward_by_shortlists, n_threads=2, n_scanned=1),
)


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(matrix, "_ALL_AT_ONCE", 1)
    monkeypatch.setattr(matrix, "_FETCHED", 4)
    monkeypatch.setattr(matrix, "affordable", lambda least, *rest: least)


def assert_same_tree(tree, expected, rtol=1e-9):
    assert_array_equal(tree[:, [0, 1, 3]], expected[:, [0, 1, 3]])
    assert_allclose(tree[:, 2], expected[:, 2], rtol=rtol)


def ward_by(way, X):
    pairs, costs = way(X, new_forest(np.ones(len(X))))
    return from_merges(pairs, np.sqrt(costs), sort=True)


def assert_always_merges_a_closest_pair(tree, X, method):
    """Replay the tree, with each linkage worked out from its definition."""
    assert scipy_trees.is_valid_linkage(tree)
    D, n = squareform(pdist(X)), len(X)
    shares = dict(enumerate(np.eye(n)))

    def gap(a, b):
        within = D[np.ix_(a > 0, b > 0)]
        if method in ("single", "complete"):
            return within.min() if method == "single" else within.max()
        if method in ("average", "weighted"):
            return a @ D @ b
        return np.linalg.norm((a - b) @ X) * (
            np.sqrt(2 / (1 / len(within) + 1 / len(within.T))) if method == "ward" else 1
        )

    for merge, (left, right, height, size) in enumerate(tree):
        least = min(gap(a, b) for a, b in itertools.combinations(shares.values(), 2))
        a, b = shares.pop(left), shares.pop(right)
        assert_allclose([gap(a, b), height], least, atol=1e-7)
        shares[n + merge] = (a + b) / 2 if method in ("weighted", "median") else (a + b > 0) / size


def test_the_four_documents_of_the_lecture():
    assert covey.linkage([20, 7, 2, 10, 25, 3]).tolist() == [[0, 3, 2, 2], [2, 4, 3, 3], [1, 5, 10, 4]]


@pytest.mark.parametrize("method", LINKAGES)
@pytest.mark.parametrize(("n", "d"), [(2, 1), (3, 2), (33, 1), (257, 3), (200, 17), (90, 70), (1300, 2), (1600, 70)])
def test_rows_give_scipys_tree(method, n, d):
    X = rng(n).normal(size=(n, d)) + 5 * rng(d).integers(3, size=(n, 1))
    assert_same_tree(covey.linkage(X, method), scipy_trees.linkage(X, method))


@pytest.mark.parametrize("method", LINKAGES)
def test_given_distances_give_scipys_tree(method):
    condensed = pdist(rng(0).normal(size=(150, 4)))
    expected, before = scipy_trees.linkage(condensed, method), condensed.copy()
    assert_same_tree(covey.linkage(condensed, method), expected)
    assert_same_tree(covey.linkage(squareform(condensed), method, "precomputed"), expected)
    assert_array_equal(condensed, before)


@pytest.mark.parametrize("method", ["single", "complete", "average"])
@pytest.mark.parametrize("metric", ["cityblock", "cosine", "correlation", "chebyshev", "sqeuclidean", "canberra"])
def test_metrics(method, metric):
    X = rng(1).uniform(1, 2, size=(120, 6))
    assert_same_tree(covey.linkage(X, method, metric), scipy_trees.linkage(X, method, metric), 1e-7)


@pytest.mark.parametrize("method", ["single", "average"])
def test_gower_and_a_function(method):
    X = rng(2).normal(size=(40, 2))
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": rng(3).choice(list("xyz"), 40)})
    expected = scipy_trees.linkage(squareform(covey.gower_distances(table)), method)
    assert_same_tree(covey.linkage(table, method, "gower"), expected)
    assert_same_tree(covey.linkage(X, method, lambda u, v: abs(u - v).sum()), covey.linkage(X, method, "manhattan"))


@pytest.mark.parametrize("method", ["ward", "centroid"])
def test_means_of_cosine_rows_are_those_of_unit_vectors(method):
    X = rng(4).normal(size=(90, 5))
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    assert_same_tree(covey.linkage(X, method, "cosine"), scipy_trees.linkage(unit, method))


@pytest.mark.parametrize("method", ["complete", "average", "ward", "centroid", "median"])
@pytest.mark.parametrize("d", [2, 70])
def test_rows_that_are_dropped_are_fetched_again(method, d, little_memory):
    X = rng(5).normal(size=(150, d))
    X = np.r_[X, X + rng(6).normal(0, 1e-3, X.shape)]  # twins make the most clusters at once
    for form in (X, pdist(X).astype(np.float32)):
        assert_same_tree(covey.linkage(form, method), scipy_trees.linkage(form, method), 1e-7)


def test_a_long_chain_outlives_the_rows_of_its_links(little_memory):
    X = np.arange(200.0, 0, -1)[:, None] ** 2.1
    assert_same_tree(covey.linkage(X, "average"), scipy_trees.linkage(X, "average"))


@pytest.mark.parametrize("method", LINKAGES)
@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    arrays(
        float, st.tuples(st.integers(2, 14), st.sampled_from([1, 2, 7])), elements=st.integers(0, 3), fill=st.nothing()
    )
)
def test_ties_and_duplicates_give_a_valid_tree(method, X):
    assert_always_merges_a_closest_pair(covey.linkage(X, method), X, method)


HARD_FOR_WARD = {
    "widening gaps": lambda: np.arange(1.0, 1500)[:, None] ** 2.1,
    "halving gaps": lambda: 0.45 ** np.arange(200.0)[:, None],
    "far tight groups": lambda: rng(7).normal(size=(600, 6)) + 1e5 * rng(8).normal(size=(5, 6)).repeat(120, 0),
    "star": lambda: np.diag(rng(9).uniform(1, 9, 300)),
    "heavy tails": lambda: rng(10).standard_cauchy(size=(3500, 3)),
}


@pytest.mark.parametrize("name", HARD_FOR_WARD)
def test_all_ways_to_ward_agree_with_scipy(name):
    X = HARD_FOR_WARD[name]()
    expected = scipy_trees.linkage(X, "ward")
    for way in WARD_WAYS:
        assert_same_tree(ward_by(way, X), expected, 1e-8)


@pytest.mark.parametrize("way", WARD_WAYS)
def test_ward_with_many_ties(way):
    X = rng(11).integers(2, size=(45, 4)).astype(float)
    assert_always_merges_a_closest_pair(ward_by(way, X), X, "ward")
    assert_allclose(ward_by(way, np.eye(100))[:, 2], np.sqrt(2))
    copies = X[rng(12).integers(45, size=20_000)]
    heights = ward_by(way, copies)[:, 2]
    assert np.count_nonzero(heights) == len(np.unique(X, axis=0)) - 1
    assert_allclose(np.square(heights).sum() / 2, copies.var(axis=0).sum() * len(copies))


@pytest.mark.parametrize("method", LINKAGES)
@pytest.mark.parametrize("d", [2, 12])
def test_units_and_origin_do_not_matter(method, d):
    X = rng(13).integers(2**24, size=(80, d)) / 2**10
    expected = covey.linkage(X, method)
    assert_same_tree(covey.linkage(X + 1.7e12, method), expected, 1e-12)
    for unit in (1e-200, 1e-25, 1e90, 1e200):
        assert_same_tree(covey.linkage(X * unit, method) / [1, 1, unit, 1], expected)
        assert_same_tree(covey.linkage(pdist(X) * unit, method) / [1, 1, unit, 1], expected)


@pytest.mark.parametrize("method", ["ward", "average", "single", "median"])
def test_threads_do_not_change_the_tree(method):
    X = rng(14).integers(4, size=(1700, 70))
    assert_array_equal(covey.linkage(X, method, n_jobs=1), covey.linkage(X, method, n_jobs=3))


def test_a_job_too_large_says_what_it_needs():
    X = np.arange(3e6)[:, None]
    with pytest.raises(MemoryError, match=r"Average linkage of 3,000,000 rows needs 36,012\.\d GB.*Ward and single"):
        covey.linkage(X, "average")


@pytest.mark.parametrize(
    ("X", "arguments", "message"),
    [
        ([[0.0], [np.nan]], (), "NaN, first in row 1"),
        ([1.0, np.inf, 2], (), "infinity"),
        ([1.0, -1, 2], (), "Negative"),
        ([1.0, 2], (), "pdist"),
        (np.empty((0, 2)), (), "0 sample"),
        ([[0.0], [1]], ("wart",), "method must be one of"),
        ([[0.0], [1]], ("ward", "manhattan"), "works with means.*'average'"),
        ([[0, 1], [2, 0]], ("single", "precomputed"), "not symmetric"),
    ],
)
def test_bad_input(X, arguments, message):
    with pytest.raises(ValueError, match=message):
        covey.linkage(X, *arguments)


def test_a_square_matrix_of_distances_taken_for_rows_is_pointed_out():
    X = rng(15).normal(size=(9, 2))
    with pytest.warns(UserWarning, match="metric='precomputed'"):
        covey.linkage(cdist(X, X), "average")


def test_single_linkage_of_many_copies():
    X = rng(16).normal(size=(300, 2))[rng(17).integers(300, size=2000)]
    assert_allclose(scipy_trees.cophenet(covey.linkage(X)), scipy_trees.cophenet(scipy_trees.linkage(X)))


def test_single_linkage_with_no_room_for_the_matrix(monkeypatch):
    monkeypatch.setattr(index, "is_modest", lambda n_bytes: False)
    X = rng(18).uniform(size=(70, 3))
    assert_same_tree(covey.linkage(X, "single", "canberra"), scipy_trees.linkage(X, "single", "canberra"))
