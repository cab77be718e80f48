"""KMeans.partial_fit, compared with a fit of all the rows at once."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.cluster import MiniBatchKMeans
from sklearn.datasets import make_blobs

import covey
from covey import KMeans

X, GROUPS = make_blobs(60_000, 4, centers=20, random_state=2)
ORDERS = {"shuffled": np.arange(len(X)), "by cluster": GROUPS.argsort(), "by a column": X[:, 0].argsort()}


def fed(model, rows, size=500):
    for start in range(0, rows.shape[0], size):
        model.partial_fit(rows[start : start + size])
    return model


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_batches_in_any_order_end_near_the_whole_fit(order, metric):
    model = fed(KMeans(20, metric=metric, random_state=0), X[ORDERS[order]])
    assert -model.score(X) < 1.06 * KMeans(20, metric=metric, random_state=0).fit(X).inertia_
    assert model.cluster_sizes_.sum() == pytest.approx(len(X), rel=0.05)


def test_it_beats_mini_batches():
    assert fed(KMeans(20, random_state=0), X).score(X) > fed(MiniBatchKMeans(20, random_state=0), X).score(X)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_labels_and_cost_are_the_last_batchs(metric):
    model, weights = KMeans(5, metric=metric, random_state=0).partial_fit(X[:50]), np.array([0, 2.0, 1])
    for batch in X[50:53], X[53:56] * 1e6, X[56:59].astype(np.float32), np.zeros((3, 4)):
        model.partial_fit(batch, sample_weight=weights)
        np.testing.assert_array_equal(model.labels_, model.predict(batch))
        assert model.inertia_ == pytest.approx(-model.score(batch, sample_weight=weights), rel=1e-5)


def test_given_centres_become_running_means():
    model = KMeans(2, init=[[0.0], [10]]).partial_fit([[1.0], [9]]).partial_fit([[4.0]], sample_weight=[2])
    np.testing.assert_array_equal(model.cluster_centers_, [[3], [9]])


def test_it_goes_on_from_a_weighted_fit_or_a_saved_file_that_holds_no_rows(tmp_path):
    model = KMeans(2, random_state=0).fit([[0.0], [100]], sample_weight=[3e9, 1e9])
    model.partial_fit([[4.0]], sample_weight=[1e9])
    covey.save(model, tmp_path / "model.covey")
    loaded = covey.load(tmp_path / "model.covey")
    assert "_batches" not in vars(loaded)
    loaded.partial_fit([[104.0]], sample_weight=[1e9])
    assert sorted(loaded.cluster_centers_.ravel()) == [1, 102]


def test_a_seed_repeats_it_and_sparse_batches_agree_with_dense():
    dense, again, sparse = (fed(KMeans(6, random_state=1), rows) for rows in (X, X, sp.csr_array(X)))
    np.testing.assert_array_equal(dense.cluster_centers_, again.cluster_centers_)
    assert sparse.score(X) == pytest.approx(dense.score(X), rel=0.03)


def test_what_it_remembers_is_bounded_and_its_own():
    buffer, model = np.empty((1000, 4)), KMeans(20, random_state=0)
    for start in list(range(0, len(X), 1000)) * 3:
        buffer[:] = X[start : start + 1000]
        model.partial_fit(buffer)
        buffer[:] = np.nan
    assert len(pickle.dumps(model)) < X.nbytes / 2


def test_a_bad_batch_changes_nothing():
    model = KMeans(3, random_state=0).partial_fit(X[:100])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(np.full((5, 4), np.nan))
    with pytest.raises(ValueError, match="features"):
        model.partial_fit(X[:5, :3])
    assert pickle.dumps(model) == before
