"""Compiling on several cores. Numba compiles one kernel at a time in a process, so other processes fill the cache."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

_waiting: list[Callable[[], None]] = []
_lock = threading.Lock()


def on_cache_miss() -> None:
    with _lock:
        while _waiting:
            _waiting.pop()()


@contextmanager
def compiling_ahead(module: str, jobs: Sequence[str], n_threads: int) -> Iterator[None]:
    """If a kernel has to be compiled within the block, run `module` with the jobs as arguments on the spare cores.

    Nothing waits for those processes: what they have not cached in time is compiled here as usual.
    """
    processes: list[subprocess.Popen] = []
    n_processes = 0 if getattr(sys, "frozen", False) or not sys.executable else min(n_threads - 1, len(jobs))

    def start() -> None:
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        nothing = subprocess.DEVNULL
        for place in range(n_processes):
            command = [sys.executable, "-P", "-m", module, *jobs[place::n_processes]]
            with suppress(OSError):
                process = subprocess.Popen(command, env=environment, stdin=nothing, stdout=nothing, stderr=nothing)
                processes.append(process)

    _waiting.append(start)
    try:
        yield
    finally:
        with _lock, suppress(ValueError):
            _waiting.remove(start)
        for process in processes:
            process.kill()
            process.wait()
