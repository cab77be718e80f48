import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn import metrics

import covey

SCORES = ["silhouette_score", "calinski_harabasz_score", "davies_bouldin_score"]


def clustered(n=203, d=5, k=6, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.r_[np.arange(k), rng.integers(1, k, n - k)]  # cluster 0 has one row
    return rng.normal(size=(n, d)) + 2 * rng.normal(size=(k, d))[labels], labels


def exact_silhouettes(X, labels, metric="euclidean"):
    return metrics.silhouette_samples(cdist(X, X, metric), labels, metric="precomputed")


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(8, 150), st.integers(1, 40), st.integers(2, 7), st.sampled_from(["euclidean", "cityblock"]))
def test_silhouettes_of_any_shape(n, d, k, metric):
    X, labels = clustered(n, d, k, n)
    expected = exact_silhouettes(X, labels, metric)
    np.testing.assert_allclose(covey.silhouette_samples(X, labels, metric=metric), expected, atol=1e-11)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("form", [np.array, sp.csr_array, sp.coo_matrix, pd.DataFrame, np.float32])
def test_silhouettes_of_any_container(metric, form):
    X, labels = clustered()
    X[X < 0], X[5] = 0, 0
    expected = metrics.silhouette_samples(X, labels, metric=metric)
    np.testing.assert_allclose(covey.silhouette_samples(form(X), labels, metric=metric), expected, atol=1e-6)


@pytest.mark.parametrize("metric", ["chebyshev", "seuclidean", "mahalanobis", "precomputed"])
def test_silhouettes_in_blocks(metric):
    X, labels = clustered(1600, 3)
    X = cdist(X, X) if metric == "precomputed" else X
    expected = metrics.silhouette_samples(X, labels, metric=metric)
    np.testing.assert_allclose(covey.silhouette_samples(X, labels, metric=metric), expected, atol=1e-10)


def test_near_rows_far_from_the_rest_keep_their_digits():
    X, labels = clustered(300, 20)
    X[labels > 3] += 1.7e12
    np.testing.assert_allclose(covey.silhouette_samples(X, labels), exact_silhouettes(X, labels), atol=1e-10)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_identical_rows(metric, form):
    X = np.array([[1.0, 3], [5, 0.1]]).repeat([20, 10], axis=0)
    widths = covey.silhouette_samples(form(X), np.arange(30) // 10, metric=metric)
    np.testing.assert_array_equal(widths, np.repeat([0, 1], [20, 10]))


def test_threads_do_not_change_silhouettes():
    X, labels = clustered(3000)
    assert np.array_equal(*(covey.silhouette_samples(X, labels, n_jobs=n) for n in (1, 3)))


def test_a_seed_draws_the_same_sample_as_scikit_learn():
    X, labels = clustered()
    options = {"sample_size": 80, "random_state": 3}
    assert covey.silhouette_score(X, labels, **options) == pytest.approx(metrics.silhouette_score(X, labels, **options))


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("form", [np.array, sp.csr_array, lambda X: X * 1e200, lambda X: X * 1e-200])
def test_scores_match_scikit_learn(name, form):
    X, labels = clustered()
    X[X < 0] = 0
    given = form(X)
    before = given.copy()
    assert getattr(covey, name)(given, labels.astype(str)) == pytest.approx(getattr(metrics, name)(X, labels))
    assert abs(given - before).max() == 0


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize(
    ("X", "labels", "cause"),
    [
        ([[0], [1], [2]], [0, 0, 0], "Number of labels is 1"),
        ([[0], [1], [2]], [0, 1, 2], "Number of labels is 3"),
        ([[0], [1], [2]], [0, 1], "3 rows, but there are 2 labels"),
        ([[0], [1], [2]], [0, 0, np.nan], "missing values"),
        ([[0], [np.nan], [2]], [0, 0, 1], "NaN, first in row 1"),
    ],
)
def test_bad_input_is_named(name, X, labels, cause):
    with pytest.raises(ValueError, match=cause):
        getattr(covey, name)(X, labels)


@pytest.mark.parametrize("distances", [np.ones((4, 4)), np.zeros((4, 3)), np.eye(4) - 1])
def test_precomputed_must_be_distances(distances):
    with pytest.raises(ValueError, match="precomputed"):
        covey.silhouette_score(distances, [0, 0, 1, 1], metric="precomputed")
