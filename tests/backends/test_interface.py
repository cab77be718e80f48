"""The three operations of every back end, on jobs that are not k-means."""

import logging

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
import scipy.sparse as sp
from backend_jobs import check_general_jobs
from distributed import Client, LocalCluster
from sklearn.base import BaseEstimator

from covey.backends import inputs
from covey.backends.inputs import open_backend
from covey.core import chunks

X = np.random.default_rng(0).normal(size=(6000, 3)) + np.arange(6000)[:, None] // 2000 * 5


def dask_array():
    return da.from_array(X, ((2500, 0, 1, 3499), (1, 2)))


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as started:
        yield started


def test_in_memory():
    check_general_jobs(X, X, np.ndarray)


def test_in_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "STREAMED_BYTES", 0)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 2**14)
    np.save(tmp_path / "rows.npy", X)
    check_general_jobs(tmp_path / "rows.npy", X, np.ndarray)


def test_in_dask_without_a_client():
    check_general_jobs(dask_array(), X, da.Array)


@pytest.mark.parametrize("rows", [dask_array(), dd.from_array(X, chunksize=1700)], ids=["array", "frame"])
def test_on_a_cluster(cluster, rows):
    with Client(cluster):
        check_general_jobs(rows, X, da.Array)


def test_a_persisted_block_keeps_its_cache(cluster):
    def count_visits(block):
        block.cache["visits"] = block.cache.get("visits", 0) + 1
        return [block.cache["visits"]]

    with Client(cluster), open_backend(BaseEstimator(), dask_array(), reset=True) as rows:
        persisted = rows.persist(cache_bytes=100)
        assert [persisted.map_reduce(count_visits) for _ in range(2)] == [[1, 1, 1], [2, 2, 2]]


def test_lazy_results_do_not_see_later_changes_to_the_arguments():
    factors = np.ones(3)
    with open_backend(BaseEstimator(), dask_array(), reset=True) as rows:
        sums = rows.map_blocks(lambda block, factors: block.X @ factors, factors, dtype=np.float64)
    factors[:] = 0
    np.testing.assert_allclose(sums.compute(), X.sum(axis=1))


def test_a_sample_of_sparse_rows_is_dense():
    with open_backend(BaseEstimator(), sp.csr_array(X), reset=True) as rows:
        assert np.isin(rows.sample(100, np.random.default_rng(0)).X, X).all()
