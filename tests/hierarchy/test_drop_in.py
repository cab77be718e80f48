"""Programs written for scikit-learn's AgglomerativeClustering, run with each class."""

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import dendrogram
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_iris, make_swiss_roll
from sklearn.feature_extraction.image import grid_to_graph
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.metrics.pairwise import cosine_similarity, manhattan_distances
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import kneighbors_graph
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import covey

KINDS = covey.AgglomerativeClustering, sklearn.cluster.AgglomerativeClustering
X = np.random.default_rng(0).normal(size=(80, 5)) * [1, 2, 3, 40, 500]


def assert_same(X, **settings):
    ours, theirs = (kind(4, compute_distances=True, **settings).fit(X) for kind in KINDS)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    assert_allclose(ours.distances_[: len(theirs.distances_)], theirs.distances_, atol=1e-7)
    return ours


def test_every_parameter_and_attribute_is_there():
    ours, theirs = (kind(compute_distances=True).fit(load_iris(as_frame=True).data) for kind in KINDS)
    assert ours.get_params().items() >= theirs.get_params().items()
    for name in (name for name in vars(theirs) if name.endswith("_")):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
        assert np.asarray(getattr(ours, name)).dtype.kind == np.asarray(getattr(theirs, name)).dtype.kind


def test_a_dendrogram_from_the_children():
    def drawn(kind):
        model, sizes = kind(distance_threshold=0, n_clusters=None).fit(X), [1] * len(X)
        for left, right in model.children_:
            sizes.append(sizes[left] + sizes[right])
        assert model.n_clusters_ == len(model.labels_)
        return dendrogram(np.c_[model.children_, model.distances_, sizes[len(X) :]], no_plot=True)["leaves"]

    assert_array_equal(*map(drawn, KINDS))


def test_regions_of_an_image_and_of_a_rolled_sheet():
    image = gaussian_filter(np.random.default_rng(1).random((20, 24)), 2)
    assert_same(image.reshape(-1, 1), connectivity=grid_to_graph(*image.shape))
    roll = make_swiss_roll(300, noise=0.05, random_state=0)[0]
    for metric in "euclidean", "manhattan", "cosine":
        assert_same(roll, linkage="average", metric=metric, connectivity=kneighbors_graph(roll, 10))


@pytest.mark.parametrize("metric", ["l1", "minkowski", "seuclidean", "mahalanobis", "braycurtis", "correlation"])
def test_named_metrics(metric, tmp_path):
    model = assert_same(abs(X), linkage="average", metric=metric)
    covey.save(model, tmp_path / "model.covey")
    assert_array_equal(covey.load(tmp_path / "model.covey").predict(abs(X)[:9]), model.labels_[:9])


@pytest.mark.parametrize("metric", ["dice", "jaccard", "matching", "rogerstanimoto", "sokalsneath", "yule"])
def test_metrics_of_yes_and_no(metric):
    answers = np.random.default_rng(2).random((30, 200)) < 0.4
    names = metric, metric.replace("matching", "hamming")  # scikit-learn 1.10 has only the second name
    ours, theirs = (
        kind(compute_distances=True, linkage="single", metric=name).fit(answers)
        for kind, name in zip(KINDS, names, strict=True)
    )
    assert_allclose(ours.distances_, theirs.distances_)


@pytest.mark.parametrize("metric", [manhattan_distances, lambda rows: pairwise_distances(rows, metric="l1")])
def test_a_function_of_all_rows(metric):
    model = assert_same(X, linkage="complete", metric=metric)
    named = covey.AgglomerativeClustering(4, linkage="complete", metric="l1").fit(X)
    assert_array_equal(model.predict(X[::-1] + 30), named.predict(X[::-1] + 30))


def test_a_function_of_two_rows_on_a_graph():
    assert_same(X, linkage="average", metric=lambda a, b: abs(a - b).max(), connectivity=kneighbors_graph(X, 30))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_less_the_similarities_despite_its_rounding(dtype):
    distances = 1 - cosine_similarity(np.r_[X, 3 * X].astype(dtype) / X.std(axis=0).astype(dtype))
    assert distances.min() < 0
    ours, theirs = (kind(4, metric="precomputed", linkage="average").fit_predict(distances) for kind in KINDS)
    assert adjusted_rand_score(ours, theirs) == 1


def test_a_search_over_a_pipeline_of_frames():
    def search(kind):
        frame, y = load_iris(as_frame=True, return_X_y=True)
        pipeline = make_pipeline(StandardScaler(), kind()).set_output(transform="pandas")
        grid, every_row = {"agglomerativeclustering__n_clusters": [2, 3, 6]}, [(frame.index, frame.index)]
        return (
            GridSearchCV(pipeline, grid, scoring=agreement, cv=every_row).fit(frame, y).cv_results_["mean_test_score"]
        )

    def agreement(model, X, y):
        return adjusted_rand_score(y, model.fit_predict(X))

    assert_allclose(*map(search, KINDS))


@pytest.mark.parametrize(
    ("settings", "rows", "cause"),
    [
        ({"metric": "wminkowski"}, X, "must be one of"),
        ({"metric": "haversine"}, X[:, 3:], "takes radians"),
        ({"metric": "seuclidean"}, np.c_[X, np.ones(80)], "spread of column 5"),
        ({"metric": "mahalanobis"}, np.c_[X, X[:, 0]], "follows from others"),
        ({"metric": lambda rows: rows}, X, "square matrix"),
        ({"metric": "precomputed"}, np.triu(pairwise_distances(X)), "not symmetric"),
    ],
)
def test_a_difference_is_named(settings, rows, cause):
    with pytest.raises(ValueError, match=cause):
        covey.AgglomerativeClustering(linkage="single", **settings).fit(rows)
