"""Time jobs in a process of their own, which is killed if a job takes too long."""

import functools
import multiprocessing
import os
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple

import psutil
from numba.core.event import install_recorder

from benchmarks.harness import let_peers_rest
from benchmarks.sweep.cases import After, Entry, Job
from benchmarks.sweep.inputs import Input

_WARM_UP_ROWS = 400
_ENOUGH_SECONDS = 0.25  # of repeated runs
_LONG_RUN = 1.5  # seconds of a run that is not repeated
_LONGEST_UNTIMED = 180  # seconds for an input, a warm-up, a preparation or a measure of quality


class Outcome(NamedTuple):
    seconds: float = float("inf")
    quality: float | None = None
    memory: int = 0
    """The most bytes that the process gained in a run, looked at ten times a second."""
    is_cut_off: bool = False
    error: str = ""


def _cpu_time() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _prepared(job: Job, data: Any) -> Callable[[], Any]:
    if isinstance(job, After):
        return functools.partial(job.job, job.prepare(data), data)
    return functools.partial(job, data)


_made = functools.lru_cache(2)(Input.make)


def _timed(run: Callable[[], Any], clock: Callable[[], float]) -> tuple[float, Any]:
    began = clock()
    result = run()
    return clock() - began, result


def _measure(pipe: Connection, clock: Callable[[], float], entry: Entry, rows: Input, peer: str | None) -> Outcome:
    """Send None before the first timed run, and its seconds after it."""
    case = entry.case
    job = case.covey if peer is None else case.peers[peer]
    with suppress(Exception):  # a job may need more rows; any other error comes again below
        _prepared(job, _made(rows._replace(n_rows=min(rows.n_rows, _WARM_UP_ROWS)))[1])()
    sample, data = _made(rows)
    run = _prepared(job, data)
    let_peers_rest()
    with install_recorder("numba:compile") as compiled:
        pipe.send(None)
        first, result = _timed(run, clock)
    pipe.send(first)
    times = [first]
    if first < _LONG_RUN or compiled.buffer:
        while len(times) < 2 or sum(times) < _ENOUGH_SECONDS:
            seconds, result = _timed(run, clock)
            times.append(seconds)
    return Outcome(min(times), case.quality and case.quality(sample, result))


def _serve(pipe: Connection, folder: str, by_cpu: bool) -> None:
    # Commands start in the new folder too, and must find the same covey.
    os.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    os.chdir(folder)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # what a peer prints must stay out of the table
    warnings.simplefilter("ignore")
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            request = pipe.recv()
            try:
                pipe.send(_measure(pipe, _cpu_time if by_cpu else time.perf_counter, *request))
            except (Exception, SystemExit) as error:
                pipe.send(Outcome(error=f"{type(error).__name__}: {error}"))


class Worker:
    """Starts its process when there is a job for it."""

    def __init__(self, folder: str, by_cpu: bool) -> None:
        self._folder, self._by_cpu = folder, by_cpu
        self._process: BaseProcess | None = None

    def measure(self, entry: Entry, rows: Input, peer: str | None, limit: float) -> Outcome:
        """Time covey's job or a peer's, and cut it off if its first run passes `limit` seconds."""
        if self._process is None:
            self._start()
        try:
            self._pipe.send((entry, rows, peer))
            return self._receive() or self._watch(limit)
        except (EOFError, OSError, psutil.Error) as error:
            self.close()
            return Outcome(error=str(error) if isinstance(error, TimeoutError) else "its process died")

    def close(self) -> None:
        if self._process is not None:
            with suppress(psutil.NoSuchProcess):
                for child in self._family()[1:]:
                    child.kill()
            self._process.kill()
            self._process.join()
            self._pipe.close()
            self._process = None

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end, self._folder, self._by_cpu))
        self._process.start()
        far_end.close()

    def _receive(self) -> Any:
        if not self._pipe.poll(_LONGEST_UNTIMED):
            raise TimeoutError(f"no answer in {_LONGEST_UNTIMED} s")
        return self._pipe.recv()

    def _watch(self, limit: float) -> Outcome:
        began, memory_before = self._look()
        most_memory = memory_before
        while not self._pipe.poll(0.1):
            now, memory = self._look()
            most_memory = max(most_memory, memory)
            if now - began > limit:
                self.close()
                return Outcome(now - began, is_cut_off=True)
        answer = self._pipe.recv()
        return answer if isinstance(answer, Outcome) else self._receive()._replace(memory=most_memory - memory_before)

    def _family(self) -> list[psutil.Process]:
        process = psutil.Process(self._process.pid)
        return [process, *process.children(recursive=True)]

    def _look(self) -> tuple[float, int]:
        """The clock, and the memory of the process and its children."""
        cpu_time, memory = 0.0, 0
        for process in self._family():
            with suppress(psutil.NoSuchProcess):
                cpu_time += sum(process.cpu_times()[:4])
                memory += process.memory_info().rss
        return cpu_time if self._by_cpu else time.perf_counter(), memory
