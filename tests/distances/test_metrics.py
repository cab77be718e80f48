import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.base import BaseEstimator
from sklearn.metrics import pairwise_distances

import covey
from covey.distances.blocks import sparse_distances
from covey.distances.metric import check_metric
from covey.distances.precomputed import check_precomputed

NAMES = ["euclidean", "cityblock", "cosine", "correlation", "sqeuclidean", "chebyshev"]


def all_distances(X, metric, n_threads=1):
    fitted, points = check_metric(metric).fit_transform(BaseEstimator(), X)
    return fitted.among(points, n_threads)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 300), st.integers(1, 700), st.integers(2, 90), st.sampled_from(NAMES))
def test_blocks_of_any_shape_match_scipy(n, m, d, name):
    rng, owner = np.random.default_rng(n), BaseEstimator()
    X, Y = rng.normal(size=(n, d)), rng.normal(size=(m, d))
    fitted, points = check_metric(name).fit_transform(owner, X)
    block = fitted.between(points, fitted.transform(owner, Y), 2)
    np.testing.assert_allclose(block, cdist(X, Y, name), 1e-12, 1e-14)
    np.testing.assert_allclose(fitted.among(points, 2), squareform(pdist(X, name)), 1e-12, 1e-14)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_near_duplicates_keep_their_digits_in_any_units(unit):
    X = np.random.default_rng(0).integers(9, size=(70, 20)) + 2.0**40 * (np.arange(70) % 2)[:, None]
    unit = 2.0 ** np.frexp(unit)[1]
    np.testing.assert_allclose(all_distances(X * unit, "euclidean") / unit, cdist(X, X), 1e-14)


@pytest.mark.parametrize(("metric", "flat"), [("cosine", 0), ("pearson", 0.1)])
def test_rows_without_direction_are_one_from_the_rest(metric, flat):
    distances = all_distances(np.array([[flat] * 3, [flat] * 3, [1, 2, 4]]), metric)
    np.testing.assert_allclose(distances, [[0, 0, 1], [0, 0, 1], [1, 1, 0]])


def test_gower_keeps_its_ranges_and_categories_for_new_rows():
    X, owner = pd.DataFrame({"age": [20, 40, np.nan], "plan": ["a", "b", "a"]}), BaseEstimator()
    Y = pd.DataFrame({"plan": ["new", "b"], "age": [30, 400]})
    fitted, points = check_metric("gower").fit_transform(owner, X)
    block = fitted.between(points, fitted.transform(owner, Y))
    np.testing.assert_allclose(block, covey.gower_distances(X, Y))


def test_a_function_must_give_distances():
    X = np.arange(5.0)[:, None]
    np.testing.assert_array_equal(all_distances(X, lambda a, b: abs(a - b).sum()), cdist(X, X))
    with pytest.raises(ValueError, match="gave -1"):
        all_distances(X, lambda a, b: (a - b).sum())


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, squareform, pd.DataFrame, np.float32])
def test_precomputed_forms(form):
    D = squareform(pdist(np.random.default_rng(0).normal(size=(601, 2))))
    np.testing.assert_allclose(check_precomputed(BaseEstimator(), form(D), 2), D, 1e-6)


@pytest.mark.parametrize("place", [(0, 1), (600, 3), (3, 600), (599, 600), (530, 520)])
@pytest.mark.parametrize(
    ("value", "cause"), [(np.nan, "NaN"), (np.inf, "infinity"), (-1, "Negative"), (9, "symmetric")]
)
def test_one_bad_distance_is_found_anywhere(place, value, cause):
    D = 1 - np.eye(601)
    D[place] = value
    with pytest.raises(ValueError, match=f"{cause}.*{place[0]}"):
        check_precomputed(None, D, 2)


@pytest.mark.parametrize(("D", "cause"), [(np.ones((4, 3)), "square"), (np.ones(4), "pdist"), (np.eye(3), "diagonal")])
def test_other_shapes_and_similarities_are_refused(D, cause):
    with pytest.raises(ValueError, match=cause):
        check_precomputed(None, D, 1)


def test_silhouettes_take_the_same_metrics():
    X, labels = np.random.default_rng(0).normal(size=(60, 5)), np.arange(60) % 3
    expected = covey.silhouette_samples(pdist(X, "correlation"), labels, metric="precomputed")
    np.testing.assert_allclose(covey.silhouette_samples(X, labels, metric="pearson"), expected, atol=1e-12)


@pytest.mark.parametrize("width", [9, 5000])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_rows(width, metric):
    X = sp.random_array((70, width), density=2 / width, format="csr", random_state=0)
    expected = pairwise_distances(X[:37], X[20:], metric)
    np.testing.assert_allclose(sparse_distances(X[:37], X[20:], metric == "cosine"), expected, atol=1e-7)
