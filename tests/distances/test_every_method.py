"""Every metric in every method that takes one, judged by the distances of SciPy or scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist, squareform
from sklearn.base import clone
from sklearn.metrics import pairwise, silhouette_samples

import covey
from covey.distances.metric import ALIASES, METRICS

N = 90  # rows that are fitted; the others are new
rng = np.random.default_rng(0)
GROUPS = np.arange(N + 30) % 3
X = rng.normal(size=(3, 4))[GROUPS] * 4 + rng.normal(size=(len(GROUPS), 4)) + 20
FLAGS = rng.random((len(GROUPS), 400)) < rng.random((3, 400))[GROUPS]
GAPS = np.where(np.arange(X.size).reshape(X.shape) % 11 == 0, np.nan, X)
PLACES = np.radians([[50, 0], [-30, 180], [88, -90]])[GROUPS] + rng.normal(0, 0.01, (len(GROUPS), 2))
WEIGHTS = np.array([1, 2, 0.5, 3])


def scaled_sum(a, b, scale):
    return scale * np.abs(a - b).sum()


def by_scipy(name, rows=X, **params):
    return rows, params, cdist(rows, rows, name, **params)


CASES = {
    **{name: by_scipy(name) for name in ("euclidean", "sqeuclidean", "chebyshev", "cosine", "canberra", "braycurtis")},
    **{name: by_scipy(name, FLAGS) for name in ("hamming", "jaccard", "dice", "rogerstanimoto", "russellrao")},
    **{name: by_scipy(name, FLAGS) for name in ("sokalsneath", "yule")},
    "manhattan": by_scipy("cityblock"),
    "pearson": by_scipy("correlation"),
    "pearson, weighted": by_scipy("correlation", w=WEIGHTS),
    "minkowski": by_scipy("minkowski", p=3, w=WEIGHTS),
    "seuclidean": (X, {}, cdist(X, X, "seuclidean", V=X[:N].var(axis=0, ddof=1))),
    "seuclidean, given": by_scipy("seuclidean", V=WEIGHTS),
    "mahalanobis": (X, {}, cdist(X, X, "mahalanobis", VI=np.linalg.inv(np.cov(X[:N].T)))),
    "mahalanobis, given": (X, {"V": np.diag(WEIGHTS)}, cdist(X, X, "seuclidean", V=WEIGHTS)),
    "haversine": (PLACES, {}, pairwise.haversine_distances(PLACES)),
    "nan_euclidean": (GAPS, {}, pairwise.nan_euclidean_distances(GAPS)),
    "gower": (X, {}, np.minimum(abs(X[:, None] - X) / np.ptp(X[:N], axis=0), 1).mean(axis=2)),
    "function": by_scipy(scaled_sum, scale=3),
}
MODELS = [
    covey.KMedoids(3, random_state=0),
    covey.AgglomerativeClustering(3, linkage="single"),
    covey.AgglomerativeClustering(3, linkage="average"),
    covey.AgglomerativeClustering(3, linkage="complete", connectivity=np.ones((N, N))),
    covey.DivisiveClustering(3),
    covey.DBSCAN("auto"),
    covey.HDBSCAN(10),
]


def test_each_metric_has_a_case():
    assert set(ALIASES.values()) <= set(METRICS) <= {*CASES, "precomputed"}


@pytest.mark.parametrize("case", CASES)
def test_a_metric_gives_what_its_distances_give(case, tmp_path):
    metric = scaled_sum if case == "function" else case.split(",")[0]
    rows, params, distances = CASES[case]
    condensed = squareform(distances[:N, :N], checks=False)
    square = squareform(condensed)

    tree = covey.linkage(rows[:N], "single", metric, metric_params=params)
    assert_allclose(tree[:, 2], linkage(condensed, "single")[:, 2], rtol=1e-7)
    widths = covey.silhouette_samples(rows[:N], GROUPS[:N], metric=metric, **params)
    assert_allclose(widths, silhouette_samples(square, GROUPS[:N], metric="precomputed"), atol=1e-9)

    for model in MODELS:
        expected = clone(model).set_params(metric="precomputed").fit(square)
        found = clone(model).set_params(metric=metric, metric_params=params).fit(rows[:N])
        if not callable(metric):
            covey.save(found, tmp_path / "model.covey")
            found = covey.load(tmp_path / "model.covey")
        pairs = set(zip(found.labels_, expected.labels_, strict=True))
        assert len(pairs) == len(set(found.labels_)) == len(set(expected.labels_)) > 1, model
        assert_array_equal(
            [dict(pairs)[label] for label in found.predict(rows[N:])], expected.predict(distances[N:, :N])
        )


def test_medoids_are_rows_as_given():
    for metric, rows in ("haversine", PLACES), ("mahalanobis", X), ("jaccard", FLAGS * 3.0):
        model = covey.KMedoids(3, metric=metric).fit(rows)
        assert_array_equal(model.cluster_centers_, rows[model.medoid_indices_])
