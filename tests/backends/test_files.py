"""KMeans on rows that are read a chunk at a time, judged by the same fit in memory and by brute force."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

from covey import KMeans
from covey.backends import inputs
from covey.backends.interface import Block
from covey.core import chunks
from covey.core.chunks import Chunk, ChunkedRows
from covey.lloyd.sharded import sum_clusters


@pytest.fixture(autouse=True)
def _stream_everything(monkeypatch):
    monkeypatch.setattr(inputs, "STREAMED_BYTES", 0)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 2**16)


def in_chunks(X, n_chunks):
    parts = np.array_split(X, n_chunks)
    return ChunkedRows(
        [Chunk(len(part), part.copy, f"part-{at}.csv") for at, part in enumerate(parts)], X.shape[1], X.dtype
    )


def mapped(X, tmp_path):
    np.save(tmp_path / "rows.npy", X)
    return np.load(tmp_path / "rows.npy", mmap_mode="r")


def squared_distances(X, centres):
    return np.square(X[:, None].astype(float) - centres).sum(axis=2)


@settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    st.integers(0, 10**6),
    st.sampled_from([1, 3, 40]),
    st.integers(1, 12),
    st.integers(1, 9),
    st.booleans(),
    st.sampled_from(["euclidean", "cosine"]),
)
def test_lloyd_in_chunks_is_lloyd_in_memory(seed, d, k, n_chunks, weighted, metric):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, d + (metric == "cosine"))) + 1
    X[-1] = 0
    weights = rng.integers(0, 3, 200) * rng.random(200) * 1e9 if weighted else None
    if weighted:
        weights[:k], weights[100:150] = 1e9, 0
    options = {"init": X[:k], "max_iter": 12, "tol": 0, "metric": metric}
    whole = KMeans(k, **options).fit(X, sample_weight=weights)
    parts = KMeans(k, **options).fit(in_chunks(X, n_chunks), sample_weight=weights)
    np.testing.assert_allclose(parts.cluster_centers_, whole.cluster_centers_, atol=1e-12)
    np.testing.assert_array_equal(parts.labels_[:-1], whole.labels_[:-1])
    assert parts.inertia_ == pytest.approx(whole.inertia_)
    assert parts.n_iter_ == whole.n_iter_


@pytest.mark.parametrize("d", [2, 50])
def test_a_kept_run_answers_as_a_new_one_does(d):
    rng = np.random.default_rng(0)
    X = make_blobs(3000, d, centers=9, random_state=0)[0].astype(np.float32)
    kept, centres = Block(X=X, cache={}), X[:40]
    for reach in (0, 0.01, 3, 0.3, 0, 1e-4, 1e20, 1):
        centres = X[:40] + (reach * rng.normal(size=centres.shape) * (rng.random((40, 1)) < 0.5)).astype(X.dtype)
        labels = np.empty(len(X), np.int32)
        tally = sum_clusters(kept, centres, False, True, labels)
        distances = squared_distances(X, centres)
        np.testing.assert_array_equal(labels, distances.argmin(axis=1))
        np.testing.assert_allclose(tally.sums, np.eye(40)[labels].T @ X, atol=1e-6)
        assert tally.cost == pytest.approx(distances.min(axis=1).sum())


@pytest.mark.parametrize("search", ["auto", "lloyd", "swarm"])
def test_a_fit_of_a_sorted_file_is_exact_about_its_labels_and_cost(tmp_path, search):
    X, groups = make_blobs(40_000, 6, centers=12, random_state=1)
    X = X[groups.argsort()].astype(np.float32)
    model = KMeans(12, search=search, random_state=0).fit(mapped(X, tmp_path))
    distances = squared_distances(X, model.cluster_centers_)
    np.testing.assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert model.inertia_ == pytest.approx(distances.min(axis=1).sum()) == model.history_[-1]
    assert model.cluster_centers_.dtype == np.float32
    if search == "auto":
        assert model.inertia_ < 1.001 * KMeans(12, random_state=0).fit(X).inertia_


def test_a_few_far_rows_at_several_scales_get_their_centres():
    X = np.random.default_rng(0).normal(size=(100_000, 2))
    X[70_000:70_003] += [[1e4], [1e7], [1e10]]
    model = KMeans(4, random_state=0).fit(in_chunks(X, 10))
    assert sorted(np.bincount(model.labels_)) == [1, 1, 1, 99_997]


def test_threads_never_change_the_result():
    X = np.random.default_rng(0).normal(size=(20_000, 5))
    one, many = (KMeans(7, random_state=3, n_jobs=n_jobs).fit(in_chunks(X, 23)) for n_jobs in (1, 11))
    np.testing.assert_array_equal(one.cluster_centers_, many.cluster_centers_)


def test_it_chooses_k():
    X = make_blobs(30_000, 5, centers=4, random_state=0)[0]
    assert KMeans("auto", random_state=0).fit(in_chunks(X, 7)).n_clusters_ == 4


def test_an_empty_cluster_takes_the_farthest_row():
    X = np.array([[0.0], [1], [2], [50], [3], [4]])
    model = KMeans(2, init=[[2.0], [-1e6]]).fit(in_chunks(X, 3))
    np.testing.assert_array_equal(model.cluster_centers_, [[2], [50]])


def test_too_few_distinct_rows_warn():
    with pytest.warns(ConvergenceWarning, match="only 2 distinct rows"):
        assert KMeans(5, random_state=0).fit(in_chunks(np.tile([[0.0], [1]], (500, 1)), 4)).inertia_ == 0


def test_few_rows_with_weight_are_all_found():
    X, weights = np.arange(50_000.0)[:, None], np.zeros(50_000)
    weights[[7, 8, 9]] = 1
    model = KMeans(3, random_state=0).fit(in_chunks(X, 50), sample_weight=weights)
    assert sorted(model.cluster_centers_.ravel()) == [7, 8, 9]
    with pytest.raises(ValueError, match="only 3 have a weight above zero"):
        KMeans(4).fit(in_chunks(X, 50), sample_weight=weights)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("dtype", "order"), [("uint8", "C"), ("float16", "F"), (">f8", "C")])
def test_predict_transform_and_score_match_those_in_memory(tmp_path, metric, dtype, order):
    X = np.random.default_rng(0).integers(1, 200, (9000, 4)).astype(dtype, order=order)
    rows, weights = mapped(X, tmp_path), np.arange(9000)
    model = KMeans(5, metric=metric, random_state=0).fit(rows)
    np.testing.assert_array_equal(model.predict(rows), model.labels_)
    np.testing.assert_allclose(model.transform(rows), model.transform(X), rtol=1e-4, atol=1e-6)
    assert model.score(rows, sample_weight=weights) == pytest.approx(model.score(X, sample_weight=weights), rel=1e-5)
    assert model.score(rows) == pytest.approx(-model.inertia_)


@pytest.mark.parametrize("streamed_bytes", [0, 10**9])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_nan_is_named_by_file_and_row(monkeypatch, streamed_bytes, metric):
    monkeypatch.setattr(inputs, "STREAMED_BYTES", streamed_bytes)
    X = np.random.default_rng(0).normal(size=(50_000, 3))
    model = KMeans(3, metric=metric).fit(X)
    X[41_234, 1] = np.nan
    for use in model.predict, model.transform, model.score, model.fit:
        with pytest.raises(ValueError, match=r"part-4\.csv contains NaN in row 1234 "):
            use(in_chunks(X, 5))


def test_a_memory_map_is_named_unless_it_is_a_slice(tmp_path):
    X = np.ones((30_000, 2))
    X[29_000] = np.inf
    rows = mapped(X, tmp_path)
    with pytest.raises(ValueError, match=r"rows\.npy contains infinity in row 29000 "):
        KMeans(1).fit(rows)
    with pytest.raises(ValueError, match="Input X contains infinity in row 28000 "):
        KMeans(1).fit(rows[1000:])


def test_values_whose_squares_overflow_are_refused():
    with pytest.raises(ValueError, match="Rescale"):
        KMeans(2).fit(in_chunks(np.arange(100.0)[:, None] * 1e200, 2))


def test_settings_that_need_memory_take_a_map_whole_and_refuse_chunks(tmp_path):
    X = np.arange(100.0)[:, None]
    assert KMeans(2, search="exact").fit(mapped(X, tmp_path)).proven_optimal_
    with pytest.raises(ValueError, match="init='forel' needs an array"):
        KMeans(2, init="forel").fit(in_chunks(X, 2))


def test_memory_grows_only_by_the_labels(tmp_path):
    def peak(n):
        rows = mapped(np.random.default_rng(0).normal(size=(n, 16)).astype(np.float32), tmp_path)
        model = KMeans(4, init=np.array(rows[:4]), max_iter=2, n_jobs=1)
        tracemalloc.start()
        model.fit(rows)
        allocated = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return allocated

    peak(20_000)  # compiles
    assert peak(400_000) - peak(40_000) < 6 * 360_000


def test_a_prediction_makes_no_working_copy_of_a_file(tmp_path, monkeypatch):
    X = np.random.default_rng(0).random((50, 3))
    np.savetxt(tmp_path / "rows.csv", X, delimiter=",")
    model = KMeans(3, random_state=0).fit(tmp_path / "rows.csv")
    monkeypatch.delattr("covey.tables.io.chunks.store")
    np.testing.assert_array_equal(model.predict(tmp_path / "rows.csv"), model.predict(X))
