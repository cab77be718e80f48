"""Fits on a real Dask cluster of worker processes on loopback."""

import logging
import pickle
import socket
import sys
import warnings
from itertools import count

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

from covey import GaussianMixture, KMeans
from covey.backends import dask_cluster
from covey.backends.dask_cluster import ClusterShards
from covey.backends.inputs import on_cluster
from covey.core.chunks import Chunk, ChunkedRows

X = make_blobs(24_000, 5, centers=15, random_state=0)[0]
LLOYD = {"n_clusters": 10, "init": X[:10], "max_iter": 8, "tol": 0}


def start_cluster(n_workers=2):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
    return LocalCluster(n_workers=n_workers, threads_per_worker=1, processes=True, **options)


@pytest.fixture(scope="module")
def cluster():
    KMeans(10).fit(X)  # compiles once for both workers
    with start_cluster() as started:
        yield started


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        yield connected


def assert_same_fit(model, expected, is_lazy=True):
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-10)
    np.testing.assert_array_equal(model.labels_.compute() if is_lazy else model.labels_, expected.labels_)
    assert model.inertia_ == pytest.approx(expected.inertia_)


@pytest.mark.parametrize("kept_share", [0.4, 0], ids=["kept", "computed for each pass"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_lloyd_on_workers_is_lloyd_in_memory(client, monkeypatch, kept_share, metric):
    monkeypatch.setattr(dask_cluster, "_PERSISTED_SHARE", kept_share)
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    rows = da.from_array(X, ((9000, 0, 1, *[1500] * 9, 1499), (2, 3)))
    model = KMeans(**LLOYD, metric=metric).fit(rows, sample_weight=da.from_array(weights, 7000))
    assert_same_fit(model, KMeans(**LLOYD, metric=metric).fit(X, sample_weight=weights))


def test_without_a_client_the_blocks_are_computed_here():
    assert_same_fit(KMeans(**LLOYD).fit(da.from_array(X, (5000, 5))), KMeans(**LLOYD).fit(X))


def test_the_search_matches_that_in_memory_and_its_results_are_lazy(client):
    rows = da.from_array(X, (4000, 5))
    model = KMeans(15, random_state=0).fit(rows)
    assert model.inertia_ < 1.002 * KMeans(15, random_state=0).fit(X).inertia_
    assert isinstance(model.labels_, da.Array)
    np.testing.assert_array_equal(model.labels_.compute(), model.predict(X))
    np.testing.assert_allclose(model.transform(rows).compute(), model.transform(X))
    assert model.score(rows) == pytest.approx(-model.inertia_)
    assert model.score(rows, sample_weight=X[:, 0] ** 2) == pytest.approx(model.score(X, sample_weight=X[:, 0] ** 2))
    assert len(pickle.dumps(model)) < X.nbytes / 100  # lazy labels would bring their rows along


def test_parallel_seeds_start_lloyd_about_as_well_as_those_in_memory(client):
    def mean_cost(rows):
        return np.mean([KMeans(15, search="lloyd", max_iter=3, random_state=s).fit(rows).inertia_ for s in range(5)])

    assert mean_cost(da.from_array(X, (4000, 5)).persist()) < 1.25 * mean_cost(X)


def test_a_frame_keeps_its_names_and_takes_its_labels_back(client):
    table = pd.DataFrame(X, columns=list("abcde")).astype({"b": "Float64"})
    frame = dd.from_pandas(table, npartitions=5)
    frame = frame[frame.a > -8]
    model = KMeans(4, random_state=0).fit(frame)
    assert list(model.feature_names_in_) == list("abcde")
    labelled = frame.assign(cluster=model.labels_).compute()
    np.testing.assert_array_equal(labelled.cluster, model.predict(table[table.a > -8]))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame.rename(columns={"a": "z"}))
    with pytest.raises(ValueError, match=r"The column 'e' is .*, not numbers"):
        model.fit(frame.astype({"e": str}))


@pytest.fixture(scope="module")
def parquet(tmp_path_factory):
    """Dask fuses the partitions when it reads few of the columns. The index starts again in each."""
    table = pd.DataFrame(np.tile(X[:4000], 3), columns=list("abcdefghijklmno"))
    table = table.assign(key=table.index % 50, number=table.index)
    folder = tmp_path_factory.mktemp("parquet")
    dd.from_pandas(table, npartitions=16).to_parquet(folder, write_index=False)
    return folder


KEYS = pd.DataFrame({"key": range(50), "region": range(50)})
QUERIES = {
    "as read": lambda frame: frame,
    "filtered": lambda frame: frame[frame.number > 1100],
    "merged": lambda frame: frame.merge(KEYS, on="key"),
    "merged by a shuffle": lambda frame: frame.merge(dd.from_pandas(KEYS, 3), on="key", broadcast=False),
    "repartitioned": lambda frame: frame.repartition(npartitions=5),
}


@pytest.mark.parametrize("query", QUERIES)
def test_a_frame_from_parquet_takes_its_labels_back(client, parquet, query):
    frame = QUERIES[query](dd.read_parquet(parquet))
    columns = list("abc")
    model = KMeans(4, init=X[:4, :3], max_iter=2).fit(frame[columns], sample_weight=frame.number)
    labelled = frame.assign(cluster=model.labels_).compute()
    assert len(labelled) == len(frame)
    np.testing.assert_array_equal(labelled.cluster, model.predict(labelled[columns]))
    assert model.inertia_ == pytest.approx(-model.score(labelled[columns], sample_weight=labelled.number))
    np.testing.assert_array_equal(da.bincount(model.labels_).compute(), np.bincount(labelled.cluster))


def test_labels_go_by_position_and_only_to_as_many_rows(parquet):
    frame = dd.read_parquet(parquet)
    model = KMeans(4, init=X[:4, :3], max_iter=2).fit(frame[list("abc")])
    renumbered = frame.map_partitions(lambda part: part.set_index(part.index[::-1]))
    renumbered["cluster"] = model.labels_
    np.testing.assert_array_equal(renumbered.cluster.compute(), model.labels_.compute())
    with pytest.raises(ValueError, match="labels are for other rows"):
        frame[frame.key > 3].assign(cluster=model.labels_).compute()
    with pytest.raises(ValueError, match="16 partitions, and the frame 2"):
        frame.repartition(npartitions=2).assign(cluster=model.labels_)


def test_an_adaptive_cluster_starts_a_worker():
    with start_cluster(n_workers=0) as empty, Client(empty):
        empty.adapt(minimum=0, maximum=1, interval="100ms", wait_count=100)
        assert_same_fit(KMeans(**LLOYD).fit(da.from_array(X, (5000, 5))), KMeans(**LLOYD).fit(X))


@pytest.mark.parametrize("rows", [da.from_array(X), dd.from_array(X)], ids=["array", "frame"])
def test_a_scheduler_with_no_workers_says_how_to_start_some(rows, monkeypatch):
    monkeypatch.setattr(dask_cluster, "_WAIT_FOR_WORKERS", 0.2)
    with start_cluster(n_workers=0) as empty, Client(empty), pytest.raises(TimeoutError, match="dask worker"):
        KMeans(3).fit(rows)


def test_a_pass_is_one_task_for_each_worker_and_brings_back_no_rows(client, monkeypatch):
    answers, gather = [], client.gather

    def recording(tasks, **options):
        answers.append(gather(tasks, **options))
        return answers[-1]

    monkeypatch.setattr(client, "gather", recording)
    rows = client.persist(da.from_array(X, (2000, 5)), workers=next(iter(client.nthreads())))
    KMeans(**LLOYD).fit(rows)
    passes = answers[-9:]
    assert [len(each) for each in passes] == [2] * 9
    assert all(answer.sizes.sum() == len(X) / 2 and len(pickle.dumps(answer)) < 1000 for answer in passes[-1])


def test_a_nan_is_named_by_its_row(client):
    rows = X.copy()
    rows[17_003, 2] = np.nan
    with pytest.raises(ValueError, match="contains NaN in row 17003 "):
        KMeans(3).fit(da.from_array(rows, (4000, 5)))


def test_a_killed_worker_leaves_the_fit_as_it_would_have_been(cluster, monkeypatch):
    ask = ClusterShards.map_reduce
    rows = da.from_array(X, (2000, 5))
    mixture = GaussianMixture(10, means_init=X[:10], max_iter=8, tol=1e-12, random_state=0)

    def with_a_death(model, n_calls):
        victim = psutil.Process(next(iter(doomed.workers.values())).pid)
        calls = count(1)

        def ask_and_kill(*arguments):
            if next(calls) == n_calls:
                victim.kill()
            return ask(*arguments)

        monkeypatch.setattr(ClusterShards, "map_reduce", ask_and_kill)
        model.fit(rows)
        assert not victim.is_running()
        client.wait_for_workers(2, timeout=120)
        return model

    with start_cluster() as doomed, Client(doomed) as client, warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        expected = clone(mixture).fit(rows)
        assert_same_fit(with_a_death(KMeans(**LLOYD), 4), KMeans(**LLOYD).fit(X))
        np.testing.assert_allclose(with_a_death(mixture, 8).covariances_, expected.covariances_, rtol=1e-8)


def test_chunks_are_read_by_the_workers_of_a_scheduler(cluster):
    chunks = [Chunk(len(part), part.copy, f"{at}.parquet") for at, part in enumerate(np.array_split(X, 4))]
    with on_cluster(ChunkedRows(chunks, 5, X.dtype, list("abcde")), cluster.scheduler_address) as rows:
        model = KMeans(**LLOYD).fit(rows)
        assert_same_fit(model, KMeans(**LLOYD).fit(X), is_lazy=False)
    assert list(model.feature_names_in_) == list("abcde")


def test_an_unreachable_scheduler_says_how_to_start_one(monkeypatch):
    monkeypatch.setattr("covey.backends.inputs._CONNECT_SECONDS", 0.5)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(ConnectionError, match="dask scheduler"), on_cluster(None, address):
            pass


@pytest.mark.parametrize(("file", "cause"), [(None, "no certificates are set"), ("absent.pem", "No such file")])
def test_tls_without_certificates_says_how_to_give_them(cluster, file, cause):
    address = cluster.scheduler_address.replace("tcp://", "tls://")
    settings = {f"distributed.comm.tls.{name}": file for name in ("ca-file", "client.cert")}
    refusal = pytest.raises(ConnectionError, match=f"{cause}.*TLS__CA_FILE")
    with dask.config.set(settings), refusal, on_cluster(None, address):
        pass


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r"pip install '\.\[dask\]'"), on_cluster(None, "unused"):
        pass
