"""Threads, processes, time limits, Ctrl-C and the cache of compiled code."""

import _thread
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracles
import pytest

from covey import KMeans

X = np.random.default_rng(0).normal(size=(20_000, 8)).astype("float32")


def answer(rows=X, n_jobs=2):
    model = KMeans(20, random_state=0, n_jobs=n_jobs).fit(rows)
    return model.labels_.tobytes(), model.cluster_centers_.tobytes(), model.inertia_


@pytest.mark.parametrize("rows", [X, X[:1500], X.reshape(-1, 40)], ids=["large", "small", "wide"])
def test_one_seed_gives_one_answer_on_any_threads(rows):
    with ThreadPoolExecutor(4) as pool:
        assert {answer(rows, n_jobs) for n_jobs in (1, 2, 4)} | set(pool.map(answer, [rows] * 4)) == {answer(rows)}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded", "ignore:Using fork")
def test_a_forked_child_gives_the_same_answer():
    expected = answer()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(answer).get(120) == expected


def test_the_global_random_state_is_left_alone():
    before = np.random.get_state()  # noqa: NPY002
    KMeans(5).fit(X)
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


def assert_consistent(model):
    assert model.inertia_ == pytest.approx(oracles.cost(X, model.cluster_centers_))
    np.testing.assert_array_equal(model.labels_, model.predict(X))


@pytest.mark.parametrize("seconds", [1e-9, 0.05])
@pytest.mark.parametrize("search", ["auto", "lloyd"])
def test_any_time_limit_gives_a_valid_fit(search, seconds):
    assert_consistent(KMeans(20, time_limit=seconds, search=search, random_state=0).fit(X))


@pytest.mark.parametrize("options", [{"time_limit": 3600}, {"effort": 1e6}])
@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_leaves_the_best_so_far(options):
    answer()  # compiles
    model = KMeans(20, random_state=0, **options)
    threading.Timer(1.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X)
    assert_consistent(model)


_ON_A_TERMINAL = """
import sys, numpy, covey
sys.stderr.isatty = lambda: True
print(covey.KMeans(2, init=numpy.eye(2)).fit(numpy.eye(2)).inertia_)
"""


def test_only_the_first_process_compiles_and_says_so(tmp_path):
    def compiles():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        result = subprocess.run([sys.executable, "-c", _ON_A_TERMINAL], env=environment, capture_output=True, text=True)
        assert result.stdout == "0.0\n", result.stderr
        return "compiling" in result.stderr

    assert compiles()
    assert not compiles()
    next(tmp_path.rglob("row_kernels*.nbc")).write_bytes(b"damaged")
    assert compiles()
    assert not compiles()
