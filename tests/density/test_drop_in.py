"""Programs written for scikit-learn's DBSCAN and HDBSCAN, run with each class."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris, make_blobs
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsTransformer, RadiusNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import covey

X, Y = make_blobs(400, centers=[[1, 1], [-1, -1], [1, -1]], cluster_std=0.3, random_state=0)
SETTINGS = {"DBSCAN": {"eps": 0.2}, "HDBSCAN": {"min_cluster_size": 10, "min_samples": 2, "copy": True}}
BOTH = pytest.mark.parametrize("name", SETTINGS)


def both(name, **settings):
    return [getattr(module, name)(**SETTINGS[name] | settings) for module in (covey, sklearn.cluster)]


def assert_same(ours, theirs):
    """Border rows may differ."""
    rows = getattr(theirs, "core_sample_indices_", slice(None))
    assert theirs.labels_.max() > 0
    assert adjusted_rand_score(ours.labels_[rows], theirs.labels_[rows]) == 1
    assert_array_equal(ours.labels_ < 0, theirs.labels_ < 0)


@BOTH
def test_every_parameter_attribute_and_method_is_there(name):
    frame = load_iris(as_frame=True).data
    ours, theirs = (model.fit(frame) for model in both(name))
    assert ours.get_params().keys() - {"recall"} == theirs.get_params().keys()
    assert {each for each in dir(theirs) if not each.startswith("_")} <= set(dir(ours))
    for each in (each for each in vars(theirs) if each.endswith("_") and not each.startswith("_")):
        assert np.shape(getattr(ours, each)) == np.shape(getattr(theirs, each))


@pytest.mark.parametrize("eps", [0.3, 0.4, 0.5, 0.6])
def test_decimals_that_are_exactly_eps_apart(eps):
    assert_same(*(model.fit(load_iris().data) for model in both("DBSCAN", eps=eps)))


@BOTH
@pytest.mark.parametrize(
    "settings",
    [
        {"algorithm": "ball_tree", "leaf_size": 5, "n_jobs": -1},
        {"metric": "minkowski", "metric_params": {"p": 3}},
        {"metric": "seuclidean", "metric_params": {"V": np.array([1, 2.0])}},
        {"metric": lambda a, b, power: abs(a - b).sum() ** power, "metric_params": {"power": 1}},
    ],
    ids=["algorithm", "minkowski", "seuclidean", "function"],
)
@pytest.mark.filterwarnings("ignore:Parameter p is found in metric_params")
def test_settings(name, settings):
    assert_same(*(model.fit(X[:200]) for model in both(name, **settings)))


@BOTH
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_documents(name, metric):
    rows = sp.hstack([sp.csr_array(X), sp.csr_array((len(X), 20_000))], format="csr")
    settings = {"eps": 1e-3} if (name, metric) == ("DBSCAN", "cosine") else {}
    ours, theirs = (model.fit(rows) for model in both(name, metric=metric, **settings))
    assert_same(ours, theirs)
    assert_array_equal(ours.predict(rows), ours.labels_)


@pytest.mark.parametrize("graph", [RadiusNeighborsTransformer(radius=0.3), KNeighborsTransformer(n_neighbors=90)])
def test_a_graph_from_a_pipeline(graph):
    assert_same(*(make_pipeline(graph, model).fit(X)[-1] for model in both("DBSCAN", metric="precomputed")))


@pytest.mark.filterwarnings("ignore:The minimum spanning tree contains edge weights with value infinity")
def test_infinite_distances():
    distances = np.where(Y[:, None] == Y, pairwise_distances(X), np.inf)
    ours, theirs = (model.fit(distances) for model in both("HDBSCAN", metric="precomputed", min_cluster_size=60))
    assert_same(ours, theirs)
    assert_array_equal(ours.predict(distances), ours.labels_)


@BOTH
def test_a_search_in_two_processes_over_a_pipeline_of_frames(name):
    def agreement(model, X, y):
        return adjusted_rand_score(y, model.fit_predict(X))

    def search(model):
        pipeline = make_pipeline(StandardScaler(), model).set_output(transform="pandas")
        grid = {f"{name.lower()}__min_samples": [1, 2]}
        return GridSearchCV(pipeline, grid, scoring=agreement, cv=2, n_jobs=2).fit(X, Y).cv_results_["mean_test_score"]

    assert_allclose(*map(search, both(name)))
