import numpy as np
import oracles
import pytest
import scipy.sparse as sp
from oracles import same_partition
from sklearn.exceptions import ConvergenceWarning

from covey import KMeans

rng = np.random.default_rng
SEARCHES = ["auto", "lloyd"]


def test_map_coordinates_in_float32():
    y = np.repeat([0, 1, 2], 200)
    X = (np.array([[0, 0], [60, 0], [0, 60]])[y] + rng(0).normal(0, 3, (600, 2)) + [500_000, 5_400_000]).astype("f4")
    model = KMeans(3, random_state=0).fit(X)
    assert same_partition(model.labels_, y)
    assert model.inertia_ == pytest.approx(10298.9, rel=1e-2)
    np.testing.assert_array_equal(model.predict(np.tile(X, (200, 1))), np.tile(model.labels_, 200))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("width", [1, 20, 50])
def test_millisecond_timestamps(width, form):
    X = form(np.c_[1_700_000_000_000 + np.r_[0:10, 100:110, 200:210], np.zeros((30, width - 1))])
    model = KMeans(3, random_state=0).fit(X)
    assert same_partition(model.labels_, np.repeat([0, 1, 2], 10))
    assert model.inertia_ == pytest.approx(247.5)
    np.testing.assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("copies", [1, 300])
def test_duplicate_rows(search, copies):
    y = np.repeat([0, 1, 2], np.array([50, 30, 20]) * copies)
    X = np.array([[0.0, 0], [5, 5], [9, 0]])[y]
    for seed in range(5):
        model = KMeans(3, search=search, random_state=seed).fit(X)
        assert same_partition(model.labels_, y)
        assert model.inertia_ == 0
    with pytest.warns(ConvergenceWarning, match="only 3 distinct rows"):
        model = KMeans(5, search=search, random_state=0).fit(X)
    assert same_partition(model.labels_, y)
    assert np.isfinite(model.cluster_centers_).all()


def test_a_weight_is_repetition_and_zero_is_absence():
    model = KMeans(2, random_state=0).fit([[0.0], [1], [10], [11], [1000]], sample_weight=[1, 3, 1, 1, 0])
    assert sorted(model.cluster_centers_.ravel()) == [0.75, 10.5]
    assert model.inertia_ == 1.25

    A = rng(0).normal(size=(300, 2))
    plain = KMeans(5, init=A[:5]).fit(A)
    weighted = KMeans(5, init=A[:5]).fit(np.r_[A, [[1e4, 1e4]]], sample_weight=np.r_[np.ones(300), 0])
    np.testing.assert_array_equal(weighted.cluster_centers_, plain.cluster_centers_)
    assert (weighted.inertia_, weighted.n_iter_) == (plain.inertia_, plain.n_iter_)


def test_a_starting_centre_that_attracts_nothing():
    init = np.array([[0.0], [10], [1000]])
    model = KMeans(3, init=init).fit([[0.0], [1], [10], [11], [20], [21]])
    assert sorted(model.cluster_centers_.ravel()) == [0.5, 10.5, 20.5]
    assert model.inertia_ == 1.5
    assert init.ravel().tolist() == [0, 10, 1000]


def sparse_forms(X):
    S = sp.csr_array(X)
    long = S.copy()
    long.indices, long.indptr = S.indices.astype("int64"), S.indptr.astype("int64")
    backwards = np.concatenate([np.arange(a, b)[::-1] for a, b in zip(S.indptr, S.indptr[1:], strict=False)])
    unsorted = sp.csr_array((S.data[backwards], S.indices[backwards], S.indptr), S.shape)
    halves = sp.csr_array((S.data.repeat(2) / 2, S.indices.repeat(2), S.indptr * 2), S.shape)
    zeros = sp.csr_array(X + 1)
    zeros.data -= 1
    return [long, unsorted, halves, zeros, sp.csr_matrix(X.astype("uint8")), S.tocsc(), S.tocoo(), S.tolil(), S.tobsr()]


