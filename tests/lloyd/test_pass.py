"""The pass against a naive Lloyd's algorithm."""

import numpy as np
import oracles
import pytest
import scipy.sparse as sp
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import covey
from covey.lloyd import bounds
from covey.lloyd.loop import iterate
from covey.lloyd.memory import MemorySource

DTYPES = [np.float32, np.float64]


def assert_steps_match(X, k, n_steps, weights=None, seed=0):
    start = oracles.dense(X)[np.random.default_rng(seed).choice(X.shape[0], k, replace=False)].astype(X.dtype)
    expected = oracles.lloyd(X, start, n_steps, weights)
    if expected is None:
        return False
    model = covey.KMeans(k, init=start, max_iter=n_steps, tol=0).fit(X, sample_weight=weights)
    np.testing.assert_allclose(model.cluster_centers_, expected, atol=50 * np.finfo(X.dtype).eps * abs(X).max())
    distances = oracles.squared_distances(X, model.cluster_centers_)
    np.testing.assert_array_equal(model.labels_, distances.argmin(axis=1))
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    assert model.inertia_ == pytest.approx(oracles.cost(X, model.cluster_centers_, 1 if weights is None else weights))
    return True


@pytest.mark.parametrize("dtype", DTYPES)
@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.integers(40, 700), st.integers(1, 80), st.integers(1, 40), st.integers(1, 8), st.booleans(), st.integers(0, 99)
)
def test_steps_match_the_naive_algorithm(dtype, n, d, k, n_steps, weighted, seed):
    X, _ = oracles.groups(n, d, 5, seed, dtype=dtype)
    weights = np.random.default_rng(seed).uniform(0.1, 5, n) if weighted else None
    assume(assert_steps_match(X, k, n_steps, weights, seed))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("d", "k"), [(3, 70), (19, 9), (50, 70)])
def test_steps_on_several_threads_match(dtype, d, k):
    assert assert_steps_match(oracles.groups(9000, d, 12, dtype=dtype)[0], k, 12)


@pytest.mark.parametrize("dtype", DTYPES)
def test_bounds_shared_by_groups_of_centres_match(dtype, monkeypatch):
    monkeypatch.setattr(bounds, "_FREE_BYTES", 0)
    assert assert_steps_match(oracles.groups(3000, 40, 30, dtype=dtype)[0], 150, 10)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("k", [1, 2, 16, 17, 32, 45])
def test_sparse_steps_match(dtype, k):
    X = sp.random_array((900, 120), density=0.3, rng=0, dtype=dtype).tocsr()
    assert assert_steps_match(X, k, 8, np.random.default_rng(0).uniform(0.5, 2, 900))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("d", [6, 50])
def test_cosine_steps_match_and_ignore_length(form, d):
    X, _ = oracles.groups(500, d, 7)
    units = X / np.linalg.norm(X, axis=1, keepdims=True)
    stretched = form(X * np.geomspace(1e-200, 1e200, 500)[:, None])
    model = covey.KMeans(9, init=X[:9], max_iter=6, tol=0, metric="cosine").fit(stretched)
    np.testing.assert_allclose(model.cluster_centers_, oracles.lloyd(units, units[:9], 6, spherical=True), atol=1e-12)
    apart = 1 - units @ model.cluster_centers_.T
    np.testing.assert_allclose(model.transform(stretched), apart, atol=1e-12)
    np.testing.assert_array_equal(model.predict(stretched), apart.argmin(axis=1))
    assert model.inertia_ == pytest.approx(apart.min(axis=1).sum()) == -model.score(stretched)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("d", [2, 40])
def test_ties_and_near_ties_are_settled_exactly(dtype, d):
    rng = np.random.default_rng(0)
    centres = np.unique(rng.integers(-3, 4, (40, d)), axis=0).astype(dtype)
    pairs = centres[rng.integers(len(centres), size=(2, 20_000))]
    X = (pairs.mean(axis=0) + rng.choice([-1, 0, 1], (20_000, d)) * 2.0**-18).astype(dtype)
    model = covey.KMeans(len(centres), init=centres, max_iter=1).fit(centres)
    expected = oracles.squared_distances(X, centres).argmin(axis=1)
    np.testing.assert_array_equal(model.predict(X), expected)
    np.testing.assert_array_equal([model.predict(row[None])[0] for row in X[:3000]], expected[:3000])
    for k in (9, 25, len(centres)):
        model.cluster_centers_ = centres[:k]
        expected = oracles.squared_distances(X, centres[:k]).argmin(axis=1)
        np.testing.assert_array_equal(model.predict(sp.csr_array(X)), expected)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_many_rows_are_labelled_and_scored_in_slabs(form):
    X = np.random.default_rng(0).poisson(0.5, (140_000, 4)).astype(float)
    X[-1] *= 1e60
    model = covey.KMeans(5, random_state=0, n_jobs=1).fit(X[:99])
    distances = oracles.squared_distances(X, model.cluster_centers_)
    np.testing.assert_array_equal(model.predict(form(X))[:-1], distances[:-1].argmin(axis=1))
    assert -model.score(form(X)) == pytest.approx(distances.min(axis=1).sum())
    assert -model.score(form(X[:-1])) == pytest.approx(distances[:-1].min(axis=1).sum())


@pytest.fixture
def pruning(monkeypatch):
    """Every narrow run candidates the centres that each tile meets, however few they are."""
    monkeypatch.setattr(bounds, "PRUNING_WORK", 0)
    monkeypatch.setattr(bounds, "_MIN_CHUNKS", 2)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("d", "k"), [(1, 3), (2, 33), (3, 70), (9, 64), (32, 21)])
def test_steps_that_pick_their_centres_match(pruning, dtype, d, k):
    X = oracles.groups(4000, d, 12, dtype=dtype)[0]
    X[::97] *= 1.5
    assert assert_steps_match(X, k, 8, np.random.default_rng(0).uniform(0.1, 5, len(X)))


def test_picked_centres_keep_ties_and_rows_that_lie_on_centres(pruning):
    X = np.random.default_rng(0).integers(12, size=(6000, 2)) + 1e6
    start = np.unique(X, axis=0)[::2]
    model = covey.KMeans(len(start), init=start, max_iter=4, tol=0).fit(X)
    np.testing.assert_array_equal(model.labels_, oracles.squared_distances(X, model.cluster_centers_).argmin(axis=1))


def test_picking_centres_saves_work_and_repeats_on_any_number_of_threads():
    X = np.random.default_rng(0).random((90_000, 2))
    runs = [MemorySource(X, n_threads=n_threads).open(X[:320]) for n_threads in (1, 3)]
    plain = MemorySource(X).open(X[:320], keep_bounds=False)
    for run in (*runs, plain):
        iterate(run, 6, 0.0)
    np.testing.assert_array_equal(runs[0].centres, runs[1].centres)
    np.testing.assert_array_equal(runs[0].labels, plain.labels)
    assert runs[0].work == runs[1].work < 0.8 * plain.work
