"""Compiling in other processes."""

import subprocess
import sys

import pytest

from covey.jit import ahead


@pytest.fixture
def started(monkeypatch):
    processes = []
    popen = subprocess.Popen

    def sleeper(command, **options):
        processes.append((command[-2:], popen([sys.executable, "-c", "import time; time.sleep(60)"])))
        return processes[-1][1]

    monkeypatch.setattr(ahead.subprocess, "Popen", sleeper)
    return processes


def test_nothing_starts_while_the_cache_has_every_kernel_or_on_one_thread(started):
    with ahead.compiling_ahead("module", ["a", "b"], 4):
        pass
    ahead.on_cache_miss()
    with ahead.compiling_ahead("module", ["a", "b"], 1):
        ahead.on_cache_miss()
    assert started == []


def test_a_miss_shares_out_the_jobs_once_and_no_process_outlives_the_block(started):
    with ahead.compiling_ahead("module", ["a", "b", "c", "d"], 3):
        ahead.on_cache_miss()
        ahead.on_cache_miss()
    assert [jobs for jobs, _ in started] == [["a", "c"], ["b", "d"]]
    assert all(process.returncode is not None for _, process in started)


def test_the_rehearsal_runs():
    subprocess.run([sys.executable, "-m", "covey.auto.rehearsal", "mixtures", "Leiden"], check=True)
