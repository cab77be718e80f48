"""The small samples that set scales and origins are fair to rows in any order."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import covey
from covey.core.sampling import scattered_rows

X, GROUPS = make_blobs(2400, centers=[[0, 0], [30, 0], [0, 30], [30, 30]], shuffle=False, random_state=0)
ORDERS = {
    "sorted": np.argsort(X[:, 0]),
    "stacked": np.arange(len(X)),
    "alternating": np.arange(len(X)).reshape(4, -1).T.ravel(),
    "shuffled": np.random.default_rng(0).permutation(len(X)),
}


@pytest.mark.parametrize("period", [2, 3, 4, 7, 12, 100])
def test_a_scattered_sample_meets_every_stretch_and_most_phases(period):
    rows = scattered_rows(33 * 8400, 33)
    assert (rows // 8400).tolist() == list(range(33))
    assert np.bincount(rows % period).max() <= 33 / period + 7


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    "model",
    [
        covey.KMeans("auto", random_state=0),
        covey.GaussianMixture("auto", random_state=0),
        covey.KMedians(4, random_state=0),
        covey.KMedoids(4, search="genetic", random_state=0),
        covey.KPrototypes(4, random_state=0),
        covey.SelfOrganizingMap(n_clusters="auto", random_state=0),
        covey.ThresholdClustering(n_clusters=4),
        covey.Forel(),
        covey.DBSCAN("auto", min_samples="auto"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_groups_are_the_same_in_any_order(model, order):
    labels = model.fit_predict(X[ORDERS[order]])
    assert adjusted_rand_score(GROUPS[ORDERS[order]], labels) > 0.97


@pytest.mark.parametrize("period", [len(X) // 33 + 1, len(X) // 33, 50])
def test_a_code_in_every_nth_row_costs_the_other_rows_no_digits(period):
    rows = X.copy()
    rows[::period] = 1e18
    model = covey.KMeans(5, init=[[0, 0], [30, 0], [0, 30], [30, 30], [1e18, 1e18]]).fit(rows)
    means = [rows[(group == GROUPS) & (rows[:, 0] < 1e18)].mean(axis=0) for group in range(4)]
    np.testing.assert_allclose(model.cluster_centers_[:4], means, rtol=1e-9)
