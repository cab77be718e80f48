"""Options of metrics, and sparse precomputed distances, against scikit-learn and SciPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.datasets import make_blobs

import covey

X, GROUPS = make_blobs(600, 3, centers=3, random_state=1)
COVARIANCE = np.array([[2, 1, 0], [1, 3, 0], [0, 0, 0.5]])
INVERSE = np.linalg.inv(COVARIANCE)


def scaled_sum(a, b, scale):
    return scale * np.abs(a - b).sum()


OPTIONS = [
    ("mahalanobis", {"V": COVARIANCE}, cdist(X, X, "mahalanobis", VI=INVERSE)),
    ("mahalanobis", {"VI": INVERSE.tolist()}, cdist(X, X, "mahalanobis", VI=INVERSE)),
    ("mahalanobis", {}, cdist(X, X, "mahalanobis", VI=np.linalg.inv(np.cov(X.T)))),
    ("seuclidean", {"V": [1, 2, 3]}, cdist(X, X, "seuclidean", V=[1, 2, 3])),
    ("seuclidean", {}, cdist(X, X, "seuclidean", V=X.var(axis=0, ddof=1))),
    ("minkowski", {"p": 3, "w": [1, 2, 3]}, cdist(X, X, "minkowski", p=3, w=[1, 2, 3])),
]


@pytest.mark.parametrize(("metric", "options", "distances"), [*OPTIONS, ("infinity", {}, cdist(X, X, "chebyshev"))])
def test_density_methods(metric, options, distances):
    eps = np.quantile(distances, 0.02)
    for model in covey.DBSCAN(eps * (1 + 1e-9)), covey.HDBSCAN(20):
        expected = model.set_params(metric="precomputed").fit_predict(distances), model.predict(distances[:50])
        model.set_params(metric=metric, metric_params=options).fit(X)
        assert expected[0].max() > 0
        np.testing.assert_array_equal(model.labels_, expected[0])
        np.testing.assert_array_equal(model.predict(X[:50]), expected[1])


@pytest.mark.parametrize(("metric", "options", "distances"), OPTIONS)
def test_silhouettes(metric, options, distances):
    expected = metrics.silhouette_score(distances, GROUPS, metric="precomputed")
    assert covey.silhouette_score(X, GROUPS, metric=metric, **options) == pytest.approx(expected)


def test_a_function_given_as_the_trees_of_scikit_learn_take_it():
    model = covey.DBSCAN(6, metric="pyfunc", metric_params={"func": scaled_sum, "scale": 3})
    np.testing.assert_array_equal(model.fit_predict(X[:60]), covey.DBSCAN(2, metric="l1").fit_predict(X[:60]))


@pytest.mark.parametrize(
    ("metric", "options", "message"),
    [
        ("mahalanobis", {"VI": np.eye(2)}, r"VI must be finite numbers of shape \(3, 3\)"),
        ("mahalanobis", {"V": np.ones((3, 3))}, "singular"),
        ("seuclidean", {"V": [1, np.nan, 1]}, "V must be finite"),
        ("minkowski", {"w": [1]}, "w must be"),
        ("euclidean", {"p": 2}, r"does not take the options \['p'\]"),
    ],
)
def test_bad_options_are_named(metric, options, message):
    with pytest.raises(ValueError, match=message):
        covey.HDBSCAN(metric=metric, metric_params=options).fit(X)
    with pytest.raises(ValueError, match=message):
        covey.silhouette_score(X, GROUPS, metric=metric, **options)


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_matrix, sp.coo_array, sp.lil_matrix])
@pytest.mark.parametrize("options", [{}, {"sample_size": 40, "random_state": 0}])
def test_sparse_precomputed_silhouettes(kind, options):
    distances = np.floor(cdist(X[:90], X[:90])) * np.linspace(1, 2, 90)  # with zeros, and not symmetric
    expected = metrics.silhouette_score(distances, GROUPS[:90], metric="precomputed", **options)
    found = covey.silhouette_score(kind(distances), GROUPS[:90], metric="precomputed", **options)
    assert found == pytest.approx(expected)


def test_sparse_similarities_are_no_distances():
    with pytest.raises(ValueError, match="on its diagonal"):
        covey.silhouette_score(sp.eye_array(4), [0, 0, 1, 1], metric="precomputed")


def test_a_silhouette_refuses_what_is_no_distance():
    with pytest.raises(ValueError, match="The metric gave nan"):
        covey.silhouette_score(X[:9], GROUPS[:9], metric=lambda a, b: np.nan)
