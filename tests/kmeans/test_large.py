"""The route for many rows or centres, with its thresholds lowered so that small inputs take it."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

from covey import KMeans
from covey.kmeans import large
from covey.kmeans.cells import cells_by_region
from covey.lloyd.memory import MemorySource

X = make_blobs(24_000, 40, centers=150, cluster_std=6, random_state=0)[0].astype(np.float32)


@pytest.fixture(params=["cells are merged", "cells are searched", "a sample is searched"])
def route(request, monkeypatch):
    monkeypatch.setattr(large, "_MANY_ROWS", 10_000)
    monkeypatch.setattr(large, "_MIN_SAMPLE", 1000)
    monkeypatch.setattr(large, "_MIN_SAMPLED_CLUSTER", 50)
    monkeypatch.setattr(large, "_SMALL_CLUSTER", 300)
    if request.param != "a sample is searched":
        monkeypatch.setattr(large, "_QUICK_PASS", 0)
    if request.param == "cells are merged":
        monkeypatch.setattr(large, "_MANY_CENTRES", 1)
        monkeypatch.setattr(large, "MAX_BLOCK", 96)


@pytest.fixture(scope="module")
def plain_cost():
    return KMeans(40, search="lloyd", n_init=3, random_state=0).fit(X).inertia_


def assert_exact(model, rows, weights=1.0):
    distances = cdist(rows, model.cluster_centers_, "cosine" if model.metric == "cosine" else "sqeuclidean")
    own = distances[np.arange(len(rows)), model.labels_]
    np.testing.assert_allclose(own, distances.min(axis=1), rtol=1e-5, atol=1e-7)
    assert model.inertia_ == pytest.approx((own * weights).sum(), rel=1e-5)
    assert model.history_[-1] == model.inertia_


@pytest.mark.usefixtures("route")
def test_labels_are_exact_the_cost_is_low_and_threads_change_nothing(plain_cost):
    one, two = (KMeans(40, random_state=0, n_jobs=n_jobs).fit(X) for n_jobs in (1, 2))
    assert_exact(one, X)
    assert one.inertia_ < 1.005 * plain_cost
    np.testing.assert_array_equal(one.cluster_centers_, two.cluster_centers_)
    assert KMeans(40, random_state=0, effort=6).fit(X).inertia_ < one.inertia_


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("settings", [{"metric": "cosine"}, {"max_iter": 1}, {"init": "random"}, {"time_limit": 1e-3}])
def test_other_settings(settings):
    weights = np.random.default_rng(0).integers(1, 4, len(X))
    assert_exact(KMeans(40, random_state=0, **settings).fit(X, sample_weight=weights), X, weights)


@pytest.mark.usefixtures("route")
def test_a_far_handful_gets_a_centre():
    rows = np.r_[X, 1e4 + X[:3]]
    labels = KMeans(40, random_state=0).fit_predict(rows)
    assert not np.isin(labels[-3:], labels[:-3]).any()


@pytest.mark.usefixtures("route")
def test_fewer_distinct_rows_than_centres():
    with pytest.warns(ConvergenceWarning, match="only 25 distinct"):
        assert KMeans(40, random_state=0).fit(np.tile(X[:25], (500, 1))).inertia_ == pytest.approx(0, abs=1e-3)


@pytest.mark.usefixtures("route")
def test_ctrl_c_leaves_the_last_round(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(large.LargeModel, "_solution", interrupt)
    model = KMeans(40, random_state=0)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X)
    assert_exact(model, X)


def test_cells_by_region_keep_the_weight_and_the_mean():
    weights = np.random.default_rng(0).uniform(1, 3, len(X))
    cells, _ = cells_by_region(MemorySource(X, weights, n_threads=2), 400, np.random.default_rng(0))
    assert 360 < len(cells.X) <= 400
    assert cells.rows.weights.sum() == pytest.approx(weights.sum())
    means = np.average(cells.X, 0, cells.rows.weights), np.average(X, 0, weights)
    np.testing.assert_allclose(*means, atol=1e-4)
