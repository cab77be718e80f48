"""Limits that the surroundings set: a container's memory, and threadpoolctl's threads."""

import os
import subprocess
import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import covey
from covey.core import capacity
from covey.jit import threads

MB = 10**6
V2 = {"memory.max": 500 * MB, "memory.current": 400 * MB, "memory.stat": "anon 1\ninactive_file 200000000\n"}
V1 = {
    "memory.limit_in_bytes": 500 * MB,
    "memory.usage_in_bytes": 400 * MB,
    "memory.stat": "total_active_file 50000000\ntotal_inactive_file 150000000\n",
}


@pytest.fixture
def confine(tmp_path, monkeypatch):
    monkeypatch.setattr(capacity, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(capacity, "_MOUNTS", tmp_path / "mounts")

    def confine(memberships, groups):
        (tmp_path / "cgroup").write_text(memberships)
        for group, files in groups.items():
            (tmp_path / "mounts" / group).mkdir(parents=True, exist_ok=True)
            for name, content in files.items():
                (tmp_path / "mounts" / group / name).write_text(str(content))

    return confine


@pytest.mark.parametrize(
    ("memberships", "groups"),
    [
        pytest.param("0::/\n", {"": V2}, id="v2 container"),
        pytest.param("0::/job/step\n", {"job": V2, "job/step": {"memory.max": "max"}}, id="v2 limit on a parent"),
        pytest.param("4:memory:/docker/1f\n0::/\n", {"memory": V1}, id="v1 container"),
        pytest.param(
            "5:cpu:/other\n4:memory:/job\n",
            {"memory": {"memory.limit_in_bytes": 2**63 - 4096}, "memory/job": V1},
            id="v1 job",
        ),
    ],
)
def test_a_containers_limit_refuses_a_job_that_the_machine_could_hold(confine, memberships, groups):
    confine(memberships, groups)
    assert min(capacity._spare_in_cgroups()) == 300 * MB
    with pytest.raises(MemoryError, match=r"can spare 0\.3 GB"):
        covey.DivisiveClustering(method="diana").fit(np.arange(20_000.0)[:, None])


def test_without_control_groups_there_is_no_limit(confine):
    assert list(capacity._spare_in_cgroups()) == []


@pytest.mark.parametrize("user_api", [None, "openmp"])
def test_threadpool_limits_keeps_a_fit_off_the_pool(user_api, monkeypatch):
    X = np.random.default_rng(0).normal(size=(20_000, 8)).astype("float32")
    model = covey.KMeans(20, search="lloyd", random_state=0)
    unlimited = threads.thread_count(None)
    monkeypatch.setattr(threads, "_pool", None)
    with threadpool_limits(1, user_api):
        model.fit(X)
        assert (threads.thread_count(None), threads.thread_count(3)) == (1, 3)
    assert threads.thread_count(None) == unlimited


def count_in_a_new_process(code, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")} | variables
    setup = "import numpy, threadpoolctl; from covey.jit import threads; threads._core_count = lambda: 2;"
    command = [sys.executable, "-c", f"{setup}{code}; print(threads.thread_count(None))"]
    return int(subprocess.check_output(command, env=environment))


@pytest.mark.skipif(sys.platform == "darwin", reason="threadpoolctl cannot limit Apple's BLAS")
def test_a_limit_counts_that_was_set_before_scikit_learn_was_imported():
    assert count_in_a_new_process("threadpoolctl.threadpool_limits(1); import sklearn") == 1


def test_a_variable_for_blas_alone_is_no_limit():
    assert count_in_a_new_process("pass", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1") == 2
