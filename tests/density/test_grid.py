import numpy as np
import pytest
from scipy import ndimage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

import covey
from covey.density import grid
from covey.jit import threads


@pytest.mark.parametrize("d", [1, 2, 3])
def test_dense_cells_join_as_an_images_regions_do(d):
    cells = np.random.default_rng(d).integers(12, size=(12**d * 2, d))
    counts = np.zeros((12,) * d, int)
    np.add.at(counts, tuple(cells.T), 1)
    regions = ndimage.label(counts >= 3 + d // 2, np.ones((3,) * d))[0]
    labels, expected = covey.GridClustering(1, min_samples=3 + d // 2).fit_predict(cells), regions[tuple(cells.T)]
    assert adjusted_rand_score(labels[expected > 0], expected[expected > 0]) == 1
    np.testing.assert_array_equal(labels >= 0, ndimage.maximum_filter(regions, 3)[tuple(cells.T)] > 0)


@pytest.mark.parametrize("d", [1, 2, 3, 4, 6])
def test_a_cell_goes_with_the_nearest_that_touches_it(d):
    places = np.unique(np.random.default_rng(d).normal(0, 100 ** (1 / d) / 1.5, (400, d)).round(), axis=0)
    places = np.random.default_rng(0).permutation(places)
    found, (dense, labels) = grid._join_dense(places, np.arange(len(places)) % 3 == 0, 1)
    np.testing.assert_array_equal(dense, np.unique(places[::3], axis=0))
    np.testing.assert_array_equal(labels, connected_components(cdist(dense, dense, "chebyshev") <= 1)[1])
    ranks = np.where(
        cdist(places, dense, "chebyshev") <= 1, 1000 * cdist(places, dense, "sqeuclidean") + labels, np.inf
    )
    expected = np.where(ranks.min(axis=1) < np.inf, labels[ranks.argmin(axis=1)], -1)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("unit", [1e-200, 1.0, 1e200])
def test_the_defaults_find_rings_despite_a_far_row(unit):
    X, y = make_circles(3000, noise=0.04, factor=0.5, random_state=5)
    labels = covey.GridClustering().fit_predict(np.r_[X, [[1e12, -1e12]]] * unit)
    assert adjusted_rand_score(y, labels[:-1]) > 0.95
    assert labels[-1] == -1


def test_many_features_are_projected():
    X, y = make_blobs(2000, 40, centers=4, random_state=0)
    model = covey.GridClustering().fit(X[:1500])
    assert adjusted_rand_score(y[1500:], model.predict(X[1500:])) > 0.9


def test_weights_are_copies_and_row_order_changes_nothing():
    rng = np.random.default_rng(0)
    X, weights = make_blobs(800, random_state=1)[0], rng.integers(4, size=800)
    weighted = covey.GridClustering().fit(X, sample_weight=weights)
    repeated = covey.GridClustering().fit(rng.permutation(X.repeat(weights, axis=0)))
    np.testing.assert_array_equal(weighted.labels_, repeated.predict(X))


def test_copies_one_row_and_no_dense_cell():
    y = np.repeat([0, 1, 2], [50, 30, 20])
    np.testing.assert_array_equal(covey.GridClustering().fit_predict(np.array([[0.0, 0], [5, 5], [9, 0]])[y]), y)
    assert covey.GridClustering().fit_predict([[3.0, 4]]).tolist() == [0]
    assert covey.GridClustering(min_samples=9).fit([[0], [1]]).predict([[0]]).tolist() == [-1]


@pytest.mark.parametrize("name", ["cell_size", "min_samples", "max_axes"])
def test_bad_settings_name_their_cause(name):
    with pytest.raises(ValueError, match=name):
        covey.GridClustering(**{name: 0}).fit([[0.0]])


def test_the_defaults_suit_a_few_hundred_rows():
    samples = [make_moons(300, noise=0.06, random_state=seed) for seed in range(10, 20)]
    samples += [make_blobs(200, centers=[[0, 0], [9, 0], [0, 9]], random_state=seed) for seed in range(10, 20)]
    assert np.mean([adjusted_rand_score(y, covey.GridClustering().fit_predict(X)) for X, y in samples]) > 0.95


@pytest.mark.parametrize("d", [2, 5])
def test_parts_and_many_cells_change_nothing(d, monkeypatch):
    X, model = np.random.default_rng(d).normal(size=(1200, d)), covey.GridClustering(d / 8, min_samples=3, max_axes=d)
    expected = model.fit_predict(X)
    monkeypatch.setattr(grid, "_PLACED_AT_ONCE", 100)
    monkeypatch.setattr(threads, "WORTH_A_THREAD", 1)
    np.testing.assert_array_equal(model.fit_predict(X), expected)
    np.testing.assert_array_equal(model.predict(X), expected)