def test_the_same_numbers_in_different_containers(tmp_path):
    X = np.kron(np.eye(3), np.full((4, 2), 250.0))
    X[::2] *= 0.96
    np.save(tmp_path / "X.npy", X)
    forms = [X, X.astype("f4"), X.astype("u1"), X.astype(">f8"), np.asfortranarray(X), np.repeat(X, 2, 1)[:, ::2]]
    forms += [np.load(tmp_path / "X.npy", mmap_mode="r"), X.tolist(), *sparse_forms(X)]
    stored = [form.data.copy() for form in forms if sp.issparse(form)]
    for form in forms:
        model = KMeans(3, random_state=0).fit(form)
        assert same_partition(model.labels_, np.repeat([0, 1, 2], 4))
        assert model.inertia_ == pytest.approx(600)
        for other in forms:
            np.testing.assert_array_equal(model.predict(other), model.labels_)
    assert all((oracles.dense(form) == X).all() for form in forms)
    for before, form in zip(stored, filter(sp.issparse, forms), strict=True):
        np.testing.assert_array_equal(form.data, before)


def test_many_groups_where_one_start_is_not_enough():
    y = np.repeat(np.arange(49), 20)
    X = 10.0 * np.c_[y // 7, y % 7] + rng(0).normal(size=(980, 2))
    for seed in range(20):
        model = KMeans(49, random_state=seed).fit(X)
        assert model.inertia_ <= 1861.38
        assert (np.diff(model.history_) <= 0).all()
        assert model.history_[-1] == model.inertia_ == pytest.approx(oracles.cost(X, model.cluster_centers_), rel=1e-9)
        np.testing.assert_array_equal(model.labels_, oracles.squared_distances(X, model.cluster_centers_).argmin(1))


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("d", [3, 40])
@pytest.mark.parametrize(
    ("dtype", "scale"), [("f4", 1e-36), ("f4", 1e-22), ("f4", 1e20), ("f4", 1e37), ("f8", 1e-300), ("f8", 1e306)]
)
def test_any_scale(dtype, scale, d, form, search):
    X, y = oracles.groups(3000, d, 4, spread=0.02)
    rows = form((X * scale).astype(dtype))
    model = KMeans(4, search=search, random_state=0).fit(rows)
    assert same_partition(model.labels_, y)
    np.testing.assert_array_equal(model.predict(rows), model.labels_)
    means = np.array([X[model.labels_ == j].mean(axis=0) for j in range(4)])
    np.testing.assert_allclose(model.cluster_centers_ / np.float64(scale), means, atol=1e-5)
    distances = np.sqrt(oracles.squared_distances(X, means))
    np.testing.assert_allclose(model.transform(rows) / np.float64(scale), distances, atol=1e-3)


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("d", [3, 40])
@pytest.mark.parametrize(("dtype", "far"), [("f4", 1e9), ("f4", 3e38), ("f8", 1e18), ("f8", 1e250)])
def test_a_far_outlier_blurs_nothing(dtype, far, d, form, search):
    X, y = oracles.groups(3000, d, 4, spread=0.02, dtype=dtype)
    X[7, 0], y[7] = far, 4
    model = KMeans(5, search=search, random_state=0).fit(form(X))
    assert same_partition(model.labels_, y)
    np.testing.assert_array_equal(model.predict(form(X)), model.labels_)
    ordinary = np.delete(model.cluster_centers_, model.labels_[7], axis=0)
    assert model.inertia_ == pytest.approx(oracles.cost(X[y < 4], ordinary))
    assert model.inertia_ == pytest.approx(3000 * d * 0.02**2, rel=0.05)


@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_weights_of_any_size(unit):
    X, y = oracles.groups(3000, 3, 4, spread=0.02)
    model = KMeans(4, random_state=0).fit(X, sample_weight=np.full(3000, unit))
    assert same_partition(model.labels_, y)
    assert model.inertia_ / unit == pytest.approx(oracles.cost(X, model.cluster_centers_))
